"""Every operation of the IR, declared once. Passes ask this table rather than list names.

To add one, give it a row, and a handler in each table that `tests/unit/ir` then asks for.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adcompiler.ir.attributes import (
    DeterminantPart,
    Draw,
    Failure,
    Function,
    Products,
    Python,
    Reduction,
    Reuse,
    Seed,
    Store,
    Trips,
)


class InvalidIR(AssertionError):
    """A fault in the compiler, never in the user's code."""


class Effect(enum.Enum):
    NONE = "it only computes its result"
    RAISES = "it may raise where the user wrote it, so only the compiler's own may be dropped"
    WRITES = "it changes the memory of its first argument"
    CALLS = "it may raise, and change the arguments that its function writes"
    STAYS = "it stays, though nothing reads it"
    OUTSIDE = "the world sees it: it happens once, in order, and in the calling thread"


class Result(enum.Enum):
    NEW = "a number, or memory of its own"
    VIEW = "memory of its first argument"
    PART = "a view, a stored reference or a copy, as the types of its arguments decide"
    MERGED = "what one of its blocks yields"
    RETURNED = "what its function yields"
    PACKED = "it stands for all the memory that its arguments reach"


class Derivative(enum.Enum):
    NONE = "its result is a constant, or a count"
    BLANK = "it makes memory or a placeholder with no content yet"
    LINEAR = "the tangent is the same operation on the tangent of its first argument"
    OWN = "it has a tangent and an adjoint of its own in `transforms`"
    BLOCKS = "that of its blocks, or of its function"
    RULE = "that of the library's rule, which `transforms.primitives` splices in"
    REFUSED = "it has none, so the result may not depend on a varied value through it"


class Stage(enum.Flag):
    """Where an operation can occur."""

    TRACED = enum.auto()  # what the front end hands on, and lowering takes
    NUMPY = enum.auto()  # what is written for the NumPy back end
    NATIVE = enum.auto()  # what is written as a kernel
    PASSING = enum.auto()  # made and removed within one stage


@dataclass(frozen=True)
class Operation:
    name: str
    operands: str
    effect: Effect
    derivative: Derivative
    stages: Stage
    attr: Any = type(None)  # the class of its attribute
    result: Result = Result.NEW
    sources: slice | None = None  # the arguments whose derivatives reach it, if not all
    is_expression: bool = False  # it reads well inside a larger expression


OPERATIONS: dict[str, Operation] = {}


def operation(name: str) -> Operation:
    try:
        return OPERATIONS[name]
    except KeyError:
        raise InvalidIR(f"`{name}` is not an operation") from None


def named(holds: Callable[[Operation], Any]) -> tuple[str, ...]:
    return tuple(name for name, declared in OPERATIONS.items() if holds(declared))


def handler(table: dict[str, Any], name: str, job: str) -> Any:
    """What a pass does with an operation. It never skips one that it does not know."""
    if name not in table:
        raise InvalidIR(f"`{name}` has no {job}")
    return table[name]


def _declare(*row: Any, **more: Any) -> None:
    OPERATIONS[row[0]] = Operation(*row, **more)


def _expression(*row: Any, **more: Any) -> None:
    _declare(*row, **more, is_expression=True)


E, D = Effect, Derivative
ARRAYS = Stage.TRACED | Stage.NUMPY
ALL = ARRAYS | Stage.NATIVE
MARK = Stage.TRACED | Stage.PASSING
VALUE, FACTORS = slice(1, 2), slice(1, 3)

# fmt: off
# Arithmetic. `map` applies any elementwise function, with broadcasting.
_expression("map", "*operands", E.RAISES, D.OWN, ALL, Callable)
_expression("cast", "value", E.RAISES, D.LINEAR, ALL)
_expression("reduce", "array", E.RAISES, D.OWN, ARRAYS, Reduction)
_expression("matmul", "left, right", E.RAISES, D.OWN, ARRAYS, Products | None)
_declare("solve", "matrix, side", E.RAISES, D.OWN, ARRAYS)
# Lowering gives a determinant its slope.
_declare("determinant", "matrix", E.RAISES, D.REFUSED, Stage.TRACED, DeterminantPart)

# New arrays. `pack` is a literal.
_declare("empty", "*lengths", E.RAISES, D.BLANK, ARRAYS)
_expression("full", "value, *lengths", E.RAISES, D.LINEAR, ARRAYS)
_expression("pack", "*entries", E.NONE, D.OWN, ARRAYS)
# Of a list. An item is given too if it is an array, since that stands for the memory of them all.
_expression("stack", "list, *item", E.RAISES, D.OWN, Stage.NUMPY)
_expression("iota", "count", E.NONE, D.NONE, ARRAYS)
_expression("nonzero", "mask", E.NONE, D.NONE, ARRAYS)
_expression("broadcast", "value, *lengths", E.RAISES, D.LINEAR, ARRAYS)
_expression("unbroadcast", "array, *lengths", E.RAISES, D.LINEAR, ARRAYS)

