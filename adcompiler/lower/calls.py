"""Lowers a call, and once its function. Arrays cross as they do into a block."""

from __future__ import annotations

from adcompiler.analysis.later_writes import written_later
from adcompiler.ir.attributes import Function
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Op, Var, type_of
from adcompiler.lower.state import Lowering


def invoke(lo: Lowering, op: Op) -> None:
    body = op.attr.body
    kinds = [type_of(atom) for atom in body.yields]
    args = lo.passed(op.args, body.params, [False] * len(op.args))
    function = op.attr.facts.get("lowered") or _lowered(lo, op)
    results = [
        [Var(low, var.name) for low in lo.low_types(kind)]
        for var, kind in zip(op.results, kinds, strict=True)
    ]
    call = lo.b.invoke(function, args, [part for parts in results for part in parts])
    call.derived = op.derived  # its checks must run, even if nothing reads its results
    for var, kind, parts in zip(op.results, kinds, results, strict=True):
        lo.values[var] = lo.unpacked(iter(parts), kind)


def _lowered(caller: Lowering, op: Op) -> Function:
    body = op.attr.body
    function = op.attr.facts["lowered"] = Function(op.attr.name)
    lo = Lowering(body, caller.arrays.cautious, caller.handlers, Builder(native=True))
    lo.aliases.changed = lo.aliases.all_sites(written_later(op.attr))
    whole = [False] * len(body.params)
    with lo.b.inside() as lowered:
        lowered.params = lo.variables_for(body.params, whole)
        lo.bind(body.params, whole, lowered.params)
        lo.run(body)
        lowered.yields = [part for y in body.yields for part in lo.packed(y, type_of(y))]
    function.body = lowered
    return function
