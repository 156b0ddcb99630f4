"""The discrete distributions of `scipy.stats`."""

from __future__ import annotations

import numpy as np
from scipy import special as sp
from scipy import stats

from adcompiler.library.scipy.distributions import Discrete, double, exponential, family
from adcompiler.rules.axes import Array


def _log_choose(n: Array, k: Array) -> Array:
    return sp.gammaln(n + 1.0) - (sp.gammaln(k + 1.0) + sp.gammaln(n - k + 1.0))


# A power of a probability, as a logarithm and a factor. Where the probability is zero, only a
# plain power has the slope, and the logarithm is left at zero.
def _power(p: Array, k: Array) -> tuple[Array, Array]:
    return sp.xlogy(k, np.where(p == 0, 1.0, p)), np.where(p == 0, p, 1.0) ** k


def _power_of_rest(p: Array, k: Array) -> tuple[Array, Array]:
    return sp.xlog1py(k, -np.where(p == 1, 0.0, p)), np.where(p == 1, 1.0 - p, 1.0) ** k


def _scaled(log: Array, factor: Array) -> Array:
    """`log` is large only where `factor` is zero."""
    return exponential(np.where(log > 700.0, 700.0, log)) * factor


@family(stats.poisson)
class Poisson(Discrete):
    def __init__(self, mu: Array, loc: Array = 0) -> None:
        self.mu, self.loc = double(mu), loc
        self.valid = self.mu >= 0

    def log_mass(self, k: Array) -> Array:
        return sp.xlogy(k, self.mu) - self.mu - sp.gammaln(k + 1.0)

    def mass(self, k: Array) -> Array:
        log, factor = _power(self.mu, k)
        return _scaled(log - self.mu - sp.gammaln(k + 1.0), factor)

    def below(self, z: Array) -> Array:
        return sp.gammaincc(z + 1.0, self.mu)

    def above(self, z: Array) -> Array:
        return sp.gammainc(z + 1.0, self.mu)


@family(stats.binom)
class Binomial(Discrete):
    def __init__(self, n: Array, p: Array, loc: Array = 0) -> None:
        self.high, self.p, self.loc = np.floor(double(n)), double(p), loc
        self.valid = (self.high == n) & (self.high >= 0) & (self.p >= 0) & (self.p <= 1)

    def log_mass(self, k: Array) -> Array:
        return _log_choose(self.high, k) + sp.xlogy(k, self.p) + sp.xlog1py(self.high - k, -self.p)

    def mass(self, k: Array) -> Array:
        hits, misses = _power(self.p, k), _power_of_rest(self.p, self.high - k)
        return _scaled(_log_choose(self.high, k) + hits[0] + misses[0], hits[1] * misses[1])

    def below(self, z: Array) -> Array:
        return sp.betaincc(z + 1.0, self.high - z, self.p)

    def above(self, z: Array) -> Array:
        return sp.betainc(z + 1.0, self.high - z, self.p)


@family(stats.bernoulli)
class Bernoulli(Binomial):
    def __init__(self, p: Array, loc: Array = 0) -> None:
        Binomial.__init__(self, 1, p, loc)


@family(stats.nbinom)
class NegativeBinomial(Discrete):
    def __init__(self, n: Array, p: Array, loc: Array = 0) -> None:
        self.n, self.p, self.loc = double(n), double(p), loc
        self.valid = (self.n > 0) & (self.p > 0) & (self.p <= 1)

    def log_of_hits(self, k: Array) -> Array:
        count = sp.gammaln(self.n + k) - sp.gammaln(k + 1.0) - sp.gammaln(self.n)
        return count + self.n * np.log(self.p)

    def log_mass(self, k: Array) -> Array:
        return self.log_of_hits(k) + sp.xlog1py(k, -self.p)

    def mass(self, k: Array) -> Array:
        log, factor = _power_of_rest(self.p, k)
        return _scaled(self.log_of_hits(k) + log, factor)

    def below(self, z: Array) -> Array:
        return sp.betainc(self.n, z + 1.0, self.p)

    def above(self, z: Array) -> Array:
        return sp.betaincc(self.n, z + 1.0, self.p)


@family(stats.geom)
class Geometric(Discrete):
    low = 1

    def __init__(self, p: Array, loc: Array = 0) -> None:
        self.p, self.loc = double(p), loc
        self.valid = (self.p > 0) & (self.p <= 1)

    def log_mass(self, k: Array) -> Array:
        return np.log(self.p) + sp.xlog1py(k - 1.0, -self.p)

    def mass(self, k: Array) -> Array:
        return self.p * self.above(k - 1.0)

    def below(self, z: Array) -> Array:
        log, factor = _power_of_rest(self.p, z)
        return np.where(self.p == 1, 1.0 - factor, -np.expm1(log))

    def above(self, z: Array) -> Array:
        return _scaled(*_power_of_rest(self.p, z))

    def log_above(self, z: Array) -> Array:
        return sp.xlog1py(z, -self.p)


@family(stats.betabinom)
class BetaBinomial(Discrete):
    def __init__(self, n: Array, a: Array, b: Array, loc: Array = 0) -> None:
        self.high, self.alpha, self.beta, self.loc = np.floor(double(n)), double(a), double(b), loc
        self.valid = (self.high == n) & (self.high >= 0) & (self.alpha > 0) & (self.beta > 0)

    def log_mass(self, k: Array) -> Array:
        mixed = sp.betaln(k + self.alpha, self.high - k + self.beta) - sp.betaln(
            self.alpha, self.beta
        )
        return mixed - np.log(self.high + 1.0) - sp.betaln(self.high - k + 1.0, k + 1.0)
