"""A Numba function means what its compiled form does. That form is the oracle."""

import contextlib
import math
import random
import sys
import types
from unittest import mock

import numba
import numpy as np
import pytest
from numba import njit
from numba.extending import overload, register_jitable
from numba.np import arraymath
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.dynamic.semantics.jitted import Recorded

X = np.array([0.7, -1.3, 0.4, 1.9])
BYTES = np.array([200, 180, 90, 250], np.uint8)
PATHS = pytest.mark.parametrize("path", ["typed", "dynamic"])


@contextlib.contextmanager
def only_on(path):
    if path == "dynamic":
        with paths(typed=False):
            yield
    elif path == "either":
        yield
    else:
        with mock.patch.object(Recorded, "run", side_effect=AssertionError("it is not typed")):
            yield


def derivative(fn, path, *args):
    with only_on(path):
        return ad.value_and_gradient(fn, backend="numba" if path == "native" else "numpy")(*args)


def check(fn, path, x, *rest, rtol=1e-6):
    """Against central differences of the compiled function."""
    value, gradient = derivative(fn, path, x, *rest)
    assert_allclose(value, fn(np.copy(x)[()], *rest), rtol=1e-12)
    steps = 1e-6 * np.eye(np.size(x)).reshape(-1, *np.shape(x))
    slopes = [(fn(x + step, *rest) - fn(x - step, *rest)) / 2e-6 for step in steps]
    assert_allclose(np.ravel(gradient), slopes, rtol=rtol, atol=1e-7 * max(1, abs(value)))


@njit
def widens(x, pixels):
    total, previous = 0.0, 0
    for i in range(len(x) - 1):
        total += x[i] * (pixels[i] + pixels[i + 1]) + x[i] * (pixels[i] * pixels[i])
        total += x[i] * ((x[i] > 0) + (x[i + 1] < 1) + ~(x[i] > 1))
        total += x[i] * (previous - pixels[i])  # signed, since `previous` was once an int64
        previous = pixels[i]
    return total + x[0] * sum(pixels)


@njit
def fuses(x, pixels):
    entry_by_entry = (pixels + pixels) * x + ((x > 0) + (x > 0.5)) * x
    stored = pixels & pixels[::-1]
    return (entry_by_entry + (stored + 100) * x).sum()


@njit
def keeps_float32(x, data):
    narrow = data[0] * data[1]
    return x[0] * (narrow + data[2] * 0.1 + math.exp(data[0] * 0 + 0.3)) + x[1] * (data[0] > 0.1)


@njit
def wraps(x, n):
    state, total = 12345, 0.0
    for value in x:
        state = state * 6364136223846793005 + 1442695040888963407
        total += value * ((state >> 33) % 1000) + value * (n**-1 + n ** (n - 4) + 2**-1)
    return total


@njit
def overlaps(x):
    a = x.copy()
    a[1:] += a[:-1]
    a[:] *= a[::-1]
    np.add(a[:-1], x[1:], a[1:])
    return a[1] + 2 * a[2] + 3 * a[3]


