"""Glaciology: a shallow-ice glacier that grows under a mass balance."""

import numpy as np


class Glacier:
    def __init__(self, bed, dx):
        self.bed, self.dx, self.ice = bed, dx, np.maximum(0, 80 - 0.2 * np.abs(bed - 2700))

    @property
    def surface(self):
        return self.bed + self.ice

    def advance(self, dt, softness, snow_line):
        slope = np.diff(self.surface) / self.dx
        depth = np.convolve(self.ice, [0.5, 0.5], "valid")
        flux = np.pad(-softness * depth**5 * slope**3, 1)
        balance = np.minimum(0.007 * (self.surface - snow_line), 2.0)
        np.maximum(self.ice + dt * (balance - np.diff(flux) / self.dx), 0, out=self.ice)


def loss(p, bed):
    glacier = Glacier(bed, 200.0)
    for year in np.arange(0, 10, 0.5):
        glacier.advance(0.5, 1e-5 * p[0], 1000 * p[1] + p[2] * year)
    return glacier.ice.sum() / 100


ARGUMENTS = (np.array([2.0, 2.65, 3.0]), np.linspace(3010, 2210, 21))
