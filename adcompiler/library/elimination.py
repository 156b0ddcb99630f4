"""Solves, determinants and the Cholesky factor in scalar loops, for native code.

Each entry of a factor is summed up in a scalar and stored once, so a reverse sweep has to
record one value for each entry, not one for each multiplication.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, adjoint, conjugated, count_of, inexact, written_once
from adcompiler.rules.limits import supported
from adcompiler.rules.linalg import lower_half, stacked_matmul, substitute
from adcompiler.rules.registry import loop_form
from adcompiler.runtime.arithmetic import times

SlogdetResult = type(np.linalg.slogdet(np.ones((1, 1))))


def square(a: Array) -> Array:
    a = inexact(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("the last two dimensions must be square")
    return a


def _each(function: Any, shape: tuple[int, ...], *stacks: Array) -> Array:
    """`function` of each matrix in turn, where it gives something of `shape`."""
    batch = np.broadcast_shapes(*[a.shape[:-2] for a in stacks])
    count = count_of(batch)
    flat = [
        np.broadcast_to(a, batch + a.shape[-2:]).reshape((count, *a.shape[-2:])) for a in stacks
    ]
    result = np.empty((count, *shape), np.result_type(*stacks))
    for k in range(count):
        result[k] = function(*[a[k] for a in flat])
    return result.reshape(batch + shape)


def factorised(a: Array, strict: bool = True) -> tuple[Array, Array, float]:
    """Both triangular factors of `a[order]` in one matrix, `order`, and its parity.

    `lu[order[i]]` is row i of the factors: rows are never moved. If `strict`, a pivot must be more
    than rounding error.
    """
    n = len(a)
    lu, order, parity = np.empty_like(a), np.arange(n), 1.0
    noise = 32.0 * float(np.finfo(a.dtype).eps)  # LAPACK may find a zero for a smaller pivot
    for j in range(n):
        pivot, largest = j, 0.0
        for i in range(n):
            row = order[i]
            entry = a[row, j]
            for k in range(min(i, j)):
                entry -= lu[row, k] * lu[order[k], j]
            lu[row, j] = entry
            if i >= j and abs(entry) > largest:
                pivot, largest = i, float(abs(entry))
        if largest == 0.0:
            raise np.linalg.LinAlgError("Singular matrix")
        if pivot != j:
            order[j], order[pivot], parity = order[pivot], order[j], -parity
        if strict:
            taken = 0.0
            for k in range(j):
                taken += float(abs(lu[order[j], k] * lu[order[k], j]))
            supported(largest > noise * taken, "the matrix is singular")
        for i in range(j + 1, n):
            lu[order[i], j] /= lu[order[j], j]
    return lu, order, parity


def _solved(a: Array, b: Array) -> Array:
    lu, order, _ = factorised(a)
    n = len(a)
    y, x = np.empty(b.shape, a.dtype), np.empty(b.shape, a.dtype)
    for j in range(b.shape[1]):
        for i in range(n):
            entry = b[order[i], j]
            for k in range(i):
                entry -= lu[order[i], k] * y[k, j]
            y[i, j] = entry
        for i in range(n - 1, -1, -1):
            entry = y[i, j]
            for k in range(i + 1, n):
                entry -= lu[order[i], k] * x[k, j]
            x[i, j] = entry / lu[order[i], i]
    return x


@loop_form(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    if np.ndim(b) == 1:
        return solve(a, np.asarray(b)[:, None])[..., 0]
    a, b = square(a), inexact(b)
    if b.shape[-2] != a.shape[-1]:
        raise ValueError("the right side does not match the matrix")
    dtype = np.result_type(a, b)
    a, b = np.asarray(a, dtype=dtype), np.asarray(b, dtype=dtype)
    return _solved(a, b) if a.ndim == 2 and b.ndim == 2 else _each(_solved, b.shape[-2:], a, b)


@loop_form(np.linalg.inv)
def inv(a: Array) -> Array:
    a = square(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype))


def _pivots(a: Array, strict: bool) -> Array:
    """Numbers whose product is the determinant."""
    lu, order, parity = factorised(a, strict)
    pivots = np.empty(len(a), a.dtype)
    for i in range(len(a)):
        pivots[i] = lu[order[i], i] * (parity if i == 0 else 1.0)
    return pivots


def _all_pivots(a: Array, strict: bool) -> Array:
    a = square(a)
    if a.ndim == 2:
        return _pivots(a, strict)
    return _each(lambda matrix: _pivots(matrix, strict), a.shape[-1:], a)


@loop_form(np.linalg.det)
def det(a: Array) -> Array:
    result = np.prod(_all_pivots(a, strict=False), axis=-1)
    supported(np.all(np.isfinite(result) & (result != 0)), "a product leaves the range of floats")
    return result


@loop_form(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    pivots = _all_pivots(a, strict=True)
    sizes = np.abs(pivots)
    signs = pivots / sizes if np.iscomplexobj(pivots) else np.sign(pivots)
    return SlogdetResult(np.prod(signs, axis=-1), np.sum(np.log(sizes), axis=-1))


def _cholesky(a: Array) -> Array:
    factor = written_once(np.zeros(a.shape, a.dtype))
    noise = 4.0 * np.finfo(a.dtype).eps  # whether LAPACK accepts a smaller pivot is up to rounding
    for i in range(len(a)):
        for j in range(i + 1):
            entry = a[i, j]
            for k in range(j):
                entry -= factor[i, k] * conjugated(factor[j, k])
            if j < i:
                factor[i, j] = entry / factor[j, j]
            elif np.real(entry) > 0:
                supported(np.real(entry) > noise * np.real(a[i, i]), "the matrix is singular")
                factor[i, i] = math.sqrt(np.real(entry))
            else:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
    return factor


@loop_form(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    if upper:
        return adjoint(cholesky(adjoint(a)))
    a = square(a)
    return _cholesky(a) if a.ndim == 2 else _each(_cholesky, a.shape[-2:], a)


@loop_form(substitute)
def _substitute(a: Array, b: Array, lower: bool) -> Array:
    n = len(a)
    x = written_once(np.empty(b.shape, np.result_type(a, b)))
    given = b.astype(x.dtype)
    for step in range(n):
        i = step if lower else n - 1 - step
        if a[i, i] == 0:
            raise np.linalg.LinAlgError("singular matrix")
        first = 0 if lower else i + 1
        for j in range(b.shape[1]):
            entry = given[i, j]
            for k in range(first, first + step):
                entry -= a[i, k] * x[k, j]
            x[i, j] = entry / a[i, i]
    return x


@loop_form(lower_half)
def _lower_half(a: Array) -> Array:
    return np.tril(a) * (1.0 - 0.5 * np.eye(a.shape[-1], dtype=np.real(a).dtype))


@loop_form(stacked_matmul)
def _stacked_matmul(a: Array, b: Array, careful: bool = False) -> Array:
    if a.shape[-1] <= 4 or careful:
        left, right = a[..., None], b[..., None, :, :]
        return np.sum(times(left, right) if careful else left * right, axis=-2)
    return _each(np.matmul, (a.shape[-2], b.shape[-1]), a, b)
