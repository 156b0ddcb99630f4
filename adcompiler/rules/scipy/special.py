"""Partial derivatives of `scipy.special`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from adcompiler.rules.axes import Array, padded
from adcompiler.rules.gamma import ERF_SLOPE
from adcompiler.rules.registry import elementwise, primitive
from adcompiler.rules.scipy.gammas import real
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError

ROOT_2PI = math.sqrt(2.0 * math.pi)
LOG_ROOT_2PI = math.log(ROOT_2PI)


def fixed(out: Array, *args: Array) -> Array:
    """Stands for a partial that is not zero, but has no closed form."""
    raise UnsupportedError("this special function has no derivative with respect to its order")


elementwise(sp.zeta, fixed, lambda out, s, q: -sp.zeta(s + 1.0, q) * s)


def _hazard(log_below: Array, x: Array) -> Array:
    """The normal density over the mass below `x`. Far out, their logarithms would cancel."""
    is_far = np.real(x) < -40.0
    far, near = np.where(is_far, x, -40.0), np.where(is_far, 0.0, x)
    s = 1.0 / (far * far)
    series = -far * (1.0 + s * (1.0 - s * (2.0 - s * (10.0 - s * (74.0 - 706.0 * s)))))
    log = -0.5 * near * near - LOG_ROOT_2PI - np.where(is_far, 0.0, log_below)
    return np.where(is_far, series, np.exp(log))


elementwise(sp.erf, lambda out, x: ERF_SLOPE * np.exp(-x * x))
elementwise(sp.erfc, lambda out, x: -ERF_SLOPE * np.exp(-x * x))
elementwise(sp.erfi, lambda out, x: ERF_SLOPE * np.exp(x * x))
elementwise(sp.erfinv, lambda out, y: np.exp(out * out) / ERF_SLOPE, singular=True)
elementwise(sp.erfcinv, lambda out, y: -np.exp(out * out) / ERF_SLOPE, singular=True)
elementwise(sp.ndtr, lambda out, x: np.exp(-0.5 * x * x) / ROOT_2PI)
elementwise(sp.log_ndtr, _hazard)
elementwise(sp.ndtri_exp, lambda out, y: 1.0 / _hazard(y, out), singular=True)
elementwise(sp.ndtri, lambda out, p: ROOT_2PI * np.exp(0.5 * out * out), singular=True)
elementwise(
    sp.owens_t,
    lambda out, h, a: -np.exp(-0.5 * h * h) / ROOT_2PI * 0.5 * sp.erf(a * (h * math.sqrt(0.5))),
    lambda out, h, a: np.exp(-0.5 * h * h * (1.0 + a * a)) / (2.0 * math.pi * (1.0 + a * a)),
)

elementwise(sp.exp1, lambda out, x: -np.exp(-x) / x)
elementwise(sp.expi, lambda out, x: np.exp(x) / x)
elementwise(
    sp.expn,
    None,
    lambda out, n, x: -np.where(n >= 1, sp.expn(1 * n - (n >= 1), x), out * (1.0 + 1.0 / x)),
)
elementwise(sp.wrightomega, lambda out, z: out / (1.0 + out))
primitive(
    sp.lambertw, lambda tangents, out, z, k=0, *, tol=1e-8: tangents[0] * np.exp(-out) / (1.0 + out)
)

# Bessel functions: a slope is the mean of the neighbouring orders.
elementwise(sp.j0, lambda out, x: -sp.j1(x))
elementwise(sp.y0, lambda out, x: -sp.y1(x))
elementwise(sp.i0, lambda out, x: sp.i1(x))
elementwise(sp.k0, lambda out, x: -sp.k1(x))
elementwise(sp.j1, lambda out, x: 0.5 * (sp.j0(x) - sp.jv(2, x)))
elementwise(sp.y1, lambda out, x: sp.y0(x) - out / x)
elementwise(sp.i1, lambda out, x: 0.5 * (sp.i0(x) + sp.iv(2, x)))
elementwise(sp.k1, lambda out, x: -sp.k0(x) - out / x)


def _scaled_slope(near: Array, out: Array, x: Array, weight: float) -> Array:
    """Far out the `near` formula cancels, and the function is `exp(-weight / x) / sqrt(x)`."""
    is_far = np.abs(x) > 1e6
    inverse = 1.0 / np.where(is_far, np.abs(x), 1.0)
    return np.where(is_far, np.sign(x) * out * inverse * (weight * inverse - 0.5), near)


def _i1e_slope(out: Array, x: Array) -> Array:
    near = 0.5 * (sp.i0e(x) + sp.ive(2, np.clip(x, -2e6, 2e6))) - np.sign(x) * out
    return _scaled_slope(near, out, x, 0.375)


elementwise(sp.i0e, lambda out, x: _scaled_slope(sp.i1e(x) - np.sign(x) * out, out, x, -0.125))
elementwise(sp.i1e, _i1e_slope)
elementwise(sp.k0e, lambda out, x: _scaled_slope(out - sp.k1e(x), out, x, 0.125))
elementwise(sp.k1e, lambda out, x: _scaled_slope(out - sp.k0e(x) - out / x, out, x, -0.375))
elementwise(
    sp.ive,
    fixed,
    lambda out, v, x: 0.5 * (sp.ive(v - 1.0, x) + sp.ive(v + 1.0, x)) - np.sign(real(x)) * out,
)
elementwise(sp.kve, fixed, lambda out, v, x: out - 0.5 * (sp.kve(v - 1.0, x) + sp.kve(v + 1.0, x)))


# The weights of the orders below and above.
BESSELS = {
    **dict.fromkeys((sp.jv, sp.yv, sp.yn, sp.hankel1, sp.hankel2), (0.5, -0.5)),
    sp.iv: (0.5, 0.5),
    **dict.fromkeys((sp.kv, sp.kn), (-0.5, -0.5)),
}


def _declare_bessel(f: Any, below: float, above: float) -> None:
    elementwise(
        f, fixed, lambda out, v, x: below * f(v - 1.0, x) + above * f(v + 1.0, x), singular=True
    )


for bessel, weights in BESSELS.items():
    _declare_bessel(bessel, *weights)

elementwise(
    sp.ellipk, lambda out, m: 0.25 * 0.5 * math.pi * sp.hyp2f1(1.5, 1.5, 2.0, m), singular=True
)
elementwise(
    sp.ellipe, lambda out, m: -0.25 * 0.5 * math.pi * sp.hyp2f1(0.5, 1.5, 2.0, m), singular=True
)


def _ellipkm1_slope(out: Array, p: Array) -> Array:
    is_near = np.abs(p - 1.0) < 0.5  # where the quotient cancels
    m, far = np.where(is_near, 1.0 - p, 0.0), np.where(is_near, 2.0, p)
    quotient = (far * out - sp.ellipe(1.0 - far)) / (2.0 * far * (1.0 - far))
    return np.where(is_near, -0.125 * math.pi * sp.hyp2f1(1.5, 1.5, 2.0, m), quotient)


elementwise(sp.ellipkm1, _ellipkm1_slope)


def _delta(phi: Array, m: Array) -> Array:
    return np.sqrt(1.0 - m * np.sin(1.0 * phi) ** 2)


def _elliptic_slope(phi: Array, m: Array, power: float, times_m: Array) -> Array:
    """The slope in `m` of the integral of `_delta ** (2 * power)`, given its product with `m`.

    That product cancels near zero, where the binomial series is integrated instead.
    """
    near, phi = np.abs(m) < 0.01, 1.0 * phi
    small, sine, cosine = np.where(near, m, 0.0), np.sin(phi), np.cos(phi)
    moment, weight, series = phi, -power * np.ones_like(small), 0.0
    for n in range(1, 11):
        moment = ((2 * n - 1) * moment - sine ** (2 * n - 1) * cosine) / (2 * n)
        series = series + weight * moment
        weight = weight * small * (n - power) / n
    return np.where(near, series, times_m / np.where(near, 1.0, m))


def _ellipkinc_slope(out: Array, phi: Array, m: Array) -> Array:
    edge = m * np.sin(2.0 * phi) / (2.0 * _delta(phi, m))
    return _elliptic_slope(phi, m, -0.5, 0.5 * ((sp.ellipeinc(phi, m) - edge) / (1.0 - m) - out))


elementwise(sp.ellipkinc, lambda out, phi, m: 1.0 / _delta(phi, m), _ellipkinc_slope)
elementwise(
    sp.ellipeinc,
    lambda out, phi, m: _delta(phi, m),
    lambda out, phi, m: _elliptic_slope(phi, m, 0.5, 0.5 * (out - sp.ellipkinc(phi, m))),
)

elementwise(sp.hyp0f1, fixed, lambda out, b, z: sp.hyp0f1(b + 1.0, z) / b)
# A parameter of zero leaves a constant, where the next function may be infinite.
elementwise(
    sp.hyp1f1, fixed, fixed, lambda out, a, b, z: times(a / b, sp.hyp1f1(a + 1.0, b + 1.0, z))
)
elementwise(
    sp.hyperu, fixed, fixed, lambda out, a, b, z: -times(1.0 * a, sp.hyperu(a + 1.0, b + 1.0, z))
)
elementwise(
    sp.hyp2f1,
    fixed,
    fixed,
    fixed,
    lambda out, a, b, c, z: times(a / c * b, sp.hyp2f1(a + 1.0, b + 1.0, c + 1.0, z)),
)


def _lower(n: Array) -> Array:
    """The degree of a polynomial's derivative."""
    if np.any(n % 1 != 0) or np.any(n < 0):
        raise UnsupportedError("the degree of an orthogonal polynomial must be a natural number")
    return 1 * n - (n > 0)


