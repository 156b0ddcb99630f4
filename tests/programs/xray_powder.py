"""Crystallography: refine a cubic cell and its peak shapes against a powder pattern."""

import itertools

import numpy as np
from scipy.special import erfc

ATOMS = np.array(
    [(11, 0.0, 0.0, 0.0), (17, 0.5, 0.5, 0.5)],
    dtype=[("z", int), ("x", float), ("y", float), ("w", float)],
)


def peak(offset, width, decay=8.0):
    return np.exp(decay * (decay * width**2 / 2 - offset).clip(max=20)) * erfc(
        (decay * width**2 - offset) / (width * 2**0.5)
    )


def loss(p, two_theta, counts):
    model = np.polyval(p["background"], two_theta)
    for hkl in itertools.combinations_with_replacement(range(3), 3):
        if not any(hkl):
            continue
        h, k, m = hkl
        s = np.linalg.norm(hkl) / (2 * p["cell"])
        phase = 2j * np.pi * (h * ATOMS["x"] + k * ATOMS["y"] + m * ATOMS["w"])
        factor = np.sum(ATOMS["z"] * np.exp(phase - p["b"] * s**2))
        model += 0.01 * abs(factor) ** 2 * peak(two_theta - 2 * np.arcsin(1.54 * s), p["width"])
    return np.average((model - counts) ** 2, weights=1 / counts)


ARGUMENTS = (
    {"cell": 4.1, "b": 1.2, "width": 0.05, "background": np.array([0.3, 1.0])},
    np.linspace(0.3, 1.5, 30),
    np.linspace(2, 4, 30),
)
