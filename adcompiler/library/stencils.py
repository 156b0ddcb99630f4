"""Sliding weighted sums, which SciPy's filters are made of."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adcompiler.library.joining import source_of
from adcompiler.rules.axes import Array, along, entries_of, spread
from adcompiler.rules.limits import supported

# `scipy.ndimage` and `np.pad` have different names for the same ways to extend an array.
PAD_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "edge",
    "grid-constant": "edge",
}


def extended(a: Array, axis: int, before: int, after: int, mode: str, cval: Any) -> Array:
    """`a` continued past both ends of `axis`, in one of the modes of `scipy.ndimage`."""
    supported(isinstance(mode, str) and mode in PAD_MODES, "all axes must have one known mode")
    n = a.shape[axis]
    supported(n > 0, "an empty axis cannot be extended")
    places = np.arange(-before, n + after)
    wide = a[along(axis, source_of(places, n, PAD_MODES[mode]))]
    if mode in ("constant", "grid-constant"):
        return np.where(spread((places >= 0) & (places < n), axis, a.ndim), wide, cval)
    return wide


def windows(a: Array, shape: tuple[int, ...], tap: int) -> Array:
    """Entry number `tap` of every window of `shape` that fits in `a`."""
    index: tuple[slice, ...] = ()
    for k in range(a.ndim - 1, -1, -1):
        start, tap = tap % shape[k], tap // shape[k]
        index = (slice(start, start + a.shape[k] - shape[k] + 1), *index)
    return a[index]


def correlated(a: Array, weights: Array, product: Any = operator.mul) -> Array:
    """The weighted sum of every window that fits in `a`."""
    flat = entries_of(weights)
    supported(len(flat) > 0, "there must be weights")
    total = product(flat[0], windows(a, weights.shape, 0))
    for tap in range(1, len(flat)):
        total = total + product(flat[tap], windows(a, weights.shape, tap))
    return total
