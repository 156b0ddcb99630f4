"""Fit the rate constants of a stiff reaction to noisy samples, with standard errors."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import adcompiler as ad

NAMES, TRUTH = ["slow", "fast", "back"], np.array([0.04, 3e7, 1e4])
TIMES, NOISE = np.geomspace(1e-4, 1e4, 25), 0.02


def robertson(t, y, slow, fast, back):
    made, paired, undone = slow * y[0], fast * y[1] ** 2, back * y[1] * y[2]
    return [undone - made, made - undone - paired, paired]


def log_concentrations(log_rates):
    options = {"args": tuple(np.exp(log_rates)), "rtol": 1e-7, "atol": 1e-13}
    path = solve_ivp(robertson, (0, TIMES[-1]), [1.0, 0.0, 0.0], "LSODA", TIMES, **options)
    return np.log(path.y[:2]).ravel()


def misfits(log_rates, samples):
    return (log_concentrations(log_rates) - samples) / NOISE


if __name__ == "__main__":
    exact = log_concentrations(np.log(TRUTH))
    samples = exact + NOISE * np.random.default_rng(0).normal(size=exact.shape)
    fit = least_squares(misfits, np.log([0.1, 1e7, 1e3]), ad.jacobian(misfits), args=(samples,))
    errors = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
    for name, value, error, true in zip(NAMES, np.exp(fit.x), errors, TRUTH, strict=True):
        print(f"{name:5} {value:9.3g} +- {error:.1%}  (true {true:g})")
    assert np.all(np.abs(fit.x - np.log(TRUTH)) < 3 * errors) and np.all(errors < 0.05)
