"""`scipy.fft`, in terms of `numpy.fft`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.fft

from adcompiler.rules.axes import Array, axes_of, inexact
from adcompiler.rules.fft import ADJOINT_NORM, resized
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import defines


# `workers` says how to compute a transform, and does not change it.
def _define_along_one_axis(function: Any, transform: Any) -> None:
    @defines(function)
    def along(
        x: Array, n: Any = None, axis: int = -1, norm: Any = None, *, workers: Any = 1
    ) -> Any:
        return transform(x, n, axis, norm)


def _define_along_several(function: Any, transform: Any, usual: Any) -> None:
    @defines(function)
    def over(
        x: Array, s: Any = None, axes: Any = usual, norm: Any = None, *, workers: Any = 1
    ) -> Any:
        count = np.ndim(x) if s is None else len(s)
        chosen = tuple(range(-count, 0)) if axes is None else axes
        return transform(x, s, axes_of(chosen, np.ndim(x)), norm)


for name in ("fft", "ifft", "rfft", "irfft"):
    _define_along_one_axis(getattr(scipy.fft, name), getattr(np.fft, name))
    _define_along_several(getattr(scipy.fft, f"{name}n"), getattr(np.fft, f"{name}n"), None)
    _define_along_several(getattr(scipy.fft, f"{name}2"), getattr(np.fft, f"{name}n"), (-2, -1))
defines(scipy.fft.fftshift)(lambda x, axes=None: np.fft.fftshift(x, axes))
defines(scipy.fft.ifftshift)(lambda x, axes=None: np.fft.ifftshift(x, axes))
defines(scipy.fft.fftfreq)(lambda n, d=1.0: np.fft.fftfreq(n, d))
defines(scipy.fft.rfftfreq)(lambda n, d=1.0: np.fft.rfftfreq(n, d))


def _trigonometric(x: Array, sine: bool, kind: int, norm: Any) -> Array:
    """Sums of `x[j] * cos(pi * (j + a) * (k + b) / m)`, or of sines, along the last axis."""
    if kind not in (1, 2, 3, 4):
        raise ValueError("the type must be 1, 2, 3 or 4")
    if np.iscomplexobj(x):
        re, im = np.real(x), np.imag(x)
        return _trigonometric(re, sine, kind, norm) + 1j * _trigonometric(im, sine, kind, norm)
    n, whole = x.shape[-1], 1.0 if sine else 0.0
    a, b = 0.5 if kind in (2, 4) else whole, 0.5 if kind in (3, 4) else whole
    m = n if kind != 1 else n + 1 if sine else n - 1
    supported(n > 0 and m > 0, "there are too few points")
    j = np.arange(n)
    # A point on a line of symmetry has no mirror image, so it counts half.
    lone_in, lone_out = (j + a) % m == 0, (j + b) % m == 0
    weights = np.where(lone_in, math.sqrt(2.0) if norm == "ortho" else 1.0, 2.0)
    sums = np.fft.fft(x * weights * np.exp(-1j * math.pi * b / m * j), 2 * m)[..., :n]
    sums = sums * np.exp(-1j * math.pi * a / m * (j + b))
    result = -np.imag(sums) if sine else np.real(sums)
    if norm == "ortho":
        result = result / np.sqrt(np.where(lone_out, 4.0 * m, 2.0 * m))
    return (result / (2.0 * m) if norm == "forward" else result).astype(x.dtype)


def _define_trigonometric(name: str, sine: bool, inverse: bool) -> None:
    @defines(getattr(scipy.fft, name))
    def along(x: Array, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None) -> Array:
        lines = np.swapaxes(inexact(x), axis, -1)
        opposite = ADJOINT_NORM[norm]
        kind = 5 - type if inverse and type in (2, 3) else type
        lines = lines if n is None else resized(lines, n, -1)
        return np.swapaxes(
            _trigonometric(lines, sine, kind, opposite if inverse else norm), axis, -1
        )

    @defines(getattr(scipy.fft, f"{name}n"))
    def over(x: Array, type: int = 2, *, axes: Any = None, norm: Any = None) -> Array:
        for axis in axes_of(axes, np.ndim(x)):
            x = along(x, type, None, axis, norm)
        return x


_define_trigonometric("dct", sine=False, inverse=False)
_define_trigonometric("idct", sine=False, inverse=True)
_define_trigonometric("dst", sine=True, inverse=False)
_define_trigonometric("idst", sine=True, inverse=True)
