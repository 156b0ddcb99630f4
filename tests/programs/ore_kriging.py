"""Mining: a pit's value from kriged grades, with an anisotropic spherical variogram."""

import heapq

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

HOLES = np.random.default_rng(8).uniform(0, 10, (9, 2))
GRADES = 1 + np.sin(HOLES[:, 0] / 2) * np.cos(HOLES[:, 1] / 3)


def spherical(h, sill, reach):
    r = np.minimum(h / reach, 1.0)
    return sill * (1.5 * r - 0.5 * r**3)


def loss(p):
    sill, reach, angle, ratio = p
    c, s = np.cos(angle), np.sin(angle)
    stretch = np.array([[c, s], [-s, c]]) / [[1.0], [ratio]]
    blocks = np.stack(np.meshgrid(*2 * [np.arange(1.0, 10, 2)]), -1).reshape(-1, 2)
    system = np.pad(
        spherical(squareform(pdist(HOLES @ stretch.T)), sill, reach), (0, 1), constant_values=1
    )
    system[-1, -1] = 0
    sides = np.vstack(
        [spherical(cdist(HOLES @ stretch.T, blocks @ stretch.T), sill, reach), np.ones(25)]
    )
    weights = np.linalg.solve(system, sides)
    grade, variance = GRADES @ weights[:-1], np.einsum("ij,ij->j", weights, sides)
    best = heapq.nlargest(5, zip(grade - 0.3 * np.sqrt(variance), range(25), strict=True))
    return sum(value * 0.9**year for year, (value, _) in enumerate(best))


ARGUMENTS = (np.array([0.4, 7.0, 0.5, 0.7]),)
