"""Sums, extremes and matrix products as loops."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.ir.attributes import Store, Trips
from adcompiler.ir.nodes import Atom
from adcompiler.ir.types import FLOAT, INT
from adcompiler.lower import complexes
from adcompiler.lower.arrays import Arrays, Lazy, Place, Strided, is_tiny
from adcompiler.lower.numbers import Number
from adcompiler.runtime.arithmetic import times, unordered_add, with_slope_of

IN_ANY_ORDER = Trips(unordered=True)


def _parts(value: Number) -> tuple[Atom, ...]:
    return value if isinstance(value, tuple) else (value,)


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "c" else FLOAT.dtype if dtype.kind == "f" else INT.dtype


def _total(a: Arrays, shape: Sequence[Atom], term: Any, dtype: np.dtype[Any]) -> Number:
    wide, tiny = _widened(dtype), is_tiny(shape)

    def add(place: Place, *sums: Atom) -> list[Atom]:
        parts = _parts(a.numbers.converted(term(place), wide))
        if tiny and not any(place):
            return list(parts)
        return [
            a.b.map(operator.add if tiny else unordered_add, *pair)
            for pair in zip(sums, parts, strict=True)
        ]

    sums = a.fold(shape, add, _parts(a.numbers.converted(0, wide)), IN_ANY_ORDER)
    return a.numbers.converted(tuple(sums) if len(sums) == 2 else sums[0], dtype)


def _extreme(a: Arrays, fn: Any, shape: Sequence[Atom], term: Any, dtype: np.dtype[Any]) -> Number:
    b, wide, pick = a.b, _widened(dtype), np.maximum if fn is np.max else np.minimum
    for length in shape:
        b.check(b.map(operator.gt, length, 0), ValueError, "an empty array has no extreme")
    worst = ((-math.inf, math.inf) if dtype.kind == "f" else (-(2**63), 2**63 - 1))[fn is np.min]
    step = lambda at, best: [b.map(pick, best, a.numbers.converted(term(at), wide))]  # noqa: E731
    (best,) = a.fold(shape, step, [worst], Trips())
    if dtype.kind != "f":
        return a.numbers.converted(best, dtype)
    # The derivative is that of the mean of the entries that attain it. Only their count is left
    # of this once the derivative has been taken.
    count = _total(a, shape, lambda at: b.map(operator.eq, term(at), best), wide)
    hits = _total(
        a, shape, lambda at: b.map(np.where, b.map(operator.eq, x := term(at), best), x, 0.0), wide
    )
    return b.map(with_slope_of, best, b.map(operator.truediv, hits, count))


def reduced(
    a: Arrays, fn: Any, array: Strided | Lazy, axes: Sequence[int], dtype: Any
) -> Strided | Lazy:
    rank = len(array.shape)
    kept = [k for k in range(rank) if k not in axes]
    inner, outer = [array.shape[k] for k in axes], tuple(array.shape[k] for k in kept)
    if fn is not np.sum and isinstance(array, Lazy):
        array = a.copied(array)
    if fn is np.sum and rank - 1 not in axes and dtype == np.float64 and not is_tiny(inner):
        # Adding row to row walks through memory in order.
        result = a.new(outer, dtype, zeroed=True)

        def add_row(front: Place) -> None:
            def add(last: Place) -> None:
                place = [*front, *last]
                a.put(result, [place[k] for k in kept], a.entry(array, place), "accumulate")

            a.fold(array.shape[-1:], add)

        a.fold(array.shape[:-1], add_row, trips=IN_ANY_ORDER)
        return result

    def at(place: Place) -> Number:
        def term(along: Place) -> Number:
            indices = dict(zip((*kept, *axes), (*place, *along), strict=True))
            return a.entry(array, [indices[k] for k in range(rank)])

        return (
            _total(a, inner, term, dtype) if fn is np.sum else _extreme(a, fn, inner, term, dtype)
        )

    return Lazy(outer, dtype, at)


def _part(a: Arrays, array: Strided, dtype: Any, k: int = 0) -> Strided:
    """A copy of the real or imaginary parts."""
    wide = array.dtype if array.dtype.kind == "c" else dtype

    def at(place: Place) -> Atom:
        return _parts(a.numbers.converted(a.entry(array, place), wide))[k]

    return a.copied(Lazy(array.shape, dtype, at))


def _complex_product(a: Arrays, left: Strided, right: Strided, careful: bool) -> Lazy:
    """From the products of the parts, which have their derivatives already."""
    lefts, rights = (
        [_part(a, x, FLOAT.dtype, k) for k in range(1 + (x.dtype.kind == "c"))]
        for x in (left, right)
    )
    pairs = itertools.product(enumerate(lefts), enumerate(rights))
    terms = [(i + j, matmul(a, x, y, FLOAT.dtype, careful)) for (i, x), (j, y) in pairs]

    def at(place: Place) -> Number:
        by_power = [0.0, 0.0, 0.0]  # of the imaginary unit
        for power, term in terms:
            by_power[power] = a.b.map(unordered_add, by_power[power], a.entry(term, place))
        return a.b.minus(by_power[0], by_power[2]), by_power[1]

    return Lazy(terms[0][1].shape, np.dtype(complex), at)


def matmul(a: Arrays, left: Any, right: Any, dtype: Any, careful: bool) -> Strided | Lazy:
    b, shape = a.b, (*left.shape[:-1], *right.shape[1:])
    inner = a.broadcast_shape([left.shape[-1:], right.shape[:1]])
    fits = b.map(operator.eq, left.shape[-1], right.shape[0])
    b.check(fits, a.failure(ValueError), "the shapes of a product do not match")
    if dtype.kind == "c" and shape and not is_tiny((*shape, *inner)):
        return _complex_product(a, left, right, careful)
    if dtype.kind == "f" and shape and not is_tiny((*shape, *inner)):
        left, right = (x if x.dtype == dtype else _part(a, x, dtype) for x in (left, right))
        result = a.new(shape, dtype, zeroed=careful)
        rows, columns = len(left.shape) == 2, len(right.shape) == 2
        sizes = left.shape[0] if rows else 1, right.shape[1] if columns else 1, left.shape[-1]
        layouts = (
            *(0, result.strides[0] if rows else 0, 1 if columns else 0),
            *(left.offset, left.strides[0] if rows else 0, left.strides[-1]),
            *(right.offset, right.strides[0], right.strides[1] if columns else 0),
        )
        b.effect(
            "product",
            [result.pointer, left.pointer, right.pointer, *sizes, *layouts],
            Store.ADD if careful else Store.SET,
        )
        return result

    def at(place: Place) -> Number:
        split = len(left.shape) - 1

        def term(k: Place) -> Number:
            pair = a.entry(left, (*place[:split], *k)), a.entry(right, (*k, *place[split:]))
            x, y = (a.numbers.converted(part, _widened(dtype)) for part in pair)
            return (
                complexes.apply(b, operator.mul, [x, y])
                if dtype.kind == "c"
                else b.map(times if careful else operator.mul, x, y)
            )

        return _total(a, inner, term, dtype)

    return Lazy(shape, dtype, at)
