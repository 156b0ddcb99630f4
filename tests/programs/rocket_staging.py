"""Aerospace: the ascent of a two-stage rocket through a layered atmosphere."""

import abc
import bisect
import math
from functools import cached_property

import numpy as np

BASES, SCALES = [0.0, 11e3, 25e3], [8.5e3, 6.4e3, 7.2e3]


class Stage(abc.ABC):
    def __init__(self, fuel):
        self.fuel = fuel

    @cached_property
    def dry(self):
        return 0.1 * self.fuel + 50

    @abc.abstractmethod
    def exhaust(self, density): ...


class Booster(Stage):
    def exhaust(self, density):
        return 2900 - 300 * density


class Upper(Stage):
    def exhaust(self, density):
        return 3400.0


def air(height):
    layer = bisect.bisect(BASES, max(height, 0.0)) - 1
    below = sum((b - a) / s for a, b, s in zip(BASES[:layer], BASES[1:], SCALES, strict=False))
    return 1.2 * math.exp(-below - (height - BASES[layer]) / SCALES[layer])


def loss(p):
    stages = [Booster(1e3 * p[0]), Upper(1e3 * p[1])]
    position, velocity, pitch = 0j, 1j, math.pi / 2
    mass = 100 + sum(s.fuel + s.dry for s in stages)
    while stages:
        stage = stages.pop(0)
        flow, dt = stage.fuel / 60, 3.0
        for _ in range(20):
            density = air(position.imag)
            thrust = flow * stage.exhaust(density) * complex(math.cos(pitch), math.sin(pitch))
            velocity += dt * ((thrust - 0.1 * density * abs(velocity) * velocity) / mass - 9.81j)
            position += dt * velocity
            mass -= dt * flow
            pitch -= p[2] * dt / 100
        mass -= stage.dry
    return velocity.real / 1e3 + position.imag / 1e5


ARGUMENTS = (np.array([6.0, 1.5, 0.9]),)
