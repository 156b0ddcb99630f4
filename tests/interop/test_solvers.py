"""Derivatives inside SciPy's and iminuit's solvers, and with pandas data."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import adcompiler as ad

T = np.linspace(0.1, 4.0, 30)
Y = 2.0 * np.exp(-0.7 * T)
TRUTH = [2.0, 0.7]


def residuals(p, t=T, y=Y):
    """Model minus data."""
    return p[0] * np.exp(-p[1] * t) - y


def loss(p, t=T, y=Y):
    return np.sum(residuals(p, t, y) ** 2)


def test_a_derivative_looks_like_its_function():
    d = ad.jacobian(residuals)
    assert (d.__name__, d.__doc__) == ("residuals", "Model minus data.")
    assert list(inspect.signature(d).parameters) == ["p", "t", "y"]


@pytest.mark.parametrize(
    ("method", "second_order"),
    [
        ("L-BFGS-B", {}),
        ("trust-exact", {"hess": ad.hessian(loss)}),
        ("Newton-CG", {"hessp": ad.hvp(loss).hessp}),
    ],
)
def test_minimize(method, second_order):
    d = ad.value_and_gradient(loss)
    fit = optimize.minimize(d, np.ones(2), (T, Y), method, jac=True, **second_order)
    assert_allclose(fit.x, TRUTH, rtol=1e-4)


def test_least_squares():
    fit = optimize.least_squares(residuals, np.ones(2), ad.jacobian(residuals), args=(T, Y))
    assert_allclose(fit.x, TRUTH, rtol=1e-8)
    assert_allclose(fit.jac, np.column_stack([Y / 2.0, -T * Y]), rtol=1e-6)


def test_curve_fit():
    def decay(t, height, rate):
        return height * np.exp(-rate * t)

    columns = ad.jacobian(decay, wrt=("height", "rate"))
    found, _ = optimize.curve_fit(decay, T, Y, jac=lambda *args: np.column_stack(columns(*args)))
    assert_allclose(found, TRUTH, rtol=1e-8)


def test_stiff_solver():
    def rates(t, y, k):
        return [y[1], -k * y[0] - (k + 1) * y[1]]

    jacobian = ad.jacobian(rates, wrt="y")
    done = integrate.solve_ivp(rates, (0, 1), [1, -1], "BDF", jac=jacobian, args=(1e3,), rtol=1e-8)
    assert_allclose(jacobian(0.0, np.ones(2), 1e3), [[0, 1], [-1000, -1001]])
    assert done.njev and done.y[0, -1] == pytest.approx(np.exp(-1), rel=1e-4)


def test_structured_parameters_through_flatten():
    start, unflatten = ad.flatten({"height": 1.0, "rate": np.ones(1), "label": "decay"})

    def objective(vector):
        p = unflatten(vector)
        return loss([p["height"], p["rate"][0]])

    fit = optimize.minimize(ad.value_and_gradient(objective), start, jac=True)
    found = unflatten(fit.x)
    assert found["label"] == "decay"
    assert_allclose([found["height"], *found["rate"]], TRUTH, rtol=1e-4)


def test_iminuit_reads_the_parameter_names():
    iminuit = pytest.importorskip("iminuit")

    def cost(height, rate):
        return loss([height, rate])

    fit = iminuit.Minuit(cost, height=1, rate=1, grad=ad.gradient(cost, wrt=(0, 1))).migrad()
    assert fit.ngrad and iminuit.util.describe(ad.gradient(cost)) == ["height", "rate"]
    assert_allclose(fit.values, TRUTH, rtol=1e-2)


def test_pandas_as_data_and_as_parameters():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"t": T, "y": Y}, index=np.arange(30) + 100)
    p = pd.Series({"height": 1.0, "rate": 0.5})

    def misfit(p, table):
        return ((p["height"] * np.exp(-p["rate"] * table["t"]) - table["y"]) ** 2).sum()

    d_p, d_table = ad.gradient(misfit, wrt=(0, 1))(p, table)
    curve = np.exp(-0.5 * T)
    twice = 2 * (curve - Y)
    pd.testing.assert_series_equal(d_p, pd.Series([twice @ curve, -twice @ (T * curve)], p.index))
    expected = pd.DataFrame({"t": -0.5 * twice * curve, "y": -twice}, table.index)
    pd.testing.assert_frame_equal(d_table, expected)
