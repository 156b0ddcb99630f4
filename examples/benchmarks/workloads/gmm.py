"""ADBench's Gaussian mixture objective, in loop style, on its own input (d=10, K=25, n=1000)."""

import json
import math
import sys
from pathlib import Path

import numpy as np
from support import exp, vectorised

sys.path.append(str(Path(__file__).resolve().parents[2] / "gmm"))
from mixture import DATA, logsumexp, objective, read, wishart_constant  # noqa: E402

WRT = (0, 1, 2)
BLOCK = 256


def arguments(scale=1):
    alphas, means, icf, x, gamma, m = read("gmm_d10_K25.txt")
    return alphas, means, icf, np.tile(x, (scale, 1)), gamma, m


def check_published():
    """`objective` and `by_hand` reproduce the figures in ADBench's own tests."""
    published = json.loads((DATA / "gmm_test_expected.json").read_text())
    args = read(published["input"])
    value, gradients = by_hand(*args)
    np.testing.assert_allclose([objective(*args), value], published["objective"], rtol=1e-12)
    np.testing.assert_allclose(np.concatenate(gradients, None), published["gradient"], rtol=1e-12)


def jax_objective(alphas, means, icf, x, gamma, m):
    import jax
    import jax.numpy as jnp

    (n, d), k = x.shape, len(alphas)
    columns, rows = np.triu_indices(d, 1)
    q = jax.vmap(jnp.diag)(jnp.exp(icf[:, :d])).at[:, rows, columns].set(icf[:, d:])
    log_det = icf[:, :d].sum(1)
    y = q @ x.T - q @ means[:, :, None]
    terms = (alphas + log_det)[:, None] - 0.5 * (y**2).sum(1)
    total = jax.nn.logsumexp(terms, 0).sum() - 0.5 * n * d * math.log(2.0 * math.pi)
    constant = wishart_constant(d, 1.0, m) + (d + m + 1) * d * jnp.log(gamma)
    prior = 0.5 * gamma**2 * (q**2).sum() - m * log_det.sum() - k * constant
    return total - n * jax.nn.logsumexp(alphas) + prior


def torch_objective(alphas, means, icf, x, gamma, m):
    import torch

    (n, d), k = x.shape, len(alphas)
    columns, rows = torch.triu_indices(d, d, 1)
    q = torch.diag_embed(icf[:, :d].exp())
    q[:, rows, columns] = icf[:, d:]
    log_det = icf[:, :d].sum(1)
    y = q @ x.T - q @ means[:, :, None]
    terms = (alphas + log_det)[:, None] - 0.5 * (y * y).sum(1)
    total = terms.logsumexp(0).sum() - 0.5 * n * d * math.log(2.0 * math.pi)
    prior = 0.5 * gamma**2 * (q**2).sum() - m * log_det.sum() - k * wishart_constant(d, gamma, m)
    return total - n * alphas.logsumexp(0) + prior


@vectorised
def weighted_moments(offsets, q, x):
    """With z = (1, x) and terms = offsets - |q z|^2 / 2: the sum over points of logsumexp(terms),
    and for each component the lower triangle of the sum of softmax(terms) z z^T."""
    (n, d), k = x.shape, len(offsets)
    z, terms, moments = np.ones((d + 1, BLOCK)), np.empty((k, BLOCK)), np.zeros((k, d + 1, d + 1))
    y, top, norm = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    total = 0.0
    for start in range(0, n, BLOCK):
        for i in range(BLOCK):
            for a in range(d):
                z[a + 1, i] = x[min(start + i, n - 1), a]
            top[i], norm[i] = -np.inf, 0.0
        for c in range(k):
            terms[c] = offsets[c]
            for a in range(d):
                y[:] = q[c, a, 0]
                for b in range(1, a + 2):
                    factor = q[c, a, b]
                    for i in range(BLOCK):
                        y[i] += factor * z[b, i]
                for i in range(BLOCK):
                    terms[c, i] -= 0.5 * y[i] * y[i]
            for i in range(BLOCK):
                top[i] = max(top[i], terms[c, i])
        for c in range(k):
            for i in range(BLOCK):
                terms[c, i] = exp(terms[c, i] - top[i])
                norm[i] += terms[c, i]
        for i in range(BLOCK):
            total += top[i] + math.log(norm[i]) if start + i < n else 0.0
            norm[i] = 1.0 / norm[i] if start + i < n else 0.0
        for c in range(k):
            for a in range(d + 1):
                for i in range(BLOCK):
                    y[i] = terms[c, i] * norm[i] * z[a, i]
                for b in range(a + 1):
                    moment = 0.0
                    for i in range(BLOCK):
                        moment += y[i] * z[b, i]
                    moments[c, a, b] += moment
    return total, moments


def by_hand(alphas, means, icf, x, gamma, m):
    """No tape; the innermost loops run over a block of points. The per-component rest is NumPy."""
    (n, d), k = x.shape, len(alphas)
    columns, rows = np.triu_indices(d, 1)
    each = np.arange(d)
    q = np.zeros((k, d, d))
    q[:, each, each], q[:, rows, columns] = np.exp(icf[:, :d]), icf[:, d:]
    log_det = icf[:, :d].sum(1)
    affine = np.concatenate((-q @ means[:, :, None], q), axis=2)
    total, moments = weighted_moments(alphas + log_det, affine, x)
    d_affine = -affine @ (moments + np.tril(moments, -1).transpose(0, 2, 1))
    d_shift, counts = d_affine[:, :, :1], moments[:, 0, 0]
    d_q = d_affine[:, :, 1:] - d_shift * means[:, None] + gamma**2 * q
    d_icf = np.hstack(((d_q * q)[:, each, each] + counts[:, None] - m, d_q[:, rows, columns]))
    prior = 0.5 * gamma**2 * (q**2).sum() - m * log_det.sum() - k * wishart_constant(d, gamma, m)
    log_norm = logsumexp(alphas)
    value = total - 0.5 * n * d * math.log(2.0 * math.pi) - n * log_norm + prior
    return value, (counts - n * np.exp(alphas - log_norm), -(d_shift * q).sum(1), d_icf)
