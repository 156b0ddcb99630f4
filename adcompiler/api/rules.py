"""Rules of the user's own."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adcompiler.dynamic.record.obstacles import here, located
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.substitutes import as_is, recorded_by
from adcompiler.dynamic.record.tape import current, is_live
from adcompiler.dynamic.semantics import primitives, values
from adcompiler.export.pickling import Wrapper
from adcompiler.frontend.intrinsics import rules as typed_rules
from adcompiler.frontend.state.machine import Machine
from adcompiler.rules.registry import Primitive, declare, rule_of
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, Obstacle
from adcompiler.runtime.memory import Buffer

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

has_forward_rules = False  # whether `check_gradient` may have one to check


def _call_with_rule(fn: CustomGradient, /, *args: Any, **kwargs: Any) -> Any:
    return primitives.by_custom_gradient(fn.forward_and_rule, fn.tangent_rule, *args, **kwargs)


class CustomGradient(Wrapper):
    """A function that carries its own pullback. A call returns the result alone."""

    def __init__(self, forward_and_rule: Callable[..., Any]) -> None:
        functools.update_wrapper(self, forward_and_rule, updated=())
        self.forward_and_rule = forward_and_rule
        self.tangent_rule: Any = None

    @recorded_by(_call_with_rule)
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return primitives.split(self, self.forward_and_rule(*args, **kwargs))[0]

    def _in_typed_code(self, m: Machine, /, *args: Any) -> Any:
        return typed_rules.custom(self, m, *args)

    def __reduce__(self) -> Any:
        return *self._shipped(self.forward_and_rule, {}), {"tangent_rule": self.tangent_rule}


@as_is
def custom_gradient(fn: Callable[..., Any]) -> CustomGradient:
    """For a function that returns `(result, pullback)`: derivatives use that, not the body.

    `pullback(d_result)` returns one entry for each argument, as a tuple if there are several.
    """
    return CustomGradient(_checked(fn, "custom_gradient"))


@as_is
def pullback_of(fn: Callable[..., Any]) -> Callable[[F], F]:
    """Register `rule(d_y, y, *args)`, which returns one entry per argument. None means zero."""
    if isinstance(fn, CustomGradient):
        raise ArgumentError("this function has its pullback already, from `custom_gradient`")
    return functools.partial(_register, _checked(fn, "pullback_of"), "pullback")


@as_is
def pushforward_of(fn: Callable[..., Any]) -> Callable[[F], F]:
    """Register `rule(tangents, y, *args)`, which returns the tangent of `y`."""
    return functools.partial(_register, _checked(fn, "pushforward_of"), "tangent")


def _checked(fn: F, decorator: str) -> F:
    if not callable(fn):
        raise ArgumentError(f"`{decorator}` needs a function, not {fn!r:.60}")
    return fn


@as_is
def _register(fn: Any, side: str, rule: Any) -> Any:
    global has_forward_rules
    has_forward_rules |= side == "tangent"
    _checked(rule, f"a rule for {getattr(fn, '__name__', fn)}")
    if isinstance(fn, CustomGradient):
        fn.tangent_rule = rule
        return rule
    old = rule_of(fn)
    base = old if isinstance(old, Primitive) and old.from_user else Primitive(from_user=True)
    declare(fn, dataclasses.replace(base, **{side: rule}))
    if is_live():
        current().forget()
    return rule


def _stopped(x: Any) -> Any:
    return trees.mapped(x, _constant) if holds(current(), (x,)) else x


@recorded_by(_stopped)
def stop_gradient(x: T) -> T:
    """`x`, with no derivative."""
    return x


stop_gradient._in_typed_code = typed_rules.stopped  # type: ignore[attr-defined]


def _constant(leaf: Any) -> Any:
    if trees.is_labelled(leaf):
        leaf = leaf.copy()
    elif isinstance(leaf, np.ndarray) or trees.is_float(leaf):
        leaf = values.detached(leaf)
    if _is_followed(leaf) and holds(current(), (leaf,)):
        raise ArgumentError(
            Obstacle(
                f"`stop_gradient` cannot reach the varied values in this {type(leaf).__name__}",
                located(here()),
                help="apply it to floats and float arrays, or lists, dicts and records of them.",
            )
        )
    return leaf


def _is_followed(leaf: Any) -> bool:
    """Whether a derivative would pass through it. Using a library's opaque object is an error."""
    if isinstance(leaf, np.ndarray | Buffer | Wrapper) or trees.is_labelled(leaf):
        return True
    is_standard = type(leaf).__module__.partition(".")[0] in sys.stdlib_module_names
    return is_standard and not isinstance(leaf, str | bytes | int)
