"""Where a product of a derivative and a slope cannot be zero times infinity, and needs no guard.

It takes the varied arguments and all numbers that are passed in to be finite, and sums and products
not to overflow. Code that can be run again, with all guards, may go by `hazards` instead.
"""

from __future__ import annotations

import enum
import math
import operator
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from adcompiler.analysis.activity import Activity, reached
from adcompiler.analysis.aliases import is_memory, summarised, written_by
from adcompiler.ir.attributes import Function
from adcompiler.ir.nodes import Atom, Block, Op, Var, merges, type_of, variables, walk
from adcompiler.ir.operations import Derivative
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import is_inexact
from adcompiler.rules import registry
from adcompiler.runtime.arithmetic import times

# Finite, with finite slopes, wherever their operands are.
TAME = {
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.pos, times, np.square),
    *(np.sin, np.cos, np.tanh, np.arctan, np.abs, np.sign, np.floor, np.ceil, np.rint),
    *(np.maximum, np.minimum, np.where, max, min, np.real, np.imag, np.conj, complex),
}
TESTS = np.isnan, np.isinf, np.isfinite


class Guards(enum.Enum):
    """Which products of a derivative are made zero where a factor is."""

    LIKELY = "those that `Hazards` finds"
    NEEDED = "those that `Finiteness` cannot rule out"
    ALL = "all whose derivative may be zero or infinite"


def is_tame(op: Op) -> bool:
    if op.name == "invoke":
        return _facts(op.attr)[0]
    numbers = (
        x for x in (*op.args, *(y for b in op.blocks for y in b.yields)) if not isinstance(x, Var)
    )
    if not all(math.isfinite(abs(x)) for x in numbers):
        return False
    if op.name != "map":
        is_opaque = op.declared.derivative in (Derivative.RULE, Derivative.REFUSED)
        return not is_opaque and op.name not in ("solve", "rule")
    fn, last = NATIVE.get(op.attr), op.args[-1]
    if fn is operator.truediv:  # Python's raises where NumPy's gives infinity
        in_python = all(getattr(type_of(x), "origin", "") == "python" for x in op.args)
        return (in_python and op.attr is fn) or (not isinstance(last, Var) and last != 0)
    is_polynomial = fn is np.power and type(last) in (int, float) and last >= 1 and last % 1 == 0
    return fn in TAME or is_polynomial or not is_inexact(op.result.type)


def is_steep(op: Op) -> bool:
    """Whether it can have an infinite slope at a finite value."""
    if op.name == "invoke":
        return _facts(op.attr)[1]
    rule = registry.rule_of(op.attr) if op.name == "map" else None
    return (
        not is_tame(op) and not op.blocks and getattr(rule, "singular", True) or op.name == "rule"
    )


def _facts(function: Function) -> tuple[bool, bool]:
    return summarised(function, _of_body, (True, False))


def _of_body(body: Block) -> tuple[bool, bool]:
    ops = list(walk(body))
    return all(is_tame(op) and not _is_a_test(op) for op in ops), any(map(is_steep, ops))


def _is_a_test(op: Op) -> bool:
    return op.name == "map" and NATIVE.get(op.attr) in TESTS


class Finiteness:
    def __init__(self, function: Block, activity: Activity) -> None:
        self._nodes = activity.nodes
        ahead: dict[Var, list[Var]] = defaultdict(list)
        ends = (*function.params, *function.yields)
        if context := activity.context:
            wild, steep = (
                [ends[k] for k in places] for places in (context.unbounded, context.steep)
            )
        else:
            wild, steep = (
                [p for p in function.params if is_memory(p) and not activity.is_varied(p)],
                [],
            )
        for op in walk(function):
            outputs = [*op.results, *written_by(op)]
            wild += [] if is_tame(op) else [*outputs, *(var for var, _ in merges(op))]
            wild += function.params if _is_a_test(op) else []  # it expects what it tests for
            steep += op.args if is_steep(op) else ()
            if op.blocks:
                pairs = [([value], [var]) for var, value in merges(op)]
            else:
                pairs = [(list(op.args), outputs)]
            for sources, targets in pairs:
                for node in self._all(sources):
                    ahead[node] += self._all(targets)
        self._unbounded = reached(self._all(wild), ahead)
        self._steep = reached(self._all(steep), activity.behind)

    def _all(self, atoms: Iterable[Atom]) -> list[Var]:
        return [node for var in variables(atoms) for node in self._nodes(var)]

    def is_unbounded(self, atom: Atom) -> bool:
        """Whether it, or its tangent, may be infinite or NaN."""
        if not isinstance(atom, Var):
            return not math.isfinite(abs(atom))
        return not self._unbounded.isdisjoint(self._nodes(atom))

    def is_steep(self, atom: Atom) -> bool:
        """Whether its adjoint may be infinite."""
        return not self._steep.isdisjoint(self._nodes(atom))

    def needs_guard(self, op: Op, k: int) -> bool:
        """For the product of the result's adjoint and the slope by one operand."""
        is_product = op.name == "matmul" or NATIVE.get(op.attr) is operator.mul
        factors = [op.args[1 - k]] if is_product else op.args
        return not is_tame(op) or self.is_steep(op.result) or any(map(self.is_unbounded, factors))
