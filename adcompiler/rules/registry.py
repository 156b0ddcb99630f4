"""What is known about library functions. Calls are matched by identity, never by spelling.

A function has at most one `Rule`, which says how to differentiate it without looking inside.
It may also have a definition in plain Python, which is compiled like user code.
"""

from __future__ import annotations

import importlib
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from adcompiler.runtime import forking

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Elementwise:
    """`partials[k](out, *args)` is d out / d args[k], entry by entry; it serves both modes.

    `None` is a zero partial. The compiler handles broadcasting and complex conjugation.
    """

    partials: tuple[Function | None, ...]
    singular: bool = False  # a partial can be infinite where the value is finite
    selects: bool = False  # a partial can be a mask, which must select and never multiply


@dataclass(frozen=True)
class Rearranges:
    """Each entry of the result is an entry of a `data` argument, or zero, whatever their values.

    `data` holds positions and keyword names. Such an argument may be a nested sequence of
    arrays, and the result may be a view, or a sequence of arrays.
    """

    data: tuple[int | str, ...] = (0,)


@dataclass(frozen=True)
class Primitive:
    """A pure function with rules of its own. Only positional arguments may be varied.

    `tangent(tangents, out, *args, **kwargs)` gives the result's tangent, and
    `pullback(d_out, out, *args, **kwargs)` one adjoint per argument, `None` for zero.
    A library rule gives either, and the other is its transpose. A user's rule need not be
    linear, so it is never transposed.
    """

    tangent: Function | None = None
    pullback: Function | None = None
    from_user: bool = False


@dataclass(frozen=True)
class Inert:
    """Only reads its arguments, and its result has no derivative: a predicate, index or shape."""


Rule = Elementwise | Rearranges | Primitive | Inert

# Each value keeps its function alive, so that its id is not reused.
_rules: dict[Any, tuple[Any, Rule]] = {}
_definitions: dict[Any, tuple[Any, Function]] = {}
_loop_forms: dict[Any, tuple[Any, Function]] = {}
_array_forms: dict[Any, tuple[Any, Function]] = {}
_run_once: set[Any] = set()
_owners: dict[type, dict[int, Any]] = {}

# Rules for a package are loaded once the user has imported it: SciPy is slow to import whole.
_waiting: dict[str, list[str]] = {"numpy": ["adcompiler.rules.elementwise", "adcompiler.library"]}
_loading = forking.Lock()
_modules_seen = 0

revision = 0  # rises whenever a user registers a rule, so that compiled code is dropped


def _key(fn: Any) -> Any:
    """Bound methods (`np.add.reduce`, `stats.norm.pdf`) are made afresh at each access."""
    if isinstance(fn, types.MethodType):
        return id(fn.__self__), id(fn.__func__)
    if isinstance(fn, types.BuiltinMethodType) and not isinstance(fn.__self__, types.ModuleType):
        return id(fn.__self__), fn.__name__
    return id(fn)


def load_with(package: str, *modules: str) -> None:
    """Import `modules`, which declare rules, once `package` has been imported."""
    _waiting.setdefault(package, []).extend(modules)


def _find(table: dict[Any, tuple[Any, Any]], fn: Any) -> Any:
    global _modules_seen
    if len(sys.modules) != _modules_seen:
        with forking.postponed(), _loading:
            while ready := [package for package in _waiting if package in sys.modules]:
                for module in _waiting.pop(ready[0]):
                    importlib.import_module(module)
            _modules_seen = len(sys.modules)
    entry = table.get(_key(fn))
    return None if entry is None else entry[1]


def rule_of(fn: Any) -> Rule | None:
    return _find(_rules, fn)


def definition_of(fn: Any) -> Function | None:
    return _find(_definitions, fn)


def runs_once(fn: Any) -> bool:
    return _key(fn) in _run_once


def loop_form_of(fn: Any) -> Function | None:
    return _find(_loop_forms, fn)


def array_form_of(fn: Any) -> Function | None:
    return _find(_array_forms, fn)


def declare(fn: Any, rule: Rule) -> None:
    global revision
    _rules[_key(fn)] = fn, rule
    if isinstance(rule, Primitive) and rule.from_user:
        owner = fn.__self__ if isinstance(_key(fn), tuple) else fn
        _owners.setdefault(type(owner), {})[id(owner)] = owner
        revision += 1


def owners_of_rules(cls: type) -> dict[int, Any]:
    """By id, the objects of this class that have a user's rule, or a bound method with one."""
    return _owners.get(cls, {})


def elementwise(
    fns: Any, *partials: Function | None, singular: bool = False, selects: bool = False
) -> None:
    """Declare one function, or a tuple of spellings of it."""
    for fn in fns if isinstance(fns, tuple) else (fns,):
        declare(fn, Elementwise(partials, singular, selects))


def rearranges(*fns: Any, data: tuple[int | str, ...] = (0,)) -> None:
    for fn in fns:
        declare(fn, Rearranges(data))


def primitive(fn: Any, tangent: Function | None = None, pullback: Function | None = None) -> None:
    declare(fn, Primitive(tangent, pullback))


def inert(*fns: Any) -> None:
    for fn in fns:
        declare(fn, Inert())


def defines(*fns: Any, once: bool = False) -> Callable[[F], F]:
    """The decorated function is `fns` in whole-array Python. It takes the keywords it supports.

    Dynamic code prefers a function's rule to its definition. Typed code needs the definition,
    unless the function is one of the IR's own operations.

    Dynamic code also calls the real function, for the value. With `once` it does not: that is for
    a function that has effects, or whose definition makes the real call itself.
    """
    _run_once.update(map(_key, fns) if once else ())
    return _registering(_definitions, fns)


def loop_form(*fns: Any) -> Callable[[F], F]:
    """The decorated function is `fns` in scalar loops, which only native code should run.

    For an elementwise function it computes one entry, and the partials still give the derivative.
    """
    return _registering(_loop_forms, fns)


def array_form(*fns: Any) -> Callable[[F], F]:
    """What typed code runs on NumPy, where native code runs the loop form."""
    return _registering(_array_forms, fns)


def _registering(table: dict[Any, tuple[Any, Function]], fns: tuple[Any, ...]) -> Callable[[F], F]:
    def register(body: F) -> F:
        table.update({_key(fn): (fn, body) for fn in fns})
        return body

    return register


def declared() -> list[Any]:
    """Every function that has a rule, a definition or a loop form."""
    rule_of(None)
    return [fn for fn, _ in (_loop_forms | _definitions | _rules).values()]
