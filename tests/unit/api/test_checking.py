"""`check_gradient` passes right derivatives and fails wrong ones, at points that make that hard."""

import math

import numpy as np
import pytest

import adcompiler as ad

X = np.array([0.3, 0.7, 1.1])
SHARED = [0.3, 0.4]


def check(fn, *args, **options):
    ad.check_gradient(fn, *args, backend="numpy", **options)


@ad.custom_gradient
def too_steep(x):
    return x * 1.0, lambda d: 1.1 * d


def newton(p):
    y = 1.0
    while abs(y * y - p[0]) > p[1]:  # which never ends once the tolerance is negative
        y = (y + p[0] / y) / 2
    return y


HARD = {
    "a narrow peak far from zero": (lambda t: np.sin(t), 1.7e9),
    "a scale that zero does not show": (lambda t: np.exp(1e9 * t), 0.0),
    "the edge of the domain": (lambda t: math.acos(t), 0.9999),
    "a kink nearby": (lambda t: abs(t - 0.3000001), 0.3),
    "a value that changes size nearby": (lambda t: t[t > 0.29999] ** 2, X),
    "cancellation": (lambda t: 1 - np.cos(t), 1e-4),
    "singles inside": (lambda t: float(np.sum(np.sin(t.astype(np.float32)))), X),
    "a tiny entry": (lambda t: np.exp(t), 1e-15),
    "a large offset": (lambda t: 1e12 + t, 0.5),
    "many entries of all sizes": (lambda t: np.sum(np.log(t)), np.geomspace(1e-6, 1e2, 201)),
    "a NaN beside numbers": (lambda t: np.where([1, 0, 1], t * t, np.nan), X),
    "an infinite entry": (lambda t: np.minimum(t[0] ** 2, t[1]), np.array([1.0, np.inf])),
    "a list that is returned twice": (lambda t: [[t * t]] * 2, X),
    "random draws": (lambda t: np.sum(t * np.random.normal(size=3)), X),
}


@pytest.mark.parametrize("name", HARD)
def test_it_tells_right_from_wrong(name):
    fn, x = HARD[name]
    check(fn, x)
    with pytest.raises(AssertionError, match="finite differences give"):
        check(lambda t: fn(too_steep(t)), x)


@pytest.mark.parametrize(
    "fn, x",
    [
        (lambda t: np.sum((np.exp(t) - np.exp(X)) ** 2), X),
        (lambda t: t**5, 0.0),
        (lambda t: np.sum(t - t.mean()), X),
        (lambda t: np.maximum(t, 0), -1e-9),
        (lambda t: 0 if t < 1 else t, 0.5),
    ],
)
def test_it_tells_a_zero_from_a_small_slope(fn, x):
    extra = ad.custom_gradient(lambda t: (0.0, lambda d: 1e-3 * d + 0 * t))
    check(fn, x)
    with pytest.raises(AssertionError, match="finite differences give"):
        check(lambda t: fn(t) + extra(t), x)


def test_steps_do_not_cross_zero():
    check(newton, [2.0, 1e-12])
    with pytest.raises(AssertionError, match=r"argument 0\[0\]"):
        check(lambda p: too_steep(newton(p)), [2.0, 1e-12])


def test_large_entries_of_the_value_hide_no_small_ones():
    with pytest.raises(AssertionError):
        check(lambda t: np.array([1e9 * t, too_steep(t)]), 0.5)


def test_rule_that_ignores_its_adjoint():
    with pytest.raises(AssertionError):
        check(ad.custom_gradient(lambda t: (np.sin(t), lambda d: np.cos(t))), 0.3)


def test_arguments_that_are_one_list():
    check(lambda a, b: a[0] * a[1] * b[1], SHARED, SHARED, wrt=(0, 1))
    with pytest.raises(AssertionError, match=r"argument 1\[1\]"):
        check(lambda a, b: a[0] * too_steep(b[1]), SHARED, SHARED, wrt=(0, 1))


@pytest.mark.parametrize("has_pullback", [False, True])
def test_forward_rules_are_checked(has_pullback):
    def square(x):
        return x * x

    if has_pullback:
        ad.pullback_of(square)(lambda d, y, x: 2 * x * d)
    ad.pushforward_of(square)(lambda tangents, y, x: 2 * x * tangents[0])
    check(square, X)
    ad.pushforward_of(square)(lambda tangents, y, x: 3 * x * tangents[0])
    with pytest.raises(AssertionError, match="forward mode" if has_pullback else "argument 0"):
        check(square, X)


def test_what_is_unsuitable_is_refused():
    with pytest.raises(ad.ArgumentError, match="no numbers"):
        check(lambda t: None, X)
    with pytest.raises(ad.ArgumentError, match="rtol"):
        check(np.sin, X, rtol="tight")
