"""Polynomials: the older functions, highest power first, and `numpy.polynomial`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from adcompiler.library.stand_ins import StandIn, lacking
from adcompiler.rules.axes import Array, inexact, spread
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError


def _coefficients(p: Any) -> Array:
    return np.atleast_1d(p.untrimmed if isinstance(p, Poly1d) else p)


def _is_poly1d(p: Any) -> bool:
    return isinstance(p, (Poly1d, np.poly1d))


def _is_numpys(x: Any) -> bool:
    return isinstance(x, (np.ndarray, np.generic))


def _lifted(p: Any) -> Poly1d:
    return Poly1d(_coefficients(p.coeffs if isinstance(p, np.poly1d) else p))


@defines(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    if _is_poly1d(x):
        return _lifted(p).composed(x)
    p, x = _coefficients(p), np.asarray(x)
    y = np.zeros(x.shape, np.result_type(p, x))[()]
    for k in range(len(p)):
        y = y * x + p[k]
    return y


@defines(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    if _is_poly1d(a1) or _is_poly1d(a2):
        return _lifted(a1) + a2
    a, b = np.atleast_1d(a1), np.atleast_1d(a2)
    return np.pad(a, (max(len(b) - len(a), 0), 0)) + np.pad(b, (max(len(a) - len(b), 0), 0))


@defines(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    if _is_poly1d(a1) or _is_poly1d(a2):
        return _lifted(a1) - a2
    return polyadd(a1, np.negative(a2))


def _of_full_degree(p: Array) -> Array:
    """NumPy drops a leading zero, and with it the derivative that the coefficient has."""
    p = np.atleast_1d(p)
    if len(p) > 1 and p[0] == 0:
        raise UnsupportedError("the coefficient of the highest power may not be zero")
    return p


@defines(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    if _is_poly1d(a1) or _is_poly1d(a2):
        return _lifted(a1) * a2
    return np.convolve(_of_full_degree(a1), _of_full_degree(a2))


@defines(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    if isinstance(p, Poly1d):
        return p.deriv(m)
    p = np.asarray(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@defines(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if isinstance(p, Poly1d):
        return p.integ(m, k)
    p = np.asarray(p)
    constants = np.broadcast_to(0.0 if k is None else k, (m,))
    for j in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[j])
    return p


@defines(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.ndim == 2:
        return _characteristic(inexact(zeros))
    p = np.ones(1, np.result_type(zeros, 1.0))
    for zero in zeros:
        p = np.convolve(p, np.array([1, -zero], dtype=p.dtype))
    paired = np.iscomplexobj(p) and np.all(np.sort(zeros) == np.sort(np.conj(zeros)))
    return np.real(p) if paired else p


def _characteristic(a: Array) -> Array:
    p = poly(np.linalg.eigvals(a))
    return p if np.iscomplexobj(a) else np.real(p)


@defines(np.roots)
def roots(p: Array) -> Array:
    p = _of_full_degree(inexact(_coefficients(p)))
    n = len(np.trim_zeros(p, "b")) - 1
    companion = np.eye(len(p) - 1, k=-1, dtype=p.dtype)
    companion[:1] = -p[1:] / p[0]
    found = np.linalg.eigvals(companion)
    if not np.iscomplexobj(p) and not np.any(found.imag):  # from NumPy 2.5, always complex
        found = found.real
    return found if n == len(p) - 1 else found[np.argsort(found == 0, kind="stable")]


def _fitted(basis: Array, y: Array, rcond: Any, w: Array) -> Array:
    y = np.asarray(y)
    if w is not None:
        basis, y = basis * spread(np.asarray(w), 0, 2), y * spread(np.asarray(w), 0, y.ndim)
    sizes = np.linalg.norm(basis, axis=0)  # columns of one size keep the problem well conditioned
    cutoff = len(basis) * np.finfo(basis.dtype).eps if rcond is None else rcond
    return np.linalg.pinv(basis / sizes, cutoff) @ y / spread(sizes, 0, y.ndim)


@defines(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
    return _fitted(np.vander(inexact(x), deg + 1), y, rcond, w)


def _define_series(module: Any, prefix: str, following: Any) -> None:
    """`following(k, x, p, q)` is basis function k + 1, given `p` and `q`, numbers k and k - 1."""

    @defines(getattr(module, f"{prefix}val"))
    def value(x: Array, c: Array, tensor: bool = True) -> Array:
        x, c = np.asarray(x), np.atleast_1d(inexact(c))
        if tensor and c.ndim > 1:
            c = c[(...,) + (None,) * x.ndim]
        p = np.ones(x.shape, np.result_type(x, c))[()]
        q, total = p * 0, c[0] * p
        for k in range(1, len(c)):
            p, q = following(k - 1, x, p, q), p
            total = total + c[k] * p
        return total

    @defines(getattr(module, f"{prefix}val2d"))
    def value_in_the_plane(x: Array, y: Array, c: Array) -> Array:
        return value(y, value(x, c), False)

    @defines(getattr(module, f"{prefix}grid2d"))
    def value_on_a_grid(x: Array, y: Array, c: Array) -> Array:
        return value(y, value(x, c))

    @defines(getattr(module, f"{prefix}vander"))
    def basis(x: Array, deg: int) -> Array:
        x = np.atleast_1d(inexact(x))
        return np.moveaxis(value(x, np.eye(deg + 1, dtype=x.dtype)), 0, -1)

    @defines(getattr(module, f"{prefix}fit"))
    def fit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
        return _fitted(basis(x, deg), y, rcond, w)

    real_derivative = getattr(module, f"{prefix}der")

    @defines(real_derivative)
    def derivative(c: Array, m: int = 1, scl: Any = 1) -> Array:
        c = inexact(c)
        return np.tensordot(real_derivative(np.eye(len(c), dtype=c.dtype), m), c, 1) * scl**m


_define_series(polynomial, "poly", lambda k, x, p, q: x * p)
_define_series(chebyshev, "cheb", lambda k, x, p, q: min(k + 1, 2) * x * p - q)
_define_series(legendre, "leg", lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1))
_define_series(laguerre, "lag", lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1))
_define_series(hermite, "herm", lambda k, x, p, q: 2 * (x * p - k * q))
_define_series(hermite_e, "herme", lambda k, x, p, q: x * p - k * q)


class Poly1d(StandIn):
    """Stands in for an `np.poly1d` whose coefficients are varied."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us

    def __init__(self, coefficients: Array) -> None:
        self.untrimmed = coefficients

    @property
    def coeffs(self) -> Array:
        return _of_full_degree(self.untrimmed)

    coef = c = coefficients = coeffs

    def __call__(self, val: Array) -> Array:
        return polyval(self.untrimmed, val)

    def composed(self, inner: Any) -> Poly1d:
        total = Poly1d(self.untrimmed[:1].copy())
        for coefficient in self.untrimmed[1:]:
            total = total * inner + coefficient
        return total

    def deriv(self, m: int = 1) -> Poly1d:
        return Poly1d(polyder(self.untrimmed, m) if m < len(self.untrimmed) else np.zeros(1))

    def integ(self, m: int = 1, k: Array = 0) -> Poly1d:
        return Poly1d(polyint(self.untrimmed, m, k))

    def __neg__(self) -> Poly1d:
        return Poly1d(-self.untrimmed)

    def __pos__(self) -> Poly1d:
        return self

    def __add__(self, other: Any) -> Poly1d:
        return Poly1d(polyadd(self.untrimmed, _lifted(other).untrimmed))

    def __sub__(self, other: Any) -> Poly1d:
        return self + -_lifted(other)

    def __mul__(self, other: Any) -> Poly1d:
        return Poly1d(np.convolve(self.untrimmed, _lifted(other).untrimmed))

    # To NumPy's arrays and scalars, a polynomial on their right is the array of its coefficients.
    def __radd__(self, other: Any) -> Any:
        return other + self.coeffs if _is_numpys(other) else self + other

    def __rsub__(self, other: Any) -> Any:
        return other - self.coeffs if _is_numpys(other) else -self + other

    def __rmul__(self, other: Any) -> Any:
        return other * self.coeffs if _is_numpys(other) else self * other

    def __truediv__(self, other: Any) -> Poly1d:
        if not np.isscalar(other):
            raise UnsupportedError(
                "a polynomial with varied values may be divided by a number only"
            )
        return Poly1d(self.untrimmed / other)

    def __pow__(self, val: Any) -> Poly1d:
        if int(val) != val or val < 0:
            raise ValueError("the power of a polynomial must be a natural number")
        power = Poly1d(np.ones(1, self.untrimmed.dtype))
        for _ in range(int(val)):
            power = power * self
        return power

    def __eq__(self, other: Any) -> bool:
        raise lacking("==")

    @property
    def roots(self) -> Array:
        return np.roots(self.coeffs)

    r = roots


