"""Python's implicit calls: how special methods are found, and those of `with` and `match`."""

from __future__ import annotations

import collections.abc
import functools
import types
from typing import Any

from adcompiler.dynamic.record.obstacles import Reason, here, is_users
from adcompiler.dynamic.record.reach import CONTAINERS, holds
from adcompiler.dynamic.record.refusals import is_refusal
from adcompiler.dynamic.record.substitutes import handler_of
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, iteration
from adcompiler.rules.registry import definition_of, rule_of
from adcompiler.runtime import trees
from adcompiler.runtime.errors import UnsupportedError

# Parts of the standard library that are plain Python on the caller's own values.
_SEEN_INTO = {
    *("abc", "collections", "collections.abc", "_collections_abc", "contextlib", "copy"),
    *("copyreg", "dataclasses", "functools", "heapq", "operator", "queue", "random", "colorsys"),
    "statistics",
}
_ARRAY_CLASSES = ("numpy.ma.", "numpy.matrixlib.", "numpy.lib.mixins")

_COMPUTED_IN_A_PATTERN = Reason(
    "cannot differentiate this `match`",
    "a pattern would read a property or an item that is computed from varied values.",
    "read it before the `match`, or in the body of the case.",
)


def lookup(cls: type, name: str) -> Any:
    """A class's attribute as it is stored, before any binding; or None."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def is_visible(module: str | None) -> bool:
    """Whether we rewrite the functions of this module."""
    return module in _SEEN_INTO or not trees.is_foreign(module)


def is_seen(method: Any) -> bool:
    """Whether a special method, as `lookup` gives it, is one that we can follow."""
    cls = type(method)
    if method is None or cls is types.WrapperDescriptorType or cls is types.MethodDescriptorType:
        return False
    if cls is not types.FunctionType:
        if not callable(method):
            return cls in (property, functools.partialmethod)  # which give what is to be called
        return not isinstance(method, types.BuiltinFunctionType) and _has_rule(method)
    module = method.__globals__.get("__name__") or ""
    return is_visible(module) or module.startswith(_ARRAY_CLASSES) or _has_rule(method)


def _has_rule(method: Any) -> bool:
    is_wrapper = is_users(type(method).__module__) or type(method).__module__.startswith(
        ("adcompiler.", "functools")
    )
    return is_wrapper or any(
        find(method) is not None for find in (definition_of, rule_of, handler_of)
    )


def is_users_array(value: Any) -> bool:
    """Whether NumPy would make an array of `value` by calling methods that we can follow."""
    return any(is_seen(lookup(type(value), name)) for name in ("__array__", "__getitem__"))


class _Managed:
    def __init__(self, manager: Any, pattern: Any) -> None:
        self.manager, self.pattern = manager, pattern

    def __enter__(self) -> Any:
        value = calls.callee(self.manager.__enter__)()
        return value if self.pattern is None else iteration.unpacked(value, self.pattern)

    def __exit__(self, *error: Any) -> Any:
        is_handled = calls.callee(self.manager.__exit__)(*error)
        return is_handled and not is_refusal(error[1])


def managed(manager: Any, pattern: Any) -> Any:
    """`manager`, ready for `with`. `pattern` is that of the target, if it unpacks."""
    if replay := current().replay:
        manager = replay.manager(manager)
    if pattern is None and not any(
        is_seen(lookup(type(manager), n)) for n in ("__enter__", "__exit__")
    ):
        return manager
    return _Managed(manager, pattern)


def subject(value: Any, names: tuple[str, ...]) -> Any:
    """`value`, ready for a `match` whose patterns read the attributes `names`.

    Python reads them itself, so they must not compute.
    """
    waiting, seen = [value], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        cls = type(part)
        read = (*names, *getattr(cls, "__match_args__", ()))
        computed = any(
            isinstance(lookup(cls, n), property | functools.cached_property) for n in read
        )
        computed |= isinstance(part, complex) and bool({"real", "imag"} & set(names))
        is_collection = isinstance(part, collections.abc.Sequence | collections.abc.Mapping)
        hook = "__getitem__" if is_collection else "__getattr__"
        if (computed or is_seen(lookup(cls, hook))) and holds(current(), (part,)):
            raise UnsupportedError(_COMPUTED_IN_A_PATTERN.at(here()))
        is_indexed = isinstance(part, CONTAINERS)
        waiting += [v for key, v in trees.children(part) or () if is_indexed or key in read]
    return value


def class_keyword(value: Any) -> Any:
    """Python hands it to `__init_subclass__` or a metaclass, where nothing is recorded."""
    if holds(current(), (value,)):
        raise UnsupportedError("a keyword of a class statement may not be varied")
    return value
