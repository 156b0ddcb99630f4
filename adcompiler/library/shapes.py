"""Views of an array, and ways to pick and repeat its entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import (
    Array,
    Axes,
    along,
    as_tuple,
    axes_of,
    axis_of,
    count_of,
    entries_of,
    kept,
    read_only,
    spread,
    transposed,
)
from adcompiler.rules.limits import certainly_typed, require, settled, supported
from adcompiler.rules.registry import array_form, defines, loop_form
from adcompiler.runtime.errors import UnsupportedError


@defines(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    ndim = np.ndim(a)
    i, j = axis_of(axis1, ndim), axis_of(axis2, ndim)
    return np.transpose(a, tuple(j if k == i else i if k == j else k for k in range(ndim)))


@defines(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return transposed(x)


@defines(np.moveaxis)
def moveaxis(a: Array, source: Axes, destination: Axes) -> Array:
    ndim = np.ndim(a)
    old, new = axes_of(source, ndim), axes_of(destination, ndim)
    require(len(old) == len(new), "there must be one destination for each axis")
    rest = tuple(k for k in range(ndim) if k not in old)
    moved, places = old + rest, new + tuple(k for k in range(ndim) if k not in new)
    return np.transpose(a, tuple(moved[places.index(k)] for k in range(ndim)))


@defines(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = axis_of(axis, a.ndim), start + a.ndim if start < 0 else start
    require(0 <= start <= a.ndim, "`start` is out of bounds")
    return moveaxis(a, axis, start - 1 if axis < start else start)


@defines(np.expand_dims)
def expand_dims(a: Array, axis: Axes) -> Array:
    ndim = np.ndim(a) + len(as_tuple(axis))
    return kept(a, axis, ndim) if ndim > 0 else np.asarray(a)[...]


@defines(np.squeeze)
def squeeze(a: Array, axis: Axes = None) -> Array:
    if np.ndim(a) == 0 and not axes_of(axis, 0):
        return a if isinstance(a, np.generic) else np.asarray(a)
    a = np.asarray(a)
    if axis is None:
        shape = tuple(n for n in a.shape if n != 1)
        return a if len(shape) == a.ndim else a.reshape(shape)
    if not (axes := axes_of(axis, a.ndim)):
        return a
    for k in axes:
        if a.shape[k] != 1:
            raise ValueError("only an axis of length one can be squeezed out")
    return a[tuple(0 if k in axes else slice(None) for k in range(a.ndim)) + (...,)]


def with_rank(a: Array, ndim: int) -> Array:
    """`a` with axes put in front until it has at least `ndim`."""
    a = np.asarray(a)
    return a if a.ndim >= ndim else a[(None,) * (ndim - a.ndim)]


@defines(np.atleast_1d)
def atleast_1d(*arys: Array) -> Any:
    return with_rank(arys[0], 1) if len(arys) == 1 else tuple(with_rank(a, 1) for a in arys)


@defines(np.atleast_2d)
def atleast_2d(*arys: Array) -> Any:
    return with_rank(arys[0], 2) if len(arys) == 1 else tuple(with_rank(a, 2) for a in arys)


@defines(np.atleast_3d)
def atleast_3d(*arys: Array) -> Any:
    if len(arys) != 1:
        return tuple(atleast_3d(a) for a in arys)
    a = with_rank(arys[0], 2)
    return a[:, :, None] if a.ndim == 2 else a


@defines(np.broadcast_arrays)
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple(np.broadcast_to(a, shape) for a in args)


@defines(np.flip)
def flip(m: Array, axis: Axes = None) -> Array:
    m = np.asarray(m)
    axes = tuple(settled(k) for k in axes_of(axis, m.ndim))
    return m[tuple(slice(None, None, -1) if k in axes else slice(None) for k in range(m.ndim))]


@defines(np.flipud)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@defines(np.fliplr)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@defines(np.rot90)
def rot90(m: Array, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    require(len(axes_of(axes, np.ndim(m))) == 2, "there must be two axes")
    if k % 2 == 0:
        return flip(m, axes if k % 4 == 2 else ())
    return swapaxes(flip(m, axes[1] if k % 4 == 1 else axes[0]), axes[0], axes[1])


@defines(np.roll)
def roll(a: Array, shift: Any, axis: Axes = None) -> Array:
    a = np.asarray(a)
    if axis is None:
        return roll(entries_of(a), shift, 0).reshape(a.shape)
    shifts, axes = as_tuple(shift), tuple(axis_of(k, a.ndim) for k in as_tuple(axis))
    supported(len(shifts) > 0 and len(axes) > 0, "there must be an axis to shift")
    if len(shifts) != len(axes) and len(shifts) != 1 and len(axes) != 1:
        raise ValueError("shift and axis must have the same length")
    for turn in range(max(len(shifts), len(axes))):
        k = axes[turn % len(axes)]
        cut = -int(shifts[turn % len(shifts)]) % max(a.shape[k], 1)
        a = np.concatenate((a[along(k, slice(cut, None))], a[along(k, slice(0, cut))]), axis=k)
    return a


@defines(np.fft.fftshift)
def fftshift(x: Array, axes: Axes = None) -> Array:
    axes = axes_of(axes, np.ndim(x))
    return roll(x, tuple(np.shape(x)[k] // 2 for k in axes), axes)


@defines(np.fft.ifftshift)
def ifftshift(x: Array, axes: Axes = None) -> Array:
    axes = axes_of(axes, np.ndim(x))
    return roll(x, tuple(-(np.shape(x)[k] // 2) for k in axes), axes)


@defines(np.tile)
def tile(A: Array, reps: Any) -> Array:
    a = with_rank(A, len(as_tuple(reps)))
    counts = (1,) * (a.ndim - len(as_tuple(reps))) + as_tuple(reps)
    paired = tuple(n for k in range(a.ndim) for n in (counts[k], a.shape[k]))
    copies = np.full(paired, a[(None, slice(None)) * a.ndim])
    return copies.reshape(tuple(counts[k] * a.shape[k] for k in range(a.ndim)))


@defines(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    if axis is None:
        return repeat(entries_of(a), repeats, 0)
    a = np.asarray(a)
    axis = axis_of(axis, a.ndim)
    if np.any(np.asarray(repeats) < 0):
        raise ValueError("repeats may not be negative")
    if np.ndim(repeats) == 0:
        return a[along(axis, np.arange(a.shape[axis] * repeats) // max(repeats, 1))]
    counts = np.broadcast_to(np.asarray(repeats), (a.shape[axis],))
    source = np.searchsorted(np.cumsum(counts), np.arange(np.sum(counts)), "right")
    return a[along(axis, source)]


@defines(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    if axis is None:
        return take(entries_of(a), indices, 0, mode=mode)
    a, indices = np.asarray(a), np.asarray(indices).astype(np.int64)
    axis = axis_of(axis, a.ndim)
    require(mode in ("raise", "wrap", "clip"), "the mode must be 'raise', 'wrap' or 'clip'")
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    return a[along(axis, indices)].copy()


def _paired_with(a: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    axis = axis_of(axis, a.ndim)
    if np.ndim(indices) != a.ndim:
        raise ValueError("the indices and the array must have the same number of dimensions")
    return tuple(
        indices if k == axis else spread(np.arange(a.shape[k]), k, a.ndim) for k in range(a.ndim)
    )


@defines(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        return take_along_axis(entries_of(arr), indices, 0)
    return arr[_paired_with(arr, indices, axis)]


@defines(np.put_along_axis, once=True)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int) -> None:
    arr[_paired_with(arr, indices, axis)] = values


@defines(np.putmask, once=True)
def putmask(a: Array, mask: Array, values: Array) -> None:
    supported(np.size(values) > 0, "there must be a value")
    mask = np.asarray(mask, dtype=bool).reshape(a.shape)
    a[mask] = np.resize(values, a.shape)[mask]


@defines(np.place, once=True)
def place(arr: Array, mask: Array, vals: Array) -> None:
    mask = np.asarray(mask, dtype=bool).reshape(arr.shape)
    require(np.size(vals) > 0 or not np.any(mask), "Cannot insert from an empty array!")
    arr[mask] = np.resize(vals, np.count_nonzero(mask))


@defines(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    require(len(condlist) == len(choicelist) > 0, "there must be one choice for each condition")
    result = default
    for k in range(len(condlist) - 1, -1, -1):
        require(np.asarray(condlist[k]).dtype.kind == "b", "a condition must be boolean")
        result = np.where(condlist[k], choicelist[k], result)
    return np.asarray(result)


@defines(np.choose)
def choose(a: Array, choices: Any) -> Array:
    a = np.asarray(a)
    require(a.dtype.kind in "iub", "the choices must be made by integers")
    require(not np.any((a < 0) | (a >= len(choices))), "invalid entry in choice array")
    result = np.where(a == 0, choices[0], choices[0])
    for k in range(1, len(choices)):
        result = np.where(a == k, choices[k], result)
    return result[()]


@defines(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Every (width + 1)th entry: a view, like NumPy's, wherever the matrices are contiguous."""
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    height, width = a.shape[-2], a.shape[-1]
    row, column = max(-offset, 0), max(offset, 0)
    count, start = max(min(height - row, width - column), 0), row * width + column
    flat = a.reshape(a.shape[:-2] + (height * width,))
    return read_only(flat[..., start : start + count * (width + 1) : width + 1])


