"""Rules for structured solves, the LU factors and functions of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from adcompiler.rules.axes import Array, adjoint, conjugated, padded
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import supported
from adcompiler.rules.linalg import substitute
from adcompiler.rules.registry import primitive


def solve_bands(bands: Array, b: Array, above: int) -> Array:
    """Solve for each column of `b`, where `bands[above + i - j, j]` is entry (i, j)."""
    return scipy.linalg.solve_banded((len(bands) - 1 - above, above), bands, b, check_finite=False)


def _band_rows(bands: Array, above: int) -> tuple[Array, Array]:
    """The row of the matrix that each entry of `bands` lies in, and whether there is one."""
    count, n = bands.shape
    rows = np.arange(n) + np.arange(count)[:, None] - above
    return rows % n, (rows >= 0) & (rows < n)


def mirrored_bands(bands: Array, above: int) -> Array:
    """The bands of the adjoint matrix."""
    places, used = _band_rows(bands, len(bands) - 1 - above)
    return conjugated(np.where(used, np.take_along_axis(bands[::-1], places, 1), 0.0))


def _bands_tangent(tangents: Any, out: Array, bands: Array, b: Array, above: int) -> Array:
    d_bands, d_b = tangents[:2]
    change = 0.0 if d_b is None else d_b
    if d_bands is not None:
        by_rows = conjugated(mirrored_bands(d_bands, above))
        columns = _band_rows(bands, len(bands) - 1 - above)[0]
        change = change - np.sum(by_rows[..., None] * out[columns], axis=0)
    return solve_bands(bands, change, above)


def _bands_pullback(d_out: Array, out: Array, bands: Array, b: Array, above: int) -> Any:
    d_b = solve_bands(mirrored_bands(bands, above), d_out, len(bands) - 1 - above)
    rows, used = _band_rows(bands, above)
    return np.where(used, -np.sum(d_b[rows] * conjugated(out), axis=-1), 0.0), d_b, None


primitive(solve_bands, _bands_tangent, _bands_pullback)


def row_order(pivots: Array) -> Array:
    """The permutation that LAPACK's sequence of row swaps amounts to."""
    order = np.arange(len(pivots))
    for i, j in enumerate(pivots):
        order[i], order[j] = order[j], order[i]
    return order


def _lu_tangent(tangents: Any, out: Any, a: Array, *, check_finite: bool = True) -> Any:
    lu, pivots = out
    is_regular = lu.shape[0] == lu.shape[-1] and np.all(np.diagonal(lu) != 0)
    supported(is_regular, "the factors have a derivative only for a square matrix that is regular")
    low, high = np.tril(lu, -1) + np.eye(len(lu), dtype=lu.dtype), np.triu(lu)
    m = substitute(low, np.asarray(tangents[0])[row_order(pivots)], True)
    m = substitute(high.T, m.T, True).T
    return low @ np.tril(m, -1) + np.triu(m) @ high, None


primitive(scipy.linalg.lu_factor, _lu_tangent)


def _along(function: Any, a: Array, direction: Array) -> Array:
    """The derivative of a function of a matrix is a block of its value at a larger matrix."""
    n = a.shape[-1]
    size = constant(np.max(np.abs(direction))) / (constant(np.max(np.abs(a))) + 1.0)
    size = size if 0 < size < np.inf else 1.0  # a large block would cost the function digits
    upper = np.concatenate((a, direction / size), axis=-1)
    lower = np.concatenate((np.zeros_like(a), a), axis=-1)
    return size * function(np.concatenate((upper, lower), axis=-2))[..., :n, n:]


def _declare_matrix_function(function: Any) -> None:
    def tangent(tangents: Any, out: Array, a: Array) -> Array:
        d_out = _along(function, np.asarray(a), np.asarray(tangents[0]))
        return d_out if np.iscomplexobj(out) else np.real(d_out)

    def pullback(d_out: Array, out: Array, a: Array) -> Any:
        d_a = conjugated(_along(function, np.swapaxes(a, -1, -2), conjugated(d_out)))
        return (d_a if np.iscomplexobj(a) else np.real(d_a),)

    primitive(function, tangent, pullback)


for matrix_function in (scipy.linalg.expm, scipy.linalg.logm, scipy.linalg.sqrtm):
    _declare_matrix_function(matrix_function)


def _sylvester_tangent(tangents: Any, out: Array, a: Array, b: Array, q: Array) -> Array:
    d_a, d_b, d_q = padded(tangents, 3)
    change = 0.0 if d_q is None else np.asarray(d_q)
    change = change if d_a is None else change - d_a @ out
    change = change if d_b is None else change - out @ d_b
    return _sylvester(a, b, change)


def _sylvester(a: Array, b: Array, q: Array) -> Array:
    """SciPy's answer is right only if all three are complex, or none is."""
    dtype = np.result_type(np.asarray(a), np.asarray(b), q)
    return scipy.linalg.solve_sylvester(np.asarray(a, dtype), np.asarray(b, dtype), q)


def _sylvester_pullback(d_out: Array, out: Array, a: Array, b: Array, q: Array) -> Any:
    d_q = _sylvester(adjoint(a), adjoint(b), d_out)
    return -d_q @ adjoint(out), -adjoint(out) @ d_q, d_q


primitive(scipy.linalg.solve_sylvester, _sylvester_tangent, _sylvester_pullback)


def _declare_riccati(solver: Any, discrete: bool) -> None:
    def tangent(tangents: Any, x: Array, a: Array, b: Array, q: Array, r: Array) -> Array:
        """The gain is optimal, so its own change does not count."""
        d_a, d_b, d_q, d_r = (None if d is None else np.atleast_2d(d) for d in padded(tangents, 4))
        a, b, r = np.atleast_2d(a, b, r)
        if discrete:
            gain = np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a)
        else:
            gain = np.linalg.solve(r, adjoint(b) @ x)
        closed = a - b @ gain
        before = adjoint(closed) @ x if discrete else x
        half = 0.0 if d_q is None else 0.5 * d_q
        half = half if d_r is None else half + 0.5 * adjoint(gain) @ d_r @ gain
        half = half if d_a is None else half + before @ d_a
        half = half if d_b is None else half - before @ d_b @ gain
        if discrete:
            return scipy.linalg.solve_discrete_lyapunov(adjoint(closed), half + adjoint(half))
        return _sylvester(adjoint(closed), closed, -half - adjoint(half))

    primitive(solver, tangent)


_declare_riccati(scipy.linalg.solve_discrete_are, discrete=True)
_declare_riccati(scipy.linalg.solve_continuous_are, discrete=False)