@njit(error_model="numpy")
def never_raises(x, zero):
    tail = 1.0 / (1.0 + math.exp(1000.0 + zero)) + math.exp(-1.0 / zero) + math.exp(math.log(zero))
    return x[0] * (1.0 + tail + math.isnan((zero - 8.0) ** (1 / 3)) + 7 // int(zero))


@njit(["int64(float64)", "int64(float32)"])
def cell(position):
    return position / 0.25


@njit("float64(float64, int64)", locals={"whole": numba.int64})
def fraction(a, n):
    whole = 10.0 * a
    whole += 0.9
    return (10.0 * a - whole) * n


def casts(x):
    return (x[0] - 0.25 * cell(x[0])) ** 2 + fraction(x[3] + 0.03, 2.9)


@njit
def narrow_result(pixels, x):
    return pixels[0], x[0] > 0


def boxes(x, pixels):
    first, positive = narrow_result(pixels, x)
    return x[0] * (first + first + positive + positive)


@register_jitable
def doubled(a):
    return a + a


def gain(a):
    return 1.0


@overload(gain)
def _gain(a):
    return (lambda a: 3.0 * a) if isinstance(a, numba.types.Float) else (lambda a: 5.0)


@njit
def overloads(x, pixels):
    def inner(k):
        return pixels[k] + pixels[k]

    return x[0] * (doubled(pixels[0]) + inner(1) + gain(2)) + gain(x[1]) + numba.int32(x[3]) * x[2]


@numba.vectorize(["int64(int64, int64)", "float64(float64, float64)"])
def ramp(a, b):
    return a * b * ((a > 0) + (b > 0)) + 0.5


@numba.guvectorize(["(float64[:], float64, float64[:], float64[:])"], "(n),()->(n),()")
def running(row, decay, out, last):
    total = 0.0
    for i in range(len(row)):
        total = decay * total + row[i]
        out[i] = total
    last[0] = total


def ufuncs(x, pixels):
    rows, last = running(x.reshape(2, 2), x[0])
    return (
        np.sum(ramp(x, 2.0) * ramp(pixels, pixels)) + np.sum(rows**2) + last[1] + ramp(x[0], x[2])
    )


@njit
def recurses(x, depth):
    if depth <= 0:
        return x[0] * ((x[0] > 0) + (x[1] < 0))
    return math.sin(recurses(x, depth - 1)) * x[3]


@njit
def half_or_two(v):
    if v > 5:
        return 0.5
    return 2


@njit
def two_then(v):
    yield 2
    yield v


@njit
def unifies(x, pixels):
    product, flag, pair, items = 1, x[0] > 0, (pixels[2], pixels[0]), [0]
    if x[0] > 5:
        product, flag, pair = 0.5, 2, (0, 0)
    for k in range(1, 26):
        product *= k
    for pixel in pixels:
        items.append(pixel)
    total = x[0] * product / 1e25 + x[1] * ~flag + x[2] * half_or_two(x[0]) ** -1
    for value in two_then(x[0]):
        total += x[3] * value**-1
    return total + x[0] * (pair[0] - pair[1]) + x[1] * (items[3] - items[1])


@njit
def asks_classes(x, pixels):
    counts = pixels.astype(np.int64)
    total = x[0] * isinstance(counts[0], int) + x[1] * isinstance(len(x), np.int64)
    total += x[2] * isinstance(x[0] > 0, (bool, float)) + x[3] * isinstance(pixels[0], int)
    for k in range(len(x) / 2):
        total += x[k] ** 2
    return total


@numba.vectorize(["float64(float64, float64)"])
def mix(a, b):
    return 0.5 * a + b * b


@numba.guvectorize(["(float64[:], float64[:])"], "(n)->(n)")
def smooth(row, out):
    for i in range(len(row)):
        out[i] = row[i] + row[max(i - 1, 0)]


@njit
def mixes_in_place(a):
    mix(a[:-1], a[1:], a[1:])


def ufuncs_overlap(x):
    a = x.copy()
    smooth(a, a)
    smooth(a[:-1], a[1:])
    mix(a[:-1], a[1:], a[1:])
    mixes_in_place(a)
    return a[3]


CASES = [
    (widens, BYTES),
    (fuses, BYTES),
    (keeps_float32, np.array([0.1, 0.7, 1.3], np.float32)),
    (wraps, 3),
    (overlaps,),
    (never_raises, 0.0),
    (casts,),
    (boxes, BYTES),
    (overloads, BYTES),
    (ufuncs, BYTES),
    (recurses, 5),
    (unifies, BYTES),
    (asks_classes, BYTES),
    (ufuncs_overlap,),
]


@PATHS
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_value_and_gradient_are_the_compiled_functions(case, path):
    check(case[0], path, X, *case[1:])


@pytest.mark.parametrize("case", CASES[0:1] + CASES[3:5], ids=lambda case: case[0].__name__)
def test_natively(case):
    check(case[0], "native", X, *case[1:])


@njit
def hashed(k):
    return (np.uint64(k) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) / 2.0**24


def test_what_cannot_be_typed_is_called_on_constants():
    check(lambda x: sum(x[k] ** 2 * hashed(k + 1) for k in range(len(x))), "typed", X)


@PATHS
def test_signs_are_changed_before_widening(path):
    check(njit(lambda x, pixels: x * ~pixels[0] + x * x * -pixels[1]), path, 0.5, BYTES)


def test_a_truth_value_that_shares_a_variable_with_bytes_is_unsigned():
    @njit
    def f(x, pixels):
        total, previous = 0.0, x > 0
        for pixel in pixels:
            total += x * (previous - pixel) / 1e19
            previous = pixel
        return total

    check(f, "either", 0.5, BYTES)


@pytest.mark.parametrize("path", ["either", "dynamic"])
def test_the_index_of_a_prange_is_unsigned(path):
    @njit(parallel=True)
    def f(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] * (-i / 1e19 + (i - 2))
            for j in range(i):
                total += x[j] * (j - i) / 1e19
        return total

    check(f, path, X)


def test_an_unsigned_index_that_wraps_back_stays_typed():
    @njit(parallel=True)
    def f(x):
        total = 0.0
        for i in numba.prange(len(x)):
            for j in range(i):
                total += x[j - i + 3] * x[i - j] * (i - j) * abs(i - j) * (-i + len(x))
        return total

    check(f, "typed", X)


def test_unsigned_differences_wrap():
    @njit
    def f(x, pixels):
        return x * (pixels[1] - pixels[0]) / 1e19

    check(f, "either", 0.5, BYTES)


@pytest.mark.parametrize("path", ["either", "dynamic"])
def test_dividing_by_zero_raises(path):
    with pytest.raises(ZeroDivisionError):
        derivative(njit(lambda x: x[0] / x[1]), path, np.array([1.0, 0.0]))


@PATHS
def test_globals_are_live_until_numba_compiles(path, monkeypatch):
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "GAIN", 2.0, raising=False)
    table = np.array([1.0, 5.0])
    f = njit(lambda x: GAIN * table[0] * x)  # noqa: F821
    with only_on(path):
        gradient = ad.gradient(f, backend="numpy")

    def d(x):
        with only_on(path):
            return gradient(x)

    assert d(1.0) == 2.0
    module.GAIN = 3.0
    assert d(1.0) == 3.0 == f(1.0) == d(1.0)
    module.GAIN, table[0] = 4.0, 10.0
    assert d(1.0) == 3.0 == f(1.0)
    assert d(np.float32(1.0)) == 40.0  # which Numba has yet to compile
    f.recompile()
    assert d(1.0) == 40.0 == f(1.0)


