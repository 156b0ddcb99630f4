"""Iterators, heaps and methods of lists in plain Python, for the partial evaluator to inline."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.frontend.inlined.models import Model, refuse


def counted(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def cycled(items: Any, /) -> Iterator[Any]:
    saved, k = list(items), 0
    while len(saved) > 0:
        yield saved[k]
        k = (k + 1) % len(saved)


def again(object: Any, times: int | None = None) -> Iterator[Any]:
    return (object for _ in (counted() if times is None else range(times)))


def part(items: Any, /, *bounds: Any) -> Iterator[Any]:
    start, stop, step = (None, bounds[0], None) if len(bounds) == 1 else (*bounds, None)[:3]
    start, step = 0 if start is None else start, 1 if step is None else step
    if start < 0 or step < 1 or stop is not None and stop < start:
        raise NotImplementedError("such bounds of `islice`")
    if stop is None or stop > 0:
        for k, item in enumerate(items):
            if k >= start and (k - start) % step == 0:
                yield item
            if stop is not None and k + 1 >= stop:
                break


def leading(test: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not test(item):
            break
        yield item


def first(items: Any, /, *default: Any) -> Any:
    for item in items:
        return item
    if not default:
        raise NotImplementedError("`next` of no items")
    return default[0]


def matches(item: Any, wanted: Any) -> bool:
    """How containers compare their items. See `operators`."""
    return item is wanted or bool(item == wanted)


def position(items: Any, wanted: Any) -> int:
    for k, item in enumerate(items):
        if matches(item, wanted):
            return k
    raise ValueError("no such item")


def occurrences(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if matches(item, wanted))


def is_before(left: tuple[Any, ...], right: tuple[Any, ...], or_equal: bool) -> Any:
    """`left < right` or `left <= right`, of tuples."""
    if not left or not right:
        return len(left) < len(right) + or_equal
    return (
        bool(left[0] < right[0])
        if left[0] != right[0]
        else is_before(left[1:], right[1:], or_equal)
    )


def merge_sorted(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    """A stable order by keys that are not plain numbers."""
    count = len(keys)
    order, width = np.arange(count), 1
    while width < count:
        merged = order.copy()
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            i, j = low, middle
            for k in range(low, high):
                takes_right = i >= middle
                if i < middle and j < high:
                    a, b = keys[int(order[i])], keys[int(order[j])]
                    takes_right = bool(a < b if reverse else b < a)
                merged[k] = order[j if takes_right else i]
                i, j = i + (not takes_right), j + takes_right
        order, width = merged, 2 * width
    return [items[int(k)] for k in order]


def _raise(heap: list[Any], place: int, item: Any) -> None:
    """Put `item` at `place`, or as far above it as it belongs."""
    while place > 0 and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def push(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _raise(heap, len(heap) - 1, item)


def pop(heap: list[Any], /) -> Any:
    """The gap sinks to a leaf before the last item rises, which leaves the list as `heapq` does."""
    least, last = heap[0], heap.pop()
    if len(heap) > 0:
        gap = 0
        while (child := 2 * gap + 1) < len(heap):
            if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
                child += 1
            heap[gap] = heap[child]
            gap = child
        _raise(heap, gap, last)
    return least


def largest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def smallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


def mean(data: Any) -> float:
    items = list(data)
    if len(items) == 0:
        raise NotImplementedError("the mean of nothing")
    return math.fsum(items) / len(items)


def attribute(name: str) -> Any:
    if "." in name:
        refuse("a dotted name in `attrgetter`")
    return lambda owner: getattr(owner, name)


class LongTuple(Model):
    """A tuple whose length shows only at run time."""

    original = tuple

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __getitem__(self, index: Any) -> Any:
        return LongTuple(self._items[index]) if isinstance(index, slice) else self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)

    def __array__(self) -> Any:
        return np.array(self._items)


def transposed(rows: list[Any]) -> Any:
    """`zip(*rows)`, where all rows are tuples of one length."""
    if len(rows) == 0:
        raise NotImplementedError("`zip` of nothing")
    return iter([LongTuple([row[k] for row in rows]) for k in range(len(rows[0]))])
