"""Long sequences that Python holds, as arrays that a compiled loop can index.

An item is a place in one of `gather`'s lists. An operation on it is carried out ahead for the
whole list, which gives another; a list of numbers or arrays then becomes one array.
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
from typing import Any

import numpy as np

from adcompiler.frontend.inputs.gathering import Global, Path, is_library
from adcompiler.frontend.python import callbacks, natures, operations
from adcompiler.frontend.state.control import branch, repeat, unless_entered
from adcompiler.frontend.state.forms import MOST_OPTIONS
from adcompiler.frontend.state.machine import Machine, Raises
from adcompiler.frontend.state.values import (
    Choice,
    Counted,
    Iterator,
    Maybe,
    Missing,
    Opaque,
    Stream,
    Value,
)
from adcompiler.ir.nodes import Atom, NotTyped, Var, is_number, type_of
from adcompiler.ir.types import BOOL, FLOAT, INT, Scalar, is_supported
from adcompiler.runtime import effects

SHORT = 16  # rows that all have the same length up to this are taken apart


def _path(m: Machine, local: str, part: str = "") -> Path:
    return Path(Global(None, "result"), name=m.inputs.paths[local].name + part)


def _derived(m: Machine, fn: Any, local: str, *more: Any, part: str = "") -> Value:
    texts = ", ".join([local, *map(m.inputs.named, more)])
    loaded = m.inputs.computed(f"{m.inputs.named(fn)}({texts})", _path(m, local, part))
    m.inputs.unwritten.append((loaded, None, None))
    return loaded


def _holds(m: Machine, fn: Any, local: str) -> Any:
    """`fn` of a list, which from now on is part of the signature."""

    def find() -> Any:
        found = fn(m.inputs.now(local))
        m.inputs.guard(f"{m.inputs.named(fn)}({local}) == {m.inputs.named(found)}")
        return found

    return m.inputs.once((fn, local), find)


def _classes(items: list[Any]) -> set[Any]:
    """A library may make a new class of named tuples for each call."""
    classes = set(map(type, items))
    return {getattr(cls, "_fields", cls) if is_library(cls.__module__) else cls for cls in classes}


def _fit(items: list[Any]) -> bool:
    return all(abs(item) < 2**53 for item in (min(items), max(items)))


def _array_kinds(arrays: list[Any]) -> set[Any]:
    return {(array.dtype, array.ndim, array.shape[1:]) for array in arrays}


def _short_length(rows: list[Any]) -> int | None:
    lengths = set(map(len, rows))
    return lengths.pop() if len(lengths) == 1 and max(lengths) <= SHORT else None


def _starts(rows: list[Any]) -> Any:
    return np.array([0, *itertools.accumulate(map(len, rows))], np.int64)


def _flattened(rows: list[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(rows))


def _given(items: list[Any]) -> Any:
    return np.array([item is not None for item in items])


def _filled(items: list[Any]) -> list[Any]:
    some = next(item for item in items if item is not None)
    return [some if item is None else item for item in items]


def _distinct(items: list[Any]) -> frozenset[Any] | None:
    return found if len(found := frozenset(items)) <= MOST_OPTIONS else None


def _numbered(items: list[Any], numbers: dict[Any, int]) -> Any:
    return np.array([numbers[item] for item in items], np.int64)


def item_of(m: Machine, local: str, index: Atom) -> Value:
    """An item of a list that `gather` has."""
    _holds(m, _classes, local)
    classes = set(map(type, items := m.inputs.now(local)))
    if classes == {type(None)}:
        return None
    if type(None) in classes:
        is_given = m.b.cast(m.b.getitem(_derived(m, _given, local, part="_given"), [index]), BOOL)
        filled = m.inputs.local(f"{m.inputs.named(_filled)}({local})", _path(m, local))
        return Maybe(is_given, item_of(m, filled, index), None)
    if (kind := _number_type(m, local, classes)) is not None:
        entry = m.b.getitem(_derived(m, np.array, local, kind.dtype), [index])
        m.columns[number := m.b.cast(entry, kind)] = local, index
        return number
    if classes == {np.ndarray} and len(kinds := _holds(m, _array_kinds, local)) == 1:
        ((dtype, rank, _),) = kinds
        if is_supported(dtype) and rank:
            return _array_of(m, local, index)
    cls = next(iter(classes)) if len(classes) == 1 else object
    return Opaque(cls, None, items[0] if items else Missing.UNBOUND, local, index)


def _number_type(m: Machine, local: str, classes: set[type]) -> Scalar | None:
    items = m.inputs.now(local)
    if not items or not all(issubclass(cls, int | float | complex | np.generic) for cls in classes):
        return None
    if not is_number(items[0]) or int in classes and not _holds(m, _fit, local):
        return None
    if len(classes) == 1:
        return kind if is_supported((kind := type_of(items[0])).dtype) else None
    if classes <= {int, np.int64}:
        return Scalar(INT.dtype, "either")
    return Scalar(FLOAT.dtype, "either") if classes <= {int, np.int64, float, np.float64} else None


def _array_of(m: Machine, local: str, index: Atom) -> Var:
    if _holds(m, _short_length, local):
        array = m.b.getitem(_derived(m, np.array, local), [index])
    else:
        starts = _derived(m, _starts, local, part="_starts")
        start, stop = (m.b.cast(m.b.getitem(starts, [k]), INT) for k in (index, m.b.plus(index, 1)))
        array = m.b.getitem(_derived(m, np.concatenate, local), [slice(start, stop, 1)])
    m.columns[array] = local, index
    return array


def _over(m: Machine, local: str, start: Atom, stop: Atom) -> Counted:
    if not _holds(m, bool, local):
        return Counted(0, 0, 1, lambda k: None)
    return Counted(start, stop, 1, functools.partial(item_of, m, local))


def _all_of(m: Machine, local: str) -> Counted:
    items = m.inputs.now(local)
    if _is_short_and_mixed(items):  # each item keeps its own kind
        m.inputs.guard(f"len({local}) == {len(items)}")
        path = _path(m, local)
        values = [m.inputs.computed(f"{local}[{k}]", path.then(k)) for k in range(len(items))]
        return Counted(0, len(values), 1, values.__getitem__, unroll=True)
    return _over(m, local, 0, _derived(m, len, local, part="_count"))


def _is_short_and_mixed(items: list[Any]) -> bool:
    return 0 < len(items) <= SHORT and not all(map(is_number, items))


def iterator_over(m: Machine, local: str) -> Iterator:
    return Iterator(_all_of(m, local), next(m.clock))


def indexed(m: Machine, sequence: Opaque, index: Atom) -> Value:
    """`sequence[index]`, for a list or tuple that `gather` has, and an index that it has not."""
    assert sequence.ahead is not None
    m.inputs.look_into(sequence.ahead)
    count = _derived(m, len, sequence.ahead, part="_count")
    index = m.b.plus(index, m.b.product(m.b.map(operator.lt, index, 0), count))
    within = m.b.map(
        operator.and_, m.b.map(operator.ge, index, 0), m.b.map(operator.lt, index, count)
    )
    m.check(within if _holds(m, bool, sequence.ahead) else False, IndexError, "index out of range")
    return item_of(m, sequence.ahead, index)


def items_of(m: Machine, iterable: Opaque) -> Counted | Stream:
    if not natures.is_data(iterable.cls):
        return _one_by_one(m, iterable)
    m.check(hasattr(iterable.cls, "__iter__"), TypeError, "this value has no items")
    if (local := iterable.ahead) is None:
        listed = operations.required(m, list, iterable)
        count = operations.required(m, len, listed)
        return Counted(0, count, 1, functools.partial(operations.required, m, effects.item, listed))
    m.inputs.look_into(local)
    if iterable.index is None:
        is_listed = iterable.cls in (list, tuple)
        return _all_of(m, local if is_listed else m.inputs.local(f"list({local})", _path(m, local)))
    if iterable.cls not in (list, tuple) and not hasattr(iterable.cls, "_fields"):
        local = m.inputs.local(f"list(map(list, {local}))", _path(m, local))
        iterable = Opaque(list, None, m.inputs.now(local)[0], local, iterable.index)
    if (count := _holds(m, _short_length, local)) is not None:
        return Counted(0, count, 1, functools.partial(_part, m, iterable), unroll=True)
    starts, at = _derived(m, _starts, local, part="_starts"), iterable.index
    start, stop = (m.b.cast(m.b.getitem(starts, [k]), INT) for k in (at, m.b.plus(at, 1)))
    flat = m.inputs.local(f"{m.inputs.named(_flattened)}({local})", _path(m, local, "_items"))
    return _over(m, flat, start, stop)


def _part(m: Machine, row: Opaque, k: int) -> Value:
    part = operations.interpreted(m, effects.item, [row, k], {}, early_only=True)
    return m.definite(row) if part is Missing.UNBOUND else part


def _one_by_one(m: Machine, iterable: Opaque) -> Stream:
    """The items of a file, a progress bar or a generator from outside, each when it is due."""
    iterator = callbacks.started(m, iterable)

    def run(take: Any, may_stop: bool) -> None:
        def trip(_: Var) -> Atom:
            going = take(callbacks.latest(m, iterable))
            going = going if may_stop else True
            return branch(m, going, lambda: callbacks.advanced(m, iterator), lambda: False)

        going = callbacks.advanced(m, iterator)
        try:
            repeat(m, [going], None, trip)
        except Raises as raised:
            unless_entered(m, going, raised)

    return Stream(run)


def simplified(m: Machine, value: Value, as_array: bool) -> Value:
    """The same value in a form that models can read, if it has one. Otherwise `value` itself."""
    if type(value) is tuple:
        parts = tuple(simplified(m, part, as_array) for part in value)
        return parts if any(map(operator.is_not, parts, value)) else value
    if not isinstance(value, Opaque):
        return value
    if value.ahead and value.index is not None and issubclass(value.cls, str | enum.Enum):
        if (options := _holds(m, _distinct, value.ahead)) is not None:
            ordered = tuple(sorted(options, key=str))
            numbers = _derived(m, _numbered, value.ahead, {x: m.number_of(x) for x in ordered})
            return Choice(
                m.b.cast(m.b.getitem(numbers, [value.index]), INT), ordered, next(m.clock)
            )
    if value.cls is tuple and value.ahead and value.index is not None:
        if isinstance(items := items_of(m, value), Counted) and items.unroll:
            return tuple(map(items.item, range(items.stop)))
    if as_array and value.cls is list:
        mark = m.mark()
        try:
            if not isinstance(array := operations.required(m, np.asarray, value), Opaque):
                return array
        except NotTyped:
            pass
        m.undo(mark)
    return value
