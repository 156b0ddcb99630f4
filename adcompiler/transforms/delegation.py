"""The derivatives of a library call that stays a call: one call of `pullback` or `pushforward`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adcompiler.ir.builder import Builder
from adcompiler.ir.library_calls import Delegated, Operand, leaves
from adcompiler.ir.nodes import Atom, Op, Var, type_of
from adcompiler.ir.types import OBJECT, Array, Scalar, is_complex, is_inexact


def adjoints(
    b: Builder, op: Op, values: Sequence[Atom], seeds: dict[int, Atom], varied: Sequence[int]
) -> dict[int, Var]:
    """From the `seeds` of some results to the adjoints of the `varied` operands."""
    call: Delegated = op.attr
    args, chosen = list(values), call.holding(varied)
    parts = [_passed(b, args, seeds.get(k), var) for k, var in enumerate(op.results)]
    derivative = call.derivative("pullback", tuple(parts) if call.group else parts[0], [*chosen])
    places = [getattr(leaf, "place", -1) for leaf in leaves(tuple(chosen.values()))]
    results = [_derivative(op.args[k]) if k in varied else Var(OBJECT) for k in places]
    b.structure("primitive", args, results, (), derivative)
    return {k: d for k, d in zip(places, results, strict=True) if k in varied}


def tangents(b: Builder, op: Op, seeds: dict[int, Atom]) -> dict[int, Var]:
    """From the `seeds` of the varied operands to the tangents of the results."""
    call: Delegated = op.attr
    args, chosen = list(op.args), call.holding(list(seeds))

    def along(part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(map(along, part))
        k = part.place if isinstance(part, Operand) else -1
        return _passed(b, args, seeds.get(k), op.args[k])

    parts = tuple(map(along, chosen.values()))
    derivative = call.derivative("pushforward", parts if len(parts) > 1 else parts[0], [*chosen])
    results = [_derivative(var) if is_inexact(var.type) else Var(OBJECT) for var in op.results]
    b.structure("primitive", args, results, (), replace(derivative, group=call.group))
    return dict(enumerate(results))


def _passed(b: Builder, args: list[Atom], d: Atom | None, var: Var) -> Operand | None:
    """Add the derivative of `var` to the operands, and give its place."""
    if d is None:
        return None
    if is_complex(var.type) and not is_complex(type_of(d)):
        d = b.plus(d, 0j)
    args.append(d)
    return Operand(len(args) - 1)


def _derivative(var: Var) -> Var:
    kind = var.type
    return Var(
        replace(kind, layout="any") if isinstance(kind, Array) else Scalar(kind.dtype, "either")
    )
