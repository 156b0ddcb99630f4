"""Grids, constant matrices and index arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, entries_of, floating, inexact, spread
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines


@defines(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None) -> Array:
    result = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


@defines(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    a = np.asarray(a)
    return full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


@defines(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    first, last = (0, start) if stop is None else (start, stop)
    supported(
        abs((1.0 * last - first) / step) < 1e18 and abs(step) < np.inf, "the steps must be finite"
    )
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        is_whole = np.result_type(first, last, step).kind in "iu"
        supported(is_whole and np.dtype(dtype).kind != "b", "this dtype needs whole steps")
    points = first + step * np.arange(max(math.ceil((1.0 * last - first) / step), 0))
    return points.astype(np.result_type(points, last) if dtype is None else dtype)


@defines(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if num < 0:
        raise ValueError("the number of samples may not be negative")
    start, stop = floating(start), floating(stop)
    span = inexact(np.subtract(stop, start))
    gaps = num - 1 if endpoint else num
    supported(not retstep or span.ndim == 0 or gaps > 0, "so few samples have no step")
    step = span / max(gaps, 1)
    points = spread(np.arange(num).astype(span.dtype), 0, span.ndim + 1) * step + start
    if endpoint and num > 1:
        points[-1] = stop
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step if gaps > 0 else step * np.nan) if retstep else points


@defines(np.logspace)
def logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: Any = 10.0
) -> Array:
    if np.ndim(base) > 0:
        start, stop = (
            np.add(start, np.zeros(np.shape(base))),
            np.add(stop, np.zeros(np.shape(base))),
        )
    return np.power(base, linspace(start, stop, num, endpoint))


@defines(np.geomspace)
def geomspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    if np.any(np.equal(start, 0)) or np.any(np.equal(stop, 0)):
        raise ValueError("a geometric sequence cannot include zero")
    start, stop = inexact(start), inexact(stop)
    sign = np.sign(start) if start.dtype.kind == "f" else start / np.abs(start)
    points = sign * np.exp(linspace(np.log(start / sign), np.log(stop / sign), num, endpoint))
    if num > 0:
        points[0] = start
    if endpoint and num > 1:
        points[-1] = stop
    return points


@defines(np.meshgrid)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    ndim = len(xi)
    axes = tuple(1 - k if indexing == "xy" and ndim > 1 and k < 2 else k for k in range(ndim))
    lines = tuple(
        spread(np.reshape(xi[k], -1) if not copy else entries_of(xi[k]), axes[k], ndim)
        for k in range(ndim)
    )
    grids = lines if sparse else np.broadcast_arrays(*lines)
    return tuple(grid.copy() if copy else grid for grid in grids)


@defines(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    require(np.ndim(x) == 1 and (N is None or N >= 0), "x must be a vector, and N not negative")
    powers = np.arange(len(x) if N is None else N)
    return np.asarray(x)[:, None] ** (powers if increasing else powers[::-1])


def _diagonal_numbers(height: int, width: int | None) -> Array:
    return np.arange(height if width is None else width) - np.arange(height)[:, None]


@defines(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    require(N >= 0 and (M is None or M >= 0), "negative dimensions are not allowed")
    return (_diagonal_numbers(N, M) == k).astype(dtype)


@defines(np.identity)
def identity(n: int, dtype: Any = float) -> Array:
    return eye(n, dtype=dtype)


@defines(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:
    return (_diagonal_numbers(N, M) <= k).astype(dtype)


@defines(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return np.nonzero(_diagonal_numbers(n, m) <= k)


@defines(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return np.nonzero(_diagonal_numbers(n, m) >= k)


@defines(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    height, width = arr.shape
    return tril_indices(height, k, width)


@defines(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    height, width = arr.shape
    return triu_indices(height, k, width)


@defines(np.diag_indices)
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (np.arange(n),) * ndim


@defines(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    for length in arr.shape:
        if length != len(arr) or arr.ndim < 2:
            raise ValueError("the array must have two or more axes, of equal length")
    return diag_indices(len(arr), arr.ndim)


@defines(np.ix_)
def ix_(*args: Array) -> tuple[Array, ...]:
    lines = [np.asarray(v) for v in args]
    for v in lines:
        require(v.ndim == 1, "each index must be a vector")
    lines = [np.flatnonzero(v) if v.dtype.kind == "b" else v for v in lines]
    return tuple(spread(lines[k], k, len(args)) for k in range(len(args)))


@defines(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Array:
    require(n >= 0, "negative dimensions are not allowed")
    return ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


@defines(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Array:
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


@defines(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Array:
    for n in shape:
        require(n >= 0, "negative dimensions are not allowed")
    grids = np.meshgrid(*[np.arange(n).astype(dtype) for n in shape], indexing="ij")
    return function(*grids, **kwargs)
