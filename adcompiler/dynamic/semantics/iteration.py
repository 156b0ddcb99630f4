"""Iteration and unpacking. Taking an entry out of an array computes; out of a list it does not."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, is_ours, is_rewritten
from adcompiler.dynamic.record.reach import CONTAINERS, NUMBERS, behind_proxy, holds
from adcompiler.dynamic.record.substitutes import all_as_is, handles, handles_each
from adcompiler.dynamic.record.tape import IDLE, current, is_live
from adcompiler.dynamic.rewrite import functions
from adcompiler.dynamic.semantics import calls, indexing, opaque, pandas_objects
from adcompiler.dynamic.semantics.protocols import is_seen, lookup
from adcompiler.runtime.trees import is_labelled

_PLAIN = frozenset({list, tuple, range, dict, set, frozenset, collections.deque})
_OVER_A_SEQUENCE = type(iter(np.zeros(0)))
_OVER_A_TUPLE = type(iter(()))
_LAZY = frozenset(
    {zip, enumerate, map, filter, reversed, _OVER_A_SEQUENCE, type(iter(int, 1))}
    | {cls for cls in vars(itertools).values() if hasattr(cls, "__next__")} - {itertools.repeat}
)
_CALLING = _LAZY - {zip, enumerate, reversed, itertools.chain, itertools.cycle, itertools.islice}
_PASSING_ON = {"builtins", "itertools", "collections", "_collections", "tqdm"}

_UNKNOWN_ITEMS = Reason(
    "cannot differentiate this iteration",
    "the items come from a library's object that holds varied values.",
    "iterate over a list or an array.",
)
_BUFFERED = Reason(
    "cannot differentiate this iteration",
    "`np.nditer` works on a buffer or a copy of an array with varied values.",
    "loop over `np.ndindex(a.shape)`, and index the array.",
)


def each(iterable: Any) -> Any:
    """An iterable with the same items, each of which is known if it is varied."""
    cls = type(iterable)
    if cls in _PLAIN:
        return iterable
    if (replay := current().replay) and (resumed := replay.items(iterable, each)) is not None:
        return resumed
    if cls in _LAZY and id(iterable) not in current().table:
        return _unseen_items(iterable) if _computes_unseen(iterable) else iterable
    if cls is np.ndarray:
        if iterable.ndim != 1 or iterable.dtype.kind in "bOV":
            return iterable  # its items are views, or objects
        is_varied = iterable.dtype.kind in "fc" or holds(current(), (iterable,))
        return _entries(iterable, range(len(iterable))) if is_varied else iterable
    if issubclass(cls, np.ndarray) and iterable.ndim and not is_seen(lookup(cls, "__iter__")):
        return _entries(iterable, range(len(iterable)))
    if cls is np.flatiter:
        return _entries(iterable.base, _positions(iterable))
    if cls is np.nditer and is_live():
        return _views_of_operands(iterable)
    if cls in indexing.RECORDS and iterable.dtype.names:
        return _entries(iterable, iterable.dtype.names)
    if cls in weakref.ProxyTypes:
        return each(behind_proxy(iterable))
    if cls is types.GeneratorType and _is_unseen(iterable):
        return _unseen_items(iterable)
    if id(iterable) in current().table and not issubclass(cls, np.ndarray):
        return _tainted(iterable)
    if is_seen(start := lookup(cls, "__iter__")):
        return _stepping(calls.callee(start)(iterable))
    if start is None and (get := lookup(cls, "__getitem__")) is not None:
        is_followed = is_seen(get) or (cls not in NUMBERS and holds(current(), (iterable,)))
        return _by_position(iterable) if is_followed else iterable
    if isinstance(iterable, CONTAINERS) or cls.__module__.partition(".")[0] in _PASSING_ON:
        return iterable if cls is not memoryview else _entries(iterable, range(len(iterable)))
    if start is None or not holds(current(), (iterable,)):
        return iterable
    if is_labelled(iterable):
        return each(pandas_objects.values_of(iterable)) if iterable.ndim == 1 else iterable
    return _tainted(iterable)


def _unseen_items(iterator: Any) -> Iterator[Any]:
    return map(opaque.call, itertools.repeat(next), itertools.repeat(iterator))


def _computes_unseen(iterator: Any) -> bool:
    """Whether a `map` or its like, being from before the call, would compute with varied values."""
    tape, waiting = current(), [iterator]
    while waiting and tape is not IDLE:
        cls = type(part := waiting.pop())
        if cls is types.GeneratorType and _is_unseen(part):
            return True
        if cls not in _LAZY:
            continue
        for inner in gc.get_referents(part):
            if type(inner) is _OVER_A_TUPLE and cls is itertools.chain:  # of what is yet to come
                waiting += [v for parts in gc.get_referents(inner) for v in parts]
            elif type(inner) is tuple:  # the iterators that it draws from, or its latest items
                waiting += [v for v in inner if type(v) in _LAZY or type(v) is types.GeneratorType]
            elif type(inner) is np.ndarray:
                if inner.ndim == 1 and inner.dtype.kind in "fc" and holds(tape, (inner,)):
                    return True
            elif cls in _CALLING and inner is not cls and callable(inner) and not _records(inner):
                return holds(tape, (iterator,))
            else:
                waiting.append(inner)
    return False


def _records(fn: Any) -> bool:
    """Whether it is what `calls.callee` gives, and not what that is given."""
    while type(fn) in (types.MethodType, functools.partial):
        fn = fn.__func__ if type(fn) is types.MethodType else fn.func
    if type(fn) is types.FunctionType:
        home = fn.__globals__.get("__name__") or ""
        return is_rewritten(fn.__code__) or home.startswith("adcompiler.dynamic.")
    return is_ours(type(fn).__module__) or calls.callee(fn) is fn


def _entries(array: Any, indices: Any) -> Iterator[Any]:
    return map(indexing.item, itertools.repeat(array), indices)


def _positions(flat: Any) -> Iterator[tuple[int, ...]]:
    while flat.index < len(flat):
        position = flat.coords
        next(flat)
        yield position


def _tainted(iterable: Any) -> Iterator[Any]:
    return (opaque.tainted(value, (iterable,), _UNKNOWN_ITEMS) for value in iterable)


def _is_unseen(generator: Any, *sent: Any) -> bool:
    """Whether resuming it could compute with varied values, and not record that."""
    tape = current()
    return id(generator) in tape.table or (
        functions.runs_as_written(generator) and holds(tape, (generator, *sent))
    )


@handles_each(types.GeneratorType.send, types.GeneratorType.throw, types.GeneratorType.__next__)
def _resume(resume: Any, generator: Any, /, *sent: Any) -> Any:
    if _is_unseen(generator, *sent):
        return opaque.call(resume, generator, *sent)
    return resume(generator, *sent)


def _views_of_operands(iterator: Any) -> Iterator[Any]:
    """The items of an `np.nditer` lead back to it, and not to the arrays that they are part of."""
    tape = current()
    for items in iterator:
        views, buffers = [], []
        operands = iterator.operands
        for view, operand in zip(items if len(operands) > 1 else [items], operands, strict=True):
            views.append(view := _linked(iterator, view, operand))
            if view.base is iterator and view.flags.writeable:
                buffers.append((view, operand))
        yield tuple(views) if len(views) > 1 else views[0]
        for view, operand in buffers:  # which NumPy copies back
            tape.obstruct([tape.target(operand)], [tape.ref(view)], _BUFFERED)


def _linked(iterator: Any, view: Any, operand: Any) -> Any:
    """An item of an `np.nditer` as a view of its operand; or tainted, if it is part of a buffer."""
    if operand.flags.writebackifcopy or not np.may_share_memory(view, operand):
        return opaque.tainted(view, (iterator,), _BUFFERED)
    link = {"__array_interface__": view.__array_interface__, "base": operand}
    return np.asarray(types.SimpleNamespace(**link))


@handles(np.nditer.__getitem__)
def _current_item(iterator: Any, index: Any) -> Any:
    found, operands = iterator[index], iterator.operands[index]
    if type(found) is tuple:
        return tuple(_current_item(iterator, k) for k in range(len(iterator))[index])
    view, tape = _linked(iterator, found, operands), current()
    if view is found and view.flags.writeable and (place := tape.target(view)) is not None:
        tape.table[id(iterator)] = place.slot  # its next step copies the buffer back
    return view


def current_items(iterator: Any, name: str) -> Any:
    """The `value` of an `np.nditer`."""
    items = _current_item(iterator, slice(None))
    return items if len(items) > 1 else items[0]


def _by_position(sequence: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            value = indexing.item(sequence, position)
        except (IndexError, StopIteration):
            return
        yield value


def _stepping(iterator: Any) -> Any:
    """As `each`, for what an `__iter__` has returned. The user's `__next__` runs rewritten."""
    if not is_seen(advance := lookup(type(iterator), "__next__")):
        return iterator if is_seen(lookup(type(iterator), "__iter__")) else each(iterator)
    return map(calls.callee(advance), itertools.repeat(iterator))


