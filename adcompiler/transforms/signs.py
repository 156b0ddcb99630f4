"""Checks for the signs that a program's own steps may have lost the slope.

A sign stops the run, unless its bit is set in one more parameter. The caller then sets that bit,
runs again, and confirms the derivative at neighbouring points: see `adcompiler.singular`.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.decisions import DIVISIONS, EQUALITIES, ORDERS, SIGNS, Decisions
from adcompiler.ir.builder import Builder
from adcompiler.ir.functions import bodies, callees, calls_in
from adcompiler.ir.nodes import Atom, Block, Op, Var, type_of, walk
from adcompiler.ir.types import FLOAT, INT, is_inexact
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import Location
from adcompiler.transforms import inlining

TINY = 1e-4  # a threshold up to this stands for zero; a larger one is a feature of the model
NEAR, MOST_NEAR = 1e4, 1e-3  # a solver that starts within so many tolerances takes too few steps
# A search has closed in once two gaps in a row are this share of the first, and all those between
# have stayed under an envelope that starts wider and shrinks at each trial.
CLOSED, WIDER, SHRINKING = 1e-3, 8.0, 0.8
CLOSE = 0.6  # as a power of the precision: nearer eigenvalues leave few digits in a tangent
BITS = 62


class Kind(enum.Enum):
    TIE = "a comparison of equal values"
    SMALL = "a value within a tiny threshold, at its first test"
    NEAR = "an iteration that starts almost converged"
    SEARCH = "a bracketing search"
    CORNER = "a function at a point where it has no slope of its own"
    KEY = "a value that is rounded finely, or turned into a key"
    BASIS = "a decomposition whose vectors are not unique"
    NAN = "a NaN under a finite value"


class Sign(NamedTuple):
    kind: Kind
    where: Location | None


ABSOLUTE = frozenset({abs, operator.abs, math.fabs, np.abs, np.fabs})
POWERS = frozenset({operator.pow, np.power, math.pow, np.float_power})
AT_ZERO = ABSOLUTE | POWERS | {math.sqrt, np.sqrt, math.cbrt, np.cbrt}  # of the first operand
TO_ZERO = frozenset({np.hypot, math.acos, np.arccos, math.acosh, np.arccosh})  # of the result
AT_ONE = frozenset({math.asin, np.arcsin})
EXTREMES = frozenset({np.maximum, np.minimum, np.fmax, np.fmin})  # whose ties are split evenly
_TELLING = frozenset().union(
    *(EQUALITIES, ORDERS, SIGNS, AT_ZERO, TO_ZERO, AT_ONE, EXTREMES, DIVISIONS),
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
_SPECTRA = {np.linalg.eigh: 0, np.linalg.eig: 0, np.linalg.svd: 1}  # which result has the values
_MESSAGE = re.compile(r"sign (\d+) of a lost slope")

Found = tuple[Kind, Callable[[], Atom]]  # and what builds its condition


def bit_in(message: str) -> int | None:
    """The bit of the sign that stopped a run with this message, if one did."""
    return int(match[1]) if (match := _MESSAGE.search(message)) else None


@dataclass(frozen=True, eq=False)
class Survey:
    """The signs that a function can show, and what bears on confirming them."""

    bits: dict[Sign, int]
    has_overrides: bool  # `stop_gradient` or a user's rule
    is_nested: bool  # it takes a derivative itself
    decomposes: bool
    may_give_nan: bool  # in a derivative, where the value is finite

    def mask(self, signs: Iterable[Sign]) -> int:
        """The bits that belong to these signs alone."""
        chosen = set(signs)
        mine = sum({1 << bit for sign, bit in self.bits.items() if sign in chosen})
        return mine & ~sum({1 << bit for sign, bit in self.bits.items() if sign not in chosen})


def survey(function: Block, wrt: Sequence[int], mode: str) -> Survey:
    if callees(function):  # whichever calls a module keeps, its signs have the same bits
        inlining.inline_all(function := inlining.private_copy(function))
    ops = [op for body in bodies(function) for op in walk(body)]
    signs, finder = [], _Finder(Builder(), mode)
    if any(map(_may_tell, ops)):
        for body in bodies(function):
            decisions = _decisions(body, wrt if body is function else None)
            signs += [_sign(Kind.SEARCH, test) for test, _ in decisions.searches()]
            signs += [_sign(Kind.BASIS, op) for op in _spectra(decisions, mode)]
            for op in walk(body):
                signs += [_sign(kind, op) for kind, _ in finder.found(op, decisions)]
    return Survey(
        {sign: k % BITS for k, sign in enumerate(dict.fromkeys(signs))},
        has_overrides=any(map(_overrides, ops)),
        is_nested=any(op.name == "turn" for op in ops),
        decomposes=any(map(_decomposes, ops)),
        may_give_nan=not all(map(_is_tame, ops)),
    )


def _may_tell(op: Op) -> bool:
    return _decomposes(op) or (op.name == "map" and op.attr in _TELLING and _has_floats(op))


def _has_floats(op: Op) -> bool:
    return any(isinstance(x, Var) and x.type.dtype.kind == "f" for x in op.args)


def _is_whole_power(op: Op) -> bool:
    y = op.args[-1]
    is_whole = type_of(y).dtype.kind in "iu" or (not isinstance(y, Var) and y.real % 1 == 0)
    return op.attr in POWERS and is_whole


def _is_tame(op: Op) -> bool:
    """Whether its slopes are finite wherever its operands are."""
    if op.name != "map" or not _has_floats(op):
        return op.name != "primitive"
    by_constant = not isinstance(op.args[-1], Var) and op.args[-1].real > 0
    return op.attr in _TAME or (by_constant and (op.attr in DIVISIONS or _is_whole_power(op)))


def _overrides(op: Op) -> bool:
    """The library holds values constant too, but only where that changes no derivative."""
    call = op.source.call if op.source else None
    return op.name == "rule" or (op.attr is constant and not (call and call.is_library))


def _decomposes(op: Op) -> bool:
    return op.name == "primitive" and op.attr.fn in (*_SPECTRA, np.linalg.qr)


def _spectra(decisions: Decisions, mode: str) -> list[Op]:
    """The decompositions whose derivative divides by the gaps between their values."""

    def divides(op: Op) -> bool:
        values = _values_of(op)
        used = [y for y in op.results if mode == "hvp" or y is not values]
        return any(map(decisions.activity.is_active, used))

    found = (op for op in walk(decisions.function) if _decomposes(op) and op.attr.fn in _SPECTRA)
    return list(filter(divides, found))


def _values_of(op: Op) -> Var:
    return op.results[min(_SPECTRA[op.attr.fn], len(op.results) - 1)]


def _is_degenerate(b: Builder, op: Op) -> Atom:
    """Whether two values meet. For singular values, zero counts as one more."""
    values = _values_of(op)
    whole, rank = slice(None, None, 1), len(values.type.shape)
    sizes, stack = b.map(np.abs, values), [whole] * (rank - 1)
    noise = b.product(
        b.reduce(np.sum, sizes, [rank - 1]), float(np.finfo(values.type.dtype).eps) ** CLOSE
    )
    rows, columns = (b.getitem(values, [*stack, *axes]) for axes in ([whole, None], [None, whole]))
    gaps = b.map(np.abs, b.minus(rows, columns))

    def count(array: Var) -> Atom:
        axes = len(array.type.shape)
        bound = b.getitem(noise, [*stack, *[None] * (axes - len(stack))]) if stack else noise
        return b.reduce(np.sum, b.map(operator.le, array, bound), range(axes))

    found = b.plus(count(gaps), count(sizes)) if op.attr.fn is np.linalg.svd else count(gaps)
    return b.map(operator.gt, found, b.product(*b.dims(values)))


def _sign(kind: Kind, op: Op) -> Sign:
    """All the calls of a helper share their signs."""
    return Sign(kind, op.where and dataclasses.replace(op.where, caller=None))


def _decisions(body: Block, wrt: Sequence[int] | None) -> Decisions:
    """Any float parameter of a function that is called may be varied."""
    if wrt is None:
        return Decisions(body, [p for p in body.params if is_inexact(p.type)])
    return Decisions(body, [body.params[k] for k in wrt])


class Watch:
    """Making it adds the parameter, and the checks that have to precede lowering."""

    def __init__(self, function: Block, wrt: Sequence[int], mode: str) -> None:
        self.wrt, self.mode, self.b = wrt, mode, Builder()
        self.bits, self.position = survey(function, wrt, mode).bits, len(function.params)
        found = {
            body: _decisions(body, wrt if body is function else None) for body in bodies(function)
        }
        searches = {body: dict(decisions.searches()) for body, decisions in found.items()}
        self._spectra = {op for decisions in found.values() for op in _spectra(decisions, mode)}
        for body in found:
            body.params.append(muted := Var(INT, "muted"))
            for call in calls_in(body):
                call.args = (*call.args, muted)
        for callee in callees(function):
            callee.facts.clear()
        self._histories: dict[Op, Var] = {}
        for body, tests in searches.items():
            self._insert(body, body.params[-1], functools.partial(self._before_lowering, tests))
            if body is not function:
                self._check_points(body, body.params[-1], None)

    def check_points(self, function: Block) -> None:
        """Add the other checks. For native code this follows lowering, so that they are fused."""
        self.b = Builder(native=any(op.name == "data" for op in function.ops))
        self._check_points(function, function.params[self.position], self.wrt)

    def _check_points(self, body: Block, muted: Var, wrt: Sequence[int] | None) -> None:
        decisions, finder = _decisions(body, wrt), _Finder(self.b, self.mode)

        def checked(op: Op) -> None:
            self.b.add(op)
            self.b.source = op.source
            for kind, condition in finder.found(op, decisions):
                self._check(_sign(kind, op), condition)

        if any(sign.kind not in (Kind.SEARCH, Kind.BASIS) for sign in self.bits):
            self._insert(body, muted, checked)

    def _insert(self, body: Block, muted: Var, handle: Callable[[Op], None]) -> None:
        def visit(block: Block) -> None:
            ops, block.ops = block.ops, []
            with self.b.inside(block):
                for op in ops:
                    handle(op)
                    for inner in op.blocks if op.name != "rule" else ():
                        visit(inner)

        self._watching: dict[int, Atom] = {}
        self._muted, self._start = muted, Block()
        visit(body)
        body.ops[:0] = self._start.ops

    def _before_lowering(self, searches: dict[Op, Op | None], op: Op) -> None:
        b = self.b
        b.source = op.source
        for test in (test for test, loop in searches.items() if loop is op):
            self._histories[test] = b.alloc(FLOAT, 3, zeroed=True)
        b.add(op)
        if op in self._spectra:
            self._check(_sign(Kind.BASIS, op), lambda: _is_degenerate(b, op))
        if op in searches:  # recursion has no place for a history, so it always shows the sign
            closed = _has_closed_in(b, op, self._histories[op]) if searches[op] else True
            self._check(_sign(Kind.SEARCH, op), lambda: closed)

    def _check(self, sign: Sign, condition: Callable[[], Atom]) -> None:
        if (bit := self.bits.get(sign)) is None:  # lowering made this operation
            return
        b = self.b
        if bit not in self._watching:
            with b.inside(self._start):
                b.source = None
                self._watching[bit] = b.map(
                    operator.eq, b.map(operator.and_, self._muted, 1 << bit), 0
                )
        watching, message = self._watching[bit], f"sign {bit} of a lost slope"
        with b.inside() as block:
            if is_memory(shows := condition()):
                shows = b.map(operator.gt, b.reduce(np.sum, shows, range(len(shows.type.shape))), 0)
            if is_whole := any(is_memory(y) for op in block.ops for y in op.results):
                b.check(b.map(operator.not_, shows), FloatingPointError, message)
        if is_whole:  # a sign that is muted costs nothing
            b.structure("if", [watching], [], [block, Block()])
            return
        last = block.ops[-1] if block.ops else None
        if last and last.result is shows and last.attr is operator.eq and _has_floats(last):
            for op in block.ops[:-1]:
                b.add(op)
            b.check(self._differ(*last.args, watching), FloatingPointError, message)
            return
        for op in block.ops:
            b.add(op)
        shows = b.map(operator.and_, shows, watching)
        b.check(b.map(operator.not_, shows), FloatingPointError, message)

    def _differ(self, x: Atom, y: Atom, watching: Atom) -> Atom:
        """`x != y`, or true if the sign is muted. Nothing equals NaN, so that is one comparison."""
        b = self.b
        with b.inside(self._start):
            held = b.map(np.where, watching, 0.0 if isinstance(y, Var) else float(y), math.nan)
            held = b.cast(held, FLOAT)
        return b.map(operator.ne, x, b.plus(y, held) if isinstance(y, Var) else held)


@dataclass
class _Finder:
    """Which signs an operation can show."""

    b: Builder
    mode: str

    def found(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        if op.name != "map" or not any(map(decisions.is_influenced, op.args)):
            return
        if any(type_of(x).dtype.kind not in "fiub" for x in op.args):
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
            yield Kind.CORNER, lambda: b.map(operator.eq, op.args[-1], 0.0)
        elif decisions.activity.is_active(op.result):
            yield from self._of_corner(op, decisions)

    def _of_corner(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        b, fn, x, y = self.b, op.attr, op.args[0], op.args[-1]
        if op.result in decisions.divisors:  # a zero here is a pole, and shows as a NaN
            return
        if fn in AT_ZERO and not _is_whole_power(op) and decisions.is_influenced(x):
            yield Kind.CORNER, lambda: b.map(operator.eq, x, 0.0)
        elif fn in TO_ZERO:
            yield Kind.CORNER, lambda: b.map(operator.eq, op.result, 0.0)
        elif fn in AT_ONE:
            yield Kind.CORNER, lambda: b.map(operator.eq, b.map(abs, x), 1.0)
        elif fn in EXTREMES and self.mode == "hvp":
            yield Kind.CORNER, lambda: b.map(operator.eq, x, y)
        elif fn in DIVISIONS and self.mode in ("jvp", "columns", "hvp"):
            if decisions.is_influenced(y):  # a tangent takes zero times infinity for zero
                yield Kind.CORNER, lambda: b.map(operator.eq, y, 0.0)

    def _of_comparison(self, op: Op, decisions: Decisions) -> Iterator[Found]:
        b, (x, y) = self.b, op.args
        if not decisions.is_influenced(x) or _is_size(y, decisions) > _is_size(x, decisions):
            x, y = (y, x) if decisions.is_influenced(y) else (x, y)
        is_mutual = decisions.is_influenced(y)
        if type_of(x).dtype.kind != "f":  # it may be a key that an earlier call has kept
            if op.attr in EQUALITIES and isinstance(y, Var) and not is_mutual:
                yield Kind.KEY, lambda: b.map(operator.eq, x, y)
            return
        loop = decisions.exits.get(op.result)

        def at_first(holds: Atom) -> Atom:
            """An iteration is meant to meet its tolerance, but not at once."""
            if loop is None:
                return holds
            return b.map(operator.and_, holds, b.map(operator.eq, loop.blocks[0].params[0], 0))

        def is_within(size: Callable[[Atom], Atom]) -> Atom:
            is_tiny = b.map(operator.le, bound := b.map(abs, y), TINY)
            is_inside = b.map(operator.le, b.map(abs, x), TINY if is_mutual else size(bound))
            return at_first(b.map(operator.and_, is_inside, is_tiny))

        is_converging = loop is not None or op.result in decisions.entries
        if isinstance(y, Var):  # data, or another state, is no tolerance
            made = decisions.aliases.definitions.get(y)
            is_data = is_mutual or is_memory(y) or (made is not None and _is_indexed(made))
            is_tolerance = is_converging or _is_size(x, decisions) or not is_data
        else:
            is_tolerance = 0 < abs(y) <= TINY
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
        if is_converging and not is_mutual:
            yield (
                Kind.NEAR,
                lambda: is_within(lambda tol: b.map(min, b.product(tol, NEAR), MOST_NEAR)),
            )


def _is_within_or_tied(b: Builder, x: Atom, y: Atom) -> Atom:
    """For a threshold that shows only at run time. In a loop, all but three steps are hoisted."""
    bound = b.map(abs, y)
    is_tiny = b.cast(b.map(operator.le, bound, TINY), FLOAT)
    centre, radius = b.minus(y, b.product(y, is_tiny)), b.product(bound, is_tiny)
    return b.map(operator.le, b.map(abs, b.minus(x, centre)), radius)


def _is_indexed(op: Op) -> bool:
    return op.name == "getitem" and any(isinstance(index, Var) for index in op.args[1:])


def _is_size(atom: Any, decisions: Decisions) -> bool:
    made = decisions.aliases.definitions.get(atom) if isinstance(atom, Var) else None
    return made is not None and made.name == "map" and made.attr in ABSOLUTE


def _has_closed_in(b: Builder, test: Op, history: Var) -> Atom:
    gap = b.map(abs, test.args[-1] if test.attr in SIGNS else b.minus(*test.args))
    if is_memory(gap):
        gap = b.reduce(np.sum, gap, range(len(gap.type.shape)))
    gap = b.cast(b.map(constant, gap), FLOAT)
    envelope, first, last = (b.getitem(history, [k]) for k in range(3))
    envelope = b.product(envelope, SHRINKING)
    is_under = b.map(
        operator.and_, b.map(operator.le, gap, envelope), b.map(operator.lt, envelope, 1e300)
    )
    for k, (kept, fresh) in enumerate([(envelope, b.product(gap, WIDER)), (first, gap)]):
        b.store(history, [k], b.cast(b.map(np.where, is_under, kept, fresh), FLOAT))
    b.store(history, [2], gap)
    is_closed = b.map(operator.lt, b.map(max, gap, last), b.product(first, CLOSED))
    return b.map(operator.and_, is_under, is_closed)
