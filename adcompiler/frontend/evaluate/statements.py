"""Statements. `break`, `continue` and `return` set a variable that guards what follows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gast
import numpy as np

from adcompiler.frontend.evaluate import attributes, iteration, operators, subscripts
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import ChangesKind, branch, repeat
from adcompiler.frontend.state.machine import STATEMENTS, Machine, Raises, handles
from adcompiler.frontend.state.scopes import (
    BREAKING,
    CONTINUING,
    LEAVING,
    RETURNED,
    RETURNING,
    RUNNING,
)
from adcompiler.frontend.state.values import Missing, Partial, Value, is_constant, is_dict, is_list
from adcompiler.ir.nodes import Statement, Var
from adcompiler.runtime.errors import Location

LONGEST_QUOTE = 160
EXITS = gast.Return, gast.Break, gast.Continue


def run(m: Machine, statements: Sequence[Any]) -> None:
    for k, node in enumerate(statements):
        enter(m, node)
        if isinstance(node, gast.If) and (_exits(node.body) or _exits(node.orelse)):
            # What follows belongs to the other side, where types need not be merged yet.
            rest = statements[k + 1 :]
            sides = [side if _exits(side) else [*side, *rest] for side in (node.body, node.orelse)]
            _choose(m, node.test, *sides)
            return
        m.execute(node)
        if (leaving := scopes.state(m, LEAVING)) is not RUNNING:
            if isinstance(leaving, Var):
                _while_running(m, functools.partial(run, m, statements[k + 1 :]))
            return


def enter(m: Machine, node: Any) -> None:
    m.step()
    if not m.scope.is_library:
        m.node = node
        m.b.source = Statement(Location(m.file, node.lineno, caller=m.caller), _quote(m, node))


def _quote(m: Machine, node: Any) -> str:
    last = node.lineno if hasattr(node, "body") and isinstance(node, gast.stmt) else node.end_lineno
    lines = [line.encode() for line in m.scope.source.lines[node.lineno - 1 : last]]
    if last == node.end_lineno:
        lines[-1] = lines[-1][: node.end_col_offset]
    lines[0] = lines[0][node.col_offset :]
    text = " ".join(line.decode(errors="replace").strip() for line in lines)
    return text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + " ..."


def _exits(statements: Sequence[Any]) -> bool:
    return bool(statements) and isinstance(statements[-1], EXITS)


def _while_running(m: Machine, rest: Callable[[], None]) -> None:
    def go_on() -> None:
        scopes.set_state(m, LEAVING, RUNNING)
        rest()

    branch(m, m.b.map(operator.eq, scopes.state(m, LEAVING), RUNNING), go_on, lambda: None)


def _choose(m: Machine, test: Any, then: Sequence[Any], otherwise: Sequence[Any]) -> None:
    condition = operators.condition(m, test)
    branch(m, condition, lambda: run(m, then), lambda: run(m, otherwise))


def assign(m: Machine, target: Any, value: Value) -> None:
    if isinstance(target, gast.Name):
        scopes.store(m, target.id, value)
    elif isinstance(target, gast.Attribute):
        attributes.store(m, m.use(target.value), scopes.mangled(m, target.attr), value)
    elif isinstance(target, gast.Subscript):
        subscripts.store(m, m.use(target.value), m.evaluate(target.slice), value)
    else:
        stars = [k for k, part in enumerate(target.elts) if isinstance(part, gast.Starred)]
        items = iteration.unpacked(m, value, None if stars else len(target.elts))
        for star in stars:
            end = len(items) - (len(target.elts) - star - 1)
            m.check(end >= star, ValueError, "not enough values to unpack")
            items[star:end] = [m.new_list(items[star:end])]
        for part, item in zip(target.elts, items, strict=True):
            assign(m, part.value if isinstance(part, gast.Starred) else part, item)


@handles(STATEMENTS, gast.Assign)
def _assign(m: Machine, node: Any) -> None:
    value = m.evaluate(node.value)
    for target in node.targets:
        assign(m, target, value)


@handles(STATEMENTS, gast.AnnAssign)
def _annotated(m: Machine, node: Any) -> None:
    if node.value is not None:
        assign(m, node.target, m.evaluate(node.value))


@handles(STATEMENTS, gast.AugAssign)
def _augmented(m: Machine, node: Any) -> None:
    target, symbol = node.target, type(node.op)
    if isinstance(target, gast.Name):
        old = m.definite(scopes.load(m, target.id))
        scopes.store(m, target.id, operators.in_place(m, symbol, old, m.use(node.value)))
    elif isinstance(target, gast.Attribute):
        owner, name = m.use(target.value), scopes.mangled(m, target.attr)
        old = m.definite(attributes.load(m, owner, name))
        attributes.store(m, owner, name, operators.in_place(m, symbol, old, m.use(node.value)))
    else:
        base, index = m.use(target.value), m.evaluate(target.slice)
        subscripts.update(m, base, index, symbol, lambda: m.use(node.value))


@handles(STATEMENTS, gast.Expr)
def _expression(m: Machine, node: Any) -> None:
    m.evaluate(node.value)


@handles(STATEMENTS, gast.Pass, gast.Nonlocal, gast.Global)
def _nothing(m: Machine, node: Any) -> None:
    """Declarations were seen when the function's names were listed."""


