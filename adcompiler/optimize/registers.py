"""Keeps what every trip adds to one entry in a variable, and adds that after the loop."""

from __future__ import annotations

import operator

from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Carried, Op, Var, carried, defined, with_carried
from adcompiler.ir.types import FLOAT
from adcompiler.runtime.arithmetic import unordered_add


def sum_in_registers(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)
    for op in b.revisited(function):
        if op.name == "for" and op.attr.unordered and (adds := _fixed(op, aliases)):
            _move(b, op, adds)
        else:
            b.add(op)
    return function


def _fixed(loop: Op, aliases: Aliases) -> list[Op]:
    """The additions at a fixed place, to memory that the loop only adds to."""
    (body,) = loop.blocks
    if any(op.blocks for op in body.ops):
        return []
    inside = defined(body)
    adds = [op for op in body.ops if op.name == "accumulate" and op.args[0].type.dtype.kind == "f"]
    used = aliases.all_sites(x for op in body.ops if op not in adds for x in op.args)
    is_fixed = (op for op in adds if inside.isdisjoint((op.args[0], op.args[2])))
    return [op for op in is_fixed if used.isdisjoint(aliases.sites(op.args[0]))]


def _move(b: Builder, loop: Op, adds: list[Op]) -> None:
    (body,), sums = loop.blocks, []
    body.ops = [op for op in body.ops if op not in adds]
    with b.inside(body):
        for op in adds:
            param, result = (Var(FLOAT, hint="total") for _ in range(2))
            sums.append(Carried(0.0, param, b.map(unordered_add, param, op.args[1]), result))
    b.add(with_carried(loop, [*carried(loop), *sums]))
    with b.inside() as arm:
        for op, total in zip(adds, sums, strict=True):
            b.store(op.args[0], [op.args[2]], total.result, "accumulate")
    has_run = b.map(operator.lt if loop.attr.step > 0 else operator.gt, *loop.args[:2])
    b.structure("if", [has_run], [], [arm, Block()])  # or else the place may not exist
