"""Covariances and weighted histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.stand_ins import valued_as
from adcompiler.rules.axes import Array, adjoint, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import rarely, recorded_only, require, supported
from adcompiler.rules.registry import defines


def _variables(m: Array, rowvar: bool) -> Array:
    m = inexact(m) + np.float64(0.0)
    if m.ndim > 2:
        raise ValueError("the data has more than two dimensions")
    if m.ndim == 2 and not rowvar:  # NumPy's versions disagree on this
        supported(len(m) != 1, "with rowvar=False there must be several rows")
    return m.T if m.ndim == 2 and not rowvar else np.atleast_2d(m)


def _weights(given: Array, x: Array) -> Array:
    w = np.asarray(given, np.float64)
    require(w.shape == x.shape[1:] and not np.any(w < 0), "the weights do not suit the data")
    return w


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
    reliability = 1.0 if aweights is None else _weights(aweights, x)
    counts = np.ones(x.shape[1]) if fweights is None else _weights(fweights, x)
    require(fweights is None or np.all(counts == np.rint(counts)), "fweights must be integers")
    w = counts * reliability
    total = np.sum(w)
    lost = (0 if bias else 1) if ddof is None else ddof
    require(lost == int(lost), "ddof must be an integer")
    supported(total != 0 and len(x) > 0, "there must be observations")
    centred = x - np.sum(x * w, axis=1, keepdims=True) / total
    freedom = total - lost * np.sum(w * (reliability / total))
    result = (centred * w) @ adjoint(centred) / np.maximum(freedom, 0.0)
    if y is None and (np.ndim(m) < 2 or rarely(len(result) == 1)):
        return np.asarray(result[0, 0])
    return result


@defines(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if np.ndim(c) == 0:
        return c / c
    deviations = np.sqrt(np.real(np.diagonal(c)))
    r = c / deviations[:, None] / deviations
    fixed = constant(r)
    held = np.clip(np.real(fixed), -1.0, 1.0)  # as NumPy does, since rounding may pass those
    if np.iscomplexobj(r):
        held = held + 1j * np.clip(np.imag(fixed), -1.0, 1.0)
    return np.where(np.isfinite(r), valued_as(held, r), held)


def _edges(a: Array, bins: Any, limits: Any) -> Array:
    if np.ndim(bins) == 1:
        return np.asarray(bins)
    low, high = (np.min(a), np.max(a)) if limits is None else limits
    count = len(np.histogram_bin_edges(constant(a), bins, (constant(low), constant(high))))
    margin = 0.5 if low == high else 0.0
    return np.linspace(low - margin, high + margin, count)


@defines(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> tuple[Array, Array]:
    recorded_only()
    a = np.ravel(a)
    edges = _edges(a, bins, range)
    edges = edges if np.ndim(bins) == 1 else edges.astype(inexact(a).dtype)
    inside = (a >= edges[0]) & (a <= edges[-1])
    places = np.searchsorted(edges[:-1], a[inside], "right") - 1
    sums = np.bincount(
        places, None if weights is None else np.ravel(weights)[inside], len(edges) - 1
    )
    sums = sums if weights is None else sums.astype(np.asarray(weights).dtype)
    return (sums / np.diff(edges) / np.sum(sums) if density else sums), edges


@defines(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array = None,
) -> tuple[Array, Array, Array]:
    recorded_only()
    x, y = np.asarray(x), np.asarray(y)
    is_pair = isinstance(bins, (tuple, list, np.ndarray)) and len(bins) == 2
    bins = bins if is_pair else (bins, bins)
    limits = (None, None) if range is None else range
    rows, columns = _edges(x, bins[0], limits[0]), _edges(y, bins[1], limits[1])
    inside = (x >= rows[0]) & (x <= rows[-1]) & (y >= columns[0]) & (y <= columns[-1])
    i = np.searchsorted(rows[:-1], x[inside], "right") - 1
    j = np.searchsorted(columns[:-1], y[inside], "right") - 1
    sums = np.zeros((len(rows) - 1, len(columns) - 1))
    np.add.at(sums, (i, j), 1.0 if weights is None else np.asarray(weights)[inside])
    if density:
        sums = sums / np.outer(np.diff(rows), np.diff(columns)) / np.sum(sums)
    return sums, rows, columns
