"""Geotechnics: Bishop's factor of safety for a slip circle, ported from Fortran."""

import logging

import numpy as np

log = logging.getLogger(__name__)
NSLICE = 20
WEIGHT, ALPHA = np.zeros(NSLICE), np.zeros(NSLICE)


def slices(xc, yc, radius):
    x, width = np.linspace(xc - 0.6 * radius, xc + 0.7 * radius, NSLICE, retstep=True)
    for i in range(NSLICE):
        top = np.interp(x[i], [-50, 0, 20, 50], [0, 0, 10, 10])
        depth = top - (yc - np.sqrt(radius**2 - (x[i] - xc) ** 2))
        WEIGHT[i] = 19.0 * width * depth if depth > 0 else 0.0
        ALPHA[i] = np.arcsin((x[i] - xc) / radius)
    return width


def loss(circle, cohesion=12.0, friction=25.0):
    width = slices(*circle)
    tan_phi, safety, previous, rounds = np.tan(np.radians(friction)), 1.0, 0.0, 0
    while abs(safety - previous) > 1e-13:
        m = np.cos(ALPHA) + np.sin(ALPHA) * tan_phi / safety
        resisting = ((cohesion * width * (WEIGHT > 0) + WEIGHT * tan_phi) / m).sum()
        previous, safety = safety, resisting / WEIGHT.dot(np.sin(ALPHA))
        rounds += 1
        log.debug("round %d: %.4f", rounds, safety)
    return safety


ARGUMENTS = (np.array([6.3, 21.0, 22.5]),)
