"""What stands in for a sparse matrix that was built from varied values.

SciPy leaves out an entry that happens to be zero, and would lose its slope. The stand-in keeps it.
So it shows `data`, `nnz` and the like only where SciPy is known to store the same.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from adcompiler.library.scipy import sparse_layout as layout
from adcompiler.library.stand_ins import StandIn
from adcompiler.rules.axes import Array, conjugated
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.scipy.sparse import Pattern, product
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError

# What SciPy would store: these very entries, those of them that are not zero, or who knows what.
SAME, NONZERO, UNKNOWN = range(3)

# Index arrays that something else may change, and whether the matrix is their transpose.
Shared = tuple[layout.Indices, bool] | None


def is_followed() -> bool:
    """Whether the code that asks is being recorded, as a solver's callback is not."""
    return False


def note_sharing(a: Array, b: Array) -> None:
    """Tell the record that SciPy keeps these in one piece of memory, where we have two."""


def _described(member: Any) -> Any:
    return property(lambda self: member(self._stored()))


class Sparse(StandIn, of=(sparse.csr_matrix, sparse.csr_array)):
    __array_ufunc__ = None  # so that an array on the left leaves the operation to us
    __hash__ = None  # type: ignore[assignment]
    ndim = 2

    def __init__(
        self, entries: Array, pattern: Pattern, kind: type, stores: int, shared: Shared = None
    ) -> None:
        self._entries, self._pattern, self.kind, self.stores = entries, pattern, kind, stores
        self.shared = shared

    @property
    def entries(self) -> Array:
        count = self.shared and self.shared[0].merged_count
        return self._entries[:count] if count and count < len(self._entries) else self._entries

    @entries.setter
    def entries(self, entries: Array) -> None:
        self._entries = entries

    @property
    def pattern(self) -> Pattern:
        if self.shared is None:
            return self._pattern
        pattern = unseen(layout.Indices.now, self.shared[0])
        if len(pattern.rows) != len(self.entries):
            raise UnsupportedError(
                "the index arrays under this sparse matrix have come to hold another number of "
                "entries: build it with `copy=True`"
            )
        return pattern.flipped if self.shared[1] else pattern

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    shape = _shape = property(lambda self: self._pattern.shape)
    dtype = property(lambda self: self.entries.dtype)
    format = property(lambda self: self.kind.__name__[:3])
    # For SciPy's older classes, `*` is the matrix product.
    is_matrix = property(lambda self: issubclass(self.kind, sparse.spmatrix))

    def __repr__(self) -> str:
        return repr(actual(self))

    def __str__(self) -> str:
        return str(actual(self))

    # Storage.

    def _stored(self) -> Sparse:
        is_full = self.stores == NONZERO and bool(np.all(self.entries != 0))
        if (self.stores == SAME or is_full) and self.format in layout.FLAT:
            return self
        if is_followed() or self.format not in layout.FLAT:
            raise UnsupportedError(
                "SciPy would store other entries here, or leave out zeros that have a slope: "
                "use the matrix's methods, or build it from triplets"
            )
        copy = lifted(actual(self))  # for SciPy's own code to read, where no slope is at stake
        copy.entries.flags.writeable = False
        return copy

    row = _described(lambda self: self.pattern.rows)
    col = _described(lambda self: self.pattern.columns)
    coords = _described(lambda self: (self.row, self.col))
    indices = _described(lambda self: layout.compressed(self.pattern, self.format)[0])
    indptr = _described(lambda self: layout.compressed(self.pattern, self.format)[1])
    has_canonical_format = _described(lambda self: self._is_canonical())
    has_sorted_indices = _described(lambda self: bool(np.all(np.diff(self._in_order().keys) >= 0)))

    @property
    def data(self) -> Array:
        return self._stored().entries

    @data.setter
    def data(self, entries: Array) -> None:
        if self._stored() is not self or np.shape(entries) != self.entries.shape:
            raise UnsupportedError("`data` can be replaced only by an array of the same shape")
        self.entries, self.stores = entries, SAME

    @property
    def nnz(self) -> int:
        return len(self.entries) if self.stores == SAME else self._pruned_count()

    size = nnz

    def _pruned_count(self) -> int:
        if self.stores == NONZERO:
            return int(actual(self).count_nonzero())
        return len(self._stored().entries)

    def count_nonzero(self) -> int:
        self.sum_duplicates()  # in place, as SciPy does
        return int(actual(self).count_nonzero())

    def nonzero(self) -> Any:
        return actual(self).nonzero()

    def _in_order(self) -> Pattern:
        return self.pattern.flipped if self.format == "csc" else self.pattern

    def _is_canonical(self) -> bool:
        return self._in_order().is_sorted

    def _become(self, other: Sparse) -> None:
        self.entries, self._pattern, self.stores = other.entries, other.pattern, other.stores
        self.shared = None

    def _sort_in_place(self) -> bool:
        """As SciPy does, in the arrays that it was built on. Returns whether it has any such."""
        if self.shared is None or self.format == "coo" or not self.entries.flags.writeable:
            return False
        if can_be_sorted := unseen(layout.Indices.can_be_sorted, self.shared[0]):
            self.entries[...] = self.entries[unseen(layout.Indices.sort, self.shared[0])]
        return can_be_sorted

    def sum_duplicates(self) -> None:
        if self._is_canonical() or not self._sort_in_place():
            self._merge()
        elif self.shared is not None and not self._is_canonical():
            sums = compacted(self.entries, self.pattern, self.kind, SAME).entries
            unseen(layout.Indices.merge, self.shared[0])
            self.entries[...], self.stores = sums, self._summed_stores()

    def _merge(self) -> None:
        """Into new arrays."""
        if not self._is_canonical():
            summed = compacted(self.entries, self.pattern, self.kind, self._summed_stores())
            if self.format in ("csr", "csc"):
                note_sharing(self.entries, summed.entries)
            self._become(summed)

    def _summed_stores(self) -> int:
        return SAME if self.stores == SAME else UNKNOWN

    def sort_indices(self) -> None:
        if self._is_canonical() or self._sort_in_place():
            return
        count, stores = len(self.entries), self.stores
        self._merge()
        self.stores = stores if len(self.entries) == count else UNKNOWN

    def eliminate_zeros(self) -> None:
        self.stores = max(self.stores, NONZERO)

    def prune(self) -> None:
        """There is no spare room to give up."""

    # Conversions.

    def having(self, entries: Array) -> Sparse:
        return Sparse(entries, self.pattern, self.kind, self.stores)

    def copy(self) -> Sparse:
        return self.having(self.entries.copy())

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        if format is None or format == self.format:
            return self.copy() if copy else self
        kind = layout.class_of(format, self.is_matrix)
        if format == "coo":
            stores = self.stores if self.format in layout.FLAT else UNKNOWN
            entries, shared = (self.entries.copy(), None) if copy else (self.entries, self.shared)
            return Sparse(entries, self.pattern, kind, stores, shared)
        if (self.format, format) in (("coo", "dok"), ("coo", "dia"), ("csr", "lil")):
            self.sum_duplicates()  # in place, as SciPy does
        result = compacted(self.entries, self.pattern, kind, self.stores)
        if format in ("lil", "dok"):  # SciPy's own, since they can hold varied floats
            return unseen(layout.listed, result.entries.tolist(), result.pattern, kind, self.dtype)
        if format not in layout.FLAT or len(result.entries) < len(self.entries):
            result.stores = self._summed_stores() if self.format == "coo" else UNKNOWN
        return result

    def tocsr(self, copy: bool = False) -> Any:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool | None = None) -> Any:
        return self.asformat("coo", self.format != "coo" if copy is None else copy)

    def tolil(self, copy: bool = False) -> Any:
        return self.asformat("lil")

    def todok(self, copy: bool = False) -> Any:
        return self.asformat("dok")

    def todia(self, copy: bool = False) -> Any:
        return self.asformat("dia", copy)

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy() if copy else self
        if np.dtype(dtype).kind not in "fc":
            return actual(self).astype(dtype, casting)
        summed = compacted(self.entries, self.pattern, self.kind, UNKNOWN)
        return summed.having(summed.entries.astype(dtype, casting=casting))

    def asfptype(self) -> Sparse:
        return self

    def transpose(self, axes: None = None, copy: bool = False) -> Sparse:
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError("a sparse matrix can only swap its two axes")
        kind = layout.class_of(
            {"csr": "csc", "csc": "csr"}.get(self.format, self.format), self.is_matrix
        )
        is_shared = self.format in layout.FLAT and not copy
        return Sparse(
            self.entries if is_shared else self.entries.copy(),
            self.pattern.flipped,
            kind,
            self.stores,
            (self.shared[0], not self.shared[1]) if is_shared and self.shared else None,
        )

    T = property(lambda self: self.transpose())
    real = property(lambda self: self.having(self.entries.real))
    imag = property(lambda self: self.having(self.entries.imag))

    def conj(self, copy: bool = True) -> Sparse:
        if not copy and self.dtype.kind != "c":
            return self
        return self.having(conjugated(self.entries.copy() if copy else self.entries))

    conjugate = conj

    def toarray(self, order: Any = None) -> Array:
        order = order or ("F" if self.format == "csc" else "C")
        dense = np.zeros(self.shape, self.dtype, order)
        np.add.at(dense, (self.pattern.rows, self.pattern.columns), self.entries)
        return dense

    def _dense(self, array: Array) -> Array:
        return array.view(np.matrix) if self.is_matrix else array

    def todense(self, order: str | None = None) -> Array:
        return self._dense(self.toarray(order))

    # Parts.

    def diagonal(self, k: int = 0) -> Array:
        rows, columns = self.pattern.rows, self.pattern.columns
        diagonal = np.zeros(layout.diagonal_length(self.shape, k), self.dtype)
        chosen = np.flatnonzero(columns - rows == k)
        np.add.at(diagonal, np.minimum(rows, columns)[chosen], self.entries[chosen])
        return diagonal

    def trace(self, offset: int = 0) -> Any:
        return np.sum(self.diagonal(offset))

    def sum(self, axis: int | None = None) -> Array:
        if axis is None:
            if layout.SUM_MERGES and self.format in layout.FLAT:
                self.sum_duplicates()
            return np.sum(self.entries)
        if axis not in (-2, -1, 0, 1):
            raise ValueError("axis out of range")
        across = self.T if axis in (0, -2) else self
        sums = across @ np.ones(across.shape[1], self.dtype)
        return self._dense(np.expand_dims(sums, axis)) if self.is_matrix else sums

    def mean(self, axis: int | None = None) -> Array:
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[axis]
        return (np.sum(self.entries) if axis is None else self.sum(axis)) / count

    def summed(self) -> Sparse:
        """With each place once, in the order of its format."""
        if self._is_canonical():
            return self
        return compacted(self.entries, self.pattern, self.kind, UNKNOWN)

    def __getitem__(self, index: Any) -> Any:
        """SciPy does the indexing, on a matrix of the entries' numbers."""
        source = self.summed()
        numbers, pattern = unseen(layout.indexed, source.pattern, self.kind, index)
        if pattern is not None:
            return Sparse(source.entries[numbers - 1], pattern, self.kind, UNKNOWN)
        picked = (
            source.entries[numbers - 1] * (numbers > 0) if len(source.entries) else 0.0 * numbers
        )
        return self._dense(picked) if np.ndim(picked) else picked

    def getrow(self, i: int) -> Any:
        return self.tocsr()[[i], :]

    def getcol(self, j: int) -> Any:
        return self.tocsr()[:, [j]]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.format not in ("csr", "csc"):
            raise TypeError(f"'{self.kind.__name__}' object does not support item assignment")
        rows, columns = unseen(layout.places, index, self.shape)
        value = value.toarray() if is_sparse(value) else np.asarray(value)
        self.put(rows.ravel(), columns.ravel(), spread(value, rows.shape).ravel())

    def put(self, rows: Array, columns: Array, values: Array) -> None:
        if not self._is_canonical():  # SciPy would leave it in its order
            self._merge()
            self.stores = UNKNOWN
        by_columns = self.format == "csc"
        found, new = unseen(layout.found, self.pattern, by_columns, rows, columns)
        self.entries[found[found >= 0]] = values[found >= 0]
        if len(new):
            added = Sparse(
                values[new].astype(self.dtype),
                Pattern(rows[new], columns[new], self.shape),
                self.kind,
                SAME,
            )
            self._become(merged([(self, 0, 0), (added, 0, 0)], self.shape, self.kind, UNKNOWN))

    def setdiag(self, values: Any, k: int = 0) -> None:
        count = layout.diagonal_length(self.shape, k)
        values = np.asarray(values)[:count] if np.ndim(values) else np.full(count, values)
        steps = np.arange(len(values))
        self.put(steps + max(-k, 0), steps + max(k, 0), values)

    # Arithmetic.

    def _result_kind(self) -> type:
        return layout.class_of("csc" if self.format == "csc" else "csr", self.is_matrix)

    def __neg__(self) -> Sparse:
        return self.having(-self.entries)

    def __abs__(self) -> Sparse:
        self.sum_duplicates()  # in place, as SciPy does
        return self.having(np.abs(self.entries))

    def power(self, n: Any) -> Sparse:
        if np.ndim(n) or n == 0:
            raise NotImplementedError("the power must be one number, and not zero")
        if n <= 0 and self.stores != SAME:
            self._stored()
        self.sum_duplicates()
        return self.having(self.entries**n)

    def __pow__(self, n: Any) -> Any:
        if not self.is_matrix:
            return self.power(n)
        if not isinstance(n, int | np.integer) or n < 1:
            raise UnsupportedError("the power of a sparse matrix must be a positive integer")
        return self.copy() if n == 1 else self @ self ** (n - 1)

    def __add__(self, other: Any) -> Any:
        if not is_sparse(other):
            if np.ndim(other) > 0:
                return self._dense(self.toarray() + np.broadcast_to(np.asarray(other), self.shape))
            if other != 0:
                raise NotImplementedError("adding a nonzero scalar to a sparse array")
            if not isinstance(other, int):  # which is how Python's `sum` starts
                raise UnsupportedError("a float may be zero only by chance: do not add it")
            return self.copy()
        other = lifted(other)
        if other.shape != self.shape:
            raise ValueError("inconsistent shapes")
        is_plain = all(x._is_canonical() and x.stores != UNKNOWN for x in (self, other))
        stores = NONZERO if is_plain else UNKNOWN
        return merged([(self, 0, 0), (other, 0, 0)], self.shape, self._result_kind(), stores)

    def __radd__(self, other: Any) -> Any:
        return lifted(other) + self if is_sparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        if is_sparse(other):
            return self + -lifted(other)
        return self + (-np.asarray(other) if np.ndim(other) else -other)

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    __iadd__, __isub__ = __add__, __sub__

    def multiply(self, other: Any) -> Sparse:
        if not is_sparse(other) and np.ndim(other) == 0:
            return self.having(paired(self, self.entries, None, other))
        ours = self.summed()
        rows, columns = ours.pattern.rows, ours.pattern.columns
        if is_sparse(other) and other.shape == self.shape:
            theirs = compacted(*_parts(lifted(other)), sparse.csr_array, UNKNOWN)
            found = unseen(layout.found, theirs.pattern, False, rows, columns)[0]
            both = np.flatnonzero(found >= 0)
            entries = ours.entries[both] * theirs.entries[found[both]]
            pattern = Pattern(rows[both], columns[both], self.shape)
            return compacted(entries, pattern, self._result_kind(), UNKNOWN)
        dense = lifted(other).toarray() if is_sparse(other) else np.asarray(other)
        if np.broadcast_shapes(dense.shape, self.shape) != self.shape:
            raise UnsupportedError("the sparse factor must have the shape of the product")
        entries = paired(
            self, ours.entries, None, np.broadcast_to(dense, self.shape)[rows, columns]
        )
        return Sparse(entries, ours.pattern, layout.class_of("coo", self.is_matrix), UNKNOWN)

    def __mul__(self, other: Any) -> Any:
        scales = not is_sparse(other) and np.ndim(other) == 0
        return self @ other if self.is_matrix and not scales else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        scales = not is_sparse(other) and np.ndim(other) == 0
        if is_sparse(other):
            return lifted(other) * self
        return self.__rmatmul__(other) if self.is_matrix and not scales else self.multiply(other)

    def __truediv__(self, other: Any) -> Sparse:
        if is_sparse(other):
            raise UnsupportedError("call `toarray` before dividing by a sparse matrix")
        return self.multiply(np.divide(1.0, other) if np.ndim(other) else 1.0 / other)

    def __imul__(self, other: Any) -> Any:
        if is_sparse(other) or np.ndim(other) > 0:
            return self * other
        if self.stores == SAME or np.isfinite(other):
            self.entries *= other
        else:
            self.entries[...] = paired(self, self.entries, None, other)
        return self

    def __itruediv__(self, other: Any) -> Any:
        scales = not is_sparse(other) and np.ndim(other) == 0
        return self.__imul__(1.0 / other) if scales else self / other

    def __matmul__(self, other: Any) -> Any:
        if not is_sparse(other):
            if np.ndim(other) == 0:
                raise ValueError("Scalar operands are not allowed, use '*' instead")
            pattern = self.pattern if self.stores == SAME else self.pattern.with_gaps
            result = product(self.entries, np.asarray(other), pattern)
            return self._dense(result) if isinstance(other, np.matrix) else result
        other = lifted(other)
        if self.shape[1] != other.shape[0]:
            raise ValueError("dimension mismatch")
        i, j = layout.meetings(self.pattern.columns, other.pattern.rows)
        shape = self.shape[0], other.shape[1]
        pattern = Pattern(self.pattern.rows[i], other.pattern.columns[j], shape)
        terms = paired(self, self.entries[i], other, other.entries[j])
        return compacted(terms, pattern, self._result_kind(), UNKNOWN)

    def dot(self, other: Any) -> Any:
        return self * other if np.isscalar(other) else self @ other

    def __rmatmul__(self, other: Any) -> Any:
        return lifted(other) @ self if is_sparse(other) else (self.T @ np.transpose(other)).T


