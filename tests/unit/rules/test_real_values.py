"""A library call has the real function's value, order, sharing and exceptions, or is refused.

Each case runs as a user's would, and by the recorded path alone. The plain call is the oracle.
"""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy import integrate, interpolate, ndimage, signal, special, stats
from scipy.spatial import distance
from scipy.spatial.transform import Rotation
from typed_calls import differences, typed_call

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.library.scipy.rotations import TAKES_THE_NEAREST
from adcompiler.rules import registry

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.array([0.33, 0.56, 1.4, 1.07, 0.34, 0.85])
KNOTS = np.array([0.0, 0.4, 1.1, 1.5, 2.3, 3.0])
POINTS = np.array([-0.5, 0.1, 1.3, 2.9])
BYTES = np.array([200, 180, 90, 250, 10, 130], np.uint8)
on_both_paths = pytest.mark.parametrize("typed", [True, False], ids=["typed", "recorded"])


def weigh(y):
    return np.sum(np.cos(1.0 + 1.7 * np.arange(np.size(y))).reshape(np.shape(y)) * y)


def written_flat(y):
    """The write reaches `y` only if that is in C order."""
    y.ravel()[::3] = 0.0
    return weigh(y)


def shared_coefficients(x):
    c = x.copy()
    spline = interpolate.BSpline(np.arange(10.0), c, 3)
    c[2] = 0.0
    return weigh(spline([3.2, 4.5]))


def shared_parameter(x):
    shape = x.copy()
    frozen = stats.chi2(shape)
    shape *= 2.0
    return weigh(frozen.logpdf(1.5))


def shared_diagonal(x):
    y = np.outer(x, x)
    np.einsum("ii->i", y[:4, :4])[:] += 1.0
    return weigh(y * y)


ANSWERED = {
    "order of pad": lambda x: written_flat(np.pad(x.reshape(2, 3).T, 1)),
    "order of gradient": lambda x: written_flat(np.gradient(x.reshape(3, 2), axis=0)),
    "order of cholesky": lambda x: written_flat(2 * scipy.linalg.cholesky(np.diag(x) + 0.1)),
    "order of a vector": lambda x: written_flat(signal.filtfilt([1, 2], [3, 1], x, padlen=2)),
    "unsigned data": lambda x: np.sum(stats.norm.logpdf(BYTES, 100, 20 * x)),
    "large steps": lambda x: 1e-6 * integrate.simpson(x, x=3_000_000 * np.arange(6)),
    "weights on bytes": lambda x: 1e-3 * distance.sqeuclidean(BYTES, BYTES[::-1], x),
    "a sum of truths": lambda x: np.sum(x > 1.0, dtype=bool) * weigh(x),
    "the first dtype": lambda x: (
        x[0] * np.apply_along_axis(lambda v: 3 * v[0] if v[0] > 1 else 0, 0, x[None]).sum()
    ),
    "an infinite entry": lambda x: np.sum(np.exp(np.interp([0.2, 1.3], KNOTS, x + np.log(KNOTS)))),
    "a zero weight": lambda x: np.nansum(ndimage.correlate(x + np.log(KNOTS - 0.1), [0.0, 1, 1])),
    "an impossible row": lambda x: np.sum(np.exp(special.logsumexp(np.log([[0], [1]]) + x, 1))),
    "far tails": lambda x: stats.invgauss.logsf(600 * x[0], 0.2) + stats.geom.logsf(2000, x[1]),
    "far quantiles": lambda x: (
        stats.gumbel_r.isf(1e-12, x[0]) + stats.truncnorm.ppf(0.4, 40 * x[3], 80)
    ),
    "a large coefficient": lambda x: np.log(special.comb(520.0 + x[0], 200)),
    "a narrow line": lambda x: np.log(special.voigt_profile(x[2], 1e-7, x[3])),
    "far slopes": lambda x: np.log(special.erfcx(1e9 * x[0]) * special.dawsn(1e9 * x[1])),
    "a pole below the line": lambda x: special.poch(x[0] - 0.33, 3),
    "a scaled norm": lambda x: 1e-200 * scipy.linalg.norm(1e200 * x),
    "constants by keyword": lambda x: (
        weigh(np.convolve(x, v=POINTS)) + weigh(np.interp(x, xp=KNOTS, fp=X))
    ),
    "varied by keyword": lambda x: (
        weigh(np.convolve(POINTS, v=x)) + weigh(np.interp(POINTS, fp=x, xp=KNOTS))
    ),
    "a falling table": lambda x: weigh(np.interp(POINTS, KNOTS[::-1], x)),
    "shared coefficients": shared_coefficients,
    "a shared parameter": shared_parameter,
    "a shared diagonal": shared_diagonal,
    "the class": lambda x: x[0] * isinstance(interpolate.CubicSpline(KNOTS, x), interpolate.PPoly),
    "no such attribute": lambda x: x[0] * hasattr(interpolate.CubicSpline(KNOTS, x), "fill"),
    "a keyword": lambda x: weigh(
        interpolate.InterpolatedUnivariateSpline(KNOTS, x).derivative(n=1)(POINTS)
    ),
    "arithmetic": lambda x: (2.0 * np.polynomial.Polynomial(x) ** 2 - 1)(0.3),
}


