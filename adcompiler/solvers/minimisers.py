"""The minimisers and fitters of `scipy.optimize`: the cost and the limits that each is given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize

from adcompiler.dynamic.semantics import calls, values
from adcompiler.rules.axes import Array
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    as_tuple,
    by_the_way,
    follows,
    like,
    result_of,
    run_on_matrices,
    unpacked,
)
from adcompiler.solvers.limits import from_pairs
from adcompiler.solvers.minima import Cost, Minimum, minimum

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


def _linear(x: Array, matrix: Any, target: Array) -> Array:
    return matrix @ x - target


def _failure(report: Any) -> str | None:
    return None if report.success else str(report.message)


def _reported(call: Call, report: Any, found: Minimum) -> Any:
    return result_of(call, report, x=found.place(report.x), fun=found.least(report.fun))


def _listed(call: Call, name: str) -> Any:
    """An argument that SciPy and we can both go through."""
    return calls.call(list, call[name]) if isinstance(call[name], Iterator) else call[name]


def _as_minimize(fun: Any, options: Any) -> tuple[Cost, Any, Any]:
    """The cost, and the limits that count. SciPy only warns of those that a method cannot take."""
    method = options["method"].lower() if isinstance(options.get("method"), str) else None
    takes_walls = method in (None, "slsqp", "cobyla", "cobyqa", "trust-constr")
    takes_box = takes_walls or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    extra = as_tuple(options.get("args", ())), "first" * (options.get("jac") is True)
    bounds = from_pairs(options.get("bounds")) if takes_box else None
    return (fun, _objective, extra), bounds, options.get("constraints") if takes_walls else None


@follows(optimize.minimize)
def _minimize(call: Call) -> Any:
    limits = {name: _listed(call, name) for name in ("bounds", "constraints")}
    report = call.run(**limits)
    cost, bounds, constraints = _as_minimize(call["fun"], call.bound.arguments | limits)
    found = minimum(call, cost, report.x, call["x0"], bounds, constraints, _failure(report))
    return _reported(call, report, found)


@follows(optimize.basinhopping)
def _basinhopping(call: Call) -> Any:
    report = call.run()
    cost, *limits = _as_minimize(call["func"], call["minimizer_kwargs"] or {})
    return _reported(call, report, minimum(call, cost, report.x, call["x0"], *limits))


@follows(optimize.differential_evolution, optimize.dual_annealing, optimize.shgo)
def _global_search(call: Call) -> Any:
    """The end of its search is no failure: what counts is that it has polished its best point."""
    given, bounds = call.bound.arguments, _listed(call, "bounds")
    report = call.run(bounds=bounds)
    if report.x is None or given.get("vectorized") or np.any(given.get("integrality")):
        cause = "it has no answer, or was given `vectorized` or `integrality`."
        raise Refusal(cause, "polish its answer with `minimize`.")
    cost = call["func"], _objective, (unpacked(call["args"]), "")
    found = minimum(call, cost, report.x, 0.0, from_pairs(bounds), given.get("constraints"))
    return _reported(call, report, found)


@follows(
    optimize.fmin, optimize.fmin_bfgs, optimize.fmin_cg, optimize.fmin_ncg, optimize.fmin_powell
)
def _fmin(call: Call) -> Any:
    result = call.run()
    theirs, *rest = result if isinstance(result, tuple) else (result,)
    cost = call.handed[0], _objective, (unpacked(call["args"]), "")
    found = minimum(call, cost, theirs, call["x0"])
    parts = [found.place(theirs), *([found.least(rest.pop(0))] if call["full_output"] else [])]
    return (*parts, *by_the_way(call, rest)) if isinstance(result, tuple) else parts[0]


@follows(optimize.fmin_l_bfgs_b, optimize.fmin_tnc)
def _fmin_in_a_box(call: Call) -> Any:
    bounds = _listed(call, "bounds")
    theirs, second, third = call.run(bounds=bounds)
    form = "first" * (call["fprime"] is None and not call["approx_grad"])
    cost = call["func"], _objective, (unpacked(call["args"]), form)
    found = minimum(call, cost, theirs, call["x0"], from_pairs(bounds))
    second = second if call.solver is optimize.fmin_tnc else found.least(second)
    return found.place(theirs), second, by_the_way(call, third)


def _on_a_line(
    call: Call, fun: Any, theirs: Any, bounds: Any, tolerance: float, failure: str | None
) -> Minimum:
    cost = fun, _objective, (as_tuple(call["args"]), "scalar")
    if bounds is not None and np.sum(bounds[1] - bounds[0]) <= 4 * tolerance:
        raise Refusal("the bounds are too close for its tolerance.", "tighten that.")
    return minimum(call, cost, theirs, 0.0, bounds, None, failure, tolerance)


@follows(optimize.minimize_scalar)
def _minimize_scalar(call: Call) -> Any:
    report, bounds = call.run(), call["bounds"]
    tolerance = 0.0 if bounds is None else (call["options"] or {}).get("xatol", call["tol"] or 1e-5)
    found = _on_a_line(call, call["fun"], report.x, bounds, tolerance, _failure(report))
    return _reported(call, report, found)


@follows(optimize.fminbound, optimize.brent, optimize.golden)
def _fmin_on_a_line(call: Call) -> Any:
    theirs, least, *counts = call.run(full_output=True)
    call.result = call.result if call["full_output"] else theirs
    if call.solver is optimize.fminbound:
        bounds, failure = (call["x1"], call["x2"]), "it ran out of calls" if counts[0] else None
        found = _on_a_line(call, call["func"], theirs, bounds, call["xtol"], failure)
    else:
        found = _on_a_line(call, call["func"], theirs, None, 0.0, None)
    x = found.place(theirs)
    return (x, found.least(least), *counts) if call["full_output"] else x


def _fit(fun: Any, args: Any, kwargs: Any = None, loss: Any = "linear", scale: Any = 1.0) -> Cost:
    return fun, _squares, (args, dict(kwargs or {}), loss, scale)


def _left_over(cost: Cost, found: Minimum, theirs: Array) -> Array:
    return like(theirs, afresh(_misfits, cost[0], cost[2], found.x))


def _fitted(call: Call, cost: Cost, report: Any, start: Any) -> Any:
    found = minimum(call, cost, report.x, start, call["bounds"], None, _failure(report))
    x, misfits = found.place(report.x), _left_over(cost, found, report.fun)
    return result_of(call, report, x=x, fun=misfits, cost=found.least(report.cost))


@follows(optimize.least_squares)
def _least_squares(call: Call) -> Any:
    report = call.run()
    cost = _fit(call["fun"], unpacked(call["args"]), call["kwargs"], call["loss"], call["f_scale"])
    return _fitted(call, cost, report, call["x0"])


def _linear_fit(call: Call) -> Cost:
    matrix = call["A"] if hasattr(call["A"], "shape") else values.as_array(call["A"])
    return _fit(_linear, (matrix, calls.call(np.ravel, call["b"])))


@follows(optimize.lsq_linear)
def _lsq_linear(call: Call) -> Any:
    return _fitted(call, _linear_fit(call), run_on_matrices(call, "A"), 0.0)


@follows(optimize.nnls)
def _nnls(call: Call) -> Any:
    (theirs, distance), cost = call.run(), _linear_fit(call)
    found = minimum(call, cost, theirs, 0.0, (0.0, np.inf))
    misfits = afresh(_misfits, cost[0], cost[2], found.point)
    return found.place(theirs), like(distance, calls.call(np.linalg.norm, misfits))


def _with_report(call: Call, cost: Cost, found: Minimum, theirs: Array, rest: list[Any]) -> Any:
    """The parameters, and what `leastsq` and `curve_fit` return after them."""
    if len(rest) < 4:
        return found.place(theirs), *by_the_way(call, rest)
    covariance, info, *rest = rest
    others = {key: value for key, value in info.items() if key != "fvec"}
    by_the_way(call, (covariance, others))
    info = info | {"fvec": _left_over(cost, found, info["fvec"])}
    return found.place(theirs), covariance, info, *rest


@follows(optimize.leastsq)
def _leastsq(call: Call) -> Any:
    theirs, *rest = call.run()
    failure = None if rest[-1] in (1, 2, 3, 4) else f"its status is {rest[-1]}"
    cost = _fit(call["func"], as_tuple(call["args"]))
    found = minimum(call, cost, theirs, call["x0"], failure=failure)
    return _with_report(call, cost, found, theirs, rest)


def _samples(xdata: Any, ydata: Any, sigma: Any, omits_nan: bool) -> tuple[Any, Array, Array]:
    """As `curve_fit` prepares them."""
    if isinstance(xdata, list | tuple | np.ndarray):
        xdata = np.asarray(xdata, dtype=float)
    ydata, sigma = np.asarray(ydata, dtype=float), np.asarray(1.0 if sigma is None else sigma)
    if omits_nan and (np.any(np.isnan(xdata)) or np.any(np.isnan(ydata))):
        is_missing = np.isnan(np.asarray(xdata)).reshape(-1, len(ydata)).any(axis=0)
        kept = ~(is_missing | np.isnan(ydata))
        xdata, ydata = xdata[..., kept], ydata[kept]
        sigma = sigma[np.ix_(*[kept] * sigma.ndim)] if sigma.ndim else sigma
    return xdata, ydata, np.ravel(sigma) if sigma.size == 1 else sigma


@follows(optimize.curve_fit)
def _curve_fit(call: Call) -> Any:
    theirs, *rest = call.run()
    options, given = call.bound.kwargs, (call[name] for name in ("xdata", "ydata", "sigma"))
    args = call["f"], *calls.call(_samples, *given, call["nan_policy"] == "omit")
    cost = _fit(_curve, args, None, options.get("loss", "linear"), options.get("f_scale", 1.0))
    start = 1.0 if call["p0"] is None else call["p0"]
    found = minimum(call, cost, theirs, start, call["bounds"])
    return _with_report(call, cost, found, theirs, rest)
