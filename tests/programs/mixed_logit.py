"""Econometrics: the simulated likelihood of a mixed logit model."""

import numpy as np
from scipy.special import logsumexp


def loss(theta, features, chosen, draws=8, seed=3):
    people, _, k = features.shape
    mean, log_sd = np.split(theta, [k])
    rng = np.random.default_rng(seed)
    total = 0.0
    for i in range(people):
        tastes = mean + np.exp(log_sd) * rng.standard_normal((draws, k))
        utility = tastes @ features[i].T
        log_p = utility[:, chosen[i]] - logsumexp(utility, axis=1)
        total -= logsumexp(log_p) - np.log(draws)
    return total


_rng = np.random.default_rng(0)
ARGUMENTS = (np.array([0.5, -0.3, -1.0, -0.5]), _rng.normal(size=(9, 3, 2)), _rng.integers(0, 3, 9))
