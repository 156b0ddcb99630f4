"""The piecewise polynomials of `scipy.interpolate`.

Built from varied data, or read by typed code, an interpolant is an object of a class of ours.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from scipy import interpolate

from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array, axis_of
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines


def doubles(a: Array) -> Array:
    a = np.asarray(a)
    return np.asarray(a, np.result_type(a, np.float64))


def real_points(x: Array) -> Array:
    supported(not np.iscomplexobj(x), "the points must be real")
    return np.asarray(x, np.float64)


def piece_of(knots: Array, x: Array) -> Array:
    return np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)


def like(v: Array, values: Array) -> Array:
    """`v` with axes appended, to broadcast against `values`."""
    return np.asarray(v)[(...,) + (None,) * (values.ndim - np.ndim(v))]


def placed(values: Array, count: int, axis: int) -> Array:
    """Move the first `count` axes, those of the points, to where the data's axis was."""
    return np.moveaxis(values, list(range(count)), [axis + k for k in range(count)])


class Piecewise(Twinned, of=(interpolate.PPoly,)):
    """Like SciPy's `PPoly`: `c[k, i]` multiplies a power of `x - self.x[i]`, the highest first."""

    def __init__(self, c: Array, x: Array, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        require(nu >= 0, "the order of a derivative may not be negative")
        x, c, first, last = real_points(x), self._derived(nu), self.x[0], self.x[-1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = first + (x - first) % (last - first)
        piece = piece_of(self.x, x) if first < last else piece_of(-self.x, -x)
        y = c[0][piece]
        offset = like(x - self.x[piece], y)
        for k in range(1, len(c)):
            y = y * offset + c[k][piece]
        if len(c) == 1:
            y = np.where(like(np.isnan(x), y), np.nan, y)
        if not extrapolate:
            y = np.where(like((x < min(first, last)) | (x > max(first, last)), y), np.nan, y)
        return placed(np.asarray(y), x.ndim, self.axis)

    def _derived(self, nu: int) -> Array:
        c = self.c
        for _ in range(nu):
            c = c[:-1] * like(np.arange(len(c) - 1, 0, -1), c) if len(c) > 1 else np.zeros_like(c)
        return c

    def derivative(self, nu: int = 1) -> Piecewise:
        if nu < 0:
            return self.antiderivative(-nu)
        return Piecewise(self._derived(nu).copy(), self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> Piecewise:
        if nu <= 0:
            return self.derivative(-nu)
        c = self.c
        for _ in range(nu):
            powers = like(np.arange(len(c), 0, -1), c)
            c = c / powers
            areas = np.sum(c * like(np.diff(self.x), c[0]) ** powers, axis=0)
            starts = np.concatenate((np.zeros_like(areas[:1]), np.cumsum(areas[:-1], axis=0)))
            c = np.concatenate((c, starts[None]))
        return Piecewise(c, self.x, self.extrapolate != "periodic" and self.extrapolate, self.axis)

    def integrate(self, a: Any, b: Any) -> Array:
        total, a, b = self.antiderivative(), float(a), float(b)
        if self.extrapolate != "periodic":
            return total(b) - total(a)
        first, last = self.x[0], self.x[-1]
        turns, rest = np.divmod(np.array([a, b]) - first, last - first)
        within = total(first + rest[1], 0, True) - total(first + rest[0], 0, True)
        return (turns[1] - turns[0]) * total(last) + within


def samples(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    x, y = real_points(x).copy(), doubles(y)
    axis = axis_of(axis, y.ndim)
    if x.shape != (y.shape[axis],) or len(x) < 2 or not np.all(np.diff(x) > 0):
        raise ValueError("x must increase strictly, and have one entry for each of y, two or more")
    require(np.all(np.isfinite(x)) and np.all(np.isfinite(y)), "x and y must be finite")
    return x, np.moveaxis(y, axis, 0), axis


def chords_of(x: Array, y: Array) -> tuple[Array, Array]:
    h = like(np.diff(x), y)
    return h, np.diff(y, axis=0) / h


def _hermite(x: Array, y: Array, slopes: Array, extrapolate: Any, axis: int) -> Piecewise:
    h, chords = chords_of(x, y)
    start, end = slopes[:-1] - chords, slopes[1:] - chords
    c = np.stack(((start + end) / h / h, -(2.0 * start + end) / h, slopes[:-1], y[:-1]))
    return Piecewise(c, x, _setting(extrapolate), axis)


def _setting(extrapolate: Any) -> Any:
    if extrapolate is None:
        return True
    return (
        extrapolate
        if isinstance(extrapolate, str) and extrapolate == "periodic"
        else bool(extrapolate)
    )


@defines(interpolate.PPoly)
def piecewise(c: Array, x: Array, extrapolate: Any = None) -> Piecewise:
    """As in SciPy, arrays of doubles are shared, if they are contiguous."""
    c, x = np.ascontiguousarray(doubles(c)), np.ascontiguousarray(real_points(x))
    require(x.ndim == 1 and c.ndim >= 2 and len(c) > 0, "c needs two axes, and x one")
    require(c.shape[1] == len(x) - 1 > 0, "there must be one more breakpoint than pieces")
    is_strict = np.all(x[1:] > x[:-1]) or np.all(x[1:] < x[:-1])
    supported(is_strict, "the breakpoints must increase or decrease strictly")
    return Piecewise(c, x, _setting(extrapolate), 0)


@defines(interpolate.CubicHermiteSpline)
def cubic_hermite(x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None) -> Any:
    require(np.shape(dydx) == np.shape(y), "y and dydx must have the same shape")
    x, y, axis = samples(x, y, axis)
    return _hermite(x, y, samples(x, dydx, axis)[1], extrapolate, axis)


def _end_condition(kind: Any, h: Array, chords: Array, sign: float) -> tuple[Any, Any, Array]:
    """`(p, q, r)`, where `p * s[0] + q * s[1] = r` and the slopes `s` count from that end."""
    if kind == "not-a-knot":
        if len(h) == 1:
            return 1.0, 0.0, chords[0]
        both = h[0] + h[1]
        return h[1], both, ((h[0] + 2.0 * both) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / both
    order, value = (
        {"clamped": (1, 0.0), "natural": (2, 0.0)}[kind] if isinstance(kind, str) else kind
    )
    require(order in (1, 2), "an end may fix the first derivative or the second")
    require(
        isinstance(kind, str) or np.shape(value) == chords.shape[1:], "an end's value is misshapen"
    )
    if order == 1:
        return 1.0, 0.0, value + 0.0 * chords[0]
    return 2.0, 1.0, 3.0 * chords[0] - sign * 0.5 * h[0] * np.asarray(value)


def _spline_slopes(x: Array, y: Array, first: Any, last: Any) -> Array:
    """The slopes that make the second derivative continuous."""
    h, (gaps, chords) = np.diff(x), chords_of(x, y)
    p0, q0, r0 = _end_condition(first, h, chords, 1.0)
    p1, q1, r1 = _end_condition(last, h[::-1], chords[::-1], -1.0)
    if len(x) == 3 and first == last == "not-a-knot":  # one condition twice: take the parabola
        p0, q0, r0 = 1.0, 1.0, 2.0 * chords[0]
    bands = np.zeros((3, len(x)))
    bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = h[:-1], 2.0 * (h[:-1] + h[1:]), h[1:]
    bands[1, 0], bands[0, 1], bands[1, -1], bands[2, -2] = p0, q0, p1, q1
    inner = 3.0 * (gaps[1:] * chords[:-1] + gaps[:-1] * chords[1:])
    right = np.concatenate(([r0], inner, [r1]))
    return scipy.linalg.solve_banded((1, 1), bands, right.reshape(len(x), -1)).reshape(y.shape)


def _periodic_slopes(x: Array, y: Array) -> Array:
    if not np.allclose(y[0], y[-1], 1e-15, 1e-15):
        raise ValueError("a periodic spline needs the same first and last value")
    h, (gaps, chords) = np.diff(x), chords_of(x, y)
    before, one = np.roll(h, 1), np.eye(len(h))
    matrix = np.diag(2.0 * (before + h)) + h[:, None] * np.roll(one, -1, 1)
    matrix = matrix + before[:, None] * np.roll(one, 1, 1)
    right = 3.0 * (gaps * np.roll(chords, 1, 0) + np.roll(gaps, 1, 0) * chords)
    slopes = np.linalg.solve(matrix, right.reshape(len(h), -1)).reshape(right.shape)
    return np.concatenate((slopes, slopes[:1]))


@defines(interpolate.CubicSpline)
def cubic_spline(
    x: Array, y: Array, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    x, y, axis = samples(x, y, axis)
    if bc_type == "periodic":
        beyond = bc_type if extrapolate is None else extrapolate
        return _hermite(x, y, _periodic_slopes(x, y), beyond, axis)
    first, last = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    return _hermite(x, y, _spline_slopes(x, y, first, last), extrapolate, axis)


def _monotone_end(h: Array, chords: Array) -> Array:
    slope = chords[0] + h[0] * (chords[0] - chords[1]) / (h[0] + h[1])
    steep = (np.sign(chords[0]) != np.sign(chords[1])) & (np.abs(slope) > 3.0 * np.abs(chords[0]))
    slope = np.where(steep, 3.0 * chords[0], slope)
    return np.where(np.sign(slope) == np.sign(chords[0]), slope, 0.0)[None]


@defines(interpolate.PchipInterpolator)
def pchip(x: Array, y: Array, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    x, y, axis = samples(x, y, axis)
    require(not np.iscomplexobj(y), "the values must be real")
    h, chords = chords_of(x, y)
    if len(x) == 2:
        return _hermite(x, y, np.concatenate((chords, chords)), extrapolate, axis)
    before, after = chords[:-1], chords[1:]
    alike = np.sign(before) * np.sign(after) > 0
    before, after = np.where(alike, before, 1.0), np.where(alike, after, 1.0)
    mixed = (2.0 * h[1:] + h[:-1]) / before + (h[1:] + 2.0 * h[:-1]) / after
    inner = np.where(alike, 3.0 * (h[1:] + h[:-1]) / mixed, 0.0)
    slopes = np.concatenate((_monotone_end(h, chords), inner, _monotone_end(h[::-1], chords[::-1])))
    supported(np.all(np.isfinite(slopes)), "the slopes overflow")
    return _hermite(x, y, slopes, extrapolate, axis)


@defines(interpolate.pchip_interpolate)
def pchip_interpolate(xi: Array, yi: Array, x: Array, der: int = 0, axis: int = 0) -> Array:
    return pchip(xi, yi, axis)(x, der)
