"""`brentq` and `newton` in native code, so that a root in a loop costs no call to Python.

A search takes SciPy's steps, so that it finds the same root where there are several.
Whatever is out of the ordinary is left to `roots`, which explains it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from adcompiler.driver.nesting import value_and_slope
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import loop_form
from adcompiler.runtime.arithmetic import with_slope_of
from adcompiler.solvers.implicit import EXACT, MOST_STEPS, NEAR

FINEST = 4 * math.ulp(1.0)  # SciPy's least `rtol`


@loop_form(optimize.brentq)
def _brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = FINEST,
    maxiter: int = 100,
) -> Any:
    residual = of_one_float(f, args)
    require(xtol > 0 and rtol >= FINEST, "a tolerance is too small")
    a, b = constant(float(a)), constant(float(b))
    found = _search(residual, a, b, constant(float(xtol)), constant(float(rtol)), maxiter)
    return _following(residual, found, b - a)


@loop_form(optimize.newton)
def _newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
) -> Any:
    supported(np.ndim(x0) == 0, "many roots at once")
    require(tol > 0 and maxiter > 0, "a tolerance or limit is too small")
    residual, start = of_one_float(func, tuple(args)), constant(float(x0))
    if fprime is None:
        found = _by_secants(residual, start, constant(float(tol)), maxiter)
    else:
        slope = of_one_float(fprime, tuple(args))
        found = _by_tangents(residual, slope, start, constant(float(tol)), maxiter)
    return np.float64(_following(residual, found, start))


def of_one_float(f: Any, args: Any) -> Callable[[float], float]:
    more = args if isinstance(args, tuple) else (args,)

    def applied(x: float) -> float:
        value = f(x, *more)
        supported(np.ndim(value) == 0 and not np.iscomplexobj(value), "a value that is no float")
        return float(value)

    return applied


def _following(residual: Callable[[float], float], found: float, reach: float) -> float:
    """`found`, with the derivative of the exact root, which Newton's method confirms."""
    scale = max(abs(found), 1e-6 * abs(reach), 1e-9)
    x, slope, step, count = found, 0.0, math.inf, 0
    while count < MOST_STEPS and not abs(step) <= EXACT * scale:
        value, slope = value_and_slope(residual, x)
        supported(0 < abs(slope) < math.inf, "a root without a slope")
        step = value / slope
        x, count = x - step, count + 1
    supported(abs(step) <= EXACT * scale and abs(x - found) <= NEAR * scale, "a root at a jump")
    return with_slope_of(found, -residual(x) / slope)


def _by_tangents(residual: Any, slope: Any, x: float, tol: float, most: int) -> float:
    count, is_done = 0, False
    while not is_done:
        require(count < most, "the search has failed")
        value = constant(residual(x))
        after = x if value == 0 else x - value / value_and_slope(slope, x)[0]
        x, count, is_done = after, count + 1, abs(after - x) <= tol
    return x


def _by_secants(residual: Any, x: float, tol: float, most: int) -> float:
    last, f_last, count, is_done = x, 0.0, 0, False
    while not is_done:
        require(count <= most, "the search has failed")
        f_x = constant(residual(x))
        if count == 0:
            after = x * (1 + 1e-4) + (1e-4 if x >= 0 else -1e-4)
        else:
            if count == 1 and abs(f_x) < abs(f_last):
                last, f_last, x, f_x = x, f_x, last, f_last
            require(f_x != f_last, "the secant is flat")
            if abs(f_x) > abs(f_last):
                after = (last - f_last / f_x * x) / (1 - f_last / f_x)
            else:
                after = (x - f_x / f_last * last) / (1 - f_x / f_last)
            is_done = abs(after - x) <= tol
        last, f_last, x, count = x, f_x, after, count + 1
    return x


def _search(
    residual: Callable[[float], float], a: float, b: float, xtol: float, rtol: float, most: int
) -> float:
    """Brent's method. `x` is the best point, `last` the one before, and `far` lies across the root.

    It has one call of `residual`, since each is compiled anew.
    """
    x, last, f_last, far, f_far, step, earlier = a, a, 0.0, a, 0.0, 0.0, 0.0
    count, is_done = 0, False
    while not is_done:
        f_x = constant(residual(x))
        require(f_x == f_x and count <= most, "the search has failed")
        count += 1
        if count == 1:
            x, f_last = b, f_x
            continue
        if f_last == 0:
            x, is_done = last, True
            continue
        if f_x != 0 and (f_x < 0) != (f_last < 0):
            far, f_far, step, earlier = last, f_last, x - last, x - last
        else:
            require(count > 2 or f_x == 0, "the ends of the bracket have the same sign")
        if abs(f_far) < abs(f_x):
            last, f_last, x, f_x, far, f_far = x, f_x, far, f_far, x, f_x
        least, half = (xtol + rtol * abs(x)) / 2, (far - x) / 2
        if f_x == 0 or abs(half) < least:
            is_done = True
            continue
        guess = math.inf
        if abs(earlier) > least and abs(f_x) < abs(f_last):
            guess = _interpolated(x, f_x, last, f_last, far, f_far)
        if 2 * abs(guess) < min(abs(earlier), 3 * abs(half) - least):
            earlier, step = step, guess
        else:
            earlier = step = half
        last, f_last = x, f_x
        x += step if abs(step) > least else math.copysign(least, half)
    return x


def _interpolated(
    x: float, f_x: float, last: float, f_last: float, far: float, f_far: float
) -> float:
    """The step to the root of a secant, or of an inverse parabola if there are three points."""
    if last == far:
        return -f_x * (x - last) / (f_x - f_last)
    to_last, to_far = (f_last - f_x) / (last - x), (f_far - f_x) / (far - x)
    return -f_x * (f_far * to_far - f_last * to_last) / (to_far * to_last * (f_far - f_last))
