"""Statements. `break`, `continue` and `return` set a variable that guards what follows."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import operator
import sys
import tokenize
from collections.abc import Callable, Sequence
from typing import Any

import gast

from adcompiler.frontend.evaluate import attributes, iteration, operators, subscripts
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import STATEMENTS, Machine, handles
from adcompiler.frontend.state.scopes import (
    BREAKING,
    CONTINUING,
    LEAVING,
    RETURNED,
    RETURNING,
    RUNNING,
)
from adcompiler.frontend.state.values import (
    Missing,
    Value,
    is_dict,
    is_list,
)
from adcompiler.ir.nodes import Statement, Var
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ADError, Location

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
                while_running(m, functools.partial(run, m, statements[k + 1 :]))
            return


def enter(m: Machine, node: Any) -> None:
    m.step()
    if not m.scope.is_library:
        m.node = node
        where, call = (
            Location(m.file, node.lineno, caller=m.caller),
            m.b.source.call if m.b.source else None,
        )
        m.b.source = Statement(where, _quote(m, node), call=call)


def _quote(m: Machine, node: Any) -> str:
    last = node.lineno if hasattr(node, "body") and isinstance(node, gast.stmt) else node.end_lineno
    lines = [line.encode() for line in m.scope.source.lines[node.lineno - 1 : last]]
    if last == node.end_lineno:
        lines[-1] = lines[-1][: node.end_col_offset]
    lines[0] = lines[0][node.col_offset :]
    rows = [line.decode(errors="replace") for line in lines]
    text = " ".join(filter(None, map(str.strip, _without_comments(rows))))
    return text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + " ..."


def _without_comments(rows: list[str]) -> list[str]:
    if any("#" in row for row in rows):
        reader = (row.rstrip("\r\n") + "\n" for row in rows).__next__
        with contextlib.suppress(tokenize.TokenError, SyntaxError):  # the first line of a header
            for token in tokenize.generate_tokens(reader):
                if token.type == tokenize.COMMENT:
                    rows[token.start[0] - 1] = rows[token.start[0] - 1][: token.start[1]]
    return rows


def _exits(statements: Sequence[Any]) -> bool:
    return bool(statements) and isinstance(statements[-1], EXITS)


def while_running(m: Machine, rest: Callable[[], None]) -> None:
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
        base, index = m.operand(target.value), m.evaluate(target.slice)
        subscripts.write(m, base, index, lambda a, k: subscripts.store(m, a, k, value))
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
        old = m.present(scopes.load(m, target.id))
        scopes.store(m, target.id, operators.in_place(m, symbol, old, m.operand(node.value)))
    elif isinstance(target, gast.Attribute):
        owner, name = m.use(target.value), scopes.mangled(m, target.attr)
        old = m.present(attributes.load(m, owner, name))
        attributes.store(m, owner, name, operators.in_place(m, symbol, old, m.operand(node.value)))
    else:
        base, index = m.operand(target.value), m.evaluate(target.slice)
        operand = functools.partial(m.operand, node.value)
        subscripts.write(m, base, index, lambda a, k: subscripts.update(m, a, k, symbol, operand))


@handles(STATEMENTS, gast.Expr)
def _expression(m: Machine, node: Any) -> None:
    m.discarded = node.value
    node.value.is_statement = True
    m.evaluate(node.value)


@handles(STATEMENTS, gast.Pass, gast.Nonlocal, gast.Global)
def _nothing(m: Machine, node: Any) -> None:
    """Declarations were seen when the function's names were listed."""


@handles(STATEMENTS, gast.Delete)
def _delete(m: Machine, node: Any) -> None:
    for target in node.targets:
        if isinstance(target, gast.Subscript):
            owner, index = m.use(target.value), m.use(target.slice)
            is_keyed = getattr(getattr(owner, "cls", None), "original", None) is dict
            if not (is_list(owner) or is_dict(owner) or is_keyed) or isinstance(index, slice):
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
        if is_from and node.level:
            module = importlib.util.resolve_name(
                "." * node.level + module, m.globals["__package__"]
            )
        if module not in sys.modules and not trees.is_foreign(module):
            m.refuse("the first import of a module, which runs its code")
        try:
            value = __import__(module, fromlist=[alias.name] if is_from or alias.asname else [])
        except ImportError:
            m.refuse("an import that fails")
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


def return_unless(m: Machine, node: Any, going: Any) -> None:
    """A generator ends at a `yield` whose item was the last one wanted."""
    if not getattr(node, "is_statement", False) or _has_a_last_word(m):
        m.refuse("a generator that is left at a `yield` inside an expression or a `try`")
    scopes.set_state(m, LEAVING, m.b.product(m.b.map(operator.not_, going), RETURNING))


def _has_a_last_word(m: Machine) -> bool:
    """Python runs a `finally` only when it drops the generator, which may be much later."""
    return any(isinstance(n, gast.Try | gast.With) for n in gast.walk(m.scope.source.tree))


def returns(m: Machine, body: Sequence[Any]) -> bool:
    return scopes.may_leave(body, gast.Return) or m.scope.may_stop and scopes.yields(body)


@handles(STATEMENTS, gast.Break, gast.Continue)
def _leave(m: Machine, node: Any) -> None:
    scopes.set_state(m, LEAVING, BREAKING if isinstance(node, gast.Break) else CONTINUING)


@handles(STATEMENTS, gast.Raise)
def _raise(m: Machine, node: Any) -> None:
    """Only the class matters: when a check fails, the dynamic path raises the real exception."""
    raised = node.exc and m.evaluate(node.exc.func if isinstance(node.exc, gast.Call) else node.exc)
    is_class = isinstance(raised, type) and issubclass(raised, BaseException)
    if is_class and m.scope.is_library and issubclass(raised, ADError):
        raised = NotImplementedError  # a definition gives up, and the dynamic path says why
    is_plain = is_class and type(raised.__init__) is type(Exception.__init__)
    calls = (
        (part for part in gast.walk(node.exc) if isinstance(part, gast.Call)) if is_plain else ()
    )
    is_certain = is_plain and all(call is node.exc for call in calls) and not m.scope.is_library
    m.fail(raised if is_class else RuntimeError, m.b.source.text if m.b.source else "", is_certain)


@handles(STATEMENTS, gast.Assert)
def _assert(m: Machine, node: Any) -> None:
    if __debug__:
        text = m.b.source.text if m.b.source else ""
        m.check(operators.condition(m, node.test), AssertionError, text)


@handles(STATEMENTS, gast.If)
def _if(m: Machine, node: Any) -> None:
    _choose(m, node.test, node.body, node.orelse)
