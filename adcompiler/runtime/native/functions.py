"""Elementary functions with no branches or calls, so that a loop around one can vectorise.

Each is within two units in the last place, and right at zeros, infinities and NaN.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from adcompiler.runtime.native.words import bits_of, exact_fma, fma, from_bits

_where: Any = np.where  # on scalars, which its own annotations do not know

LOG2_E = 1.0 / math.log(2.0)
# log 2 in two parts, the first of which has trailing zeros so that its multiples are exact.
LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
ONE_BITS, MANTISSA = 1023 << 52, (1 << 52) - 1
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
TAYLOR = tuple(1.0 / math.factorial(k) for k in range(18))


def _expm1_near_zero(r: float) -> float:
    """For |r| up to half of log 2."""
    r2 = r * r
    r4 = r2 * r2
    low = fma(fma(TAYLOR[5], r, TAYLOR[4]), r2, fma(TAYLOR[3], r, TAYLOR[2]))
    middle = fma(fma(TAYLOR[9], r, TAYLOR[8]), r2, fma(TAYLOR[7], r, TAYLOR[6]))
    high = fma(fma(TAYLOR[13], r, TAYLOR[12]), r2, fma(TAYLOR[11], r, TAYLOR[10]))
    return fma(r2, fma(r4, fma(r4, high, middle), low), r)


def _power_of_two(k: float) -> float:
    return from_bits((bits_of(k + ROUNDER) + 1023) << 52)


def exp(x: float) -> float:
    return _exp_of_sum(x, -0.0)


def _exp_of_sum(x: float, low: float) -> float:
    x = _where(x < -746.0, -746.0, _where(x > 710.0, 710.0, x))
    k = fma(x, LOG2_E, ROUNDER) - ROUNDER
    r = fma(-k, LOG_2_HIGH, x) + (low - k * LOG_2_LOW)
    half = fma(k, 0.5, ROUNDER) - ROUNDER  # in two steps, to reach subnormals and infinity
    return (1.0 + _expm1_near_zero(r)) * _power_of_two(half) * _power_of_two(k - half)


def tanh(x: float) -> float:
    size = 2.0 * _where(abs(x) > 20.0, 20.0, abs(x))
    k = fma(size, LOG2_E, ROUNDER) - ROUNDER
    scale = _power_of_two(k)
    grown = fma(scale, _expm1_near_zero(fma(-k, LOG_2_LOW, fma(-k, LOG_2_HIGH, size))), scale - 1.0)
    divisor = grown + 2.0
    inverse = 1.0 / divisor
    rough = grown * inverse
    rest = fma(-rough, divisor, grown) - rough * _lost(grown, 2.0, divisor)
    return np.copysign(fma(rest, inverse, rough), x)


def _shifted_bits(x: float) -> int:
    return bits_of(_where(x < 2.0**-1022, x * 2.0**54, x)) + (ONE_BITS - SQRT_HALF_BITS)


def _exponent(x: float) -> float:
    """x is 2 to this power, times a mantissa between the roots of a half and of two."""
    biased = from_bits(((_shifted_bits(x) >> 52) & 0x7FF) | bits_of(2.0**52)) - 2.0**52
    return biased - _where(x < 2.0**-1022, 1077.0, 1023.0)


def _mantissa(x: float) -> float:
    return from_bits((_shifted_bits(x) & MANTISSA) + SQRT_HALF_BITS)


def log(x: float) -> float:
    k, f = _exponent(x), _mantissa(x) - 1.0
    # log(1 + f) = 2 atanh(s), arranged so that the leading terms are exact.
    s = f / (2.0 + f)
    z = s * s
    w = z * z
    even = fma(w, fma(w, fma(w, fma(w, 2 / 21, 2 / 17), 2 / 13), 2 / 9), 2 / 5)
    odd = fma(w, fma(w, fma(w, fma(w, 2 / 19, 2 / 15), 2 / 11), 2 / 7), 2 / 3)
    half_square = 0.5 * f * f
    tail = fma(s, half_square + fma(w, even, z * odd), k * LOG_2_LOW)
    result = fma(k, LOG_2_HIGH, f - (half_square - tail))
    edge = _where(x == 0.0, -np.inf, _where(x > 0.0, x, np.nan))
    return _where((x > 0.0) & (x < np.inf), result, edge)


def log1p(x: float) -> float:
    """The logarithm of the rounded sum, and the slope times what rounding took."""
    total = 1.0 + x
    value = log(total) + _where((total > 0.0) & (x < 2.0**60), _lost(1.0, x, total) / total, 0.0)
    return _where(abs(x) < 2.0**-54, x, value)


def float_remainder(x: float, y: float) -> float:
    """Python's `%`, which takes the sign of the divisor."""
    rest = np.fmod(x, y)
    return _where(
        rest == 0.0, np.copysign(0.0, y), _where((rest < 0.0) != (y < 0.0), rest + y, rest)
    )


