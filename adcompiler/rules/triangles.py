"""Rules under which code for NumPy calls these functions, whose definitions take many lines."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.rules.registry import Primitive


def _triangle(fn: Any) -> Primitive:
    return Primitive(
        lambda tangents, out, m, k=0: fn(tangents[0], k),
        lambda d_out, out, m, k=0: (fn(d_out, k), None),
    )


def _diagonal_tangent(
    tangents: Any, out: Array, a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> Array:
    return np.diagonal(tangents[0], offset, axis1, axis2)


def _diagonal_pullback(
    d_out: Array, out: Array, a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> Any:
    d_a, k = np.zeros(a.shape, a.dtype), np.arange(d_out.shape[-1])
    np.moveaxis(d_a, (axis1, axis2), (-2, -1))[..., k + max(-offset, 0), k + max(offset, 0)] = d_out
    return (d_a,)


# Each takes a matrix, or a stack of them.
TRIANGLES = {np.tril: _triangle(np.tril), np.triu: _triangle(np.triu)}
DIAGONALS = {
    np.diagonal: Primitive(_diagonal_tangent, _diagonal_pullback),
    np.diag: Primitive(
        lambda tangents, out, v, k=0: np.diag(tangents[0], k),
        lambda d_out, out, v, k=0: _diagonal_pullback(d_out, out, v, k),
    ),
}