elementwise(
    sp.eval_legendre, fixed, lambda out, n, x: (n > 0) * sp.eval_gegenbauer(_lower(n), 1.5, x)
)
elementwise(sp.eval_chebyt, fixed, lambda out, n, x: n * sp.eval_chebyu(_lower(n), x))
elementwise(
    sp.eval_chebyu, fixed, lambda out, n, x: 2 * (n > 0) * sp.eval_gegenbauer(_lower(n), 2.0, x)
)
elementwise(
    sp.eval_gegenbauer,
    fixed,
    fixed,
    lambda out, n, a, x: 2.0 * a * (n > 0) * sp.eval_gegenbauer(_lower(n), a + 1.0, x),
)
elementwise(
    sp.eval_jacobi,
    fixed,
    fixed,
    fixed,
    lambda out, n, a, b, x: (
        0.5 * (1.0 + n + a + b) * (n > 0) * sp.eval_jacobi(_lower(n), a + 1.0, b + 1.0, x)
    ),
)
elementwise(sp.eval_hermite, fixed, lambda out, n, x: 2.0 * n * sp.eval_hermite(_lower(n), x))
elementwise(sp.eval_hermitenorm, fixed, lambda out, n, x: n * sp.eval_hermitenorm(_lower(n), x))
elementwise(
    sp.eval_laguerre, fixed, lambda out, n, x: -sp.eval_genlaguerre(_lower(n), 1.0, x) * (n > 0)
)
elementwise(
    sp.eval_genlaguerre,
    fixed,
    fixed,
    lambda out, n, a, x: -sp.eval_genlaguerre(_lower(n), a + 1.0, x) * (n > 0),
)


