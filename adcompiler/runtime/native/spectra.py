"""Fourier transforms whose length is a small power of two, in the kernel subset.

For those, a call to NumPy through the interpreter would cost several times the transform. This is
Stockham's scheme with four points at a time, on separate rows of real and imaginary parts.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adcompiler.runtime.native.words import Known, fma, independent, inlined, shifted

# fmt: off


def fourier(work: Any, lines: int, n: int, inverse: Known, is_real: Known) -> None:
    """Transform each line in place, with no scaling. After them come 8 n - 2 spare cells.

    They start at the third cell. A line has n complex entries, or if `is_real` room for n / 2 + 1
    of them, which also holds n real ones.
    """
    size, length = n >> is_real, n + 2 if is_real else 2 * n
    cos = shifted(work, 2 + lines * length)
    sin, re = shifted(cos, n), shifted(cos, 2 * n)
    im, spare = shifted(re, size + 1), shifted(re, 2 * size + 2)
    work[0] = 0.0
    _roots(cos, sin, n)
    for line in range(lines):
        x = shifted(work, 2 + line * length)
        if is_real and inverse:
            _from_spectrum(re, im, x, cos, sin, size)
        else:
            for k in independent(size):
                re[k], im[k] = x[2 * k], x[2 * k + 1]
        # With the parts exchanged, a transform is its own inverse.
        _transform(im if inverse else re, re if inverse else im, spare, cos, sin, size, 1 + is_real)
        if is_real and not inverse:
            _to_spectrum(x, re, im, cos, sin, size)
        else:
            for k in independent(size):
                x[2 * k], x[2 * k + 1] = re[k], im[k]


def _roots(cos: Any, sin: Any, n: int) -> None:
    """Of exp(-2 pi i k / n), for k below n / 2. Each is a product of two that are exact."""
    eighth, step = n >> 3, 2.0 * math.pi / n
    fine = min(16, eighth)
    for k in range(fine):
        cos[k], sin[k] = np.cos(k * step), -np.sin(k * step)
    for coarse in range(1, eighth // fine):
        c, s = np.cos(coarse * fine * step), -np.sin(coarse * fine * step)
        for k in independent(fine):
            cos[coarse * fine + k] = fma(c, cos[k], -s * sin[k])
            sin[coarse * fine + k] = fma(c, sin[k], s * cos[k])
    cos[eighth], sin[eighth] = np.sqrt(0.5), -np.sqrt(0.5)
    for k in independent(eighth):
        cos[2 * eighth - k], sin[2 * eighth - k] = -sin[k], -cos[k]
    for k in independent(1, 2 * eighth):
        cos[2 * eighth + k], sin[2 * eighth + k] = sin[k], -cos[k]


def _transform(re: Any, im: Any, spare: Any, cos: Any, sin: Any, n: int, every: Known) -> None:
    """In place. Its roots are every so many of those given."""
    ar, ai, br, bi, quarter = re, im, spare, shifted(spare, n), n >> 2
    for p in independent(quarter):
        _butterfly(br, bi, 4 * p, 1, ar, ai, p, quarter, cos[every * p], sin[every * p])
    span = 4
    ar, ai, br, bi = br, bi, ar, ai
    while 4 * span <= n:
        for p in range(quarter // span):
            first = p * span
            c, s = cos[every * first], sin[every * first]
            for q in independent(span):
                _butterfly(br, bi, 4 * first + q, span, ar, ai, first + q, quarter, c, s)
        span *= 4
        ar, ai, br, bi = br, bi, ar, ai
    if span < n:
        for q in independent(span):
            xr, xi, yr, yi = ar[q], ai[q], ar[q + span], ai[q + span]
            re[q], im[q], re[q + span], im[q + span] = xr + yr, xi + yi, xr - yr, xi - yi
    else:
        for q in independent(n):
            re[q], im[q] = ar[q], ai[q]


@inlined
def _butterfly(
    yr: Any, yi: Any, to: int, gap: int, xr: Any, xi: Any, at: int, quarter: int, c: float, s: float
) -> None:
    c2, s2 = fma(c, c, -s * s), 2.0 * c * s
    c3, s3 = fma(c2, c, -s2 * s), fma(c2, s, s2 * c)
    ar, br, cr, dr = xr[at], xr[at + quarter], xr[at + 2 * quarter], xr[at + 3 * quarter]
    ai, bi, ci, di = xi[at], xi[at + quarter], xi[at + 2 * quarter], xi[at + 3 * quarter]
    r1, i1 = (ar - cr) + (bi - di), (ai - ci) - (br - dr)
    r2, i2 = (ar + cr) - (br + dr), (ai + ci) - (bi + di)
    r3, i3 = (ar - cr) - (bi - di), (ai - ci) + (br - dr)
    yr[to], yi[to] = (ar + cr) + (br + dr), (ai + ci) + (bi + di)
    yr[to + gap], yi[to + gap] = fma(c, r1, -s * i1), fma(c, i1, s * r1)
    yr[to + 2 * gap], yi[to + 2 * gap] = fma(c2, r2, -s2 * i2), fma(c2, i2, s2 * r2)
    yr[to + 3 * gap], yi[to + 3 * gap] = fma(c3, r3, -s3 * i3), fma(c3, i3, s3 * r3)


def _to_spectrum(x: Any, re: Any, im: Any, cos: Any, sin: Any, n: int) -> None:
    """From the transform of the even entries plus i times the odd ones."""
    for k in independent(1, n):
        even_r, even_i = 0.5 * (re[k] + re[n - k]), 0.5 * (im[k] - im[n - k])
        odd_r, odd_i = 0.5 * (im[k] + im[n - k]), 0.5 * (re[n - k] - re[k])
        x[2 * k] = even_r + fma(cos[k], odd_r, -sin[k] * odd_i)
        x[2 * k + 1] = even_i + fma(cos[k], odd_i, sin[k] * odd_r)
    x[0], x[1], x[2 * n], x[2 * n + 1] = re[0] + im[0], 0.0, re[0] - im[0], 0.0


def _from_spectrum(re: Any, im: Any, x: Any, cos: Any, sin: Any, n: int) -> None:
    for k in independent(1, n):
        ar, ai, br, bi = x[2 * k], x[2 * k + 1], x[2 * (n - k)], x[2 * (n - k) + 1]
        re[k] = (ar + br) - fma(cos[k], ai + bi, -sin[k] * (ar - br))
        im[k] = (ai - bi) + fma(cos[k], ar - br, sin[k] * (ai + bi))
    re[0], im[0] = x[0] + x[2 * n], x[0] - x[2 * n]
