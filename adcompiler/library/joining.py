"""Joining, splitting and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.shapes import with_rank
from adcompiler.rules.axes import Array, along, axis_of, entries_of, spread, with_length
from adcompiler.rules.limits import require
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError


@defines(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Array:
    if axis is None:
        return concatenate([entries_of(a) for a in arrays], dtype=dtype)
    parts = [np.asarray(a) for a in arrays]
    first = parts[0]
    axis = axis_of(axis, first.ndim)
    length = 0
    for part in parts:
        if part.ndim != first.ndim:
            raise ValueError("all the arrays must have the same number of dimensions")
        for k in range(first.ndim):
            if k != axis and part.shape[k] != first.shape[k]:
                raise ValueError("the arrays must match along every axis but the one joined")
        length += part.shape[axis]
    dtype = np.result_type(*parts) if dtype is None else dtype
    for part in parts:
        require(np.can_cast(part.dtype, dtype, "same_kind"), "the arrays cannot have this dtype")
    joined = np.empty(with_length(first.shape, axis, length), dtype)
    start = 0
    for part in parts:
        joined[along(axis, slice(start, start + part.shape[axis]))] = part
        start += part.shape[axis]
    return joined


@defines(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    return np.concatenate([np.expand_dims(a, axis) for a in arrays], axis, dtype=dtype)


@defines(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Array:
    parts = [with_rank(a, 1) for a in tup]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@defines(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Array:
    return np.concatenate([with_rank(a, 2) for a in tup], dtype=dtype)


@defines(np.dstack)
def dstack(tup: Any) -> Array:
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


@defines(np.column_stack)
def column_stack(tup: Any) -> Array:
    return np.concatenate([with_rank(a, 2).T if np.ndim(a) < 2 else a for a in tup], 1)


@defines(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate((arr, values), axis)


def _depth(blocks: Any) -> int:
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _rank(blocks: Any) -> int:
    return max([_rank(part) for part in blocks]) if isinstance(blocks, list) else np.ndim(blocks)


def _assembled(blocks: Any, ndim: int) -> Array:
    if not isinstance(blocks, list):
        return with_rank(blocks, ndim)
    for part in blocks:
        require(_depth(part) == _depth(blocks[0]), "the lists differ in depth")
    return concatenate([_assembled(part, ndim) for part in blocks], -_depth(blocks))


@defines(np.block)
def block(arrays: Any) -> Array:
    if not isinstance(arrays, list):
        return np.array(arrays)
    return _assembled(arrays, max(_depth(arrays), _rank(arrays)))


@defines(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis = axis_of(axis, ary.ndim)
    length = ary.shape[axis]
    if np.ndim(indices_or_sections) == 0:
        count = indices_or_sections
        if count <= 0:
            raise ValueError("the number of sections must be positive")
        cuts = [k * (length // count) + min(k, length % count) for k in range(count + 1)]
    else:
        cuts = [0, *indices_or_sections, length]
    return [ary[along(axis, slice(cuts[k], cuts[k + 1]))] for k in range(len(cuts) - 1)]


@defines(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections != 0:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@defines(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0 if ary.ndim == 1 else 1)


@defines(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    require(ary.ndim >= 2, "vsplit needs two or more dimensions")
    return split(ary, indices_or_sections, 0)


@defines(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@defines(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    if axis is None:
        return delete(entries_of(arr), obj, 0)
    arr = np.asarray(arr)
    keep = np.ones(arr.shape[axis], np.bool_)
    keep[list(obj) if isinstance(obj, tuple) else obj] = False
    return arr[along(axis_of(axis, arr.ndim), np.flatnonzero(keep))]


@defines(np.insert)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    if axis is None:
        return insert(entries_of(arr), obj, values, 0)
    arr = np.asarray(arr)
    axis = axis_of(axis, arr.ndim)
    if not isinstance(obj, (int, np.integer)) or (arr.ndim > 1 and np.ndim(values) > 0):
        raise UnsupportedError("native code inserts at one place: a number, or into a vector")
    if abs(obj) > arr.shape[axis]:
        raise IndexError("the place to insert at is out of bounds")
    middle = np.full(with_length(arr.shape, axis, np.size(values)), values, arr.dtype)
    before, after = arr[along(axis, slice(None, obj))], arr[along(axis, slice(obj, None))]
    return concatenate((before, middle, after), axis)


def _per_side(values: Any, ndim: int) -> Any:
    """A pair for each axis. Constants stay constants, so that the lengths are known."""
    if np.isscalar(values):
        return ((values, values),) * ndim
    if isinstance(values, (tuple, list)) and len(values) == 2 and np.isscalar(values[0]):
        return ((values[0], values[1]),) * ndim
    if isinstance(values, (tuple, list)) and np.shape(values) == (ndim, 2):
        return values
    return np.broadcast_to(np.asarray(values), (ndim, 2))


def source_of(places: Array, length: int, mode: str) -> Array:
    """Which entry each place repeats, when an axis is extended in one of `np.pad`'s modes."""
    if mode == "edge":
        return np.minimum(np.maximum(places, 0), length - 1)
    if mode == "wrap":
        return places % length
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        return np.minimum(places % period, period - places % period)
    return np.minimum(places % (2 * length), 2 * length - 1 - places % (2 * length))


