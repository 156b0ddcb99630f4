"""Fourier transforms over several axes, and the transform along one in scalar loops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, axes_of, count_of, inexact
from adcompiler.rules.fft import ADJOINT_NORM, resized
from adcompiler.rules.registry import defines, loop_form
from adcompiler.runtime.errors import UnsupportedError

LARGEST_RADIX = 128  # a pass costs its radix for each entry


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


def _transformed(a: Array, sign: float, norm: Any) -> Array:
    """Stockham's transform along the first axis, with one pass for each prime factor.

    Before a pass, `x[k * step + j]` is entry k of the transform, `done` long, of `a[j::step]`.
    """
    n, batch = len(a), count_of(a.shape[1:])
    if n < 1 or norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("a transform needs at least one point, and a known norm")
    x = a.astype(np.result_type(a, 1j)).ravel()
    angles = np.arange(n) * (sign * 2.0 * math.pi / n)
    roots = (np.cos(angles) + 1j * np.sin(angles)).astype(x.dtype)
    done, radix = 1, 2
    while done < n:
        while (n // done) % radix != 0:
            radix += 1
        if radix > LARGEST_RADIX:
            raise UnsupportedError("native code is too slow for a length with a large prime factor")
        step = n // (done * radix)
        width = step * batch
        y = np.zeros_like(x)
        for k in range(done * radix):
            for r in range(radix):
                turn, source = roots[r * k * step % n], (k % done * radix + r) * width
                for j in range(width):
                    y[k * width + j] += turn * x[source + j]
        x, done = y, done * radix
    scale = n**-0.5 if norm == "ortho" else 1.0 / n if (norm == "forward") == (sign < 0) else 1.0
    return x.reshape(a.shape) * scale


def _along(a: Array, n: Any, axis: int, sign: float, norm: Any) -> Array:
    lines = np.swapaxes(inexact(a), 0, axis)
    return np.swapaxes(
        _transformed(lines if n is None else resized(lines, n, 0), sign, norm), 0, axis
    )


@loop_form(np.fft.fft)
def _fft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _along(a, n, axis, -1.0, norm)


@loop_form(np.fft.ifft)
def _ifft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    return _along(a, n, axis, 1.0, norm)


@loop_form(np.fft.rfft)
def _rfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    if np.iscomplexobj(a):
        raise TypeError("rfft needs real input")
    whole = _along(a, n, axis, -1.0, norm)
    return resized(whole, whole.shape[axis] // 2 + 1, axis)


@loop_form(np.fft.irfft)
def _irfft(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
    half = np.swapaxes(inexact(a), 0, axis)
    length = 2 * len(half) - 2 if n is None else n
    half = resized(half, length // 2 + 1, 0)
    half[1 : (length + 1) // 2] *= 2.0  # these also stand for their mirror images
    return np.swapaxes(np.real(_along(half, length, 0, 1.0, norm)).copy(), 0, axis)
