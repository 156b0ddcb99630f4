"""Sets that are run through, and give up their items, in the order of Numba's hash table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

SMALLEST = 16  # slots
_LINEAR_PROBES = 3
_EMPTY, _DELETED = object(), object()


def _places(key: Any, size: int) -> Iterator[int]:
    code = hash(key)
    perturbation = (-43 if code == -2 else code) % 2**64  # Numba keeps -2 for a deleted entry
    place = perturbation % size
    for _ in range(_LINEAR_PROBES):
        yield place
        place = (place + 1) % size
    while True:
        yield place
        perturbation >>= 5
        place = (5 * place + 1 + perturbation) % size


class Set(set[Any]):
    """Python's table answers searches. `slots` is Numba's, and grows and shrinks when that does."""

    def __init__(self, room: int = 0) -> None:
        size = SMALLEST
        while size < 2 * room:
            size *= 2
        self.slots: list[Any] = [_EMPTY] * size
        self.finger = 0  # where `pop` last found an item
        self.has_changed = False

    def __iter__(self) -> Iterator[Any]:
        return iter([key for key in self.slots if key is not _EMPTY and key is not _DELETED])

    def _seat(self, key: Any) -> None:
        for place in _places(key, len(self.slots)):
            if self.slots[place] is _EMPTY or self.slots[place] is _DELETED:
                self.slots[place] = key
                return

    def _resize(self, size: int) -> None:
        if size != len(self.slots):
            keys, self.slots, self.finger = list(self), [_EMPTY] * size, 0
            for key in keys:
                self._seat(key)

    def _grow(self, count: int) -> None:
        size = len(self.slots)
        while size <= 2 * count:
            size *= 4
        self._resize(size)

    def _shrink(self) -> None:
        size, least = len(self.slots), max(2 * len(self), SMALLEST)
        if size >= 4 * least:
            while size >= 2 * least:
                size //= 2
            self._resize(size)

    def _put(self, key: Any) -> bool:
        count = len(self)
        set.add(self, key)
        if is_new := len(self) > count:
            self._seat(key)
            self.has_changed = True
        return is_new

    def _drop(self, key: Any) -> bool:
        if key not in self:
            return False
        set.discard(self, key)
        for place in _places(key, len(self.slots)):
            if self.slots[place] is key or self.slots[place] == key:
                self.slots[place], self.has_changed = _DELETED, True
                break
        return True

    def add(self, key: Any) -> None:
        if self._put(key):
            self._grow(len(self))

    def discard(self, key: Any) -> None:
        if self._drop(key):
            self._shrink()

    def remove(self, key: Any) -> None:
        if key not in self:
            raise KeyError("set.remove(): key not in set")
        self.discard(key)

    def pop(self) -> Any:
        if not len(self):
            raise KeyError("set.pop(): empty set")
        key = _EMPTY
        while key is _EMPTY or key is _DELETED:
            self.finger = (self.finger + 1) % len(self.slots)
            key = self.slots[self.finger]
        self.discard(key)
        return key

    def clear(self) -> None:
        set.clear(self)
        self.slots, self.finger, self.has_changed = [_EMPTY] * SMALLEST, 0, True

    def copy(self) -> Set:
        other = filled(list(self))
        if not any(key is _DELETED for key in self.slots):
            other.slots = list(self.slots)
        return other

    def update(self, keys: Any) -> None:  # type: ignore[override]
        if is_sized := hasattr(keys, "__len__"):
            self._grow(len(self) + len(keys))
        for key in keys:
            self.add(key)
        if is_sized:
            self._shrink()

    def difference_update(self, other: Any) -> None:  # type: ignore[override]
        for key in other:
            self._drop(key)
        self._shrink()

    def intersection_update(self, other: Any) -> None:  # type: ignore[override]
        self.difference_update([key for key in self if key not in other])

    def symmetric_difference_update(self, other: Any) -> None:
        for key in other:
            if not self._drop(key):
                self.add(key)
        self._shrink()

    def difference(self, other: Any) -> Set:  # type: ignore[override]
        return self.copy().__isub__(other)

    # Numba starts each of these from a copy of one side, which it picks by their lengths.

    def intersection(self, other: Any) -> Set:  # type: ignore[override]
        first, second = (self, other) if len(self) < len(other) else (other, self)
        return first.copy().__iand__(second)

    def union(self, other: Any) -> Set:  # type: ignore[override]
        first, second = (self, other) if len(self) > len(other) else (other, self)
        return first.copy().__ior__(second)

    def symmetric_difference(self, other: Any) -> Set:
        first, second = (self, other) if len(self) > len(other) else (other, self)
        return first.copy().__ixor__(second)

    __sub__, __and__, __or__, __xor__ = difference, intersection, union, symmetric_difference

    def __isub__(self, other: Any) -> Set:  # type: ignore[misc]
        self.difference_update(other)
        return self

    def __iand__(self, other: Any) -> Set:  # type: ignore[misc]
        self.intersection_update(other)
        return self

    def __ior__(self, other: Any) -> Set:  # type: ignore[misc, override]
        self.update(other)
        return self

    def __ixor__(self, other: Any) -> Set:  # type: ignore[misc, override]
        self.symmetric_difference_update(other)
        return self


def made(keys: Any = (), is_sized: bool = True) -> Set:
    """`set(keys)`."""
    members = Set(len(keys) if is_sized and hasattr(keys, "__len__") else 0)
    for key in keys:
        members.add(key)
    return members


def filled(keys: Any) -> Set:
    """With just the room that the keys need, as one that is handed in from Python."""
    members = Set(len(keys))
    for key in keys:
        members._put(key)
    members.has_changed = False
    return members


def written(keys: Iterable[Any], constants: list[frozenset[Any]], is_run_through: bool) -> Set:
    """`{a, b, c}`. Python's compiler makes one of these `constants` of some such displays."""
    keys = list(keys)
    for constant in constants:
        if constant == set(keys) and (is_run_through or len(keys) > 2):
            frozen = made(list(constant)[::-1])
            return frozen if is_run_through else Set().__ior__(frozen)
    return made(keys[::-1])


def reflect(members: Set, original: set[Any]) -> None:
    """Change the caller's set as the function has changed its own."""
    if members.has_changed:
        original.clear()
        original.update(list(members))
