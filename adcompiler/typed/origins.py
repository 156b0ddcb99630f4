"""Tells at run time which array each result is, where the code alone cannot.

A program returns copies. After `for ...: u, v = v, u` the plain code holds its own arguments, and
after `y = y + ...` a new array unless the loop made no trip. So an integer tag travels beside each
such variable. It names the site that made the array, the trip, and whether this is a view of it.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

from adcompiler.analysis.aliases import Aliases, is_view, loads_reference, stored_references
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import INT

_SITES = 1 << 18  # tag = view + 2 * site + _SITES * trip. The parameters are the first sites
_TRIPS = 1 << 20


class Tagger:
    """Adds what computes the tags to `function`, in place."""

    def __init__(self, function: Block) -> None:
        self.aliases = Aliases(function)
        self.tags: dict[Var, Atom] = {param: 2 * k for k, param in enumerate(function.params)}
        inner = [block for op in walk(function) for block in op.blocks]
        self.homes = {op: block for block in (function, *inner) for op in block.ops}
        loops = [op for op in walk(function) if op.name in LOOPS]
        self.loops = {param: op for op in loops for param in op.blocks[0].params}
        self.sites = len(function.params)

    def __call__(self, array: Var) -> Atom:
        if array not in self.tags:
            op = self.loops.get(array) or self.aliases.definitions[array]
            if op.name in LOOPS:
                self._carry(op, array)
            elif op.name == "if":
                self._merge(op, array)
            else:
                self.tags[array] = self._made(op, array)
        return self.tags[array]

    def _carry(self, loop: Op, array: Var) -> None:
        """Counted from the end, each variable has one position in all four lists."""
        (body,) = loop.blocks
        among = body.params if array in self.loops else loop.results
        k = among.index(array) - len(among)
        first, following = loop.args[k], body.yields[k]
        param = self.tags[body.params[k]] = Var(INT, "tag")
        result = self.tags[loop.results[k]] = Var(INT, "tag")
        first, following = self(first), self(following)
        loop.args, loop.results = (*loop.args, first), (*loop.results, result)
        body.params.append(param)
        body.yields.append(following)

    def _merge(self, branch: Op, array: Var) -> None:
        k = branch.results.index(array)
        result = self.tags[array] = Var(INT, "tag")
        sides = [self(block.yields[k]) for block in branch.blocks]
        branch.results += (result,)
        for block, tag in zip(branch.blocks, sides, strict=True):
            block.yields.append(tag)

    def _made(self, op: Op, array: Var) -> Atom:
        if loads_reference(op):
            raise NotTyped("a result that is an array out of a list", op.where)
        if op.name == "invoke" and array not in self.aliases.sites(array):
            raise NotTyped("a result that a function may or may not have made", op.where)
        b = Builder()
        if is_view(op):
            tag = b.map(operator.or_, self(op.args[0]), 1)
        else:
            trip: Atom = 0
            for loop in self.aliases.loops_around(op):
                mixed = b.plus(b.product(trip, 1009), loop.blocks[0].params[0])
                trip = b.map(operator.and_, mixed, _TRIPS - 1)
            self.sites += 1
            tag = b.plus(b.product(trip, _SITES), 2 * self.sites)
        ops = self.homes[op].ops
        after = ops.index(op) + 1
        ops[after:after] = b.block.ops
        return tag


def arguments_among(tags: Sequence[Any], parameters: int) -> list[int | None] | None:
    """For each tag the parameter that it names, if any. None if results may share other memory."""
    found = [tag // 2 if tag < 2 * parameters else None for tag in tags]
    fresh = [tag // 2 for tag in tags if tag >= 2 * parameters]
    if any(tag % 2 for tag in tags if tag < 2 * parameters) or len(set(fresh)) < len(fresh):
        return None
    return found


def require_own_items(function: Block, lists: list[Var], others: list[Var]) -> None:
    """Each array in these lists must be new, and be found nowhere else among the results."""
    aliases = Aliases(function)
    holders, taken = aliases.all_sites(lists), aliases.all_sites(others)
    stores = [
        (array, op)
        for op in walk(function)
        for array in stored_references(op)
        if not holders.isdisjoint(aliases.sites(op.result if op.name == "list" else op.args[0]))
    ]
    counts = Counter(array for array, _ in stores)
    for array, op in stores:
        made = aliases.definitions.get(array) if array in aliases.sites(array) else None
        is_new = made is not None and aliases.loops_around(made) == aliases.loops_around(op)
        if not is_new or counts[array] > 1 or array in taken:
            raise NotTyped("a list of arrays that may share memory with others", op.where)
