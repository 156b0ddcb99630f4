"""Calibrate a daily rainfall-runoff model against ten years of a (synthetic) river gauge."""

import numpy as np
from scipy.optimize import minimize

import adcompiler as ad

NAMES = ["capacity", "shape", "quick share", "quick rate", "slow rate"]
TRUTH = np.array([180.0, 2.2, 0.6, 0.45, 0.03])
GUESS = np.array([100.0, 1.5, 0.4, 0.25, 0.06])
WARM_UP = 365  # days for the stores to forget how they started


def discharge(params, rain, evaporation):
    """A soil store that feeds three quick reservoirs in series, and a slow one. All in mm."""
    capacity, shape, quick_share, quick_rate, slow_rate = params
    soil, slow, quick = 0.5 * capacity, 0.0, np.zeros(3)
    flow = np.empty(len(rain))
    for day in range(len(rain)):
        runoff = rain[day] * (soil / capacity) ** shape
        soil += rain[day] - runoff
        if soil > capacity:
            runoff += soil - capacity
            soil = capacity
        soil -= evaporation[day] * soil / capacity
        routed = quick_share * runoff
        for k in range(3):
            quick[k] += routed
            routed = quick_rate * quick[k]
            quick[k] -= routed
        slow += (1 - quick_share) * runoff
        flow[day] = routed + slow_rate * slow
        slow *= 1 - slow_rate
    return flow


def misfit(log_ratios, rain, evaporation, gauge):
    flow = discharge(GUESS * np.exp(log_ratios), rain, evaporation)
    return np.sum(np.log(flow[WARM_UP:] / gauge[WARM_UP:]) ** 2)


if __name__ == "__main__":
    rng, days = np.random.default_rng(0), np.arange(3650)
    rain = rng.gamma(0.7, 10.0, len(days)) * (rng.random(len(days)) < 0.4)
    evaporation = 2.0 - 1.5 * np.cos(2 * np.pi * days / 365)
    gauge = discharge(TRUTH, rain, evaporation) * rng.lognormal(0, 0.05, len(days))

    d = ad.value_and_gradient(misfit, backend="numba")
    data, bounds = (rain, evaporation, gauge), [(-1.0, 0.9)] * 5
    fit = minimize(d, np.zeros(5), data, "L-BFGS-B", jac=True, bounds=bounds)
    found = GUESS * np.exp(fit.x)
    for name, value, true in zip(NAMES, found, TRUTH, strict=True):
        print(f"{name:12} {value:8.3f}  (true {true})")
    assert np.allclose(found, TRUTH, rtol=0.05)
