"""Slopes far out and at the edges of a domain, where finite differences see too little."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as sp
from scipy import stats
from scipy.spatial import distance

import adcompiler as ad
from adcompiler.driver.choosing import paths

pytestmark = pytest.mark.filterwarnings("ignore")

GAP, ORIGIN = np.array([2.0, -3.0]), np.zeros(2)
TINY = 1e-310
COUNTS, W = np.arange(3), np.array([1.0, 10.0, 100.0])

# Each is a function, a point and the gradient there.
CASES = {
    "logaddexp far out": (lambda x: np.logaddexp(x[0], x[1]), [-1e30, -1e30], [0.5, 0.5]),
    "logaddexp far apart": (lambda x: np.logaddexp(x[0], x[1]), [-900.0, 900.0], [0.0, 1.0]),
    "xlogy": (lambda p: sp.xlogy(p, p)[0], [TINY], [math.log(TINY) + 1]),
    "rel_entr": (lambda p: sp.rel_entr(p[0], p[1]), [TINY, TINY], [1.0, -1.0]),
    "laplace": (lambda x: stats.laplace.logcdf(x[0]), [-720.0], [1.0]),
    "i0e": (lambda x: sp.i0e(x[0]), [-1e16], [0.5e-24 / math.sqrt(2 * math.pi)]),
    "i1e": (lambda x: sp.i1e(x[0]), [1e16], [-0.5e-24 / math.sqrt(2 * math.pi)]),
    "k0e, k1e": (lambda x: sp.k0e(x[0]) + sp.k1e(x[0]), [1e16], [-1e-24 * math.sqrt(math.pi / 2)]),
    "ellipkm1": (lambda p: sp.ellipkm1(p[0]), [1 - 1e-12], [-math.pi / 8]),
    "a constant hyp2f1": (lambda x: x[0] + sp.hyp2f1(0.0, 2.0, 1.5, x[0]), [2.0], [1.0]),
    "a zero weight": (lambda w: distance.euclidean(GAP, ORIGIN, w), [0.0, 1.0], [4 / 6, 9 / 6]),
    "zero weights": (lambda w: distance.minkowski(GAP, ORIGIN, 1, w), [0.0, 0.0], [2.0, 3.0]),
    "a zero weight in cdist": (
        lambda w: distance.cdist([GAP], [ORIGIN], "minkowski", p=3, w=w)[0, 0],
        [0.0, 1.0],
        [8 / 27, 1.0],
    ),
    "hmean of a zero": (lambda x: stats.hmean(x), [0.0, 2.0, 3.0], [3.0, 0.0, 0.0]),
    "no rate": (lambda m: stats.poisson.pmf(COUNTS, m[0]) @ W, [0.0], [9.0]),
    "never": (lambda p: stats.binom.pmf(COUNTS, 2000, p[0]) @ W, [0.0], [18000.0]),
    "always": (lambda p: stats.binom.pmf(COUNTS, 2, p[0]) @ W, [1.0], [180.0]),
    "no failure": (lambda p: stats.nbinom.pmf(COUNTS, 2, p[0]) @ W, [1.0], [-18.0]),
    "the first try": (lambda p: stats.geom.pmf(COUNTS, p[0]) @ W, [1.0], [-90.0]),
    "by the first try": (lambda p: stats.geom.cdf(COUNTS, p[0]) @ W, [1.0], [10.0]),
    # As the shape goes to zero, the upper tail is the shape times `exp1`.
    "a small shape": (lambda a: sp.gammaincc(a[0], 1e-7), [1e-12], [sp.exp1(1e-7)]),
    # With a shape of one, it is a power.
    "a small first shape": (
        lambda a: sp.betainc(a[0], 1.0, 0.3),
        [1e-6],
        [math.log(0.3) * 0.3**1e-6],
    ),
    "a small second shape": (
        lambda b: sp.betainc(1.0, b[0], 0.7),
        [1e-6],
        [-math.log(0.3) * 0.3**1e-6],
    ),
    # As both go to zero, it is b / (a + b).
    "two small shapes": (lambda s: sp.betainc(s[0], s[1], 0.3), [1e-9, 1e-9], [-2.5e8, 2.5e8]),
}


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_gradient(name, typed):
    fn, point, gradient = CASES[name]
    with paths(typed=typed):
        value, found = ad.value_and_gradient(fn, backend="numpy")(np.array(point))
    assert_allclose(value, fn(np.array(point)))
    assert_allclose(found, gradient, rtol=1e-8)


@pytest.mark.parametrize("typed", [True, False])
def test_curvature_of_logaddexp_where_its_exponential_overflows(typed):
    x = np.array([-800.0, 0.0, 800.0])
    with paths(typed=typed):
        hessian = ad.hessian(lambda x: np.sum(np.logaddexp(0.0, x)), backend="numpy")(x)
    assert_allclose(hessian, np.diag([0.0, 0.25, 0.0]))


def entropy(p):
    p = p[p > 0]
    return -np.sum(p * np.log(p) + p * np.log2(p))


@pytest.mark.parametrize(("backend", "typed"), [("numpy", True), ("numpy", False), ("numba", True)])
def test_entropy_of_a_subnormal_probability(backend, typed):
    p = np.array([0.5, TINY, 0.0, 0.25, 0.25])
    with paths(typed=typed):
        gradient = ad.gradient(entropy, backend=backend)(p)
    assert_allclose(gradient, np.where(p > 0, -(np.log(p) + 1) * (1 + 1 / math.log(2)), 0.0))


def test_mixed_derivative_of_students_distribution_at_its_centre():
    mixed = (stats.t.pdf(0.0, 3.0001) - stats.t.pdf(0.0, 2.9999)) / 2e-4
    with paths(typed=False):
        hessian = ad.hessian(lambda x: sp.stdtr(x[0], x[1]), backend="numpy")(np.array([3.0, 0.0]))
    assert_allclose(hessian, [[0.0, mixed], [mixed, 0.0]], rtol=1e-7)
