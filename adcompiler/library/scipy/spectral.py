"""The eigenvalues and singular values of `scipy.linalg`, and what is made of them."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as la

from adcompiler.library.elimination import square
from adcompiler.library.scipy.linalg import checked, one_matrix
from adcompiler.library.stand_ins import valued_as
from adcompiler.rules.axes import Array, adjoint
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.linalg import hermitian
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError


@defines(la.eigh)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    check_finite: bool = True,
) -> Any:
    a = hermitian(square(one_matrix(a, check_finite)), lower)
    if b is None:
        values, vectors = np.linalg.eigh(a)
    else:
        inverse = np.linalg.inv(np.linalg.cholesky(hermitian(one_matrix(b, check_finite), lower)))
        values, vectors = np.linalg.eigh(inverse @ a @ adjoint(inverse))
        vectors = adjoint(inverse) @ vectors
    first, last = (0, len(a) - 1) if subset_by_index is None else subset_by_index
    require(subset_by_index is None or 0 <= first <= last < len(a), "the subset is out of range")
    values, vectors = values[first : last + 1], vectors[:, first : last + 1]
    if eigvals_only:
        return values
    metric = None if b is None else constant(np.asarray(b))
    theirs = la.eigh(constant(a), metric, lower=lower, subset_by_index=subset_by_index)[1]
    return values, _signed_like(vectors, theirs)


def _signed_like(vectors: Array, theirs: Array) -> Array:
    """SciPy's drivers give eigenvectors other signs than NumPy's."""
    if np.iscomplexobj(vectors):
        raise UnsupportedError("use `numpy.linalg.eigh` for the eigenvectors of a complex matrix")
    return valued_as(theirs, np.sign(np.sum(vectors * theirs, axis=0)) * vectors)


@defines(la.eigvalsh)
def eigvalsh(
    a: Array, b: Array = None, *, lower: bool = True, subset_by_index: Any = None
) -> Array:
    return eigh(a, b, lower=lower, eigvals_only=True, subset_by_index=subset_by_index)


@defines(la.eigh_tridiagonal)
def eigh_tridiagonal(
    d: Array, e: Array, eigvals_only: bool = False, select: str = "a", select_range: Any = None
) -> Any:
    if select not in ("a", "i"):
        raise UnsupportedError("eigenvalues can be selected only by index")
    d, e = checked(d, True), checked(e, True)
    supported(
        d.ndim == 1 and e.ndim == 1 and d.dtype.kind == e.dtype.kind == "f",
        "d and e must be real vectors",
    )
    require(len(d) == len(e) + 1, "d must have one more entry than e")
    if select == "i":
        require(len(select_range) == 2, "the range must have two ends")
        require(0 <= select_range[0] <= select_range[1] < len(d), "the range is out of bounds")
    values, vectors = np.linalg.eigh(np.diag(d) + np.diag(e, -1))
    chosen = slice(None) if select == "a" else slice(select_range[0], select_range[1] + 1)
    if eigvals_only:
        return values[chosen]
    fixed = constant(np.asarray(d)), constant(np.asarray(e))
    theirs = la.eigh_tridiagonal(*fixed, False, select, select_range)[1]
    return values[chosen], _signed_like(vectors[:, chosen], theirs)


@defines(la.eigvalsh_tridiagonal)
def eigvalsh_tridiagonal(d: Array, e: Array, select: str = "a", select_range: Any = None) -> Array:
    return eigh_tridiagonal(d, e, True, select, select_range)


@defines(la.eig)
def eig(a: Array) -> tuple[Array, Array]:
    recorded_only()  # the two libraries may order and sign their results otherwise
    values, vectors = np.linalg.eig(a)
    return values + 0j, vectors


@defines(la.eigvals)
def eigvals(a: Array) -> Array:
    recorded_only()
    return eig(a)[0]


@defines(la.svd)
def svd(
    a: Array, full_matrices: Any = True, compute_uv: Any = True, *, check_finite: bool = True
) -> Any:
    return np.linalg.svd(checked(a, check_finite), full_matrices, compute_uv)


@defines(la.svdvals)
def svdvals(a: Array) -> Array:
    return svd(a, compute_uv=False)


@defines(la.qr)
def qr(a: Array, *, mode: str = "full", check_finite: bool = True) -> Any:
    if mode not in ("full", "economic"):
        raise UnsupportedError(f"`qr` does not support mode={mode!r}")
    return np.linalg.qr(checked(a, check_finite), "complete" if mode == "full" else "reduced")


def _nearest_rotation(a: Array) -> Array:
    """It is smooth where singular values repeat, though their vectors are not."""
    a = one_matrix(a, True)
    if a.shape[0] < a.shape[1]:
        return adjoint(_nearest_rotation(adjoint(a)))
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    if s[-1] <= 1e-3 * s[0]:  # squaring the matrix would lose too many digits
        return u @ vh
    return valued_as(constant(u @ vh), a @ np.linalg.inv(la.sqrtm(adjoint(a) @ a)))


@defines(la.polar)
def polar(a: Array, side: str = "right") -> tuple[Array, Array]:
    if side not in ("right", "left"):
        raise ValueError("side must be 'right' or 'left'")
    rotation = _nearest_rotation(a)
    return rotation, adjoint(rotation) @ a if side == "right" else a @ adjoint(rotation)


@defines(la.pinv)
def pinv(a: Array, *, rtol: Any = None, check_finite: bool = True) -> Array:
    a = checked(a, check_finite)
    supported(np.all(np.isfinite(a)), "the entries must be finite")
    supported(rtol is None or rtol >= 0, "`rtol` must be zero or more")
    return np.linalg.pinv(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol)


@defines(la.lstsq)
def lstsq(a: Array, b: Array, cond: Any = None, *, check_finite: bool = True) -> Any:
    a = one_matrix(a, check_finite)
    supported(np.ndim(0 if cond is None else cond) == 0, "`cond` must be one number")
    cutoff = np.finfo(a.dtype).eps if cond is None else cond
    x, residuals, rank, s = np.linalg.lstsq(a, checked(b, check_finite), cutoff)
    return x, residuals[0] if np.ndim(b) == 1 and len(residuals) else residuals, rank, s


@defines(la.pinvh)
def pinvh(a: Array, *, lower: bool = True) -> Array:
    return pinv(hermitian(square(one_matrix(a, True)), lower))


@defines(la.orthogonal_procrustes)
def orthogonal_procrustes(A: Array, B: Array) -> tuple[Array, Array]:
    supported(np.shape(A) == np.shape(B), "the shapes of A and B differ")
    overlap = adjoint(one_matrix(A, True)) @ one_matrix(B, True)
    rotation = _nearest_rotation(overlap)
    return rotation, np.real(np.vdot(rotation, overlap))