@pytest.mark.parametrize("holder", ["array", "order", "module"])
def test_a_frozen_value_that_is_lost_is_refused(holder):
    table, settings = np.array([1.0, 5.0]), types.ModuleType("settings")
    settings.gain = 2.0
    f = njit(lambda x: settings.gain * table[0] * x + table[1])
    f(1.0)
    if holder == "array":
        table[0] = 4.0
    elif holder == "order":
        table[:] = 5.0, 1.0
    else:
        settings.gain = 3.0
    with pytest.raises(ad.UnsupportedError, match=r"(?s)test_jitted.py:\d+.*has changed since"):
        ad.gradient(f, backend="numpy")(1.0)


def test_a_caller_keeps_the_callee_that_it_was_compiled_with():
    helper = njit(lambda x: 2.0 * x)
    f = njit(lambda x: helper(x))
    f(1.0)
    helper = njit(lambda x: 3.0 * x)
    assert derivative(f, "typed", 1.0) == derivative(f, "dynamic", 1.0) == (2.0, 2.0)


def test_a_varied_global_is_refused():
    def objective(x):
        SCRATCH[:] = x
        return from_scratch(2.0)

    with pytest.raises(ad.UnsupportedError, match="`SCRATCH` is varied"):
        ad.gradient(objective, backend="numpy")(X)


