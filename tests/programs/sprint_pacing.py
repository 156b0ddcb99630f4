"""Sports science: a cyclist's time over a hilly course, with a store of anaerobic work."""

import enum
import math
from typing import NamedTuple

import numpy as np


class Surface(enum.Enum):
    ASPHALT = 0.004
    GRAVEL = 0.011


class Segment(NamedTuple):
    metres: float
    grade: float
    surface: Surface = Surface.ASPHALT


COURSE = [Segment(800, 0.0), Segment(500, 0.06), Segment(400, -0.03, Surface.GRAVEL)] * 2


def speed(power, segment, mass=78.0):
    angle = math.atan(segment.grade)
    force = mass * 9.81 * (math.sin(angle) + segment.surface.value * math.cos(angle))
    v = 15.0
    for _ in range(50):
        step = (0.17 * v**3 + force * v - power) / (0.51 * v * v + force)
        v -= step
        if math.isclose(step, 0.0, abs_tol=1e-13):
            break
    else:
        raise RuntimeError(f"no speed for {power:.0f} W")
    return v


def loss(watts, critical=260.0, full=20e3):
    store, seconds, lowest = full, 0.0, math.inf
    for power, segment in zip(100 * watts, COURSE, strict=True):
        seconds += (duration := segment.metres / speed(power, segment))
        if power > critical:
            store -= (power - critical) * duration
        else:
            store = full - (full - store) * math.exp(-(critical - power) * duration / full)
        lowest = min(lowest, store)
    return seconds / 60 + max(0.0, 5e3 - lowest) ** 2 / 1e7


ARGUMENTS = (np.array([2.8, 3.5, 2.0, 2.7, 3.7, 2.4]),)
