"""Sports rating: the strengths of runners, from the finishing orders of races."""

import numpy as np


def loss(skill, races, half_life=3.0):
    total = 0.0
    for age, race in enumerate(reversed(races)):
        remaining = list(race)
        while len(remaining) > 1:
            winner = remaining.pop(0)
            rivals = np.logaddexp.reduce(skill[remaining])
            total += 0.5 ** (age / half_life) * np.logaddexp(0, rivals - skill[winner])
    return total + 0.1 * skill @ skill


ARGUMENTS = (np.linspace(-1, 1, 6), [[0, 3, 2], [5, 1, 0, 4], [2, 4], [3, 5, 1, 2, 0]])
