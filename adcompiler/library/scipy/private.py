"""Every use of a name that SciPy keeps private. A test says plainly if one changes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate


def fitpack_parts(spline: Any) -> tuple[Any, Any, int]:
    """The knots, coefficients and degree of a `UnivariateSpline`."""
    knots, c, k = spline._eval_args
    return knots, c, int(k)


def table_kind(table: Any) -> tuple[str, int]:
    """How an `interp1d` interpolates, in the words of `tables.Interp1d`, and its degree."""
    if table._kind == "spline":
        return "spline" if table._call is interpolate.interp1d._call_spline else "", table._spline.k
    return "simple" if table._call is interpolate.interp1d._call_linear_np else table._kind, 0


def table_parts(table: Any) -> tuple[Any, ...]:
    """The arrays and settings that an `interp1d` reads. Nothing is computed, and nothing copied."""
    kind = table_kind(table)[0]
    spline = table._spline if kind == "spline" else None
    knots, rows = (table.x, table._y) if spline is None else (spline.t, spline.c)
    rows = table.y if kind == "simple" else rows.reshape(len(rows), *table._y_extra_shape)
    below, above = (np.nan,) * 2 if table._extrapolate else table_fills(table)
    return table.x, knots, rows, bool(table.bounds_error), bool(table._extrapolate), below, above


def table_fills(table: Any) -> tuple[Any, ...]:
    shape = table._y_extra_shape
    fills = table._fill_value_below, table._fill_value_above
    return tuple(np.reshape(fill, shape if np.size(fill) > 1 else ()) for fill in fills)
