"""Rules for solves, inverses, determinants and the Cholesky factor, on stacks of matrices too."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, adjoint, conjugated, transposed
from adcompiler.rules.elementwise import unseen
from adcompiler.rules.reductions import product_of_others
from adcompiler.rules.registry import primitive
from adcompiler.runtime.arithmetic import unbroadcast

LARGEST_FOR_MINORS = 24  # the minors of a matrix take memory that grows as its size to the fourth


def columns(b: Array, like: Array) -> Array:
    """A right side or a solution as a matrix, given the right side that the caller passed."""
    return np.asarray(b)[..., None] if np.ndim(like) == 1 else np.asarray(b)


def stacked_matmul(a: Array, b: Array, careful: bool = False) -> Array:
    """`a @ b` for stacks of matrices. With `careful`, zero times infinity or NaN is zero."""
    product = a @ b
    if not careful or not np.isnan(product).any():
        return product
    left, right = a[..., None], b[..., None, :, :]
    return np.where((left == 0) | (right == 0), 0, left * right).sum(axis=-2)


def _stacked_tangent(tangents: Any, out: Array, a: Array, b: Array, careful: bool = False) -> Array:
    d_a, d_b = tangents[:2]
    by_a = 0.0 if d_a is None else stacked_matmul(d_a, b, True)
    return by_a if d_b is None else by_a + stacked_matmul(a, d_b, True)


def _stacked_pullback(d_out: Array, out: Array, a: Array, b: Array, careful: bool = False) -> Any:
    d_a, d_b = stacked_matmul(d_out, adjoint(b), True), stacked_matmul(adjoint(a), d_out, True)
    return unbroadcast(d_a, a.shape), unbroadcast(d_b, b.shape), None


primitive(stacked_matmul, _stacked_tangent, _stacked_pullback)


def _solve_tangent(tangents: Any, out: Array, a: Array, b: Array) -> Array:
    d_a, d_b = tangents
    change = 0.0 if d_b is None else columns(d_b, b)
    if d_a is not None:
        change = change - np.asarray(d_a) @ columns(out, b)
    return np.linalg.solve(a, change).reshape(out.shape)


def _solve_pullback(d_out: Array, out: Array, a: Array, b: Array) -> Any:
    d_b = np.linalg.solve(adjoint(a), columns(d_out, b))
    d_a = -d_b @ adjoint(columns(out, b))
    d_b = d_b[..., 0] if np.ndim(b) == 1 else d_b
    return unbroadcast(d_a, np.shape(a)), unbroadcast(d_b, np.shape(b))


primitive(np.linalg.solve, _solve_tangent, _solve_pullback)
primitive(
    np.linalg.inv,
    lambda tangents, out, a: -out @ np.asarray(tangents[0]) @ out,
    lambda d_out, out, a: (-adjoint(out) @ d_out @ adjoint(out),),
)


def _is_ill_conditioned(a: Array) -> Any:
    return np.any(unseen(np.linalg.cond, a, 1) > 1e6)


def _cofactors(a: Array, determinant: Array) -> Array:
    """The slope of a determinant, which exists whether or not the inverse does."""
    n = a.shape[-1]
    if n == 1:
        return np.ones_like(a)
    if not _is_ill_conditioned(a):
        return np.asarray(determinant)[..., None, None] * transposed(np.linalg.inv(a))
    if n <= LARGEST_FOR_MINORS:
        others = np.arange(n - 1) + (np.arange(n - 1) >= np.arange(n)[:, None])
        minors = a[..., others[:, None, :, None], others[None, :, None, :]]
        signs = 1 - 2 * ((np.arange(n) + np.arange(n)[:, None]) % 2)
        return signs.astype(a.dtype) * np.linalg.det(minors)
    if np.all(determinant != 0):
        return np.asarray(determinant)[..., None, None] * transposed(np.linalg.inv(a))
    u, s, vh = np.linalg.svd(a)
    turn = np.asarray(np.linalg.det(u @ vh))[..., None, None]
    return turn * conjugated((u * product_of_others(s)[..., None, :]) @ vh)


def _det_tangent(tangents: Any, out: Array, a: Array) -> Array:
    return np.sum(_cofactors(np.asarray(a), out) * np.asarray(tangents[0]), axis=(-2, -1))


def _det_pullback(d_out: Array, out: Array, a: Array) -> Any:
    return (np.asarray(d_out)[..., None, None] * conjugated(_cofactors(np.asarray(a), out)),)


def _slogdet_tangent(tangents: Any, out: Any, a: Array) -> Any:
    d_log = np.sum(transposed(np.linalg.inv(a)) * np.asarray(tangents[0]), axis=(-2, -1))
    if np.iscomplexobj(d_log):
        return 1j * out[0] * np.imag(d_log), np.real(d_log)
    return np.zeros_like(d_log)[()], d_log


primitive(np.linalg.det, _det_tangent, _det_pullback)
primitive(np.linalg.slogdet, _slogdet_tangent)


def triangle(a: Array, lower: bool) -> Array:
    return np.tril(a) if lower else np.triu(a)


def lower_half(a: Array) -> Array:
    """The lower triangle with its diagonal halved: with its own adjoint, it sums to `a`."""
    half, k = np.tril(a) * 1.0, np.arange(a.shape[-1])
    half[..., k, k] *= 0.5
    return half


# As a primitive it is one line of generated code. It is its own adjoint.
primitive(
    lower_half,
    lambda tangents, out, a: lower_half(tangents[0]),
    lambda d_out, out, a: (lower_half(d_out),),
)


def hermitian(a: Array, lower: bool) -> Array:
    """The matrix that LAPACK sees when it reads one triangle of `a`."""
    half = lower_half(np.asarray(a) if lower else adjoint(a))
    return half + adjoint(half)


def substitute(a: Array, b: Array, lower: bool) -> Array:
    """Solve with one triangle of `a`, for each column of the matrix `b`."""
    from scipy.linalg import solve_triangular

    return solve_triangular(a, b, lower=lower, check_finite=False)


def _substitute_tangent(tangents: Any, out: Array, a: Array, b: Array, lower: bool) -> Array:
    d_a, d_b = tangents[:2]
    change = 0.0 if d_b is None else d_b
    return substitute(a, change if d_a is None else change - triangle(d_a, lower) @ out, lower)


def _substitute_pullback(d_out: Array, out: Array, a: Array, b: Array, lower: bool) -> Any:
    d_b = substitute(adjoint(a), d_out, not lower)
    return triangle(-d_b @ adjoint(out), lower), d_b, None


primitive(substitute, _substitute_tangent, _substitute_pullback)


def _sandwiched(factor: Array, middle: Array, lower: bool) -> Array:
    """`inv(factor) @ middle @ adjoint(inv(factor))`, where `middle` is Hermitian."""
    if factor.ndim > 2:
        return np.linalg.solve(factor, adjoint(np.linalg.solve(factor, middle)))
    return substitute(factor, adjoint(substitute(factor, middle, lower)), lower)


def _cholesky_tangent(tangents: Any, out: Array, a: Array, *, upper: bool = False) -> Array:
    factor = adjoint(out) if upper else out
    d_factor = factor @ lower_half(_sandwiched(factor, hermitian(tangents[0], not upper), True))
    return adjoint(d_factor) if upper else d_factor


def cholesky_adjoint(factor: Array, d_factor: Array) -> Array:
    """The adjoint of a matrix's lower triangle, from that of its Cholesky factor."""
    n, h = len(factor), len(factor) // 2
    if n <= 64:
        return _in_one_block(factor, d_factor)
    # The factorisation by halves, in reverse, takes a fifth of the work of that formula.
    first, below = factor[:h, :h], factor[h:, :h]
    d_a = np.zeros((n, n), np.result_type(factor, d_factor))
    d_a[h:, h:] = last = cholesky_adjoint(factor[h:, h:], d_factor[h:, h:])
    d_below = d_factor[h:, :h] - (last + last.conj().T) @ below
    d_a[h:, :h] = side = substitute(first.conj().T, d_below.conj().T, False).conj().T
    d_a[:h, :h] = cholesky_adjoint(first, d_factor[:h, :h] - side.conj().T @ below)
    return d_a


