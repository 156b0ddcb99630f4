"""Turns the branches of a loop into selections, where the loop then vectorises.

Both sides are computed for every trip, as in `np.where`. A cutoff is the usual case.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, substitute, walk
from adcompiler.ir.operations import ACCESSES
from adcompiler.ir.scalars import NATIVE, ONE_AT_A_TIME
from adcompiler.ir.types import Pointer
from adcompiler.optimize.independence import touch_their_own
from adcompiler.optimize.long_loops import moving_with
from adcompiler.runtime.failures import Speculation

MOST_OPERATIONS = 120  # on the sides of all the branches together


def has_vector_form(op: Op) -> bool:
    if op.name == "map":
        return op.attr in NATIVE and NATIVE[op.attr] not in ONE_AT_A_TIME
    if op.name in ACCESSES:
        return isinstance(op.args[0].type, Pointer) and not any(map(is_memory, op.results))
    return op.name in ("cast", "check", "nonnegative")


def select_branches(function: Block, is_checked: bool) -> Block:
    """Unless `is_checked`, an index may be in bounds only because of the branch around it."""
    loops = [op for op in walk(function) if op.name == "for" and op.attr.step == 1]
    loops = [loop for loop in loops if _has_plain_branches(loop.blocks[0])]
    aliases = Aliases(function) if loops else None
    for loop in loops:
        (body,) = loop.blocks
        if aliases and (loop.attr.unordered or only_sums(loop) and touch_their_own(body, aliases)):
            branches = (op for op in walk(body) if op.blocks)
            if all(_is_safe(op, body, aliases.definitions, is_checked) for op in branches):
                _flatten(body)
    return function


def _has_plain_branches(body: Block) -> bool:
    branches = [op for op in body.ops if op.name == "if"]
    if not branches or not all(op.name == "if" or has_vector_form(op) for op in walk(body)):
        return False
    ops = list(walk(Block(ops=branches)))
    return len(ops) <= MOST_OPERATIONS and not any(is_memory(y) for op in ops for y in op.results)


def _is_safe(branch: Op, body: Block, definitions: Mapping[Var, Op], is_checked: bool) -> bool:
    """Its sides may read at places that move with the loop, unless the test may guard those."""
    ops = [op for block in branch.blocks for op in walk(block)]
    if any(op.name in ("setitem", "accumulate") for op in ops):
        return False
    if any(op.name == "nonnegative" and op.attr.error is not Speculation for op in ops):
        return False
    anyway = {op.args for op in body.ops if op.name == "getitem"}
    risky = [op for op in ops if op.name in ("getitem", "nonnegative") and op.args not in anyway]
    if not is_checked and any(op.name == "getitem" and not op.args[0].is_tape for op in risky):
        return False  # only a tape has room for every trip
    places = [op.args[-1] for op in risky]
    inside = {var for op in walk(body) for var in op.results}
    moving = moving_with(body.params[0], body)
    is_regular = all(x in moving or x not in inside for x in places)
    is_regular &= not any(
        op.name == "getitem" and op.result.type.dtype.kind == "i" for op in walk(body)
    )
    return not places or (is_regular and _compares_floats(branch.args[0], definitions))


def _compares_floats(test: Atom, definitions: Mapping[Var, Op]) -> bool:
    op = definitions.get(test)
    return bool(
        op
        and op.name == "map"
        and any(getattr(x, "type", None) and x.type.dtype.kind == "f" for x in op.args)
    )


def _flatten(block: Block) -> None:
    b, ops, names = Builder(native=True), block.ops, dict[Var, Atom]()
    block.ops = []
    with b.inside(block):
        for op in ops:
            if op.name != "if":
                b.add(op)
                continue
            b.source, test = op.source, op.args[0]
            for arm, is_skipped in zip(op.blocks, (b.map(operator.not_, test), test), strict=True):
                _flatten(arm)
                for inner in arm.ops:
                    if inner.name == "check":
                        inner.args = (b.map(operator.or_, is_skipped, inner.args[0]),)
                    b.add(inner)
            pairs = zip(*(arm.yields for arm in op.blocks), strict=True)
            names.update(zip(op.results, [_chosen(b, op, *pair) for pair in pairs], strict=True))
    substitute(block, {var: _last(names, var) for var in names})


def _last(names: Mapping[Var, Atom], atom: Atom) -> Atom:
    return _last(names, names[atom]) if isinstance(atom, Var) and atom in names else atom


def _chosen(b: Builder, branch: Op, first: Atom, second: Atom) -> Atom:
    """A running total gets a chosen term, so that it stays a plain sum."""
    inside = {var for arm in branch.blocks for op in arm.ops for var in op.results}

    def split(atom: Atom) -> tuple[Atom, list[Op]]:
        op = b.definitions.get(atom) if isinstance(atom, Var) and atom in inside else None
        if op and op.attr in (operator.add, operator.sub) and atom.type.dtype.kind == "f":
            total, steps = split(op.args[0])
            return total, [*steps, op]
        return atom, []

    (total, firsts), (other, seconds), test = split(first), split(second), branch.args[0]
    if total is not other or not isinstance(total, Var):
        return b.map(np.where, test, first, second)
    for op in (*firsts, *seconds):
        sides = (op.args[1], 0.0) if op in firsts else (0.0, op.args[1])
        total = b.map(op.attr, total, b.map(np.where, test, *sides))
    return total
