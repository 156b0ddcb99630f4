"""The integrals of `scipy.integrate` over given samples."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.library.calculus import trapezia, trapezoid, widths
from adcompiler.rules.axes import Array, axis_of, inexact, with_length
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines


@defines(integrate.trapezoid)
def _trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    supported(x is None or not np.iscomplexobj(x), "x must be real")
    return trapezoid(y, x, dx, axis)


def _lines(y: Array, x: Array, dx: Any, axis: int) -> tuple[Array, Array]:
    """The samples and the gaps between them, both along the last axis."""
    y = inexact(y)
    axis = axis_of(axis, y.ndim)
    require(y.shape[axis] > 0, "there must be a sample")
    supported(
        not np.iscomplexobj(x) if x is not None else np.ndim(dx) == 0,
        "the spacing must be real, or one number",
    )
    if x is not None:
        require(np.ndim(x) in (1, y.ndim), "x must be a vector, or shaped like y")
        require(np.shape(x)[axis if np.ndim(x) > 1 else 0] == y.shape[axis], "x does not match y")
    gaps = np.asarray(widths(x, dx, axis, y.ndim), np.result_type(y, np.float32))
    gaps = np.full(with_length(y.shape, axis, y.shape[axis] - 1), gaps)
    return np.moveaxis(y, axis, -1), np.moveaxis(gaps, axis, -1)


@defines(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    _lines(y, x, dx, axis)
    sums = np.cumsum(trapezia(y, x, dx, axis), axis)
    if initial is None:
        return sums
    require(initial == 0, "`initial` must be None or 0")
    return np.pad(sums, [(int(k == axis_of(axis, sums.ndim)), 0) for k in range(sums.ndim)])


def _over(top: Array, bottom: Array) -> Array:
    """SciPy's quotient, which is zero where a point is repeated."""
    return np.where(bottom == 0, 0.0, top / np.where(bottom == 0, 1.0, bottom))


@defines(integrate.simpson)
def simpson(y: Array, x: Array = None, *, dx: Any = 1.0, axis: int = -1) -> Array:
    wide = np.result_type(np.asarray(y), 1.0 if x is None else np.float64)
    y, h = _lines(np.array(y, wide), None if x is None else inexact(x), dx, axis)
    n = y.shape[-1]
    if n == 2:
        return 0.5 * h[..., 0] * (y[..., 0] + y[..., 1])
    end = n - 2 + n % 2  # of the pairs of gaps, each under one parabola
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    terms = y[..., 0:end:2] * (2.0 - _over(b, a)) + y[..., 2 : end + 1 : 2] * (2.0 - _over(a, b))
    terms = terms + y[..., 1:end:2] * (a + b) * _over(a + b, a * b)
    total = np.sum((a + b) / 6.0 * terms, axis=-1)
    if n % 2 == 0:  # the last gap lies under the parabola through the last three points
        a, b = h[..., -2], h[..., -1]
        last = y[..., -1] * _over(b * (2.0 * b + 3.0 * a), a + b)
        last = last + y[..., -2] * _over(b * (b + 3.0 * a), a)
        total = total + (last - y[..., -3] * _over(b**3, a * (a + b))) / 6.0
    return total


@defines(integrate.cumulative_simpson)
def cumulative_simpson(
    y: Array, *, x: Array = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    """Each gap shares a parabola with its partner. A last one with none borrows the one before."""
    supported(x is None or np.ndim(x) == 1 or np.shape(x) == np.shape(y), "x does not match y")
    wide = np.result_type(np.asarray(y), np.float64)
    y, h = _lines(np.array(y, wide), None if x is None else inexact(x), dx, axis)
    areas, count = 0.5 * h * (y[..., 1:] + y[..., :-1]), h.shape[-1]
    if count >= 2:
        require(x is None or not np.any(h <= 0), "x must increase strictly")
        first = np.minimum(np.arange(count) // 2 * 2, count - 2)
        turns, spans = np.diff(_over(np.diff(y), h)), h[..., :-1] + h[..., 1:]
        areas = areas - turns[..., first] * h * _over(h, spans[..., first]) * h / 6.0
    sums = np.cumsum(areas, -1)
    if initial is None:
        return np.moveaxis(sums, -1, axis)
    zero = np.zeros_like(y[..., :1])
    fits = np.ndim(initial) == 0 or np.shape(initial) == np.moveaxis(zero, -1, axis).shape
    require(fits, "`initial` must be a number, or have one entry for each line")
    return np.moveaxis(np.concatenate((zero, sums), -1), -1, axis) + initial


@defines(integrate.romb)
def romb(y: Array, dx: Any = 1.0, axis: int = -1) -> Array:
    return np.moveaxis(y, axis, -1) @ integrate.romb(np.eye(np.shape(y)[axis])) * dx
