"""Finds the user's innermost loops whose trips meet only in sums.

Such a loop, and its reverse, can be vectorised with no run-time tests, like one that was made
from an array expression. Its sums may then be added up in another order.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from dataclasses import replace

from adcompiler.analysis.affine import affine
from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.nodes import Block, Carried, Op, Var, carried, defined, reads, walk
from adcompiler.ir.operations import ACCESSES
from adcompiler.ir.types import Pointer, Scalar
from adcompiler.runtime.arithmetic import unordered_add


def mark_independent(function: Block) -> Block:
    aliases = Aliases(function)
    for loop in walk(function):
        if loop.name != "for" or loop.attr.unordered or loop.attr.step != 1:
            continue
        (body,) = loop.blocks
        if any(op.name not in (*ACCESSES, "map", "cast", "check") for op in body.ops):
            continue
        uses = Counter(reads(body))
        sums = [additions(v, uses, aliases.definitions) for v in carried(loop)]
        if all(sums) and touch_their_own(body, aliases):
            loop.attr = replace(loop.attr, independent=True, unordered=True)
            for op in (op for chain in sums for op in chain if op.attr is operator.add):
                op.attr = unordered_add
    return function


def additions(v: Carried, uses: Counter[Var], definitions: dict[Var, Op]) -> list[Op]:
    """The steps from a loop's float to its next value, if they only add to it; else nothing."""
    if not isinstance(v.param.type, Scalar) or v.param.type.dtype.kind != "f":
        return []
    chain, value = [], v.next
    while isinstance(value, Var) and uses[value] == 1 and value is not v.param:
        op = definitions.get(value)
        if op is None or op.attr not in (operator.add, operator.sub, unordered_add):
            return []
        chain.append(op)
        value = op.args[0]
    return chain if value is v.param and uses[value] == 1 else []


def touch_their_own(body: Block, aliases: Aliases) -> bool:
    """Whether memory that is written is reached at one place only, which moves with the index."""
    index, inside = body.params[0], defined(body)
    accesses = [op for op in walk(body) if op.name in ACCESSES]
    by_pointer: dict[Var, list[Op]] = defaultdict(list)
    for op in accesses:
        by_pointer[op.args[0]].append(op)
    if any(pointer in inside or not isinstance(pointer.type, Pointer) for pointer in by_pointer):
        return False
    for target in {op.args[0] for op in accesses if op.name != "getitem"}:
        if any(other is not target and aliases.may_overlap(other, target) for other in by_pointer):
            return False
        first, *rest = (affine(op.args[-1], aliases.definitions) for op in by_pointer[target])
        if inside.intersection(first) != {index} or any(place != first for place in rest):
            return False
    return True
