"""Values that may overflow on the way to a finite result, as in `1 / (1 + np.exp(-x))`.

Such a value has an adjoint of zero and a slope that is infinite. The true product is too small to
hold, so zero is right, and only these products need the guard that makes it so. Each pass runs
once through the text: a state that overflows trip after trip seldom leaves a finite result.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator

import numpy as np

from adcompiler.analysis.activity import Activity
from adcompiler.analysis.aliases import summarised, written_by
from adcompiler.ir.nodes import Atom, Block, Op, Var, merges, walk
from adcompiler.ir.scalars import NATIVE

GROWING = {"exp", "exp2", "exp10", "expm1", "sinh", "cosh", "gamma", "i0", "i1", "iv", "erfi"}
_LOGARITHMS = {"log", "log2", "log10", "log1p", "xlogy", "gammaln", "lgamma"}
# Finite at an infinite argument, on one side at least.
_LEVELLING = {
    *("exp", "exp2", "exp10", "expm1", "tanh", "arctan", "arctan2", "reciprocal", "logaddexp"),
    *("erf", "erfc", "erfcx", "expit", "log_expit", "ndtr", "log_ndtr", "rgamma"),
}
_HIGH_POWER = 8


def _name(op: Op) -> str:
    return getattr(NATIVE.get(op.attr, op.attr), "__name__", "") if op.name == "map" else ""


def levelled_by(op: Op) -> tuple[Atom, ...]:
    """The operands that may be infinite without the result being so."""
    if op.name == "invoke":
        return op.args if summarised(op.attr, _facts, (False, False))[1] else ()
    if _name(op) == "power":
        is_rising = not isinstance(op.args[1], Var) and op.args[1].real > 0
        return () if is_rising else op.args
    return op.args[1:] if _name(op) == "truediv" else op.args if _name(op) in _LEVELLING else ()


def _facts(body: Block) -> tuple[bool, bool]:
    """Whether a function may give an overflowed value, and whether it may level one."""
    overflow = Overflow(body, Activity(body, body.params, body.yields))
    return overflow.may_overflow([*body.yields, *body.params]), any(map(levelled_by, walk(body)))


def _in_order(block: Block) -> Iterator[Op]:
    """Each operation after those inside it, whose values its results take."""
    for op in block.ops:
        for inner in op.blocks:
            yield from _in_order(inner)
        yield op


class Overflow:
    def __init__(self, function: Block, activity: Activity, sees_none: bool = False) -> None:
        self._activity = activity
        self._huge: set[Var] = set()  # what may be infinite
        self._flat: set[Var] = set()  # those of them whose adjoint may then be zero
        if sees_none:
            return
        marked = activity.context.overflowing if activity.context else ()
        count, ops = len(function.params), list(_in_order(function))
        self._huge.update(self._nodes(function.params[k] for k in marked if k < count))
        for op in ops:
            for sources, targets in self._flows(op):
                levelled = levelled_by(op) if op.name == "map" else ()
                passed = [x for x in sources if not any(x is y for y in levelled)]
                if self._is_a_source(op) or self.may_overflow(passed):
                    self._huge.update(self._nodes(targets))
        self._level(function.yields[k - count] for k in marked if k >= count)
        self._level(function.params[k] for k in marked if k < count)
        for op in reversed(ops) if self._huge else ():
            self._level(levelled_by(op))
            for sources, targets in reversed(self._flows(op)):
                if self.is_levelled(targets):
                    self._level(sources)

    def _nodes(self, atoms: Iterable[Atom]) -> list[Var]:
        return [node for atom in atoms for node in self._activity.nodes(atom)]

    def _flows(self, op: Op) -> list[tuple[list[Atom], list[Atom]]]:
        if op.blocks:
            return [([value], [var]) for var, value in merges(op)]
        return [(list(op.args), [*op.results, *written_by(op)])]

    def _is_a_source(self, op: Op) -> bool:
        if op.name == "invoke":
            return summarised(op.attr, _facts, (False, False))[0]
        if _name(op) == "power":
            return isinstance(op.args[1], Var) or abs(op.args[1]) >= _HIGH_POWER
        if _name(op) in _LOGARITHMS:  # of a varied zero, the slope is not simply lost
            return not self._activity.is_varied(op.args[-1])
        return _name(op) in GROWING

    def _level(self, atoms: Iterable[Atom]) -> None:
        self._flat.update(self._huge.intersection(self._nodes(atoms)))

    def may_overflow(self, atoms: Iterable[Atom]) -> bool:
        atoms = list(atoms)
        is_given = any(isinstance(x, float | np.floating) and math.isinf(x) for x in atoms)
        return is_given or not self._huge.isdisjoint(self._nodes(atoms))

    def is_levelled(self, atoms: Iterable[Atom]) -> bool:
        return not self._flat.isdisjoint(self._nodes(atoms))

    def needs_guard(self, op: Op, k: int) -> bool:
        """For the product of the result's adjoint and the slope by one operand."""
        if not self.is_levelled(op.results):
            return False
        if op.name == "matmul" or NATIVE.get(op.attr) is operator.mul:
            return self.may_overflow([op.args[1 - k]])
        return _name(op) not in ("add", "sub", "neg") and (_name(op), k) != ("truediv", 0)
