"""The context managers that compiled code needs no call for."""

from __future__ import annotations

import contextlib
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import calls, handlers, iteration
from adcompiler.frontend.state.machine import Machine, intrinsic
from adcompiler.frontend.state.values import Builtin, Managed, Stream, Value

Body = Callable[[Value], None]
_WRAPPER = contextlib.contextmanager(iter).__code__


@intrinsic(np.errstate)
def _errstate(m: Machine, **modes: Value) -> Managed:
    if not set(m.constant(tuple(modes.values()), "a mode")) <= {"ignore", "warn"}:
        m.refuse("NumPy's floating-point errors, which compiled code does not raise")
    return Managed(lambda body: body(None))


@intrinsic(contextlib.nullcontext)
def _nothing(m: Machine, enter_result: Value = None) -> Managed:
    return Managed(lambda body: body(enter_result))


@intrinsic(contextlib.suppress)
def _suppress(m: Machine, *classes: Value) -> Managed:
    """An error leaves the compiled code, as it does in a `try`."""
    handlers.require_no_warnings(m, m.constant(classes, "a class"))

    def run(body: Body) -> None:
        with handlers.past_handlers():
            body(None)

    return Managed(run)


@intrinsic(warnings.catch_warnings)
def _catch_warnings(m: Machine, *, action: Value = None, category: Value = Warning) -> Managed:
    """Compiled code gives no warning but those that it is told to, and in here that is an exit."""
    if action not in (None, "ignore"):
        m.refuse("a filter that shows or raises warnings")

    def run(body: Body) -> None:
        m.catching += 1
        try:
            body(None)
        finally:
            m.catching -= 1

    return Managed(run)


@intrinsic(warnings.simplefilter, warnings.filterwarnings)
def _filter(m: Machine, action: Value, *args: Value, **kwargs: Value) -> None:
    if not m.catching or m.constant(action, "an action") != "ignore":
        m.refuse("a filter of warnings that lasts, or that shows or raises them")


@intrinsic(warnings.warn)
def _warn(m: Machine, *args: Value, **kwargs: Value) -> None:
    m.check(not m.catching and not m.scope_is_library, NotImplementedError, "a warning")
    m.refuse("this warning")  # so Python is called for it


def generated(fn: Any) -> Builtin | None:
    """A function under `@contextmanager`. The body of the `with` runs at its `yield`."""
    if type(fn) is not types.FunctionType or fn.__code__ is not _WRAPPER:
        return None

    def start(m: Machine, *args: Value, **kwargs: Value) -> Managed:
        generator = calls.call(m, m.inputs.cell_of(fn, "func"), args, kwargs)

        def run(body: Body) -> None:
            stream, depths = iteration.items_of(m, generator), []
            assert isinstance(stream, Stream)
            depth = len(m.nested_since)

            def take(value: Value) -> None:
                depths.append(len(m.nested_since))
                body(value)

            stream.run(take, False)
            if depths != [depth]:
                m.refuse("a context manager that does not yield exactly once")

        return Managed(run)

    return Builtin(start)
