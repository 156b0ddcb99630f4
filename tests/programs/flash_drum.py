"""Chemical engineering: the recovery of a train of flash drums."""

from typing import NamedTuple

import numpy as np

ANTOINE = np.array([[4.018, 1203.8, -53.2], [4.078, 1343.9, -53.8], [4.146, 1474.4, -55.4]])


class Stream(NamedTuple):
    rate: float
    fractions: np.ndarray


def flash(feed, temperature, pressure=1.0):
    a, b, c = ANTOINE.T
    k = 10 ** (a - b / (temperature + c)) / pressure
    z, vapour = feed.fractions, 0.5
    if z @ k <= 1:
        return None, feed
    while True:
        terms = (k - 1) / (1 + vapour * (k - 1))
        change = z @ terms / (z @ terms**2)
        vapour += change
        if abs(change) < 1e-13:
            break
    x = z / (1 + vapour * (k - 1))
    return Stream(feed.rate * vapour, k * x), feed._replace(
        rate=feed.rate * (1 - vapour), fractions=x
    )


def loss(temperatures):
    liquid, tops = Stream(100.0, np.array([0.4, 0.35, 0.25])), []
    for t in temperatures:
        top, liquid = flash(liquid, t)
        if top is not None:
            tops.append(top)
    return -sum(s.rate * s.fractions[0] ** 2 for s in tops)


ARGUMENTS = (np.array([350.0, 374.0, 379.0]),)
