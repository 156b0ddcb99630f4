"""What both modes share: elementwise slopes, and small pieces of linear algebra."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adcompiler.analysis.activity import partials_of
from adcompiler.analysis.aliases import is_memory
from adcompiler.frontend.trace import inline
from adcompiler.ir.attributes import ALONE
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Op, Var, same, type_of
from adcompiler.ir.types import FLOAT, Array, Scalar, is_complex
from adcompiler.lower.partials import inline_lowered
from adcompiler.rules import registry
from adcompiler.rules.elementwise import OVER_ARGUMENT
from adcompiler.runtime.arithmetic import times


def _power_slope(out: float, x: float, y: float) -> float:
    """A quotient is far cheaper than a second power, where it is safe."""
    if 1e-290 < abs(out) < 1e290 and x != 0.0:
        return y * out / x
    return times(y, np.power(x, y - 1.0))


def slope(b: Builder, op: Op, k: int, values: list[Atom], native: bool) -> Atom:
    """d result / d args[k], from `values`: the result and then the arguments."""
    partial = _power_slope if native and (op.attr, k) == (np.power, 0) else partials_of(op)[k]
    if native:
        return inline_lowered(b, partial, values)
    if is_single(op.result) or not any(map(is_single, values)):
        return inline(b, partial, values, native)
    # NumPy has widened these for the value. One that is the slope as it stands needs no copy.
    wide = [widened(b, x) if is_single(x) else x for x in values]
    found = inline(b, partial, wide, native)
    return next((x for x, y in zip(values, wide, strict=True) if y is found), found)


def is_single(atom: Atom) -> bool:
    return bool(type_of(atom).dtype == np.float32)


def widened(b: Builder, atom: Atom) -> Atom:
    """In NumPy's double precision, which Python's floats give up beside single precision."""
    return b.copy(atom, FLOAT.dtype) if is_memory(atom) else b.cast(atom, Scalar(FLOAT.dtype))


def is_delicate(op: Op) -> bool:
    """Whether a slope of this operation can be infinite, or a mask."""
    rule = registry.rule_of(op.attr)
    return isinstance(rule, registry.Elementwise) and (rule.singular or rule.selects)


def scaled(b: Builder, d: Atom, factor: Atom, careful: bool) -> Atom:
    """`d * factor`. With `careful`, zero times infinity or NaN is zero."""
    if type_of(factor).dtype.kind == "b" and isinstance(factor, Var):
        kind = type_of(d)
        if isinstance(kind, Array) or isinstance(factor.type, Array):
            return b.map(np.where, factor, d, 0.0)
        return b.map(np.where, factor, d, 0.0) if b.native else b.map(times, d, factor)
    if not isinstance(factor, Var):
        factor = complex(factor) if is_complex(type_of(factor)) else float(factor)
    made = b.definitions.get(factor) if isinstance(factor, Var) else None
    if made and made.derived and not careful and made.attr in (operator.truediv, np.divide):
        top, bottom = made.args
        if made.attr is np.divide and any(same(top, c) for c in OVER_ARGUMENT.values()):
            quotient = b.map(np.divide, d, bottom)
            return quotient if top == 1.0 else b.map(operator.mul, quotient, top)
        if same(top, 1.0) and not b.native and not is_memory(bottom):
            return b.map(made.attr, d, bottom)
    return b.map(times if careful else operator.mul, d, factor)


def conjugated(b: Builder, z: Atom) -> Atom:
    """The adjoint of `z` is d/d re + 1j * d/d im, so it passes through conjugate slopes."""
    if not is_complex(type_of(z)):
        return z
    made = b.definitions.get(z) if isinstance(z, Var) else None
    is_number = made and made.attr is np.conj and isinstance(z.type, Scalar)
    return made.args[0] if made and is_number else b.map(np.conj, z)


def projected(b: Builder, d: Atom, var: Var) -> Atom:
    """A real value keeps only the real part of a derivative."""
    return b.map(np.real, d) if is_complex(type_of(d)) and not is_complex(var.type) else d


def tie_shares(b: Builder, array: Var, extreme: Var, axes: Any) -> Var:
    """Each entry's share in a maximum or minimum: ties split it evenly."""
    hits = b.map(operator.eq, array, with_axes(b, extreme, axes, len(array.type.shape)))
    count = with_axes(b, b.reduce(np.sum, hits, axes), axes, len(array.type.shape))
    return b.map(operator.truediv, hits, count)


def with_axes(b: Builder, reduced: Atom, axes: Any, rank: int) -> Atom:
    """The result of a reduction, ready to broadcast against what was reduced."""
    if isinstance(type_of(reduced), Scalar) or tuple(axes) == tuple(range(len(axes))):
        return reduced
    return b.getitem(reduced, [None if k in axes else slice(None, None, 1) for k in range(rank)])


def add_entries(b: Builder, target: Var, source: Var, count: Atom) -> None:
    def add(i: Var) -> None:
        b.store(target, [i], b.getitem(source, [i]), "accumulate")

    b.loop(0, count, add, trips=ALONE)


def negated(b: Builder, source: Var, count: Atom) -> Var:
    result = b.alloc(source.type.element, count)

    def put(i: Var) -> None:
        b.store(result, [i], b.map(operator.neg, b.getitem(source, [i])))

    b.loop(0, count, put, trips=ALONE)
    return result
