"""Annual energy of a small wind farm with Gaussian wakes, less cable cost."""

import itertools

import numpy as np
from case import Case

D = 0.126  # rotor, km
CT = 0.78
ROSE = {d: f for d, f in zip(range(7, 360, 30), [4, 4, 5, 7, 6, 6, 9, 14, 16, 13, 10, 6])}


def power(u):
    return 5.0 / (1 + np.exp(-(u - 8.6) / 1.3))


def rotate(xy, deg):
    a = np.deg2rad(270 - deg)
    return xy @ np.array([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]])


def objective(xy, site):
    speeds = np.arange(3.5, 24)
    k, c = site["weibull"]
    pdf = k / c * (speeds / c) ** (k - 1) * np.exp(-((speeds / c) ** k))
    aep = 0.0
    for direction, pct in ROSE.items():
        p = rotate(xy, direction)
        order = np.argsort(p[:, 0])
        frac = np.ones(len(p))
        for rank, i in enumerate(order):
            for j in order[:rank]:
                dx, dy = p[i] - p[j]
                sigma = site["k"] * dx + D / np.sqrt(8)
                deficit = 1 - np.sqrt(1 - CT * D**2 / (8 * sigma**2))
                frac[i] *= 1 - deficit * np.exp(-0.5 * (dy / sigma) ** 2)
        aep += pct / 100 * 8.76 * (power(np.outer(frac, speeds)) @ pdf).sum()
    crowding = sum((2 * D / np.linalg.norm(a - b)) ** 6 for a, b in itertools.combinations(xy, 2))
    cable = np.linalg.norm(np.diff(xy, axis=0), axis=1).sum()
    return -aep + 0.4 * cable + crowding


def layout():
    grid = np.array(list(itertools.product([0, 0.7, 1.4], repeat=2)))
    return grid + np.random.default_rng(2).normal(0, 0.07, grid.shape)


CASES = [Case(objective, lambda: (layout(), {"weibull": (2.1, 9.4), "k": 0.035}))]
