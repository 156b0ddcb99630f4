"""`outer`, `reduce`, `reduceat`, `accumulate` and `at` of the ufuncs that take two floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.reductions import length_of, log_of_sum
from adcompiler.rules.axes import Array, Axes, along, axis_of, inexact
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import defines


def _define_outer(ufunc: Any) -> None:
    @defines(ufunc.outer)
    def outer(A: Array, B: Array) -> Array:
        return ufunc(np.asarray(A)[(...,) + (None,) * np.ndim(B)], np.asarray(B))


def _define_reductions(ufunc: Any, reduction: Any) -> None:
    @defines(ufunc.reduce)
    def reduce(array: Array, axis: Axes = 0, *, keepdims: bool = False, initial: Any = None) -> Any:
        result = reduction(np.asarray(array), axis=axis, keepdims=keepdims)
        return result if initial is None else ufunc(result.dtype.type(initial), result)

    @defines(ufunc.reduceat)
    def reduceat(array: Array, indices: Array, axis: int = 0) -> Array:
        array = np.asarray(array)
        axis = axis_of(axis, array.ndim)
        for index in indices:
            if not 0 <= index < array.shape[axis]:
                raise IndexError("an index is out of bounds")
        ends = [*indices[1:], array.shape[axis]]
        return np.stack([of_span(array, indices[k], ends[k], axis) for k in range(len(ends))], axis)

    def of_span(array: Array, start: int, end: int, axis: int) -> Array:
        """A lone entry is given as it is, sign and all."""
        result = reduction(array[along(axis, slice(start, max(end, start + 1)))], axis=axis)
        return result if end > start + 1 else array[along(axis, start)].astype(result.dtype)


def _define_accumulate(ufunc: Any) -> None:
    @defines(ufunc.accumulate)
    def accumulate(array: Array, axis: int = 0) -> Array:
        """Each round doubles the number of entries that a result has taken in."""
        a = np.array(inexact(array) if ufunc in (np.logaddexp, np.hypot) else array)
        axis = axis_of(axis, a.ndim)
        reach = 1
        while reach < a.shape[axis]:
            later = along(axis, slice(reach, None))
            a[later] = ufunc(a[along(axis, slice(0, -reach))], a[later])
            reach *= 2
        return a


def _define_at(ufunc: Any) -> None:
    @defines(ufunc.at, once=True)
    def at(a: Array, indices: Any, b: Array) -> None:
        places = np.arange(a.size).reshape(a.shape)[indices]
        supported(np.ndim(b) in (0, np.ndim(places)), "the values must be shaped like the indices")
        values = np.broadcast_to(b, np.shape(places)).flatten()
        supported(np.can_cast(values.dtype, a.dtype, "same_kind"), "the dtypes must be alike")
        for k, place in enumerate(np.ravel(places)):
            entry = np.unravel_index(place, a.shape)
            a[entry] = ufunc(a[entry], values[k])


@defines(np.add.accumulate)
def _add_accumulate(array: Array, axis: int = 0) -> Array:
    return np.cumsum(array, axis_of(axis, np.ndim(array)))


@defines(np.multiply.accumulate)
def _multiply_accumulate(array: Array, axis: int = 0) -> Array:
    return np.cumprod(array, axis_of(axis, np.ndim(array)))


@defines(np.subtract.at, once=True)
def _subtract_at(a: Array, indices: Any, b: Array) -> None:
    np.add.at(a, indices, np.negative(np.asarray(b, np.result_type(a, np.asarray(b)))))


REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logaddexp: log_of_sum,
    np.hypot: length_of,
}
for binary, reduction in REDUCTIONS.items():
    _define_reductions(binary, reduction)
for binary in (*REDUCTIONS, np.subtract, np.divide, np.power, np.arctan2):
    _define_outer(binary)
for binary in (np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp, np.hypot):
    _define_accumulate(binary)
for binary in (np.multiply, np.maximum, np.minimum):
    _define_at(binary)
