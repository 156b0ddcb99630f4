"""Stand-ins for the operands of `and`, `or` and chained comparisons.

Python calls their special methods itself, and a stand-in passes that on to the rewritten ones.
"""

from __future__ import annotations

from typing import Any

from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import implicit, operators, protocols


def _passed_on(name: str) -> Any:
    return lambda self, other: getattr(operators, name)(self.value, unboxed(other))


class _Box:
    __array_ufunc__ = None  # so that an array on the left defers to it

    def __init__(self, value: Any) -> None:
        self.value = value

    def __bool__(self) -> bool:
        return bool(operators.truth(self.value))

    __lt__, __le__, __gt__, __ge__ = map(_passed_on, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = map(_passed_on, ("eq", "ne"))


def unboxed(value: Any) -> Any:
    return value.value if type(value) is _Box else value


def tested(value: Any) -> Any:
    if type(value) is bool:
        return value
    if isinstance(value, float):  # a varied zero is a tie, as in `x or 1e-20`
        return operators.truth(value)
    methods = (protocols.lookup(type(value), name) for name in ("__bool__", "__len__"))
    return _Box(value) if any(map(protocols.is_seen, methods)) else value


def compared(value: Any) -> Any:
    is_watched = isinstance(value, float) and id(value) in current().table
    return _Box(value) if is_watched or implicit.has_lazy((value,)) else value
