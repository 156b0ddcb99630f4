"""Functions of `scipy.special` that are built from others, and scalar forms of common ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from adcompiler.library.elementwise import scalar_digamma, scalar_polygamma, scalar_zeta, sinc
from adcompiler.library.reductions import flat_log, log_of_sum, shift_for
from adcompiler.rules.axes import Array, Axes, axes_of, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.registry import defines, loop_form
from adcompiler.rules.scipy.special import BESSELS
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
    supported(a.size > 0 or a.ndim == 1, "an empty array must be a vector")
    if b is None and not return_sign:
        return log_of_sum(a, axis, keepdims=keepdims)
    weights = np.ones_like(a) if b is None else np.asarray(b)
    # An entry of weight zero does not set the shift, but its weight still has a derivative.
    top = shift_for(np.where(weights == 0, -np.inf, a), axis)
    sums = np.sum(times(weights, np.exp(a - top)), axis=axis, keepdims=keepdims)
    top = top if keepdims else np.squeeze(top, axes_of(axis, top.ndim))
    return (flat_log(np.abs(sums)) + top, np.sign(sums)) if return_sign else flat_log(sums) + top


@defines(sp.softmax)
def softmax(x: Array, axis: Axes = None) -> Array:
    x = inexact(x)
    weights = np.exp(x - constant(np.max(x, axis=axis, keepdims=True)))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@defines(sp.log_softmax)
def log_softmax(x: Array, axis: Axes = None) -> Array:
    x = inexact(x)
    top = constant(np.max(x, axis=axis, keepdims=True))
    shifted = x - np.where(np.isfinite(top), top, 0.0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@defines(sp.softplus)
def softplus(x: Array) -> Array:
    return np.logaddexp(0.0, x)


defines(sp.sinc)(sinc)

LOGREL_SERIES = tuple((-1.0) ** k / (k + 1) for k in range(12))[::-1]


def logrel(x: Array) -> Array:
    """`log1p(x) / x`, by its power series where the derivatives of that would cancel."""
    near = np.abs(x) < 0.02
    small, large = np.where(near, x, 0.0), np.where(near, 1.0, x)
    series: Array = 0.0
    for coefficient in LOGREL_SERIES:
        series = series * small + coefficient
    return np.where(near, series, np.log1p(large) / large)[()]


@defines(sp.factorial)
def factorial(n: Array) -> Array:
    require(np.asarray(n).dtype.kind in "iuf", "`n` must be real")
    x = np.asarray(n, np.float64)
    result = np.asarray(np.where(x < 0, 0.0, sp.gamma(np.where(x < 0, 0.0, x) + 1.0)))
    return result if isinstance(n, np.ndarray) else result[()]


@defines(sp.comb)
def comb(N: Array, k: Array) -> Array:
    N, k = np.asarray(N), np.asarray(k)
    return np.where((k <= N) & (N >= 0) & (k >= 0), sp.binom(N, k), 0.0)[()]


@defines(sp.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    supported(d > 0, "the dimension must be positive")
    if np.any(np.less_equal(a, 0.5 * (d - 1))):
        raise ValueError("a must be greater than (d - 1) / 2")
    terms = sp.gammaln(np.asarray(a)[..., None] - 0.5 * np.arange(d))
    return 0.25 * d * (d - 1) * math.log(math.pi) + np.sum(terms, axis=-1)


def _define_bessel_slope(function: Any, bessel: Any) -> None:
    below, above = BESSELS[bessel]

    @defines(function)
    def slope(v: Array, z: Array, n: int = 1) -> Array:
        require(n >= 0, "the order of the derivative may not be negative")
        total = below**n * bessel(np.subtract(v, 1.0 * n), z)
        for k in range(1, n + 1):
            weight = math.comb(n, k) * below ** (n - k) * above**k
            total = total + weight * bessel(np.add(v, 2.0 * k - n), z)
        return total


_define_bessel_slope(sp.jvp, sp.jv)
_define_bessel_slope(sp.yvp, sp.yv)
_define_bessel_slope(sp.h1vp, sp.hankel1)
_define_bessel_slope(sp.h2vp, sp.hankel2)
_define_bessel_slope(sp.ivp, sp.iv)
_define_bessel_slope(sp.kvp, sp.kv)


@defines(sp.lpmv)
def lpmv(m: Array, v: Array, x: Array) -> Array:
    """Derivative `m` of a Legendre polynomial is a Gegenbauer polynomial."""
    m, v, x = inexact(m), inexact(v), inexact(x)
    is_natural = (m % 1 == 0) & (v % 1 == 0) & (m >= 0) & (v >= 0) & (m + v < 150)
    supported(np.all(is_natural), "the order and the degree must be natural numbers, below 150")
    supported(not np.any(np.abs(x) > 1), "the argument must lie between -1 and 1")
    scale = np.where(m <= v, (-2.0) ** m * sp.poch(0.5, m), 0.0)
    m = np.minimum(m, v)  # past the degree the scale is zero, and the polynomial may overflow
    return scale * (1.0 - x * x) ** (0.5 * m) * sp.eval_gegenbauer(v - m, m + 0.5, x)


@defines(type(sp.legendre(0)).__call__)
def _orthogonal_at(self: Any, v: Array) -> Array:
    """By its roots, since its coefficients cancel badly at high degrees."""
    recorded_only()
    roots = np.reshape(self.weights, (-1, 3))[:, 0]
    return self.coeffs[0] * np.prod(np.asarray(v)[..., None] - roots, axis=-1)


loop_form(sp.digamma)(scalar_digamma)
loop_form(sp.polygamma)(scalar_polygamma)
loop_form(sp.zeta)(scalar_zeta)


@loop_form(sp.expit)
def _expit(x: float) -> float:
    small = math.exp(-abs(x))
    return (small if x < 0 else 1.0) / (1.0 + small)


@loop_form(sp.log_expit)
def _log_expit(x: float) -> float:
    return (x if x < 0 else 0.0) - math.log1p(math.exp(-abs(x)))


@loop_form(sp.log1p)
def _log1p(x: float) -> float:
    return np.log1p(x)


@loop_form(sp.expm1)
def _expm1(x: float) -> float:
    return np.expm1(x)


@loop_form(sp.logit)
def _logit(p: float) -> float:
    if p <= 0.0 or p >= 1.0:
        return -math.inf if p == 0.0 else math.inf if p == 1.0 else math.nan
    return 2.0 * math.atanh(2.0 * p - 1.0) if p > 0.25 else math.log(p / (1.0 - p))


@loop_form(sp.ndtr)
def _ndtr(x: float) -> float:
    return 0.5 * math.erfc(-x / ROOT_2)


@loop_form(sp.xlogy)
def _xlogy(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log(y)


@loop_form(sp.xlog1py)
def _xlog1py(x: float, y: float) -> float:
    return 0.0 if x == 0 and y == y else x * np.log1p(y)


@loop_form(sp.erf)
def _erf(x: float) -> float:
    return math.erf(x)


@loop_form(sp.erfc)
def _erfc(x: float) -> float:
    return math.erfc(x)


@loop_form(sp.gammaln)
def _gammaln(x: float) -> float:
    return x if math.isinf(x) else math.lgamma(x)
