"""The rule of `np.interp`."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, conjugated, padded
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import primitive
from adcompiler.runtime.arithmetic import times


def unrolled(xp: Array, period: Any) -> tuple[Array, Array]:
    """The knots over one period, with one more at each end; and which of `xp` each is."""
    supported(np.all(np.isfinite(xp)), "periodic knots must be finite")
    order = np.argsort(xp % period, kind="stable")
    knots = xp[order] % period
    knots = np.concatenate((knots[-1:] - period, knots, knots[:1] + period))
    return knots, np.concatenate((order[-1:], order, order[:1]))


def require_order(knots: Array) -> None:
    """If the ends are reversed, every point is outside. Other disorder misleads NumPy's search."""
    is_orderly = knots[0] > knots[-1] or not np.any(knots[1:] < knots[:-1])
    supported(is_orderly, "`np.interp` needs an `xp` that increases")


def _cells(x: Array, xp: Array, fp: Array, period: Any) -> tuple[Array, ...]:
    """For each point: the knots around it, its share of the way, and the slope there."""
    x, knots = np.asarray(x, np.float64), np.asarray(xp, np.float64)
    if period is not None:
        knots, order = unrolled(knots, abs(period))
        x = x % abs(period)
    require_order(knots)
    after, before = x > knots[-1], x < knots[0]
    high = np.where(after, len(knots), np.where(before, 0, np.searchsorted(knots, x, "right")))
    high = np.minimum(np.maximum(high, 1), len(knots) - 1)
    low = np.maximum(high - 1, 0)
    gap = knots[high] - knots[low]
    is_flat = after | before | (gap == 0)
    gap = np.where(is_flat, 1.0, gap)
    share = np.where(is_flat, after | ~before, (x - knots[low]) / gap)
    if period is not None:
        low, high = order[low], order[high]
    fp = np.asarray(fp, np.result_type(np.asarray(fp), np.float64))
    return low, high, share, np.where(is_flat, 0.0, (fp[high] - fp[low]) / gap)


def _is_before(x: Array, xp: Array) -> Array:
    return np.less(x, xp[0]) & ~np.greater(x, xp[-1])


def _turns(x: Array, xp: Array, period: Any, low: Array, high: Array, share: Array) -> Array:
    """How many periods lie between each point and the knots that it was wrapped onto."""
    xp = np.asarray(xp, np.float64)
    gap = (xp[high] - xp[low]) % abs(period)
    gap = np.where(gap == 0, abs(period), gap)
    before = np.rint((x - xp[low] - share * gap) / period)
    after = np.rint((x - xp[high] + (1.0 - share) * gap) / period)
    return (1.0 - share) * before + share * after


def _tangent(
    tangents: Any,
    out: Array,
    x: Array,
    xp: Array,
    fp: Array,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Array:
    d_x, d_xp, d_fp, d_left, d_right, d_period = padded(tangents, 6)
    low, high, share, slope = _cells(x, xp, fp, period)
    shift = np.zeros(np.shape(out)) + (0.0 if d_x is None else d_x)
    if d_xp is not None:
        shift = shift - ((1.0 - share) * d_xp[low] + share * d_xp[high])
    if d_period is not None:
        shift = shift - d_period * _turns(x, xp, period, low, high, share)
    d_out = times(slope, shift)
    if d_fp is not None:
        d_out = d_out + times(1.0 - share, d_fp[low]) + times(share, d_fp[high])
    if left is not None and period is None:
        d_out = np.where(_is_before(x, xp), 0.0 if d_left is None else d_left, d_out)
    if right is not None and period is None:
        d_out = np.where(np.greater(x, xp[-1]), 0.0 if d_right is None else d_right, d_out)
    return d_out


def _to_knots(d: Array, low: Array, high: Array, share: Array, count: int) -> Array:
    total = np.zeros(count, np.asarray(d).dtype)
    np.add.at(total, low, times(1.0 - share, d))
    np.add.at(total, high, times(share, d))
    return total


def _pullback(
    d_out: Array,
    out: Array,
    x: Array,
    xp: Array,
    fp: Array,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Any:
    d_left, d_right, d_period = None, None, None
    if left is not None and period is None:
        d_left = np.sum(np.where(_is_before(x, xp), d_out, 0.0))
        d_out = np.where(_is_before(x, xp), 0.0, d_out)
    if right is not None and period is None:
        d_right = np.sum(np.where(np.greater(x, xp[-1]), d_out, 0.0))
        d_out = np.where(np.greater(x, xp[-1]), 0.0, d_out)
    low, high, share, slope = _cells(x, xp, fp, period)
    d_x = np.real(times(d_out, conjugated(slope)))
    if period is not None:
        d_period = -np.sum(d_x * _turns(x, xp, period, low, high, share))
    d_xp = -_to_knots(d_x, low, high, share, len(xp))
    return d_x, d_xp, _to_knots(d_out, low, high, share, len(xp)), d_left, d_right, d_period


primitive(np.interp, _tangent, _pullback)
