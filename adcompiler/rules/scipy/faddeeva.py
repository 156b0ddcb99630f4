"""Partials of `wofz` and of the functions that are made of it: `erfcx`, `dawsn`, Voigt's profile.

Each slope is a difference that cancels for a large argument. There it is the derivative of the
asymptotic series `w(z) = i / (sqrt(pi) z) * sum(c[k] / z ** (2 * k))`.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp

from adcompiler.rules.axes import Array
from adcompiler.rules.gamma import ERF_SLOPE
from adcompiler.rules.limits import not_natively
from adcompiler.rules.registry import elementwise

FAR = 8.0
ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2.0)
_TERMS = [math.prod(range(1, 2 * k, 2)) / 2**k for k in range(18)]
FIRST = tuple((2 * k + 1) * c for k, c in enumerate(_TERMS))[::-1]
SECOND = tuple((2 * k + 1) * (2 * k + 2) * c for k, c in enumerate(_TERMS))[::-1]
ON_THE_AXIS = 1e-8  # so near it, the series leaves out a Gaussian that may be all of the real part


def _series(coefficients: tuple[float, ...], s: Array) -> Array:
    total: Array = 0.0
    for coefficient in coefficients:
        total = total * s + coefficient
    return total


def _far_slope(s: Array) -> Array:
    return s * _series(FIRST, s)


def _erfcx_slope(out: Array, x: Array) -> Array:
    is_far = np.real(x) > FAR
    inverse = 1.0 / np.where(is_far, x, FAR)
    return np.where(is_far, _far_slope(-inverse * inverse) / ROOT_PI, 2.0 * x * out - ERF_SLOPE)


def _dawsn_slope(out: Array, x: Array) -> Array:
    is_far = np.abs(np.real(x)) > FAR + np.abs(np.imag(x))
    inverse = 1.0 / np.where(is_far, x, FAR)
    return np.where(is_far, -0.5 * _far_slope(inverse * inverse), 1.0 - 2.0 * x * out)


def _wofz_slope(out: Array, z: Array) -> Array:
    not_natively()
    is_far = (np.abs(z) > FAR) & (np.imag(z) >= 0)
    inverse = 1.0 / np.where(is_far, z, FAR)
    level = np.where(is_far & (np.imag(z) < ON_THE_AXIS), z, 0.0)
    far = -1j / ROOT_PI * _far_slope(inverse * inverse) - 2.0 * level * np.exp(-level * level)
    return np.where(is_far, far, 1j * ERF_SLOPE - 2.0 * z * out)


def _voigt_slopes(x: Array, sigma: Array, gamma: Array) -> tuple[Array, Array]:
    """The first two derivatives, by `x`, of the analytic function whose real part it is."""
    not_natively()
    u = x + 1j * gamma
    is_far = (np.abs(u) > FAR * ROOT_2 * sigma) & (sigma >= 0) & (gamma >= 0)
    inverse = 1.0 / np.where(is_far, u, 1.0)
    s = 2.0 * (np.where(is_far, sigma, 0.0) * inverse) ** 2
    first = -1j / math.pi * inverse * inverse * _series(FIRST, s)
    second = 1j / math.pi * inverse * inverse * inverse * _series(SECOND, s)
    # Near the centre, or for the Gaussian that the series leaves out.
    has_core = ~is_far | ((gamma < ON_THE_AXIS * sigma) & (np.abs(x) < 40.0 * sigma))
    width = ROOT_2 * np.where(has_core, sigma, 1.0)
    z = np.where(has_core, u, 0.0) / width
    w = np.where(is_far, np.exp(-z * z), sp.wofz(z))
    slope = np.where(is_far, 0.0, 1j * ERF_SLOPE) - 2.0 * z * w
    unit = np.where(has_core, 1.0 / (ROOT_PI * width * width), 0.0)
    first = np.where(is_far, first, 0.0) + unit * slope
    return first, np.where(is_far, second, 0.0) - 2.0 * unit * (w + z * slope) / width


elementwise(sp.erfcx, _erfcx_slope)
elementwise(sp.dawsn, _dawsn_slope)
elementwise(sp.wofz, _wofz_slope)
elementwise(
    sp.voigt_profile,
    lambda out, x, sigma, gamma: np.real(_voigt_slopes(x, sigma, gamma)[0]),
    lambda out, x, sigma, gamma: sigma * np.real(_voigt_slopes(x, sigma, gamma)[1]),
    lambda out, x, sigma, gamma: -np.imag(_voigt_slopes(x, sigma, gamma)[0]),
)
