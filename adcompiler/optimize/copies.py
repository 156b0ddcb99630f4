"""Drops what an adjoint does for safety's sake, where the rest of the code shows no need, on NumPy.

The adjoint of a store copies a part of a shadow and clears it. The clearing is idle if nothing
reads that shadow again, and a copy is idle if neither it nor its source changes while it is used.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from adcompiler.analysis.aliases import Aliases, written_by
from adcompiler.ir.nodes import Atom, Block, Op, Var, blocks_of, reads, same, substitute
from adcompiler.ir.types import Array

REACH = 24  # operations, within which the last reader of a copy is looked for
FRESH = "map", "matmul", "reduce", "accumulate", "setitem"  # they keep no reference to an operand
MAY_VIEW = np.real, np.imag


def drop_idle_copies(function: Block) -> Block:
    aliases, uses = Aliases(function), Counter(reads(function))
    names: dict[Var, Atom] = {}
    escaping = {site for held in aliases.contents.values() for site in held}
    for block in blocks_of(function):
        _drop_last_clearings(block, aliases, escaping)
    for block in blocks_of(function):
        for k, op in enumerate(block.ops):
            if op.name == "alias":
                names[op.result] = names.get(op.args[0], op.args[0])
            elif _is_copy(op) and _is_idle(op, block.ops[k + 1 : k + REACH], aliases, uses):
                op.name, names[op.result] = "alias", names.get(op.args[0], op.args[0])
    for block in blocks_of(function):
        block.ops = [op for op in block.ops if op.name != "alias"]
    substitute(function, names)
    return function


def _drop_last_clearings(block: Block, aliases: Aliases, escaping: set[Var]) -> None:
    own = {op.result for op in block.ops if op.name == "full" and op.derived} - escaping
    if not own:
        return
    later, kept = aliases.all_sites(block.yields), []
    for op in reversed(block.ops):
        clears = op.name == "setitem" and op.derived and same(op.args[1], 0.0)
        sites = aliases.sites(op.args[0]) if clears else None
        if not (sites and sites <= own and later.isdisjoint(sites)):
            kept.append(op)
            later |= aliases.all_sites(reads(Block(ops=[op])))
    block.ops = kept[::-1]


def _is_copy(op: Op) -> bool:
    is_array = op.name == "cast" and op.derived and isinstance(op.result.type, Array)
    return is_array and op.result.type.dtype == op.args[0].type.dtype and bool(op.result.type.shape)


def _is_idle(copy: Op, following: list[Op], aliases: Aliases, uses: Counter[Var]) -> bool:
    source, unread = aliases.sites(copy.args[0]), {copy.result: uses[copy.result]}
    for op in following:
        if op.blocks or op.name in ("invoke", "call"):
            return False
        readers = [x for x in op.args if isinstance(x, Var) and x in unread]
        if readers and op.name == "unbroadcast":  # which may hand back its operand
            unread[op.result] = uses[op.result]
        elif readers and (op.name not in FRESH or op.attr in MAY_VIEW or _keeps(op, readers)):
            return False
        if not source.isdisjoint(aliases.all_sites(written_by(op))):
            return False
        for var in readers:
            unread[var] -= 1
        if not any(unread.values()):
            return True
    return False


def _keeps(op: Op, arrays: list[Var]) -> bool:
    """Whether it writes to one of these, or puts one on a tape."""
    return any(x in arrays or not isinstance(x.type, Array) for x in written_by(op))
