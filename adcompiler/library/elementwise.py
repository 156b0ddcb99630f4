"""Elementwise functions of `math`, `cmath` and NumPy that are built from others."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from adcompiler.library.reductions import length_of
from adcompiler.rules.axes import Array, floating, inexact
from adcompiler.rules.elementwise import constant
from adcompiler.rules.gamma import digamma, polygamma, trigamma
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines, loop_form

LOG_2 = math.log(2.0)
_BERNOULLI = tuple(  # each even one over its factorial
    number / math.factorial(2 * k)
    for k, number in enumerate((1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6), 1)
)


def operand(x: Array) -> Array:
    """`x` ready for arithmetic. Scalars stay as they are, so that they do not widen float32."""
    return x if np.isscalar(x) else np.asarray(x)


def stored(result: Array, out: Array) -> Array:
    if out is None:
        return result
    out[...] = result
    return out


@defines(math.log)
def log(x: Any, base: Any = None) -> float:
    if x <= 0:
        raise ValueError("math domain error")
    return float(np.log(float(x))) if base is None else log(x) / log(base)


@defines(math.hypot)
def hypot(*coordinates: Any) -> float:
    if len(coordinates) < 2:
        return math.fabs(coordinates[0])
    length = float(coordinates[0])
    for x in coordinates[1:]:
        length = float(np.hypot(length, float(x)))
    return length


@defines(math.dist)
def dist(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    gaps = np.asarray(p, np.float64) - np.asarray(q, np.float64)
    length = float(length_of(gaps))
    return math.inf if math.isnan(length) and np.any(np.isinf(gaps)) else length


def sumprod(p: Any, q: Any) -> Any:
    require(len(p) == len(q), "the inputs are not the same length")
    total = 0
    for k in range(len(p)):
        total = total + p[k] * q[k]
    return total


if hasattr(math, "sumprod"):  # since Python 3.12
    defines(math.sumprod)(sumprod)
if hasattr(math, "fma"):  # since Python 3.13
    defines(math.fma)(lambda x, y, z: float(x) * float(y) + float(z))


@defines(math.radians)
def radians(x: Any) -> float:
    return float(x) * (math.pi / 180.0)


@defines(math.degrees)
def degrees(x: Any) -> float:
    return float(x) * (180.0 / math.pi)


@defines(math.modf)
def scalar_modf(x: Any) -> tuple[float, float]:
    fraction, whole = modf(x)
    return float(fraction), float(whole)


@defines(math.frexp)
def scalar_frexp(x: Any) -> tuple[float, int]:
    exponent = math.frexp(constant(x))[1]
    return math.ldexp(x, -exponent), exponent


@defines(np.deg2rad, np.radians)
def deg2rad(x: Array) -> Array:
    return operand(x) * (math.pi / 180.0)


@defines(np.rad2deg, np.degrees)
def rad2deg(x: Array) -> Array:
    return operand(x) * (180.0 / math.pi)


@defines(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    x = inexact(x)
    return np.where(np.isinf(x), 0.0, x - np.trunc(x))[()], np.trunc(x)


@defines(np.frexp)
def frexp(x: Array) -> tuple[Array, Array]:
    x = inexact(x)
    exponent = np.frexp(constant(x))[1]
    return np.ldexp(x, -exponent), exponent


@defines(np.divmod)
def quotient_and_remainder(x: Array, y: Array) -> tuple[Array, Array]:
    return np.floor_divide(x, y), np.mod(x, y)


@defines(np.round, np.around)
def rounded(a: Array, decimals: int = 0) -> Array:
    a = np.asarray(a)
    supported(a.dtype.kind != "b" and abs(decimals) < 300, "these entries cannot be rounded")
    if a.dtype.kind in "iu" and decimals >= 0:
        return a + 0
    scale = 10.0 ** abs(decimals)
    result = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return result.astype(a.dtype)


@defines(np.clip)
def clip(
    a: Array,
    a_min: Array = None,
    a_max: Array = None,
    out: Array = None,
    *,
    min: Array = None,
    max: Array = None,
) -> Array:
    require(
        (a_min is None and a_max is None) or (min is None and max is None), "the bounds come twice"
    )
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return stored(raised if high is None else np.minimum(raised, high), out)


@defines(np.nan_to_num, once=True)
def nan_to_num(
    x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    if not copy and isinstance(x, np.ndarray):
        supported(x.ndim > 0, "an array with no axes cannot be mended in place")
        x[...] = nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
        return x
    supported(copy or copy is None, "only an array can be mended in place")
    x = np.asarray(x)
    if x.dtype.kind not in "fc":
        return x.copy()[()]
    if np.iscomplexobj(x):
        re = nan_to_num(np.real(x), nan=nan, posinf=posinf, neginf=neginf)
        return re + 1j * nan_to_num(np.imag(x), nan=nan, posinf=posinf, neginf=neginf)
    largest = np.finfo(x.dtype).max
    result = np.where(x == np.inf, largest if posinf is None else posinf, x)
    result = np.where(x == -np.inf, -largest if neginf is None else neginf, result)
    result = np.where(np.isnan(x), nan, result).astype(x.dtype)
    require(result.shape == x.shape, "a replacement does not fit the array")
    return result[()]


@defines(np.sinc)
def sinc(x: Array) -> Array:
    y = math.pi * inexact(x)
    near = np.abs(y) < 0.1  # where the derivatives of the quotient cancel
    s, safe = np.where(near, y, 0.0) ** 2, np.where(near, 1.0, y)
    series = 1.0 - s / 6 * (1.0 - s / 20 * (1.0 - s / 42 * (1.0 - s / 72 * (1.0 - s / 110))))
    return np.where(near, series, np.sin(safe) / safe)[()]


@defines(np.logaddexp2)
def logaddexp2(x: Array, y: Array) -> Array:
    return np.logaddexp(LOG_2 * operand(x), LOG_2 * operand(y)) / LOG_2


@defines(np.i0)
def i0(x: Array) -> Array:
    """The mean of exp(x cos t) over a period, for which the midpoint rule converges at once."""
    x = inexact(x)
    supported(not np.any(np.abs(x) > 700.0), "`np.i0` overflows here: use `scipy.special.i0e`")
    count = 20 + int(5.0 * math.sqrt(np.max(np.abs(np.nan_to_num(x)))))
    cosines = np.cos((np.arange(count) + 0.5) * (math.pi / count))
    return np.asarray(np.mean(np.exp(x[..., None] * cosines), axis=-1), x.dtype)


@defines(np.isclose)
def isclose(
    a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = operand(a), floating(b)
    close = ((np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@defines(np.allclose)
def allclose(
    a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@defines(np.array_equal)
def array_equal(a1: Array, a2: Array) -> bool:
    if np.ndim(a1) != np.ndim(a2):
        return False
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


defines(np.fix)(lambda x: np.trunc(x))
defines(np.isposinf)(lambda x: np.equal(x, np.inf))
defines(np.isneginf)(lambda x: np.equal(x, -np.inf))


@defines(math.isclose)
def scalar_isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    require(not (rel_tol < 0 or abs_tol < 0), "tolerances must be non-negative")
    a, b = float(a), float(b)
    bound = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (abs(a - b) <= bound and not math.isinf(a) and not math.isinf(b))


@defines(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    a = np.asarray(a)
    return a if np.iscomplexobj(np.real_if_close(constant(a), tol)) else np.real(a)


@defines(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Array:
    x = np.asarray(x)
    masks = np.asarray(condlist, dtype=bool)
    masks = masks[None] if masks.ndim == x.ndim and x.ndim < 2 else masks
    supported(masks.shape[1:] == x.shape, "each condition must be shaped like x")
    if len(funclist) == len(masks) + 1:
        masks = np.concatenate((masks, ~np.any(masks, axis=0, keepdims=True)))
    if len(funclist) != len(masks):
        raise ValueError("there must be one function for each condition, or one more")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if np.any(mask):
            result[mask] = piece(x[mask], *args, **kwargs) if callable(piece) else piece
    return result


def _as_complex(name: str) -> None:
    ufunc = getattr(np, name.replace("a", "arc", 1) if name[0] == "a" else name)

    @defines(getattr(cmath, name))
    def of_complex(z: Any) -> complex:
        result = complex(ufunc(complex(z)))
        is_finite = math.isfinite(result.real) and math.isfinite(result.imag)
        supported(is_finite or z != z, "the result is not finite")  # where `cmath` mostly raises
        return result


for circular in ("sin", "cos", "tan"):
    for name in (circular, f"{circular}h", f"a{circular}", f"a{circular}h"):
        _as_complex(name)
for name in ("exp", "sqrt", "log10"):
    _as_complex(name)


@defines(cmath.log)
def complex_log(z: Any, base: Any = None) -> complex:
    if z == 0:
        raise ValueError("math domain error")
    return complex(np.log(complex(z))) if base is None else complex_log(z) / complex_log(base)


@defines(cmath.phase)
def phase(z: Any) -> float:
    return math.atan2(z.imag, z.real)


@defines(cmath.polar)
def polar(z: Any) -> tuple[float, float]:
    return hypot(z.real, z.imag), phase(z)


@defines(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    z = inexact(z)
    is_zero = z == 0  # where the slope is zero, as that of `abs` is
    turned = np.arctan2(np.imag(z), np.where(is_zero, np.copysign(1.0, np.real(z)), np.real(z)))
    turned = np.where(is_zero, constant(turned), turned)[()]
    return rad2deg(turned) if deg else turned


@defines(cmath.rect)
def rect(r: Any, phi: Any) -> complex:
    supported(not math.isinf(r) and not math.isinf(phi), "the arguments must be finite")
    return complex(r * math.cos(phi), r * math.sin(phi))


def _complex_if_negative(x: Array) -> Array:
    """Adding `0j` would lose the sign of a zero."""
    x = inexact(x)
    return x.astype(np.result_type(x, 1j)) if not np.iscomplexobj(x) and np.any(x < 0) else x


@defines(np.emath.sqrt)
def sqrt_of_any_sign(x: Array) -> Array:
    return np.sqrt(_complex_if_negative(x))


@defines(np.emath.log)
def log_of_any_sign(x: Array) -> Array:
    return np.log(_complex_if_negative(x))


@loop_form(constant)
def _constant(x: float) -> float:
    return x


@loop_form(np.fmax)
def _fmax(x: float, y: float) -> float:
    return x if x >= y or y != y else y


@loop_form(np.fmin)
def _fmin(x: float, y: float) -> float:
    return x if x <= y or y != y else y


@loop_form(np.heaviside)
def _heaviside(x: float, at_zero: float) -> float:
    if x != x:
        return math.nan
    return float(at_zero) if x == 0 else float(x > 0)


@loop_form(math.remainder)
def _remainder(x: float, y: float) -> float:
    """Every step is exact. A tie goes to the even multiple."""
    if math.isinf(x) or y == 0:
        raise ValueError("math domain error")
    size = abs(y)
    rest = math.fmod(abs(x), 2.0 * size)
    if rest > 0.5 * size:
        rest = rest - size
        rest = rest - size if rest >= 0.5 * size else rest
    return math.copysign(1.0, x) * rest


@loop_form(np.logaddexp)
def _logaddexp(x: float, y: float) -> float:
    if x == y:  # also where both are infinite
        return x + LOG_2
    return (x if x > y else y) + math.log1p(math.exp(-abs(x - y)))


@loop_form(digamma)
def scalar_digamma(x: float) -> float:
    """Step up to where the asymptotic series is exact; reflect from the left."""
    total = 0.0
    if x <= 0.0:
        if x == math.floor(x):
            return -math.copysign(math.inf, x) if x == 0.0 else math.nan
        total, x = -math.pi / math.tan(math.pi * (x - math.floor(x + 0.5))), 1.0 - x
    while x < 12.0:
        total, x = total - 1.0 / x, x + 1.0
    s = 1.0 / (x * x)
    tail = 1 / 240 - s * (1 / 132 - s * (691 / 32760 - s / 12))
    return total + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * tail)))


@loop_form(trigamma)
def _trigamma(x: float) -> float:
    mirror, sign, total = 0.0, 1.0, 0.0
    if x <= 0.0:
        if x == math.floor(x):
            return math.inf
        mirror, sign, x = (
            (math.pi / math.sin(math.pi * (x - math.floor(x + 0.5)))) ** 2,
            -1.0,
            1.0 - x,
        )
    while x < 14.0:
        total, x = total + 1.0 / (x * x), x + 1.0
    s = 1.0 / (x * x)
    tail = 1 / 30 - s * (5 / 66 - s * (691 / 2730 - s * 7 / 6))
    series = 1.0 + 0.5 / x + s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * tail)))
    return mirror + sign * (total + series / x)


def scalar_zeta(s: float, q: float) -> float:
    """Hurwitz's: the first terms, and then the rest by the formula of Euler and Maclaurin."""
    supported(1.0 < s < 100.0 and q > 0.0, "native code needs 1 < s < 100 and q > 0")
    total = 0.0
    while q < 14.0 + s:
        total, q = total + np.power(q, -s), q + 1.0
    series, rising, r = 0.0, s / q, 1.0 / (q * q)
    for k, factor in enumerate(_BERNOULLI):
        series, rising = series + factor * rising, rising * (s + 2 * k + 1) * (s + 2 * k + 2) * r
    return total + np.power(q, -s) * (0.5 + series) + np.power(q, 1.0 - s) / (s - 1.0)


@loop_form(polygamma)
def scalar_polygamma(n: float, x: float) -> float:
    supported(n == math.floor(n), "native code needs a whole order")
    if n == 0:
        return scalar_digamma(x)
    return (1.0 if n % 2 else -1.0) * math.gamma(n + 1.0) * scalar_zeta(n + 1.0, 1.0 * x)
