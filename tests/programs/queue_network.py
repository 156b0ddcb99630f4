"""Operations research: mean value analysis of a closed network, and a blocking probability."""

import itertools
import math
from collections import defaultdict

import numpy as np
import scipy.linalg

ROUTES = {("cpu", "disk"): 0.6, ("cpu", "net"): 0.4, ("disk", "cpu"): 1.0, ("net", "cpu"): 1.0}


def loss(rates, customers=7):
    names = sorted({name for pair in ROUTES for name in pair})
    routing = np.zeros((3, 3))
    for (a, b), share in ROUTES.items():
        routing[names.index(a), names.index(b)] = share
    visits = np.abs(scipy.linalg.null_space(routing.T - np.eye(3))[:, 0])
    queue = defaultdict(float)
    for n in range(1, customers + 1):
        wait = {name: (1 + queue[name]) / rate for name, rate in zip(names, rates, strict=True)}
        flow = n / np.dot(visits, list(wait.values()))
        queue.update({name: flow * v * wait[name] for name, v in zip(names, visits, strict=True)})
    terms = list(itertools.accumulate(range(1, 6), lambda t, k: t * flow / k, initial=1.0))
    generator = np.diag([flow] * 3, 1) + np.diag([rates[0]] * 3, -1)
    np.fill_diagonal(generator, -generator.sum(axis=1))
    return terms[-1] / math.fsum(terms) + scipy.linalg.expm(0.5 * generator)[0, -1] - flow


ARGUMENTS = (np.array([3.0, 1.7, 2.2]),)
