"""`scipy.linalg`, in terms of `numpy.linalg` and of a few structured solves."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy
import scipy.linalg as la

from adcompiler.library.elimination import square
from adcompiler.library.reductions import length_of
from adcompiler.rules.axes import Array, adjoint, conjugated, inexact, transposed
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.linalg import hermitian, substitute, triangle
from adcompiler.rules.registry import defines, loop_form, rearranges
from adcompiler.rules.scipy.linalg import (
    mirrored_bands,
    row_order,
    solve_bands,
)
from adcompiler.runtime.errors import UnsupportedError

rearranges(la.block_diag, data=tuple(range(4096)))
rearranges(la.hankel, la.circulant, data=(0, 1, "c", "r"))


TAKES_STACKS = np.lib.NumpyVersion(scipy.__version__) >= "1.16.0"


def checked(a: Array, check_finite: bool) -> Array:
    supported(np.ndim(a) <= 2 or TAKES_STACKS, "this version of SciPy takes one matrix only")
    return _finite(a, check_finite)


def _finite(a: Array, check_finite: bool) -> Array:
    a = inexact(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def one_matrix(a: Array, check_finite: bool) -> Array:
    if np.ndim(a) != 2:
        raise UnsupportedError("this function of `scipy.linalg` is supported for one matrix only")
    return checked(a, check_finite)


def _by_columns(solver: Any, a: Array, b: Array, option: Any) -> Array:
    if b.ndim > 2:
        raise UnsupportedError("the right side must be a vector or a matrix")
    if a.shape[1] != len(b):
        raise ValueError("the right side does not match the matrix")
    return solver(a, b[:, None], option)[:, 0] if b.ndim == 1 else solver(a, b, option)


def _as_assumed(a: Array, assume_a: Any, lower: bool) -> Array:
    """The matrix that a solver sees, when it reads only what its structure leaves free."""
    if assume_a in (None, "gen", "general"):
        return a
    if assume_a in ("pos", "positive definite", "her", "hermitian"):
        return hermitian(a, lower)
    if assume_a in ("sym", "symmetric"):
        return triangle(a, lower) + transposed(np.tril(a, -1) if lower else np.triu(a, 1))
    if assume_a in ("lower triangular", "upper triangular"):
        return triangle(a, assume_a == "lower triangular")
    raise UnsupportedError(f"assume_a={assume_a!r} is not supported")


# `overwrite_a` and the like are never set here: see `rules/overwriting.py`.
@defines(la.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Array:
    a = _as_assumed(np.atleast_2d(checked(a, check_finite)), assume_a, lower)
    if assume_a in ("pos", "positive definite"):
        np.linalg.cholesky(constant(a))  # raises, as SciPy does, unless it is so
    b = np.atleast_1d(checked(b, check_finite))
    supported(not transposed or not np.iscomplexobj(a), "a complex matrix cannot be transposed")
    return np.linalg.solve(np.swapaxes(a, -1, -2) if transposed else a, b)


@defines(la.inv)
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.inv(checked(a, check_finite))


@defines(la.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    a = _finite(a, check_finite)
    return np.linalg.det(np.asarray(a, np.result_type(a, np.float64)))


@defines(la.norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    a = _finite(a, check_finite)
    if (
        a.ndim == 1
        and axis is None
        and not keepdims
        and (ord is None or (isinstance(ord, int) and ord == 2))
    ):
        return length_of(a)  # as BLAS finds it
    return np.linalg.norm(a, ord, axis, keepdims)


@defines(la.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a = square(one_matrix(a, check_finite))
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=np.bool_), 1.0, a)
    supported(trans in (0, 1, 2, "N", "T", "C"), "`trans` must be 0, 1, 2, 'N', 'T' or 'C'")
    if trans not in (0, "N"):
        a, lower = (a.T if trans in (1, "T") else adjoint(a)), not lower
    return _by_columns(substitute, a, checked(b, check_finite), lower)


@defines(la.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(np.atleast_2d(checked(a, check_finite)), upper=not lower)


# The triangle that `cho_factor` does not use holds the input's before SciPy 1.18, and then zeros.
KEEPS_OTHER_TRIANGLE = bool(la.cho_factor(np.eye(2) + 1.0)[0][1, 0])


@defines(la.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    factor = cholesky(one_matrix(a, False), lower, check_finite=check_finite)
    if KEEPS_OTHER_TRIANGLE:
        factor = factor + (np.triu(a, 1) if lower else np.tril(a, -1))
    return factor, lower


@defines(la.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    c, lower = c_and_lower
    c = square(one_matrix(c, check_finite))
    factor = c if lower else adjoint(c)
    halfway = _by_columns(substitute, factor, checked(b, check_finite), True)
    return _by_columns(substitute, adjoint(factor), halfway, False)


@defines(la.lu)
def lu(
    a: Array, permute_l: bool = False, *, check_finite: bool = True, p_indices: bool = False
) -> Any:
    a = one_matrix(a, check_finite)
    (m, n), k = a.shape, min(a.shape)
    # Completed to a square in this way, the matrix keeps its pivots.
    if m > n:
        a = np.hstack((a, unseen(la.lu, a, check_finite=False)[0][:, k:]))
    elif m < n:
        a = np.vstack((a, np.eye(n, dtype=a.dtype)[k:]))
    factors, pivots = la.lu_factor(a, check_finite=False)
    low, high = np.tril(factors[:m, :k], -1) + np.eye(m, k, dtype=a.dtype), np.triu(factors[:k, :n])
    rows = np.argsort(row_order(pivots)[:m])
    if permute_l:
        return low[rows], high
    return rows.astype(np.int32) if p_indices else np.eye(m, dtype=a.real.dtype)[rows], low, high


@defines(la.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    lu, pivots = lu_and_piv
    b, order = checked(b, check_finite), row_order(pivots)
    supported(len(b) == len(order) == len(lu), "the right side does not match the factors")
    if trans == 0:
        return solve_triangular(
            lu, solve_triangular(lu, b[order], 0, True, True), check_finite=False
        )
    return solve_triangular(lu, solve_triangular(lu, b, trans), trans, True, True)[
        np.argsort(order)
    ]


@defines(la.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    below, above = l_and_u
    bands = one_matrix(ab, check_finite)
    if len(bands) != below + above + 1:
        raise ValueError("the number of bands must be l + u + 1")
    return _by_columns(solve_bands, bands, checked(b, check_finite), above)


@defines(la.solveh_banded)
def solveh_banded(ab: Array, b: Array, *, lower: bool = False, check_finite: bool = True) -> Array:
    half = one_matrix(ab, check_finite)
    supported(len(half) != 2 or half.shape[1] > 1, "a tridiagonal matrix needs two rows or more")
    la.cholesky_banded(constant(half), lower=lower)  # raises unless it is positive definite
    other = mirrored_bands(half, 0 if lower else len(half) - 1)
    bands = np.concatenate((other[:-1], half) if lower else (half, other[1:]))
    return _by_columns(solve_bands, bands, checked(b, check_finite), len(half) - 1)


@loop_form(solve_bands)
def _solve_bands(bands: Array, b: Array, above: int) -> Array:
    """Elimination without row swaps, which gives up where it would need them."""
    n, below = len(b), len(bands) - 1 - above
    require(bands.shape[1] == n and below >= 0, "the right side does not match the matrix")
    a, x = inexact(bands).copy(), b.astype(np.result_type(bands, b, 1.0))
    for k in range(n):
        for i in range(k + 1, min(k + below + 1, n)):
            if not abs(a[above + i - k, k]) < 8.0 * abs(a[above, k]):
                raise UnsupportedError("native code does not swap the rows of a banded matrix")
            ratio = a[above + i - k, k] / a[above, k]
            for j in range(k + 1, min(k + above + 1, n)):
                a[above + i - j, j] -= ratio * a[above + k - j, j]
            for c in range(x.shape[1]):
                x[i, c] -= ratio * x[k, c]
    for k in range(n - 1, -1, -1):
        if a[above, k] == 0:
            raise np.linalg.LinAlgError("singular matrix")
        for c in range(x.shape[1]):
            entry = x[k, c]
            for j in range(k + 1, min(k + above + 1, n)):
                entry -= a[above + k - j, j] * x[j, c]
            x[k, c] = entry / a[above, k]
    return x


@loop_form(la.expm)
def _expm(A: Array) -> Array:
    """The power series of a small fraction of `A`, squared back up."""
    a = square(one_matrix(A, True))
    size, squarings = float(np.max(np.sum(np.abs(constant(a)), axis=0))), 0
    while size > 1.0:
        size, squarings = 0.5 * size, squarings + 1
    if squarings > 12:
        raise UnsupportedError("native code would lose digits of so large an exponential")
    small, one = a * 0.5**squarings, np.eye(len(a), dtype=a.dtype)
    result = one
    for k in range(18, 0, -1):
        result = one + (small @ result) / k
    for _ in range(squarings):
        result = result @ result
    return result


@defines(la.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    supported(np.iscomplexobj(a) or not np.iscomplexobj(q), "a complex `q` needs a complex `a`")
    a, q = square(one_matrix(np.atleast_2d(a), True)), checked(q, True)
    a = np.atleast_2d(a).astype(np.result_type(a, q))
    return la.solve_sylvester(a, adjoint(a), np.atleast_2d(q))


@defines(la.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Array, q: Array) -> Array:
    """Cayley's transform turns it into the continuous equation."""
    supported(
        np.asarray(a).dtype.kind in "fc" or np.asarray(a).dtype == np.int64,
        "the matrix must be of floats",
    )
    a = one_matrix(np.atleast_2d(a), True)
    inverse = np.linalg.inv(a + np.eye(len(a)))
    np.linalg.inv(constant(a) - np.eye(len(a)))  # raises, as SciPy does, for an eigenvalue of one
    source = -2.0 * inverse @ np.atleast_2d(q) @ adjoint(inverse)
    return solve_continuous_lyapunov(np.eye(len(a)) - 2.0 * inverse, source)


