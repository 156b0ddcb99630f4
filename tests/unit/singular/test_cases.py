"""Where steps lose the slope the result is true or refused, and elsewhere it is left alone."""

import lookalikes
import lost_slopes
import numpy as np
import pytest

import adcompiler as ad


@pytest.fixture(params=["typed", "recorded"])
def path(request):
    if request.param == "recorded":
        request.getfixturevalue("dynamic_only")


def built(fn):
    return fn() if fn.__name__.startswith("make_") else fn


def differences(fn, x, h):
    def along(e):
        near, far = (built(fn)(x + k * e) - built(fn)(x - k * e) for k in (1, 2))
        return (8 * near - far) / (12 * h)

    return np.array([along(e) for e in h * np.eye(len(x))])


def by_forward_mode(fn, backend):
    d = ad.value_and_pushforward(fn, backend=backend)
    return lambda x: np.array([d(x, tangent=e)[1] for e in np.eye(len(x))])


def by_reverse_mode(fn, backend):
    return ad.gradient(fn, backend=backend)


MODES = [by_reverse_mode, by_forward_mode]


def require_true_or_refused(fn, mode, backend):
    x, model = np.array(lost_slopes.LOST[fn]), built(fn)
    d = mode(model, backend)
    if fn in lost_slopes.SEARCHES:
        with pytest.raises(ad.NonDifferentiableError, match=r"(?s)lost_slopes.py:\d+.*brentq"):
            d(x)
        return
    d(x + 0.0137)  # nothing that is learnt elsewhere may hide the point
    for _ in range(2):
        model(x)
        np.testing.assert_allclose(d(x), differences(fn, x, 1e-3), rtol=1e-6, atol=1e-8)


def require_left_alone(fn, mode, backend):
    x, want = lookalikes.ALIKE[fn]
    d, x = mode(fn, backend), np.array(x)
    want = differences(fn, x, 1e-6) if want is None else want
    for _ in range(2):
        np.testing.assert_allclose(d(x), want, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", lost_slopes.LOST, ids=lambda fn: fn.__name__)
def test_a_lost_slope_is_recovered_or_refused(fn, mode, path):
    require_true_or_refused(fn, mode, "numpy")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fn", lookalikes.ALIKE, ids=lambda fn: fn.__name__)
def test_a_lookalike_is_left_alone(fn, mode, path):
    if fn is not lookalikes.straight_through_at_zero or mode is by_reverse_mode:
        require_left_alone(fn, mode, "numpy")


@pytest.mark.parametrize("fn", [lost_slopes.make_weighted_norm, lost_slopes.knots_by_their_bins])
def test_signs_that_precede_lowering(fn):
    require_true_or_refused(fn, by_reverse_mode, "numba")


@pytest.mark.parametrize("mode", MODES)
def test_a_tiny_constant_in_place_of_a_guard(mode):
    d = mode(lambda x: np.sum(np.expm1(x + 1e-20) / (x + 1e-20)), "numpy")
    assert d(np.zeros(1)) == pytest.approx([0.5])


@pytest.mark.parametrize("mode", MODES)
def test_a_zero_whose_natural_scale_is_tiny(mode, path):
    assert mode(lost_slopes.rate_per_second, "numpy")(np.zeros(1)) == pytest.approx([-0.5])


def test_the_curvature_of_extremes_that_are_shared(path):
    found = ad.hessian(lambda p: p.max() * p.min(), backend="numpy")(np.ones(2))
    np.testing.assert_allclose(found, [[0, 1], [1, 0]], atol=1e-7)
