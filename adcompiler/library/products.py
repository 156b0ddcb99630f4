"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.elementwise import stored
from adcompiler.library.shapes import with_rank
from adcompiler.rules.axes import Array, axes_of, conjugated, count_of, entries_of
from adcompiler.rules.limits import rarely, require, supported
from adcompiler.rules.registry import defines, loop_form
from adcompiler.runtime.errors import UnsupportedError


@defines(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if isinstance(axes, (tuple, list)):
        inner_a, inner_b = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    else:
        inner_a, inner_b = tuple(range(a.ndim - axes, a.ndim)), tuple(range(axes))
    shared = tuple(a.shape[k] for k in inner_a)
    if shared != tuple(b.shape[k] for k in inner_b):
        raise ValueError("shape-mismatch for sum")
    outer_a = tuple(k for k in range(a.ndim) if k not in inner_a)
    outer_b = tuple(k for k in range(b.ndim) if k not in inner_b)
    rows, columns = tuple(a.shape[k] for k in outer_a), tuple(b.shape[k] for k in outer_b)
    left = np.transpose(a, outer_a + inner_a).flatten().reshape((count_of(rows), count_of(shared)))
    right = (
        np.transpose(b, inner_b + outer_b).flatten().reshape((count_of(shared), count_of(columns)))
    )
    return (left @ right).reshape(rows + columns)


@defines(np.dot)
def dot(a: Array, b: Array, out: Array = None) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    supported(out is None or out.dtype == np.result_type(a, b), "`out` must have the right dtype")
    supported(out is None or 0 < a.ndim <= 2 and 0 < b.ndim <= 2, "`out` is for matrices only")
    require(out is None or out.shape == a.shape[:-1] + b.shape[1:], "`out` has another shape")
    require(out is None or out.flags.c_contiguous, "`out` must be in C order")
    if a.ndim == 0 or b.ndim == 0:
        return stored(a * b, out)
    if a.ndim <= 2 and b.ndim <= 2:
        return stored(a @ b, out)
    return stored(tensordot(a, b, (-1, max(b.ndim - 2, 0))), out)


@defines(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return conjugated(entries_of(a)) @ entries_of(b)


@defines(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    return dot(a, b if b.ndim < 2 or a.ndim == 0 else np.swapaxes(b, -1, -2))


@defines(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("the vectors differ in length")
    return np.sum(conjugated(a) * b, axis=-1).astype(np.result_type(a, b))


def matvec(x1: Array, x2: Array) -> Array:
    require(np.ndim(x1) > 1 and np.ndim(x2) > 0, "an operand has too few dimensions")
    return (np.asarray(x1) @ np.asarray(x2)[..., None])[..., 0]


def vecmat(x1: Array, x2: Array) -> Array:
    require(np.ndim(x1) > 0 and np.ndim(x2) > 1, "an operand has too few dimensions")
    return (conjugated(np.asarray(x1))[..., None, :] @ np.asarray(x2))[..., 0, :]


if hasattr(np, "matvec"):  # since NumPy 2.2
    defines(np.matvec)(matvec)
    defines(np.vecmat)(vecmat)


@defines(np.outer)
def outer(a: Array, b: Array) -> Array:
    return entries_of(a)[:, None] * entries_of(b)


@defines(np.linalg.outer)
def _outer_of_vectors(x1: Array, x2: Array) -> Array:
    require(np.ndim(x1) == 1 and np.ndim(x2) == 1, "both arguments must be vectors")
    return outer(x1, x2)


@defines(np.kron)
def kron(a: Array, b: Array) -> Array:
    if (ndim := max(np.ndim(a), np.ndim(b))) == 0:
        return np.asarray(a) * np.asarray(b)
    a, b = with_rank(a, ndim), with_rank(b, ndim)
    blocks = a[(slice(None), None) * ndim] * b[(None, slice(None)) * ndim]
    return blocks.reshape(tuple(a.shape[k] * b.shape[k] for k in range(ndim)))


@loop_form(np.cross)
def cross_in_space(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa, axisb, axisc = axis, axis, axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if rarely(a.shape[-1] != 3 or b.shape[-1] != 3):
        raise UnsupportedError("this cross product needs vectors of three entries")
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a, b))
    result[..., 0] = a[..., 1] * b[..., 2] - a[..., 2] * b[..., 1]
    result[..., 1] = a[..., 2] * b[..., 0] - a[..., 0] * b[..., 2]
    result[..., 2] = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return np.moveaxis(result, -1, axisc)


@defines(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """Two vectors in a plane give a number, so here the rank depends on a length."""
    if axis is not None:
        axisa, axisb, axisc = axis, axis, axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] == 2 and b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return cross_in_space(a, b, axisc=axisc)


@defines(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1)


@defines(np.linalg.trace)
def _trace_of_last_axes(x: Array, *, offset: int = 0) -> Array:
    return trace(x, offset, -2, -1)


@defines(np.linalg.cross)
def _cross_along(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    return cross_in_space(x1, x2, axis=axis)


@defines(np.linalg.matmul)
def _matmul(x1: Array, x2: Array) -> Array:
    return np.matmul(x1, x2)


@defines(np.linalg.tensordot)
def _tensordot(x1: Array, x2: Array, *, axes: Any = 2) -> Array:
    return tensordot(x1, x2, axes)


@defines(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Array:
    require(len(arrays) > 1, "there must be two arrays or more")
    for k in range(len(arrays) if len(arrays) > 2 else 0):
        is_end = k == 0 or k == len(arrays) - 1
        if np.ndim(arrays[k]) != 2 and not (is_end and np.ndim(arrays[k]) == 1):
            raise np.linalg.LinAlgError("all but the first and the last must be matrices")
    result = arrays[0]
    for factor in arrays[1:]:
        result = dot(result, factor)
    return result
