"""Roots in native code: SciPy's own root, with the derivative of the equation."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq, newton

import adcompiler as ad


def wavy(x, frequency, level):
    return math.sin(frequency * x) + 0.3 * x - level


def root(p, low, high, xtol):
    return brentq(wavy, low, high, args=(p[0], p[1]), xtol=xtol)


def test_it_finds_the_root_that_scipy_finds_among_several():
    native, rng = ad.value_and_gradient(root, backend="numba"), np.random.default_rng(3)
    for _ in range(200):
        p = rng.uniform([1, -1], [9, 1])
        args = p, rng.uniform(-12, -7), rng.uniform(7, 12), 10 ** rng.uniform(-13, -7)
        x, gradient = native(*args)
        assert x == pytest.approx(root(*args), abs=1e-14)
        slope = p[0] * math.cos(p[0] * x) + 0.3
        expected = -x * math.cos(p[0] * x) / slope, 1 / slope
        assert gradient == pytest.approx(expected, rel=1e-4, abs=1e-6)


def cube_root(c):
    return brentq(lambda x: x**3 - c, 0.0, c)


def test_a_root_at_an_end_of_a_varied_bracket():
    assert ad.gradient(cube_root, backend="numba")(1.0) == pytest.approx(1 / 3)


def test_higher_orders_are_left_to_the_record():
    assert ad.hessian(cube_root)(8.0) == pytest.approx(-2 / 9 / 32)
    assert ad.gradient(ad.gradient(cube_root))(8.0) == pytest.approx(-2 / 9 / 32)


def test_a_bad_bracket_raises_as_in_scipy():
    with pytest.raises(ValueError, match="different signs"):
        ad.gradient(cube_root)(0.5)


def test_a_root_at_a_jump_is_refused():
    def threshold(c):
        return brentq(lambda x: x - c + (2.0 if x > c else -2.0), -5.0, 5.0)

    with pytest.raises(ad.NonDifferentiableError):
        ad.gradient(threshold)(0.3)


def test_a_function_that_prints_does_so_as_often_as_in_the_plain_call(capsys):
    def talkative(c):
        def residual(x):
            print("trying")
            return x**3 - c

        return brentq(residual, 0.0, c)

    talkative(8.0)
    plain = capsys.readouterr().out
    assert ad.gradient(talkative)(8.0) == pytest.approx(1 / 12)
    assert capsys.readouterr().out == plain


def wavy_slope(x, frequency, level):
    return frequency * math.cos(frequency * x) + 0.3


@pytest.mark.parametrize("slope", [None, wavy_slope], ids=["secants", "tangents"])
def test_newton_finds_the_root_that_scipy_finds(slope):
    def near(p, start):
        return newton(wavy, start, slope, args=(p[0], p[1]))

    native, rng = ad.value_and_gradient(near, backend="numba"), np.random.default_rng(4)
    for _ in range(50):
        p, start = rng.uniform([1, -0.3], [2, 0.3]), rng.uniform(-0.5, 0.5)
        x, gradient = native(p, start)
        assert x == pytest.approx(near(p, start), abs=1e-14)
        expected = np.array([-x * math.cos(p[0] * x), 1]) / wavy_slope(x, *p)
        assert gradient == pytest.approx(expected, rel=1e-7)
