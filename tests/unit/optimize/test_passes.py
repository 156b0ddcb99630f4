"""The IR's own tools, and properties of native code that no CHECK line can show."""

import operator

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcompiler as ad
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Var
from adcompiler.ir.operations import InvalidIR
from adcompiler.ir.printer import printed
from adcompiler.ir.types import FLOAT, INT, Array
from adcompiler.ir.verify import verify
from adcompiler.optimize.dead import drop_dead
from adcompiler.runtime.native import launch


def running_product():
    b, x = Builder(), Var(Array(FLOAT.dtype, (None,)), "x")
    b.block.params = [x]
    b.map(np.cos, x)

    def trip(i, total):
        return [b.map(operator.mul, total, b.getitem(x, [i]))]

    b.block.yields = b.loop(0, b.dim(x, 0), trip, [np.float64(1.0)])
    return b.block


def test_printer_shows_what_is_left_after_dead_code_is_dropped():
    assert printed(verify(drop_dead(running_product()))).splitlines() == [
        "block(x: float64[:]):",
        "  %0: int = dim[0] x",
        "  %1: float64 = for 0, %0, np.float64(1.0)",
        "    block(i: int, %2: float64):",
        "      %3: float64 = getitem[at] x, i",
        "      %4: float64 = map[mul] %2, %3",
        "      yield %4",
        "  yield %1",
    ]


def test_verifier_rejects_a_value_out_of_scope():
    function = running_product()
    function.yields = function.ops[-1].blocks[0].yields
    with pytest.raises(InvalidIR, match="not in scope"):
        verify(function)


def test_verifier_rejects_a_merge_of_different_types():
    function = running_product()
    function.ops[-1].blocks[0].params[1].type = INT
    with pytest.raises(InvalidIR, match="merges"):
        verify(function)


def elementary(x, angle, base, exponent, scale):
    values = np.exp(x), np.log(x), np.tanh(x), np.sin(angle), np.cos(angle), base**exponent
    return scale * scale, (*values, np.log1p(x))


EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, np.inf, -np.inf, np.nan]
EDGES += [5e-324, 1e-310, 1e308, 709.7, 710.0, -745.0, -746.0]


@pytest.mark.skipif(np.finfo(np.longdouble).eps == np.finfo(float).eps, reason="no wider float")
def test_vector_kernels_are_within_two_units_in_the_last_place():
    rng, n = np.random.default_rng(0), 50_000
    wide = np.exp(rng.uniform(-700, 700, n))
    x = np.concatenate([rng.normal(size=n), rng.uniform(-750, 750, n), wide, EDGES])
    turns = np.arange(n) * np.pi / 2
    angle = np.concatenate([rng.normal(size=n), rng.uniform(-1e6, 1e6, n), turns, [-0.0, np.nan]])
    base = np.concatenate([rng.uniform(0.5, 2, n), wide, x[:n], np.repeat(EDGES, len(EDGES))])
    whole = np.rint(20 * rng.normal(size=n))
    exponent = np.concatenate([rng.uniform(-2e3, 2e3, n), x[:n], whole, EDGES * len(EDGES)])
    d = ad.gradient(elementary, wrt="scale", has_aux=True, backend="numba")
    args = x, angle, base, exponent
    assert all(f"{name}(" in d.source(*args, 1.0) for name in ("near_sin", "near_cos", "= power"))
    with np.errstate(all="ignore"):
        exact = elementary(*(a.astype(np.longdouble) for a in args), 1.0)[1]
        for got, want in zip(d(*args, 1.0)[1], exact, strict=True):
            rounded = want.astype(float)
            finite = np.isfinite(rounded)
            assert_array_equal(got[~finite], rounded[~finite])
            assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
            assert np.max((np.abs(got - want) / np.spacing(np.abs(rounded)))[finite]) <= 2


def sum_of_sines(x):
    return np.sum(np.sin(x))


def test_huge_angle_takes_the_cautious_variant():
    x = np.array([0.1, 0.2, 0.3, 0.4, 1e22])
    assert_allclose(ad.gradient(sum_of_sines, backend="numba")(x), np.cos(x), rtol=1e-15)


@numba.njit(parallel=True)
def crowding(points, near):
    total = 0.0
    for i in numba.prange(len(points)):
        for j in range(i):
            closeness = np.exp(-((points[i] - points[j]) ** 2))
            near[i] += closeness
            total += closeness
    return total


def crowded(points, count=crowding):
    near = np.zeros(len(points))
    return np.sqrt(count(points, near)) + np.sum(near**2)


def test_prange_gives_the_same_bits_on_any_number_of_threads(monkeypatch):
    points, along = np.random.default_rng(0).normal(size=(2, 150))
    d, results = ad.gradient(crowded, backend="numba"), []
    assert d.source(points).count("in in_threads(") == 2
    for threads in (1, 2, 5):
        monkeypatch.setattr(launch, "THREADS", threads)
        results.append(d(points))
    assert_array_equal(results[1:], [results[0]] * 2)
    ahead, behind = (crowded(points + h * along, crowding.py_func) for h in (1e-6, -1e-6))
    assert results[0] @ along == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@numba.njit(parallel=True)
def adds_rows(table):
    sums, first = np.zeros(table.shape[1]), np.ones(2)
    for i in numba.prange(len(table)):
        sums += np.sin(table[i])
        first += table[i, :2]
    return np.sum(sums**2) + first[0] * first[1]


