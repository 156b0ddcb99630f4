"""NumPy's older polynomials, highest power first."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array, inexact, spread
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError


def _coefficients(p: Any) -> Array:
    if isinstance(p, Poly1d):
        return p._untrimmed
    return p.coeffs if isinstance(p, np.poly1d) else np.atleast_1d(p)


def _is_poly1d(p: Any) -> bool:
    return isinstance(p, (Poly1d, np.poly1d))


def _is_numpys(x: Any) -> bool:
    return isinstance(x, (np.ndarray, np.generic))


def _lifted(p: Any) -> Poly1d:
    coefficients = _coefficients(p)
    require(coefficients.ndim == 1, "a polynomial must have one axis")
    supported(len(coefficients) > 0, "a polynomial must have a coefficient")
    return Poly1d(coefficients)


@defines(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    if _is_poly1d(x):
        return _lifted(p)._composed(x)
    p, x = _coefficients(p), np.asarray(x)
    y = np.zeros(x.shape, np.result_type(p, x))[()]
    for k in range(len(p)):
        y = y * x + p[k]
    return y


def _aligned(a1: Array, a2: Array) -> tuple[Array, Array]:
    a, b = np.atleast_1d(a1), np.atleast_1d(a2)
    supported(a.ndim == 1 and b.ndim == 1, "the coefficients must be vectors")
    return np.pad(a, (max(len(b) - len(a), 0), 0)), np.pad(b, (max(len(a) - len(b), 0), 0))


@defines(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    if _is_poly1d(a1) or _is_poly1d(a2):
        return _lifted(a1) + a2
    return np.add(*_aligned(a1, a2))


@defines(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    if _is_poly1d(a1) or _is_poly1d(a2):
        return _lifted(a1) - a2
    return np.subtract(*_aligned(a1, a2))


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
    require(m >= 0, "the order may not be negative")
    supported(p.ndim == 1, "the coefficients must be a vector")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@defines(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if isinstance(p, Poly1d):
        return p.integ(m, k)
    p = np.asarray(p)
    supported(p.ndim == 1, "the coefficients must be a vector")
    constants = np.broadcast_to(0.0 if k is None else k, (m,))
    for j in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[j])
    return p


@defines(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    zeros = np.atleast_1d(inexact(seq_of_zeros))
    supported(zeros.size > 0 and zeros.ndim < 3, "there must be a root, or a matrix")
    if zeros.ndim == 2:
        return _characteristic(zeros)
    p = np.ones(1, np.result_type(zeros, 1.0))
    for zero in zeros:
        p = np.convolve(p, np.array([1, -zero], dtype=p.dtype))
    paired = np.iscomplexobj(p) and np.all(np.sort(zeros) == np.sort(np.conj(zeros)))
    return np.real(p) if paired else p


def _characteristic(a: Array) -> Array:
    recorded_only()  # whether the eigenvalues are complex depends on the entries
    p = poly(np.linalg.eigvals(a))
    return p if np.iscomplexobj(a) else np.real(p)


@defines(np.roots)
def roots(p: Array) -> Array:
    recorded_only()
    p = _of_full_degree(inexact(_coefficients(p)))
    n = len(np.trim_zeros(p, "b")) - 1
    companion = np.eye(len(p) - 1, k=-1, dtype=p.dtype)
    companion[:1] = -p[1:] / p[0]
    found = np.linalg.eigvals(companion)
    if not np.iscomplexobj(p) and not np.any(found.imag):  # from NumPy 2.5, always complex
        found = found.real
    return found if n == len(p) - 1 else found[np.argsort(found == 0, kind="stable")]


def fitted(basis: Array, y: Array, rcond: Any, w: Array) -> Array:
    y = inexact(y)
    require(basis.ndim == 2 and y.ndim < 3 and len(basis) == len(y) > 0, "x and y do not match")
    supported(rcond is None or 0 < rcond < 1, "rcond must lie between 0 and 1")
    if w is not None:
        require(np.shape(w) == (len(y),), "there must be one weight for each point")
        basis, y = basis * spread(np.asarray(w), 0, 2), y * spread(np.asarray(w), 0, y.ndim)
    sizes = np.linalg.norm(basis, axis=0)  # columns of one size keep the problem well conditioned
    supported(np.all((sizes > 0) & (sizes < np.inf)), "a column of the fit is zero, or not finite")
    cutoff = len(basis) * np.finfo(basis.dtype).eps if rcond is None else rcond
    return np.linalg.pinv(basis / sizes, cutoff) @ y / spread(sizes, 0, y.ndim)


@defines(np.polyfit)
def polyfit(x: Array, y: Array, deg: int, rcond: Any = None, *, w: Array = None) -> Array:
    require(deg >= 0, "the degree may not be negative")
    return fitted(np.vander(inexact(x), deg + 1), y, rcond, w)


class Poly1d(Twinned, of=(np.poly1d,)):
    """Stands in for an `np.poly1d` whose coefficients are varied."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us

    def __init__(self, coefficients: Array) -> None:
        self._untrimmed = coefficients

    @property
    def coeffs(self) -> Array:
        return _of_full_degree(self._untrimmed)

    coef = c = coefficients = coeffs

    def __call__(self, val: Array) -> Array:
        return polyval(self._untrimmed, val)

    def _composed(self, inner: Any) -> Poly1d:
        total = Poly1d(self._untrimmed[:1].copy())
        for coefficient in self._untrimmed[1:]:
            total = total * inner + coefficient
        return total

    def deriv(self, m: int = 1) -> Poly1d:
        c = self._untrimmed
        return Poly1d(polyder(c, m) if m < len(c) else np.zeros(1, np.result_type(c, np.int64)))

    def integ(self, m: int = 1, k: Array = 0) -> Poly1d:
        return Poly1d(polyint(self._untrimmed, m, k))

    def __neg__(self) -> Poly1d:
        return Poly1d(-self._untrimmed)

    def __pos__(self) -> Poly1d:
        return self

    def __add__(self, other: Any) -> Poly1d:
        return Poly1d(polyadd(self._untrimmed, _lifted(other)._untrimmed))

    def __sub__(self, other: Any) -> Poly1d:
        return Poly1d(polysub(self._untrimmed, _lifted(other)._untrimmed))

    def __mul__(self, other: Any) -> Poly1d:
        return Poly1d(np.convolve(self._untrimmed, _lifted(other)._untrimmed))

    # To NumPy's arrays and scalars, a polynomial on their right is the array of its coefficients.
    def __radd__(self, other: Any) -> Any:
        return other + self.coeffs if _is_numpys(other) else self + other

    def __rsub__(self, other: Any) -> Any:
        return other - self.coeffs if _is_numpys(other) else _lifted(other).__sub__(self)

    def __rmul__(self, other: Any) -> Any:
        return other * self.coeffs if _is_numpys(other) else self * other

    def __truediv__(self, other: Any) -> Poly1d:
        if not np.isscalar(other):
            raise UnsupportedError(
                "a polynomial with varied values may be divided by a number only"
            )
        return Poly1d(self._untrimmed / other)

    def __pow__(self, val: Any) -> Poly1d:
        if int(val) != val or val < 0:
            raise ValueError("the power of a polynomial must be a natural number")
        power = Poly1d(np.ones(1, self._untrimmed.dtype))
        for _ in range(int(val)):
            power = power * self
        return power

    @property
    def order(self) -> int:
        return len(self.coeffs) - 1

    def __len__(self) -> int:
        return self.order

    def __getitem__(self, val: int) -> Array:
        c = self._untrimmed
        return c[len(c) - 1 - val] if 0 <= val < len(c) else c.dtype.type(0)

    @property
    def roots(self) -> Array:
        return np.roots(self.coeffs)

    r = roots


