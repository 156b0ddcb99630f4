"""Fits a Gaussian mixture to ADBench's data with a native gradient of `mixture.objective`."""

import json
import time

import numpy as np
from mixture import DATA, objective, read
from scipy.optimize import minimize

import adcompiler as ad

value_and_gradient = ad.value_and_gradient(objective, wrt=(0, 1, 2), backend="numba")


def confirm_published_figures():
    published = json.loads((DATA / "gmm_test_expected.json").read_text())
    value, gradient = value_and_gradient(*read(published["input"]))
    gradient = ad.flatten(gradient)[0]
    np.testing.assert_allclose(value, published["objective"], rtol=1e-10)
    np.testing.assert_allclose(gradient, published["gradient"], rtol=1e-10)
    print(f"{published['input']}: objective {value:.12f} and {gradient.size} derivatives")
    print("  agree with ADBench's published figures to 1e-10")


def prior_penalty(icf, d, gamma, m):
    """Minus the logarithm of the Wishart prior, less its constant."""
    frobenius = np.sum(np.exp(2.0 * icf[:, :d])) + np.sum(icf[:, d:] ** 2)
    return 0.5 * gamma**2 * frobenius - m * np.sum(icf[:, :d])


def timed(fn, *args):
    start = time.perf_counter()
    result = fn(*args)
    return result, time.perf_counter() - start


def fit(name, iterations=200):
    args = alphas, means, icf, x, gamma, m = read(name)
    start, unflatten = ad.flatten((alphas, means, icf))
    print(f"{name}: {len(x)} points, {len(alphas)} components, {start.size} parameters")

    (value, _), first = timed(value_and_gradient, *args)
    later = min(timed(value_and_gradient, *args)[1] for _ in range(5))
    plain_value, plain = timed(objective, *args)
    np.testing.assert_allclose(value, plain_value, rtol=1e-10)
    print(f"  the objective alone, in Python  {1000 * plain:8.1f} ms")
    print(f"  value and gradient, first call  {1000 * first:8.1f} ms")
    print(f"  value and gradient, after that  {1000 * later:8.1f} ms")

    # ADBench adds the prior's penalty to the log likelihood, so its objective has no maximum.
    # Taking the penalty off twice leaves the log posterior, up to a constant.
    penalty_and_slope = ad.value_and_gradient(prior_penalty)

    def loss(vector):
        alphas, means, icf = unflatten(vector)
        value, (d_alphas, d_means, d_icf) = value_and_gradient(alphas, means, icf, x, gamma, m)
        penalty, slope = penalty_and_slope(icf, x.shape[1], gamma, m)
        return 2.0 * penalty - value, -ad.flatten((d_alphas, d_means, d_icf - 2.0 * slope))[0]

    result = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations})
    before, after = -loss(start)[0], -result.fun
    print(f"  log posterior {before:.1f} -> {after:.1f} in {result.nit} steps of L-BFGS-B")
    assert after > before, result.message


if __name__ == "__main__":
    confirm_published_figures()
    fit("gmm_d10_K25.txt")
