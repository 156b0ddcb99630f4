"""Quantum computing: the energy of a layered ansatz, simulated on a state vector."""

from functools import reduce

import numpy as np

I2, X, Z = np.eye(2), np.array([[0, 1], [1, 0]]), np.diag([1, -1])
CZ = np.diag([1, 1, 1, -1]).reshape(2, 2, 2, 2)
TERMS = [(-1.0, (Z, Z, I2)), (-1.0, (I2, Z, Z)), (0.5, (X, I2, I2)), (0.5, (I2, X, X))]


def rotation(theta, phi):
    c, s = np.cos(theta / 2), np.sin(theta / 2)
    return np.array([[c, -1j * s], [-1j * s, c]]) @ np.diag(
        [np.exp(-0.5j * phi), np.exp(0.5j * phi)]
    )


def loss(angles):
    psi = np.zeros((2, 2, 2), dtype=complex)
    psi[0, 0, 0] = 1
    for layer in angles:
        for q in range(3):
            psi = np.moveaxis(np.tensordot(rotation(*layer[q]), psi, axes=(1, q)), 0, q)
        for q in range(2):
            psi = np.moveaxis(np.tensordot(CZ, psi, axes=((2, 3), (q, q + 1))), (0, 1), (q, q + 1))
    hamiltonian = sum(w * reduce(np.kron, ops) for w, ops in TERMS)
    psi = psi.ravel()
    return np.vdot(psi, hamiltonian @ psi).real


ARGUMENTS = (np.linspace(0.1, 2.0, 12).reshape(2, 3, 2),)
