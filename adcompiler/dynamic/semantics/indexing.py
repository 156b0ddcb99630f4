"""Subscripts, read and written."""

from __future__ import annotations

import collections
import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import NUMBERS, holds, varied_refs
from adcompiler.dynamic.record.steps import Read, Write
from adcompiler.dynamic.record.substitutes import handles
from adcompiler.dynamic.record.tape import IDLE, Ref, Tape, current, root_of
from adcompiler.dynamic.semantics import (
    calls,
    iteration,
    mappings,
    opaque,
    pandas_objects,
    protocols,
    subclasses,
    values,
)
from adcompiler.runtime import overlap

RECORDS = frozenset({np.void, np.record})
_IMMUTABLE = frozenset({int, np.int64, type(None), type(...)})

_RECORDS = Reason(
    "cannot differentiate this use of an array of records or text",
    "it copies whole records that hold varied values.",
    "work on one field at a time, as in `table['x'][rows]`.",
)
_OVERLAPPING = Reason(
    "cannot differentiate this write",
    "the array is a view in which several entries are the same memory.",
    "write to a copy, or to the array that it is a view of.",
)
_UNBUFFERED = Reason(
    "cannot differentiate this write",
    f"{overlap.MESSAGE}, since the two are parts of one array, with different strides.",
    "store a copy of the value, as in `a[i] = a[:, j].copy()`.",
)


@handles(operator.getitem)
def item(owner: Any, index: Any) -> Any:
    cls = type(owner)
    if cls is list or cls is tuple:
        return owner[index]
    if cls is dict and type(index) is str and id(index) not in current().table:
        return owner[index]
    if cls is not np.ndarray:
        return _other_item(owner, index)
    out = owner[index]
    base = out.base if type(out) is np.ndarray else None
    if base is not None and (base is owner or base is owner.base):  # a view
        return out
    tape = current()
    if (source := tape.ref(owner)) is None:
        return out
    if type(out) is np.float64 and (type(index) is int or _are_integers(index)):
        slot = tape.table[id(out)] = len(tape.values)
        tape.values.append(out)
        tape.steps.append(Read(slot, source, index))
    elif owner.dtype.kind in "fc":
        if (ref := tape.result(out)) is not None:
            tape.steps.append(Read(ref, source, *frozen(index)))
    elif owner.dtype.names is None:
        values.pass_taint(tape, out, (owner,))
    elif type(out) not in RECORDS:  # one record is a view
        tape.obstruct([tape.result(out)], [source], _RECORDS)
    return out


def _are_integers(index: Any) -> bool:
    return type(index) is tuple and _IMMUTABLE.issuperset(map(type, index))


def frozen(index: Any) -> tuple[Any, bool]:
    """A copy of a subscript that later writes cannot change, and whether it can repeat an entry."""
    if type(index) in _IMMUTABLE:
        return index, False
    if type(index) is slice:
        bounds = index.start, index.stop, index.step
        if np.ndarray in map(type, bounds):
            index = slice(*(v if v is None else operator.index(v) for v in bounds))
        return index, False
    if isinstance(index, tuple):
        if _IMMUTABLE.issuperset(map(type, index)):
            return index, False
        parts = list(map(frozen, index))
        return tuple(part for part, _ in parts), any(repeats for _, repeats in parts)
    array = np.array(index)
    if array.dtype.kind == "b":
        return array, False
    return (
        (array.astype(np.intp, copy=False), True) if array.ndim else (operator.index(index), False)
    )


def _other_item(owner: Any, index: Any) -> Any:
    cls = type(owner)
    if (known := current().subscripts.get(cls)) is not None:
        return known[0](owner, index)
    if isinstance(owner, type):
        return owner[index]  # type: ignore[index]
    if cls is np.flatiter:
        return item(owner.base, _unravelled(owner, index))
    if cls in RECORDS and owner.base is not None and owner.dtype.names:
        return item(item(_one_record(owner), _field(owner, index)), ())
    if cls in NUMBERS and holds(current(), (owner,)):
        return item(values.as_array(owner), index)
    if pandas_objects.is_pandas(owner):
        return pandas_objects.call_method(owner, "__getitem__", index)
    if (method := protocols.lookup(cls, "__getitem__")) is None:
        return owner[index]
    if values.is_sparse(owner) and (put := protocols.lookup(cls, "__setitem__")) is not None:
        if current() is not IDLE:  # an assembly does little else
            current().subscripts[cls] = calls.callee(method), calls.callee(put)
    return calls.callee(method)(owner, index)


