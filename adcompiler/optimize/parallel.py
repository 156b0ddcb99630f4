"""Splits a loop whose trips meet only in sums, and its reverse, into pieces that threads can run.

That is a `prange` loop, where the user vouches that trips which write at places of their own do not
meet, or an outermost loop with much work, where it is proved. But `total += row` adds to the same
entries in each trip, and so do the adjoints of trips that read the same entry. Then each piece but
the first adds into memory of its own, and the pieces' sums are added up afterwards, in order.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.attributes import ALONE, Python, Store, Trips
from adcompiler.ir.builder import Builder, redirect
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, defined, like, variables, walk
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.ir.types import FLOAT, INT, ListOf
from adcompiler.optimize import work
from adcompiler.optimize.apart import summed_memory

PIECES = 8
# Below so many trips, of a loop with and without inner loops, starting threads costs too much.
FEWEST_TRIPS = {True: 128, False: 1 << 15}
# For a loop that the user has not marked, in simple operations.
LEAST_WORK, WORK_FOR_AN_ENTRY, LEAST_COST = 3e6, 1e3, 30  # the last is of its text
LEAST_SHARE = 0.1  # of the whole kernel's work, as each such loop takes time to compile
_ADDING = Store.ADD, Store.ADD_PLAINLY
SIZED = "alloc", "zeros", "full"  # `zeros(size)`, or for an argument's shadow `full(0.0, *shape)`


def split_parallel(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)
    least = sum(map(work.guessed, function.ops)) * LEAST_SHARE

    def visit(block: Block, in_loop: bool) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                shared = None
                if op.name == "for" and abs(op.attr.step) == 1 and not _needs_python(op):
                    if op.attr.parallel:
                        shared = _shared(op, aliases) if only_sums(op) else None
                    elif not in_loop and work.guessed(op) >= least and _is_heavy(op):
                        shared = _proved(op, aliases)
                if shared is not None:
                    b.source = op.source
                    _split(b, op, shared)
                    continue
                for inner in op.blocks:
                    visit(inner, in_loop or op.name in LOOPS)
                b.add(op)

    visit(function, False)
    return function


def _needs_python(loop: Op) -> bool:
    return any(isinstance(op.attr, Python) for op in walk(loop.blocks[0]))


def _is_heavy(loop: Op) -> bool:
    """Threads do little for a loop that waits for memory, and BLAS has threads of its own."""
    ops = list(walk(loop.blocks[0]))
    sizes = {"product": slice(3, 6), "factor": slice(1, 2), "solve_into": slice(4, 6)}
    if any(op.name == "routine" or variables(op.args[sizes.get(op.name, slice(0))]) for op in ops):
        return False
    is_few = not variables(loop.args[:2]) and work.guessed(loop) < LEAST_WORK / 100
    return not is_few and sum(map(work.cost, ops)) >= LEAST_COST


def _proved(loop: Op, aliases: Aliases) -> dict[Var, Op] | None:
    if (summed := summed_memory(loop, aliases)) is None:
        return None
    made = {p: aliases.definitions.get(aliases.root(p)) for p in aliases.in_order(summed)}
    is_plain = all(op and op.name in SIZED for op in made.values())
    return made if is_plain and len(set(made.values())) == len(made) else None  # type: ignore[return-value]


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
        adds = [op for op in writes if op.name == "accumulate" or op.attr in _ADDING]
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


def _pieces(b: Builder, loop: Op, count: Atom, sizes: Iterable[Atom]) -> Atom:
    """This depends on the lengths alone, and so the result does not depend on the threads."""
    (body,) = loop.blocks
    if loop.attr.parallel:
        fewest = FEWEST_TRIPS[any(op.name in LOOPS for op in walk(body))]
        return b.map(np.where, b.map(operator.ge, count, fewest), PIECES, 1)
    copied = b.cast(functools.reduce(b.plus, sizes, 0), FLOAT)
    least = b.plus(b.product(copied, WORK_FOR_AN_ENTRY), LEAST_WORK)
    is_long = b.map(operator.ge, work.estimated(b, loop, defined(body)), least)
    return b.map(np.where, is_long, b.map(min, count, PIECES), 1)


def _split(b: Builder, loop: Op, shared: dict[Var, Op]) -> None:
    (body,), (start, stop), step = loop.blocks, loop.args[:2], loop.attr.step
    running, count = carried(loop), b.trip_count(start, stop, step)
    sizes = {
        pointer: b.product(
            *made.args[made.name == "full" :], 2 if made.result.type.dtype.kind == "c" else 1
        )
        for pointer, made in shared.items()
    }
    pieces = _pieces(b, loop, count, sizes.values())
    others = b.minus(pieces, 1)
    copies = {
        p: b.alloc(p.type.element, b.product(others, n), zeroed=True) for p, n in sizes.items()
    }
    sums = [b.alloc(FLOAT, PIECES) for _ in running]
    with b.inside() as block:
        block.params = [piece := Var(INT, "piece")]
        first, last = (
            b.plus(start, b.product(b.map(operator.floordiv, b.product(k, count), pieces), step))
            for k in (piece, b.plus(piece, 1))
        )
        own = {pointer: like(pointer, "own_") for pointer in shared}
        if shared:
            arms = Block(yields=list(shared)), Block(yields=list(copies.values()))
            b.structure("if", [b.map(operator.eq, piece, 0)], list(own.values()), arms)
        before = b.at_least(b.minus(piece, 1), 0)
        offsets = {pointer: b.product(before, size) for pointer, size in sizes.items()}
        redirect(b, body, copies, lambda p, i: (own[p], b.plus(offsets[p], i)))
        results = tuple(like(v.result, "") for v in running)
        args = (first, last, *[0.0] * len(running))
        b.add(replace(loop, args=args, results=results, attr=replace(loop.attr, parallel=False)))
        for partial, result in zip(sums, results, strict=True):
            b.store(partial, [piece], result)
    b.structure("for", [0, pieces], [], [block], Trips(in_threads=True))

    def add_copies(piece: Var) -> None:
        for pointer, size in sizes.items():
            start = b.product(piece, size)

            def add(i: Var, pointer: Var = pointer, offset: Atom = start) -> None:
                b.store(pointer, [i], b.getitem(copies[pointer], [b.plus(offset, i)]), "accumulate")

            b.loop(0, size, add, trips=ALONE)

    def add_sums(piece: Var, *totals: Var) -> list[Atom]:
        return [b.plus(total, b.getitem(s, [piece])) for total, s in zip(totals, sums, strict=True)]

    b.loop(0, others, add_copies)
    b.loop(0, pieces, add_sums, [v.init for v in running])
    b.block.ops[-1].results = loop.results
