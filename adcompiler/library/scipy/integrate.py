"""The rules of `scipy.integrate` that work on given samples or on fixed nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.library.calculus import trapezia, trapezoid, widths
from adcompiler.rules.axes import Array, axis_of, inexact
from adcompiler.rules.registry import defines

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
