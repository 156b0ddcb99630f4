"""The signs that a program may have lost the slope, and the condition in IR for each."""

from __future__ import annotations

import enum
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.decisions import (
    ABSOLUTE,
    DIVISIONS,
    EQUALITIES,
    ORDERS,
    POWERS,
    SIGNS,
    SUMS,
    Decisions,
    is_in_library,
    kind_of,
    shows_ties,
    signed,
)
from adcompiler.analysis.tolerances import Scale, Tolerance, idle_trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, type_of, variables, walk
from adcompiler.ir.types import FLOAT, shape_of
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import Location
from adcompiler.transforms import spectra

TINY = 1e-4  # a threshold up to this stands for zero; a larger one is a feature of the model
FINE = 1e3  # rounding to a smaller share than one in this makes a key, not a step of the model
HUGE = 1e8  # and one from this on stands for infinity
PAD = 1e-8  # a constant up to this is added only to keep a value from zero
HAIR = 1e-7  # a value that is within this share of a threshold is not there by chance
NEAR, MOST_NEAR = 1e4, 1e-3  # a solver that starts within so many tolerances takes too few steps
# A search has closed in once two gaps in a row are this share of the first, and all those between
# have stayed under an envelope that starts wider and shrinks at each trial.
CLOSED, WIDER, SHRINKING = 1e-3, 8.0, 0.8
MOST_COMPARED = 6  # operands of a test in Python; with more, it always shows a sign


class Kind(enum.Enum):
    TIE = "a comparison of equal values"
    SMALL = "a value within a tiny threshold, at its first test"
    NEAR = "an iteration that starts almost converged"
    SEARCH = "a bracketing search"
    CORNER = "a function at a point where it has no slope of its own"
    KEY = "a value that is rounded finely, or turned into a key"
    BASIS = "a decomposition whose vectors are not unique"
    CHOICE = "an extreme that several entries share, or a rank that is not full"
    NAN = "a NaN under a finite value"


class Sign(NamedTuple):
    kind: Kind
    where: Location | None


AT_ZERO = ABSOLUTE | POWERS | {math.sqrt, np.sqrt, math.cbrt, np.cbrt}  # of the first operand
TO_ZERO = frozenset({np.hypot, math.acos, np.arccos, math.acosh, np.arccosh})  # of the result
AT_ONE = frozenset({math.asin, np.arcsin})
EXTREMES = frozenset({np.maximum, np.minimum, np.fmax, np.fmin})  # whose ties are split evenly
LOGIC = frozenset({np.logical_not, np.logical_and, np.logical_or, np.logical_xor, operator.not_})
_POLES = frozenset({np.reciprocal, np.log})
_VANISHING = frozenset(
    [getattr(home, name) for home in (np, math) for name in "expm1 log1p sin tan sinh tanh".split()]
)
_TELLING = frozenset().union(
    *(EQUALITIES, ORDERS, SIGNS, AT_ZERO, TO_ZERO, AT_ONE, EXTREMES, DIVISIONS, _POLES),
    (np.isnan, math.isnan, np.isfinite, math.isfinite, np.ceil, np.floor, np.rint, np.trunc),
)
_TAME = (
    EQUALITIES
    | ORDERS
    | {
        *(
            operator.add,
            operator.sub,
            operator.mul,
            operator.neg,
            operator.pos,
            np.add,
            np.subtract,
        ),
        *(
            np.multiply,
            np.negative,
            np.square,
            np.sin,
            np.cos,
            np.tanh,
            math.sin,
            math.cos,
            math.tanh,
        ),
    }
)


Found = tuple[Kind, Callable[[], Atom]]  # and what builds its condition


