"""Sums, products and moments."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import (
    Array,
    Axes,
    as_rows,
    axes_of,
    axis_of,
    count_of,
    countable,
    entries_of,
    gathered,
    inexact,
    kept,
    spread,
    squared_size,
)
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import require, supported
from adcompiler.rules.reductions import scatter_add
from adcompiler.rules.registry import defines, loop_form
from adcompiler.runtime.errors import UnsupportedError


def root(square: Array) -> Array:
    """A square root whose slope at zero is zero, as befits a norm."""
    zero = square == 0
    return np.where(zero, 0.0, np.sqrt(np.where(zero, 1.0, square)))[()]


def length_of(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The root of a sum of squares, scaled so that those neither overflow nor vanish."""
    a = inexact(a)
    unit = constant(np.sum(np.abs(a) * 2.0**-40, axis=axis, keepdims=True)) * 2.0**30
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1.0)
    length = root(np.sum(squared_size(a / unit), axis=axis, keepdims=True)) * unit
    return length if keepdims else np.squeeze(length, axes_of(axis, a.ndim))[()]


def _masked(a: Array, dtype: Any, where: Array, neutral: Any) -> Array:
    a = np.asarray(a, dtype=dtype)
    if where is True:
        return a
    chosen = np.where(where, a, a.dtype.type(neutral))
    require(chosen.shape == a.shape, "`where` does not fit the array")
    return chosen


@defines(np.sum)
def total(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = True,
) -> Array:
    result = np.sum(_masked(a, dtype, where, 0), axis=axis, keepdims=keepdims)
    result = (
        result if initial is None else result + np.asarray(initial, dtype).astype(result.dtype)[()]
    )
    return result if dtype is None else result.astype(dtype)


def _define_extreme(functions: tuple[Any, Any], of_two: Any, worst: float) -> None:
    of_all = functions[0]

    @defines(*functions)
    def extreme(
        a: Array,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Array = True,
    ) -> Array:
        if initial is None and where is not True:
            raise ValueError("an extreme with `where` needs `initial`")
        if initial is not None and np.size(a) == 0:
            raise UnsupportedError("an extreme of no entries needs a constant `initial`")
        neutral = worst if np.asarray(a).dtype.kind == "f" else initial
        best = of_all(_masked(a, None, where, neutral), axis=axis, keepdims=keepdims)
        return best if initial is None else of_two(best, best.dtype.type(initial))


_define_extreme((np.max, np.amax), np.maximum, -np.inf)
_define_extreme((np.min, np.amin), np.minimum, np.inf)


