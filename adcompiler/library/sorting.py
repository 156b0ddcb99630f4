"""Sorting, searching and order statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, Axes, as_rows, axes_of, entries_of, gathered, inexact, kept
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import defines, loop_form
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError


def _check_kind(kind: Any, stable: Any) -> None:
    known = None, "quicksort", "mergesort", "heapsort", "stable"
    supported(kind in known and (kind is None or stable is None), "this kind of sort is unknown")


@defines(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    """Every kind of sort gives the same values, so the stable one serves for all."""
    _check_kind(kind, stable)
    a = np.asarray(a)
    return np.take_along_axis(a, np.argsort(a, axis, kind="stable"), axis)


@defines(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    """NumPy's own order, which `argpartition` does not reproduce, is found by matching ranks."""
    supported(np.asarray(a).dtype.kind != "b", "truth values cannot be partitioned")
    ranks = np.argsort(np.argsort(np.partition(constant(np.asarray(a)), kth, axis), axis), axis)
    return np.take_along_axis(sort(a, axis), ranks, axis)


def _differ(a: Array, b: Array) -> Array:
    """A test against zero shows a tie to the watch for lost slopes, as the user's own would."""
    return (a != b) & (a - b != 0) if np.result_type(a, b).kind == "f" else a != b


@defines(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    flat = entries_of(ar)
    order = np.argsort(flat, kind="stable")
    ranked = flat[order]
    fresh = np.ones(len(flat), np.bool_)
    fresh[1:] = _differ(ranked[1:], ranked[:-1]) & (ranked[:-1] == ranked[:-1])
    starts = np.flatnonzero(fresh)
    result: tuple[Any, ...] = (ranked[starts],)
    if return_index:
        result += (order[starts],)
    if return_inverse:
        inverse = np.empty(len(flat), np.int64)
        inverse[order] = np.cumsum(fresh) - 1
        result += (inverse.reshape(np.shape(ar)),)
    if return_counts:
        result += (np.diff(np.append(starts, len(flat))),)
    return result[0] if len(result) == 1 else result


@defines(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.append(ar1, ar2))


@defines(np.isin)
def isin(element: Array, test_elements: Array, *, invert: bool = False) -> Array:
    known = sort(test_elements, None)
    element = np.asarray(element)
    place = np.searchsorted(known, element)
    found = (place < len(known)) & np.logical_not(
        _differ(np.append(known, np.zeros(1, known.dtype))[place], element)
    )
    return ~found if invert else found


@defines(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array) -> Array:
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]


def _quantiles(a: Array, q: Array, axis: Axes, method: str, keepdims: bool, skip_nan: bool) -> Any:
    picks = method in ("lower", "higher", "nearest")
    supported(not picks or np.asarray(a).dtype.kind == "f", "this method needs floats")
    a, q = inexact(a), np.asarray(q)
    supported(a.size > 0 and a.dtype.kind == "f" and q.ndim < 2, "there must be real entries")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("quantiles must lie between 0 and 1")
    ranked = sort(gathered(a, axis))
    missing = np.sum(np.isnan(ranked), axis=-1, keepdims=True)
    last = np.maximum(ranked.shape[-1] - 1 - missing, 0)
    place = last * q.ravel()
    if method == "lower":
        place = np.floor(place)
    elif method == "higher":
        place = np.ceil(place)
    elif method == "nearest":
        place = np.rint(place)
    elif method == "midpoint":
        place = 0.5 * (np.floor(place) + np.ceil(place))
    elif method != "linear":
        raise UnsupportedError(f"quantiles do not support method={method!r}")
    # A place that falls on an entry still lies between two, which give it a slope in `q`.
    low = np.minimum(np.floor(place).astype(np.int64), np.maximum(last - 1, 0))
    below = np.take_along_axis(ranked, low, -1)
    above = np.take_along_axis(ranked, np.minimum(low + 1, last), -1)
    part = (place - low).astype(a.dtype)
    result = times(1 - part, below) + times(part, above)
    if not skip_nan:
        result = np.where(missing > 0, np.nan, result)
    axes = axes_of(axis, a.ndim)
    shape = tuple(1 if k in axes else a.shape[k] for k in range(a.ndim))
    return np.moveaxis(result, -1, 0).reshape(q.shape + (shape if keepdims else ranked.shape[:-1]))


def _define_quantile(function: Any, whole: float, skip_nan: bool) -> None:
    @defines(function)
    def quantile(
        a: Array, q: Array, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
    ) -> Array:
        result = _quantiles(a, np.divide(q, whole), axis, method, keepdims, skip_nan)
        result = result.astype(np.result_type(result, q if np.isscalar(q) else np.asarray(q)))
        return result if keepdims else result[()]


_define_quantile(np.quantile, 1.0, skip_nan=False)
_define_quantile(np.percentile, 100.0, skip_nan=False)
_define_quantile(np.nanquantile, 1.0, skip_nan=True)
_define_quantile(np.nanpercentile, 100.0, skip_nan=True)


