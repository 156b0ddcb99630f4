"""The functions that the engine differentiates itself, and what it calls in their place."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, TypeVar

from adcompiler.runtime.trees import is_foreign

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_handlers: dict[Any, tuple[Any, Function]] = {}  # each keeps its function, and so its id, alive
_named: dict[str, Function] = {}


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


def handles(*fns: Any) -> Callable[[F], F]:
    """Rewritten code calls the decorated function wherever the user's code calls one of `fns`."""

    def register(handler: F) -> F:
        _handlers.update({_key(fn): (fn, handler) for fn in fns})
        return handler

    return register


def handles_each(*fns: Any) -> Callable[[F], F]:
    """As `handles`, but the handler gets the function that was called as its first argument."""

    def register(handler: F) -> F:
        for fn in fns:
            handles(fn)(types.MethodType(handler, fn))
        return handler

    return register


def handles_named(*names: str) -> Callable[[F], F]:
    """As `handles_each`, for standard modules that a user's file may hide if we import them."""

    def register(handler: F) -> F:
        _named.update(dict.fromkeys(names, handler))
        return handler

    return register


def as_is(fn: F) -> F:
    """`fn` is never rewritten: it computes nothing from varied values, or records its own steps."""
    return handles(fn)(fn)


def all_as_is(*fns: Any) -> None:
    for fn in fns:
        as_is(fn)
