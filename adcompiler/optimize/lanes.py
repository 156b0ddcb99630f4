"""Vectorises across an outer loop, where the loops inside are short, triangular or serial.

The trips are taken in strips. Within a strip the outer loop sinks below all the inner loops that
every trip runs alike: each run of statements between them becomes a loop over the lanes, and a
trip's own variables and arrays get one entry for each lane.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

from adcompiler.analysis.affine import Affine, affine, built
from adcompiler.analysis.aliases import (
    Aliases,
    is_memory,
    stored_references,
    written_by,
    written_in,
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
    defined,
    free,
    like,
    merges,
    same,
    variables,
    walk,
    with_carried,
)
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import FLOAT, INT, Pointer
from adcompiler.optimize.apart import PLAIN, summed_memory
from adcompiler.optimize.selections import has_vector_form
from adcompiler.runtime.arithmetic import unordered_add

MOST_LANES, FEWEST_LANES = 64, 4
MOST_ENTRIES = 1 << 18  # of a strip's own arrays, before it gets fewer lanes
SHORT = 16  # trips
MOST_OPERATIONS = 600  # for each run of them costs a loop to compile


def vectorise_outer_loops(function: Block, checks_first: bool) -> Block:
    """With `checks_first`, the checks of plain indices have been moved out of their loops."""
    aliases, b = Aliases(function), Builder(native=True)

    def visit(block: Block) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                if op.name == "for" and (plan := _plan(op, aliases)):
                    b.source = op.source
                    _Strips(b, plan, checks_first).build()
                    continue
                for inner in op.blocks:
                    visit(inner)
                b.add(op)

    visit(function)
    return function


def _nests(block: Block, around: tuple[Op, ...] = ()) -> Iterator[tuple[Op, ...]]:
    """Each loop, after those around it."""
    for op in block.ops:
        nest = (*around, op) if op.name in LOOPS else around
        yield from [nest] * (op.name in LOOPS)
        for inner in op.blocks:
            yield from _nests(inner, nest)


def _plan(loop: Op, aliases: Aliases) -> _Plan | None:
    (body,) = loop.blocks
    ops, nests = list(walk(body)), list(_nests(body))
    is_few = not variables(loop.args[:2]) and abs(loop.args[1] - loop.args[0]) < FEWEST_LANES
    if not nests or is_few or len(ops) > MOST_OPERATIONS or loop.attr.in_threads:
        return None
    if any(op.name not in (*ACCESSES, *PLAIN, *LOOPS, "if") for op in ops):
        return None
    depth = max(map(len, nests))
    deepest = [nest for nest in nests if len(nest) == depth]
    if not all(_is_poor(nest[-1], body) for nest in deepest):
        return None
    if (summed := summed_memory(loop, aliases)) is None:
        return None
    plan = _Plan(loop, summed, aliases)
    return plan if plan.is_possible() and all(map(plan.gains, deepest)) else None


def _is_poor(loop: Op, outer: Block) -> bool:
    """Whether an innermost loop does badly by itself: it is serial, triangular or short."""
    if loop.name == "while" or not (loop.attr.unordered or loop.attr.independent):
        return True
    if not (bounds := variables(loop.args[:2])):
        return bool(abs(loop.args[1] - loop.args[0]) <= SHORT)
    return not defined(outer).isdisjoint(bounds)


class _Plan:
    """What differs from lane to lane."""

    def __init__(self, loop: Op, summed: set[Var], aliases: Aliases) -> None:
        self.loop, self.summed, self.aliases = loop, summed, aliases
        (self.body,) = loop.blocks
        self.inside = defined(self.body)
        self.varying: set[Var] = set(self.body.params)
        self.wide: set[Var] = set()  # a trip's own arrays whose content varies
        self.in_lanes: set[Op] = set()  # run for each lane in turn, with any blocks that they hold
        self.written = aliases.all_sites(written_in(self.body))
        branches = Block(ops=[op for op in walk(self.body) if op.name == "if"])
        self.unconditional = set(walk(self.body)).difference(walk(branches))
        size = -1
        while size < (size := len(self.varying) + len(self.wide) + len(self.in_lanes)):
            self._spread(self.body)

    def is_wide(self, pointer: Atom) -> bool:
        return not self.wide.isdisjoint(self.aliases.sites(pointer))

    def _spread(self, block: Block) -> None:
        for op in block.ops:
            heads = {"for": op.args[:2], "if": op.args}.get(op.name, op.args)
            heads = (op.args[0], op.blocks[0].yields[0]) if op.name == "while" else heads
            differs = not self.varying.isdisjoint(variables(heads))
            if op.name in ACCESSES:
                is_shared = not self.aliases.sites(op.args[0]) <= self.inside
                differs |= self.is_wide(op.args[0]) or (is_shared and op.name != "getitem")
            if differs:
                self.in_lanes.add(op)
                self.varying.update(op.results)
                local = defined(whole := Block(ops=[op]))
                stores = (o for o in walk(whole) if o.name in ("setitem", "accumulate"))
                self.wide |= self.aliases.all_sites(o.args[0] for o in stores) & self.inside - local
                continue
            self.varying.update(var for var, value in merges(op) if self._varies(value))
            for inner in op.blocks:
                self._spread(inner)
        for pointer in filter(self.is_wide, self.inside):  # all that it may refer to are alike
            self.wide |= self.aliases.sites(pointer)

    def _varies(self, atom: Atom) -> bool:
        return isinstance(atom, Var) and atom in self.varying

    def is_possible(self) -> bool:
        """All lanes must have the same pointers, and what is wide must be theirs alone."""
        if any(map(is_memory, self.varying)) or not self.wide <= self.inside:
            return False
        if any(self.aliases.definitions[site].name not in ("alloc", "zeros") for site in self.wide):
            return False
        each = [inner for op in self.in_lanes for inner in walk(Block(ops=[op]))]
        if any(stored_references(op) or op.name in ("mark", "release") for op in each):
            return False
        made = (var for op in each if op.name not in ("alloc", "zeros") for var in op.results)
        return not any(map(is_memory, made))

    def gains(self, nest: tuple[Op, ...]) -> bool:
        """Whether the body of an innermost loop becomes a loop over lanes that vectorises."""
        ops = [op for op in walk(nest[-1].blocks[0]) if op in self.in_lanes]
        is_reached = bool(ops) and self.in_lanes.isdisjoint(nest)
        return is_reached and all(has_vector_form(op) and not self.scatters(op) for op in ops)

    def row_read_by(self, op: Op) -> tuple[Op, Affine] | None:
        """For `x[start + j]`, in a loop over j that is itself repeated: that loop, and `start`."""
        if op not in self.unconditional or op.name != "getitem" or op.args[0] in self.inside:
            return None
        around = self.aliases.loops_around(op)
        sweep, terms = around[-1], affine(op.args[1], self.aliases.definitions)
        if len(around) < len(self.aliases.loops_around(self.loop)) + 3 or sweep.name != "for":
            return None
        low, high = sweep.args[:2]
        is_whole = sweep.attr.step == 1 and same(low, 0) and high not in self.inside
        if not is_whole or terms.pop(sweep.blocks[0].params[0], 0) != 1:
            return None
        is_steady = self.written.isdisjoint(self.aliases.sites(op.args[0]))
        moving = [self.aliases.definitions.get(var) for var in terms if var in self.inside]
        is_row = len(moving) == 1 and moving[0] and moving[0].attr is operator.mul
        if not (is_steady and is_row and moving[0]):
            return None
        return (sweep, terms) if self.inside & {*moving[0].args} == {self.body.params[0]} else None

    def scatters(self, op: Op) -> bool:
        """Whether lanes add to places that differ, but may be the same."""
        if op.name != "accumulate" or op.args[0] not in self.summed:
            return False
        return self._varies(op.args[-1]) or op.args[0].type.dtype.kind != "f"


class _Run:
    """One loop over the lanes."""

    def __init__(self) -> None:
        self.block = Block([Var(INT, "lane")])
        self.names: dict[Var, Atom] = {}
        self.is_independent = True


class _Strips:
    def __init__(self, b: Builder, plan: _Plan, checks_first: bool) -> None:
        self.b, self.plan, self.checks_first = b, plan, checks_first
        self.tiles: dict[object, Var] = {}
        self.homes: dict[Var, _Run] = {}  # where each varying value is computed
        self.buffers: dict[Var, Var] = {}  # for those that another run reads
        self.start = Block()
        self.run = _Run()
        self.first: Atom = 0
        self.count: Atom = 0
        self.width: Atom = MOST_LANES

    def build(self) -> None:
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
        b.structure("for", [0, strips, *loop.args[2:]], loop.results, [strip], Trips())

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
        for var in free(Block(ops=[op])):
            self._value(var)
        run, lane = self.run, self.run.block.params[0]
        run.is_independent &= not op.blocks and not self.plan.scatters(op)
        self.homes.update(dict.fromkeys(op.results, run))
        self._widen(Block(ops=[op := cloned(op, run.names)]), run.block, lane)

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
