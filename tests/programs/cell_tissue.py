"""Developmental biology: a vertex model of an epithelium, relaxed by gradient descent."""

import adcompiler as ad
import numpy as np

CELLS = [[0, 1, 4, 3], [1, 2, 5, 4], [3, 4, 7, 6], [4, 5, 8, 7]]
START = np.array([(x + 0.1 * y * y, y + 0.05 * x) for y in range(3) for x in range(3)], float)


def energy(vertices, tension, target):
    total = 0.0
    for k, cell in enumerate(CELLS):
        x, y = vertices[cell].T
        area = 0.5 * abs(np.dot(x, np.roll(y, -1)) - np.dot(y, np.roll(x, -1)))
        edges = np.linalg.norm(np.diff(vertices[cell + cell[:1]], axis=0), axis=1)
        total += (area - target[k]) ** 2 + tension * edges.sum() ** 2
    return total


force = ad.gradient(energy)


def loss(p):
    vertices = START.copy()
    for _ in range(5):
        vertices -= 0.05 * force(vertices, p[0], p[1:])
    inertia = np.cov(vertices, rowvar=False)
    small, large = np.linalg.eigvalsh(inertia)
    return np.sqrt(large / small)


ARGUMENTS = (np.array([0.02, 1.0, 1.3, 0.8, 1.1]),)
