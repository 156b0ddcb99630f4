"""Profit of a closed ball mill and cyclone circuit feeding flotation, by population balance."""

import copy

import numpy as np
from case import Case

SIZES = 4.75 / np.sqrt(2) ** np.arange(16)  # mm
BASE = {
    "mill": {"a": 0.9, "alpha": 0.8, "mu": 2.5},
    "cyclone": {"d50": 0.15, "sharp": 2.0, "bypass": 0.25},
    "plant": {"tph": 220.0, "holdup": 1500.0},
}
FREE = ["mill.a", "mill.mu", "cyclone.d50", "cyclone.sharp", "cyclone.bypass", "plant.tph"]


def breakage():
    n = len(SIZES)
    b = np.zeros((n, n))
    for j in range(n - 1):
        x = SIZES[j + 1 :] / SIZES[j + 1]
        cum = 0.45 * x**0.8 + 0.55 * x**3.5
        b[j + 1 :, j] = cum - np.append(cum[1:], 0)
    return b


def objective(x, feed):
    cfg = copy.deepcopy(BASE)
    for key, val in zip(FREE, x):
        section, name = key.split(".")
        cfg[section][name] = val
    mill, cyc, plant = cfg["mill"], cfg["cyclone"], cfg["plant"]
    S = mill["a"] * SIZES ** mill["alpha"] / (1 + (SIZES / mill["mu"]) ** 2.5)
    S[-1] = 0
    b = breakage()
    coarse = cyc["bypass"] + (1 - cyc["bypass"]) * (
        1 - np.exp(-0.693 * (SIZES / cyc["d50"]) ** cyc["sharp"])
    )
    recycle = np.zeros_like(feed)
    for sweep in range(40):
        f = plant["tph"] * feed + recycle
        tau = 3 * plant["holdup"] / f.sum()
        prod = []
        for i in range(len(SIZES)):
            born = sum(b[i, j] * S[j] * prod[j] for j in range(i))
            prod.append((f[i] + tau * born) / (1 + tau * S[i]))
        recycle = coarse * prod
    overflow = np.asarray(prod) - recycle
    recovery = 0.93 * np.exp(-0.5 * (np.log(SIZES / 0.06) / 1.2) ** 2)
    return 0.04 * overflow @ recovery - 1.5 * mill["a"] ** 2 - 0.001 * recycle.sum()


CASES = [
    Case(
        objective,
        lambda: (np.array([0.9, 2.5, 0.15, 2.0, 0.25, 220.0]), SIZES**0.5 / np.sum(SIZES**0.5)),
    )
]
