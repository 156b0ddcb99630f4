"""Solid-state physics: fit the hoppings of a tight-binding chain to its bands."""

import numpy as np


def hamiltonian(onsite, hopping):
    h = np.diag(onsite) + np.diag(hopping, 1)
    return h + np.triu(h, 1).T


def loss(p, target):
    error = 0.0
    for row, k in zip(target, np.linspace(0, np.pi, len(target))):
        h = hamiltonian(p[:3], p[3:5] * (1 + 0.2 * np.cos(k)))
        energies, states = np.linalg.eigh(h)
        occupied = 1 / (1 + np.exp(4 * energies))
        charge = (states**2 * occupied).sum(axis=1)
        error += np.square(energies - row).sum() + 0.1 * charge.var()
    return error


ARGUMENTS = (np.array([-1.0, 0.2, 1.3, 0.5, 0.7]), np.linspace(-1, 1, 15).reshape(5, 3))
