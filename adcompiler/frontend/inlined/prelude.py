"""Builtins in plain Python, for the partial evaluator to inline."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.frontend.inlined.sequences import matches, merge_sorted
from adcompiler.rules.linalg import stacked_matmul


def total(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def multiplied(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def float_total(items: Any, /) -> float:
    """Compensated, as `math.fsum` promises more than a plain sum gives."""
    result, lost = 0.0, 0.0
    for item in items:
        new = result + float(item)
        lost += (result - new) + item if abs(result) >= abs(item) else (item - new) + result
        result = new
    return float(result + lost) if lost == lost else result


def _extreme(sign: int, args: Any, key: Any, default: Any) -> Any:
    best = best_key = None
    for item in args[0] if len(args) == 1 else args:
        item_key = item if key is None else key(item)
        if best_key is None or (item_key > best_key if sign > 0 else item_key < best_key):
            best, best_key = item, item_key
    if best_key is None:
        if default is ...:
            raise ValueError("the sequence is empty")
        return default
    return best


def largest(*args: Any, key: Any = None, default: Any = ...) -> Any:
    return _extreme(1, args, key, default)


def smallest(*args: Any, key: Any = None, default: Any = ...) -> Any:
    return _extreme(-1, args, key, default)


def some(items: Any, /) -> bool:
    found = False
    for item in items:
        found = found | bool(item)
    return found


def every(items: Any, /) -> bool:
    holds = True
    for item in items:
        holds = holds & bool(item)
    return holds


def until_true(items: Any, /) -> bool:
    found = False
    for item in items:
        if found := bool(item):
            break
    return found


def until_false(items: Any, /) -> bool:
    return not until_true(not item for item in items)


def contains(items: Any, wanted: Any) -> bool:
    return some(matches(item, wanted) for item in items)


def reaches(items: Any, wanted: Any) -> bool:
    """The same, of an iterator, which may have no end."""
    return any(matches(item, wanted) for item in items)


def reduced(function: Any, items: Any, *initial: Any) -> Any:
    if initial:
        (result,) = initial
        for item in items:
            result = function(result, item)
        return result
    held = None  # the result in a tuple, as it may be None itself
    for item in items:
        held = (item if held is None else function(held[0], item),)
    if held is None:
        raise TypeError("there is nothing to reduce")
    return held[0]


def quotient_and_remainder(a: Any, b: Any, /) -> tuple[Any, Any]:
    return a // b, a % b


def numbered(items: Any, k: int) -> Iterator[tuple[int, Any]]:
    for item in items:
        yield k, item
        k += 1


def neighbours(items: Any) -> Iterator[tuple[Any, Any]]:
    last = None
    for item in items:
        if last is not None:
            yield last[0], item
        last = (item,)


def method_of(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def mapped(function: Any, items: Any) -> Iterator[Any]:
    return (function(item) for item in items)


def starred(function: Any, rows: Any) -> Iterator[Any]:
    return (function(*row) for row in rows)


def filtered(test: Any, items: Any, /) -> Iterator[Any]:
    return (item for item in items if (item if test is None else test(item)))


def chained(*sources: Any) -> Iterator[Any]:
    return (item for source in sources for item in source)


def product(pools: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if len(pools) == 1:
        return ((item,) for item in pools[0])
    return ((item, *rest) for item in pools[0] for rest in product(pools[1:]))


def long_product(pools: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The same, by statements, whose loops stay loops."""
    for item in pools[0]:
        if len(pools) == 1:
            yield (item,)
        else:
            for rest in long_product(pools[1:]):
                yield (item, *rest)


def repeated(items: Any, times: int) -> Iterator[Any]:
    return (item for _ in range(times) for item in items)


