"""The continuous distributions of `scipy.stats`, each in its standard form."""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp
from scipy import stats

from adcompiler.library.elementwise import LOG_2
from adcompiler.library.scipy.distributions import (
    Continuous,
    double,
    exponential,
    family,
    log_of_rest,
    offset,
)
from adcompiler.library.scipy.special import ROOT_2
from adcompiler.rules.axes import Array
from adcompiler.rules.registry import defines, elementwise
from adcompiler.rules.scipy.incomplete import student_log_density
from adcompiler.rules.scipy.special import LOG_ROOT_2PI

ABOVE_ZERO = 5e-324  # the low end of a support that leaves zero out


class Symmetric(Continuous):
    def above(self, z: Array) -> Array:
        return self.below(-z)

    def log_above(self, z: Array) -> Array:
        return self.log_below(-z)

    def upper_quantile(self, q: Array) -> Array:
        return -self.quantile(q)


@family(stats.norm)
class Normal(Symmetric):
    def log_density(self, z: Array) -> Array:
        return -0.5 * z * z - LOG_ROOT_2PI

    def below(self, z: Array) -> Array:
        return sp.ndtr(z)

    def log_below(self, z: Array) -> Array:
        return sp.log_ndtr(z)

    def quantile(self, q: Array) -> Array:
        return sp.ndtri(q)


# The three most common calls of all skip the general machinery.
def _standard(x: Array, loc: Array, scale: Array) -> Array:
    return offset(x, loc) / np.where(np.greater(scale, 0), double(scale), np.nan)


