"""Beer fermentation under a temperature schedule: residual sugar, diacetyl and esters."""

import numpy as np
from case import Case
from scipy.integrate import solve_ivp

KNOTS = np.array([0, 40, 80, 120, 160.0])
RATES = dict(growth=(0.045, 62e3), uptake=(0.30, 55e3), ester=(0.004, 90e3), reduce=(0.006, 75e3))


def arrhenius(name, celsius):
    k12, Ea = RATES[name]
    return k12 * np.exp(-Ea / 8.314 * (1 / (celsius + 273.15) - 1 / 285.15))


def objective(schedule, pitch, wort):
    def model(t, y):
        yeast, sugar, ethanol, diacetyl, ester = y
        T = np.interp(t, KNOTS, schedule)
        sat = sugar / (sugar + wort["Ks"])
        mu = arrhenius("growth", T) * sat * (1 - yeast / 5.0)
        q = arrhenius("uptake", T) * sat * yeast / (1 + ethanol / 60)
        return [
            mu * yeast,
            -q,
            0.48 * q,
            0.2 * mu * yeast - arrhenius("reduce", T) * diacetyl * yeast,
            arrhenius("ester", T) * q,
        ]

    state = [pitch, wort["sugar"], 0, 0, 0]
    for t0, t1 in zip(KNOTS[:-1], KNOTS[1:]):
        sol = solve_ivp(model, (t0, t1), state, rtol=1e-9, atol=1e-11, method="DOP853")
        if not sol.success:
            raise RuntimeError(sol.message)
        state = sol.y[:, -1]
    _, sugar, ethanol, diacetyl, ester = state
    score = 0.1 * sugar + 20 * diacetyl + 8 * (ester - 0.35) ** 2
    score += 0.02 * np.sum(np.diff(schedule) ** 2) + 0.3 * pitch
    return float(score)


CASES = [
    Case(
        objective,
        lambda: (np.array([10.0, 11.0, 12.5, 15.0, 13.0]), 0.9, {"sugar": 105.0, "Ks": 25.0}),
        wrt=(0, 1),
    )
]
