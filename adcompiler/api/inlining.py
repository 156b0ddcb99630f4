"""Calls in typed code to a derivative, to `stop_gradient`, or to a function with a rule."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.assumptions import discharge
from adcompiler.api.derivative import Derivative
from adcompiler.api.rules import CustomGradient, stop_gradient
from adcompiler.driver.arguments import bind
from adcompiler.frontend.evaluate import arrays, calls, iteration
from adcompiler.frontend.state.control import speculate
from adcompiler.frontend.state.machine import HOOKS, Machine, intrinsic
from adcompiler.frontend.state.values import (
    Ref,
    Rows,
    Value,
    is_array,
    is_constant,
    is_list,
    is_numeric,
    is_record,
    is_scalar,
)
from adcompiler.frontend.trace import AlwaysRaises
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Var,
    cloned,
    free,
    like,
    renamed,
    type_of,
    variables,
    walk,
)
from adcompiler.ir.types import FLOAT, is_inexact, shape_of
from adcompiler.optimize.simplify import simplify
from adcompiler.rules import registry
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import ArgumentError
from adcompiler.transforms.forward import forward
from adcompiler.transforms.reverse import reverse


def mapped(m: Machine, value: Value, change: Callable[[Value], Value]) -> Value:
    """A copy of a structure, with `change` applied to each leaf."""
    value = m.definite(value)
    if isinstance(value, Rows):
        m.refuse("a list of unknown length as an argument of a derivative or rule")
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [mapped(m, part, change) for part in value])
    if isinstance(value, dict):
        return {key: mapped(m, part, change) for key, part in value.items()}
    if isinstance(value, Ref):
        return m.new(
            value.cls, {key: mapped(m, m.read(value, key), change) for key in value.fields}
        )
    return change(value)


def _is_float(value: Value) -> bool:
    return is_numeric(value) and is_inexact(type_of(value))


def _floats(m: Machine, value: Value) -> dict[tuple[Any, ...], Atom]:
    """The float leaves in the order of `mapped`, by the keys that lead to them."""
    found, seen = {}, set()

    def visit(value: Value, path: tuple[Any, ...]) -> None:
        value = m.definite(value)
        if isinstance(value, Rows):
            m.refuse("a list of unknown length as an argument of a derivative")
        if isinstance(value, tuple | dict):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                visit(part, (*path, key))
        elif isinstance(value, Ref):
            if value in seen:
                m.refuse("a container that the arguments of a derivative hold twice")
            seen.add(value)
            for key in value.fields:
                visit(m.read(value, key), (*path, key) if is_record(value) else path)
        elif _is_float(value):
            found[path] = value

    visit(value, ())
    return found


def _mirror(m: Machine, value: Value, parts: Any) -> Value:
    rest = iter(parts)
    return mapped(m, value, lambda leaf: next(rest) if _is_float(leaf) else None)


@intrinsic(stop_gradient)
def _stopped(m: Machine, x: Value) -> Value:
    def stop(leaf: Value) -> Value:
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


def _own_copy(m: Machine, leaf: Value) -> Value:
    """A new variable, so that a derivative by it is not confused with one by its source."""
    if is_array(leaf):
        return m.b.copy(leaf)
    return m.b.emit("cast", [leaf], type_of(leaf)) if _is_float(leaf) else leaf


def _derivative(d: Derivative, m: Machine, *args: Value, **kwargs: Value) -> Value:
    """The inner function is differentiated on its own, and the result spliced in."""
    if d.transform not in ("gradient", "value_and_gradient", "value_and_pushforward") or d.has_aux:
        m.refuse(f"`{d.transform}` inside a function that is compiled")
    if any(fn is d for fn, _ in m.calls):
        raise AlwaysRaises("a derivative that reaches itself", m.where)
    tangent = kwargs.pop("tangent", None) if d.keywords else None
    primal = m.inputs.attribute_of(d, "primal") if is_constant(d.primal) else d.primal
    try:
        arguments = bind(d.primal, d.wrt, args, kwargs)
    except ArgumentError:
        raise AlwaysRaises("a `wrt` that names no argument", m.where) from None
    originals = _floats(m, tuple(arguments.chosen()))
    chosen = [mapped(m, x, functools.partial(_own_copy, m)) for x in arguments.chosen()]
    wrt = list(_floats(m, tuple(chosen)).values())
    if not wrt or any(var.type.dtype.kind == "c" for var in wrt):
        m.refuse("an inner derivative by integers or complex numbers")
    born = next(m.clock)
    m.calls.append((d, len(m.nested_since)))
    try:
        arm = speculate(
            m, lambda: m.definite(calls.call(m, primal, *arguments.with_chosen(chosen))), born
        )
    finally:
        m.calls.pop()
    *changes, value = arm.values.values()
    if changes or not is_numeric(value) or not d.keywords and shape_of(type_of(value)):
        m.refuse("an inner derivative that changes objects, or whose result is not plain")
    inner = Block([], arm.block.ops, [value])
    inner.params = list(dict.fromkeys([*wrt, *free(inner)]))
    written = discharge(inner)
    if not written <= set(wrt) or not all(is_scalar(p) or is_array(p) for p in inner.params):
        m.refuse("an inner derivative that writes to memory from outside, or reads a list")
    atoms = [value, *inner.params, *(y for op in walk(inner) for y in op.results)]
    if any(type_of(atom).dtype.kind == "c" for atom in atoms):
        m.refuse("an inner derivative through complex numbers")
    # The function writes to a copy, so no other name may show the original.
    sources = dict(zip(wrt, originals.values(), strict=True))
    for copy in filter(written.__contains__, wrt):
        if others := [sources.get(p, p) for p in inner.params if p is not copy and is_array(p)]:
            m.b.effect("distinct", [sources[copy], *others])
    inner = simplify(inner)
    names: dict[Var, Atom] = {}
    if d.keywords:
        count, inner = len(inner.params), forward(inner, wrt, slice(1), native=False)
        along = _floats(m, tangent if isinstance(d.wrt, tuple) else (tangent,))
        if along.keys() != originals.keys():
            m.refuse("a tangent that has not one float for each of its argument's")
        given = [along[path] for path in originals]
        if any(type_of(t) != x.type for t, x in zip(given, wrt, strict=True) if is_array(x)):
            m.refuse("a tangent that is not of its argument's type")
        for t, x in zip(given, wrt, strict=True):
            _require_shape(m, t, x)
        names.update(zip(inner.params[count:], (_own_copy(m, t) for t in given), strict=True))
    else:
        inner = reverse(inner, wrt, native=False)
    for op in inner.ops:
        m.b.add(cloned(op, names))
    value, *derivatives = renamed(inner.yields, names)
    if d.keywords:
        return value, derivatives[0] if derivatives else 0.0
    gradient = d.per_wrt(_mirror(m, tuple(chosen), derivatives))
    return gradient if d.transform == "gradient" else (value, gradient)


def _require_shape(m: Machine, given: Atom, like_this: Atom) -> None:
    have, want = m.b.dims(given), m.b.dims(like_this)
    m.check(len(have) == len(want), ValueError, "a derivative has the wrong shape")
    for pair in zip(have, want, strict=True):
        m.check(m.b.map(operator.eq, *pair), ValueError, "a derivative has the wrong shape")


def _with_rule(
    m: Machine, args: tuple[Value, ...], run: Callable[..., tuple[Value, Value]]
) -> Value:
    """`run(*constants)` gives the result and its pullback, which becomes a block of the IR."""
    if not all(is_numeric(x) or is_constant(x) for x in args) or any(
        type_of(x).dtype.kind == "c" for x in args if is_numeric(x)
    ):
        m.refuse("a rule for a function of containers or complex numbers")
    places = [k for k, x in enumerate(args) if isinstance(x, Var) and _is_float(x)]
    inputs = [_own_copy(m, args[k]) for k in places]
    stopped = [
        _own_copy(m, m.b.map(constant, x)) if isinstance(x, Var) and _is_float(x) else x
        for x in args
    ]
    arrays.assume_unwritten(m, *filter(is_array, stopped))
    value, pullback = run(*stopped)
    if not all(
        map(_is_float, parts := value if isinstance(value, tuple) else (m.definite(value),))
    ):
        m.refuse("a rule for a function whose result is not floats")
    plain = [m.b.map(constant, y) for y in parts]
    m.b.effect("unvaried", variables(parts))
    outputs = [
        _own_copy(m, arrays.as_array(m, y) if is_array(part) else y)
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
                _require_shape(m, d, target)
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
    return tuple(final) if isinstance(value, tuple) else final[0]


def _custom(fn: CustomGradient, m: Machine, *args: Value) -> Value:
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
        return y, calls.Builtin(lambda m, d: calls.call(m, pullback, [d, y, *given]))

    return _with_rule(m, args, run)


def _hook(fn: Any) -> Any:
    if isinstance(fn, Derivative):
        return calls.Builtin(functools.partial(_derivative, fn))
    if isinstance(fn, CustomGradient):
        return calls.Builtin(functools.partial(_custom, fn))
    if isinstance(rule := registry.rule_of(fn), registry.Primitive) and rule.from_user:
        return calls.Builtin(functools.partial(_registered, fn, rule))
    return None


HOOKS.append(_hook)
