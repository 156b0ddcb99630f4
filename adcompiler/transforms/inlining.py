"""Puts a function's body in the place of its call, where the call cannot stay."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from adcompiler.analysis.aliases import Aliases, footprint, is_memory
from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import bodies, callees, calls_in, is_recursive
from adcompiler.ir.nodes import (
    Atom,
    Block,
    NotTyped,
    Op,
    Var,
    blocks_of,
    cloned,
    copied,
    renamed,
    substitute,
    walk,
)

MOST_OPERATIONS = 20_000  # of a function whose calls are all inlined


def private_copy(function: Block) -> Block:
    """A copy of `function` and of all that it calls, which passes may change."""
    twins = {f: Function(f.name, copied(f.body), f.role) for f in callees(function)}
    function = copied(function)
    for body in (function, *(twin.body for twin in twins.values())):
        for op in walk(body):
            op.attr = twins[op.attr] if op.name == "invoke" else op.attr
    return function


def inline(function: Block, calls: Collection[Op]) -> None:
    results: dict[Var, Atom] = {}
    for block in blocks_of(function) if calls else ():
        ops, block.ops = block.ops, []
        for op in ops:
            if op not in calls:
                block.ops.append(op)
                continue
            body = op.attr.body
            names = dict(zip(body.params, renamed(op.args, results), strict=True))
            block.ops += [cloned(inner, names) for inner in body.ops]
            results.update(zip(op.results, renamed(body.yields, names), strict=True))
    substitute(function, results)


def inline_all(function: Block) -> None:
    """All but recursive calls, unless the code would grow too large."""
    sizes: dict[Function, int] = {}

    def size(body: Block) -> int:
        return sum(sizes.get(op.attr, 1) if op.name == "invoke" else 1 for op in walk(body))

    for callee in callees(function):
        if not is_recursive(callee):
            sizes[callee] = size(callee.body)
    if sizes and size(function) <= MOST_OPERATIONS:
        for body in bodies(function):
            inline(body, {op for op in calls_in(body) if op.attr in sizes})


def inline_entangled(function: Block) -> None:
    """Inline each call that writes to an argument which may share memory with another."""
    for callee in (*callees(function), None):
        body = callee.body if callee else function
        while calls := _entangled(body):
            for op in calls_in(body):
                if op in calls and is_recursive(op.attr):
                    what = "recursion that writes to an array which two of its arguments may share"
                    raise NotTyped(what, op.where)
            inline(body, calls)
            if callee:
                callee.facts.clear()


def _entangled(body: Block) -> set[Op]:
    if not (writers := [op for op in calls_in(body) if footprint(op).writes]):
        return set()
    aliases = Aliases(body)
    return {
        op
        for op in writers
        for k in footprint(op).writes
        for j, other in enumerate(op.args)
        if j != k and is_memory(other) and aliases.may_overlap(op.args[k], other)
    }


def keep_calls_in_one_thread(function: Block) -> None:
    """What a function touches is not known entry by entry, so its loop is not split."""
    for loop in walk(function):
        if loop.name == "for" and loop.attr.parallel and calls_in(loop.blocks[0]):
            loop.attr = replace(loop.attr, parallel=False)
