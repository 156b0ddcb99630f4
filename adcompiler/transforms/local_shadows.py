"""Lets an array that a loop replaces in each trip have its adjoint by value, on NumPy.

Once any version of such an array is indexed, all would have shadows, and each trip would record its
own. So each version that is indexed gets a second name, `alias`, which counts as new memory: only
that has a shadow, made in the reverse sweep.
A trip makes a whole array anyway, so that is cheap.
"""

from __future__ import annotations

from adcompiler.analysis.activity import dependence, only_adds_axes
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.later_writes import note_later_writes, written_later
from adcompiler.ir.functions import callees
from adcompiler.ir.nodes import Atom, Block, Op, Var, blocks_of, carried, like, renamed, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import Array


def localise_shadows(function: Block) -> None:
    note_later_writes(function)
    for callee in callees(function):
        _localise(callee.body, written_later(callee))
    _localise(function, [])


def _localise(function: Block, changed: list[Atom]) -> None:
    if not (loops := [op for op in walk(function) if op.name in LOOPS]):
        return
    aliases = Aliases(function, changed)
    listed = {site for held in aliases.contents.values() for site in held}
    versions: set[Var] = set()
    for loop in loops:
        made = {var for op in loop.blocks[0].ops if not op.blocks for var in op.results}
        for v in carried(loop):
            is_new = isinstance(v.param.type, Array) and v.next in made & aliases.sites(v.next)
            if (
                is_new
                and not aliases.is_written(v.param)
                and listed.isdisjoint(aliases.sites(v.param))
            ):
                # A first value is left alone: it may be indexed often, and replaced seldom.
                versions.update((v.param, v.next, v.result))
    names: dict[Var, Var] = {}
    for op in walk(function) if versions else ():
        if indexed := {k for k in _indexed(op) if op.args[k] in versions}:
            for k in indexed:
                names.setdefault(op.args[k], like(op.args[k], ""))
            op.args = tuple(
                renamed([x], names)[0] if k in indexed else x for k, x in enumerate(op.args)
            )
    for block in blocks_of(function) if names else ():
        ops, block.ops = block.ops, _aliases(block.params, names)
        for op in ops:
            block.ops += [op, *_aliases(op.results, names)]


def _indexed(op: Op) -> list[int]:
    if op.name == "invoke":
        return [k for k in dependence(op.attr).in_place if k < len(op.args)]
    is_read = op.name == "getitem" and isinstance(op.args[0].type, Array)
    return [0] if is_read and not only_adds_axes(op) else []


def _aliases(variables: list[Var] | tuple[Var, ...], names: dict[Var, Var]) -> list[Op]:
    return [Op("alias", (var,), (names[var],), derived=True) for var in variables if var in names]
