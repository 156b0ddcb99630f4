"""Covariances, weighted histograms, and random draws as functions of their parameters."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, adjoint, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.registry import defines


def _variables(m: Array, rowvar: bool) -> Array:
    m = inexact(m) + np.float64(0.0)
    if m.ndim > 2:
        raise ValueError("the data has more than two dimensions")
    return m.T if m.ndim == 2 and not rowvar else np.atleast_2d(m)


@defines(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Array = None,
    aweights: Array = None,
) -> Array:
    x = _variables(m, rowvar)
    if y is not None:
        x = np.concatenate((x, _variables(y, rowvar)))
    reliability = 1.0 if aweights is None else np.asarray(aweights)
    w = (np.ones(x.shape[1]) if fweights is None else np.asarray(fweights)) * reliability
    total = np.sum(w)
    lost = (0 if bias else 1) if ddof is None else ddof
    centred = x - np.sum(x * w, axis=1, keepdims=True) / total
    result = (centred * w) @ adjoint(centred) / (total - lost * np.sum(w * reliability) / total)
    if y is None and (np.ndim(m) == 1 or len(result) == 1):
        return result[0, 0]
    return result


@defines(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if np.ndim(c) == 0:
        return c / c
    deviations = np.sqrt(np.real(np.diagonal(c)))
    return c / deviations[:, None] / deviations


@defines(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    a = np.ravel(a)
    if np.ndim(bins) == 1:
        edges = np.asarray(bins)
    else:
        low, high = (np.min(a), np.max(a)) if range is None else range
        count = len(np.histogram_bin_edges(constant(a), bins, (constant(low), constant(high))))
        margin = 0.5 * (low == high)
        edges = np.linspace(low - margin, high + margin, count).astype(inexact(a).dtype)
    inside = (a >= edges[0]) & (a <= edges[-1])
    places = np.searchsorted(edges[:-1], a[inside], "right") - 1
    sums = np.bincount(
        places, None if weights is None else np.ravel(weights)[inside], len(edges) - 1
    )
    sums = sums if weights is None else sums.astype(np.asarray(weights).dtype)
    return (sums / np.diff(edges) / np.sum(sums) if density else sums), edges


def _draws(sample: Any, size: Any, *parameters: Array) -> Array:
    """Standard draws, as many as NumPy takes for such parameters."""
    shape = np.broadcast_shapes(*[np.shape(p) for p in parameters])
    return sample(size=shape if size is None and shape else size)


def _checked(scale: Array) -> Array:
    if np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    return scale


def normal(rng: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
    return np.add(loc, np.multiply(_checked(scale), _draws(rng.normal, size, loc, scale)))


def laplace(rng: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
    return np.add(loc, np.multiply(_checked(scale), _draws(rng.laplace, size, loc, scale)))


def logistic(rng: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
    return np.add(loc, np.multiply(_checked(scale), _draws(rng.logistic, size, loc, scale)))


def gumbel(rng: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
    return np.add(loc, np.multiply(_checked(scale), _draws(rng.gumbel, size, loc, scale)))


def lognormal(rng: Any, mean: Array = 0.0, sigma: Array = 1.0, size: Any = None) -> Array:
    return np.exp(normal(rng, mean, sigma, size))


def exponential(rng: Any, scale: Array = 1.0, size: Any = None) -> Array:
    return np.multiply(_checked(scale), _draws(rng.exponential, size, scale))


def uniform(rng: Any, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
    return np.add(low, np.subtract(high, low) * _draws(rng.uniform, size, low, high))


def _define_draw(draw: Any) -> None:
    name = draw.__name__
    defines(getattr(np.random.Generator, name), getattr(np.random.RandomState, name))(draw)

    @defines(getattr(np.random, name))
    def from_global_state(*args: Any, **kwargs: Any) -> Array:
        return draw(np.random, *args, **kwargs)


for family in (normal, laplace, logistic, gumbel, lognormal, exponential, uniform):
    _define_draw(family)