def _parts(matrix: Sparse) -> tuple[Array, Pattern]:
    return matrix.entries, matrix.pattern


def paired(a: Sparse, left: Array, b: Sparse | None, right: Array) -> Array:
    """Entries of `a` times those of `b`. Where SciPy has no entry, not even infinity gives one."""
    if np.all(np.isfinite(left)) and np.all(np.isfinite(right)):
        return left * right
    gaps = (left == 0) & (a.stores != SAME) | (right == 0) & (b is not None and b.stores != SAME)
    with np.errstate(invalid="ignore"):
        return np.where(gaps, times(left, right), left * right)


def is_sparse(x: Any) -> bool:
    return isinstance(x, (sparse.sparray, sparse.spmatrix))


def spread(value: Array, shape: tuple[int, ...]) -> Array:
    """As SciPy fits a value to the places that it is assigned to."""
    fits = [n for n in value.shape if n != 1] == [n for n in shape if n != 1]
    return value.reshape(shape) if fits else np.broadcast_to(value, shape)


def actual(x: Any) -> Any:
    """SciPy's own matrix with the value of `x`, and no derivative."""
    if not is_sparse(x):
        return x
    ours = lifted(x)
    kind = x.__class__
    return unseen(layout.built, constant(ours.entries), ours.pattern, kind, ours.stores != SAME)


