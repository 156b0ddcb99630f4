"""Checkpointing: the reverse sweep runs a segment of a long loop again, rather than record it."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, stored_references, written_by
from adcompiler.ir.attributes import ALONE, Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    carried,
    cloned,
    defined,
    like,
    substitute,
    walk,
)
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.ir.types import BOOL, FLOAT, INT, Array

FEWEST_TRIPS = 16  # a shorter loop is left whole, and the loops inside it are split


def segmented(function: Block, levels: int) -> Block:
    """Split each outermost loop into `levels` of segments, marked for checkpointing."""
    aliases, b = Aliases(function), Builder()
    ops, function.ops = function.ops, []
    with b.inside(function):
        _split_all(b, ops, levels, aliases, set(function.params))
        # Running a segment again rewinds memory, which must not show in the results.
        function.yields = [
            b.copy(value) if is_memory(value) else value for value in function.yields
        ]
    return function


def _split_all(b: Builder, ops: list[Op], levels: int, aliases: Aliases, visible: set[Var]) -> None:
    visible = set(visible)
    for op in ops:
        if op.name in LOOPS and not _is_short(op) and _can_replay(op, aliases, visible):
            b.source = op.source
            (_split_for if op.name == "for" else _split_while)(b, op, levels)
        else:
            for block in op.blocks if op.name != "rule" else ():
                inner, block.ops = block.ops, []
                with b.inside(block):
                    _split_all(b, inner, levels, aliases, visible)
            b.add(op)
        visible.update(op.results)


def _is_short(loop: Op) -> bool:
    bounds = loop.args[:2]
    if loop.name == "while" or any(isinstance(bound, Var) for bound in bounds):
        return False
    return len(range(bounds[0], bounds[1], loop.attr.step)) < FEWEST_TRIPS


def _can_replay(loop: Op, aliases: Aliases, visible: set[Var]) -> bool:
    """Whether the state between trips is numbers, and arrays that we can name."""
    (body,) = loop.blocks
    inside = defined(body)
    for v in carried(loop):
        if not inside.isdisjoint(aliases.sites(v.param)):
            return False
    for op in walk(body):
        if op.name == "invoke" and not all(isinstance(x.type, Array) for x in written_by(op)):
            return False  # it may append
        if stored_references(op) and op.name != "list" or op.name == "append":
            if not aliases.sites(op.args[0]) <= inside:
                return False
    if aliases.counts_a_growing_list(loop):
        return False
    # A site's variable names only the newest of the arrays that an outer loop makes there.
    made = {site: aliases.definitions.get(site) for site in aliases.lasting()}
    named = visible - {site for site, op in made.items() if op and aliases.loops_around(op)}
    return all(site in named and isinstance(site.type, Array) for site in _state(loop, aliases))


def _state(loop: Op, aliases: Aliases) -> list[Var]:
    """The memory from outside that a trip reads, and that may have changed when it is run again."""
    (body,) = loop.blocks
    inside, found = defined(body), {}
    for op in walk(body):
        for var in op.args[1:] if op.name in WRITES and op.name != "accumulate" else op.args:
            if is_memory(var) and op.name != "dim" and aliases.sites(var):
                if aliases.overwritten(var, loop):
                    found.update(dict.fromkeys(aliases.in_order(aliases.sites(var) - inside)))
    return list(found)


def _segment(
    b: Builder, name: str, head: list[Atom], loop: Op, body: Any, attr: Trips
) -> list[Var]:
    """A loop over segments with the variables of `loop`. `body(index, *carried)` yields."""
    variables = carried(loop)
    with b.inside() as block:
        block.params = [Var(INT, "segment"), *(like(v.param, "") for v in variables)]
        block.yields = body(*block.params)
    counts = [Var(INT, "segments")] if name == "while" else []
    args = [*head, *(v.init for v in variables)]
    return list(
        b.structure(name, args, [*counts, *(v.result for v in variables)], [block], attr).results
    )


def _split_for(b: Builder, loop: Op, levels: int, size: Atom = None) -> None:
    if not levels:
        b.add(loop)
        return
    start, stop, step = *loop.args[:2], loop.attr.step
    if size is None:
        count = b.cast(b.trip_count(start, stop, step), FLOAT)
        size = b.plus(b.cast(b.map(np.power, count, 1 / (levels + 1)), INT), 1)
    stride = b.product(*[size] * levels)
    segments = b.map(
        operator.floordiv, b.plus(b.trip_count(start, stop, step), b.minus(stride, 1)), stride
    )

    def body(segment: Var, *params: Var) -> list[Atom]:
        first = b.plus(start, b.product(segment, stride, step))
        last = b.map(min if step > 0 else max, b.plus(first, b.product(stride, step)), stop)
        results = tuple(like(v.result, "") for v in carried(loop))
        _split_for(b, replace(loop, args=(first, last, *params), results=results), levels - 1, size)
        return list(results)

    _segment(b, "for", [0, segments], loop, body, Trips(checkpointed=True))


def _split_while(b: Builder, loop: Op, levels: int) -> None:
    """The number of trips is not known, so each segment is one trip longer than the last."""
    (block,) = loop.blocks
    # The inner loop also carries whether the whole goes on, and the number of the trip.
    going = Var(BOOL, "going")
    original, block.params[0] = block.params[0], Var(INT)
    with b.inside(block):
        block.params += [original, going]
        block.yields += [b.plus(original, 1), block.yields[0]]
    whole = replace(
        loop,
        args=(*loop.args, 0, loop.args[0]),
        results=(Var(INT), *loop.results[1:], loop.results[0], like(going, "")),
    )

    def split(inner: Op, remaining: int) -> None:
        def body(segment: Var, *params: Var) -> list[Atom]:
            (trip,) = inner.blocks
            with b.inside(trip):
                within = b.map(operator.lt, trip.params[0], segment)
                trip.yields[0] = b.map(operator.and_, trip.yields[0], within)
            results = tuple(like(result, "") for result in inner.results)
            b.add(replace(inner, args=(True, *params), results=results))
            return [results[-1], *results[1:]]

        if remaining == 1:
            _segment(b, "while", [inner.args[0]], inner, body, Trips(checkpointed=True))
            return
        with b.inside() as scratch:
            _segment(b, "while", [inner.args[0]], inner, body, Trips(checkpointed=True))
        split(scratch.ops[-1], remaining - 1)

    split(whole, levels)


def marked(ops: list[Op], mirrors: dict[Block, Block]) -> list[Op]:
    """The outermost checkpointed loops among `ops` that have a reverse."""
    found = []
    for op in ops:
        if op.name in LOOPS and op.attr and op.attr.checkpointed:
            found += [op] if op.blocks[0] in mirrors else []
        else:
            found += [loop for block in op.blocks for loop in marked(block.ops, mirrors)]
    return found


def replay(loop: Op, mirrors: dict[Block, Block], aliases: Aliases) -> tuple[Block, set[Op]]:
    """Move a loop's body to the start of its reverse, leaving a twin that only saves its state.

    Returns that reverse, and the operations in it that are now a forward sweep.
    """
    (body,), back, state = loop.blocks, mirrors[loop.blocks[0]], _state(loop, aliases)
    names: dict[Var, Atom] = {}
    (twin,) = cloned(loop, names).blocks
    saving, restoring = Builder(), Builder()
    for site in filter(aliases.writes.__contains__, state):  # the others may be read-only
        _copy(restoring, _copy(saving, site, None, aliases), site, aliases)
    twin.ops[:0] = saving.block.ops
    loop.blocks, mirrors[twin] = (twin,), back
    back.ops[:0] = body.ops
    substitute(back, {old: names[old] for old in body.params})
    back.ops[:0] = restoring.block.ops
    return back, {*restoring.block.ops, *body.ops}


def _copy(b: Builder, source: Var, target: Var | None, aliases: Aliases) -> Var:
    """Copy all of a site to new memory, or back."""
    site = target or source
    if isinstance(site.type, Array):
        if target is None:
            return b.copy(source)
        b.store(target, [], source)
        return target
    (count,) = aliases.definitions[site].args
    into = target or b.alloc(site.type.element, count)
    b.loop(
        0,
        count,
        lambda i: b.store(into, [i], b.getitem(source, [i])),
        trips=ALONE,
    )
    return into
