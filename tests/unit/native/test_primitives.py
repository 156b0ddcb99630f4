"""Library functions with a rule are called for real by typed code, which inlines the rule."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from numpy.testing import assert_allclose
from scipy import special
from typed_calls import differences, typed_call

import adcompiler as ad
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Declined

RNG = np.random.default_rng(0)
X, ALONG = RNG.uniform(0.2, 2.0, 6), RNG.normal(size=6)


def covariance(x):
    return np.exp(-((x[:, None] - x) ** 2)) + np.diag(x)


def evidence(x):
    factor = np.linalg.cholesky(covariance(x))
    white = scipy.linalg.solve_triangular(factor, x, lower=True)
    return 0.5 * white @ white + np.sum(np.log(np.diag(factor)))


def modes(x):
    """Of the vectors themselves, whose signs must be NumPy's."""
    total = 0.0
    for i in range(len(x) - 2):
        a = np.array([[x[i], 9.0, 9.0], [0.3, x[i + 1], 9.0], [0.1 * x[i], 0.2, x[i + 2]]])
        found = np.linalg.eigh(a)
        found.eigenvalues[0] *= 2.0
        total += found.eigenvalues @ found.eigenvectors[0]
    return total


def factors(x):
    a = covariance(x)[:, 1:]
    q, r = np.linalg.qr(a)
    return q[0] @ r[:, -1] + np.linalg.svd(a * a, compute_uv=False)[0]


def spectrum(x):
    z = np.fft.rfft(x, 8) * np.exp(1j * x[0])
    return np.sum(np.fft.irfft(z * z) ** 3) + np.sum(np.abs(np.fft.fft(x[1:])))


def stacks(x):
    a = np.stack([covariance(x), covariance(2.0 * x)])
    z = np.linalg.solve(covariance(x) + 1j * np.eye(len(x)), x)
    return np.sum(np.linalg.inv(a) ** 2) + np.sum(np.abs(z)) + np.sum(np.linalg.eigh(a)[0] ** 2)


def others(x):
    lu, _ = scipy.linalg.lu_factor(covariance(x))
    ranks = np.lexsort((x, np.floor(x)))
    return np.sum(np.diag(lu) * special.j0(x[ranks])) + special.airy(x[0])[2] + special.kn(2, x[1])


def run(f, backend, mode, *extra):
    call = typed_call(f, (X,), backend)
    outputs, derivatives = call.program.run(Request(mode, (0,)), call.leaves, extra)
    return outputs[0], derivatives[0]


def batches(x):
    """The second product is masked where it is infinite."""
    a = np.stack([covariance(x), covariance(2.0 * x)])
    spoilt = np.where(np.arange(len(x)) == 0, np.inf, a)
    products = (a @ a[None])[0] + (a @ spoilt)[..., 1:2]
    return np.sum(products**2)


def waves(x):
    scattered = special.hankel1(1, x) * np.arcsinh(x[0] + 0.5j * x)
    return np.sum(np.abs(scattered)) + special.wofz(x[1] + 1j * x[2]).real


EVERY = [waves, batches, evidence, modes, factors, spectrum, stacks, others]


