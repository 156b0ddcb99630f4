"""Making an instance, and the methods that Python generates for a class without any source."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from typing import Any

from adcompiler.dynamic.record.reach import CONTAINERS
from adcompiler.dynamic.record.substitutes import Function, handles
from adcompiler.dynamic.semantics import (
    attributes,
    calls,
    helpers_of_numpy,
    opaque,
    pandas_objects,
    protocols,
)
from adcompiler.runtime import versions
from adcompiler.runtime.trees import is_labelled_class


def constructor(cls: type) -> Function:
    if protocols.is_seen(special := protocols.lookup(type(cls), "__call__")):
        return types.MethodType(calls.callee(special), cls)
    if is_labelled_class(cls):
        return functools.partial(pandas_objects.construct, cls)
    is_plain = protocols.is_visible(cls.__module__) or issubclass(cls, BaseException)
    is_plain |= issubclass(cls, tuple) and "_fields" in vars(cls)  # it only holds its fields
    if is_plain and special is vars(type)["__call__"]:
        return types.MethodType(construct, cls)
    return lambda *args, **kwargs: helpers_of_numpy.follow(cls, args, kwargs)


@handles(vars(type)["__call__"])
def construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if cls.__new__ is not object.__new__:
        instance = calls.callee(cls.__new__)(cls, *args, **kwargs)
    elif cls.__init__ is object.__init__:
        return type.__call__(cls, *args, **kwargs)
    else:
        instance = object.__new__(cls)
    if isinstance(instance, cls) and type(instance).__init__ is not object.__init__:
        calls.callee(type(instance).__init__)(instance, *args, **kwargs)
    return instance


@handles(object.__reduce_ex__)
def _reduce(instance: Any, protocol: int) -> Any:
    """What `copy` takes an object apart with. Python would call the hooks as they are written."""

    def is_own(name: str) -> bool:
        return protocols.is_seen(protocols.lookup(type(instance), name))

    def hook(name: str) -> Any:
        return attributes.method(instance, name)()

    if is_own("__reduce__"):
        return hook("__reduce__")
    parts: Any = object.__reduce_ex__(instance, protocol)
    if protocols.lookup(type(instance), "__reduce__") is not object.__reduce__ or protocol < 2:
        return parts
    make, args, state, *items = parts
    if is_own("__getnewargs_ex__"):
        given, named = hook("__getnewargs_ex__")
        args = (args[0], given, named) if named else (args[0], *given)
    elif is_own("__getnewargs__"):
        args = (args[0], *hook("__getnewargs__"))
    return make, args, hook("__getstate__") if is_own("__getstate__") else state, *items


def generated_method(fn: types.FunctionType) -> Function | None:
    """What to call in place of `fn`, if `namedtuple` or `dataclass` wrote it."""
    if str(fn.__globals__.get("__name__")).startswith("namedtuple_"):
        return fn
    if not fn.__code__.co_qualname.startswith("__create_fn__."):
        return None
    if fn.__name__ == "__init__":
        return _DataclassInit(fn)
    if fn.__name__ == "__repr__":
        return lambda *args: opaque.run(fn, args, {}, only_reads=True)
    return fn


class _DataclassInit:
    """Does what a generated `__init__` does, but calls hooks and factories rewritten."""

    def __init__(self, init: types.FunctionType) -> None:
        self.init = init
        self.only_stores: dict[type, bool] = {}

    def defaults(self) -> dict[str, Any]:
        """As they are now, which need not be as the fields declare them."""
        code, given = self.init.__code__, self.init.__defaults__ or ()
        pairs = zip(code.co_varnames[: code.co_argcount][::-1], given[::-1], strict=False)
        return dict(pairs) | (self.init.__kwdefaults__ or {})

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> None:
        cls = type(instance)
        if self.only_stores.get(cls):
            return self.init(instance, *args, **kwargs)
        owner = next(base for base in cls.__mro__ if _wraps(vars(base).get("__init__"), self.init))
        bound = _signature(self.init).bind(instance, *args, **kwargs)
        given, fields = dict(bound.arguments), dataclasses.fields(owner)
        is_frozen = vars(owner)["__dataclass_params__"].frozen
        defaults = self.defaults()
        put = calls.callee(object.__setattr__ if is_frozen else setattr)
        for field in fields:
            if field.name in given:
                put(instance, field.name, given[field.name])
            elif field.default_factory is not dataclasses.MISSING:
                put(instance, field.name, calls.call(field.default_factory))
            elif field.default is not dataclasses.MISSING and (
                field.init or "__slots__" in vars(owner)
            ):
                put(instance, field.name, defaults.get(field.name, field.default))
        if hasattr(owner, "__post_init__"):
            bound.apply_defaults()
            stored = {field.name for field in fields}
            extras = [
                n
                for n in vars(owner)["__dataclass_fields__"]
                if n in bound.arguments and n not in stored
            ]
            attributes.method(instance, "__post_init__")(*[bound.arguments[n] for n in extras])
        else:
            self.only_stores[cls] = all(_is_only_stored(cls, f, is_frozen) for f in fields)
        return None


_signature = functools.lru_cache(maxsize=256)(versions.signature)


def _wraps(method: Any, init: Any) -> bool:
    return method is not None and inspect.unwrap(method, stop=lambda f: f is init) is init


def _is_only_stored(cls: type, field: Any, is_frozen: bool) -> bool:
    if field.default_factory not in (dataclasses.MISSING, *CONTAINERS):
        return False
    if is_frozen:
        return not protocols.is_seen(
            protocols.lookup(type(protocols.lookup(cls, field.name)), "__set__")
        )
    return attributes.writer(cls, field.name) is setattr
