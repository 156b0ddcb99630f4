"""Dicts. An entry that is found by an equal float need not have that float's derivative.

That is how a memo table works, so what such a look-up finds is tainted.
"""

from __future__ import annotations

import collections
import gc
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import ATOMS, varied_refs
from adcompiler.dynamic.record.substitutes import handles, handles_each
from adcompiler.dynamic.record.tape import IDLE, Tape, current
from adcompiler.dynamic.semantics import (
    calls,
    identity,
    implicit,
    iteration,
    opaque,
    protocols,
    values,
)
from adcompiler.runtime import trees

_BY_EQUALITY = Reason(
    "cannot differentiate this look-up",
    "it matches two keys that are equal, but whose floats may have different derivatives.",
    "do not memoize on varied values, or use `adcompiler.stop_gradient(key)` as the key.",
)


def varied_in(tape: Tape, key: Any) -> tuple[int, ...]:
    """The slots of the varied floats in a key, and of the text and hashes made from them."""
    if type(key) is str or type(key) is int or type(key) is bytes:
        if (slot := tape.table.get(id(key))) is None:
            return ()
        # A name is tainted too, if it is the text of an object that holds varied values.
        return (slot,) if type(key) is not str or opaque.SPELLS_A_FLOAT.search(key) else ()
    if isinstance(key, tuple | frozenset):
        return tuple(slot for part in key for slot in varied_in(tape, part))
    if type(key).__hash__ is object.__hash__:
        return ()
    if type(key) in ATOMS or tape is IDLE:
        return (tape.table[id(key)],) if id(key) in tape.table else ()
    if id(key) not in tape.key_slots:  # what a hash is made from does not change
        scalars = [id(v) for v in _hashed_parts(key) if not isinstance(v, np.ndarray)]
        tape.key_slots[id(key)] = key, tuple(filter(None, map(tape.table.get, scalars)))
    return tape.key_slots[id(key)][1]


def _hashed_parts(key: Any) -> Iterator[Any]:
    """The floats in the attributes that its `__hash__` may read."""
    if (items := trees.children(key)) is None:
        return trees.leaves(key)
    names = implicit.read_by_hash(type(key))
    parts = [part for name, part in items if names is None or name in names]
    return trees.leaves(parts)


def hashed(key: Any) -> Any:
    """`key`, once its `__hash__` and `__eq__` have run rewritten and filled what is lazy."""
    if (cls := type(key)) in ATOMS:
        if isinstance(key, float) and (observer := current().observer) is not None:
            observer.hashed(key)
        return key
    if cls is tuple:
        for part in key:
            hashed(part)
    elif id(key) not in (tape := current()).hashed and tape is not IDLE:
        tape.hashed[id(key)] = key
        if protocols.is_seen(method := protocols.lookup(cls, "__hash__")) and implicit.has_lazy(
            (key,)
        ):
            calls.callee(method)(key)
            if protocols.is_seen(equals := protocols.lookup(cls, "__eq__")):
                calls.callee(equals)(key, key)
    return key


@handles(hash)
def _hash(key: Any) -> int:
    tape, number = current(), hash(hashed(key))
    if abs(number) >= values.LARGE_INTEGER and (slots := varied_in(tape, key)):
        tape.obstruct([tape.mark(number)], list(slots), _BY_EQUALITY)
    return number


@handles_each(set.add, set.discard, set.remove)
def _by_hash(change: Any, members: Any, key: Any) -> None:
    change(members, identity.known_to(members, hashed(key)))


def _note(table: Any, key: Any) -> None:
    tape = current()
    if (slots := varied_in(tape, key)) and id(table) not in tape.keys:
        tape.keys[id(table)] = {}
        tape.pinned.append(table)
    if id(table) in tape.keys:
        tape.keys[id(table)][key] = slots


def keyed(table: Any) -> Any:
    """A new dict, with its keys noted."""
    for key in dict.keys(table):
        _note(table, key)
    return table


