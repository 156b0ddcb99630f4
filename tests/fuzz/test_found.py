"""Faults that fuzzing has found, each cut down to its cause."""

import numpy as np
import pytest

import adcompiler as ad


def writes_through_ravel(A):
    A.ravel()[0] = 5.0  # a temporary copy, unless A is contiguous
    return np.sum(A * A)


@pytest.mark.parametrize("part", [np.s_[:, :2], np.s_[::-1], np.s_[::2]])
@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_a_private_copy_is_no_more_contiguous_than_its_argument(part, backend):
    A = np.arange(1.0, 13.0).reshape(3, 4)[part]
    value, gradient = ad.value_and_gradient(writes_through_ravel, backend=backend)(A)
    assert value == np.sum(A * A)
    np.testing.assert_array_equal(gradient, 2 * A)


def writes_after_solve(A, y):
    B = A.T @ A + np.eye(len(y))
    r = np.linalg.solve(B, y)
    B[1] = y
    return r @ r + np.sum(B * B)


def test_second_order_through_a_solve_whose_matrix_is_then_written():
    (A, v), y, step = np.random.default_rng(0).normal(size=(2, 5, 5)), np.ones(5), 1e-5
    ahead, here, behind = (writes_after_solve(A + h * v, y) for h in (step, 0, -step))
    product = ad.hvp(writes_after_solve, backend="numba")(A, y, tangent=v)
    assert np.vdot(product, v) == pytest.approx((ahead - 2 * here + behind) / step**2, rel=1e-5)


def scales_an_index(y):
    total = 0.0
    for i in range(len(y)):
        total += y[i] * (i * 1000000 * 1000000 * 1000000 * 1000 % 7)
    return total


def test_small_factors_add_up_to_an_overflow():
    gradient = ad.gradient(scales_an_index, backend="auto")(np.ones(6))
    assert gradient.tolist() == [i * 10**21 % 7 for i in range(6)]


def replaces_a_constant_list(x, trips):
    cells = [0.0] * len(x)
    for j in range(trips):
        cells = [np.sin(cells[k - 1] + x[j]) for k in range(len(x))]
    return cells[2] * x[0]


def test_shadow_of_a_list_that_is_only_written_keeps_its_slots():
    for trips in range(3):
        ad.check_gradient(replaces_a_constant_list, np.ones(6), trips, backend="numba")


def scales_in_place(z, x, y, trips):
    for _ in range(trips):
        z[1:] *= x[1:]
    return z @ y


@pytest.mark.filterwarnings("ignore:.*even with checkpoints")
def test_an_adjoint_outlives_the_rewinding_of_the_array_that_it_equals():
    z, x, y = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
    d = ad.gradient(scales_in_place, wrt=(1, 2), backend="numpy", memory_limit=64)
    np.testing.assert_allclose(d(z, x, y, 9)[1], z * np.r_[1.0, x[1:] ** 9])


def test_columns_by_an_argument_that_has_gaps():
    x = np.arange(10.0)[::2]
    np.testing.assert_array_equal(ad.jacobian(np.square, backend="numba")(x), np.diag(2 * x))


def reads_the_last_item(x, y):
    items = [x[i] for i in range(len(x))]
    total = 0.0
    for i in range(len(y)):
        total += np.sin(items[-1] * y[i])
    items.append(x[0])
    return total


def test_a_loop_that_runs_later_finds_a_list_as_long_as_it_was():
    x, y = np.linspace(0.5, 1.5, 6), np.linspace(0.0, 1.0, 40)
    value, gradient = ad.value_and_gradient(reads_the_last_item, backend="numba")(x, y)
    assert value == pytest.approx(np.sum(np.sin(1.5 * y)))
    np.testing.assert_allclose(gradient, [0] * 5 + [y @ np.cos(1.5 * y)])


def test_rows_by_an_argument_that_is_not_read():
    d = ad.jacobian(lambda x, A: 2 * x, wrt=(0, 1), mode="reverse", backend="numba")
    by_x, by_matrix = d(np.ones(5), np.ones((5, 6)))
    np.testing.assert_array_equal(by_x, 2 * np.eye(5))
    np.testing.assert_array_equal(by_matrix, np.zeros((5, 5, 6)))


def replays_after_an_append(x, u):
    items = [x[0]]
    for i in range(1, len(x)):
        for _ in range(len(u)):
            u[1:] = np.sin(u[:-1] * items[-1])
        items.append(x[i])
    return np.sum(u)


