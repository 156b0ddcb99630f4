"""What the distributions of `scipy.stats` share: location, scale, support and their methods.

A family is a class that takes SciPy's parameters and describes the standard form. The families
are in `continuous`, `extremes` and `discrete`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError

FAMILIES: dict[str, Any] = {}


def exponential(log: Array) -> Array:
    """`exp`, but flat where it is zero, however steep the logarithm is there."""
    return np.where(log == -np.inf, 0.0, np.exp(log))[()]


def double(x: Array) -> Array:
    """A parameter as SciPy computes with it."""
    supported(not np.iscomplexobj(x), "a distribution takes real numbers")
    return np.float64(x) if bool(np.isscalar(x)) else np.asarray(x, np.float64)


def offset(x: Array, loc: Array) -> Array:
    """`x - loc`, in doubles. SciPy's own difference wraps around if both are narrow integers."""
    if np.asarray(x).dtype.kind in "iu" and np.asarray(loc).dtype.kind in "iu":
        return double(np.asarray(x) - np.asarray(loc))
    return double(x) - double(loc)


def log_of_rest(log: Array) -> Array:
    """`log(1 - exp(log))`, with its digits at both ends."""
    is_small = log < -0.7
    small, large = np.where(is_small, log, -1.0), np.where(is_small, -1.0, log)
    return np.where(is_small, np.log1p(-np.exp(small)), np.log(-np.expm1(large)))


def _log_of(share: Array, rest: Array) -> Array:
    """The logarithm of a probability. Near one, only the `rest` still has the digits."""
    is_most = share > 0.5
    return np.where(is_most, np.log1p(-np.where(is_most, rest, 0.0)), np.log(share))


class Distribution:
    low: Any = -np.inf  # the support of the standard form
    high: Any = np.inf
    valid: Any = True  # whether the shapes are

    def below(self, z: Array) -> Array:
        raise UnsupportedError("this distribution's `cdf` and `sf` are not supported")

    def above(self, z: Array) -> Array:
        return 1.0 - self.below(z)

    def log_below(self, z: Array) -> Array:
        return _log_of(self.below(z), self.above(z))

    def log_above(self, z: Array) -> Array:
        return _log_of(self.above(z), self.below(z))

    def checked(self, result: Array) -> Array:
        return np.where(self.valid, result, np.nan)[()]

    def cumulative(self, x: Array, function: Any, before: float, after: float) -> Array:
        raise NotImplementedError

    def cdf(self, x: Array) -> Array:
        return self.cumulative(x, self.below, 0.0, 1.0)

    def sf(self, x: Array) -> Array:
        return self.cumulative(x, self.above, 1.0, 0.0)

    def logcdf(self, x: Array) -> Array:
        return self.cumulative(x, self.log_below, -np.inf, 0.0)

    def logsf(self, x: Array) -> Array:
        return self.cumulative(x, self.log_above, 0.0, -np.inf)


class Continuous(Distribution):
    inside: Any = 0.5  # a point of the support, where nothing overflows or is undefined

    def __init__(self, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.place(loc, scale, True)

    def place(self, loc: Array, scale: Array, valid: Array) -> None:
        self.loc, self.scale = loc, double(scale)
        self.valid = valid & (self.scale > 0)

    def log_density(self, z: Array) -> Array:
        raise NotImplementedError

    def quantile(self, q: Array) -> Array:
        raise UnsupportedError("this distribution's `ppf` and `isf` are not supported")

    def upper_quantile(self, q: Array) -> Array:
        return self.quantile(1.0 - q)

    def standard(self, x: Array) -> Array:
        return offset(x, self.loc) / self.scale

    def logpdf(self, x: Array) -> Array:
        z = self.standard(x)
        outside = (z < self.low) | (z > self.high) | np.isinf(z)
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

    def inverse(self, q: Array, function: Any, first: Array, last: Array) -> Array:
        q = double(q)
        within = (q > 0) & (q < 1)
        ends = np.where(q == 0, first, np.where(q == 1, last, np.nan))
        z = np.where(within, function(np.where(within, q, 0.5)), ends)
        return self.checked(double(self.loc) + self.scale * z)

    def ppf(self, q: Array) -> Array:
        return self.inverse(q, self.quantile, self.low, self.high)

    def isf(self, q: Array) -> Array:
        return self.inverse(q, self.upper_quantile, self.high, self.low)

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: Array) -> tuple[Array, Array]:
        confidence = np.asarray(confidence)
        is_outside = np.any((confidence < 0) | (confidence > 1))
        require(not is_outside, "the confidence must lie between 0 and 1")
        return self.ppf(0.5 - 0.5 * confidence), self.ppf(0.5 + 0.5 * confidence)


