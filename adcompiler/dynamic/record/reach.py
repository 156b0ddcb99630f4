"""Whether code that is handed some values could get at a varied one."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import dis
import functools
import gc
import itertools
import types
import weakref
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.tape import IDLE, Ref, Tape, current, root_of
from adcompiler.frontend.jitted.internals import is_dispatcher
from adcompiler.frontend.source import nested_codes
from adcompiler.runtime.trees import is_installed, per_class

NUMBERS = frozenset(
    {float, int, bool, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")}
)
NUMERIC = NUMBERS | {np.ndarray}
ATOMS = NUMBERS | {str, bytes, type(None), type(...), range}
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_NUMPY_ITERATORS = {np.flatiter: "base", np.nditer: "operands", np.broadcast: "iters"}
_FINDING = ("globals", "eval", "exec", "modules", "import_module", "_getframe", "currentframe")
_METHODS = (types.FunctionType, property, classmethod, staticmethod, functools.cached_property)
_NEVER_ENTERED = (
    *(types.ModuleType, types.FrameType, types.TracebackType, types.CodeType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, np.dtype, Tape),
)


def holds(tape: Tape, values: Iterable[Any]) -> bool:
    """Whether anything varied can be reached from `values`."""
    table, deep = tape.table, []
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
        elif issubclass(cls, np.ndarray) and id(tape.root(value)) in table:
            return True
        elif cls is types.FunctionType and _is_bare(value):
            if holds(tape, (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())):
                return True
        elif _opener(cls) is not None:
            deep.append(value)
    if not deep or not table:
        return False
    return any(not table.keys().isdisjoint(ring) for ring in _rings(deep, _Scan(tape)))


def _is_bare(fn: types.FunctionType) -> bool:
    """A library's function that captures nothing, and so leads only to its defaults."""
    return fn.__closure__ is None and not is_users(fn.__globals__.get("__name__"))


def has_varied_entries(tape: Tape, values: Iterable[Any]) -> bool:
    """As `holds`, for code that reads nothing of an array but its entries, whatever its class."""
    return holds(tape, [np.asarray(v) if issubclass(type(v), np.ndarray) else v for v in values])


def is_soon_clear(tape: Tape, values: Iterable[Any], most: int) -> bool | None:
    """Whether nothing varied can be reached; or None, after a look at `most` objects."""
    for ring in _rings(values, _Scan(tape, enters_methods=True)):
        if not tape.table.keys().isdisjoint(ring):
            return False
        if (most := most - len(ring)) < 0 or any(map(_leads_anywhere, ring.values())):
            return None
    return True


def _leads_anywhere(value: Any) -> bool:
    """Whether it is a module of the user's, or a function that finds things by other than name."""
    if type(value) is types.ModuleType:
        return is_users(value.__name__)
    if type(value) is not types.FunctionType or not is_users(value.__globals__.get("__name__")):
        return False
    names, scope = names_in(value.__code__), value.__globals__
    if not names.isdisjoint(_FINDING) or _imports(value.__code__):
        return True
    modules = (scope[name] for name in names if type(scope.get(name)) is types.ModuleType)
    return not names.isdisjoint(("getattr", "vars", "__dict__")) and any(
        map(_leads_anywhere, modules)
    )


@functools.lru_cache(maxsize=4096)
def _imports(code: types.CodeType) -> bool:
    steps = (step for part in nested_codes(code) for step in dis.get_instructions(part))
    return any(step.opname == "IMPORT_NAME" and is_users(step.argval) for step in steps)


def varied_refs(tape: Tape, values: Iterable[Any]) -> list[Ref]:
    """The slots of all the varied scalars, objects and memory that `values` lead to."""
    table = tape.table
    return [table[key] for ring in _rings(values, _Scan(tape)) for key in ring if key in table]


def reachable(values: Iterable[Any]) -> Iterator[Any]:
    """Each object that `values` lead to, through closures and globals too. Views lead to roots."""
    return (value for ring in _rings(values, _Scan(current())) for value in ring.values())


def held_by(value: Any, known: dict[int, Any], depth: int | None = None) -> Iterator[Any]:
    """As `reachable`, but neither through classes and globals, nor to or through the `known`."""
    rings = _rings([value], _Scan(IDLE, enters_code=False), dict(known))
    return (found for ring in itertools.islice(rings, depth) for found in ring.values())


