"""Convolutions, filters and spectra of `scipy.signal`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import signal

from adcompiler.library.stencils import correlated, extended, windows
from adcompiler.rules.axes import (
    Array,
    along,
    as_rows,
    axes_of,
    axis_of,
    conjugated,
    count_of,
    inexact,
    spread,
    squared_size,
)
from adcompiler.rules.fft import copies, resized
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines, loop_form
from adcompiler.rules.scipy.signal import convolved, filtered, peaks
from adcompiler.runtime.errors import UnsupportedError

MODES = "full", "same", "valid"
BOUNDARIES = {
    **dict.fromkeys(("fill", "pad"), "constant"),
    **dict.fromkeys(("symm", "symmetric"), "reflect"),
    **dict.fromkeys(("wrap", "circular"), "wrap"),
}


@loop_form(convolved)
def _convolved(a: Array, b: Array, mode: Any) -> Array:
    require(mode in ("full", "valid") and a.ndim == b.ndim, "the mode or the ranks are wrong")
    if a.ndim == 1:
        return np.convolve(a, b, mode)
    if mode == "full":
        a = np.pad(a, [(n - 1, n - 1) for n in b.shape])
    for k in range(a.ndim):
        if a.shape[k] < b.shape[k]:
            raise UnsupportedError("native code needs the larger array first")
    return correlated(a, np.flip(b))


def _cropped(full: Array, like: Array, other: Array, late: int) -> Array:
    """The middle of a full convolution, shaped `like`. `late` rounds its start up."""
    starts = [(n - 1 + late) // 2 for n in other.shape]
    return full[tuple(slice(starts[k], starts[k] + like.shape[k]) for k in range(like.ndim))]


# `method` says how to compute a convolution, and changes only its rounding.
@defines(signal.convolve)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    a, b = np.asarray(in1), np.asarray(in2)
    require(a.ndim == b.ndim, "both arrays must have the same number of dimensions")
    supported(mode in MODES and method in ("auto", "direct", "fft"), "unknown mode or method")
    supported(
        a.size > 0 and b.size > 0 and np.result_type(a, b).kind != "b", "both must hold numbers"
    )
    supported(method != "fft" or np.result_type(a, b).kind in "fc", "an FFT rounds large integers")
    return _cropped(convolved(a, b, "full"), a, b, 0) if mode == "same" else convolved(a, b, mode)


@defines(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1: Array, in2: Array, mode: str = "full", axes: Any = None) -> Array:
    a, b = inexact(in1), inexact(in2)
    if axes is None or a.ndim != b.ndim:
        return convolve(a, b, mode)
    axes = axes_of(axes, a.ndim)
    supported(len(axes) > 0 and a.size > 0 and b.size > 0, "the arrays may not be empty")
    lengths = tuple(a.shape[k] + b.shape[k] - 1 for k in axes)
    full = np.fft.ifftn(np.fft.fftn(a, lengths, axes) * np.fft.fftn(b, lengths, axes), None, axes)
    full = full if np.iscomplexobj(a) or np.iscomplexobj(b) else np.real(full)
    if mode not in ("full", "same", "valid"):
        raise ValueError("the mode must be 'full', 'same' or 'valid'")
    for k in range(a.ndim):
        if mode == "same" or (mode == "valid" and k in axes):
            length = a.shape[k] if mode == "same" else abs(a.shape[k] - b.shape[k]) + 1
            start = (full.shape[k] - length) // 2
            full = full[along(k, slice(start, start + length))]
    return full


@defines(signal.correlate)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.flip(conjugated(np.asarray(in2))), mode, method)


def _in_the_plane(a: Array, b: Array, mode: str, boundary: str, fill: Any, late: int) -> Array:
    require(a.ndim == 2 and b.ndim == 2, "both arrays must be matrices")
    require(mode in MODES and boundary in BOUNDARIES, "unknown mode or boundary")
    supported(np.result_type(a, b).kind != "b" and b.size > 0, "the arrays must hold numbers")
    if mode == "valid":
        return convolved(a, b, mode)
    wide = a.astype(np.result_type(a, b))
    for k in range(2):
        reach = b.shape[k] - 1
        wide = extended(wide, k, reach, reach, BOUNDARIES[boundary], wide.dtype.type(fill))
    full = convolved(wide, b, "valid")
    return _cropped(full, a, b, late) if mode == "same" else full


@defines(signal.convolve2d)
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    return _in_the_plane(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, 0)


@defines(signal.correlate2d)
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    flipped = np.flip(conjugated(np.asarray(in2)))
    return _in_the_plane(np.asarray(in1), flipped, mode, boundary, fillvalue, 1)


@loop_form(filtered)
def _filtered(b: Array, a: Array, x: Array) -> Array:
    require(len(a) > 0 and len(b) > 0 and a[0] != 0, "a and b need entries, and a[0] is not zero")
    b, a = b / a[0], a / a[0]
    rows = as_rows(x)
    y = np.empty(rows.shape, np.result_type(b, a, x))
    for r in range(len(rows)):
        for n in range(rows.shape[1]):
            total = y.dtype.type(0)
            for k in range(min(len(b), n + 1)):
                total += b[k] * rows[r, n - k]
            for k in range(1, min(len(a), n + 1)):
                total -= a[k] * y[r, n - k]
            y[r, n] = total
    return y.reshape(x.shape)


@defines(signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    b, a = np.atleast_1d(inexact(b), inexact(a))
    require(a.ndim == 1 and b.ndim == 1, "a and b must be vectors")
    x = np.swapaxes(inexact(x), axis, -1)
    if zi is None:
        return np.swapaxes(filtered(b, a, x), axis, -1)
    n, order = x.shape[-1], max(len(a), len(b)) - 1
    fits = np.ndim(zi) == x.ndim and np.shape(zi)[axis] == order
    require(fits, "zi must have one entry for each delay of the filter")
    supported(
        n > 0 and np.all(np.isfinite(a)) and np.all(np.isfinite(b)),
        "there must be samples, and a finite filter",
    )
    # The state is what the past still has to add to the drive of the recursion.
    state = resized(np.swapaxes(inexact(zi), axis, -1), n + order, -1)
    y = filtered(b, a, x) + filtered(a[:1], a, state[..., :n])
    recent = max(n - order, 0)
    x_tail = resized(x[..., recent:], n - recent + order, -1)
    y_tail = resized(y[..., recent:], n - recent + order, -1)
    pending = filtered(b, a[:1], x_tail) - filtered(a, a[:1], y_tail)
    return np.swapaxes(y, axis, -1), np.swapaxes(
        pending[..., n - recent :] + state[..., n:], axis, -1
    )


@defines(signal.lfilter_zi)
def lfilter_zi(b: Array, a: Array) -> Array:
    b, a = np.atleast_1d(inexact(b), inexact(a))
    n = max(len(a), len(b))
    supported(a.ndim == b.ndim == 1 and n > 1, "a and b must be vectors, and not both of one entry")
    supported(a[0] != 0 and np.sum(a) != 0, "the filter has no steady state")
    pending = (resized(b, n, 0) - np.sum(b) / np.sum(a) * resized(a, n, 0)) / a[0]
    return np.cumsum(pending[:0:-1])[::-1]


@defines(signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> Any:
    sos = np.atleast_2d(sos)
    if sos.shape[1] != 6 or np.any(sos[:, 3] != 1):
        raise ValueError("each section needs six coefficients, of which the fourth is 1")
    supported(len(sos) > 0 and np.size(x) > 0, "there must be sections and samples")
    require(zi is None or len(zi) == len(sos), "zi must have one state for each section")
    y, states = inexact(x) * np.ones((), sos.dtype), []
    for k in range(len(sos)):
        a = np.concatenate((np.ones(1, sos.dtype), sos[k, 4:]))
        if zi is None:
            y = lfilter(sos[k, :3], a, y, axis)
        else:
            y, state = lfilter(sos[k, :3], a, y, axis, zi[k])
            states.append(state)
    return y if zi is None else (y, np.stack(states))


def _there_and_back(once: Any, x: Array, axis: int, padtype: Any, margin: int) -> Array:
    """`once` filters from rest. A start in the steady state is the same, but for an offset."""
    # SciPy extends integers as they are, so narrow ones wrap around.
    is_wide = np.asarray(x).dtype.kind in "fc" or np.asarray(x).dtype == np.int64
    supported(is_wide or padtype != "odd", "narrow integers may overflow: convert them to floats")
    supported(margin >= 0, "padlen may not be negative")
    x = np.swapaxes(inexact(x), axis, -1)
    margin, n = 0 if padtype is None else margin, x.shape[-1]
    if n <= margin or padtype not in ("odd", "even", "constant", None):
        raise ValueError("the signal must be longer than padlen, and padtype must be known")
    wide = extended(x, x.ndim - 1, margin, margin, "nearest", 0.0)
    if padtype in ("odd", "even"):
        mirrored = extended(x, x.ndim - 1, margin, margin, "mirror", 0.0)
        wide = mirrored if padtype == "even" else 2.0 * wide - mirrored
    for _ in range(2):
        response, gain = once(wide - wide[..., :1])
        wide = (response + gain * wide[..., :1])[..., ::-1]
    return np.swapaxes(wide[..., margin : margin + n], axis, -1)


@defines(signal.filtfilt)
def filtfilt(
    b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    supported(max(np.size(a), np.size(b)) > 1 and np.sum(a) != 0, "the filter has no steady state")
    margin = 3 * max(np.size(a), np.size(b)) if padlen is None else padlen
    gain = np.sum(b) / np.sum(a)
    return _there_and_back(lambda v: (lfilter(b, a, v), gain), x, axis, padtype, margin)


@defines(signal.sosfiltfilt)
def sosfiltfilt(
    sos: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Array:
    sos = np.atleast_2d(sos)
    supported(len(sos) > 0, "there must be a section")
    taps = 2 * len(sos) + 1 - min(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0))
    gain = np.prod(np.sum(sos[:, :3], axis=1) / (1.0 + np.sum(sos[:, 4:], axis=1)))
    margin = 3 * taps if padlen is None else padlen
    return _there_and_back(lambda v: (sosfilt(sos, v), gain), x, axis, padtype, margin)


@defines(signal.freqz)
def freqz(
    b: Array, a: Array = 1, worN: Any = 512, whole: bool = False, *, fs: Any = 2 * math.pi
) -> tuple[Array, Array]:
    if np.ndim(b) > 1 or np.ndim(a) > 1:
        raise UnsupportedError("`freqz` is supported for one filter at a time")
    supported(0 < fs < np.inf and np.size(b) > 0 and np.size(a) > 0, "fs must be positive")
    if isinstance(worN, (int, np.integer)):
        w = np.linspace(0.0, float(fs) if whole else 0.5 * float(fs), int(worN), endpoint=False)
    else:
        supported(not np.iscomplexobj(worN), "the frequencies must be real")
        w = np.atleast_1d(inexact(worN)).copy()
    delay = np.exp(-2j * math.pi / fs * w)
    return w, np.polyval(np.atleast_1d(b)[::-1], delay) / np.polyval(np.atleast_1d(a)[::-1], delay)


@defines(signal.savgol_filter)
def savgol_filter(
    x: Array,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Array:
    x, half = np.swapaxes(inexact(x), axis, -1), window_length // 2
    supported(x.dtype.kind == "f" and delta == delta, "the signal and its step must be real")
    require(mode in ("interp", "mirror", "constant", "nearest", "wrap"), "the mode is unknown")
    if mode == "interp":
        ends = x[..., :window_length] + x[..., -window_length:]
        supported(
            window_length <= x.shape[-1] and np.all(np.isfinite(ends)), "the ends cannot be fitted"
        )
    weights = signal.savgol_coeffs(window_length, polyorder, deriv)[::-1]
    wide = extended(
        x, x.ndim - 1, (window_length - 1) // 2, half, "nearest" if mode == "interp" else mode, cval
    )
    y = correlated(wide, spread(weights, x.ndim - 1, x.ndim))
    if mode == "interp" and half > 0:
        fits = signal.savgol_filter(np.eye(window_length), window_length, polyorder, deriv)
        y[..., :half] = x[..., :window_length] @ fits[:, :half]
        y[..., -half:] = x[..., -window_length:] @ fits[:, -half:]
    return np.swapaxes(y / delta**deriv, axis, -1).astype(x.dtype)


@defines(signal.medfilt)
def medfilt(volume: Array, kernel_size: Any = 3) -> Array:
    shape = tuple(np.broadcast_to(kernel_size, (np.ndim(volume),)))
    if any(n % 2 == 0 for n in shape):
        raise ValueError("each side of the kernel must be odd")
    supported(
        np.asarray(volume).dtype.kind in "iuf" and not np.any(np.isnan(volume)), "NaN has no rank"
    )
    wide = np.pad(volume, [(n // 2, n // 2) for n in shape])
    taps = np.stack([windows(wide, shape, tap) for tap in range(count_of(shape))])
    return np.sort(taps, axis=0)[len(taps) // 2]


@defines(signal.find_peaks)
def find_peaks(x: Array, *, distance: Any = None) -> tuple[Array, dict[str, Array]]:
    """With these arguments it reports no heights, which would have derivatives."""
    return peaks(np.asarray(x), distance), {}


@defines(signal.detrend)
def detrend(data: Array, axis: int = -1, type: str = "linear") -> Array:
    x = inexact(data)
    centred = x - np.mean(x, axis=axis, keepdims=True)
    if type in ("constant", "c"):
        return centred
    if type not in ("linear", "l"):
        raise ValueError("the type of trend must be 'linear' or 'constant'")
    n = x.shape[axis]
    require(n > 0 and np.all(np.isfinite(x)), "the data must be finite, and not empty")
    t = spread(np.arange(n) - 0.5 * (n - 1), axis_of(axis, x.ndim), x.ndim).astype(x.dtype)
    return centred - t * np.sum(t * centred, axis=axis, keepdims=True) / np.maximum(
        np.sum(t * t), 0.5
    )


@defines(signal.hilbert)
def hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    if np.iscomplexobj(x):
        raise ValueError("x must be real")
    n = np.shape(x)[axis] if N is None else N
    half = np.fft.rfft(x, n, axis)
    return np.fft.ifft(half * copies(n, axis, half), n, axis)


@defines(signal.welch)
def welch(
    x: Array,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    *,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    x = np.swapaxes(inexact(x), axis, -1)
    if np.iscomplexobj(x) or scaling not in ("density", "spectrum"):
        raise UnsupportedError("spectra need a real signal, scaled as 'density' or 'spectrum'")
    supported(fs > 0 and x.size > 0, "fs must be positive, and there must be samples")
    if isinstance(window, (str, tuple)):
        window = signal.get_window(window, min(256 if nperseg is None else nperseg, x.shape[-1]))
    taper, size = np.asarray(window).astype(x.dtype), len(window)
    hop = size - (size // 2 if noverlap is None else int(noverlap))
    is_given = nperseg is None or min(nperseg, x.shape[-1]) == size
    supported(is_given and 0 < hop <= size <= x.shape[-1], "the segments do not fit the signal")
    require(nfft is None or nfft >= size, "nfft may not be less than nperseg")
    segments = x[..., np.arange(0, x.shape[-1] - size + 1, hop)[:, None] + np.arange(size)]
    if callable(detrend):
        raise UnsupportedError("`detrend` must be 'constant', 'linear' or False")
    if detrend:
        segments = signal.detrend(segments, type=detrend)
    n = size if nfft is None else nfft
    half = np.fft.rfft(segments * taper, n)
    scale = fs * np.sum(taper * taper) if scaling == "density" else np.sum(taper) ** 2
    power = np.mean(squared_size(half) * copies(n, -1, half), axis=-2) / scale
    return np.fft.rfftfreq(n, 1.0 / fs), np.swapaxes(power, axis, -1)


@defines(signal.periodogram)
def periodogram(
    x: Array,
    fs: Any = 1.0,
    window: Any = "boxcar",
    *,
    detrend: Any = "constant",
    scaling: str = "density",
    axis: int = -1,
) -> tuple[Array, Array]:
    window = "boxcar" if window is None else window
    return welch(x, fs, window, np.shape(x)[axis], 0, None, detrend, scaling=scaling, axis=axis)
