"""Checks for the signs that a program's own steps may have lost the slope.

A sign stops the run, unless its bit is set in one more parameter. The caller then sets that bit,
runs again, and confirms the derivative at neighbouring points: see `adcompiler.singular`.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.decisions import Decisions
from adcompiler.analysis.overflow import levelled_by
from adcompiler.analysis.searches import searches
from adcompiler.analysis.tolerances import tolerances
from adcompiler.ir.builder import Builder
from adcompiler.ir.functions import bodies, callees, calls_in
from adcompiler.ir.nodes import Atom, Block, Op, Var, walk
from adcompiler.ir.types import FLOAT, INT, is_inexact
from adcompiler.transforms import conditions, inlining, spectra
from adcompiler.transforms.conditions import TINY, Kind, Sign

BITS = 62
_KEEPING = "map matmul transpose reshape broadcast view pack full cast dim check".split()


_MESSAGE = re.compile(r"sign (\d+) of a lost slope")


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


_surveys: WeakKeyDictionary[Block, dict[tuple[tuple[int, ...], str], Survey]] = WeakKeyDictionary()


def survey(traced: Block, wrt: Sequence[int], mode: str) -> Survey:
    known = _surveys.setdefault(traced, {})
    if (key := (tuple(wrt), mode)) not in known:
        known[key] = _surveyed(traced, wrt, mode)
    return known[key]


def _surveyed(function: Block, wrt: Sequence[int], mode: str) -> Survey:
    if callees(function):  # whichever calls a module keeps, its signs have the same bits
        inlining.inline_all(function := inlining.private_copy(function))
    ops = [op for body in bodies(function) for op in walk(body)]
    signs, finder = [], conditions.Finder(Builder(), mode)
    if any(map(conditions.may_tell, ops)):
        for body in bodies(function):
            decisions = _decisions(body, wrt if body is function else None)
            signs += [_sign(Kind.SEARCH, test) for test in searches(decisions)]
            signs += [_sign(kind, op) for op, kind, _ in finder.of_wholes(decisions)]
            for op in tolerances(decisions, TINY):
                signs += [_sign(Kind.SMALL, op), _sign(Kind.NEAR, op)]
            for op in walk(body):
                signs += [_sign(kind, op) for kind, _ in finder.found(op, decisions)]
    return Survey(
        {sign: k % BITS for k, sign in enumerate(dict.fromkeys(signs))},
        has_overrides=any(map(conditions.overrides, ops)),
        is_nested=any(op.name == "turn" for op in ops),
        decomposes=any(map(spectra.decomposes, ops)),
        may_give_nan=not all(conditions.is_tame(op) and _keeps_all(op, function) for op in ops),
    )


def _keeps_all(op: Op, function: Block) -> bool:
    """Whether all that was computed for it goes on, so that a NaN there would show in the value."""
    if op.name == "getitem":
        return op.args[0] in function.params
    if op.name == "reduce":
        return op.attr.fn is np.sum
    return op.name in _KEEPING and not levelled_by(op)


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

    def __init__(self, function: Block, traced: Block, wrt: Sequence[int], mode: str) -> None:
        """`function` is a private copy of `traced`."""
        self.wrt, self.mode, self.b = wrt, mode, Builder()
        self.bits, self.position = survey(traced, wrt, mode).bits, len(function.params)
        found = {
            body: _decisions(body, wrt if body is function else None) for body in bodies(function)
        }
        steering = {body: searches(decisions) for body, decisions in found.items()}
        self._wholes = {
            op: (kind, condition)
            for decisions in found.values()
            for op, kind, condition in conditions.Finder(self.b, mode).of_wholes(decisions)
        }
        self._pooled = {x for body, each in found.items() if steering[body] for x in each.pooled}
        self._scaled = {
            op: (tolerance, decisions)
            for decisions in found.values()
            for op, tolerance in tolerances(decisions, TINY).items()
        }
        for body in found:
            body.params.append(muted := Var(INT, "muted"))
            for call in calls_in(body):
                call.args = (*call.args, muted)
        for callee in callees(function):
            callee.facts.clear()
        self._histories: dict[Op, Var] = {}
        for body, tests in steering.items():
            self._insert(body, body.params[-1], functools.partial(self._before_lowering, tests))
            if body is not function:
                self._check_points(body, body.params[-1], None)

    def check_points(self, function: Block) -> None:
        """Add the other checks. For native code this follows lowering, so that they are fused."""
        self.b = Builder(native=any(op.name == "data" for op in function.ops))
        self._check_points(function, function.params[self.position], self.wrt)

    def _check_points(self, body: Block, muted: Var, wrt: Sequence[int] | None) -> None:
        decisions, finder = _decisions(body, wrt), conditions.Finder(self.b, self.mode)

        def checked(op: Op) -> None:
            self.b.add(op)
            self.b.source = op.source
            for kind, condition in finder.found(op, decisions):
                self._check(_sign(kind, op), condition)

        if any(sign.kind not in (Kind.SEARCH, Kind.BASIS, Kind.CHOICE) for sign in self.bits):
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

    def _before_lowering(self, tests: dict[Op, Op | None], op: Op) -> None:
        b = self.b
        b.source = op.source
        for test in (test for test, loop in tests.items() if loop is op):
            self._histories[test] = b.alloc(FLOAT, 3, zeroed=True)
        b.add(op)
        if op in self._wholes:
            kind, condition = self._wholes[op]
            self._check(_sign(kind, op), condition)
        if op in self._scaled:
            is_due = conditions.is_first_and_wide(b, op, *self._scaled[op])
            with b.inside() as block:
                for kind, condition in conditions.of_scaled(b, self._scaled[op][0]):
                    self._check(_sign(kind, op), condition)
            b.structure("if", [is_due], [], [block, Block()])
        if op in tests:  # one with no history always shows the sign
            is_pooled = op.result in self._pooled
            closed = not tests[op] or conditions.has_closed_in(
                b, op, self._histories[op], is_pooled
            )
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
        if (
            last
            and last.result is shows
            and last.attr is operator.eq
            and conditions.has_floats(last)
        ):
            for op in block.ops[:-1]:
                b.add(op)
            b.check(self._differ(last.args[0], last.args[1], watching), FloatingPointError, message)
            return
        for op in block.ops:
            b.add(op)
        shows = b.map(operator.and_, shows, watching)
        b.check(b.map(operator.not_, shows), FloatingPointError, message)

    def _differ(self, x: Atom, y: Atom, watching: Atom) -> Atom:
        """`x != y`, or true if the sign is muted. Nothing equals NaN, so that is one comparison."""
        b = self.b
        with b.inside(self._start):
            b.source = None
            held = conditions.chosen(
                b, watching, [0.0 if isinstance(y, Var) else float(y)], [math.nan]
            )[0]
        return b.map(operator.ne, x, b.plus(y, held) if isinstance(y, Var) else held)
