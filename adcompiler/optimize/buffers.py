"""Keeps an array that a loop replaces in every trip in one buffer, as `u[...] = u + f(u)` would.

The loop then allocates nothing that outlives a trip. This assumes that the shape stays.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.attributes import SAME_OBJECT
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Carried, Op, Var, carried, defined, walk, with_carried
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import Array
from adcompiler.runtime.failures import Speculation


def reuse_buffers(function: Block, is_exempt: Callable[[Array], bool]) -> Block:
    aliases, b = Aliases(function), Builder()
    listed = {site for held in aliases.contents.values() for site in held}
    # `is` would tell a buffer from the array that it stands for.
    listed |= aliases.all_sites(
        x for op in walk(function) if op.attr is SAME_OBJECT for x in op.args
    )

    def visit(block: Block) -> None:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                chosen = _replaced(op, aliases, listed, is_exempt) if op.name in LOOPS else []
                for inner in op.blocks:
                    visit(inner)
                b.source = op.source
                _in_buffers(b, op, chosen, aliases) if chosen else b.add(op)

    visit(function)
    return function


def _replaced(
    loop: Op, aliases: Aliases, listed: set[Var], is_exempt: Callable[[Array], bool]
) -> list[Carried]:
    inside = defined(loop.blocks[0])
    arrays = [v for v in carried(loop) if isinstance(v.param.type, Array)]

    def is_value(v: Carried) -> bool:
        sites = aliases.sites(v.param)
        unset = any(
            s in aliases.definitions and aliases.definitions[s].name == "undefined" for s in sites
        )
        return not unset and sites.isdisjoint(listed) and not aliases.overwritten(v.param, loop)

    values = [v for v in arrays if is_value(v)]
    by_reference = aliases.all_sites(v.param for v in arrays if v not in values)
    return [
        v
        for v in values
        if not inside.isdisjoint(sites := aliases.sites(v.param))
        and sites.isdisjoint(by_reference)
        and not is_exempt(v.param.type)
    ]


def _in_buffers(b: Builder, loop: Op, chosen: list[Carried], aliases: Aliases) -> None:
    (body,) = loop.blocks
    for v in chosen:
        v.param.type = Array(v.param.type.dtype, v.param.type.shape)
        b.add(Op("cast", (v.init,), (v.param,), source=loop.source, derived=True))
    rest = [v for v in carried(loop) if v not in chosen]
    with b.inside(body):

        def settled(v: Carried) -> Var:
            """Its next value, safe from the stores to the other buffers."""
            shares = any(
                aliases.may_overlap(v.next, o.param) for o in chosen if o is not v or v in rest
            )
            return b.copy(v.next) if isinstance(v.param.type, Array) and shares else v.next

        nexts = [settled(v) for v in chosen]
        rest = [
            Carried(v.init, v.param, settled(v) if isinstance(v.next, Var) else v.next, v.result)
            for v in rest
        ]
        for v, value in zip(chosen, nexts, strict=True):
            for old, new in zip(b.dims(v.param), b.dims(value), strict=True):
                b.check(b.map(operator.eq, old, new), Speculation, "an array changed its shape")
            b.store(v.param, [], value)
    b.add(with_carried(loop, rest))
    for v in chosen:
        b.add(Op("view", (v.param,), (v.result,), source=loop.source, derived=True))
