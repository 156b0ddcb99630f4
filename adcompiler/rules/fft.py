"""The four Fourier transforms along one axis. Each is linear, and its adjoint is another."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array, along, axis_of, spread, with_length
from adcompiler.rules.registry import primitive

ADJOINT_NORM: dict[Any, Any] = {
    None: "forward",
    "backward": "forward",
    "ortho": "ortho",
    "forward": "backward",
}


def resized(a: Array, length: int, axis: int) -> Array:
    """`a` cut, or padded with zeros, to `length` along `axis`."""
    axis = axis_of(axis, a.ndim)
    result = np.zeros(with_length(a.shape, axis, length), a.dtype)
    common = along(axis, slice(0, min(length, a.shape[axis])))
    result[common] = a[common]
    return result


def copies(n: int, axis: int, like: Array) -> Array:
    """How often each entry of a half spectrum occurs in the whole one."""
    k = np.arange(n // 2 + 1)
    counts = np.where((k == 0) | (2 * k == n), 1, 2).astype(np.real(like).dtype)
    return spread(counts, axis_of(axis, like.ndim), like.ndim)


def _declare(transform: Any, inverse: Any) -> None:
    def tangent(
        tangents: Any, out: Array, a: Array, n: Any = None, axis: int = -1, norm: Any = None
    ) -> Array:
        return transform(tangents[0], n, axis, norm)

    def pullback(
        d_out: Array, out: Array, a: Array, n: Any = None, axis: int = -1, norm: Any = None
    ) -> Any:
        length = np.shape(a)[axis]
        if transform is np.fft.rfft:
            n = length if n is None else n
            d_a = inverse(d_out / copies(n, axis, out), n, axis, ADJOINT_NORM[norm])
        else:
            d_a = inverse(d_out, None, axis, ADJOINT_NORM[norm])
            if transform is np.fft.irfft:
                d_a = d_a * copies(out.shape[axis], axis, out)
        d_a = d_a if d_a.shape[axis] == length else resized(d_a, length, axis)
        return (d_a if np.iscomplexobj(a) else np.real(d_a),)

    primitive(transform, tangent, pullback)


_declare(np.fft.fft, np.fft.ifft)
_declare(np.fft.ifft, np.fft.fft)
_declare(np.fft.rfft, np.fft.irfft)
_declare(np.fft.irfft, np.fft.rfft)
