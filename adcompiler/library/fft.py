"""Fourier transforms over several axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, axes_of
from adcompiler.rules.fft import ADJOINT_NORM
from adcompiler.rules.registry import defines


def _plan(a: Array, s: Any, axes: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The length of each transform, `None` for the default, and its axis."""
    ndim = np.ndim(a)
    axes = axes_of(tuple(range(-len(s), 0)) if axes is None and s is not None else axes, ndim)
    if s is None:
        return (None,) * len(axes), axes
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return tuple(np.shape(a)[axes[k]] if s[k] == -1 else s[k] for k in range(len(s))), axes


def _along_each(transform: Any, a: Array, lengths: Any, axes: Any, norm: Any) -> Array:
    for k in range(len(axes) - 1, -1, -1):
        a = transform(a, lengths[k], axes[k], norm)
    return a


@defines(np.fft.fftn)
def fftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    lengths, axes = _plan(a, s, axes)
    return _along_each(np.fft.fft, a, lengths, axes, norm)


@defines(np.fft.ifftn)
def ifftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    lengths, axes = _plan(a, s, axes)
    return _along_each(np.fft.ifft, a, lengths, axes, norm)


@defines(np.fft.rfftn)
def rfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    lengths, axes = _plan(a, s, axes)
    half = np.fft.rfft(a, lengths[-1], axes[-1], norm)
    return _along_each(np.fft.fft, half, lengths[:-1], axes[:-1], norm)


@defines(np.fft.irfftn)
def irfftn(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Array:
    lengths, axes = _plan(a, s, axes)
    half = _along_each(np.fft.ifft, a, lengths[:-1], axes[:-1], norm)
    return np.fft.irfft(half, lengths[-1], axes[-1], norm)


def define_in_the_plane(function: Any, transform: Any) -> None:
    @defines(function)
    def in_the_plane(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Array:
        return transform(a, s, axes, norm)


define_in_the_plane(np.fft.fft2, fftn)
define_in_the_plane(np.fft.ifft2, ifftn)
define_in_the_plane(np.fft.rfft2, rfftn)
define_in_the_plane(np.fft.irfft2, irfftn)


@defines(np.fft.hfft)
def hfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return np.fft.irfft(np.conj(a), n, axis, ADJOINT_NORM[norm])


@defines(np.fft.ihfft)
def ihfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return np.conj(np.fft.rfft(a, n, axis, ADJOINT_NORM[norm]))
