"""Partials of the elementary functions of `scipy.special`, its transforms and its losses."""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp

from adcompiler.rules.axes import Array
from adcompiler.rules.registry import elementwise
from adcompiler.runtime.arithmetic import times

DEGREE = math.pi / 180.0


def _ratio(x: Array, y: Array) -> Array:
    """Zero over zero is zero. The reciprocal of a subnormal `y` would overflow."""
    return np.divide(x, np.where((x == 0) & (y == 0), 1.0, y))


elementwise(sp.log1p, lambda out, x: np.divide(1.0, 1.0 + x))
elementwise(sp.expm1, lambda out, x: np.exp(x))
elementwise(sp.exp2, lambda out, x: math.log(2.0) * out)
elementwise(sp.exp10, lambda out, x: math.log(10.0) * out)
elementwise(sp.cbrt, lambda out, x: np.divide(1 / 3, out * out), singular=True)
elementwise(sp.cosm1, lambda out, x: -np.sin(x))
elementwise(sp.sindg, lambda out, x: DEGREE * sp.cosdg(x))
elementwise(sp.cosdg, lambda out, x: -DEGREE * sp.sindg(x))
elementwise(sp.tandg, lambda out, x: DEGREE * (1.0 + out * out))
elementwise(sp.cotdg, lambda out, x: -DEGREE * (1.0 + out * out))

elementwise(sp.expit, lambda out, x: out * sp.expit(-x))
elementwise(sp.log_expit, lambda out, x: sp.expit(-x))
elementwise(sp.logit, lambda out, p: np.divide(1.0, p * (1.0 - p)), singular=True)
elementwise(
    sp.xlogy,
    lambda out, x, y: np.log(1.0 * y),
    lambda out, x, y: _ratio(x, y),
    singular=True,
    selects=True,
)
elementwise(
    sp.xlog1py,
    lambda out, x, y: np.log1p(1.0 * y),
    lambda out, x, y: times(x, np.divide(1.0, 1.0 + y)),
    singular=True,
    selects=True,
)

_EXPREL_SLOPE = tuple((k + 1) / math.factorial(k + 2) for k in range(12))[::-1]


def _exprel_slope(x: Array) -> Array:
    """By its power series near zero, where the quotient cancels."""
    is_near = np.abs(x) < 0.2
    small, large = np.where(is_near, x, 0.0), np.where(is_near, 1.0, x)
    series: Array = 0.0
    for coefficient in _EXPREL_SLOPE:
        series = series * small + coefficient
    return np.where(is_near, series, (np.exp(large) - sp.exprel(large)) / large)


def _by_power(out: Array, log: Array, power: Array) -> Array:
    """The slope by `power` of `out`, which is `log * exprel(power * log)`."""
    at_zero = log == -np.inf  # where it is -1 / power
    log = np.where(at_zero, 0.0, log)
    return np.where(at_zero, out * out, log * log * _exprel_slope(power * log))


elementwise(sp.exprel, lambda out, x: _exprel_slope(x))
elementwise(
    sp.boxcox,
    lambda out, x, power: np.power(x, power - 1.0),
    lambda out, x, power: _by_power(out, np.log(1.0 * x), power),
    singular=True,
)
elementwise(
    sp.boxcox1p,
    lambda out, x, power: np.power(1.0 + x, power - 1.0),
    lambda out, x, power: _by_power(out, np.log1p(1.0 * x), power),
    singular=True,
)
elementwise(
    sp.inv_boxcox,
    lambda out, y, power: np.power(out, 1.0 - power),
    lambda out, y, power: -np.power(out, 1.0 - power) * _by_power(y, np.log(out), power),
    singular=True,
)
elementwise(
    sp.inv_boxcox1p,
    lambda out, y, power: np.power(1.0 + out, 1.0 - power),
    lambda out, y, power: -np.power(1.0 + out, 1.0 - power) * _by_power(y, np.log1p(out), power),
    singular=True,
)


elementwise(sp.entr, lambda out, x: -1.0 - np.log(x), singular=True)
elementwise(
    sp.rel_entr,
    lambda out, x, y: np.log(_ratio(x, y)) + 1.0,
    lambda out, x, y: -_ratio(x, y),
    singular=True,
    selects=True,
)
elementwise(
    sp.kl_div,
    lambda out, x, y: np.log(_ratio(x, y)),
    lambda out, x, y: 1.0 - _ratio(x, y),
    singular=True,
)
elementwise(
    sp.huber,
    lambda out, delta, r: np.where(np.abs(1.0 * r) <= delta, 0.0, np.abs(1.0 * r) - delta),
    lambda out, delta, r: np.where(np.abs(r) <= delta, r, delta * np.sign(r)),
    selects=True,
)
elementwise(
    sp.pseudo_huber,
    lambda out, delta, r: (out / delta) ** 2 / np.hypot(delta, 1.0 * r),
    lambda out, delta, r: times(1.0 * delta, r / np.hypot(1.0 * delta, r)),
)