def _margin(a: Array, axis: int, width: int, side: int, mode: str, value: Any) -> Array:
    if a.dtype.kind not in "fc" and mode in ("linear_ramp", "mean", "median"):
        raise UnsupportedError("only NumPy knows how it rounds the margins of integers")
    if mode == "linear_ramp":
        edge = a[along(axis, slice(-1, None) if side else slice(0, 1))]
        steps = spread(np.arange(width)[:: -1 if side else 1], axis, a.ndim)
        return (value + (edge - value) * steps / max(width, 1)).astype(a.dtype)
    if mode == "mean":
        value = np.mean(a, axis=axis, keepdims=True)
    elif mode == "median":
        value = np.median(a, axis=axis, keepdims=True)
    elif mode == "maximum":
        value = np.max(a, axis=axis, keepdims=True)
    elif mode == "minimum":
        value = np.min(a, axis=axis, keepdims=True)
    else:
        raise UnsupportedError(f"`pad` does not support mode={mode!r}")
    return np.broadcast_to(np.asarray(value, dtype=a.dtype), with_length(a.shape, axis, width))


def _framed(a: Array, axis: int, before: int, after: int, ends: Any) -> Array:
    """`a` between two margins, which hold `ends` or else repeat its edges."""
    n = a.shape[axis]
    wide = np.empty(with_length(a.shape, axis, before + n + after), a.dtype)
    wide[along(axis, slice(before, before + n))] = a
    for k in range(before):
        wide[along(axis, k)] = a[along(axis, 0)] if ends is None else ends[0]
    for k in range(after):
        wide[along(axis, before + n + k)] = a[along(axis, n - 1)] if ends is None else ends[1]
    return wide


@defines(np.pad)
def pad(
    array: Array,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    end_values: Any = None,
) -> Array:
    a = np.asarray(array)
    require(constant_values is None or mode == "constant", "this mode takes no `constant_values`")
    require(end_values is None or mode == "linear_ramp", "this mode takes no `end_values`")
    widths = _per_side(pad_width, a.ndim)
    values = end_values if mode == "linear_ramp" else constant_values
    values = _per_side(0 if values is None else values, a.ndim)
    for axis in range(a.ndim):
        before, after = widths[axis][0], widths[axis][1]
        if before < 0 or after < 0:
            raise ValueError("a width may not be negative")
        if axis < a.ndim - 1 and before == 0 and after == 0:
            continue
        require(mode == "constant" or a.shape[axis] > 0, "an empty axis cannot be extended")
        if mode in ("constant", "edge"):
            a = _framed(a, axis, before, after, values[axis] if mode == "constant" else None)
        elif mode in ("wrap", "reflect", "symmetric"):
            places = np.arange(-before, a.shape[axis] + after)
            a = a[along(axis, source_of(places, a.shape[axis], mode))]
        else:
            front = _margin(a, axis, before, 0, mode, values[axis][0])
            a = np.concatenate((front, a, _margin(a, axis, after, 1, mode, values[axis][1])), axis)
    return a if a.ndim > 0 else a.copy()


if hasattr(np, "row_stack"):  # deprecated
    defines(np.row_stack)(vstack)
