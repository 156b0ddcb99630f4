"""Whether code that is handed some values could get at a varied one."""

from __future__ import annotations

import collections
import contextlib
import gc
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.tape import Ref, Tape, root_of
from adcompiler.frontend.source import nested_codes

NUMBERS = frozenset(
    {float, int, bool, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")}
)
NUMERIC = NUMBERS | {np.ndarray}
ATOMS = NUMBERS | {str, bytes, type(None), type(...), range}
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_NUMPY_ITERATORS = {np.flatiter: "base", np.nditer: "operands", np.broadcast: "iters"}
_NEVER_ENTERED = (
    *(types.ModuleType, types.FrameType, types.TracebackType, types.CodeType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, np.dtype, Tape),
)


def holds(tape: Tape, values: Iterable[Any]) -> bool:
    """Whether anything varied can be reached from `values`."""
    table = tape.table
    for value in values:
        cls = type(value)
        if id(value) in table:
            return True
        if cls in ATOMS:
            continue
        if cls is np.ndarray and not value.dtype.hasobject:
            if value.base is not None and id(tape.root(value)) in table:
                return True
        elif (cls is tuple or cls is list) and ATOMS.issuperset(map(type, value)):
            if not table.keys().isdisjoint(map(id, value)):
                return True
        elif table and any(id(found) in table for found in reachable((value,))):
            return True
    return False


def varied_refs(tape: Tape, values: Iterable[Any]) -> list[Ref]:
    """The slots of all the varied scalars, objects and memory that `values` lead to."""
    return [tape.table[id(found)] for found in reachable(values) if id(found) in tape.table]


def reachable(values: Iterable[Any]) -> Iterator[Any]:
    """Each object that `values` lead to, through closures and globals too. Views lead to roots."""
    waiting = list(values)
    seen: dict[int, Any] = {}
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            yield value
            if type(value) not in ATOMS:
                waiting.extend(_referents(value))


def _referents(value: Any) -> Iterable[Any]:
    cls = type(value)  # `isinstance` would ask proxies for their `__class__`
    if issubclass(cls, np.ndarray | np.void):
        found = [root_of(value), *getattr(value, "__dict__", {}).values()]
        return [*found, *np.asarray(value).ravel().tolist()] if value.dtype.hasobject else found
    if cls is types.FunctionType:
        return _seen_by(value)
    if issubclass(cls, type):
        if not is_users(value.__module__):
            return ()
        return [*vars(value).values(), *value.__bases__]
    if issubclass(cls, _NEVER_ENTERED):
        return ()
    if cls in _NUMPY_ITERATORS:  # which the garbage collector cannot see into
        return (getattr(value, _NUMPY_ITERATORS[cls], None),)
    if cls is np.ufunc:
        return (python_function_of(value),)
    if issubclass(cls, weakref.ref):
        return (weakref.ref.__call__(value),)
    if cls in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError):
            return (behind_proxy(value),)
    if is_numba_function(value):
        return value.py_func.__closure__ or ()  # its globals were frozen when it was compiled
    return gc.get_referents(value)


def behind_proxy(proxy: Any) -> Any:
    """The instance that a `weakref.proxy` stands for."""
    return getattr(proxy.__sizeof__, "__self__", None)


def python_function_of(ufunc: Any) -> Any:
    """The function from which `np.frompyfunc` made a ufunc, or None."""
    if not ufunc.__name__.endswith("(vectorized)"):
        return None
    return next(filter(callable, gc.get_referents(ufunc)), None)


def is_numba_function(value: Any) -> bool:
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


def _seen_by(fn: types.FunctionType) -> list[Any]:
    found = [*(fn.__closure__ or ()), fn.__defaults__, fn.__kwdefaults__]
    if not is_users(fn.__globals__.get("__name__")):
        return found
    found.append(vars(fn))
    names = {name for code in nested_codes(fn.__code__) for name in code.co_names}
    return found + named_in(fn.__globals__, names)


def named_in(namespace: Any, names: set[str]) -> list[Any]:
    """What code that uses `names` can get from a namespace, and from the user's modules in it."""
    found, waiting, seen = [], [namespace], set()
    while waiting:
        scope = waiting.pop()
        for value in [scope[name] for name in names if name in scope]:
            if not isinstance(value, types.ModuleType):
                found.append(value)
            elif id(value) not in seen and is_users(value.__name__):
                seen.add(id(value))
                waiting.append(vars(value))
    return found
