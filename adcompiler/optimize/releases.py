"""Gives back the memory that native functions take, where nothing needs it any longer.

Inlined code uses the same scratch memory on each trip of a loop. A function cannot, as it does not
know that it is in one, so without this the arena would grow with every call.
"""

from __future__ import annotations

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.ir.attributes import Reuse
from adcompiler.ir.functions import bodies, calls_in
from adcompiler.ir.nodes import Block, Op, Var, defined, enclose, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import ListOf


def release_after_calls(function: Block) -> None:
    for body in bodies(function) if calls_in(function) else ():
        aliases = Aliases(body)
        if body is not function:
            _release_on_return(body, aliases)
        made = (aliases.definitions.get(site) for site in aliases.lasting())
        keeping = {loop for op in made if op for loop in aliases.loops_around(op)}
        for loop in [op for op in walk(body) if op.name in LOOPS and op not in keeping]:
            if calls_in(loop.blocks[0]):
                _release(loop.blocks[0], aliases)


def _release_on_return(body: Block, aliases: Aliases) -> None:
    for site in aliases.all_sites(body.yields):
        if (op := aliases.definitions.get(site)) and op.attr is Reuse.SCRATCH:
            op.attr = None  # scratch memory is gone once the function returns
    if not any(map(is_memory, body.yields)):
        _release(body, aliases)


def _release(block: Block, aliases: Aliases) -> None:
    is_enclosed = block.ops and block.ops[-1].name == "release"
    if not is_enclosed and _allocates(block) and not _grows(block, aliases):
        enclose(block)


def _allocates(block: Block) -> bool:
    def takes_memory(op: Op) -> bool:
        is_on_the_stack = op.attr is Reuse.SCRATCH and not isinstance(op.args[0], Var)
        return op.name in ("alloc", "zeros", "list", "tape", "record") and not is_on_the_stack

    return any(takes_memory(op) for body in bodies(block) for op in walk(body))


def _grows(block: Block, aliases: Aliases) -> bool:
    """Whether it may move a list from outside to new memory."""
    ops, inside = set(walk(block)), defined(block).difference(block.params)
    lists = (
        site for site in aliases.writes if isinstance(site.type, ListOf) and site not in inside
    )
    return any(not ops.isdisjoint(aliases.writes[site]) for site in lists)
