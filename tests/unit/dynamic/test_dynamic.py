"""Python that the corpus lacks: each function gets the right derivative in all three modes."""

import collections.abc
import contextlib
import copy
import dataclasses
import functools
import heapq
import io
import itertools
import json
import logging
import math
import operator
import queue
import statistics
import types
import typing
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_allclose

import adcompiler as ad

pytestmark = pytest.mark.usefixtures("dynamic_only")

X = np.array([0.7, -1.3, 2.1, 0.4, -0.6])
W = np.array([1.0, -2.0, 3.5, 0.25, 5.0])
TABLE = pd.DataFrame({"t": W, "y": [1.0, np.nan, 0.5, 2.0, 3.0], "n": range(5)}, index=[*"abcde"])
FUNCTIONS = []
case = FUNCTIONS.append


class Countdown:
    def __init__(self, v):
        self.v, self.left = v, 3

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        self.v = self.v * self.v
        return self.v


class Scaled(collections.abc.Mapping):
    def __init__(self, **values):
        self.__dict__["stored"] = values

    def __getitem__(self, key):
        return 2.0 * self.stored[key]

    def __getattr__(self, key):
        return self.stored[key] ** 2

    def __iter__(self):
        return iter(self.stored)

    def __len__(self):
        return len(self.stored)


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: float
    gain: dataclasses.InitVar[float] = 2.0

    def __post_init__(self, gain):
        object.__setattr__(self, "x", self.x * gain)

    def __float__(self):
        return float(self.x**2)

    def __rmul__(self, other):
        return Point(other, self.x)


@contextlib.contextmanager
def doubled(box):
    box[0] = box[0] * 2.0
    yield np.array([box[0], box[0] ** 2])
    box[0] = math.sin(box[0])


@case
def protocols(x):
    a, b, c = Countdown(x[0])
    table = Scaled(p=x[1], q=x[2])
    with doubled(box := [x[3]]) as (d, e):
        box[0] *= d + e
    point = x[4] * Point(x[0], gain=x[1])
    return a + b * c + table.p * {**table}["q"] + table.get("p") + box[0] + float(point)


@case
def standard_library(x):
    heap = [(v * v, k) for k, v in enumerate(x)]
    heapq.heapify(heap)
    sums = list(itertools.accumulate(x, operator.mul))
    first = operator.itemgetter(0, 2)(x)
    with ThreadPoolExecutor(2) as pool:
        shared_out = math.fsum(pool.map(lambda v: v * x[0], x))
    pairs = sum(a * b for a, b in itertools.pairwise(reversed(x)))
    return heapq.heappop(heap)[0] * sums[3] + math.prod(first) + shared_out + pairs


@case
def memoized_recursion(x):
    @functools.cache
    def term(n):
        return x[n] if n < 2 else 0.5 * math.sin(term(n - 1)) + 0.5 * term(n - 2)

    return term(60)


@case
def views_that_overlap(x):
    a = x * x
    windows, strided = sliding_window_view(a, 3), as_strided(a, (2, 3), (16, 8))
    a[2] *= x[0]
    return np.sum(windows**2 * W[:3]) + strided[1, 0] * np.sum(strided[[0, 0, 1]] * W[2:])


@case
def array_methods(x):
    a = np.zeros((2, 3), order="F")
    a.flat[1:] = x
    a.shape = (2, 3)
    np.add.at(a, ([0, 0, 1], [1, 1, 2]), x[:3] ** 2)
    np.put(a, [0, 4], x[3:])
    np.multiply.at(a, (1, [0, 0]), x[0])
    np.copyto(a, x[2:], where=a > 2.0)
    joined = np.r_[x[0], 0:2, a.ravel("K")] * np.c_[x, x].item(3)
    return np.sum(joined * np.arange(9.0)) * a.tolist()[1][2] + sum(v * v for v in a.flat)


@case
def complex_parts(x):
    z = np.zeros(2, complex)
    z.real, z.imag = x[:2], x[2:4]
    z *= np.conj(z[::-1]) + complex(x[4], 1.0)
    return np.sum(np.angle(z) * np.sign(z).imag + z.view(float)[1:3] ** 2) + abs(z @ z)


@case
def records_and_objects(x):
    table = np.zeros(5, [("v", float), ("n", int)])
    table["v"], table["n"] = x * x, range(5)
    table[1]["v"] *= x[0]
    cells = np.array(x, dtype=object) * x[1]
    return np.sum(table["v"] * table["n"]) * table[2]["v"] + np.sum(cells.astype(float) * W)


@case
def stacked_products(x):
    cube = np.sin(np.arange(30.0).reshape(2, 3, 5) * x)
    return np.sum((cube @ x) ** 2) + np.sum((x[:3] @ cube) ** 2) + np.sum(cube @ cube[0].T)