@dataclass
class Finder:
    """Which signs an operation can show."""

    b: Builder
    mode: str

    def found(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        if op.name == "evaluate":
            yield from self._of_python(op, decisions)
            return
        if tested := list(filter(decisions.is_influenced, _taken_as_truths(op))):
            if op.attr is np.where or op.result in decisions.deciding:
                zeros = (self.b.map(operator.eq, x, 0.0) for x in tested)
                yield (
                    Kind.TIE,
                    lambda: functools.reduce(functools.partial(self.b.map, operator.or_), zeros),
                )
            return
        if op.name != "map" or not any(map(decisions.is_influenced, op.args)):
            return
        kinds = "fiubc" if op.attr in EQUALITIES else "fiub"
        if any(type_of(x).dtype.kind not in kinds for x in op.args):
            return
        b, fn, x = self.b, op.attr, op.args[0]
        if fn in EQUALITIES or fn in ORDERS:
            if op.result in decisions.deciding:
                yield from self._of_comparison(op, decisions)
        elif fn in (np.isnan, math.isnan):
            yield Kind.TIE, lambda: op.result
        elif fn in (np.isfinite, math.isfinite):
            if op.result in decisions.deciding:
                yield Kind.TIE, lambda: b.map(operator.ne, x, x)
        elif fn is np.ceil:
            yield Kind.TIE, lambda: b.map(operator.eq, x, op.result)
        elif fn in SIGNS:
            yield Kind.CORNER, lambda: b.map(operator.eq, signed(fn, op.args), 0.0)
        elif decisions.activity.is_active(op.result):
            yield from self._of_corner(op, decisions)

    def of_wholes(self, decisions: Decisions) -> Iterator[tuple[Op, Kind, Callable[[], Atom]]]:
        """The signs that only show before arrays are lowered to loops."""
        b = self.b
        for op in spectra.at_risk(decisions, self.mode):
            yield op, Kind.BASIS, functools.partial(spectra.is_degenerate, b, op)
        for op in _choices(decisions, self.mode):
            yield op, Kind.CHOICE, functools.partial(_is_tied, b, op)
        for op, x in _padded(decisions).items():
            yield op, Kind.CORNER, functools.partial(b.map, operator.eq, x, 0.0)
        for op in walk(decisions.function):
            if _compares_places(op, decisions):
                yield op, Kind.TIE, functools.partial(b.map, operator.eq, *op.args)

    def _of_python(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        """Of a test or a look-up that Python makes, only the operands can be seen."""
        decides = not decisions.deciding.isdisjoint(decisions.all_nodes(op.results))
        b, given = self.b, list(filter(decisions.is_influenced, op.args))
        if decides and (floats := [x for x in given if kind_of(x) == "f"]):
            yield Kind.TIE, lambda: _may_tie(b, floats)
        keys = [x for x in given if kind_of(x) == "i"]
        if keys and (decides or "f" in map(kind_of, op.results)):
            sizes = (FINE if is_memory(k) else b.map(abs, k) for k in keys)
            yield Kind.KEY, lambda: b.map(operator.ge, functools.reduce(b.at_least, sizes), FINE)

    def _of_corner(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        b, fn, x, y = self.b, op.attr, op.args[0], op.args[-1]
        if (pole := _pole_of(op)) is not None:
            # Zero times its infinite slope may pass for zero, as it always does in a tangent.
            may_hide = op.result in decisions.absorbed or self.mode in ("jvp", "columns", "hvp")
            if may_hide and decisions.is_influenced(pole):
                yield Kind.CORNER, lambda: b.map(operator.eq, pole, 0.0)
            return
        if op.result in decisions.divisors:  # a zero here is a pole
            return
        if fn in AT_ZERO and not _is_whole_power(op) and decisions.is_influenced(x):
            yield Kind.CORNER, lambda: b.map(operator.eq, x, 0.0)
        elif fn in TO_ZERO:
            yield Kind.CORNER, lambda: b.map(operator.eq, op.result, 0.0)
        elif fn in AT_ONE:
            yield Kind.CORNER, lambda: b.map(operator.eq, b.map(abs, x), 1.0)
        elif fn in EXTREMES and self.mode == "hvp":
            yield Kind.CORNER, lambda: b.map(operator.eq, x, y)

    def _of_comparison(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        b, (x, y) = self.b, op.args
        if not decisions.is_influenced(x) or _is_size(y, decisions) > _is_size(x, decisions):
            x, y = (y, x) if decisions.is_influenced(y) else (x, y)
        is_mutual = decisions.is_influenced(y)
        # The library's tests are made with their slopes in mind, but some stand for the user's.
        is_passed_on = not is_mutual if op.attr in EQUALITIES else _is_size(x, decisions)
        is_passed_on |= shows_ties(op) and x is not y
        if is_in_library(op) and not is_passed_on:
            return
        if "c" in (type_of(x).dtype.kind, type_of(y).dtype.kind):
            if not is_in_library(op):
                yield Kind.TIE, lambda: b.map(operator.eq, x, y)
            return
        if type_of(x).dtype.kind != "f":  # it may be a key that an earlier call has kept
            if op.attr in EQUALITIES and (isinstance(y, Var) or abs(y) >= FINE) and not is_mutual:
                yield Kind.KEY, lambda: b.map(operator.eq, x, y)
            return
        loop = decisions.exits.get(op.result)

        at_first = functools.partial(_at_first, b, loop)

        def is_within(size: Callable[[Atom], Atom], idle: int = 0) -> Atom:
            is_tiny = b.map(operator.le, bound := b.map(abs, y), TINY)
            is_inside = b.map(operator.le, b.map(abs, x), TINY if is_mutual else size(bound))
            return at_first(b.map(operator.and_, is_inside, is_tiny), idle)

        is_converging = loop is not None or op.result in decisions.entries
        if isinstance(y, Var):  # data, or another state, is no tolerance
            made = decisions.aliases.definitions.get(y)
            is_data = is_mutual or is_memory(y) or (made is not None and _is_indexed(made))
            is_tolerance = is_converging or _is_size(x, decisions) or not is_data
        else:
            is_tolerance = 0 < abs(y) <= TINY
            if op.attr in ORDERS and HUGE <= abs(y) < math.inf:
                yield Kind.SMALL, lambda: b.map(operator.ge, b.map(abs, x), abs(y))
            elif op.attr in ORDERS and not is_tolerance and (margin := margin_of(y)):
                yield Kind.SMALL, lambda: b.map(operator.le, b.map(abs, b.minus(x, y)), 2 * margin)
                return
        if x is y:
            yield Kind.TIE, lambda: b.map(operator.ne, x, x)
            return
        if op.attr in EQUALITIES or not is_tolerance:
            is_key = isinstance(y, Var) and not any(map(decisions.activity.is_varied, op.args))
            yield Kind.KEY if is_key else Kind.TIE, lambda: b.map(operator.eq, x, y)
            return
        if isinstance(y, Var) and not is_data and not is_converging:
            yield Kind.SMALL, lambda: _is_within_or_tied(b, x, y)
            return
        if is_mutual and _is_size(x, decisions):  # a tolerance that grows with the values
            yield Kind.SMALL, lambda: at_first(b.map(operator.eq, x, 0.0))
        if isinstance(y, Var):
            yield Kind.TIE, lambda: at_first(b.map(operator.eq, x, y))
        yield Kind.SMALL, lambda: is_within(lambda bound: bound)
        if is_converging and ((idle := idle_trips(decisions, op)) or not is_mutual):
            yield (
                Kind.NEAR,
                lambda: is_within(lambda tol: b.map(min, b.product(tol, NEAR), MOST_NEAR), idle),
            )


def _at_first(b: Builder, loop: Op | None, holds: Atom, idle: int = 0) -> Atom:
    """An iteration is meant to meet its tolerance, but not at once."""
    if loop is None:
        return holds
    return b.map(operator.and_, holds, b.map(operator.le, loop.blocks[0].params[0], idle))


def is_first_and_wide(b: Builder, test: Op, tolerance: Tolerance, decisions: Decisions) -> Atom:
    """Whether to look at the share. A bound that is itself tiny gives its own signs."""
    is_wide = b.map(operator.gt, _held(b, tolerance.bound), TINY)
    return _at_first(b, decisions.exits.get(test.result), is_wide, idle_trips(decisions, test))


def of_scaled(b: Builder, tolerance: Tolerance) -> Iterator[Found]:
    share, bound = _emitted(b, tolerance.share), _held(b, tolerance.bound)
    size, is_tiny = _held(b, tolerance.size), b.map(operator.le, share, TINY)

    def is_within(reach: Atom) -> Atom:
        return b.map(operator.and_, b.map(operator.le, size, b.product(bound, reach)), is_tiny)

    yield Kind.SMALL, lambda: is_within(1)
    yield Kind.NEAR, lambda: is_within(b.map(np.minimum, NEAR, b.map(np.divide, MOST_NEAR, share)))


def _held(b: Builder, x: Atom) -> Atom:
    """Its magnitude, as a value that has no derivative and shows no signs of its own."""
    return b.map(abs, b.map(constant, x)) if isinstance(x, Var) else abs(x)


def _emitted(b: Builder, scale: Scale) -> Atom:
    if isinstance(scale, tuple):
        return b.map(scale[0], *(_emitted(b, part) for part in scale[1:]))
    return b.cast(_held(b, scale), FLOAT)


def _compares_places(op: Op, decisions: Decisions) -> bool:
    """Whether it asks if two searches of a table have met, as they do on a knot."""

    def is_a_place(x: Atom) -> bool:
        made = decisions.aliases.definitions.get(x) if isinstance(x, Var) else None
        if made is None or kind_of(x) != "i":
            return False
        if made.name == "primitive" and not decisions.is_influenced(x):
            return False
        is_moved = made.name == "cast" or (made.name == "map" and not _searches_a_table(made))
        return any(map(is_a_place, made.args[:1])) if is_moved else _searches_a_table(made)

    is_equality = op.name == "map" and op.attr in EQUALITIES and not is_in_library(op)
    return is_equality and op.result in decisions.deciding and all(map(is_a_place, op.args))


def _searches_a_table(op: Op) -> bool:
    if op.name == "primitive":
        return op.attr.fn in (np.searchsorted, np.digitize)
    call = op.source.call if op.source else None  # native code has the library's loops
    return bool(call and call.is_library and call.name in ("searchsorted", "digitize"))


def _may_tie(b: Builder, floats: list[Var]) -> Atom:
    if len(floats) > MOST_COMPARED or any(map(is_memory, floats)):
        return True
    pairs = [*itertools.combinations(floats, 2), *((x, b.map(np.floor, x)) for x in floats)]
    ties = (b.map(operator.eq, *pair) for pair in pairs)
    return functools.reduce(functools.partial(b.map, operator.or_), ties)


def _taken_as_truths(op: Op) -> list[Atom]:
    """The floats that it compares with zero, without saying so."""
    if op.name == "cast" and kind_of(op.result) == "b" or op.name == "map" and op.attr in LOGIC:
        return [x for x in op.args if kind_of(x) == "f"]
    return [x for x in op.args[:1] if op.attr is np.where and kind_of(x) == "f"]


def margin_of(y: float) -> float:
    """How far a threshold such as `1 - 1e-10` or `pi - 1e-6` is from what it stands for, or 0."""
    if not 0.5 < abs(y) < 1e3:
        return 0.0
    margin = min(abs(math.remainder(y, unit)) for unit in (1.0, math.pi / 2))
    return margin if margin <= TINY else 0.0


def _is_within_or_tied(b: Builder, x: Atom, y: Atom) -> Atom:
    """For a threshold that shows only at run time. In a loop, all but three steps are hoisted."""
    y = b.cast(y, FLOAT)
    margin = b.minus(y, b.map(np.rint, y))
    margin = b.product(margin, b.cast(b.map(operator.le, b.map(abs, margin), TINY), FLOAT))
    centre = b.minus(y, margin)
    radius = b.plus(b.map(abs, margin), b.product(b.map(abs, centre), HAIR))
    return b.map(operator.le, b.map(abs, b.minus(x, centre)), radius)


def _is_indexed(op: Op) -> bool:
    return op.name == "getitem" and any(isinstance(index, Var) for index in op.args[1:])


def _is_size(atom: Any, decisions: Decisions) -> bool:
    made = decisions.aliases.definitions.get(atom) if isinstance(atom, Var) else None
    return made is not None and made.name == "map" and made.attr in ABSOLUTE


def chosen(b: Builder, test: Atom, these: list[Atom], those: list[Atom]) -> list[Var]:
    """Floats by a branch, which on NumPy is far quicker than `where`."""
    results = [Var(FLOAT) for _ in these]
    b.structure("if", [test], results, [Block(yields=these), Block(yields=those)])
    return results


def has_closed_in(b: Builder, test: Op, history: Var, is_pooled: bool) -> Atom:
    """Where the entries of a test are pooled, as by `any`, only the nearest of them closes in."""
    gap = b.map(abs, signed(test.attr, test.args) if test.attr in SIGNS else b.minus(*test.args))
    if is_memory(gap):
        if is_pooled:  # an entry on a boundary may tie at every trial
            gap = b.map(constant, gap)
            gap = b.map(np.where, b.map(operator.gt, gap, 0.0), gap, math.inf)
        gap = b.reduce(np.min if is_pooled else np.sum, gap, range(len(gap.type.shape)))
    gap = b.cast(b.map(constant, gap), FLOAT)
    envelope, first, last = (b.getitem(history, [k]) for k in range(3))
    envelope = b.product(envelope, SHRINKING)
    is_under = b.map(
        operator.and_, b.map(operator.le, gap, envelope), b.map(operator.lt, envelope, 1e300)
    )
    for k, kept in enumerate(chosen(b, is_under, [envelope, first], [b.product(gap, WIDER), gap])):
        b.store(history, [k], kept)
    b.store(history, [2], gap)
    is_closed = b.map(operator.lt, b.map(max, gap, last), b.product(first, CLOSED))
    return b.map(operator.and_, is_under, is_closed)


def may_tell(op: Op) -> bool:
    is_inexact = has_floats(op) or (op.name == "map" and "c" in map(kind_of, op.args))
    is_telling = op.name == "evaluate" or op.name == "map" and op.attr in _TELLING and is_inexact
    is_telling |= _searches_a_table(op) or _pad_of(op) is not None
    return (
        is_telling
        or spectra.decomposes(op)
        or _may_be_tied(op, "hvp")
        or bool(_taken_as_truths(op))
    )


def has_floats(op: Op) -> bool:
    return any(isinstance(x, Var) and x.type.dtype.kind == "f" for x in op.args)


def _pole_of(op: Op) -> Atom | None:
    """The operand at whose zero the result is infinite."""
    y = op.args[-1]
    is_inverse = op.attr in POWERS and not isinstance(y, Var) and y.real < 0
    return y if op.attr in DIVISIONS else op.args[0] if is_inverse or op.attr in _POLES else None


def _is_whole_power(op: Op) -> bool:
    y = op.args[-1]
    is_whole = type_of(y).dtype.kind in "iu" or (not isinstance(y, Var) and y.real % 1 == 0)
    return op.attr in POWERS and is_whole


def is_tame(op: Op) -> bool:
    """Whether its slopes are finite wherever its operands are."""
    if op.name != "map" or not has_floats(op):
        return op.name != "primitive"
    by_constant = not isinstance(op.args[-1], Var) and op.args[-1].real > 0
    return op.attr in _TAME or (by_constant and (op.attr in DIVISIONS or _is_whole_power(op)))


def overrides(op: Op) -> bool:
    """The library holds values constant too, but only where that changes no derivative."""
    return op.name == "rule" or (op.attr is constant and not is_in_library(op))


def _pad_of(op: Op) -> Atom | None:
    """What it adds a tiny constant to."""
    for x, pad in (op.args, op.args[::-1]) if op.name == "map" and op.attr in SUMS else ():
        if kind_of(x) == "f" and type(pad) is float and 0 < abs(pad) <= PAD:
            return x
    return None


def _padded(decisions: Decisions) -> dict[Op, Atom]:
    """The sums that stand in for a guard, as in `expm1(x + 1e-20) / (x + 1e-20)`, with their `x`.

    At zero, the two terms of that quotient's slope are so large that rounding is all that is left.
    """
    found: dict[Op, Atom] = {}
    sums: dict[Atom, Op] = {}  # by each value that is computed from one
    for op in (op for op in walk(decisions.function) if op.name == "map"):
        if _pad_of(op) is not None and decisions.activity.is_active(op.result):
            sums[op.result] = op
        elif source := next((sums[x] for x in variables(op.args) if x in sums), None):
            if op.attr in _VANISHING:
                found[source] = cast(Atom, _pad_of(source))
            elif (
                op.attr in (operator.neg, operator.mul)
                or op.args[0] in sums
                and op.attr in DIVISIONS
            ):
                sums[op.result] = source
    return found


def _may_be_tied(op: Op, mode: str) -> bool:
    if op.name == "primitive":
        return op.attr.fn in (np.argmax, np.argmin, np.linalg.matrix_rank)
    return op.name == "reduce" and op.attr.fn is not np.sum and mode == "hvp"


def _choices(decisions: Decisions, mode: str) -> list[Op]:
    """The operations on whole arrays that take one way out of a tie."""
    found = (op for op in walk(decisions.function) if _may_be_tied(op, mode) and has_floats(op))
    return [op for op in found if decisions.activity.is_varied(op.args[0])]


def _is_tied(b: Builder, op: Op) -> Atom:
    """Whether two entries share an extreme, or a rank is not full. Along an axis, it may be so."""
    x, axes = op.args[0], range(len(shape_of(op.args[0].type)))
    if not axes or is_memory(op.result):
        return bool(axes)
    if op.attr.fn is np.linalg.matrix_rank:
        return b.map(operator.lt, op.result, b.map(min, b.dim(x, 0), b.dim(x, axes[-1])))
    extreme = b.reduce(np.max if op.attr.fn in (np.max, np.argmax) else np.min, x, axes)
    return b.map(operator.gt, b.reduce(np.sum, b.map(operator.eq, x, extreme), axes), 1)
