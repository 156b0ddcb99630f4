"""Operations of pandas that only move entries, by their labels.

We run one again on twins whose varied entries are numbered. That shows where each entry goes,
whatever the values are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.dynamic.record.linear import Split
from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import NUMBERS, holds, reachable, varied_refs
from adcompiler.dynamic.record.steps import Gather, Read
from adcompiler.dynamic.record.tape import Ref, address, current, root_of
from adcompiler.dynamic.semantics import opaque, values
from adcompiler.dynamic.semantics.protocols import is_seen, lookup
from adcompiler.runtime.trees import is_float, is_labelled, is_labelled_class, leaves, per_class

NO_RULE = Reason(
    "cannot differentiate this use of a pandas object",
    "it holds varied values, and this operation on it has no derivative rule.",
    "take its values with `.to_numpy()`, and go on in NumPy.",
)


def _parts(value: Any) -> list[Any]:
    """The columns of a table, or of a tuple of them."""
    if type(value) is tuple:
        return [column for part in value for column in _parts(part)]
    return [c for _, c in value.items()] if is_labelled(value) and value.ndim == 2 else [value]


def _entries(column: Any) -> Any:
    return column.to_numpy() if is_labelled(column) else column


def columns(value: Any) -> list[Any]:
    """The arrays of a table, or of a tuple of them, in their own memory if they can be."""
    return list(map(_entries, _parts(value)))


def _is_extension(column: Any) -> bool:
    """pandas' own types may give a new array each time that they are asked for one."""
    return is_labelled(column) and not isinstance(column.dtype, np.dtype)


class _Twins:
    """Data in which the varied entries are numbered from 1, and data in which they are zero."""

    def __init__(self, data: Any) -> None:
        self.sources: list[tuple[Ref, Any]] = []
        self.entries: list[Any] = [np.zeros(1)]
        self.size, self.is_whole = 1, True
        self.kept: dict[int, Any] = {}  # what lay in arrays of objects, and is known by identity
        self.numbered, self.zeroed = self._of(data)

    def _of(self, value: Any) -> Sequence[Any]:
        if type(value) in (list, tuple, dict):
            items = value.values() if type(value) is dict else value
            pairs = [self._of(part) for part in items]
            sides = ([pair[k] for pair in pairs] for k in (0, 1))
            if type(value) is dict:
                return [dict(zip(value, side, strict=True)) for side in sides]
            return list(map(type(value), sides))
        if is_labelled(value):
            return self._of_table(value)
        if not holds(current(), (value,)):
            return value, value
        self.kept[id(value)] = value
        is_array = type(value) is np.ndarray
        if is_array and value.dtype.kind == "O":
            pairs = list(map(self._of, value.flat))
            sides = ([pair[k] for pair in pairs] for k in (0, 1))
            return [np.fromiter(side, object).reshape(value.shape) for side in sides]
        if isinstance(value, str) or (is_array and value.dtype.kind in "mMU"):
            return self._of_lost(np.shape(value))
        if not (is_array or type(value) in NUMBERS) or values.kind_of(value) != "f":
            self.is_whole = False
            return value, value
        start, numbers = self.size, self._numbers(value)
        self.sources.append((current().ref(value), slice(start, self.size) if is_array else start))
        numbers[np.isnan(value)] = np.nan  # what is missing stays so
        return numbers[()], 0 * numbers[()]

    def _numbers(self, entries: Any) -> Any:
        start, self.size = self.size, self.size + np.size(entries)
        self.entries.append(np.array(entries, float).ravel())
        return np.arange(start, self.size, dtype=float).reshape(np.shape(entries))

    def _of_lost(self, shape: tuple[int, ...]) -> Sequence[Any]:
        """For tainted text or times. They equal no float, so whatever they reach is tainted."""
        numbers = self._numbers(np.full(shape, np.nan))
        return [side.astype(object)[()] for side in (numbers, np.zeros(shape))]

    def _of_table(self, table: Any) -> Sequence[Any]:
        tape, twins = current(), [table.copy(), table.copy()]
        for k, column in enumerate(_parts(table)):
            if holds(tape, (entries := column.to_numpy(),)):
                sides = self._of(entries)
            elif _is_extension(column) and holds(tape, (column.array,)):
                sides = self._of_lost(column.shape)
            else:
                continue
            if table.ndim == 1:
                return [type(table)(v, table.index, v.dtype, table.name) for v in sides]
            for twin, side in zip(twins, sides, strict=True):
                twin.isetitem(k, side)
        return twins

    def link(self, column: Any, numbered: Any, zeroed: Any) -> list[Any]:
        """Record where one column of the result comes from. Returns what cannot be told."""
        real, tape = _entries(column), current()
        if values.kind_of(real) in "iub":
            return []
        if _is_extension(column) or values.kind_of(real) not in "fO":
            return [] if _are_equal(numbered, zeroed) else _carriers(column)
        if not np.shape(real) == np.shape(numbered) == np.shape(zeroed):
            return _carriers(column)
        if values.kind_of(real) == "O":
            return self._link_objects(*map(_objects, (real, numbered, zeroed)))
        if (index := self._index(real, numbered, zeroed)) is None:
            return [real]
        if index.any() or tape.ref(real) is not None:
            place = tape.target(real) if type(real) is np.ndarray else tape.mark(real)
            tape.steps.append(Gather(place, self.sources, index, self.size, np.dtype(float)))
        return []

    def _index(self, real: Any, numbered: Any, zeroed: Any) -> Any:
        """The number of each entry, or None if the twins tell no story that fits the values."""
        index = np.where(np.equal(zeroed, 0), numbered, 0).astype(np.intp)
        if not np.all((index >= 0) & (index < self.size)):
            return None
        moved = np.concatenate(self.entries)[index].astype(np.result_type(real))
        return index if np.all((moved == real) | (index == 0)) else None

    def _link_objects(self, *sides: Any) -> list[Any]:
        """As `link`, for a row of a mixed table or the like, whose floats are each an object."""
        tape, found, lost = current(), {}, []
        for real, numbered, zeroed in zip(*sides, strict=True):
            if numbered is zeroed or id(real) in self.kept or _are_equal(numbered, zeroed):
                continue
            if all(isinstance(v, float | np.floating) for v in (real, numbered, zeroed)):
                found[id(real)] = real, numbered, zeroed
            else:
                lost.append(real)
        floats = [real for real, _, _ in found.values()]
        if found and (index := self._index(*np.array([*found.values()], float).T)) is not None:
            row = tape.mark(np.empty(len(floats)))
            tape.steps.append(Gather(row, self.sources, index, self.size, np.dtype(float)))
            tape.steps.append(Split(list(map(tape.mark, floats)), row))
            return lost
        return lost + floats


