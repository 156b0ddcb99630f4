"""Programs at the edge of what a native pass assumes. The plain call is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences, typed_call

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.linspace(0.2, 1.0, 12)


def stepped_slices(x, k):
    return np.sum(x[k::2] ** 2) + sum(np.sum(x[i : i + k : -1] ** 2) for i in range(len(x)))


def buffers_take_turns(x, k):
    old, new, total = x.copy(), x * 2, 0.0
    for _ in range(-k):
        for i in range(len(x)):
            new[i] += 0.1 * np.sin(old[i])
            total += (new[i] - old[i]) ** 2
        old, new = new, old
    return total


def beside_a_cut(x, k):
    z = x.astype(complex)
    return np.sum(np.sqrt((-1j * x) ** 2 * 3.0).imag + np.sqrt(z * k).imag + np.log(z / k).imag * x)


def over_complex_infinity(x, k):
    return np.sum((1 / (np.exp(-1000 * k * x) + 1j)).real + x)


def _layer(u, depth):
    w = np.sin(u)
    if depth > 0:
        w = w + _layer(w, depth - 1)[0]
    return w * w, w


def ignores_a_result(x, k):
    return sum(_layer(x, depth)[0].sum() for depth in range(-k))


@pytest.mark.parametrize(
    "f", [stepped_slices, buffers_take_turns, beside_a_cut, over_complex_infinity, ignores_a_result]
)
def test_value_and_gradient(f):
    (value,), (gradient,) = typed_call(f, (X, -3), "numba").run("grad")
    assert value == pytest.approx(f(X, -3))
    assert_allclose(gradient, differences(f, (X, -3)), rtol=1e-6, atol=1e-7)


def test_a_branch_guards_its_index_in_the_reverse_sweep_too():
    def f(a, t, y):
        total = 0.0
        for i in reversed(range(len(t))):
            if t[i] < 1.0:
                total += (a - y[i]) ** 2
        return np.log(total)

    slope = ad.gradient(f, backend="numba")(0.3, np.arange(5_000_000) / len(X), X)
    assert slope == pytest.approx(2 * np.sum(0.3 - X) / np.sum((0.3 - X) ** 2))


def long_steps(x, n):
    return sum(x * (t * t) for t in range(0, n, 10**9))


def late_start(x, n):
    total = 0.0
    for t in range(4_000_000_000, 4_000_000_020):
        total += x * (t * t)
    return total


def length_on_another_branch(x, n):
    for _ in range(n // 10**9):
        x = np.sum(np.ones(n) * x) if n < 1000 else x * (n * n) / 1e20
    return x


@pytest.mark.parametrize("f", [long_steps, late_start, length_on_another_branch])
def test_integers_do_not_wrap(f):
    assert ad.gradient(f)(1.0, 10**10) == pytest.approx(f(1.0, 10**10))


@pytest.mark.parametrize("x, c", [(1e15, 1e180), (1e-14, 1e-168)])
def test_a_high_negative_power_has_its_slope(x, c):
    slope = ad.gradient(lambda x, c: c * x**-12, backend="numba")(x, c)
    assert slope == pytest.approx(-12 / x, rel=1e-12, abs=0)


def _native_value(f, *args):
    return ad.value_and_pushforward(f, backend="numba")(1.0, *args, tangent=1.0)[0]


def test_integer_functions_are_those_of_numpy():
    def f(x, a, b):
        lowest = np.max(a * 0 + np.iinfo(np.int64).min) % 2
        return x * np.stack([a // b % 9, a % b, np.fmod(a, b), np.reciprocal(a) + lowest])

    a, b = np.array([1, -1, 2, -7, 2**53 + 1, 5]), np.array([0, -1, 0, 2, 2, -3])
    assert_allclose(_native_value(f, a, b), f(1.0, a, b))


@pytest.mark.parametrize("f", [lambda x, k: x * np.power(2, k), lambda x, k: x * (8 >> k)])
def test_a_negative_count_raises(f):
    assert _native_value(f, 2) == f(1.0, 2)
    with pytest.raises(ValueError, match="negative"):
        _native_value(f, -2)


def test_a_large_integer_does_not_tie_with_a_float():
    def f(x, k, limit):
        return sum(x * (k + i > limit) for i in range(6))

    assert ad.gradient(f)(1.0, 2**53, 2.0**53) == 5
    assert _native_value(f, 2**53, 1e17) == 0


def test_a_whole_complex_power_is_on_numpys_side_of_the_cut():
    def f(x, z, k):
        return x * np.angle(np.stack([z**k, z**-2, z**-3, z**10, np.reciprocal(z)]))

    z = np.array([complex(*p) for a in (2.0, -2.0) for b in (0.0, -0.0) for p in ((a, b), (b, a))])
    for k in (-6, 0, 3, 14):
        assert_allclose(_native_value(f, z, k), f(1.0, z, k), atol=1e-15)


def power_of_complex_zero(x, k):
    return np.sum(((1j * np.arange(12) * x) ** -k).imag + ((x - X) * 1j) ** (k + 4) / 1j).real


def overflow_on_an_axis(x, k):
    return np.sum((1 / (1 + np.exp(-500 * k * x + 0j))).real + np.abs(1 / np.sin(500j * k * x)) + x)


@pytest.mark.parametrize("f", [power_of_complex_zero, overflow_on_an_axis])
def test_complex_extremes(f):
    value, gradient = ad.value_and_gradient(f, backend="numba")(X, -3)
    assert value == pytest.approx(f(X, -3))
    assert_allclose(gradient, differences(f, (X, -3)), rtol=1e-6, atol=1e-5)


def test_a_determinant_may_leave_the_range_of_floats_on_the_way():
    def f(x, d):
        return np.linalg.det(np.diag(d) * x)

    both = ad.value_and_gradient(f, backend="numba")
    for size in (1e100, 1e-80, 1e-100):
        assert_allclose(both(1.0, np.repeat([size, 1 / size], 4)), (1.0, 8.0), rtol=1e-10)


def _solved(x, a):
    return np.linalg.solve(a * x, np.ones(len(a))).sum()


def _solved_in_a_stack(x, a):
    return np.linalg.inv(np.stack([a * x, a])).sum()


@pytest.mark.parametrize(("f", "n"), [(_solved, 2), (_solved, 6), (_solved_in_a_stack, 3)])
def test_a_matrix_that_numpy_finds_singular_has_no_solution(f, n):
    rng, singular = np.random.default_rng(0), 0
    derivative = ad.gradient(f, backend="numba")
    for sparse in [False, True] * 20:
        parts = rng.integers(-9, 10, (2, n, n - 1)) * (rng.random((2, n, n - 1)) > 0.5 * sparse)
        try:
            f(1.0, a := 1.0 * parts[0] @ parts[1].T)
        except np.linalg.LinAlgError:
            singular += 1
            with pytest.raises(np.linalg.LinAlgError):
                derivative(1.0, a)
    assert singular
    a = rng.random((n, n)) * 1e20 ** np.arange(n)[:, None]  # rows of very different sizes are fine
    assert derivative(1.0, a) == pytest.approx(-f(1.0, a) / (1 if f is _solved else 2))


def test_a_stack_of_determinants_may_leave_the_range_too():
    def f(x, d):
        return sum(np.linalg.det(np.stack([np.diag(d), np.diag(d) * x]))[k] for k in range(2))

    d = np.array([1e-200, 1e-200, 1e200, 1e200])
    assert_allclose(ad.value_and_gradient(f)(1.0, d), (2.0, 4.0), rtol=1e-10)


def test_a_determinant_that_is_only_rounding_error_stays_native():
    def f(a):
        return np.linalg.det(a) + np.linalg.det(np.stack([a, a]))[1]

    a = np.array([[1.0, 3.0], [3.0, 9.0 + 1e-14]])
    assert_allclose(ad.gradient(f, backend="numba")(a), [[18.0, -6.0], [-6.0, 2.0]])


@pytest.mark.parametrize("gap", [0.0, 1e-13, 1.0])
def test_the_curvature_of_a_determinant_near_zero(gap):
    def f(a):
        return sum(np.linalg.det(a[k]) for k in range(len(a)))

    def cofactors(a):
        return np.cross(np.roll(a, -1, 1), np.roll(a, -2, 1))

    a = np.tile(0.1 * np.arange(1, 10).reshape(3, 3) + np.diag([0, 0, gap]), (5, 1, 1))
    v = np.sin(np.arange(45.0)).reshape(a.shape)
    assert_allclose(ad.hvp(f)(a, tangent=v), (cofactors(a + v) - cofactors(a - v)) / 2, atol=1e-12)
