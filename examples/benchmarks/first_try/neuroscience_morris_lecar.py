"""Subthreshold voltage responses of a Morris-Lecar cell fitted to current-clamp sweeps."""

from math import cosh, tanh

import numpy as np
from case import Case


class Cell:
    E = {"Ca": 120.0, "K": -84.0, "leak": -60.0}

    def __init__(self, g, cm=20.0, phi=0.04):
        self.g, self.cm, self.phi = g, cm, phi
        self.reset()

    def reset(self):
        self.v = -60.0
        self.w = self.boltz(self.v, 2.0, 30.0)

    @staticmethod
    def boltz(v, half, slope):
        return 0.5 * (1 + tanh((v - half) / slope))

    def step(self, inj, dt):
        gates = {"Ca": self.boltz(self.v, -1.2, 18.0), "K": self.w, "leak": 1}
        ionic = sum(self.g[ch] * gates[ch] * (self.v - e) for ch, e in self.E.items())
        self.w += dt * self.phi * cosh((self.v - 2) / 60) * (self.boltz(self.v, 2.0, 30.0) - self.w)
        self.v += dt * (inj - ionic) / self.cm
        return self.v


def sweeps():
    rng = np.random.default_rng(0)
    t = np.arange(400) * 0.25
    return {
        amp: -60 + 0.4 * amp * (1 - np.exp(-np.maximum(t - 10, 0) / 9)) + rng.normal(0, 0.3, 400)
        for amp in (-20, 15, 40)
    }


def objective(conductances, kinetics, recordings):
    cell = Cell(conductances, **kinetics)
    err = 0
    for amp, rec in sorted(recordings.items()):
        cell.reset()
        trace = np.array([cell.step(amp if i >= 40 else 0.0, 0.25) for i in range(len(rec))])
        err += np.mean((trace - rec) ** 2)
    return err / len(recordings)


CASES = [
    Case(
        objective,
        lambda: ({"Ca": 4.4, "K": 8.0, "leak": 2.0}, {"cm": 20.0, "phi": 0.04}, sweeps()),
        wrt=(0, 1),
    )
]
