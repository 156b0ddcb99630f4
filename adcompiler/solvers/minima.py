"""The minimisers and fitters of `scipy.optimize`.

A minimum is a root of the Lagrangian's slope, on the bounds and constraints that hold it back.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

import adcompiler
from adcompiler.dynamic.record.tape import suspended
from adcompiler.dynamic.semantics import calls, values
from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Recorded
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    as_tuple,
    by_the_way,
    follows,
    like,
    plain,
    result_of,
)
from adcompiler.solvers.implicit import DENSE, Linearised, System, settled

CLOSE = 1e-3  # to a bound or constraint, as a share of the scale, for it to be a candidate
_SADDLE = (
    "it stopped at a saddle or a maximum, or on a ridge.",
    "start it elsewhere, or add a penalty that singles out one minimum.",
)


# The costs. Each takes the user's function, what else it needs, and the unknowns.


def _objective(fun: Any, extra: Any, x: Array) -> Any:
    args, form = extra
    value = fun(x[0] if "scalar" in form else x.copy(), *args)
    return np.sum(value[0] if "first" in form else value)


def _misfits(fun: Any, extra: Any, x: Array) -> Array:
    return np.ravel(np.asarray(fun(x.copy(), *extra[0], **extra[1])))


def _squares(fun: Any, extra: Any, x: Array) -> Any:
    loss, scale = extra[2:]
    z = (_misfits(fun, extra, x) / scale) ** 2
    if loss == "soft_l1":
        z = 2.0 * (np.sqrt(1.0 + z) - 1.0)
    elif loss == "huber":
        z = np.where(z <= 1.0, z, 2.0 * np.sqrt(np.where(z <= 1.0, 1.0, z)) - 1.0)
    elif loss == "cauchy":
        z = np.log1p(z)
    elif loss == "arctan":
        z = np.arctan(z)
    elif loss != "linear":
        z = loss(z)[0]
    return 0.5 * scale**2 * np.sum(z)


def _curve(x: Array, model: Any, xdata: Any, ydata: Array, sigma: Any) -> Array:
    misfits = model(xdata, *x) - ydata
    if np.ndim(sigma) == 2:
        return np.linalg.solve(np.linalg.cholesky(sigma), misfits)
    return misfits / sigma


def _linear(x: Array, matrix: Any) -> Array:
    return matrix @ x


# A problem is `(fun, cost, extra, constraints, active, held)`. Each constraint is a function with
# its further arguments. `active` and `held` are None, or which constraints and which unknowns are
# at a limit, with those limits.


def _constrained(constraints: Any, x: Array) -> Array:
    return np.concatenate([np.ravel(np.asarray(c(x.copy(), *args))) for c, args in constraints])


def _lagrangian(x: Array, multipliers: Array, problem: Any) -> Any:
    fun, cost, extra, constraints, active, _ = problem
    if active is None:
        return cost(fun, extra, x)
    return cost(fun, extra, x) - np.sum(multipliers * _constrained(constraints, x)[active[0]])


_slope = adcompiler.gradient(_lagrangian, backend="numpy")


def _stationary(problem: Any, z: Array) -> Array:
    _, _, _, constraints, active, held = problem
    n = len(z) if active is None else len(z) - len(active[0])
    slope = _slope(z[:n], z[n:], problem).copy()
    if held is not None:
        slope[held[0]] = z[held[0]] - held[1]
    if active is None:
        return slope
    return np.concatenate((slope, _constrained(constraints, z[:n])[active[0]] - active[1]))


@dataclass
class Limits:
    """Lower and upper limits of some numbers. `sides` is 1 or -1 where one is taken to bind."""

    lower: Array
    upper: Array
    sides: Array

    @classmethod
    def near(cls, lower: Array, upper: Array, value: Array, reach: Array) -> Limits:
        below, above = value - plain(lower), plain(upper) - value
        sides = np.where(np.minimum(below, above) <= reach, np.where(below <= above, 1, -1), 0)
        return cls(lower, upper, sides)

    def binding(self) -> Any:
        where = np.flatnonzero(self.sides)
        return (where, calls.call(_limits_at, self, where)) if len(where) else None

    def release(self, pushes: Array) -> bool:
        """Let go of the limits that pull where they can only push. Says whether there were any."""
        pulls = (self.sides * pushes < 0) & (plain(self.lower) < plain(self.upper))
        self.sides[pulls] = 0
        return bool(np.any(pulls))


def _limits_at(limits: Limits, where: Array) -> Array:
    return np.where(limits.sides[where] > 0, limits.lower[where], limits.upper[where])


def _spread(limit: Any, size: int) -> Array:
    return np.broadcast_to(np.ravel(np.asarray(limit, dtype=float)), (size,)).copy()


def _bounds(bounds: Any, n: int) -> tuple[Array, Array]:
    """From a `Bounds`, or a pair of limits that each serve all unknowns."""
    lower, upper = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return calls.call(_spread, lower, n), calls.call(_spread, upper, n)


def _sides_of(pairs: Any) -> tuple[list[Any], list[Any]]:
    lower = [-np.inf if pair[0] is None else pair[0] for pair in pairs]
    return lower, [np.inf if pair[1] is None else pair[1] for pair in pairs]


def _constraints(given: Any, x: Array) -> tuple[tuple[Any, ...], Array, Array]:
    functions, limits = [], []
    for one in given if isinstance(given, list | tuple) else [given]:
        if isinstance(one, dict):
            functions.append((one["fun"], tuple(one.get("args", ()))))
            sides: Any = 0.0, 0.0 if one["type"].lower() == "eq" else np.inf
        else:
            is_linear = isinstance(one, optimize.LinearConstraint)
            functions.append((_linear, (one.A,)) if is_linear else (one.fun, ()))
            sides = one.lb, one.ub
        with suspended():
            count = len(_constrained(functions[-1:], x))
        limits.append(_bounds(sides, count))
    lower, upper = (calls.call(np.concatenate, side) for side in zip(*limits, strict=True))
    return tuple(functions), lower, upper


def minimum(
    call: Call,
    cost: tuple[Any, Any, Any],
    theirs: Any,
    start: Any,
    bounds: Any = None,
    constraints: Any = None,
    failure: str | None = None,
    tolerance: float = 0.0,
) -> Array:
    """The exact minimiser that `theirs` is near, with derivatives."""
    x = plain(theirs).ravel()
    n, size = len(x), max(np.max(np.abs(x)), 0.1 * np.max(np.abs(plain(start))))
    scale = np.maximum(np.abs(x), max(0.1 * size, 100 * tolerance, 1e-12 if failure else 1e-2))
    box = Limits.near(*_bounds(bounds or (-np.inf, np.inf), n), x, CLOSE * scale + 2 * tolerance)
    functions, walls, normals = (), Limits(*np.zeros((3, 0))), np.zeros((0, n))
    if constraints:
        functions, lower, upper = _constraints(constraints, x)
        point = Recorded(_constrained, functions, (x,), by_parameters=False).at(x)
        with suspended():
            normals = np.array([point.pull(unit)[0] for unit in np.eye(len(lower))])
        walls = Limits.near(lower, upper, point.value(), CLOSE * np.abs(normals) @ scale)
    while True:
        problem = (*cost, functions, walls.binding(), box.binding())
        is_free, is_active = box.sides == 0, walls.sides != 0
        multipliers = np.zeros(np.count_nonzero(is_active))
        if len(multipliers):
            slope = _slope_at(x, multipliers, problem)
            multipliers = np.linalg.lstsq(normals[is_active][:, is_free].T, slope[is_free])[0]
        system = System(call, _stationary, problem, is_matrix_free=True)
        sizes = np.append(scale, np.full(len(multipliers), np.inf))
        found = settled(system, np.append(x, multipliers), sizes, failure)
        pushes = np.zeros(len(is_active))
        pushes[is_active] = found.x[n:]
        if walls.release(pushes):
            continue
        if np.all(is_free) or not box.release(_slope_at(found.x[:n], found.x[n:], problem)):
            _require_a_minimum(found, is_free, normals[is_active])
            return calls.call(_first, found.solution(), n)


def _first(z: Array, n: int) -> Array:
    return z[:n]


def _slope_at(x: Array, multipliers: Array, problem: Any) -> Array:
    point = Recorded(_value, (problem, multipliers), (x,), by_parameters=False).at(x)
    with suspended():
        return point.pull(np.ones(1))[0]


def _value(given: Any, x: Array) -> Array:
    return _lagrangian(x, given[1], given[0]) * np.ones(1)


def _require_a_minimum(found: Linearised, is_free: Array, normals: Array) -> None:
    """The cost must curve upwards in each direction that the limits leave open."""
    free = np.flatnonzero(is_free)
    if len(found.x) <= DENSE and len(free) > len(normals):
        open_ways = np.linalg.svd(normals[:, free])[2][len(normals) :] if len(normals) else None
        bends = found.matrix[np.ix_(free, free)]
        try:
            np.linalg.cholesky(bends if open_ways is None else open_ways @ bends @ open_ways.T)
        except np.linalg.LinAlgError:
            raise Refusal(*_SADDLE) from None


def _failure(report: Any) -> str | None:
    return None if report.success else str(report.message)


def _least(cost: tuple[Any, Any, Any], theirs: Any, x: Array) -> Any:
    return like(theirs, afresh(cost[1], cost[0], cost[2], x))


@follows(optimize.minimize)
def _minimize(call: Call) -> Any:
    report, bounds = call.run(), call["bounds"]
    if bounds is not None and not isinstance(bounds, optimize.Bounds):
        bounds = calls.call(_sides_of, bounds)
    method = call["method"].lower() if isinstance(call["method"], str) else None
    # SciPy only warns of limits that a method cannot take.
    takes_walls = method in (None, "slsqp", "cobyla", "cobyqa", "trust-constr")
    takes_box = takes_walls or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    cost = call["fun"], _objective, (as_tuple(call["args"]), "first" * (call["jac"] is True))
    limits = bounds if takes_box else None, call["constraints"] if takes_walls else None
    x = minimum(call, cost, report.x, call["x0"], *limits, _failure(report))
    return result_of(call, report, x=like(report.x, x), fun=_least(cost, report.fun, x))


@follows(optimize.fmin, optimize.fmin_bfgs, optimize.fmin_cg, optimize.fmin_powell)
def _fmin(call: Call) -> Any:
    found = call.run()
    theirs, *rest = found if isinstance(found, tuple) else (found,)
    cost = call.handed[0], _objective, (tuple(call["args"]), "")
    x = minimum(call, cost, theirs, call["x0"])
    least = [_least(cost, rest.pop(0), x)] if call["full_output"] else []
    return (like(theirs, x), *least, *by_the_way(call, rest)) if rest else like(theirs, x)


def _on_a_line(
    call: Call, fun: Any, theirs: Any, bounds: Any, tolerance: float, failure: str | None
) -> tuple[Any, Array]:
    cost = fun, _objective, (as_tuple(call["args"]), "scalar")
    if bounds is not None and np.sum(bounds[1] - bounds[0]) <= 4 * tolerance:
        raise Refusal("the bounds are too close for its tolerance.", "tighten that.")
    bounds = None if bounds is None else tuple(bounds)
    return cost, minimum(call, cost, theirs, 0.0, bounds, None, failure, tolerance)


@follows(optimize.minimize_scalar)
def _minimize_scalar(call: Call) -> Any:
    report, bounds = call.run(), call["bounds"]
    tolerance = 0.0 if bounds is None else (call["options"] or {}).get("xatol", call["tol"] or 1e-5)
    cost, x = _on_a_line(call, call["fun"], report.x, bounds, tolerance, _failure(report))
    return result_of(call, report, x=like(report.x, x), fun=_least(cost, report.fun, x))


@follows(optimize.fminbound)
def _fminbound(call: Call) -> Any:
    theirs, least, status, count = call.run(full_output=True)
    call.result = call.result if call["full_output"] else theirs
    bounds, failure = (call["x1"], call["x2"]), "it ran out of calls" if status else None
    cost, x = _on_a_line(call, call["func"], theirs, bounds, call["xtol"], failure)
    if call["full_output"]:
        return like(theirs, x), _least(cost, least, x), status, count
    return like(theirs, x)


@follows(optimize.least_squares)
def _least_squares(call: Call) -> Any:
    report = call.run()
    extra = tuple(call["args"]), dict(call["kwargs"] or {}), call["loss"], call["f_scale"]
    cost = call["fun"], _squares, extra
    x = minimum(call, cost, report.x, call["x0"], call["bounds"], None, _failure(report))
    misfits = like(report.fun, afresh(_misfits, call["fun"], extra, x))
    least = _least(cost, report.cost, x)
    return result_of(call, report, x=like(report.x, x), fun=misfits, cost=least)


@follows(optimize.leastsq)
def _leastsq(call: Call) -> Any:
    theirs, *rest = call.run()
    failure = None if rest[-1] in (1, 2, 3, 4) else f"its status is {rest[-1]}"
    cost: Any = call["func"], _squares, (as_tuple(call["args"]), {}, "linear", 1.0)
    x = minimum(call, cost, theirs, call["x0"], failure=failure)
    return like(theirs, x), *by_the_way(call, rest)


@follows(optimize.curve_fit)
def _curve_fit(call: Call) -> Any:
    theirs, *rest = call.run()
    options, xdata, sigma = call.bound.kwargs, call["xdata"], call["sigma"]
    if isinstance(xdata, list | tuple | np.ndarray):
        xdata = calls.call(np.asarray, xdata, dtype=float)
    sigma = 1.0 if sigma is None else values.as_array(sigma)
    args = call["f"], xdata, calls.call(np.asarray, call["ydata"], dtype=float), sigma
    cost: Any = (
        _curve,
        _squares,
        (args, {}, options.get("loss", "linear"), options.get("f_scale", 1.0)),
    )
    start = 1.0 if call["p0"] is None else call["p0"]
    x = minimum(call, cost, theirs, start, call["bounds"])
    return like(theirs, x), *by_the_way(call, rest)
