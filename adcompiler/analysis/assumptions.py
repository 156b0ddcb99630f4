"""Checks, once all the code has been seen, what evaluation assumed about memory."""

from __future__ import annotations

from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.spoiling import drop_spoils
from adcompiler.ir.attributes import Failure
from adcompiler.ir.nodes import Block, NotTyped, Op, Var, walk

# Of a check that two lengths of a list are equal.
GROWN = Failure(NotImplementedError, "a list grew while a loop ran over it")


def discharge(function: Block, is_outermost: bool = False) -> set[Var]:
    """Remove the assumptions that hold. Returns the parameters that may share no memory."""
    alone = drop_spoils(function, is_outermost)
    aliases = Aliases(function)
    for op in walk(function):
        if op.name == "unwritten" and any(aliases.overwritten(array, op) for array in op.args):
            raise NotTyped("a write to an array that may or may not be a view of another", op.where)
        if op.name == "distinct":
            if any(aliases.may_overlap(op.args[0], other) for other in op.args[1:]):
                raise NotTyped("a deep copy of arrays that may be one and the same", op.where)
            alone |= aliases.all_sites(op.args)
    for block in [function, *(inner for op in walk(function) for inner in op.blocks)]:
        block.ops = [op for op in block.ops if not _is_settled(op, aliases)]
    return {param for param in function.params if param in alone or param in aliases.writes}


def _is_settled(op: Op, aliases: Aliases) -> bool:
    if op.name != "check" or op.attr != GROWN:
        return op.name in ("unwritten", "distinct")
    test = aliases.definitions.get(op.args[0])
    last, first = map(aliases.definitions.get, test.args) if test else (None, None)
    if first is None or last is None or first.name != "length":
        return False
    return not aliases.is_written_between(first.args[0], first, last)
