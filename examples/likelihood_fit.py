"""Fit a GARCH(1, 1) model of volatility by maximum likelihood, with errors from the Hessian."""

import numpy as np
from scipy.optimize import minimize

import adcompiler as ad

NAMES, TRUTH = ["omega", "alpha", "beta"], np.array([0.1, 0.12, 0.8])


def negative_log_likelihood(params, returns):
    omega, alpha, beta = params
    variance, total = np.var(returns), 0.0
    for r in returns:
        total += 0.5 * (np.log(2 * np.pi * variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total


def simulated_returns(days):
    omega, alpha, beta = TRUTH
    returns, variance = np.random.default_rng(0).normal(size=days), omega / (1 - alpha - beta)
    for day in range(days):
        returns[day] *= np.sqrt(variance)
        variance = omega + alpha * returns[day] ** 2 + beta * variance
    return returns


if __name__ == "__main__":
    returns = simulated_returns(20_000)
    d = ad.value_and_gradient(negative_log_likelihood, backend="numba")
    fit = minimize(d, [0.3, 0.2, 0.5], (returns,), jac=True, bounds=[(1e-3, 0.99)] * 3)
    information = ad.hessian(negative_log_likelihood, backend="numba")(fit.x, returns)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    for name, value, error, true in zip(NAMES, fit.x, errors, TRUTH, strict=True):
        print(f"{name:6} {value:.4f} +- {error:.4f}  (true {true})")
    assert np.all(np.abs(fit.x - TRUTH) < 3 * errors) and np.all(errors < 0.15 * TRUTH)