@case
def vectorized(x):
    return np.sum(W * np.vectorize(lambda v, k: v * v if v > 0 else k * v)(x, k=x[0]))


@case
def pandas_as_data(x):
    residual = x[0] * np.exp(-x[3] * TABLE.t) - TABLE["y"]
    frame = TABLE.assign(r=residual)
    frame["s"] = frame["r"] * x
    series = pd.Series(x * x)
    series += series.shift(1).iloc[2]
    return (frame.s**2).sum() + np.mean(residual) * series.std() + frame["r"].values[0]


@case
def output_and_unused_calls(x):
    logging.getLogger(__name__).debug("at %s", x)
    print(f"{x[0]:.3f}", x, file=io.StringIO())
    history = [json.dumps(x.tolist()), x.tobytes()]
    np.testing.assert_allclose(x, x)
    return np.sum(W * x * x) * len(history)


@case
def inner_class_and_copies(x):
    class Box:
        scale = x[0] * x[1]

        def __init__(self):
            self.__hidden = [x * self.scale]

        @property
        def value(self):
            return self.__hidden[0][2]

    (a, b), c = pair = x[:2], copy.deepcopy(Box()).value
    return a * b * c + pair[1]


class Lazy:
    def __init__(self, v):
        self.v = v

    @functools.cached_property
    def square(self):
        return self.v**2

    def __lt__(self, other):
        return self.square < getattr(other, "square", other)

    def __bool__(self):
        return bool(self.square > 0)

    def __hash__(self):
        return int(self.square > 0)

    def __str__(self):
        return f"{self.square:.3f}"


@case
def lazy_attribute_filled_by_hashing(x):
    a, b, c, d = map(Lazy, x[:4])
    table, members = {a: 1}, {b}
    table[c] = 2
    members.add(d)
    return len(table) * a.square * b.square + c.square * d.square


@case
def lazy_attribute_filled_by_hashing_many(x):
    a, b, c, d = map(Lazy, x[:4])
    members = set(iter([a])) | frozenset([b])
    members.update([c])
    return len(members) * len(dict.fromkeys([d])) * a.square * b.square + c.square * d.square


def test_lazy_attribute_filled_by_logging_is_refused():
    logger = logging.Logger("lazy")
    logger.addHandler(logging.StreamHandler(io.StringIO()))

    def f(x):
        lazy = Lazy(x[0])
        logger.warning("%s", lazy)
        return lazy.square * x[1]

    with pytest.raises(ad.NonDifferentiableError, match=r"logger\.warning"):
        ad.gradient(f)(X)


@case
def lazy_attribute_filled_by_a_chain_or_a_test(x):
    a, b, c, d = map(Lazy, x[:4])
    is_ordered = a < b < c < 100
    return is_ordered * a.square * b.square * c.square + (d and 2 * d.square) + (d or None).v


@case
def two_arrays_over_one_buffer(x):
    room = bytearray(40)
    first, second = np.frombuffer(room), np.frombuffer(room, offset=8)
    first[:] = x * x
    second[0] = 1.0
    return first @ x + second @ W[1:]


@case
def lazy_attribute_filled_by_a_test_of_many_or_a_comparison_function(x):
    a, b, c, d = map(Lazy, x[:4])
    first, _ = sorted([c, d], key=functools.cmp_to_key(lambda p, q: p.square - q.square))
    return any([a]) * len(list(filter(None, [b]))) * a.square * b.square * first.square


@case
def cache_that_is_cleared(x):
    total, now = 0.0, None

    @functools.lru_cache
    def term(n):
        return now**n

    for now in x:  # noqa: B007
        term.cache_clear()
        total += term(2) * term(2)
    return total


@case
def submitted_work(x):
    done, waiting = {}, queue.PriorityQueue()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(lambda: done.update(a=x[0] ** 3))
        futures = [pool.submit(math.sin, v) for v in x]
    for future in as_completed(futures):
        waiting.put(future.result())
    return done["a"] * waiting.get()


class Disc(typing.Generic[typing.AnyStr]):
    def __init__(self, r):
        self.r = r

    @property
    def area(self):
        return self.r**2

    @area.setter
    def area(self, value):
        self.r = value**0.5

    @area.deleter
    def area(self):
        self.r = self.r / 2

    def __getstate__(self):
        return {"r": self.r * 2}


class Ring(Disc):
    def __reduce__(self):
        return Disc, (self.r * 3,)