def lifted(x: Any, is_matrix: bool = True) -> Sparse:
    """Any matrix as a stand-in. It shares the entries of one that keeps them in a flat array."""
    if type(x) is Sparse:
        return x
    if not is_sparse(x):
        x = np.atleast_2d(np.asarray(x))  # its zeros are kept, since they may be varied too
        if x.ndim > 2:
            raise UnsupportedError("a sparse array with varied entries must have two axes")
        rows, columns = np.indices(x.shape).reshape(2, -1)
        pattern = Pattern(rows, columns, x.shape)
        return Sparse(x.flatten(), pattern, layout.class_of("coo", is_matrix), NONZERO)
    if len(x.shape) != 2:
        raise UnsupportedError("a sparse array that meets varied values must have two axes")
    entries, pattern = unseen(layout.contents, x)
    kind = layout.class_of(unseen(getattr, x, "format"), isinstance(x, sparse.spmatrix))
    if kind.__name__[:3] in layout.FLAT:
        indices = unseen(layout.unsorted_indices, x)
        return Sparse(entries, pattern, kind, SAME, indices and (indices, False))
    if isinstance(entries, list):
        return from_floats(entries, pattern, x.dtype, kind)
    return Sparse(np.ravel(entries[0])[entries[1]], pattern, kind, UNKNOWN)


