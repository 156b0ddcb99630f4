"""Waveform misfit of a 2-D acoustic wave: slices and a buffer swap, 128 x 128, 200 steps."""

import numpy as np
from support import vectorised

WRT = (0,)
DT, DX = 0.002, 10.0
SOURCE, RECEIVERS = (16, 64), 4  # a point, and a row


def objective(velocity, wavelet, observed):
    courant2 = (velocity[1:-1, 1:-1] * DT / DX) ** 2
    old, u, new = np.zeros_like(velocity), np.zeros_like(velocity), np.zeros_like(velocity)
    misfit = 0.0
    for t in range(len(wavelet)):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        new[1:-1, 1:-1] = 2.0 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + courant2 * laplacian
        new[SOURCE] += wavelet[t]
        misfit += 0.5 * np.sum((new[RECEIVERS, 1:-1] - observed[t]) ** 2)
        old, u, new = u, new, old
    return misfit


def arguments(scale=1):
    rng = np.random.default_rng(3)
    n, steps = round(128 * scale ** (1 / 3)), round(200 * scale ** (1 / 3))
    velocity = np.linspace(2000.0, 3000.0, n)[:, None] + rng.normal(0.0, 30.0, (n, n))
    phase = (np.pi * 15.0 * (DT * np.arange(steps) - 0.08)) ** 2
    return velocity, (1.0 - 2.0 * phase) * np.exp(-phase), rng.normal(0.0, 0.05, (steps, n - 2))


def jax_objective(velocity, wavelet, observed):
    import jax
    import jax.numpy as jnp

    courant2 = jnp.pad((velocity[1:-1, 1:-1] * DT / DX) ** 2, 1)

    def step(carry, pulse):
        old, u = carry
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        new = (2.0 * u - old + courant2 * jnp.pad(laplacian, 1)).at[SOURCE].add(pulse)
        return (u, new), new[RECEIVERS, 1:-1]

    _, traces = jax.lax.scan(step, (jnp.zeros_like(velocity),) * 2, wavelet)
    return 0.5 * jnp.sum((traces - observed) ** 2)


def torch_objective(velocity, wavelet, observed):
    import torch

    courant2 = (velocity[1:-1, 1:-1] * DT / DX) ** 2
    old, u, traces = torch.zeros_like(courant2), torch.zeros_like(courant2), []
    for pulse in wavelet:
        p = torch.nn.functional.pad(u, (1, 1, 1, 1))
        laplacian = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4.0 * u
        old, u = u, 2.0 * u - old + courant2 * laplacian
        u[SOURCE[0] - 1, SOURCE[1] - 1] += pulse
        traces.append(u[RECEIVERS - 1])
    return 0.5 * ((torch.stack(traces) - observed) ** 2).sum()


@vectorised
def zero_fields(count, n, m):
    """Fields that start on cache lines, staggered so that they do not compete for cache sets."""
    size = n * m // 8 * 8 + 136
    block = np.zeros(count * size + 8)
    start = -np.int64(block.ctypes.data) % 64 // 8
    return [block[start + k * size :][: n * m].reshape(n, m) for k in range(count)]


@vectorised
def leapfrog(old, u, courant2):
    """Overwrite `old` with the next field. One flat loop: `courant2` is zero on the boundary."""
    m = u.shape[1]
    flat, out, c = u.reshape(-1), old.reshape(-1)[m:], courant2.reshape(-1)[m:]
    left, centre, right, below = flat[m - 1 :], flat[m:], flat[m + 1 :], flat[2 * m :]
    for i in range(len(below)):
        laplacian = flat[i] + below[i] + left[i] + right[i] - 4.0 * centre[i]
        out[i] = 2.0 * centre[i] - out[i] + c[i] * laplacian


@vectorised
def rewind(new, u, courant2, adjoint, image):
    """`leapfrog` backwards in time, which also adds `adjoint` times the Laplacian to `image`."""
    m = u.shape[1]
    flat, out, c = u.reshape(-1), new.reshape(-1)[m:], courant2.reshape(-1)[m:]
    left, centre, right, below = flat[m - 1 :], flat[m:], flat[m + 1 :], flat[2 * m :]
    weight, total = adjoint.reshape(-1)[m:], image.reshape(-1)[m:]
    for i in range(len(below)):
        laplacian = flat[i] + below[i] + left[i] + right[i] - 4.0 * centre[i]
        out[i] = 2.0 * centre[i] - out[i] + c[i] * laplacian
        total[i] += weight[i] * laplacian


@vectorised
def by_hand(velocity, wavelet, observed):
    """No tape: leapfrog is reversible, and the adjoint times `courant2` obeys the same stencil."""
    (n, m), steps = velocity.shape, len(wavelet)
    courant2, old, u, later, adjoint, image = zero_fields(6, n, m)
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            courant2[i, j] = (velocity[i, j] * (DT / DX)) ** 2
    residual, misfit = np.empty(observed.shape), 0.0
    for t in range(steps):
        leapfrog(old, u, courant2)
        old, u = u, old
        u[SOURCE] += wavelet[t]
        for j in range(m - 2):
            residual[t, j] = u[RECEIVERS, j + 1] - observed[t, j]
            misfit += 0.5 * residual[t, j] ** 2
    for t in range(steps - 1, -1, -1):
        leapfrog(later, adjoint, courant2)
        later, adjoint = adjoint, later
        for j in range(m - 2):
            adjoint[RECEIVERS, j + 1] += courant2[RECEIVERS, j + 1] * residual[t, j]
        u[SOURCE] -= wavelet[t]
        rewind(u, old, courant2, adjoint, image)
        old, u = u, old
    return misfit, (2.0 * image / velocity,)
