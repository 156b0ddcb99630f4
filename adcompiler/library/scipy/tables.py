"""Interpolation in tables: `interp1d`, and regular grids."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from adcompiler.library.scipy import private
from adcompiler.library.scipy.bsplines import de_boor, interpolating_spline
from adcompiler.library.scipy.interpolate import like, piece_of, placed, real_points
from adcompiler.library.stand_ins import Twinned
from adcompiler.rules.axes import Array, axis_of, inexact
from adcompiler.rules.elementwise import unseen
from adcompiler.rules.limits import recorded_only, require, supported
from adcompiler.rules.registry import defines

DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
STEPS = "nearest", "nearest-up", "previous", "next"


class Interp1d(Twinned, of=(interpolate.interp1d,)):
    """Stands in for an `interp1d`, built from varied data or outside the function.

    `parts` are as `private.table_parts` gives them. The data's axis comes first in `rows`.
    """

    def __init__(
        self, kind: str, k: int, axis: int, parts: tuple[Any, ...], curve: Any = None
    ) -> None:
        self._kind, self._k, self.axis, self._parts, self._curve = kind, k, axis, parts, curve

    @property
    def x(self) -> Array:
        return self._parts[0]

    def _within(self, x: Array) -> Array:
        kind, knots, rows = self._kind, self._parts[1], self._parts[2]
        if self._curve is not None:
            return self._curve(x)
        if kind == "simple":
            return np.interp(x, knots, rows)
        if kind == "spline":
            return (
                de_boor(knots, rows, self._k, x)
                if self._k
                else rows[np.searchsorted(self.x[1:], x, "right")]
            )
        if kind == "linear":
            i = np.clip(np.searchsorted(knots, x), 1, len(knots) - 1)
            low, high = 1.0 * knots[i - 1], 1.0 * knots[i]
            share = like((x - low) / (high - low), rows[i])
            return share * rows[i] + like((high - x) / (high - low), rows[i]) * rows[i - 1]
        supported(kind in STEPS, "this `interp1d` is not supported")
        if kind == "previous":
            return rows[np.searchsorted(knots[1:], x, "right")]
        if kind == "next":
            return rows[np.searchsorted(knots[:-1], x)]
        middles = 0.5 * knots[1:] + 0.5 * knots[:-1]
        return rows[np.searchsorted(middles, x, "left" if kind == "nearest" else "right")]

    def __call__(self, x: Array) -> Array:
        is_strict, extrapolates, low, high = self._parts[3:]
        supported(not np.iscomplexobj(x), "the points must be real")
        x = inexact(x)
        y, below, above = np.asarray(self._within(x)), x < self.x[0], x > self.x[-1]
        if self._kind == "spline" and self._curve is None and self._k == 0:
            y = np.where(like(np.isnan(x), y), np.nan, y)
        if extrapolates:  # but nothing comes before the first step, or after the last
            below, above = below & (self._kind == "previous"), above & (self._kind == "next")
        require(not is_strict or not np.any(below | above), "a point is outside the table")
        filled = np.where(like(above, y), high, np.where(like(below, y), low, y))
        return placed(filled.astype(y.dtype), x.ndim, self.axis)


@defines(interpolate.interp1d)
def interp1d(
    x: Array,
    y: Array,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Interp1d:
    x, y = (np.array(x), np.array(y)) if copy else (np.asarray(x), np.asarray(y))
    axis = axis_of(axis, y.ndim)
    require(x.shape == (y.shape[axis],) and len(x) > 0, "x must have one entry for each of y")
    supported(x.dtype.kind in "iuf" and len(x) > 1, "x must hold two or more real numbers")
    rows = np.moveaxis(inexact(y), axis, 0)
    if not assume_sorted:
        order = np.argsort(x, kind="mergesort")
        x, rows = x[order], rows[order]
    extrapolates = isinstance(fill_value, str)
    supported(not extrapolates or fill_value == "extrapolate", "the fill value is unknown")
    require(not extrapolates or not bounds_error, "it cannot both extrapolate and raise")
    is_strict = not extrapolates if bounds_error is None else bounds_error
    fills = np.nan if extrapolates else fill_value
    low, high = fills if isinstance(fills, tuple) else (fills, fills)
    supported(np.ndim(low) == 0 and np.ndim(high) == 0, "each fill value must be a single number")
    k, curve = DEGREES.get(kind, kind), None
    if not isinstance(k, str):
        supported(np.all(x[1:] > x[:-1]) and k >= 0, "this `interp1d` needs an x that increases")
        supported(
            k == 0 or np.all(np.isfinite(x)) and np.all(np.isfinite(rows)), "x and y must be finite"
        )
        kind, curve = "spline", interpolating_spline(x, rows, k) if k > 0 else None
        rows = rows.astype(np.result_type(rows, np.float64))
    elif kind == "linear":
        is_plain = x.dtype in (np.float64, np.int64) and rows.dtype == np.float64
        kind = "simple" if is_plain and y.ndim == 1 and not extrapolates else kind
    else:
        require(kind in STEPS, "this kind of `interp1d` is unknown")
    return Interp1d(kind, 0, axis, (x, x, rows, is_strict, extrapolates, low, high), curve)


@defines(interpolate.interp1d.__call__)
def _interp1d_at(self: Any, x: Array) -> Array:
    recorded_only()
    is_table = isinstance(self, interpolate.interp1d)  # polynomial interpolants share this method
    supported(is_table, f"`{type(self).__name__}` is not supported")
    return Interp1d(*private.table_kind(self), self.axis, unseen(private.table_parts, self))(x)


class Grid(Twinned, of=(interpolate.RegularGridInterpolator,)):
    """Stands in for a `RegularGridInterpolator`, and has its attributes. Each axis increases."""

    def __init__(
        self, grid: Any, values: Array, method: str, bounds_error: bool, fill_value: Any
    ) -> None:
        self.grid, self.values, self.method = grid, values, method
        self.bounds_error, self.fill_value = bounds_error, fill_value

    def __call__(self, xi: Array, method: str | None = None) -> Array:
        method, n = self.method if method is None else method, len(self.grid)
        supported(method in ("linear", "nearest"), "the method must be 'linear' or 'nearest'")
        is_spread = isinstance(xi, tuple) and len(xi) > 1
        xi = xi[0] if isinstance(xi, tuple) and not is_spread else xi
        at = real_points(np.stack(np.broadcast_arrays(*xi), axis=-1) if is_spread else xi)
        at = np.reshape(at, (-1, n)) if at.ndim == 1 and not is_spread else at
        require(at.shape[-1] == n, "each point must have a coordinate for each axis")
        cells, shares, inside = [], [], np.ones(at.shape[:-1], np.bool_)
        for k in range(n):
            knots, x = self.grid[k], at[..., k]
            supported(len(knots) > 1, "each axis of the grid must have two points or more")
            cells.append(piece_of(knots, x))
            shares.append((x - knots[cells[k]]) / (knots[cells[k] + 1] - knots[cells[k]]))
            inside = np.asarray(inside & (x >= knots[0]) & (x <= knots[-1]))
        require(not self.bounds_error or np.all(inside), "one of the points is out of bounds")
        if method == "nearest":
            total = np.asarray(self.values[tuple(cells[k] + (shares[k] > 0.5) for k in range(n))])
        else:
            total = self._blended(cells, shares)
        if self.fill_value is not None:
            total = np.where(like(inside, total), total, self.fill_value)
        return np.where(like(np.any(np.isnan(at), axis=-1), total), np.nan, total)

    def _blended(self, cells: list[Array], shares: list[Array]) -> Array:
        n, total = len(cells), 0.0
        for corner in range(2**n):
            term = np.asarray(self.values[tuple(cells[k] + (corner >> k & 1) for k in range(n))])
            for k in range(n):
                share = shares[k] if corner >> k & 1 else 1.0 - shares[k]
                term = np.asarray(term * like(share, term))
            total = total + term
        return np.asarray(total)


@defines(interpolate.RegularGridInterpolator)
def grid_interpolator(
    points: Any,
    values: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Grid:
    supported(method in ("linear", "nearest"), "the method must be 'linear' or 'nearest'")
    supported(fill_value is None or np.ndim(fill_value) == 0, "the fill value must be one number")
    supported(
        method == "linear" or np.asarray(values).dtype.kind in "fc", "the values must be floats"
    )
    grid, values = [], inexact(values)
    require(0 < len(points) <= values.ndim, "there are more axes in the grid than in the values")
    for k in range(len(points)):
        knots = real_points(points[k])
        require(knots.shape == (values.shape[k],), "the grid does not match the values")
        if knots[0] > knots[-1]:
            knots, values = knots[::-1].copy(), np.flip(values, k)
        require(np.all(knots[1:] > knots[:-1]), "the points must ascend or descend strictly")
        grid.append(np.ascontiguousarray(knots))
    return Grid(tuple(grid), values, method, bounds_error, fill_value)


@defines(interpolate.interpn)
def interpn(
    points: Any,
    values: Array,
    xi: Array,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Array:
    table = grid_interpolator(points, values, method, bounds_error, fill_value)
    result = table(xi)
    return (
        result[None]
        if isinstance(xi, tuple)
        and np.ndim(xi[0]) == 0
        and result.ndim == table.values.ndim - len(points)
        else result
    )


@defines(interpolate.RegularGridInterpolator.__call__)
def _grid_at(self: Any, xi: Array, method: str | None = None) -> Array:
    return Grid(self.grid, self.values, self.method, self.bounds_error, self.fill_value)(xi, method)
