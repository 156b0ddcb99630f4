"""SciPy's own sparse matrices, once varied values have been put into them.

`lil` and `dok` keep Python floats, so they can hold the varied ones themselves, and an assignment
costs what it does in SciPy. The other formats get a varied `data`. Any other use goes through the
stand-in, which reads those entries.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import operator
import re
import types
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler.dynamic.record.obstacles import Reason, is_users
from adcompiler.dynamic.record.substitutes import as_is, handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, helpers_of_numpy, library, opaque
from adcompiler.library.scipy import sparse_layout as layout
from adcompiler.library.scipy.sparse import FORMATS
from adcompiler.library.scipy.sparse_matrix import (
    Sparse,
    actual,
    from_floats,
    is_followed,
    is_sparse,
    lifted,
    note_sharing,
    spread,
)
from adcompiler.rules.axes import Array
from adcompiler.rules.registry import definition_of
from adcompiler.runtime.trees import per_class
from adcompiler.solvers.calling import is_varied, memory

_INTEGERS = frozenset({int, np.int64, np.int32, np.intp, np.uint32, np.uint64})
_DOUBLE, _ZERO = np.dtype(float), np.float64(0.0)
_INDEXED = ("dok", "csr", "csc")
_LISTED = sparse.lil_matrix, sparse.lil_array, sparse.dok_matrix, sparse.dok_array
_PRODUCTS = ("__matmul__", "__rmatmul__", "__mul__", "dot")
_READERS = """
    tocsr tocsc tocoo tolil todok todia asformat toarray todense copy astype transpose conj
    conjugate diagonal trace sum mean power multiply dot getrow getcol __neg__ __abs__ __pow__
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __matmul__ __rmatmul__
    """.split()

_SHARED = Reason(
    "cannot differentiate this write",
    "it changes both a sparse matrix and the array that the matrix was built from.",
    "build the matrix from a copy of that array.",
)

handles(is_followed)(lambda: True)


@handles(note_sharing)
def _note_sharing(a: Array, b: Array) -> None:
    tape = current()
    if (first := tape.ref(a)) is not None and (second := tape.ref(b)) is not None:
        tape.aliases.setdefault(first.slot, []).append((second, _SHARED))
        tape.aliases.setdefault(second.slot, []).append((first, _SHARED))


def _members(formats: Any, name: str) -> list[Any]:
    kinds = [
        layout.class_of(format, is_matrix) for format in formats for is_matrix in (False, True)
    ]
    found = (getattr(kind, name, None) for kind in kinds)
    return list(dict.fromkeys(fn for fn in found if type(fn) is types.FunctionType))


def _place(matrix: Any, index: Any) -> tuple[int, int] | None:
    """The subscript as a row and a column from zero, if it is that of one entry."""
    if type(index) is tuple and len(index) == 2 == len(shape := matrix.shape):
        (i, j), (height, width) = index, shape
        if type(i) in _INTEGERS and type(j) in _INTEGERS:
            if -height <= i < height and -width <= j < width:
                return int(i) % height, int(j) % width
    return None


def _get(matrix: Any, i: int, j: int) -> Any:
    """The float that is there, or None."""
    if isinstance(matrix, dict):
        return matrix.get((i, j)) if (i, j) in matrix else None
    row = matrix.rows[i]
    k = bisect.bisect_left(row, j)
    return matrix.data[i][k] if k < len(row) and row[k] == j else None


def _put(matrix: Any, i: int, j: int, value: Any) -> None:
    """A varied zero is kept, for the sake of its slope."""
    if isinstance(matrix, dict):
        matrix.pop((i, j), None)
        matrix.setdefault((i, j), value)
        return
    row = matrix.rows[i]
    k = bisect.bisect_left(row, j)
    if k < len(row) and row[k] == j:
        matrix.data[i][k] = value
    else:
        row.insert(k, j)
        matrix.data[i].insert(k, value)


def _as_entry(matrix: Any, value: Any) -> Any:
    kind = matrix.dtype.type
    return value if type(value) is kind else calls.call(kind, value)


@handles_each(*_members(_INDEXED, "__getitem__"))
def _read(fn: Any, matrix: Any, index: Any) -> Any:
    if not issubclass(type(matrix), _LISTED):
        return _reading("__getitem__", fn, matrix, index)
    if (place := _place(matrix, index)) is not None:
        value = _get(matrix, *place)
        return matrix.dtype.type(0) if value is None else _as_entry(matrix, value)
    part = fn(matrix, index)
    if matrix.ndim != 2 or not (
        is_sparse(part) and part.format in ("lil", "dok") and part.ndim == 2
    ):
        return (
            calls.call(_by_stand_in, matrix, "__getitem__", index) if _is_filled(matrix) else part
        )
    rows, columns, is_crossed = layout.lines(index, matrix.shape)
    if is_crossed:
        found = _block(matrix, rows, columns)
    else:
        pairs = zip(
            np.ndindex(part.shape), rows.ravel().tolist(), columns.ravel().tolist(), strict=True
        )
        found = ((*to, _get(matrix, i, j)) for to, i, j in pairs)
    table = current().table
    for i, j, value in found:
        if id(value) in table:
            _put(part, i, j, value)
    return part


def _block(matrix: Any, rows: Any, columns: Any) -> Any:
    """Each stored float among those rows and columns, with its place in the block."""
    if not isinstance(matrix, dict):
        across = _positions(columns)
        stored = ((a, zip(matrix.rows[i], matrix.data[i], strict=True)) for a, i in enumerate(rows))
        return ((a, b, value) for a, row in stored for j, value in row for b in across(j))
    if len(rows) * len(columns) <= len(matrix):
        pairs = itertools.product(enumerate(rows), enumerate(columns))
        return ((a, b, _get(matrix, int(i), int(j))) for (a, i), (b, j) in pairs)
    down, across = _positions(rows), _positions(columns)
    return ((a, b, value) for (i, j), value in matrix.items() for a in down(i) for b in across(j))


def _positions(line: Any) -> Any:
    if isinstance(line, range):
        return lambda k: [line.index(int(k))] if int(k) in line else ()
    found: dict[int, list[int]] = {}
    for position, k in enumerate(line.tolist()):
        found.setdefault(k, []).append(position)
    return lambda k: found.get(k, ())


@handles_each(*_members(_INDEXED, "__setitem__"))
def _write(fn: Any, matrix: Any, index: Any, value: Any) -> None:
    if not issubclass(type(matrix), _LISTED):
        return _changing("__setitem__", fn, matrix, index, value)
    if type(value) is matrix.dtype.type and id(value) in current().table:
        if (place := _place(matrix, index)) is not None:
            return _put(matrix, *place, value)
    if not (_is_filled(value) if is_sparse(value) else is_varied(value)):
        return fn(matrix, index, value)
    if matrix.dtype.kind not in "fc" or matrix.ndim != 2:
        return opaque.run(fn, (matrix, index, value), {})
    if np.isscalar(value) and (place := _place(matrix, index)) is not None:
        return _put(matrix, *place, _as_entry(matrix, value))
    # SciPy checks the shapes, and clears what a sparse value leaves out.
    if issubclass(type(value), _LISTED) and value.dtype == matrix.dtype and value is not matrix:
        rows, columns, is_crossed = layout.lines(index, matrix.shape)
        if is_crossed and value.shape == (len(rows), len(columns)):
            found = list(_block(value, *map(range, value.shape)))
            fn(matrix, index, value)
            for a, b, entry in found:
                _put(matrix, int(rows[a]), int(columns[b]), entry)
            return None
    if is_sparse(value):
        value = calls.call(_by_rows, value, matrix.dtype)
        fn(matrix, index, calls.call(actual, value))
        rows, columns, is_crossed = layout.lines(index, matrix.shape)
        if is_crossed and value.shape == (len(rows), len(columns)):
            places = (
                np.asarray(rows)[value.pattern.rows],
                np.asarray(columns)[value.pattern.columns],
            )
            return _put_all(matrix, *places, value.entries)
        value = calls.call(Sparse.toarray, value)
    else:
        value = calls.call(np.asarray, value, matrix.dtype)
        fn(matrix, index, value.copy())
    rows, columns = layout.places(index, matrix.shape)
    return _put_all(matrix, rows, columns, calls.call(spread, value, rows.shape))


def _by_rows(matrix: Any, dtype: Any) -> Sparse:
    result = lifted(matrix).tocsr().astype(dtype)
    result.sum_duplicates()
    return result


def _put_all(matrix: Any, rows: Array, columns: Array, entries: Array) -> None:
    floats = calls.call(np.ndarray.tolist, calls.call(np.ravel, entries))
    for i, j, value in zip(rows.ravel().tolist(), columns.ravel().tolist(), floats, strict=True):
        _put(matrix, i, j, value)


# One entry of a `lil` of doubles, at plain integers: most of the work of an assembly.


def _read_quickly(matrix: Any, index: Any) -> Any:
    if type(index) is tuple and len(index) == 2 and matrix.dtype is _DOUBLE:
        (i, j), (height, width) = index, matrix.shape
        if type(i) in _INTEGERS and type(j) in _INTEGERS and 0 <= i < height and 0 <= j < width:
            row = matrix.rows[i]
            k = bisect.bisect_left(row, j)
            if k == len(row) or row[k] != j:
                return _ZERO
            if type(value := matrix.data[i][k]) is np.float64:
                return value
    return _read(sparse.lil_array.__getitem__, matrix, index)


def _write_quickly(matrix: Any, index: Any, value: Any) -> None:
    if type(value) is np.float64 and type(index) is tuple and len(index) == 2:
        (i, j), (height, width) = index, matrix.shape
        if type(i) in _INTEGERS and type(j) in _INTEGERS and 0 <= i < height and 0 <= j < width:
            if matrix.dtype is _DOUBLE and id(value) in current().table:
                row = matrix.rows[i]
                k = bisect.bisect_left(row, j)
                if k == len(row) or row[k] != j:
                    row.insert(k, int(j))
                    return matrix.data[i].insert(k, value)
                matrix.data[i][k] = value
                return None
    return _write(sparse.lil_array.__setitem__, matrix, index, value)


handles(*_members(["lil"], "__getitem__"))(_read_quickly)
handles(*_members(["lil"], "__setitem__"))(_write_quickly)


@as_is
def _lifted(matrix: Any) -> Sparse:
    """As `lifted`, without a search of all the matrix for what is varied in it."""
    if matrix.format not in ("lil", "dok") or matrix.ndim != 2:
        return calls.call(lifted, matrix)
    return calls.call(from_floats, *layout.contents(matrix), matrix.dtype, type(matrix))


def _by_stand_in(matrix: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(_lifted(matrix), name)(*args, **kwargs)


def _in_its_format(matrix: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """For what gives another `lil` or `dok`, which may then be assigned to."""
    result = _by_stand_in(matrix, name, *args, **kwargs)
    return result.asformat(matrix.format) if is_sparse(result) else result


def _keeps_format(matrix: Any, name: str, args: Any) -> bool:
    if matrix.format not in ("lil", "dok"):
        return False
    if name in ("__mul__", "__rmul__", "__truediv__"):
        return np.isscalar(args[0])
    if matrix.format == "dok" and name in ("__add__", "__sub__", "__neg__"):
        return not args or getattr(args[0], "format", "") == "dok"
    return name in ("copy", "astype", "transpose", "conj", "conjugate", "getrow")


def _is_filled(matrix: Any) -> bool:
    """As `is_varied`, which would look through every row of a `lil` before any of its floats."""
    if not issubclass(type(matrix), _LISTED[:2]):
        return is_varied(matrix)
    return (
        not current().table.keys().isdisjoint(map(id, itertools.chain.from_iterable(matrix.data)))
    )


def _reading(name: str, fn: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    target = name[2:] if name.startswith("to") else None
    if name == "asformat":
        target = (args[0] if args else kwargs.get("format")) or matrix.format
    if target == matrix.format:
        return (
            _reading("copy", type(matrix).copy, matrix)
            if _wants_copy(name, args, kwargs)
            else matrix
        )
    if name in _PRODUCTS and _changes_product(type(matrix), name):
        return helpers_of_numpy.follow(fn, (matrix, *args), kwargs)
    keeps = _keeps_format(matrix, name, args)
    if _is_filled(matrix) or keeps and is_varied(args):
        return calls.call(_in_its_format if keeps else _by_stand_in, matrix, name, *args, **kwargs)
    if definition_of(fn) is None and is_varied((args, kwargs)):
        return calls.call(_by_stand_in, matrix, name, *args, **kwargs)
    if name in _PRODUCTS and is_varied(args):
        matrix = _as_it_is_now(matrix)
    return library.call(fn, (matrix, *args), kwargs)


@per_class
def _changes_product(cls: type, name: str) -> bool:
    """Whether SciPy's method of that name may hand the work to an override of the user's."""
    own = {key for base in cls.__mro__ if is_users(base.__module__) for key in vars(base)}
    steps = {key for key in own if re.match("_[a-z]*mul", key)}
    return bool(steps) or (name == "dot" and "__matmul__" in own)


def _as_it_is_now(matrix: Any) -> Any:
    """A copy that a sweep can rely on. One that each trip of a loop uses is copied once."""
    copies = memory().matrices
    copy = copies.get(id(matrix))
    # Of SciPy's own class, since `super()` may have led here, past an override.
    kind: Any = layout.class_of(matrix.format, isinstance(matrix, sparse.spmatrix))
    if type(copy) is not kind or not _is_same(copy, matrix):
        copy = copies[id(matrix)] = (
            matrix.copy() if type(matrix) is kind else kind(matrix, copy=True)
        )
    return copy


def _is_same(a: Any, b: Any) -> bool:
    if a.format in ("lil", "dok") or a.shape != b.shape:
        return False
    names = ("data", "indices", "indptr", "coords", "offsets")
    return all(np.array_equal(getattr(a, n), getattr(b, n)) for n in names if hasattr(a, n))


def _wants_copy(name: str, args: Any, kwargs: Any) -> bool:
    return bool(kwargs.get("copy") or any(args[name == "asformat" :]))


for _name in _READERS:
    handles_each(*_members(FORMATS, _name))(functools.partial(_reading, _name))


def _changed(matrix: Any, name: str, *args: Any, **kwargs: Any) -> Sparse:
    ours = lifted(matrix)
    getattr(ours, name)(*args, **kwargs)
    return ours


def _changing(name: str, fn: Any, matrix: Any, *args: Any, **kwargs: Any) -> Any:
    """The stand-in makes the change, and SciPy's matrix takes over its arrays."""
    if not is_varied((matrix, args, kwargs)):
        return fn(matrix, *args, **kwargs)
    if matrix.format not in layout.FLAT or matrix.dtype.kind not in "fc" or matrix.ndim != 2:
        return opaque.run(fn, (matrix, *args), kwargs)
    ours = calls.call(_changed, matrix, name, *args, **kwargs)
    if ours.entries is not matrix.data:
        matrix.data = ours.entries
        if matrix.format == "coo":
            matrix.coords = ours.pattern.rows.copy(), ours.pattern.columns.copy()
        else:
            matrix.indices, matrix.indptr = map(
                np.copy, layout.compressed(ours.pattern, matrix.format)
            )
        matrix.has_canonical_format = True
    return matrix if name.startswith("__i") else None


