"""Operations of pandas that only move entries, by their labels.

We run one again on twins whose varied entries are numbered. That shows where each entry goes,
whatever the values are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import NUMBERS, holds, varied_refs
from adcompiler.dynamic.record.steps import Gather
from adcompiler.dynamic.record.tape import Ref, current, root_of
from adcompiler.dynamic.semantics import opaque, values
from adcompiler.runtime.trees import is_float, is_labelled

NO_RULE = Reason(
    "cannot differentiate this use of a pandas object",
    "it holds varied values, and this operation on it has no derivative rule.",
    "take its values with `.to_numpy()`, and go on in NumPy.",
)


def columns(value: Any) -> list[Any]:
    """The arrays of a table, or of a tuple of them, in their own memory if they can be."""
    if type(value) is tuple:
        return [column for part in value for column in columns(part)]
    if not is_labelled(value):
        return [value]
    return [value.to_numpy()] if value.ndim == 1 else [c.to_numpy() for _, c in value.items()]


class _Twins:
    """Data in which the varied entries are numbered from 1, and data in which they are zero."""

    def __init__(self, data: Any) -> None:
        self.sources: list[tuple[Ref, Any]] = []
        self.entries: list[Any] = [np.zeros(1)]
        self.size, self.is_whole = 1, True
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
        if (
            type(value) not in NUMBERS
            and type(value) is not np.ndarray
            or values.kind_of(value) != "f"
        ):
            self.is_whole = False
            return value, value
        start, self.size = self.size, self.size + np.size(value)
        is_array = type(value) is np.ndarray
        self.sources.append((current().ref(value), slice(start, self.size) if is_array else start))
        self.entries.append(np.array(value, float).ravel())
        numbers = np.arange(start, self.size, dtype=float).reshape(np.shape(value))
        numbers[np.isnan(value)] = np.nan  # what is missing stays so
        return numbers[()], 0 * numbers[()]

    def _of_table(self, table: Any) -> Sequence[Any]:
        twins = table.copy(), table.copy()
        varied = [(k, c) for k, c in enumerate(columns(table)) if holds(current(), (c,))]
        self.is_whole &= bool(varied) or not holds(current(), (table,))
        for k, column in varied:
            sides = self._of(column)
            if table.ndim == 1:
                return [type(table)(side, table.index, name=table.name) for side in sides]
            for twin, side in zip(twins, sides, strict=True):
                twin.isetitem(k, side)
        return twins

    def link(self, real: Any, numbered: Any, zeroed: Any) -> bool:
        """Record where one column of the result comes from. Returns whether that can be told."""
        tape = current()
        if values.kind_of(real) != "f":
            return values.kind_of(real) in "iub" or _are_equal(numbered, zeroed)
        index = np.where(np.equal(zeroed, 0), numbered, 0).astype(np.intp)
        if index.shape != np.shape(real) or not np.all((index >= 0) & (index < self.size)):
            return False
        moved = np.concatenate(self.entries)[index].astype(np.result_type(real))
        if not np.all((moved == real) | (index == 0)):
            return False
        if index.any() or tape.ref(real) is not None:
            place = tape.target(real) if type(real) is np.ndarray else tape.mark(real)
            tape.steps.append(Gather(place, self.sources, index, self.size, np.dtype(float)))
        return True


def _are_equal(a: Any, b: Any) -> bool:
    return repr(np.asarray(a).tolist()) == repr(np.asarray(b).tolist())


def moved(move: Callable[..., Any], data: tuple[Any, ...], writes: bool = False) -> Any:
    """`move(*data)`. If it `writes`, it changes the first of them, and returns that."""
    twins = _Twins(data) if writes else None
    result = move(*data)
    if type(result) in NUMBERS and is_float(result):
        result = values.detached(result)
    parts = list(enumerate(columns(result)))
    if not writes:  # a view has the derivative of its memory
        tables = [v for v in data if is_labelled(v) or type(v) is np.ndarray]
        roots = {id(root_of(column)) for column in columns(tuple(tables))}
        views = {k for k, c in parts if type(c) is np.ndarray and id(root_of(c)) in roots}
        parts = [(k, c) for k, c in parts if k not in views and not _is_varied_view(c)]
    if not parts:
        return result
    twins = twins or _Twins(data)
    try:
        numbered, zeroed = columns(move(*twins.numbered)), columns(move(*twins.zeroed))
        is_followed = twins.is_whole and all(
            twins.link(c, numbered[k], zeroed[k]) for k, c in parts
        )
    except (LookupError, TypeError, ValueError):
        is_followed = False
    if is_followed and _has_plain_types(result):
        return result
    sources = [*(ref for ref, _ in twins.sources), *varied_refs(current(), data)]
    opaque.spoil([c for _, c in parts if is_float(c)], sources, NO_RULE)
    return opaque.tainted(result, data, NO_RULE)


def _is_varied_view(column: Any) -> bool:
    return type(column) is np.ndarray and column.dtype.kind == "f" and holds(current(), (column,))


def _has_plain_types(result: Any) -> bool:
    """pandas' own kinds of float give a new array each time that they are asked for one."""
    if not is_labelled(result):
        return True
    dtypes = [result.dtype] if result.ndim == 1 else result.dtypes
    return all(isinstance(dtype, np.dtype) or dtype.kind != "f" for dtype in dtypes)
