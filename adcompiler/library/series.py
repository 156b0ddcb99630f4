"""`numpy.polynomial`: series in six bases, lowest degree first, as functions and as classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adcompiler.library.polynomials import fitted, roots
from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array, inexact
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.arithmetic import times


def _coefficients(c: Array) -> Array:
    c = np.atleast_1d(c)
    supported(c.ndim == 1 and len(c) > 0 and c.dtype.kind != "b", "a series is a vector of numbers")
    return inexact(c)


def _untrimmed(c: Array) -> Array:
    """NumPy drops a last coefficient that is zero, and with it the derivative that it has."""
    supported(len(c) == 1 or c[-1] != 0, "the coefficient of the highest degree may not be zero")
    return c


def _sum(a: Array, b: Array) -> Array:
    return np.pad(a, (0, max(len(b) - len(a), 0))) + np.pad(b, (0, max(len(a) - len(b), 0)))


def _mapped(linear: Array, c: Array) -> Array:
    """`linear @ c`, in which an entry of `c` reaches only those that depend on it."""
    return np.sum(times(linear[(...,) + (None,) * (c.ndim - 1)], c), axis=1)


def _define_series(module: Any, prefix: str, following: Any) -> None:
    """`following(k, x, p, q)` is basis function k + 1, given `p` and `q`, numbers k and k - 1."""

    @defines(getattr(module, f"{prefix}val"))
    def value(x: Array, c: Array, tensor: bool = True) -> Array:
        x, c = x if np.isscalar(x) else np.asarray(x), np.atleast_1d(inexact(c))
        if tensor and c.ndim > 1:
            c = c[(...,) + (None,) * np.ndim(x)]
        p = np.ones(np.shape(x), np.result_type(x, c))[()]
        x = x * p
        if prefix == "poly":  # Horner's way, in which no power overflows beside a small weight
            total = c[-1] + 0 * x
            for k in range(len(c) - 2, -1, -1):
                total = c[k] + total * x
            return total
        q, total = p * 0, c[0] * p
        for k in range(1, len(c)):
            p, q = following(k - 1, x, p, q), p
            total = total + c[k] * p
        return total

    @defines(getattr(module, f"{prefix}val2d"))
    def value_in_the_plane(x: Array, y: Array, c: Array) -> Array:
        require(np.shape(x) == np.shape(y), "x and y must have the same shape")
        return value(np.asarray(y), value(np.asarray(x), c), False)

    @defines(getattr(module, f"{prefix}grid2d"))
    def value_on_a_grid(x: Array, y: Array, c: Array) -> Array:
        return value(y, value(x, c))

    @defines(getattr(module, f"{prefix}vander"))
    def basis(x: Array, deg: int) -> Array:
        require(deg >= 0, "the degree may not be negative")
        x = np.atleast_1d(inexact(x))
        rows = np.empty((deg + 1, *x.shape), x.dtype)
        p, q = x * 0 + 1, x * 0
        for k in range(deg + 1):
            rows[k] = p
            p, q = following(k, x, p, q), p
        return np.moveaxis(rows, 0, -1)

    @defines(getattr(module, f"{prefix}fit"))
    def fit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
        supported(np.ndim(deg) == 0, "the degree must be one number")
        return fitted(basis(x, deg), y, rcond, w)

    real_derivative, real_integral = (getattr(module, prefix + name) for name in ("der", "int"))

    @defines(real_derivative)
    def derivative(c: Array, m: int = 1, scl: Any = 1) -> Array:
        c = np.atleast_1d(inexact(c))
        return _mapped(real_derivative(np.eye(len(c), dtype=c.dtype), m), c) * (1.0 * scl) ** m

    @defines(real_integral)
    def integral(c: Array, m: int = 1, *, scl: Any = 1) -> Array:
        c = np.atleast_1d(inexact(c))
        supported(
            len(c) > 1 or np.any(c * scl != 0), "a series that is only a zero has no integral"
        )
        return _mapped(real_integral(np.eye(len(c), dtype=c.dtype), m), c) * (1.0 * scl) ** m

    @defines(getattr(module, f"{prefix}add"))
    def added(c1: Array, c2: Array) -> Array:
        return _untrimmed(_sum(_untrimmed(_coefficients(c1)), _untrimmed(_coefficients(c2))))

    @defines(getattr(module, f"{prefix}sub"))
    def subtracted(c1: Array, c2: Array) -> Array:
        return added(c1, -_coefficients(c2))


_define_series(polynomial, "poly", lambda k, x, p, q: x * p)
_define_series(chebyshev, "cheb", lambda k, x, p, q: min(k + 1, 2) * x * p - q)
_define_series(legendre, "leg", lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
_define_series(laguerre, "lag", lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1))
_define_series(hermite, "herm", lambda k, x, p, q: 2 * (x * p - k * q))
_define_series(hermite_e, "herme", lambda k, x, p, q: x * p - k * q)


@defines(polynomial.polymul)
def _product(c1: Array, c2: Array) -> Array:
    return _untrimmed(np.convolve(_untrimmed(_coefficients(c1)), _untrimmed(_coefficients(c2))))


@defines(polynomial.polyroots)
def _roots(c: Array) -> Array:
    return np.sort(roots(_coefficients(c)[::-1]))


# For each class: its functions for the value, the derivative, the integral and the fit.
FUNCTIONS = {
    kind: tuple(getattr(module, prefix + name) for name in ("val", "der", "int", "fit"))
    for kind, module, prefix in (
        (polynomial.Polynomial, polynomial, "poly"),
        (chebyshev.Chebyshev, chebyshev, "cheb"),
        (legendre.Legendre, legendre, "leg"),
        (laguerre.Laguerre, laguerre, "lag"),
        (hermite.Hermite, hermite, "herm"),
        (hermite_e.HermiteE, hermite_e, "herme"),
    )
}


def _onto(x: Array, domain: Array, window: Array) -> Array:
    length = domain[1] - domain[0]
    start = (domain[1] * window[0] - domain[0] * window[1]) / length
    return start + (window[1] - window[0]) / length * np.asarray(x)


class Series(Twinned, of=tuple(FUNCTIONS)):
    """Stands in for one of the classes of `numpy.polynomial`, whose coefficients are varied."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us

    def __init__(
        self, basis: Any, coef: Array, domain: Array, window: Array, is_trimmed: bool = False
    ) -> None:
        self._basis, self._coef, self.domain, self.window = basis, coef, domain, window
        self._is_trimmed = is_trimmed  # in NumPy, as all results of arithmetic are

    @property
    def coef(self) -> Array:
        return _untrimmed(self._coef) if self._is_trimmed else self._coef

    def _having(self, coef: Array, is_trimmed: bool = True) -> Series:
        return Series(self._basis, coef, self.domain.copy(), self.window.copy(), is_trimmed)

    def _scale(self) -> Array:
        return (self.window[1] - self.window[0]) / (self.domain[1] - self.domain[0])

    def _operand(self, other: Any) -> Array:
        if np.isscalar(other) or isinstance(other, (np.ndarray, list, tuple)):
            return _coefficients(other)
        other = _lifted(other)
        is_alike = np.all(self.domain == other.domain) and np.all(self.window == other.window)
        if other._basis[0] is not self._basis[0] or not is_alike:
            raise TypeError("the two series differ in their kind, domain or window")
        return other._coef

    def __call__(self, arg: Array) -> Array:
        return self._basis[0](_onto(arg, self.domain, self.window), self._coef)

    def deriv(self, m: int = 1) -> Series:
        return self._having(self._basis[1](self._coef, m, self._scale()), self._is_trimmed)

    def integ(self, m: int = 1) -> Series:
        coef = self._basis[2](self._coef, m, scl=1.0 / self._scale())
        return self._having(coef, self._is_trimmed)

    def roots(self) -> Array:
        supported(self._basis[0] is polynomial.polyval, "only a power series has its roots")
        return _onto(_roots(self._coef), self.window, self.domain)

    def __neg__(self) -> Series:
        return self._having(-self._coef, self._is_trimmed)

    def __pos__(self) -> Series:
        return self

    def __add__(self, other: Any) -> Series:
        return self._having(_sum(self._coef, self._operand(other)))

    def __sub__(self, other: Any) -> Series:
        return self._having(_sum(self._coef, -self._operand(other)))

    def __mul__(self, other: Any) -> Series:
        factor = self._operand(other)
        is_simple = self._basis[0] is polynomial.polyval or len(factor) == 1
        supported(is_simple, "only a power series may be multiplied by another")
        return self._having(np.convolve(self._coef, factor))

    def __radd__(self, other: Any) -> Series:
        return self + other

    def __rsub__(self, other: Any) -> Series:
        return -self + other

    def __rmul__(self, other: Any) -> Series:
        return self * other

    def __truediv__(self, other: Any) -> Series:
        if not np.isscalar(other):
            raise TypeError("a series may be divided by a number only")
        if other == 0:
            raise ZeroDivisionError
        return self._having(self._coef / other)

    def __pow__(self, other: Any) -> Series:
        require(int(other) == other and 0 <= other <= 100, "the power must be a natural number")
        power = self._having(np.ones(1, self._coef.dtype))
        for _ in range(int(other)):
            power = power * self
        return power