def _unravelled(flat: Any, index: Any) -> Any:
    places = range(len(flat))[index] if type(index) is int else np.arange(len(flat))[index]
    return np.unravel_index(places, flat.base.shape)


def _field(record: Any, index: Any) -> Any:
    return record.dtype.names[index] if isinstance(index, int | np.integer) else index


def _one_record(record: Any) -> Any:
    """A zero-dimensional view of the record that a `np.void` stands for."""
    root = root_of(record)
    offset = np.frombuffer(record, np.uint8).ctypes.data - root.ctypes.data
    return np.ndarray((), record.dtype, root, offset)


def store(value: Any, owner: Any, index: Any) -> None:
    """`owner[index] = value`, with the operands in the order in which Python evaluates them."""
    cls = type(owner)
    if cls is np.ndarray:
        _store_in_array(value, owner, index)
    elif (known := current().subscripts.get(cls)) is not None:
        known[1](owner, index, value)
    elif cls is list or cls is collections.deque:
        owner[index] = iteration.each(value) if type(index) is slice else value
    elif cls is dict:
        mappings.set_item(dict.__setitem__, owner, index, value)
    elif cls is np.flatiter:
        places = _unravelled(owner, index)
        store(calls.call(np.resize, value, np.shape(places[0])), owner.base, places)
    elif cls in RECORDS and owner.base is not None and owner.dtype.names:
        store(value, _one_record(owner), _field(owner, index))
    elif pandas_objects.is_pandas(owner):
        pandas_objects.store(value, owner, index)
    elif (method := protocols.lookup(cls, "__setitem__")) is None:
        owner[index] = value
    else:
        calls.callee(method)(owner, index, value)


def _store_in_array(value: Any, array: Any, index: Any) -> None:
    tape, kind = current(), array.dtype.kind
    if kind == "V" and type(index) is str:
        return _store_in_array(value, array[index], ...)
    if type(value) not in NUMBERS and (kind == "O" or not _is_numeric_array(value)):
        rank = np.ndim(np.empty(array.shape)[index]) if kind == "O" else 0
        if rank and type(value) in (list, tuple):
            value = _as_objects(value, rank)
        elif (kind in "fc" or rank) and holds(tape, (value,)):
            value = values.converted(np.asarray, value, dtype=array.dtype)
    is_spoilt = type(value) is np.ndarray and _is_unbuffered(array, index, value)
    array[index] = value
    if kind not in "fc":
        return _note_store_of_no_floats(tape, value, array)
    source = tape.ref(value)
    if source is None and tape.ref(array) is None:
        return None
    if is_spoilt:
        tape.obstruct([tape.target(array)], [source], _UNBUFFERED)
    elif (place := writable(tape, array, [source])) is not None:
        kept, may_repeat = frozen(index)
        survives = _last_stores(array.shape, kept) if may_repeat and source else None
        if survives is not None and survives.ndim > 1 and type(value) is np.ndarray:
            survives = _last_in_memory(array.shape, index, value)
        tape.steps.append(Write(place, kept, source, survives))
    return None


def _is_unbuffered(array: Any, index: Any, value: Any) -> bool:
    if value.base is None and value is not array.base or not np.may_share_memory(array, value):
        return False
    return overlap.is_unbuffered(array[index], value)


def _as_objects(value: Any, rank: int) -> Any:
    """NumPy takes so many levels of `value` apart to fill an array of objects, and no more."""
    if rank and (type(value) in (list, tuple) or (type(value) is np.ndarray and value.ndim)):
        return [_as_objects(part, rank - 1) for part in iteration.each(value)]
    return value


