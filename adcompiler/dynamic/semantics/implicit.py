"""Special methods that Python calls from C, where we cannot put the rewritten one in their place.

Their results are flat: an order, a hash or some text. But one may fill a lazy attribute on the
way, as `__lt__` does if it reads a `cached_property`. What they leave behind is tainted.
"""

from __future__ import annotations

import dis
import functools
import gc
import operator
import re
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adcompiler.dynamic.record.obstacles import Reason, is_users
from adcompiler.dynamic.record.reach import (
    ATOMS,
    CONTAINERS,
    holds,
    named_in,
    names_in,
    reachable,
    varied_refs,
)
from adcompiler.dynamic.record.tape import IDLE, current
from adcompiler.dynamic.semantics import opaque, protocols
from adcompiler.frontend.source import nested_codes
from adcompiler.runtime import trees

Names = frozenset[str]

_COMPARING = frozenset(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "hash"))
_SHOWING = frozenset({"__repr__", "__str__", "__format__"})
_HOOKS = _COMPARING | _SHOWING
# What the code of those may call without naming it.
_UNNAMED = re.compile(r"__(?!set|del|new|.*init|repr|str|format)\w+__")
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF"}
_STORING = {"setattr", "__setattr__", "setdefault", "update"}

_LEFT_BEHIND = Reason(
    "cannot differentiate what a special method stored here",
    "Python called `__lt__`, `__repr__` or their like, and that filled in a varied attribute.",
    "read the attribute once before this line, or compare with `key=`.",
)


def _functions(member: Any) -> Iterator[Any]:
    """The functions and lazy properties that using a member of a class may run."""
    waiting, seen = [member], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, functools.cached_property):
            yield part
        elif isinstance(part, property):
            waiting.append(part.fget)
        elif isinstance(part, staticmethod | classmethod | types.CellType):
            waiting += gc.get_referents(part)
        elif type(part) is types.FunctionType:
            waiting += part.__closure__ or ()
            if is_users(part.__globals__.get("__name__")):
                yield part
                waiting += named_in(part.__globals__, names_in(part.__code__))
        elif is_users(type(part).__module__):
            waiting.append(getattr(type(part), "__get__", None))


@functools.lru_cache(maxsize=4096)
def _survey(cls: Any, names: Names) -> tuple[bool, Names]:
    """Whether the members of a class with these names may store, and the names that they use."""
    has_run = not names <= _HOOKS
    members = [
        member
        for base in cls.__mro__
        if is_users(base.__module__)
        for name, member in vars(base).items()
        if name in names or (has_run and _UNNAMED.fullmatch(name))
    ]
    used = set(names)
    for fn in (fn for member in members for fn in _functions(member)):
        if isinstance(fn, functools.cached_property):
            return True, names
        for code in nested_codes(fn.__code__):
            if any(step.opname in _STORES for step in dis.get_instructions(code)):
                return True, names
            used.update(code.co_names, (v for v in code.co_consts if type(v) is str))
    return not used.isdisjoint(_STORING), frozenset(used)


@trees.per_class
def read_by_hash(cls: Any) -> Names | None:
    """The names that its `__hash__` and `__eq__` use, also by other members; None if unknown."""
    names, waiting = set[str](), ["__hash__", "__eq__"]
    while waiting:
        member = protocols.lookup(cls, waiting.pop())
        for fn in _functions(getattr(member, "func", member)):
            if (code := getattr(fn, "__code__", None)) is None:
                return None
            waiting += names_in(code) - names
            names |= names_in(code)
    is_indirect = not names or not names.isdisjoint(
        ("vars", "__dict__", "getattr", "astuple", "tuple", "repr", "str")
    )
    return None if is_indirect else frozenset(names)


def has_lazy(values: Sequence[Any], names: Names = _COMPARING) -> bool:
    """Whether these special methods could store something, in `values` or in what they read."""
    seen: dict[int, Any] = {}
    while classes := set(map(type, values)) - ATOMS:
        known = None
        while known != names:  # one class may read what another computes
            known = names
            for cls in classes:
                stores, names = _survey(cls, names)
                if stores:
                    return True
        if names <= _HOOKS and not any(issubclass(cls, CONTAINERS) for cls in classes):
            break
        parts: list[Any] = []
        for value in values:
            if type(value) is tuple:
                parts += value
            elif type(value) not in ATOMS and id(value) not in seen:
                seen[id(value)] = value
                parts += _parts(value, names)
        values = parts
    return False


def _parts(value: Any, names: Names) -> list[Any]:
    if issubclass(type(value), CONTAINERS):
        return gc.get_referents(value)
    return [part for name, part in trees.children(value) or () if name in names]


def watching(operands: Sequence[Any], is_lazy: bool, thunk: Callable[[], Any]) -> Any:
    """Call `thunk`, and taint the floats that it leaves in `operands`, if they are lazy."""
    tape = current()
    if not is_lazy or not holds(tape, operands):
        return thunk()
    before = {id(found): found for found in reachable(operands)}
    result = thunk()
    new = [v for v in reachable(operands) if id(v) not in before and trees.is_float(v)]
    opaque.spoil(new, varied_refs(tape, operands), _LEFT_BEHIND)
    return result


def compare(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that computes nothing itself, but may compare its operands."""
    return watching(args, has_lazy(args), lambda: fn(*args, **kwargs))


class Compared:
    """A key that is made only when it is needed, and so is watched at each comparison."""

    def __init__(self, key: Any) -> None:
        self.key = key

    def __lt__(self, other: Compared) -> Any:
        result = compare(operator.lt, self.key, other.key)
        if (observer := current().observer) is not None:
            observer.compared(operator.lt, self.key, other.key, result, 1)
        return result


def show(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that computes nothing itself, but may make text of its operands."""
    operands = (*args, *kwargs.values())
    return watching(operands, has_lazy(operands, _SHOWING), lambda: fn(*args, **kwargs))


def search(fn: Any, items: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `compare`, for a heap or a sorted list, which it would cost too much to scan each time.

    It is scanned again only if something else has changed its length.
    """
    tape = current()
    if type(items) is not list and type(items) is not tuple or tape is IDLE:
        return compare(fn, items, *args, **kwargs)
    _, length, is_lazy = tape.searched.get(id(items), (None, None, False))
    is_lazy = is_lazy or has_lazy((*args, items if length != len(items) else items[:1]))
    result = watching((items, *args), is_lazy, lambda: fn(items, *args, **kwargs))
    tape.searched[id(items)] = items, len(items), is_lazy
    return result