@on_both_paths
@pytest.mark.parametrize("name", ANSWERED)
@pytest.mark.one_in(quick=2, ci=1)
def test_value_and_slope(name, typed):
    f = ANSWERED[name]
    with paths(typed=typed):
        value, gradient = ad.value_and_gradient(f, backend="numpy")(X)
    assert value == pytest.approx(f(X), rel=1e-10)
    np.testing.assert_allclose(gradient, differences(f, (X,)), rtol=1e-5, atol=1e-6)


RAISING = {
    "pad": (ValueError, lambda x: np.pad(x, 2, "edge", constant_values=1.0)[0]),
    "reduceat": (IndexError, lambda x: np.add.reduceat(x, [0, 9])[0]),
    "uniform": (ValueError, lambda x: np.random.default_rng(1).uniform(2.0, x[0])),
    "a grid": (ValueError, lambda x: interpolate.interpn((KNOTS[:3],), x, [0.3])[0]),
    "an operator": (TypeError, lambda x: (interpolate.CubicSpline(KNOTS, x) * 2)(0.3)),
    "an attribute": (AttributeError, lambda x: interpolate.CubicSpline(KNOTS, x).fill),
}


@on_both_paths
@pytest.mark.parametrize("name", RAISING)
def test_exception(name, typed):
    error, f = RAISING[name]
    with pytest.raises(error):
        f(X)
    with paths(typed=typed), pytest.raises(error):
        ad.gradient(f, backend="numpy")(X)


def assigned(x):
    table = interpolate.interp1d(KNOTS, x, bounds_error=False)
    table.fill_value = 0.0
    return np.sum(table(POINTS))


def item_assigned(x):
    p = np.poly1d(x.copy())
    p[0] = 0.0
    return p(0.5)


def written_behind(x):
    table = interpolate.interp1d(KNOTS, x)
    table.y[0] = 0.0
    return table(0.1)


