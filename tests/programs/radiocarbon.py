"""Archaeology: calibrating radiocarbon dates against a curve, with a stratigraphic order."""

import numpy as np
from scipy import integrate, interpolate, special

YEARS = np.linspace(2000.0, 3000.0, 81)
CURVE = interpolate.interp1d(YEARS, YEARS * 0.95 + 30 * np.sin(YEARS / 40), kind="linear")
SAMPLES = np.array(
    [(2250.0, 35.0, 0), (2330.0, 40.0, 0), (2500.0, 30.0, 1), (2580.0, 45.0, 1)],
    dtype=[("age", float), ("error", float), ("phase", int)],
)


def loss(boundaries, offset=5.0):
    edges = np.sort(boundaries) * 1000
    total = 0.0
    for phase in np.unique(SAMPLES["phase"]):
        start, end = edges[phase : phase + 2]
        prior = special.expit((YEARS - start) / 15) * special.expit((end - YEARS) / 15)
        prior /= integrate.simpson(prior, x=YEARS)
        for age, error, _ in SAMPLES[SAMPLES["phase"] == phase]:
            misfit = (age - offset - CURVE(YEARS)) / np.hypot(error, 12.0)
            total -= np.log(np.trapezoid(prior * np.exp(-0.5 * misfit**2), YEARS))
    return total + (CURVE(edges[1]) - 2420) ** 2 / 1e4


ARGUMENTS = (np.array([2.31, 2.82, 2.563]),)
