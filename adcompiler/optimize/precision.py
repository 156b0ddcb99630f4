"""Adds up adjoints of float32 arrays in double precision, where one entry gets many terms.

A million equal terms would otherwise drift by one part in a hundred.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.attributes import ALONE
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var, defined, walk
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import FLOAT, ListOf, Pointer, Scalar, Type
from adcompiler.optimize.long_loops import moving_with

NEUTRAL = *ACCESSES, *LOOPS, "if", "append", "length", "data", "dim"  # any precision suits them


def widen_sums(function: Block) -> Block:
    adds = [op for op in walk(function) if op.name == "accumulate"]
    adds = [op for op in adds if op.args[0].type.dtype == np.float32]
    if not adds:
        return function
    aliases, users = Aliases(function), defaultdict(list)
    for op in walk(function):
        for site in aliases.all_sites(op.args):
            users[site].append(op)
    drifting = {site for op in adds for site in aliases.sites(op.args[0]) if _repeats(op, aliases)}
    for site in aliases.in_order(drifting):
        made = aliases.definitions.get(site)
        if made and made.name == "full":
            _beside(function, made, users[site])
        elif site.type.dtype == np.float32:
            _retype(function, site, aliases, users)
    return function


def _repeats(add: Op, aliases: Aliases) -> bool:
    """Whether this step of a reverse sweep may reach one entry in many trips."""
    made = (aliases.definitions.get(site) for site in aliases.sites(add.args[0]))
    outer = {loop for op in made if op for loop in aliases.loops_around(op)}
    bodies = (loop.blocks[0] for loop in aliases.loops_around(add) if loop not in outer)
    is_adjoint = add.source is None or add.source.in_adjoint
    return is_adjoint and any(add.args[-1] not in moving_with(b.params[0], b) for b in bodies)


def _beside(function: Block, made: Op, users: list[Op]) -> None:
    """A gradient must come out in single precision, so its terms are collected next to it."""
    views = [op for op in users if op.name == "data"]
    adds = [op for op in users if op.name == "accumulate"]
    others = [op for op in users if op.name not in ("data", "dim", "accumulate")]
    if len(views) != 1 or any(op.name != "product" for op in others):
        return
    pointer, b = views[0].result, Builder(native=True)
    if any(op.args[0] is not pointer for op in (*adds, *others)):
        return
    with b.inside() as start:
        sums = b.alloc(FLOAT, size := b.product(*made.args[1:]), zeroed=True)
        sums.name = f"{made.result.name or 'd'}_sums"
    place = function.ops.index(views[0])
    function.ops[place:place] = start.ops
    for op in adds:
        op.args = (sums, *op.args[1:])
    with b.inside(function):
        b.loop(
            0, size, lambda i: b.store(pointer, [i], b.getitem(sums, [i]), "accumulate"), (), ALONE
        )


def _retype(function: Block, site: Var, aliases: Aliases, users: dict[Var, list[Op]]) -> None:
    """Memory of the kernel's own simply becomes wider, with all that may stand in its place."""
    memory = [var for var in defined(function) if aliases.sites(var)]
    group, count = {site}, 0
    while len(group) > count:
        count = len(group)
        group |= {holder for holder, held in aliases.contents.items() if held & group}
        group |= {s for holder in [*group] for s in aliases.contents.get(holder, ())}
        group |= aliases.all_sites(var for var in memory if aliases.sites(var) & group)
    is_own = all(isinstance(s.type, Pointer | ListOf) and s in aliases.definitions for s in group)
    if is_own and all(op.name in NEUTRAL for s in group for op in users[s]):
        for var in memory:
            var.type = _widened(var.type) if aliases.sites(var) & group else var.type


def _widened(kind: Type) -> Type:
    return FLOAT if isinstance(kind, Scalar) else type(kind)(_widened(kind.element))  # type: ignore[union-attr, call-arg, arg-type]
