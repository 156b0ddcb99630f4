"""Psychometrics: the marginal likelihood of a graded response model, by quadrature."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.stats import norm


def loss(items, answers, points=9):
    nodes, weights = hermegauss(points)
    log_like = np.zeros((len(answers), points))
    for j, (slope, first, *gaps) in enumerate(items):
        cuts = first + np.concatenate(([0.0], np.cumsum(np.exp(gaps))))
        above = norm.cdf(slope * (nodes[:, None] - cuts))
        p = -np.diff(np.column_stack([np.ones(points), above, np.zeros(points)]), axis=1)
        seen = answers[:, j] >= 0
        log_like[seen] += np.log(p[:, answers[seen, j]].T)
    return -np.log(np.exp(log_like) @ weights / weights.sum()).sum()


ARGUMENTS = (
    np.array([[0.8, -0.5, 0.1, -0.2], [0.6, -1.0, -0.3, 0.2]]),
    np.array([[0, 1], [3, 2], [-1, 3], [2, 2], [1, -1]]),
)
