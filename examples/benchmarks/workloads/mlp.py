"""Squared error of a dense three-layer ReLU network: batch 256, widths 256. Bound by BLAS."""

import numpy as np
from support import vectorised

WRT = (0, 1, 2, 3, 4, 5)
WIDTH = 256


def objective(w1, b1, w2, b2, w3, b3, x, y):
    h1 = np.maximum(x @ w1 + b1, 0.0)
    h2 = np.maximum(h1 @ w2 + b2, 0.0)
    return np.mean((h2 @ w3 + b3 - y) ** 2)


def arguments(scale=1):
    rng = np.random.default_rng(9)
    parameters = [rng.normal(0.0, WIDTH**-0.5, shape) for shape in [(WIDTH, WIDTH), WIDTH] * 3]
    return *parameters, *rng.normal(size=(2, 256 * scale, WIDTH))


def jax_objective(w1, b1, w2, b2, w3, b3, x, y):
    from jax.nn import relu

    return ((relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3 - y) ** 2).mean()


def torch_objective(w1, b1, w2, b2, w3, b3, x, y):
    import torch

    h2 = torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2).relu_()
    return torch.nn.functional.mse_loss(torch.addmm(b3, h2, w3), y)


@vectorised
def layer(x, w, b, h):
    np.dot(x, w, h)
    for i in range(h.shape[0]):
        for j in range(h.shape[1]):
            h[i, j] = max(h[i, j] + b[j], 0.0)


@vectorised
def relu_pullback(d, h):
    """Mask `d` in place, and return its column sums."""
    d_b = np.zeros(h.shape[1])
    for i in range(h.shape[0]):
        for j in range(h.shape[1]):
            d[i, j] = masked = d[i, j] * (h[i, j] > 0.0)
            d_b[j] += masked
    return d_b


@vectorised
def by_hand(w1, b1, w2, b2, w3, b3, x, y):
    """Eight products, none with a copied transpose; one in-place pass between each two."""
    work = np.empty((4, len(x), WIDTH))  # one block, which the allocator keeps between calls
    h1, h2, d2, d3 = work[0], work[1], work[2], work[3]
    layer(x, w1, b1, h1)
    layer(h1, w2, b2, h2)
    np.dot(h2, w3, d3)
    d_b3, loss, weight = np.zeros(len(b3)), 0.0, 2.0 / y.size
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            error = d3[i, j] + b3[j] - y[i, j]
            loss += error * error
            d3[i, j] = weight * error
            d_b3[j] += weight * error
    d_w3, d_b2 = h2.T @ d3, relu_pullback(np.dot(d3, w3.T, d2), h2)
    d_w2, d1 = h1.T @ d2, np.dot(d2, w2.T, d3)
    d_b1 = relu_pullback(d1, h1)
    return loss / y.size, (x.T @ d1, d_b1, d_w2, d_b2, d_w3, d_b3)
