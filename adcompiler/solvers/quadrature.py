"""`quad` and its relatives.

The value is SciPy's. The derivatives come from Gauss's rule, on panels that are refined until the
integrand's tangents too are integrated to the caller's tolerance.
"""

from __future__ import annotations

import contextlib
import itertools
import warnings
from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.tape import current, suspended
from adcompiler.dynamic.semantics import calls
from adcompiler.rules.axes import Array
from adcompiler.solvers.breaks import moving_with_jumps
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Recorded, Retrace, callback_of
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    as_reals,
    as_tuple,
    by_the_way,
    follows,
    from_reals,
    is_varied,
    like,
    orders,
    plain,
    shown,
    unpacked,
)
from adcompiler.solvers.captured import nudged, varied_in
from adcompiler.solvers.panels import Integrand, Rule, integrand_at, placed, rule_for


def _nodes(rule: Rule, a: Any, b: Any) -> tuple[Array, Array]:
    points, stretch = placed(rule.fractions, rule.is_crowded, a, b)
    return points, stretch * rule.weights


def _weighted(weights: Array, heights: Array) -> Array:
    return weights @ heights


def _piece(
    integrand: Integrand, callback: Callback, a: Any, b: Any, seen: Array, accuracy: float
) -> tuple[Array, Array]:
    """The integral from `a` to `b` with derivatives, and that of the integrand's size."""
    tape, varied, moves = current(), varied_in(integrand), [is_varied(a), is_varied(b)]
    ends, is_higher = plain([a, b]), orders() > 1
    with suspended(), np.errstate(all="ignore"):
        rule = rule_for(integrand, varied, callback, ends, moves, seen, accuracy, is_higher)
    points, weights = calls.call(_nodes, rule, a, b)
    if is_higher:
        heights = afresh(integrand_at, integrand, points)
    else:
        heights, point = rule.heights.copy(), rule.point or callback.at(plain(points))

        def push(tangents: Any) -> list[Array]:
            d_x = np.zeros(len(heights)) if tangents[0] is None else np.array(tangents[0])
            return [point.along([d_x], [callback.split(callback.joined(tangents[1:]))])[1]]

        def pull(adjoints: Any) -> list[Any]:
            d_x, by_parameters = point.pull(adjoints[0])
            return [d_x, *callback.split(by_parameters)]

        if any(sources := [tape.ref(points), *callback.refs]):
            tape.steps.append(Linear(sources, [tape.result(heights)], push, pull, point.nbytes))
    return calls.call(_weighted, weights, heights), np.abs(weights) @ np.abs(rule.heights)


def _edges(a: Any, b: Any, points: Any) -> list[Any]:
    if points is None:
        points = [0.0] if np.isinf(a) and np.isinf(b) else []
    inner = sorted([p for p in points if min(a, b) < p < max(a, b)], reverse=bool(a > b))
    return [a, *inner, b]


def _in_parts(x: float, fun: Any, args: Any) -> Array:
    return as_reals(np.ravel(np.asarray(fun(x, *args))), "complex")


def _integral(
    integrand: Integrand, edges: list[Any], found: Any, seen: list[float], accuracy: float
) -> Any:
    """`found` is SciPy's value and error, from evaluations at the points `seen`."""
    theirs, error, form = found[0], abs(found[1]), "complex" * np.iscomplexobj(found[0])
    if form:
        integrand = _in_parts, integrand[:2], 2 * int(np.size(theirs))
    accuracy = min(max(accuracy, 1e-13), 1e-8)
    if orders() > 1:
        accuracy, seen = max(0.01 * accuracy, 1e-13), seen + _seen_nearby(integrand, edges)
    sample = (np.full(8, seen[0] if seen else plain(edges[0])),)
    callback = callback_of(integrand_at, integrand, sample, len(seen))
    if len(edges) > 2 and (callback.may_jump or orders() > 1):
        edges = moving_with_jumps(integrand, edges, seen)
    while True:
        try:
            pairs = itertools.pairwise(edges)
            parts = [
                _piece(integrand, callback, *pair, np.unique(seen), accuracy) for pair in pairs
            ]
            break
        except Retrace:
            callback = callback_of(integrand_at, integrand, sample, 0)
        except CANNOT_RUN:
            callback = Recorded(integrand_at, integrand, sample)
    if callback.may_jump and seen:  # else it compares nothing
        shown(integrand_at, integrand, np.array(seen[-1:]))
    ours = calls.call(sum, [part for part, _ in parts])
    allowed = 10 * error + 1e3 * accuracy * sum(size for _, size in parts)
    if not np.all(np.abs(ours - as_reals(np.ravel(theirs), form)) <= allowed):
        help = "give it `points` where the integrand has a peak or a jump."
        raise Refusal("the integral that it returns is far from exact.", help)
    return like(theirs, calls.call(from_reals, ours, form))


def _seen_nearby(integrand: Integrand, edges: list[Any]) -> list[float]:
    """Where a disturbed integrand needs points. It shows what only a second derivative feels."""
    other, seen = nudged(integrand, varied_in(integrand), 1e-2), list[float]()

    def height(x: float) -> float:
        seen.append(x)
        return np.sum(integrand_at(other, np.array([x])))

    with suspended(), warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        integrate.quad(height, edges[0], edges[-1], epsabs=1e-13, epsrel=1e-11, limit=30)
    return seen


