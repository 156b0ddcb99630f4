"""Forestry: trees that shade their neighbours, grow, and are thinned."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree


@dataclass
class Tree:
    place: np.ndarray
    diameter: float
    rings: list = field(default_factory=list)

    @property
    def height(self):
        return 1.3 + 30 * (1 - np.exp(-0.04 * self.diameter)) ** 1.2


def loss(p, places):
    stand = [Tree(xy, 8.0 + 1.7 * k) for k, xy in enumerate(places)]
    harvest = 0.0
    for year in range(6):
        near = cKDTree([t.place for t in stand]).query_ball_point([t.place for t in stand], 6.0)
        shade = [
            sum(
                stand[j].height / t.height / np.linalg.norm(stand[j].place - t.place)
                for j in js
                if j != i
            )
            for i, (t, js) in enumerate(zip(stand, near, strict=True))
        ]
        for tree, s in zip(stand, shade, strict=True):
            tree.rings.append(p[0] * tree.diameter ** p[1] * np.exp(-p[2] * s))
            tree.diameter += tree.rings[-1]
        if year % 3 == 2:
            stand.sort(key=lambda t: t.rings[-1])
            felled = stand.pop(0)
            harvest += felled.height * felled.diameter**2 / 1e4
    return harvest + np.mean([np.std(t.rings) + t.height for t in stand])


ARGUMENTS = (np.array([0.2, 0.5, 0.4]), np.random.default_rng(2).uniform(0, 12, (9, 2)))
