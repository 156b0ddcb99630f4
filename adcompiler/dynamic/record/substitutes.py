"""The functions that the engine differentiates itself, and what it calls in their place.

A module declares its handlers with the decorators here. They take effect only once that module is
named to `install`, so importing a module changes nothing.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from adcompiler.runtime.trees import is_foreign

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_handlers: dict[Any, tuple[Any, Function]] = {}  # each keeps its function, and so its id, alive
_named: dict[str, Function] = {}
_installed: set[str] = set()
waiting: dict[str, list[Any]] = {}  # what each module that is not installed has declared


def _key(fn: Any) -> Any:
    """Bound methods such as `np.add.at` are made afresh at each access."""
    if type(fn) is types.BuiltinMethodType and not isinstance(fn.__self__, types.ModuleType):
        return id(fn.__self__), fn.__name__
    return id(fn)


def handler_of(fn: Any) -> Function | None:
    if (entry := _handlers.get(_key(fn))) is not None:
        return entry[1]
    if type(fn) is not types.FunctionType:
        return None
    handler = _named.get(f"{fn.__module__}.{fn.__qualname__}")
    return types.MethodType(handler, fn) if handler and is_foreign(fn.__module__) else None


def install(*modules: types.ModuleType, later: tuple[str, ...] = ()) -> None:
    """`later` names packages that the registry imports along with a library of the user's."""
    _installed.update(later, (module.__name__ for module in modules))
    for name in filter(_is_installed, list(waiting)):
        for table, entries in waiting.pop(name):
            table.update(entries)


def _is_installed(module: str) -> bool:
    return module in _installed or module.rpartition(".")[0] in _installed


def _declare(table: dict[Any, Any], entries: dict[Any, Any]) -> None:
    frame = sys._getframe(1)
    while (module := frame.f_globals["__name__"]) == __name__ and frame.f_back:
        frame = frame.f_back
    if _is_installed(module):
        table.update(entries)
    else:
        waiting.setdefault(module, []).append((table, entries))


def handles(*fns: Any) -> Callable[[F], F]:
    """Rewritten code calls the decorated function wherever the user's code calls one of `fns`."""

    def register(handler: F) -> F:
        _declare(_handlers, {_key(fn): (fn, handler) for fn in fns})
        return handler

    return register


def handles_each(*fns: Any) -> Callable[[F], F]:
    """As `handles`, but the handler gets the function that was called as its first argument."""

    def register(handler: F) -> F:
        _declare(_handlers, {_key(fn): (fn, types.MethodType(handler, fn)) for fn in fns})
        return handler

    return register


def handles_named(*names: str) -> Callable[[F], F]:
    """As `handles_each`, for modules that we do not import: a user's file may hide them."""

    def register(handler: F) -> F:
        _declare(_named, dict.fromkeys(names, handler))
        return handler

    return register


def all_as_is(*fns: Any) -> None:
    """These are called as they are: they compute nothing from varied values."""
    _declare(_handlers, {_key(fn): (fn, fn) for fn in fns})


def recorded_by(handler: Function) -> Callable[[F], F]:
    """Part of the definition of one of our own functions: what rewritten code calls for it."""

    def define(fn: F) -> F:
        _handlers[_key(fn)] = fn, handler
        return fn

    return define


def as_is(fn: F) -> F:
    """Ours, and never rewritten: it computes nothing from varied values, or records its steps."""
    return recorded_by(fn)(fn)
