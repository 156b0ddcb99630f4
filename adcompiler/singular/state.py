"""Saves what a function can change, and puts it back."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import operator
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.reach import ATOMS, names_in
from adcompiler.dynamic.record.tape import root_of
from adcompiler.runtime import trees, versions
from adcompiler.runtime.memory import Buffer

Undo = Callable[[], Any]

_ABSENT = object()
_WITH_PLAIN_STATE = ("numpy.", "scipy.", "types", "argparse", "collections", "adcompiler.library")


class Saved:
    """The state that some values lead to. A function's is added when that is about to run."""

    def __init__(self) -> None:
        self.iterators: list[Any] = []  # which cannot be wound back
        self._seen: dict[int, Any] = {}
        self._undo: list[Undo] = []
        self.add([random.random.__self__, np.random.random.__self__])  # type: ignore[attr-defined]

    def add(self, values: Iterable[Any]) -> None:
        waiting = list(values)
        while waiting:
            if type(value := waiting.pop()) not in ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._save(value)

    def add_function(self, fn: types.FunctionType) -> None:
        names, scopes, seen = names_in(fn.__code__), [fn.__globals__], set()
        while scopes:
            scope = scopes.pop()
            self._save_names(scope, names)
            for value in [scope[name] for name in names if name in scope]:
                if not isinstance(value, types.ModuleType):
                    self.add([value])
                elif id(value) not in seen and is_users(value.__name__):
                    seen.add(id(value))
                    scopes.append(vars(value))
        self.add([fn])

    def restore(self) -> None:
        """Only what has changed is written, as other threads may be reading the rest."""
        for undo in reversed(self._undo):
            undo()

    def _save_names(self, scope: dict[str, Any], names: Iterable[str]) -> None:
        kept = {name: scope.get(name, _ABSENT) for name in names}
        self._undo.append(functools.partial(_rebind, scope, kept))

    def _save(self, value: Any) -> Iterator[Any]:
        """Note how to restore this object, and give its parts."""
        undo = self._undo.append
        if isinstance(value, np.ndarray):
            if (root := root_of(value)) is not value:
                yield root
            elif value.flags.writeable:
                undo(functools.partial(_refill, value, np.array(value, subok=False)))
            yield from np.asarray(value).flat if value.dtype == object else ()
        elif isinstance(value, dict):
            undo(functools.partial(_reassign, value, dict(dict.items(value))))
            yield from dict.values(value)
        elif isinstance(value, list | set | collections.deque | bytearray):
            undo(functools.partial(_relist, value, list(value)))
            yield from value
        elif isinstance(value, tuple | frozenset):
            yield from value
        else:
            yield from self._save_other(value)
        if _has_plain_state(value):
            yield from self._save_attributes(value)

    def _save_other(self, value: Any) -> Iterator[Any]:
        undo = self._undo.append
        if isinstance(value, types.CellType):
            undo(functools.partial(_recell, value, content := _content(value)))
            yield content
        elif type(value) is types.FunctionType:
            yield from (*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__)
            yield vars(value)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            yield from (value.__self__, getattr(value, "__func__", None))
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, np.random.Generator):
            yield value.bit_generator
        elif isinstance(value, np.random.BitGenerator):
            undo(functools.partial(setattr, value, "state", value.state))
        elif isinstance(value, np.random.RandomState):
            undo(functools.partial(value.set_state, value.get_state(legacy=False)))
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            undo(functools.partial(value.setstate, value.getstate()))
        elif isinstance(value, io.IOBase):
            with contextlib.suppress(OSError, ValueError):
                undo(functools.partial(_seek, value, value.tell()))
        elif trees.is_labelled(value):
            undo(functools.partial(_relabel, value, value.copy()))
        elif type(value) is Buffer:
            yield value.allocation.content
        elif isinstance(value, type) and is_users(value.__module__):
            undo(functools.partial(_reset_class, value, dict(vars(value))))
            members = (v for v in vars(value).values() if type(v) is not types.FunctionType)
            yield from (*members, *value.__bases__)
        elif hasattr(type(value), "__next__") and not is_users(type(value).__module__):
            self.iterators.append(value)
        elif getattr(value, "_adcompiler_leaf", False):  # a derivative, or a function with a rule
            if type(inner := getattr(value, "__wrapped__", None)) is types.FunctionType:
                self.add_function(inner)  # which may run as written
            yield inner

    def _save_attributes(self, value: Any) -> Iterator[Any]:
        yield type(value)
        if type(value).__dictoffset__:
            yield object.__getattribute__(value, "__dict__")
        for base in type(value).__mro__ if trees.has_slots(type(value)) else ():
            for slot in vars(base).values():
                if isinstance(slot, types.MemberDescriptorType):
                    content = _in_slot(slot, value)
                    self._undo.append(functools.partial(_reslot, slot, value, content))
                    yield content


def _has_plain_state(value: Any) -> bool:
    module = str(type(value).__module__)
    if isinstance(value, type | io.IOBase):
        return False
    return is_users(module) or module.startswith(_WITH_PLAIN_STATE)


def _refill(array: Any, kept: Any) -> None:
    if array.shape == kept.shape and np.asarray(array).tobytes() != kept.tobytes():
        np.asarray(array)[...] = kept


def _are_same(now: Any, kept: Any) -> bool:
    return len(now) == len(kept) and all(map(operator.is_, now, kept))


def _reassign(table: Any, kept: dict[Any, Any]) -> None:
    base: Any = collections.OrderedDict if isinstance(table, collections.OrderedDict) else dict
    if not _are_same(base.keys(table), kept) or not _are_same(base.values(table), kept.values()):
        base.clear(table)
        for key, value in kept.items():
            base.__setitem__(table, key, value)


def _relist(items: Any, kept: list[Any]) -> None:
    if not _are_same(items, kept):
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(kept)


def _rebind(scope: dict[str, Any], kept: dict[str, Any]) -> None:
    for name, value in kept.items():
        if scope.get(name, _ABSENT) is not value:
            scope.pop(name) if value is _ABSENT else scope.update({name: value})


def _reset_class(cls: type, kept: dict[str, Any]) -> None:
    for name in vars(cls).keys() | kept.keys():
        if name not in kept:
            type.__delattr__(cls, name)
        elif vars(cls).get(name, _ABSENT) is not kept[name]:
            type.__setattr__(cls, name, kept[name])


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _recell(cell: types.CellType, kept: Any) -> None:
    if _content(cell) is not kept:
        delattr(cell, "cell_contents") if kept is _ABSENT else setattr(cell, "cell_contents", kept)


def _in_slot(slot: Any, owner: Any) -> Any:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return _ABSENT


def _reslot(slot: Any, owner: Any, kept: Any) -> None:
    if _in_slot(slot, owner) is not kept:
        slot.__delete__(owner) if kept is _ABSENT else slot.__set__(owner, kept)


def _seek(file: Any, place: int) -> None:
    with contextlib.suppress(OSError, ValueError):
        if file.tell() != place:
            file.seek(place)


def _relabel(table: Any, kept: Any) -> None:
    if not table.equals(kept):
        versions.replace_contents(table, kept.copy())
