"""Filters and linear resampling of `scipy.ndimage`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy import ndimage

from adcompiler.library.joining import source_of
from adcompiler.library.stand_ins import valued_as
from adcompiler.library.stencils import PAD_MODES, correlated, extended, windows
from adcompiler.rules.axes import Array, Axes, axes_of, axis_of, count_of, inexact, spread
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.limits import recorded_only, require, settled, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.errors import UnsupportedError


def _per_axis(value: Any, count: int) -> tuple[Any, ...]:
    if np.ndim(value) == 0:
        return (value,) * count
    if len(value) != count:
        raise RuntimeError("a sequence must have one entry for each axis")
    return tuple(value[k] for k in range(count))


def _floats(a: Array) -> Array:
    a = np.asarray(a)
    supported(a.dtype.kind in "fc", "SciPy rounds each pass over integers: convert them to floats")
    return a


def _surrounded(a: Array, shape: Any, mode: str, cval: Any, origin: Any) -> Array:
    """`a`, extended so that a window of `shape` fits around each entry."""
    supported(isinstance(mode, str) and mode in PAD_MODES, "all axes must have one known mode")
    origins, cval = _per_axis(origin, a.ndim), a.dtype.type(cval)
    for k in range(a.ndim):
        before = shape[k] // 2 + origins[k]
        if before < 0 or before >= shape[k]:
            raise ValueError("the origin must lie within the filter")
        a = extended(a, k, before, shape[k] - 1 - before, mode, cval) if shape[k] > 1 else a
    return a


@defines(ndimage.correlate)
def correlate(
    input: Array, weights: Array, *, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Array:
    a, weights = np.asarray(input), np.asarray(weights)
    if np.iscomplexobj(weights) or weights.ndim != a.ndim:
        raise UnsupportedError("the weights must be real, with as many axes as the input")
    # SciPy leaves out each weight that is zero, tiny or NaN, with whatever it would have met.
    weights = np.where(np.isnan(weights), 0.0, weights)
    weights = weights - constant(np.where(np.abs(weights) > 2.0**-52, 0.0, weights))
    return correlated(
        _surrounded(_floats(a), weights.shape, mode, cval, origin), weights, times
    ).astype(a.dtype)


@defines(ndimage.convolve)
def convolve(
    input: Array, weights: Array, *, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Array:
    shape, origins = np.shape(weights), _per_axis(origin, np.ndim(weights))
    mirrored = tuple(shape[k] % 2 - 1 - origins[k] for k in range(len(shape)))
    return correlate(input, np.flip(weights), mode=mode, cval=cval, origin=mirrored)


@defines(ndimage.correlate1d)
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    a, weights = _floats(input), np.asarray(weights)
    supported(
        weights.ndim == 1 and not np.iscomplexobj(weights), "the weights must be a real vector"
    )
    supported(isinstance(mode, str) and mode in PAD_MODES, "the mode is unknown")
    axis, before = axis_of(axis, a.ndim), len(weights) // 2 + origin
    require(0 <= before < len(weights), "the origin must lie within the filter")
    wide = extended(a, axis, before, len(weights) - 1 - before, mode, cval)
    return correlated(wide, spread(inexact(weights), axis, a.ndim)).astype(a.dtype)


@defines(ndimage.convolve1d)
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    mirrored = len(weights) % 2 - 1 - origin
    return correlate1d(input, np.flip(weights), axis, mode=mode, cval=cval, origin=mirrored)


@defines(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input: Array,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    radius: int | None = None,
) -> Array:
    reach = int(truncate * sigma + 0.5) if radius is None else radius
    supported(sigma > 0 and order >= 0 and 0 <= reach < 2**24, "the filter's width is out of range")
    require(isinstance(reach, (int, np.integer)), "the radius must be an integer")
    z = np.arange(-reach, reach + 1) / sigma
    bell = np.exp(-0.5 * z * z)
    weights, before = bell / np.sum(bell), 0.0 * z
    for k in range(order):  # each derivative is the next Hermite function
        weights, before = (z * weights - k * before / sigma) / sigma, weights
    return correlate1d(input, weights, axis, mode=mode, cval=cval)


@defines(ndimage.gaussian_filter)
def gaussian_filter(
    input: Array,
    sigma: Any,
    order: Any = 0,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    radius: Any = None,
    axes: Axes = None,
) -> Array:
    a = np.array(input)
    axes = axes_of(axes, a.ndim)
    sigmas, orders = _per_axis(sigma, len(axes)), _per_axis(order, len(axes))
    radii = (None,) * len(axes) if radius is None else _per_axis(radius, len(axes))
    for k in range(len(axes)):
        if sigmas[k] > 1e-15:
            a = gaussian_filter1d(
                a,
                sigmas[k],
                axes[k],
                orders[k],
                mode=mode,
                cval=cval,
                truncate=truncate,
                radius=radii[k],
            )
    return a


def _smoothed_along_each(a: Array, sigma: Any, order: int, mode: str, cval: Any) -> Array:
    """The derivative of one order along each axis in turn, stacked."""
    a = _floats(a)
    ndim = a.ndim
    orders = [tuple(order * (k == axis) for k in range(ndim)) for axis in range(ndim)]
    return np.stack([gaussian_filter(a, sigma, each, mode=mode, cval=cval) for each in orders])


@defines(ndimage.gaussian_laplace)
def gaussian_laplace(input: Array, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Array:
    parts = _smoothed_along_each(input, sigma, 2, mode, cval)
    return np.sum(parts, axis=0).astype(parts.dtype)


@defines(ndimage.gaussian_gradient_magnitude)
def gaussian_gradient_magnitude(
    input: Array, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0
) -> Array:
    supported(not np.iscomplexobj(input), "the input must be real")
    parts = _smoothed_along_each(input, sigma, 1, mode, cval)
    return np.linalg.norm(parts, axis=0).astype(parts.dtype)


@defines(ndimage.uniform_filter1d)
def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    return correlate1d(input, np.ones(size) / size, axis, mode=mode, cval=cval, origin=origin)


@defines(ndimage.uniform_filter)
def uniform_filter(input: Array, size: Any = 3, *, mode: str = "reflect", cval: Any = 0.0) -> Array:
    a = np.asarray(input)
    sizes = _per_axis(size, a.ndim)
    for k in range(a.ndim):
        a = uniform_filter1d(a, max(sizes[k], 1), k, mode=mode, cval=cval)
    return a


@defines(ndimage.laplace)
def laplace(input: Array, *, mode: str = "reflect", cval: Any = 0.0) -> Array:
    total = correlate1d(input, [1.0, -2.0, 1.0], 0, mode=mode, cval=cval)
    for k in range(1, np.ndim(input)):
        total = total + correlate1d(input, [1.0, -2.0, 1.0], k, mode=mode, cval=cval)
    return total


def _define_edge_filter(function: Any, middle: float) -> None:
    @defines(function)
    def edges(input: Array, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Array:
        a = correlate1d(input, [-1.0, 0.0, 1.0], axis, mode=mode, cval=cval)
        for k in range(a.ndim):
            if k != axis_of(axis, a.ndim):
                a = correlate1d(a, [1.0, middle, 1.0], k, mode=mode, cval=cval)
        return a


_define_edge_filter(ndimage.sobel, 2.0)
_define_edge_filter(ndimage.prewitt, 1.0)


def _define_rank_filter(function: Any, pick: Any) -> None:
    @defines(function)
    def ranked(input: Array, size: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Array:
        shape = _per_axis(size, np.ndim(input))
        is_ordered = not np.iscomplexobj(input) and not np.any(np.isnan(input)) and cval == cval
        supported(is_ordered, "a filter of ranks needs real numbers, and no NaN")
        wide = _surrounded(np.asarray(input), shape, mode, cval, 0)
        return pick(np.stack([windows(wide, shape, tap) for tap in range(count_of(shape))]))


_define_rank_filter(ndimage.maximum_filter, lambda taps: np.max(taps, axis=0))
_define_rank_filter(ndimage.minimum_filter, lambda taps: np.min(taps, axis=0))
_define_rank_filter(ndimage.median_filter, lambda taps: np.sort(taps, axis=0)[len(taps) // 2])


def _spline_weights(t: Array, order: int) -> tuple[Array, ...]:
    if order == 1:
        return 1.0 - t, t
    s = 1.0 - t
    return s**3 / 6, 2 / 3 - t * t * (1 - 0.5 * t), 2 / 3 - s * s * (1 - 0.5 * s), t**3 / 6


@defines(ndimage.map_coordinates)
def map_coordinates(
    input: Array, coordinates: Array, *, order: int = 3, mode: str = "constant", cval: Any = 0.0
) -> Array:
    a, at = _floats(input), inexact(coordinates)
    supported(len(at) == a.ndim and min(a.shape) > 1, "there must be a coordinate for each axis")
    supported(np.all(np.abs(at) < 1e9) and mode in PAD_MODES, "the coordinates must be finite")
    supported(0 <= order <= 5, "the order must lie between 0 and 5")
    order = settled(order)
    cubic = order == 3 and mode in ("constant", "mirror", "grid-wrap")
    if not (cubic or order == 1) or mode in ("wrap", "grid-constant"):
        raise UnsupportedError(f"order={order} with mode={mode!r} is not supported")
    extension = "reflect" if mode == "constant" else PAD_MODES[mode]
    table = a
    for k in range(a.ndim if cubic else 0):
        prefilter = ndimage.spline_filter1d(np.eye(a.shape[k]), 3, mode=mode)
        table = np.moveaxis(np.moveaxis(table, k, -1) @ prefilter, -1, k)
    cells = np.floor(at).astype(np.int64)
    if mode == "constant":  # a point on the last sample has a slope only from within
        cells = np.minimum(cells, spread(np.array(a.shape) - 2, 0, at.ndim))
    first, weights = cells - order // 2, _spline_weights(at - cells, order)
    total = np.zeros(at.shape[1:], a.dtype)
    for steps in itertools.product(*(tuple(range(len(weights))),) * a.ndim):
        term = table[
            tuple(source_of(first[k] + steps[k], a.shape[k], extension) for k in range(a.ndim))
        ]
        for k in range(a.ndim):
            term = term * weights[steps[k]][k]
        total = total + term
    for k in range(a.ndim if mode == "constant" else 0):
        total = np.where((at[k] < 0) | (at[k] > a.shape[k] - 1), cval, total)
    return total.astype(a.dtype)


@defines(ndimage.shift)
def shift(
    input: Array, shift: Any, *, order: int = 3, mode: str = "constant", cval: Any = 0.0
) -> Any:
    ndim = np.ndim(input)
    at = np.indices(np.shape(input)) - spread(np.array(_per_axis(shift, ndim)), 0, ndim + 1)
    return map_coordinates(input, at, order=order, mode=mode, cval=cval)


def _resampled(theirs: Array, a: Array, at: Array, order: int, mode: str, cval: Any) -> Array:
    """`theirs` has the last word on which side of the border a point was rounded to."""
    ours = map_coordinates(a, at, order=order, mode=mode, cval=cval)
    if not np.allclose(ours, theirs, 1e-4, 1e-5 * np.max(np.abs(a)), equal_nan=True):
        raise UnsupportedError("a point is within rounding of the border: use mode='mirror'")
    return valued_as(theirs, ours)


@defines(ndimage.affine_transform)
def affine_transform(
    input: Array,
    matrix: Array,
    offset: Any = 0.0,
    output_shape: Any = None,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
) -> Array:
    recorded_only()
    a, m = np.asarray(input), np.asarray(matrix)
    theirs = unseen(ndimage.affine_transform, a, m, offset, output_shape, None, order, mode, cval)
    m = np.diag(m) if m.ndim == 1 else m[: a.ndim]
    start = m[:, a.ndim] if m.shape[1] > a.ndim else np.broadcast_to(offset, a.ndim)
    at = np.tensordot(m[:, : a.ndim], np.indices(theirs.shape), 1) + spread(start, 0, a.ndim + 1)
    return _resampled(theirs, a, at, order, mode, cval)


@defines(ndimage.zoom)
def zoom(
    input: Array, zoom: Any, *, order: int = 3, mode: str = "constant", cval: Any = 0.0
) -> Array:
    recorded_only()
    a = np.asarray(input)
    theirs = unseen(ndimage.zoom, a, zoom, None, order, mode, cval)
    steps = (np.array(a.shape) - 1) / np.maximum(np.array(theirs.shape) - 1, 1)
    at = np.indices(theirs.shape) * spread(steps, 0, a.ndim + 1)
    return _resampled(theirs, a, at, order, mode, cval)


@defines(ndimage.center_of_mass)
def center_of_mass(input: Array) -> tuple[Array, ...]:
    a = inexact(input)
    moments = [np.sum(a * spread(np.arange(a.shape[k]), k, a.ndim)) for k in range(a.ndim)]
    return tuple(moment / np.sum(a) for moment in moments)
