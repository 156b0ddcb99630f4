"""Puts a derivative's arguments back as they were, and notices those that share memory."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.dynamic.record.reach import NUMBERS, holds
from adcompiler.dynamic.record.tape import current, root_of
from adcompiler.dynamic.semantics import indexing, values
from adcompiler.runtime import trees, versions
from adcompiler.runtime.memory import Buffer

_ATOMS = NUMBERS | {str, type(None)}


class Snapshot:
    """The state of the arrays, containers and records in a value."""

    def __init__(self, value: Any) -> None:
        self.arrays: list[tuple[Any, Any, int]] = []  # each with a copy, and its count of writes
        self.containers: dict[int, tuple[Any, Any]] = {}
        waiting = [value]
        while waiting:
            if type(part := waiting.pop()) in _ATOMS or id(part) in self.containers:
                continue
            if isinstance(part, np.ndarray):
                array = np.asarray(part)
                copy = values.copied(array) if array.flags.writeable else None
                self.arrays.append((array, copy, _writes(array)))
            elif type(part) is Buffer:
                waiting.append(part.allocation.content)
            elif isinstance(part, tuple):
                waiting += part
            elif (content := _content(part)) is not None:
                self.containers[id(part)] = part, content
                if type(part) is list:
                    waiting += () if _ATOMS.issuperset(map(type, part)) else part
                elif type(content) is list:
                    waiting += [child for _, child in content]

    def parts(self) -> list[Any]:
        return [entry[0] for entry in (*self.arrays, *self.containers.values())]

    def changed(self) -> list[Any]:
        return [
            *(a for a, copy, writes in self.arrays if _differs(a, copy) or _writes(a) != writes),
            *(part for part, content in self.containers.values() if _has_changed(part, content)),
        ]

    def restore(self, changed: list[Any]) -> None:
        """Only what has changed is written, as other threads may be reading the rest."""
        keys = set(map(id, changed))
        for array, copy, _ in self.arrays:
            if id(array) in keys and copy is not None:
                array.flags.writeable = True
                indexing.store(copy, array, ...)
        for key in keys & self.containers.keys():
            _put_back(*self.containers[key])


def rewinder(snapshots: Sequence[Snapshot]) -> Any:
    """For `Sweeps`: a `with` in which what has changed since these were taken is as it was."""
    return functools.partial(_rewound, snapshots) if snapshots else None


@contextlib.contextmanager
def _rewound(snapshots: Sequence[Snapshot]) -> Iterator[None]:
    changes = [snapshot.changed() for snapshot in snapshots]
    now = Snapshot(changes)
    try:
        for snapshot, changed in zip(snapshots, changes, strict=True):
            snapshot.restore(changed)
        yield
    finally:
        now.restore(now.changed())


def sharing(snapshots: dict[Any, Snapshot]) -> set[Any]:
    """The keys of the snapshots with a container, or a root array, that occurs more than once."""
    owners: dict[int, list[Any]] = {}
    for key, snapshot in snapshots.items():
        for part in snapshot.parts():
            root = root_of(part) if isinstance(part, np.ndarray) else part
            owners.setdefault(id(root), []).append(key)
    return {key for keys in owners.values() if len(keys) > 1 for key in keys}


def share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return a is b


def _writes(array: Any) -> int:
    """A write can change an entry's derivative and leave its value."""
    tape = current()
    place = tape.table.get(id(root_of(array)))
    return 0 if place is None else tape.writes.get(place.slot, 0)


def _differs(array: Any, copy: Any) -> bool:
    if copy is None or (array.size > 1000 and np.array_equal(array, copy)):
        return False
    return array.tobytes() != copy.tobytes()


def _content(part: Any) -> Any:
    if type(part) is list:
        return tuple(part)
    if isinstance(part, set) or trees.is_labelled(part):
        return part.copy()
    return trees.children(part)


def _has_changed(part: Any, content: Any) -> bool:
    if type(part) is list:
        return len(part) != len(content) or not all(map(operator.is_, part, content))
    if isinstance(part, set):
        return part != content
    if trees.is_labelled(part):
        return (not current().depth and holds(current(), (part,))) or not part.equals(content)
    now = trees.children(part) or []
    return len(now) != len(content) or any(
        a is not b or (j is not k and j != k) for (j, a), (k, b) in zip(now, content, strict=True)
    )


def _put_back(part: Any, content: Any) -> None:
    if type(part) is list:
        part[:] = content
    elif isinstance(part, set):
        part.clear()
        part.update(content)
    elif trees.is_labelled(part):
        versions.replace_contents(part, content)
    else:
        trees.refill(part, content)
