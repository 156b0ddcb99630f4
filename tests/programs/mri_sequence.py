"""Magnetic resonance: the contrast of a pulse train, by extended phase graphs."""

import cmath

import numpy as np


def pulse(angle, phase):
    c, s, e = np.cos(angle / 2) ** 2, np.sin(angle / 2) ** 2, cmath.exp(1j * phase)
    t = np.sin(angle)
    return np.array(
        [
            [c, e**2 * s, -1j * e * t],
            [s / e**2, c, 1j * t / e],
            [-0.5j * t / e, 0.5j * e * t, np.cos(angle)],
        ]
    )


def echoes(angles, t1, t2, spacing=10.0):
    states = np.zeros((3, len(angles) + 1), np.complex128)
    states[2, 0] = 1
    for n, angle in enumerate(angles):
        states = pulse(angle, 0.3 * n * n) @ states
        yield abs(states[0, 0])
        states *= np.exp(-spacing / np.array([[t2], [t2], [t1]]))
        states[2, 0] += 1 - np.exp(-spacing / t1)
        states[0, 1:], states[1, :-1] = states[0, :-1], states[1, 1:]
        states[0, 0] = states[1, 0].conjugate()


def loss(angles):
    grey, white = (
        np.fromiter(echoes(angles, *tissue), float) for tissue in [(1300, 110), (800, 80)]
    )
    return np.corrcoef(grey, white)[0, 1] - np.abs(grey - white).mean()


ARGUMENTS = (np.linspace(0.3, 1.2, 10),)
