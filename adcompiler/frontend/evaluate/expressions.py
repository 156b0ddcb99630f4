"""Expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gast

from adcompiler.frontend.evaluate import (
    attributes,
    calls,
    containers,
    iteration,
    operators,
    statements,
    subscripts,
)
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import EXPRESSIONS, Machine, handles
from adcompiler.frontend.state.values import Poison, Stream, Value, is_constant, is_dict


@handles(EXPRESSIONS, gast.Constant)
def _constant(m: Machine, node: Any) -> Value:
    return node.value


@handles(EXPRESSIONS, gast.Name)
def _name(m: Machine, node: Any) -> Value:
    return scopes.load(m, node.id)


@handles(EXPRESSIONS, gast.NamedExpr)
def _walrus(m: Machine, node: Any) -> Value:
    scopes.store(m, node.target.id, value := m.evaluate(node.value))
    return value


@handles(EXPRESSIONS, gast.Attribute)
def _attribute(m: Machine, node: Any) -> Value:
    return attributes.load(m, m.use(node.value), scopes.mangled(m, node.attr))


@handles(EXPRESSIONS, gast.Subscript)
def _subscript(m: Machine, node: Any) -> Value:
    return subscripts.load(m, m.use(node.value), m.evaluate(node.slice))


@handles(EXPRESSIONS, gast.Slice)
def _slice(m: Machine, node: Any) -> Value:
    return slice(*(part and m.evaluate(part) for part in (node.lower, node.upper, node.step)))


@handles(EXPRESSIONS, gast.BinOp)
def _binary(m: Machine, node: Any) -> Value:
    chain = [node]  # a long sum nests to the left, deeper than Python lets us recurse
    while isinstance(chain[-1].left, gast.BinOp):
        chain.append(chain[-1].left)
    value = m.use(chain[-1].left)
    for link in reversed(chain):
        value = operators.binary(m, type(link.op), m.definite(value), m.use(link.right))
    return value


@handles(EXPRESSIONS, gast.UnaryOp)
def _unary(m: Machine, node: Any) -> Value:
    if isinstance(node.op, gast.Not):
        return operators.negation(m, operators.condition(m, node.operand))
    return operators.unary(m, type(node.op), m.use(node.operand))


@handles(EXPRESSIONS, gast.BoolOp)
def _either(m: Machine, node: Any) -> Value:
    def from_operand(k: int) -> Value:
        value = m.evaluate(node.values[k])
        if k == len(node.values) - 1:
            return value
        sides = [lambda: from_operand(k + 1), lambda: value]
        if isinstance(node.op, gast.Or):
            sides = [lambda: m.definite(value), sides[0]]
        return branch(m, operators.truth(m, value), *sides)

    return from_operand(0)


@handles(EXPRESSIONS, gast.Compare)
def _compare(m: Machine, node: Any) -> Value:
    def from_link(k: int, left: Value) -> Value:
        operand = node.comparators[k]
        is_listing = isinstance(operand, gast.Set) and isinstance(node.ops[k], gast.In | gast.NotIn)
        right = _tuple(m, operand) if is_listing else m.evaluate(operand)
        holds = operators.compare(m, type(node.ops[k]), left, right)
        if k == len(node.ops) - 1:
            return holds
        return branch(m, operators.truth(m, holds), lambda: from_link(k + 1, right), lambda: holds)

    return from_link(0, m.evaluate(node.left))


@handles(EXPRESSIONS, gast.IfExp)
def _conditional(m: Machine, node: Any) -> Value:
    condition = operators.condition(m, node.test)
    return branch(m, condition, lambda: m.evaluate(node.body), lambda: m.evaluate(node.orelse))


@handles(EXPRESSIONS, gast.Lambda)
def _lambda(m: Machine, node: Any) -> Value:
    return scopes.closure(m, node)


@handles(EXPRESSIONS, gast.JoinedStr)
def _formatted(m: Machine, node: Any) -> Value:
    parts = []
    for part in node.values:
        value = m.evaluate(part if isinstance(part, gast.Constant) else part.value)
        plain = isinstance(part, gast.Constant) or (part.conversion, part.format_spec) == (-1, None)
        if not is_constant(value):
            m.prefer_constant(value)
        parts.append(format(value) if plain and is_constant(value) else None)
    return Poison("text made at run time") if None in parts else "".join(parts)  # type: ignore[arg-type]


def _elements(m: Machine, nodes: list[Any]) -> list[Value]:
    items = []
    for node in nodes:
        starred = isinstance(node, gast.Starred)
        items += iteration.unpacked(m, m.evaluate(node.value)) if starred else [m.evaluate(node)]
    return items


def _entries(m: Machine, mapping: Value) -> dict[Any, Value]:
    if not is_dict(mapping):
        m.refuse("`**` of something other than a dict")
    return containers.entries(m, mapping)


@handles(EXPRESSIONS, gast.Tuple)
def _tuple(m: Machine, node: Any) -> Value:
    return tuple(_elements(m, node.elts))


@handles(EXPRESSIONS, gast.List)
def _list(m: Machine, node: Any) -> Value:
    return m.new_list(_elements(m, node.elts))


@handles(EXPRESSIONS, gast.Dict)
def _dict(m: Machine, node: Any) -> Value:
    entries = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            entries.update(_entries(m, m.use(value)))
        else:
            key = containers.key(m, m.evaluate(key))
            entries[key] = m.evaluate(value)
    return containers.new_dict(m, entries)


@handles(EXPRESSIONS, gast.Call)
def _call(m: Machine, node: Any) -> Value:
    function, args = m.use(node.func), _elements(m, node.args)
    kwargs: dict[str, Value] = {}
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        given = {keyword.arg: value} if keyword.arg else _entries(m, m.definite(value))
        m.check(kwargs.keys().isdisjoint(given), TypeError, "a keyword is given twice")
        kwargs.update(given)
    return calls.call(m, function, args, kwargs)


def _comprehension(m: Machine, node: Any, produce: Callable[[], Value]) -> Stream:
    """The items of a comprehension, made as they are asked for."""
    outermost = m.use(node.generators[0].iter)
    if not hasattr(node, "names"):
        node.names = frozenset(n for g in node.generators for n in scopes.bound_by(g.target))
    home = m.place()

    def run(take: Callable[[Value], None]) -> None:
        consumer = m.place()

        def clause(k: int) -> None:
            if k == len(node.generators):
                value = produce()
                with m.restoring():
                    m.go_to((*consumer[:4], m.context, consumer[5]))
                    take(value)
                return
            generator = node.generators[k]

            def passing(tests: list[Any]) -> None:
                if not tests:
                    return clause(k + 1)
                holds = operators.condition(m, tests[0])
                return branch(m, holds, lambda: passing(tests[1:]), lambda: None)

            def body(item: Value) -> bool:
                statements.assign(m, generator.target, item)
                passing(generator.ifs)
                return True

            with m.restoring():
                m.context = (*m.context, id(generator))
                iteration.each(m, m.use(generator.iter) if k else outermost, body, eager=True)

        with m.restoring():
            m.go_to(home)
            m.scope = replace(m.scope, frame=m.new(object, {}), names=node.names, parent=m.scope)
            clause(0)

    return Stream(run)


@handles(EXPRESSIONS, gast.GeneratorExp)
def _generator(m: Machine, node: Any) -> Value:
    return iteration.once(m, _comprehension(m, node, lambda: m.evaluate(node.elt)))


@handles(EXPRESSIONS, gast.ListComp)
def _list_comprehension(m: Machine, node: Any) -> Value:
    return containers.to_list(m, _comprehension(m, node, lambda: m.evaluate(node.elt)))


@handles(EXPRESSIONS, gast.DictComp)
def _dict_comprehension(m: Machine, node: Any) -> Value:
    pairs = _comprehension(m, node, lambda: (m.evaluate(node.key), m.evaluate(node.value)))
    return containers.to_dict(m, pairs)


@handles(EXPRESSIONS, gast.Yield)
def _yield(m: Machine, node: Any) -> Value:
    assert m.scope.on_yield is not None
    m.scope.on_yield(node.value and m.evaluate(node.value))


@handles(EXPRESSIONS, gast.YieldFrom)
def _yield_from(m: Machine, node: Any) -> Value:
    on_yield = m.scope.on_yield
    assert on_yield is not None

    def pass_on(item: Value) -> bool:
        on_yield(item)
        return True

    iteration.each(m, m.use(node.value), pass_on)
    return Poison("the result of `yield from`")
