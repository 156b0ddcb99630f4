"""Integers as sums of variables with constant factors."""

from __future__ import annotations

import operator
from collections.abc import Mapping

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Op, Var

Affine = dict[Var | None, int]  # the constant term is under None


def affine(atom: Atom, definitions: Mapping[Var, Op]) -> Affine:
    """`atom` in terms of the variables that `definitions` does not show to be sums."""
    terms: Affine = {}
    pending, steps = [(atom, 1)], 0
    while pending:
        value, factor = pending.pop()
        op = definitions.get(value) if isinstance(value, Var) else None
        fn = op.attr if op and op.name == "map" and (steps := steps + 1) < 200 else None
        if op and fn in (operator.add, operator.sub):
            pending += [
                (op.args[1], factor if fn is operator.add else -factor),
                (op.args[0], factor),
            ]
        elif op and fn is operator.neg:
            pending.append((op.args[0], -factor))
        elif op and fn is operator.mul and not all(isinstance(arg, Var) for arg in op.args):
            variable, constant = sorted(op.args, key=lambda arg: not isinstance(arg, Var))
            pending.append((variable, factor * int(constant)))
        elif isinstance(value, Var):
            terms[value] = terms.get(value, 0) + factor
        else:
            terms[None] = terms.get(None, 0) + factor * int(value)
    return {var: factor for var, factor in terms.items() if factor}


def built(b: Builder, terms: Affine) -> Atom:
    total: Atom = 0
    for var, factor in sorted(terms.items(), key=lambda term: (term[0] is None, term[1] < 0)):
        part = b.product(1 if var is None else var, abs(factor))
        total = b.plus(total, part) if factor > 0 else b.minus(total, part)
    return total
