"""`scipy.sparse`: constant matrices that meet varied values, and matrices with varied entries."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler.library.stand_ins import StandIn, valued_as
from adcompiler.rules.axes import Array, conjugated, inexact
from adcompiler.rules.elementwise import unseen
from adcompiler.rules.fft import resized
from adcompiler.rules.registry import defines
from adcompiler.rules.scipy.sparse import (
    Pattern,
    applied,
    assembled,
    flipped,
    product,
    solution,
    substituted,
)
from adcompiler.runtime.errors import NonDifferentiableError, UnsupportedError


class Sparse(StandIn):
    """Stands in for a sparse matrix with varied entries, whatever its format."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us
    ndim = 2

    def __init__(self, entries: Array, pattern: Pattern, is_matrix: bool) -> None:
        self.entries, self.pattern, self.shape = entries, pattern, pattern[2]
        self.is_matrix = is_matrix  # for SciPy's older classes, `*` is the matrix product

    def having(self, entries: Array) -> Sparse:
        return Sparse(entries, self.pattern, self.is_matrix)

    def copy(self) -> Sparse:
        return self.having(self.entries)

    tocsr = tocsc = tocoo = tolil = todia = copy

    def astype(self, dtype: Any) -> Sparse:
        summed = _compacted(self.entries, self.pattern, self.is_matrix)
        return summed.having(summed.entries.astype(dtype))

    @property
    def dtype(self) -> Any:
        return self.entries.dtype

    def transpose(self) -> Sparse:
        return Sparse(self.entries, flipped(self.pattern), self.is_matrix)

    @property
    def T(self) -> Sparse:
        return self.transpose()

    def conj(self) -> Sparse:
        return self.having(conjugated(self.entries))

    def toarray(self) -> Array:
        dense = np.zeros(self.shape, self.entries.dtype)
        np.add.at(dense, self.pattern[:2], self.entries)
        return dense

    def todense(self) -> Array:
        return self.toarray().view(np.matrix) if self.is_matrix else self.toarray()

    def diagonal(self) -> Array:
        rows, columns, shape = self.pattern
        diagonal = np.zeros(min(shape), self.entries.dtype)
        np.add.at(diagonal, rows[rows == columns], self.entries[rows == columns])
        return diagonal

    def sum(self, axis: int | None = None) -> Array:
        if axis is None:
            return np.sum(self.entries)
        sums = np.ones(self.shape[0]) @ self if axis in (0, -2) else self @ np.ones(self.shape[1])
        return np.expand_dims(sums, axis).view(np.matrix) if self.is_matrix else sums

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        rows, columns = np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns]
        if rows.ndim == columns.ndim == 0:
            return np.sum(self.entries[(self.pattern[0] == rows) & (self.pattern[1] == columns)])
        sliced = not isinstance(index, tuple) or any(isinstance(part, slice) for part in index)
        crossed = rows.shape[1:] == (1,) and columns.ndim > 0 and columns.size == columns.shape[-1]
        if not (crossed or (sliced and rows.ndim == columns.ndim == 1)):
            raise UnsupportedError(
                "take an entry or a block of a sparse matrix with varied entries"
            )
        left, right = (
            _picking(rows.ravel(), self.shape[0]),
            _picking(columns.ravel(), self.shape[1]),
        )
        block = left @ self @ right.T
        return Sparse(block.entries, block.pattern, self.is_matrix)

    def __neg__(self) -> Sparse:
        return self.having(-self.entries)

    def __add__(self, other: Any) -> Any:
        if not _is_sparse(other):
            if np.ndim(other) == 0 and other == 0:  # how Python's `sum` starts
                return self
            if self.is_matrix or np.ndim(other) == 0:
                raise UnsupportedError("call `toarray` before adding something dense")
            return self.toarray() + other
        other = _lifted(other)
        if other.shape != self.shape:
            raise ValueError("inconsistent shapes")
        return _merged([(self, 0, 0), (other, 0, 0)], self.shape, self.is_matrix)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def multiply(self, other: Any) -> Sparse:
        rows, columns, shape = self.pattern
        dense = other.toarray() if _is_sparse(other) else other
        return self.having(self.entries * np.broadcast_to(dense, shape)[rows, columns])

    def __mul__(self, other: Any) -> Any:
        if not _is_sparse(other) and np.ndim(other) == 0:
            return self.having(self.entries * other)
        return self @ other if self.is_matrix else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        scales = not _is_sparse(other) and np.ndim(other) == 0
        return other @ self if self.is_matrix and not scales else self * other

    def __truediv__(self, other: Any) -> Sparse:
        return self.multiply(np.divide(1.0, other))

    def __imul__(self, other: Any) -> Any:
        if _is_sparse(other) or np.ndim(other) > 0:
            return self * other
        self.entries = self.entries * other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1.0 / other) if np.ndim(other) == 0 else self / other

    def __matmul__(self, other: Any) -> Any:
        if not _is_sparse(other):
            return product(self.entries, np.asarray(other), self.pattern)
        other = _lifted(other)
        if self.shape[1] != other.shape[0]:
            raise ValueError("dimension mismatch")
        i, j = _meetings(self.pattern[1], other.pattern[0])
        pattern = self.pattern[0][i], other.pattern[1][j], (self.shape[0], other.shape[1])
        return _compacted(self.entries[i] * other.entries[j], pattern, self.is_matrix)

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return _lifted(other) @ self if _is_sparse(other) else (self.T @ np.asarray(other).T).T


