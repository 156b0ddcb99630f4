"""The distributions of lifetimes and extremes in `scipy.stats`, each in its standard form."""

from __future__ import annotations

import numpy as np
from scipy import special as sp
from scipy import stats

from adcompiler.library.scipy.distributions import Continuous, double, family, log_of_rest
from adcompiler.library.scipy.special import logrel
from adcompiler.rules.axes import Array
from adcompiler.runtime.arithmetic import times


class ByHazard(Continuous):
    """A family given by `log_above`, and by `surviving`, which is its inverse."""

    low = 0.0

    def surviving(self, log_q: Array) -> Array:
        raise NotImplementedError

    def above(self, z: Array) -> Array:
        return np.exp(self.log_above(z))

    def below(self, z: Array) -> Array:
        return -np.expm1(self.log_above(z))

    def log_below(self, z: Array) -> Array:
        return log_of_rest(self.log_above(z))

    def quantile(self, q: Array) -> Array:
        return self.surviving(np.log1p(-q))

    def upper_quantile(self, q: Array) -> Array:
        return self.surviving(np.log(q))


@family(stats.expon)
class Exponential(ByHazard):
    def log_density(self, z: Array) -> Array:
        return -z

    def log_above(self, z: Array) -> Array:
        return -z

    def surviving(self, log_q: Array) -> Array:
        return -log_q


@family(stats.rayleigh)
class Rayleigh(ByHazard):
    def log_density(self, z: Array) -> Array:
        return sp.xlogy(1.0, z) - 0.5 * z * z

    def log_above(self, z: Array) -> Array:
        return -0.5 * z * z

    def surviving(self, log_q: Array) -> Array:
        return np.sqrt(-2.0 * log_q)


@family(stats.weibull_min)
class Weibull(ByHazard):
    def __init__(self, c: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.c = double(c)
        self.place(loc, scale, self.c > 0)

    def log_density(self, z: Array) -> Array:
        return np.log(self.c) + sp.xlogy(self.c - 1.0, z) + self.log_above(z)

    def log_above(self, z: Array) -> Array:
        return -(z**self.c)

    def surviving(self, log_q: Array) -> Array:
        return (-log_q) ** (1.0 / self.c)


@family(stats.fisk)
class LogLogistic(Weibull):
    def log_density(self, z: Array) -> Array:
        return np.log(self.c) + sp.xlogy(self.c - 1.0, z) + 2.0 * self.log_above(z)

    def log_above(self, z: Array) -> Array:
        return sp.log_expit(-self.c * np.log(z))

    def log_below(self, z: Array) -> Array:
        return sp.log_expit(self.c * np.log(z))

    def surviving(self, log_q: Array) -> Array:
        return np.expm1(-log_q) ** (1.0 / self.c)


@family(stats.gompertz)
class Gompertz(Weibull):
    def log_density(self, z: Array) -> Array:
        return np.log(self.c) + z + self.log_above(z)

    def log_above(self, z: Array) -> Array:
        return -self.c * np.expm1(z)

    def surviving(self, log_q: Array) -> Array:
        return np.log1p(-log_q / self.c)


@family(stats.pareto)
class Pareto(ByHazard):
    low, inside = 1.0, 2.0

    def __init__(self, b: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.beta = double(b)
        self.place(loc, scale, self.beta > 0)

    def log_density(self, z: Array) -> Array:
        return np.log(self.beta) - (self.beta + 1.0) * np.log(z)

    def log_above(self, z: Array) -> Array:
        return -self.beta * np.log(z)

    def surviving(self, log_q: Array) -> Array:
        return np.exp(-log_q / self.beta)


def _end(c: Array, bounded: Array, otherwise: float) -> Array:
    return np.where(bounded, 1.0 / np.where(bounded, c, 1.0), otherwise)


@family(stats.genpareto)
class GeneralPareto(ByHazard):
    inside = 0.0

    def __init__(self, c: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.c = double(c)
        self.high = _end(-self.c, self.c < 0, np.inf)
        self.place(loc, scale, np.isfinite(c))

    def log_density(self, z: Array) -> Array:
        return times(1.0 + self.c, self.log_above(z))

    def log_above(self, z: Array) -> Array:
        return -z * logrel(self.c * z)

    def surviving(self, log_q: Array) -> Array:
        return -log_q * sp.exprel(-self.c * log_q)


@family(stats.gumbel_l)
class GumbelOfMinima(ByHazard):
    low = -np.inf

    def log_density(self, z: Array) -> Array:
        return z - np.exp(z)

    def log_above(self, z: Array) -> Array:
        return -np.exp(z)

    def surviving(self, log_q: Array) -> Array:
        return np.log(-log_q)


@family(stats.genextreme)
class GeneralExtreme(Continuous):
    inside = 0.0

    def __init__(self, c: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.c = double(c)
        self.low, self.high = _end(self.c, self.c < 0, -np.inf), _end(self.c, self.c > 0, np.inf)
        self.place(loc, scale, np.isfinite(c))

    def reduced(self, z: Array) -> Array:
        """The Gumbel variable with the same probability."""
        return z * logrel(-self.c * z)

    def log_density(self, z: Array) -> Array:
        y = self.reduced(z)
        is_nil = (y == -np.inf) | ((y == np.inf) & (self.c != 1.0))  # at an end of the support
        return np.where(is_nil, -np.inf, times(self.c - 1.0, y) - np.exp(-y))

    def log_below(self, z: Array) -> Array:
        return -np.exp(-self.reduced(z))

    def below(self, z: Array) -> Array:
        return np.exp(self.log_below(z))

    def above(self, z: Array) -> Array:
        return -np.expm1(self.log_below(z))

    def with_log_below(self, log: Array) -> Array:
        y = -np.log(-log)
        return y * sp.exprel(-self.c * y)

    def quantile(self, q: Array) -> Array:
        return self.with_log_below(np.log(q))

    def upper_quantile(self, q: Array) -> Array:
        return self.with_log_below(np.log1p(-q))


@family(stats.gumbel_r)
class GumbelOfMaxima(GeneralExtreme):
    def __init__(self, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.c = 0.0
        self.place(loc, scale, True)

    def reduced(self, z: Array) -> Array:
        return z
