"""Runs several rows of a serial sweep at once, each a few columns behind the one before.

In Gauss-Seidel or a table of dynamic programming each entry waits for its neighbour, so the
processor idles. Entries on a slanted line do not wait for each other. Any two trips that reach one
place keep their order, so only sums can change, and those by rounding alone.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from adcompiler.analysis.affine import Affine, affine
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.attributes import Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    carried,
    cloned,
    defined,
    renamed,
    same,
    variables,
    walk,
)
from adcompiler.ir.operations import ACCESSES
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import INT, Pointer
from adcompiler.optimize import work
from adcompiler.optimize.selections import has_vector_form
from adcompiler.runtime.arithmetic import unordered_add

ROWS = 12
LEAST_LAG, MOST_LAG = 2, 8  # columns
MOST_COST_OF_A_ROW = 19  # what comes before the inner loop is repeated in each of its trips
CHECKS = "check", "nonnegative"


class Grid(NamedTuple):
    """An array that the inner loop walks along a row of."""

    row_length: Atom
    reach: int  # the most columns that two of a trip's accesses lie apart
    is_serial: bool  # whether a trip reads the row that another has written


class Sweep(NamedTuple):
    outer: Op
    inner: Op
    grids: list[Grid]
    vectorises: bool  # along a front, which pays only for slow functions, as its places lie apart


def run_in_wavefronts(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)
    for op in b.revisited(function):
        if sweep := _sweep(op, aliases):
            _slant(b, sweep)
        else:
            b.add(op)
    return function


def _sweep(outer: Op, aliases: Aliases) -> Sweep | None:
    if not _is_plain(outer):
        return None
    (rows,) = outer.blocks
    nested = [op for op in rows.ops if op.blocks]
    if len(nested) != 1 or not _is_plain(inner := nested[0]) or inner.attr.unordered:
        return None
    if inner.attr.independent or any(
        op.name not in (*ACCESSES, *CHECKS, "map", "cast", "if", "undefined")
        for op in walk(rows)
        if op is not inner
    ):
        return None
    inside = defined(rows)
    if not inside.isdisjoint(variables(inner.args[:2])) or not _can_sink(outer, inner):
        return None
    grids = _grids(outer, inner, inside, aliases)
    if not grids or not any(grid.is_serial for grid in grids):
        return None
    ops = [op for op in walk(rows) if op is not inner]
    vectorises = all(has_vector_form(op) and op.name != "accumulate" for op in ops)
    is_slow = any(NATIVE.get(op.attr) in work.SLOW for op in ops if op.name == "map")
    return Sweep(outer, inner, grids, vectorises and is_slow and not carried(outer))


def _is_plain(op: Op) -> bool:
    return op.name == "for" and abs(op.attr.step) == 1 and not op.attr.in_threads


def _can_sink(outer: Op, inner: Op) -> bool:
    """Whether what a row does around its loop is cheap, and only passes the loop's sums on."""
    (rows,) = outer.blocks
    if not (only_sums(outer) and only_sums(inner)):
        return False
    around = [op for op in rows.ops if op is not inner]
    totals = {v.param for v in carried(outer)}
    if not all(v.init in totals or same(v.init, 0.0) for v in carried(inner)):
        return False
    parts = {v.result for v in carried(inner) if v.init not in totals}
    totals.update(v.result for v in carried(inner) if v.init in totals)
    for op in around:
        is_sum = op.name == "map" and op.attr in (operator.add, operator.sub, unordered_add)
        if is_sum and op.args[0] in totals and op.args[1] in parts:
            totals.add(op.result)
        elif op.name == "accumulate":
            if op.args[1] not in parts:
                return False
        elif op.name == "setitem" or not (totals | parts).isdisjoint(variables(op.args)):
            return False
    return sum(map(work.cost, around)) <= MOST_COST_OF_A_ROW


def _grids(outer: Op, inner: Op, inside: set[Var], aliases: Aliases) -> list[Grid] | None:
    """Those that are written. None if anything else is, unless the order cannot matter."""
    accesses = [op for op in walk(outer.blocks[0]) if op.name in ACCESSES]
    in_trips, grids = set(walk(inner.blocks[0])), []
    for pointer in dict.fromkeys(op.args[0] for op in accesses if op.name != "getitem"):
        if pointer in inside or not isinstance(pointer.type, Pointer):
            return None
        ops = [op for op in accesses if aliases.may_overlap(op.args[0], pointer)]
        if all(op.name == "accumulate" for op in ops) and pointer.type.dtype.kind == "f":
            continue
        if all(op.name == "setitem" and op.initialises for op in ops):
            continue
        if any(op.args[0] is not pointer or op not in in_trips for op in ops):
            return None
        if (grid := _grid(ops, outer, inner, inside, aliases.definitions)) is None:
            return None
        grids.append(grid)
    return grids