@defines(stats.norm.logpdf)
def normal_logpdf(x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = _standard(x, loc, scale)
    return -0.5 * z * z - (LOG_ROOT_2PI + np.log(double(scale)))


@defines(stats.norm.pdf)
def normal_pdf(x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    return exponential(normal_logpdf(x, loc, scale))


@defines(stats.norm.cdf)
def normal_cdf(x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    gap = offset(x, loc)
    infinite = np.isinf(gap)  # an open-ended bin's edge, which does not move with the scale
    z = _standard(np.where(infinite, 0.0, gap), 0.0, scale)
    return sp.ndtr(z + np.where(infinite, gap, 0.0))


@family(stats.t)
class Student(Symmetric):
    def __init__(self, df: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.df = double(df)
        self.place(loc, scale, self.df > 0)

    def log_density(self, z: Array) -> Array:
        return student_log_density(self.df, z)

    def below(self, z: Array) -> Array:
        return sp.stdtr(self.df, z)

    def quantile(self, q: Array) -> Array:
        return sp.stdtrit(self.df, q)


@family(stats.laplace)
class Laplace(Symmetric):
    def log_density(self, z: Array) -> Array:
        return -np.abs(z) - LOG_2

    def below(self, z: Array) -> Array:
        tail = 0.5 * np.exp(np.where(z > 0, -z, z))
        return np.where(z > 0, 1.0 - tail, tail)

    def log_below(self, z: Array) -> Array:
        return np.where(z > 0, np.log1p(-0.5 * np.exp(-np.abs(z))), z - LOG_2)

    def quantile(self, q: Array) -> Array:
        return np.where(q > 0.5, -np.log(2.0 - 2.0 * q), np.log(2.0 * q))


@family(stats.logistic)
class Logistic(Symmetric):
    def log_density(self, z: Array) -> Array:
        return sp.log_expit(z) + sp.log_expit(-z)

    def below(self, z: Array) -> Array:
        return sp.expit(z)

    def log_below(self, z: Array) -> Array:
        return sp.log_expit(z)

    def quantile(self, q: Array) -> Array:
        return sp.logit(q)


@family(stats.cauchy)
class Cauchy(Symmetric):
    def log_density(self, z: Array) -> Array:
        return -2.0 * np.log(np.hypot(1.0, z)) - math.log(math.pi)

    def below(self, z: Array) -> Array:
        return np.arctan2(1.0, -z) / math.pi

    def quantile(self, q: Array) -> Array:
        tail = 1.0 / np.tan(math.pi * np.where(q > 0.5, 1.0 - q, q))
        middle = np.tan(math.pi * (q - 0.5))
        return np.where(np.abs(q - 0.5) < 0.25, middle, np.where(q > 0.5, tail, -tail))


@family(stats.uniform)
class Uniform(Continuous):
    low, high = 0.0, 1.0

    def log_density(self, z: Array) -> Array:
        return 0.0 * z

    def below(self, z: Array) -> Array:
        return z

    def quantile(self, q: Array) -> Array:
        return q


@family(stats.lognorm)
class LogNormal(Continuous):
    low = ABOVE_ZERO

    def __init__(self, s: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.s = double(s)
        self.place(loc, scale, self.s > 0)

    def log_density(self, z: Array) -> Array:
        return normal_logpdf(np.log(z), 0.0, self.s) - np.log(z)

    def below(self, z: Array) -> Array:
        return sp.ndtr(np.log(z) / self.s)

    def above(self, z: Array) -> Array:
        return sp.ndtr(-np.log(z) / self.s)

    def log_below(self, z: Array) -> Array:
        return sp.log_ndtr(np.log(z) / self.s)

    def log_above(self, z: Array) -> Array:
        return sp.log_ndtr(-np.log(z) / self.s)

    def quantile(self, q: Array) -> Array:
        return np.exp(self.s * sp.ndtri(q))

    def upper_quantile(self, q: Array) -> Array:
        return np.exp(-self.s * sp.ndtri(q))


@family(stats.halfnorm)
class HalfNormal(Continuous):
    low = 0.0

    def log_density(self, z: Array) -> Array:
        return LOG_2 - 0.5 * z * z - LOG_ROOT_2PI

    def below(self, z: Array) -> Array:
        return sp.erf(z / ROOT_2)

    def above(self, z: Array) -> Array:
        return sp.erfc(z / ROOT_2)

    def quantile(self, q: Array) -> Array:
        return ROOT_2 * sp.erfinv(q)

    def upper_quantile(self, q: Array) -> Array:
        return ROOT_2 * sp.erfcinv(q)


@family(stats.halfcauchy)
class HalfCauchy(Continuous):
    low = 0.0

    def log_density(self, z: Array) -> Array:
        return math.log(2.0 / math.pi) - np.log1p(z * z)

    def below(self, z: Array) -> Array:
        return np.arctan(z) * (2.0 / math.pi)

    def quantile(self, q: Array) -> Array:
        return np.tan(0.5 * math.pi * q)

    def above(self, z: Array) -> Array:
        return np.arctan2(1.0, z) * (2.0 / math.pi)

    def upper_quantile(self, q: Array) -> Array:
        return 1.0 / np.tan(0.5 * math.pi * q)


def _normal_log_below(z: Array) -> Array:
    infinite = np.isinf(z)
    return np.where(infinite, np.minimum(z, 0.0), sp.log_ndtr(np.where(infinite, 0.0, z)))


def _normal_log_between(a: Array, b: Array) -> Array:
    """The mass of an interval, from the tail that keeps its digits."""
    top = _normal_log_below(np.where(a > 0, -a, b))
    return top + log_of_rest(_normal_log_below(np.where(a > 0, -b, a)) - top)


def _normal_quantile_from(end: Array, log_mass: Array) -> Array:
    """The point with so much mass between `end` and itself, which is at or above `end`."""
    log_rest = _normal_log_below(-end)
    is_right = end >= 0
    left = np.logaddexp(_normal_log_below(end), np.where(is_right, -np.inf, log_mass))
    right = log_rest + log_of_rest(np.where(is_right, log_mass - log_rest, -1.0))
    return np.where(is_right, -1.0, 1.0) * sp.ndtri_exp(np.where(is_right, right, left))


@family(stats.truncnorm)
class TruncatedNormal(Continuous):
    def __init__(self, a: Array, b: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.low, self.high = double(a), double(b)
        self.inside = 0.5 * (np.clip(-1.0, self.low, self.high) + np.clip(1.0, self.low, self.high))
        self.log_mass = _normal_log_between(self.low, self.high)
        self.place(loc, scale, self.low < self.high)

    def log_density(self, z: Array) -> Array:
        return -0.5 * z * z - LOG_ROOT_2PI - self.log_mass

    def log_shares(self, z: Array) -> tuple[Array, Array]:
        below, above = _normal_log_between(self.low, z), _normal_log_between(z, self.high)
        return below - self.log_mass, above - self.log_mass

    def log_below(self, z: Array) -> Array:
        below, above = self.log_shares(z)
        return np.where(above < below, log_of_rest(above), below)

    def log_above(self, z: Array) -> Array:
        below, above = self.log_shares(z)
        return np.where(below < above, log_of_rest(below), above)

    def below(self, z: Array) -> Array:
        return np.exp(self.log_below(z))

    def above(self, z: Array) -> Array:
        return np.exp(self.log_above(z))

    def from_nearer_end(self, below: Array, above: Array) -> Array:
        is_low = below <= 0.5
        end = np.where(is_low, self.low, -self.high)
        point = _normal_quantile_from(end, np.log(np.where(is_low, below, above)) + self.log_mass)
        return np.where(is_low, point, -point)

    def quantile(self, q: Array) -> Array:
        return self.from_nearer_end(q, 1.0 - q)

    def upper_quantile(self, q: Array) -> Array:
        return self.from_nearer_end(1.0 - q, q)


def skew_normal_below(z: Array, a: Array) -> Array:
    """SciPy's own, which integrates the density where Owen's formula cancels."""
    return stats.skewnorm.cdf(z, a)


elementwise(
    skew_normal_below,
    lambda out, z, a: 2.0 * np.exp(-0.5 * z * z - LOG_ROOT_2PI) * sp.ndtr(a * z),
    lambda out, z, a: -np.exp(-0.5 * z * z * (1.0 + a * a)) / (math.pi * (1.0 + a * a)),
)


@family(stats.skewnorm)
class SkewNormal(Continuous):
    def __init__(self, a: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.alpha = double(a)
        self.place(loc, scale, np.isfinite(a))

    def log_density(self, z: Array) -> Array:
        return LOG_2 - 0.5 * z * z - LOG_ROOT_2PI + sp.log_ndtr(self.alpha * z)

    def below(self, z: Array) -> Array:
        return skew_normal_below(z, self.alpha)

    def above(self, z: Array) -> Array:
        return skew_normal_below(-z, -self.alpha)


@family(stats.vonmises)
class VonMises(Continuous):
    def __init__(self, kappa: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.kappa = double(kappa)
        self.place(loc, scale, self.kappa >= 0)

    def log_density(self, z: Array) -> Array:
        fall = 2.0 * self.kappa * np.sin(0.5 * z) ** 2
        # The last two terms are equal, but at zero the slope of `i0e` is that of neither side.
        return -fall - np.log(2 * math.pi * sp.i0e(self.kappa)) + (self.kappa - np.abs(self.kappa))


@family(stats.gamma)
class Gamma(Continuous):
    low = 0.0

    def __init__(self, a: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.alpha = double(a)
        self.place(loc, scale, self.alpha > 0)

    def log_density(self, z: Array) -> Array:
        return sp.xlogy(self.alpha - 1.0, z) - z - sp.gammaln(self.alpha)

    def below(self, z: Array) -> Array:
        return sp.gammainc(self.alpha, z)

    def above(self, z: Array) -> Array:
        return sp.gammaincc(self.alpha, z)

    def quantile(self, q: Array) -> Array:
        return sp.gammaincinv(self.alpha, q)

    def upper_quantile(self, q: Array) -> Array:
        return sp.gammainccinv(self.alpha, q)


@family(stats.chi2)
class ChiSquared(Gamma):
    def __init__(self, df: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.alpha = 0.5 * double(df)
        self.place(loc, 2.0 * double(scale), self.alpha > 0)


@family(stats.invgamma)
class InverseGamma(Gamma):
    low = ABOVE_ZERO

    def log_density(self, z: Array) -> Array:
        return -(self.alpha + 1.0) * np.log(z) - 1.0 / z - sp.gammaln(self.alpha)

    def below(self, z: Array) -> Array:
        return sp.gammaincc(self.alpha, 1.0 / z)

    def above(self, z: Array) -> Array:
        return sp.gammainc(self.alpha, 1.0 / z)

    def quantile(self, q: Array) -> Array:
        return 1.0 / sp.gammainccinv(self.alpha, q)

    def upper_quantile(self, q: Array) -> Array:
        return 1.0 / sp.gammaincinv(self.alpha, q)


@family(stats.beta)
class Beta(Continuous):
    low, high = 0.0, 1.0

    def __init__(self, a: Array, b: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.alpha, self.beta = double(a), double(b)
        self.place(loc, scale, (self.alpha > 0) & (self.beta > 0))

    def log_density(self, z: Array) -> Array:
        return (
            sp.xlogy(self.alpha - 1.0, z)
            + sp.xlog1py(self.beta - 1.0, -z)
            - sp.betaln(self.alpha, self.beta)
        )

    def below(self, z: Array) -> Array:
        return sp.betainc(self.alpha, self.beta, z)

    def above(self, z: Array) -> Array:
        return sp.betaincc(self.alpha, self.beta, z)

    def quantile(self, q: Array) -> Array:
        return sp.betaincinv(self.alpha, self.beta, q)

    def upper_quantile(self, q: Array) -> Array:
        return sp.betainccinv(self.alpha, self.beta, q)


@family(stats.invgauss)
class InverseGaussian(Continuous):
    low = ABOVE_ZERO

    def __init__(self, mu: Array, loc: Array = 0.0, scale: Array = 1.0) -> None:
        self.mu = double(mu)
        self.place(loc, scale, self.mu > 0)

    def log_density(self, z: Array) -> Array:
        return -0.5 * (z / self.mu - 1.0) ** 2 / z - 1.5 * np.log(z) - LOG_ROOT_2PI

    def log_terms(self, z: Array, side: float) -> tuple[Array, Array]:
        """A normal tail, and the ratio to it of the mirrored one."""
        unit = 1.0 / np.sqrt(z)
        tail = sp.log_ndtr(side * unit * (z / self.mu - 1.0))
        return tail, 2.0 / self.mu + sp.log_ndtr(-unit * (z / self.mu + 1.0)) - tail

    def log_below(self, z: Array) -> Array:
        tail, ratio = self.log_terms(z, 1.0)
        return tail + np.log1p(np.exp(ratio))

    def log_above(self, z: Array) -> Array:
        tail, ratio = self.log_terms(z, -1.0)
        return tail + np.log1p(-np.exp(np.minimum(ratio, 0.0)))

    def below(self, z: Array) -> Array:
        return np.exp(self.log_below(z))

    def above(self, z: Array) -> Array:
        return np.exp(self.log_above(z))
