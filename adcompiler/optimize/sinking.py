"""Makes each shadow, and each view of one, where it is first needed, on NumPy.

They are made beside their arrays, in the forward sweep. A reader looks for them in the reverse one.
"""

from __future__ import annotations

from collections.abc import Iterable

from adcompiler.analysis.aliases import is_view
from adcompiler.ir.nodes import Atom, Block, Op, Var, blocks_of, reads, variables


def sink_shadows(function: Block) -> Block:
    for block in blocks_of(function):
        if any(map(_can_wait, block.ops)):
            _sink(block)
    return function


def _can_wait(op: Op) -> bool:
    """Neither reads any content, as a `reshape` may."""
    is_blank = op.name == "full" or op.name in ("getitem", "transpose") and is_view(op)
    return is_blank and op.derived and op.result.prefix == "d_"


def _sink(block: Block) -> None:
    waiting: dict[Var, Op] = {}
    ops, block.ops = block.ops, []

    def need(atoms: Iterable[Atom], reader: Op | None) -> None:
        for var in variables(atoms):
            if made := waiting.pop(var, None):
                need(made.args, reader)
                made.source = reader.source if reader else None
                block.ops.append(made)

    for op in ops:
        if _can_wait(op):
            waiting[op.result] = op
        else:
            need(reads(Block(ops=[op])) if waiting else (), op)
            block.ops.append(op)
    need(block.yields, None)
