"""Functions of `scipy.special` that are built from others, and scalar forms of common ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from adcompiler.library.elementwise import scalar_digamma, sinc
from adcompiler.library.reductions import log_of_sum
from adcompiler.rules.axes import Array, Axes, axes_of, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.registry import defines, loop_form
from adcompiler.rules.scipy.special import LOG_ROOT_2PI, ROOT_2PI
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError

ROOT_2 = math.sqrt(2.0)


@defines(sp.logsumexp)
def logsumexp(
    a: Array, axis: Axes = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(inexact(a))
    if np.iscomplexobj(a):
        raise UnsupportedError("`logsumexp` is supported only for real arguments")
    if b is None and not return_sign:
        return log_of_sum(a, axis, keepdims=keepdims)
    weights = np.ones_like(a) if b is None else np.asarray(b)
    # An entry of weight zero does not set the shift, but its weight still has a derivative.
    top = constant(np.max(np.where(weights == 0, -np.inf, a), axis=axis, keepdims=True))
    top = np.where(np.isfinite(top), top, 0.0)
    sums = np.sum(times(weights, np.exp(a - top)), axis=axis, keepdims=keepdims)
    top = top if keepdims else np.squeeze(top, axes_of(axis, top.ndim))
    return (np.log(np.abs(sums)) + top, np.sign(sums)) if return_sign else np.log(sums) + top


@defines(sp.softmax)
def softmax(x: Array, axis: Axes = None) -> Array:
    x = inexact(x)
    weights = np.exp(x - constant(np.max(x, axis=axis, keepdims=True)))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@defines(sp.log_softmax)
def log_softmax(x: Array, axis: Axes = None) -> Array:
    x = inexact(x)
    shifted = x - constant(np.max(x, axis=axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@defines(sp.softplus)
def softplus(x: Array) -> Array:
    return np.logaddexp(0.0, x)


@defines(sp.log_expit)
def log_expit(x: Array) -> Array:
    return -softplus(np.negative(x))


def _define_as(function: Any, equivalent: Any) -> None:
    defines(function)(lambda x: equivalent(x))


_define_as(sp.log1p, np.log1p)
_define_as(sp.expm1, np.expm1)
_define_as(sp.exp2, np.exp2)
_define_as(sp.cbrt, np.cbrt)
defines(sp.sinc)(sinc)
defines(sp.exp10)(lambda x: np.power(10.0, x))
defines(sp.cosm1)(lambda x: -2.0 * np.sin(np.multiply(0.5, x)) ** 2)
defines(sp.sindg)(lambda x: np.sin(np.deg2rad(x)))
defines(sp.cosdg)(lambda x: np.cos(np.deg2rad(x)))
defines(sp.tandg)(lambda x: np.tan(np.deg2rad(x)))
defines(sp.chdtr)(lambda v, x: sp.gammainc(np.multiply(0.5, v), np.multiply(0.5, x)))
defines(sp.chdtrc)(lambda v, x: sp.gammaincc(np.multiply(0.5, v), np.multiply(0.5, x)))
defines(sp.pdtr)(lambda k, m: sp.gammaincc(np.floor(k) + 1.0, m))
defines(sp.pdtrc)(lambda k, m: sp.gammainc(np.floor(k) + 1.0, m))


def _quotient_near_zero(x: Array, numerator: Any, coefficients: tuple[float, ...]) -> Array:
    """`numerator(x) / x`, by its power series where the derivatives of that would cancel."""
    x = inexact(x)
    near = np.abs(x) < 0.02
    small, large = np.where(near, x, 0.0), np.where(near, 1.0, x)
    series: Array = 0.0
    for coefficient in coefficients[::-1]:
        series = series * small + coefficient
    return np.where(near, series, numerator(large) / large)[()]


EXPREL_SERIES = tuple(1.0 / math.factorial(k + 1) for k in range(9))
LOGREL_SERIES = tuple((-1.0) ** k / (k + 1) for k in range(12))


@defines(sp.exprel)
def exprel(x: Array) -> Array:
    return _quotient_near_zero(x, np.expm1, EXPREL_SERIES)


def logrel(x: Array) -> Array:
    """`log1p(x) / x`, smooth through zero."""
    return _quotient_near_zero(x, np.log1p, LOGREL_SERIES)


@defines(sp.boxcox)
def boxcox(x: Array, lmbda: Array) -> Array:
    logs = np.log(np.where(np.equal(x, 0), 1.0, x))
    at_zero = np.where(np.greater(lmbda, 0), np.divide(-1.0, np.abs(lmbda) + (lmbda == 0)), -np.inf)
    return np.where(np.equal(x, 0), at_zero, logs * exprel(lmbda * logs))[()]


@defines(sp.boxcox1p)
def boxcox1p(x: Array, lmbda: Array) -> Array:
    return np.log1p(x) * exprel(lmbda * np.log1p(x))


@defines(sp.inv_boxcox)
def inv_boxcox(y: Array, lmbda: Array) -> Array:
    return np.exp(y * logrel(np.multiply(lmbda, y)))


@defines(sp.entr)
def entr(x: Array) -> Array:
    return np.where(np.less(x, 0), -np.inf, -sp.xlogy(x, x))[()]


@defines(sp.rel_entr)
def rel_entr(x: Array, y: Array) -> Array:
    finite = sp.xlogy(x, np.divide(x, np.where(np.equal(y, 0), 1.0, y)))
    outside = np.less(x, 0) | np.less(y, 0) | (np.equal(y, 0) & np.greater(x, 0))
    return np.where(outside, np.inf, finite)[()]


@defines(sp.kl_div)
def kl_div(x: Array, y: Array) -> Array:
    return rel_entr(x, y) - x + y


@defines(sp.huber)
def huber(delta: Array, r: Array) -> Array:
    loss = np.where(np.abs(r) <= delta, 0.5 * np.square(r), delta * (np.abs(r) - 0.5 * delta))
    return np.where(np.less(delta, 0), np.inf, loss)[()]


@defines(sp.pseudo_huber)
def pseudo_huber(delta: Array, r: Array) -> Array:
    loss = np.square(r) / (1.0 + np.sqrt(1.0 + np.divide(r, delta) ** 2))
    return np.where(np.less(delta, 0), np.inf, loss)[()]


@defines(sp.rgamma)
def rgamma(z: Array) -> Array:
    """By reflection on the left, where the gamma function has poles and this has zeros."""
    z = inexact(z)
    left = np.real(z) < 0.5
    gamma = sp.gamma(np.where(left, 1.0 - z, z))
    return np.where(left, gamma * np.sin(math.pi * z) / math.pi, 1.0 / gamma)[()]


@defines(sp.factorial)
def factorial(n: Array) -> Array:
    return np.where(np.less(n, 0), 0.0, sp.gamma(np.add(n, 1.0)))[()]


@defines(sp.binom)
def binom(x: Array, y: Array) -> Array:
    """By reflection where `y` passes `x`, since the zeros there come from poles."""
    x, y = inexact(x), np.asarray(y)
    beyond = (y > x + 0.5) & (x > -1.0)
    top, gap = np.where(beyond, x + 1.0, 1.0), np.where(beyond, y - x, 1.0)
    reflected = sp.beta(top, gap) * np.sin(math.pi * gap) / math.pi
    direct = sp.poch(np.where(beyond, 1.0, x - y + 1.0), y) * rgamma(y + 1.0)
    return np.where(beyond, reflected, direct)[()]


@defines(sp.comb)
def comb(N: Array, k: Array) -> Array:
    return np.where(np.greater(k, N) | np.less(k, 0), 0.0, binom(N, k))[()]


@defines(sp.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    if np.any(np.less_equal(a, 0.5 * (d - 1))):
        raise ValueError("a must be greater than (d - 1) / 2")
    terms = sp.gammaln(np.asarray(a)[..., None] - 0.5 * np.arange(d))
    return 0.25 * d * (d - 1) * math.log(math.pi) + np.sum(terms, axis=-1)


@defines(sp.voigt_profile)
def voigt_profile(x: Array, sigma: Array, gamma: Array) -> Array:
    sharp = np.equal(sigma, 0)
    width = np.where(sharp, 1.0, sigma)
    blurred = np.real(sp.wofz((x + 1j * np.asarray(gamma)) / (ROOT_2 * width))) / (ROOT_2PI * width)
    return np.where(sharp, gamma / (math.pi * (np.square(x) + np.square(gamma))), blurred)[()]


def _define_bessel_slope(function: Any, bessel: Any, below: float, above: float) -> None:
    @defines(function)
    def slope(v: Array, z: Array, n: int = 1) -> Array:
        if n == 0:
            return bessel(v, z)
        return below * slope(np.subtract(v, 1.0), z, n - 1) + above * slope(np.add(v, 1), z, n - 1)


_define_bessel_slope(sp.jvp, sp.jv, 0.5, -0.5)
_define_bessel_slope(sp.yvp, sp.yv, 0.5, -0.5)
_define_bessel_slope(sp.h1vp, sp.hankel1, 0.5, -0.5)
_define_bessel_slope(sp.h2vp, sp.hankel2, 0.5, -0.5)
_define_bessel_slope(sp.ivp, sp.iv, 0.5, 0.5)
_define_bessel_slope(sp.kvp, sp.kv, -0.5, -0.5)


@defines(sp.lpmv)
def lpmv(m: Array, v: Array, x: Array) -> Array:
    """Derivative `m` of a Legendre polynomial is a Gegenbauer polynomial."""
    m, v, x = np.asarray(m), np.asarray(v), inexact(x)
    if np.any((m % 1 != 0) | (v % 1 != 0) | (m < 0) | (v < 0)):
        raise UnsupportedError("the order and the degree must be natural numbers")
    scale = (-2.0) ** m * sp.poch(0.5, m) * (m <= v)
    return scale * (1.0 - x * x) ** (0.5 * m) * sp.eval_gegenbauer(np.maximum(v - m, 0), m + 0.5, x)


@defines(type(sp.legendre(0)).__call__)
def _orthogonal_at(self: Any, v: Array) -> Array:
    """By its roots, since its coefficients cancel badly at high degrees."""
    roots = np.reshape(self.weights, (-1, 3))[:, 0]
    return self.coeffs[0] * np.prod(np.asarray(v)[..., None] - roots, axis=-1)


loop_form(sp.digamma)(scalar_digamma)


@loop_form(sp.expit)
def _expit(x: float) -> float:
    small = math.exp(-abs(x))
    return (small if x < 0 else 1.0) / (1.0 + small)


@loop_form(sp.logit)
def _logit(p: float) -> float:
    if p <= 0.0 or p >= 1.0:
        return -math.inf if p == 0.0 else math.inf if p == 1.0 else math.nan
    return 2.0 * math.atanh(2.0 * p - 1.0) if p > 0.25 else math.log(p / (1.0 - p))


@loop_form(sp.ndtr)
def _ndtr(x: float) -> float:
    return 0.5 * math.erfc(-x / ROOT_2)


@loop_form(sp.log_ndtr)
def _log_ndtr(x: float) -> float:
    if x > 0.0:
        return math.log1p(-_ndtr(-x))
    if x > -30.0:
        return math.log(_ndtr(x))
    s = 1.0 / (x * x)
    series = s * (
        1.0 - 3.0 * s * (1.0 - 5.0 * s * (1.0 - 7.0 * s * (1.0 - 9.0 * s * (1 - 11 * s))))
    )
    return -0.5 * x * x - LOG_ROOT_2PI - math.log(-x) + math.log1p(-series)


@loop_form(sp.ndtri)
def _ndtri(p: float) -> float:
    """Newton's method on the logarithm of the nearer tail, or near the middle on `erf`."""
    if not 0.0 < p < 1.0:
        return -math.inf if p == 0.0 else math.inf if p == 1.0 else math.nan
    tail = math.log(min(p, 1.0 - p))
    x = -math.sqrt(-2.0 * tail)
    for _ in range(6):
        log_cdf = _log_ndtr(x)
        x -= (log_cdf - tail) * math.exp(log_cdf + 0.5 * x * x + LOG_ROOT_2PI)
    x = x if p < 0.5 else -x
    if abs(p - 0.5) < 0.25:
        x -= (0.5 * math.erf(x / ROOT_2) - (p - 0.5)) * ROOT_2PI * math.exp(0.5 * x * x)
    return x


@loop_form(sp.xlogy)
def _xlogy(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log(y)


@loop_form(sp.xlog1py)
def _xlog1py(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log1p(y)


@loop_form(sp.betaln)
def _betaln(a: float, b: float) -> float:
    if min(a, b) <= 0 or max(a, b) > 1e5:
        raise UnsupportedError("native code would lose digits of `betaln` here")
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@loop_form(sp.erf)
def _erf(x: float) -> float:
    return math.erf(x)


@loop_form(sp.erfc)
def _erfc(x: float) -> float:
    return math.erfc(x)


@loop_form(sp.gammaln)
def _gammaln(x: float) -> float:
    return math.lgamma(x)


@loop_form(sp.gamma)
def _gamma(x: float) -> float:
    return math.gamma(x)


@loop_form(sp.beta)
def _beta(a: float, b: float) -> float:
    if a <= 0 or b <= 0:
        raise UnsupportedError("native code has the beta function of positive numbers")
    return math.exp(sp.betaln(a, b))


@loop_form(sp.erfcinv)
def _erfcinv(y: float) -> float:
    return -sp.ndtri(0.5 * y) / ROOT_2
