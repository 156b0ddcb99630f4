"""The source of `gather`, the function that fetches a program's inputs at each call.

Each number or array becomes a parameter of the IR, so data is never baked in. `gather` returns
None if anything else that evaluation relied on has changed.
"""

from __future__ import annotations

import keyword
import types
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.state.machine import Machine, Target
from adcompiler.frontend.state.values import (
    Missing,
    Ref,
    Value,
)
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var
from adcompiler.ir.types import OBJECT, Array
from adcompiler.rules import registry
from adcompiler.runtime import effects, trees

LONG_LIST = 32  # a longer list of floats or of ints is one leaf, and its length is data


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
    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return Missing.UNBOUND


class Gathering:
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
        self.tuples: dict[int, tuple[Value, str]] = {}  # by `id`, each with its local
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
        self.ragged: dict[Var, str] = {}  # the lists that stand for a list of lists, and its local
        self.hints: dict[Any, Any] = {}
        self.variables: dict[Any, tuple[Ref, Any]] = {}  # each with how it is stored at the end
        self.read_variables: set[Any] = set()
        self.appended_to: list[str] = []

    def gatherer(self) -> Callable[..., Any]:
        """`gather(fn, args, kwargs)`, which returns the leaves and then the mutable objects."""
        objects = [local for _, local in self.objects.values()]
        self._guard_apart(apart := [*objects, *self.appended_to])
        twins: dict[int, list[str]] = {}  # closures, whose other guards hold for each of them
        for fn in self.functions():
            twins.setdefault(id(fn.__code__), []).append(self._seen[id(fn)][1])
        for group in twins.values():
            self._guard_apart(group)
        for table in dict.fromkeys(self.ragged.values()):
            self.guard(
                f"set(map(id, {table})).isdisjoint([{', '.join(f'id({o})' for o in apart)}])"
            )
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

    def _guard_apart(self, names: list[str]) -> None:
        if len(names) > 1:
            self.guard(f"len({{{', '.join(f'id({name})' for name in names)}}}) == {len(names)}")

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

    def local_of(self, owner: Any) -> str:
        """Where it is found at each call. A closure, for one, may be another object by then."""
        return self._seen[id(owner)][1] if id(owner) in self._seen else self.named(owner)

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
            self.leaves.append(Input(Var(OBJECT, identifier(path.name)), path, local))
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
            ("constant", id(value)), lambda: self._row(self.local_of(value), value, path)
        )
        return self.object_leaf(local)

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

    def finished(self, m: Machine, results: list[Any]) -> Block:
        ops = self.prologue.block.ops + m.b.block.ops
        return Block([leaf.var for leaf in self.leaves], ops, results)


def identifier(text: str) -> str:
    words = "".join(c if f"_{c}".isidentifier() else " " for c in text).split()
    name = "_".join(word.strip("_") if len(words) > 1 else word for word in words)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"
