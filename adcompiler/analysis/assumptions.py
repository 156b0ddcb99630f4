"""Checks, once all the code has been seen, what evaluation assumed about memory."""

from __future__ import annotations

from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.nodes import Block, NotTyped, Var, walk


def discharge(function: Block) -> set[Var]:
    """Remove the assumptions that hold. Returns the parameters that may share no memory."""
    aliases, alone = Aliases(function), set()
    for op in walk(function):
        if op.name == "unwritten" and any(aliases.overwritten(array, op) for array in op.args):
            raise NotTyped("a write to an array that may or may not be a view of another", op.where)
        if op.name == "distinct":
            if any(aliases.may_overlap(op.args[0], other) for other in op.args[1:]):
                raise NotTyped("a deep copy of arrays that may be one and the same", op.where)
            alone |= aliases.all_sites(op.args)
    for block in [function, *(inner for op in walk(function) for inner in op.blocks)]:
        block.ops = [op for op in block.ops if op.name not in ("unwritten", "distinct")]
    return {param for param in function.params if param in alone or param in aliases.writes}
