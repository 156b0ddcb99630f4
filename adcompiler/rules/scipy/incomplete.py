"""Partial derivatives of the incomplete gamma and beta functions, and of their inverses.

Those with respect to a shape have no closed form. Each is the integral of the density's own
derivative over the nearer tail, which a double-exponential rule finds to about 1e-13. Near an end
of the support, a small shape makes that tail too long and flat, and a power series takes over.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp

from adcompiler.rules.axes import Array
from adcompiler.rules.registry import elementwise
from adcompiler.rules.scipy.gammas import digamma_step


def _tail(start: Array, slope: Array, curvature: Array) -> tuple[Array, Array]:
    """Nodes and signed weights, from `start` downhill on a log density of this shape there."""
    reach = np.where(slope > 0, -1.0, 1.0) / (np.abs(slope) + np.sqrt(curvature))
    steps = np.arange(-120, 56) / 30.0  # here, since typed rules can read no table
    nodes = np.exp(0.5 * math.pi * np.sinh(steps))  # for an integrand on (0, inf) that decays by 1
    return start + reach * nodes, -reach * (nodes * 0.5 * math.pi * np.cosh(steps) / 30.0)


def _trailing(x: Array) -> Array:
    return np.asarray(1.0 * x)[..., None]


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1.0, x) - x - sp.gammaln(1.0 * a))


def _gamma_by_shape(a: Array, x: Array) -> Array:
    inside, is_near = (x > 0) & (x < np.inf), (x > 0) & (x < 1)
    series = _gamma_series(_trailing(a), _trailing(np.where(is_near, x, 1.0)))
    tail = _gamma_tail(_trailing(a), _trailing(np.where(inside & (x >= 1), x, 1.0)))
    return np.where(is_near, series, np.where(inside, tail, 0.0))[()]


def _gamma_series(a: Array, x: Array) -> Array:
    """From `x**a / gamma(a + 1) * (1 + a * sum((-x)**n / n! / (a + n)))`."""
    n = np.arange(1, 20)
    terms = (1 - 2 * (n % 2)) * np.exp(n * np.log(x) - sp.gammaln(n + 1.0)) / (a + n)
    score = np.log(x) - sp.digamma(a + 1.0)
    total = score + np.sum(terms * (a * score + n / (a + n)), axis=-1, keepdims=True)
    return (np.exp(a * np.log(x) - sp.gammaln(a + 1.0)) * total)[..., 0]


def _gamma_tail(a: Array, x: Array) -> Array:
    log_t, weights = _tail(np.log(x), a - x, x)
    density = np.exp(a * log_t - np.exp(np.minimum(log_t, 300.0)) - sp.gammaln(a))
    return np.sum(weights * density * (log_t - sp.digamma(a)), axis=-1)


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1.0, x) + sp.xlog1py(b - 1.0, -x) - sp.betaln(1.0 * a, b))


def _beta_by_shape(a: Array, b: Array, x: Array, second: bool) -> Array:
    inside = (x > 0) & (x < 1)
    x = np.where(inside, x, 0.5)
    is_high = x > 0.5  # where the function is one less its mirror image
    p, q, y = np.where(is_high, b, a), np.where(is_high, a, b), np.where(is_high, 1.0 - x, x)
    is_near = q * y < 1
    by_p, by_q = _beta_series(_trailing(p), _trailing(np.where(is_near, q, 1.0)), _trailing(y))
    series = np.where(is_high, -by_p, by_q) if second else np.where(is_high, -by_q, by_p)
    tail = _beta_tail(_trailing(a), _trailing(b), _trailing(x), second)
    return np.where(inside, np.where(is_near, series, tail), 0.0)[()]


def _beta_series(a: Array, b: Array, x: Array) -> tuple[Array, Array]:
    """From `x**a * (1 - x)**b / a / beta(a, b) * sum(poch(a + b, n) / poch(a + 1, n) * x**n)`."""
    n = np.arange(60)
    rising, falling = a + b + n, a + 1.0 + n
    terms = np.exp(np.cumsum(np.log(rising / falling) + np.log(x), axis=-1))
    first = np.exp(a * np.log(x) + b * np.log1p(-x) - sp.betaln(a, b) - np.log(a))[..., 0]
    total = 1.0 + np.sum(terms, axis=-1)
    by_a = np.sum(terms * np.cumsum(1.0 / rising - 1.0 / falling, axis=-1), axis=-1)
    by_b = np.sum(terms * np.cumsum(1.0 / rising, axis=-1), axis=-1)
    of_a = np.log(x) + sp.digamma(a + b) - sp.digamma(a + 1.0)
    of_b = np.log1p(-x) + digamma_step(b, a)
    return first * (of_a[..., 0] * total + by_a), first * (of_b[..., 0] * total + by_b)


def _beta_tail(a: Array, b: Array, x: Array, second: bool) -> Array:
    logit_t, weights = _tail(sp.logit(x), a - (a + b) * x, (a + b) * x * (1.0 - x))
    log_t, log_rest = -np.logaddexp(0.0, -logit_t), -np.logaddexp(0.0, logit_t)
    density = np.exp(a * log_t + b * log_rest - sp.betaln(a, b))
    score = (log_rest - sp.digamma(b) if second else log_t - sp.digamma(a)) + sp.digamma(a + b)
    return np.sum(weights * density * score, axis=-1)


def _declare_gamma(function: np.ufunc, inverse: np.ufunc, sign: float) -> None:
    elementwise(
        function,
        lambda out, a, x: sign * _gamma_by_shape(a, x),
        lambda out, a, x: sign * _gamma_density(a, x),
        singular=True,
    )
    elementwise(
        inverse,
        lambda out, a, p: -_gamma_by_shape(a, out) / _gamma_density(a, out),
        lambda out, a, p: sign / _gamma_density(a, out),
        singular=True,
    )


def _declare_beta(function: np.ufunc, inverse: np.ufunc, sign: float) -> None:
    elementwise(
        function,
        lambda out, a, b, x: sign * _beta_by_shape(a, b, x, False),
        lambda out, a, b, x: sign * _beta_by_shape(a, b, x, True),
        lambda out, a, b, x: sign * _beta_density(a, b, x),
        singular=True,
    )
    elementwise(
        inverse,
        lambda out, a, b, p: -_beta_by_shape(a, b, out, False) / _beta_density(a, b, out),
        lambda out, a, b, p: -_beta_by_shape(a, b, out, True) / _beta_density(a, b, out),
        lambda out, a, b, p: sign / _beta_density(a, b, out),
        singular=True,
    )


_declare_gamma(sp.gammainc, sp.gammaincinv, 1.0)
_declare_gamma(sp.gammaincc, sp.gammainccinv, -1.0)
_declare_beta(sp.betainc, sp.betaincinv, 1.0)
_declare_beta(sp.betaincc, sp.betainccinv, -1.0)


def _declare_by_gamma(chi_square: np.ufunc, poisson: np.ufunc, sign: float) -> None:
    elementwise(
        chi_square,
        lambda out, v, x: 0.5 * sign * _gamma_by_shape(0.5 * v, 0.5 * x),
        lambda out, v, x: 0.5 * sign * _gamma_density(0.5 * v, 0.5 * x),
        singular=True,
    )
    elementwise(poisson, None, lambda out, k, m: -sign * _gamma_density(np.floor(k + 1.0), m))


_declare_by_gamma(sp.chdtr, sp.pdtr, 1.0)
_declare_by_gamma(sp.chdtrc, sp.pdtrc, -1.0)


def student_log_density(df: Array, t: Array) -> Array:
    is_normal = df == np.inf
    df = np.where(is_normal, 1.0, 1.0 * df)
    scale = 0.5 * np.log(df) + sp.betaln(0.5 * df, 0.5)
    log = -0.5 * (df + 1.0) * np.log1p(t * (t / df)) - scale
    return np.where(is_normal, -0.5 * t * t - 0.5 * math.log(2.0 * math.pi), log)


def _student_by_freedom(df: Array, t: Array) -> Array:
    """By a power series at the centre, where the beta variable has lost the sign of `t`."""
    df, t = 1.0 * df, 1.0 * t
    is_central = t * t < 1e-6 * np.minimum(df, 1.0)
    s = np.where(is_central, t, 0.0)
    score = 0.5 * (digamma_step(0.5 * df, 0.5) - 1.0 / df)
    series = s * (score + s * s / 6.0 * (1.0 / df / df - (1.0 + 1.0 / df) * score))
    central = series * np.exp(student_log_density(df, 0.0))
    return np.where(is_central, central, _student_off_centre(df, np.where(is_central, 1.0, t)))[()]


def _student_off_centre(df: Array, t: Array) -> Array:
    is_far = t * t > df  # where only the complement of the beta variable keeps its digits
    a, b = np.where(is_far, 0.5 * df, 0.5), np.where(is_far, 0.5, 0.5 * df)
    x = np.where(is_far, df, t * t) / (df + t * t)
    by_shape = np.where(is_far, -_beta_by_shape(a, b, x, False), _beta_by_shape(a, b, x, True))
    return 0.25 * np.sign(t) * by_shape - 0.5 * t / df * np.exp(student_log_density(df, t))


elementwise(
    sp.stdtr,
    lambda out, df, t: _student_by_freedom(df, t),
    lambda out, df, t: np.exp(student_log_density(df, t)),
)
elementwise(
    sp.stdtrit,
    lambda out, df, p: -_student_by_freedom(df, out) * np.exp(-student_log_density(df, out)),
    lambda out, df, p: np.exp(-student_log_density(df, out)),
    singular=True,
)