@defines(np.linalg.diagonal)
def _diagonal_of_last_axes(x: Array, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@defines(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    v = np.asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("the input must have one or two dimensions")
    n, steps = len(v) + abs(k), np.arange(len(v))
    matrix = np.zeros((n, n), v.dtype)
    matrix[steps + max(-k, 0), steps + max(k, 0)] = v
    return matrix


@defines(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(entries_of(v), k)


@defines(np.fill_diagonal, once=True)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    if wrap:
        raise UnsupportedError("`fill_diagonal` is supported only with wrap=False")
    if a.ndim < 2:
        raise ValueError("the array must have at least two dimensions")
    for length in a.shape:
        require(a.ndim == 2 or length == len(a), "all dimensions must be of equal length")
    steps = np.arange(min(a.shape[0], a.shape[1]))
    a[(steps,) * a.ndim] = val if np.ndim(val) == 0 else entries_of(val)[steps % np.size(val)]


@defines(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    below = np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, np.bool_)
    return np.where(below, m, np.zeros(1, m.dtype))


@defines(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    m = np.asarray(m)
    below = np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k - 1, np.bool_)
    return np.where(below, np.zeros(1, m.dtype), m)


@defines(np.trim_zeros)
def trim_zeros(filt: Array, trim: str = "fb") -> Array:
    if np.ndim(filt) != 1:
        raise UnsupportedError("`trim_zeros` is supported only for vectors")
    supported(trim.lower() in ("f", "b", "fb", "bf"), "`trim` must be 'f', 'b' or 'fb'")
    places = np.flatnonzero(filt)
    if len(places) == 0:
        return filt[:0]
    start = places[0] if "f" in trim.lower() else 0
    return filt[start : places[-1] + 1 if "b" in trim.lower() else len(filt)]


def _as_given(result: Array) -> Array:
    """The first result decides the dtype, and typed code holds "an int or a float" as a float."""
    if np.isscalar(result):
        certainly_typed(result)
    return np.asarray(result)


@defines(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    axis = axis_of(axis, np.ndim(arr))
    lines = np.moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    parts = [_as_given(func1d(v, *args, **kwargs)) for v in lines.reshape(count_of(outer), -1)]
    result = np.stack(parts).astype(parts[0].dtype).reshape(outer + parts[0].shape)
    inner = range(parts[0].ndim)
    return np.moveaxis(result, [len(outer) + k for k in inner], [axis + k for k in inner])


@defines(np.apply_over_axes)
def apply_over_axes(func: Any, a: Array, axes: Axes) -> Array:
    for axis in tuple(axis_of(k, np.ndim(a)) for k in as_tuple(axes)):
        result = func(a, axis)
        a = result if np.ndim(result) == np.ndim(a) else expand_dims(result, axis)
    return a


@array_form(np.lib.stride_tricks.sliding_window_view)
@loop_form(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Array, window_shape: Any, axis: Axes = None) -> Array:
    """A copy. After the broadcasts, typed code refuses the writes that a view would see."""
    x = np.asarray(x)
    windows, sizes, axes = x, as_tuple(window_shape), axes_of(axis, x.ndim)
    if len(sizes) != len(axes):
        raise ValueError("there must be one length of the window for each axis")
    for size, k in zip(sizes, axes, strict=True):
        if not 0 <= size <= windows.shape[k]:
            raise ValueError("the window does not fit the array")
        places = np.arange(windows.shape[k] - size + 1)[:, None] + np.arange(size)
        windows = np.moveaxis(windows[along(k, places)], k + 1, -1)
    np.broadcast_to(x, x.shape)
    return np.broadcast_to(windows, windows.shape)


@defines(np.resize)
def resize(a: Array, new_shape: Any) -> Array:
    flat, shape = entries_of(a), as_tuple(new_shape)
    for length in shape:
        require(length >= 0, "a length may not be negative")
    if len(flat) == 0:
        return np.zeros(shape, flat.dtype)
    return flat[np.arange(count_of(shape)) % len(flat)].reshape(shape)


@defines(np.unstack)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@defines(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("the condition must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


@defines(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return entries_of(arr)[np.flatnonzero(condition)]
