"""Quadrature of `scipy.integrate`: of given samples, and of a function."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.library.calculus import trapezia, trapezoid, widths
from adcompiler.library.stand_ins import valued_as
from adcompiler.rules.axes import Array, axis_of, inexact
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import UnsupportedError

defines(integrate.trapezoid)(trapezoid)


@defines(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    sums = np.cumsum(trapezia(y, x, dx, axis), axis)
    if initial is None:
        return sums
    if initial != 0:
        raise ValueError("`initial` must be None or 0")
    return np.pad(sums, [(int(k == axis_of(axis, sums.ndim)), 0) for k in range(sums.ndim)])


def _pieces(y: Array, x: Array, dx: Any, axis: int) -> Array:
    """The area over each gap, under a parabola that it shares with its partner in a pair.

    The result has its gaps along the last axis. A last gap with no partner borrows the one before.
    """
    y = inexact(y)
    axis = axis_of(axis, y.ndim)
    steps = np.diff(y, axis=axis)
    h = np.moveaxis(np.broadcast_to(widths(x, dx, axis, y.ndim), steps.shape), axis, -1)
    areas, count = np.moveaxis(trapezia(y, x, dx, axis), axis, -1), h.shape[-1]
    if count < 2:
        return areas
    bends = np.diff(np.moveaxis(steps, axis, -1) / h) / (h[..., :-1] + h[..., 1:])
    return areas - bends[..., np.minimum(np.arange(count) // 2 * 2, count - 2)] * h**3 / 6.0


@defines(integrate.simpson)
def simpson(y: Array, x: Array = None, *, dx: Any = 1.0, axis: int = -1) -> Array:
    return np.sum(_pieces(y, x, dx, axis), axis=-1)


@defines(integrate.cumulative_simpson)
def cumulative_simpson(
    y: Array, *, x: Array = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    sums = np.cumsum(_pieces(y, x, dx, axis), -1)
    if initial is None:
        return np.moveaxis(sums, -1, axis)
    return np.moveaxis(np.concatenate((np.zeros_like(sums[..., :1]), sums), -1), -1, axis) + initial


@defines(integrate.romb)
def romb(y: Array, dx: Any = 1.0, axis: int = -1) -> Array:
    return np.moveaxis(y, axis, -1) @ integrate.romb(np.eye(np.shape(y)[axis])) * dx


@defines(integrate.fixed_quad)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Array, None]:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    half = 0.5 * (b - a)
    return half * np.sum(weights * func(a + half * (nodes + 1.0), *args), axis=-1), None


def _stretched(t: Any, a: Any, b: Any) -> list[tuple[Any, Any]]:
    """The points that `quad` takes for `t` in (0, 1), each with its weight."""
    if np.isfinite(a) and np.isfinite(b):
        return [(a + t * (b - a), b - a)]
    reach, weight = (1.0 - t) / t, np.sign(b - a) / (t * t)
    if np.isinf(a) and np.isinf(b):
        return [(reach, weight), (-reach, weight)]
    return [(b + np.sign(a) * reach if np.isinf(a) else a + np.sign(b) * reach, weight)]


def _integrand(func: Any, args: Any, t: Any, a: Any, b: Any) -> Any:
    return sum([stretch * func(x, *args) for x, stretch in _stretched(t, a, b)])


def _jumps_at(cuts: Array, func: Any, args: Any, a: Any, b: Any) -> bool:
    """A jump that falls exactly between two panels leaves no trace in their lengths."""
    offsets = np.array([-1e-4, -1e-10, 1e-10, 1e-4])
    for cut in cuts:
        reach = min(1.0, 100.0 * min(cut, 1.0 - cut))
        values = np.array([_integrand(func, args, t, a, b) for t in cut + reach * offsets])
        before, across, after = np.abs(np.diff(values))
        if across > 0.1 * (before + after) + 1e-9 * np.max(np.abs(values)):
            return True
    return False


def _rule(cuts: Array, lengths: Array) -> tuple[Array, Array]:
    """Points and weights. They crowd towards an end whose short panel shows a singularity."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    u, w = np.tile(0.5 * (nodes + 1.0), (len(cuts), 1)), np.tile(0.5 * weights, (len(cuts), 1))
    for end in (0, -1):
        if lengths[end] < 0.1:
            w[end] *= 4.0 * u[end] ** 3
            u[end] = 1.0 - u[end] ** 4 if end else u[end] ** 4
    return np.ravel(cuts[:, None] + lengths[:, None] * u), np.ravel(lengths[:, None] * w)


@defines(integrate.quad)
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
) -> tuple[float, float]:
    """SciPy gives the value and the panels. Gauss's rule on those panels gives the derivatives."""
    args = args if isinstance(args, tuple) else (args,)
    if points is not None:  # each piece between them is smooth, and their motion counts
        value, error = unseen(integrate.quad, func, a, b, args, 0, epsabs, epsrel, limit, points)
        inner = sorted([p for p in points if min(a, b) < p < max(a, b)], reverse=bool(a > b))
        pieces = [
            quad(func, start, end, args, epsabs=epsabs, epsrel=epsrel, limit=limit)[0]
            for start, end in zip([a, *inner], [*inner, b], strict=True)
        ]
        return float(valued_as(value, sum(pieces))), error
    value, error, found = unseen(integrate.quad, func, a, b, args, 1, epsabs, epsrel, limit)[:3]
    cuts = np.zeros(1) if a == b else np.sort(found["alist"][: found["last"]])
    if np.isfinite(a) and np.isfinite(b) and a != b:
        cuts = np.sort(constant((cuts - min(a, b)) / abs(b - a)))
        cuts = cuts if a < b else np.append(0.0, 1.0 - cuts[:0:-1])
    lengths = np.diff(cuts, append=1.0)
    total = 0.0
    for t, weight in zip(*_rule(cuts, lengths), strict=True):
        total = total + weight * _integrand(func, args, t, a, b)
    # Tiny panels mark a jump, whose motion the rule would miss, unless they halve towards an end.
    is_inner = np.minimum(cuts, 1.0 - cuts - lengths) > 1.5 * lengths
    is_rough = np.any(is_inner & (lengths < 1e-3)) or unseen(_jumps_at, cuts[1:], func, args, a, b)
    if is_rough or abs(total - value) > 10.0 * error + 1e-10 * abs(value):
        raise UnsupportedError("`quad` is supported only for smooth integrands: give it `points`")
    return float(valued_as(value, total)), error


@defines(integrate.dblquad)
def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[float, float]:
    def strip(x: float) -> float:
        low, high = gfun(x) if callable(gfun) else gfun, hfun(x) if callable(hfun) else hfun
        return integrate.quad(func, low, high, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    value, error = unseen(integrate.dblquad, func, a, b, gfun, hfun, args, epsabs, epsrel)
    return float(valued_as(value, quad(strip, a, b, epsabs=epsabs, epsrel=epsrel)[0])), error