@defines(np.poly1d)
def poly1d(c_or_r: Array) -> Poly1d:
    return _lifted(c_or_r)


@defines(np.poly1d.__call__)
def _poly1d_at(self: Any, val: Array) -> Array:
    return polyval(self.coeffs, val)


defines(np.poly1d.__add__, np.poly1d.__radd__)(lambda self, other: _lifted(self) + other)
defines(np.poly1d.__mul__, np.poly1d.__rmul__)(lambda self, other: _lifted(self) * other)
defines(np.poly1d.__sub__)(lambda self, other: _lifted(self) - other)
defines(np.poly1d.__rsub__)(lambda self, other: -_lifted(self) + other)
defines(np.poly1d.__truediv__)(lambda self, other: _lifted(self) / other)

defines(polynomial.polyadd)(lambda c1, c2: polyadd(np.flip(c1), np.flip(c2))[::-1])
defines(polynomial.polysub)(lambda c1, c2: polysub(np.flip(c1), np.flip(c2))[::-1])
defines(polynomial.polymul)(lambda c1, c2: polymul(np.flip(c1), np.flip(c2))[::-1])
defines(polynomial.polyint)(lambda c, m=1: polyint(np.flip(c), m)[::-1].astype(inexact(c).dtype))
defines(polynomial.polyroots)(lambda c: np.sort(roots(np.flip(c))))