SCRATCH = np.zeros(4)


@njit
def from_scratch(scale):
    return scale * SCRATCH[0]


@njit
def reseed(seed):
    np.random.seed(seed)
    random.seed(seed)


@njit
def noisy(x):
    return np.random.normal(x[0], x[3]) * random.random() + x[1] * np.random.rand(2)[1]


@pytest.mark.parametrize("path", ["typed", "native", "dynamic"])
def test_draws_come_from_numbas_generator(path):
    def objective(x):
        reseed(5)
        return noisy(x)

    before = np.random.get_state()[1].copy(), random.getstate()
    check(objective, path, X)
    assert np.array_equal(np.random.get_state()[1], before[0]) and random.getstate() == before[1]


def test_draws_are_made_once_when_typed_code_gives_up():
    def objective(x):
        reseed(5)
        first = noisy(x)
        if x[0] > 0:
            first *= eval("2.0")
        return first * noisy(x)

    check(objective, "either", X)


def test_ties_are_sorted_as_numba_does():
    @njit
    def f(x, keys):
        return x[0] * (keys.argsort() * np.arange(len(keys))).sum()

    check(f, "typed", X, np.arange(12) % 3)
    check(f, "either", X, np.arange(50) % 3)


def test_so_are_items_with_equal_keys():
    @njit
    def f(x, keys):
        pairs = [(keys[i], i) for i in range(len(keys))]
        rising = sorted(pairs, key=lambda pair: pair[0])
        pairs.sort(key=lambda pair: pair[0], reverse=True)
        return x[0] * rising[1][1] + x[1] * pairs[1][1]

    for count in 12, 40:
        check(f, "either", X, np.arange(count) % 3)


def test_a_float_stored_among_integers_is_refused():
    @njit
    def f(x):
        items = [0] * 2
        items[0] = x
        return items[0] * x

    with pytest.raises(ad.UnsupportedError, match=r"items\[0\] = x"):
        ad.gradient(f, backend="numpy")(2.5)


def test_so_is_one_that_is_stored_by_unpacking():
    @njit
    def f(x):
        items = [0] * 2
        items[0], items[1] = x, x
        return items[0] * x

    with pytest.raises(ad.UnsupportedError, match=r"items\[0\], items\[1\] = x"):
        ad.gradient(f, backend="numpy")(2.5)


def test_float64_code_is_written_as_it_is_without_numba():
    def f(x, w):
        for i in range(1, len(w)):
            x[i] += np.sin(x[i - 1] * w[i]) / 2 - w[i] ** 2
        return np.sum(x * w)

    def lines(fn):
        text = ad.gradient(fn, backend="numpy").source(X, X.copy())
        return [line for line in text.splitlines() if "value = " not in line]

    assert lines(njit(f)) == lines(f)


@njit
def widens_within(x, pixels):
    def inner(flag):
        start = 0
        if flag:
            start = pixels[2]
        return start - pixels[0]

    def either(flag):
        if flag:
            return pixels[2]
        return 0

    first = 0
    if x[0] > 0:
        first = pixels[2]
    gaps = [(first - pixel) * x[2] for pixel in pixels]
    return x[0] * inner(x[0] > 0) + x[1] * (either(x[0] > 0) - pixels[0]) + gaps[0]


@PATHS
def test_inner_functions_and_comprehensions_widen_too(path):
    check(widens_within, path, X, BYTES)


def test_a_difference_that_was_once_signed_is_a_float():
    @njit
    def f(x):
        previous, total = x > 0, 0
        for pixel in BYTES:
            total -= previous - pixel
            previous = pixel
        return x * total / 1e19

    check(f, "either", 0.5)


