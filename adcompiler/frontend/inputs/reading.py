"""What the function reads from outside: arguments, globals, closure cells and defaults.

Each number or array becomes a parameter of the IR, so data is never baked in. Beside that grows
the source of one function, `gather`, which fetches those leaves at each call, and returns None
if anything else that evaluation relied on has changed.
"""

from __future__ import annotations

import enum
import functools
import keyword
import sys
import types
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.inlined import models
from adcompiler.frontend.inlined.mappings import Grown
from adcompiler.frontend.inputs import foreign
from adcompiler.frontend.state.forms import Group, Leaf
from adcompiler.frontend.state.machine import WRITTEN_OUT, Machine, Target
from adcompiler.frontend.state.spelling import held
from adcompiler.frontend.state.values import (
    Items,
    Missing,
    Opaque,
    Partial,
    Poison,
    Ref,
    Rows,
    Value,
)
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var, type_of
from adcompiler.ir.types import OBJECT, Array, Scalar, is_supported
from adcompiler.rules import registry
from adcompiler.runtime import effects, trees
from adcompiler.runtime.generators import Borrowed

LONG_LIST = 32  # a longer list of floats or of ints is one leaf, and its length is data
SHORT_TABLE = 4  # and so is a longer list of tuples of numbers, unless it is varied
MOST_ITEMS = 256  # a longer container is left whole, for Python to read
MOST_COMPUTED_ITEMS = 8
MOST_LEAVES = 1000
DEEPEST = 12
GENERATORS = {np.random.Generator: models.Generator, np.random.RandomState: models.RandomState}


@dataclass(frozen=True)
class Path:
    """How to reach a value from outside."""

    root: Any  # an argument's position or keyword, or a `Global`
    keys: tuple[Any, ...] = ()
    name: str = "value"  # for the generated code

    def then(self, key: Any) -> Path:
        return Path(self.root, (*self.keys, key), f"{self.name}_{key}")

    def apart(self, name: str) -> Path:
        """For a part of this value that is never differentiated by."""
        return Path(Global(None, name), name=f"{self.name}_{name}")

    @property
    def is_argument(self) -> bool:
        return not isinstance(self.root, Global)

    @property
    def is_computed(self) -> bool:
        return isinstance(self.root, Global) and self.root.name == "result"


@dataclass(frozen=True, eq=False)
class Global:
    """A name that a module, closure, class or function's defaults holds."""

    owner: Any
    name: Any


@dataclass(frozen=True)
class Input:
    var: Var
    path: Path
    local: str  # its name in `gather`
    is_list: bool = False  # a list of numbers, passed as an array


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "adcompiler" or trees.is_foreign(module)


