"""Dicts and sets whose keys show only at run time, for the partial evaluator to inline."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from adcompiler.frontend.inlined.models import Model, apart, refuse

FIRST_SLOTS = 16


def as_key(key: Any) -> tuple[Any, int]:
    """The key as a list can hold it, and an integer that equal keys share. See `mappings`."""
    raise NotImplementedError(key)


def later(fn: Any, *args: Any) -> None:
    """`fn(*args)`, once the compiled code has succeeded. See `lasting`."""
    raise NotImplementedError(fn)


class _Index(Model):
    """Keys in the order of their arrival, found through a table of slots that is half empty."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._codes: list[int] = []
        self._slots = np.full(FIRST_SLOTS, -1)

    def _slot(self, key: Any, code: int) -> int:
        last = len(self._slots) - 1
        slot = code & last
        while self._slots[slot] >= 0 and self._keys[int(self._slots[slot])] != key:
            slot = (slot + 1) & last
        return slot

    @apart
    def _place(self, key: Any) -> int:
        """-1 if it is absent."""
        return int(self._slots[self._slot(*as_key(key))])

    @apart
    def _add(self, key: Any) -> None:
        key, code = as_key(key)
        self._slots[self._slot(key, code)] = len(self._keys)
        self._keys.append(key)
        self._codes.append(code)
        if 2 * len(self._keys) > len(self._slots):
            self._spread(4 * len(self._slots))

    @apart
    def _spread(self, count: int) -> None:
        slots = np.full(count, -1)
        for place, code in enumerate(self._codes):
            slot = code & (count - 1)
            while slots[slot] >= 0:
                slot = (slot + 1) & (count - 1)
            slots[slot] = place
        self._slots = slots

    def _drop(self, place: int) -> None:
        self._keys.pop(place)
        self._codes.pop(place)
        self._spread(len(self._slots))

    def __contains__(self, key: Any) -> bool:
        return self._place(key) >= 0

    def __len__(self) -> int:
        return len(self._keys)


class Members(_Index):
    """A set. Its order is Python's secret, so it can be sorted, but not run through."""

    original = set

    def add(self, key: Any) -> None:
        if key not in self:
            self._add(key)

    def update(self, keys: Any) -> None:
        for key in keys:
            self.add(key)

    def discard(self, key: Any) -> None:
        if (place := self._place(key)) >= 0:
            self._drop(place)

    def remove(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self.discard(key)


class Keyed(_Index):
    original = dict

    def __init__(self, pairs: Any, values: list[Any]) -> None:
        super().__init__()
        self._values = values
        for key, value in pairs:
            self[key] = value

    def _absent(self, key: Any) -> Any:
        raise KeyError(key)

    def __getitem__(self, key: Any) -> Any:
        return self._absent(key) if (place := self._place(key)) < 0 else self._values[place]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (place := self._place(key)) < 0:
            self._add(key)
            self._values.append(value)
        else:
            self._values[place] = value

    def get(self, key: Any, default: Any = None) -> Any:
        return default if (place := self._place(key)) < 0 else self._values[place]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self._values[self._place(key)]

    def pop(self, key: Any, *default: Any) -> Any:
        if (place := self._place(key)) >= 0:
            self._drop(place)
            return self._values.pop(place)
        if not default:
            raise KeyError(key)
        return default[0]

    def update(self, pairs: Any) -> None:
        for key, value in pairs.items() if hasattr(pairs, "keys") else pairs:
            self[key] = value

    def __iter__(self) -> Any:
        return iter(self._keys)

    def keys(self) -> Any:
        return _View(self._keys)

    def values(self) -> Any:
        return _View(self._values)

    def items(self) -> Any:
        return _View(self._keys, self._values)


class _View(Model):
    def __init__(self, *lists: list[Any]) -> None:
        self._lists = lists

    def __iter__(self) -> Any:
        return iter(self._lists[0]) if len(self._lists) == 1 else zip(*self._lists, strict=True)

    def __len__(self) -> int:
        return len(self._lists[0])


class _Wrapped(Model):
    """One of the standard library's kinds of dict, around a plain one."""

    def __init__(self, entries: Any) -> None:
        self._entries = entries

    def __getattr__(self, name: str) -> Any:
        if name not in ("get", "setdefault", "pop", "keys", "values", "items", "update"):
            refuse(f"`.{name}` of this kind of dict")
        return getattr(self._entries, name)

    def __getitem__(self, key: Any) -> Any:
        return self._entries[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key] = value

    def __contains__(self, key: Any) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Any:
        return iter(self._entries)


class Ordered(_Wrapped):
    original = collections.OrderedDict


class Defaulting(_Wrapped):
    original = collections.defaultdict

    def __init__(self, entries: Any, default_factory: Any) -> None:
        self._entries, self.default_factory = entries, default_factory

    def __getitem__(self, key: Any) -> Any:
        if self.default_factory is not None and key not in self._entries:
            self._entries[key] = self.default_factory()
        return self._entries[key]


class Counting(_Wrapped):
    original = collections.Counter

    def __getitem__(self, key: Any) -> Any:
        return self._entries.get(key, 0)

    def update(self, keys: Any) -> None:
        if hasattr(keys, "keys"):
            refuse("counts that are added from a dict")
        for key in keys:
            self[key] += 1

    def pop(self, *args: Any) -> Any:
        return refuse("taking a key out of a `Counter`")

    def total(self) -> Any:
        return sum(self._entries.values())


def memoised(function: Any, memo: Any) -> Any:
    def remembering(*args: Any) -> Any:
        if args not in memo:
            memo[args] = function(*args)
        return memo[args]

    return remembering


class Grown(Model):
    """A list from outside that the function only appends to."""

    _list: list[Any]

    def append(self, item: Any) -> None:
        later(list.append, self._list, item)


def stored_fields(record: Any) -> dict[str, Any]:
    """A copy of `vars(record)`."""
    raise NotImplementedError(record)


def store_field(record: Any, name: str, value: Any) -> None:
    """`vars(record)[name] = value`."""
    raise NotImplementedError(record)


class Field(Model):
    """One of `dataclasses.fields`."""

    name: str


class Fields(_Wrapped):
    """The `__dict__` of a record."""

    original = dict

    def __init__(self, record: Any) -> None:
        self._record = record

    @property
    def _entries(self) -> Any:  # type: ignore[override]
        return stored_fields(self._record)

    def __setitem__(self, name: str, value: Any) -> None:
        store_field(self._record, name, value)

    def update(self, pairs: Any = (), /, **more: Any) -> None:
        for name, value in dict(pairs, **more).items():
            self[name] = value

    def setdefault(self, *args: Any) -> Any:
        return refuse("this change to a `__dict__`")

    pop = setdefault