def _objects(value: Any) -> Any:
    return value.flat if isinstance(value, np.ndarray) else [value]


def _are_equal(a: Any, b: Any) -> bool:
    return repr(list(_objects(a))) == repr(list(_objects(b)))


def _carriers(column: Any) -> list[Any]:
    """What has to be tainted, if nothing is known of a column."""
    if _is_extension(column):
        return [column.array]
    if values.kind_of(entries := _entries(column)) != "O":
        return [entries] if values.kind_of(entries) not in "iub" else []
    found = reachable(_objects(entries))
    return [v for v in found if opaque.is_figure(v) or (type(v) is np.ndarray and is_float(v))]


def moved(move: Callable[..., Any], data: tuple[Any, ...], writes: bool = False) -> Any:
    """`move(*data)`. If it `writes`, it changes the first of them, and returns that."""
    tape, twins = current(), _Twins(data) if writes else None
    result = move(*data)
    if type(result) in NUMBERS and is_float(result):
        result = values.detached(result)
    follow_labels(result, data)
    parts, given = list(enumerate(_parts(result))), []
    if not writes:  # a view has the derivative of its memory
        given = columns(tuple(v for v in data if is_labelled(v) or type(v) is np.ndarray))
        roots = {id(root_of(column)) for column in given}
        parts = [(k, c) for k, c in parts if not _is_view(_entries(c), roots)]
    if not parts and not has_own_init(type(result)):
        return result
    twins = twins or _Twins(data)
    try:
        sides = move(*twins.numbered), move(*twins.zeroed)
        numbered, zeroed = map(columns, sides)
        lost = []
        for k, c in parts:
            lost += twins.link(c, numbered[k], zeroed[k]) if twins.is_whole else _carriers(c)
        lost += _computed_attributes(result, *sides)
    except (LookupError, TypeError, ValueError):
        lost = [v for _, c in parts for v in _carriers(c)] + _computed_attributes(result)
    if lost:
        sources = [*(ref for ref, _ in twins.sources), *varied_refs(tape, (data, twins.kept))]
        opaque.spoil([v for v in lost if type(v) is np.ndarray], sources, NO_RULE)
        opaque.taint_new(lost, given, sources, NO_RULE)
    return result


def _is_view(column: Any, roots: set[int]) -> bool:
    if type(column) is not np.ndarray:
        return False
    return id(root_of(column)) in roots or (
        column.dtype.kind == "f" and holds(current(), (column,))
    )


def _labels(data: Any) -> list[Any]:
    """The axes and names of the tables in it, and what else pandas hands on beside the entries."""
    tables = leaves(data, is_labelled)
    return [v for t in tables for v in (*t.axes, t.attrs, t.name if t.ndim == 1 else None)]


def _is_float_axis(label: Any) -> bool:
    return hasattr(label, "get_indexer") and label.dtype == np.float64


def follow_labels(result: Any, data: Any) -> None:
    """Varied labels are found by their values, if they are one axis of floats. Others taint."""
    if not holds(tape := current(), old := _labels(data)):
        return
    sources, new = varied_refs(tape, old), _labels(result)
    axes = {(address(a := v.to_numpy()), a.strides, a.size): v for v in filter(_is_float_axis, old)}
    if len(axes) == 1 and (axis := next(iter(axes.values()))).is_unique:
        for label in new if (source := tape.ref(axis.to_numpy())) is not None else ():
            floats = label.to_numpy() if _is_float_axis(label) else label
            if is_float(floats) and not holds(tape, (floats,)) and id(label) not in map(id, old):
                index = axis.get_indexer(np.ravel(floats)).reshape(np.shape(floats))
                if index.size and index.min() >= 0:
                    tape.steps.append(Read(tape.result(floats), source, index[()], True))
            old += [label] * holds(tape, (floats,))
    opaque.taint_new(new, old, sources, NO_RULE)


@per_class
def has_own_init(cls: type) -> bool:
    """Whether pandas runs the user's code, unrecorded, each time that it makes such a table."""
    return is_labelled_class(cls) and is_seen(lookup(cls, "__init__"))


def _computed_attributes(result: Any, *twins: Any) -> list[Any]:
    """The floats that its `__init__` has left on a table, unless they are alike on the twins."""
    if not has_own_init(type(result)):
        return []

    def floats(table: Any) -> list[Any]:
        return columns(tuple(leaves(vars(table))))

    found = floats(result)
    if twins and all(len(floats(twin)) == len(found) for twin in twins):
        rows = zip(found, *map(floats, twins), strict=True)
        found = [real for real, numbered, zeroed in rows if not _are_equal(numbered, zeroed)]
    return [v for v in found if not holds(current(), (v,))]