def paired(keys: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    return ((key, value) for key in keys)


def entries_of(mapping: Any, keys: Any) -> Iterator[tuple[Any, Any]]:
    return ((key, mapping[key]) for key in keys)


def turned(items: list[Any]) -> tuple[list[Any], None]:
    return items[::-1], None


def sliced(items: list[Any], start: Any, stop: Any, step: int) -> list[Any]:
    n, low = len(items), 0 if step > 0 else -1
    first = (0 if step > 0 else n - 1) if start is None else _clamped(start, n, low)
    last = (n if step > 0 else -1) if stop is None else _clamped(stop, n, low)
    return [items[i] for i in range(first, last, step)]


def _clamped(end: int, n: int, low: int) -> int:
    return min(max(end + n if end < 0 else end, low), n + low)


def stacked_product(a: Any, b: Any) -> Any:
    """`a @ b` where either has more than two axes."""
    if b.ndim == 1:
        return (a * b).sum(axis=-1)
    if a.ndim == 1:
        return (a[:, None] * b).sum(axis=-2)
    if b.ndim == 2:
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(a.shape[:-1] + b.shape[1:])
    if a.shape[-1] != b.shape[-2]:
        raise ValueError("the shapes of a product do not match")
    return stacked_matmul(a, b)


def listed(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [listed(row) for row in a]


def concatenated(arrays: list[Any], axis: int) -> Any:
    first = np.moveaxis(np.asarray(arrays[0]), axis, 0)
    result = np.empty((sum(np.shape(a)[axis] for a in arrays), *first.shape[1:]), first.dtype)
    start = 0
    for a in arrays:
        part = np.moveaxis(a, axis, 0)
        if part.shape[1:] != first.shape[1:]:
            raise ValueError("the arrays differ in shape")
        result[start : start + len(part)] = part
        start += len(part)
    return np.moveaxis(result, 0, axis)


def accumulated(items: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    held = None if initial is None else (initial,)
    if initial is not None:
        yield initial
    for item in items:
        held = (item if held is None else held[0] + item if func is None else func(held[0], item),)
        yield held[0]


def flattened(sources: Any, /) -> Iterator[Any]:
    return (item for source in sources for item in source)


def getter(key: Any) -> Any:
    return lambda items: items[key]


def picked(items: Any, places: Any) -> list[Any]:
    return [items[k] for k in places]


def ordered(items: list[Any], key: Any, reverse: bool) -> list[Any]:
    if len(items) == 0:
        return items
    keys: Any = items if key is None else [key(item) for item in items]
    if not isinstance(keys[0], (int, float, str, np.generic, np.ndarray)):
        return merge_sorted(items, keys, reverse)
    keys = np.array(keys)
    if keys.ndim != 1 or not np.all(np.abs(keys) < (np.inf if keys.dtype.kind == "f" else 2**53)):
        raise NotImplementedError("an order of anything but finite numbers")
    return picked(items, np.argsort(-1.0 * keys if reverse else keys, kind="stable"))


def _bisected(a: Any, x: Any, lo: int, hi: int | None, after: bool) -> int:
    if lo < 0:
        raise ValueError("lo may not be negative")
    hi = len(a) if hi is None else hi
    if hi < 0:
        raise NotImplementedError("an end below zero")
    while lo < hi:
        middle = (lo + hi) // 2
        if not x < a[middle] if after else a[middle] < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


def place_before(a: Any, x: Any, lo: int = 0, hi: int | None = None) -> int:
    return _bisected(a, x, lo, hi, False)


def place_after(a: Any, x: Any, lo: int = 0, hi: int | None = None) -> int:
    return _bisected(a, x, lo, hi, True)


def popped(items: list[Any], index: int = -1) -> tuple[list[Any], Any]:
    """The list without an item, and that item."""
    item, place = items[index], index + len(items) if index < 0 else index
    return [items[k + (k >= place)] for k in range(len(items) - 1)], item


def inserted(items: list[Any], index: int, item: Any) -> tuple[list[Any], None]:
    return items[:index] + [item] + items[index:], None


def rounded(x: Any, digits: int) -> Any:
    """Python rounds the exact decimal value, which scaling shows except near a tie."""
    scaled = x * 10.0**digits
    if not (0 <= digits <= 15 and abs(scaled) < 1e9 and abs(scaled % 1.0 - 0.5) > 1e-6):
        raise NotImplementedError("rounding near a tie")
    return np.rint(scaled) / 10.0**digits


def joined(parts: tuple[Any, ...], as_columns: bool) -> Any:
    """`np.r_[parts]` or `np.c_[parts]`. Python's numbers yield to the arrays' dtype."""
    parts = tuple(_spanned(p) if isinstance(p, slice) else p for p in parts)
    dtype = np.result_type(*[p if np.isscalar(p) else np.asarray(p) for p in parts])
    if as_columns:
        columns = [np.reshape(p, (-1, 1)) if np.ndim(p) < 2 else p for p in parts]
        return np.concatenate(columns, -1, dtype=dtype)
    return np.concatenate([np.atleast_1d(p) for p in parts], dtype=dtype)


def _spanned(span: slice) -> Any:
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if np.iscomplexobj(step):
        return np.linspace(start, span.stop, int(abs(step)))
    return np.arange(start, span.stop, step)


def grid(spans: Any, sparse: bool) -> Any:
    """`np.mgrid[spans]` or `np.ogrid[spans]`."""
    if isinstance(spans, slice):
        return _spanned(spans)
    lines = [_spanned(span) for span in spans]
    dtype = np.result_type(*lines)
    grids = np.meshgrid(*[line.astype(dtype) for line in lines], indexing="ij", sparse=sparse)
    return grids if sparse else np.stack(grids)


def from_items(iter: Any, dtype: Any, count: int = -1) -> Any:
    result = np.array(list(iter), dtype)
    if result.ndim != 1 or count not in (-1, len(result)):
        raise NotImplementedError("`fromiter` of rows, or of some of the items")
    return result


def by_columns(along: Any, x: Any) -> Any:
    """A Jacobian at `x`, from the derivative `along` each direction."""
    columns = []
    for k in range(x.size):
        direction = np.zeros(x.size, x.dtype)
        direction[k] = 1.0
        columns.append(along(direction.reshape(x.shape)))
    matrix = np.moveaxis(np.array(columns), 0, -1)
    return matrix.copy().reshape(matrix.shape[:-1] + x.shape)[()]


def factorial(n: int) -> float:
    return math.gamma(n + 1.0)


def combinations(n: int, k: int) -> float:
    if n < 0 or k < 0:
        raise ValueError("the arguments of `comb` must not be negative")
    count = 1.0 if k <= n else 0.0
    for i in range(min(k, n - k)):
        count = count * (n - i) / (i + 1)
    if count == math.inf:
        raise OverflowError("int too large to convert to float")
    return count


def irregular(like: Any, k: int) -> Any:
    """A tangent on the scale of `like`, whose entries are unlikely to cancel with any others."""
    if np.ndim(like) == 0:
        return (abs(like) + 1e-3) * (1.5 + math.sin(2.4 * k + 1.0))
    phases = 1.7 * np.arange(like.size).reshape(like.shape) + (2.4 * k + 1.0)
    return ((np.abs(like) + 1e-3) * (1.5 + np.sin(phases))).astype(like.dtype)


def some_windows(x: Any, size: int, chosen: slice) -> Any:
    windows = x[np.arange(len(x) - size + 1)[chosen][:, None] + np.arange(size)]
    return np.broadcast_to(windows, windows.shape)  # which may not be written


def names_once(shape: tuple[int, ...], index: Any) -> Any:
    """Whether `index` names no entry of such an array twice."""
    named = np.zeros(shape, bool)
    named[index] = True
    return named.sum() == named[index].size


def copy_to(dst: Any, src: Any) -> None:
    if not np.can_cast(np.result_type(dst, src), dst.dtype, "same_kind"):
        raise TypeError("the entries cannot be cast to the type of the target")
    dst[...] = src