def _is_sparse(x: Any) -> bool:
    return isinstance(x, (Sparse, sparse.sparray, sparse.spmatrix))


def _lifted(x: Any, is_matrix: bool | None = None) -> Sparse:
    if isinstance(x, Sparse):
        return Sparse(x.entries, x.pattern, x.is_matrix if is_matrix is None else is_matrix)
    kind = not isinstance(x, sparse.sparray) if is_matrix is None else is_matrix
    if _is_sparse(x):
        x = x.tocoo(copy=True)
        return Sparse(x.data, (x.row, x.col, x.shape), kind)
    x = np.atleast_2d(x)  # its zeros are kept, since they may be varied too
    rows, columns = np.indices(x.shape)
    return Sparse(x.flatten(), (rows.ravel(), columns.ravel(), x.shape), kind)


def _picking(chosen: Array, length: int) -> Sparse:
    count = len(chosen)
    return Sparse(np.ones(count, np.int8), (np.arange(count), chosen, (count, length)), False)


def _meetings(left: Array, right: Array) -> tuple[Array, Array]:
    """All `i` and `j` for which `left[i] == right[j]`."""
    order = np.argsort(right)
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, "right") - first
    i = np.repeat(np.arange(len(left)), counts)
    return i, order[np.arange(len(i)) + (first + counts - np.cumsum(counts))[i]]


