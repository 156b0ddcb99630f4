"""Arithmetic that adjoints need and NumPy lacks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.runtime.sums import total


def times(a: Any, b: Any, *more: Any) -> Any:
    """The product, but zero wherever a factor is, even if another is infinite or NaN."""
    if more:
        return times(times(a, b), *more)
    product = a * b
    if not isinstance(product, np.ndarray):
        return type(product)(0) if product != product and (a == 0 or b == 0) else product
    if (size := np.vdot(product, product)) != size:  # the quickest test for a NaN
        product[(a == 0) | (b == 0)] = 0
    return product


def has_nan(x: Any) -> bool:
    if type(x) is np.ndarray:  # a product is the quickest way through all its entries
        return math.isnan(np.vdot(x, x)) if x.dtype.kind == "f" else bool(np.isnan(x).any())
    return bool(x != x)


def times_matrix(a: Any, b: Any) -> Any:
    """`a @ b` for vectors and matrices, in which zero times infinity or NaN is zero."""
    product = a @ b
    if not np.isnan(product).any():
        return product
    if a.ndim == 2:
        return np.array([times_matrix(row, b) for row in a])
    return times(a if b.ndim == 1 else a[:, None], b).sum(axis=0)


def unbroadcast(d: Any, shape: tuple[int, ...]) -> Any:
    """Sum `d` over the axes along which a value of `shape` was broadcast."""
    if np.shape(d) == shape:
        return d
    extra = np.ndim(d) - len(shape)
    stretched = (extra + k for k, length in enumerate(shape) if length == 1)
    return total(np.asarray(d), (*range(extra), *stretched)).reshape(shape)[()]


def unordered_add(so_far: Any, term: Any) -> Any:
    """A step of a sum that native code may regroup, in order to vectorise it."""
    return so_far + term


def with_slope_of(value: Any, other: Any) -> Any:
    """`value`, with the derivative of `other`."""
    return value


def with_slope(value: Any, x: Any, slope: Any) -> Any:
    """`value`, whose derivative also has `slope` times that of `x`."""
    return value