class Series(StandIn):
    """Stands in for one of the classes of `numpy.polynomial`, whose coefficients are varied."""

    def __init__(self, kind: Any, coef: Array, domain: Array, window: Array) -> None:
        self.kind, self.coef, self.domain, self.window = kind, coef, domain, window

    def __call__(self, arg: Array) -> Array:
        return SERIES[self.kind][0](
            self.window[0] + self.scale() * (arg - self.domain[0]), self.coef
        )

    def scale(self) -> Array:
        return (self.window[1] - self.window[0]) / (self.domain[1] - self.domain[0])

    def deriv(self, m: int = 1) -> Series:
        coef = SERIES[self.kind][1](self.coef, m, self.scale())
        return Series(self.kind, coef, self.domain, self.window)


def _define_class(kind: Any) -> None:
    @defines(kind)
    def construct(coef: Array, domain: Array = kind.domain, window: Array = kind.window) -> Series:
        return Series(kind, np.array(coef), np.array(domain), np.array(window))


@defines(polynomial.Polynomial.__call__)
def _series_at(self: Any, arg: Array) -> Array:
    return Series(type(self), self.coef, self.domain, self.window)(arg)


SERIES = {
    polynomial.Polynomial: (polynomial.polyval, polynomial.polyder),
    chebyshev.Chebyshev: (chebyshev.chebval, chebyshev.chebder),
    legendre.Legendre: (legendre.legval, legendre.legder),
    laguerre.Laguerre: (laguerre.lagval, laguerre.lagder),
    hermite.Hermite: (hermite.hermval, hermite.hermder),
    hermite_e.HermiteE: (hermite_e.hermeval, hermite_e.hermeder),
}
for series_class in SERIES:
    _define_class(series_class)