def replays_on_an_earlier_array(x, u):
    for i in range(len(x)):
        before, u = u, np.cos(u * x[i])
        for j in range(len(u)):
            before[j] = np.sin(before[j] * before[j - 1] + u[j])
        u[0] += np.sum(before)
    return np.sum(u)


@pytest.mark.filterwarnings("ignore:.*even with checkpoints")
@pytest.mark.parametrize("f", [replays_after_an_append, replays_on_an_earlier_array])
def test_checkpoints_inside_a_loop_that_has_none(f):
    x, u = np.linspace(0.5, 1.5, 3), np.linspace(0.1, 1.0, 20)
    gradient = ad.gradient(f, backend="numpy", memory_limit=64)(x, u)
    slopes = [(f(x + h, u.copy()) - f(x - h, u.copy())) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-8)


def writes_through_a_reversal(x):
    x[::-1].ravel()[0] = 5.0  # a view, if x itself is reversed
    return np.sum(x * x)


def test_a_private_copy_of_a_reversed_argument_is_reversed():
    value, gradient = ad.value_and_gradient(writes_through_a_reversal)(np.arange(3.0)[::-1])
    assert (value, list(gradient)) == (30.0, [4.0, 2.0, 0.0])


def scales_a_factor(A):
    L = np.linalg.cholesky(A @ A.T)
    L[1] *= 2.0
    return np.sum(L)


def test_a_result_that_the_library_wrote_once_may_be_written_again():
    A = np.random.default_rng(0).uniform(-1, 1, (4, 4)) + 2 * np.eye(4)
    ad.check_gradient(scales_a_factor, A, backend="numba")


def reads_before_adding_to_itself(A, x):
    before = A[2, 1]
    A += np.minimum(x[:, None], A)
    return before


def test_an_adjoint_is_read_before_its_array_is_written():
    A, x = np.arange(6.0).reshape(3, 2), np.full(3, -9.0)
    gradient = ad.gradient(reads_before_adding_to_itself, wrt=1, backend="numpy")(A, x)
    np.testing.assert_array_equal(gradient, np.zeros(3))


def replaces_a_row_after_stacking(x):
    rows = [x * scale for scale in x]
    whole = np.array(rows)
    rows[1] = 2 * x
    return np.sum(whole * whole) + np.sum(rows[1])


def test_an_array_of_a_list_keeps_the_rows_that_it_had():
    ad.check_gradient(replaces_a_row_after_stacking, np.linspace(0.1, 0.9, 6), backend="numpy")


def _every_other(A, y, t):
    n, _ = A.shape
    pair = (t if y[n::2] > 0.17 else 0.0), y
    return 0.5, pair[1][::2]


def _recurs(x, A, t, depth):
    _, _unused = _every_other(A, A.T[:, 1], t)
    if depth > 0:
        t *= _recurs(x, A, np.mean(A), depth - 1)[0]
    return t, x


def test_a_helper_of_a_recursive_function_that_returns_a_view():
    A = np.arange(1.0, 7.0).reshape(2, 3)
    d = ad.gradient(lambda A, x, depth: _recurs(x, A, 0.3, depth)[0], backend="numpy")
    np.testing.assert_allclose(d(A, A[0].copy(), 2), np.full(A.shape, 0.6 * A.mean() / 6))


TICKETS = []


def _ticket():
    TICKETS.append("ticket")
    return 0.1 * (len(TICKETS) % 3)


def draws_a_ticket(y, x, A, s, k, idx):
    s += _ticket()
    A.T[-3][idx] = min(x[1], x[k])
    x[4] *= s
    return sum(y[idx[k]] for _ in y[::2])


@pytest.mark.filterwarnings("ignore:.*even with checkpoints")
def test_the_runs_that_confirm_a_tie_leave_no_trace_in_a_region():
    TICKETS.clear()
    d = ad.gradient(draws_a_ticket, wrt=(0, 2, 3), backend="numpy", memory_limit=64)
    d(np.ones(6), np.ones(6), np.ones((6, 3)), 0.5, 1, np.arange(6))
    assert TICKETS == ["ticket"]


def _lists_arrays_with_no_axes(A):
    sums = []
    for row in A:
        sums.append(np.asarray(row.sum()))
    return np.sum(np.array(sums) ** 2)


def test_an_array_of_a_list_of_arrays_with_no_axes():
    A = np.arange(6.0).reshape(2, 3)
    d = ad.gradient(_lists_arrays_with_no_axes, backend="numpy")
    np.testing.assert_allclose(d(A), [[6.0] * 3, [24.0] * 3])
