"""The root finders of `scipy.optimize`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adcompiler.dynamic.semantics import calls
from adcompiler.rules.axes import Array
from adcompiler.solvers.calling import (
    Call,
    as_reals,
    as_tuple,
    by_the_way,
    follows,
    from_reals,
    like,
    plain,
    result_of,
    unpacked,
)
from adcompiler.solvers.implicit import Linearised, System, settled

# The user's function, its further arguments, the shape that it takes, and a string of flags.
Problem = tuple[Any, tuple[Any, ...], tuple[int, ...], str]


def residuals(problem: Problem, x: Array) -> Array:
    fun, args, shape, form = problem
    z = from_reals(x, form)
    value = fun(z.reshape(shape).copy() if shape else z[0], *args)
    if "first" in form:  # it returns its derivatives too
        value = value[0]
    value = as_reals(np.ravel(np.asarray(value)) * np.ones(1), form)
    return value - x if "fixed" in form else value


def root_of(
    call: Call, problem: Problem, theirs: Any, reach: Any, failure: str | None = None, **how: bool
) -> Any:
    """`theirs`, with derivatives. `reach` holds numbers on the scale of the search."""
    x = plain(theirs).ravel()
    if not len(x):
        return theirs
    others = 0.0 if how.get("may_be_diagonal") else np.max(np.abs(x))
    scale = np.maximum(np.abs(x), 1e-3 * max(others, np.max(np.abs(plain(reach))), 1e-6))
    form = problem[3] + " complex" * np.iscomplexobj(x)
    system = System(call, residuals, (*problem[:3], form), **how)
    start = Linearised(system, as_reals(x, form))
    found = settled(start, np.resize(scale, len(start.x)), failure)
    return like(theirs, calls.call(from_reals, found.solution(), form))


def _problem(fun: Any, args: Any, like: Any, form: str = "") -> Problem:
    return fun, as_tuple(args), np.shape(like), form


def _failure(report: Any) -> str | None:
    return None if report.converged else report.flag


@follows(*(getattr(optimize, name) for name in "brentq brenth bisect ridder toms748".split()))
def _bracketed(call: Call) -> Any:
    theirs, report = call.run(full_output=True)
    call.result = call.result if call["full_output"] else theirs
    reach = [1e-3 * (call["b"] - call["a"]), 1e5 * call["xtol"]]
    x = root_of(call, _problem(call["f"], call["args"], 0.0), theirs, reach, _failure(report))
    return (x, result_of(call, report, root=x)) if call["full_output"] else x


@follows(optimize.newton)
def _newton(call: Call) -> Any:
    found = call.run()
    theirs = found[0] if call["full_output"] else found
    shape = np.shape(theirs) or np.shape(call["x0"])
    problem = call["func"], unpacked(call["args"]), shape, ""
    x = root_of(call, problem, theirs, 1e5 * call["tol"], may_be_diagonal=True)
    if not call["full_output"]:
        return x
    return found._replace(root=x) if len(found) == 3 else (x, result_of(call, found[1], root=x))


@follows(optimize.root_scalar)
def _root_scalar(call: Call) -> Any:
    report = call.run()
    has_more = any(not callable(call[name]) and call[name] for name in ("fprime", "fprime2"))
    problem = _problem(call["f"], call["args"], report.root, "first" * has_more)
    reach = 1e5 * (call["xtol"] or 1e-8)
    return result_of(
        call, report, root=root_of(call, problem, report.root, reach, _failure(report))
    )


@follows(optimize.fsolve)
def _fsolve(call: Call) -> Any:
    found = call.run()
    theirs = found[0] if call["full_output"] else found
    failure = found[3] if call["full_output"] and found[2] != 1 else None
    problem = _problem(call["func"], call["args"], theirs)
    x = root_of(call, problem, theirs, call["x0"], failure)
    if not call["full_output"]:
        return x
    info = dict(found[1])
    fvec = info.pop("fvec")
    return x, by_the_way(call, info) | {"fvec": fvec}, *found[2:]


@follows(optimize.root)
def _root(call: Call) -> Any:
    report, is_dense = call.run(), call["method"].lower() in ("hybr", "lm")
    has_more = not callable(call["jac"]) and bool(call["jac"])
    problem = _problem(call["fun"], call["args"], report.x, "first" * has_more)
    failure = None if report.success else report.message
    reach = np.append(plain(call["x0"]), 0.0 if is_dense else 1.0)  # the others' `tol` is absolute
    x = root_of(call, problem, report.x, reach, failure, is_matrix_free=not is_dense)
    return result_of(call, report, x=x, fun=report.fun)  # the residual stays zero


@follows(optimize.newton_krylov, optimize.broyden1, optimize.broyden2, optimize.anderson)
def _without_a_jacobian(call: Call) -> Any:
    theirs = call.run()
    return root_of(call, _problem(call["F"], (), theirs), theirs, 1.0, is_matrix_free=True)


@follows(optimize.fixed_point)
def _fixed_point(call: Call) -> Any:
    theirs = call.run()
    problem = call["func"], unpacked(call["args"]), np.shape(theirs), "fixed"
    return root_of(call, problem, theirs, call["x0"], is_matrix_free=True)


def event_time(call: Call, event: Any, path: Any, args: Any, theirs: float, span: float) -> Any:
    """When `event(t, path(t), *args)` is zero."""
    problem = _along, (event, path, args), (), ""
    start = Linearised(System(call, residuals, problem), np.array([theirs]))
    found = settled(start, np.array([span]), None)
    return like(np.float64(theirs), found.solution())


def _along(t: Any, event: Any, path: Any, args: Any) -> Any:
    return event(t, path(t), *args)