def _compacted(entries: Array, pattern: Pattern, is_matrix: bool) -> Sparse:
    rows, columns, shape = pattern
    places, which = np.unique(rows.astype(np.int64) * shape[1] + columns, return_inverse=True)
    sums = np.zeros(len(places), entries.dtype)
    np.add.at(sums, which, entries)
    return Sparse(sums, (places // shape[1], places % shape[1], shape), is_matrix)


def _merged(blocks: list[tuple[Sparse, int, int]], shape: Any, is_matrix: bool) -> Sparse:
    """The sum of blocks, each with the row and column of its corner."""
    rows = np.concatenate([block.pattern[0] + top for block, top, _ in blocks])
    columns = np.concatenate([block.pattern[1] + left for block, _, left in blocks])
    entries = np.concatenate([block.entries for block, _, _ in blocks])
    return _compacted(entries, (rows, columns, shape), is_matrix)


def _define_constructor(kind: type) -> None:
    is_matrix, by_columns = issubclass(kind, sparse.spmatrix), kind.__name__.startswith("csc")

    @defines(kind)
    def construct(arg1: Any, shape: Any = None, dtype: Any = None) -> Sparse:
        if dtype is not None:
            return construct(arg1, shape).astype(dtype)
        if not isinstance(arg1, tuple):
            return _lifted(arg1, is_matrix)
        if len(arg1) == 2:
            rows, columns = np.array(arg1[1][0], np.int64), np.array(arg1[1][1], np.int64)
        else:
            lines = np.repeat(np.arange(len(arg1[2]) - 1), np.diff(arg1[2]))
            rows, columns = (np.array(arg1[1]), lines) if by_columns else (lines, np.array(arg1[1]))
        # SciPy checks the indices, and finds the shape.
        empty = kind((np.zeros(len(arg1[0])), *arg1[1:]), shape=shape)
        return Sparse(np.array(arg1[0]), (rows, columns, empty.shape), is_matrix)


def _define_diags(function: Any, is_matrix: bool) -> None:
    @defines(function)
    def diags(
        diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
    ) -> Sparse:
        if np.ndim(offsets) == 0:
            diagonals, offsets = [diagonals] if np.ndim(diagonals[0]) == 0 else diagonals, [offsets]
        height, width = (np.size(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
        blocks = []
        for k in range(len(offsets)):
            top, left = max(-offsets[k], 0), max(offsets[k], 0)
            steps = np.arange(min(height - top, width - left))
            entries = np.broadcast_to(np.atleast_1d(diagonals[k])[: len(steps)], steps.shape)
            blocks.append((Sparse(inexact(entries), (steps, steps, (0, 0)), False), top, left))
        matrix = _merged(blocks, (height, width), is_matrix)
        return matrix if dtype is None else matrix.astype(dtype)


_define_diags(sparse.diags, is_matrix=True)
_define_diags(sparse.diags_array, is_matrix=False)


@defines(sparse.spdiags)
def spdiags(data: Array, diags: Any, m: int, n: int, format: Any = None) -> Sparse:
    offsets, data = np.atleast_1d(diags), resized(np.atleast_2d(data), n, 1)
    lines = [data[k, max(offsets[k], 0) :] for k in range(len(offsets))]
    return sparse.diags(lines, list(offsets), (m, n))


@defines(sparse.kron)
def kron(A: Any, B: Any, format: Any = None) -> Sparse:
    a, b = _lifted(A), _lifted(B)
    rows = np.add.outer(a.pattern[0] * b.shape[0], b.pattern[0]).ravel()
    columns = np.add.outer(a.pattern[1] * b.shape[1], b.pattern[1]).ravel()
    pattern = rows, columns, (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1])
    return Sparse(np.outer(a.entries, b.entries).ravel(), pattern, a.is_matrix and b.is_matrix)


@defines(sparse.bmat)
def bmat(blocks: Any, format: Any = None) -> Sparse:
    found = [
        (_lifted(block), i, j)
        for i, row in enumerate(blocks)
        for j, block in enumerate(row)
        if block is not None
    ]
    heights, widths = [0] * len(blocks), [0] * len(blocks[0])
    for block, i, j in found:
        heights[i], widths[j] = block.shape
    if any(block.shape != (heights[i], widths[j]) for block, i, j in found):
        raise ValueError("the blocks have incompatible dimensions")
    placed = [(block, sum(heights[:i]), sum(widths[:j])) for block, i, j in found]
    return _merged(
        placed, (sum(heights), sum(widths)), all(block.is_matrix for block, _, _ in found)
    )


defines(sparse.block_array)(lambda blocks, *, format=None: _lifted(bmat(blocks), False))
defines(sparse.hstack)(lambda blocks, format=None: bmat([blocks]))
defines(sparse.vstack)(lambda blocks, format=None: bmat([[block] for block in blocks]))
defines(sparse.issparse)(_is_sparse)


@defines(linalg.spsolve)
def spsolve(A: Any, b: Array) -> Array:
    if _is_sparse(b):
        raise UnsupportedError("the right side must be dense: call `toarray`")
    a, b = _lifted(A), inexact(b)
    return solution(a.entries, b[:, 0] if b.shape[1:] == (1,) else b, a.pattern)


def _define_iterative(solver: Any) -> None:
    @defines(solver)
    def iterate(A: Any, b: Array, x0: Array = None, **options: Any) -> tuple[Array, int]:
        """The value is SciPy's, and the derivatives are those of a direct solve."""
        if not _is_sparse(A) and not isinstance(A, np.ndarray):
            raise UnsupportedError("an iterative solver needs a matrix, not a `LinearOperator`")
        matrix = unseen(assembled, A.entries, A.pattern).tocsr() if isinstance(A, Sparse) else A
        theirs, info = unseen(solver, matrix, b, x0, **options)
        ours = spsolve(A, b)
        if info != 0 or not np.linalg.norm(ours - theirs) <= 0.01 * np.linalg.norm(ours):
            raise NonDifferentiableError("the solution is far from exact, or is not the only one")
        return valued_as(theirs, ours), info


for iterative in (linalg.cg, linalg.bicgstab, linalg.gmres):
    _define_iterative(iterative)


class Factors(StandIn):
    """Stands in for the factors of a matrix with varied entries."""

    def __init__(self, matrix: Sparse) -> None:
        self.matrix = matrix

    def solve(self, rhs: Array) -> Array:
        return solution(self.matrix.entries, inexact(rhs), self.matrix.pattern)


defines(linalg.splu)(lambda A: Factors(_lifted(A)))
defines(linalg.factorized)(lambda A: Factors(_lifted(A)).solve)
defines(linalg.SuperLU.solve)(lambda self, rhs, trans="N": substituted(inexact(rhs), self, trans))


def _matmul(self: Any, other: Any) -> Any:
    return _lifted(self) @ other if isinstance(other, Sparse) else applied(np.asarray(other), self)


def _rmatmul(self: Any, other: Any) -> Any:
    return applied(np.asarray(other).T, self.T).T


def _mul(self: Any, other: Any) -> Any:
    if isinstance(self, sparse.spmatrix) and not isinstance(other, Sparse) and np.ndim(other) > 0:
        return _matmul(self, other)
    return _lifted(self) * other


OPERATORS = {
    "__matmul__": _matmul,
    "dot": _matmul,
    "__rmatmul__": _rmatmul,
    "__mul__": _mul,
    "__rmul__": lambda self, other: _lifted(self).__rmul__(other),
    "__truediv__": lambda self, other: _lifted(self) / other,
    "__add__": lambda self, other: _lifted(self) + other,
    "__sub__": lambda self, other: _lifted(self) - other,
    "multiply": lambda self, other: _lifted(self).multiply(other),
}
for layout in ("csr", "csc", "coo", "dia", "lil", "bsr"):
    for sparse_class in (getattr(sparse, f"{layout}_matrix"), getattr(sparse, f"{layout}_array")):
        if layout in ("csr", "csc", "coo"):
            _define_constructor(sparse_class)
        for name, operator in OPERATORS.items():
            defines(getattr(sparse_class, name))(operator)