# Native code calls no special function on complex numbers, as `waves` does.
@pytest.mark.parametrize(
    "f, backend", [*((f, "numpy") for f in EVERY), *((f, "numba") for f in EVERY[1:])]
)
def test_gradient(f, backend):
    value, gradient = run(f, backend, "grad")
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(gradient, differences(f, [X]), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("f, backend", [*((f, "numpy") for f in EVERY), (evidence, "numba")])
def test_second_order(f, backend):
    ahead, behind = (run_at(f, X + step * ALONG) for step in (1e-6, -1e-6))
    assert_allclose(run(f, backend, "hvp", ALONG)[1], (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)


def run_at(f, x):
    return typed_call(f, (x,), "numpy").run("grad")[1][0]


def test_tangent_of_a_rule_that_has_only_a_pullback():
    def f(x):
        return np.sum(np.prod(np.sin(x).reshape(2, -1), axis=0) ** 2)

    assert_allclose(run(f, "numpy", "jvp", ALONG)[1], ALONG @ differences(f, [X]), rtol=1e-6)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_failed_factorisation_is_left_to_numpy(backend):
    with pytest.raises(Declined):
        typed_call(evidence, (-X,), backend).run("grad")


@pytest.mark.skipif(np.iscomplexobj(np.linalg.eig(np.eye(2))[0]), reason="it is always complex")
def test_a_result_that_turns_complex_is_noticed():
    def f(x):
        return np.sum(np.abs(np.linalg.eig(np.array([[x[0], 1.0], [x[1], 2.0]]))[0]))

    assert_allclose(run(f, "numpy", "grad")[1], differences(f, [X]), atol=1e-7)
    with pytest.raises(Declined, match="complex"):
        typed_call(f, (np.r_[2.0, -X[1:]],), "numpy").run("grad")


def transforms(x, z):
    parts = (
        np.fft.rfft(x, axis=0),
        np.fft.irfft(z, axis=0, norm="ortho"),
        np.fft.fft(x.T, norm="forward"),
        np.fft.ifft(z.T[:, 1:]),
    )
    return [np.sum(p.real * np.cos(np.arange(p.size)).reshape(p.shape) + p.imag**3) for p in parts]


def test_transforms_of_every_length_are_numpys():
    def f(x, z):
        return np.array(transforms(x, z)) @ np.array([1e-3, 1.0, 1.0, 1.0])

    for n in (8, 16, 32, 64, 512, 1024, 1 << 14, 12, 7, 1 << 15):
        x, z = RNG.normal(size=(n, 5)) / n**0.5, RNG.normal(size=(n + 1, 5, 2)) @ [1, 1j]
        call = typed_call(f, (x, z), "numba")
        assert_allclose(call.program.run(Request("value"), call.leaves)[0], f(x, z), rtol=1e-12)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_large_factorisations(backend):
    def f(a, b):
        return np.sum(np.log(np.diag(np.linalg.cholesky(a)))) + np.sum(np.linalg.solve(a.T + b, b))

    root, b = RNG.normal(size=(2, 131, 131))
    a = root @ root.T + np.eye(131)
    (value,), (d_a,) = typed_call(f, (a, b), backend).run("grad")
    inverse, other = np.linalg.inv(a), np.linalg.inv(a.T + b)
    want = (
        np.tril(inverse)
        - 0.5 * np.diag(np.diag(inverse))
        - np.outer(other @ b.sum(1), other.sum(0))
    )
    assert_allclose(value, f(a, b))
    assert_allclose(d_a, want, atol=1e-9 * np.abs(want).max())


def evolved(x, steps):
    y = x
    for _ in range(steps):
        sizes, axes = np.linalg.eigh(np.outer(y[:2], y[:2]) + np.diag(y[2:4]))
        y = np.sin(np.fft.irfft(np.fft.rfft(y, 8) * 0.9)[:6] + sizes[1] * axes[0, 0] ** 2)
    return y


@pytest.mark.one_in(quick=4, ci=2)
@pytest.mark.parametrize("mode", ["forward", "reverse", "checkpoints", "second order"])
def test_every_mode_natively(mode):
    def total(x, steps):
        return np.sum(evolved(x, steps))

    if mode in ("forward", "reverse"):
        got = ad.jacobian(evolved, mode=mode, backend="numba")(X, 5)
        want = np.transpose(differences(evolved, [X, 5]))
    elif mode == "checkpoints":
        got = ad.gradient(total, backend="numba", memory_limit="120kB")(X, 1000)
        want = typed_call(total, (X, 1000), "numpy").run("grad")[1][0]
    else:
        got = ad.hvp(total, backend="numba")(X, 5, tangent=ALONG)
        slopes = [differences(total, [X + h * ALONG, 5], 1e-4) for h in (1e-4, -1e-4)]
        want = np.subtract(*slopes) / 2e-4
    assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


def test_a_large_size_takes_the_real_function():
    def f(x):
        smooth = scipy.signal.fftconvolve(np.sort(x), x[::2])
        stack = x[: 2 * (n := len(x) // 50) ** 2].reshape(2, n, n) + 9.0 * np.eye(n)
        return np.sum(smooth**2) + np.sum(np.linalg.slogdet(stack)[1])

    for count in (300, 1000):
        x = RNG.normal(size=count)
        got, want = (typed_call(f, (x,), backend).run("grad") for backend in ("numba", "numpy"))
        assert_allclose(got[1][0], want[1][0], rtol=1e-8)
