"""Elementary functions with no branches or calls, so that a loop around one can vectorise.

Each is within two units in the last place, and right at zeros, infinities and NaN.
"""

from __future__ import annotations

import math

import numpy as np

from adcompiler.runtime.native.words import bits_of, fma, from_bits

LOG2_E = 1.0 / math.log(2.0)
# log 2 in two parts, the first of which has trailing zeros so that its multiples are exact.
LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
ONE_BITS, MANTISSA = 1023 << 52, (1 << 52) - 1
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
TAYLOR = tuple(1.0 / math.factorial(k) for k in range(14))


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
    x = np.where(x < -746.0, -746.0, np.where(x > 710.0, 710.0, x))
    k = fma(x, LOG2_E, ROUNDER) - ROUNDER
    r = fma(-k, LOG_2_LOW, fma(-k, LOG_2_HIGH, x))
    half = fma(k, 0.5, ROUNDER) - ROUNDER  # in two steps, to reach subnormals and infinity
    return (1.0 + _expm1_near_zero(r)) * _power_of_two(half) * _power_of_two(k - half)


def tanh(x: float) -> float:
    size = 2.0 * np.where(abs(x) > 20.0, 20.0, abs(x))
    k = fma(size, LOG2_E, ROUNDER) - ROUNDER
    scale = _power_of_two(k)
    grown = fma(scale, _expm1_near_zero(fma(-k, LOG_2_LOW, fma(-k, LOG_2_HIGH, size))), scale - 1.0)
    return np.copysign(grown / (grown + 2.0), x)


def log(x: float) -> float:
    is_subnormal = x < 2.0**-1022
    shifted = bits_of(np.where(is_subnormal, x * 2.0**54, x)) + (ONE_BITS - SQRT_HALF_BITS)
    # x = 2^k (1 + f), with 1 + f between the roots of a half and of two.
    exponent = from_bits(((shifted >> 52) & 0x7FF) | bits_of(2.0**52)) - 2.0**52
    k = exponent - np.where(is_subnormal, 1077.0, 1023.0)
    f = from_bits((shifted & MANTISSA) + SQRT_HALF_BITS) - 1.0
    # log(1 + f) = 2 atanh(s), arranged so that the leading terms are exact.
    s = f / (2.0 + f)
    z = s * s
    w = z * z
    even = fma(w, fma(w, fma(w, fma(w, 2 / 21, 2 / 17), 2 / 13), 2 / 9), 2 / 5)
    odd = fma(w, fma(w, fma(w, fma(w, 2 / 19, 2 / 15), 2 / 11), 2 / 7), 2 / 3)
    half_square = 0.5 * f * f
    tail = fma(s, half_square + fma(w, even, z * odd), k * LOG_2_LOW)
    result = fma(k, LOG_2_HIGH, f - (half_square - tail))
    edge = np.where(x == 0.0, -np.inf, np.where(x > 0.0, x, np.nan))
    return np.where((x > 0.0) & (x < np.inf), result, edge)


def float_remainder(x: float, y: float) -> float:
    """Python's `%`, which takes the sign of the divisor."""
    rest = np.fmod(x, y)
    return np.where(
        rest == 0.0, np.copysign(0.0, y), np.where((rest < 0.0) != (y < 0.0), rest + y, rest)
    )


def float_quotient(x: float, y: float) -> float:
    rest = np.fmod(x, y)
    quotient = np.rint((x - rest) / y - float((rest != 0.0) & ((rest < 0.0) != (y < 0.0))))
    return np.where(y == 0.0, x / y, quotient)


def integer_power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        result *= base if exponent & 1 else 1
        base *= base
        exponent >>= 1
    return result


def sign(x: float) -> float:
    return np.where(x > 0.0, 1.0, np.where(x < 0.0, -1.0, abs(x)))