def _declare_spherical(f: Any, below: float, above: float) -> None:
    def tangent(tangents: Any, out: Array, n: Array, z: Array, derivative: bool = False) -> Array:
        n, d_z = np.asarray(n).astype(np.int64), padded(tangents, 2)[1]
        if d_z is None:  # SciPy truncates the order, so that is flat
            return np.zeros_like(out)
        lower, higher = f(n - (n > 0), z, derivative), f(n + 1, z, derivative)
        return (below * n * lower + above * (n + 1) * higher) / (2 * n + 1) * d_z

    primitive(f, tangent)


_declare_spherical(sp.spherical_jn, 1.0, -1.0)
_declare_spherical(sp.spherical_yn, 1.0, -1.0)
_declare_spherical(sp.spherical_in, 1.0, 1.0)
_declare_spherical(sp.spherical_kn, -1.0, -1.0)


def _declare_several(f: Any, slopes: Any) -> None:
    """`f` has one argument and a tuple of results, whose `slopes(out, x)` are a tuple too."""
    primitive(
        f, lambda tangents, out, x: tuple(tangents[0] * s for s in slopes(out, np.asarray(x)))
    )


_declare_several(sp.airy, lambda out, x: (out[1], x * out[0], out[3], x * out[2]))
_declare_several(sp.sici, lambda out, x: (np.sinc(x / math.pi), np.cos(x) / x))
_declare_several(
    sp.fresnel, lambda out, x: (np.sin(0.5 * math.pi * x * x), np.cos(0.5 * math.pi * x * x))
)
