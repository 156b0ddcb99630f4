"""Partials of the gamma function and of its quotients.

A quotient is smooth where the function below the line has a pole, though `digamma` has one too.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special as sp

from adcompiler.rules.axes import Array
from adcompiler.rules.gamma import digamma, polygamma, trigamma
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import elementwise, inert


def real(x: Array) -> Array:
    supported(not np.iscomplexobj(x), "this special function is supported only for real arguments")
    return x


def digamma_step(z: Array, m: Array) -> Array:
    """`digamma(z + m) - digamma(z)`, which keeps its digits where `z` is far larger than `m`."""
    is_large = (z > 1e3) & (z + m > 1e3)
    low, step = np.where(is_large, z, 1.0), np.where(is_large, m, 0.0)
    part = step / (low + step) / low
    series = np.log1p(step / low) + part * (0.5 + (1.0 / low + 1.0 / (low + step)) / 12.0)
    return np.where(is_large, series, digamma(z + m) - digamma(z))


def _is_at_a_pole(z: Array) -> Array:
    return (z < 0.5) & (np.abs(z - np.rint(z)) < 1e-3)


def _rgamma_slope(z: Array) -> Array:
    is_left = np.real(z) < 0.5
    right, mirror = np.where(is_left, 1.0, z), np.where(is_left, 1.0 - z, 1.0)
    turn = np.cos(math.pi * z) - np.sin(math.pi * z) / math.pi * digamma(mirror)
    return np.where(is_left, sp.gamma(mirror) * turn, -sp.rgamma(right) * digamma(right))


def _poch_by_start(out: Array, z: Array, m: Array) -> Array:
    below, above = _is_at_a_pole(z), _is_at_a_pole(z + m)
    # With poles above and below, `poch(z, m)` is `poch(1 - z - m, m)` but for its sign.
    both = below & above & (m == np.rint(m))
    lone = below & ~both
    start = np.where(both, 1.0 - z - m, np.where(lone, 1.0, z))
    regular = np.where(both, -out, out) * digamma_step(start, np.where(lone, 0.0, m))
    top, bottom = np.where(lone, z + m, 1.0), np.where(lone, z, 1.0)
    return np.where(lone, out * digamma(top) + sp.gamma(top) * _rgamma_slope(bottom), regular)


def _binom_by_factor(out: Array, x: Array, own: Array, other: Array) -> Array:
    """The slope by `own` of `gamma(x + 1) * rgamma(own + 1) * rgamma(other + 1)`."""
    lone = _is_at_a_pole(own + 1.0)
    rest = sp.gamma(np.where(lone, x + 1.0, 1.0)) * sp.rgamma(np.where(lone, other + 1.0, 1.0))
    at_pole = rest * _rgamma_slope(np.where(lone, own + 1.0, 1.0))
    return np.where(lone, at_pole, -out * digamma(np.where(lone, 1.0, own + 1.0)))


def _binom_by_top(out: Array, x: Array, y: Array) -> Array:
    lone = _is_at_a_pole(x - y + 1.0)
    at_pole = out * digamma(x + 1.0) + _binom_by_factor(out, x, x - y, y)
    return np.where(lone, at_pole, out * digamma_step(np.where(lone, 1.0, x - y + 1.0), y))


elementwise(sp.gamma, lambda out, x: out * digamma(x))
elementwise(sp.rgamma, lambda out, z: _rgamma_slope(z))
elementwise((sp.gammaln, sp.loggamma), lambda out, x: digamma(x))
elementwise(sp.digamma, lambda out, x: trigamma(real(x)))
elementwise(sp.polygamma, None, lambda out, n, x: polygamma(n + 1.0, x))
elementwise(sp.betaln, lambda out, a, b: -digamma_step(a, b), lambda out, a, b: -digamma_step(b, a))
elementwise(
    sp.beta,
    lambda out, a, b: -out * digamma_step(a, b),
    lambda out, a, b: -out * digamma_step(b, a),
)
elementwise(sp.poch, _poch_by_start, lambda out, z, m: out * digamma(z + m))
elementwise(
    sp.binom,
    _binom_by_top,
    lambda out, x, y: _binom_by_factor(out, x, y, x - y) - _binom_by_factor(out, x, x - y, y),
)
inert(sp.gammasgn)
