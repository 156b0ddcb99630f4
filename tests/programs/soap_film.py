"""Colour science: the colour of a soap film, and its distance from a target in CIELAB."""

import numpy as np

WAVES = np.linspace(400, 700, 31)
MATCHING = np.exp(-0.5 * ((WAVES[:, None] - [600, 555, 450]) / [38, 42, 22]) ** 2) * [1.06, 1, 1.8]


def lab(xyz):
    f = np.piecewise(xyz, [xyz > 0.008856], [np.cbrt, lambda t: 7.787 * t + 16 / 116])
    return np.array([116 * f[1] - 16, 500 * (f[0] - f[1]), 200 * (f[1] - f[2])])


def loss(film):
    thickness, index, angle = film
    inside = np.arcsin(np.sin(np.deg2rad(angle)) / index)
    r = np.sin(np.deg2rad(angle) - inside) / np.sin(np.deg2rad(angle) + inside)
    phase = np.exp(4j * np.pi * index * 100 * thickness * np.cos(inside) / WAVES)
    reflected = np.abs(r * (1 - phase) / (1 - r**2 * phase)) ** 2
    colour = lab(np.einsum("w,wc->c", reflected, MATCHING) / MATCHING.sum(0))
    hue = np.degrees(np.arctan2(*colour[:0:-1])) % 360
    return np.linalg.norm(colour - (30, 10, -20)) + hue / 100


ARGUMENTS = (np.array([3.4, 1.33, 25.0]),)
