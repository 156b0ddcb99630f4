"""What a function reads by name from outside: globals, cells, defaults and members of classes."""

from __future__ import annotations

import sys
import types
from typing import Any

import numpy as np

from adcompiler.frontend.inputs.gathering import (
    Global,
    Path,
    is_library,
    lookup,
)
from adcompiler.frontend.inputs.loading import Loading
from adcompiler.frontend.state.values import (
    Missing,
    Poison,
    Value,
)


class Inputs(Loading):
    def _of_library(self, key: Any, name: str, value: Any) -> Value:
        """What a library holds is taken to stay the same object, though its content may change."""
        if not isinstance(value, np.ndarray | list | dict):
            return value
        path = Path(Global(key, name), name=name)
        return self.once((key, name), lambda: self.load(self.named(value), value, path))

    def global_of(self, fn: types.FunctionType, name: str) -> Value:
        scope = fn.__globals__
        if is_library(scope.get("__name__")):
            return self._of_library(id(scope), name, scope.get(name, _builtin(fn, name)))

        def load() -> Value:
            if name in scope:
                path = Path(Global(scope, name), name=name)
                return self.load(f"{self.named(scope)}[{self.named(name)}]", scope[name], path)
            self.guard(f"{self.named(name)} not in {self.named(scope)}")
            return _builtin(fn, name)

        return self.once((id(scope), name), load)

    def cell_of(self, fn: types.FunctionType, name: str) -> Value:
        k = fn.__code__.co_freevars.index(name)
        try:
            value = (fn.__closure__ or ())[k].cell_contents
        except ValueError:
            return Poison(f"`{name}`, which has no value yet")
        return self._of_function(fn, ("cell", name), value, f"__closure__[{k}].cell_contents")

    def default_of(self, fn: types.FunctionType, name: str) -> Value:
        code, defaults = fn.__code__, fn.__defaults__ or ()
        if name in (fn.__kwdefaults__ or {}):
            value, way = (fn.__kwdefaults__ or {})[name], f"__kwdefaults__[{self.named(name)}]"
        elif -len(defaults) <= (k := code.co_varnames.index(name) - code.co_argcount) < 0:
            value, way = defaults[k], f"__defaults__[{k}]"
        else:
            return Missing.UNBOUND
        return self._of_function(fn, ("default", name), value, way)

    def _of_function(self, fn: types.FunctionType, key: Any, value: Any, way: str) -> Value:
        if is_library(fn.__globals__.get("__name__")):
            return self._of_library((id(fn), key[0]), key[1], value)
        path = Path(Global(fn, key), name=key[1])
        return self.once(
            (id(fn), key), lambda: self.load(f"{self.local_of(fn)}.{way}", value, path)
        )

    def attribute_of(self, owner: Any, name: str) -> Value:
        """An attribute of a module, or of an object that is known by its identity."""
        value = getattr(owner, name, Missing.UNBOUND)
        if isinstance(owner, types.ModuleType) and is_library(owner.__name__):
            if owner is not sys or value is Missing.UNBOUND:  # its streams are often replaced
                return self._of_library(id(vars(owner)), name, value)
        way = f"getattr({self.local_of(owner)}, {self.named(name)}, {self.named(Missing.UNBOUND)})"
        if value is not Missing.UNBOUND:
            way = f"getattr({self.local_of(owner)}, {self.named(name)})"
        path = Path(Global(owner, name), name=name)
        return self.once((id(owner), "attribute", name), lambda: self.load(way, value, path))

    def found(self, cls: type, name: str, after: type | None = None) -> Any:
        """`lookup`, for as long as the class neither gains nor loses that member."""
        member = lookup(cls, name, after)
        if not is_library(cls.__module__):
            way = f"lookup({self.named(cls)}, {self.named(name)}, {self.named(after)})"
            test = f"type({way}) is {self.named(type(member))}"
            self.once(("found", id(cls), name, id(after)), lambda: self.guard(test))
        return member

    def member_of(self, cls: type, name: str, after: type | None = None) -> Value:
        value, key = lookup(cls, name, after), (id(cls), id(after))
        if value is Missing.UNBOUND:
            return self.found(cls, name, after)
        if is_library(cls.__module__):
            return self._of_library(key, name, value)
        way = f"lookup({self.named(cls)}, {self.named(name)}, {self.named(after)})"
        path = Path(Global(cls, name), name=name)
        return self.once((key, name), lambda: self.load(way, value, path))


def _builtin(fn: Any, name: str) -> Value:
    return fn.__builtins__.get(name, Missing.UNBOUND)
