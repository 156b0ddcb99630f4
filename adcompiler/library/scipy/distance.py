"""Distances of `scipy.spatial`. Each metric takes points along the last axis, and broadcasts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from adcompiler.library.reductions import root
from adcompiler.rules.axes import Array
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError


def _sum(terms: Array, w: Array) -> Array:
    return np.sum(terms if w is None else terms * np.asarray(w), axis=-1)


@defines(distance.sqeuclidean)
def sqeuclidean(u: Array, v: Array, w: Array = None) -> Array:
    return _sum(np.square(np.subtract(u, v)), w)


@defines(distance.euclidean)
def euclidean(u: Array, v: Array, w: Array = None) -> Array:
    return root(sqeuclidean(u, v, w))


@defines(distance.seuclidean)
def seuclidean(u: Array, v: Array, V: Array) -> Array:
    return euclidean(u, v, np.divide(1.0, V))


@defines(distance.cityblock)
def cityblock(u: Array, v: Array, w: Array = None) -> Array:
    return _sum(np.abs(np.subtract(u, v)), w)


@defines(distance.chebyshev)
def chebyshev(u: Array, v: Array) -> Array:
    return np.max(np.abs(np.subtract(u, v)), axis=-1)


@defines(distance.minkowski)
def minkowski(u: Array, v: Array, p: Any = 2, w: Array = None) -> Array:
    gap = np.subtract(u, v)
    if w is not None:
        gap = gap * (np.greater(w, 0) if p == np.inf else np.power(w, 1.0 / p))
    return np.linalg.vector_norm(gap, axis=-1, ord=p)


@defines(distance.mahalanobis)
def mahalanobis(u: Array, v: Array, VI: Array) -> Array:
    gap = np.subtract(u, v)
    return root(_sum(np.dot(gap, VI) * gap, None))


@defines(distance.cosine)
def cosine(u: Array, v: Array, w: Array = None) -> Array:
    return 1.0 - _sum(np.multiply(u, v), w) / np.sqrt(_sum(np.square(u), w) * _sum(np.square(v), w))


@defines(distance.correlation)
def correlation(u: Array, v: Array) -> Array:
    return cosine(u - np.mean(u, axis=-1, keepdims=True), v - np.mean(v, axis=-1, keepdims=True))


@defines(distance.braycurtis)
def braycurtis(u: Array, v: Array) -> Array:
    return cityblock(u, v) / _sum(np.abs(np.add(u, v)), None)


METRICS: dict[str, Any] = {
    "euclidean": euclidean,
    "sqeuclidean": sqeuclidean,
    "seuclidean": seuclidean,
    "cityblock": cityblock,
    "chebyshev": chebyshev,
    "minkowski": minkowski,
    "mahalanobis": mahalanobis,
    "cosine": cosine,
    "correlation": correlation,
    "braycurtis": braycurtis,
}


def _measured(u: Array, v: Array, name: Any, options: dict[str, Any], sets: Any) -> Array:
    """Two metrics take their scale from all the `sets` of points, unless it is given."""
    if name not in METRICS:
        raise UnsupportedError(f"the metric {name!r} is not supported")
    if name == "seuclidean" and "V" not in options:
        return seuclidean(u, v, np.var(np.vstack(sets), axis=0, ddof=1), **options)
    if name == "mahalanobis" and "VI" not in options:
        return mahalanobis(u, v, np.linalg.inv(np.atleast_2d(np.cov(np.vstack(sets).T))), **options)
    if "w" in options and name in ("chebyshev", "correlation", "braycurtis"):
        raise UnsupportedError(f"the metric {name!r} is not supported with weights")
    return METRICS[name](u, v, **options)


def _points(x: Array) -> Array:
    if np.ndim(x) != 2:
        raise ValueError("the points must be the rows of a matrix")
    return np.asarray(x, dtype=np.float64)


@defines(distance.cdist)
def cdist(XA: Array, XB: Array, metric: Any = "euclidean", **kwargs: Any) -> Array:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must have the same number of columns")
    return _measured(a[:, None], b[None], metric, kwargs, (a, b))


@defines(distance.pdist)
def pdist(X: Array, metric: Any = "euclidean", **kwargs: Any) -> Array:
    x = _points(X)
    i, j = np.triu_indices(len(x), 1)
    return _measured(x[i], x[j], metric, kwargs, (x,))


@defines(distance.squareform)
def squareform(X: Array, *, checks: bool = True) -> Array:
    x = np.asarray(X)
    if x.ndim == 2:
        if checks and (np.any(x != x.T) or np.any(np.diagonal(x) != 0)):
            raise ValueError("a distance matrix must be symmetric, with a zero diagonal")
        return x[np.triu_indices(len(x), 1)]
    n = int((2 * len(x)) ** 0.5) + 1
    if n * (n - 1) != 2 * len(x):
        raise ValueError("the length must be a number of pairs")
    upper = np.zeros((n, n), x.dtype)
    upper[np.triu_indices(n, 1)] = x
    return upper + upper.T


@defines(spatial.distance_matrix)
def distance_matrix(x: Array, y: Array, p: Any = 2) -> Array:
    return cdist(x, y, "minkowski", p=p)