@dataclass(slots=True)
class _Scan:
    tape: Tape
    enters_code: bool = True
    enters_methods: bool | None = None  # of published classes; None until that is asked

    def has_to_enter_methods(self) -> bool:
        """They lead to all of their package. That can hold a varied value only in a global."""
        if self.enters_methods is None:
            written = [scope.get(name) for scope, name in self.tape.written_globals.values()]
            rings = _rings(written, _Scan(self.tape, enters_code=False))
            self.enters_methods = any(not self.tape.table.keys().isdisjoint(r) for r in rings)
        return self.enters_methods


def _rings(
    values: Iterable[Any], scan: _Scan, seen: dict[int, Any] | None = None
) -> Iterator[dict[int, Any]]:
    """What `values` lead to, by id, nearest first: a varied value is seldom far away."""
    seen, found = seen or {}, list(values)
    while found:
        ring = dict(zip(map(id, found), found, strict=True))
        for key in ring.keys() & seen.keys():
            del ring[key]
        yield ring
        seen |= ring
        plain, found = [], []
        for value in ring.values():
            if (cls := type(value)) in ATOMS:
                continue
            if (inside := _opener(cls)) is gc.get_referents:
                plain.append(value)
            elif inside is not None:
                found += inside(value, scan)
        found += gc.get_referents(*plain)
        if keyed := scan.tape.keys:  # the collector passes over keys that are text
            found += [key for v in plain if id(v) in keyed for key in dict.keys(v)]


@per_class
def _opener(cls: type) -> Any:
    """What gives the parts of such an object; None if it has none that can be varied."""
    if issubclass(cls, np.ndarray | np.void):
        return _in_array
    if cls is types.FunctionType:
        return _in_function
    if issubclass(cls, type):
        return _in_class
    if issubclass(cls, _NEVER_ENTERED):
        return None
    if cls in _NUMPY_ITERATORS:  # which the garbage collector cannot see into
        return lambda value, _: (getattr(value, _NUMPY_ITERATORS[cls], None),)
    if cls is np.ufunc:
        return lambda value, _: (python_function_of(value),)
    if issubclass(cls, weakref.ref):
        return lambda value, _: (weakref.ref.__call__(value),)
    if cls is contextvars.ContextVar:
        return lambda value, _: (value.get(None),)
    if cls in weakref.ProxyTypes:
        return _in_proxy
    return _in_numba if str(cls.__module__).startswith("numba.") else gc.get_referents


def _in_array(array: Any, _: _Scan) -> list[Any]:
    found = [root_of(array), *getattr(array, "__dict__", {}).values()]
    return [*found, *np.asarray(array).ravel().tolist()] if array.dtype.hasobject else found


def _in_class(cls: type, scan: _Scan) -> list[Any]:
    if not scan.enters_code or not is_users(cls.__module__):
        return []
    members = [*vars(cls).values(), *cls.__bases__]
    if is_installed(cls.__module__) and not scan.has_to_enter_methods():
        return [member for member in members if not isinstance(member, _METHODS)]
    return members


def _in_function(fn: types.FunctionType, scan: _Scan) -> list[Any]:
    found = [*(fn.__closure__ or ()), fn.__defaults__, fn.__kwdefaults__]
    if not is_users(fn.__globals__.get("__name__")):
        return found
    named = named_in(fn.__globals__, names_in(fn.__code__)) if scan.enters_code else ()
    return [*found, *vars(fn).values(), *named]


def _in_proxy(proxy: Any, _: _Scan) -> list[Any]:
    with contextlib.suppress(ReferenceError):
        return [behind_proxy(proxy)]
    return []


def _in_numba(value: Any, _: _Scan) -> Iterable[Any]:
    if is_numba_function(value):
        return value.py_func.__closure__ or ()  # its globals were frozen when it was compiled
    is_compiler = type(value).__module__.startswith(("numba.core.", "numba.stencils."))
    return () if is_compiler else gc.get_referents(value)


def behind_proxy(proxy: Any) -> Any:
    """The instance that a `weakref.proxy` stands for."""
    return getattr(proxy.__sizeof__, "__self__", None)


def python_function_of(ufunc: Any) -> Any:
    """The function from which `np.frompyfunc` made a ufunc, or None."""
    if not ufunc.__name__.endswith("(vectorized)"):
        return None
    return next(filter(callable, gc.get_referents(ufunc)), None)


def is_numba_function(value: Any) -> bool:
    return str(type(value).__module__).startswith("numba.") and is_dispatcher(value)


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that it names."""
    return frozenset(name for part in nested_codes(code) for name in part.co_names)


def named_in(namespace: Any, names: Set[str]) -> list[Any]:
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
