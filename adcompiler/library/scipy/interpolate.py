"""Interpolants of `scipy.interpolate`.

Built from varied data, one is replaced by an object of a class here. Built from constants, it is
SciPy's own, and only its evaluation at varied points is defined.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
from scipy import interpolate

from adcompiler.library.stand_ins import StandIn
from adcompiler.rules.axes import Array, axis_of, inexact
from adcompiler.rules.elementwise import unseen
from adcompiler.rules.registry import defines, primitive
from adcompiler.runtime.errors import UnsupportedError


def _piece_of(knots: Array, x: Array) -> Array:
    return np.clip(np.searchsorted(knots, x, "right") - 1, 0, len(knots) - 2)


def _like(v: Array, values: Array) -> Array:
    """`v` with axes appended, to broadcast against `values`."""
    return np.asarray(v)[(...,) + (None,) * (values.ndim - np.ndim(v))]


def _placed(values: Array, count: int, axis: int) -> Array:
    """Move the first `count` axes, those of the points, to where the data's axis was."""
    return np.moveaxis(values, list(range(count)), [axis + k for k in range(count)])


class Piecewise(StandIn):
    """Like SciPy's `PPoly`: `c[k, i]` multiplies a power of `x - self.x[i]`, the highest first."""

    def __init__(self, c: Array, x: Array, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        x, c = np.asarray(x), self.derivative(nu).c
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = self.x[0] + (x - self.x[0]) % (self.x[-1] - self.x[0])
        piece = _piece_of(self.x, x)
        y = c[0][piece]
        offset = _like(x - self.x[piece], y)
        for k in range(1, len(c)):
            y = y * offset + c[k][piece]
        if not extrapolate:
            y = np.where(_like((x < self.x[0]) | (x > self.x[-1]), y), np.nan, y)
        return _placed(np.asarray(y), x.ndim, self.axis)

    def derivative(self, nu: int = 1) -> Piecewise:
        if nu < 0:
            return self.antiderivative(-nu)
        c = self.c
        for _ in range(nu):
            c = c[:-1] * _like(np.arange(len(c) - 1, 0, -1), c) if len(c) > 1 else 0.0 * c
        return Piecewise(c, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> Piecewise:
        c = self.c
        for _ in range(nu):
            powers = _like(np.arange(len(c), 0, -1), c)
            c = c / powers
            areas = np.sum(c * _like(np.diff(self.x), c[0]) ** powers, axis=0)
            c = np.concatenate((c, (np.cumsum(areas, axis=0) - areas)[None]))
        return Piecewise(c, self.x, self.extrapolate != "periodic" and self.extrapolate, self.axis)

    def integrate(self, a: Any, b: Any) -> Array:
        total = self.antiderivative()
        if self.extrapolate != "periodic":
            return total(b) - total(a)
        first, last = self.x[0], self.x[-1]
        turns, rest = np.divmod(np.array([a, b]) - first, last - first)
        within = total(first + rest[1], 0, True) - total(first + rest[0], 0, True)
        return (turns[1] - turns[0]) * total(last) + within


def _samples(x: Array, y: Array, axis: int) -> tuple[Array, Array, int]:
    x, y = np.array(x, dtype=np.float64), inexact(y)
    axis = axis_of(axis, y.ndim)
    if x.shape != (y.shape[axis],) or len(x) < 2 or not np.all(np.diff(x) > 0):
        raise ValueError("x must increase strictly, and have one entry for each of y, two or more")
    return x, np.moveaxis(y, axis, 0), axis


def _chords(x: Array, y: Array) -> tuple[Array, Array]:
    h = _like(np.diff(x), y)
    return h, np.diff(y, axis=0) / h


def _hermite(x: Array, y: Array, slopes: Array, extrapolate: Any, axis: int) -> Piecewise:
    h, chords = _chords(x, y)
    start, end = slopes[:-1] - chords, slopes[1:] - chords
    c = np.stack(((start + end) / h**2, -(2.0 * start + end) / h, slopes[:-1], y[:-1]))
    return Piecewise(c, x, True if extrapolate is None else extrapolate, axis)


@defines(interpolate.CubicHermiteSpline)
def cubic_hermite(x: Array, y: Array, dydx: Array, axis: int = 0, extrapolate: Any = None) -> Any:
    x, y, axis = _samples(x, y, axis)
    return _hermite(x, y, np.moveaxis(dydx, axis, 0), extrapolate, axis)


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
    if order == 1:
        return 1.0, 0.0, value + 0.0 * chords[0]
    return 2.0, 1.0, 3.0 * chords[0] - sign * 0.5 * h[0] * np.asarray(value)


def _spline_slopes(x: Array, y: Array, first: Any, last: Any) -> Array:
    """The slopes that make the second derivative continuous."""
    h, (gaps, chords) = np.diff(x), _chords(x, y)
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
    h, (gaps, chords) = np.diff(x), _chords(x, y)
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
    x, y, axis = _samples(x, y, axis)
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
    x, y, axis = _samples(x, y, axis)
    h, chords = _chords(x, y)
    if len(x) == 2:
        return _hermite(x, y, np.concatenate((chords, chords)), extrapolate, axis)
    before, after = chords[:-1], chords[1:]
    alike = np.sign(before) * np.sign(after) > 0
    mixed = (2.0 * h[1:] + h[:-1]) * after + (h[1:] + 2.0 * h[:-1]) * before
    inner = np.where(
        alike, 3.0 * (h[1:] + h[:-1]) * before * after / np.where(alike, mixed, 1.0), 0.0
    )
    slopes = np.concatenate((_monotone_end(h, chords), inner, _monotone_end(h[::-1], chords[::-1])))
    return _hermite(x, y, slopes, extrapolate, axis)


@defines(interpolate.pchip_interpolate)
def pchip_interpolate(xi: Array, yi: Array, x: Array, der: int = 0, axis: int = 0) -> Array:
    return pchip(xi, yi, axis)(x, der)


@defines(interpolate.make_interp_spline)
def interpolating_spline(
    x: Array, y: Array, k: int = 3, *, bc_type: Any = None, axis: int = 0
) -> Any:
    if k == 3 and (bc_type is None or isinstance(bc_type, str)):
        return Curve(cubic_spline(x, y, axis, "not-a-knot" if bc_type is None else bc_type))
    if bc_type is not None:
        raise UnsupportedError("a spline through varied data takes only named ends, if it is cubic")
    x, y, axis = _samples(x, y, axis)
    if k == 1:
        return Curve(Piecewise(np.stack((_chords(x, y)[1], y[:-1])), x, True, axis))
    knots = unseen(interpolate.make_interp_spline, x, y, k).t
    return Expansion(_basis(knots, k, True), _collocated(x, y, knots, k), axis)


def _basis(knots: Array, k: int, extrapolate: Any) -> Any:
    """All B-splines on constant knots, as one of SciPy's own with a value for each."""
    count = len(knots) - k - 1
    return interpolate.BSpline.construct_fast(inexact(knots), np.eye(count), k, extrapolate)


def _collocated(x: Array, y: Array, knots: Array, k: int) -> Array:
    """The coefficients of the spline through the data, which are linear in `y`.

    The knots follow `x` unseen, so `x` goes through a call that refuses it if it is varied.
    """
    matrix = interpolate.BSpline.design_matrix(x, knots, k).toarray()
    return np.linalg.solve(matrix, np.reshape(y, (len(y), -1))).reshape(np.shape(y))


class Expansion(StandIn):
    """A spline with constant knots and varied coefficients."""

    def __init__(self, basis: Any, c: Array, axis: int) -> None:
        self.basis, self.c, self.axis = basis, c, axis

    def __call__(self, x: Array, nu: int = 0) -> Array:
        return _placed(np.tensordot(self.basis(x, nu), self.c, 1), np.ndim(x), self.axis)

    def derivative(self, nu: int = 1) -> Expansion:
        return Expansion(self.basis.derivative(nu), self.c, self.axis)


class Curve(StandIn):
    """A spline that SciPy would hold in another basis, so that its coefficients are hidden."""

    def __init__(self, pieces: Piecewise) -> None:
        self._pieces = pieces

    def __call__(self, x: Array, nu: int = 0) -> Array:
        return self._pieces(x, nu)

    def derivative(self, nu: int = 1) -> Curve:
        return Curve(self._pieces.derivative(nu))

    def integrate(self, a: Any, b: Any) -> Array:
        return self._pieces.integrate(a, b)

    def integral(self, a: Any, b: Any) -> Array:
        """FITPACK's, which takes the spline to be zero beyond the data."""
        knots = self._pieces.x
        return self.integrate(_held(a, knots[0], knots[-1]), _held(b, knots[0], knots[-1]))


def _held(x: Array, low: Any, high: Any) -> Array:
    """`np.clip`, with all of the slope of `x` at either end."""
    return np.where(np.less(x, low), low, np.where(np.greater(x, high), high, x))


defines(interpolate.InterpolatedUnivariateSpline)(
    lambda x, y, *, k=3: interpolating_spline(x, y, k)
)


DEGREES = {"linear": 1, "slinear": 1, "quadratic": 2, "cubic": 3}


class Interp1d(StandIn):
    """Stands in for an `interp1d` whose data is varied."""

    def __init__(self, x: Array, y: Array, kind: Any, axis: int, strict: bool, fill: Any) -> None:
        order = np.argsort(x, kind="stable")
        self.x, self.y = np.asarray(x)[order], np.take(inexact(y), order, axis)
        self.kind, self.axis, self.strict, self.fill = (
            kind,
            axis_of(axis, self.y.ndim),
            strict,
            fill,
        )
        # As in SciPy, the simplest case is `np.interp`, which allows a step at a repeated `x`.
        self.is_simple = kind == "linear" and self.y.ndim == 1 and not isinstance(fill, str)
        degree = DEGREES.get(kind, kind)
        if isinstance(degree, int) and degree > 0:
            if not self.is_simple:
                if np.any(np.diff(self.x) == 0):
                    raise UnsupportedError("this `interp1d` needs an `x` with no repeats")
                self.curve = interpolating_spline(self.x, self.y, degree, axis=axis)
        elif kind not in ("nearest", "previous", "next", "zero", 0):
            raise UnsupportedError(f"`interp1d` does not support kind={kind!r}")

    def within(self, x: Array) -> Array:
        if self.is_simple:
            return np.interp(x, self.x, self.y)
        if self.kind == "nearest":
            chosen = np.searchsorted(0.5 * (self.x[1:] + self.x[:-1]), x)
        elif self.kind in ("previous", "zero", 0):
            chosen = np.searchsorted(self.x[1:], x, "right")
        elif self.kind == "next":
            chosen = np.searchsorted(self.x[:-1], x)
        else:
            return self.curve(x)
        return np.take(self.y, chosen, self.axis)

    def __call__(self, x: Array) -> Array:
        x = np.asarray(x)
        y, below, above = self.within(x), x < self.x[0], x > self.x[-1]
        if self.strict and np.any(below | above):
            raise ValueError("a value in x_new is outside the interpolation range")
        fill = self.fill
        if isinstance(fill, str):
            below, above = below & (self.kind == "previous"), above & (self.kind == "next")
            fill = np.nan
        low, high = fill if isinstance(fill, tuple) else (fill, fill)
        if np.size(low) > 1 or np.size(high) > 1:
            raise UnsupportedError("each fill value of `interp1d` must be a single number")
        shape = x.shape + (1,) * (self.y.ndim - 1 - self.axis)
        return np.where(np.reshape(below, shape), low, np.where(np.reshape(above, shape), high, y))


@defines(interpolate.interp1d)
def interp1d(
    x: Array,
    y: Array,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Interp1d:
    strict = not isinstance(fill_value, str) if bounds_error is None else bounds_error
    return Interp1d(x, y, kind, axis, strict, fill_value)


@defines(interpolate.interp1d.__call__)
def _interp1d_at(self: Any, x: Array) -> Array:
    if not isinstance(self, interpolate.interp1d):  # polynomial interpolants share this method
        raise UnsupportedError(f"`{type(self).__name__}` is not supported")
    kind = self._spline.k if self._kind == "spline" else self._kind
    return Interp1d(self.x, self.y, kind, self.axis, self.bounds_error, self.fill_value)(x)


def evaluated(x: Array, spline: Any, nu: int) -> Array:
    """Derivative `nu` of one of SciPy's own splines."""
    if isinstance(spline, interpolate.UnivariateSpline):
        if spline.ext == 3 and np.any((x < spline.get_knots()[0]) | (x > spline.get_knots()[-1])):
            raise UnsupportedError("a spline with ext=3 is supported only between its knots")
        return spline(x, nu) if nu <= spline._eval_args[2] else np.zeros(x.shape)
    return spline(x, nu)


def _evaluated_tangent(tangents: Any, out: Array, x: Array, spline: Any, nu: int) -> Array:
    after = out.ndim - x.ndim - getattr(spline, "axis", 0)
    return evaluated(x, spline, nu + 1) * np.reshape(tangents[0], x.shape + (1,) * after)


primitive(evaluated, _evaluated_tangent)


@defines(
    interpolate.PPoly.__call__, interpolate.BSpline.__call__, interpolate.UnivariateSpline.__call__
)
def _spline_at(self: Any, x: Array, nu: int = 0) -> Array:
    return evaluated(inexact(x), self, nu)


@defines(interpolate.splev)
def splev(x: Array, tck: Any, der: int = 0) -> Array:
    return (tck if callable(tck) else interpolate.BSpline(*tck))(x, der)


@defines(interpolate.splrep)
def splrep(x: Array, y: Array, *, k: int = 3, s: Any = None) -> tuple[Array, Array, int]:
    if s:
        raise UnsupportedError("a smoothing spline through varied data is not supported")
    knots = unseen(interpolate.splrep, x, y, k=k)[0]
    return knots, np.append(_collocated(x, y, knots, k), np.zeros(k + 1)), k


@defines(interpolate.BSpline)
def b_spline(t: Array, c: Array, k: int, extrapolate: Any = True) -> Any:
    return Expansion(_basis(t, k, extrapolate), np.array(c)[: len(t) - k - 1], 0)


def _on_axis(knots: Array, k: int, x: Array, nu: int) -> Array:
    """The basis of one axis of a surface, which is flat beyond its knots."""
    return _basis(knots, k, True)(_held(x, knots[0], knots[-1]), nu)


@defines(interpolate.BivariateSpline.__call__)
def _surface_at(
    self: Any, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True
) -> Array:
    (tx, ty, c), (kx, ky) = self.tck, self.degrees
    across, down = _on_axis(tx, kx, x, dx), _on_axis(ty, ky, y, dy)
    strips = across @ np.reshape(c, (across.shape[-1], -1))
    if grid:
        return np.atleast_2d(strips) @ np.atleast_2d(down).T
    return np.asarray(np.sum(strips * down, axis=-1))


defines(interpolate.BivariateSpline.ev)(
    lambda self, xi, yi, dx=0, dy=0: _surface_at(self, xi, yi, dx, dy, False)
)


@defines(interpolate.interpn)
def interpn(
    points: Any,
    values: Array,
    xi: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Array:
    if method != "linear":
        raise UnsupportedError("interpolation on a grid is supported only with method='linear'")
    n, values = len(points), np.asarray(values)
    at = np.stack(np.broadcast_arrays(*xi), axis=-1) if isinstance(xi, tuple) else np.asarray(xi)
    at = at.reshape(-1, n) if at.ndim == 1 and not isinstance(xi, tuple) else at
    cells, shares, outside = [], [], np.zeros(at.shape[:-1], np.bool_)
    for k in range(n):
        grid, x = np.asarray(points[k]), at[..., k]
        if grid[0] > grid[-1]:
            grid, x = -grid, np.asarray(-x)
        cells.append(_piece_of(grid, x))
        shares.append((x - grid[cells[k]]) / np.diff(grid)[cells[k]])
        outside = np.asarray(outside | (x < grid[0]) | (x > grid[-1]))
    if bounds_error and np.any(outside):
        raise ValueError("one of the requested xi is out of bounds")
    total = 0.0
    for corner in range(2**n):
        term = np.asarray(values[tuple(cells[k] + (corner >> k & 1) for k in range(n))])
        for k in range(n):
            term = np.asarray(term * _like(shares[k] if corner >> k & 1 else 1.0 - shares[k], term))
        total = total + term
    result = np.asarray(total)
    return result if fill_value is None else np.where(_like(outside, result), fill_value, result)


@defines(interpolate.RegularGridInterpolator)
def grid_interpolator(
    points: Any,
    values: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    return lambda xi: interpn(points, values, xi, method, bounds_error, fill_value)


@defines(interpolate.RegularGridInterpolator.__call__)
def _grid_at(self: Any, xi: Array) -> Array:
    return interpn(self.grid, self.values, xi, self.method, self.bounds_error, self.fill_value)
