"""What the distributions of `scipy.stats` share: location, scale, support and their methods.

A family is a class that takes SciPy's parameters and describes the standard form. An instance
stands in for a frozen distribution. The families are in `continuous`, `extremes` and `discrete`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from adcompiler.library.elementwise import operand
from adcompiler.library.stand_ins import StandIn
from adcompiler.rules.axes import Array
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError

FAMILIES: dict[str, Any] = {}


def exponential(log: Array) -> Array:
    """`exp`, but flat where it is zero, however steep the logarithm is there."""
    return np.where(log == -np.inf, 0.0, np.exp(log))[()]


class Distribution(StandIn):
    """No family may call a shape `a` or `b`: to SciPy, those are the ends of the support."""

    low: Any = -np.inf  # the support of the standard form
    high: Any = np.inf
    valid: Any = True  # whether the shapes are

    def below(self, z: Array) -> Array:
        raise UnsupportedError("this distribution's `cdf` and `sf` are not supported")

    def above(self, z: Array) -> Array:
        return 1.0 - self.below(z)

    def checked(self, result: Array) -> Array:
        return np.where(self.valid, result, np.nan)[()]


class Continuous(Distribution):
    inside: Any = 0.5  # a point of the support, where nothing overflows or is undefined

    def __init__(self, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.place(loc, scale, True)

    def place(self, loc: Array, scale: Array, valid: Array) -> None:
        self.loc, self.scale = operand(loc), operand(scale)
        self.valid = valid & (self.scale > 0)

    def log_density(self, z: Array) -> Array:
        raise NotImplementedError

    def log_below(self, z: Array) -> Array:
        return np.log(self.below(z))

    def log_above(self, z: Array) -> Array:
        return np.log(self.above(z))

    def quantile(self, q: Array) -> Array:
        raise UnsupportedError("this distribution's `ppf` and `isf` are not supported")

    def upper_quantile(self, q: Array) -> Array:
        return self.quantile(1.0 - q)

    def standard(self, x: Array) -> Array:
        return (np.asarray(x, dtype=np.float64) - self.loc) / self.scale

    def logpdf(self, x: Array) -> Array:
        z = self.standard(x)
        outside = (z < self.low) | (z > self.high)
        log = self.log_density(np.where(outside, self.inside, z)) - np.log(self.scale)
        return self.checked(np.where(outside, -np.inf, log))

    def pdf(self, x: Array) -> Array:
        return exponential(self.logpdf(x))

    def cumulative(self, x: Array, function: Any, before: float, after: float) -> Array:
        z = self.standard(x)
        within = function(np.where((z <= self.low) | (z >= self.high), self.inside, z))
        return self.checked(
            np.where(z <= self.low, before, np.where(z >= self.high, after, within))
        )

    def cdf(self, x: Array) -> Array:
        return self.cumulative(x, self.below, 0.0, 1.0)

    def sf(self, x: Array) -> Array:
        return self.cumulative(x, self.above, 1.0, 0.0)

    def logcdf(self, x: Array) -> Array:
        return self.cumulative(x, self.log_below, -np.inf, 0.0)

    def logsf(self, x: Array) -> Array:
        return self.cumulative(x, self.log_above, 0.0, -np.inf)

    def inverse(self, q: Array, function: Any, first: Array, last: Array) -> Array:
        q = np.asarray(q, dtype=np.float64)
        within = (q > 0) & (q < 1)
        ends = np.where(q == 0, first, np.where(q == 1, last, np.nan))
        z = np.where(within, function(np.where(within, q, 0.5)), ends)
        return self.checked(self.loc + self.scale * z)

    def ppf(self, q: Array) -> Array:
        return self.inverse(q, self.quantile, self.low, self.high)

    def isf(self, q: Array) -> Array:
        return self.inverse(q, self.upper_quantile, self.high, self.low)

    def interval(self, confidence: Array) -> tuple[Array, Array]:
        confidence = np.asarray(confidence)
        if np.any((confidence < 0) | (confidence > 1)):
            raise ValueError("the confidence must lie between 0 and 1")
        return self.ppf(0.5 - 0.5 * confidence), self.ppf(0.5 + 0.5 * confidence)


class Discrete(Distribution):
    low: Any = 0
    loc: Any = 0

    def log_mass(self, k: Array) -> Array:
        raise NotImplementedError

    def logpmf(self, k: Array) -> Array:
        k = np.subtract(k, self.loc)
        outside = (k < self.low) | (k > self.high) | (np.floor(k) < k)
        log = self.log_mass(np.where(outside, self.low, np.floor(k)))
        return self.checked(np.where(outside, -np.inf, log))

    def pmf(self, k: Array) -> Array:
        return exponential(self.logpmf(k))

    def cumulative(self, k: Array, function: Any, before: float) -> Array:
        k = np.floor(np.subtract(k, self.loc))
        within = function(np.where((k < self.low) | (k >= self.high), self.low, k))
        result = np.where(k < self.low, before, np.where(k >= self.high, 1.0 - before, within))
        return self.checked(result)

    def cdf(self, k: Array) -> Array:
        return self.cumulative(k, self.below, 0.0)

    def sf(self, k: Array) -> Array:
        return self.cumulative(k, self.above, 1.0)

    def logcdf(self, k: Array) -> Array:
        return np.log(self.cdf(k))

    def logsf(self, k: Array) -> Array:
        return np.log(self.sf(k))


def _methods_of(kind: Any) -> list[str]:
    tails = [] if kind.below is Distribution.below else ["cdf", "sf", "logcdf", "logsf"]
    if issubclass(kind, Discrete):
        return ["pmf", "logpmf", *tails]
    quantiles = [] if kind.quantile is Continuous.quantile else ["ppf", "isf", "interval"]
    return ["pdf", "logpdf", *tails, *quantiles]


def _define_method(distribution: Any, kind: Any, name: str) -> None:
    method = getattr(kind, name)
    point = method.__code__.co_varnames[1]  # `x`, `k` or `q`, as SciPy calls it

    @defines(getattr(distribution, name))
    def of_distribution(*args: Array, **kwargs: Array) -> Array:
        if len(args) > 0:
            return method(kind(*args[1:], **kwargs), args[0])
        parameters = {key: value for key, value in kwargs.items() if key != point}
        return method(kind(**parameters), kwargs[point])


def family(distribution: Any) -> Any:
    """The decorated class describes `distribution`."""

    def register(kind: Any) -> Any:
        FAMILIES[distribution.name] = type(distribution), kind
        defines(distribution)(lambda *args, **kwargs: kind(*args, **kwargs))
        for name in _methods_of(kind):
            _define_method(distribution, kind, name)
        return kind

    return register


def _thawed(frozen: Any) -> Any:
    generator, kind = FAMILIES.get(frozen.dist.name, (None, None))
    if type(frozen.dist) is not generator:
        raise UnsupportedError(f"the distribution `{frozen.dist.name}` is not supported")
    return kind(*frozen.args, **frozen.kwds)


def _define_frozen_method(name: str) -> None:
    """For a distribution that was frozen with constants, and is asked about a varied point."""

    @defines(getattr(type(stats.norm()), name))
    def of_frozen(self: Any, x: Array) -> Array:
        return getattr(_thawed(self), name)(x)


for method_name in ("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf"):
    _define_frozen_method(method_name)
