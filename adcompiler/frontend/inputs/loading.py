"""Takes a value from outside apart into numbers and arrays, under guards for all else."""

from __future__ import annotations

import enum
import functools
import types
from typing import Any

import numpy as np

from adcompiler.frontend.inlined import models, prelude
from adcompiler.frontend.inlined.mappings import Grown
from adcompiler.frontend.inputs import foreign
from adcompiler.frontend.inputs.gathering import (
    LONG_LIST,
    Gathering,
    Global,
    Input,
    Path,
    identifier,
    is_library,
)
from adcompiler.frontend.state.forms import Group, Leaf, Table
from adcompiler.frontend.state.machine import WRITTEN_OUT
from adcompiler.frontend.state.spelling import held
from adcompiler.frontend.state.values import (
    Items,
    Opaque,
    Partial,
    Poison,
    Ref,
    Rows,
    Value,
)
from adcompiler.ir.nodes import Var, type_of
from adcompiler.ir.types import INT, Array, ListOf, Scalar, is_supported
from adcompiler.rules import registry
from adcompiler.runtime import trees
from adcompiler.runtime.generators import Borrowed

SHORT_TABLE = 4  # and so is a longer list of tuples of numbers, unless it is varied
MOST_ITEMS = 256  # a longer container is left whole, for Python to read
MOST_COMPUTED_ITEMS = 8
MOST_LEAVES = 1000
DEEPEST = 12
GENERATORS = {np.random.Generator: models.Generator, np.random.RandomState: models.RandomState}


