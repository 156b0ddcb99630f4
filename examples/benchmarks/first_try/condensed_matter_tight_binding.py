"""Three-band tight-binding model fitted to photoemission peak positions along a path."""

import cmath

import numpy as np
from case import Case

POINTS = {"G": (0.05, 0.02), "X": (np.pi, 0.1), "M": (3.0, 2.8)}


def kpath(labels, n=30):
    segs = [
        np.linspace(POINTS[a], POINTS[b], n, endpoint=False) for a, b in zip(labels, labels[1:])
    ]
    return np.concatenate(segs)


def hamiltonian(k, ed, ep, tpd, tpp, tdd):
    kx, ky = k
    fx, fy = 1 - cmath.exp(-1j * kx), 1 - cmath.exp(-1j * ky)
    H = np.zeros((3, 3), dtype=complex)
    H[0, 1] = tpd * fx
    H[0, 2] = -tpd * fy
    H[1, 2] = tpp * fx.conjugate() * fy
    H = H + H.conj().T
    H += np.diag([ed - 2 * tdd * (np.cos(kx) + np.cos(ky)), ep, ep - 0.2])
    return H


def make_data():
    ks = kpath("GXMG")
    e = np.array([np.linalg.eigvalsh(hamiltonian(k, 0, -3.3, 1.3, 0.6, 0.05)) for k in ks])
    e += np.random.default_rng(8).normal(0, 0.04, e.shape)
    e[e > 1.2] = np.nan  # above the Fermi level
    return ks, e


def objective(params, data):
    ks, peaks = data
    bands = np.empty_like(peaks)
    d_weight = 0
    for i, k in enumerate(ks):
        w, v = np.linalg.eigh(hamiltonian(k, *params))
        bands[i] = w
        d_weight += abs(v[0, -1]) ** 2 / len(ks)
    return np.sqrt(np.nanmean((bands - peaks) ** 2)) + (d_weight - 0.7) ** 2


CASES = [Case(objective, lambda: (np.array([0.1, -3.1, 1.2, 0.5, 0.08]), make_data()))]
