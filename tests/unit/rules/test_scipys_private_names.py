"""`library/scipy/private.py` reads names that SciPy may change. These say which one has."""

import numpy as np
import pytest
from scipy import interpolate

from adcompiler.library.scipy import private

X, Y = np.arange(5.0), np.array([1.0, 3.0, 2.0, 5.0, 4.0])
NAMES = "_kind _call _call_spline _call_linear_np _spline _y _y_extra_shape _extrapolate"


@pytest.mark.parametrize("name", [*NAMES.split(), "_fill_value_below", "_fill_value_above"])
def test_interp1d_has(name):
    assert hasattr(interpolate.interp1d(X, Y, "cubic"), name), f"SciPy has renamed interp1d.{name}"


def test_what_they_mean_for_interp1d():
    kinds = [private.table_kind(interpolate.interp1d(X, Y, k)) for k in ("linear", "next", 3)]
    assert kinds == [("simple", 0), ("next", 0), ("spline", 3)]
    table = interpolate.interp1d(X, Y, "cubic", bounds_error=False, fill_value=(7.0, 8.0))
    x, knots, rows, *settings = private.table_parts(table)
    np.testing.assert_allclose(interpolate.BSpline(knots, rows, 3)(x), Y)
    assert settings == [False, False, 7.0, 8.0]


def test_what_they_mean_for_fitpack():
    spline = interpolate.UnivariateSpline(X, Y, k=2, s=0)
    assert hasattr(spline, "_eval_args"), "SciPy has renamed UnivariateSpline._eval_args"
    np.testing.assert_allclose(interpolate.splev(X, private.fitpack_parts(spline)), Y)
