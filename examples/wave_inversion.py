"""Recover a field of wave speeds from the waves that crossed it, in bounded memory.

`python wave_inversion.py picture.png` also draws the result, with Matplotlib.
"""

import sys

import numpy as np
from scipy.optimize import minimize

import adcompiler as ad

SIZE, STEPS, DT = 40, 200, 0.4  # the grid spacing is 1
ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
RING = np.rint(19.5 + 16 * np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])).astype(int)
PHASE = (np.pi * 0.09 * (DT * np.arange(STEPS) - 12)) ** 2
PULSE = (1 - 2 * PHASE) * np.exp(-PHASE)


def seismogram(speed, source):
    """What the ring of receivers hears when number `source` fires."""
    before, now = np.zeros_like(speed), np.zeros_like(speed)
    heard = np.empty((STEPS, len(RING)))
    courant = (DT * speed[1:-1, 1:-1]) ** 2
    for step in range(STEPS):
        inner = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * inner
        before[1:-1, 1:-1] = 2 * inner - before[1:-1, 1:-1] + courant * laplacian
        before, now = now, before
        now[RING[source, 0], RING[source, 1]] += PULSE[step]
        for k in range(len(RING)):
            heard[step, k] = now[RING[k, 0], RING[k, 1]]
    return heard


def misfit(speed, shot):
    source, observed = shot
    return np.sum((seismogram(speed, source) - observed) ** 2)


def true_speed():
    y, x = np.indices((SIZE, SIZE))
    fast = np.exp(-((x - 14) ** 2 + (y - 16) ** 2) / 18)
    slow = np.exp(-((x - 25) ** 2 + (y - 24) ** 2) / 18)
    return 1 + 0.1 * fast - 0.1 * slow


def survey(count):
    return [(k, seismogram(true_speed(), k)) for k in range(0, len(RING), len(RING) // count)]


def invert(value_and_gradient, iterations):
    """Start from a uniform field, and check that most of its error goes."""

    def flat(vector):
        value, gradient = value_and_gradient(vector.reshape(SIZE, SIZE))
        return value, gradient.ravel()

    start, bounds = np.ones(SIZE**2), [(0.8, 1.2)] * SIZE**2
    fit = minimize(flat, start, jac=True, bounds=bounds, options={"maxiter": iterations})
    speed = fit.x.reshape(SIZE, SIZE)
    left = np.linalg.norm(speed - true_speed()) / np.linalg.norm(1 - true_speed())
    print(f"{left:.0%} of the error in the speed is left after {fit.nfev} gradients")
    assert left < 0.3
    return speed


def draw(speed, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, field, title in zip(panels, (true_speed(), speed), ("True", "Found"), strict=True):
        image = axes.imshow(field, cmap="RdBu", vmin=0.9, vmax=1.1)
        axes.plot(RING[:, 1], RING[:, 0], "k.", markersize=3)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, label="wave speed")
    figure.savefig(file)


if __name__ == "__main__":
    shots = survey(4)
    # One field for each step would take 2.3 MB. With the limit, most are recomputed.
    d = ad.value_and_gradient(misfit, backend="numba", memory_limit="1MB")

    def over_shots(speed):
        values, gradients = zip(*(d(speed, shot) for shot in shots), strict=True)
        return sum(values), sum(gradients)

    found = invert(over_shots, iterations=40)
    if len(sys.argv) > 1:
        draw(found, sys.argv[1])
