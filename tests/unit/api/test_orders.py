"""Forward mode, Jacobians, Hessians and nesting."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X = np.array([1.3, 0.7, 0.8])


def forward(fn):
    return lambda x: ad.value_and_pushforward(fn)(x, tangent=1.0)[1]


def fifth_power(x):
    a = np.full(2, x)
    a[1] *= a @ a / 2
    return a[1] * np.linalg.solve(np.diag(1 / a[:1]), a[:1])[0]


@pytest.mark.parametrize("modes", list(itertools.product([forward, ad.gradient], repeat=3)))
def test_third_derivative_in_every_order_of_modes(modes):
    assert modes[0](modes[1](modes[2](fifth_power)))(2.0) == pytest.approx(240.0)


@pytest.mark.parametrize("outer, inner", list(itertools.product([forward, ad.gradient], repeat=2)))
def test_no_confusion_between_levels(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(3.0) == pytest.approx(1.0)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_jacobian_of_lists(mode):
    d = ad.jacobian(lambda y, k: [y[1] * k, y[0] * y[1], 1], wrt=(0, 1), mode=mode)
    by_y, by_k = d([2, 0.5], 3.0)
    assert_allclose(by_y, [[0, 3], [0.5, 2], [0, 0]])
    assert_allclose(by_k, [0.5, 0, 0])


def test_hessian_blocks(backend):
    d = ad.hessian(lambda x, k: k**2 * np.sum(x**3), wrt=(0, 1), backend=backend)
    (xx, xk), (kx, kk) = d(X, 2.0)
    assert_allclose(xx, np.diag(24 * X))
    assert_allclose([xk, kx], [12 * X**2] * 2)
    assert kk == pytest.approx(2 * np.sum(X**3))


def test_jacobian_and_pullback_inside_a_function():
    def f(x):
        with ad.value_and_pullback(np.exp)(x)[1] as pullback:
            return np.trace(ad.jacobian(lambda v: v**3)(x)) + np.sum(pullback(x))

    assert_allclose(ad.gradient(f)(X), 6 * X + (1 + X) * np.exp(X))
