"""Lowers the operations that hold blocks, and checks."""

from __future__ import annotations

from dataclasses import replace

from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.nodes import (
    Op,
    Var,
    carried,
    like,
)
from adcompiler.ir.types import FLOAT, INT
from adcompiler.lower.state import Lowering


def branch(lo: Lowering, op: Op) -> None:
    cells, arms = [lo.as_cells(result, op) for result in op.results], []
    for block in op.blocks:
        with lo.b.inside() as arm, lo.numbers.within():
            lo.nested(block)
            arm.yields = lo.passed(block.yields, op.results, cells)
        arms.append(arm)
    results = lo.variables_for(op.results, cells)
    lo.b.structure("if", lo.all(op.args), results, arms)
    lo.bind(op.results, cells, results)


def loop(lo: Lowering, op: Op) -> None:
    (body,), skip, olds = op.blocks, op.name == "while", carried(op)
    params, cells = [v.param for v in olds], [lo.as_cells(v.param, op) for v in olds]
    head = lo.all(op.args[: 2 - skip])
    inits = lo.passed([v.init for v in olds], params, cells)
    index = lo.values[body.params[0]] = like(body.params[0], "", INT)
    lo.numbers.small.update(
        [index] * bool(skip or lo.numbers.stays_small(head[0], head[1], op.attr.step))
    )
    falls = not skip and op.attr.step < 0
    bound = 0 if skip else head[falls]
    floor = lo.subscripts.floor(bound)
    lo.subscripts.floors[index] = None if floor is None else floor + falls
    if not isinstance(bound, Var):
        lo.subscripts.least[index] = bound + falls
    with lo.b.inside() as block, lo.numbers.within():
        block.params = [index, *lo.variables_for(params, cells)]
        lo.bind(params, cells, block.params[1:])
        lo.nested(body)
        block.yields = lo.all(body.yields[:skip]) + lo.passed([v.next for v in olds], params, cells)
    counts = [lo.values.setdefault(var, like(var, "")) for var in op.results[:skip]]
    results = lo.variables_for([v.result for v in olds], cells)
    lo.b.structure(op.name, [*head, *inits], [*counts, *results], [block], op.attr)
    lo.bind([v.result for v in olds], cells, results)


def rule(lo: Lowering, op: Op) -> None:
    """The arrays here are fresh copies, so each is all of its memory."""
    args = [lo.view(x).pointer if is_memory(x) else lo.number(x) for x in op.args]
    results = [lo.values.setdefault(var, like(var, "", FLOAT)) for var in op.results]
    owners = iter(filter(is_memory, (*op.args[op.attr :], *op.args[: op.attr])))
    blocks = []
    for rule in op.blocks:
        with lo.b.inside() as block:
            for param in rule.params:
                view = lo.view(next(owners)) if is_memory(param) else None
                block.params.append(like(param, "", view.pointer.type if view else FLOAT))
                lo.values[param] = (
                    replace(view, pointer=block.params[-1]) if view else block.params[-1]
                )
            lo.nested(rule)
            block.yields = lo.all(rule.yields)
        blocks.append(block)
    lo.b.structure("rule", args, results, blocks, op.attr)


def check(lo: Lowering, op: Op) -> None:
    lo.b.check(lo.number(op.args[0]), op.attr.error, op.attr.message)


def turn(lo: Lowering, op: Op) -> None:
    """That of an inner derivative means nothing to the outer one."""


def unvaried(lo: Lowering, op: Op) -> None:
    lo.b.effect("unvaried", [lo.view(x).pointer if is_memory(x) else lo.number(x) for x in op.args])
