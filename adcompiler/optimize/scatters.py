"""Lets the adjoint of a stencil vectorise.

Reading `u[i - 1]` and `u[i + 1]` reverses into two additions that meet across trips. All but one
such addition move to loops of their own, which read the amounts from a small buffer.
"""

from __future__ import annotations

import operator
from dataclasses import replace

from adcompiler.analysis.affine import Affine, affine, built
from adcompiler.analysis.aliases import Aliases
from adcompiler.ir.attributes import ALONE, Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, defined, like
from adcompiler.ir.operations import WRITES
from adcompiler.ir.types import FLOAT, INT

STRIP = 512  # entries at a time, so that the buffers stay in the nearest cache


def split_scatters(function: Block) -> Block:
    aliases, b = Aliases(function), Builder(native=True)
    for op in b.revisited(function):
        is_candidate = op.name == "for" and op.attr.unordered and not op.attr.independent
        if is_candidate and (moved := _clashing(op, aliases)) is not None:
            op.attr = replace(op.attr, independent=True)
            if moved:
                _split(b, op, moved)
                continue
        b.add(op)
    return function


def _clashing(loop: Op, aliases: Aliases) -> dict[Op, Affine] | None:
    """The additions that have to move, or None if the loop cannot be made independent."""
    (body,) = loop.blocks
    index, inside = body.params[0], defined(body)
    kept: list[tuple[Var, Affine]] = []
    moved = {}
    for op in body.ops:
        if op.blocks or op.name in ("alloc", "zeros", "evaluate", "call"):
            return None
        if op.name not in WRITES:
            continue
        terms = affine(op.args[-1], aliases.definitions)
        if op.name not in ("setitem", "accumulate") or op.args[0] in inside:
            return None
        if inside.intersection(terms) != {index}:
            return None
        if op.name == "accumulate" and any(
            _meet(op.args[0], terms, *o, index, aliases) for o in kept
        ):
            later = (x for x in body.ops[body.ops.index(op) :] if x.name in ("getitem", "setitem"))
            if any(aliases.may_overlap(x.args[0], op.args[0]) for x in later):
                return None  # its own trip may need it
            moved[op] = terms
        elif op.name == "accumulate":
            kept.append((op.args[0], terms))
    return moved


def _meet(p: Var, at: Affine, q: Var, other: Affine, index: Var, aliases: Aliases) -> bool:
    """Whether two additions can reach the same entry in different trips."""
    if p is not q:
        return not aliases.sites(p).isdisjoint(aliases.sites(q))
    if {**at, None: 0} != {**other, None: 0}:
        return True
    gap = at.get(None, 0) - other.get(None, 0)
    return gap != 0 and gap % at[index] == 0


def _split(b: Builder, loop: Op, moved: dict[Op, Affine]) -> None:
    (body,), (start, stop) = loop.blocks, loop.args[:2]
    index, variables = body.params[0], carried(loop)
    buffers = {id(op.args[1]): b.alloc(FLOAT, STRIP) for op in moved}
    for buffer in buffers.values():
        buffer.name = "amounts"
    with b.inside() as strip:
        first = Var(INT, "first")
        strip.params = [first, *(like(v.param, "") for v in variables)]
        last = b.map(min, b.plus(first, STRIP), stop)
        with b.inside(body):
            body.ops = [op for op in body.ops if op not in moved]
            for value in {id(op.args[1]): op.args[1] for op in moved}.values():
                b.store(buffers[id(value)], [b.map(operator.sub, index, first)], value)
        strip.yields = [like(v.result, "") for v in variables]
        b.add(replace(loop, args=(first, last, *strip.params[1:]), results=tuple(strip.yields)))
        for op, terms in moved.items():

            def add(i: Atom, op: Op = op, terms: Affine = terms) -> None:
                at = built(b, {i if var is index else var: k for var, k in terms.items()})
                amount = b.getitem(buffers[id(op.args[1])], [b.minus(i, first)])
                b.store(op.args[0], [at], amount, "accumulate")

            b.loop(first, last, add, trips=ALONE)
    b.structure("for", [start, stop, *loop.args[2:]], loop.results, [strip], Trips(STRIP))
