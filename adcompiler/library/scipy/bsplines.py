"""B-splines, and the splines of FITPACK."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from adcompiler.library.scipy import private
from adcompiler.library.scipy.interpolate import (
    Piecewise,
    cubic_spline,
    doubles,
    like,
    placed,
    real_points,
    samples,
)
from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array, axis_of, inexact
from adcompiler.rules.limits import recorded_only, require, settled, supported
from adcompiler.rules.registry import defines, primitive


def de_boor(t: Array, c: Array, k: int, x: Array, nu: int = 0) -> Array:
    """Derivative `nu` of a spline, continued past its ends. The axes of `x` come first."""
    supported(nu >= 0, "the order of a derivative may not be negative")
    k = settled(k)
    i = np.clip(np.searchsorted(t, x, "right") - 1, k, len(t) - k - 2)
    supported(t[k] < t[k + 1] and t[-k - 2] < t[-k - 1], "the end intervals may not be empty")
    d = [c[i - k + j] for j in range(k + 1)]
    if nu > k:
        return np.zeros_like(d[0])
    for r in range(1, k + 1):
        d = [
            _blend(d[j], d[j + 1], t[i - k + j + r], t[i + j + 1], x, k - r + 1, r <= nu)
            for j in range(k - r + 1)
        ]
    return d[0] + like(0.0 * x, d[0]) if nu == k else d[0]


def _blend(
    low: Array, high: Array, left: Array, right: Array, x: Array, degree: int, differs: bool
) -> Array:
    width = like(right - left, low)
    if differs:
        return degree * (high - low) / width
    return (like(right - x, low) * low + like(x - left, low) * high) / width


def held(x: Array, low: Any, high: Any) -> Array:
    """`np.clip`, with all of the slope of `x` at either end."""
    return np.where(np.less(x, low), low, np.where(np.greater(x, high), high, x))


class BSplines(Twinned, of=(interpolate.BSpline,)):
    """Stands in for a `BSpline`, and has its attributes."""

    def __init__(self, t: Array, c: Array, k: int, extrapolate: Any, axis: int) -> None:
        self.t, self.c, self.k, self.extrapolate, self.axis = t, c, k, extrapolate, axis

    @property
    def tck(self) -> tuple[Array, Array, int]:
        return self.t, self.c, self.k

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        x, first, last = real_points(x), self.t[self.k], self.t[-self.k - 1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = first + (x - first) % (last - first)
        supported(nu <= self.k or bool(extrapolate), "so high a derivative needs `extrapolate`")
        y = de_boor(self.t, self.c, self.k, x, nu)
        if not extrapolate:
            y = np.where(like((x < first) | (x > last), y), np.nan, y)
        return placed(np.asarray(y), np.ndim(x), self.axis)

    def _padded(self) -> Array:
        """SciPy's calculus wants as many coefficients as knots."""
        supported(len(self.c) <= len(self.t), "there are more coefficients than knots")
        return np.concatenate((self.c, _zeros(len(self.t) - len(self.c), self.c)))

    def derivative(self, nu: int = 1) -> BSplines:
        if nu < 0:
            return self._integrated(-nu, self.extrapolate)
        require(nu <= self.k, "the order of the derivative may not pass the degree")
        t, c = self.t, self._padded()
        for k in range(self.k, self.k - nu, -1):
            gaps = t[k + 1 : -1] - t[1 : -k - 1]
            require(np.all(gaps != 0), "a spline with such repeated knots has no such derivative")
            slopes = (c[1 : -1 - k] - c[: -2 - k]) * k / like(gaps, c)
            t, c = t[1:-1], np.concatenate((slopes, _zeros(k, c)))
        return BSplines(t, c, self.k - nu, self.extrapolate, self.axis)

    def _integrated(self, nu: int, extrapolate: Any) -> BSplines:
        t, c = self.t, self._padded()
        for k in range(self.k, self.k + nu):
            sums = np.cumsum(c[: -k - 1] * like(t[k + 1 :] - t[: -k - 1], c), axis=0) / (k + 1)
            c = np.concatenate((_zeros(1, c), sums, _zeros(k + 2, c) + sums[-1]))
            t = np.concatenate((t[:1], t, t[-1:]))
        return BSplines(t, c, self.k + nu, extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> BSplines:
        supported(nu >= 0, "the order of an antiderivative may not be negative")
        return self._integrated(nu, self.extrapolate != "periodic" and self.extrapolate)

    def integrate(self, a: Any, b: Any) -> Array:
        supported(self.extrapolate != "periodic", "a periodic B-spline cannot be integrated")
        total, first, last = self._integrated(1, True), self.t[self.k], self.t[-self.k - 1]
        a, b = float(a), float(b)
        if not self.extrapolate:
            a, b = float(held(a, first, last)), float(held(b, first, last))
        return total(b) - total(a)


def _zeros(count: int, c: Array) -> Array:
    return np.zeros((count, *c.shape[1:]), c.dtype)


@defines(interpolate.BSpline)
def b_spline(t: Array, c: Array, k: int, extrapolate: Any = True, axis: int = 0) -> BSplines:
    """As in SciPy, arrays of doubles are shared, if they are contiguous."""
    t, axis = np.ascontiguousarray(real_points(t)), axis_of(axis, np.ndim(c))
    c = np.ascontiguousarray(np.moveaxis(doubles(c), axis, 0))
    require(t.ndim == 1 and k >= 0 and len(t) >= 2 * k + 2, "there are too few knots")
    require(
        np.all(np.isfinite(t)) and np.all(t[1:] >= t[:-1]), "the knots must be finite, in order"
    )
    require(len(c) >= len(t) - k - 1 and t[k] < t[-k - 1], "the knots do not suit the coefficients")
    return BSplines(
        t, c, k, extrapolate if isinstance(extrapolate, str) else bool(extrapolate), axis
    )


class Curve(Twinned, of=(interpolate.BSpline,)):
    """Stands in for a `BSpline` that we hold in another basis, so its coefficients are hidden."""

    def __init__(self, pieces: Piecewise) -> None:
        self._pieces = pieces

    def __call__(self, x: Array, nu: int = 0, extrapolate: Any = None) -> Array:
        return self._pieces(x, nu, extrapolate)

    def derivative(self, nu: int = 1) -> Curve:
        require(nu < len(self._pieces.c), "the order of the derivative may not pass the degree")
        return Curve(self._pieces.derivative(nu))

    def antiderivative(self, nu: int = 1) -> Curve:
        supported(nu >= 0, "the order of an antiderivative may not be negative")
        supported(self._pieces.extrapolate is True, "a periodic spline has no antiderivative")
        return Curve(self._pieces.antiderivative(nu))

    def integrate(self, a: Any, b: Any) -> Array:
        return self._pieces.integrate(a, b)


def through(x: Array, y: Array, k: int) -> tuple[Array, Array]:
    """The knots and coefficients of the spline through the data, with not-a-knot ends."""
    require(0 < k < len(x), "there are too few points for this degree")
    inner = x if k % 2 == 1 else 0.5 * (x[1:] + x[:-1])
    inner = inner[(k + 1) // 2 : len(inner) - (k + 1) // 2]
    t = np.concatenate((np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])))
    matrix = de_boor(t, np.eye(len(x)), k, x)
    return t, np.linalg.solve(matrix, np.reshape(y, (len(y), -1))).reshape(y.shape)