@njit
def gap(a, b):
    return a - b


@njit(parallel=True)
def copies_an_index(x):
    total = 0.0
    for i in numba.prange(len(x)):
        row, signed = i, i + 0
        for j in range(row):
            behind = j
            behind -= row
            wrapped = (behind // row + gap(j, b=row) + 3.0 * (j - row)) / 1e19
            total += x[j] * wrapped + x[i] * (j - signed) * gap(row, j)
    return total


@pytest.mark.parametrize("path", ["either", "dynamic"])
def test_a_copy_of_the_index_is_unsigned_and_so_is_an_argument(path):
    check(copies_an_index, path, X)


@PATHS
def test_a_default_is_that_of_the_decoration(path):
    f = njit(lambda x, gain=2.0: gain * x)
    f.py_func.__defaults__ = (3.0,)
    check(f, path, 0.5)


@PATHS
def test_a_default_array_is_frozen_as_a_global_is(path):
    table = np.array([1.0, 5.0])
    f = njit(lambda x, gains=table: gains[1] * x)
    check(f, path, 0.5)
    table[1] = 6.0
    with pytest.raises(ad.UnsupportedError, match="has changed since"):
        derivative(f, "either", 0.5)


@njit
def runs_through_sets(x, keys, handed):
    order = list(set(keys)) + [key for key in {40, 8, 24, 3}]  # noqa: C416
    order += list({40, 8, 24, 3, 19}) + list({keys[0], keys[0] + 16})
    members = set(keys[:9])
    for key in keys:
        members.add(3 * key)
    for key in keys[::2]:
        members.discard(3 * key)
    others = set(keys[5:])
    order += list(members | others) + list(members & others) + list(members ^ others)
    order += list(members - others) + list(handed)
    while len(members) > 2:
        order.append(members.pop())
    handed.add(-1)
    total = 0.0
    for k in range(len(order)):
        total += x[k % 4] * order[k] * math.sin(k)
    return total


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
def test_a_set_has_the_order_of_numbas_table():
    for count in 10, 60:
        keys = np.random.default_rng(count).integers(-50, 900, count)

        def objective(x, keys=keys):
            handed = set(keys.tolist())
            return runs_through_sets(x, keys, handed) + x[0] * len(handed)

        check(objective, "either", X)


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
def test_a_set_whose_order_is_no_matter_stays_typed():
    @njit
    def f(x, labels, chosen):
        total = 0.0
        for label in set(labels):
            total = 0.5 * total + x[label] * (1 + (label in {1, 3}) + len(chosen))
        return total

    check(f, "typed", X, np.array([3, 1, 3, 0]), {1, 2})


@njit
def partitions(x, keys):
    return np.sum(np.partition(x[keys], (2, -6)) * np.arange(len(keys)))


@PATHS
def test_a_partition_has_numbas_order(path):
    """Its own search is the oracle, run as Python: compiled, that takes ten seconds."""
    keys = np.random.default_rng(0).integers(0, 4, 40)
    order = arraymath.np_argpartition_impl_inner(X[keys], np.array([2, 34]))
    expected = np.bincount(keys[order], np.arange(40))
    assert_allclose(derivative(partitions, path, X, keys)[1], expected)


@njit
def copies_and_clips(x, counts):
    a = x.copy().reshape(2, 2)
    diagonal, same, conjugate = np.diag(a), np.diff(a, 0), a.conj()
    a[0, 0] = 0.0
    diagonal[1] *= 2.0
    clipped = counts.clip(1.5, 3.5) + np.clip(counts, 1.5, None)
    return diagonal.sum() + 2 * same[0, 0] + 4 * conjugate[0, 0] + (clipped * x).sum()


@PATHS
def test_functions_that_differ_from_numpys(path):
    check(copies_and_clips, path, X, np.array([3, 1, 2, 5]))
