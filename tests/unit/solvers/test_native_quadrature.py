"""`quad` in native code: SciPy's value, and a derivative with its own error control."""

import math

import numpy as np
import pytest
from scipy.integrate import quad

import adcompiler as ad


def peak(x):
    return 1.0 / (1.0 + (40.0 * (x - 0.3)) ** 2)


def area(p):
    return quad(lambda x: math.exp(p[0] * x) + (p[1] - p[2]) * peak(x), 0.0, p[3])[0]


@pytest.mark.parametrize("height", [0.0, 2.0], ids=["unseen in the value", "seen"])
def test_the_slope_by_a_narrow_peak(height):
    p = np.array([0.7, height, 0.0, 1.2])
    value, gradient = ad.value_and_gradient(area, backend="numba")(p)
    by_height = (math.atan(40 * 0.9) + math.atan(40 * 0.3)) / 40
    grown = math.exp(0.7 * 1.2)
    by_rate = 1.2 * grown / 0.7 - (grown - 1) / 0.7**2
    assert value == pytest.approx(area(p), rel=1e-11)
    assert gradient == pytest.approx(
        [by_rate, by_height, -by_height, grown + height * peak(1.2)], 1e-9
    )


def test_a_jump_that_moves_is_not_taken_for_smooth():
    def stepped(c):
        return quad(lambda x: 1.0 if x < c else 0.0, 0.0, 1.0)[0]

    with pytest.raises(ad.NonDifferentiableError):
        ad.gradient(stepped)(0.37)


def test_a_jump_between_two_panels_is_seen():
    def stepped(c):
        return quad(lambda x: 1.0 if x < c else 0.0, 0.0, 1.0)[0]

    with pytest.raises(ad.ADError, match="jump"):
        ad.gradient(stepped, backend="numba")(0.5)


def test_an_infinite_range_and_a_second_derivative_are_left_to_the_record():
    def decay(rate, end):
        return quad(lambda x: math.exp(-rate * x), 0.0, end)[0]

    assert ad.gradient(decay)(2.0, math.inf) == pytest.approx(-0.25)
    assert ad.hessian(decay)(2.0, 30.0) == pytest.approx(0.25)