def from_floats(entries: list[Any], pattern: Pattern, dtype: Any, listed: type) -> Sparse:
    """The stand-in for a matrix of the class `listed`, which is a `lil` or a `dok`."""
    kind = layout.class_of("csr", issubclass(listed, sparse.spmatrix))
    return compacted(np.array(entries, dtype), pattern, kind, NONZERO)


def compacted(entries: Array, pattern: Pattern, kind: type, stores: int) -> Sparse:
    """With new entries, one for each place, in the order of the format."""
    places, which = layout.compacted(pattern, kind.__name__.startswith("csc"))
    if len(places.rows) == len(entries):
        return Sparse(entries[np.argsort(which)], places, kind, stores)
    sums = np.zeros(len(places.rows), entries.dtype)
    np.add.at(sums, which, entries)
    return Sparse(sums, places, kind, stores)


def merged(blocks: list[tuple[Sparse, int, int]], shape: Any, kind: type, stores: int) -> Sparse:
    """The sum of blocks, each with the row and column of its corner."""
    rows = np.concatenate([block.pattern.rows + top for block, top, _ in blocks])
    columns = np.concatenate([block.pattern.columns + left for block, _, left in blocks])
    entries = np.concatenate([block.entries for block, _, _ in blocks])
    return compacted(entries, Pattern(rows, columns, shape), kind, stores)
