"""Comparative biology: an Ornstein-Uhlenbeck trait on a tree, by generalised least squares."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

TREE = ((("a", 1.0), ("b", 1.0), 2.0), ((("c", 0.5), ("d", 0.5), 1.0), ("e", 1.5), 1.5), 0.0)
TRAIT = {"a": 1.2, "b": 0.9, "c": 2.3, "d": 2.6, "e": 1.8}


def shared(node, depth=0.0):
    *children, length = node
    if isinstance(children[0], str):
        return children, np.full((1, 1), depth + length)
    (left, a), (right, b) = (shared(child, depth + length) for child in children)
    corner = np.full((len(left), len(right)), depth + length)
    return left + right, np.block([[a, corner], [corner.T, b]])


def loss(theta):
    pull, noise, error = np.exp(theta)
    names, times = shared(TREE)
    apart = np.add.outer(np.diag(times), np.diag(times)) - 2 * times
    covariance = noise / (2 * pull) * np.exp(-pull * apart) * -np.expm1(-2 * pull * times)
    covariance[np.diag_indices_from(covariance)] += error
    factor = cho_factor(covariance, lower=True)
    y, ones = np.array([TRAIT[name] for name in names]), np.ones(len(names))
    residual = y - ones @ cho_solve(factor, y) / (ones @ cho_solve(factor, ones))
    return 0.5 * residual @ cho_solve(factor, residual) + np.log(factor[0].diagonal()).sum()


ARGUMENTS = (np.array([-0.5, 0.1, -2.0]),)
