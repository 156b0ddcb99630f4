"""Phonetics: the formants of a vocal tract made of lossy tubes, by chained transfer matrices."""

import functools

import numpy as np

FREQUENCIES = np.arange(100.0, 3000.0, 150.0)


def section(area, length, omega):
    gamma = (0.002 * np.sqrt(omega / area) + 1j * omega / 350.0) * length
    z = 400.0 / area
    return np.array([[np.cosh(gamma), z * np.sinh(gamma)], [np.sinh(gamma) / z, np.cosh(gamma)]])


def loss(areas, length):
    spectrum = []
    for f in FREQUENCIES:
        chain = [section(a, length / len(areas), 2 * np.pi * f) for a in areas]
        (a, b), (c, d) = functools.reduce(np.matmul, chain)
        spectrum.append(-20 * np.log10(abs(c * 0.01j * f + d)))
    spectrum = np.array(spectrum)
    weights = np.exp(spectrum / 5 - spectrum.max() / 5)
    return np.average(FREQUENCIES, weights=weights) / 1000 + np.ptp(spectrum) / 50


ARGUMENTS = (np.array([2.6, 1.1, 0.7, 3.2, 6.0, 4.1]), 0.17)
