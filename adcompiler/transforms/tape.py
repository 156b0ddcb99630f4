"""Brings the forward sweep's values to where the reverse sweep reads them.

A value is recomputed there if that is cheap, and otherwise recorded on a tape of its loop. Only
what the reverse sweep reads is considered, so a linear loop records nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, is_view
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, enclose, like, reads, type_of, variables, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import FLOAT, RECORD, ListOf, Scalar
from adcompiler.runtime.arithmetic import times, with_slope_of
from adcompiler.transforms import checkpoints, fusion

# What recomputing costs, in additions. Anything else is recorded.
COSTS: dict[Any, int] = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul, operator.neg, operator.pos), 1),
    **dict.fromkeys((np.add, np.subtract, np.multiply, np.negative, np.square, np.abs, abs), 1),
    **dict.fromkeys((np.where, np.maximum, np.minimum, np.rint, np.floor, np.sign, times), 1),
    **dict.fromkeys((np.float32, np.float64, with_slope_of), 1),
    operator.truediv: 4,
}
MOST_COST, MOST_IN_PYTHON, MOST_FOR_A_CONDITION = 24, 3, 4


@dataclass(eq=False)
class _Home:
    """A block of the forward sweep whose variables the reverse sweep cannot simply read."""

    op: Op
    block: Block
    parent: _Home | None
    depth: int  # of loops
    before: Builder = field(default_factory=Builder)  # code to go before `op`
    first: Builder = field(default_factory=Builder)  # and at the start of the block


@dataclass
class _Level:
    """A block of the reverse sweep, as it is being rewritten."""

    block: Block
    is_loop: bool
    ops: list[Op] = field(default_factory=list)
    brought: dict[Var, Atom] = field(default_factory=dict)

    def unpack(self, item: Var, values: list[Var]) -> dict[Var, Atom]:
        fields = {value: like(value, "") for value in values}
        self.ops.append(Op("fields", (item,), tuple(fields.values()), derived=True))
        self.brought |= fields
        return self.brought


@dataclass(frozen=True)
class Sweeps:
    """What is known of the two."""

    mirrors: dict[Block, Block]  # the reverse of each forward block
    movable: set[Var]  # shadows that the reverse sweep can allocate for itself
    aliases: Aliases
    packs: bool  # whether values that are saved together share a tape, as they do on NumPy


@dataclass
class _Row:
    """The values that one block saves on one tape."""

    tape: Var
    slot: Atom
    values: list[Var]
    unseen: int = 0  # of them, while the forward sweep is being finished


def record(function: Block, ahead: set[Op], sweeps: Sweeps, fuses: bool = False) -> None:
    """`function` holds both sweeps, and `ahead` the outermost operations of the forward one."""
    mirrors, aliases = sweeps.mirrors, sweeps.aliases
    for trip, inner in fusion.fuse_sweeps(function, ahead, mirrors, aliases) if fuses else ():
        record(trip, inner, sweeps, fuses)
        if fusion.keeps_memory(trip):
            enclose(trip)
    forward = [op for op in function.ops if op in ahead]
    back = Block([], [op for op in function.ops if op not in ahead])
    for loop in checkpoints.marked(forward, mirrors):
        rerun, inner = checkpoints.replay(loop, mirrors, aliases)
        record(rerun, inner, sweeps)
        enclose(rerun)
    back.yields = function.yields
    tapes = _Tapes(Block([], forward), sweeps)
    tapes.plan(back)
    function.ops = tapes.finish_forward() + tapes.rewrite(back, [], False).ops


def record_apart(forward: Block, back: Block, sweeps: Sweeps) -> dict[Var, Var]:
    """For sweeps that are two functions. Returns the values to hand over, with their new names."""
    sweeps.mirrors[forward] = back
    tapes = _Tapes(forward, sweeps, _Home(Op("invoke"), forward, None, 1))
    tapes.plan(back)
    forward.ops = tapes.finish_forward()
    tapes.rewrite(back, [], False)
    return {var: tapes.fields[var] for var in tapes.homes if var in tapes.fields}


def _renames(op: Op) -> bool:
    return op.name == "alias" or is_view(op)


def _pack(row: _Row) -> None:
    are_floats = all(
        isinstance(var.type, Scalar) and var.type.dtype == FLOAT.dtype for var in row.values
    )
    element = replace(RECORD, floats=len(row.values) * are_floats)
    row.tape.type, row.tape.name = type(row.tape.type)(element), "saved_values"


class _Tapes:
    def __init__(self, forward: Block, sweeps: Sweeps, function: _Home | None = None) -> None:
        """The variables of a `function` that is called do not last until its reverse sweep."""
        self.forward, self.function, self.packs = forward, function, sweeps.packs
        self.mirrors, self.movable, self.aliases = sweeps.mirrors, sweeps.movable, sweeps.aliases
        self.most = MOST_IN_PYTHON if self.packs else MOST_COST
        self.fields: dict[Var, Var] = {}
        self.rows: dict[Var, _Row] = {}  # of each value that is saved
        self.branches: dict[Var, tuple[Any, list[Var]]] = {}  # the record of a side, and its fields
        self._outside: dict[_Home, list[Var]] = {}  # what is saved outside all loops
        self._open: dict[tuple[Block, bool], _Row] = {}
        self.homes: dict[Var, _Home] = {}
        self.blocks: dict[Block, _Home] = {}
        self.definitions: dict[Var, Op] = {}
        self.recipes: dict[Var, Op | Var] = {}  # how the reverse sweep gets each value
        self.slots: dict[Block, tuple[_Home, Atom | None, Atom]] = {}
        self._survey(forward, function)

    def _survey(self, block: Block, home: _Home | None) -> None:
        for op in block.ops:
            for inner in op.blocks:
                depth = (home.depth if home else 0) + (op.name in LOOPS)
                self.blocks[inner] = nested = _Home(op, inner, home, depth)
                self.homes.update(dict.fromkeys(inner.params, nested))
                if op.name in LOOPS and inner in self.mirrors:
                    self.recipes[inner.params[0]] = self.mirrors[inner].params[0]
                self._survey(inner, nested)
            self._adopt([op], home)

    def _adopt(self, ops: list[Op], home: _Home | None) -> None:
        for op in ops:
            self.definitions.update(dict.fromkeys(op.results, op))
            self.homes.update(dict.fromkeys(op.results, home) if home else {})

    def plan(self, back: Block) -> None:
        wanted = set(reads(back))
        conditions = {op.args[0] for op in walk(back) if op.name == "if"}
        for var in [var for var in self.homes if var in wanted]:
            self._require(var, var in conditions)
        order = {var: k for k, var in enumerate(self.homes)}
        for row in self._open.values():
            row.values.sort(key=order.__getitem__)
            if len(row.values) > 1:
                _pack(row)
        for home, values in self._outside.items():
            values.sort(key=order.__getitem__)
            if not self.packs or home is self.function or len(values) == 1:
                for value in values:
                    self._export(value)
                continue
            self.homes[item := Var(RECORD, hint="saved_values")] = home
            home.block.ops.append(Op("record", tuple(values), (item,), derived=True))
            self._export(item)
            self.branches.update(dict.fromkeys(values, (self.recipes[item], values)))

    def _is_at_hand(self, var: Var) -> bool:
        return var not in self.homes or var in self.recipes

    def _depth(self, var: Var) -> int:
        return self.homes[var].depth if var in self.homes else 0

    def _cost(self, var: Var) -> int | None:
        """What it takes to compute `var` again from its operands, if that can be done."""
        if (op := self.definitions.get(var)) is None:
            return None
        if var in self.movable or _renames(op):
            return 0
        if op.name in ("getitem", "dim") and not isinstance(var.type, Scalar):
            # Shadows and tapes of references: only a store of a reference can change them.
            stable = not any(map(is_memory, op.args[1:])) and not hasattr(op.args[0].type, "shape")
            return 1 if stable and var in self.aliases.definitions and self._can_read(op) else None
        if op.name in ("getitem", "dim"):
            return int(op.name == "getitem") if self._can_read(op) else None
        if op.name not in ("map", "cast") or any(map(is_memory, (var, *op.args))):
            return None
        if self.packs and self._rounds_a_python_float(op):
            return None
        if var.type.dtype.kind == "i":
            return 0
        is_unit = (
            op.name == "cast" or var.type.dtype.kind == "b" or (self.packs and op.attr in COSTS)
        )
        return 1 if is_unit else COSTS.get(op.attr)

    def _rounds_a_python_float(self, op: Op) -> bool:
        """A tape would give it back as NumPy's, which does not yield to single precision."""
        kinds = [var.type for var in variables(op.args) if var in self.homes]
        is_pythons = any(kind.dtype == FLOAT.dtype and kind.origin != "numpy" for kind in kinds)
        return is_pythons and any(type_of(atom).dtype == np.float32 for atom in op.args)

    def _can_read(self, op: Op) -> bool:
        """Whether the array is still as it was, and worth keeping for the sake of this read."""
        if op.name == "getitem":
            if op.result not in self.aliases.definitions or self.aliases.overwritten(
                op.args[0], op
            ):
                return False
        base = op.args[0]
        while (
            not self._is_at_hand(base) and (view := self.definitions.get(base)) and _renames(view)
        ):
            base = view.args[0]
        is_outer = op.name == "getitem" and self._depth(base) < self._depth(op.result)
        return self._is_at_hand(base) or is_outer

    def _require(self, var: Var, is_condition: bool = False) -> None:
        if self._is_at_hand(var):
            return
        most = MOST_FOR_A_CONDITION if is_condition else self.most
        chain: dict[Var, Op] = {}
        missing: dict[Var, None] = {}
        pending, cost = [var], 0
        while pending and cost <= most:
            if self._is_at_hand(value := pending.pop()) or value in chain:
                continue
            if (price := self._cost(value)) is None or self._depth(value) < self._depth(var):
                missing[value] = None
            else:
                chain[value], cost = self.definitions[value], cost + price
                pending += variables(chain[value].args)
        per_trip = [value for value in missing if self._depth(value) == self._depth(var)]
        must = var in self.movable or (is_memory(var) and var in chain)
        if not must and (var in missing or cost > most or len(per_trip) > (not is_condition)):
            self._save(var)
            return
        self.recipes.update(chain)
        for value in [*missing, *pending]:
            self._require(value)

    def _save(self, var: Var) -> None:
        loop: _Home | None = self.homes[var]
        while loop and loop.op.name not in LOOPS:
            loop = loop.parent
        if loop is None:
            self._outside.setdefault(self.homes[var], []).append(var)
            self.recipes[var] = var  # until all that this block hands on is known
            return
        # A loop's variables are saved at once, since the trip is about to give them new values.
        block = self.homes[var].block
        key = block, var in block.params and var not in self.definitions
        if not self.packs or (row := self._open.get(key)) is None:
            outermost, count, slot = self._slot(loop)
            b = outermost.before
            tape = (
                b.emit("tape", [], ListOf(var.type)) if count is None else b.alloc(var.type, count)
            )
            name = var.name or var.hint or "value"
            tape.name = f"all_{name}" if "saved" in name.split("_") else f"saved_{name}"
            tape.is_tape = True
            self._adopt(b.block.ops[-1:], outermost.parent)
            row = self._open[key] = _Row(tape, slot, [])
        row.values.append(var)
        row.unseen += 1
        self.rows[var] = row
        self.recipes[var] = Op("getitem", (row.tape, row.slot), (var,), ("at",), derived=True)
        for needed in variables([row.tape, row.slot]):
            self._require(needed)

    def _slot(self, loop: _Home) -> tuple[_Home, Atom | None, Atom]:
        """The loop that owns the tapes, their length, and this trip's place in them.

        Loops that nest directly, with bounds from outside the nest, share one flat tape.
        """
        if loop.block in self.slots:
            return self.slots[loop.block]
        index, b = loop.block.params[0], loop.first
        if loop.op.name == "while":
            return self.slots.setdefault(loop.block, (loop, None, index))
        start, stop, step = *loop.op.args[:2], loop.op.attr.step
        place = b.minus(index, start) if step > 0 else b.minus(start, index)
        place = b.map(operator.floordiv, place, abs(step))
        total: Atom
        owner, total, first = loop, 1, 0
        if (parent := loop.parent) and parent.op.name == "for":
            outer = self._slot(parent)
            if all(self._depth(bound) < outer[0].depth for bound in variables([start, stop])):
                owner, total, first = outer
        count = owner.before.trip_count(start, stop, step)
        found = owner, owner.before.product(total, count), b.plus(b.product(first, count), place)
        self._adopt(owner.before.block.ops, owner.parent)
        self._adopt(b.block.ops, loop)
        return self.slots.setdefault(loop.block, found)

    def _export(self, var: Var) -> None:
        """Outside all loops, a value simply stays in its variable, or goes into the record."""
        value, home = var, self.homes[var]
        while home is not self.function:
            for block in home.op.blocks:
                if block is not home.block:
                    block.ops.append(Op("unset", (), (Var(var.type),), derived=True))
                block.yields.append(value if block is home.block else block.ops[-1].result)
            value = like(var, "")
            home.op.results += (value,)
            home = home.parent  # type: ignore[assignment]
        if self.function:
            self.homes.setdefault(value, self.function)
            value = self.fields.setdefault(value, like(var, ""))
        self.recipes[var] = value

    def finish_forward(self, block: Block | None = None) -> list[Op]:
        block = block or self.forward
        first = self._with_saves(self.blocks[block].first.block.ops) if block in self.blocks else []
        first += self._saves(block.params)
        ops = []
        for op in block.ops:
            for inner in op.blocks:
                inner.ops = self.finish_forward(inner)
                ops += self.blocks[inner].before.block.ops
            ops.append(op)
        return first + self._with_saves(ops)

    def _with_saves(self, ops: list[Op]) -> list[Op]:
        return [o for op in ops for o in (op, *self._saves(op.results))]

    def _saves(self, values: Iterable[Var]) -> Iterator[Op]:
        """A row is stored once its last value is there."""
        for row in filter(None, map(self.rows.get, values)):
            row.unseen -= 1
            if row.unseen:
                continue
            item = row.values[0] if len(row.values) == 1 else Var(row.tape.type.element)
            if len(row.values) > 1:
                yield Op("record", tuple(row.values), (item,), derived=True)
            args = row.tape, item, row.slot
            yield Op("setitem", args, attr=("at",), derived=True, initialises=True)

    def rewrite(self, block: Block, levels: list[_Level], is_loop: bool) -> Block:
        levels = [*levels, level := _Level(block, is_loop)]
        for op in block.ops:
            op.args = self._bring_all(op.args, levels)
            for inner in op.blocks:
                self.rewrite(inner, levels, op.name in LOOPS)
            level.ops.append(op)
        block.yields[:] = self._bring_all(block.yields, levels)
        block.ops = level.ops
        return block

    def _bring_all(
        self, atoms: list[Atom] | tuple[Atom, ...], levels: list[_Level]
    ) -> tuple[Atom, ...]:
        return tuple(
            self._bring(a, levels) if isinstance(a, Var) and a in self.homes else a for a in atoms
        )

    def _bring(self, var: Var, levels: list[_Level]) -> Atom:
        if isinstance(recipe := self.recipes[var], Var) and var not in self.branches:
            return recipe
        for level in levels:
            if var in level.brought:
                return level.brought[var]
        mirror = self.mirrors[self.homes[var].block]
        k = next(k for k, level in enumerate(levels) if level.block is mirror)
        if var in self.branches:
            return levels[k].unpack(*self.branches[var])[var]
        assert isinstance(recipe, Op)
        if (row := self.rows.get(var)) and len(row.values) > 1:
            args, item = self._bring_all(recipe.args, levels[: k + 1]), Var(row.tape.type.element)
            levels[k].ops.append(replace(recipe, args=args, results=(item,)))
            return levels[k].unpack(item, row.values)[var]
        # As late as can be, so that a branch not taken pays nothing; but a shadow is made once.
        while var not in self.movable and k + 1 < len(levels) and not levels[k + 1].is_loop:
            k += 1
        args = self._bring_all(recipe.args, levels[: k + 1])
        result = levels[k].brought[var] = like(var, "")
        levels[k].ops.append(
            replace(recipe, args=args, results=(result,), source=None, derived=True)
        )
        return result
