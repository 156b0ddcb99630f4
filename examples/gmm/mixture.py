"""ADBench's Gaussian mixture objective in loop style, and a reader for its input files."""

import math
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[1] / "data" / "adbench"


def logsumexp(v):
    top = np.max(v)
    return top + np.log(np.sum(np.exp(v - top)))


def wishart_constant(d, gamma, m):
    dof = d + m + 1
    log_multigamma = 0.25 * d * (d - 1) * math.log(math.pi)
    for j in range(d):
        log_multigamma += math.lgamma(0.5 * (dof - j))
    return dof * d * math.log(gamma / math.sqrt(2.0)) - log_multigamma


def objective(alphas, means, icf, x, gamma, m):
    """A row of `icf` is a triangular factor Q: its log diagonal, then the rest by columns."""
    n, d = x.shape
    k = len(alphas)
    diagonal = np.exp(icf[:, :d])
    log_det = np.sum(icf[:, :d], axis=1)
    centred, y, terms = np.empty(d), np.empty(d), np.empty(k)
    total = -0.5 * n * d * math.log(2.0 * math.pi)
    for i in range(n):
        for c in range(k):
            for a in range(d):
                centred[a] = x[i, a] - means[c, a]
                y[a] = diagonal[c, a] * centred[a]
            at = d
            for a in range(d):
                for b in range(a + 1, d):
                    y[b] += icf[c, at] * centred[a]
                    at += 1
            distance = 0.0
            for a in range(d):
                distance += y[a] ** 2
            terms[c] = alphas[c] + log_det[c] - 0.5 * distance
        total += logsumexp(terms)
    frobenius = np.sum(diagonal**2) + np.sum(icf[:, d:] ** 2)
    prior = 0.5 * gamma**2 * frobenius - m * np.sum(log_det) - k * wishart_constant(d, gamma, m)
    return total - n * logsumexp(alphas) + prior


def read(name):
    numbers = np.array((DATA / name).read_text().split(), dtype=float)
    d, k, n = map(int, numbers[:3])
    alphas, means, icf, x = np.split(numbers[3:-2], np.cumsum([k, k * d, k * d * (d + 1) // 2]))
    gamma, m = float(numbers[-2]), int(numbers[-1])
    return alphas, means.reshape(k, d), icf.reshape(k, -1), x.reshape(n, d), gamma, m
