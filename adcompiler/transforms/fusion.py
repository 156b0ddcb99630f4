"""Runs each trip's adjoint straight after the trip, where trips meet only in a sum.

That needs the sum's adjoint beforehand, so the reverse sweep must not depend on the sum. Such a
loop then runs once, and records nothing from one trip to the next.
"""

from __future__ import annotations

import operator
from dataclasses import replace

from adcompiler.analysis.aliases import Aliases, is_memory, stored_references, written_by
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.nodes import (
    Block,
    Op,
    Var,
    carried,
    defined,
    like,
    reads,
    variables,
    walk,
    with_carried,
)
from adcompiler.ir.operations import Effect


def fuse_sweeps(
    function: Block, ahead: set[Op], mirrors: dict[Block, Block], aliases: Aliases
) -> list[tuple[Block, set[Op]]]:
    """Move such loops into their reverses. Returns each reverse, with its forward operations."""
    fused, tail = [], list[Op]()
    reverses = {op.blocks[0]: op for op in function.ops if op.name == "for" and op not in ahead}
    for loop in [op for op in reversed(function.ops) if op in ahead and op.name == "for"]:
        back = reverses.get(mirrors.get(loop.blocks[0]))  # type: ignore[arg-type]
        if back is None or loop.attr.checkpointed or not _stands_alone(loop, aliases):
            continue
        if (later := _dependents(loop, function, ahead)) is None:
            continue
        moved = {loop, *later}
        function.ops = [op for op in function.ops if op not in moved]
        ahead -= moved
        tail = [*_merge(loop, back), *later, *tail]
        fused.append((back.blocks[0], set(loop.blocks[0].ops)))
    function.ops += _in_order(tail)
    return fused


def _stands_alone(loop: Op, aliases: Aliases) -> bool:
    """Whether its trips could run at any later time, in any order."""
    (body,) = loop.blocks
    inside = defined(body)
    for op in walk(body):
        if op.name in ("rule", "unvaried") or op.declared.effect is Effect.OUTSIDE:
            return False
        if not aliases.all_sites(written_by(op)) <= inside:
            return False
    outer = {var for var in reads(body) if aliases.sites(var) and var not in inside}
    if any(aliases.overwritten(var, loop) for var in outer):
        return False
    return bool(loop.results) and only_sums(loop) and not aliases.counts_a_growing_list(loop)


def _dependents(loop: Op, function: Block, ahead: set[Op]) -> list[Op] | None:
    """What is computed from the sums, if that is only arithmetic that can wait until the end."""
    sums, found = set(loop.results), []
    for op in function.ops[function.ops.index(loop) + 1 :]:
        if not sums.isdisjoint(reads(Block(ops=[op]))):
            if op not in ahead or op.name not in ("map", "cast", "check"):
                return None
            sums.update(op.results)
            found.append(op)
    return found


def _merge(loop: Op, back: Op) -> list[Op]:
    """Returns the operations that finish the sums."""
    (body,), (block,) = loop.blocks, back.blocks
    # A sum that starts from another must wait for that one, so it starts from zero here.
    late = [v for v in carried(loop) if isinstance(v.init, Var)]
    sums = [
        replace(v, init=0.0, result=like(v.result, "")) if v in late else v for v in carried(loop)
    ]
    wider = with_carried(back, [*carried(back), *sums])
    back.args, back.results = (*loop.args[:2], *wider.args[2:]), wider.results
    back.attr = replace(loop.attr, independent=False)
    block.params, block.yields = (
        [body.params[0], *wider.blocks[0].params[1:]],
        wider.blocks[0].yields,
    )
    block.ops[:0] = body.ops
    return [
        Op("map", (v.init, part.result), (v.result,), operator.add, derived=True)
        for v, part in zip(carried(loop), sums, strict=True)
        if v in late
    ]


def _in_order(ops: list[Op]) -> list[Op]:
    """Each after those that it reads."""
    makers: dict[Var, Op] = {result: op for op in ops for result in op.results}
    done: dict[Op, None] = {}

    def place(op: Op) -> None:
        if op not in done:
            for var in variables(op.args):
                if var in makers:
                    place(makers[var])
            done[op] = None

    for op in ops:
        place(op)
    return list(done)


def keeps_memory(block: Block) -> bool:
    """Whether a trip allocates memory that is not simply used again by the next."""
    carries = (v.param for op in walk(block) if op.name in ("for", "while") for v in carried(op))
    grows = any(
        stored_references(op) or op.name in ("list", "tape", "invoke") for op in walk(block)
    )
    return grows or any(map(is_memory, carries))
