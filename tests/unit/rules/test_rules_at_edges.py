"""Where finite differences cannot tell: kinks, singular points, refusals, and the docs."""

import inspect
import math
import re

import numpy as np
import pytest
import scipy.linalg
from scipy import integrate, ndimage, optimize, special, stats
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore")

REPEATED = np.diag([2.0, 2.0, 6.0])
RANK_29 = np.diag([0.0] + [1.0] * 28 + [3.0])

EXACT = {
    "ties in max": (lambda x: np.max(x), [2.0, -1.0, 2.0], [0.5, 0.0, 0.5]),
    "a tie with initial": (lambda x: np.min(x, initial=1.0), [1.0, 4.0], [0.5, 0.0]),
    "ties in nanmax": (lambda x: np.nanmax(x), [2.0, np.nan, 2.0], [0.5, 0.0, 0.5]),
    "norm at zero": (lambda x: np.linalg.norm(x) + np.linalg.norm(x, 3), [0.0, 0.0], [0.0, 0.0]),
    "std of equals": (lambda x: np.std(x), [3.0, 3.0], [0.0, 0.0]),
    "hypot at zero": (lambda x: math.hypot(x[0], x[1]), [0.0, 0.0], [0.0, 0.0]),
    "equal points": (lambda x: np.sum(cdist(x, x)), [[0.0], [2.0]], [[-2.0], [2.0]]),
    "xlogy at zero": (lambda y: special.xlogy(0.0, y[0]), [0.0], [0.0]),
    "a certain count": (lambda mu: stats.poisson.logpmf(0, mu[0]), [0.0], [-1.0]),
    "logaddexp of nothing": (lambda x: np.logaddexp(-np.inf, x[0]), [1.0], [1.0]),
    "a large singular det": (lambda a: np.linalg.det(a), RANK_29, np.diag([3.0] + [0.0] * 29)),
    "repeated eigenvalues": (lambda a: np.sum(np.linalg.eigvalsh(a) ** 2), REPEATED, 2 * REPEATED),
    "the largest quantile": (lambda q: np.quantile([1.0, 2.0, 5.0], q[0]), [1.0], [6.0]),
    "calculus of a poly1d": (
        lambda p: np.polyval(np.polyder(np.poly1d(p)), 2.0) + np.polyint(np.poly1d(p))(2.0),
        [1.0, 3.0],
        [3.0, 2.0],
    ),
    "the angle of no rotation": (
        lambda v: Rotation.from_rotvec(v).magnitude(),
        [0.0] * 3,
        [0.0] * 3,
    ),
    "the last pixel": (
        lambda at: ndimage.map_coordinates(np.array([1.0, 2.0, 5.0]), [at], order=1)[0],
        [2.0],
        [3.0],
    ),
    "repeated singular values": (lambda a: np.linalg.norm(a, "nuc"), REPEATED, np.eye(3)),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_gradient(name):
    function, x, expected = EXACT[name]
    x = np.array(x)
    gradient = ad.gradient(function, backend="numpy")(x)
    np.testing.assert_allclose(gradient, expected, atol=1e-14)
    direction = np.arange(1.0, x.size + 1).reshape(x.shape)
    _, tangent = ad.value_and_pushforward(function, backend="numpy")(x, tangent=direction)
    assert tangent == pytest.approx(np.sum(direction * expected), rel=1e-10, abs=1e-13)


def test_a_smooth_function_of_the_vectors_of_a_repeated_eigenvalue():
    def entry_of_the_square(a):
        values, vectors = np.linalg.eigh(a)
        return ((vectors * values**2) @ vectors.T)[1, 0]

    gradient = ad.gradient(entry_of_the_square, backend="numpy")(REPEATED)
    np.testing.assert_allclose(gradient, [[0, 0, 0], [4, 0, 0], [0, 0, 0]], atol=1e-7)


class Doubling:
    def __init_subclass__(cls, k):
        cls.twice = 2 * k


def _subclass(k):
    class Fixed(Doubling, k=k):
        pass

    return Fixed


def singular_ends(p):
    power = integrate.quad(lambda x: x ** p[0], 0.0, p[1])[0]
    root = integrate.quad(lambda x: 1 / np.sqrt(p[1] - x), 0.0, p[1])[0]
    logarithm = integrate.quad(lambda x: np.log(p[0] * x), 0.0, 1.0)[0]
    return (
        power
        + root
        + logarithm
        + integrate.quad(lambda x: x**0.5 * np.exp(-p[0] * x), 0, np.inf)[0]
    )


def test_quad_of_an_integrand_that_is_singular_at_an_end():
    a, b = 0.3, 1.7
    power = b ** (a + 1) / (a + 1)
    by_a = power * (np.log(b) - 1 / (a + 1)) + 1 / a - 0.75 * np.sqrt(np.pi) * a**-2.5
    gradient = ad.gradient(singular_ends, backend="numpy")(np.array([a, b]))
    np.testing.assert_allclose(gradient, [by_a, b**a + b**-0.5], rtol=1e-7)


REFUSED = {
    "a keyword of a definition": lambda x: np.sum(np.pad(x, 1, "reflect", reflect_type="odd")),
    "a keyword of a rule": lambda x: np.linalg.svd(np.diag(x), hermitian=True)[1][0],
    "a keyword's value": lambda x: np.quantile(x, 0.3, method="hazen"),
    "a structure": lambda x: scipy.linalg.solve(np.diag(x), x, assume_a="tridiagonal")[0],
    "a leading zero": lambda x: np.polymul(x - x[0], x)[0],
    "a metric": lambda x: cdist(x[None], x[None] ** 2, "jensenshannon")[0, 0],
    "a distribution": lambda x: stats.maxwell().pdf(x[0]),
    "a jump": lambda x: integrate.quad(lambda t: float(t > x[0]), 0.0, 1.0)[0],
    "a jump between panels": lambda x: integrate.quad(lambda t: float(t > x[2]), 0.0, 4.0)[0],
    "a jump near an end": lambda x: integrate.quad(lambda t: float(t > x[0]), 0.3, 9.0)[0],
    "a method of a stand-in": lambda x: stats.skewnorm(x[0]).ppf(0.3),
    "a keyword of a class": lambda x: _subclass(x[0]).twice,
    "a kink at a minimum": lambda x: optimize.fminbound(lambda t: abs(t - x[0]) + t * t, 0.0, 2.0),
    "a flat root": lambda x: optimize.brentq(lambda t: (t - x[0]) ** 3, x[0], 2.0),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_line(name):
    with pytest.raises(ad.ADError, match=r"test_rules_at_edges\.py:\d+"):
        ad.gradient(REFUSED[name], backend="numpy")(np.array([0.37, 1.1, 2.0]))


@pytest.mark.parametrize("name", ["a", "entropy"])
def test_a_stand_in_refuses_what_it_lacks(name):
    with pytest.raises(ad.UnsupportedError, match=f"`{name}` is not supported"):
        ad.gradient(lambda x: getattr(stats.gamma(x), name), backend="numpy")(2.0)


REFUSED_BY_A_STAND_IN = {
    "highest power": lambda x: (np.poly1d(x) - np.poly1d([x[0], 0.0, 0.0])).coeffs[0],
    "gimbal lock": lambda x: Rotation.from_euler("z", x[0]).as_euler("zxz")[0],
    "`mean`": lambda x: Rotation.from_rotvec([x, 2 * x]).mean().magnitude(),
    "`__pow__`": lambda x: (Rotation.from_rotvec(x) ** 2).magnitude(),
}


@pytest.mark.parametrize("cause", REFUSED_BY_A_STAND_IN)
def test_a_stand_in_says_why_it_refuses(cause):
    with pytest.raises(ad.ADError, match=re.escape(cause)):
        ad.gradient(REFUSED_BY_A_STAND_IN[cause], backend="numpy")(np.array([0.37, 1.1, 2.0]))


def test_integers_are_rounded_as_in_numpy():
    def scaled(x):
        counts = x.astype(np.int64)
        return x[0] * np.pad(counts, 1, "mean")[0] + x[1] * np.mean(counts, dtype=np.int64)

    assert list(ad.gradient(scaled, backend="numpy")(np.array([1.2, 2.2]))) == [2.0, 1.0]


def test_the_order_of_a_bessel_function_has_no_derivative():
    with pytest.raises(ad.ADError, match="with respect to its order"):
        ad.gradient(lambda v: special.jv(v, 2.0), backend="numpy")(0.4)


WEIGHTS = np.array([[1.0, 2.0], [-0.7, 0.4]])
ONE, INPUT, COST = np.eye(2), np.array([[0.0], [1.0]]), np.eye(1)
PLANT = np.array([[0.5, 0.3], [0.1, 0.7]])
NILPOTENT = np.array([[0.0, 1.0], [0.0, 0.0]])


def log_of(a):
    return np.sum(WEIGHTS * np.real(scipy.linalg.logm(a)))


def riccati(a, b=INPUT, q=ONE, r=COST, **options):
    return np.sum(WEIGHTS * scipy.linalg.solve_discrete_are(a, b, q, r, **options))


def root_of(a):
    return np.sum(np.arange(a.size).reshape(a.shape) * np.real((1 + 2j) * scipy.linalg.sqrtm(a)))


SMOOTH = {
    "logm of a defective matrix": (log_of, [2 * ONE + NILPOTENT]),
    "logm of nearly half a turn": (log_of, [np.array([[-1.0, -0.01], [0.01, -1.0]])]),
    "logm of small entries": (log_of, [1e-30 * PLANT]),
    "sqrtm with negative eigenvalues": (root_of, np.random.default_rng(0).normal(size=(24, 5, 5))),
    "expm of a number": (lambda a: np.sum(scipy.linalg.expm(a[0, 0])), [PLANT]),
    "a singular or defective plant": (riccati, [NILPOTENT, 2 * ONE + NILPOTENT]),
    "control at no cost": (lambda a: riccati(a, r=0 * COST), [PLANT]),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_function_of_an_unusual_matrix(name):
    function, matrices = SMOOTH[name]
    gradient = ad.gradient(function, backend="numpy")
    for a in matrices:
        step = 1e-7 * np.max(np.abs(a)) * np.cos(np.arange(a.size)).reshape(a.shape)
        expected = (function(a + step) - function(a - step)) / 2
        assert np.sum(gradient(a) * step) == pytest.approx(expected, rel=1e-5)


REFUSED_BY_A_RULE = {
    "singular": (log_of, np.array([[1.0, 2.0], [2.0, 4.0]]), "regular matrix"),
    "nilpotent": (log_of, np.array([[1.0, 1.0], [-1.0, -1.0]]), "regular matrix"),
    "negative": (log_of, np.diag([-1.0, 2.0]), "negative eigenvalue"),
    "negative and defective": (log_of, NILPOTENT - ONE, "negative eigenvalue"),
    "reflectors": (lambda a: np.linalg.qr(a, mode="raw")[0][0, 0], PLANT, "mode='raw'"),
    "any gain": (lambda a: riccati(a, 0 * INPUT, r=0 * COST), NILPOTENT, "unique"),
    "a pole at one": (lambda a: riccati(a, q=0 * ONE), ONE, "stable"),
    "a pole at minus one": (lambda a: riccati(a, q=0 * ONE), -ONE, "stable"),
    "a pole at zero": (
        lambda a: scipy.linalg.solve_continuous_are(a, INPUT, 0 * ONE, COST)[1, 1],
        NILPOTENT,
        "stable",
    ),
}


@pytest.mark.parametrize("name", REFUSED_BY_A_RULE)
def test_a_rule_says_why_it_refuses(name):
    function, a, cause = REFUSED_BY_A_RULE[name]
    with pytest.raises(ad.ADError, match=rf"(?s)test_rules_at_edges\.py:\d+.*{cause}"):
        ad.gradient(function, backend="numpy")(a)


@pytest.mark.parametrize("option", [{"e": 2 * ONE}, {"s": 0.1 * INPUT}, {"balanced": False}])
def test_a_keyword_of_the_riccati_equation_is_refused(option):
    with pytest.raises(ad.ADError, match=rf"(?s)test_rules_at_edges\.py:\d+.*`{[*option][0]}=`"):
        ad.gradient(lambda a: riccati(a, **option), backend="numpy")(PLANT)


@pytest.mark.skipif("disp" not in inspect.signature(scipy.linalg.logm).parameters, reason="removed")
def test_the_error_estimate_of_logm_is_refused():
    with pytest.raises(ad.ADError, match=r"(?s)test_rules_at_edges\.py:\d+.*`disp=`"):
        ad.gradient(lambda a: scipy.linalg.logm(a, disp=False)[0][0, 0], backend="numpy")(PLANT)


@pytest.mark.parametrize("function", [log_of, riccati])
@pytest.mark.parametrize("size", [np.inf, np.nan])
def test_a_direction_that_is_not_finite_gives_nan(function, size):
    gradient = ad.gradient(lambda a: size * function(a), backend="numpy")(PLANT)
    _, tangent = ad.value_and_pushforward(function, backend="numpy")(PLANT, tangent=size * PLANT)
    assert np.isnan(gradient).all() and np.isnan(tangent)