def _in_one_block(factor: Array, d_factor: Array) -> Array:
    half, upper = lower_half(factor.conj().T @ np.tril(d_factor)), factor.conj().T
    halfway = substitute(upper, half + half.conj().T, False)
    return lower_half(substitute(upper, halfway.conj().T, False))


def _cholesky_adjoint_tangent(tangents: Any, out: Array, factor: Array, d_factor: Array) -> Array:
    by_factor, by_adjoint = tangents
    change = 0.0 if by_adjoint is None else _in_one_block(factor, by_adjoint)
    if by_factor is None:
        return change
    moved, upper = adjoint(triangle(by_factor, True)), adjoint(factor)
    inner = _sandwiched(upper, hermitian(moved @ triangle(d_factor, True), True), False)
    outer = substitute(upper, moved @ (out + adjoint(out)), False)
    return change + lower_half(inner - outer - adjoint(outer))


primitive(cholesky_adjoint, _cholesky_adjoint_tangent)


def _cholesky_pullback(d_out: Array, out: Array, a: Array, *, upper: bool = False) -> Any:
    factor, d_factor = (adjoint(out), adjoint(d_out)) if upper else (out, d_out)
    if factor.ndim == 2:
        d_a = cholesky_adjoint(factor, d_factor)
    else:
        middle = hermitian(adjoint(factor) @ triangle(d_factor, True), True)
        d_a = lower_half(_sandwiched(adjoint(factor), middle, False))
    return (adjoint(d_a) if upper else d_a,)


primitive(np.linalg.cholesky, _cholesky_tangent, _cholesky_pullback)


def pseudo_inverse(a: Array, cutoff: Any) -> Array:
    """`np.linalg.pinv`, where all that `cutoff` discards is rounding error."""
    return np.linalg.pinv(a, cutoff)


def _pseudo_inverse_tangent(tangents: Any, out: Array, a: Array, cutoff: Any) -> Array:
    d_a = tangents[0]
    missed = adjoint(d_a) - (adjoint(d_a) @ a) @ out
    unreached = adjoint(d_a) - out @ (a @ adjoint(d_a))
    d_out = -(out @ d_a) @ out
    if np.all(np.abs(np.trace(out @ a, 0, -2, -1) - a.shape[-1]) < 0.5):  # full column rank
        return d_out + (out @ adjoint(out)) @ missed
    return d_out + (out @ adjoint(out)) @ missed + (unreached @ adjoint(out)) @ out


primitive(pseudo_inverse, _pseudo_inverse_tangent)
