"""Arrays in native code: a strided view of memory, or an expression that is yet to be computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler.ir.attributes import Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Var, same
from adcompiler.ir.types import FLOAT, INT, Scalar
from adcompiler.lower.numbers import Number, Numbers, native_type
from adcompiler.runtime.failures import Speculation

Place = Sequence[Atom]
TINY_AXIS, TINY_ARRAY = 4, 16  # loops this small are written out
MOST_RECOMPUTED = 5
EACH_ALONE = Trips(independent=True, unordered=True)


@dataclass(frozen=True)
class Strided:
    pointer: Var
    offset: Atom
    shape: tuple[Atom, ...]
    strides: tuple[Atom, ...]  # in entries; a complex entry is two floats
    dtype: np.dtype[Any]

    def is_same_view(self, other: Strided) -> bool:
        mine, theirs = ((view.pointer, view.offset, *view.strides) for view in (self, other))
        return len(mine) == len(theirs) and all(map(same, mine, theirs))


@dataclass(frozen=True)
class Lazy:
    """`at(place)` builds the code for one entry. Unless it is cheap, each is asked for once."""

    shape: tuple[Atom, ...]
    dtype: np.dtype[Any]
    at: Callable[[Place], Number]
    # The arrays that it reads, each with its view if entry `place` reads only entry `place`.
    reads: list[tuple[Var, Strided | None]] = field(default_factory=list)
    # The operations that an entry takes, if it reads no memory that changes and cannot fail.
    cost: float = math.inf

    @property
    def is_cheap(self) -> bool:
        return self.cost <= MOST_RECOMPUTED


def is_tiny(shape: Sequence[Any]) -> bool:
    known = all(n is not None and not isinstance(n, Var) and n <= TINY_AXIS for n in shape)
    return known and math.prod(shape) <= TINY_ARRAY


def is_one(length: Atom) -> bool:
    return not isinstance(length, Var) and length == 1


def storage(dtype: np.dtype[Any]) -> Scalar:
    return FLOAT if dtype.kind == "c" else Scalar(dtype)


class Arrays:
    def __init__(self, b: Builder, cautious: bool) -> None:
        self.b, self.cautious, self.numbers = b, cautious, Numbers(b)

    def failure(self, error: type[Exception]) -> type[Exception]:
        return error if self.cautious else Speculation

    def require(self, value: Atom, error: type[Exception], message: str) -> None:
        """Check that `value` is not negative."""
        if isinstance(value, Var) or value < 0:
            self.b.nonnegative(value, self.failure(error), message)

    def contiguous(self, pointer: Var, offset: Atom, shape: Sequence[Atom], dtype: Any) -> Strided:
        strides = [self.b.product(*shape[axis + 1 :]) for axis in range(len(shape))]
        return Strided(pointer, offset, tuple(shape), tuple(strides), dtype)

    def new(self, shape: Sequence[Atom], dtype: Any, zeroed: bool = False) -> Strided:
        count = self.b.product(*shape, 2 if dtype.kind == "c" else 1)
        return self.contiguous(self.b.alloc(storage(dtype), count, zeroed), 0, shape, dtype)

    def address(self, view: Strided, place: Place) -> Atom:
        at = view.offset
        for index, stride in zip(place, view.strides, strict=True):
            at = self.b.plus(at, self.b.product(index, stride))
        return at

    def _cells(self, view: Strided, place: Place) -> list[Atom]:
        at = self.address(view, place)
        if view.dtype.kind != "c":
            return [at]
        return [first := self.b.product(at, 2), self.b.plus(first, 1)]

    def entry(self, array: Strided | Lazy, place: Place) -> Number:
        if isinstance(array, Lazy):
            return array.at(place)
        kind, cells = native_type(array.dtype), self._cells(array, place)
        parts = tuple(self.b.emit("getitem", [array.pointer, at], kind, ("at",)) for at in cells)
        return parts if len(parts) == 2 else parts[0]

    def put(
        self, view: Strided, place: Place, value: Number, how: str, first: bool = False
    ) -> None:
        parts = value if isinstance(value, tuple) else (value,)
        for at, part in zip(self._cells(view, place), parts, strict=True):
            self.b.store(view.pointer, [at], part, how)
            self.b.block.ops[-1].initialises = first

    def fold(
        self,
        shape: Sequence[Atom],
        body: Callable[..., Sequence[Atom] | None],
        state: Sequence[Atom] = (),
        trips: Trips = EACH_ALONE,
        outer: Place = (),
    ) -> Sequence[Atom]:
        """Run `state = body(place, *state)` for each place in `shape`."""
        if not shape:
            return body(outer, *state) or ()

        def trip(index: Atom, *carried: Atom) -> Sequence[Atom]:
            self.numbers.small.update([index] * isinstance(index, Var))
            return self.fold(shape[1:], body, carried, trips, (*outer, index))

        if is_one(shape[0]) or is_tiny(shape):
            for index in range(shape[0]):
                state = trip(index, *state)
            return state
        return self.b.loop(0, shape[0], trip, state, trips)

    def copied(self, array: Strided | Lazy) -> Strided:
        result = self.new(array.shape, array.dtype)
        self.fold(
            array.shape, lambda at: self.put(result, at, self.entry(array, at), "setitem", True)
        )
        return result

    def compact(self, array: Strided | Lazy) -> Strided:
        """`array` in C order from the start of its memory; a copy, unless it is known to be so."""
        if isinstance(array, Strided):
            plain = self.contiguous(array.pointer, 0, array.shape, array.dtype)
            if plain.is_same_view(array):
                return array
        return self.copied(array)

    def broadcast_shape(self, shapes: Sequence[Sequence[Atom]]) -> tuple[Atom, ...]:
        b, rank, result = self.b, max(map(len, shapes)), []
        for axis in range(-rank, 0):
            lengths = [s[axis] for s in shapes if len(s) >= -axis and not is_one(s[axis])] or [1]
            length = min(lengths, key=lambda n: isinstance(n, Var))
            for other in lengths if self.cautious and isinstance(length, Var) else ():
                if other is not length:
                    length = b.map(np.where, b.map(operator.eq, length, 1), other, length)
            result.append(length)
        return tuple(result)

    def stretched(self, array: Strided | Lazy, shape: Sequence[Atom]) -> Strided | Lazy:
        """`array` broadcast to `shape`. The fast variant assumes that only known ones stretch."""
        b, extra = self.b, len(shape) - len(array.shape)
        keeps: list[Atom] = []
        for have, want in zip(array.shape, shape[extra:], strict=True):
            fits, keep = b.map(operator.eq, have, want), 1
            if is_one(have):
                fits, keep = True, int(is_one(want))
            elif self.cautious and fits is not True:
                keep = b.cast(b.map(operator.ne, have, 1), INT)
                fits = b.map(operator.or_, fits, b.map(operator.eq, have, 1))
            keeps.append(keep)
            b.check(fits, self.failure(ValueError), "the shapes cannot be broadcast together")
        if not extra and all(map(is_one, keeps)):
            return array
        if isinstance(array, Lazy) and array.is_cheap and not array.reads:
            at = array.at
            return replace(
                array,
                shape=tuple(shape),
                at=lambda place: at(list(map(b.product, place[extra:], keeps))),
            )
        view = array if isinstance(array, Strided) else self.copied(array)
        strides = (*[0] * extra, *map(b.product, view.strides, keeps))
        return Strided(view.pointer, view.offset, tuple(shape), strides, view.dtype)
