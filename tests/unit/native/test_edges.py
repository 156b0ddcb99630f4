"""Programs at the edge of what a native pass assumes. The plain call is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences, typed_call

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.linspace(0.2, 1.0, 12)


def stepped_slices(x, k):
    return np.sum(x[k::2] ** 2) + sum(np.sum(x[i : i + k : -1] ** 2) for i in range(len(x)))


def buffers_take_turns(x, k):
    old, new, total = x.copy(), x * 2, 0.0
    for _ in range(-k):
        for i in range(len(x)):
            new[i] += 0.1 * np.sin(old[i])
            total += (new[i] - old[i]) ** 2
        old, new = new, old
    return total


def beside_a_cut(x, k):
    z = x.astype(complex)
    return np.sum(np.sqrt((-1j * x) ** 2 * 3.0).imag + np.sqrt(z * k).imag + np.log(z / k).imag * x)


def over_complex_infinity(x, k):
    return np.sum((1 / (np.exp(-1000 * k * x) + 1j)).real + x)


def _layer(u, depth):
    w = np.sin(u)
    if depth > 0:
        w = w + _layer(w, depth - 1)[0]
    return w * w, w


def ignores_a_result(x, k):
    return sum(_layer(x, depth)[0].sum() for depth in range(-k))


@pytest.mark.parametrize(
    "f", [stepped_slices, buffers_take_turns, beside_a_cut, over_complex_infinity, ignores_a_result]
)
def test_value_and_gradient(f):
    (value,), (gradient,) = typed_call(f, (X, -3), "numba").run("grad")
    assert value == pytest.approx(f(X, -3))
    assert_allclose(gradient, differences(f, (X, -3)), rtol=1e-6, atol=1e-7)


def test_a_branch_guards_its_index_in_the_reverse_sweep_too():
    def f(a, t, y):
        total = 0.0
        for i in reversed(range(len(t))):
            if t[i] < 1.0:
                total += (a - y[i]) ** 2
        return np.log(total)

    slope = ad.gradient(f, backend="numba")(0.3, np.arange(5_000_000) / len(X), X)
    assert slope == pytest.approx(2 * np.sum(0.3 - X) / np.sum((0.3 - X) ** 2))


def long_steps(x, n):
    return sum(x * (t * t) for t in range(0, n, 10**9))


def late_start(x, n):
    total = 0.0
    for t in range(4_000_000_000, 4_000_000_020):
        total += x * (t * t)
    return total


def length_on_another_branch(x, n):
    for _ in range(n // 10**9):
        x = np.sum(np.ones(n) * x) if n < 1000 else x * (n * n) / 1e20
    return x


@pytest.mark.parametrize("f", [long_steps, late_start, length_on_another_branch])
def test_integers_do_not_wrap(f):
    assert ad.gradient(f)(1.0, 10**10) == pytest.approx(f(1.0, 10**10))


@pytest.mark.parametrize("x, c", [(1e15, 1e180), (1e-14, 1e-168)])
def test_a_high_negative_power_has_its_slope(x, c):
    slope = ad.gradient(lambda x, c: c * x**-12, backend="numba")(x, c)
    assert slope == pytest.approx(-12 / x, rel=1e-12, abs=0)
