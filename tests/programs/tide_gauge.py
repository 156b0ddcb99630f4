"""Oceanography: tidal constituents by least squares, and the spectrum of what is left."""

import numpy as np
from scipy import signal

HOURS = np.arange(96.0)
LEVEL = np.cos(0.506 * HOURS + 0.3) + 0.4 * np.sin(0.262 * HOURS) + 0.1 * np.cos(HOURS**1.3)


def loss(periods):
    phases = 2 * np.pi * HOURS[:, np.newaxis] / periods
    design = np.hstack([np.ones((len(HOURS), 1)), np.cos(phases), np.sin(phases)])
    amplitudes, *_ = np.linalg.lstsq(design, LEVEL, rcond=None)
    surge = signal.detrend(LEVEL - design @ amplitudes)
    _, power = signal.welch(surge, nperseg=32)
    envelope = np.abs(signal.hilbert(surge))
    form = np.hypot(*amplitudes[1:].reshape(2, -1))
    return np.log(power[1:]).mean() + envelope.max() + form[1] / form[0]


ARGUMENTS = (np.array([12.3, 24.2]),)
