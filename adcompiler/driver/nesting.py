"""A derivative inside typed code is worked out by itself, and its code spliced in."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, written_in
from adcompiler.analysis.assumptions import discharge
from adcompiler.driver.arguments import bind
from adcompiler.frontend.evaluate import arrays, calls
from adcompiler.frontend.evaluate.structures import (
    floats,
    is_float,
    mapped,
    mirror,
    own_copy,
    require_shape,
)
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.python import routes
from adcompiler.frontend.state import forms
from adcompiler.frontend.state.control import speculate
from adcompiler.frontend.state.machine import AlwaysRaises, Machine
from adcompiler.frontend.state.values import (
    Builtin,
    Closure,
    Partial,
    Value,
    is_array,
    is_constant,
    is_numeric,
    is_record,
    is_scalar,
)
from adcompiler.ir.functions import is_first_order_only
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Var,
    cloned,
    free,
    renamed,
    type_of,
    walk,
)
from adcompiler.ir.types import fits, may_vary, shape_of
from adcompiler.optimize.simplify import simplify
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import ArgumentError
from adcompiler.transforms.forward import forward
from adcompiler.transforms.reverse import reverse

Function = Callable[[list[Value]], Value]  # of the `wrt` arguments


def called(d: Any, m: Machine, /, *args: Value, **kwargs: Value) -> Value:
    if d.has_aux or d.transform == "value_and_pullback" or getattr(d, "sparse", False):
        m.refuse(f"`{d.transform}` with these options, inside a function that is compiled")
    if any(fn is d for fn, _ in m.calls):
        raise AlwaysRaises("a derivative that reaches itself", m.where)
    tangent = kwargs.pop("tangent", None) if d.keywords else None
    tangents = tangent if isinstance(d.wrt, tuple) else (tangent,)
    primal = m.inputs.attribute_of(d, "primal") if is_constant(d.primal) else d.primal
    try:
        arguments = bind(d.primal, d.wrt, args, kwargs)
    except ArgumentError:
        raise AlwaysRaises("a `wrt` that names no argument", m.where) from None
    _require_plain_data(m, point := list(arguments.chosen()))

    def function(chosen: list[Value]) -> Value:
        m.calls.append((d, len(m.nested_since)))
        try:
            return m.definite(calls.call(m, primal, *arguments.with_chosen(chosen)))
        finally:
            m.calls.pop()

    if d.transform in ("gradient", "value_and_gradient"):
        value, derivatives = _spliced(m, function, point)
        gradient = d.per_wrt(mirror(m, tuple(point), derivatives))
        return gradient if d.transform == "gradient" else (value, gradient)
    if d.transform == "value_and_pushforward":
        return _pushed(m, function, point, tangents)
    if len(point) > 1 or not is_array(x := m.definite(point[0])):
        m.refuse(f"`{d.transform}` by anything but one array, inside a function that is compiled")

    def slopes(chosen: list[Value]) -> Value:
        if d.transform == "jacobian":
            return arrays.as_array(m, function(chosen))
        return _spliced(m, function, chosen)[1][0]

    if d.transform == "hvp":
        return d.per_wrt((_pushed(m, slopes, point, tangents)[1],))
    if d.transform == "hessian" and isinstance(d.wrt, tuple):
        m.refuse("a Hessian in blocks, inside a function that is compiled")
    along = Builtin(lambda m, direction: _pushed(m, slopes, point, (direction,))[1])
    return d.per_wrt((calls.call(m, prelude.by_columns, [along, x]),))


class _ValueAndSlope:
    """For a solver: a function of a float or an array, and its tangent along ones, as constants.

    The plain call does not evaluate the function there, so it must have no effects.
    """

    def __init__(self, moves_all: bool) -> None:
        self.moves_all = moves_all  # also the floats that it captures, in no special direction

    def __call__(self, f: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
        raise NotImplementedError("only typed code calls this")

    def _in_typed_code(self, m: Machine, f: Value, x: Value) -> Value:
        def function(chosen: list[Value]) -> Value:
            return m.definite(calls.call(m, f, chosen))

        m.has_loop = True  # the solver's, which is worth compiling
        one = calls.call(m, np.ones_like, [x]) if is_array(x) else 1.0
        value, (slope,) = _spliced(m, function, [x], {(0,): one}, self)
        return arrays.mapped(constant, m, value), arrays.mapped(constant, m, slope)


value_and_slope, value_and_probe = _ValueAndSlope(False), _ValueAndSlope(True)


def _require_plain_data(m: Machine, point: list[Value]) -> None:
    """A container that occurs twice, or a field made from others, would not follow the floats."""
    groups = forms.groups_in(forms.form_of(tuple(point)))
    refs = [group.ref for group in groups if group.ref is not None]
    if len(set(refs)) < len(refs):
        m.refuse("a container that the arguments of a derivative hold twice")
    for ref in filter(is_record, refs):
        members = (member for base in ref.cls.__mro__ for member in vars(base).values())
        is_lazy = any(isinstance(member, functools.cached_property) for member in members)
        has_code = any(isinstance(part, Partial | Closure) for part in ref.fields.values())
        if is_lazy or has_code or hasattr(ref.cls, "__post_init__"):
            m.refuse("an inner derivative by an object that derives parts from its floats")


def _is_all_seen(inner: Block) -> bool:
    """What a list from outside holds is not followed, so it may only be integers to read."""
    lists = [p for p in inner.params if not is_scalar(p) and not is_array(p)]
    if not lists:
        return True
    return not any(may_vary(p.type) for p in lists) and all(
        map(Aliases(inner).sites, written_in(inner))
    )


def _pushed(m: Machine, function: Function, point: list[Value], tangents: Value) -> Value:
    value, derivatives = _spliced(m, function, point, floats(m, tangents))
    return value, derivatives[0] if derivatives else 0.0


def _spliced(
    m: Machine,
    function: Function,
    point: list[Value],
    along: dict[Any, Atom] | None = None,
    solver: _ValueAndSlope | None = None,
) -> tuple[Atom, list[Atom]]:
    """The value, and its gradient by each float of `point`, or its tangent `along` a direction."""
    originals = floats(m, tuple(point))
    chosen = [mapped(m, x, lambda leaf, _: own_copy(m, leaf)) for x in point]
    wrt = list(floats(m, tuple(chosen)).values())
    if not wrt or any(var.type.dtype.kind == "c" for var in wrt):
        m.refuse("an inner derivative by integers or complex numbers")
    m.inner_derivatives += 1
    try:
        arm = speculate(m, lambda: function(chosen), next(m.clock))
    finally:
        m.inner_derivatives -= 1
    *changes, value = arm.values.values()
    if changes or not is_numeric(value) or along is None and shape_of(type_of(value)):
        m.refuse("an inner derivative that changes objects, or whose result is not plain")
    inner = Block([], arm.block.ops, [value])
    inner.params = list(dict.fromkeys([*wrt, *free(inner)]))
    if solver and any(op.name in ("call", "draw") for op in walk(inner)):
        m.refuse("a function that a solver calls, and that has effects")
    if is_first_order_only(inner):
        m.refuse("an inner derivative through a solver")
    written = discharge(inner)
    if not written <= set(wrt) or not _is_all_seen(inner):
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
    captured = [p for p in inner.params[len(wrt) :] if is_float(p) and solver and solver.moves_all]
    routes.require_none(inner, wrt + captured)
    if along is None:
        inner = reverse(inner, wrt, native=False)
    else:
        count, inner = len(inner.params), forward(inner, wrt + captured, slice(1), native=False)
        if along.keys() != originals.keys():
            m.refuse("a tangent that has not one float for each of its argument's")
        given = [along[keys] for keys in originals]
        if not all(
            fits(type_of(t), x.type) for t, x in zip(given, wrt, strict=True) if is_array(x)
        ):
            m.refuse("a tangent that is not of its argument's type")
        for t, x in zip(given, wrt, strict=True):
            require_shape(m, t, x)
        given += [calls.call(m, prelude.irregular, [p, k]) for k, p in enumerate(captured)]
        names.update(zip(inner.params[count:], (own_copy(m, t) for t in given), strict=True))
    for op in inner.ops:
        m.b.add(cloned(op, names))
    value, *derivatives = renamed(inner.yields, names)
    return value, derivatives
