"""Plain Python that either path evaluates in place of an operation of Numba's."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.sorting import precedes


def entry_by_entry(compute: Any, out: Any, operands: tuple[Any, ...]) -> None:
    """Fill `out` in C order, reading the operands, which broadcast, as late as can be."""
    for x in operands:
        if np.ndim(x) == out.ndim and len(x) != 1 and len(x) != len(out):
            raise ValueError("the operands cannot be broadcast together")
    for k in range(len(out)):
        parts = tuple([x if np.ndim(x) < out.ndim else x[min(k, len(x) - 1)] for x in operands])
        if out.ndim > 1:
            entry_by_entry(compute, out[k], parts)
        else:
            out[k] = compute(*parts)


def vectorized(compute: Any, dtype: Any, operands: tuple[Any, ...]) -> Any:
    out = np.empty(np.broadcast_shapes(*[np.shape(x) for x in operands]), dtype)
    entry_by_entry(compute, out, operands)
    return out


def core_by_core(kernel: Any, rank: int, operands: tuple[Any, ...]) -> None:
    """Call `kernel` at each place of the first `rank` axes, which all the operands have."""
    if rank == 0:
        kernel(*operands)
    else:
        for k in range(len(operands[-1])):
            core_by_core(kernel, rank - 1, tuple([x[k] for x in operands]))


def integer_power(base: Any, exponent: Any) -> Any:
    """A negative power is truncated, to zero unless the base is 1 or -1."""
    return np.power(base, np.abs(exponent)) * ((exponent >= 0) | (np.abs(base) == 1))


def divisor_of_power(base: Any, exponent: Any) -> Any:
    return base if exponent < 0 else 1


def is_only_order(array: Any, order: Any) -> Any:
    """Whether Numba's `argsort` must give this stable one: it sorts up to 15 by insertion."""
    ascending = array[order]
    return len(array) <= 15 or np.all(ascending[1:] > ascending[:-1])


def is_only_sorting(items: Any, key: Any) -> Any:
    """The same, of items that have been sorted by `key`."""
    ties = 0
    if len(items) > 15:
        for k in range(1, len(items)):
            if key(items[k - 1]) == key(items[k]):
                ties += 1
    return ties == 0


def partitioning_order(array: Any, kth: Any) -> Any:
    """Numba's `argpartition`: for each place in turn, a quickselect among what is left."""
    length, places = array.shape[-1], np.atleast_1d(kth).astype(np.int64)
    if np.any(np.abs(places) >= length):
        raise ValueError("kth out of bounds")
    places, rows = np.sort(places % length), array.flatten().reshape(-1, length)
    orders = np.empty(rows.shape, np.int64)
    for r in range(len(rows)):
        orders[r] = np.arange(length)
        for k in range(len(places)):
            low, high = int(places[k - 1]) if k else 0, length - 1
            found = low if k else -1
            while found != places[k]:
                found = _split(rows[r], orders[r], low, high)
                low, high = (found + 1, high) if found < places[k] else (low, found - 1)
    return orders.reshape(array.shape)


def _split(row: Any, order: Any, low: int, high: int) -> int:
    """Parts `order[low : high + 1]` about a median of three, and says where that lands."""
    middle = (low + high) // 2
    for turn in range(3):
        i, j = (middle, high) if turn == 1 else (low, middle)
        if precedes(row[order[j]], row[order[i]]):
            order[i], order[j] = order[j], order[i]
    order[middle], order[high] = order[high], order[middle]
    pivot, i, j = row[order[high]], low, high - 1
    while True:
        while i < high and precedes(row[order[i]], pivot):
            i += 1
        while j >= low and precedes(pivot, row[order[j]]):
            j -= 1
        if i >= j:
            break
        order[i], order[j] = order[j], order[i]
        i, j = i + 1, j - 1
    order[i], order[high] = order[high], order[i]
    return i


def total(iterable: Any, start: Any = 0) -> Any:
    """`sum`, which is itself evaluated with Numba's meaning."""
    for item in iterable:
        start = start + item
    return start


def require_equal(length: int, other: int) -> None:
    if length != other:
        raise ValueError("the operands differ in the length of an axis that they share")
