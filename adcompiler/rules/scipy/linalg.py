"""Rules for structured solves, the LU factors and functions of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from adcompiler.rules.axes import Array, adjoint, conjugated, padded, transposed
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.limits import is_varied, rarely, recorded_only, supported
from adcompiler.rules.linalg import substitute
from adcompiler.rules.registry import primitive

_NO_ROOT = (
    "the matrix is singular, where its square root has an infinite slope: add a small multiple "
    "of the identity, or work with the eigenvalues that are not zero"
)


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


def _has_smooth_log(a: Array) -> np.bool_:
    """Whether no eigenvalue is zero, or so near the cut that rounding picks its side."""
    values = np.linalg.eigvals(a)
    is_on_cut = np.abs(values.imag) <= -np.sqrt(np.finfo(values.real.dtype).eps) * values.real
    return np.all(np.linalg.matrix_rank(a) == a.shape[-1]) & ~np.any(is_on_cut)


def _rank(a: Array) -> Array:
    """Whatever the units of its rows and columns."""
    a = np.where(np.isfinite(a), a, np.eye(a.shape[-1]))
    for axis in -1, -2:
        size = np.max(np.abs(a), axis, keepdims=True)
        a = a / np.where(size > 0, size, 1.0)
    return np.linalg.matrix_rank(a)


def _is_singular(a: Array) -> np.bool_:
    return np.all(np.isfinite(a)) & np.any(_rank(a) < a.shape[-1])


def _null_projector(a: Array) -> Array:
    """Onto the null space, along the range."""
    u, _, vh = np.linalg.svd(a)
    is_null = np.arange(a.shape[-1]) >= np.asarray(_rank(a))[..., None, None]
    right, left = adjoint(vh) * is_null, adjoint(u * is_null)
    overlap = left @ right + np.eye(a.shape[-1]) * ~is_null
    supported(np.all(np.linalg.svdvals(overlap) > 1e-8), _NO_ROOT)
    return right @ np.linalg.solve(overlap, left)


def _along_singular_root(a: Array, direction: Array) -> Array:
    """The slope is finite in the directions that leave the zero eigenvalues zero."""
    recorded_only()
    supported(not is_varied(a), _NO_ROOT)
    null = _null_projector(a)
    rest, size = np.eye(a.shape[-1]) - null, np.max(np.abs(direction))
    least = np.sqrt(np.finfo(a.dtype).eps) * size
    supported(not np.max(np.abs(null @ direction @ null)) > least, _NO_ROOT)
    regular = a + (np.max(np.abs(a)) or 1.0) * null
    inverse = np.linalg.inv(scipy.linalg.sqrtm(regular))
    across = inverse @ rest @ direction @ null + null @ direction @ rest @ inverse
    return _along(scipy.linalg.sqrtm, regular, rest @ direction @ rest) + across


def _slope(function: Any, a: Array, direction: Array) -> Array:
    if function is scipy.linalg.sqrtm and rarely(unseen(_is_singular, constant(a))):
        return _along_singular_root(a, direction)
    return _along(function, a, direction)


def _along(function: Any, a: Array, direction: Array) -> Array:
    """The derivative of a function of a matrix is a block of its value at a larger matrix."""
    if function is scipy.linalg.sqrtm and np.iscomplexobj(direction) and not np.iscomplexobj(a):
        # In complex arithmetic, rounding would move a negative eigenvalue across the cut.
        return _along(function, a, direction.real) + 1j * _along(function, a, direction.imag)
    n, unit = a.shape[-1], constant(np.max(np.abs(a)))
    if function is scipy.linalg.logm:
        is_smooth = unseen(_has_smooth_log, constant(a))
        supported(is_smooth, "`logm` needs a regular matrix with no negative eigenvalue")
    else:
        unit = unit + 1.0
    # SciPy raises on NaN, and may never return from an infinite entry.
    is_finite = np.all(np.isfinite(direction), axis=(-2, -1), keepdims=True)
    direction = np.where(is_finite, direction, 0.0)
    size = constant(np.max(np.abs(direction))) / unit
    size = size if 0 < size < np.inf else 1.0  # a large block would cost the function digits
    upper = np.concatenate((a, direction / size), axis=-1)
    lower = np.concatenate((np.zeros_like(a), a), axis=-1)
    block = function(np.concatenate((upper, lower), axis=-2))[..., :n, n:]
    return np.where(is_finite, size * block, np.nan)


def _declare_matrix_function(function: Any) -> None:
    def tangent(tangents: Any, out: Array, a: Array) -> Array:
        d_out = _slope(function, np.atleast_2d(a), np.atleast_2d(tangents[0]))
        return d_out if np.iscomplexobj(out) else np.real(d_out)

    def pullback(d_out: Array, out: Array, a: Array) -> Any:
        d_a = conjugated(_slope(function, transposed(np.atleast_2d(a)), conjugated(d_out)))
        d_a = d_a if np.ndim(a) > 1 else d_a.reshape(np.shape(a))[()]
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


def _is_regular(a: Array) -> np.bool_:
    return np.all(np.linalg.slogdet(a).sign != 0)


def _is_stable(closed: Array, discrete: bool) -> np.bool_:
    """At the edge of stability two solutions meet, so neither has a derivative."""
    poles = np.linalg.eigvals(closed)
    margins = 1.0 - np.abs(poles) if discrete else -poles.real
    return np.all(margins > 1e-12 * np.max(np.abs(poles), axis=-1, keepdims=True))


def _declare_riccati(solver: Any, discrete: bool) -> None:
    def tangent(tangents: Any, x: Array, a: Array, b: Array, q: Array, r: Array) -> Array:
        """The gain is optimal, so its own change does not count."""
        d_a, d_b, d_q, d_r = (None if d is None else np.atleast_2d(d) for d in padded(tangents, 4))
        a, b, r = np.atleast_2d(a, b, r)
        supported(x.ndim == 2 or not discrete, "the discrete equations must come one at a time")
        cost = r + adjoint(b) @ x @ b if discrete else r
        supported(unseen(_is_regular, constant(cost)), "the optimal gain must be unique")
        gain = np.linalg.solve(cost, adjoint(b) @ x @ a if discrete else adjoint(b) @ x)
        closed = a - b @ gain
        supported(unseen(_is_stable, constant(closed), discrete), "the closed loop must be stable")
        before = adjoint(closed) @ x if discrete else x
        half = 0.0 if d_q is None else 0.5 * d_q
        half = half if d_r is None else half + 0.5 * adjoint(gain) @ d_r @ gain
        half = half if d_a is None else half + before @ d_a
        half = half if d_b is None else half - before @ d_b @ gain
        if not discrete:
            return _sylvester(adjoint(closed), closed, -half - adjoint(half))
        is_finite = np.all(np.isfinite(half))  # SciPy raises otherwise
        source = np.where(is_finite, half + adjoint(half), 0.0)
        d_x = scipy.linalg.solve_discrete_lyapunov(adjoint(closed), source)
        return np.where(is_finite, d_x, np.nan)

    primitive(solver, tangent)


_declare_riccati(scipy.linalg.solve_discrete_are, discrete=True)
_declare_riccati(scipy.linalg.solve_continuous_are, discrete=False)
