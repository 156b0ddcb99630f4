import numpy as np
import pytest

import adcompiler as ad
from adcompiler.driver.choosing import paths


@pytest.fixture
def require_right():
    """Compares both modes of the recorded path with the plain call and its differences."""

    def check(f, x, *rest):
        steps = 1e-6 * np.eye(x.size)
        expected = np.array([(f(x + e, *rest) - f(x - e, *rest)) / 2e-6 for e in steps], float)
        along = np.cos(np.arange(x.size))
        with paths(typed=False):
            value, gradient = ad.value_and_gradient(f)(x, *rest)
            _, tangent = ad.value_and_pushforward(f)(x, *rest, tangent=along)
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(value, f(x.copy(), *rest), 1e-12)
        np.testing.assert_allclose(gradient, expected, 1e-6, 1e-7)
        np.testing.assert_allclose(tangent, expected @ along, 1e-6, 1e-7)

    return check
