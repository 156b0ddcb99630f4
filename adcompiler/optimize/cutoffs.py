"""Splits an inner loop that does nothing beyond a cutoff into a search and a loop over the hits.

The search vectorises and has no derivative. The second loop has no branch to mispredict, and is
all that the reverse sweep sees.
"""

from __future__ import annotations

import operator

from adcompiler.analysis.aliases import Aliases, written_in
from adcompiler.ir.attributes import ALONE
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, acts_outside, cloned, free, type_of, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import INT
from adcompiler.optimize import work
from adcompiler.optimize.selections import has_vector_form

LEAST_COST = 10  # of what a hit does, in simple operations
COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge


def split_cutoffs(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)

    def visit(block: Block, in_loop: bool) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                for inner in op.blocks:
                    visit(inner, in_loop or op.name in LOOPS)
                if in_loop and op.name == "for" and (side := _side(op, aliases)) is not None:
                    b.source = op.source
                    _split(b, op, side)
                else:
                    b.add(op)

    visit(function, False)
    return function


def _side(loop: Op, aliases: Aliases) -> int | None:
    """The side of its last branch that does all the work, if the test needs no earlier trip."""
    (body,) = loop.blocks
    if loop.attr.step != 1 or loop.attr.parallel or not body.ops or body.ops[-1].name != "if":
        return None
    if loop.attr.checkpointed or acts_outside(body):
        return None
    *before, branch = body.ops
    test = aliases.definitions.get(branch.args[0])
    if test not in before or test.attr not in COMPARISONS:
        return None
    if all(type_of(x).dtype.kind != "f" for x in test.args):
        return None
    if not all(has_vector_form(op) and op.name not in ("setitem", "accumulate") for op in before):
        return None
    read = free(Block(ops=before))
    if not set(body.params[1:]).isdisjoint(read) or body.yields != list(branch.results):
        return None
    if not aliases.all_sites(read).isdisjoint(aliases.all_sites(written_in(body))):
        return None
    for side, (busy, idle) in enumerate((branch.blocks, branch.blocks[::-1])):
        if not idle.ops and idle.yields == body.params[1:]:
            return side if sum(map(work.cost, walk(busy))) >= LEAST_COST else None
    return None


def _split(b: Builder, loop: Op, side: int) -> None:
    (body,), (start, stop) = loop.blocks, loop.args[:2]
    *before, branch = body.ops
    count = b.trip_count(start, stop, 1)
    flags, hits = b.alloc(INT, count), b.alloc(INT, count)
    flags.name, hits.name = "is_hit", "hits"

    def search(i: Var) -> None:
        names: dict[Var, Atom] = {body.params[0]: i}
        for op in before:
            b.add(cloned(op, names))
        test = names[branch.args[0]]
        b.store(
            flags, [b.minus(i, start)], b.cast(b.map(operator.not_, test) if side else test, INT)
        )

    def collect(i: Var, found: Var) -> list[Atom]:
        b.store(hits, [found], b.plus(start, i))
        return [b.plus(found, b.getitem(flags, [i]))]

    b.loop(start, stop, search, trips=ALONE)
    (found,) = b.loop(0, count, collect, [0])
    with b.inside() as block:
        block.params = [place := Var(INT, "hit"), *body.params[1:]]
        b.add(Op("getitem", (hits, place), (body.params[0],), ("at",), derived=True))
        block.ops += [op for op in before if op.results]  # the search has made the checks
        block.ops += branch.blocks[side].ops
        block.yields = branch.blocks[side].yields
    b.structure("for", [0, found, *loop.args[2:]], loop.results, [block], loop.attr)
