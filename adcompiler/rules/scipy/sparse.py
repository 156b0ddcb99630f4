"""Rules for products and solves with sparse matrices.

A constant matrix is SciPy's own. A varied one is its entries, beside their rows and columns.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler.rules.axes import Array, conjugated
from adcompiler.rules.registry import primitive

Pattern = tuple[Array, Array, tuple[int, int]]  # rows, columns and shape; repeats are summed


def applied(x: Array, matrix: Any) -> Array:
    return matrix @ x


primitive(
    applied,
    lambda tangents, out, x, matrix: applied(tangents[0], matrix),
    lambda d_out, out, x, matrix: (conjugated(applied(conjugated(d_out), matrix.T)), None),
)


def assembled(entries: Array, pattern: Pattern) -> Any:
    rows, columns, shape = pattern
    return sparse.coo_array((entries, (rows, columns)), shape=shape)


def flipped(pattern: Pattern) -> Pattern:
    rows, columns, (height, width) = pattern
    return columns, rows, (width, height)


def _sampled(left: Array, right: Array, pattern: Pattern) -> Array:
    """The entries of `left @ adjoint(right)` that lie in the pattern."""
    products = left[pattern[0]] * conjugated(right[pattern[1]])
    return products if products.ndim == 1 else np.sum(products, axis=1)


def product(entries: Array, x: Array, pattern: Pattern) -> Array:
    return np.reshape(assembled(entries, pattern) @ x, pattern[2][:1] + x.shape[1:])


def _product_tangent(tangents: Any, out: Array, entries: Array, x: Array, pattern: Pattern) -> Any:
    d_entries, d_x = tangents[:2]
    by_x = 0.0 if d_x is None else product(entries, d_x, pattern)
    return by_x if d_entries is None else by_x + product(d_entries, x, pattern)


def _product_pullback(d_out: Array, out: Array, entries: Array, x: Array, pattern: Pattern) -> Any:
    return _sampled(d_out, x, pattern), product(conjugated(entries), d_out, flipped(pattern)), None


primitive(product, _product_tangent, _product_pullback)


def solution(entries: Array, b: Array, pattern: Pattern) -> Array:
    return np.reshape(linalg.spsolve(assembled(entries, pattern).tocsc(), b), b.shape)


def _solution_tangent(tangents: Any, out: Array, entries: Array, b: Array, pattern: Pattern) -> Any:
    d_entries, d_b = tangents[:2]
    change = 0.0 if d_b is None else d_b
    if d_entries is not None:
        change = change - product(d_entries, out, pattern)
    return solution(entries, change, pattern)


def _solution_pullback(d_out: Array, out: Array, entries: Array, b: Array, pattern: Pattern) -> Any:
    d_b = solution(conjugated(entries), d_out, flipped(pattern))
    return -_sampled(d_b, out, pattern), d_b, None


primitive(solution, _solution_tangent, _solution_pullback)


def substituted(b: Array, factors: Any, trans: str) -> Array:
    """A solve with the factors that `splu` made of a constant matrix."""
    return factors.solve(b, trans)


def _substituted_pullback(d_out: Array, out: Array, b: Array, factors: Any, trans: str) -> Any:
    if trans == "T":
        return conjugated(substituted(conjugated(d_out), factors, "N")), None, None
    return substituted(d_out, factors, "H" if trans == "N" else "N"), None, None


primitive(
    substituted,
    lambda tangents, out, b, factors, trans: substituted(tangents[0], factors, trans),
    _substituted_pullback,
)