def _grid(
    accesses: list[Op], outer: Op, inner: Op, inside: set[Var], definitions: Mapping[Var, Op]
) -> Grid | None:
    """Each place must be whole rows, plus one start, plus the inner index, plus a constant."""
    i, j, in_trips = outer.blocks[0].params[0], inner.blocks[0].params[0], defined(inner.blocks[0])
    places = [affine(op.args[-1], definitions) for op in accesses]

    def factors(var: Var | None) -> tuple[Atom, ...]:
        op = definitions.get(var) if var else None
        is_product = op and op.name == "map" and op.attr is operator.mul
        direct = op.args if op and is_product and in_trips.isdisjoint(op.args) else ()
        return (*direct, *(x for factor in variables(direct) for x in factors(factor)))

    lengths = [x for var in places[0] if var in inside for x in factors(var) if x not in inside]
    length = lengths[0] if lengths else abs(places[0].get(i, 0))
    if not isinstance(length, Var) and length < 2:
        return None
    whole = affine(length, definitions)
    within = [
        _less_rows({v: k for v, k in place.items() if length not in factors(v)}, whole)
        for place in places
    ]
    columns = [terms.pop(None, 0) for terms in within]
    if any(terms != within[0] for terms in within) or abs(within[0].get(j, 0)) != 1:
        return None
    if inside.intersection(within[0]) != {j} or max(columns) - min(columns) > MOST_LAG:
        return None
    found = [({**p, None: p.get(None, 0) - c}, c) for p, c in zip(places, columns, strict=True)]
    read, written = (
        [at for at, op in zip(found, accesses, strict=True) if (op.name == "getitem") is reads]
        for reads in (True, False)
    )
    is_serial = any(row == other and c != d for row, c in read for other, d in written)
    return Grid(length, max(columns) - min(columns), is_serial)


def _less_rows(terms: Affine, row: Affine) -> Affine:
    """`terms` less as many whole rows as they hold."""
    if (leading := next((var for var in row if var), None)) is None:
        half = row[None] // 2
        rest = {var: (k + half) % row[None] - half for var, k in terms.items()}
    else:
        count = terms.get(leading, 0) // row[leading]
        rest = {var: terms.get(var, 0) - count * row.get(var, 0) for var in {**terms, **row}}
    return {var: k for var, k in rest.items() if k}


def _slant(b: Builder, sweep: Sweep) -> None:
    outer, inner, grids, _ = sweep
    (rows,), (body,) = outer.blocks, inner.blocks
    height, width = (b.trip_count(x.args[0], x.args[1], x.attr.step) for x in (outer, inner))
    lag = max(LEAST_LAG, *(grid.reach + sweep.vectorises for grid in grids))
    most: Atom = ROWS
    for grid in grids:  # if a trip can reach round into the next row, take one row at a time
        fits = b.map(operator.le, b.plus(width, grid.reach), grid.row_length)
        most = b.cast(b.map(np.where, fits, most, 1), INT)

    def index(loop: Op, trip: Atom) -> Atom:
        return (b.plus if loop.attr.step > 0 else b.minus)(loop.args[0], trip)

    def check(row: Var) -> None:
        names: dict[Var, Atom] = {rows.params[0]: index(outer, row)}
        for op in rows.ops:
            is_sum = not all(x in names or x not in local for x in variables(op.args))
            if op is not inner and not is_sum:
                b.add(cloned(op, names))

    def trip(row: Atom, column: Atom, totals: tuple[Var, ...]) -> list[Atom]:
        names = dict(zip(rows.params, (index(outer, row), *totals), strict=True))
        for op in rows.ops:
            if op is inner:
                inits = renamed(inner.args[2:], names)
                names.update(zip(body.params, (index(inner, column), *inits), strict=True))
                for step in body.ops:
                    b.add(cloned(step, names))
                names.update(zip(inner.results, renamed(body.yields, names), strict=True))
            elif op.name not in CHECKS:
                b.add(cloned(op, names))
        return list(renamed(rows.yields, names))

    def band(number: Var, *totals: Var) -> list[Atom]:
        first = b.product(number, most)
        count = b.map(min, most, b.minus(height, first))

        def front(step: Var, *totals: Var) -> list[Atom]:
            def entry(row: Var, *totals: Var) -> list[Atom]:
                return trip(b.plus(first, row), b.minus(step, b.product(row, lag)), totals)

            step.name = "front"
            done, begun = (
                b.plus(b.map(operator.floordiv, x, lag), 1) for x in (b.minus(step, width), step)
            )
            trips = Trips(independent=sweep.vectorises)
            return b.loop(b.at_least(done, 0), b.map(min, count, begun), entry, totals, trips)

        number.name = "band"
        return b.loop(0, b.plus(width, b.product(b.minus(count, 1), lag)), front, totals)

    local = defined(rows)
    if any(op.name in CHECKS for op in rows.ops):
        b.loop(0, height, check)
    bands = b.map(operator.floordiv, b.plus(height, b.minus(most, 1)), most)
    b.loop(0, bands, band, outer.args[2:])
    b.block.ops[-1].results = outer.results
