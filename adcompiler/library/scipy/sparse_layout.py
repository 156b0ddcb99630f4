"""The integer work on sparse matrices. Floats pass through only as the objects that they are."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler.rules.axes import Array
from adcompiler.rules.scipy.sparse import Pattern, assembled
from adcompiler.runtime.errors import UnsupportedError

FLAT = ("csr", "csc", "coo")  # the formats whose `data` is one entry after another

_twice = sparse.coo_array(([1.0, 1.0], ([0, 0], [0, 0])))
_twice.sum()
SUM_MERGES = _twice.nnz == 1  # whether this version's `sum` first sums duplicates, in place


def class_of(format: str, is_matrix: bool) -> type:
    if (kind := getattr(sparse, f"{format}_{'matrix' if is_matrix else 'array'}", None)) is None:
        raise ValueError(f"Format {format} is unknown.")
    return kind


def diagonal_length(shape: tuple[int, int], k: int) -> int:
    return max(0, min(shape[0] + min(k, 0), shape[1] - max(k, 0)))


def compressed(pattern: Pattern, format: str) -> tuple[Array, Array]:
    """`indices` and `indptr`, for a pattern that is in the order of its format."""
    if format not in ("csr", "csc"):
        raise AttributeError("indices")
    pattern = pattern.flipped if format == "csc" else pattern
    kind = np.int32 if max(*pattern.shape, len(pattern.rows)) < 2**31 else np.int64
    starts = np.searchsorted(pattern.rows, np.arange(pattern.shape[0] + 1))
    parts = pattern.columns.astype(kind), starts.astype(kind)
    for part in parts:
        part.flags.writeable = False
    return parts


def compacted(pattern: Pattern, by_columns: bool) -> tuple[Pattern, Array]:
    """The distinct places in order, and which of them each entry is at."""
    source = pattern.flipped if by_columns else pattern
    if source.is_sorted:
        return pattern, np.arange(len(pattern.rows))
    keys, which = np.unique(source.keys, return_inverse=True)
    result = Pattern(*np.divmod(keys, source.shape[1]), source.shape)
    return result.flipped if by_columns else result, which


def meetings(left: Array, right: Array) -> tuple[Array, Array]:
    """All `i` and `j` for which `left[i] == right[j]`."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, "right") - first
    i = np.repeat(np.arange(len(left)), counts)
    return i, order[np.arange(len(i)) + (first + counts - np.cumsum(counts))[i]]