def lookup(cls: type, name: str, after: type | None = None) -> Any:
    """A class's attribute as it is stored, with no descriptor run."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        if name in vars(base):
            return vars(base)[name]
    return Missing.UNBOUND


class Inputs:
    def __init__(self, target: Target, varied: Collection[Any] = (0,)) -> None:
        self.target = target
        self.varied = varied  # roots on whose floats no call is made ahead of the compiled code
        # What `gather` has read or copied, for which call, and from which operation on.
        self.unwritten: list[tuple[Value, Any, Op | None]] = []
        self.numbers: Value = Missing.UNBOUND  # the leaf that holds all random draws
        self.last_rows: list[str] = []  # of `gather`, run only once the call is known to fit
        self.copied: list[str] = []  # arrays whose leaves are copies
        self._values: dict[str, Any] = {}  # of the leaves, by local name, while tracing
        self.leaves: list[Input] = []
        self.samples: dict[Var, Any] = {}  # the numbers; keeping arrays would keep them alive
        self.objects: dict[Ref, tuple[Path, str]] = {}
        self.entangled: set[Any] = set()  # roots that share an object, or hide floats in one
        self.long_lists: dict[Var, Path] = {}
        self.prologue = Builder(derived=False)  # runs first, whenever it is built
        self._shapes: dict[Var, tuple[int, ...]] = {}
        self.rows: list[str] = []  # of `gather`
        self.constants: dict[str, Any] = {"lookup": lookup, "rule_of": registry.rule_of, "np": np}
        self._names: dict[int, str] = {}
        self._loaded: dict[str, Value] = {}
        self._seen: dict[int, tuple[Any, str, Value]] = {}
        self.paths: dict[str, Path] = {}  # of each local
        self.looked_into: dict[str, None] = {}  # the objects that Python reads
        self.read_whole: set[str] = set()  # those of them that are containers from outside
        self.frames: list[Any] = []  # for the log
        self.logs: dict[str, Var] = {}
        self.borrowed: str | None = None  # the local that lends random generators
        self.has_computed = False
        self.is_region = False  # whether it is a part of a recorded call that is being traced
        self.tables: dict[Var, tuple[Var, Any]] = {}  # array and types, by first list
        self.hints: dict[Any, Any] = {}
        self.variables: dict[Any, tuple[Ref, Any]] = {}  # each with how it is stored at the end
        self.read_variables: set[Any] = set()
        self.appended_to: list[str] = []

    def gatherer(self) -> Callable[..., Any]:
        """`gather(fn, args, kwargs)`, which returns the leaves and then the mutable objects."""
        objects = [local for _, local in self.objects.values()]
        if len(apart := [*objects, *self.appended_to]) > 1:
            self.guard(f"len({{{', '.join(f'id({o})' for o in apart)}}}) == {len(apart)}")
        leaves = [f"np.array({i.local})" if i.is_list else i.local for i in self.leaves]
        rows = [
            *self.rows,
            *self.last_rows,
            f"return [{', '.join(leaves)}], [{', '.join(objects)}]",
        ]
        scope = dict(self.constants)
        exec("def gather(fn, args, kwargs):\n    " + "\n    ".join(rows), scope)
        self._seen.clear()
        self._values.clear()
        return scope.pop("gather")

    def functions(self) -> list[types.FunctionType]:
        """Those that were reached from outside, and whose captured values are read separately."""
        return [value for value, _, _ in self._seen.values() if type(value) is types.FunctionType]

    @property
    def computes(self) -> bool:
        """Whether `gather` calls or draws anything, beside fetching."""
        return bool(self.last_rows) or self.has_computed

    def guard(self, condition: str) -> None:
        self.rows.append(f"if not ({condition}): return None")

    def named(self, constant: Any) -> str:
        """A name for any object, so that none of the user's text enters the source of `gather`."""
        name = self._names.setdefault(id(constant), f"k{len(self.constants)}")
        self.constants[name] = constant
        return name

    def specialised(self, var: Var) -> int | None:
        """The value of an integer input, which from now on is part of the signature."""
        if var not in self.samples or var.type.dtype.kind not in "iub":
            return None
        local = next(leaf.local for leaf in self.leaves if leaf.var is var)
        self.guard(f"{local} == {int(self.samples[var])}")
        return self.samples[var]

    def specialised_length(self, array: Var, axis: int) -> int | None:
        if array not in self._shapes:
            return None
        local = next(leaf.local for leaf in self.leaves if leaf.var is array)
        length = self._shapes[array][axis]
        self.guard(f"min({local}.shape[{axis}], {LONG_LIST + 1}) == {min(length, LONG_LIST + 1)}")
        return length if length <= LONG_LIST else None

    def root_of(self, var: Var) -> Any:
        return next((leaf.path.root for leaf in self.leaves if leaf.var is var), None)

    def computed(self, expression: str, path: Path) -> Value:
        """The value of an expression in the leaves, which `gather` evaluates at each call."""

        self.has_computed = True
        return self.once(expression, lambda: self.load(expression, self.now(expression), path))

    def now(self, expression: str) -> Any:
        """What an expression of `gather` gives for the call that is being traced."""
        return eval(expression, self.constants | self._values)

    def local(self, expression: str, path: Path) -> str:
        """A new local of `gather`, about which nothing is assumed."""
        self.has_computed = True
        return self.once(
            ("local", expression), lambda: self._row(expression, self.now(expression), path)
        )

    def _row(self, expression: str, value: Any, path: Path) -> str:
        local = f"v{len(self.rows)}"
        self.rows.append(f"{local} = {expression}")
        self._values[local], self.paths[local] = value, path
        return local

    def object_leaf(self, local: str) -> Var:
        """The parameter by which generated code gets this local, for Python to read."""
        self.look_into(local)
        return self.handle(local)

    def variable(self, key: Any, setter: Any, owner: str, name: str, first: Value) -> Ref:
        """Holds a variable from outside, from when the function first assigns it."""
        if key not in self.variables:
            local = self.local(owner, Path(Global(None, "constant"), name=f"home_of_{name}"))
            self.variables[key] = Ref(object, {name: first}, age=-1), (setter, local, name)
        return self.variables[key][0]

    def handle(self, local: str) -> Var:
        """The parameter by which generated code gets this local, whatever it is."""

        def add() -> Var:
            path = self.paths[local]
            self.leaves.append(Input(Var(OBJECT, _identifier(path.name)), path, local))
            return self.leaves[-1].var

        return self.once(("object", local), add)

    def look_into(self, local: str) -> None:
        """Python reads all of it, so no part may be varied, or be changed by generated code."""
        path = self.paths[local]
        if getattr(path.root, "name", None) in ("log", "constant", "result"):
            return  # it is ours, or a library's
        self.looked_into[local] = None
        if path.root in self.varied and any(map(trees.is_float, trees.leaves(self._values[local]))):
            self.entangled.add(path.root)
        if trees.children(self._values[local]) is not None:
            self.read_whole.add(local)

    def constant_leaf(self, value: Any) -> Var:
        name = getattr(value, "__name__", None)
        name = name if isinstance(name, str) else type(value).__name__.lower()
        path = Path(Global(None, "constant"), name=name)
        local = self.once(
            ("constant", id(value)), lambda: self._row(self.named(value), value, path)
        )
        return self.object_leaf(local)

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

    def log(self, name: str = "once") -> Var:
        """The parameter that holds the log of calls to Python, which is new for each call."""
        if name not in self.logs:
            way = f"{self.named(effects.Log)}({self.named(self.frames)})"
            local = self._row(way, effects.Log(), Path(Global(None, "log"), name=name))
            self.logs[name] = self.object_leaf(local)
        return self.logs[name]

    def random_numbers(self) -> Var:
        if self.numbers is Missing.UNBOUND:
            self.numbers = Var(Array(np.dtype(float), (None,)), "random_numbers")
            self.last_rows = ["numbers = None"]  # enough for a call that is refused
            self.leaves.append(Input(self.numbers, Path(Global(None, "random")), "numbers"))
        return self.numbers

    def once(self, key: Any, load: Callable[[], Value]) -> Value:
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]

    def _of_library(self, key: Any, name: str, value: Any) -> Value:
        """What a library holds is taken to stay the same object, though its content may change."""
        if not isinstance(value, np.ndarray | list | dict):
            return value
        path = Path(Global(key, name), name=name)
        return self.once((key, name), lambda: self.load(self.named(value), value, path))

    def local_of(self, owner: Any) -> str:
        return self._seen[id(owner)][1] if id(owner) in self._seen else self.named(owner)

    def global_of(self, fn: types.FunctionType, name: str) -> Value:
        scope = fn.__globals__
        if is_library(scope.get("__name__")):
            return self._of_library(id(scope), name, scope.get(name, _builtin(fn, name)))

        def load() -> Value:
            if name in scope:
                path = Path(Global(scope, name), name=name)
                return self.load(f"{self.named(scope)}[{self.named(name)}]", scope[name], path)
            self.guard(f"{self.named(name)} not in {self.named(scope)}")
            return _builtin(fn, name)

        return self.once((id(scope), name), load)

    def cell_of(self, fn: types.FunctionType, name: str) -> Value:
        k = fn.__code__.co_freevars.index(name)
        try:
            value = (fn.__closure__ or ())[k].cell_contents
        except ValueError:
            return Poison(f"`{name}`, which has no value yet")
        return self._of_function(fn, ("cell", name), value, f"__closure__[{k}].cell_contents")

    def default_of(self, fn: types.FunctionType, name: str) -> Value:
        code, defaults = fn.__code__, fn.__defaults__ or ()
        if name in (fn.__kwdefaults__ or {}):
            value, way = (fn.__kwdefaults__ or {})[name], f"__kwdefaults__[{self.named(name)}]"
        elif -len(defaults) <= (k := code.co_varnames.index(name) - code.co_argcount) < 0:
            value, way = defaults[k], f"__defaults__[{k}]"
        else:
            return Missing.UNBOUND
        return self._of_function(fn, ("default", name), value, way)

    def _of_function(self, fn: types.FunctionType, key: Any, value: Any, way: str) -> Value:
        if is_library(fn.__globals__.get("__name__")):
            return self._of_library((id(fn), key[0]), key[1], value)
        path = Path(Global(fn, key), name=key[1])
        return self.once(
            (id(fn), key), lambda: self.load(f"{self.local_of(fn)}.{way}", value, path)
        )

    def attribute_of(self, owner: Any, name: str) -> Value:
        """An attribute of a module, or of an object that is known by its identity."""
        value = getattr(owner, name, Missing.UNBOUND)
        if isinstance(owner, types.ModuleType) and is_library(owner.__name__):
            if owner is not sys or value is Missing.UNBOUND:  # its streams are often replaced
                return self._of_library(id(vars(owner)), name, value)
        way = f"getattr({self.local_of(owner)}, {self.named(name)}, {self.named(Missing.UNBOUND)})"
        if value is not Missing.UNBOUND:
            way = f"getattr({self.local_of(owner)}, {self.named(name)})"
        path = Path(Global(owner, name), name=name)
        return self.once((id(owner), "attribute", name), lambda: self.load(way, value, path))

    def found(self, cls: type, name: str, after: type | None = None) -> Any:
        """`lookup`, for as long as the class neither gains nor loses that member."""
        member = lookup(cls, name, after)
        if not is_library(cls.__module__):
            way = f"lookup({self.named(cls)}, {self.named(name)}, {self.named(after)})"
            test = f"type({way}) is {self.named(type(member))}"
            self.once(("found", id(cls), name, id(after)), lambda: self.guard(test))
        return member

    def member_of(self, cls: type, name: str, after: type | None = None) -> Value:
        value, key = lookup(cls, name, after), (id(cls), id(after))
        if value is Missing.UNBOUND:
            return self.found(cls, name, after)
        if is_library(cls.__module__):
            return self._of_library(key, name, value)
        way = f"lookup({self.named(cls)}, {self.named(name)}, {self.named(after)})"
        path = Path(Global(cls, name), name=name)
        return self.once((key, name), lambda: self.load(way, value, path))

    def load_function(self, fn: Any) -> Value:
        return self.load("fn", fn, Path(Global(None, "fn"), name="self"))

    def load(self, expression: str, value: Any, path: Path) -> Value:
        loaded = self._load(expression, value, path)
        if isinstance(loaded, Opaque) and (
            trees.is_float(value) or trees.children(value) is not None
        ):
            self.entangled.add(path.root)
        return loaded

    def _load(self, expression: str, value: Any, path: Path) -> Value:
        local = self._row(expression, value, path)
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
        if (model := foreign.modelled(self, local, value, path)) is not None:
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
        return len(value) <= self._most_items(path) or is_one_leaf

    def _is_table(self, value: Any, path: Path) -> bool:
        """Whether it is a list of data whose rows are tuples of numbers, all alike."""
        if type(value) is not list or len(value) <= SHORT_TABLE or type(value[0]) is not tuple:
            return False
        if path.root in self.varied and not self.is_region or WRITTEN_OUT in self.hints:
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
        self.guard(f"len({local}) > {SHORT_TABLE} and set(map(type, {local})) == {{tuple}}")
        kinds = self.named({tuple(map(type, value[0]))})
        self.guard(f"{{tuple(map(type, row)) for row in {local}}} == {kinds}")
        self.guard(f"np.abs({local}).max() < 2**53")
        array = Var(Array(np.array(value[0]).dtype, (None, None)), _identifier(path.name))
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
        var = Var(kind, _identifier(path.name))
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
        return Partial(part("func"), part("args"), part("keywords").fields["items"])

    def _container(self, local: str, value: Any, path: Path) -> Value:
        cls, items = type(value), trees.children(value) or []
        self.guard(f"type({local}) is {self.named(cls)}")
        if isinstance(value, tuple):
            return self._items(local, items, path, cls)
        ref = Ref(cls, {}, age=-1)
        self._seen[id(value)] = value, local, ref
        self.objects[ref] = path, local
        keys = tuple(key for key, _ in items)
        if cls is list:
            if _is_long_list(value):
                ref.fields["items"] = self._long_list(local, value, path)
            elif self._is_table(value, path):
                ref.fields["items"] = self._table(local, value, path)
            else:
                ref.fields["items"] = self._items(local, items, path, Items)
        elif cls is dict:
            self.guard(f"tuple({local}) == {self.named(keys)}")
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
        array = Var(Array(entry.dtype, (None,)), _identifier(path.name))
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

    def finished(self, m: Machine, results: list[Any]) -> Block:
        ops = self.prologue.block.ops + m.b.block.ops
        return Block([leaf.var for leaf in self.leaves], ops, results)


def _builtin(fn: Any, name: str) -> Value:
    return fn.__builtins__.get(name, Missing.UNBOUND)


def _identifier(text: str) -> str:
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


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


def _is_plain_record(value: Any) -> bool:
    cls: Any = type(value)
    if isinstance(value, list | dict) or _is_declared(value):
        return False
    return cls is types.SimpleNamespace or (trees.is_record(cls) and not is_library(cls.__module__))


def _is_known_by_identity(value: Any) -> bool:
    members = property, functools.cached_property, classmethod, staticmethod
    kinds = bool, type, enum.Enum, types.ModuleType, *members
    singleton = value is None or value is Ellipsis
    return singleton or isinstance(value, kinds) or callable(value) or hasattr(value, "__set__")
