"""Kinds of code that must take the typed path, and keep Python's meaning there."""

import bisect
import collections
import itertools
import logging
import math

import numpy as np
import pytest
from scipy import interpolate, signal, sparse, special
from typed_calls import differences, typed_call

import adcompiler as ad
from adcompiler.ir.nodes import NotTyped
from adcompiler.typed.program import Declined

X = np.array([0.3, -1.2, 0.8, 2.1, -0.4, 1.5, 0.1, -0.7, 1.1, 0.6])
TABLE = np.array([(1.5, True, 3), (0.5, False, 1), (2.5, True, 3)], "f8, ?, i4")
SPLINE = interpolate.CubicSpline([-2, -1, 0, 1, 3], [1.0, 0.2, 0.5, 2.0, 1.0])
MATRIX = sparse.random(7, 10, 0.4, "csc", random_state=0)


def for_each(*functions):
    return pytest.mark.parametrize("f", functions, ids=lambda f: f.__name__)


def assert_typed_and_right(f, *args, backend="numpy"):
    value, (gradient,) = typed_call(f, args, backend).run("grad")
    assert value[0] == pytest.approx(f(*args), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(f, args), rtol=1e-6, atol=1e-7)


def pure_calls(x):
    total = 0.0
    for i in range(len(x)):
        window = signal.get_window("hann", len(x))
        window[i] += 1.0
        total += window @ x**2
    nodes, weights = np.polynomial.legendre.leggauss(3)
    total += signal.wiener(np.linspace(1, 2, len(x)) ** 2) @ x
    return total + weights @ np.sin(nodes * x[0])


def draws_in_loops(x):
    rng, other = np.random.default_rng(1), np.random.default_rng([2, 3])
    y = x * other.uniform(0.5, 1.5)
    for i in range(12):
        y = np.sin(y) + rng.normal(x[0], 0.1, y.shape) * rng.standard_normal()
        if i % 3 == 0:
            y[rng.integers(len(x))] += other.exponential(x[2]) + rng.gamma(2.0, x[3])
    return y[rng.permutation(10)] @ np.arange(10) + rng.choice(y, 3, replace=False).sum()


def draws_by_the_trip(x):
    total = 0.0
    for i in range(len(x)):
        rng = np.random.RandomState(i)
        total += x[i] ** 2 * (rng.randn(i, 2).sum() + rng.rand() + rng.poisson(3.0))
    return total


def queues(x):
    recent, stack = collections.deque(maxlen=3), []
    for value in x:
        recent.append(value)
        stack.append(sum(recent) * recent[0])
        if value < 0:
            stack.insert(1, stack.pop() ** 2)
    del stack[2]
    return np.array(stack) @ np.arange(len(stack)) + np.sum(recent)


def numbered_items(x):
    ahead, back = {0: 1.0}, {}
    for t in range(len(x)):
        ahead[t + 1] = np.sin(ahead[t]) + x[t]
    for t in range(len(x), 0, -2):
        back[t] = ahead[t] * back.get(t + 2, 1.0)
    return sum(k * back[k] for k in back) + (3 in back)


def index_tricks(x):
    rows, columns = np.mgrid[0:2, 0:1:5j]
    table = np.c_[np.r_[1, x[:3], 2:4], x[4:]]
    windows = np.lib.stride_tricks.sliding_window_view(x, 3)
    corner = np.cross(x[:3], x[3:6])[0]
    return np.sum(table**3) + (rows + columns).ravel() @ x + np.prod(windows, 1).sum() + corner


def scans(x):
    table = np.cumsum(np.abs(x))
    places = np.searchsorted(table, x + 2.013)
    return np.cumprod(x)[places].sum() + table[np.argmax(x)] * x[np.argmin(x)]


def generators(x):
    def twice():
        yield from x
        yield from itertools.accumulate(x)

    total = sum(k * v for v, k in zip(twice(), range(30), strict=False))
    return total + np.fromiter((v * v for v in x), float)[bisect.bisect(np.arange(9.0), x[3])]


def patterns(x):
    total, first = 0.0, 5.0 * isinstance(x[0] * 2, (np.number, int)) + isinstance(x[0], tuple)
    for i in range(len(x)):
        match i % 2, x[i]:
            case 0, first:
                total += first * round(x[i] * 1.001, 1)
            case _:
                total += first * x[i] * (i in {1, 7})
    return total


def objects_from_outside(x):
    total = SPLINE(x).sum() + SPLINE(x[0], 1)
    for row in TABLE[TABLE["f1"]]:
        total += row["f0"] * x[row["f2"]] ** 2
    return total


KNOTS, HEIGHTS = [-1, -0.5, 0.25, 1, 2], np.array([1.0, 0.2, 0.5, 2.0, 1.0])
CURVES = (
    interpolate.interp1d(KNOTS, HEIGHTS, bounds_error=False, fill_value=(0.5, 3.0)),
    interpolate.interp1d(KNOTS, HEIGHTS, fill_value="extrapolate"),
    interpolate.interp1d(KNOTS, HEIGHTS, "quadratic", fill_value="extrapolate"),
    interpolate.interp1d(np.multiply(KNOTS, 3), HEIGHTS, "cubic"),
)
GRID = interpolate.RegularGridInterpolator(
    (KNOTS, KNOTS[::-1]), np.outer(HEIGHTS, HEIGHTS), bounds_error=False, fill_value=None
)
LOG = logging.getLogger("model")