@defines(interpolate.make_interp_spline)
def interpolating_spline(
    x: Array, y: Array, k: int = 3, *, bc_type: Any = None, axis: int = 0
) -> Any:
    supported(k > 0, "a spline through varied data needs a positive degree")
    supported(len(x) > k or bc_type is not None, "there are too few points for this degree")
    if k == 3 and (bc_type is None or isinstance(bc_type, str)):
        ends = "not-a-knot" if bc_type is None else bc_type
        supported(len(x) > 3 or ends != "not-a-knot", "there are too few points for this degree")
        return Curve(cubic_spline(x, y, axis, ends))
    supported(bc_type is None, "a spline through varied data takes only named ends, if it is cubic")
    x, y, axis = samples(x, y, axis)
    if k == 1:  # SciPy shares `y`, if it can
        return BSplines(np.concatenate((x[:1], x, x[-1:])), np.ascontiguousarray(y), 1, True, axis)
    t, c = through(x, y, k)
    return BSplines(t, c, k, True, axis)


class Fitpack(Twinned, of=(interpolate.UnivariateSpline,)):
    """Stands in for a `UnivariateSpline`, around a `Curve` or `BSplines` of degree `k`."""

    def __init__(self, curve: Any, k: int, ends: tuple[Any, Any], ext: Any) -> None:
        self._curve, self._k, self._ends, self._ext = curve, k, ends, ext

    def __call__(self, x: Array, nu: int = 0, ext: Any = None) -> Array:
        require(0 <= nu <= self._k, "the order of the derivative may not pass the degree")
        x, (first, last), ext = real_points(x), self._ends, self._ext if ext is None else ext
        if ext in (0, "extrapolate"):
            return self._curve(x, nu)
        outside = (x < first) | (x > last)
        if ext in (3, "const") and nu == 0:
            return self._curve(held(x, first, last))
        supported(ext in (1, "zeros", 2, "raise"), "this `ext` is not supported for a derivative")
        require(ext in (1, "zeros") or not np.any(outside), "x is out of bounds")
        return np.where(outside, 0.0, self._curve(x, nu))

    def derivative(self, n: int = 1) -> Fitpack:
        supported(n >= 0, "the order of a derivative may not be negative")
        ext = 1 if self._ext in (3, "const") else self._ext
        return Fitpack(self._curve.derivative(n), self._k - n, self._ends, ext)

    def antiderivative(self, n: int = 1) -> Fitpack:
        supported(self._k + n <= 5, "FITPACK has no splines of such a degree")
        return Fitpack(self._curve.antiderivative(n), self._k + n, self._ends, self._ext)

    def integral(self, a: Any, b: Any) -> Array:
        """FITPACK takes the spline to be zero beyond the data."""
        first, last = self._ends
        return float(self._curve.integrate(held(a, first, last)[()], held(b, first, last)[()]))


