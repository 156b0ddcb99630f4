"""Small programs against what a pass or a short form of the text might take for granted."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences, typed_call

import adcompiler as ad
from adcompiler.runtime import budget
from adcompiler.typed.pipeline import Request, Variant

X = np.array([0.3, -0.7, 1.1, 0.6, 0.9, 1.4, -0.45, 0.8, 0.25])

pytestmark = pytest.mark.usefixtures("stays_typed")


def sums_of_rows(x):
    a = x.reshape(3, 3) * 2
    s, t, u = a[0].sum(), a[1].sum(), a[2].sum()
    return s * t * t * np.sin(u)


def copies_of_items(x):
    items = []
    for i in range(len(x) - 5):
        items.append(x * i + 1)
    a, b, c = items[0].copy(), items[1].copy(), items[2].copy()
    return (a * b * c).sum() + items[3][0]


def array_then_product(x):
    v = np.sin(x)
    v = v @ np.ones(len(x))
    return v + 1


def array_then_number(x):
    items, total = [], 0.0
    for i in range(len(x)):
        s = np.array(x[i])
        items.append(s)
        s = s + 1.0
        total += s * s
    return np.array(items).sum() + total


def part_of_an_array_with_no_axes(x):
    z = np.array(x[0] + 1j * x[1])
    r = z.real
    r = r * 2.0
    return r * abs(z)


def is_positive(v):
    if v > 0:  # noqa: SIM103
        return True
    return False


def counted_truths(x):
    return (is_positive(x[0]) + is_positive(x[2]) - is_positive(x[1])) * x[0]


def counted_in_the_next_trip(x):
    last, total = False, 0.0
    for v in x:
        now = is_positive(v)
        total += (last + now) * v
        last = now
    return total


def truths_of_numpy(x):
    k = np.int64(len(x))
    is_equal = k == k
    return (is_equal + is_equal) * x[0]


def negated_bytes(x):
    k, u = np.arange(len(x), dtype=np.uint8), x.copy()
    np.add.at(u, slice(None), -k)
    return np.sin(u).sum()


def tie_in_single_precision(x):
    levels, t, total = np.full(len(x), 0.1, np.float32), 0.1, x[0]
    for i in range(len(x)):
        total = total * t
        total = total + x[i] * 5 if levels[i] > t else total + x[i]
        t = t if i < 100 else math.sin(t)
    return total


def key_that_is_no_name(x):
    fi = x[3]
    entries = {"fi": x[1], "\N{LATIN SMALL LIGATURE FI}": x[2] * 2, "__debug__": x[0] * 2}
    return fi * math.prod(entries.values())


TEXTS = (
    *(sums_of_rows, copies_of_items, array_then_product, array_then_number),
    *(part_of_an_array_with_no_axes, counted_truths, counted_in_the_next_trip),
    *(truths_of_numpy, negated_bytes, tie_in_single_precision, key_that_is_no_name),
)


@pytest.mark.parametrize(
    ("f", "backend"), [*((f, "numpy") for f in TEXTS), (counted_in_the_next_trip, "numba")]
)
def test_the_text_means_what_the_function_does(f, backend):
    value, gradient = ad.value_and_gradient(f, backend=backend)(X)
    assert_allclose([value, *gradient], [f(X), *differences(f, [X])], rtol=1e-6, atol=1e-7)


def test_an_argument_with_no_axes_is_left_as_it_was():
    def f(x):
        x = x * 2.0
        return np.sin(x)

    assert_allclose(ad.gradient(f, backend="numpy")(x := np.array(0.7)), 2 * np.cos(1.4))
    assert x == 0.7


def test_a_truth_that_is_only_tested_is_not_converted():
    def f(x):
        return x[1] if is_positive(x[0]) else x[2]

    assert "bool(" not in ad.gradient(f, backend="numpy").source(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, c: (x / c).sum() + x[0] / c[1],
        lambda x, c: 0.1 * (x * c).sum(),
        lambda x, c: 0.1 * (x @ c),
        lambda x, c: (x[0] * c).sum(),
        lambda x, c: (np.abs(x) ** c).sum(),
    ],
)
def test_data_in_single_precision_cost_no_digits(f):
    single = np.exp(3 * X).astype(np.float32)
    exact, d = single.astype(float), ad.gradient(f, backend="numpy")
    assert_allclose(d(X, single), want := d(X, exact), rtol=1e-14)
    _, tangent = ad.value_and_pushforward(f, backend="numpy")(X, single, tangent=X)
    assert_allclose(tangent, want @ X, rtol=1e-13)


def broadcast_state(x):
    u, total = x * 1.0, 0.0
    for _ in range(3 * len(x)):
        wide = np.broadcast_to(u, (2, len(x)))
        total += (wide * wide).sum()
        u = np.sin(u) + 0.1
    return total


def diagonal_of_state(x):
    u, total = np.outer(x[:3], x[3:6]).T, 0.0
    for _ in range(3 * len(x)):
        total += (np.diag(u) ** 2).sum()
        u = np.sin(u) + 0.1
    return total


def list_that_grows_afterwards(x):
    items, s = [x[0]], x[1]
    for v in x:
        items.append(2 * v)
    for _ in range(3 * len(x)):
        s = np.sin(s) + 0.01 * s * (np.array(items) ** 2).sum()
    items.append(10 + s)
    return sum(items)


def identity_of_state(x):
    u = first = x * 1.0
    for i in range(3 * len(x)):
        u = np.sin(u) if i > 100 else u
    return u @ u * (2.0 if u is first else 1.0)


def reads_one_of_two(x):
    scratch, s = x * 2, x[1]
    table = x if x[0] > 0 else scratch
    for i in range(3 * len(x)):
        s = np.sin(s) * table[i % 9] + 1
        scratch[i % 9] = s
    return s


@pytest.mark.parametrize(
    "f",
    [
        *(broadcast_state, diagonal_of_state, list_that_grows_afterwards),
        *(identity_of_state, reads_one_of_two),
    ],
)
def test_checkpoints_change_nothing(f):
    x = X.copy()
    x.flags.writeable = False
    call = typed_call(f, (x,), "numpy")
    code = call.program.compiled(Request("grad", call.wrt), Variant(levels=1, has_budget=True))
    budget.open_account(float("inf"))
    value, gradient = code(*call.leaves)
    assert_allclose([value, *gradient], [f(X), *differences(f, [X])], rtol=1e-5, atol=1e-6)
