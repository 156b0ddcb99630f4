"""Takes apart the tests that end an iteration, to find a tolerance that is not written as one.

`norm(error / (atol + rtol * abs(y))) < 1` holds a size against one, but its constants say more.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.decisions import (
    ABSOLUTE,
    DIVISIONS,
    EQUALITIES,
    ORDERS,
    POWERS,
    PRODUCTS,
    SUMS,
    Decisions,
    is_in_library,
    kind_of,
)
from adcompiler.ir.nodes import Atom, Op, Var, carried, variables, walk

MOST_STEPS = 32  # between a residual and its test
MOST_IDLE = 8  # trips that a loop may insist on; a larger count is its limit
_LARGEST = SUMS | {max, np.maximum, np.fmax, np.hypot}
_DIFFERENCES = frozenset({operator.sub, np.subtract})
_EXPONENTS = {np.square: 2.0, np.sqrt: 0.5, math.sqrt: 0.5}

# A number, the magnitude of a scalar, or a function of NumPy with its operands.
Scale = Any


class Tolerance(NamedTuple):
    size: Var
    bound: Atom
    share: Scale  # the bound, as a share of the values that the size is the residual of


def tolerances(decisions: Decisions, widest: float) -> dict[Op, Tolerance]:
    """The tests that may have a share of up to `widest`, though their bound is larger."""
    found = {}
    for test in walk(decisions.function):
        if test.name != "map" or test.attr not in ORDERS or is_in_library(test):
            continue
        if test.result not in decisions.exits and test.result not in decisions.entries:
            continue
        for size, bound in test.args, test.args[::-1]:
            if not isinstance(size, Var) or not decisions.is_influenced(size) or is_memory(bound):
                continue
            trail = _Trail(decisions)
            scale = trail.scale(size)
            share = _combined(np.divide, _Trail(decisions).scale(bound), scale)
            is_plain = share is bound or (not isinstance(bound, Var) and abs(bound) <= widest)
            is_wide = isinstance(share, float) and not 0 < share <= widest
            if trail.is_size and not is_plain and not is_wide:
                if test not in found or trail.differences:
                    found[test] = Tolerance(size, bound, share)
    return found


def idle_trips(decisions: Decisions, test: Op) -> int:
    """How many trips its loop makes whatever the start, as with `old = inf` or `if k > 1 and`."""
    if (loop := decisions.exits.get(test.result)) is None:
        return 0
    trail = _Trail(decisions)
    for size in test.args:
        trail.scale(size)
    read = {x for op in trail.differences for x in variables(op.args)}
    read |= (tests := {x for x, ended in decisions.exits.items() if ended is loop})
    waits = any(v.param in read and not decisions.is_influenced(v.init) for v in carried(loop))
    return max([int(waits), *(count + 1 for count in _counts(decisions, loop, tests))])


def _counts(decisions: Decisions, loop: Op, tests: set[Var]) -> Iterator[int]:
    """The small numbers that these tests hold a counter against."""
    definitions, trip = decisions.aliases.definitions, loop.blocks[0].params[0]
    for op in filter(None, map(definitions.get, tests)):
        if op.name == "map" and op.attr in ORDERS | EQUALITIES and not is_in_library(op):
            counter, count = op.args
            if kind_of(counter) == "i" and type(count) is int and 0 <= count <= MOST_IDLE:
                made = definitions.get(counter)
                if not (op.attr is operator.lt and made and made.args[:1] == (trip,)):  # a range
                    yield count


class _Trail:
    """Goes back from a value through its norms and scalings, as far as a subtraction."""

    def __init__(self, decisions: Decisions) -> None:
        self.decisions, self.steps = decisions, 0
        self.is_size = False
        self.differences: list[Op] = []

    def scale(self, atom: Atom, is_at_hand: bool = True) -> Scale:
        """How large it is if the values of the program are about one."""
        decisions = self.decisions
        if not isinstance(atom, Var):
            return float(abs(atom))
        if atom in decisions.function.params:
            is_fixed = kind_of(atom) == "f" and not decisions.is_influenced(atom)
            return atom if is_fixed and not is_memory(atom) else 1.0
        self.steps += 1
        if (op := decisions.aliases.definitions.get(atom)) is None or self.steps > MOST_STEPS:
            return 1.0
        if op.name == "for" and atom in op.results:  # a sum, term by term
            return self.scale(next(v.next for v in carried(op) if v.result is atom), False)
        if op.name == "if":
            arms = (block.yields[op.results.index(atom)] for block in op.blocks)
            return _combined(np.maximum, *(self.scale(arm, False) for arm in arms))
        if op.name in ("reduce", "cast", "reshape"):
            return self.scale(op.args[0], is_at_hand)
        if op.name not in ("map", "matmul"):
            return 1.0
        return self._of_arithmetic(op, is_at_hand)

    def _of_arithmetic(self, op: Op, is_at_hand: bool) -> Scale:
        fn, x, y = np.multiply if op.name == "matmul" else op.attr, op.args[0], op.args[-1]
        if fn in _DIFFERENCES:
            self.differences.append(op)
            is_known = is_at_hand and isinstance(x, Var) and not is_memory(x)
            return (np.maximum, 1.0, x) if is_known else 1.0
        if fn is np.where:  # which keeps a root away from zero
            return self.scale(y, is_at_hand)
        exponent = y if fn in POWERS and type(y) in (int, float) else _EXPONENTS.get(fn)
        if fn in ABSOLUTE:
            exponent = 1.0
        elif fn in PRODUCTS and x is y:
            exponent = 2.0
        if exponent is not None:
            self.is_size |= fn in ABSOLUTE or exponent == 2
            return _combined(np.power, self.scale(x, is_at_hand), float(exponent))
        for fns, combine in (PRODUCTS, np.multiply), (DIVISIONS, np.divide), (_LARGEST, np.maximum):
            if fn in fns:
                return _combined(combine, self.scale(x, is_at_hand), self.scale(y, is_at_hand))
        return 1.0


def _combined(fn: Any, a: Scale, b: Scale) -> Scale:
    if isinstance(a, float) and isinstance(b, float):
        with np.errstate(all="ignore"):
            return float(fn(a, b))
    return a if fn is not np.maximum and isinstance(b, float) and b == 1 else (fn, a, b)
