"""Plasma physics: heat transport with a critical gradient, by an implicit banded step."""

import numpy as np
from scipy.linalg import solve_banded


def loss(p, cells=24, steps=12, dt=0.02, verbose=False):
    faces = np.linspace(0, 1, cells + 1)
    r = 0.5 * (faces[1:] + faces[:-1])
    dr, temperature = faces[1], 0.2 + 2 * (1 - r**2)
    source = p[0] * np.exp(-(((r - p[1]) / 0.2) ** 2))
    for step in range(steps):
        steepness = -np.gradient(np.log(temperature), r, edge_order=2)
        chi = np.interp(faces, r, 0.3 + p[2] * np.logaddexp(0, steepness - p[3]) ** 1.5)
        flux = dt * faces * chi / dr**2
        bands = np.zeros((3, cells))
        bands[0, 1:], bands[2, :-1] = -flux[1:-1] / r[:-1], -flux[1:-1] / r[1:]
        bands[1] = 1 + (flux[1:] + flux[:-1]) / r
        right = temperature + dt * source
        right[-1] += flux[-1] / r[-1] * 0.2
        temperature = solve_banded((1, 1), bands, right, overwrite_b=True)
        if step == steps - 1:
            print(f"core temperature {temperature[0]:.3f}")
    return -np.sum(
        r * dr * np.select([temperature > 1, temperature > 0.5], [temperature**2, temperature], 0.1)
    )


ARGUMENTS = (np.array([6.0, 0.3, 0.2, 2.5]),)