@handles(STATEMENTS, gast.Delete)
def _delete(m: Machine, node: Any) -> None:
    for target in node.targets:
        if isinstance(target, gast.Subscript):
            owner, index = m.use(target.value), m.use(target.slice)
            if not (is_list(owner) or is_dict(owner)) or isinstance(index, slice):
                m.refuse("`del` of a slice, or of an item of this kind of value")
            operators.call(m, attributes.load(m, owner, "pop"), index)
            continue
        if not isinstance(target, gast.Name):
            m.refuse("`del` of an attribute, or of a group")
        scopes.load(m, target.id)
        scopes.store(m, target.id, Missing.UNBOUND)


@handles(STATEMENTS, gast.Import, gast.ImportFrom)
def _import(m: Machine, node: Any) -> None:
    for alias in node.names:
        is_from = isinstance(node, gast.ImportFrom)
        module = (node.module or "") if is_from else alias.name
        if (
            module.partition(".")[0] not in ("math", "cmath", "numpy", "scipy")
            or is_from
            and node.level
        ):
            m.refuse("an import inside a function")
        value = __import__(module, fromlist=[alias.name] if is_from or alias.asname else [])
        value = attributes.load(m, value, alias.name) if is_from else value
        scopes.store(m, alias.asname or alias.name.partition(".")[0], value)


@handles(STATEMENTS, gast.FunctionDef)
def _define(m: Machine, node: Any) -> None:
    decorators = [m.use(decorator) for decorator in node.decorator_list]
    function: Value = scopes.closure(m, node)
    for decorator in reversed(decorators):
        function = operators.call(m, decorator, function)
    scopes.store(m, node.name, function)


@handles(STATEMENTS, gast.Return)
def _return(m: Machine, node: Any) -> None:
    scopes.set_state(m, RETURNED, node.value and m.evaluate(node.value))
    scopes.set_state(m, LEAVING, RETURNING)


@handles(STATEMENTS, gast.Break, gast.Continue)
def _leave(m: Machine, node: Any) -> None:
    scopes.set_state(m, LEAVING, BREAKING if isinstance(node, gast.Break) else CONTINUING)


@handles(STATEMENTS, gast.Raise)
def _raise(m: Machine, node: Any) -> None:
    """Only the class matters: when a check fails, the dynamic path raises the real exception."""
    raised = node.exc and m.evaluate(node.exc.func if isinstance(node.exc, gast.Call) else node.exc)
    is_class = isinstance(raised, type) and issubclass(raised, BaseException)
    m.fail(raised if is_class else RuntimeError, m.b.source.text if m.b.source else "")


@handles(STATEMENTS, gast.Assert)
def _assert(m: Machine, node: Any) -> None:
    if __debug__:
        text = m.b.source.text if m.b.source else ""
        m.check(operators.condition(m, node.test), AssertionError, text)


@handles(STATEMENTS, gast.If)
def _if(m: Machine, node: Any) -> None:
    _choose(m, node.test, node.body, node.orelse)


@handles(STATEMENTS, gast.Try)
def _try(m: Machine, node: Any) -> None:
    """No handler is compiled: any exception sends the whole call down the dynamic path."""
    named = (n for h in node.handlers if h.type for n in gast.walk(h.type))
    words = [getattr(n, "id", getattr(n, "attr", "")) for n in named]
    if any(word.endswith(("FloatingPointError", "Warning")) for word in words):
        m.refuse("a handler for NumPy's warnings, which compiled code does not give")
    run(m, node.body)
    _while_running(m, lambda: run(m, node.orelse))
    if node.finalbody:
        if scopes.may_leave(node.finalbody, EXITS):
            m.refuse("a `finally` that returns or leaves a loop")
        leaving = scopes.state(m, LEAVING)
        scopes.set_state(m, LEAVING, RUNNING)
        run(m, node.finalbody)
        scopes.set_state(m, LEAVING, leaving)


@handles(STATEMENTS, gast.With)
def _with(m: Machine, node: Any) -> None:
    for item in node.items:
        manager = m.use(item.context_expr)
        quiet = isinstance(manager, Partial) and manager.function is np.errstate
        if (
            not quiet
            or item.optional_vars
            or not set(manager.kwargs.values()) <= {"ignore", "warn"}
        ):
            m.refuse("a `with` other than one that silences NumPy's warnings")
    run(m, node.body)


