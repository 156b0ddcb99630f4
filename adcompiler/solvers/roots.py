"""Roots and scalar minima of `scipy.optimize`, differentiated through the equation they solve.

SciPy finds the root, unseen. Steps of the chord method from there leave its value alone, and
each makes one more order of its derivatives exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

import adcompiler
from adcompiler.library.stand_ins import StandIn, valued_as
from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.registry import defines, elementwise
from adcompiler.runtime.errors import NonDifferentiableError, UnsupportedError

EXACT_ORDERS = 3
RESOLUTION = 1.5e-8  # how closely SciPy places a minimum, relative to its size


def order_limit(x: Array, order: int) -> Array:
    """Zero, as are its derivatives until they pass the orders that are exact."""
    if order > EXACT_ORDERS:
        raise UnsupportedError(f"a root has derivatives only up to order {EXACT_ORDERS}")
    return 0.0 * x


elementwise(order_limit, lambda out, x, order: order_limit(x, order + 1), None)


def _following(residual: Any, root: Array, correction: Any) -> Array:
    x = root
    for _ in range(EXACT_ORDERS):
        r = residual(x)
        x = x - correction(r - constant(r))
    return x + order_limit(x, 0)


def _scalar_root(f: Any, root: Array, args: Any) -> Array:
    """`root` may be an array, each entry of which solves an equation of its own."""

    def residual(x: Array) -> Array:
        value = f(x, *args)
        return value if np.ndim(root) else np.sum(value)

    if np.iscomplexobj(root):
        raise UnsupportedError("a complex root is not supported")
    derivative = adcompiler.gradient(lambda x: np.sum(residual(x)), backend="numpy")
    slope = constant(derivative(root))
    if not np.all(np.isfinite(slope) & (slope != 0)):
        raise NonDifferentiableError("the function has no slope at its root")
    return _following(residual, root, lambda r: r / slope)


def _vector_root(f: Any, root: Array, args: Any) -> Array:
    def residual(x: Array) -> Array:
        return np.ravel(f(x, *args))

    inverse = np.linalg.inv(constant(adcompiler.jacobian(residual, backend="numpy")(root)))
    return _following(residual, root, lambda r: inverse @ r)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _require_plain(options: dict[str, Any]) -> None:
    if options.get("full_output") or not options.get("disp", True):
        raise UnsupportedError("a root finder must return the root alone, and raise if it fails")


def _define_bracketing(solver: Any) -> None:
    @defines(solver)
    def bracketed(f: Any, a: Any, b: Any, args: Any = (), **options: Any) -> float:
        _require_plain(options)
        return float(_scalar_root(f, unseen(solver, f, a, b, args, **options), _as_tuple(args)))


for name in ("brentq", "brenth", "bisect", "ridder", "toms748"):
    _define_bracketing(getattr(optimize, name))


@defines(optimize.newton)
def newton(func: Any, x0: Array, fprime: Any = None, args: Any = (), **options: Any) -> Array:
    _require_plain(options)
    return _scalar_root(func, unseen(optimize.newton, func, x0, fprime, args, **options), args)


@defines(optimize.fsolve)
def fsolve(func: Any, x0: Array, args: Any = (), **options: Any) -> Array:
    _require_plain(options)
    root, _, status, message = unseen(optimize.fsolve, func, x0, args, full_output=True, **options)
    if status != 1:
        raise NonDifferentiableError(f"`fsolve` found no root: {message}")
    return _vector_root(func, root, _as_tuple(args))


@defines(optimize.fixed_point)
def fixed_point(func: Any, x0: Array, args: Any = (), **options: Any) -> Array:
    point = np.asarray(unseen(optimize.fixed_point, func, x0, args, **options))

    def residual(x: Array) -> Array:
        return np.ravel(func(x.reshape(point.shape), *args)) - x

    return _vector_root(residual, point.ravel(), ()).reshape(point.shape)


class Solution(StandIn):
    """The parts of a solver's result that do not depend on its path."""

    def __init__(self, x: Array) -> None:
        self.x = self.root = x
        self.success = self.converged = True


