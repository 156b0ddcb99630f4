"""Rules for extremes, products, running sums and scatter-adds."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, Axes, axes_of, conjugated, gathered, kept, padded
from adcompiler.rules.registry import primitive
from adcompiler.runtime.arithmetic import times


def _shares(out: Array, a: Array, axis: Axes, keepdims: bool, initial: Any, where: Array) -> Array:
    """How much of an extreme is due to each entry: ties share it evenly, and a NaN takes it."""
    a = np.asarray(a)
    best = kept(out, axis, a.ndim, keepdims)
    wins = (a == best) | (a != a)
    if where is not True:
        wins = wins & where
    count = np.sum(wins, axis=axis, keepdims=True)
    if initial is not None:
        count = count + (best == initial)
    return (wins / count).astype(a.dtype)


def _extreme_tangent(
    tangents: Any,
    out: Array,
    a: Array,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = True,
) -> Array:
    shares = _shares(out, a, axis, keepdims, initial, where)
    return np.sum(times(shares, np.asarray(tangents[0])), axis=axis, keepdims=keepdims)


def _extreme_pullback(
    d_out: Array,
    out: Array,
    a: Array,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Array = True,
) -> Any:
    shares = _shares(out, a, axis, keepdims, initial, where)
    return (times(shares, kept(d_out, axis, np.ndim(a), keepdims)),)


for extreme in (np.max, np.min, np.amax, np.amin):
    primitive(extreme, _extreme_tangent, _extreme_pullback)


def _cumsum_tangent(
    tangents: Any, out: Array, a: Array, axis: Any = None, dtype: Any = None
) -> Array:
    return np.cumsum(tangents[0], axis, dtype)


def _cumsum_pullback(
    d_out: Array, out: Array, a: Array, axis: Any = None, dtype: Any = None
) -> Any:
    return (np.flip(np.cumsum(np.flip(d_out, axis), axis), axis).reshape(np.shape(a)),)


primitive(np.cumsum, _cumsum_tangent, _cumsum_pullback)


def _delayed(a: Array, first: float) -> Array:
    """`a` moved one place along its last axis."""
    return np.concatenate((np.full(a.shape[:-1] + (1,), first, a.dtype), a), axis=-1)[..., :-1]


def recurrence(factor: Array, term: Array) -> Array:
    """Solve `y[k] = factor[k] * y[k - 1] + term[k]` along the last axis, without dividing.

    Each round doubles the number of terms that an entry has taken in.
    """
    reach = 1
    while reach < term.shape[-1]:
        later = factor[..., reach:]
        taken = term[..., reach:] + times(later, term[..., :-reach])
        term = np.concatenate((term[..., :reach], taken), axis=-1)
        factor = np.concatenate((factor[..., :reach], times(later, factor[..., :-reach])), axis=-1)
        reach *= 2
    return term


def _cumprod_tangent(
    tangents: Any, out: Array, a: Array, axis: Any = None, dtype: Any = None
) -> Array:
    a, d_a = np.reshape(a, out.shape), np.reshape(tangents[0], out.shape)
    axis = -1 if axis is None else axis
    before = _delayed(np.swapaxes(out, axis, -1), 1.0)
    d_out = recurrence(np.swapaxes(a, axis, -1), before * np.swapaxes(d_a, axis, -1))
    return np.swapaxes(d_out, axis, -1)


primitive(np.cumprod, _cumprod_tangent)


def product_of_others(a: Array) -> Array:
    """For each entry, the product of the rest of its row. Dividing would fail at a zero."""
    before = np.cumprod(_delayed(a, 1.0), axis=-1)
    after = np.cumprod(_delayed(a[..., ::-1], 1.0), axis=-1)
    return before * after[..., ::-1]


def _prod_pullback(
    d_out: Array,
    out: Array,
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = 1.0,
    where: Array = True,
) -> Any:
    a = np.asarray(a)
    axes = axes_of(axis, a.ndim)
    order = tuple(k for k in range(a.ndim) if k not in axes) + axes
    others = product_of_others(gathered(np.where(where, a, 1.0), axis))
    others = np.transpose(
        others.reshape([a.shape[k] for k in order]), [order.index(k) for k in range(a.ndim)]
    )
    return (np.where(where, kept(d_out, axis, a.ndim, keepdims) * conjugated(initial * others), 0),)


primitive(np.prod, pullback=_prod_pullback)


def scatter_add(values: Array, places: Array, length: int) -> Array:
    """`np.bincount` with its weights by position, where a primitive needs them."""
    return np.bincount(places, values, length)


primitive(
    scatter_add,
    lambda tangents, out, values, places, length: scatter_add(tangents[0], places, length),
    lambda d_out, out, values, places, length: (d_out[places], None, None),
)


def _convolve_tangent(tangents: Any, out: Array, a: Array, v: Array, mode: Any = "full") -> Array:
    d_a, d_v = padded(tangents, 2)
    by_a = 0.0 if d_a is None else np.convolve(d_a, v, mode)
    return by_a if d_v is None else by_a + np.convolve(a, d_v, mode)


def _convolve_pullback(d_out: Array, out: Array, a: Array, v: Array, mode: Any = "full") -> Any:
    cut = np.size(a) + np.size(v) - 1 - len(out)
    d_full = np.pad(d_out, (cut // 2, cut - cut // 2))
    d_a = np.convolve(d_full, conjugated(np.ravel(v))[::-1], "valid")
    d_v = np.convolve(d_full, conjugated(np.ravel(a))[::-1], "valid")
    return d_a.reshape(np.shape(a)), d_v.reshape(np.shape(v))


primitive(np.convolve, _convolve_tangent, _convolve_pullback)
