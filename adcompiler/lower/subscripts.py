"""Indices as offsets and strides, with their checks."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.analysis.affine import affine
from adcompiler.ir.indexing import WHOLE, completed
from adcompiler.ir.nodes import Atom, Var
from adcompiler.lower.arrays import Arrays, Lazy, Place, Strided

OUT_OF_BOUNDS = "an index is out of bounds"


class Subscripts:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.b = arrays, arrays.b
        self.floors: dict[Var, float | None] = {}
        self.least: dict[Var, int] = {}  # of the loops' indices, where that is certain

    def floor(self, index: Atom, depth: int = 0) -> float | None:
        """A guess at the least value of an index; None if nothing suggests that it is negative."""
        if not isinstance(index, Var):
            return index
        op = self.b.definitions.get(index)
        if index in self.floors or op is None or depth > 8:
            return self.floors.get(index)
        if op.name == "getitem" or op.attr is operator.neg:
            return -math.inf
        if op.name in ("dim", "length") or op.attr is operator.mod:
            return 0
        if op.attr in (operator.add, operator.sub):
            a, b = (self.floor(arg, depth + 1) for arg in op.args)
            if op.attr is operator.sub and isinstance(op.args[1], Var):
                return -math.inf if not isinstance(op.args[0], Var) and op.args[0] <= 0 else None
            if a is not None and b is not None:
                return op.attr(a, b)
        return None

    def _is_nonnegative(self, index: Var) -> bool:
        terms = affine(index, self.b.definitions)
        bounded = all(var is None or var in self.least and k > 0 for var, k in terms.items())
        return bounded and sum(k * (self.least[var] if var else 1) for var, k in terms.items()) >= 0

    def _from_front(self, index: Atom, length: Atom, is_checked: bool = True) -> Atom:
        b, floor = self.b, self.floor(index)
        if not isinstance(index, Var):
            return b.minus(length, -index) if index < 0 else index
        is_assumed = is_checked and not self.arrays.cautious and (floor is None or floor >= 0)
        if is_assumed or self._is_nonnegative(index):
            return index
        return b.map(np.where, b.map(operator.lt, index, 0), b.plus(index, length), index)

    def checked(self, index: Atom, length: Atom) -> Atom:
        index = self._from_front(index, length)
        self.arrays.require(index, IndexError, OUT_OF_BOUNDS)
        self.arrays.require(self.b.minus(self.b.minus(length, 1), index), IndexError, OUT_OF_BOUNDS)
        return index

    def _span(self, span: slice, length: Atom) -> tuple[Atom, Atom]:
        """The first index of a slice, and its number of entries."""
        b, step = self.b, span.step
        if span == WHOLE:
            return 0, length
        if not any(isinstance(part, Var) for part in (length, span.start, span.stop, step)):
            picked = range(length)[span]
            return picked.start, len(picked)
        low = 0 if isinstance(step, Var) or step > 0 else -1
        clamps = self.arrays.cautious or step != 1

        def end(given: Atom, default: Atom) -> Atom:
            if given is None:
                return default
            given = self._from_front(given, length, is_checked=not clamps)
            return b.map(min, b.map(max, given, low), b.plus(length, low)) if clamps else given

        start = end(span.start, b.minus(length, 1) if low else 0)
        stop = end(span.stop, -1 if low else length)
        if isinstance(step, Var):
            spread = b.plus(b.minus(stop, start), b.minus(step, 1))
            return start, b.at_least(b.map(operator.floordiv, spread, step), 0)
        if clamps:
            return start, b.trip_count(start, stop, step)
        count = b.minus(stop, start)
        for value in (start, count, b.minus(length, stop)):
            self.arrays.require(value, IndexError, "a slice reaches beyond its array")
        return start, count

    def view(self, base: Strided, index: Sequence[Any]) -> Strided:
        """Apply the integers, slices and new axes. An axis that an array indexes is kept whole."""
        b, offset, shape, strides = self.b, base.offset, [], []
        axes = iter(zip(base.shape, base.strides, strict=True))
        for entry in completed(index, len(base.shape)):
            length, stride = (1, 0) if entry is None else next(axes)
            if isinstance(entry, slice):
                start, length = self._span(entry, length)
                offset, stride = (
                    b.plus(offset, b.product(start, stride)),
                    b.product(stride, entry.step),
                )
            elif entry is not None and not isinstance(entry, Strided | Lazy):
                offset = b.plus(offset, b.product(self.checked(entry, length), stride))
                continue
            shape.append(length)
            strides.append(stride)
        self.arrays.numbers.small.update(n for n in shape if isinstance(n, Var))
        return Strided(base.pointer, offset, tuple(shape), tuple(strides), base.dtype)

    def picks(
        self, view: Strided, index: Sequence[Any], position: int
    ) -> tuple[tuple[Atom, ...], Callable[[Place], Place]]:
        """The shape that index arrays select from `view`, and where in it each place lies."""
        kept = [e for e in index if e is None or isinstance(e, slice | Strided | Lazy)]
        pickers = {k: e for k, e in enumerate(kept) if isinstance(e, Strided | Lazy)}
        common = self.arrays.broadcast_shape([picker.shape for picker in pickers.values()])
        pickers = {k: self.arrays.stretched(picker, common) for k, picker in pickers.items()}
        others = [n for k, n in enumerate(view.shape) if k not in pickers]

        def located(place: Place) -> Place:
            shared = place[position : position + len(common)]
            rest = iter((*place[:position], *place[position + len(common) :]))
            return [
                self.checked(self.arrays.entry(pickers[k], shared), n)
                if k in pickers
                else next(rest)
                for k, n in enumerate(view.shape)
            ]

        return (*others[:position], *common, *others[position:]), located
