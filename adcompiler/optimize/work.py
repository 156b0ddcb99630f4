"""How much work a loop is, in simple operations: a guess now, or an estimate when it starts."""

from __future__ import annotations

import operator

import numpy as np

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, variables
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.scalars import NATIVE, ONE_AT_A_TIME
from adcompiler.ir.types import FLOAT

GUESSED_TRIPS, HIDDEN_TRIPS = 100, 8  # the latter where the bounds show only inside the loop
SLOW = np.exp, np.log, np.log1p, np.sin, np.cos, np.tanh, np.power


def cost(op: Op) -> int:
    if op.name != "map":
        return 50 if op.name in ("product", "factor", "solve_into", "routine", "invoke") else 1
    if (fn := NATIVE.get(op.attr)) is None or fn in ONE_AT_A_TIME:
        return 60
    return 20 if fn in SLOW else 4 if fn in (operator.truediv, np.sqrt) else 1


def guessed(op: Op) -> int:
    is_fixed = op.name == "for" and not variables(op.args[:2])
    trips = len(range(op.args[0], op.args[1], op.attr.step)) if is_fixed else GUESSED_TRIPS
    inner = sum(guessed(part) for block in op.blocks for part in block.ops)
    return inner * (trips if op.name in LOOPS else 1) + cost(op)


def estimated(b: Builder, loop: Op, inside: set[Var]) -> Atom:
    """A float, computed from what is at hand before the loop."""
    bounds = loop.args[:2] if loop.name == "for" else ()
    known = [bound for bound in bounds if bound not in inside]
    if len(known) == 2:
        trips = b.cast(b.trip_count(known[0], known[1], loop.attr.step), FLOAT)
    elif variables(known):  # a triangle
        trips = b.product(b.cast(known[0], FLOAT), 0.5)
    else:
        trips = float(HIDDEN_TRIPS)
    return b.product(trips, _of_block(b, loop.blocks[0], inside))


def _of_block(b: Builder, block: Block, inside: set[Var]) -> Atom:
    total: Atom = float(sum(map(cost, block.ops)))
    for op in block.ops:
        if op.name in LOOPS:
            total = b.plus(total, estimated(b, op, inside))
        elif op.blocks:
            total = b.plus(total, _of_block(b, op.blocks[0], inside))
    return total