@numba.njit(parallel=True)
def multiplies_rows(table):
    products = np.ones(table.shape[1])
    for i in numba.prange(len(table)):
        products *= 1.0 + 1e-3 * table[i]
    return np.sum(products**2)


@pytest.mark.parametrize(("f", "loops"), [(adds_rows, 2), (multiplies_rows, 0)])
def test_prange_may_reduce_into_a_whole_array(f, loops):
    table, along = np.random.default_rng(0).normal(size=(2, 20_000, 6))
    d = ad.value_and_gradient(f, backend="numba")
    value, gradient = d(table)
    ahead, behind = (f.py_func(table + h * along) for h in (1e-5, -1e-5))
    assert value == pytest.approx((ahead + behind) / 2, rel=1e-8)
    assert np.vdot(gradient, along) == pytest.approx((ahead - behind) / 2e-5, rel=1e-6)
    assert d.source(table).count("in in_threads(") == loops


def complete_rows(w, data):
    return np.sum((data @ w)[1:])


@pytest.mark.parametrize("width", [1, 12], ids=["loops", "blas"])
def test_row_that_is_not_used_cannot_poison_a_product(backend, width):
    data = np.arange(144.0).reshape(12, 12)
    data[0, :2] = np.nan, np.inf
    got = ad.gradient(complete_rows, backend=backend)(np.ones((12, width)), data)
    assert_allclose(got, np.repeat(data[1:].sum(axis=0)[:, None], width, axis=1))


def linear_algebra(a, b):
    sign, size = np.linalg.slogdet(a)
    x = np.linalg.solve(a, b)
    a[1] = b[:, 0]
    return np.sum(np.sin(x)) + sign * size + np.linalg.det(a) + np.sum(np.linalg.inv(a)[0])


def test_solves_and_determinants_to_second_order():
    rng = np.random.default_rng(0)
    a, b, along = rng.normal(size=(5, 5)), rng.normal(size=(5, 2)), rng.normal(size=(5, 5))
    d = ad.value_and_gradient(linear_algebra, backend="numba")
    ahead, behind = (linear_algebra(a + h * along, b) for h in (1e-6, -1e-6))
    assert np.sum(d(a, b)[1] * along) == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)
    curvature = (d(a + 1e-6 * along, b)[1] - d(a - 1e-6 * along, b)[1]) / 2e-6
    product = ad.hvp(linear_algebra, backend="numba")(a, b, tangent=along)
    assert_allclose(product, curvature, rtol=1e-5, atol=1e-6 * np.abs(curvature).max())


def chained(x, gain):
    y = np.sin(x) * gain
    for i in range(1, len(y)):
        y[i] *= y[i - 1] + gain
    return y


@pytest.mark.parametrize(("mode", "module"), [("forward", "columns"), ("reverse", "rows")])
def test_jacobian_is_one_native_run(mode, module):
    x, d = np.linspace(0.2, 1.0, 6), ad.jacobian(chained, (0, 1), mode=mode, backend="numba")
    by_x, by_gain = d(x, 0.7)
    steps = 1e-6 * np.eye(6)
    assert_allclose(
        by_x.T, [(chained(x + h, 0.7) - chained(x - h, 0.7)) / 2e-6 for h in steps], atol=1e-8
    )
    assert_allclose(by_gain, (chained(x, 0.7 + 1e-6) - chained(x, 0.7 - 1e-6)) / 2e-6, atol=1e-8)
    assert f"def chained_{module}(" in d.source(x, 0.7)


def two_tables(p, t, n):
    steps, table = np.zeros(len(t) - 1), np.zeros((n, len(t)))
    for i in range(len(steps)):
        steps[i] += np.sin(p[0] * t[i]) * p[-1] + steps[i - 1]
        table[i % n, i] = steps[i] * p[1]
    return steps, table, table * p[2], np.outer(t, p) @ p, t * 2.0, p[0] * p[1]


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1]], ids=["several", "one"])
def test_columns_are_written_side_by_side(part):
    def f(p, t, n):
        return two_tables(p, t, n)[part]

    d = ad.jacobian(f, backend="numba")
    for size, length in [(5, 7), (5, 9), (6, 7), (5, 7)]:
        p, t = np.linspace(0.5, 1.5, size), np.linspace(0.0, 1.0, length)
        ahead, behind = ([f(p + h, t, 3) for h in step * np.eye(size)] for step in (1e-6, -1e-6))
        for k, block in enumerate(d(p, t, 3)):
            slopes = [(a[k] - b[k]) / 2e-6 for a, b in zip(ahead, behind, strict=True)]
            assert_allclose(block, np.stack(slopes, axis=-1), atol=1e-7)


def log_determinant(a):
    return np.sum(np.log(np.diag(np.linalg.cholesky(a))))


def test_cholesky_records_a_square_and_not_a_cube():
    root = np.random.default_rng(0).normal(size=(120, 120))
    a = root @ root.T + np.eye(120)
    d = ad.gradient(log_determinant, backend="numba", memory_limit=12 * a.nbytes)
    assert "segment" not in d.source(a)
    inverse = np.linalg.inv(a)
    assert_allclose(d(a), np.tril(inverse) - 0.5 * np.diag(np.diag(inverse)), atol=1e-12)
