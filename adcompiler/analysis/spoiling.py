"""Compiled code spoils no argument of SciPy's, which is the same only if nothing uses it again."""

from __future__ import annotations

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.ir.nodes import Block, NotTyped, Op, Var, blocks_of, carried, free, walk
from adcompiler.ir.operations import LOOPS

_USED = "an array that SciPy may overwrite, and that is used again"


def drop_spoils(function: Block, is_outermost: bool) -> set[Var]:
    """Remove each `spoil`. Returns the sites that they name, of which a caller may own none."""
    if not (spoils := [op for op in walk(function) if op.name == "spoil"]):
        return set()
    aliases, needed = Aliases(function), dict[Op, set[Var]]()
    _live_before(function, set(filter(is_memory, function.yields)), needed)
    groups = [op.args for op in walk(function) if op.name == "unwritten"]
    found: set[Var] = set()
    for op in spoils:
        arrays = _with_possible_views(op, groups, aliases)
        sites = aliases.all_sites(arrays)
        is_lent = not is_outermost and not sites.isdisjoint(function.params)
        if is_lent or any(_reaches(var, a, aliases) for var in needed[op] for a in arrays):
            raise NotTyped(_USED, op.where)
        found |= sites
    for block in blocks_of(function):
        block.ops = [op for op in block.ops if op.name != "spoil"]
    return found


def _with_possible_views(op: Op, groups: list[tuple[Var, ...]], aliases: Aliases) -> list[Var]:
    """In each group, copies stand for what may be views of one another."""
    arrays = [op.args[0]]
    for array in arrays:
        for group in groups:
            if any(aliases.may_overlap(array, member) for member in group):
                if len(group) == 1:  # of memory that only Python knows
                    raise NotTyped(_USED, op.where)
                arrays += [member for member in group if member not in arrays]
    return arrays


def _reaches(var: Var, array: Var, aliases: Aliases) -> bool:
    held: set[Var] = set()
    pending = set(aliases.sites(var))
    while pending := {s for site in pending for s in aliases.contents.get(site, ())} - held:
        held |= pending
    return aliases.may_overlap(var, array) or not held.isdisjoint(aliases.sites(array))


def _live_before(block: Block, live: set[Var], needed: dict[Op, set[Var]]) -> set[Var]:
    """The variables whose memory is yet to be used. `needed` gets those after each `spoil`."""
    for op in reversed(block.ops):
        rest = live.difference(op.results)
        if op.name == "if":
            for arm in op.blocks:
                ends = {
                    y for result, y in zip(op.results, arm.yields, strict=True) if result in live
                }
                rest = rest | _live_before(arm, live.difference(op.results) | ends, needed)
        elif op.name in LOOPS:
            variables, (body,) = carried(op), op.blocks
            head, last = rest | {v.param for v in variables if v.result in live}, None
            while head != last:
                ends = {v.next for v in variables if v.param in head}
                inside = _live_before(body, head.difference(body.params) | ends, needed)
                head, last = head | inside, head
            rest = head.difference(body.params) | {v.init for v in variables if v.param in head}
        elif op.name not in ("dim", "unwritten"):
            if op.name == "spoil":
                needed[op] = live
            for inner in op.blocks:
                _live_before(
                    inner, rest | set(filter(is_memory, (*inner.yields, *op.args))), needed
                )
            outer = (var for inner in op.blocks for var in free(inner))
            rest = rest | set(filter(is_memory, (*op.args, *outer)))
        live = rest
    return live
