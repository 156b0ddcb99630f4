"""Architectural acoustics: a shoebox room's decay time, by image sources."""

import itertools

import numpy as np

SOURCE, EAR = np.array([1.1, 1.7, 1.2]), np.array([3.2, 2.3, 1.6])


def loss(room, absorption=(0.2, 0.3, 0.15)):
    arrivals, energies = [], []
    for order in itertools.product(range(-2, 3), repeat=3):
        n = np.array(order)
        image = np.where(n % 2, (n + 1) * room - SOURCE, n * room + SOURCE)
        distance = np.sqrt(((image - EAR) ** 2).sum())
        arrivals.append(distance / 343 * 500)
        energies.append(np.prod(np.subtract(1, absorption) ** np.abs(n)) / distance**2)
    part, whole = np.modf(arrivals)
    bins = whole.astype(int)
    response = np.bincount(bins, (1 - part) * energies, 40) + np.bincount(
        bins + 1, part * energies, 40
    )
    decay = 10 * np.log10(np.flip(np.flip(response).cumsum())[:20] / response.sum())
    slope, _ = np.polyfit(np.arange(20) / 500, decay, 1)
    return -60 / slope


ARGUMENTS = (np.array([5.03, 4.07, 2.9]),)
RTOL = 1e-3  # finite differences step over some of its many kinks
