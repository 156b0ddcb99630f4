"""Wind energy: the power of a rotor by blade-element momentum theory."""

import math
from dataclasses import dataclass

import numpy as np

ALPHA = np.radians([-10, 0, 8, 14, 20, 45, 90])
LIFT = np.array([-0.7, 0.3, 1.1, 1.4, 1.1, 0.9, 0.0])
DRAG = np.array([0.02, 0.008, 0.012, 0.03, 0.15, 0.9, 1.8])


@dataclass(frozen=True)
class Rotor:
    radius: float = 20.0
    blades: int = 3
    omega: float = 2.8

    def tip_loss(self, r, phi):
        f = self.blades / 2 * (self.radius - r) / (r * abs(math.sin(phi)))
        return 2 / math.pi * math.acos(math.exp(-f))


def loss(design, rotor, wind=8.0):
    chords, twists = design
    radii = np.linspace(0.25, 0.95, len(chords)) * rotor.radius
    torque = np.empty_like(radii)
    for i, (r, c, twist) in enumerate(zip(radii, chords, twists)):
        a = b = 0.0
        solidity = rotor.blades * c / (math.tau * r)
        for _ in range(25):
            phi = math.atan2(wind * (1 - a), rotor.omega * r * (1 + b))
            cl, cd = (np.interp(phi - twist, ALPHA, table) for table in (LIFT, DRAG))
            cn, ct = (
                cl * math.cos(phi) + cd * math.sin(phi),
                cl * math.sin(phi) - cd * math.cos(phi),
            )
            f = rotor.tip_loss(r, phi)
            a = 0.5 * a + 0.5 * min(0.4, 1 / (4 * f * math.sin(phi) ** 2 / (solidity * cn) + 1))
            b = 1 / (2 * f * math.sin(2 * phi) / (solidity * ct) - 1)
        torque[i] = 0.6 * (wind * (1 - a) / math.sin(phi)) ** 2 * c * ct * r
    return -rotor.blades * rotor.omega * np.trapezoid(torque, radii) / 1e5


ARGUMENTS = (np.array([[1.5, 1.2, 0.9, 0.6], [0.25, 0.12, 0.05, 0.01]]), Rotor())
