"""The transforms of the older `scipy.fftpack`, but for its real ones, which pack their results."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft
from scipy import fftpack

from adcompiler.rules.axes import Array, as_tuple
from adcompiler.rules.limits import require
from adcompiler.rules.registry import defines


def _define_fourier(name: str) -> None:
    along, over = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")

    @defines(getattr(fftpack, name))
    def along_one_axis(x: Array, n: Any = None, axis: int = -1) -> Array:
        return along(x, n, axis)

    @defines(getattr(fftpack, f"{name}2"))
    def in_the_plane(x: Array, shape: Any = None, axes: Any = (-2, -1)) -> Array:
        return over(x, shape, axes)

    @defines(getattr(fftpack, f"{name}n"))
    def over_axes(x: Array, shape: Any = None, axes: Any = None) -> Array:
        fits = shape is None or axes is not None or len(as_tuple(shape)) == np.ndim(x)
        require(fits, "there must be one length for each axis")
        return over(x, shape, axes)


def _define_trigonometric(name: str, unscaled: str) -> None:
    """Here the inverse does not divide by the length either, which `scipy.fft` calls "forward"."""
    transform = getattr(scipy.fft, name)

    @defines(getattr(fftpack, name))
    def along(x: Array, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
        return transform(np.asarray(x), type, n, axis, unscaled if norm is None else norm)


for name in ("fft", "ifft"):
    _define_fourier(name)
for name in ("dct", "dst"):
    _define_trigonometric(name, "backward")
    _define_trigonometric(f"i{name}", "forward")