@defines(optimize.root_scalar)
def root_scalar(f: Any, args: Any = (), **options: Any) -> Solution:
    if options.get("fprime") is True or options.get("fprime2") is True:
        raise UnsupportedError("the function must return its value alone")
    result = unseen(optimize.root_scalar, f, args, **options)
    if not result.converged:
        raise NonDifferentiableError(f"`root_scalar` found no root: {result.flag}")
    return Solution(_scalar_root(f, result.root, _as_tuple(args)))


@defines(optimize.root)
def root(fun: Any, x0: Array, args: Any = (), **options: Any) -> Solution:
    if options.get("jac") is True or options.get("method") == "lm" or np.ndim(x0) > 1:
        raise UnsupportedError("`root` needs a vector, a function without `jac=True`, and no 'lm'")
    result = unseen(optimize.root, fun, x0, args, **options)
    if not result.success:
        raise NonDifferentiableError(f"`root` found no root: {result.message}")
    return Solution(_vector_root(fun, np.ravel(result.x), _as_tuple(args)))


def _minimiser(f: Any, x: Array, args: Any, bounds: Any, tolerance: Array) -> Array:
    """`x` is within `tolerance` of a minimum: a root of the slope, or else one of `bounds`."""
    slope = adcompiler.gradient(lambda t: np.sum(f(t, *args)), backend="numpy")
    rise, bend = constant(slope(x)), constant(adcompiler.gradient(slope, backend="numpy")(x))
    if bounds is not None and rise != 0:
        if bounds[1] - bounds[0] <= 4 * tolerance:
            raise NonDifferentiableError("the bounds are too close for the solver's tolerance")
        downhill = np.sum(bounds[0] if rise > 0 else bounds[1])
        gap = abs(x - downhill)
        if gap <= 2 * tolerance and abs(rise) > bend * gap:
            return valued_as(x, downhill)
    # Rounding hides differences of value this close to a minimum, whatever the tolerance.
    value = constant(np.sum(f(x, *args)))
    blur = np.sqrt(np.finfo(np.result_type(value, 1.0)).eps * abs(value * bend))
    if not (0 < bend < np.inf and abs(rise) <= 10 * (bend * tolerance + blur)):
        raise NonDifferentiableError("the function is flat or has a kink at its minimum")
    return _following(slope, x, lambda r: r / bend)


class Minimum(StandIn):
    """The parts of a minimiser's result that do not depend on its path."""

    def __init__(self, x: Array, fun: Array) -> None:
        self.x, self.fun, self.success = x, fun, True


@defines(optimize.minimize_scalar)
def minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Minimum:
    if callable(method):
        raise UnsupportedError("`minimize_scalar` needs one of SciPy's own methods")
    result = unseen(optimize.minimize_scalar, fun, bracket, bounds, args, method, tol, options)
    if not result.success:
        raise NonDifferentiableError(f"`minimize_scalar` found no minimum: {result.message}")
    if np.ndim(result.x):
        raise UnsupportedError("the function must return a scalar")
    x, args, given = np.float64(result.x), _as_tuple(args), options or {}
    if bounds is None:
        tolerance = given.get("xtol", tol or RESOLUTION) * abs(x) + 1e-11
    else:
        tolerance = given.get("xatol", tol or 1e-5) + 2 * RESOLUTION * abs(x)
    x = _minimiser(fun, x, args, bounds, tolerance)
    return Minimum(x, fun(x, *args))


@defines(optimize.fminbound)
def fminbound(
    func: Any, x1: Any, x2: Any, args: Any = (), xtol: float = 1e-5, maxfun: int = 500
) -> Array:
    options = {"xatol": xtol, "maxiter": maxfun}
    return minimize_scalar(func, bounds=(x1, x2), args=args, options=options).x
