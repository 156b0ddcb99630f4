"""Vectorises across an outer loop, where the loops inside are short, triangular or serial.

The trips are taken in strips. Within a strip the outer loop sinks below all the inner loops that
every trip runs alike: each run of statements between them becomes a loop over the lanes, and a
trip's own variables and arrays get one entry for each lane.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace

from adcompiler.analysis.affine import built
from adcompiler.analysis.aliases import (
    Aliases,
    written_by,
)
from adcompiler.ir.attributes import Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    carried,
    cloned,
    free,
    like,
    variables,
    walk,
    with_carried,
)
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import FLOAT, INT, Pointer
from adcompiler.optimize.lane_plans import FEWEST_LANES, Plan, plan_for
from adcompiler.runtime.arithmetic import unordered_add

MOST_LANES = 64
MOST_ENTRIES = 1 << 18  # of a strip's own arrays, before it gets fewer lanes
MANY_TRIPS = 24


def vectorise_outer_loops(function: Block, checks_first: bool) -> Block:
    """With `checks_first`, the checks of plain indices have been moved out of their loops."""
    aliases, b = Aliases(function), Builder(native=True)

    def visit(block: Block) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                if plan := plan_for(op, aliases):
                    b.source = op.source
                    _versions(b, plan, checks_first)
                    continue
                for inner in op.blocks:
                    visit(inner)
                b.add(op)

    visit(function)
    return function


def _versions(b: Builder, plan: Plan, checks_first: bool) -> None:
    loop = plan.loop
    if not plan.needs_many_trips:
        _Strips(b, plan, checks_first).build(loop.results)
        return
    as_it_is = cloned(loop, {})
    with b.inside() as in_lanes:
        in_lanes.yields = [like(var, "") for var in loop.results]
        _Strips(b, plan, checks_first).build(in_lanes.yields)
    count = b.trip_count(loop.args[0], loop.args[1], loop.attr.step)
    arms = in_lanes, Block([], [as_it_is], list(as_it_is.results))
    b.structure("if", [b.map(operator.ge, count, MANY_TRIPS)], loop.results, arms)


class _Run:
    """One loop over the lanes."""

    def __init__(self) -> None:
        self.block = Block([Var(INT, "lane")])
        self.names: dict[Var, Atom] = {}
        self.is_independent = True
        self.adds_along = False  # to memory that all trips share, at a place that moves


class _Strips:
    def __init__(self, b: Builder, plan: Plan, checks_first: bool) -> None:
        self.b, self.plan, self.checks_first = b, plan, checks_first
        self.tiles: dict[object, Var] = {}
        self.homes: dict[Var, _Run] = {}  # where each varying value is computed
        self.buffers: dict[Var, Var] = {}  # for those that another run reads
        self.start = Block()
        self.run = _Run()
        self.first: Atom = 0
        self.count: Atom = 0
        self.width: Atom = MOST_LANES

    def build(self, results: Sequence[Var]) -> None:
        b, loop, body = self.b, self.plan.loop, self.plan.body
        start, stop = loop.args[:2]
        if loop.attr.step < 0:
            start, stop = b.plus(stop, 1), b.plus(start, 1)
        self.width = self._width()
        strips = b.map(
            operator.floordiv, b.plus(b.minus(stop, start), b.minus(self.width, 1)), self.width
        )
        sums = carried(loop)
        with b.inside() as strip:
            strip.params = [Var(INT, "strip"), *(like(v.param, "") for v in sums)]
            self.first = b.plus(start, b.product(strip.params[0], self.width))
            self.count = b.map(min, self.width, b.minus(stop, self.first))
            place = len(strip.ops)
            self._store([v.param for v in sums], [0.0] * len(sums))
            self._block(body)
            parts = [self._value(v.next) for v in sums]
            strip.yields = self._finish(strip.params[1:], parts)
            strip.ops[place:place] = self.start.ops
        b.structure("for", [0, strips, *loop.args[2:]], results, [strip], Trips())

    def _width(self) -> Atom:
        """Fewer lanes where each has much memory of its own, such as a long tape."""
        b, plan, total = self.b, self.plan, 1
        for site in plan.aliases.in_order(plan.wide):
            count = plan.aliases.definitions[site].args[0]
            total = b.plus(
                total, count if isinstance(count, Var) and count not in plan.inside else 0
            )
        groups = b.map(operator.floordiv, MOST_ENTRIES // FEWEST_LANES, b.at_least(total, 1))
        return b.map(min, MOST_LANES, b.product(b.at_least(groups, 1), FEWEST_LANES))

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op in self.plan.in_lanes:
                self._in_lanes(op)
            elif op.blocks:
                self._structure(op)
            else:  # it depends on no lane, so it may go before the run that is being built
                if op.name in ("mark", "release") or self._changes_what_is_read(op):
                    self._finish()
                if op.results and op.result in self.plan.wide:
                    op.args = (self.b.product(op.args[0], self.width),)
                self.b.add(op)

    def _changes_what_is_read(self, op: Op) -> bool:
        aliases = self.plan.aliases
        read = (inner.args[0] for inner in walk(self.run.block) if inner.name == "getitem")
        return bool(written_by(op) and aliases.sites(op.args[0]) & aliases.all_sites(read))

    def _in_lanes(self, op: Op) -> None:
        if op.name == "map" and self._follows_index(op.result):
            return  # it is computed wherever it is read
        op = self._from_tile(op) or op
        # Next to such an access nothing would vectorise, and two additions may meet.
        stands_alone = self.plan.is_strided(op)
        is_summed = op.name == "accumulate" and op.args[0] in self.plan.summed
        moves = is_summed and op.args[-1] in self.plan.varying
        if stands_alone or (moves and self.run.adds_along):
            self._finish()
        self.run.adds_along |= moves
        for var in free(Block(ops=[op])):
            self._value(var)
        run, lane = self.run, self.run.block.params[0]
        run.is_independent &= not op.blocks and not self.plan.scatters(op)
        self.homes.update(dict.fromkeys(op.results, run))
        self._widen(Block(ops=[op := cloned(op, run.names)]), run.block, lane)
        if stands_alone:
            self._finish()

    def _from_tile(self, op: Op) -> Op | None:
        """A row that each trip reads many times is first copied, so that the lanes lie together."""
        if not self.checks_first or (row := self.plan.row_read_by(op)) is None:
            return None
        (sweep, terms), b = row, self.b
        low, high = sweep.args[:2]
        key = op.args[0], low, high, frozenset(terms.items())
        if key not in self.tiles:
            outer, self.run, self.b = self.run, _Run(), Builder(native=True)
            with self.b.inside(self.start):
                size = self.b.product(self.b.at_least(high, 0), self.width)
                tile = self.tiles[key] = self.b.alloc(op.args[0].type.element, size)
                tile.name = f"{op.args[0].name or 'rows'}_lanes"

                def copy(j: Var) -> None:
                    start, lane = self.b.product(j, self.width), self.run.block.params[0]
                    parts = {var and self._value(var): k for var, k in terms.items()}
                    with self.b.inside(self.run.block):
                        entry = self.b.getitem(op.args[0], [self.b.plus(built(self.b, parts), j)])
                        self.b.store(tile, [self.b.plus(start, lane)], entry)
                    self.run.is_independent = False
                    self._finish()

                self.b.loop(low, high, copy)
            self.run, self.b = outer, b
        start = b.product(sweep.blocks[0].params[0], self.width)
        with (inner := Builder(native=True)).inside(self.run.block):
            place = inner.plus(start, self.run.block.params[0])
        return replace(op, args=(self.tiles[key], place))

    def _widen(self, block: Block, into: Block, lane: Var) -> None:
        ops, b = list(block.ops), Builder(native=True)
        block.ops = []
        with b.inside(into):
            for op in ops:
                for inner in op.blocks:
                    self._widen(inner, inner, lane)
                if op.name in ACCESSES and self.plan.is_wide(op.args[0]):
                    op.args = (*op.args[:-1], b.plus(b.product(op.args[-1], self.width), lane))
                b.add(op)

    def _follows_index(self, var: Var) -> bool:
        """Whether it is an integer that varies only by arithmetic on the index."""
        if var is self.plan.body.params[0] or var not in self.plan.varying:
            return True
        op = self.plan.aliases.definitions.get(var)
        is_sum = op and op.name == "map" and op.attr in (operator.add, operator.sub, operator.mul)
        return bool(
            is_sum and op and var.type == INT and all(map(self._follows_index, variables(op.args)))
        )

    def _value(self, atom: Atom) -> Atom:
        """`atom` in the present run."""
        if not isinstance(atom, Var) or atom not in self.plan.varying:
            return atom
        run, b = self.run, Builder(native=True)
        if atom not in run.names:
            with b.inside(run.block):
                if atom is self.plan.body.params[0]:
                    run.names[atom] = b.plus(self.first, run.block.params[0])
                elif self._follows_index(atom):
                    op = self.plan.aliases.definitions[atom]
                    run.names[atom] = b.map(op.attr, *map(self._value, op.args))
                else:
                    run.names[atom] = b.getitem(self._buffer(atom), run.block.params)
        return run.names[atom]

    def _buffer(self, var: Var) -> Var:
        if var not in self.buffers:
            b = Builder(native=True)
            with b.inside(self.start):
                kind = FLOAT if var.type.dtype.kind == "f" else var.type
                self.buffers[var] = b.emit("alloc", [MOST_LANES], Pointer(kind))
                self.buffers[var].name = f"{var.name or var.hint or 'value'}_lanes"
            if home := self.homes.get(var):
                with b.inside(home.block):
                    b.store(self.buffers[var], home.block.params[:1], home.names[var])
        return self.buffers[var]

    def _store(self, targets: Sequence[Var], atoms: Sequence[Atom]) -> None:
        """All are read before any is written."""
        pairs = [
            (var, x) for var, x in zip(targets, atoms, strict=True) if var in self.plan.varying
        ]
        values, b = [self._value(atom) for _, atom in pairs], Builder(native=True)
        with b.inside(self.run.block):
            for (var, _), value in zip(pairs, values, strict=True):
                b.store(self._buffer(var), self.run.block.params, value)

    def _finish(self, totals: Sequence[Var] = (), parts: Sequence[Atom] = ()) -> list[Atom]:
        """End the present run. Returns the totals, with each lane's part added."""
        run, self.run, b = self.run, _Run(), Builder(native=True)
        params, results = ([like(total, "") for total in totals] for _ in range(2))
        with b.inside(run.block):
            run.block.yields = [
                b.map(unordered_add, *pair) for pair in zip(params, parts, strict=True)
            ]
        if run.block.ops or totals:
            run.block.params += params
            trips = Trips(independent=run.is_independent, unordered=run.is_independent)
            self.b.structure("for", [0, self.count, *totals], results, [run.block], trips)
        return list(results)

    def _structure(self, op: Op) -> None:
        """All lanes take the same way through it."""
        varying = self.plan.varying
        moving = [v for v in carried(op) if v.param in varying] if op.name in LOOPS else []
        self._store([v.param for v in moving], [v.init for v in moving])
        self.buffers.update((v.result, self._buffer(v.param)) for v in moving)
        self._finish()
        for block in op.blocks:
            original = replace(block)
            block.ops = []
            with self.b.inside(block):
                self._block(original)
                if op.name in LOOPS:
                    self._store([v.param for v in moving], [v.next for v in moving])
                else:
                    self._store(op.results, block.yields)
                    pairs = zip(op.results, block.yields, strict=True)
                    block.yields = [value for var, value in pairs if var not in varying]
                self._finish()
        if op.name in LOOPS:
            op = with_carried(op, [v for v in carried(op) if v.param not in varying])
        else:
            op.results = tuple(var for var in op.results if var not in varying)
        self.b.add(op)
