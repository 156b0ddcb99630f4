"""Values, operations and blocks. `operations` says what each operation means."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler.ir.operations import LOOPS, OPERATIONS, Effect, Operation, operation
from adcompiler.ir.types import INT, PYTHON_SCALARS, Array, Scalar, Type
from adcompiler.runtime.errors import Location, Obstacle


class NotTyped(Exception):
    """This code cannot take the typed path. The argument is an `Obstacle`."""

    def __init__(self, what: str, where: Location | None = None) -> None:
        super().__init__(what)
        self.obstacle = Obstacle(what, where)


@dataclass(eq=False, slots=True)
class Var:
    """A value that is assigned once. `name` is the user's, if they gave it one."""

    type: Any  # a Type; each reader knows which kind to expect
    name: str | None = None
    hint: str | None = None  # what to call it otherwise, if it needs a variable at all
    original: Var | None = None  # that it is a copy or companion of, and is named after
    prefix: str = ""  # of a companion's name, such as "d_"
    # Its place and name in each inlined call that takes or returns it.
    known_as: dict[Call, tuple[int, str]] | None = None
    is_tape: bool = False  # it holds what the trips of a loop save


Atom = Any  # a Var, or a number


def type_of(atom: Atom) -> Any:
    if isinstance(atom, Var):
        return atom.type
    return Scalar(atom.dtype) if isinstance(atom, np.generic) else PYTHON_SCALARS[type(atom)]


def is_number(value: Any) -> bool:
    return type(value) in PYTHON_SCALARS or isinstance(value, np.number | np.bool_)


def same(a: Atom, b: Atom) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0."""
    return a is b or (type(a) is type(b) and not isinstance(a, Var) and repr(a) == repr(b))


@dataclass(frozen=True)
class Statement:
    """The user's statement that an operation comes from."""

    where: Location
    text: str
    in_adjoint: bool = False
    call: Call | None = None  # of the helper that holds it


@dataclass(eq=False)
class Call:
    """One inlined call of a helper. `transforms.outlining` can make a function of it again."""

    name: str
    helper: Any  # the same for all its calls
    statement: Statement | None  # that makes the call
    is_library: bool = False
    shows_ties: bool = False  # as `in`, `max` and `argmax` do: its tests stand for the user's

    @property
    def parent(self) -> Call | None:
        return self.statement.call if self.statement else None


@dataclass(eq=False, slots=True)
class Op:
    name: str
    args: tuple[Atom, ...] = ()
    results: tuple[Var, ...] = ()
    attr: Any = None
    blocks: tuple[Block, ...] = ()
    source: Statement | None = None
    derived: bool = False  # the compiler's own: it cannot raise, so it may be dropped
    initialises: bool = False  # a store that is the first to its place, so it overwrites nothing

    @property
    def result(self) -> Var:
        return self.results[0]

    @property
    def declared(self) -> Operation:
        return OPERATIONS.get(self.name) or operation(self.name)

    @property
    def where(self) -> Location | None:
        return self.source.where if self.source else None


@dataclass(eq=False, slots=True, weakref_slot=True)
class Block:
    params: list[Var] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Atom] = field(default_factory=list)


# for:   args (start, stop, *inits), params (index, *carried), yields carried; attr is a Trips.
# while: args (going, *inits), params (trip, *carried), yields (going, *carried);
#        the results are (number of trips, *carried).
@dataclass(frozen=True)
class Carried:
    """One variable of a loop: its value before, in, at the end of a trip, and after."""

    init: Atom
    param: Var
    next: Atom
    result: Var


def carried(loop: Op) -> list[Carried]:
    (body,) = loop.blocks
    skip = loop.name == "while"
    parts = loop.args[2 - skip :], body.params[1:], body.yields[skip:], loop.results[skip:]
    return [Carried(*part) for part in zip(*parts, strict=True)]


def with_carried(loop: Op, variables: Iterable[Carried], ops: list[Op] | None = None) -> Op:
    """`loop` with other variables, and perhaps another body."""
    (body,), kept, skip = loop.blocks, list(variables), loop.name == "while"
    block = Block(
        [body.params[0], *(v.param for v in kept)],
        body.ops if ops is None else ops,
        [*body.yields[:skip], *(v.next for v in kept)],
    )
    args = (*loop.args[: 2 - skip], *(v.init for v in kept))
    results = (*loop.results[:skip], *(v.result for v in kept))
    return replace(loop, args=args, results=results, blocks=(block,))


def merges(op: Op) -> Iterator[tuple[Var, Atom]]:
    """Each (variable, value that it may take) of a branch or loop."""
    if op.name == "if":
        for block in op.blocks:
            yield from zip(op.results, block.yields, strict=True)
    elif op.name in LOOPS:
        for v in carried(op):
            yield from ((v.param, v.init), (v.param, v.next), (v.result, v.param))


def walk(block: Block) -> Iterator[Op]:
    """Every operation in the order written, each before those inside it."""
    pending = [iter(block.ops)]
    while pending:
        for op in pending[-1]:
            yield op
            if op.blocks:
                pending.extend(iter(inner.ops) for inner in reversed(op.blocks))
                break
        else:
            pending.pop()


def blocks_of(function: Block) -> list[Block]:
    return [function, *(inner for op in walk(function) for inner in op.blocks)]


def acts_outside(block: Block) -> bool:
    """Whether running it again, later or in another thread would show."""
    return any(op.declared.effect is Effect.OUTSIDE for op in walk(block))


def variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if isinstance(atom, Var)]


def reads(block: Block) -> Iterator[Var]:
    """Every use of a variable in `block`, at any depth."""
    yield from variables(block.yields)
    for op in walk(block):
        yield from variables(op.args)
        for inner in op.blocks:
            yield from variables(inner.yields)


def defined(block: Block) -> set[Var]:
    found, pending = set(), [block]
    while pending:
        found.update((inner := pending.pop()).params)
        for op in inner.ops:
            found.update(op.results)
            pending += op.blocks
    return found


def free(block: Block) -> list[Var]:
    """The variables that `block` reads from outside, in the order of first use."""
    inside = defined(block)
    return list(dict.fromkeys(var for var in reads(block) if var not in inside))


def renamed(atoms: Iterable[Atom], names: Mapping[Var, Atom]) -> tuple[Atom, ...]:
    return tuple([names.get(atom, atom) if type(atom) is Var else atom for atom in atoms])


def substitute(block: Block, names: Mapping[Var, Atom]) -> None:
    """Change what `block` reads, in place."""
    for inner in blocks_of(block) if names else ():
        inner.yields[:] = renamed(inner.yields, names)
        for op in inner.ops:
            op.args = renamed(op.args, names)


def cloned(op: Op, names: dict[Var, Atom]) -> Op:
    """A copy of `op` with variables of its own, which are added to `names`."""

    def fresh(olds: Iterable[Var]) -> list[Var]:
        names.update((var, like(var, "")) for var in olds)
        return [names[var] for var in olds]

    args, blocks = renamed(op.args, names), []
    for block in op.blocks:
        params, ops = fresh(block.params), [cloned(inner, names) for inner in block.ops]
        blocks.append(Block(params, ops, list(renamed(block.yields, names))))
    return replace(op, args=args, results=tuple(fresh(op.results)), blocks=tuple(blocks))


def copied(block: Block) -> Block:
    """A copy with variables of its own, apart from those that it reads from outside."""
    return cloned(Op("function", blocks=(block,)), {}).blocks[0]


def like(var: Var, prefix: str, kind: Type | None = None) -> Var:
    """A companion of `var`, such as `d_x` for `x`."""
    name, original = var.name and prefix + var.name, var.original or var
    hint, known_as = (prefix + (var.hint or "t"), None) if prefix else (var.hint, var.known_as)
    return Var(kind or var.type, name, hint, original, prefix + var.prefix, known_as, var.is_tape)


def name_after(derivative: Var, var: Var) -> None:
    take_name(derivative, like(var, "d_"))


def take_name(var: Var, other: Var) -> None:
    var.name, var.hint = other.name, other.hint or var.hint
    var.original, var.prefix = other.original or other, other.prefix


def set_apart(function: Block) -> None:
    """Copies that passes have made so far are values of their own, as far as names go."""
    for var in defined(function):
        var.original, var.prefix = None, ""


def rename(var: Var, name: str | None) -> None:
    var.name, var.original, var.prefix = name, None, ""


def is_named_constant(op: Op) -> bool:
    """A number that is passed to a helper stays a variable, so that it can be a parameter."""
    return op.attr is operator.pos and not op.derived and not isinstance(op.args[0], Var)


def enclose(block: Block) -> None:
    """What it allocates or records is given back at its end."""
    mark = Var(INT, "mark")
    block.ops[:0] = [Op("mark", (), (mark,))]
    block.ops.append(Op("release", (mark,)))


def vectorises(op: Op) -> bool:
    """Whether this is an innermost loop with independent trips."""
    is_independent = op.name == "for" and op.attr.independent
    return is_independent and not any(inner.blocks for inner in op.blocks[0].ops)


_WORDS = {
    **{"add": "sum", "sub": "difference", "mul": "product", "truediv": "quotient", "pow": "power"},
    **{"unordered_add": "total", "times": "product", "matmul": "product", "length": "count"},
    **dict.fromkeys(("alloc", "zeros", "empty", "full", "pack", "stack"), "array"),
    **dict.fromkeys(("list", "tape"), "items"),
    **{
        "neg": "negative",
        "absolute": "size",
        "cast": "copy",
        "iota": "places",
        "nonzero": "places",
    },
}


def _subscript(op: Op) -> str:
    """What tells `x_i` and `x0` from the array `x`."""
    if not isinstance(op.args[0].type, Array) or op.attr != ("at",):
        return ""
    if isinstance(index := op.args[1], Var):
        return f"_{index.name}" if index.name and isinstance(index.type, Scalar) else ""
    return str(index) if index >= 0 else "_last" * (index == -1)


def description(op: Op) -> str | None:
    """A word for a result that the user has not named: the array read, or what made it."""
    if op.name == "invoke":
        return str(op.attr.name)
    if op.name == "getitem":
        base = op.args[0].name or op.args[0].hint
        base = base and base.removeprefix("saved_").removesuffix("_data")
        return base and base + _subscript(op)
    if isinstance(op.result.type, Scalar) and op.result.type.dtype.kind in "bi":
        return "test" if op.result.type.dtype.kind == "b" else _WORDS.get(op.name, "k")
    if op.name in ("transpose", "reshape", "view", "broadcast") and isinstance(op.args[0], Var):
        return op.args[0].name or op.args[0].hint
    if op.name not in ("map", "reduce"):
        return _WORDS.get(op.name)
    fn = op.attr if op.name == "map" else op.attr.fn
    return _WORDS.get(fn.__name__, fn.__name__)