def float_quotient(x: float, y: float) -> float:
    rest = np.fmod(x, y)
    quotient = np.rint((x - rest) / y - float((rest != 0.0) & ((rest < 0.0) != (y < 0.0))))
    return _where(y == 0.0, x / y, quotient)


def integer_power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        result *= base if exponent & 1 else 1
        base *= base
        exponent >>= 1
    return result


def sign(x: float) -> float:
    return _where(x > 0.0, 1.0, _where(x < 0.0, -1.0, abs(x)))


def _half_pi_in_parts() -> tuple[float, ...]:
    """Three of 33 bits each, whose multiples are exact, and the rest."""
    rest, parts = Fraction(PI_DIGITS) / 2, []
    for bits in (32, 65, 98):
        parts.append(Fraction(int(rest * 2**bits), 2**bits))
        rest -= parts[-1]
    return *map(float, parts), float(rest)


PI_DIGITS = "3.14159265358979323846264338327950288419716939937510582097494459"
HALF_PI = _half_pi_in_parts()


def _sine(x: float, quarter_turns: int) -> float:
    """For |x| up to 2^20. The reduced angle is kept in two parts, r + low."""
    shifted = fma(x, 2.0 / math.pi, ROUNDER)
    k = shifted - ROUNDER
    exact, second, third = x - k * HALF_PI[0], k * HALF_PI[1], k * HALF_PI[2]
    rough = exact - second
    finer = rough - third
    lost = _lost(exact, -second, rough) + _lost(rough, -third, finer) - k * HALF_PI[3]
    r = finer + lost
    low, z = (finer - r) + lost, r * r
    w = z * z
    odd = fma(w, fma(w, fma(w, TAYLOR[17], TAYLOR[13]), TAYLOR[9]), TAYLOR[5]) * z
    odd -= fma(w, fma(w, fma(w, TAYLOR[15], TAYLOR[11]), TAYLOR[7]), TAYLOR[3])
    even = fma(w, fma(w, fma(w, TAYLOR[16], TAYLOR[12]), TAYLOR[8]), TAYLOR[4])
    even -= fma(w, fma(w, TAYLOR[14], TAYLOR[10]), TAYLOR[6]) * z
    sine = r + fma(r * z, odd, low * (1.0 - 0.5 * z))
    cosine = 1.0 - (0.5 * z - fma(w, even, -r * low))
    quadrant = bits_of(shifted) + quarter_turns
    value = _where((quadrant & 1) != 0, cosine, sine)
    return from_bits(bits_of(value) ^ ((quadrant & 2) << 62))


def _lost(a: float, b: float, total: float) -> float:
    """What rounding took from `total = a + b`."""
    part = total - a
    return (a - (total - part)) + (b - part)


def near_sin(x: float) -> float:
    return _where(x == 0.0, x, _sine(x, 0))


def near_cos(x: float) -> float:
    return _sine(x, 1)


TWO_THIRDS_LOW = float(Fraction(2, 3) - Fraction(2 / 3))


def power(x: float, y: float) -> float:
    """exp(y log |x|), with the logarithm in two parts so that a large `y` does not spoil it."""
    size = abs(x)
    k, f = _exponent(size), _mantissa(size) - 1.0
    divisor = 2.0 + f
    s = f / divisor
    s_low = (exact_fma(-s, divisor, f) - s * (f - (divisor - 2.0))) / divisor
    z = s * s
    cube, w = z * s, z * z
    cube_low = exact_fma(z, s, -cube) + s * exact_fma(s, s, -z) + 3.0 * z * s_low
    third = cube * (2 / 3)
    third_low = exact_fma(cube, 2 / 3, -third) + fma(cube, TWO_THIRDS_LOW, cube_low * (2 / 3))
    even = fma(w, fma(w, fma(w, fma(w, fma(w, 2 / 25, 2 / 21), 2 / 17), 2 / 13), 2 / 9), 2 / 5)
    odd = fma(w, fma(w, fma(w, fma(w, 2 / 23, 2 / 19), 2 / 15), 2 / 11), 2 / 7)
    series = 2.0 * s + third
    whole = k * LOG_2_HIGH + series
    rest = _lost(2.0 * s, third, series) + _lost(k * LOG_2_HIGH, series, whole) + k * LOG_2_LOW
    rest += fma(cube * z, fma(z, odd, even), third_low + 2.0 * s_low)
    high = whole + rest
    is_usual = (size > 0.0) & (size < np.inf)
    product = y * _where(is_usual, high, _where(size == 0.0, -np.inf, size))
    low = exact_fma(y, high, -product) + y * ((whole - high) + rest)
    value = _exp_of_sum(product, _where(abs(product) < 750.0, low, 0.0))
    is_whole = np.trunc(y) == y
    value = _where(is_whole & (np.trunc(0.5 * y) != 0.5 * y), np.copysign(value, x), value)
    value = _where((x < 0.0) & is_usual & (not is_whole), np.nan, value)
    return _where((y == 0.0) | (x == 1.0) | ((size == 1.0) & np.isinf(y)), 1.0, value)
