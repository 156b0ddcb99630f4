"""Sorting, searching, sets and the classes that have models."""

from __future__ import annotations

import bisect
import collections
import itertools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls, containers, iteration, subscripts
from adcompiler.frontend.inlined import mappings, models, prelude
from adcompiler.frontend.state.machine import INTRINSICS, Machine, Unhandled, intrinsic
from adcompiler.frontend.state.values import (
    Counted,
    Items,
    Missing,
    Ref,
    Value,
    is_array,
    is_constant,
    is_scalar,
)
from adcompiler.ir.nodes import Atom
from adcompiler.ir.operations import Effect
from adcompiler.rules.elementwise import constant
from adcompiler.runtime import memory

SMALLEST_TABLE = 8  # the slots of CPython's smallest set


def inlines(fn: Any, body: Any) -> None:
    INTRINSICS[fn] = lambda m, *args, **kwargs: calls.call(m, body, args, kwargs)


inlines(bisect.bisect_left, prelude.place_before)
inlines(bisect.bisect_right, prelude.place_after)
inlines(collections.deque, models.Deque)
inlines(np.fromiter, prelude.from_items)
inlines(itertools.accumulate, prelude.accumulated)
inlines(itertools.chain.from_iterable, prelude.flattened)


@intrinsic(models.refuse)
def _refuse(m: Machine, what: str) -> None:
    m.refuse(what)


@intrinsic(models.count_buffers)
def _count_buffers(m: Machine, change: int) -> None:
    m.write(m.state, "buffers", m.b.plus(m.read(m.state, "buffers"), change))


def _allocates(fn: Any, body: Any) -> None:
    @intrinsic(fn)
    def run(m: Machine, *args: Value, **kwargs: Value) -> Value:
        if not m.target.native:  # the dynamic path's source shows the dealloc list
            m.refuse(f"this call to `{fn.__name__}`")
        return calls.call(m, body, args, kwargs)


_allocates(memory.malloc, models.calloc)
_allocates(memory.calloc, models.calloc)
_allocates(memory.realloc, models.realloc)
_allocates(memory.free, models.free)


@dataclass(eq=False)
class Distinct(Counted):
    """A set of integers that never changes."""

    ascending: Value = None


@intrinsic(set, frozenset)
def _set(m: Machine, iterable: Value = Missing.UNBOUND) -> Value:
    if iterable is Missing.UNBOUND:
        return calls.call(m, mappings.Members, [])
    items = iterable if is_array(iterable) else containers.to_list(m, iterable)
    entries = arrays.as_array(m, items)
    if entries.type.dtype.kind not in "iu" or len(entries.type.shape) != 1:
        m.refuse("a set of anything but integers")
    firsts = calls.call(m, np.unique, [entries, True])[1]
    count = iteration.length(m, firsts)
    ascending = calls.call(m, prelude.picked, [items, firsts])

    def item(k: Atom) -> Value:
        """Integers below the size of the table have their own slots, and so come in order."""
        value = subscripts.load(m, ascending, k)
        below = m.b.map(operator.le, value, m.b.at_least(count, SMALLEST_TABLE - 1))
        holds = m.b.map(operator.and_, below, m.b.map(operator.ge, value, 0))
        m.check(holds, NotImplementedError, "the order of a set of large integers")
        return value

    return Distinct(0, count, 1, item, ascending=ascending)


@intrinsic(sorted)
def _sorted(m: Machine, iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    if isinstance(iterable, Ref) and iterable.cls is mappings.Members and key is None:
        iterable = m.read(iterable, "_keys")
    items = containers.to_list(m, getattr(iterable, "ascending", iterable))
    reverse = m.constant(reverse, "`reverse`")
    if key is None and isinstance(content := m.read(items), Items) and is_constant(content):
        try:
            return m.new_list(sorted(content, reverse=reverse))
        except TypeError as error:
            m.fail(TypeError, str(error))
    if key is None and isinstance(content, Items) and _have_distinct_names(content):
        return m.new_list(sorted(content, key=operator.itemgetter(0), reverse=reverse))
    return calls.call(m, prelude.ordered, [items, key, reverse])


def _have_distinct_names(items: Items) -> bool:
    """As the items of a dict have, so that nothing else in them is compared."""
    names = {item[0] for item in items if type(item) is tuple and item and type(item[0]) is str}
    return len(names) == len(items)


@containers.method(list, "sort")
def _sort(m: Machine, sequence: Ref, *, key: Value = None, reverse: Value = False) -> None:
    m.write(sequence, "items", m.read(_sorted(m, sequence, key=key, reverse=reverse)))


@intrinsic(operator.itemgetter)
def _itemgetter(m: Machine, key: Value) -> Value:
    return calls.call(m, prelude.getter, [key])


@intrinsic(constant)
def _constant(m: Machine, x: Value) -> Value:
    return arrays.mapped(constant, m, x)


@intrinsic(np.lib.stride_tricks.sliding_window_view)
def _windows(m: Machine, x: Value, window_shape: Value) -> Value:
    """Ours are a copy. If only every so many are taken, the copy of them all is dead code."""
    if not is_array(x) or len(x.type.shape) != 1 or not is_scalar(window_shape):
        raise Unhandled
    ops, fn = m.b.block.ops, np.lib.stride_tricks.sliding_window_view
    before = len(ops)
    windows = calls.call_declared(m, fn, [x, window_shape], {})
    for op in ops[before:]:
        op.derived |= op.declared.effect is Effect.RAISES
    m.windows[windows] = x, window_shape
    return windows
