"""One native run gives the tangents along any number of directions."""

import math

import numpy as np
import pytest

import adcompiler as ad
from adcompiler.driver import directions
from adcompiler.typed.program import Program

X = np.cos(np.arange(24.0))


@pytest.fixture
def runs(monkeypatch):
    """The requests that have run, other than for the value."""
    requests, run = [], Program.run

    def noted(program, request, *rest):
        result = run(program, request, *rest)
        requests.extend([request] * (request.mode != "value"))
        return result

    monkeypatch.setattr(Program, "run", noted)
    return requests


def trajectory(rates, gain):
    """Carried scalars and arrays, a swap, branches, a list of arrays, and a `while`."""
    state, a, b, states = np.ones(len(rates)), gain, 0.0, []
    for k in range(5):
        a, b = b + math.sin(a), a
        if state[k] > 1.01:
            b *= rates[k]
        state = state + 0.1 * np.sin(rates * state) + 0.01 * a * np.roll(state, 1)
        states.append(state)
    total, sums = 0.0, []
    while len(sums) < 3:
        total += b * state[len(sums)]
        sums.append(total)
        sums.append(2.0)
    return np.concatenate(states), np.array(sums), total, np.zeros(2)


def by_differences(fn, x, h=1e-6):
    return np.array([(fn(x + e) - fn(x - e)) / (2 * h) for e in h * np.eye(len(x))]).T


def test_a_wide_jacobian_takes_one_run(runs):
    got = ad.jacobian(trajectory, (0, 1), backend="numba")(X, 0.3)
    assert [request.stacked for request in runs] == [True]
    for k, (by_rates, by_gain) in enumerate(got):
        want = by_differences(lambda z, k=k: trajectory(z[:-1], z[-1])[k], np.append(X, 0.3))
        np.testing.assert_allclose(by_rates, want[..., :-1], atol=1e-8)
        np.testing.assert_allclose(by_gain, want[..., -1], atol=1e-8)


def chain(x):
    y, total = x[0], 0.0
    for k in range(1, len(x)):
        y = math.sin(y * x[k]) + 0.5 * y
        while abs(y) > 0.6:
            y *= 0.7
        total += y * y
    return total


def test_a_wide_hessian_takes_one_run(runs):
    got = ad.hessian(chain, backend="numba")(X)
    assert [request.stacked for request in runs] == [True]
    np.testing.assert_allclose(
        got, by_differences(ad.gradient(chain, backend="numpy"), X), atol=1e-7
    )


def spread(x):
    return np.cumsum(np.sin(np.outer(x, x)).ravel())


def test_it_is_split_where_memory_is_short(runs, monkeypatch):
    d = ad.jacobian(spread, backend="numba")
    whole = d(X)
    monkeypatch.setattr(directions, "MOST_BYTES", 60_000)
    monkeypatch.setattr(directions, "MOST_ENTRIES", 20 * X.size**2)
    np.testing.assert_array_equal(d(X), whole)
    np.testing.assert_allclose(whole, by_differences(spread, X), atol=1e-6)
    assert len(runs) > 3


def test_a_product_of_matrices_falls_back_to_copies():
    def squared(a):
        return a @ a

    a, one = X[:16].reshape(4, 4), np.eye(6)
    a = np.pad(a, 1, constant_values=0.5)
    want = np.einsum("ik,lj->ijkl", one, a) + np.einsum("ik,lj->ijkl", a, one)
    np.testing.assert_allclose(ad.jacobian(squared, backend="numba")(a), want, atol=1e-14)
