"""The function gets a copy of each `wrt` object. What knows the original must know the copy.

So the two are the same to `is` and `==`, as members of a collection, and as keys.
"""

from __future__ import annotations

import collections
from typing import Any

from adcompiler.dynamic.record.substitutes import handles_each, handles_named
from adcompiler.dynamic.record.tape import Tape, current
from adcompiler.dynamic.semantics import implicit


def note(tape: Tape, original: Any, copy: Any) -> None:
    family = tape.twins[id(copy)] = tape.twins.setdefault(id(original), [original])
    family.append(copy)


def is_same(a: Any, b: Any) -> bool:
    return a is b or (id(a) in (twins := current().twins) and twins[id(a)] is twins.get(id(b)))


def is_not_same(a: Any, b: Any) -> bool:
    return not is_same(a, b)


def _in_generation(twins: dict[int, list[Any]], key: Any, k: int) -> Any:
    if type(key) is tuple or type(key) is frozenset:
        return type(key)(_in_generation(twins, part, k) for part in key)
    return twins[id(key)][k] if id(key) in twins else key


def _has_twin(twins: dict[int, list[Any]], key: Any) -> bool:
    if type(key) is tuple or type(key) is frozenset:
        return any(_has_twin(twins, part) for part in key)
    return id(key) in twins


def known_to(collection: Any, key: Any) -> Any:
    """`key`, or the twin of it that the collection has in its place."""
    if not (twins := current().twins) or not _has_twin(twins, key):
        return key
    if isinstance(collection, dict):  # past any override
        collection = dict.keys(collection)
    names = (key, _in_generation(twins, key, 0), _in_generation(twins, key, -1))
    return next((name for name in names if name in collection), key)


@handles_each(list.index, list.count, list.remove, tuple.index, tuple.count)
@handles_each(collections.deque.index, collections.deque.remove)
def _search(find: Any, items: Any, part: Any, *rest: Any) -> Any:
    if _has_twin(current().twins, part):
        part = implicit.compare(known_to, items, part)
    return implicit.compare(find, items, part, *rest)


@handles_named(*(f"weakref.WeakKeyDictionary.{name}" for name in ("__getitem__", "get")))
@handles_named("weakref.WeakKeyDictionary.__contains__", "_weakrefset.WeakSet.__contains__")
def _look_up(method: Any, table: Any, key: Any, *rest: Any, **options: Any) -> Any:
    return method(table, known_to(table, key), *rest, **options)
