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

from adcompiler.frontend.inputs import foreign
from adcompiler.frontend.state.forms import Leaf
from adcompiler.frontend.state.machine import Machine, Target
from adcompiler.frontend.state.values import Items, Missing, Partial, Poison, Ref, Rows, Value
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var, type_of
from adcompiler.ir.types import Array, Scalar, is_supported
from adcompiler.rules import registry
from adcompiler.runtime import trees

LONG_LIST = 32  # a longer list of floats or of ints is one leaf, and its length is data
MOST_ITEMS = 256
MOST_LEAVES = 1000
DEEPEST = 12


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


def is_jitted(value: Any) -> bool:
    dispatcher = sys.modules.get("numba.core.dispatcher")
    return dispatcher is not None and isinstance(value, dispatcher.Dispatcher)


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

    def gatherer(self) -> Callable[..., Any]:
        """`gather(fn, args, kwargs)`, which returns the leaves and then the mutable objects."""
        objects = [local for _, local in self.objects.values()]
        if len(objects) > 1:
            self.guard(f"len({{{', '.join(f'id({o})' for o in objects)}}}) == {len(objects)}")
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
        return bool(self.last_rows) or any(isinstance(key, str) for key in self._loaded)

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

        def load() -> Value:
            return self.load(expression, eval(expression, self.constants | self._values), path)

        return self._once(expression, load)

    def random_numbers(self) -> Var:
        if self.numbers is Missing.UNBOUND:
            self.numbers = Var(Array(np.dtype(float), (None,)), "random_numbers")
            self.last_rows = ["numbers = None"]  # enough for a call that is refused
            self.leaves.append(Input(self.numbers, Path(Global(None, "random")), "numbers"))
        return self.numbers

    def _once(self, key: Any, load: Callable[[], Value]) -> Value:
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]

    def _of_library(self, key: Any, name: str, value: Any) -> Value:
        """What a library holds is taken to stay the same object, though its content may change."""
        if not isinstance(value, np.ndarray | list | dict):
            return value
        path = Path(Global(key, name), name=name)
        return self._once((key, name), lambda: self.load(self.named(value), value, path))

    def _local_of(self, owner: Any) -> str:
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

        return self._once((id(scope), name), load)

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
        return self._once(
            (id(fn), key), lambda: self.load(f"{self._local_of(fn)}.{way}", value, path)
        )

    def attribute_of(self, owner: Any, name: str) -> Value:
        """An attribute of a module, or of an object that is known by its identity."""
        value = getattr(owner, name, Missing.UNBOUND)
        if isinstance(owner, types.ModuleType) and is_library(owner.__name__):
            return self._of_library(id(vars(owner)), name, value)
        way = f"getattr({self.named(owner)}, {self.named(name)})"
        path = Path(Global(owner, name), name=name)
        return self._once((id(owner), "attribute", name), lambda: self.load(way, value, path))

    def member_of(self, cls: type, name: str, after: type | None = None) -> Value:
        value = lookup(cls, name, after)
        if value is Missing.UNBOUND:
            return value
        key = id(cls), id(after)
        if is_library(cls.__module__):
            return self._of_library(key, name, value)
        way = f"lookup({self.named(cls)}, {self.named(name)}, {self.named(after)})"
        path = Path(Global(cls, name), name=name)
        return self._once((key, name), lambda: self.load(way, value, path))

    def load_function(self, fn: Any) -> Value:
        return self.load("fn", fn, Path(Global(None, "fn"), name="self"))

    def load(self, expression: str, value: Any, path: Path) -> Value:
        loaded = self._load(expression, value, path)
        content = loaded.fields.get("items") if isinstance(loaded, Ref) else loaded
        if isinstance(content, Poison) and (
            trees.is_float(value) or trees.children(value) is not None
        ):
            self.entangled.add(path.root)
        return loaded

    def _load(self, expression: str, value: Any, path: Path) -> Value:
        local = f"v{len(self.rows)}"
        self.rows.append(f"{local} = {expression}")
        if len(path.keys) > DEEPEST or len(self.leaves) > MOST_LEAVES:
            return Poison(
                f"a structure of over {MOST_LEAVES} numbers and arrays, or {DEEPEST} levels"
            )
        if id(value) in self._seen:
            _, first, loaded = self._seen[id(value)]
            self.guard(f"{local} is {first}")
            if isinstance(loaded, Ref):
                self.entangled |= {path.root, self.objects[loaded][0].root}
            return loaded
        cls = type(value)
        if cls in (str, bytes, range, slice) or isinstance(value, np.dtype):
            self.guard(f"type({local}) is {self.named(cls)} and {local} == {self.named(value)}")
            return value
        if (model := foreign.modelled(self, local, value, path)) is not None:
            return model
        if cls in (int, float, complex, np.ndarray) or isinstance(value, np.number | np.bool_):
            return self._leaf(local, value, path)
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
        if cls in (list, dict) or isinstance(value, tuple) or _is_plain_record(value):
            return self._container(local, value, path)
        if _is_known_by_identity(value):
            bound = isinstance(value, types.MethodType | types.BuiltinMethodType)
            self.guard(f"{local} {'==' if bound else 'is'} {self.named(value)}")
            return value
        self.guard(f"type({local}) is {self.named(cls)}")
        return Poison(f"a value of type {cls.__name__}")

    def _leaf(self, local: str, value: Any, path: Path) -> Value:
        self.guard(f"type({local}) is {self.named(type(value))}")
        if isinstance(value, np.ndarray | np.generic):
            if isinstance(value, np.ndarray):
                self.guard(f"{local}.dtype == {self.named(value.dtype)}")
            if not is_supported(value.dtype):
                return Poison(f"an array or number of type {value.dtype}")
        elif isinstance(value, int):
            self.guard(f"({local}.bit_length() < 62) == {value.bit_length() < 62}")
            if value.bit_length() >= 62:
                return Poison("an integer that needs more than 64 bits")
        kind = self._array_type(local, value) if isinstance(value, np.ndarray) else type_of(value)
        var = Var(kind, _identifier(path.name))
        self.leaves.append(Input(var, path, local))
        self._values[local] = value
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
            kinds = set(map(type, value))
            if len(value) > LONG_LIST and len(kinds) == 1 and kinds <= {float, np.float64, int}:
                ref.fields["items"] = self._long_list(local, value, path)
            else:
                ref.fields["items"] = self._items(local, items, path, Items)
        elif cls is dict:
            self.guard(f"tuple({local}) == {self.named(keys)}")
            plain = len(keys) <= MOST_ITEMS and all(map(_is_plain_key, keys))
            if not plain:
                del self._seen[id(value)], self.objects[ref]
                return Poison(f"a dict with over {MOST_ITEMS} entries, or with objects as keys")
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
        if len(items) > MOST_ITEMS:
            self.guard(f"len({local}) > {MOST_ITEMS}")
            return Poison(f"a sequence of over {MOST_ITEMS} items that are not all floats")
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
