"""Pickles our wrappers together with the source that another process will need."""

from __future__ import annotations

import contextlib
import functools
import types
from typing import Any

from adcompiler.dynamic.obstacles import is_users
from adcompiler.dynamic.reach import is_numba_function, reachable
from adcompiler.frontend.source import Lines, remember, source_of
from adcompiler.runtime.errors import SourceError


class Wrapper:
    """A callable that stands in for the function `__wrapped__`, perhaps under its very name."""

    __wrapped__: Any
    _adcompiler_leaf = True  # not a record, though it has attributes

    def __get__(self: Any, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _shipped(self, fn: Any, options: dict[str, Any]) -> Any:
        texts = sources(fn)
        if type(fn) is types.FunctionType and _named(fn) is self:
            fn = self._findable
        return _unpickle, (type(self), fn, options, texts)

    @functools.cached_property
    def _findable(self) -> types.FunctionType:
        """Pickle finds a function by its name, which a decorator has taken. This twin has one."""
        fn = self.__wrapped__
        twin = types.FunctionType(
            fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__
        )
        twin.__kwdefaults__, twin.__doc__ = fn.__kwdefaults__, fn.__doc__
        twin.__qualname__ = f"{fn.__qualname__}._findable"
        return twin


def _named(fn: types.FunctionType) -> Any:
    first, *rest = fn.__qualname__.split(".")
    return functools.reduce(lambda v, name: getattr(v, name, None), rest, fn.__globals__.get(first))


def sources(*roots: Any) -> set[tuple[str, Lines]]:
    """The files of all the user's functions that `roots` lead to."""
    texts, waiting, seen = set(), list(roots), set()
    while waiting:
        for found in reachable([waiting.pop()]):
            if is_numba_function(found) and id(found) not in seen:
                seen.add(id(found))
                waiting.append(found.py_func)
            elif type(found) is types.FunctionType and is_users(found.__globals__.get("__name__")):
                with contextlib.suppress(SourceError):
                    source = source_of(found)
                    texts.add((source.file, source.lines))
    return texts


def _unpickle(cls: Any, fn: Any, options: dict[str, Any], texts: set[tuple[str, Lines]]) -> Any:
    for file, lines in texts:
        remember(file, lines)
    return cls(fn, **options)
