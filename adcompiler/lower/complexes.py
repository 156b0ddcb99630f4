"""Complex arithmetic on pairs of reals, in plain Python that is inlined."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.trace import inline
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, NotTyped, Var
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.arithmetic import times

Pair = tuple[float, float]
MOST_FACTORS = 8  # of a power that is written out


def _times(z: Pair, w: Pair) -> Pair:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _times_carefully(z: Pair, w: Pair) -> Pair:
    return times(z[0], w[0]) - times(z[1], w[1]), times(z[0], w[1]) + times(z[1], w[0])


def _tanh(z: Pair) -> Pair:
    t, s = np.tanh(z[0]), np.tan(z[1])
    size, flatness = 1.0 + (t * s) ** 2, 1.0 / np.cosh(z[0])
    return t * (1.0 + s * s) / size, s * flatness * flatness / size


def _tan(z: Pair) -> Pair:
    im, re = _tanh((z[1], z[0]))
    return re, im


def _over(z: Pair, w: Pair) -> Pair:
    """Smith's formula, as in NumPy, in which no square can overflow."""
    is_flat = np.abs(w[0]) >= np.abs(w[1])
    (long, short), (x, y) = _either(is_flat, w, w[::-1]), _either(is_flat, z, z[::-1])
    ratio = short / long
    scale = 1.0 / (long + short * ratio)
    im: Any = np.where(is_flat, y - x * ratio, x * ratio - y)
    return (x + y * ratio) * scale, im * scale


def _either(test: Any, z: Pair, w: Pair) -> Any:
    return np.where(test, z[0], w[0]), np.where(test, z[1], w[1])


def _scaled(z: Pair, w: Pair) -> Pair:
    """By a real. Its zero decides the sign of a part that is zero, and so the side of a cut."""
    return z[0] * w[0] - _zero_like(z[1]), z[1] * w[0] + _zero_like(z[0])


def _shrunk(z: Pair, w: Pair) -> Pair:
    return (z[0] + _zero_like(z[1] * w[0])) / w[0], (z[1] - _zero_like(z[0] * w[0])) / w[0]


def _zero_like(x: float) -> float:
    return np.copysign(0.0, constant(x))


def _times_sine(size: Any, angle: float) -> Any:
    """On an axis this is zero, even if the positive `size` has overflowed."""
    return np.where(size == np.inf, np.where(angle == 0.0, 1.0, np.inf), size) * np.sin(angle)


def _sinh_times_sine(x: float, angle: float) -> Any:
    sign = np.copysign(1.0, constant(x))
    return sign * _times_sine(sign * np.sinh(x), angle)


def _exp(z: Pair) -> Pair:
    size = np.exp(z[0])
    return size * np.cos(z[1]), _times_sine(size, z[1])


def _log(z: Pair) -> Pair:
    return np.log(np.hypot(z[0], z[1])), np.arctan2(z[1], z[0])


def _sqrt(z: Pair) -> Pair:
    re, im = z
    if re == 0.0 and im == 0.0:
        return np.sqrt(re), im
    if re >= 0.0:
        root = np.sqrt(0.5 * (np.hypot(re, im) + re))
        return root, 0.5 * im / root
    root = np.sqrt(0.5 * (np.hypot(re, im) - re)) * np.copysign(1.0, im)
    return 0.5 * im / root, root


def _power(z: Pair, w: Pair) -> Pair:
    if z[0] == 0.0 and z[1] == 0.0:
        raise NotImplementedError("a power of complex zero")
    return _exp(_times(w, _log(z)))


def _inverse(z: Pair) -> Pair:
    if z[0] == 0.0 and z[1] == 0.0:
        raise NotImplementedError("a negative power of complex zero")
    return _over((1.0, 0.0), z)


def _whole_power(z: Pair, n: int) -> Pair:
    """By squaring, which is exact on the axes and has a slope at zero."""
    result, square, left = (1.0, 0.0), _inverse(z) if n < 0 else z, abs(n)
    while left > 0:
        if left % 2 == 1:
            result = _times(result, square)
        left //= 2
        if left > 0:
            square = _times(square, square)
    return result


def whole_power(b: Builder, z: Any, n: Atom) -> Any:
    if isinstance(n, Var) or not 0 < abs(n) <= MOST_FACTORS:
        return inline(b, _whole_power, [z, n], native=True)
    result = factor = inline(b, _inverse, [z], native=True) if n < 0 else z
    for _ in range(abs(n) - 1):
        result = apply(b, operator.mul, [result, factor])
    return result


FORMULAS: dict[Any, Any] = {
    operator.add: lambda z, w: (z[0] + w[0], z[1] + w[1]),
    operator.sub: lambda z, w: (z[0] - w[0], z[1] - w[1]),
    operator.neg: lambda z: (-z[0], -z[1]),
    operator.pos: lambda z: z,
    operator.eq: lambda z, w: (z[0] == w[0]) & (z[1] == w[1]),
    operator.ne: lambda z, w: (z[0] != w[0]) | (z[1] != w[1]),
    operator.mul: _times,
    times: _times_carefully,
    operator.truediv: _over,
    np.reciprocal: lambda z: _over((1.0, -0.0), z),  # for the sign that NumPy gives a zero
    constant: lambda z: (constant(z[0]), constant(z[1])),
    np.isinf: lambda z: np.isinf(z[0]) | np.isinf(z[1]),
    np.tanh: _tanh,
    np.tan: _tan,
    complex: lambda z, w: (z[0], w[0]),
    np.real: lambda z: z[0],
    np.imag: lambda z: z[1],
    np.conj: lambda z: (z[0], -z[1]),
    np.abs: lambda z: np.hypot(z[0], z[1]),
    np.isnan: lambda z: np.isnan(z[0]) | np.isnan(z[1]),
    np.isfinite: lambda z: np.isfinite(z[0]) & np.isfinite(z[1]),
    np.square: lambda z: _times(z, z),
    np.exp: _exp,
    np.log: _log,
    np.sqrt: _sqrt,
    np.power: _power,
    np.sin: lambda z: (_times_sine(np.cosh(z[1]), z[0]), np.cos(z[0]) * np.sinh(z[1])),
    np.cos: lambda z: (np.cos(z[0]) * np.cosh(z[1]), -_sinh_times_sine(z[1], z[0])),
    np.sinh: lambda z: (np.sinh(z[0]) * np.cos(z[1]), _times_sine(np.cosh(z[0]), z[1])),
    np.cosh: lambda z: (np.cosh(z[0]) * np.cos(z[1]), _sinh_times_sine(z[0], z[1])),
}


def apply(b: Builder, fn: Any, operands: Sequence[Any]) -> Any:
    last = operands[-1]
    is_real = not isinstance(last[1], Var) and last[1] == 0
    if fn is np.power and is_real and not isinstance(last[0], Var) and last[0] in range(-99, 100):
        return whole_power(b, operands[0], int(last[0]))
    if fn in (operator.mul, operator.truediv) and is_real:
        return inline(b, _scaled if fn is operator.mul else _shrunk, operands, native=True)
    if fn is times and is_real:
        return tuple(b.map(fn, part, last[0]) for part in operands[0])
    if fn not in FORMULAS:
        raise NotTyped(f"`{fn.__name__}` of a complex number")
    return inline(b, FORMULAS[fn], operands, native=True)
