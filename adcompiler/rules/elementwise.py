"""Partial derivatives of arithmetic, of `math` and of NumPy's ufuncs.

Partials use NumPy's functions wherever Python's could raise: a slope may be infinite.
"""

import math
import operator
from typing import Any

import numpy as np

from adcompiler.rules.registry import elementwise, inert
from adcompiler.runtime.arithmetic import times

elementwise((operator.add, np.add), lambda out, x, y: 1.0, lambda out, x, y: 1.0)
elementwise((operator.sub, np.subtract), lambda out, x, y: 1.0, lambda out, x, y: -1.0)
elementwise((operator.mul, np.multiply), lambda out, x, y: y, lambda out, x, y: x)
elementwise(times, lambda out, x, y: y, lambda out, x, y: x, selects=True)
elementwise((operator.truediv, np.divide), lambda out, x, y: 1.0 / y, lambda out, x, y: -out / y)
elementwise((operator.neg, np.negative), lambda out, x: -1.0)
elementwise((operator.pos, np.positive), lambda out, x: 1.0)
elementwise(
    (operator.pow, np.power, math.pow, np.float_power),
    lambda out, x, y: times(y, np.power(x, y - 1.0)),
    lambda out, x, y: times(out, np.log(x + 0.0 * out)),
    singular=True,
)
elementwise((operator.mod, np.mod), lambda out, x, y: 1.0, lambda out, x, y: -(x // y))
elementwise((math.fmod, np.fmod), lambda out, x, y: 1.0, lambda out, x, y: np.rint((out - x) / y))
elementwise((operator.floordiv, np.floor_divide), None, None)
for flat in (np.floor, np.ceil, np.rint, np.trunc, np.sign):
    elementwise(flat, None)

elementwise(np.square, lambda out, x: 2.0 * x)
elementwise(np.reciprocal, lambda out, x: -out * out)
elementwise((math.sqrt, np.sqrt), lambda out, x: np.divide(0.5, out), singular=True)
elementwise((math.cbrt, np.cbrt), lambda out, x: np.divide(1 / 3, out * out), singular=True)
elementwise(
    (abs, operator.abs, math.fabs, np.abs, np.fabs), lambda out, x: np.sign(x), selects=True
)
elementwise(
    np.hypot,
    lambda out, x, y: times(x, np.divide(1.0, out)),
    lambda out, x, y: times(y, np.divide(1.0, out)),
)

elementwise((math.exp, np.exp), lambda out, x: out)
elementwise((math.exp2, np.exp2), lambda out, x: math.log(2.0) * out)
elementwise((math.expm1, np.expm1), lambda out, x: np.exp(x))
elementwise((math.log1p, np.log1p), lambda out, x: np.divide(1.0, 1.0 + x))

# Partials that are this number over the argument. The reciprocal of a subnormal number overflows,
# so a derivative is divided by the argument where it can be, as in that of `p * log(p)`.
OVER_ARGUMENT: dict[Any, float] = {
    lambda out, x: np.divide(1.0, x): 1.0,
    lambda out, x: np.divide(1 / math.log(2.0), x): 1 / math.log(2.0),
    lambda out, x: np.divide(1 / math.log(10.0), x): 1 / math.log(10.0),
}
for logarithm, slope in zip(
    (np.log, (math.log2, np.log2), (math.log10, np.log10)), OVER_ARGUMENT, strict=True
):
    elementwise(logarithm, slope)


# On a branch cut, only the result tells which side a complex number was taken to lie on.
def _arcsine_slope(out: Any, x: Any) -> Any:
    return 1.0 / (np.cos(out) if np.iscomplexobj(x) else np.sqrt(1.0 - x * x))


def _arccosine_slope(out: Any, x: Any) -> Any:
    return -1.0 / (np.sin(out) if np.iscomplexobj(x) else np.sqrt(1.0 - x * x))


def _over_square(side: Any, length: Any) -> Any:
    return times(side / length, 1.0 / length)  # zero if the side has overflowed


elementwise((math.sin, np.sin), lambda out, x: np.cos(x))
elementwise((math.cos, np.cos), lambda out, x: -np.sin(x))
elementwise((math.tan, np.tan), lambda out, x: 1.0 + out * out)
elementwise((math.asin, np.arcsin), _arcsine_slope, singular=True)
elementwise((math.acos, np.arccos), _arccosine_slope, singular=True)
elementwise((math.atan, np.arctan), lambda out, x: 1.0 / (1.0 + x * x))
elementwise(
    (math.atan2, np.arctan2),
    lambda out, y, x: _over_square(x, np.hypot(x, y)),
    lambda out, y, x: -_over_square(y, np.hypot(x, y)),
    singular=True,
)
elementwise((math.sinh, np.sinh), lambda out, x: np.cosh(x))
elementwise((math.cosh, np.cosh), lambda out, x: np.sinh(x))
elementwise((math.tanh, np.tanh), lambda out, x: 1.0 - out * out)
elementwise((math.asinh, np.arcsinh), lambda out, x: 1.0 / np.cosh(out))
elementwise((math.acosh, np.arccosh), lambda out, x: 1.0 / np.sinh(out), singular=True)
elementwise((math.atanh, np.arctanh), lambda out, x: np.divide(1.0, 1.0 - x * x))

elementwise(
    np.maximum,
    lambda out, x, y: (x > y) + 0.5 * (x == y),
    lambda out, x, y: (y > x) + 0.5 * (x == y),
    selects=True,
)
elementwise(
    np.minimum,
    lambda out, x, y: (x < y) + 0.5 * (x == y),
    lambda out, x, y: (y < x) + 0.5 * (x == y),
    selects=True,
)
elementwise(np.where, None, lambda out, c, x, y: c != 0, lambda out, c, x, y: c == 0, selects=True)

# A NaN loses to any number.
elementwise(
    np.fmax,
    lambda out, x, y: (x == out) * (1.0 - 0.5 * (x == y)),
    lambda out, x, y: (y == out) * (1.0 - 0.5 * (x == y)),
    selects=True,
)
elementwise(
    np.fmin,
    lambda out, x, y: (x == out) * (1.0 - 0.5 * (x == y)),
    lambda out, x, y: (y == out) * (1.0 - 0.5 * (x == y)),
    selects=True,
)
elementwise((math.copysign, np.copysign), lambda out, x, y: np.sign(x) * np.sign(out), None)
elementwise(np.heaviside, None, lambda out, x, at_zero: x == 0, selects=True)
elementwise((math.nextafter, np.nextafter), lambda out, x, y: 1.0, None)
elementwise((math.ldexp, np.ldexp), lambda out, x, n: np.ldexp(1.0, n), None)
elementwise(math.remainder, lambda out, x, y: 1.0, lambda out, x, y: np.rint((out - x) / y))
# Far from zero, `out` has rounded away the difference that decides the shares.
elementwise(
    np.logaddexp,
    lambda out, x, y: times(x != -np.inf, 1.0 / (1.0 + np.exp(y - x))),
    lambda out, x, y: times(y != -np.inf, 1.0 / (1.0 + np.exp(x - y))),
    selects=True,
)


def constant(x: Any) -> Any:
    """A copy of `x` with no derivative."""
    return x * 1


def unseen(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Call `function` for a result with no derivative."""
    return function(*args, **kwargs)


elementwise(constant, None)
inert(unseen)
