"""Calls in typed code to `stop_gradient`, and to functions with a rule of the user's own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from adcompiler.analysis.aliases import Aliases, is_memory, is_view, written_in
from adcompiler.frontend.evaluate import arrays, calls, iteration
from adcompiler.frontend.evaluate.structures import (
    is_float,
    mapped,
    own_copy,
    require_shape,
)
from adcompiler.frontend.state.control import speculate
from adcompiler.frontend.state.machine import AlwaysRaises, Machine
from adcompiler.frontend.state.values import (
    Builtin,
    Ref,
    Value,
    is_array,
    is_constant,
    is_list,
    is_numeric,
    is_scalar,
)
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Var,
    free,
    like,
    type_of,
    variables,
)
from adcompiler.ir.types import FLOAT
from adcompiler.rules import registry
from adcompiler.rules.elementwise import constant


def stopped(m: Machine, x: Value) -> Value:
    def stop(leaf: Value, keys: Any) -> Value:
        if is_constant(leaf):
            return leaf
        if not isinstance(leaf, Var):
            m.refuse("`stop_gradient` of a function or an iterator")
        result = m.b.map(constant, leaf)
        if is_array(leaf):
            arrays.assume_unwritten(m, leaf, result := arrays.as_array(m, result))
        return result

    if isinstance(result := mapped(m, x, stop), Ref):
        result.frozen = True
    return result


def _with_rule(
    m: Machine, args: tuple[Value, ...], run: Callable[..., tuple[Value, Value]]
) -> Value:
    """`run(*constants)` gives the result and its pullback, which becomes a block of the IR."""
    if not all(is_numeric(x) or is_constant(x) for x in args) or any(
        type_of(x).dtype.kind == "c" for x in args if is_numeric(x)
    ):
        m.refuse("a rule for a function of containers or complex numbers")
    places = [k for k, x in enumerate(args) if isinstance(x, Var) and is_float(x)]
    inputs = [own_copy(m, args[k]) for k in places]
    stopped = [
        own_copy(m, m.b.map(constant, x)) if isinstance(x, Var) and is_float(x) else x for x in args
    ]
    arrays.assume_unwritten(m, *filter(is_array, stopped))
    born, steps, stores = next(m.clock), len(m.b.block.ops), len(m.journal)
    value, pullback = run(*stopped)
    if _fills_an_array(Block([], m.b.block.ops[steps:], []), stopped) or any(
        ref.age < born and _has_floats(ref.fields.get(key)) for ref, key, _ in m.journal[stores:]
    ):
        m.refuse("a function with a rule that stores floats where its caller can read them")
    if not all(map(is_float, parts := value if isinstance(value, tuple) else (m.definite(value),))):
        m.refuse("a rule for a function whose result is not floats")
    plain = [m.b.map(constant, y) for y in parts]
    m.b.effect("unvaried", variables(parts))
    outputs = [
        own_copy(m, arrays.as_array(m, y) if is_array(part) else y)
        for y, part in zip(plain, parts, strict=True)
    ]
    results = [like(y, "") for y in outputs if is_scalar(y)]
    seeds = [like(y, "d_") for y in outputs]
    shadows = [like(x, "d_") for x in inputs if is_memory(x)]
    yields: list[Atom] = []

    def adjoint() -> None:
        given = calls.call(m, pullback, [tuple(seeds) if isinstance(value, tuple) else seeds[0]])
        is_several = isinstance(given, tuple) or len(args) > 1
        if is_several and not (isinstance(given := m.definite(given), tuple) or is_list(given)):
            raise AlwaysRaises("a rule that returns no tuple for its arguments", m.where)
        entries = iteration.unpacked(m, given, len(args)) if is_several else [given]
        rest = iter(shadows)
        for k, x in zip(places, inputs, strict=True):
            d = None if entries[k] is None else arrays.operand(m, entries[k])
            target = x if is_scalar(x) else next(rest)  # a rule may not read `x`, which is varied
            if d is not None:
                require_shape(m, d, target)
            if is_scalar(x):
                yields.append(0.0 if d is None else m.b.cast(arrays.only_entry(m, d), FLOAT))
            elif d is not None:
                m.b.store(target, [], d, "accumulate")

    arm = speculate(m, adjoint, next(m.clock))
    if len(arm.values) > 1:
        m.refuse("a rule that changes objects")
    params = [*filter(is_scalar, seeds), *filter(is_memory, seeds), *shadows]
    m.b.structure(
        "rule", [*inputs, *outputs], results, [Block(params, arm.block.ops, yields)], len(inputs)
    )
    fresh = iter(results)
    final = [next(fresh) if is_scalar(y) else m.b.copy(y) for y in outputs]
    for part, result in zip(parts, final, strict=True):
        # The plain call hands back the argument itself, or a view of it, where we have a copy.
        shared = [x for x, own in zip(args, stopped, strict=True) if _may_be_part_of(m, part, own)]
        shared += [
            y
            for y, other in zip(final, parts, strict=True)
            if y is not result and _may_be_part_of(m, part, _root(m, other))
        ]
        arrays.assume_unwritten(m, *shared, *[result] * bool(shared))
    return tuple(final) if isinstance(value, tuple) else final[0]


def _fills_an_array(body: Block, arguments: list[Value]) -> bool:
    """Whether it writes to floats that it has neither made nor been handed."""
    if not written_in(body):
        return False
    outer = list(filter(is_memory, free(body)))
    written = Aliases(Block(outer, body.ops, [])).writes
    others = set(outer) - {x for x in arguments if isinstance(x, Var)}
    return any(x in written and (not is_array(x) or is_float(x)) for x in others)


def _has_floats(value: Value) -> bool:
    if isinstance(value, tuple):
        return any(map(_has_floats, value))
    return isinstance(value, Var) and is_float(value)


def _root(m: Machine, array: Value) -> Value:
    while is_array(array) and (op := m.b.definitions.get(array)) and is_view(op):
        array = op.args[0]
    return array


def _may_be_part_of(m: Machine, result: Value, array: Value) -> bool:
    if not is_array(result) or not is_array(array):
        return False
    while result is not array and (op := m.b.definitions.get(result)) and is_view(op):
        result = op.args[0]
    return result is array or op is None or bool(op.blocks)


def custom(fn: Any, m: Machine, *args: Value) -> Value:
    body = m.inputs.attribute_of(fn, "forward_and_rule")
    return _with_rule(
        m, args, lambda *given: tuple(iteration.unpacked(m, calls.call(m, body, given), 2))
    )  # type: ignore[arg-type, return-value]


def _registered(fn: Any, rule: registry.Primitive, m: Machine, *args: Value) -> Value:
    if rule.pullback is None:
        m.refuse("a function with only a forward rule of your own")
    pullback = m.inputs.attribute_of(rule, "pullback")

    def run(*given: Value) -> tuple[Value, Value]:
        y = calls.call_declared(m, fn, given, {}, ruled=True)
        return y, Builtin(lambda m, d: calls.call(m, pullback, [d, y, *given]))

    return _with_rule(m, args, run)


def with_a_rule(fn: Any) -> Builtin | None:
    if isinstance(rule := registry.rule_of(fn), registry.Primitive) and rule.from_user:
        return Builtin(functools.partial(_registered, fn, rule))
    return None
