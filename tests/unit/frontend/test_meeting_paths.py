"""Lists and numbers that stand for something else on each path stay what Python makes of them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

import adcompiler as ad

X = np.array([0.3, -0.7, 1.1, 0.6, 0.9, 1.4, -0.45, 0.8, 0.25])
SAMPLES = np.array([-32768, 5, 7], np.int16)


def agrees(f, backend="numpy"):
    value, gradient = ad.value_and_gradient(f, backend=backend)(X)
    assert_allclose([value, *gradient], [f(X), *differences(f, [X])], rtol=1e-6, atol=1e-6)


def partition(x):
    low, high = [], [x[0]]
    for v in x:
        (low if v < 0 else high).append(v)
    return 2 * sum(low) + sum(high) ** 2


def store_in_one_of_two(x):
    a, b = [x[0]], [x[1], x[2], x[3]][1:]
    (a if x[0] < 0 else b)[0] = x[4]
    return sum(a) * sum(b)


def repeated_rows(x):
    rows = [[x[0]], [x[1], x[2]]] * len(x)
    rows[0][0] = x[5]
    return rows[2][0]


def shared_in_a_later_trip(x):
    a = b = None
    for v in x:
        if a is None:
            a, b = [v], [v * 2]
        else:
            b = a
    a[0] = x[5]
    return b[0]


def product_of_views(x):
    d, total = {"a": x[0], "b": x[1]}, 0.0
    for u, v in itertools.product(d.values(), d.values()):
        d["b"] = d["b"] * 2
        total += u * v
    return total


def least_sample(x):
    a = x[:3] * 1e4
    a -= SAMPLES
    a[1] -= SAMPLES[0]
    return a @ a * 1e-8


def index_that_changes(x):
    a, index = x * 1.0, [0, 1]

    def move():
        index[0] = 4
        return x[2]

    a[index] += move()
    return a @ a


def folded_truths(x):
    never, one = (x[0] > 0) * np.False_, np.where(True, True, len(x))
    return ~never * x[0] + (one + one) * x[1]


def wraps_on_purpose(x):
    digest = 0
    for i in range(len(x)):
        digest = digest * 31 + SAMPLES[i % 2 + 1]
    return x[digest % 9]


def distinct_places(x):
    a = np.zeros(6)
    a[np.arange(6).reshape(2, 3).T] = x[:6].reshape(3, 2)
    return a**2 @ np.arange(6)


@pytest.mark.usefixtures("stays_typed")
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "f",
    [
        *(partition, store_in_one_of_two, repeated_rows, shared_in_a_later_trip, product_of_views),
        *(least_sample, index_that_changes, folded_truths, wraps_on_purpose, distinct_places),
    ],
)
def test_compiled_code_agrees(f):
    agrees(f)


def test_native_code_changes_the_list_that_was_chosen():
    agrees(partition, "numba")


def cut_off(x, entries):
    entries[0] = 3.3 * x[2]
    return entries[0] * x[1]


def integer_through_a_loop(x):
    best = 0
    for v in x:
        if v > 5:
            best = v
    return cut_off(x, np.array([best, best]))


def integers_among_items(x):
    return sum(cut_off(x, np.full(2, s)) for s in [1, 2, 3, 4, 5, 6, 7, 8, 9.5])


def older_list_in_a_later_trip(x):
    older, a = [x[0]], None
    for v in x:
        a = [v] if a is None else older
    older[0] = x[5]
    return a[0]


def slice_from_its_own_items(x):
    a = [x[0], x[1], x[2]]
    a[:1] = (a.pop() for _ in range(1))
    return len(a) * a[0]


@pytest.mark.parametrize(
    "f",
    [
        *(integer_through_a_loop, integers_among_items),
        *(older_list_in_a_later_trip, slice_from_its_own_items),
        lambda x: cut_off(x, np.array((1, 2) if x[0] > 0 else (x[1], x[2]))),
        lambda x: cut_off(x, np.arange(2) + max(x[1], 0)),
        lambda x: x[0] if isinstance(max(x[1], 0), int) else x[2],
        lambda x: (200 if x[0] > 0 else SAMPLES[1]) * 200 * x[0] * 1e-4,
        lambda x: sum(
            v * (k is True) for k, v in ({1: x[0]} if x[0] < 0 else {True: x[1]}).items()
        ),
    ],
)
def test_what_compiled_code_cannot_hold_is_recorded(f):
    agrees(f)


PLACES = np.array([[0, 1, 2], [1, 2, 0]])


@pytest.mark.parametrize("index", [PLACES.T, PLACES.T.copy(), PLACES.T[::-1]])
@pytest.mark.parametrize(
    "laid_out",
    [
        lambda x: x[:6].reshape(2, 3).T,
        lambda x: x[:6].reshape(3, 2),
        lambda x: x[:2],
        lambda x: x[:3, None],
        lambda x: np.broadcast_to(x[:2], (3, 2)),
    ],
)
def test_the_store_that_stays_is_numpys(index, laid_out):
    def f(x):
        a = np.zeros(3)
        a[index] = laid_out(x)
        return a**2 @ np.array([1.0, 2.0, 3.0])

    agrees(f)
    _, tangent = ad.value_and_pushforward(f, backend="numpy")(X, tangent=X)
    assert_allclose(tangent, 2 * f(X))