@defines(la.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Array:
    c = np.asarray(c)
    r = conjugated(c) if r is None else np.asarray(r)
    if c.ndim != 1 or r.ndim != 1:
        raise UnsupportedError("`toeplitz` is supported only for vectors")
    supported(len(c) > 0 and len(r) > 0, "the vectors may not be empty")
    entries = np.concatenate((r[:0:-1], c))
    return entries[np.arange(len(c))[:, None] - np.arange(len(r)) + len(r) - 1]


@defines(la.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Array) -> Array:
    recorded_only()  # SciPy's recursion fails on some matrices that are not singular
    matrix = toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else toeplitz(c_or_cr)
    return np.linalg.solve(matrix, b)


@defines(la.hankel)
def hankel(c: Array, r: Array = None) -> Array:
    c = np.asarray(c)
    r = np.zeros_like(c) if r is None else np.asarray(r)
    supported(c.ndim == 1 and r.ndim == 1, "`hankel` is supported only for vectors")
    return np.concatenate((c, r[1:]))[np.arange(len(c))[:, None] + np.arange(len(r))]


@defines(la.circulant)
def circulant(c: Array) -> Array:
    c = np.asarray(c)
    supported(c.ndim == 1, "`circulant` is supported only for a vector")
    steps = np.arange(len(c))
    return c[(steps[:, None] - steps) % len(c)]


@defines(la.block_diag)
def block_diag(*arrs: Array) -> Array:
    blocks = [one_matrix(np.atleast_2d(a), False) for a in arrs]
    shape = sum([len(a) for a in blocks]), sum([a.shape[1] for a in blocks])
    result = np.zeros(shape, np.result_type(*[np.asarray(a) for a in arrs]))
    row, column = 0, 0
    for a in blocks:
        result[row : row + a.shape[0], column : column + a.shape[1]] = a
        row, column = row + a.shape[0], column + a.shape[1]
    return result


@defines(la.solve_circulant)
def solve_circulant(c: Array, b: Array) -> Array:
    """The first axis of `b` and of the result is the one that is solved for."""
    c, b = np.atleast_1d(c), np.moveaxis(np.atleast_1d(b), 0, -1)
    require(c.shape[-1] == b.shape[-1], "the lengths of c and b differ")
    spectrum = np.fft.fft(c)
    sizes = np.abs(constant(spectrum))
    least = np.max(sizes, axis=-1, keepdims=True) * c.shape[-1] * np.finfo(np.float64).eps
    supported(np.all(np.isfinite(sizes)), "the entries must be finite")
    if np.any(sizes <= least):
        raise np.linalg.LinAlgError("near singular circulant matrix.")
    x = np.fft.ifft(np.fft.fft(b) / spectrum)
    return np.moveaxis(x if np.iscomplexobj(c) or np.iscomplexobj(b) else np.real(x), -1, 0)


@defines(la.khatri_rao)
def khatri_rao(a: Array, b: Array) -> Array:
    require(np.shape(a)[-1] == np.shape(b)[-1], "both must have the same number of columns")
    return np.einsum("ik,jk->ijk", a, b).reshape(-1, np.shape(a)[1])
