"""A function whose steps overflow, and whose value does not, has a finite and right derivative."""

import math

import numpy as np
import pytest
from scipy import special
from typed_calls import typed_call

import adcompiler as ad
from adcompiler.driver.choosing import paths

pytestmark = pytest.mark.filterwarnings("ignore")

COUNTS = np.array([0.0, 2.0])


def growth(z):
    return 3.0 * np.exp(z)


def share(weight, big):
    return 1.0 / (1.0 + weight * big)


def through_memory(x):
    terms = np.empty(2)
    for i in range(2):
        terms[i] = x[1] * np.exp(-x[i])
    return np.sum(1.0 / (1.0 + terms))


def through_a_sum(x):
    total = 1.0
    for i in range(2):
        total += np.exp(-x[i])
    return x[1] + 1.0 / total


def slope_of_expit(z):
    return special.expit(z) * special.expit(-z)


A = math.exp(-0.5)
# Each with its exact slope by the second entry. That by the first, at -800, is too small to hold.
CASES = {
    "sigmoid": (lambda x: np.sum(1 / (1 + np.exp(-x))), slope_of_expit(0.5)),
    "tanh": (lambda x: np.sum(1 - 2 / (np.exp(-2 * x) + 1)), -1 / math.cosh(0.5) ** 2),
    "swish": (lambda x: np.sum(x / (1 + np.exp(-x))), 1 / (1 + A) + 0.5 * slope_of_expit(0.5)),
    "a square": (lambda x: np.sum(1 / np.cosh(x) ** 2), -2 * math.tanh(0.5) / math.cosh(0.5) ** 2),
    "gumbel": (lambda x: np.sum(np.exp(-np.exp(-x))), A * math.exp(-A)),
    "planck": (lambda x: np.sum(x / np.expm1(-x)), 1 / (A - 1) + 0.5 * A / (A - 1) ** 2),
    "an angle": (lambda x: np.sum(np.arctan2(np.exp(-x), 1.0)), -A / (1 + A * A)),
    "hill": (lambda x: np.sum(1 / (1 + 2 * (x * x) ** 60)), -240 * 0.5**119),
    "a zero count": (lambda x: np.sum(np.exp(x[1] * np.log(COUNTS))), math.log(2) * 2**0.5),
    "helpers": (
        lambda x: np.sum(share(x[1], growth(-x))) + share(0.0, 1.0 + growth(-1.0 * x[1])),
        -1.5 * A / (1 + 1.5 * A) ** 2,
    ),
    "memory": (through_memory, -0.5 * A / (1 + 0.5 * A) ** 2),
    "a sum": (through_a_sum, 1.0),
}
X = np.array([-800.0, 0.5])


@pytest.mark.parametrize("name", CASES)
def test_slope_is_finite_on_both_paths_and_in_both_modes(name):
    f, slope = CASES[name]
    np.testing.assert_allclose(typed_call(f, (X,), "numpy").run("grad")[1][0], [0, slope])
    for typed in (True, False):
        with paths(typed=typed):
            np.testing.assert_allclose(ad.gradient(f, backend="numpy")(X), [0, slope])
            forward = ad.value_and_pushforward(f, backend="numpy")
            assert forward(X, tangent=np.ones(2))[1] == pytest.approx(slope)


def all_of_them(x):
    return through_memory(x) + through_a_sum(x) + np.sum(share(x[1], growth(-x)))


def test_natively():
    slope = sum(CASES[name][1] for name in ("memory", "a sum", "helpers"))
    np.testing.assert_allclose(typed_call(all_of_them, (X,), "numba").run("grad")[1][0], [0, slope])


def test_second_order():
    curvature = slope_of_expit(0.5) * (1 - 2 * special.expit(0.5))
    hessian = ad.hessian(CASES["sigmoid"][0], backend="numpy")(X)
    np.testing.assert_allclose(hessian, np.diag([0, curvature]))


def test_an_exponential_that_nothing_levels_has_no_guard():
    assert "times(" not in ad.gradient(lambda x: np.sum(x * np.exp(x)), backend="numpy").source(X)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_an_unforeseen_zero_times_infinity_is_taken_again_with_guards(backend):
    f, logs = lambda x, logs: (x * logs)[0], np.array([2.0, -np.inf])
    call = typed_call(f, (np.ones(2), logs), backend)
    np.testing.assert_array_equal(call.run("grad")[1][0], [2.0, 0.0])
