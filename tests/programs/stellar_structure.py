"""Stellar physics: a polytrope's radius by shooting, and a partition function by quadrature."""

import numpy as np
from scipy import constants, integrate, optimize


def lane_emden(index, radius, steps=40):
    h, xi, y = radius / steps, 1e-6, np.array([1.0, 0.0])

    def slope(xi, y):
        return np.array([y[1], -np.sign(y[0]) * np.abs(y[0]) ** index - 2 * y[1] / xi])

    for _ in range(steps):
        y = y + h * slope(xi + h / 2, y + h / 2 * slope(xi, y))
        xi += h
    return y


def loss(p):
    index, degeneracy = p
    radius = optimize.newton(lambda r: lane_emden(index, r)[0], 3.5, tol=1e-13)
    mass = -(radius**2) * lane_emden(index, radius)[1]
    fermi, _ = integrate.quad(lambda e: np.sqrt(e) / (1 + np.exp(e - degeneracy)), 0, 40)
    return mass * fermi * constants.golden / radius


ARGUMENTS = (np.array([1.5, 0.7]),)