class _Sharing(Poly1d):
    """NumPy keeps a view past the leading zeros, so it sees later writes only to the rest."""

    def __init__(self, coefficients: Array) -> None:
        self._shared, self._original = coefficients, coefficients.copy()

    @property
    def _untrimmed(self) -> Array:  # type: ignore[override]
        if self._original[0] != 0:
            return self._shared
        return np.where(np.cumsum(self._original != 0) > 0, self._shared, self._original)


@defines(np.poly1d)
def poly1d(c_or_r: Array) -> Poly1d:
    coefficients = _lifted(c_or_r)._untrimmed
    supported(coefficients.dtype.kind != "b", "the coefficients must be numbers")
    return _Sharing(coefficients)


@defines(np.poly1d.__call__)
def _poly1d_at(self: Any, val: Array) -> Array:
    return polyval(self.coeffs, val)


defines(np.poly1d.__add__, np.poly1d.__radd__)(lambda self, other: _lifted(self) + other)
defines(np.poly1d.__mul__, np.poly1d.__rmul__)(lambda self, other: _lifted(self) * other)
defines(np.poly1d.__sub__)(lambda self, other: _lifted(self) - other)
defines(np.poly1d.__rsub__)(lambda self, other: _lifted(other) - self)
defines(np.poly1d.__truediv__)(lambda self, other: _lifted(self) / other)
