"""How typed code reads an interpolant of SciPy's that was built outside the function.

Its `form` is fixed when the code is compiled. Its `parts` are fetched at each call, as they are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scipy import interpolate

from adcompiler.library.scipy import private
from adcompiler.library.scipy.bsplines import BSplines, Fitpack
from adcompiler.library.scipy.interpolate import Piecewise
from adcompiler.library.scipy.tables import Grid, Interp1d


def form_of(real: Any) -> tuple[Any, ...]:
    if isinstance(real, interpolate.interp1d):
        kind, k = private.table_kind(real)
        return "table", kind, int(k), int(real.axis)
    if isinstance(real, interpolate.UnivariateSpline):
        return "fitpack", private.fitpack_parts(real)[2], int(real.ext)
    if isinstance(real, interpolate.RegularGridInterpolator):
        return "grid", str(real.method)
    beyond = real.extrapolate if isinstance(real.extrapolate, str) else bool(real.extrapolate)
    if isinstance(real, interpolate.BSpline):
        return "b-spline", beyond, int(real.axis), int(real.k)
    return "pieces", beyond, int(real.axis)


def parts_of(real: Any) -> tuple[Any, ...]:
    if isinstance(real, interpolate.interp1d):
        return private.table_parts(real)
    if isinstance(real, interpolate.UnivariateSpline):
        t, c, k = private.fitpack_parts(real)
        return t, c, t[k], t[-k - 1]
    if isinstance(real, interpolate.RegularGridInterpolator):
        return real.values, bool(real.bounds_error), real.fill_value, *real.grid
    return (real.t, real.c) if isinstance(real, interpolate.BSpline) else (real.x, real.c)


def stand_in_for(form: Any, parts: Any, make: Callable[[type, dict[str, Any]], Any]) -> Any:
    """`make(cls, attributes)` gives the compiler's value for an object."""

    def like(made: Any) -> Any:
        return make(type(made), dict(vars(made)))

    match form:
        case "table", kind, k, axis:
            return like(Interp1d(kind, k, axis, parts))
        case "fitpack", k, ext:
            return like(Fitpack(like(BSplines(parts[0], parts[1], k, True, 0)), k, parts[2:], ext))
        case "grid", method:
            return like(Grid(parts[3:], parts[0], method, parts[1], parts[2]))
        case "b-spline", beyond, axis, k:
            return like(BSplines(parts[0], parts[1], k, beyond, axis))
    return like(Piecewise(parts[1], parts[0], form[1], form[2]))
