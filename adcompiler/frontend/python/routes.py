"""No derivative passes through Python, so the result must not depend on a varied value that way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from adcompiler.analysis.activity import WORLD, Activity
from adcompiler.frontend.state.machine import Machine, Restart
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, variables, walk
from adcompiler.ir.types import OBJECT, is_inexact, may_vary
from adcompiler.rules.elementwise import constant


def _offenders(function: Block, wrt: Iterable[Var]) -> Iterator[Op]:
    """Those that give a number which matters, and which may stem from a varied one.

    An integer always matters, since it may hold a float's digits or bits. A truth value never does.
    """
    ops = [op for op in walk(function) if op.name in ("evaluate", "call") and op.results]
    if not any(op.result.type != OBJECT or op.attr.receives for op in ops):
        return
    activity = Activity(function, wrt, [*function.yields, *function.params])
    for op in ops:
        is_handed = any(map(activity.is_varied, op.args))
        is_tainted = is_handed or op.attr.receives and activity.is_varied(WORLD)
        matters = op.result.type.dtype.kind in "iu" or activity.is_useful(op.result) or _acts(op)
        if is_tainted and matters and not op.attr.inert or is_handed and _acts(op):
            yield op


def _acts(op: Op) -> bool:
    """The dynamic path may be able to follow such a call, so it is not made here."""
    return op.name == "call" and op.attr.receives


def require_none(function: Block, wrt: Iterable[Var]) -> None:
    for op in _offenders(function, wrt):
        raise NotTyped("a varied value that passes through a call to Python", op.where)


def _varied_inputs(m: Machine) -> list[Var]:
    roots = m.inputs.varied
    return [x.var for x in m.inputs.leaves if x.path.root in roots and is_inexact(x.var.type)]


def avoid(m: Machine, results: Iterable[Atom]) -> None:
    """Start again without such calls, so that the branches around them become exits."""
    if not m.callbacks:
        return
    function, wrt = m.inputs.finished(m, list(results)), _varied_inputs(m)
    sites = {("no callback", m.callbacks.get(op)) for op in _offenders(function, wrt)}
    if sites - m.hints.keys():
        m.hints.update(dict.fromkeys(sites, True))
        raise Restart
    require_none(function, wrt)


def is_varied(m: Machine, atoms: Iterable[Atom]) -> bool:
    """Whether one is plainly computed from a varied input. It does not follow loops or writes."""
    inputs, seen, pending = set(_varied_inputs(m)), set[Var](), variables(atoms)
    while pending:
        if (var := pending.pop()) in inputs:
            return True
        if var not in seen and may_vary(var.type) and (op := m.b.definitions.get(var)):
            seen.add(var)
            pending += variables(op.args) if op.attr is not constant else ()
    return False