class Loading(Gathering):
    def computed(self, expression: str, path: Path) -> Value:
        """The value of an expression in the leaves, which `gather` evaluates at each call."""

        self.has_computed = True
        return self.once(expression, lambda: self.load(expression, self.now(expression), path))

    def generator(self, local: str) -> Ref:
        """The model of a random generator from outside. Its name is that of a local with a copy."""
        if self.borrowed is None:
            path = Path(Global(None, "log"), name="generators")
            self.borrowed = self._row(f"{self.named(Borrowed)}()", Borrowed(), path)
            self.object_leaf(self.borrowed)
        way, cls = f"{self.borrowed}.take({local})", type(self.now(local))
        own = self._row(way, self.now(way), Path(Global(None, "log"), name=self.paths[local].name))
        self.guard(f"type({local}) is {self.named(cls)}")
        return Ref(GENERATORS[cls], {"_name": own}, age=-1)

    def load_function(self, fn: Any) -> Value:
        return self.load("fn", fn, Path(Global(None, "fn"), name="self"))

    def load(self, expression: str, value: Any, path: Path) -> Value:
        local = self._row(expression, value, path)
        loaded = self._load(local, value, path)
        if loaded is not value:  # the other guards would let a twin with a rule pass
            for owner in list(registry.owners_of_rules(type(value)).values()):
                self.guard(f"{local} {'is' if value is owner else 'is not'} {self.named(owner)}")
        if isinstance(loaded, Opaque) and (
            trees.is_float(value) or trees.children(value) is not None
        ):
            self.entangled.add(path.root)
        return loaded

    def _load(self, local: str, value: Any, path: Path) -> Value:
        if len(path.keys) > DEEPEST or len(self.leaves) > MOST_LEAVES:
            return self.opaque(local, value)
        if id(value) in self._seen:
            _, first, loaded = self._seen[id(value)]
            self.guard(f"{local} is {first}")
            if loaded in self.objects:
                self.entangled |= {path.root, self.objects[loaded][0].root}
            return loaded
        cls = type(value)
        if cls in (str, bytes, range, slice) or isinstance(value, np.dtype):
            self.guard(f"type({local}) is {self.named(cls)} and {local} == {self.named(value)}")
            return value
        if cls is list and ("grown", path.name) in self.hints and not path.is_argument:
            self.appended_to.append(local)
            self.guard(f"type({local}) is list")
            grown = Ref(Grown, {"_list": held(list, self.handle(local))}, age=-1)
            self._seen[id(value)] = value, local, grown
            return grown
        if cls in GENERATORS and self.target.repeats:
            self._seen[id(value)] = value, local, (generator := self.generator(local))
            return generator
        if (
            not _owns_a_rule(value)
            and (model := foreign.modelled(self, local, value, path)) is not None
        ):
            return model
        if cls in (int, float, complex, np.ndarray) or isinstance(value, np.number | np.bool_):
            return self._leaf(local, value, path)
        if path.is_computed and callable(value) and not isinstance(value, type | np.ufunc):
            if not _is_plain_record(value):  # it may be a new object at each call
                return self.opaque(local, value)
        if cls is types.FunctionType and registry.rule_of(value) is None:
            self._seen[id(value)] = value, local, value
            # A closure is a new object each time, and what it has captured is read separately.
            self.guard(f"{local}.__code__ is {self.named(value.__code__)}")
            self.guard(f"{local}.__globals__ is {self.named(value.__globals__)}")
            if value.__closure__ or value.__dict__ or "<" in value.__qualname__:
                self.guard(f"type({local}) is {self.named(cls)} and rule_of({local}) is None")
            return value
        if cls in (types.MethodType, functools.partial) and not _is_declared(value):
            return self._partial(local, value, path)
        if cls is types.BuiltinMethodType and type(value.__self__) in (list, dict, np.ndarray):
            return self._partial(local, value, path)
        if cls in (list, dict) or _is_plain_tuple(value) or _is_plain_record(value):
            if self._is_taken_apart(value, path):
                return self._container(local, value, path)
            if not path.is_computed and len(value) > MOST_ITEMS:
                self.guard(f"len({local}) > {MOST_ITEMS}")
            return self.opaque(local, value)
        if _is_known_by_identity(value):
            bound = isinstance(value, types.MethodType | types.BuiltinMethodType)
            self.guard(f"{local} {'==' if bound else 'is'} {self.named(value)}")
            return value
        return self.opaque(local, value)

    def opaque(self, local: str, value: Any) -> Opaque:
        self.guard(f"type({local}) is {self.named(type(value))}")
        return Opaque(type(value), sample=value, ahead=local)

    def _most_items(self, path: Path) -> int:
        return MOST_COMPUTED_ITEMS if path.is_computed else MOST_ITEMS

    def _is_taken_apart(self, value: Any, path: Path) -> bool:
        if type(value) is dict and not all(map(_is_plain_key, value)):
            return False
        if not isinstance(value, list | dict | tuple) or hasattr(value, "_fields"):
            return True
        is_one_leaf = _is_long_list(value) or self._is_table(value, path)
        is_one_leaf = is_one_leaf or self._is_ragged(value, path)
        return len(value) <= self._most_items(path) or is_one_leaf

    @property
    def _fewest_rows(self) -> int:
        return 3 if self.target.is_for_a_reader else SHORT_TABLE + 1

    def _is_data(self, value: Any, path: Path, row: type) -> bool:
        if type(value) is not list or len(value) < self._fewest_rows or type(value[0]) is not row:
            return False
        return (path.root not in self.varied or self.is_region) and WRITTEN_OUT not in self.hints

    def _is_ragged(self, value: Any, path: Path) -> bool:
        """Whether it is a list of data whose rows are lists of numbers, all alike."""
        if not self._is_data(value, path, list) or set(map(type, value)) != {list}:
            return False
        entries = [x for row in value for x in row]
        is_long = len(entries) > LONG_LIST and self.target.repeats or self.target.is_for_a_reader
        is_alike = set(map(type, entries)) in ({int}, {float}) and path.root not in self.varied
        return is_long and is_alike and max(map(abs, entries)) < 2**53

    def _ragged(self, local: str, value: list[Any], path: Path) -> Rows:
        """It is passed as all the entries, and where each row starts and ends."""
        self.hints["table", path.name] = True
        self.guard(f"set(map(type, {local})) == {{list}}")
        flat = f"[x for row in {local} for x in row]"
        entry = type_of(next(x for row in value for x in row))
        self.guard(f"set(map(type, {flat})) == {{{entry}}} and np.abs({flat}).max() < 2**53")
        ways = {"entries": f"np.array({flat})", "ends": f"np.cumsum([0, *map(len, {local})])"}
        entries, ends = (self._vector(way, path.apart(name)) for name, way in ways.items())
        b, element = self.prologue, Scalar(entry.dtype, "either")
        column = b.new_list(ListOf(element))

        def add(i: Var) -> None:
            self.ragged[row := b.new_list(element)] = local
            start, stop = (b.cast(b.getitem(ends, [k]), INT) for k in (i, b.plus(i, 1)))
            b.loop(
                start,
                stop,
                lambda j: b.effect("append", [row, b.cast(b.getitem(entries, [j]), entry)]),
            )
            b.effect("append", [column, row])

        b.loop(0, b.minus(b.dim(ends, 0), 1), add)
        self.ragged[column], column.name = local, identifier(path.name)
        return Rows(Group(list, ("items",), (Table(Leaf(element)),), True), (column,))

    def _vector(self, way: str, path: Path) -> Var:
        local = self._row(way, value := self.now(way), path)
        self.leaves.append(
            Input(Var(Array(value.dtype, (None,)), identifier(path.name)), path, local)
        )
        return self.leaves[-1].var

    def _is_table(self, value: Any, path: Path) -> bool:
        """Whether it is a list of data whose rows are tuples of numbers, all alike."""
        if not self._is_data(value, path, tuple):
            return False
        kinds = {tuple(map(type, row)) if type(row) is tuple else () for row in value}
        is_alike = (
            len(kinds) == 1
            and set(first := kinds.pop()) <= {int, float, np.int64, np.float64}
            and first
        )
        return bool(is_alike) and np.abs(value).max() < 2**53

    def _table(self, local: str, value: list[Any], path: Path) -> Rows:
        self.hints["table", path.name] = True
        self.guard(f"len({local}) >= {self._fewest_rows} and set(map(type, {local})) == {{tuple}}")
        kinds = self.named({tuple(map(type, value[0]))})
        self.guard(f"{{tuple(map(type, row)) for row in {local}}} == {kinds}")
        self.guard(f"np.abs({local}).max() < 2**53")
        array = Var(Array(np.array(value[0]).dtype, (None, None)), identifier(path.name))
        self.leaves.append(Input(array, path, local, is_list=True))
        b, entries = self.prologue, [type_of(entry) for entry in value[0]]
        columns = tuple(b.new_list(Scalar(entry.dtype, "either")) for entry in entries)
        self.long_lists.update(dict.fromkeys(columns, path))

        def add(i: Var) -> None:
            for k, (column, entry) in enumerate(zip(columns, entries, strict=True)):
                b.effect("append", [column, b.cast(b.getitem(array, [i, k]), entry)])

        b.derived = True  # nearly always the array is read instead, and this goes
        b.loop(0, b.dim(array, 0), add)
        b.derived, self.tables[columns[0]] = False, (array, entries)
        parts = tuple(Leaf(column.type.element) for column in columns)
        return Rows(Group(tuple, tuple(range(len(parts))), parts), columns)

    def _leaf(self, local: str, value: Any, path: Path) -> Value:
        self.guard(f"type({local}) is {self.named(type(value))}")
        if isinstance(value, np.ndarray | np.generic):
            if isinstance(value, np.ndarray):
                self.guard(f"{local}.dtype == {self.named(value.dtype)}")
            if not is_supported(value.dtype):
                return self.opaque(local, value)
        elif isinstance(value, int):
            self.guard(f"({local}.bit_length() < 62) == {value.bit_length() < 62}")
            if value.bit_length() >= 62:
                return self.opaque(local, value)
        kind = self._array_type(local, value) if isinstance(value, np.ndarray) else type_of(value)
        var = Var(kind, identifier(path.name))
        self.leaves.append(Input(var, path, local))
        if isinstance(kind, Scalar):
            self.samples[var] = value
        else:
            self._shapes[var] = value.shape
        return var

    def _array_type(self, local: str, value: Any) -> Array:
        tiny, contiguous = self.target.tiny, value.flags.c_contiguous
        shape = tuple(n if 0 < n <= tiny else None for n in value.shape)
        self.guard(f"{local}.ndim == {value.ndim} and {local}.flags.c_contiguous == {contiguous}")
        for axis, n in enumerate(shape if tiny else ()):
            length = f"{local}.shape[{axis}]"
            self.guard(f"not 0 < {length} <= {tiny}" if n is None else f"{length} == {n}")
        return Array(value.dtype, shape, "contiguous" if contiguous else "any")

    def _partial(self, local: str, value: Any, path: Path) -> Value:
        self.guard(f"type({local}) is {self.named(type(value))}")

        def part(name: str) -> Value:
            return self.load(
                f"{local}.{name}", getattr(value, name), Path(Global(None, name), name=path.name)
            )

        if isinstance(value, types.MethodType):
            return Partial(part("__func__"), (part("__self__"),))
        if isinstance(value, types.BuiltinMethodType):
            return Partial(prelude.method_of, (part("__self__"), part("__name__")))
        return Partial(part("func"), part("args"), part("keywords").fields["items"])

    def _container(self, local: str, value: Any, path: Path) -> Value:
        cls, items = type(value), trees.children(value) or []
        self.guard(f"type({local}) is {self.named(cls)}")
        if isinstance(value, tuple):
            loaded = self._items(local, items, path, cls)
            self.tuples[id(loaded)] = loaded, local
            return loaded
        ref = Ref(cls, {}, age=-1)
        self._seen[id(value)] = value, local, ref
        self.objects[ref] = path, local
        keys = tuple(key for key, _ in items)
        if cls is list:
            if _is_long_list(value):
                ref.fields["items"] = self._long_list(local, value, path)
            elif self._is_table(value, path):
                ref.fields["items"] = self._table(local, value, path)
            elif self._is_ragged(value, path):
                ref.fields["items"] = self._ragged(local, value, path)
            else:
                ref.fields["items"] = self._items(local, items, path, Items)
        elif cls is dict:
            self.guard(f"tuple({local}) == {self.named(keys)}")
            self._guard_numbers_in_keys(local, keys)
            way = {key: f"{local}[{self.named(key)}]" for key in keys}
            ref.fields["items"] = {k: self.load(way[k], v, path.then(k)) for k, v in items}
        else:
            if hasattr(value, "__dict__"):
                self.guard(f"tuple({local}.__dict__) == {self.named(tuple(vars(value)))}")
            for key, part in items:
                holder = f"{local}.__dict__[{self.named(key)}]"
                if key not in getattr(value, "__dict__", ()):
                    holder = f"getattr({local}, {self.named(key)})"
                ref.fields[key] = self.load(holder, part, path.then(key))
        return ref

    def _guard_numbers_in_keys(self, local: str, keys: tuple[Any, ...]) -> None:
        """`1 == 1.0 == True`, but they make different arrays."""
        if set(map(type, keys)) == {tuple}:
            local = f"[x for key in {local} for x in key]"
        classes = list(map(type, self.now(local)))
        if not {int, float, bool}.isdisjoint(classes):
            kind = set if len(set(classes)) == 1 else list
            self.guard(f"{kind.__name__}(map(type, {local})) == {self.named(kind(classes))}")

    def _items(self, local: str, items: trees.Items, path: Path, cls: type) -> Value:
        self.guard(f"len({local}) == {len(items)}")
        return tuple.__new__(cls, [self.load(f"{local}[{k}]", v, path.then(k)) for k, v in items])

    def _long_list(self, local: str, value: list[Any], path: Path) -> Value:
        self.guard(f"len({local}) > {LONG_LIST}")
        self.guard(f"set(map(type, {local})) == {self.named({type(value[0])})}")
        if type(value[0]) is int:
            self.guard(f"(max(map(abs, {local})) < 2**62) == {max(map(abs, value)) < 2**62}")
            if max(map(abs, value)) >= 2**62:
                return Poison("an integer that needs more than 64 bits")
        entry, b = type_of(value[0]), self.prologue
        array = Var(Array(entry.dtype, (None,)), identifier(path.name))
        self.leaves.append(Input(array, path, local, is_list=True))
        element = Scalar(entry.dtype, "either")
        column = b.new_list(element)
        self.long_lists[column] = path
        b.loop(
            0,
            b.dim(array, 0),
            lambda i: b.effect("append", [column, b.cast(b.getitem(array, [i]), entry)]),
        )
        return Rows(Leaf(element), (column,))


