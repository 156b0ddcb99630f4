"""Lennard-Jones energy of 500 particles in a periodic box, with a cutoff: i < j loops."""

import numpy as np
from support import vectorised

WRT = (0,)
CUTOFF, DENSITY = 2.5, 0.8


def objective(positions, box):
    n = len(positions)
    energy = 0.0
    for i in range(n):
        for j in range(i + 1, n):
            r2 = 0.0
            for k in range(3):
                delta = positions[i, k] - positions[j, k]
                delta -= box * np.rint(delta / box)
                r2 += delta * delta
            if r2 < CUTOFF**2:
                inverse6 = 1.0 / r2**3
                energy += 4.0 * (inverse6 * inverse6 - inverse6)
    return energy


def arguments(scale=1):
    rng = np.random.default_rng(5)
    n = round(500 * scale**0.5)
    side, box = int(np.ceil(n ** (1 / 3))), (n / DENSITY) ** (1 / 3)
    sites = rng.permutation(np.indices((side,) * 3).reshape(3, -1).T)[:n]
    return (sites + rng.uniform(-0.08, 0.08, (n, 3))) * box / side, box


def jax_objective(positions, box):
    import jax.numpy as jnp

    deltas = (x[:, None] - x for x in positions.T)
    r2 = sum((delta - box * jnp.rint(delta / box)) ** 2 for delta in deltas)
    near = (r2 < CUTOFF**2) & ~jnp.eye(len(positions), dtype=bool)
    inverse6 = 1.0 / jnp.where(near, r2, 1.0) ** 3  # a masked pair sits at r = 1, where E = 0
    return 2.0 * jnp.sum(inverse6 * inverse6 - inverse6)


def torch_objective(positions, box):
    import torch

    i, j = torch.triu_indices(len(positions), len(positions), 1)
    delta = positions.index_select(0, i) - positions.index_select(0, j)
    r2 = (delta - box * torch.round(delta.detach() / box)).square().sum(1)
    inverse6 = r2[r2 < CUTOFF**2].reciprocal() ** 3
    return 4.0 * (inverse6 * inverse6 - inverse6).sum()


@vectorised
def by_hand(positions, box):
    """One pass for energy and gradient, on separate coordinates, with a mask for the cutoff."""
    n, per_box = len(positions), 1.0 / box
    x, y, z = positions[:, 0].copy(), positions[:, 1].copy(), positions[:, 2].copy()
    gx, gy, gz, gradient = np.zeros(n), np.zeros(n), np.zeros(n), np.empty((n, 3))
    energy = 0.0
    for i in range(n - 1, -1, -1):
        xi, yi, zi, sx, sy, sz = x[i], y[i], z[i], gx[i], gy[i], gz[i]
        for j in range(i):
            dx, dy, dz = xi - x[j], yi - y[j], zi - z[j]
            dx -= box * np.rint(dx * per_box)
            dy -= box * np.rint(dy * per_box)
            dz -= box * np.rint(dz * per_box)
            r2 = dx * dx + dy * dy + dz * dz
            inverse2 = (1.0 if r2 < CUTOFF**2 else 0.0) / r2
            inverse6 = inverse2 * inverse2 * inverse2
            energy += inverse6 * (inverse6 - 1.0)
            slope = (24.0 - 48.0 * inverse6) * inverse6 * inverse2
            sx, sy, sz = sx + slope * dx, sy + slope * dy, sz + slope * dz
            gx[j] -= slope * dx
            gy[j] -= slope * dy
            gz[j] -= slope * dz
        gradient[i, 0], gradient[i, 1], gradient[i, 2] = sx, sy, sz
    return 4.0 * energy, (gradient,)
