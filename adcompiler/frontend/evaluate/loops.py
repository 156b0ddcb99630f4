"""`for` and `while`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import gast

from adcompiler.frontend.evaluate import iteration, operators, statements
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import ChangesKind, branch, repeat, unless_entered
from adcompiler.frontend.state.machine import STATEMENTS, Machine, Raises, handles
from adcompiler.frontend.state.scopes import (
    BREAKING,
    LEAVING,
    RETURNING,
    RUNNING,
)
from adcompiler.frontend.state.values import (
    Value,
)
from adcompiler.ir.nodes import NotTyped, Var


def _trip(m: Machine, body: Callable[[], None]) -> Any:
    """Run a loop's body once, and say whether the loop goes on."""
    scopes.set_state(m, LEAVING, RUNNING)
    body()
    return m.b.map(operator.lt, scopes.state(m, LEAVING), BREAKING)


def _after_loop(m: Machine, node: Any) -> None:
    leaving = scopes.state(m, LEAVING)
    finished = m.b.map(operator.lt, leaving, BREAKING)
    if statements.returns(m, node.body):
        returned = m.b.map(operator.eq, leaving, RETURNING)
        scopes.set_state(m, LEAVING, m.b.map(operator.mul, returned, RETURNING))
    else:
        scopes.set_state(m, LEAVING, RUNNING)

    def otherwise() -> None:
        scopes.set_state(m, LEAVING, RUNNING)
        statements.run(m, node.orelse)

    if node.orelse:
        branch(m, finished, otherwise, lambda: None)


@handles(STATEMENTS, gast.For)
def _for(m: Machine, node: Any) -> None:
    stops = scopes.may_leave(node.body, gast.Break) or statements.returns(m, node.body)

    def body(item: Value) -> Any:
        statements.assign(m, node.target, item)
        going = _trip(m, lambda: statements.run(m, node.body))
        if not stops:
            scopes.set_state(m, LEAVING, RUNNING)
        return going if stops else True

    iteration.each(m, m.operand(node.iter), body, stops)
    _after_loop(m, node)


def _written_out(m: Machine, trip: Callable[[], Any], refusal: NotTyped) -> None:
    """A short `while` loop whose every test is a constant, as that over a few unlike objects is."""
    for k in range(iteration.SHORT):
        with m.restoring():
            m.context = (*m.context, k)
            going = trip()
        if isinstance(going, Var):
            break
        if not going:
            return
    raise refusal


@handles(STATEMENTS, gast.While)
def _while(m: Machine, node: Any) -> None:
    def test() -> Any:
        statements.enter(m, node)
        return operators.condition(m, node.test)

    def trip(_: Any = None) -> Any:
        return branch(m, _trip(m, lambda: statements.run(m, node.body)), test, lambda: False)

    going = test()
    for may_peel in (True, False):
        mark = m.mark()
        try:
            if isinstance(going, Var) or going:
                repeat(m, [going], None, trip, may_peel)
            break
        except NotTyped as refusal:
            if isinstance(going, Var) or m.has_a_better_layout(refusal):
                raise
            m.undo(mark)
            _written_out(m, trip, refusal)
            break
        except ChangesKind:
            iteration.expect_a_trip(m, going)
            going = trip()
        except Raises as raised:
            unless_entered(m, going, raised)
            break
    _after_loop(m, node)
