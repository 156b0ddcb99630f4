"""Astronomical imaging: a galaxy's light profile, blurred by the telescope."""

import numpy as np
from scipy.signal import convolve2d
from scipy.special import j1


def airy(size, scale):
    y, x = np.mgrid[-size : size + 1, -size : size + 1]
    r = np.hypot(x, y) * scale + 1e-9
    psf = (2 * j1(r) / r) ** 2
    return psf / psf.sum()


def loss(components, image):
    y, x = np.indices(image.shape)
    model = np.zeros(image.shape)
    for x0, y0, flux, radius, index in components:
        r = np.sqrt((x - x0) ** 2 + (y - y0) ** 2)
        model += flux * np.exp(-(2 * index - 1 / 3) * ((r / radius) ** (1 / index) - 1))
    return np.sum((convolve2d(model, airy(2, 1.3), mode="same") - image) ** 2)


ARGUMENTS = (np.array([[4.3, 5.1, 1.0, 2.0, 1.0], [5.6, 4.2, 0.4, 1.5, 2.0]]), np.ones((10, 11)))