for _name in "sum_duplicates sort_indices eliminate_zeros prune __imul__ __itruediv__".split():
    handles_each(*_members(layout.FLAT, _name))(functools.partial(_changing, _name))


@handles_each(*_members(FORMATS, "setdiag"))
def _setdiag(fn: Any, matrix: Any, values: Any, k: int = 0) -> None:
    if matrix.format not in ("lil", "dok"):
        return _changing("setdiag", fn, matrix, values, k)
    if not is_varied(values):
        return fn(matrix, values, k)
    return calls.call(_set_diagonal, matrix, values, k)


def _set_diagonal(matrix: Any, values: Any, k: int) -> None:
    count = layout.diagonal_length(matrix.shape, k)
    values = np.asarray(values)[:count] if np.ndim(values) else np.full(count, values)
    steps = np.arange(len(values))
    matrix[steps + max(-k, 0), steps + max(k, 0)] = values


def _in_place(change: Any, fn: Any, matrix: Any, other: Any) -> Any:
    """`+=` and the like, which change a `lil` or `dok` itself."""
    if not is_varied(other) and not _is_filled(matrix):
        return fn(matrix, other)
    if change in (operator.mul, operator.truediv) and not np.isscalar(other):
        return NotImplemented
    if (
        type(other) is np.ndarray
        and other.shape == matrix.shape
        and change in (operator.add, operator.sub)
    ):
        entries = calls.call(np.ndarray.tolist, calls.call(np.ravel, other))
        for (i, j), entry in zip(np.ndindex(other.shape), entries, strict=True):
            old = _ZERO if (old := _get(matrix, i, j)) is None else old
            _put(matrix, i, j, _as_entry(matrix, calls.call(change, old, entry)))
        return matrix
    result = calls.call(_relisted, change, matrix, other)
    if isinstance(matrix, dict):
        matrix.clear()
        for place, value in result.items():
            matrix.setdefault(place, value)
    else:
        matrix.rows, matrix.data = result.rows, result.data
    return matrix


def _relisted(change: Any, matrix: Any, other: Any) -> Any:
    ours = lifted(matrix)
    if is_sparse(other) or np.isscalar(other):
        result = change(ours, other)
    else:
        result = lifted(change(ours.toarray(), np.asarray(other)))
    return result.astype(matrix.dtype).asformat(matrix.format)


for _name, _formats in {
    "add": ["lil"],
    "sub": ["lil"],
    "mul": ["lil", "dok"],
    "truediv": ["lil", "dok"],
}.items():
    _handler = functools.partial(_in_place, getattr(operator, _name))
    handles_each(*_members(_formats, f"__i{_name}__"))(_handler)