def _lifted(series: Any) -> Series:
    if type(series) is Series:
        return series
    supported(type(series) in FUNCTIONS, "this is not one of NumPy's classes of series")
    return Series(FUNCTIONS[type(series)], series.coef, series.domain, series.window)


def _ends(given: Array, usual: Array) -> Array:
    ends = np.array(usual if given is None else _coefficients(given), dtype=np.float64)
    require(len(ends) == 2, "a domain or a window has two ends")
    return ends


def _define_class(kind: Any) -> None:
    basis = FUNCTIONS[kind]
    domain_of_kind, window_of_kind = tuple(kind.domain), tuple(kind.window)

    @defines(kind)
    def construct(coef: Array, domain: Array = None, window: Array = None) -> Series:
        ends = _ends(domain, domain_of_kind), _ends(window, window_of_kind)
        return Series(basis, np.array(_coefficients(coef)), *ends)

    @defines(kind.fit)
    def fit(x: Array, y: Array, deg: int, domain: Array = None, *, w: Array = None) -> Series:
        x = inexact(x)
        supported(x.dtype.kind == "f" and 0 < np.ptp(x) < np.inf, "x must be real, and vary")
        domain = _ends(domain, (np.min(x), np.max(x)))
        coef = basis[3](_onto(x, domain, window_of_kind), y, deg, w=w)
        return construct(coef, domain)


def _define_method(name: str) -> None:
    """For a series that was built from constants, and meets a varied value."""
    method = getattr(Series, name)
    defines(getattr(polynomial.Polynomial, name))(lambda self, other: method(_lifted(self), other))


for series_class in FUNCTIONS:
    _define_class(series_class)
for operation in "call add sub mul radd rsub rmul truediv".split():
    _define_method(f"__{operation}__")