def _for_fitpack(x: Array, y: Array, k: int) -> tuple[Array, Array]:
    supported(np.ndim(y) == 1 and 1 <= k <= 5, "FITPACK takes one curve, of degree 1 to 5")
    supported(np.all(np.isfinite(x)) and np.all(np.isfinite(y)), "x and y must be finite")
    return real_points(x), real_points(y).copy()


@defines(interpolate.InterpolatedUnivariateSpline)
def fitpack_spline(x: Array, y: Array, *, k: int = 3, ext: Any = 0) -> Fitpack:
    require(ext in (0, 1, 2, 3, "extrapolate", "zeros", "raise", "const"), "`ext` is unknown")
    x, y = _for_fitpack(x, y, k)
    return Fitpack(interpolating_spline(x, y, k), k, (x[0], x[-1]), ext)


@defines(interpolate.UnivariateSpline)
def smoothing_spline(x: Array, y: Array, *, k: int = 3, s: Any = None, ext: Any = 0) -> Fitpack:
    supported(s is not None and s == 0, "a spline through varied data needs s=0")
    return fitpack_spline(x, y, k=k, ext=ext)


@defines(interpolate.splev)
def splev(x: Array, tck: Any, der: int = 0, ext: int = 0) -> Array:
    supported(np.size(x) > 0, "there must be a point")
    if not isinstance(tck, (tuple, list)):
        recorded_only()
        supported(ext == 0, "`ext` is supported only with a tuple")
        return tck(x, der, True)
    t, c, k = tck
    supported(np.ndim(c) == 1 and k <= 5, "`splev` is supported for one curve, of degree 5 at most")
    supported(
        np.all(np.diff(real_points(t)) >= 0) and np.all(np.isfinite(t)),
        "the knots must be in order",
    )
    supported(len(c) >= len(t) - k - 1 and t[0] < t[-1], "the knots do not suit the coefficients")
    spline = b_spline(t, real_points(c), k)
    return Fitpack(spline, k, (spline.t[k], spline.t[-k - 1]), ext)(x, der)


@defines(interpolate.splrep)
def splrep(x: Array, y: Array, *, k: int = 3, s: Any = None) -> tuple[Array, Array, int]:
    supported(s is None or s == 0, "a smoothing spline through varied data is not supported")
    x, y, _ = samples(*_for_fitpack(x, y, k), 0)
    t, c = through(x, y, k)
    return t, np.append(c, np.zeros(k + 1)), k


_SPLINES = interpolate.PPoly, interpolate.BPoly, interpolate.BSpline, interpolate.UnivariateSpline


def evaluated(x: Array, spline: Any, nu: int) -> Array:
    """Derivative `nu` of one of SciPy's own splines, past any subclass's `__call__`."""
    base = next(cls for cls in _SPLINES if isinstance(spline, cls))
    if base is not interpolate.UnivariateSpline:
        return base.__call__(spline, x, nu)
    t, _, k = private.fitpack_parts(spline)
    is_flat = (nu > k) | ((spline.ext == 3 and nu > 0) & ((x < t[k]) | (x > t[-k - 1])))
    return np.where(is_flat, 0.0, base.__call__(spline, x, min(nu, k)))


def _evaluated_tangent(tangents: Any, out: Array, x: Array, spline: Any, nu: int) -> Array:
    after = out.ndim - x.ndim - getattr(spline, "axis", 0)
    return evaluated(x, spline, nu + 1) * np.reshape(tangents[0], x.shape + (1,) * after)


primitive(evaluated, _evaluated_tangent)


@defines(*{cls.__call__ for cls in _SPLINES})
def _spline_at(self: Any, x: Array, nu: int = 0) -> Array:
    recorded_only()
    return evaluated(inexact(x), self, nu)


def _on_axis(knots: Array, k: int, x: Array, nu: int) -> Array:
    """The basis of one axis of a surface, which is flat beyond its knots."""
    return de_boor(knots, np.eye(len(knots) - k - 1), k, held(x, knots[0], knots[-1]), nu)


@defines(interpolate.BivariateSpline.__call__)
def _surface_at(
    self: Any, x: Array, y: Array, dx: int = 0, dy: int = 0, grid: bool = True
) -> Array:
    recorded_only()
    (tx, ty, c), (kx, ky) = self.tck, self.degrees
    across, down = _on_axis(tx, kx, x, dx), _on_axis(ty, ky, y, dy)
    strips = across @ np.reshape(c, (across.shape[-1], -1))
    if grid:
        return np.atleast_2d(strips) @ np.atleast_2d(down).T
    return np.asarray(np.sum(strips * down, axis=-1))


defines(interpolate.BivariateSpline.ev)(
    lambda self, xi, yi, dx=0, dy=0: self(xi, yi, dx=dx, dy=dy, grid=False)
)
