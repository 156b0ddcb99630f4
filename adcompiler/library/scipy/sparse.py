"""`scipy.sparse`: what builds a matrix from varied values, solves with one, or meets one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler.library.scipy.sparse_layout import Indices, class_of
from adcompiler.library.scipy.sparse_matrix import (
    NONZERO,
    SAME,
    UNKNOWN,
    Sparse,
    actual,
    is_sparse,
    lifted,
    merged,
    note_sharing,
    paired,
)
from adcompiler.library.stand_ins import StandIn
from adcompiler.rules.axes import Array, inexact
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.fft import resized
from adcompiler.rules.registry import defines
from adcompiler.rules.scipy.sparse import Pattern, applied, solution, substituted
from adcompiler.runtime.errors import NonDifferentiableError, UnsupportedError

FORMATS = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")


def _indices_of(kind: type, count: int, indices: Any, shape: Any, copy: bool) -> Indices:
    """SciPy checks the indices, finds the shape, and decides whether to keep the arrays."""
    if len(indices) == 1 and kind.__name__[:3] in ("csr", "csc"):
        kind = class_of("coo", issubclass(kind, sparse.spmatrix))
    empty = kind((np.zeros(count), *indices), shape=shape, copy=copy)
    if empty.ndim != 2:
        raise UnsupportedError("a sparse array with varied entries must have two axes")
    return Indices(empty)


def _define_constructor(kind: type) -> None:
    format, is_matrix = kind.__name__[:3], issubclass(kind, sparse.spmatrix)

    @defines(kind, once=True)
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        if isinstance(arg1, tuple):
            entries = np.array(arg1[0]) if copy else np.asarray(arg1[0])
            if entries.ndim != 1:
                raise ValueError("the entries must be one-dimensional")
            indices = unseen(_indices_of, kind, len(entries), arg1[1:], shape, copy)
            own = class_of("coo", is_matrix) if len(arg1) == 2 else kind
            count = len(indices.pattern.rows)
            entries = entries if count == len(entries) else entries[:count]
            matrix = Sparse(entries, indices.pattern, own, SAME, (indices, False))
        else:
            if not is_sparse(arg1) and not is_matrix and np.ndim(arg1) != 2:
                raise UnsupportedError("a sparse array with varied entries must have two axes")
            source = lifted(arg1).copy() if copy else lifted(arg1)
            if shape is not None and tuple(shape) != source.shape:
                raise ValueError(f"inconsistent shapes: {shape} != {source.shape}")
            own = class_of(source.format, is_matrix)
            matrix = Sparse(source.entries, source.pattern, own, source.stores, source.shared)
        if dtype is not None and np.dtype(dtype) != matrix.dtype:
            if np.dtype(dtype).kind not in "fc":
                return kind(
                    actual(matrix).astype(dtype)
                    if is_sparse(arg1) or isinstance(arg1, tuple)
                    else constant(np.asarray(arg1)),
                    dtype=dtype,
                )
            matrix.entries = matrix.entries.astype(dtype)
        return matrix.asformat(format)


def _finished(matrix: Sparse, format: Any, dtype: Any) -> Any:
    return (matrix if dtype is None else matrix.astype(dtype)).asformat(format)


def _define_diags(function: Any, is_matrix: bool) -> None:
    @defines(function)
    def diags(
        diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
    ) -> Any:
        if np.ndim(offsets) == 0:
            is_one = np.isscalar(diagonals) or np.ndim(diagonals[0]) == 0
            diagonals, offsets = [diagonals] if is_one else diagonals, [offsets]
        height, width = (np.size(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
        blocks, kind = [], class_of("dia", is_matrix)
        for k in range(len(offsets)):
            top, left = max(-offsets[k], 0), max(offsets[k], 0)
            steps = np.arange(min(height - top, width - left))
            entries = np.broadcast_to(np.atleast_1d(diagonals[k])[: len(steps)], steps.shape)
            blocks.append(
                (Sparse(inexact(entries), Pattern(steps, steps, (0, 0)), kind, SAME), top, left)
            )
        return _finished(merged(blocks, (height, width), kind, NONZERO), format, dtype)


_define_diags(sparse.diags, is_matrix=True)
_define_diags(sparse.diags_array, is_matrix=False)


@defines(sparse.spdiags)
def spdiags(data: Array, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    offsets, data = np.atleast_1d(diags), np.atleast_2d(data)
    if n is None:
        m, n = (data.shape[1],) * 2 if m is None else m
    padded = resized(data, n, 1)
    lines = [padded[k, max(offsets[k], 0) :] for k in range(len(offsets))]
    matrix = sparse.diags(lines, list(offsets), (m, n), format)
    if type(matrix) is Sparse and matrix.format == "dia":
        note_sharing(data, matrix.entries)
    return matrix


def _are_matrices(blocks: Any) -> bool:
    return not any(isinstance(block, sparse.sparray) for block in blocks)


@defines(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = lifted(A), lifted(B)
    rows = np.add.outer(a.pattern.rows * b.shape[0], b.pattern.rows).ravel()
    columns = np.add.outer(a.pattern.columns * b.shape[1], b.pattern.columns).ravel()
    pattern = Pattern(rows, columns, (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))
    kind = class_of("coo", _are_matrices((A, B)))
    entries = paired(a, a.entries[:, None], b, b.entries).ravel()
    return Sparse(entries, pattern, kind, UNKNOWN).asformat(format)


@defines(sparse.kronsum)
def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    eye = sparse.identity if _are_matrices((A, B)) else sparse.eye_array
    a, b = lifted(A), lifted(B)
    return (kron(eye(b.shape[0]), a) + kron(b, eye(a.shape[0]))).asformat(format)


def _stacked(blocks: Any, format: Any, dtype: Any, is_matrix: bool = True) -> Any:
    found = [
        (block, i, j)
        for i, row in enumerate(blocks)
        for j, block in enumerate(row)
        if block is not None
    ]
    is_matrix = is_matrix and _are_matrices([block for block, _, _ in found])
    formats = {block.format if is_sparse(block) else "coo" for block, _, _ in found}
    is_full = len(found) == len(blocks) * len(blocks[0])
    own = formats.pop() if is_full and formats in ({"csr"}, {"csc"}) else "coo"
    found = [(lifted(block), i, j) for block, i, j in found]
    heights, widths = [0] * len(blocks), [0] * len(blocks[0])
    for block, i, j in found:
        heights[i], widths[j] = block.shape
    if any(block.shape != (heights[i], widths[j]) for block, i, j in found):
        raise ValueError("the blocks have incompatible dimensions")
    placed = [(block, sum(heights[:i]), sum(widths[:j])) for block, i, j in found]
    matrix = merged(placed, (sum(heights), sum(widths)), class_of(own, is_matrix), UNKNOWN)
    return _finished(matrix, format, dtype)


@defines(sparse.bmat)
def bmat(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _stacked(blocks, format, dtype)


@defines(sparse.block_array)
def block_array(blocks: Any, *, format: Any = None, dtype: Any = None) -> Any:
    return _stacked(blocks, format, dtype, is_matrix=False)


@defines(sparse.hstack)
def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _stacked([blocks], format, dtype)


@defines(sparse.vstack)
def vstack(blocks: Any, format: Any = None, dtype: Any = None) -> Any:
    return _stacked([[block] for block in blocks], format, dtype)


@defines(sparse.block_diag)
def block_diag(mats: Any, format: Any = None, dtype: Any = None) -> Any:
    placed, top, left, mats = [], 0, 0, list(mats)
    for block in map(lifted, mats):
        placed.append((block, top, left))
        top, left = top + block.shape[0], left + block.shape[1]
    kind = class_of("coo", _are_matrices(mats))
    return _finished(merged(placed, (top, left), kind, UNKNOWN), format, dtype)


def _define_triangle(function: Any, sign: int) -> None:
    @defines(function)
    def triangle(A: Any, k: int = 0, format: Any = None) -> Any:
        a = lifted(A)
        rows, columns = a.pattern.rows, a.pattern.columns
        kept = np.flatnonzero(sign * (columns - rows - k) >= 0)
        pattern, kind = Pattern(rows[kept], columns[kept], a.shape), class_of("coo", a.is_matrix)
        return Sparse(a.entries[kept], pattern, kind, UNKNOWN).asformat(format)


_define_triangle(sparse.triu, 1)
_define_triangle(sparse.tril, -1)


class Factors(StandIn, of=(linalg.SuperLU,)):
    """Stands in for the factors of a matrix with varied entries. They serve every solve."""

    def __init__(self, matrix: Sparse, factors: Any) -> None:
        self._matrix, self._factors, self.shape = matrix.copy(), factors, matrix.shape

    def solve(self, rhs: Array, trans: str = "N") -> Array:
        seen = self._matrix if trans == "N" else self._matrix.T
        entries = seen.conj().entries if trans == "H" else seen.entries
        return solution(entries, inexact(rhs), seen.pattern, self._factors, trans)


def _summed_in_place(A: Any, formats: tuple[str, ...]) -> Sparse:
    """SuperLU is handed a matrix of these formats itself, once that is in order."""
    if is_sparse(A) and A.format in formats:
        A.sum_duplicates()
    return lifted(A)


@defines(linalg.splu, once=True)
def splu(A: Any, permc_spec: Any = None, *args: Any, **options: Any) -> Factors:
    matrix = _summed_in_place(A, ("csc",))
    return Factors(matrix, linalg.splu(actual(matrix).tocsc(), permc_spec, *args, **options))


defines(linalg.factorized, once=True)(lambda A: splu(A).solve)
defines(linalg.SuperLU.solve)(lambda self, rhs, trans="N": substituted(inexact(rhs), self, trans))


def _factors_of(matrix: Any, dtype: Any, permc_spec: Any) -> Any:
    try:
        return linalg.splu(matrix.tocsc().astype(dtype), permc_spec)
    except RuntimeError:
        raise NonDifferentiableError("the matrix is singular") from None


@defines(linalg.spsolve, once=True)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Array:
    if is_sparse(b) and b.shape[1:] not in ((), (1,)):
        raise UnsupportedError("a right side of several columns must be dense: call `toarray`")
    a = _summed_in_place(A, ("csr", "csc"))
    b = inexact(lifted(b).toarray() if is_sparse(b) else np.asarray(b))
    if a.shape[0] != a.shape[1] or len(b) != a.shape[0]:
        raise ValueError(f"a matrix of shape {a.shape} does not fit a right side of {b.shape}")
    factors = _factors_of(actual(a), np.result_type(a.dtype, b.dtype), permc_spec)
    return solution(a.entries, b[:, 0] if b.shape[1:] == (1,) else b, a.pattern, factors, "N")


@defines(linalg.spsolve_triangular)
def spsolve_triangular(A: Any, b: Array, lower: bool = True) -> Array:
    triangle = (sparse.tril if lower else sparse.triu)(lifted(A))
    return spsolve(triangle, b).reshape(np.shape(b))


@defines(linalg.norm)
def norm(x: Any, ord: Any = None, axis: None = None) -> Any:
    if ord not in (None, "fro", "f") or axis is not None:
        raise UnsupportedError("of a varied sparse matrix there is only the Frobenius norm")
    matrix = lifted(x)
    matrix.sum_duplicates()  # in place, as SciPy does
    return np.linalg.norm(matrix.entries)


def _matmul(self: Any, other: Any) -> Any:
    if is_sparse(other) or isinstance(other, np.matrix):
        return lifted(self) @ other
    return applied(np.asarray(other), self)


def _rmatmul(self: Any, other: Any) -> Any:
    return other @ lifted(self) if is_sparse(other) else applied(np.asarray(other).T, self.T).T


def _mul(self: Any, other: Any) -> Any:
    if isinstance(self, sparse.spmatrix) and not is_sparse(other) and np.ndim(other) > 0:
        return _matmul(self, other)
    return lifted(self) * other


# Of SciPy's own matrices, where the other operand is varied.
OPERATORS = {
    "__matmul__": _matmul,
    "dot": lambda self, other: _mul(self, other) if np.isscalar(other) else _matmul(self, other),
    "__rmatmul__": _rmatmul,
    "__mul__": _mul,
    "__rmul__": lambda self, other: lifted(self).__rmul__(other),
    "__truediv__": lambda self, other: lifted(self) / other,
    "__add__": lambda self, other: lifted(self) + other,
    "__sub__": lambda self, other: lifted(self) - other,
    "multiply": lambda self, other: lifted(self).multiply(other),
}
for _format in FORMATS:
    for _kind in class_of(_format, True), class_of(_format, False):
        if _format not in ("dia", "bsr"):
            _define_constructor(_kind)
        for _name, _operator in OPERATORS.items():
            defines(getattr(_kind, _name), once=True)(_operator)
