"""Special methods that Python calls from C, where we cannot put the rewritten one in their place.

Their results are flat: an order, a hash or some text. But one may fill a lazy attribute on the
way, as `__lt__` does if it reads a `cached_property`. What they leave behind is tainted.
"""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

from adcompiler.dynamic import opaque
from adcompiler.dynamic.obstacles import Reason, is_users
from adcompiler.dynamic.reach import NUMBERS, holds, reachable, varied_refs
from adcompiler.dynamic.tape import current
from adcompiler.runtime.trees import is_float

_HOOKS = {f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "hash", "repr", "str", "format")}

_LEFT_BEHIND = Reason(
    "cannot differentiate what a special method stored here",
    "Python called `__lt__`, `__repr__` or their like, and that filled in a varied attribute.",
    "read the attribute once before this line, or compare with `key=`.",
)


@functools.lru_cache(maxsize=1024)
def _is_lazy(cls: Any) -> bool:
    """Whether a special method of this class could store something in the instance."""
    bases = [base for base in cls.__mro__ if is_users(base.__module__)]
    members = [pair for base in bases for pair in vars(base).items()]
    if not any(name in _HOOKS for name, _ in members):
        return False
    functions = [getattr(v, "fget", v) for name, v in members if not name.endswith("init__")]
    return any(isinstance(v, functools.cached_property) for v in functions) or any(
        step.opname in ("STORE_ATTR", "STORE_SUBSCR")
        for fn in functions
        if type(fn) is types.FunctionType
        for step in dis.get_instructions(fn)
    )


def has_lazy(values: Any) -> bool:
    """The first item of a list stands for the rest, which keeps a push on a heap cheap."""
    for value in values:
        cls: Any = type(value)
        if cls is tuple or cls is list:
            if has_lazy(value if cls is tuple else value[:1]):
                return True
        elif cls not in NUMBERS and _is_lazy(value.__class__):
            return True
    return False


def call(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that computes nothing itself, but may order or show its operands."""
    tape = current()
    if not has_lazy(args) or not holds(tape, args):
        return fn(*args, **kwargs)
    before = {id(found): found for found in reachable(args)}
    result = fn(*args, **kwargs)
    new = [v for v in reachable(args) if id(v) not in before and is_float(v)]
    opaque.spoil(new, varied_refs(tape, args), _LEFT_BEHIND)
    return result
