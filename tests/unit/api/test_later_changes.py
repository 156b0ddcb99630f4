"""A sweep that runs compiled code again finds the objects that Python reads as they were."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X = np.linspace(0.1, 1.0, 3000)


def sum_over(x, chosen):
    total = 0.0
    for i in range(len(x)):
        if i in chosen:
            total += x[i] * x[i]
    return total


@pytest.mark.parametrize("kind", [set, dict.fromkeys])
def test_pullback_after_a_container_has_changed(kind, stays_typed):
    chosen = kind(range(0, len(X), 2))
    _, pullback = ad.value_and_pullback(sum_over, backend="numpy")(X, chosen)
    chosen.clear()
    assert_allclose(pullback(1.0), 2 * X * (np.arange(len(X)) % 2 == 0))
    assert not chosen


def test_set_that_changes_between_runs_of_a_region():
    def rounds(x):
        globals()
        active, total = set(range(1000)), 0.0
        for k in range(4):
            for i in range(len(x)):
                if i in active:
                    total += x[i] * x[i]
            active.update(range(1000 * k))
        return total

    d = ad.gradient(rounds)
    assert_allclose(d(X), 2 * X * np.repeat([4, 1, 0], 1000))
    assert "runs natively" in d.explain(X)
