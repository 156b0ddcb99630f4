"""`try` and `with`. An error at run time leaves the compiled code, so few handlers are needed."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gast
import numpy as np

from adcompiler.frontend.evaluate import attributes, operators, statements
from adcompiler.frontend.python import callbacks
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.machine import STATEMENTS, Machine, Raises, handles
from adcompiler.frontend.state.scopes import (
    LEAVING,
    RUNNING,
)
from adcompiler.frontend.state.values import (
    Managed,
    Opaque,
    Poison,
    Value,
)


@contextlib.contextmanager
def past_handlers() -> Iterator[None]:
    """An error from in here would run code that is not compiled, so no handler may take it."""
    try:
        yield
    except Raises as raised:
        raised.certain = False
        raise


def _classes_caught(m: Machine, handler: Any) -> tuple[type, ...]:
    caught = (
        BaseException if handler.type is None else m.constant(m.evaluate(handler.type), "a class")
    )
    classes = caught if isinstance(caught, tuple) else (caught,)
    require_no_warnings(m, classes)
    return classes


def require_no_warnings(m: Machine, classes: tuple[type, ...]) -> None:
    """Code that catches these must not count on NumPy to raise them."""
    m.has_handlers = True
    if not all(isinstance(cls, type) for cls in classes):
        m.refuse("a handler for something other than classes")
    m.probes |= issubclass(AttributeError, classes)
    if any(issubclass(cls, Warning | FloatingPointError) for cls in classes):
        m.refuse("a handler for NumPy's warnings, which compiled code does not give")
    if issubclass(FloatingPointError, classes):
        is_raised = "raise" in np.geterr().values()
        m.inputs.once(
            "geterr", lambda: m.inputs.guard(f"('raise' in np.geterr().values()) == {is_raised}")
        )
        if is_raised:
            m.refuse("a handler that catches NumPy's errors, which compiled code does not raise")


def _run_or_handle(m: Machine, node: Any) -> None:
    """A handler is compiled for an error that is certain. Any other leaves the compiled code."""
    caught, place = [_classes_caught(m, handler) for handler in node.handlers], m.place()
    try:
        statements.run(m, node.body)
    except Raises as raised:
        fits = (issubclass(raised.failure.error, classes) for classes in caught)
        handler = next(itertools.compress(node.handlers, fits), None)
        if handler is None or not raised.certain:
            raise
        m.go_to(place)
        if handler.name:
            scopes.store(m, handler.name.id, Poison("an exception that was caught"))
        statements.run(m, handler.body)
    else:
        statements.while_running(m, lambda: statements.run(m, node.orelse))


def _then_always(m: Machine, body: Callable[[], None], last: Callable[[], Value]) -> None:
    with past_handlers():
        body()
    leaving = scopes.state(m, LEAVING)
    scopes.set_state(m, LEAVING, RUNNING)
    last()
    scopes.set_state(m, LEAVING, leaving)


@handles(STATEMENTS, gast.Try)
def _try(m: Machine, node: Any) -> None:
    if not node.finalbody:
        _run_or_handle(m, node)
        return
    if scopes.may_leave(node.finalbody, statements.EXITS):
        m.refuse("a `finally` that returns or leaves a loop")
    _then_always(m, lambda: _run_or_handle(m, node), lambda: statements.run(m, node.finalbody))


@handles(STATEMENTS, gast.With)
def _with(m: Machine, node: Any, first: int = 0) -> None:
    if first == len(node.items):
        statements.run(m, node.body)
        return
    item = node.items[first]

    def body(value: Value) -> None:
        if item.optional_vars:
            statements.assign(m, item.optional_vars, value)
        _with(m, node, first + 1)

    manager = m.operand(item.context_expr)
    if isinstance(manager, Managed):
        manager.run(body)
    elif isinstance(manager, Opaque):
        value = callbacks.entered(m, manager, item.optional_vars is not None)
        _then_always(m, lambda: body(value), lambda: callbacks.left(m, manager))
    elif (leave := attributes.special(m, m.definite(manager), "__exit__")) is not None:
        m.has_handlers = True
        value = operators.call(m, attributes.load(m, manager, "__enter__"))
        _then_always(m, lambda: body(value), lambda: operators.call(m, leave, None, None, None))
    else:
        m.refuse("a `with` on this kind of value")
