"""Distances of `scipy.spatial`. Each metric takes points along the last axis, and broadcasts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from adcompiler.library.reductions import length_of, root
from adcompiler.rules.axes import Array, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError


def _sum(terms: Array, w: Array) -> Array:
    return np.sum(terms if w is None else terms * w, axis=-1)


def sqeuclidean(u: Array, v: Array, w: Array = None) -> Array:
    return _sum(np.square(u - v), w)


def euclidean(u: Array, v: Array, w: Array = None) -> Array:
    return root(sqeuclidean(u, v, w))


def seuclidean(u: Array, v: Array, V: Array) -> Array:
    require(np.shape(V) == u.shape[-1:], "there must be one variance for each coordinate")
    return euclidean(u, v, np.divide(1.0, V))


def cityblock(u: Array, v: Array, w: Array = None) -> Array:
    return _sum(np.abs(u - v), w)


def chebyshev(u: Array, v: Array) -> Array:
    return np.max(np.abs(u - v), axis=-1)


def minkowski(u: Array, v: Array, p: Any = 2, w: Array = None) -> Array:
    supported(p > 0, "p must be positive")
    if w is None:
        return np.linalg.vector_norm(u - v, axis=-1, ord=p)
    if p == np.inf:
        return np.linalg.vector_norm((u - v) * (w > 0), axis=-1, ord=p)
    return _weighted_norm(u - v, p, w)


def _weighted_norm(gap: Array, p: Any, w: Array) -> Array:
    """The weights stay outside the powers: their roots would lose the slope of one that is zero."""
    sizes = np.abs(constant(gap)) * constant(w) ** (1.0 / constant(p))
    unit = np.max(sizes, axis=-1, keepdims=True, initial=0.0)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1.0)
    gap = gap / unit
    terms = (gap * gap) ** (0.5 * p) if p == 2 else np.abs(gap) ** p  # smooth where it can be
    total = np.sum(times(w, terms), axis=-1)
    is_flat = (total == 0) & (p != 1)
    return (np.where(is_flat, 0.0, np.where(is_flat, 1.0, total) ** (1.0 / p)) * unit[..., 0])[()]


def mahalanobis(u: Array, v: Array, VI: Array) -> Array:
    supported(
        np.shape(VI) == u.shape[-1:] * 2, "VI must have a row and a column for each coordinate"
    )
    gap = u - v
    return root(_sum(np.dot(gap, VI) * gap, None))


def cosine(u: Array, v: Array, w: Array = None) -> Array:
    """SciPy keeps it between 0 and 2, which rounding may pass."""
    sizes = np.sqrt(_sum(u * u, w) * _sum(v * v, w))
    gap = 1.0 - _sum(u * v, w) / sizes
    return gap - constant(np.minimum(gap, 0.0) + np.maximum(gap - 2.0, 0.0))


def correlation(u: Array, v: Array) -> Array:
    return cosine(u - np.mean(u, axis=-1, keepdims=True), v - np.mean(v, axis=-1, keepdims=True))


def braycurtis(u: Array, v: Array) -> Array:
    return cityblock(u, v) / _sum(np.abs(u + v), None)


def canberra(u: Array, v: Array, w: Array = None) -> Array:
    size = np.abs(u) + np.abs(v)
    return _sum(np.abs(u - v) / np.where(size == 0, 1.0, size), w)


def _weights(w: Array, like: Array) -> Array:
    if w is None:
        return None
    supported(not np.iscomplexobj(w), "the weights must be real")
    w = np.asarray(w, np.float64)
    supported(
        w.shape == like.shape[-1:] and not np.any(w < 0), "the weights do not suit the points"
    )
    return w


def _pair(u: Array, v: Array) -> tuple[Array, Array]:
    """Which metrics wrap narrow integers around, and which take stacks, varies with the version."""
    u, v = np.asarray(u), np.asarray(v)
    supported(u.ndim == 1 and u.shape == v.shape and len(u) > 0, "u and v must be vectors, alike")
    is_real = u.dtype.kind in "iuf" and v.dtype.kind in "iuf"
    supported(is_real, "the coordinates must be real numbers")
    if np.result_type(u, v).kind != "f":
        fits = np.all((u - v == 1.0 * u - v) & (u * v == 1.0 * u * v))
        supported(fits, "integer coordinates may overflow here: convert them to floats")
    supported(np.all(np.isfinite(u)) and np.all(np.isfinite(v)), "the coordinates must be finite")
    return np.asarray(u, np.float64), np.asarray(v, np.float64)


@defines(distance.sqeuclidean)
def _sqeuclidean(u: Array, v: Array, w: Array = None) -> Array:
    u, v = _pair(inexact(u), inexact(v))
    return sqeuclidean(u, v, _weights(w, u))


@defines(distance.minkowski)
def _minkowski(u: Array, v: Array, p: Any = 2, w: Array = None) -> Array:
    u, v = _pair(u, v)
    if w is None and isinstance(p, int) and p == 2:
        supported(np.all(np.isfinite(u - v)), "the differences must be finite")
        return length_of(u - v)
    supported(w is None or np.all(np.isfinite(w)), "the weights must be finite")
    return minkowski(u, v, p, _weights(w, u))


def _define_weighted(function: Any, metric: Any) -> None:
    defines(function)(lambda u, v, w=None: metric(*_pair(u, v), _weights(w, np.asarray(u))))


def _define_unweighted(function: Any, metric: Any) -> None:
    defines(function)(lambda u, v: metric(*_pair(u, v)))


defines(distance.euclidean)(lambda u, v, w=None: _minkowski(u, v, 2, w))
defines(distance.seuclidean)(lambda u, v, V: _minkowski(u, v, 2, 1.0 / inexact(V)))
defines(distance.mahalanobis)(lambda u, v, VI: mahalanobis(*_pair(u, v), VI))
for weighted in (cityblock, cosine, canberra):
    _define_weighted(getattr(distance, weighted.__name__), weighted)
for unweighted in (chebyshev, correlation, braycurtis):
    _define_unweighted(getattr(distance, unweighted.__name__), unweighted)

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
    "canberra": canberra,
}


def _measured(u: Array, v: Array, name: Any, options: dict[str, Any], sets: Any) -> Array:
    """Two metrics take their scale from all the `sets` of points, unless it is given."""
    if name not in METRICS:
        raise UnsupportedError(f"the metric {name!r} is not supported")
    if name == "seuclidean" and "V" not in options:
        return seuclidean(u, v, np.var(np.vstack(sets), axis=0, ddof=1), **options)
    if name == "mahalanobis" and "VI" not in options:
        require(len(np.vstack(sets)) > u.shape[-1], "there are too few points for a covariance")
        return mahalanobis(u, v, np.linalg.inv(np.atleast_2d(np.cov(np.vstack(sets).T))), **options)
    if "w" in options and name in ("chebyshev", "correlation", "braycurtis"):
        raise UnsupportedError(f"the metric {name!r} is not supported with weights")
    if "w" in options:
        return METRICS[name](u, v, **(options | {"w": _weights(options["w"], u)}))
    return METRICS[name](u, v, **options)


def _points(x: Array) -> Array:
    if np.ndim(x) != 2:
        raise ValueError("the points must be the rows of a matrix")
    supported(not np.iscomplexobj(x), "the coordinates must be real numbers")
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
    supported(x.ndim in (1, 2) and len(x) == x.shape[-1], "X must be a vector or a square matrix")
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
    supported(np.result_type(np.asarray(x), np.asarray(y)).kind == "f", "the points must be floats")
    return cdist(x, y, "minkowski", p=p)