def tables_from_outside(x):
    total = GRID((x[0], x[2])) + np.sum(GRID(x.reshape(5, 2)) ** 2)
    for curve in CURVES:
        total += np.sum(curve(x) ** 2) * curve(x[0])
        LOG.debug(f"total {total:.3f}")
    return total


def test_a_message_is_logged_once_its_level_is_on(caplog):
    d = ad.gradient(tables_from_outside, backend="numpy")
    quiet = d(X)
    with caplog.at_level(logging.DEBUG, "model"):
        np.testing.assert_allclose(d(X), quiet)
    assert len(caplog.records) == len(CURVES)


def guarded_root(x):
    try:
        return np.sum(np.sqrt(x))
    except FloatingPointError:
        return np.sum(x**2)


def test_a_handler_for_numpys_errors_is_taken():
    with np.errstate(invalid="raise"):
        np.testing.assert_allclose(ad.gradient(guarded_root)(X), 2 * X)


@for_each(
    *(pure_calls, draws_in_loops, draws_by_the_trip, queues, numbered_items, index_tricks),
    *(scans, generators, patterns, objects_from_outside, tables_from_outside),
)
def test_typed_on_numpy(f):
    assert_typed_and_right(f, X)


def orders(x):
    pairs = sorted([(abs(round(0.9 * v)), v) for v in x], key=lambda pair: pair[0], reverse=True)
    total = sum(k * v for k, (_, v) in enumerate(pairs))
    for label in set(TABLE["f2"].tolist()):
        total = 0.5 * total + special.erf(x[label]) + special.gammaln(x[label] + 3)
    return total


def sparse_products(x):
    return np.sum(np.sin(MATRIX.T @ (MATRIX @ x)))


def growing_buffer(x):
    p = None
    for i in range(len(x)):
        p = ad.realloc(p, i + 1)
        p[i] = x[i] * (math.cos(p[i - 1]) if i else 1.0)
    total = np.sum(np.asarray(p[2:]) ** 2)
    ad.free(p)
    return total


@for_each(orders, sparse_products, growing_buffer)
def test_typed_natively(f):
    assert_typed_and_right(f, X, backend="numba")


def misused(x, fault):
    p = ad.calloc(len(x))
    p[:] = x
    view = p[1:]
    total = view[0] * p[0]
    if fault != 1:
        ad.free(p)
    if fault == 2:
        ad.free(p)
    return total + view[0] if fault == 3 else total


@pytest.mark.parametrize("fault", [1, 2, 3], ids=["leak", "double free", "use after free"])
def test_native_code_declines_a_misused_buffer(fault):
    assert_typed_and_right(misused, X, 0, backend="numba")
    with pytest.raises(Declined):
        typed_call(misused, (X, fault), "numba").run("grad")


def test_inputs_of_early_calls_are_read_each_time():
    def f(x, data, seed):
        noise = np.random.default_rng(seed).random(len(data))
        return x[0] ** 2 * (signal.medfilt(data) @ noise)

    d = ad.value_and_gradient(f, backend="numpy")
    for args in [(X, X * 2, 1), (X, X[:7] + 1, 2)]:
        assert_typed_and_right(f, *args)
        assert d(*args)[0] == pytest.approx(f(*args))


def test_seeding_leaves_the_global_generator_as_the_plain_call_does():
    def f(x):
        np.random.seed(3)
        return np.random.normal(x, 2.0) @ x

    assert_typed_and_right(f, X)
    ad.gradient(f, backend="numpy")(X)
    after = np.random.rand()
    f(X)
    assert np.random.rand() == after


def early_call_on_a_varied_value(x):
    return special.struve(0, x).sum()


def early_call_on_written_data(x):
    data = np.linspace(1, 2, len(x))
    data[:] = x
    return signal.wiener(data).sum()


def early_call_in_an_inner_derivative(x):
    return x[0] * ad.gradient(lambda y: special.modstruve(0, y) + y)(0.5)


def draws_with_a_varied_law(x):
    return np.random.default_rng(0).beta(x[0], 1.0)


def write_to_a_field(x):
    TABLE["f0"][0] = 1.5
    return x[0]


def write_under_a_window(x):
    y = x * 2
    windows = np.lib.stride_tricks.sliding_window_view(y, 3)
    y[0] = 0.0
    return windows.sum()


def pop_while_iterating(x):
    items, total = list(x), 0.0
    for item in items:
        total += item * items.pop()
    return total


@for_each(
    *(early_call_on_a_varied_value, early_call_on_written_data, early_call_in_an_inner_derivative),
    *(draws_with_a_varied_law, write_to_a_field),
    *(write_under_a_window, pop_while_iterating),
)
def test_left_to_the_dynamic_path(f):
    with pytest.raises(NotTyped):
        typed_call(f, (X,), "numpy")


def test_early_call_is_refused_on_any_varied_argument():
    with pytest.raises(NotTyped):
        typed_call(lambda a, x: a * special.modstruve(0, x), (1.0, 2.0), "numpy", wrt=1)


def test_draws_that_follow_a_changing_shape_are_declined():
    def f(x):
        rng = np.random.default_rng(0)
        for _ in range(len(x) // 2):
            x = (x + rng.random(x.shape))[1:]
        return x.sum()

    with pytest.raises(Declined):
        typed_call(f, (X,), "numpy").run("grad")
