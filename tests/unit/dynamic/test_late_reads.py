"""A sweep reads constants as they were, and what a function with a rule keeps is no constant."""

import collections
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, signal, sparse

import adcompiler as ad
from adcompiler.driver.choosing import paths

X = np.array([0.7, 1.3, 2.1])
KNOTS = np.linspace(0.0, 3.0, 6)


def scaled_spline(x):
    spline = interpolate.CubicSpline(KNOTS, np.sin(KNOTS))
    y = spline(x)
    spline.c *= 2
    z = spline(x)
    spline.c = spline.c * 3
    return y @ z


def basis_functions(x):
    c, total = np.zeros(6), 0.0
    spline = interpolate.BSpline(np.r_[0, 0, 0, 0, 1, 2, 3, 3, 3, 3.0], c, 3)
    for k in range(6):
        c[:] = np.arange(6) == k
        total += k**2 * spline(x).sum()
    return total


def refitted_spline(x):
    spline = interpolate.UnivariateSpline(KNOTS, np.sin(KNOTS), s=1)
    y = spline(x)
    spline.set_smoothing_factor(0)
    return y.sum()


def lists_of_integers(x):
    rows, taps = [[1, 2, 0], [0, 1, 0], [0, 0, 2]], collections.deque([1, 2, 3], 3)
    y = np.linalg.solve(rows, x) + signal.lfilter(taps, [1], x)
    rows[0][1] = 9
    taps.append(9)
    return y.sum()


def bound_of_a_slice(x):
    start, y = np.array(0), np.zeros(3)
    y[start:2] = x[2]
    start += 1
    return y[0]


def power(x, matrix, options):
    return matrix @ x ** options["n"]


@ad.pullback_of(power)
def _(d_y, y, x, matrix, options):
    return (matrix.T @ d_y) * options["n"] * x ** (options["n"] - 1), None, None


@ad.pushforward_of(power)
def _(tangents, y, x, matrix, options):
    return matrix @ (tangents[0] * options["n"] * x ** (options["n"] - 1))


def arguments_of_a_rule(x):
    matrix, options = sparse.csr_array(np.eye(3)), {"n": 2}
    y = power(x, matrix, options)
    matrix.data *= 2
    options["n"] = 3
    return y.sum()


@pytest.mark.parametrize(
    "f",
    [
        *(scaled_spline, basis_functions, refitted_spline),
        *(lists_of_integers, bound_of_a_slice, arguments_of_a_rule),
    ],
)
def test_constant_that_changes_after_its_use(f, require_right):
    require_right(f, X)


@pytest.fixture(params=[False, True], ids=["recorded", "typed"])
def gradient(request):
    with paths(typed=request.param):
        yield lambda f: ad.gradient(f, backend="numpy")(X)


def test_rule_finds_what_it_captures_as_it_was(gradient):
    work, total = np.zeros(3), np.zeros(3)

    def f(x):
        y = 0.0
        for k in (1.0, 2.0):

            @ad.custom_gradient
            def sine(x):
                np.cos(k * x, out=work)  # noqa: B023

                def grad(d_y):
                    total[:] += d_y
                    return d_y * k * work  # noqa: B023

                return np.sin(k * x), grad  # noqa: B023

            y += sine(x).sum()
        return y

    assert_allclose(gradient(f), np.cos(X) + 2 * np.cos(2 * X))
    assert_allclose(work, np.cos(2 * X))
    assert total.tolist() == [2, 2, 2]


@pytest.fixture
def model():
    def sine(x):
        state.slope = np.cos(x)
        return np.sin(x, out=state.out)

    state = types.SimpleNamespace(out=np.zeros(3), sine=sine)
    ad.pullback_of(sine)(lambda d_y, y, x: d_y * np.cos(x))
    return state


@pytest.mark.parametrize(
    "f",
    [
        lambda m, x: m.sine(x) @ m.sine(2 * x),
        lambda m, x: m.sine(x) @ (x * m.sine(np.ones(3))),
        lambda m, x: 0 * m.sine(x).sum() + m.out.sum(),
        lambda m, x: m.sine(x) @ m.slope,
    ],
)
def test_what_a_function_with_a_rule_keeps_is_refused_if_it_is_read(f, model, gradient):
    with pytest.raises(ad.RuleError, match=r"test_late_reads.py:\d+"):
        gradient(lambda x: f(model, x))


def test_reused_buffer_that_is_read_in_time(model, gradient):
    def f(x):
        first = model.sine(x).copy()
        model.out[:] = 0
        return first @ model.sine(2 * x)

    assert_allclose(gradient(f), np.cos(X) * np.sin(2 * X) + 2 * np.sin(X) * np.cos(2 * X))


def test_memo_of_a_function_with_a_rule(gradient):
    memo = {}

    def sine(x):
        return memo.setdefault(x.tobytes(), np.sin(x))

    ad.pullback_of(sine)(lambda d_y, y, x: d_y * np.cos(x))
    for _ in range(2):
        assert_allclose(gradient(lambda x: sine(x) @ sine(x)), np.sin(2 * X))
