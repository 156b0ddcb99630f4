"""Lets a rule, which runs during a sweep, find what it reads as that was at the call.

A step copies the arrays that it is handed. It cannot copy a spline, an object of the user's, or
what a rule captures. So their state is noted, and put back for a moment if it has since changed.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic import snapshot
from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.reach import ATOMS, names_in
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import Tape
from adcompiler.runtime import trees

_MOST_PARTS = 256  # a larger container is data, which would cost too much to look through
_DEEPEST = 5
_GONE = object()


def _get(owner: Any, key: Any) -> Any:
    if isinstance(owner, dict):
        return dict.__getitem__(owner, key) if dict.__contains__(owner, key) else _GONE
    try:
        return object.__getattribute__(owner, key)
    except (AttributeError, ValueError):
        return _GONE


class _Binding:
    """What an entry, an attribute or a variable held."""

    def __init__(self, owner: Any, key: Any) -> None:
        self.owner, self.key, self.then = owner, key, _get(owner, key)

    def has_changed(self) -> bool:
        return _get(self.owner, self.key) is not self.then

    def put_back(self) -> None:
        is_entry = isinstance(self.owner, dict)
        if self.then is not _GONE:
            put: Any = dict.__setitem__ if is_entry else object.__setattr__
            put(self.owner, self.key, self.then)
        elif self.has_changed():
            drop: Any = dict.__delitem__ if is_entry else object.__delattr__
            drop(self.owner, self.key)


class _Entries:
    """What an array or a table held."""

    def __init__(self, owner: Any, key: None) -> None:
        self.owner, self.key, self.then = owner, key, snapshot.Snapshot(owner)

    def has_changed(self) -> bool:
        return bool(self.then.changed())

    def put_back(self) -> None:
        self.then.restore(self.then.parts())


Past = list[Any]  # steps that find a part unchanged share what was noted of it


def noted(tape: Tape, roots: Iterable[Any], copies: Iterable[Any] = ()) -> Past:
    """The state of all that `roots` lead to, but for the `copies`, which nobody else can write."""
    past: Past = []
    seen, level = set(map(id, copies)), list(roots)
    for _ in range(_DEEPEST):
        values, level = {id(v): v for v in level if type(v) not in ATOMS}, []
        for value in (v for key, v in values.items() if key not in seen):
            if isinstance(value, np.ndarray) or trees.is_labelled(value):
                past.append(_shared(tape, _Entries, value, None))
            elif isinstance(value, tuple | list):
                level += value if len(value) <= _MOST_PARTS else ()
            elif type(value) is types.MethodType:
                level += value.__self__, value.__func__
            else:
                for owner, key in _places(value):
                    past.append(_shared(tape, _Binding, owner, key))
                    level.append(past[-1].then)
        seen |= values.keys()
    return past


def _shared(tape: Tape, kind: Any, owner: Any, key: Any) -> Any:
    known = tape.pasts.get((id(owner), key))
    if known is None or known.has_changed():
        known = tape.pasts[id(owner), key] = kind(owner, key)
    return known


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if type(value) is types.FunctionType:
        if is_users(value.__globals__.get("__name__")):
            yield from ((cell, "cell_contents") for cell in value.__closure__ or ())
            scope = value.__globals__
            yield from ((scope, name) for name in names_in(value.__code__) if name in scope)
    elif _has_open_state(type(value)):
        own = vars(value) if type(value).__dictoffset__ else {}
        yield from ((own if key in own else value, key) for key, _ in trees.attributes(value))
    elif isinstance(value, dict) and len(value) <= _MOST_PARTS:
        yield from ((value, key) for key in dict.keys(value))


@trees.per_class
def _has_open_state(cls: type) -> bool:
    return trees.is_record(cls) or str(cls.__module__).startswith(("scipy.", "numpy.polynomial"))


@as_is
@contextlib.contextmanager
def revisited(past: Past, may_write: bool) -> Iterator[None]:
    """Inside, things are as they were. What a rule adds to a counter or a sum is kept."""
    changed = [part for part in past if part.has_changed()]
    present = [type(part)(part.owner, part.key) for part in changed]
    try:
        for part in changed:
            part.put_back()
        yield
    finally:
        for part in present:
            part.put_back()
        for part in past if may_write else ():
            if part.has_changed() and part not in changed:
                part.then = type(part)(part.owner, part.key).then
