"""Multivariate densities and summary statistics of `scipy.stats`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp
from scipy import stats

from adcompiler.library.draws import normal, standard_of
from adcompiler.library.scipy.distributions import double
from adcompiler.library.stand_ins import Twinned, lacking, valued_as
from adcompiler.rules.axes import Array, Axes, axes_of, count_of, inexact, spread
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines, inert
from adcompiler.rules.scipy.special import LOG_ROOT_2PI
from adcompiler.runtime.errors import UnsupportedError

inert(stats.rankdata)

SINGULAR = 1e6 * 2.0**-52


def _factor(mean: Array, cov: Array) -> tuple[Array, Array, Array]:
    """The mean as a vector, the Cholesky factor of `cov`, and its inverse."""
    cov = np.asarray(double(1.0 if cov is None else cov))
    centre = np.zeros(len(np.atleast_1d(cov))) if mean is None else np.atleast_1d(double(mean))
    n = len(centre)
    fits = centre.ndim == 1 and cov.ndim <= 2 and cov.shape == (n,) * cov.ndim
    supported(fits and np.all(np.isfinite(cov)), "`cov` must be finite, and match the mean")
    factor = np.linalg.cholesky(cov if cov.ndim == 2 else np.diag(cov * np.ones(n)))
    inverse = np.linalg.inv(factor)
    # This product bounds the condition number, past which SciPy calls a matrix singular.
    if np.sum(factor * factor) * np.sum(inverse * inverse) > 1.0 / SINGULAR:
        _require_regular(cov)
    return centre, factor, inverse


def _whitened(x: Array, mean: Array, cov: Array) -> tuple[Array, Array, int]:
    """Squared distances in units of `cov`, half its log determinant, and the dimension."""
    (centre, factor, inverse), x = _factor(mean, cov), np.atleast_1d(double(x))
    n = len(centre)
    if x.ndim == 1 and len(x) != n:  # several points on a line
        supported(n == 1 or len(x) == 1, "a point must have one entry for each dimension")
        x = x.reshape((-1, 1))
    z = (x - centre) @ inverse.T
    return np.sum(z * z, axis=-1), np.sum(np.log(np.diagonal(factor))), n


def _require_regular(cov: Array) -> None:
    """SciPy would drop the directions whose variance is below about this share of the largest."""
    cov = constant(np.asarray(1.0 if cov is None else cov, np.float64))
    variances = np.linalg.eigvalsh(cov) if cov.ndim == 2 else cov
    if np.min(variances) <= SINGULAR * np.max(variances):
        raise UnsupportedError("a singular covariance is not supported: add to its diagonal")


@defines(stats.multivariate_normal.logpdf)
def normal_logpdf(
    x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    if allow_singular:
        _require_regular(cov)
    squares, half_log_det, n = _whitened(x, mean, cov)
    return np.squeeze(-0.5 * squares - half_log_det - n * LOG_ROOT_2PI)[()]


@defines(stats.multivariate_normal.pdf)
def normal_pdf(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    return np.exp(normal_logpdf(x, mean, cov, allow_singular))


_FROZEN_NORMAL = type(stats.multivariate_normal())


class MultivariateNormal(Twinned, of=(_FROZEN_NORMAL,)):
    """Stands in for a frozen `multivariate_normal` whose parameters are varied."""

    def __init__(self, mean: Array, cov: Array, allow_singular: bool) -> None:
        # SciPy factors the covariance now, and keeps the very array of a mean in doubles.
        _factor(mean, cov)
        mean = None if mean is None else double(mean)
        self._parameters = mean, np.array(1.0 if cov is None else cov), allow_singular

    def logpdf(self, x: Array) -> Array:
        return normal_logpdf(x, *self._parameters)

    def pdf(self, x: Array) -> Array:
        return normal_pdf(x, *self._parameters)


defines(stats.multivariate_normal)(
    lambda mean=None, cov=1, allow_singular=False: MultivariateNormal(mean, cov, allow_singular)
)
defines(_FROZEN_NORMAL.logpdf)(
    lambda self, x: normal_logpdf(x, self.mean, self.cov, self.allow_singular)
)
defines(_FROZEN_NORMAL.pdf)(lambda self, x: normal_pdf(x, self.mean, self.cov, self.allow_singular))


@defines(stats.multivariate_t.logpdf)
def student_logpdf(x: Array, loc: Array = None, shape: Array = 1, df: Any = 1) -> Array:
    supported(0 < df < 1e12, "the degrees of freedom must be positive, and not huge")
    squares, half_log_det, n = _whitened(x, loc, shape)
    df = double(df)
    scale = sp.gammaln(0.5 * (df + n)) - sp.gammaln(0.5 * df) - 0.5 * n * np.log(math.pi * df)
    return np.squeeze(scale - half_log_det - 0.5 * (df + n) * np.log1p(squares / df))[()]


@defines(stats.dirichlet.logpdf)
def dirichlet_logpdf(x: Array, alpha: Array) -> Array:
    x, alpha = double(x), double(alpha)
    require(alpha.ndim == 1 and 0 <= len(alpha) - len(x) <= 1, "x does not match alpha")
    if len(x) == len(alpha) - 1:
        x = np.concatenate((x, 1.0 - np.sum(x, axis=0, keepdims=True)))
    if np.any(alpha <= 0) or np.any(x < 0) or np.any(np.abs(np.sum(x, axis=0) - 1.0) > 1e-9):
        raise ValueError("alpha must be positive, and x must lie in the simplex")
    require(not np.any((x == 0) & (spread(alpha, 0, x.ndim) < 1)), "the density is infinite")
    supported(np.all(np.isfinite(x)) and np.all(np.isfinite(alpha)), "the arguments must be finite")
    scale = sp.gammaln(np.sum(alpha)) - np.sum(sp.gammaln(alpha))
    return np.squeeze(scale + np.sum(sp.xlogy(spread(alpha, 0, x.ndim) - 1.0, x), axis=0))[()]


@defines(stats.multinomial.logpmf)
def multinomial_logpmf(x: Array, n: Array, p: Array) -> Array:
    counts, p = np.floor(double(x)), double(p)
    is_share = np.all(np.abs(np.sum(p, axis=-1) - 1.0) <= 1e-9) and np.all(p >= 0)
    supported(is_share, "the probabilities of `multinomial` must sum to one")
    supported(np.all(np.greater(n, 0)) and np.all(np.isfinite(counts)), "there must be trials")
    require(counts.shape[-1] == p.shape[-1], "there must be one count for each probability")
    # SciPy takes the last probability to be what the others leave.
    rest = valued_as(constant(p[..., -1:]), -np.sum(p[..., :-1], axis=-1, keepdims=True))
    p = np.concatenate((p[..., :-1], rest), axis=-1)
    terms = sp.xlogy(counts, p) - sp.gammaln(counts + 1.0)
    possible = np.all((counts == x) & (counts >= 0), axis=-1) & (np.sum(counts, axis=-1) == n)
    return np.where(possible, sp.gammaln(np.add(n, 1.0)) + np.sum(terms, axis=-1), -np.inf)[()]


@defines(stats.norm.rvs, once=True)
def normal_draws(
    loc: Array = 0.0, scale: Array = 1.0, size: Any = None, random_state: Any = None
) -> Array:
    if isinstance(random_state, (int, np.integer)):
        random_state = np.random.RandomState(random_state)
    require(np.all(np.greater_equal(scale, 0)), "the scale may not be negative")
    supported(np.any(np.not_equal(scale, 0)), "with no scale, SciPy draws nothing")
    return normal(
        standard_of(np.random if random_state is None else random_state), loc, scale, size
    )


def _sample(a: Array, axis: Axes, least: int = 1) -> Array:
    """What SciPy makes of a sample that is too small varies with the function and the version."""
    a = inexact(a)
    supported(a.dtype.kind == "f" and a.ndim > 0, "a sample must be an array of real numbers")
    supported(axis != () and a.size > 0 and _count(a, axis) >= least, "the sample is too small")
    return a


def _spread_out(a: Array, axis: Axes) -> Array:
    """SciPy has no shape for a sample whose spread is only rounding."""
    a = _sample(a, axis, 2)
    least = (4.0 * np.finfo(a.dtype).eps * np.mean(a, axis=axis)) ** 2
    supported(not np.any(np.var(a, axis=axis) <= least), "the sample is constant")
    return a


@defines(stats.entropy)
def entropy(pk: Array, qk: Array = None, base: Any = None, axis: Axes = 0) -> Array:
    require(base is None or not base <= 0, "`base` must be positive")
    pk = _sample(pk, axis)
    if qk is not None:
        pk, qk = np.broadcast_arrays(pk, _sample(qk, axis))
    p = pk / np.sum(pk, axis=axis, keepdims=True)
    terms = sp.entr(p) if qk is None else sp.rel_entr(p, qk / np.sum(qk, axis=axis, keepdims=True))
    return np.sum(terms, axis=axis) / (1.0 if base is None else np.log(1.0 * base))


def _centred(a: Array, axis: Axes) -> Array:
    return a - np.mean(a, axis=axis, keepdims=True)


@defines(stats.zscore)
def zscore(a: Array, axis: Axes = 0, ddof: int = 0) -> Array:
    a = _spread_out(a, axis)
    return _centred(a, axis) / np.std(a, axis=axis, ddof=ddof, keepdims=True)


@defines(stats.moment)
def moment(a: Array, order: int = 1, axis: Axes = 0) -> Array:
    supported(np.ndim(order) == 0 and order >= 0, "`moment` is supported for one natural order")
    require(order == int(order), "the order must be whole")
    a = _sample(a, axis)
    return np.mean(_centred(a, axis) ** order if order != 1 else np.zeros_like(a), axis=axis)


def _count(a: Array, axis: Axes) -> int:
    return count_of(tuple(np.shape(a)[k] for k in axes_of(axis, np.ndim(a))))


@defines(stats.skew)
def skew(a: Array, axis: int | None = 0, bias: bool = True) -> Array:
    a = _spread_out(a, axis)
    n, biased = _count(a, axis), moment(a, 3, axis) / moment(a, 2, axis) ** 1.5
    return biased if bias or n < 3 else biased * math.sqrt(n * (n - 1)) / (n - 2)


@defines(stats.kurtosis)
def kurtosis(a: Array, axis: int | None = 0, fisher: bool = True, bias: bool = True) -> Array:
    a = _spread_out(a, axis)
    n, excess = _count(a, axis), moment(a, 4, axis) / moment(a, 2, axis) ** 2 - 3.0
    if not bias and n > 3:
        excess = ((n + 1) * excess + 6.0) * (n - 1) / ((n - 2) * (n - 3))
    return excess if fisher else excess + 3.0


@defines(stats.sem)
def sem(a: Array, axis: int | None = 0, ddof: int = 1) -> Array:
    a = _sample(a, axis, 2)
    return np.std(a, axis=axis, ddof=ddof) / math.sqrt(_count(a, axis))


def _average(a: Array, axis: Axes, weights: Array) -> Array:
    """Unlike NumPy's, SciPy's weights broadcast against the sample."""
    return np.average(a, axis, None if weights is None else np.broadcast_to(weights, a.shape))


@defines(stats.gmean)
def gmean(a: Array, axis: Axes = 0, *, weights: Array = None) -> Array:
    return np.exp(_average(np.log(_sample(a, axis)), axis, weights))


@defines(stats.hmean)
def hmean(a: Array, axis: Axes = 0, *, weights: Array = None) -> Array:
    a = _sample(a, axis)
    supported(not np.any(a < 0), "the sample may not be negative")
    # A lone zero has a slope, which dividing by it would lose. So all is measured against it.
    is_zero = a == 0
    zeros = np.sum(is_zero, axis=axis, keepdims=True)
    lone = np.sum(np.where(is_zero & (zeros == 1), a, 0.0), axis=axis, keepdims=True)
    unit = np.where(zeros == 0, 1.0, lone)
    ratios = np.where(is_zero, 1.0, unit / np.where(is_zero, 1.0, a))
    return (np.squeeze(unit, axes_of(axis, a.ndim)) / _average(ratios, axis, weights))[()]


class Correlation(NamedTuple):
    statistic: Any
    pvalue: Any

    @property
    def correlation(self) -> Any:
        return self.statistic

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else lacking(name)


@defines(stats.pearsonr)
def pearsonr(x: Array, y: Array) -> Correlation:
    if np.ndim(x) != 1 or np.ndim(y) != 1:
        raise UnsupportedError("`pearsonr` is supported only for vectors")
    x, y = _spread_out(x, 0), _spread_out(y, 0)
    supported(len(x) > 2 and np.all(np.isfinite(x * x + y * y)), "there must be three finite pairs")
    r, shape = np.corrcoef(x, y)[0, 1], 0.5 * len(x) - 1.0
    return Correlation(r, 2.0 * sp.betainc(shape, shape, 0.5 - 0.5 * np.minimum(np.abs(r), 1.0)))


class Regression(NamedTuple):
    slope: Any
    intercept: Any
    rvalue: Any
    pvalue: Any
    stderr: Any

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else lacking(name)


@defines(stats.linregress)
def linregress(x: Array, y: Array) -> Regression:
    r, p = pearsonr(x, y)
    c = np.cov(x, y)
    slope = c[0, 1] / c[0, 0]
    error = np.sqrt(np.maximum(1.0 - r * r, 0.0) * c[1, 1] / c[0, 0] / (len(x) - 2))
    return Regression(slope, np.mean(y) - slope * np.mean(x), r, p, error)
