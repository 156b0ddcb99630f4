"""An array that SciPy has leave to overwrite holds what SciPy leaves there, or is refused."""

import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose
from scipy import linalg, signal
from typed_calls import differences, typed_call

import adcompiler as ad

X, W = np.array([0.7, -1.3, 0.4]), np.array([1.0, 2.0, 5.0])
U = np.array([[2.0, 1.0, 0.5], [0.0, 3.0, 1.0], [0.0, 0.0, 4.0]])
BANDS = np.array([[0.0, 1.0, 0.5], [4.0, 5.0, 3.0], [1.0, 0.3, 0.0]])


def read_again(x):
    b = 2 * x
    linalg.solve_triangular(U, b, overwrite_b=True)
    return b @ W


def by_position_and_through_a_view(x):
    whole = np.outer(W, x)
    linalg.solve_triangular(U, whole[1], 0, False, False, True)
    return W @ whole @ W


def constant_side(x):
    b = np.ones(3)
    linalg.solve_triangular(U + np.diag(x), b, overwrite_b=True)
    return b @ W


def same_values(x):
    b = x * x
    linalg.solve_triangular(np.diag(1.0 + x - X), b, overwrite_b=True)
    return b @ W


def result_shares_its_memory(x):
    b = x * x
    y = linalg.solve_banded((1, 1), BANDS, b, overwrite_b=True)
    b[0] = x[1]
    return y @ W


def next_trip(x):
    b, total = x * x, 0.0
    for _ in range(3):
        total += linalg.solve_triangular(U, b, overwrite_b=True)[0]
    return total


def kept_in_a_list(x):
    states = []
    for _ in range(len(x)):
        x = np.sin(x)
        states.append(x)
        x = linalg.solve_triangular(U, x, overwrite_b=True)
    return np.sum(np.array(states))


def through_a_possible_view(x):
    whole = np.outer(x, W)[:1].T
    linalg.solve_triangular(U, np.ascontiguousarray(whole), overwrite_b=True)
    return W @ whole[:, 0]


def copied_after_all(x):
    a = U + np.outer(x, x)
    return np.sum(linalg.lu_factor(a, overwrite_a=True)[0]) + W @ a @ W


def filled_afresh(x):
    bands, u = np.zeros((3, 3)), x * x
    for _ in range(2):
        bands[0, 1:], bands[1], bands[2, :-1] = x[1:], 5.0 + u, x[0]
        u = linalg.solve_banded((1, 1), bands, u, overwrite_ab=True, overwrite_b=True)
    return u @ W


def solved(x):
    b = x * x
    return linalg.solve(U + np.outer(x, x), b, overwrite_b=True) @ x + b @ W


def transformed(x):
    z = x * (1 + 2j)
    scipy.fft.fft(z, overwrite_x=True)
    return z.real @ W


def detrended(x):
    y = x**3
    return signal.detrend(y, overwrite_data=True) @ W + y @ W


@pytest.mark.parametrize(
    "fn",
    [
        read_again,
        by_position_and_through_a_view,
        constant_side,
        same_values,
        result_shares_its_memory,
        next_trip,
        kept_in_a_list,
        through_a_possible_view,
        copied_after_all,
        filled_afresh,
        solved,
        transformed,
        detrended,
    ],
)
def test_a_later_use_sees_what_scipy_has_left(fn):
    value, gradient = ad.value_and_gradient(fn, backend="numpy")(X.copy())
    assert_allclose(value, fn(X.copy()))
    assert_allclose(gradient, differences(fn, (X,)), rtol=1e-6, atol=1e-8)
    assert_allclose(
        ad.jacobian(fn, mode="forward", backend="numpy")(X.copy()), gradient, atol=1e-12
    )


def test_factors_that_are_left_in_an_argument_are_refused_only_if_read():
    def fn(x, reads):
        bands = BANDS * x[0]
        y = linalg.solve_banded((1, 1), bands, x * x, overwrite_ab=True)
        return y @ W + (bands[1, 1] if reads else 0.0)

    d = ad.gradient(fn, backend="numpy")
    assert_allclose(d(X, False), differences(fn, (X, False)), rtol=1e-6)
    with pytest.raises(ad.ADError, match=r"(?s)test_overwriting\.py:\d+.*overwrite_a"):
        d(X, True)
    with pytest.raises(ad.ADError, match="overwrite_a"):
        ad.jacobian(fn, mode="forward", backend="numpy")(X, True)


def never_again(x):
    u = x * x
    for step in range(4):
        bands, right = BANDS * (1.0 + x[0]), u + x
        if step % 2:
            u = linalg.solve_banded((1, 1), bands, right, True, True)
        else:
            u = linalg.solve_triangular(U, u, overwrite_b=True) + right
    return len(right) * (u @ W) + scipy.fft.fft(x * 1j, overwrite_x=True)[1].real


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_code_that_never_uses_it_again_is_compiled(backend):
    gradient = typed_call(never_again, (X,), backend).run("grad")[1][0]
    assert_allclose(gradient, differences(never_again, (X,)), rtol=1e-6)


def test_an_argument_that_is_passed_twice_is_overwritten_under_both_names():
    def fn(x, b, other):
        return linalg.solve_triangular(U, b, overwrite_b=True) @ x + other @ x

    same = W.copy()
    assert_allclose(ad.gradient(fn, backend="numpy")(X, same, same), 2 * np.linalg.solve(U, W))
