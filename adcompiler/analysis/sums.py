"""Recognises a loop whose trips meet, as far as its variables go, only in sums."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict

from adcompiler.ir.nodes import Atom, Op, Var, carried, merges, walk
from adcompiler.ir.types import Scalar
from adcompiler.runtime.arithmetic import unordered_add


def only_sums(loop: Op) -> bool:
    """Whether each carried value is a float that is only added to, on every path."""
    (body,) = loop.blocks
    users: dict[Var, list[tuple[Op | None, Var]]] = defaultdict(list)
    sources: dict[Var, list[Atom]] = defaultdict(list)
    for op in walk(body):
        for var, value in merges(op):
            users[value].append((None, var))
            sources[var].append(value)
        for arg in op.args[: {"for": 2, "while": 1}.get(op.name, len(op.args))]:
            users[arg].append((op, op.result if op.name == "map" else body.params[0]))
    for v in carried(loop):
        if not isinstance(v.param.type, Scalar) or v.param.type.dtype.kind != "f":
            return False
        totals, pending, steps = {v.param}, [v.param], Counter[Op]()
        while pending:
            for user, result in users[value := pending.pop()]:
                adds = user and user.name == "map" and user.attr in (operator.add, unordered_add)
                if user and not adds and not (user.attr is operator.sub and user.args[0] is value):
                    return False
                steps.update([user] if user else [])
                pending += {result} - totals
                totals.add(result)
        merged = (value for total in totals for value in sources[total])
        others = (w.next for w in carried(loop) if w.param is not v.param)
        if v.next not in totals or max(steps.values(), default=1) > 1:
            return False
        if not totals.issuperset(merged) or not totals.isdisjoint(others):
            return False
    return True
