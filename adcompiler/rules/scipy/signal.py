"""Rules for recursive filters, and for convolution in any number of dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from adcompiler.rules.axes import Array, conjugated
from adcompiler.rules.registry import inert, primitive


def peaks(x: Array, distance: Any) -> Array:
    return signal.find_peaks(x, distance=distance)[0]


inert(peaks, signal.argrelmax, signal.argrelmin, signal.argrelextrema)


def filtered(b: Array, a: Array, x: Array) -> Array:
    """`lfilter` along the last axis, from rest."""
    return signal.lfilter(b, a, x)


def _filtered_tangent(tangents: Any, out: Array, b: Array, a: Array, x: Array) -> Array:
    d_b, d_a, d_x = tangents
    d_out = 0.0 if d_x is None else filtered(b, a, d_x)
    d_out = d_out if d_b is None else d_out + filtered(d_b, a, x)
    return d_out if d_a is None else d_out - filtered(d_a, a, out)


def _lagged(late: Array, early: Array, count: int) -> Array:
    """The sums of `late[n] * early[n - lag]`, for the first `count` lags."""
    late = np.concatenate((late, np.zeros(late.shape[:-1] + (count - 1,), late.dtype)), axis=-1)
    return convolved(late, np.flip(conjugated(early)), "valid").reshape(count)


def _filtered_pullback(d_out: Array, out: Array, b: Array, a: Array, x: Array) -> Any:
    backwards = d_out[..., ::-1]
    d_x = filtered(conjugated(b), conjugated(a), backwards)[..., ::-1]
    d_drive = filtered(np.ones(1, a.dtype), conjugated(a), backwards)[..., ::-1]
    return _lagged(d_drive, x, len(b)), -_lagged(d_drive, out, len(a)), d_x


primitive(filtered, _filtered_tangent, _filtered_pullback)


def convolved(a: Array, b: Array, mode: str) -> Array:
    """The "full" or "valid" convolution of two arrays of one rank."""
    return signal.convolve(a, b, mode)


def _convolved_tangent(tangents: Any, out: Array, a: Array, b: Array, mode: str) -> Array:
    d_a, d_b = tangents[:2]
    by_a = 0.0 if d_a is None else convolved(d_a, b, mode)
    return by_a if d_b is None else by_a + convolved(a, d_b, mode)


def _convolved_pullback(d_out: Array, out: Array, a: Array, b: Array, mode: str) -> Any:
    cuts = [(a.shape[k] + b.shape[k] - 1 - out.shape[k]) // 2 for k in range(a.ndim)]
    d_full = np.pad(d_out, [(cut, cut) for cut in cuts])
    d_a = convolved(d_full, np.flip(conjugated(b)), "valid")
    return d_a, convolved(d_full, np.flip(conjugated(a)), "valid"), None


primitive(convolved, _convolved_tangent, _convolved_pullback)