def _found(table: Any, key: Any, value: Any) -> Any:
    tape = current()
    if type(key) in ATOMS and id(key) not in tape.table and id(table) not in tape.keys:
        return value
    given, stored = varied_in(tape, key), tape.keys.get(id(table), {}).get(key, ())
    if given == stored:
        return value
    sources = [*given, *stored, *varied_refs(tape, (value,))]
    if trees.is_float(value) and np.isscalar(value):
        value = values.detached(value)
    opaque.spoil(list(trees.leaves(value)), sources, _BY_EQUALITY)
    return value


@handles_each(dict.__getitem__)
def _get_item(get: Any, table: Any, key: Any) -> Any:
    if dict.__contains__(table, key := identity.known_to(table, hashed(key))):
        return _found(table, key, get(table, key))
    if (missing := protocols.lookup(type(table), "__missing__")) is None:
        return get(table, key)
    return calls.callee(missing)(table, key)


@handles_each(collections.defaultdict.__missing__)
def _missing(missing: Any, table: Any, key: Any) -> Any:
    if table.default_factory is None:
        return missing(table, key)
    value = table[key] = calls.call(table.default_factory)
    _note(table, key)
    return value


@handles_each(dict.__setitem__, collections.OrderedDict.__setitem__)
def set_item(put: Any, table: Any, key: Any, value: Any) -> None:
    put(table, key := identity.known_to(table, hashed(key)), value)
    if type(key) is not str or id(key) in current().table:
        _note(table, key)


@handles_each(dict.get, dict.pop, collections.OrderedDict.pop)
def _get(get: Any, table: Any, key: Any, *rest: Any, **options: Any) -> Any:
    is_there = dict.__contains__(table, key := identity.known_to(table, hashed(key)))
    return _found(table, key, get(table, key)) if is_there else get(table, key, *rest, **options)


@handles_each(dict.setdefault, collections.OrderedDict.setdefault)
def _set_default(set_default: Any, table: Any, key: Any, default: Any = None) -> Any:
    if dict.__contains__(table, key := identity.known_to(table, hashed(key))):
        return _found(table, key, set_default(table, key))
    _note(table, key)
    return set_default(table, key, default)


@handles_each(dict.fromkeys)
def from_keys(make: Any, iterable: Any, *args: Any, **kwargs: Any) -> Any:
    return keyed(make(map(hashed, iteration.each(iterable)), *args, **kwargs))


@handles_each(dict.copy, collections.OrderedDict.copy, collections.defaultdict.copy)
def _copy(copy: Any, table: Any) -> Any:
    return keyed(copy(table)) if id(table) in current().keys else copy(table)


@handles_each(types.MappingProxyType.__getitem__, types.MappingProxyType.get)
def _through_proxy(method: Any, proxy: Any, *args: Any) -> Any:
    (table,) = gc.get_referents(proxy)
    return calls.call(getattr(table, method.__name__), *args)


def _pairs(source: Any) -> Any:
    if hasattr(source, "keys"):
        return iteration.mapping(source)
    return iteration.each_unpacked(source, (None, None))


@handles_each(dict, collections.OrderedDict)
def _new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    return keyed(cls(*map(_pairs, args), **kwargs))


@handles_each(collections.defaultdict)
def _new_with_default(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    return keyed(cls(*args[:1], *map(_pairs, args[1:]), **kwargs))


@handles_each(collections.defaultdict.__init__)
def _start_with_default(start: Any, table: Any, /, *args: Any, **kwargs: Any) -> None:
    start(table, *args[:1], *map(_pairs, args[1:]), **kwargs)
    keyed(table)


@handles_each(dict.update, dict.__init__, dict.__ior__, collections.OrderedDict.__ior__)
@handles_each(collections.OrderedDict.update, collections.OrderedDict.__init__)
def _update(update: Any, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    additions = [keyed(dict(_pairs(arg))) for arg in args]
    result = update(table, *additions, **kwargs)
    for key in additions[0] if additions else ():
        _note(table, key)
    return result
