"""Library functions with a rule are called for real by typed code, which inlines the rule."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import special
from typed_calls import differences, typed_call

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


EVERY = [evidence, modes, factors, spectrum, stacks, others]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("f", EVERY)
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


def test_a_result_that_turns_complex_is_noticed():
    def f(x):
        return np.sum(np.abs(np.linalg.eig(np.array([[x[0], 1.0], [x[1], 2.0]]))[0]))

    assert_allclose(run(f, "numpy", "grad")[1], differences(f, [X]), atol=1e-7)
    with pytest.raises(Declined, match="complex"):
        typed_call(f, (np.r_[2.0, -X[1:]],), "numpy").run("grad")