def found(pattern: Pattern, by_columns: bool, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Where each place is in a sorted pattern, or -1; and the last mention of each that is not."""
    if by_columns:
        pattern, rows, columns = pattern.flipped, columns, rows
    keys = rows.astype(np.intp) * pattern.shape[1] + columns
    at = np.searchsorted(pattern.keys, keys)
    is_there = at < len(pattern.keys)
    is_there[is_there] = pattern.keys[at[is_there]] == keys[is_there]
    missing = np.flatnonzero(~is_there)[::-1]
    return np.where(is_there, at, -1), missing[np.unique(keys[missing], return_index=True)[1]]


def lines(index: Any, shape: tuple[int, int]) -> tuple[Any, Any, bool]:
    """The rows and columns of a subscript, and whether each row goes with each column."""
    parts = index if isinstance(index, tuple) else (index,)
    if len(parts) == 1 and (sparse.issparse(index) or np.ndim(index) == 2):
        if getattr(index, "dtype", None) == np.bool_:
            parts = index.nonzero()
    parts = tuple(slice(None) if part is ... else part for part in (*parts, ...))[
        : max(2, len(parts))
    ]
    if len(parts) != 2 or any(part is None for part in parts):
        raise UnsupportedError("index a sparse matrix with varied entries by rows and columns")
    rows, columns = (_line(part, n) for part, n in zip(parts, shape, strict=True))
    if isinstance(rows, range) or isinstance(columns, range):
        rows, columns = (x if isinstance(x, range) else x.ravel() for x in (rows, columns))
        return rows, columns, True
    if rows.shape[1:] == (1,) and columns.ndim and columns.size == columns.shape[-1]:
        return rows.ravel(), columns.ravel(), True
    rows, columns = np.broadcast_arrays(rows, columns)
    return rows, columns, False


def _line(part: Any, n: int) -> Any:
    if isinstance(part, slice):
        return range(n)[part]
    part = np.asarray(part)
    if part.dtype == np.bool_:
        return np.arange(n)[part]
    part = part.astype(np.intp, casting="same_kind" if part.size else "unsafe")
    if part.size and not -n <= part.min() <= part.max() < n:
        raise IndexError("index out of range")
    return part % n


def places(index: Any, shape: tuple[int, int]) -> Any:
    """The row and the column of each place that a subscript names."""
    rows, columns, is_crossed = lines(index, shape)
    if not is_crossed:
        return rows, columns
    return np.broadcast_arrays(np.array(rows, np.intp)[:, None], np.array(columns, np.intp))


def indexed(pattern: Pattern, kind: type, index: Any) -> tuple[Array, Pattern | None]:
    """The numbers of the entries that a subscript takes, with their pattern if that is sparse."""
    if not kind.__name__.startswith(("csr", "csc")):
        kind(pattern.shape)[index]  # which raises, for a format that has no subscripts
    part = class_of("csr", issubclass(kind, sparse.spmatrix))(pattern.numbered)[index]
    if not sparse.issparse(part):
        return np.asarray(part).astype(np.intp)[()], None
    if part.ndim != 2:
        raise UnsupportedError("take a row or column of a varied sparse array as `[[i], :]`")
    part = part.asformat("csc" if kind.__name__.startswith("csc") else "csr").tocoo()
    return part.data.astype(np.intp), Pattern(part.row, part.col, part.shape)


def contents(matrix: Any) -> tuple[Any, Pattern]:
    """Its flat array, a list of its floats, or its `data` with the positions that count."""
    if matrix.format == "lil":
        rows = np.repeat(np.arange(matrix.shape[0]), list(map(len, matrix.rows)))
        columns = np.fromiter(itertools.chain(*matrix.rows), np.intp, len(rows))
        return list(itertools.chain(*matrix.data)), Pattern(rows, columns, matrix.shape)
    if matrix.format == "dok":
        rows, columns = np.array(list(matrix.keys()), np.intp).reshape(-1, 2).T
        return list(matrix.values()), Pattern(rows, columns, matrix.shape)
    if matrix.format == "coo":
        return matrix.data, Pattern(matrix.row, matrix.col, matrix.shape)
    if matrix.format in FLAT:
        count = matrix.indptr[-1]
        line = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
        both = (line, matrix.indices[:count])[:: -1 if matrix.format == "csc" else 1]
        entries = matrix.data if len(matrix.data) == count else matrix.data[:count]
        return entries, Pattern(both[0], both[1], matrix.shape)
    numbers = matrix.copy()
    numbers.data = np.arange(1.0, matrix.data.size + 1.0).reshape(matrix.data.shape)
    numbers = numbers.tocoo()
    positions = numbers.data.astype(np.intp) - 1
    return (matrix.data, positions), Pattern(numbers.row, numbers.col, matrix.shape)


class Indices:
    """The index arrays that SciPy would keep, which are often the caller's own."""

    _adcompiler_leaf = True

    def __init__(self, empty: Any) -> None:
        self.empty = empty  # SciPy's matrix over them, whose entries mean nothing
        self.merged_count: int | None = None
        self._read()

    def _read(self) -> None:
        self.pattern = pattern = contents(self.empty)[1]
        if self.empty.format == "coo":
            self._seen = pattern.rows, pattern.columns
        else:
            self._seen = self.empty.indices.copy(), self.empty.indptr.copy()

    def _arrays(self) -> Any:
        empty = self.empty
        return empty.coords if empty.format == "coo" else (empty.indices, empty.indptr)

    def now(self) -> Pattern:
        if not all(map(np.array_equal, self._arrays(), self._seen)):
            self._read()
        return self.pattern

    def can_be_sorted(self) -> bool:
        return self.empty.format != "coo" and all(a.flags.writeable for a in self._arrays())

    def sort(self) -> Array:
        """In place. Returns where each entry has come from."""
        self.empty.data = np.arange(len(self.empty.data), dtype=float)
        self.empty.has_sorted_indices = False
        self.empty.sort_indices()
        return self.empty.data.astype(np.intp)

    def merge(self) -> None:
        """Leave each place once, at the front of the arrays."""
        self.empty.has_canonical_format = False
        self.empty.sum_duplicates()
        self.merged_count = int(self.empty.nnz)


def unsorted_indices(matrix: Any) -> Indices | None:
    """Those of one of SciPy's own matrices, if it may yet sort them in place."""
    if matrix.format not in ("csr", "csc") or matrix.has_sorted_indices:
        return None
    empty = copy.copy(matrix)
    empty.data = np.zeros(matrix.indptr[-1])
    return Indices(empty)


def built(entries: Array, pattern: Pattern, kind: type, drops_zeros: bool) -> Any:
    matrix = assembled(entries, pattern)
    if drops_zeros:
        matrix.eliminate_zeros()
    return kind(matrix)


def listed(entries: list[Any], pattern: Pattern, kind: type, dtype: Any) -> Any:
    """A `lil` or `dok` matrix that holds these very floats. The pattern is sorted by rows."""
    matrix, columns = kind(pattern.shape, dtype=dtype), pattern.columns.tolist()
    if matrix.format == "dok":
        for i, j, entry in zip(pattern.rows.tolist(), columns, entries, strict=True):
            matrix.setdefault((i, j), entry)
        return matrix
    starts = compressed(pattern, "csr")[1].tolist()
    for i, (start, end) in enumerate(itertools.pairwise(starts)):
        matrix.rows[i], matrix.data[i] = columns[start:end], entries[start:end]
    return matrix
