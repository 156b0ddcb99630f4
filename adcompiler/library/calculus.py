"""Differences, sampled integrals, interpolation and convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.library.sorting import place_in
from adcompiler.rules.axes import (
    Array,
    Axes,
    along,
    axes_of,
    axis_of,
    conjugated,
    entries_of,
    inexact,
    spread,
    with_length,
)
from adcompiler.rules.interpolation import require_order, unrolled
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines, loop_form


def _as_end(values: Array, a: Array, axis: int) -> Array:
    return np.full(with_length(a.shape, axis, 1), values) if np.ndim(values) == 0 else values


@defines(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a = np.asarray(a)
    if n < 0:
        raise ValueError("the order may not be negative")
    axis = axis_of(axis, a.ndim)
    if prepend is not None and n > 0:
        a = np.concatenate((_as_end(prepend, a, axis), a), axis)
    if append is not None and n > 0:
        a = np.concatenate((a, _as_end(append, a, axis)), axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(0, -1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@defines(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(entries_of(ary))
    for end in (to_begin, to_end):
        fits = end is None or np.can_cast(np.asarray(end).dtype, steps.dtype, "same_kind")
        require(fits, "an end does not suit the dtype of the array")
    steps = steps if to_begin is None else np.append(to_begin, steps)
    return (steps if to_end is None else np.append(steps, to_end)).astype(np.asarray(ary).dtype)


def _slope(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    """The slope of the parabola through each three neighbours."""
    f = np.swapaxes(f, axis, -1)
    if f.shape[-1] <= edge_order:
        raise ValueError("the array is too short for a numerical gradient")
    result = np.empty(f.shape, f.dtype)
    if np.ndim(spacing) == 0:
        result[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
        if edge_order == 1:
            lines = np.swapaxes(f, 0, -1)
            ends = np.swapaxes(result, 0, -1)
            ends[0], ends[-1] = (lines[1] - lines[0]) / spacing, (lines[-1] - lines[-2]) / spacing
            return np.swapaxes(result, axis, -1)
        chords, first, last = diff(f) / spacing, 0.5, 0.5
    else:
        if np.shape(spacing) != f.shape[-1:]:
            raise ValueError("the coordinates must match the length of their axis")
        h = diff(inexact(spacing))
        chords = diff(f) / h
        share = h[:-1] / (h[:-1] + h[1:])
        result[..., 1:-1] = chords[..., :-1] + share * diff(chords)
        first, last = (share[0], 1.0 - share[-1]) if edge_order == 2 else (0.5, 0.5)
    result[..., 0], result[..., -1] = chords[..., 0], chords[..., -1]
    if edge_order == 2:
        result[..., 0] -= first * (chords[..., 1] - chords[..., 0])
        result[..., -1] += last * (chords[..., -1] - chords[..., -2])
    return np.swapaxes(result, axis, -1)


@defines(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Axes = None, edge_order: int = 1) -> Any:
    f = inexact(f)
    axes = axes_of(axis, f.ndim)
    spacings = (1.0,) if len(varargs) == 0 else varargs
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("there must be one spacing for each axis")
    if edge_order not in (1, 2):
        raise ValueError("edge_order must be 1 or 2")
    slopes = tuple(_slope(f, spacings[k], axes[k], edge_order) for k in range(len(axes)))
    return slopes[0] if len(axes) == 1 else slopes


def widths(x: Array, dx: Any, axis: int, ndim: int) -> Array:
    """The gaps between sample points, ready to broadcast against the samples."""
    if x is None:
        return dx
    return spread(diff(x), axis, ndim) if np.ndim(x) == 1 else diff(x, axis=axis - ndim)


def trapezia(y: Array, x: Array, dx: Any, axis: int) -> Array:
    y = np.asarray(y)
    axis = axis_of(axis, y.ndim)
    sides = y[along(axis, slice(1, None))] + y[along(axis, slice(0, -1))]
    return widths(x, dx, axis, y.ndim) * sides / 2.0


@defines(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    supported(x is None or np.ndim(x) in (1, np.ndim(y)) or axis < 0, "x must have the axes of y")
    return np.sum(trapezia(y, x, dx, axis), axis=axis)


@defines(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    supported(np.asarray(p).dtype.kind == "f", "`unwrap` is supported only for floats")
    supported(0 < period < np.inf, "the period must be positive")
    result = np.array(p)
    jumps = diff(result, axis=axis)
    turns = np.sign(jumps) * np.ceil(np.abs(jumps) / period - 0.5)
    if discont is not None:
        turns = np.where(np.abs(jumps) < discont, 0.0, turns)
    result[along(axis_of(axis, result.ndim), slice(1, None))] -= period * np.cumsum(turns, axis)
    return result


def _first_place(xp: Array, x: float) -> int:
    """It tries the knots that NumPy would for one point, so the table need not be checked."""
    low, high = 1, len(xp)
    while low < min(4, high) and x >= xp[low]:
        low += 1
    if low < 4 or high <= 4:
        return low
    low, high = 3, 9 if high > 10 and x < xp[9] else high
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if x >= xp[middle] else (low, middle)
    return low


def _on_the_line(x: float, place: int, xp: Array, fp: Array, left: Any, right: Any) -> Any:
    j = place - 1
    if x != x and len(xp) > 1:
        return x * fp[0]
    if x > xp[-1] or x < xp[0]:
        return right if x > xp[-1] else left
    if j == len(xp) - 1:  # the last knot has the slope of the cell before it
        j = max(j - 1, 0)
        if xp[j] == xp[-1]:
            return fp[-1]
    slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
    k = j + 1 if x == xp[j + 1] else j
    y = fp[k] + slope * (x - xp[k])
    if y != y:  # an entry of the table is not finite
        y = fp[k] if x == xp[k] or fp[j] == fp[j + 1] else fp[j + 1] + slope * (x - xp[j + 1])
    return y


@loop_form(np.interp)
def interp(
    x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    x, xp = np.asarray(x, dtype=np.float64), np.asarray(xp, dtype=np.float64)
    fp = np.asarray(fp, dtype=np.result_type(np.asarray(fp), np.float64))
    require(xp.ndim == 1 and xp.shape == fp.shape, "xp and fp must be vectors of the same length")
    require(len(xp) > 0, "there must be a knot")
    if period is not None:
        supported(0 < abs(period) < np.inf, "the period must be finite, and not zero")
        knots, order = unrolled(xp, abs(period))
        return interp(x % abs(period), knots, fp[order])
    left = fp[0] if left is None else fp.dtype.type(left)
    right = fp[-1] if right is None else fp.dtype.type(right)
    if x.ndim == 0:
        return _on_the_line(x[()], _first_place(xp, x[()]), xp, fp, left, right)
    require_order(xp)
    points = entries_of(x)
    result = np.empty(len(points), fp.dtype)
    for i in range(len(points)):
        result[i] = _on_the_line(points[i], place_in(xp, points[i], True), xp, fp, left, right)
    return result.reshape(x.shape)


@defines(np.correlate)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Array:
    a, v = np.asarray(a), conjugated(np.asarray(v))
    require(a.ndim == 1 and v.ndim == 1, "both arguments must be vectors")
    if mode != "same":
        return np.convolve(a, v[::-1], mode)
    start = len(a) // 2 if len(v) > len(a) else (len(v) - 1) // 2
    return np.convolve(a, v[::-1])[start : start + max(len(a), len(v))]


@loop_form(np.convolve)
def _convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    n, m = len(a), len(v)
    if n == 0 or m == 0 or mode not in ("full", "same", "valid"):
        raise ValueError("convolve needs two vectors that are not empty, and a known mode")
    cut = (min(n, m) - 1) * (0 if mode == "full" else 1 if mode == "same" else 2)
    start = cut // 2
    result = np.zeros(n + m - 1 - cut, np.result_type(a, v))
    for j in range(m):
        for i in range(max(start - j, 0), min(start + len(result) - j, n)):
            result[i + j - start] += a[i] * v[j]
    return result
