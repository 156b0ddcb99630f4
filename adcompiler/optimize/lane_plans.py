"""Decides which outer loops `lanes` vectorises, and finds what differs from lane to lane."""

from __future__ import annotations

import operator
from collections.abc import Iterator

from adcompiler.analysis.affine import Affine, affine
from adcompiler.analysis.aliases import (
    Aliases,
    is_memory,
    stored_references,
    written_in,
)
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    carried,
    defined,
    merges,
    same,
    variables,
    walk,
)
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.optimize.apart import PLAIN, summed_memory
from adcompiler.optimize.long_loops import moving_with
from adcompiler.optimize.selections import has_vector_form

FEWEST_LANES = 4
SHORT = 16  # trips
MOST_OPERATIONS = 600  # for each run of them costs a loop to compile


def _nests(block: Block, around: tuple[Op, ...] = ()) -> Iterator[tuple[Op, ...]]:
    """Each loop, after those around it."""
    for op in block.ops:
        nest = (*around, op) if op.name in LOOPS else around
        yield from [nest] * (op.name in LOOPS)
        for inner in op.blocks:
            yield from _nests(inner, nest)


def plan_for(loop: Op, aliases: Aliases) -> Plan | None:
    """How to run this loop in lanes, if that pays, and no loop inside it would do better."""
    if (plan := _candidate(loop, aliases)) is None or plan.is_tidy:
        return plan
    inner = (_candidate(op, aliases) for op in walk(loop.blocks[0]))
    return None if any(other and other.is_tidy for other in inner) else plan


def _candidate(loop: Op, aliases: Aliases) -> Plan | None:
    if loop.name != "for" or loop.attr.in_threads:
        return None
    (body,) = loop.blocks
    ops, nests = list(walk(body)), list(_nests(body))
    is_few = not variables(loop.args[:2]) and abs(loop.args[1] - loop.args[0]) < FEWEST_LANES
    if not nests or is_few or len(ops) > MOST_OPERATIONS:
        return None
    if any(op.name not in (*ACCESSES, *PLAIN, *LOOPS, "if") for op in ops):
        return None
    depth = max(map(len, nests))
    deepest = [nest[-1] for nest in nests if len(nest) == depth]
    are_poor = all(_is_poor(inner, body) for inner in deepest)
    # Sums in a deep nest tend to be short. And a loop down a column suits lanes along a row.
    may_gain = any(carried(op) and depth > 1 or _has_strides(op, aliases) for op in deepest)
    if not (are_poor or may_gain) or (summed := summed_memory(loop, aliases)) is None:
        return None
    plan = Plan(loop, summed, aliases)
    if not plan.is_possible() or not all(plan.gains(n) for n in nests if n[-1] in deepest):
        return None
    hot = (op for inner in deepest for op in walk(inner.blocks[0]))
    plan.is_tidy = not any(plan.is_strided(op) and not plan.row_read_by(op) for op in hot)
    plan.needs_many_trips = not are_poor
    return plan if are_poor or plan.is_tidy else None


def _is_poor(loop: Op, outer: Block) -> bool:
    """Whether an innermost loop does badly by itself: it is serial, triangular or short."""
    if loop.name == "while" or not (loop.attr.unordered or loop.attr.independent):
        return True
    if not (bounds := variables(loop.args[:2])):
        return bool(abs(loop.args[1] - loop.args[0]) <= SHORT)
    return not defined(outer).isdisjoint(bounds)


def _has_strides(loop: Op, aliases: Aliases) -> bool:
    (body,) = loop.blocks
    moving = moving_with(body.params[0], body) - {body.params[0]}
    places = (affine(op.args[-1], aliases.definitions) for op in body.ops if op.name in ACCESSES)
    return not all(map(moving.isdisjoint, places))


class Plan:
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
        self.is_tidy = False  # in the innermost loops, neighbouring lanes reach neighbouring places
        self.needs_many_trips = False  # or else the loops as they are do better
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
        return self.is_strided(op) or op.args[0].type.dtype.kind != "f"

    def is_strided(self, op: Op) -> bool:
        """Whether it is an access whose lanes reach places that are far apart, or unknown."""
        if op not in self.in_lanes or op.name not in ACCESSES or not self._varies(op.args[-1]):
            return False
        terms = affine(op.args[-1], self.aliases.definitions)
        step = terms.pop(self.body.params[0], 0)
        return not 0 < abs(step) <= FEWEST_LANES or not self.varying.isdisjoint(terms)