@defines(np.ptp)
def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@defines(np.count_nonzero)
def count_nonzero(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.sum(np.asarray(a) != 0, axis=axis, keepdims=keepdims)


def _count(a: Array, axis: Axes, keepdims: bool, where: Array) -> Any:
    if where is True:
        return count_of(tuple(a.shape[k] for k in axes_of(axis, a.ndim)))
    count = np.sum(np.full(a.shape, where), axis=axis, keepdims=keepdims)
    return count.astype(np.real(a).dtype)


def _to_average(a: Array, dtype: Any) -> Array:
    is_alike = dtype is None or np.dtype(dtype).kind == inexact(a).dtype.kind
    supported(is_alike, "a mean or a variance needs a `dtype` of the kind that its data has")
    return inexact(np.asarray(a, dtype=dtype))


@defines(np.mean)
def mean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    a = _to_average(a, dtype)
    return total(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


@defines(np.var)
def var(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Array = True,
    correction: Any = None,
) -> Array:
    require(correction is None or ddof == 0, "`ddof` and `correction` cannot both be given")
    supported(dtype is None or np.dtype(dtype).kind != "c", "a variance needs a real `dtype`")
    a = _to_average(a, dtype)
    deviations = _masked(a - mean(a, axis, keepdims=True, where=where), None, where, 0)
    freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    return np.sum(squared_size(deviations), axis=axis, keepdims=keepdims) / (
        freedom * (freedom > 0)
    )


@defines(np.std)
def std(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Array = True,
    correction: Any = None,
) -> Array:
    return root(
        var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where, correction=correction)
    )


@defines(np.average)
def average(
    a: Array,
    axis: Any = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = inexact(a)
    if weights is None and not returned:
        return mean(a, axis, keepdims=keepdims)
    w = np.ones_like(a) if weights is None else np.asarray(weights)
    w = np.asarray(w, np.result_type(a, w))
    if w.ndim != a.ndim:
        if w.ndim != 1 or not isinstance(axis, (int, np.integer)):
            raise UnsupportedError("`average` needs weights shaped like the data, or one axis")
        w = np.full(a.shape, spread(w, axis_of(int(axis), a.ndim), a.ndim))
    if w.shape != a.shape:
        raise ValueError("the weights do not match the data")
    scale = np.sum(w, axis=axis, keepdims=keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("the weights sum to zero")
    result = np.sum(a * w, axis=axis, keepdims=keepdims) / scale
    return (result, scale) if returned else result


def _nan_as(a: Array, value: Any) -> Array:
    return np.where(np.isnan(a), value, a)


@defines(np.nansum)
def nansum(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.sum(_nan_as(a, 0), axis=axis, keepdims=keepdims)


@defines(np.nanprod)
def nanprod(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return np.prod(_nan_as(a, 1), axis=axis, keepdims=keepdims)


@defines(np.nancumsum)
def nancumsum(a: Array, axis: int | None = None) -> Array:
    return np.cumsum(_nan_as(a, 0), axis)


@defines(np.nancumprod)
def nancumprod(a: Array, axis: int | None = None) -> Array:
    return np.cumprod(_nan_as(a, 1), axis)


@defines(np.nanmean)
def nanmean(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return mean(a, axis, keepdims=keepdims, where=~np.isnan(a))


@defines(np.nanvar)
def nanvar(a: Array, axis: Axes = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    return var(a, axis, ddof=ddof, keepdims=keepdims, where=~np.isnan(a))


@defines(np.nanstd)
def nanstd(a: Array, axis: Axes = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    return root(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@defines(np.nanmax)
def nanmax(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    if np.asarray(a).dtype.kind not in "fc":
        return np.max(a, axis=axis, keepdims=keepdims)
    best = np.max(_nan_as(a, -np.inf), axis=axis, keepdims=keepdims)
    return np.where(np.all(np.isnan(a), axis=axis, keepdims=keepdims), np.nan, best)[()]


@defines(np.nanmin)
def nanmin(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    if np.asarray(a).dtype.kind not in "fc":
        return np.min(a, axis=axis, keepdims=keepdims)
    return -nanmax(np.negative(a), axis, keepdims=keepdims)


def _define_place_of_extreme(function: Any, plain: Any, worst: float) -> None:
    @defines(function)
    def place(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        require(not np.any(np.all(np.isnan(a), axis=axis)), "All-NaN slice encountered")
        known = _nan_as(a, worst) if np.asarray(a).dtype.kind in "fc" else a
        return plain(known, axis, keepdims=keepdims)


_define_place_of_extreme(np.nanargmax, np.argmax, -np.inf)
_define_place_of_extreme(np.nanargmin, np.argmin, np.inf)


@defines(np.cumulative_sum)
def cumulative_sum(x: Array, *, axis: int | None = None, include_initial: bool = False) -> Array:
    require(axis is not None or np.ndim(x) < 2, "an array of several axes needs `axis`")
    sums = np.cumsum(x, axis)
    return np.insert(sums, 0, 0, axis) if include_initial else sums


@defines(np.cumulative_prod)
def cumulative_prod(x: Array, *, axis: int | None = None, include_initial: bool = False) -> Array:
    require(axis is not None or np.ndim(x) < 2, "an array of several axes needs `axis`")
    products = np.cumprod(x, axis)
    return np.insert(products, 0, 1, axis) if include_initial else products


@defines(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    places = np.asarray(x)
    require(places.dtype.kind in "iub" and places.ndim == 1, "x must be a vector of integers")
    if weights is None:
        return scatter_add(np.ones(len(places)), places, minlength).astype(np.int64)
    return scatter_add(np.asarray(weights, dtype=np.float64), places, minlength)


@loop_form(scatter_add)
def _scatter_add(values: Array, places: Array, length: int) -> Array:
    supported(len(values) == len(places), "the weights and the list must have the same length")
    require(length >= 0, "`minlength` may not be negative")
    for i in range(len(places)):
        if places[i] < 0:
            raise ValueError("the list may not have negative entries")
        length = max(length, int(places[i]) + 1)
    sums = np.zeros(length)
    for i in range(len(places)):
        sums[int(places[i])] += values[i]
    return sums


def running(combine: Any, a: Array, axis: int | None) -> Array:
    """Each entry along `axis` combined with the result before it, in scalar loops."""
    if axis is None:
        return running(combine, entries_of(a), 0)
    lines = np.swapaxes(a, axis, -1).copy()
    rows = as_rows(lines)
    for i in range(rows.shape[0]):
        for j in range(1, rows.shape[1]):
            rows[i, j] = combine(rows[i, j - 1], rows[i, j])
    return np.swapaxes(lines, axis, -1)


@loop_form(np.cumsum)
def _cumsum(a: Array, axis: int | None = None) -> Array:
    return running(np.add, countable(a), axis)


@loop_form(np.cumprod)
def _cumprod(a: Array, axis: int | None = None) -> Array:
    return running(np.multiply, countable(a), axis)


@loop_form(np.prod)
def _prod(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    lines = gathered(countable(a), axis)
    rows = as_rows(lines)
    products = np.ones(len(rows), rows.dtype)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            products[i] *= rows[i, j]
    result = products.reshape(lines.shape[:-1])
    return kept(result, axis, np.ndim(a)) if keepdims else result[()]


def shift_for(logs: Array, axis: Axes) -> Array:
    """What to subtract from `logs`, so that the largest exponential is one."""
    top = constant(np.max(logs, axis=axis, keepdims=True, initial=-np.inf))
    return np.where(np.isfinite(top), top, 0.0)


def flat_log(x: Array) -> Array:
    """`log`, with no slope at zero: what is impossible stays so when its logarithms move."""
    return np.where(x == 0, -np.inf, np.log(np.where(x == 0, 1.0, x)))[()]


def log_of_sum(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(a)))`, shifted so that it does not overflow."""
    a = inexact(a)
    top = shift_for(a, axis)
    sums = np.sum(np.exp(a - top), axis=axis, keepdims=keepdims)
    return flat_log(sums) + (top if keepdims else np.squeeze(top, axes_of(axis, top.ndim)))
