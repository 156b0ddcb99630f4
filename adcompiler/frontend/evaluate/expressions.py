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
    identity,
    iteration,
    operators,
    statements,
    subscripts,
)
from adcompiler.frontend.inlined import sequences
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.python import operations, quiet
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import EXPRESSIONS, Machine, handles
from adcompiler.frontend.state.values import (
    Missing,
    Poison,
    Rows,
    Stream,
    Value,
    is_constant,
    is_dict,
    is_record,
)
from adcompiler.ir.nodes import NotTyped


def _or_whole(model: Callable[[Machine, Any], Value]) -> Callable[[Machine, Any], Value]:
    """Such an expression may read only constants, and then Python can work out all of it."""

    def evaluate(m: Machine, node: Any) -> Value:
        if m.scope.is_library:
            return model(m, node)
        mark, detours = m.mark(), len(m.detours)
        try:
            value = model(m, node)
        except NotTyped:
            m.undo(mark)
            if (value := quiet.expression(m, node)) is Missing.UNBOUND:
                raise
        if len(m.detours) == detours:
            return value
        return operations.at_once_or_again(m, mark, value, lambda: quiet.expression(m, node))

    return evaluate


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
    return attributes.load(m, m.operand(node.value), scopes.mangled(m, node.attr))


@handles(EXPRESSIONS, gast.Subscript)
def _subscript(m: Machine, node: Any) -> Value:
    return subscripts.read(m, m.operand(node.value), m.evaluate(node.slice))


@handles(EXPRESSIONS, gast.Slice)
def _slice(m: Machine, node: Any) -> Value:
    return slice(*(part and m.evaluate(part) for part in (node.lower, node.upper, node.step)))


@handles(EXPRESSIONS, gast.BinOp)
def _binary(m: Machine, node: Any) -> Value:
    chain = [node]  # a long sum nests to the left, deeper than Python lets us recurse
    while isinstance(chain[-1].left, gast.BinOp):
        chain.append(chain[-1].left)
    value = m.operand(chain[-1].left)
    for link in reversed(chain):
        value = operators.of_two(m, type(link.op), m.present(value), m.operand(link.right))
    return value


@handles(EXPRESSIONS, gast.UnaryOp)
def _unary(m: Machine, node: Any) -> Value:
    if isinstance(node.op, gast.Not):
        return operators.negation(m, operators.condition(m, node.operand))
    return operators.of_one(m, type(node.op), m.operand(node.operand))


@handles(EXPRESSIONS, gast.BoolOp)
def _either(m: Machine, node: Any) -> Value:
    def from_operand(k: int) -> Value:
        value = m.evaluate(node.values[k])
        if k == len(node.values) - 1:
            return value
        sides = [lambda: from_operand(k + 1), lambda: value]
        if isinstance(node.op, gast.Or):
            sides = [lambda: m.present(value), sides[0]]
        return branch(m, operators.truth(m, value), *sides)

    return from_operand(0)


@handles(EXPRESSIONS, gast.Compare)
def _compare(m: Machine, node: Any) -> Value:
    def from_link(k: int, left: Value) -> Value:
        operand = node.comparators[k]
        is_listing = isinstance(operand, gast.Set) and isinstance(node.ops[k], gast.In | gast.NotIn)
        right = _tuple(m, operand) if is_listing else m.evaluate(operand)
        holds = operators.compared(m, type(node.ops[k]), left, right)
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
    template, values = _template(m, node)
    return calls.call(m, template.format, values)


def _template(m: Machine, node: Any) -> tuple[str, list[Value]]:
    """An f-string as a text and the arguments of its `format`."""
    template, values = "", []
    for part in node.values:
        if isinstance(part, gast.Constant):
            template += part.value.replace("{", "{{").replace("}", "}}")
            continue
        values.append(m.evaluate(part.value))
        spec, more = _template(m, part.format_spec) if part.format_spec else ("", [])
        conversion = "" if part.conversion == -1 else f"!{chr(part.conversion)}"
        template += "{" + conversion + ":" * bool(spec) + spec + "}"
        values += more
    return template, values


def _elements(m: Machine, nodes: list[Any]) -> list[Value]:
    items = []
    for node in nodes:
        starred = isinstance(node, gast.Starred)
        items += iteration.unpacked(m, m.evaluate(node.value)) if starred else [m.evaluate(node)]
    return items


def _entries(m: Machine, mapping: Value) -> dict[Any, Value]:
    if is_record(mapping) and issubclass(mapping.cls, Model):
        mapping = containers.to_dict(m, mapping)
    if not is_dict(mapping):
        m.refuse("`**` of something other than a dict")
    return containers.entries(m, mapping)


