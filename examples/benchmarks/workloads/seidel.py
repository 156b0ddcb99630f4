"""In-place Gauss-Seidel sweeps for a Poisson problem: scalar loops, 128 x 128, 50 sweeps."""

import numpy as np
from support import ordered

WRT = (0,)


def objective(source, target, sweeps):
    n, m = source.shape
    u = np.zeros((n, m))
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                neighbours = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                u[i, j] = 0.25 * (neighbours + source[i, j])
    return 0.5 * np.sum((u - target) ** 2)


def arguments(scale=1):
    source, target = np.random.default_rng(4).normal(size=(2, 128, 128))
    return source, target, 50 * scale


def jax_objective(source, target, sweeps):
    """The same sweep as a wavefront: the points of an anti-diagonal are independent."""
    import jax
    import jax.numpy as jnp

    n, m = source[1:-1, 1:-1].shape
    i, j = np.indices((n, m))
    weights = np.zeros((n + m - 1, n))
    weights[i + j, i] = 0.25
    skewed = jnp.zeros_like(weights).at[i + j, i].set(source[1:-1, 1:-1])

    def diagonal(previous, inputs):
        known, weight = inputs
        new = weight * (known + previous + jnp.pad(previous[:-1], (1, 0)))
        return new, new

    def sweep(u, _):
        ahead = jnp.pad(u[1:], (0, 1))
        known = skewed + ahead[:, :-1] + ahead[:, 1:]
        return jax.lax.scan(diagonal, jnp.zeros(n), (known, weights))[1], None

    u, _ = jax.lax.scan(sweep, jnp.zeros_like(skewed), length=sweeps)
    return 0.5 * jnp.sum((jnp.pad(u[i + j, i], 1) - target) ** 2)


def torch_objective(source, target, sweeps):
    """A row at a time: u[j] = (u[j - 1] + b[j]) / 4 is a product with a triangular matrix."""
    import torch

    inner, u = source[1:-1, 1:-1], torch.zeros_like(source)
    j = torch.arange(inner.shape[1], dtype=source.dtype)
    solver = torch.triu(0.25 ** (j - j[:, None] + 1.0))
    for _ in range(sweeps):
        rows = [u[0, 1:-1]]
        for known in u[2:, 1:-1] + u[1:-1, 2:] + inner:
            rows.append((rows[-1] + known) @ solver)
        u = torch.nn.functional.pad(torch.stack(rows[1:]), (1, 1, 1, 1))
    return 0.5 * ((u - target) ** 2).sum()


@ordered
def sweep(u, source):
    """The left neighbour stays in a register and joins last: one multiply-add on the chain."""
    for i in range(len(u) - 2):
        above, row, below, f = u[i], u[i + 1], u[i + 2], source[i + 1]
        left = 0.0
        for j in range(len(row) - 2):
            known = above[j + 1] + below[j + 1] + row[j + 2] + f[j + 1]
            row[j + 1] = left = 0.25 * left + 0.25 * known


@ordered
def by_hand(source, target, sweeps):
    """No tape, as the sweep is linear: its transpose is the same sweep on the mirrored grid."""
    u, adjoint = np.zeros(source.shape), np.zeros(source.shape)
    for _ in range(sweeps):
        sweep(u, source)
    residual = u - target
    mirrored = residual[::-1, ::-1].copy()
    for _ in range(sweeps):
        sweep(adjoint, mirrored)
    return 0.5 * np.sum(residual**2), (adjoint[::-1, ::-1].copy(),)