def _is_plain_key(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_plain_key, key))
    return key is None or isinstance(key, str | int | float | enum.Enum)


def _is_long_list(value: Any) -> bool:
    if type(value) is not list or len(value) <= LONG_LIST:
        return False
    return set(map(type, value)) in ({float}, {np.float64}, {int})


def _is_plain_tuple(value: Any) -> bool:
    """Not one of those that C defines, such as `sys.float_info`."""
    return isinstance(value, tuple) and not hasattr(value, "n_sequence_fields")


def _is_declared(fn: Any) -> bool:
    return bool(registry.rule_of(fn) or registry.definition_of(fn) or registry.loop_form_of(fn))


def _owns_a_rule(value: Any) -> bool:
    return id(value) in registry.owners_of_rules(type(value))


def _is_plain_record(value: Any) -> bool:
    cls: Any = type(value)
    if isinstance(value, list | dict) or _is_declared(value) or _owns_a_rule(value):
        return False
    return cls is types.SimpleNamespace or (trees.is_record(cls) and not is_library(cls.__module__))


def _is_known_by_identity(value: Any) -> bool:
    members = property, functools.cached_property, classmethod, staticmethod
    kinds = bool, type, enum.Enum, types.ModuleType, *members
    singleton = value is None or value is Ellipsis
    return singleton or isinstance(value, kinds) or callable(value) or hasattr(value, "__set__")
