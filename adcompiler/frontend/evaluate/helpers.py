"""Calls to functions whose source is at hand.

Most are inlined, so that evaluation sees constants, objects and closures across the call. Their
operations remember the `Call`, from which `transforms.outlining` makes a function again. A helper
that recurses, or whose copies are getting costly, is evaluated only once, by `functions`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gast

from adcompiler.frontend.evaluate import functions
from adcompiler.frontend.inlined.models import APART
from adcompiler.frontend.inputs.reading import is_library
from adcompiler.frontend.state.machine import Machine, Restart
from adcompiler.frontend.state.values import Closure, Items, Maybe, Ref, Rows, Value, is_constant
from adcompiler.ir.nodes import Call, Var
from adcompiler.ir.types import FLOAT

MOST_CALLS = 48  # open at once
MOST_LEVELS = 8  # of a recursion whose depth is known, before it is tried as a function
# In statements evaluated: for one call of a helper, and for all its calls so far.
FEWEST_STEPS, MOST_STEPS = 60, 2000
MOST_FIELDS = 64


def called(
    m: Machine,
    fn: Any,
    node: Any,
    in_library: bool,
    values: dict[str, Value],
    run: Callable[[], Value],
) -> Value:
    """`run()` evaluates the body of `fn`, whose parameters then have these `values`."""
    if in_library:
        refuse_recursion(m, fn, in_library)
        is_one_step = not m.scope_is_library and all(map(_is_data, values.values()))
        stays = is_one_step or not isinstance(fn, Closure) and fn in APART
        return _inlined(m, node, values, run, fn) if stays else run()
    helper = m.helpers.setdefault(node, functions.Helper())
    site, since = f"function {id(node)}", _open_calls(m, fn)
    recurses = any(depth < len(m.nested_since) for depth in since)
    is_costly = bool(m.calls) and helper.last >= FEWEST_STEPS and helper.steps >= MOST_STEPS
    if functions.are_possible(m) and m.hints.get(site) is not False:
        if site not in m.hints and (recurses or len(since) >= MOST_LEVELS or since and is_costly):
            m.hints[site] = True
            raise Restart
        if site in m.hints or is_costly:
            try:
                return functions.invoked(m, helper, fn, node, values, run)
            except functions.Unfit:
                m.hints[site] = False
                if helper.is_open:
                    raise
    refuse_recursion(m, fn, in_library)
    before = m.steps
    result = _inlined(m, node, values, run) if m.calls else run()
    helper.last = m.steps - before
    helper.steps += helper.last
    return result


def _open_calls(m: Machine, fn: Any) -> list[int]:
    """For each, how many branches and loops were open at its start."""
    identity = fn.node if isinstance(fn, Closure) else fn
    return [depth for other, depth in m.calls if other is identity]


def refuse_recursion(m: Machine, fn: Any, in_library: bool) -> None:
    """Inlining it would not end."""
    in_a_branch = any(depth < len(m.nested_since) for depth in _open_calls(m, fn))
    if (in_a_branch and not in_library) or len(m.calls) > MOST_CALLS:
        m.refuse("recursion whose depth shows only at run time")


def _inlined(
    m: Machine,
    node: Any,
    values: dict[str, Value],
    run: Callable[[], Value],
    library_function: Any = None,
) -> Value:
    if (statement := m.b.source) is None:
        return run()
    if not (in_library := library_function is not None):
        _name_constants(m, node, values)
    name, first = getattr(node, "name", "function"), next(iter(values.values()), None)
    if name in ("__call__", "__init__") and isinstance(first, Ref):
        name = first.cls.__name__.lower() + "_init" * (name == "__init__")
    name = name.lstrip("_") if in_library else name
    module = getattr(library_function, "__module__", "")
    shows_ties = module.startswith("adcompiler.frontend.inlined") or name == "place_of_extreme"
    call = Call(name, node, statement, in_library, in_library and shows_ties)
    given = [pair for name, value in values.items() for pair in _leaves(value, name)]
    for place, (var, name) in enumerate(given):
        _note(var, call, place, name)
    with m.restoring():
        m.b.source = replace(statement, call=call)
        result = run()
    for place, (var, _) in enumerate(_leaves(result, "")):
        _note(var, call, place, var.name or "")
    return result


def _note(var: Var, call: Call, place: int, name: str) -> None:
    var.known_as = {} if var.known_as is None else var.known_as
    var.known_as.setdefault(call, (place, name))


def _leaves(value: Value, name: str, depth: int = 0) -> Iterator[tuple[Var, str]]:
    """The variables in a value, each named after the way to it."""
    if isinstance(value, Var):
        yield value, name
    elif isinstance(value, Maybe | Rows):
        inner = value.value if isinstance(value, Maybe) else value.columns[0]
        yield from _leaves(inner, name, depth)
    elif isinstance(value, Ref) and value.pool is not None:
        return
    elif isinstance(value, Ref) and value.cls in (list, dict):
        yield from _leaves(value.fields["items"], name, depth)
    elif isinstance(value, Ref | tuple | dict) and depth < 2:
        parts: Any = value.fields if isinstance(value, Ref) else value
        if isinstance(parts, tuple):
            parts = dict(zip(getattr(parts, "_fields", range(len(parts))), parts, strict=True))
        for key, part in parts.items() if len(parts) <= MOST_FIELDS else ():
            inner = key if name == "self" else f"{name}_{key}"
            if isinstance(key, str | int) and str(inner).isidentifier():
                yield from _leaves(part, inner, depth + 1)


def _is_data(value: Value) -> bool:
    """Whether nothing in it could run the user's code."""
    if isinstance(value, Ref) and value.cls in (list, dict) and value.pool is None:
        return isinstance(items := value.fields["items"], Rows) or _is_data(
            Items(items.values()) if isinstance(items, dict) else items
        )
    if isinstance(value, Ref):  # a stand-in, such as a spline
        return is_library(value.cls.__module__) and _is_data(tuple(value.fields.values()))
    if isinstance(value, tuple):
        return all(isinstance(part, Var | Ref) or _is_data(part) for part in value)
    return isinstance(value, Var) or (is_constant(value) and not callable(value))


def _name_constants(m: Machine, node: Any, values: dict[str, Value]) -> None:
    """On NumPy, `h` stays `h` in `step(y, 0.01)`. If that leads to a refusal, it is taken back."""
    for name, value in values.items() if not m.target.native else ():
        if type(value) is float and _is_only_computed_with(node, name):
            if m.hints.setdefault(("named constants",), True):
                values[name] = m.b.emit("map", [value], FLOAT, operator.pos)


def _is_only_computed_with(node: Any, name: str) -> bool:
    """Whether the function neither tests this parameter nor makes whole numbers of anything."""
    if not hasattr(node, "decides_by"):
        tests = [n.test for n in gast.walk(node) if hasattr(n, "test")]
        tests += [n for n in gast.walk(node) if isinstance(n, gast.Compare | gast.BoolOp)]
        words = {getattr(n, "id", getattr(n, "attr", "")) for n in gast.walk(node)}
        decisive = [node] if words & {"int", "round", "ceil", "floor", "arange"} else tests
        node.decides_by = {getattr(n, "id", "") for test in decisive for n in gast.walk(test)}
    return name not in node.decides_by