def _logging(fun: Any, place: int, seen: list[float]) -> Any:
    def logged(*args: Any) -> Any:
        seen.append(args[place])
        return fun(*args)

    return logged if callable(fun) else fun


def _waved(x: float, fun: Any, args: Any, wave: Any, frequency: Any) -> Any:
    return fun(x, *args) * wave(frequency * x)


def _tapered(x: float, fun: Any, args: Any, a: Any, b: Any, powers: Any) -> Any:
    a, b = (a, b) if a <= b else (b, a)
    return fun(x, *args) * (x - a) ** powers[0] * (b - x) ** powers[1]


@follows(integrate.quad)
def _quad(call: Call) -> Any:
    seen: list[float] = []
    found = call.run(func=_logging(call["func"], 0, seen))
    fun, args, a, b, weight = (
        call["func"],
        as_tuple(call["args"]),
        call["a"],
        call["b"],
        call["weight"],
    )
    if not callable(fun):
        raise Refusal("the integrand is compiled code.", "give it the Python function.")
    if weight in ("sin", "cos") and np.isfinite(a) and np.isfinite(b):
        fun, args = _waved, (fun, args, getattr(np, weight), call["wvar"])
    elif weight == "alg":
        fun, args = _tapered, (fun, args, a, b, call["wvar"])
    elif weight is not None:
        cause = f"it has no derivative with weight={weight!r} over this range."
        raise Refusal(cause, "put the weight into the integrand.")
    edges = calls.call(_edges, a, b, None if weight else call["points"])
    if call["complex_func"]:  # over an empty range it gives a real zero
        found = complex(found[0]), *found[1:]
    ours = _integral((fun, args, 0), edges, found, seen, call["epsrel"])
    return ours, found[1], *by_the_way(call, found[2:])


@follows(integrate.quad_vec)
def _quad_vec(call: Call) -> Any:
    seen: list[float] = []
    found = call.run(f=_logging(call["f"], 0, seen), workers=1)
    integrand = call["f"], as_tuple(call["args"]), int(np.size(found[0]))
    edges = calls.call(_edges, call["a"], call["b"], call["points"])
    ours = _integral(integrand, edges, found, seen, call["epsrel"])
    by_the_way(call, [vars(report) for report in found[2:]])
    return ours, *found[1:]


def _at(limit: Any, *args: Any) -> Any:
    return limit(*args) if callable(limit) else limit


def _strip(x: float, fun: Any, low: Any, high: Any, args: Any, options: Any) -> float:
    return integrate.quad(fun, _at(low, x), _at(high, x), (x, *args), **options)[0]


def _slab(x: float, fun: Any, limits: Any, args: Any, options: Any) -> float:
    low, high = _at(limits[0], x), _at(limits[1], x)
    return integrate.quad(_column, low, high, (x, fun, limits, args, options), **options)[0]


def _column(y: float, x: float, fun: Any, limits: Any, args: Any, options: Any) -> float:
    low, high = _at(limits[2], x, y), _at(limits[3], x, y)
    return integrate.quad(fun, low, high, (y, x, *args), **options)[0]


@follows(integrate.dblquad, integrate.tplquad)
def _multiple(call: Call) -> Any:
    """The outermost integral, whose integrand is the others."""
    seen: list[float] = []
    is_double = call.solver is integrate.dblquad
    found = call.run(func=_logging(call["func"], 1 if is_double else 2, seen))
    options, args = {name: call[name] for name in ("epsabs", "epsrel")}, unpacked(call["args"])
    if is_double:
        integrand = _strip, (call["func"], call["gfun"], call["hfun"], args, options), 0
    else:
        limits = tuple(call[name] for name in ("gfun", "hfun", "qfun", "rfun"))
        integrand = _slab, (call["func"], limits, args, options), 0  # type: ignore[assignment]
    edges = calls.call(_edges, call["a"], call["b"], None)
    # The inner integrals are noisy at their own tolerance.
    return _integral(integrand, edges, found, list(set(seen)), 100 * call["epsrel"]), found[1]


def _inner(x: float, fun: Any, ranges: Any, args: Any, options: Any) -> float:
    if not ranges:
        return fun(x, *args)
    return integrate.nquad(fun, ranges, (x, *args), options)[0]


@follows(integrate.nquad)
def _nquad(call: Call) -> Any:
    """The last range is the outermost."""
    seen: list[float] = []
    ranges, given = calls.call(list, call["ranges"]), call["opts"] or {}
    found = call.run(func=_logging(call["func"], len(ranges) - 1, seen))
    args = () if call["args"] is None else unpacked(call["args"])
    every = [given] * len(ranges) if isinstance(given, dict) else list(given)
    a, b = calls.call(list, calls.call(_at, ranges[-1], *args))
    options = calls.call(_at, every[-1], *args)
    if options.get("weight") is not None:
        raise Refusal("its outermost integral has a weight.", "use `quad` for that one.")
    integrand = _inner, (call["func"], ranges[:-1], args, every[:-1]), 0
    edges = calls.call(_edges, a, b, options.get("points"))
    accuracy = options.get("epsrel", 1.49e-8) * (100 if len(ranges) > 1 else 1)
    return _integral(integrand, edges, found, list(set(seen)), accuracy), *found[1:]