# Reads, views and writes. The attribute of an access is the pattern of its index.
_expression("getitem", "base, *index", E.RAISES, D.LINEAR, ALL, tuple, Result.PART)
_expression("transpose", "array", E.NONE, D.LINEAR, ARRAYS, tuple, Result.VIEW)
_expression("reshape", "array, *lengths", E.RAISES, D.LINEAR, ARRAYS, result=Result.VIEW)
_expression("view", "array", E.NONE, D.LINEAR, ARRAYS, result=Result.VIEW)
_declare("alias", "array", E.NONE, D.LINEAR, Stage.PASSING)  # of an array that nothing writes
_expression("dim", "array", E.NONE, D.NONE, ALL, int)
_declare("setitem", "base, value, *index", E.WRITES, D.OWN, ALL, tuple, sources=VALUE)
_declare("accumulate", "base, value, *index", E.WRITES, D.OWN, ALL, tuple, sources=VALUE)

# Lists, flat memory and tapes.
_declare("list", "*items", E.NONE, D.OWN, ALL)
_declare("append", "list, item", E.WRITES, D.OWN, ALL, sources=VALUE)
_expression("length", "list", E.NONE, D.NONE, ALL)
_declare("alloc", "count", E.RAISES, D.BLANK, ALL, Reuse | None)
_declare("zeros", "count", E.RAISES, D.BLANK, ALL, Reuse | None)
_declare("tape", "", E.RAISES, D.BLANK, ALL)
_declare("mark", "", E.RAISES, D.NONE, Stage.NUMPY | Stage.NATIVE)
_declare("release", "mark", E.STAYS, D.NONE, Stage.NUMPY | Stage.NATIVE)
# Placeholders, on a path where nothing reads the value.
_expression("undefined", "", E.NONE, D.BLANK, ALL)
_expression("unset", "", E.NONE, D.BLANK, ALL)

# Control. `nodes.carried` gives the layout of a loop. A `rule` holds a user's pullback, and its
# attribute is the number of inputs.
_declare("if", "condition", E.NONE, D.BLOCKS, ALL, result=Result.MERGED)
_declare("for", "start, stop, *inits", E.NONE, D.BLOCKS, ALL, Trips, Result.MERGED)
_declare("while", "going, *inits", E.STAYS, D.BLOCKS, ALL, Trips | None, Result.MERGED)
_declare("rule", "*inputs, *outputs", E.STAYS, D.BLOCKS, Stage.TRACED, int)
_declare("check", "holds", E.STAYS, D.NONE, ALL, Failure)
_declare("nonnegative", "index", E.STAYS, D.NONE, Stage.NATIVE, Failure)

# Functions. A forward sweep hands a `record` to its pullback, which takes out the `fields`.
_expression("invoke", "*arguments", E.CALLS, D.BLOCKS, ALL, Function, Result.RETURNED)
_expression("record", "*values", E.NONE, D.REFUSED, Stage.NUMPY | Stage.NATIVE, result=Result.PACKED)  # noqa: E501
_declare("fields", "record", E.NONE, D.REFUSED, Stage.NUMPY | Stage.NATIVE, result=Result.PACKED)

# Python, for what the compiler does not model. Each has one result or none.
_expression("evaluate", "*operands", E.RAISES, D.REFUSED, ALL, Python)
_declare("call", "*operands", E.OUTSIDE, D.REFUSED, ALL, Python)

# A library function, called for real. It may have several results. In native code only `slopes`
# is left to say so, until the derivative has been taken.
_declare("primitive", "*operands", E.RAISES, D.RULE, ARRAYS, Python)
_declare("slopes", "result, *operands, *results", E.WRITES, D.RULE, Stage.PASSING, object)

# Assumptions and marks, which a later pass checks or removes.
_declare("unwritten", "*arrays", E.STAYS, D.NONE, Stage.PASSING)
_declare("spoil", "array", E.WRITES, D.NONE, Stage.PASSING)  # SciPy may leave anything there
_declare("distinct", "array, *others", E.STAYS, D.NONE, Stage.PASSING)
_declare("unvaried", "*values", E.STAYS, D.NONE, MARK)
_declare("turn", "", E.RAISES, D.NONE, MARK)  # between the two sweeps
_declare("seed", "", E.RAISES, D.NONE, Stage.PASSING, Seed)
_declare("draw", "", E.RAISES, D.NONE, Stage.PASSING, Draw)

# Native code only. A layout is an offset and two strides.
_declare("data", "array", E.RAISES, D.LINEAR, Stage.NATIVE, result=Result.VIEW)
_expression("export", "pointer, *lengths", E.RAISES, D.LINEAR, Stage.NATIVE)
_declare("product", "c, a, b, m, n, k, *layouts", E.WRITES, D.OWN, Stage.NATIVE, Store, sources=FACTORS)  # noqa: E501
_declare("factor", "matrix, n", E.WRITES, D.NONE, Stage.NATIVE)
_declare("solve_into", "x, a, b, factors, n, m, *layout", E.WRITES, D.OWN, Stage.NATIVE, bool, sources=FACTORS)  # noqa: E501
# A function of the run time, such as one of LAPACK's, whose attribute is its name.
_declare("routine", "target, *operands", E.WRITES, D.NONE, Stage.NATIVE, str)
_declare("launch", "*parameters", E.RAISES, D.NONE, Stage.PASSING)
# fmt: on

WRITES = named(lambda declared: declared.effect is Effect.WRITES)
LOOPS = ("for", "while")
ACCESSES = ("getitem", "setitem", "accumulate")