REFUSED = {
    "an assignment": assigned,
    "an item": item_assigned,
    "a hidden array": written_behind,
    "an operator": lambda x: (np.polynomial.Polynomial(x) // [1.0, 2.0])(0.3),
    "a keyword": lambda x: np.polynomial.Polynomial(x).integ(lbnd=1.0)(0.3),
    "an attribute that is there": lambda x: x[0] * hasattr(stats.gamma(x[0]), "mean"),
    "SciPy's own code": lambda x: interpolate.PPoly.from_spline(
        interpolate.make_interp_spline(KNOTS, x)
    )(0.3),
    "a power": lambda x: (Rotation.from_rotvec(x[:3]) ** 2).magnitude(),
}


@on_both_paths
@pytest.mark.parametrize("name", REFUSED)
def test_what_a_stand_in_lacks_is_a_located_refusal(name, typed):
    assert np.isfinite(REFUSED[name](X))
    with paths(typed=typed), pytest.raises(ad.ADError, match=r"test_real_values\.py:\d+"):
        ad.gradient(REFUSED[name], backend="numpy")(X)


@pytest.mark.parametrize("drifted", [lambda a: a[1:] - a[:-1] + 1e-3, lambda a: a[1:, 0]])
def test_a_definition_that_drifts_is_refused(drifted, monkeypatch):
    monkeypatch.setitem(registry._definitions, id(np.ediff1d), (np.ediff1d, drifted))
    with paths(typed=False), pytest.raises(ad.ADError, match="this call to `ediff1d`"):
        ad.gradient(lambda x: np.sum(np.ediff1d(x) ** 2), backend="numpy")(X)


def test_terms_that_cancel_are_no_drift():
    odd = 1e4 * np.array([-3.3, -1.1, -0.7, 0.7, 1.1, 3.3])
    with paths(typed=False):
        gradient = ad.gradient(lambda x: stats.moment(x, 3), backend="numpy")(odd)
    np.testing.assert_allclose(gradient, (odd**2 - np.mean(odd**2)) / 2)


OUTSIDE = {
    **{
        kind: interpolate.interp1d(KNOTS, X, kind, fill_value="extrapolate")
        for kind in ("linear", "cubic", "nearest", "zero")
    },
    "simple": interpolate.interp1d(KNOTS, X, bounds_error=False, fill_value=(0.5, 2.0)),
    "rows": interpolate.interp1d(KNOTS, np.outer(X[:2], X), "quadratic"),
    "descending": interpolate.PPoly(np.outer(X[:3], X[1:]), KNOTS[::-1]),
    "B-spline": interpolate.make_interp_spline(KNOTS, X, 4),
    "FITPACK": interpolate.UnivariateSpline(KNOTS, X, s=0.1, ext=3),
    "grid": interpolate.RegularGridInterpolator((KNOTS[::-1],), X),
    "vectorized": np.vectorize(lambda t: t * t if t > 0.5 else -t, otypes=[float]),
    "rotation": Rotation.from_rotvec([0.3, -0.2, 0.9]),
    "frozen": stats.gamma(2.0, scale=0.7),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_an_outside_object_is_typed(name):
    made = OUTSIDE[name]
    if name == "rotation" and not TAKES_THE_NEAREST:
        pytest.skip("this SciPy does not look for the rotation nearest to a matrix")

    def f(x):
        if name == "rotation":
            turned = Rotation.from_matrix(made.as_matrix() + x[0] * np.diag(x[:3])) * made.inv()
            return weigh(turned.as_rotvec()) + weigh(made.apply(x[3:]))
        return weigh(made.logpdf(x) if name == "frozen" else made(x))

    (value,), (gradient,) = typed_call(f, (X,), "numpy").run("grad")
    assert value == pytest.approx(f(X))
    np.testing.assert_allclose(gradient, differences(f, (X,)), atol=1e-7)


@on_both_paths
def test_an_outside_table_is_read_at_each_call_and_never_solved_again(typed, monkeypatch):
    table = interpolate.interp1d(KNOTS, X.copy(), "cubic", bounds_error=False, fill_value=1.0)

    def f(x):
        return np.sum(table(x) * x)

    monkeypatch.setattr(scipy.linalg, "solve_banded", None)
    with paths(typed=typed):
        d = ad.value_and_gradient(f, backend="numpy")
        for fill in (1.0, 5.0):
            table.fill_value = fill
            assert d(POINTS)[0] == pytest.approx(f(POINTS))


def test_an_assignment_to_an_outside_table_is_made():
    table = interpolate.interp1d(KNOTS, X, bounds_error=False)

    def f(x):
        table.fill_value = 2.0
        return np.sum(table(x))

    assert ad.value_and_gradient(f, backend="numpy")(POINTS)[0] == pytest.approx(f(POINTS))


def test_native_forms():
    def f(x):
        edges = np.sum(ndimage.sobel(x.reshape(2, 3), axis=0) ** 2)
        return edges + weigh(np.interp(POINTS, KNOTS, x)) + weigh(OUTSIDE["cubic"](x))

    (value,), (gradient,) = typed_call(f, (X,), "numba").run("grad")
    assert value == pytest.approx(f(X))
    np.testing.assert_allclose(gradient, differences(f, (X,)), atol=1e-6)


def test_a_slope_of_complex_numbers_is_refused_natively():
    with pytest.raises(ad.UnsupportedError, match=r"test_real_values\.py:\d+"):
        ad.gradient(ANSWERED["a narrow line"], backend="numba")(X)


def test_one_point_in_a_table_out_of_order_has_numpys_value_natively():
    rng = np.random.default_rng(0)
    d = ad.value_and_gradient(lambda x, xp, fp: np.interp(x, xp, fp), backend="numba")
    for count in rng.integers(5, 30, 300):
        x, (xp, fp) = rng.normal(), rng.normal(size=(2, count))
        xp[0], xp[-1] = -4.0, 4.0
        value, slope = d(x, xp, fp)
        assert value == pytest.approx(np.interp(x, xp, fp))
        assert slope == pytest.approx((np.interp(x + 1e-8, xp, fp) - value) / 1e-8, 1e-4, 1e-5)


class Squared(interpolate.CubicSpline):
    def __call__(self, t):
        return super().__call__(t) ** 2


def test_a_subclass_of_a_spline_is_called_once():
    spline, plain = Squared(KNOTS, X), interpolate.CubicSpline(KNOTS, X)
    found = ad.value_and_gradient(lambda t: 1.0 * spline(t))(1.3)
    np.testing.assert_allclose(found, [plain(1.3) ** 2, 2 * plain(1.3) * plain(1.3, 1)])


def test_abs_of_a_sparse_matrix_sums_its_duplicates_in_place():
    def f(x):
        a = scipy.sparse.coo_matrix((x[:4], ([0, 0, 1, 1], [0, 0, 1, 0])))
        return abs(a).sum() / a.nnz

    assert ad.value_and_gradient(f)(X)[0] == pytest.approx(f(X))


@on_both_paths
def test_a_diagonal_is_read_only(typed):
    def f(x):
        diagonal = np.diag(np.outer(x, x))
        diagonal[1:][0] = 1.0
        return diagonal.sum()

    with paths(typed=typed), pytest.raises(ValueError, match="read-only"):
        ad.gradient(f)(X)


def test_a_call_that_is_left_to_python_may_not_write_to_an_operand():
    def f(x):
        y = x * KNOTS
        np.fix(y, y)
        return np.sum(x * y)

    np.testing.assert_allclose(ad.gradient(f)(X), np.fix(X * KNOTS))
