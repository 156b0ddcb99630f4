"""GNSS displacements round a volcano from two Mogi sources, with correlated noise."""

import math
from dataclasses import dataclass

import numpy as np
from case import Case
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist


@dataclass
class Source:
    x: float
    y: float
    depth: float
    dvol: float

    def displacement(self, east, north, nu=0.25):
        dx, dy = east - self.x, north - self.y
        r = math.hypot(dx, dy)
        c = 1e3 * (1 - nu) * self.dvol / math.pi / (r * r + self.depth**2) ** 1.5
        return c * np.array([dx, dy, self.depth])


def survey():
    rng = np.random.default_rng(11)
    xy = rng.uniform(-9, 9, (70, 2))
    true = Source(0.4, -0.3, 3.5, 4.0)
    return xy, np.array([true.displacement(*s) for s in xy]) + rng.normal(0, 2, (70, 3))


def objective(sources, noise, data):
    xy, obs = data
    white, atmos, length = noise
    res = obs.copy()
    for i, (e, n) in enumerate(xy):
        for s in sources:
            res[i] -= s.displacement(e, n)
    res -= res.mean(axis=0)  # reference frame
    C = atmos**2 * np.exp(-cdist(xy, xy) / length)
    C[np.diag_indices_from(C)] += white**2
    fac = cho_factor(C, lower=True)
    return 0.5 * np.sum(res * cho_solve(fac, res)) + 3 * np.log(np.diag(fac[0])).sum()


CASES = [
    Case(
        objective,
        lambda: (
            [Source(0.2, -0.1, 3.2, 3.1), Source(1.5, 1.0, 8.0, 1.2)],
            (2.2, 1.4, 4.0),
            survey(),
        ),
        wrt=(0, 1),
    )
]
