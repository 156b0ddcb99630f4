"""Finds the loops whose trips can run in any order, or at once: they meet only in sums."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Mapping

from adcompiler.analysis.affine import affine
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.sums import only_sums
from adcompiler.ir.nodes import Atom, Op, Var, defined, same, walk
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import Pointer

# What may touch a trip's own memory, beside accesses. Anything else keeps the trips in order.
OWN_WORK = "product", "factor", "solve_into", "routine", "append", "length", "list", "tape"
PLAIN = "map", "cast", "dim", "check", "nonnegative", "alloc", "zeros", "mark", "release", "unset"


def summed_memory(loop: Op, aliases: Aliases) -> set[Var] | None:
    """The pointers that several trips may add to at one place; None if they meet in other ways."""
    if loop.name != "for" or abs(loop.attr.step) != 1 or loop.attr.checkpointed:
        return None
    (body,) = loop.blocks
    inside, uses, written = defined(body), defaultdict(list), set()
    for op in walk(body):
        if op.name not in (*ACCESSES, *PLAIN, *OWN_WORK, *LOOPS, "if", "undefined"):
            return None
        for k, pointer in enumerate(op.args if not op.blocks else ()):
            is_target = k == 0 and not op.results
            for site in aliases.sites(pointer) - inside if k == 0 or op.name in OWN_WORK else ():
                uses[site].append(op)
                written.update([site] * is_target)
    if not only_sums(loop):
        return None
    summed: set[Var] = set()
    for ops in (uses[site] for site in written):
        if any(op.name not in ACCESSES or not isinstance(op.args[0].type, Pointer) for op in ops):
            return None
        if all(op.name == "setitem" and op.initialises for op in ops):
            continue  # no place is written twice
        if _have_own_places(loop, ops, inside, aliases.definitions):
            continue
        if any(op.name != "accumulate" or op.args[0] in inside for op in ops):
            return None
        summed.update(op.args[0] for op in ops)
    return summed


def _have_own_places(
    loop: Op, accesses: list[Op], inside: set[Var], definitions: Mapping[Var, Op]
) -> bool:
    """Whether each trip stays within a row of its own: `start + i * length + within`."""
    index, pointer = loop.blocks[0].params[0], accesses[0].args[0]
    if pointer in inside or any(op.args[0] is not pointer for op in accesses):
        return False
    ranges = {op.blocks[0].params[0]: op for op in walk(loop.blocks[0]) if op.name == "for"}
    rows, constants = [], set()
    for op in accesses:
        terms = affine(op.args[-1], definitions)
        constants.add(terms.pop(None, 0))
        inner = [(var, terms.pop(var)) for var in list(terms) if var in ranges]
        moving = [(var, terms.pop(var)) for var in list(terms) if var in inside]
        if len(moving) != 1 or (length := _row(*moving[0], index, inside, definitions)) is None:
            return False
        if len(inner) > 1 or any(k != 1 or not _spans(ranges[j], length) for j, k in inner):
            return False
        rows.append((length, terms, bool(inner)))
    length, start, _ = rows[0]
    if any(not same(other, length) or terms != start for other, terms, _ in rows):
        return False
    if isinstance(length, Var):  # it may be zero, unless a loop over it has made a trip
        return len(constants) == 1 and all(spans for _, _, spans in rows)
    spread = max(constants) - min(constants)
    return spread == 0 if any(spans for _, _, spans in rows) else bool(spread < abs(length))


def _row(
    var: Var | None, factor: int, index: Var, inside: set[Var], definitions: Mapping[Var, Op]
) -> Atom | None:
    """How far `factor * var` moves in each trip, if that is always the same."""
    if var is index:
        return factor
    op = definitions.get(var) if var else None
    if factor != 1 or op is None or op.name != "map" or op.attr is not operator.mul:
        return None
    return next((n for i, n in (op.args, op.args[::-1]) if i is index and n not in inside), None)


def _spans(loop: Op, length: Atom) -> bool:
    """Whether its index stays between zero and `length`."""
    start, stop = loop.args[:2]
    return loop.attr.step > 0 and not isinstance(start, Var) and start >= 0 and same(stop, length)