@case
def hooks_that_python_calls_from_c(x):
    disc = Disc[str](typing.NewType("Length", float)(1.0))
    proxy = weakref.proxy(disc)
    Disc.area.__set__(disc, x[0])
    proxy.area += Disc.area.__get__(Disc(x[1]))
    del disc.area
    table = types.MappingProxyType(Scaled(p=x[4]))
    return proxy.area * copy.copy(Ring(x[2])).r * copy.deepcopy(Disc(x[3])).r * table["p"]


@case
def entries_that_c_takes_out(x):
    table = np.zeros(5, [("m", float), ("v", float)])
    table["m"], table["v"] = x, x * x
    window = collections.deque(x[:2])
    window += x[2:4]
    keys = collections.OrderedDict.fromkeys(x)
    return sum(m * v for m, v in table) * x[0].flat[0] + sum(window) * sum(keys)


@case
def nditer_and_frompyfunc(x):
    a = np.zeros(5)
    with np.nditer([x, a], op_flags=[["readonly"], ["writeonly"]]) as pairs:
        for u, v in pairs:
            v[...] = u * u
    return a @ np.frompyfunc(lambda w: w * x[0], 1, 1)(W).astype(float)


@case
def out_by_position(x):
    a, b, c, d = np.zeros(5), np.zeros(10), x * x, x * x
    np.take(x, [0, 0, 1, 2, 4], None, a)
    np.concatenate([x, x * x], 0, b)
    np.round(W, 0, c)
    W.round(1, d)
    return (a * b[5:] + c + d) @ x


@case
def flat_iterator_that_is_resumed(x):
    a = np.zeros(5)
    entries, alias = a.flat, np.from_dlpack(a)
    a[:] = x * x
    return next(entries) * sum(itertools.islice(entries, 2)) * sum(entries) + alias @ W


@case
def pandas_fill_values_and_queries(x):
    series, least = pd.Series(x * x), 0.5  # noqa: F841
    filled = series.shift(1, fill_value=1.0).sum() * series.reindex([1, 9], fill_value=3.0).sum()
    return filled * series.get(9, 2.0) * TABLE.query("t > @least").t.sum()


@case
def averages(x):
    spreads = statistics.stdev(x) * statistics.pvariance(iter(x), mu=x[0])
    means = statistics.mean(x) * statistics.fmean(x) + statistics.harmonic_mean(x * x, range(5))
    return spreads + means * statistics.median(x) + statistics.NormalDist(x[1], x[2]).cdf(x[0])


@case
def name_of_a_varied_object_as_a_key(x):
    class Species(Disc):
        def __str__(self):
            return f"H{2}O"

    water = Species(x[0])
    return {"H2O": 18.0}[str(water)] * water.area


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_derivatives(fn):
    options = {"backend": "numpy"}
    value, gradient = ad.value_and_gradient(fn, **options)(X)
    assert value == pytest.approx(fn(X.copy()))
    ad.check_gradient(fn, X, **options)
    along = ad.value_and_pushforward(fn, **options)(X, tangent=W)[1]
    assert along == pytest.approx(gradient @ W)
    slope = ad.gradient(fn, **options)
    expected = (slope(X + 1e-6 * W) - slope(X - 1e-6 * W)) / 2e-6
    assert_allclose(ad.hvp(fn, **options)(X, tangent=W), expected, rtol=1e-4, atol=1e-4)


def test_missing_rows_do_not_poison_a_product_or_warn():
    data = np.array([[1.0, 2.0], [np.nan, np.inf]])
    with warnings.catch_warnings(action="error"):
        assert_allclose(ad.gradient(lambda w: np.sqrt((data @ w)[0]) ** 2)(W[2:4]), [1, 2])


@pytest.mark.parametrize("index", [np.s_[:, :2], np.s_[::-1], np.s_[:, 0], np.s_[:]])
def test_ravel_of_an_argument_is_a_view_only_where_it_was(index):
    def f(a):
        a.ravel()[0] = 5.0
        return np.sum(a * a)

    value, gradient = ad.value_and_gradient(f)(np.ones((3, 4))[index])
    assert value == f(given := np.ones((3, 4))[index])
    assert_allclose(gradient, 2.0 * (given == 1))


def test_traceback_leads_to_the_users_line():
    def f(x):
        return x[7]

    with pytest.raises(IndexError) as caught:
        ad.gradient(f, backend="numpy")(X)
    assert any(entry.name == "f" and "x[7]" in str(entry.statement) for entry in caught.traceback)


def test_long_sum_and_deep_recursion(module_from):
    model = module_from(f"def f(x):\n    return {' + '.join(['x * x'] * 400)}\n")
    assert ad.gradient(model.f)(0.5) == pytest.approx(400.0)

    def f(x, n):
        return x if n == 0 else x + sum(f(v, n - 1) for v in [x])

    assert ad.gradient(f)(1.0, 300) == pytest.approx(301.0)
