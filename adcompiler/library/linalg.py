"""Norms, least squares and the rest of `numpy.linalg` that is built from its primitives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.reductions import root
from adcompiler.rules.axes import (
    Array,
    Axes,
    adjoint,
    axes_of,
    count_of,
    inexact,
    kept,
    squared_size,
)
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import require, supported
from adcompiler.rules.linalg import pseudo_inverse
from adcompiler.rules.registry import defines


@defines(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = inexact(x)
    is_whole = isinstance(ord, (int, np.integer))  # a float may be varied, so it takes no shortcut
    if is_whole and ord == 2:
        return root(np.sum(squared_size(x), axis=axis, keepdims=keepdims))
    size = np.abs(x)
    if ord == np.inf:
        return np.max(size, axis=axis, keepdims=keepdims, initial=0.0)
    if ord == -np.inf:
        return np.min(size, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum((size != 0).astype(size.dtype), axis=axis, keepdims=keepdims)
    if is_whole and ord == 1:
        return np.sum(size, axis=axis, keepdims=keepdims)
    terms = squared_size(x) ** (0.5 * ord) if ord == 2 else size**ord  # smooth where it can be
    total = np.sum(terms, axis=axis, keepdims=keepdims)
    return np.where(total == 0, 0.0, np.where(total == 0, 1.0, total) ** (1.0 / ord))[()]


def _matrix_norm(x: Array, ord: Any) -> Array:
    if ord in ("fro", "f"):
        return vector_norm(x, axis=(-2, -1))
    if ord == "nuc":
        return np.sum(svdvals(x), axis=-1)
    if ord in (2, -2):
        return svdvals(x)[..., 0 if ord == 2 else -1][()]
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = np.sum(np.abs(x), axis=-2 if ord in (1, -1) else -1)
    return np.max(sums, axis=-1) if ord > 0 else np.min(sums, axis=-1)


@defines(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    x = inexact(x)
    axes = axes_of(axis, x.ndim)
    require(axis is None or len(axes) in (1, 2), "a norm is taken over one axis or two")
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("this order of norm does not suit this number of dimensions")
    result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
    return kept(result, axes, x.ndim) if keepdims else result


@defines(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@defines(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    if p is None or p in (2, -2):
        s = svdvals(x)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return matrix_norm(x, ord=p) * matrix_norm(np.linalg.inv(x), ord=p)


@defines(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return np.linalg.svd(x, compute_uv=False)


@defines(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: Any = "L") -> Array:
    supported(np.all(np.isfinite(a)), "the entries must be finite")
    return np.linalg.eigh(a, UPLO)[0]


@defines(np.linalg.eigvals)
def eigvals(a: Array) -> Array:
    return np.linalg.eig(a)[0]


@defines(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("the last two dimensions must be square")
    if n == 1:  # not a copy, in NumPy either
        return a
    if n < 0:
        a, n = np.linalg.inv(a), -n
    result, is_identity = np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype), True
    while n > 0:
        if n % 2 == 1:  # the identity's zeros would spread a NaN
            result, is_identity = a.copy() if is_identity else result @ a, False
        n = n // 2
        if n > 0:
            a = a @ a
    return result


@defines(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, *, rtol: Any = None) -> Array:
    a = inexact(a)
    require(rcond is None or rtol is None, "`rtol` and `rcond` cannot both be set")
    cutoff = rcond if rcond is not None else rtol if rtol is not None else 1e-15
    supported(np.ndim(cutoff) == 0, "the cutoff must be one number")
    s = svdvals(constant(a))
    used = s > cutoff * s[..., :1]
    if np.all(used | (s <= 100 * np.finfo(s.dtype).eps * s[..., :1])):
        return pseudo_inverse(a, cutoff)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return adjoint(vh) @ (np.where(used, 1.0 / np.where(used, s, 1.0), 0.0)[..., None] * adjoint(u))


@defines(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Any, Array]:
    dtype = np.result_type(inexact(a), inexact(b))
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    supported(b.ndim < 3 and np.all(np.isfinite(b)), "the right side must be a finite matrix")
    height, width = a.shape
    eps = np.finfo(a.dtype).eps
    cutoff = eps * max(height, width) if rcond is None else rcond
    cutoff = eps / 2 if cutoff <= 0 or cutoff >= 1 else cutoff  # as LAPACK has it
    s = svdvals(a)
    rank = np.count_nonzero(s > cutoff * s[0])
    x = pinv(a, cutoff) @ b
    residuals = np.sum(squared_size(b - a @ x).reshape(height, -1), axis=0)
    return x, residuals if rank == width < height else residuals[:0], rank, s


@defines(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Array:
    require(ind > 0, "`ind` must be positive")
    shape = np.shape(a)
    inverse = np.linalg.inv(np.reshape(a, (count_of(shape[:ind]), -1)))
    return inverse.reshape(shape[ind:] + shape[:ind])


@defines(np.linalg.tensorsolve)
def tensorsolve(a: Array, b: Array) -> Array:
    x = np.linalg.solve(np.reshape(a, (np.size(b), -1)), np.ravel(b))
    return x.reshape(np.shape(a)[np.ndim(b) :])