@handles(STATEMENTS, gast.Match)
def _match(m: Machine, node: Any) -> None:
    subject = m.evaluate(node.subject)

    def try_from(k: int) -> None:
        if k == len(node.cases):
            return
        case = node.cases[k]
        holds = _matches(m, case.pattern, subject)
        if case.guard:
            holds = branch(m, holds, lambda: operators.condition(m, case.guard), lambda: False)
        branch(m, holds, lambda: run(m, case.body), lambda: try_from(k + 1))

    try_from(0)


def _matches(m: Machine, pattern: Any, subject: Value) -> Any:
    if isinstance(pattern, gast.MatchValue):
        return operators.truth(m, operators.compare(m, gast.Eq, subject, m.use(pattern.value)))
    if isinstance(pattern, gast.MatchSingleton):
        return operators.compare(m, gast.Is, subject, pattern.value)
    if isinstance(pattern, gast.MatchAs) and pattern.pattern is None:
        if pattern.name:
            scopes.store(m, pattern.name, subject)
        return True
    if isinstance(pattern, gast.MatchOr) and not any(scopes.bound_by(pattern)):
        tests = [_matches(m, part, subject) for part in pattern.patterns]
        if is_constant(tuple(tests)):
            return any(tests)
        return functools.reduce(functools.partial(m.b.map, operator.or_), tests)
    if (
        isinstance(pattern, gast.MatchSequence)
        and (isinstance(subject, tuple) or is_list(subject))
        and not any(isinstance(part, gast.MatchStar) for part in pattern.patterns)
    ):
        return _matches_each(m, pattern.patterns, iteration.unpacked(m, subject))
    return m.refuse("a `case` other than values, alternatives, sequences and names")


def _matches_each(m: Machine, patterns: list[Any], items: list[Value]) -> Any:
    """Names are bound only once the whole pattern has matched."""
    if len(items) != len(patterns):
        return False
    holds, captures = True, []
    for pattern, item in zip(patterns, items, strict=True):
        if isinstance(pattern, gast.MatchAs) and pattern.pattern is None:
            captures.append((pattern, item))
        elif any(scopes.bound_by(pattern)):
            m.refuse("a name inside a nested pattern")
        else:
            holds = branch(m, holds, functools.partial(_matches, m, pattern, item), lambda: False)
    branch(m, holds, lambda: all(_matches(m, *pair) for pair in captures), lambda: False)
    return holds


def _trip(m: Machine, body: Callable[[], None]) -> Any:
    """Run a loop's body once, and say whether the loop goes on."""
    scopes.set_state(m, LEAVING, RUNNING)
    body()
    return m.b.map(operator.lt, scopes.state(m, LEAVING), BREAKING)


def _after_loop(m: Machine, node: Any) -> None:
    leaving = scopes.state(m, LEAVING)
    finished = m.b.map(operator.lt, leaving, BREAKING)
    if scopes.may_leave(node.body, gast.Return):
        returned = m.b.map(operator.eq, leaving, RETURNING)
        scopes.set_state(m, LEAVING, m.b.map(operator.mul, returned, RETURNING))
    else:
        scopes.set_state(m, LEAVING, RUNNING)

    def otherwise() -> None:
        scopes.set_state(m, LEAVING, RUNNING)
        run(m, node.orelse)

    if node.orelse:
        branch(m, finished, otherwise, lambda: None)


@handles(STATEMENTS, gast.For)
def _for(m: Machine, node: Any) -> None:
    stops = scopes.may_leave(node.body, (gast.Break, gast.Return))

    def body(item: Value) -> Any:
        assign(m, node.target, item)
        going = _trip(m, lambda: run(m, node.body))
        if not stops:
            scopes.set_state(m, LEAVING, RUNNING)
        return going if stops else True

    iteration.each(m, m.use(node.iter), body, stops)
    _after_loop(m, node)


@handles(STATEMENTS, gast.While)
def _while(m: Machine, node: Any) -> None:
    def test() -> Any:
        enter(m, node)
        return operators.condition(m, node.test)

    def trip(_: Any = None) -> Any:
        return branch(m, _trip(m, lambda: run(m, node.body)), test, lambda: False)

    going = test()
    for may_peel in (True, False):
        try:
            if isinstance(going, Var) or going:
                repeat(m, [going], None, trip, may_peel)
            break
        except ChangesKind:
            iteration.expect_a_trip(m, going)
            going = trip()
        except Raises as raised:
            m.check(m.b.map(operator.not_, going), raised.failure.error, raised.failure.message)
            break
    _after_loop(m, node)
