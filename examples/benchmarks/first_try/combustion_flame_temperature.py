"""Thermal NO and efficiency of a staged methane burner, from adiabatic flame temperatures."""

import numpy as np
from case import Case
from scipy.optimize import brentq

# heat of formation (J/mol), cp = a + b T + c T^2
THERMO = {
    "CH4": (-74850, [19.9, 5.02e-2, 1.27e-5]),
    "O2": (0, [25.5, 1.30e-2, -3.4e-6]),
    "N2": (0, [27.0, 5.9e-3, -0.6e-6]),
    "CO2": (-393520, [30.0, 3.2e-2, -8.5e-6]),
    "H2O": (-241820, [30.2, 1.05e-2, 0.2e-6]),
}


def enthalpy(mix, T):
    h = 0.0
    for sp, n in mix.items():
        hf, cp = THERMO[sp]
        h += n * (hf + sum(c * (T**k - 298.15**k) / k for k, c in enumerate(cp, 1)))
    return h


def burn(phi, T_in, egr):
    if not 0 < phi < 1:
        raise ValueError(f"lean mixtures only, got phi={phi:.3f}")
    reac = {"CH4": 1.0, "O2": 2 / phi, "N2": 7.52 / phi, "CO2": egr, "H2O": 2 * egr}
    prod = dict(reac)
    fuel = prod.pop("CH4")
    prod["O2"] -= 2 * fuel
    prod["CO2"] += fuel
    prod["H2O"] += 2 * fuel
    h0 = enthalpy(reac, T_in)
    T = brentq(lambda T: enthalpy(prod, T) - h0, 600, 3000, xtol=1e-12)
    total = sum(prod.values())
    return T, {k: v / total for k, v in prod.items()}


def objective(x, loads):
    phi0, slope, preheat, egr = x
    cost = []
    for load in loads:
        T, X = burn(phi0 + slope * (load - 0.5), preheat * (0.8 + 0.2 * load), egr)
        no = 4e15 * np.exp(-69090 / T) * X["N2"] * np.sqrt(X["O2"] / T) / load
        cost.append(np.log1p(no) + 5 * 750 / T)
    return np.average(cost, weights=loads)


CASES = [Case(objective, lambda: (np.array([0.66, 0.12, 560.0, 0.15]), np.linspace(0.3, 1, 24)))]
