"""Neuroscience: fit the conductances of a Hodgkin-Huxley neuron to a voltage trace."""

import numpy as np

REVERSAL = {"Na": 50.0, "K": -77.0, "L": -54.4}


def rates(v):
    alpha = [
        0.1 * (v + 40) / -np.expm1(-(v + 40) / 10),
        0.07 * np.exp(-(v + 65) / 20),
        0.01 * (v + 55) / -np.expm1(-(v + 55) / 10),
    ]
    beta = [
        4 * np.exp(-(v + 65) / 18),
        1 / (1 + np.exp(-(v + 35) / 10)),
        0.125 * np.exp(-(v + 65) / 80),
    ]
    return np.array(alpha), np.array(beta)


def loss(log_g, recorded, dt=0.02):
    g = dict(zip(REVERSAL, np.exp(log_g)))
    v = -65.0
    a, b = rates(v)
    gates = a / (a + b)
    trace = []
    for t in np.arange(len(recorded)) * dt:
        m, h, n = gates
        opened = {"Na": m**3 * h, "K": n**4, "L": 1.0}
        current = sum(g[ion] * opened[ion] * (v - e) for ion, e in REVERSAL.items())
        v += dt * ((10.0 if 0.1 <= t < 0.9 else 0.0) - current)
        a, b = rates(v)
        gates += dt * (a * (1 - gates) - b * gates)
        trace.append(v)
    return np.sqrt(np.mean((np.asarray(trace) - recorded) ** 2))


ARGUMENTS = (np.log([120.0, 36.0, 0.3]), np.linspace(-65, -55, 60))