@defines(np.median)
def median(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    ranked = sort(gathered(inexact(a), axis))
    n = ranked.shape[-1]
    middle = 0.5 * (ranked[..., (n - 1) // 2] + ranked[..., n // 2])
    middle = np.where(np.isnan(ranked[..., -1]), np.nan, middle)
    return np.asarray(kept(middle, axis, np.ndim(a))) if keepdims else middle[()]


@defines(np.nanmedian)
def nanmedian(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    result = _quantiles(a, 0.5, axis, "midpoint", keepdims, True)
    return result if keepdims else result[()]


def precedes(x: Any, y: Any) -> bool:
    """NumPy's order, in which NaN comes last."""
    return x < y or (y != y and x == x)


def orderable(a: Array) -> Array:
    if np.iscomplexobj(a):
        raise UnsupportedError("native code does not order complex numbers")
    return np.asarray(a)


def _define_place_of_extreme(function: Any, largest: bool) -> None:
    @loop_form(function)
    def place_of_extreme(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        lines = gathered(orderable(a), axis)
        rows = as_rows(lines)
        if rows.shape[1] == 0:
            raise ValueError("an empty sequence has no extreme")
        places = np.zeros(len(rows), np.int64)
        for i in range(rows.shape[0]):
            best = rows[i, 0]
            for j in range(1, rows.shape[1]):
                x = rows[i, j]
                if best == best and not (x <= best if largest else x >= best):
                    best, places[i] = x, j
        result = places.reshape(lines.shape[:-1])
        return kept(result, axis, np.ndim(a)) if keepdims else result[()]


_define_place_of_extreme(np.argmax, largest=True)
_define_place_of_extreme(np.argmin, largest=False)


@loop_form(np.argsort)
def _argsort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    """A merge sort, from the bottom up."""
    _check_kind(kind, stable)
    if axis is None:
        return _argsort(entries_of(a), 0, kind, stable=stable)
    lines = np.swapaxes(orderable(a), axis, -1)
    rows = as_rows(lines)
    n = rows.shape[1]
    order, before = np.empty(rows.shape, np.int64), np.empty(n, np.int64)
    for r in range(len(rows)):
        order[r] = np.arange(n)
        run = 1
        while run < n:
            before[:] = order[r]
            for start in range(0, n, 2 * run):
                middle, end = min(start + run, n), min(start + 2 * run, n)
                i, j = start, middle
                for k in range(start, end):
                    if i == middle or (
                        j < end and precedes(rows[r, before[j]], rows[r, before[i]])
                    ):
                        order[r, k], j = before[j], j + 1
                    else:
                        order[r, k], i = before[i], i + 1
            run *= 2
        if not stable and kind not in ("stable", "mergesort"):
            for k in range(1, n):
                if not rows[r, order[r, k - 1]] < rows[r, order[r, k]]:
                    raise UnsupportedError("only NumPy knows how its unstable sort orders ties")
    return np.swapaxes(order.reshape(lines.shape), axis, -1)


def place_in(a: Array, x: Any, right: bool) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if not precedes(x, a[middle]) if right else precedes(a[middle], x):
            low = middle + 1
        else:
            high = middle
    return low


@loop_form(np.searchsorted)
def _searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    if side not in ("left", "right"):
        raise ValueError("side must be 'left' or 'right'")
    table = orderable(a)
    if np.ndim(v) == 0:
        return np.int64(place_in(table, v, side == "right"))
    flat = entries_of(v)
    places = np.empty(len(flat), np.int64)
    for i in range(len(flat)):
        places[i] = place_in(table, flat[i], side == "right")
    return places.reshape(np.shape(v))


@loop_form(np.digitize)
def _digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins = np.asarray(bins)
    supported(np.all(bins[1:] >= bins[:-1]), "native code needs bins that increase")
    return np.searchsorted(bins, x, "left") if right else np.searchsorted(bins, x, "right")


@loop_form(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    flat = entries_of(a)
    places = np.empty(np.count_nonzero(flat), np.int64)
    count = 0
    for i in range(len(flat)):
        if flat[i] != 0:
            places[count] = i
            count += 1
    return places


@defines(np.nonzero)
def nonzero(a: Array) -> tuple[Array, ...]:
    return unravel_index(np.flatnonzero(a), np.shape(a))


@defines(np.unravel_index)
def unravel_index(indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    rest = np.asarray(indices)
    places: tuple[Array, ...] = ()
    for length in shape[::-1]:
        supported(length > 0 or rest.size == 0, "an index is out of bounds for that shape")
        places, rest = (rest % max(length, 1), *places), rest // max(length, 1)
    if np.any(rest != 0):
        raise ValueError("an index is out of bounds for that shape")
    return places


@defines(np.argwhere)
def argwhere(a: Array) -> Array:
    return np.stack(nonzero(a), axis=-1)


@defines(np.sort_complex)
def sort_complex(a: Array) -> Array:
    return sort(a).astype(np.asarray(a).dtype if np.iscomplexobj(a) else np.complex128)


@defines(np.intersect1d)
def intersect1d(ar1: Array, ar2: Array) -> Array:
    values = unique(ar1)
    return values[isin(values, ar2)].astype(np.result_type(values, np.asarray(ar2)))