def _is_numeric_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "fciub"


def _note_store_of_no_floats(tape: Tape, value: Any, array: Any) -> None:
    if array.dtype.kind in "iu":  # truncation is flat, but tainted integers stay tainted
        if values.kind_of(value) in "iu" and (source := tape.ref(value)) is not None:
            tape.obstruct([tape.target(array)], [source], None)
    elif array.dtype.kind not in "bO" and (sources := varied_refs(tape, (value, array))):
        tape.obstruct([tape.target(array)], sources, _RECORDS)


def writable(tape: Tape, array: Any, sources: list[Ref]) -> Ref:
    """The place of an array that has just been written, or None if no step is called for."""
    place = tape.target(array)
    if place is not None and place.overlaps:
        tape.obstruct([place], [place, *sources], _OVERLAPPING)
        return None
    return place


def _last_stores(shape: tuple[int, ...], index: Any) -> Any:
    """Which stores through a fancy index were not overwritten by a later one; None for all."""
    owners = np.empty(shape, np.intp)
    stored = np.shape(owners[index])
    numbers = np.arange(np.prod(stored, dtype=np.intp)).reshape(stored)
    owners[index] = numbers
    survives = owners[index] == numbers
    return None if survives.all() else survives


def _last_in_memory(shape: tuple[int, ...], index: Any, value: Any) -> Any:
    """The same, in the order that NumPy chooses from the layouts of the index and the value."""
    distinct = value[(*(slice(None if stride else 1) for stride in value.strides), ...)]
    numbers = np.empty_like(distinct, np.intp)
    numbers[...] = np.arange(numbers.size).reshape(numbers.shape)
    owners = np.empty(shape, np.intp)
    owners[index] = numbers
    places = np.arange(owners.size).reshape(shape)[index]
    stored = np.empty(places.shape, np.intp)
    stored[...] = numbers
    # An entry of the value that is broadcast may be stored twice in one place, and counts once.
    winners = np.flatnonzero(owners[index] == stored)
    survives = np.zeros(places.shape, bool)
    survives.flat[winners[np.unique(places.flat[winners], return_index=True)[1]]] = True
    return survives


def copy_into(target: Any, value: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """`np.copyto`, recorded. Returns the target."""
    if subclasses.is_subclassed(target):
        subclasses.call(np.copyto, (target, value), {"casting": casting, "where": where})
        return target
    if type(target) is not np.ndarray:
        opaque.overwrite(np.copyto, target, value, casting, where)
        return target
    value = values.as_operand(value)
    sample = np.empty(0, value.dtype) if type(value) is np.ndarray else value
    np.copyto(np.empty(0, target.dtype), sample, casting)  # raises if the cast is not allowed
    if where is True:
        store(value, target, ...)
    else:
        mask = np.broadcast_to(where, target.shape).astype(bool, casting="safe")
        store(item(np.broadcast_to(values.as_array(value), target.shape), mask), target, mask)
    return target


@handles(operator.setitem)
def _set_item(owner: Any, index: Any, value: Any) -> None:
    store(value, owner, index)


class Items:
    """Stands for its owner as the target of an unpacking, a loop or `del`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __setitem__(self, index: Any, value: Any) -> None:
        store(value, self.owner, index)

    def __delitem__(self, index: Any) -> None:
        if (method := protocols.lookup(type(self.owner), "__delitem__")) is None:
            del self.owner[index]
        else:
            calls.callee(method)(self.owner, index)


def item_at(owner: Any, index: Any) -> tuple[Any, Any, Any]:
    """The first half of `owner[index] += operand`, which comes before the operand."""
    return owner, index, item(owner, index)


def update_item(place: tuple[Any, Any, Any], update: Any, operand: Any) -> None:
    owner, index, old = place
    new = update(old, operand)
    was_view = new is old and type(old) is type(owner) is np.ndarray and owner.dtype.kind != "O"
    if not was_view or root_of(old) is not root_of(owner):
        store(new, owner, index)