@handles(EXPRESSIONS, gast.Tuple)
def _tuple(m: Machine, node: Any) -> Value:
    made = tuple(_elements(m, node.elts))
    return made if is_constant(made) else identity.new_tuple(m, made)  # Python shares literals


@handles(EXPRESSIONS, gast.List)
def _list(m: Machine, node: Any) -> Value:
    return containers.new_list(m, _elements(m, node.elts), id(node))


@handles(EXPRESSIONS, gast.Set, gast.SetComp)
@_or_whole
def _set(m: Machine, node: Any) -> Value:
    if isinstance(node, gast.Set):
        return calls.call(m, set, [_tuple(m, node)])
    return calls.call(m, set, [_list_comprehension(m, node)])


@handles(EXPRESSIONS, gast.Dict)
@_or_whole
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
@_or_whole
def _call(m: Machine, node: Any) -> Value:
    function = m.operand(node.func)
    if (
        function is zip
        and len(node.args) == 1
        and isinstance(node.args[0], gast.Starred)
        and not node.keywords
    ):
        rows = containers.to_list(m, m.operand(node.args[0].value))
        if isinstance(m.read(rows), Rows):
            return calls.call(m, sequences.transposed, [rows])
        args = iteration.unpacked(m, rows)
    else:
        args = _elements(m, node.args)
    kwargs: dict[str, Value] = {}
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        given = {keyword.arg: value} if keyword.arg else _entries(m, m.definite(value))
        m.check(kwargs.keys().isdisjoint(given), TypeError, "a keyword is given twice")
        kwargs.update(given)
    return calls.call(m, function, args, kwargs)


def _comprehension(m: Machine, node: Any, produce: Callable[[], Value]) -> Stream:
    """The items of a comprehension, made as they are asked for."""
    outermost = m.operand(node.generators[0].iter)
    if not hasattr(node, "names"):
        node.names = frozenset(n for g in node.generators for n in scopes.bound_by(g.target))
    home = m.place()

    def run(take: Callable[[Value], Any], may_stop: bool) -> None:
        consumer = m.place()
        state = m.new(object, {"going": True})

        def clause(k: int) -> None:
            if k == len(node.generators):
                value = produce()
                with m.restoring():
                    m.go_to((*consumer[:4], m.context, consumer[5]))
                    going = take(value)
                if may_stop:
                    m.write(state, "going", going)
                return
            generator = node.generators[k]

            def passing(tests: list[Any]) -> None:
                if not tests:
                    return clause(k + 1)
                holds = operators.condition(m, tests[0])
                return branch(m, holds, lambda: passing(tests[1:]), lambda: None)

            def body(item: Value) -> Any:
                statements.assign(m, generator.target, item)
                passing(generator.ifs)
                return m.read(state, "going")

            with m.restoring():
                m.context = (*m.context, id(generator))
                iteration.each(
                    m, m.operand(generator.iter) if k else outermost, body, may_stop, eager=True
                )

        with m.restoring():
            m.go_to(home)
            m.scope = replace(m.scope, frame=m.new(object, {}), names=node.names, parent=m.scope)
            clause(0)

    return Stream(run)


@handles(EXPRESSIONS, gast.GeneratorExp)
def _generator(m: Machine, node: Any) -> Value:
    return iteration.once(m, _comprehension(m, node, lambda: m.evaluate(node.elt)))


@handles(EXPRESSIONS, gast.ListComp)
@_or_whole
def _list_comprehension(m: Machine, node: Any) -> Value:
    return containers.to_list(
        m, _comprehension(m, node, lambda: m.evaluate(node.elt)), site=id(node)
    )


@handles(EXPRESSIONS, gast.DictComp)
@_or_whole
def _dict_comprehension(m: Machine, node: Any) -> Value:
    pairs = _comprehension(m, node, lambda: (m.evaluate(node.key), m.evaluate(node.value)))
    return containers.to_dict(m, pairs)


@handles(EXPRESSIONS, gast.Yield)
def _yield(m: Machine, node: Any) -> Value:
    assert m.scope.on_yield is not None
    going = m.scope.on_yield(node.value and m.evaluate(node.value))
    if m.scope.may_stop:
        statements.return_unless(m, node, going)


@handles(EXPRESSIONS, gast.YieldFrom)
def _yield_from(m: Machine, node: Any) -> Value:
    on_yield = m.scope.on_yield
    assert on_yield is not None

    may_stop, state = m.scope.may_stop, m.new(object, {"going": True})

    def pass_on(item: Value) -> Any:
        going = on_yield(item)
        m.write(state, "going", going if may_stop else True)
        return m.read(state, "going")

    iteration.each(m, m.operand(node.value), pass_on, may_stop)
    if may_stop:
        statements.return_unless(m, node, m.read(state, "going"))
    return Poison("the result of `yield from`")
