"""Axis and dtype bookkeeping that rules and definitions share."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = Any  # whatever `np.asarray` accepts
Axes = int | tuple[int, ...] | None
Shape = tuple[int, ...]


def axis_of(axis: int, ndim: int) -> int:
    if axis < -ndim or axis >= ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def as_tuple(items: Any) -> tuple[Any, ...]:
    """A shape or a set of axes, which NumPy also accepts as one number."""
    return tuple(items) if isinstance(items, (tuple, list, range, np.ndarray)) else (items,)


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(axis_of(k, ndim) for k in as_tuple(axis))
    for k in range(len(axes)):
        if axes.index(axes[k]) != k:
            raise ValueError("an axis is repeated")
    return axes


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis, counted from the front."""
    return (slice(None),) * axis + (index,)


def are_in_bounds(indices: Array, length: int) -> Any:
    return np.all((indices >= -length) & (indices < length))


def spread(v: Array, axis: int, ndim: int) -> Array:
    """View a vector as lying along one of `ndim` axes."""
    return v[tuple(slice(None) if k == axis else None for k in range(ndim))]


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return shape[:axis] + (length,) + shape[axis + 1 :]


def count_of(shape: Shape) -> int:
    count = 1
    for length in shape:
        count = count * length
    return count


def kept(reduced: Array, axis: Axes, ndim: int, keepdims: bool = False) -> Array:
    """The result of a reduction, with the reduced axes present at length 1."""
    if keepdims:
        return reduced
    axes = axes_of(axis, ndim)
    return np.asarray(reduced)[tuple(None if k in axes else slice(None) for k in range(ndim))]


def gathered(a: Array, axis: Axes) -> Array:
    """`a` with the axes that a reduction runs over merged into a last one."""
    axes = axes_of(axis, a.ndim)
    others = tuple(k for k in range(a.ndim) if k not in axes)
    moved = np.transpose(a, others + axes)
    if len(axes) == 1:
        return moved
    count = count_of(moved.shape[len(others) :])
    return moved.flatten().reshape(moved.shape[: len(others)] + (count,))


def entries_of(a: Array) -> Array:
    """`a` as a vector to read. Unlike `ravel`, whether it copies does not depend on the layout."""
    a = np.asarray(a)
    return a if a.ndim == 1 else a.flatten()


def as_rows(a: Array) -> Array:
    """A matrix with one row for each line along the last axis."""
    if a.ndim <= 2:
        return a if a.ndim == 2 else a[None]
    return a.reshape((count_of(a.shape[:-1]), a.shape[-1]))


def inexact(a: Array) -> Array:
    """`a` as an array of floating or complex numbers."""
    a = np.asarray(a)
    return np.asarray(a, dtype=np.result_type(a, 1.0))


def floating(x: Array) -> Array:
    """As `inexact`, but a scalar stays one: a Python float must not widen float32."""
    return x * 1.0 if bool(np.isscalar(x)) else inexact(x)


def padded(tangents: Any, count: int) -> tuple[Any, ...]:
    """A rule gets no tangent for a constant argument that was passed by keyword, or left out."""
    return (*tangents, *(None,) * count)[:count]


def countable(a: Array) -> Array:
    """`a` in the dtype that NumPy accumulates it in: booleans and small integers widen."""
    a = np.asarray(a)
    if a.dtype.kind == "u":
        return a.astype(np.uint64)
    return a.astype(np.int64) if a.dtype.kind in "bi" else a


def conjugated(a: Array) -> Array:
    return np.conj(a) if np.iscomplexobj(a) else a


def squared_size(a: Array) -> Array:
    """`abs(a) ** 2`, smooth at zero."""
    return np.real(a) ** 2 + np.imag(a) ** 2 if np.iscomplexobj(a) else a * a


def transposed(a: Array) -> Array:
    return np.swapaxes(a, -1, -2)


def adjoint(a: Array) -> Array:
    return conjugated(transposed(a))


def read_only(view: Array) -> Array:
    """Typed code raises at a store into it. Recorded code has the real function's flags."""
    return view


def written_once(a: Array) -> Array:
    """A promise that no entry of this new array is written twice, or after it has been read.

    The reverse sweep can then read the array itself, rather than a record of each read.
    """
    return a
