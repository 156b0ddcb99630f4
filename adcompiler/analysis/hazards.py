"""The products that are likely to be zero times infinity, and so get a guard from the start.

An infinite value is a hazard only if something then discards it, and an infinite slope only
where a root is taken. This is a guess, for speed: where it fails the derivative shows a NaN, and
is taken again with all guards. It does not follow a value from one trip of a loop into the next.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from adcompiler.analysis.activity import Activity, reached
from adcompiler.analysis.aliases import is_memory, written_by
from adcompiler.analysis.finiteness import is_steep, is_tame
from adcompiler.analysis.overflow import GROWING
from adcompiler.ir.indexing import is_fancy
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    carried,
    free,
    merges,
    type_of,
    variables,
    walk,
)
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import is_inexact
from adcompiler.runtime.arithmetic import times, unordered_add, with_slope, with_slope_of

_EXTREMES = np.maximum, np.minimum, np.fmax, np.fmin, max, min
_SUMS = unordered_add, with_slope, with_slope_of
# Their slopes are infinite only where their values are.
_POLES = {"truediv", "reciprocal", "log", "log2", "log10", "log1p", "tan", "lgamma", "gammaln"}


def _function(op: Op) -> Any:
    return NATIVE.get(op.attr, op.attr) if op.name == "map" else None


def _name(op: Op) -> str:
    return getattr(_function(op), "__name__", "")


def _may_fail(op: Op, made: Mapping[Var, Op]) -> bool:
    """Whether it gives infinity or NaN for some ordinary operands."""
    if _function(op) is operator.truediv:
        return _may_be_zero(op.args[1], made)
    is_a_bound = op.blocks or _function(op) in _EXTREMES  # which may well start at infinity
    return not (is_tame(op) or is_a_bound or _function(op) in _SUMS or _name(op) in GROWING)


def _may_be_zero(divisor: Atom, made: Mapping[Var, Op]) -> bool:
    """A number that is passed in is taken not to be, nor is a count, nor `1 + np.exp(x)`."""
    if not isinstance(divisor, Var) or (op := made.get(divisor)) is None:
        return False
    if op.name == "cast":
        return is_inexact(type_of(op.args[0]))
    terms = (made.get(x) for x in variables(op.args)) if _function(op) is operator.add else ()
    return [term and _name(term) for term in terms] not in (["exp"], ["square"])


def _selected_from(op: Op, made: Mapping[Var, Op]) -> Iterable[Atom]:
    """What it discards in parts, whatever that holds: missing data, say."""
    if op.name == "getitem":
        return op.args[:1] if is_fancy(op.args[1:]) else ()
    if op.name == "setitem" and not op.initialises and not isinstance(op.args[1], Var):
        return op.args[:1]
    if _function(op) is np.where and (test := made.get(op.args[0])) and test.attr is operator.eq:
        return () if test.args[0] is op.args[1] else op.args  # as `max` finds its entry
    return op.args if _function(op) in (np.where, times) else ()


def _weighed_up(op: Op) -> Iterable[Atom]:
    """What may be infinite, with no harm to the result."""
    if op.name == "if":
        return [var for block in op.blocks for var in free(block)]
    if _function(op) is operator.truediv:
        return op.args[1:]
    is_extreme = _function(op) in _EXTREMES or op.name == "reduce" and op.attr.fn is not np.sum
    return op.args if is_extreme or _name(op) in ("exp", "logaddexp", "tanh", "arctan") else ()


def _flows(op: Op) -> Iterator[tuple[Atom, Atom]]:
    if op.name in LOOPS:
        yield from ((x, v.result) for v in carried(op) for x in (v.init, v.next))
        yield from ((v.init, v.param) for v in carried(op))
    elif op.blocks:
        yield from ((value, var) for var, value in merges(op))
    else:
        yield from ((x, y) for y in (*op.results, *written_by(op)) for x in op.args)


class Hazards:
    def __init__(self, function: Block, activity: Activity) -> None:
        self._nodes, ops = activity.nodes, list(walk(function))
        ahead: dict[Var, list[Var]] = defaultdict(list)
        behind: dict[Var, list[Var]] = defaultdict(list)
        for source, target in (flow for op in ops for flow in _flows(op)):
            for a in self._nodes(source):
                for b in self._nodes(target):
                    ahead[a].append(b)
                    behind[b].append(a)
        ends, context = (*function.params, *function.yields), activity.context
        given = [ends[k] for k in context.unbounded] if context else []
        wanted = [ends[k] for k in context.steep] if context else []
        made = activity.aliases.definitions
        risky = [op for op in ops if _may_fail(op, made)]
        self._roots = {op for op in risky if is_steep(op) and _name(op) not in _POLES}
        data = [p for p in function.params if is_memory(p) and not activity.is_varied(p)]
        data += [op.result for op in ops if _name(op) in GROWING]
        failing = [y for op in risky for y in (*op.results, *written_by(op))]
        selected = reached(self._all(x for op in ops for x in _selected_from(op, made)), behind)
        weighed = reached(self._all([*wanted, *(x for op in ops for x in _weighed_up(op))]), behind)
        self._failed = reached(self._all([*given, *failing]), ahead)
        self._discarded = self._failed & (selected | weighed)
        self._discarded |= reached(self._all(data), ahead) & selected
        roots = (x for op in self._roots for x in op.args)
        self._steep = reached(self._all([*wanted, *roots]), behind)

    def _all(self, atoms: Iterable[Atom]) -> list[Var]:
        return [node for var in variables(atoms) for node in self._nodes(var)]

    def is_unbounded(self, atom: Atom) -> bool:
        return not self._failed.isdisjoint(self._nodes(atom))

    def is_steep(self, atom: Atom) -> bool:
        """Whether its adjoint may be infinite, or zero where it is infinite itself."""
        return any(node in self._steep or node in self._discarded for node in self._nodes(atom))

    def needs_guard(self, op: Op, k: int) -> bool:
        """For the product of the result's adjoint and the slope by one operand."""
        return op in self._roots or any(map(self.is_steep, op.results or op.args[:1]))
