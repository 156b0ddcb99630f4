"""Tangents of the eigenvalue, singular value and QR decompositions.

Vectors that share an eigenvalue, or span a null space, are an arbitrary basis and have no
derivative. Their tangents are NaN, multiplied in by `times`, so that they spoil only a result
that uses them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, adjoint, conjugated
from adcompiler.rules.linalg import hermitian
from adcompiler.rules.registry import primitive
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError

ROUNDING = 32  # units in the last place


def _reciprocal(gaps: Array, values: Array) -> Array:
    """`1 / gaps`, or NaN where a gap is no more than the rounding error of `values`."""
    noise = ROUNDING * np.finfo(values.dtype).eps * np.max(np.abs(values), axis=-1)
    closed = np.abs(gaps) <= np.asarray(noise)[..., None, None]
    return np.where(closed, np.nan, 1.0 / np.where(closed, 1.0, gaps))


def _over_gaps(m: Array, values: Array, sign: int = -1) -> Array:
    """`m[i, j] / (values[j] + sign * values[i])`, and zero on the diagonal."""
    gaps = values[..., None, :] + sign * values[..., :, None]
    return times(np.where(np.eye(values.shape[-1], dtype=bool), 0.0, _reciprocal(gaps, values)), m)


def _diagonal(m: Array) -> Array:
    return np.diagonal(m, 0, -2, -1)


def _keeping_phase(vectors: Array, d_vectors: Array) -> Array:
    """LAPACK makes one entry of each complex vector real; turn the tangent so that it stays so."""
    if not np.iscomplexobj(d_vectors):
        return d_vectors
    is_real = np.abs(np.imag(vectors)) <= 4 * np.finfo(vectors.dtype).eps
    real_entries = np.where(is_real, np.real(vectors), 0.0)
    row = np.argmax(np.abs(real_entries), axis=-2, keepdims=True)
    anchor = np.take_along_axis(real_entries, row, -2)
    drift = np.imag(np.take_along_axis(d_vectors, row, -2))
    return d_vectors - 1j * vectors * times(drift, 1.0 / np.where(anchor == 0, np.nan, anchor))


def _eigh_tangent(tangents: Any, out: Any, a: Array, UPLO: str = "L") -> Any:
    values, vectors = out
    m = adjoint(vectors) @ hermitian(tangents[0], UPLO.upper() == "L") @ vectors
    return np.real(_diagonal(m)), _keeping_phase(vectors, vectors @ _over_gaps(m, values))


def _eig_tangent(tangents: Any, out: Any, a: Array) -> Any:
    values, vectors = out
    m = np.linalg.solve(vectors, np.asarray(tangents[0]) @ vectors)
    d_vectors = vectors @ _over_gaps(m, values)
    growth = np.real(np.sum(conjugated(vectors) * d_vectors, axis=-2, keepdims=True))
    return _diagonal(m), _keeping_phase(vectors, d_vectors - vectors * growth)


def _completed(basis: Array, d_used: Array) -> Array:
    """The tangent of an orthonormal basis, given that of its first columns."""
    used = d_used.shape[-1]
    if used == basis.shape[-1]:
        return d_used
    d_rest = -basis[..., :used] @ (adjoint(d_used) @ basis[..., used:])
    if basis.shape[-1] > used + 1 or np.iscomplexobj(basis):
        d_rest = times(np.full_like(d_rest, np.nan), d_rest)
    return np.concatenate((d_used, d_rest), axis=-1)


def _leaving(vectors: Array, image: Array, s: Array) -> Array:
    """How singular vectors move out of the space that they span."""
    if vectors.shape[-1] == vectors.shape[-2]:
        return np.zeros_like(image)
    return times(_reciprocal(s[..., None, :], s), image - vectors @ (adjoint(vectors) @ image))


def _svd_tangent(
    tangents: Any, out: Any, a: Array, full_matrices: bool = True, compute_uv: bool = True
) -> Any:
    d_a = np.asarray(tangents[0])
    left, s, right = out if compute_uv else np.linalg.svd(a, full_matrices=False)
    u, v = left[..., : s.shape[-1]], adjoint(right)[..., : s.shape[-1]]
    m = adjoint(u) @ d_a @ v
    if not compute_uv:
        return np.real(_diagonal(m))
    together = _over_gaps(0.5 * (m + adjoint(m)), s)
    apart = _over_gaps(0.5 * (m - adjoint(m)), s, 1)
    d_u = u @ (together + apart) + _leaving(u, d_a @ v, s)
    d_v = v @ (together - apart) + _leaving(v, adjoint(d_a) @ u, s)
    if np.iscomplexobj(u):  # a pair of vectors shares one free phase
        d_u = d_u + 1j * u * times(
            _reciprocal(s[..., None, :], s), np.imag(_diagonal(m))[..., None, :]
        )
        d_both = _keeping_phase(np.concatenate((u, v), -2), np.concatenate((d_u, d_v), -2))
        d_u, d_v = d_both[..., : u.shape[-2], :], d_both[..., u.shape[-2] :, :]
    return _completed(left, d_u), np.real(_diagonal(m)), adjoint(_completed(adjoint(right), d_v))


def _inverse(r: Array) -> Array:
    """Of a triangular factor, or NaN if that is below full rank."""
    sizes = np.abs(_diagonal(r))
    columns = np.sqrt(np.sum(np.abs(r) ** 2, axis=-2))
    is_singular = np.any(sizes <= ROUNDING * np.finfo(sizes.dtype).eps * columns, axis=-1)
    flag = np.asarray(is_singular)[..., None, None]
    return np.where(flag, np.nan, 1.0) * np.linalg.inv(np.where(flag, np.eye(r.shape[-1]), r))


def _qr_tangent(tangents: Any, out: Any, a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError(f"`qr` does not support mode={mode!r}")
    d_a = np.asarray(tangents[0])
    k = min(d_a.shape[-2:])
    whole_q, whole_r = np.linalg.qr(a) if mode == "r" else out
    q, r = whole_q[..., :k], whole_r[..., :k, :]
    moved = d_a[..., :k] @ _inverse(r[..., :k])
    m = adjoint(q) @ moved
    turn = np.tril(m, -1) - adjoint(np.tril(m, -1))
    if np.iscomplexobj(m):
        turn = turn + 1j * np.imag(m) * np.eye(k)
    d_r = np.triu(adjoint(q) @ d_a - turn @ r)
    if mode == "r":
        return d_r
    d_r = np.concatenate((d_r, np.zeros_like(whole_r[..., k:, :])), axis=-2)
    return _completed(whole_q, moved + q @ (turn - m)), d_r


primitive(np.linalg.eigh, _eigh_tangent)
primitive(np.linalg.eig, _eig_tangent)
primitive(np.linalg.svd, _svd_tangent)
primitive(np.linalg.qr, _qr_tangent)
