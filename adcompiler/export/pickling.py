"""Pickles our wrappers together with the source and the rules that another process will need.

Compiled state never travels: the receiver compiles for its own processor.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import traceback
import types
from collections.abc import Iterator
from typing import Any

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.reach import is_numba_function, reachable
from adcompiler.frontend.source import Lines, nested_codes, remember, source_of
from adcompiler.rules import registry
from adcompiler.runtime.errors import SourceError

Rules = list[tuple[Any, registry.Primitive]]


class Wrapper:
    """A callable that stands in for the function `__wrapped__`, perhaps under its very name."""

    __wrapped__: Any
    _adcompiler_leaf = True  # not a record, though it has attributes

    def __get__(self: Any, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _shipped(self, fn: Any, options: dict[str, Any]) -> Any:
        rules = _rules_for(fn)
        halves = [half for _, rule in rules for half in (rule.tangent, rule.pullback) if half]
        texts, homes = sources(fn, *halves), set()
        if rules and not _is_cloudpickling():
            # `pickle` finds functions by name, and rules are often all called `_`. Importing
            # their modules registers them again.
            rules, homes = [], {half.__module__ for half in halves}
        if type(fn) is types.FunctionType and _named(fn) is self:
            fn = self._findable
        return _unpickle, (type(self), fn, options, texts, rules, homes)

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


def _reached(*roots: Any) -> Iterator[Any]:
    """All that `roots` lead to, also through Numba functions."""
    waiting, seen = list(roots), set()
    while waiting:
        for found in reachable([waiting.pop()]):
            yield found
            if is_numba_function(found) and id(found) not in seen:
                seen.add(id(found))
                waiting.append(found.py_func)


def _is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and is_users(value.__globals__.get("__name__"))


def sources(*roots: Any) -> set[tuple[str, Lines]]:
    """The files of all the user's functions that `roots` lead to."""
    texts = set()
    for fn in filter(_is_users_function, _reached(*roots)):
        with contextlib.suppress(SourceError):
            source = source_of(fn)
            texts.add((source.file, source.lines))
    return texts


def _rules_for(root: Any) -> Rules:
    """The user's rules for what `root` may call, and for what those rules may call."""
    if not registry.revision:
        return []
    known = [(fn, registry.rule_of(fn)) for fn in registry.declared()]
    rest = [(fn, r) for fn, r in known if isinstance(r, registry.Primitive) and r.from_user]
    found: Rules = []
    waiting = [root]
    while waiting and rest:
        reached = {id(value): value for value in _reached(waiting.pop())}
        # The walk stays out of libraries, so `special.struve` shows only as a name.
        codes = [fn.__code__ for fn in filter(_is_users_function, reached.values())]
        names = {name for code in codes for inner in nested_codes(code) for name in inner.co_names}
        candidates, rest = rest, []
        for fn, rule in candidates:
            if id(fn) in reached or getattr(fn, "__name__", None) in names:
                found.append((fn, rule))
                waiting += [rule.tangent, rule.pullback]
            else:
                rest.append((fn, rule))
    return found


def _is_cloudpickling() -> bool:
    """`__reduce__` is not told which pickler asks, and only this one can carry any function."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any("cloudpickle" in name.split(".") for name in callers)


def receive(texts: set[tuple[str, Lines]]) -> None:
    """Take in what `sources` gave in another process."""
    for file, lines in texts:
        remember(file, lines)


def _unpickle(
    cls: Any,
    fn: Any,
    options: dict[str, Any],
    texts: set[tuple[str, Lines]],
    rules: Rules,
    homes: set[str],
) -> Any:
    receive(texts)
    for carried in filter(_is_users_function, _reached(fn)):
        with contextlib.suppress(SourceError):  # cloudpickle drops the file name that errors cite
            if (file := source_of(carried).file) != carried.__code__.co_filename:
                carried.__code__ = carried.__code__.replace(co_filename=file)
    for module in sorted(homes):
        importlib.import_module(module)
    for target, rule in rules:
        if registry.rule_of(target) != rule:  # declaring one drops all compiled code
            registry.declare(target, rule)
    return cls(fn, **options)
