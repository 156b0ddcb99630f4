"""Splits a `prange` loop, and its reverse, into pieces that threads can run.

The user vouches that trips which write at places of their own do not meet. But `total += row` adds
to the same entries in each trip, and so do the adjoints of trips that read the same entry. Then
each piece adds into memory of its own, and the pieces' sums are added up afterwards, in order.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from dataclasses import replace

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.attributes import ALONE, Python, Store, Trips
from adcompiler.ir.builder import Builder, redirect
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, defined, like, walk
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.ir.types import FLOAT, INT, ListOf

PIECES = 8
# Below so many trips, of a loop with and without inner loops, starting threads costs too much.
FEWEST_TRIPS = {True: 128, False: 1 << 15}
SIZED = "alloc", "zeros", "full"  # `zeros(size)`, or for an argument's shadow `full(0.0, *shape)`


def split_parallel(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)

    def visit(block: Block) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                is_wanted = op.name == "for" and op.attr.parallel and abs(op.attr.step) == 1
                is_wanted = is_wanted and not _needs_python(op)
                if is_wanted and only_sums(op) and (shared := _shared(op, aliases)) is not None:
                    b.source = op.source
                    _split(b, op, shared)
                    continue
                for inner in op.blocks:
                    visit(inner)
                b.add(op)

    visit(function)
    return function


def _needs_python(loop: Op) -> bool:
    return any(isinstance(op.attr, Python) for op in walk(loop.blocks[0]))


def _shared(loop: Op, aliases: Aliases) -> dict[Var, Op] | None:
    """The memory that trips may all add to, with its allocation; None if there could be a race."""
    (body,) = loop.blocks
    inside, varying, accesses = defined(body), _varying(body), defaultdict(list)
    for op in walk(body):
        for k, pointer in enumerate(op.args if op.name not in LOOPS else ()):
            for site in aliases.sites(pointer):
                if site not in inside:
                    accesses[site].append((op, k == 0 and op.name in WRITES, pointer))
    shared = {}
    for site, found in accesses.items():
        writes = [op for op, is_write, _ in found if is_write]
        adds = [op for op in writes if op.name == "accumulate" or op.attr is Store.ADD]
        fixed = [op for op in writes if varying.isdisjoint((op.args[0], op.args[-1]))]
        if writes and isinstance(site.type, ListOf) or fixed and len(adds) < len(found):
            return None
        if not adds or not (fixed or loop.source and loop.source.in_adjoint):
            continue
        if len(adds) < len(found):  # it is read here too, so the additions must be to its own
            own = {(op.args[0], op.args[-1]) for op in writes if op.name == "setitem"}
            if not all((op.args[0], op.args[-1]) in own for op in adds):
                return None
            continue
        (pointer, *others), made = (
            {pointer for _, _, pointer in found},
            aliases.definitions.get(site),
        )
        if others or aliases.root(pointer) is not site or not made or made.name not in SIZED:
            return None
        shared[pointer] = made
    return shared


def _varying(body: Block) -> set[Var]:
    """The values that are computed from the number of the trip."""
    found = {body.params[0]}
    for op in walk(body):
        if op.blocks or not found.isdisjoint(op.args):
            found.update(op.results)
        if not found.isdisjoint(op.args[:2]) and op.name == "for":
            found.add(op.blocks[0].params[0])
        if op.name in LOOPS:
            found.update(v.param for v in carried(op))
    return found


def _split(b: Builder, loop: Op, shared: dict[Var, Op]) -> None:
    (body,), (start, stop), step = loop.blocks, loop.args[:2], loop.attr.step
    variables, count = carried(loop), b.trip_count(start, stop, step)
    is_long = b.map(operator.ge, count, FEWEST_TRIPS[any(op.name in LOOPS for op in walk(body))])
    pieces = b.map(np.where, is_long, PIECES, 1)
    sizes = {
        pointer: b.product(
            *made.args[made.name == "full" :], 2 if made.result.type.dtype.kind == "c" else 1
        )
        for pointer, made in shared.items()
    }
    copies = {
        p: b.alloc(p.type.element, b.product(pieces, n), zeroed=True) for p, n in sizes.items()
    }
    sums = [b.alloc(FLOAT, PIECES) for _ in variables]
    with b.inside() as block:
        block.params = [piece := Var(INT, "piece")]
        first, last = (
            b.plus(start, b.product(b.map(operator.floordiv, b.product(k, count), pieces), step))
            for k in (piece, b.plus(piece, 1))
        )
        offsets = {pointer: b.product(piece, size) for pointer, size in sizes.items()}
        redirect(b, body, copies, lambda p, i: (copies[p], b.plus(offsets[p], i)))
        results = tuple(like(v.result, "") for v in variables)
        args = (first, last, *[0.0] * len(variables))
        b.add(replace(loop, args=args, results=results, attr=replace(loop.attr, parallel=False)))
        for partial, result in zip(sums, results, strict=True):
            b.store(partial, [piece], result)
    b.structure("for", [0, pieces], [], [block], Trips(in_threads=True))

    def combine(piece: Var, *totals: Var) -> list[Atom]:
        for pointer, size in sizes.items():
            start = b.product(piece, size)

            def add(i: Var, pointer: Var = pointer, offset: Atom = start) -> None:
                b.store(pointer, [i], b.getitem(copies[pointer], [b.plus(offset, i)]), "accumulate")

            b.loop(0, size, add, trips=ALONE)
        return [b.plus(total, b.getitem(s, [piece])) for total, s in zip(totals, sums, strict=True)]

    b.loop(0, pieces, combine, [v.init for v in variables])
    b.block.ops[-1].results = loop.results
