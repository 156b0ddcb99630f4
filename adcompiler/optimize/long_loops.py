"""Splits an innermost loop that may run for hours into strips, between which Ctrl-C is heard.

A kernel looks for signals only in `while` loops and in loops that hold others, so that the
innermost ones stay tight. One that walks through memory cannot be long, and is left alone.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace

from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.attributes import Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, like, walk
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import INT

STRIP = 1 << 12
STEADY = operator.add, operator.sub, operator.mul, operator.neg


def split_long_loops(function: Block) -> Block:
    definitions, b = Aliases(function).definitions, Builder(native=True)
    for op in b.revisited(function):
        if op.name == "for" and _may_be_long(op, definitions):
            _split(b, op)
        else:
            b.add(op)
    return function


def _may_be_long(loop: Op, definitions: Mapping[Var, Op]) -> bool:
    (body,) = loop.blocks
    if any(op.name in LOOPS for op in walk(body)) or loop.attr.in_threads:
        return False
    moving = moving_with(body.params[0], body)
    if any(op.name in ACCESSES and op.args[-1] in moving for op in body.ops):
        return False
    return not all(_is_modest(bound, definitions) for bound in loop.args[:2])


def moving_with(index: Var, body: Block) -> set[Var]:
    """The integers in `body` that rise or fall steadily with `index`."""
    found = {index}
    for op in walk(body):
        if op.name == "map" and op.attr in STEADY and not found.isdisjoint(op.args):
            found.add(op.result)
    return found


def _is_modest(atom: Atom, definitions: Mapping[Var, Op], depth: int = 0) -> bool:
    """Whether it is a small constant, or about the length of something in memory."""
    if not isinstance(atom, Var):
        return bool(abs(atom) <= STRIP << 8)
    if (op := definitions.get(atom)) is None or depth > 4:
        return False
    if op.name == "map" and op.attr in (operator.add, operator.sub, min, max):
        return all(_is_modest(x, definitions, depth + 1) for x in op.args)
    return op.name in ("dim", "length")


def _split(b: Builder, loop: Op) -> None:
    (start, stop), step, variables = loop.args[:2], loop.attr.step, carried(loop)
    with b.inside() as strip:
        strip.params = [first := Var(INT, "first"), *(like(v.param, "") for v in variables)]
        last = b.map(min if step > 0 else max, b.plus(first, STRIP * step), stop)
        strip.yields = [like(v.result, "") for v in variables]
        b.add(replace(loop, args=(first, last, *strip.params[1:]), results=tuple(strip.yields)))
    b.structure("for", [start, stop, *loop.args[2:]], loop.results, [strip], Trips(STRIP * step))