@handles(np.ndarray.__iter__)
def _iter_of_array(array: Any) -> Any:
    items = np.ndarray.__iter__(array)
    return _entries(array, range(len(array))) if is_live() else items


all_as_is(np.flatiter.__iter__, np.nditer.__iter__)


@handles(iter)
def _iter(iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return iter(calls.callee(iterable), *sentinel)
    if is_seen(start := lookup(type(iterable), "__iter__")):
        return calls.callee(start)(iterable)
    return iter(each(iterable))


@handles(next)
def _next(iterator: Any, *default: Any) -> Any:
    cls = type(iterator)
    if lookup(cls, "__next__") is None or (cls is types.GeneratorType and not _is_unseen(iterator)):
        return next(iterator, *default)
    return next(_stepping(iterator) if is_seen(cls.__next__) else each(iterator), *default)


def unpacked(value: Any, pattern: tuple[Any, ...]) -> Any:
    """`value`, ready to be unpacked. `pattern` nests as the targets do, with `...` for a star."""
    if not any(type(part) is tuple for part in pattern):
        return each(value)
    if ... not in pattern:  # one too many is enough for Python to complain
        parts = list(itertools.islice(each(value), len(pattern) + 1))
    else:
        parts, star = list(each(value)), pattern.index(...)
        pattern = pattern[:star] + (None,) * (len(parts) - len(pattern) + 1) + pattern[star + 1 :]
    for k, inner in enumerate(pattern[: len(parts)]):
        if inner is not None:
            parts[k] = unpacked(parts[k], inner)
    return parts


def each_unpacked(iterable: Any, pattern: tuple[Any, ...]) -> Any:
    if tuple not in map(type, pattern):
        return map(each, each(iterable))
    return map(unpacked, each(iterable), itertools.repeat(pattern))


def mapping(source: Any) -> Any:
    """`source`, ready for `**`."""
    if isinstance(source, dict) or not hasattr(source, "keys"):
        return source
    return {key: indexing.item(source, key) for key in each(calls.call(source.keys))}