class Discrete(Distribution):
    low: Any = 0
    loc: Any = 0

    def log_mass(self, k: Array) -> Array:
        raise NotImplementedError

    def mass(self, k: Array) -> Array:
        return exponential(self.log_mass(k))

    def pointwise(self, k: Array, function: Any, elsewhere: float) -> Array:
        k = offset(k, self.loc)
        outside = (k < self.low) | (k > self.high) | (np.floor(k) < k) | np.isinf(k)
        within = function(np.where(outside, self.low, np.floor(k)))
        return self.checked(np.where(outside, elsewhere, within))

    def logpmf(self, k: Array) -> Array:
        return self.pointwise(k, self.log_mass, -np.inf)

    def pmf(self, k: Array) -> Array:
        return self.pointwise(k, self.mass, 0.0)

    def cumulative(self, x: Array, function: Any, before: float, after: float) -> Array:
        k = np.floor(offset(x, self.loc))
        within = function(np.where((k < self.low) | (k >= self.high), self.low, k))
        within = np.where(k != k, k, within)
        result = self.checked(
            np.where(k < self.low, before, np.where(k >= self.high, after, within))
        )
        # SciPy's `logcdf` is zero past the end, even where the parameters are not valid.
        return np.where(k >= self.high, after, result)[()] if before == -np.inf else result


class Frozen(Twinned, of=(type(stats.norm()), type(stats.poisson(1.0)))):
    """Stands in for a frozen distribution. Like SciPy's, it reads its parameters at each call."""

    def __init__(self, kind: Any, args: tuple[Array, ...], kwds: dict[str, Array]) -> None:
        self._kind, self.args, self.kwds = kind, args, kwds
        self._family()

    def _family(self) -> Any:
        return self._kind(*self.args, **self.kwds)

    def pdf(self, x: Array) -> Array:
        return self._family().pdf(x)

    def logpdf(self, x: Array) -> Array:
        return self._family().logpdf(x)

    def pmf(self, k: Array) -> Array:
        return self._family().pmf(k)

    def logpmf(self, k: Array) -> Array:
        return self._family().logpmf(k)

    def cdf(self, x: Array) -> Array:
        return self._family().cdf(x)

    def sf(self, x: Array) -> Array:
        return self._family().sf(x)

    def logcdf(self, x: Array) -> Array:
        return self._family().logcdf(x)

    def logsf(self, x: Array) -> Array:
        return self._family().logsf(x)

    def ppf(self, q: Array) -> Array:
        return self._family().ppf(q)

    def isf(self, q: Array) -> Array:
        return self._family().isf(q)

    def median(self) -> Array:
        return self._family().median()

    def interval(self, confidence: Array) -> tuple[Array, Array]:
        return self._family().interval(confidence)


def _methods_of(kind: Any) -> list[str]:
    tails = [] if kind.below is Distribution.below else ["cdf", "sf", "logcdf", "logsf"]
    if issubclass(kind, Discrete):
        return ["pmf", "logpmf", *tails]
    quantiles = [] if kind.quantile is Continuous.quantile else ["ppf", "isf", "interval"]
    return ["pdf", "logpdf", *tails, *quantiles]


def _define_method(distribution: Any, kind: Any, name: str) -> None:
    method = getattr(kind, name)
    point = "k" if issubclass(kind, Discrete) else method.__code__.co_varnames[1]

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
        defines(distribution)(lambda *args, **kwargs: Frozen(kind, args, kwargs))
        for name in _methods_of(kind):
            _define_method(distribution, kind, name)
        return kind

    return register


def family_of(frozen: Any) -> Any:
    """The class that describes one of SciPy's frozen distributions, or None."""
    generator, kind = FAMILIES.get(frozen.dist.name, (None, None))
    return kind if type(frozen.dist) is generator else None


def _thawed(frozen: Any) -> Any:
    kind = family_of(frozen)
    supported(kind is not None, f"the distribution `{frozen.dist.name}` is not supported")
    return kind(*frozen.args, **frozen.kwds)


def _define_frozen_method(name: str) -> None:
    """For a distribution that was frozen with constants, and is asked about a varied point."""

    @defines(getattr(type(stats.norm()), name))
    def of_frozen(self: Any, x: Array) -> Array:
        return getattr(_thawed(self), name)(x)


for method_name in ("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf"):
    _define_frozen_method(method_name)
