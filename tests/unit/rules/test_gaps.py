"""NaN or infinity in data that the function then drops leaves its derivative finite and right."""

import numpy as np
import pytest
from scipy import signal
from typed_calls import differences

import adcompiler as ad
from adcompiler.driver.choosing import paths

pytestmark = pytest.mark.filterwarnings("ignore")

X, W = np.array([0.7, 1.3, 2.1, 0.4]), np.array([1.0, 2.0, 3.0, 5.0])


def mended_in_place(x, data):
    y = x * data
    np.nan_to_num(y, copy=False)
    return y.sum()


def stack(data):
    return np.stack([W, data]).reshape(2, 2, 2)


MISSING = {
    "convolve": lambda x, data: np.nansum(np.convolve(np.r_[W, data], x[:2], "valid")),
    "lfilter": lambda x, data: signal.lfilter(x[:2], [1.0, 0.3], data[::-1])[:2].sum(),
    "solve": lambda x, data: np.linalg.solve(x.reshape(2, 2), data.reshape(2, 2))[:, 0].sum(),
    "inverses": lambda x, data: np.linalg.inv(stack(data) + x.reshape(2, 2))[0].sum(),
    "nan_to_num": mended_in_place,
}
INFINITE = {
    "max": lambda x, data: np.max(x * data),
    "exp": lambda x, data: np.sum(np.exp(x * data)),
    "tanh": lambda x, data: np.sum(np.tanh(x * data)),
}


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("name", MISSING | INFINITE)
def test_also_after_calls_with_whole_data(name, typed):
    f, data = (MISSING | INFINITE)[name], W.copy()
    with paths(typed=typed):
        d = ad.gradient(f, backend="numpy")
        d(X, W), d(X, W)
        data[1] = np.nan if name in MISSING else -np.inf
        np.testing.assert_allclose(d(X, data), differences(f, (X, data)), rtol=1e-6, atol=1e-8)


def squares_until_it_overflows(x):
    p = x
    for _ in range(12):
        p = p * p + 1.0
    return x + 1 / p


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_product_that_overflows_under_a_finite_value(backend):
    assert ad.gradient(squares_until_it_overflows, backend=backend)(1.0) == 1.0
