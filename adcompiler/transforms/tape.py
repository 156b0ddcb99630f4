"""Brings the forward sweep's values to where the reverse sweep reads them.

A value is recomputed there if that is cheap, and otherwise recorded on a tape of its loop. Only
what the reverse sweep reads is considered, so a linear loop records nothing.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, is_view
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, enclose, like, reads, variables, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import ListOf, Scalar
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
MOST_COST, MOST_FOR_A_CONDITION = 24, 4


@dataclass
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


def record(
    function: Block,
    ahead: set[Op],
    mirrors: dict[Block, Block],
    movable: set[Var],
    aliases: Aliases,
    fuses: bool = False,
) -> None:
    """`function` holds both sweeps, and `ahead` the outermost operations of the forward one."""
    for trip, inner in fusion.fuse_sweeps(function, ahead, mirrors, aliases) if fuses else ():
        record(trip, inner, mirrors, movable, aliases, fuses)
        if fusion.keeps_memory(trip):
            enclose(trip)
    forward = [op for op in function.ops if op in ahead]
    back = Block([], [op for op in function.ops if op not in ahead])
    for loop in checkpoints.marked(forward, mirrors):
        rerun, inner = checkpoints.replay(loop, mirrors, aliases)
        record(rerun, inner, mirrors, movable, aliases)
        enclose(rerun)
    back.yields = function.yields
    tapes = _Tapes(Block([], forward), mirrors, movable, aliases)
    tapes.plan(back)
    function.ops = tapes.finish_forward() + tapes.rewrite(back, [], False).ops


def record_apart(
    forward: Block, back: Block, mirrors: dict[Block, Block], movable: set[Var], aliases: Aliases
) -> dict[Var, Var]:
    """For sweeps that are two functions. Returns the values to hand over, with their new names."""
    mirrors[forward] = back
    tapes = _Tapes(forward, mirrors, movable, aliases, _Home(Op("invoke"), forward, None, 1))
    tapes.plan(back)
    forward.ops = tapes.finish_forward()
    tapes.rewrite(back, [], False)
    return {var: tapes.fields[var] for var in tapes.homes if var in tapes.fields}


class _Tapes:
    def __init__(
        self,
        forward: Block,
        mirrors: dict[Block, Block],
        movable: set[Var],
        aliases: Aliases,
        function: _Home | None = None,
    ) -> None:
        """The variables of a `function` that is called do not last until its reverse sweep."""
        self.function = function
        self.fields: dict[Var, Var] = {}
        self.forward, self.mirrors, self.movable, self.aliases = forward, mirrors, movable, aliases
        self.homes: dict[Var, _Home] = {}
        self.blocks: dict[Block, _Home] = {}
        self.definitions: dict[Var, Op] = {}
        self.recipes: dict[Var, Op | Var] = {}  # how the reverse sweep gets each value
        self.saves: dict[Var, Op] = {}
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
            self._require(var, MOST_FOR_A_CONDITION if var in conditions else MOST_COST)

    def _is_at_hand(self, var: Var) -> bool:
        return var not in self.homes or var in self.recipes

    def _depth(self, var: Var) -> int:
        return self.homes[var].depth if var in self.homes else 0

    def _cost(self, var: Var) -> int | None:
        """What it takes to compute `var` again from its operands, if that can be done."""
        if (op := self.definitions.get(var)) is None:
            return None
        if var in self.movable or is_view(op):
            return 0
        if op.name in ("getitem", "dim") and not isinstance(var.type, Scalar):
            # Shadows and tapes of references: only a store of a reference can change them.
            stable = not any(map(is_memory, op.args[1:])) and not hasattr(op.args[0].type, "shape")
            return 1 if stable and var in self.aliases.definitions and self._can_read(op) else None
        if op.name in ("getitem", "dim"):
            return int(op.name == "getitem") if self._can_read(op) else None
        if op.name not in ("map", "cast") or any(map(is_memory, (var, *op.args))):
            return None
        if var.type.dtype.kind == "i":
            return 0
        return 1 if op.name == "cast" or var.type.dtype.kind == "b" else COSTS.get(op.attr)

    def _can_read(self, op: Op) -> bool:
        """Whether the array is still as it was, and worth keeping for the sake of this read."""
        if op.name == "getitem":
            if op.result not in self.aliases.definitions or self.aliases.overwritten(
                op.args[0], op
            ):
                return False
        base = op.args[0]
        while not self._is_at_hand(base) and (view := self.definitions.get(base)) and is_view(view):
            base = view.args[0]
        is_outer = op.name == "getitem" and self._depth(base) < self._depth(op.result)
        return self._is_at_hand(base) or is_outer

    def _require(self, var: Var, most: int = MOST_COST) -> None:
        if self._is_at_hand(var):
            return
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
        if not must and (var in missing or cost > most or len(per_trip) > (most == MOST_COST)):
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
            self._export(var)
            return
        outermost, count, slot = self._slot(loop)
        b = outermost.before
        tape = b.emit("tape", [], ListOf(var.type)) if count is None else b.alloc(var.type, count)
        tape.name = f"saved_{var.name or var.hint or 'value'}".replace("saved_saved", "all_saved")
        self._adopt(b.block.ops, outermost.parent)
        self.saves[var] = Op(
            "setitem", (tape, var, slot), attr=("at",), derived=True, initialises=True
        )
        self.recipes[var] = Op("getitem", (tape, slot), (var,), ("at",), derived=True)
        for needed in variables([tape, slot]):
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
        ops = list(self.blocks[block].first.block.ops) if block in self.blocks else []
        ops += [self.saves[param] for param in block.params if param in self.saves]
        for op in block.ops:
            for inner in op.blocks:
                inner.ops = self.finish_forward(inner)
                ops += self.blocks[inner].before.block.ops
            ops.append(op)
        return self._with_saves(ops)

    def _with_saves(self, ops: list[Op]) -> list[Op]:
        return [
            o for op in ops for o in (op, *(self.saves[v] for v in op.results if v in self.saves))
        ]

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
        if isinstance(recipe := self.recipes[var], Var):
            return recipe
        for level in levels:
            if var in level.brought:
                return level.brought[var]
        mirror = self.mirrors[self.homes[var].block]
        k = next(k for k, level in enumerate(levels) if level.block is mirror)
        # As late as can be, so that a branch not taken pays nothing; but a shadow is made once.
        while var not in self.movable and k + 1 < len(levels) and not levels[k + 1].is_loop:
            k += 1
        args = self._bring_all(recipe.args, levels[: k + 1])
        result = levels[k].brought[var] = like(var, "")
        levels[k].ops.append(
            replace(recipe, args=args, results=(result,), source=None, derived=True)
        )
        return result
