"""Jacobians and Hessians inside a function that is itself compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences, typed_call

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4])


def rates(y, p):
    return [p[0] * y[0] * y[1], np.sin(y[0]) * p[1], y[1] ** 2 * p[2]]


def energy(y, p):
    return np.sum(np.cos(y * p[:2])) * y[0] * p[2]


SLOPES, CURVATURE, ALONG = ad.jacobian(rates), ad.hessian(energy), ad.hvp(energy)
INNER = {
    "jacobian": lambda p: np.sum(SLOPES(p[:2] ** 2, p) ** 2 * np.arange(6).reshape(3, 2)),
    "hessian": lambda p: np.sum(CURVATURE(p[:2] ** 2, p) ** 2 * np.arange(4).reshape(2, 2)),
    "hvp": lambda p: np.sum(ALONG(p[:2] ** 2, p, tangent=p[1:]) ** 2),
}


@pytest.mark.parametrize("f", INNER.values(), ids=INNER)
def test_is_spliced_in(f):
    (value,), (gradient,) = typed_call(f, (X,), "numpy").run("grad")
    assert value == pytest.approx(f(X))
    assert_allclose(gradient, differences(f, (X,)), rtol=1e-6)
