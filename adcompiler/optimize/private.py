"""Moves a work array into the loop whose every trip fills it afresh.

Trips that share only such arrays are then seen to be independent.
"""

from __future__ import annotations

from collections import Counter

from adcompiler.analysis.aliases import stored_references
from adcompiler.ir.nodes import Block, Op, Var, free, reads, same, variables, walk
from adcompiler.ir.operations import ACCESSES, LOOPS


def privatise(block: Block) -> Block:
    loops = {op: set(free(op.blocks[0])) for op in block.ops if op.name in LOOPS}
    users = Counter(var for op in block.ops for var in set(reads(Block(ops=[op]))))
    users.update(variables(block.yields))
    for op in [op for op in block.ops if op.name in ("alloc", "zeros") and users[op.result] == 1]:
        loop = next((loop for loop, used in loops.items() if op.result in used), None)
        if loop and op.result not in loop.args and _is_filled_first(op, loop.blocks[0]):
            block.ops.remove(op)
            op.name = "alloc"
            loop.blocks[0].ops.insert(0, op)
    for op in block.ops:
        for inner in op.blocks:
            privatise(inner)
    return block


def _is_filled_first(allocation: Op, body: Block) -> bool:
    pointer = allocation.result
    uses = [op for op in walk(body) if any(pointer is arg for arg in op.args)]
    accesses = [op for op in uses if op.name in ACCESSES and not stored_references(op)]
    if len(accesses) != sum(var is pointer for var in reads(body)):
        return False
    return _fills(body, pointer, allocation.args[0])


def _fills(block: Block, pointer: Var, size: object) -> bool:
    """Whether the first thing to touch `pointer` writes each entry, and reads none."""
    touching = [op for op in block.ops if pointer in set(reads(Block(ops=[op])))]
    if not touching or touching[0].name != "for":
        return False
    loop, (body,) = touching[0], touching[0].blocks
    inner = [op for op in body.ops if pointer in set(reads(Block(ops=[op])))]
    is_whole = same(loop.args[0], 0) and same(loop.args[1], size) and loop.attr.step == 1
    if is_whole and all(op.name == "setitem" and op.args[2] is body.params[0] for op in inner):
        return True
    # A loop that may make no trip fills nothing, which is fine if nothing else reads it.
    return len(touching) == 1 and _fills(body, pointer, size)
