"""Holds derivatives through a solver to differences of the plain function."""

import re

import numpy as np
import pytest
from scipy import sparse

import adcompiler as ad


def weigh(y):
    """A scalar in which each entry counts differently, and not linearly."""
    if isinstance(y, tuple | list):
        return sum((1.0 + 0.3 * k) * weigh(part) for k, part in enumerate(y))
    y = np.ravel(np.asarray(y.toarray() if sparse.issparse(y) else y))
    if np.iscomplexobj(y):
        return weigh((y.real, y.imag))
    return np.sum(np.cos(1.0 + 1.7 * np.arange(len(y))) * y + 0.1 * y * y)


def slope(fn, x, v, step):
    near, far = (fn(x + k * step * v) - fn(x - k * step * v) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def agrees(model, x, rtol=1e-6, step=1e-3, second=False, backend="numpy"):
    """The value, both modes and perhaps the second order."""
    x = np.array(x, float)
    v = np.cos(2.0 + 2.3 * np.arange(x.size)).reshape(x.shape)

    def loss(x):
        return weigh(model(x))

    reverse = ad.value_and_gradient(loss, backend=backend)
    value, gradient = reverse(x)
    assert value == pytest.approx(loss(x), rel=1e-11, abs=1e-13)
    close = {"abs": rtol * np.sum(np.abs(gradient * v))}
    assert np.vdot(gradient, v) == pytest.approx(slope(loss, x, v, step), **close)
    tangent = ad.value_and_pushforward(loss, backend=backend)(x, tangent=v)[1]
    assert tangent == pytest.approx(np.vdot(gradient, v), **close)
    if second:
        bend = slope(lambda x: reverse(x)[1], x, v, step)
        product = ad.hvp(loss, backend=backend)(x, tangent=v)
        np.testing.assert_allclose(product, bend, atol=10 * rtol * np.max(np.abs(bend)))


def is_refused(model, x, why, transform=ad.gradient):
    with pytest.raises(ad.ADError, match=why) as caught:
        transform(lambda x: weigh(model(x)), backend="numpy")(np.array(x, float))
    assert re.match(r".*test_\w+\.py:\d+", str(caught.value))


def each(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)
