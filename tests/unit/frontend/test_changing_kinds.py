"""Results that outgrow their type or their memory: complex ones, huge integers, many windows."""

import math
import tracemalloc

import numpy as np
import pytest

import adcompiler as ad


@pytest.mark.parametrize("base", [-3.0, 3.0])
def test_a_power_of_pythons_floats_may_turn_complex(base):
    def size(x, p):
        return abs(x**p) + (x**0.25).real

    step = 1e-6
    expected = (size(base + step, 0.3) - size(base - step, 0.3)) / (2 * step)
    assert ad.gradient(size, wrt=0, backend="numpy")(base, 0.3) == pytest.approx(expected, rel=1e-6)


def test_huge_factorials_that_meet_floats_stay_native():
    def series(x, n):
        total = 0.0
        for k in range(n):
            total += x**k / math.factorial(k) + math.comb(2 * n, k) * (0.01 * x) ** k
            total += x * (math.factorial(k % 5) % 7)
        return total

    step = 1e-5
    expected = (series(1.5 + step, 60) - series(1.5 - step, 60)) / (2 * step)
    value, slope = ad.value_and_gradient(series, backend="numba")(1.5, 60)
    assert value == pytest.approx(series(1.5, 60), rel=1e-13)
    assert slope == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_complex_eigenvalues_of_a_real_matrix_stay_typed(backend):
    def radius(a):
        return np.max(np.abs(np.linalg.eigvals(a)))

    a = np.array([[0.1, 2.0, 1.5], [0.5, 0.0, 0.0], [0.0, 0.4, 0.0]])
    values, vectors = np.linalg.eig(a)
    k = np.argmax(np.abs(values))
    d = ad.gradient(radius, backend=backend)
    assert d(a) == pytest.approx(np.outer(np.linalg.inv(vectors)[k], vectors[:, k]).real)
    assert "records its steps" not in d.explain(a)


def test_windows_that_are_skipped_are_never_made():
    def energy(x):
        return np.sum(np.lib.stride_tricks.sliding_window_view(x, 4000)[::2000] ** 2)

    x, d = np.linspace(0, 1, 12000), ad.gradient(energy, backend="numpy")
    assert d(x) == pytest.approx(2 * x * np.repeat([1, 2, 2, 2, 2, 1], 2000))
    tracemalloc.start()
    d(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * x.nbytes
