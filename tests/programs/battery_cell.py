"""Electrochemistry: an equivalent circuit of a cell, run through a test protocol."""

import enum

import numpy as np
from scipy.interpolate import CubicSpline

OPEN_CIRCUIT = CubicSpline([0, 0.2, 0.5, 0.8, 1], [3.0, 3.55, 3.7, 3.95, 4.2])


class Mode(enum.Enum):
    REST = 0
    CURRENT = 1
    POWER = 2


PROTOCOL = [(Mode.CURRENT, 2.0, 12), (Mode.REST, 0.0, 6), (Mode.POWER, 9.0, 12)]


def loss(p, dt=20.0):
    r0, r1, tau, capacity = p
    charge, relaxation, volts, error = 0.9, 0.0, 4.0, 0.0
    for mode, level, steps in PROTOCOL:
        for _ in range(steps):
            match mode:
                case Mode.CURRENT:
                    current = level
                case Mode.POWER:
                    current = level / volts
                case _:
                    current = 0.0
            charge -= current * dt / (3600 * capacity)
            relaxation += (current * r1 - relaxation) * -np.expm1(-dt / tau)
            volts = OPEN_CIRCUIT(charge) - relaxation - current * r0
            error += (volts - 3.8) ** 2
    return error


ARGUMENTS = (np.array([0.03, 0.02, 60.0, 2.4]),)
