"""Log likelihood of a Kalman filter: 4 x 4 products and solves, 2,000 steps."""

import numpy as np
from support import inlined, ordered

WRT = (0, 1, 2, 3)
LOG_2PI = float(np.log(2.0 * np.pi))


def objective(A, H, q, r, observations):
    Q, R = np.diag(q), np.diag(r)
    x, P = np.zeros(len(q)), np.eye(len(q))
    total = 0.0
    for y in observations:
        x = A @ x
        P = A @ P @ A.T + Q
        v = y - H @ x
        HP = H @ P
        S = HP @ H.T + R
        K = np.linalg.solve(S, HP).T
        total -= 0.5 * (v @ np.linalg.solve(S, v) + np.log(np.linalg.det(S)) + len(y) * LOG_2PI)
        x = x + K @ v
        P = P - K @ HP
    return total


def arguments(scale=1):
    rng = np.random.default_rng(8)
    A, H = 0.9 * np.linalg.qr(rng.normal(size=(4, 4)))[0], np.eye(4) + rng.normal(0, 0.3, (4, 4))
    q, r = rng.uniform(0.2, 1.0, (2, 4))
    return A, H, q, r, rng.normal(size=(2000 * scale, 4))


def jax_objective(A, H, q, r, observations):
    """The solve is written out: a LAPACK call would keep XLA from compiling the loop whole."""
    import jax
    import jax.numpy as jnp

    n, Q, R = len(q), jnp.diag(q), jnp.diag(r)

    def times(B, C):
        return (B[:, :, None] * C).sum(1)

    def step(carry, y):
        x, P = (A * carry[0]).sum(1), times(times(A, carry[1]), A.T) + Q
        v, HP = y - (H * x).sum(1), times(H, P)
        M, det = jnp.column_stack((times(HP, H.T) + R, HP, v)), 1.0
        for k, unit in enumerate(np.eye(n)):
            M, det = M - jnp.outer(M[:, k] - unit, M[k] / M[k, k]), det * M[k, k]
        K, w = M[:, n:-1].T, M[:, -1]
        return (x + (K * v).sum(1), P - times(K, HP)), (v * w).sum() + jnp.log(det)

    _, terms = jax.lax.scan(step, (jnp.zeros(n), jnp.eye(n)), observations)
    return -0.5 * (terms.sum() + observations.size * LOG_2PI)


def torch_objective(A, H, q, r, observations):
    import torch

    Q, R = torch.diag(q), torch.diag(r)
    x, P, innovations, covariances = torch.zeros_like(q), torch.eye(len(q), dtype=q.dtype), [], []
    for y in observations:
        x, P = A @ x, A @ P @ A.T + Q
        v, HP = y - H @ x, H @ P
        S = HP @ H.T + R
        K = torch.linalg.solve(S, HP).T
        x, P = x + K @ v, P - K @ HP
        innovations.append(v)
        covariances.append(S)
    v, S = torch.stack(innovations), torch.stack(covariances)
    return -0.5 * ((v * torch.linalg.solve(S, v)).sum() + S.logdet().sum() + v.numel() * LOG_2PI)


# By hand, a vector is a tuple of four numbers and a matrix a tuple of four rows.
ZERO = (0.0,) * 4
ZEROS, EYE = (ZERO,) * 4, tuple(map(tuple, np.eye(4).tolist()))


@inlined
def row(a):
    return a[0], a[1], a[2], a[3]


@inlined
def rows(A):
    return row(A[0]), row(A[1]), row(A[2]), row(A[3])


@inlined
def transpose(A):
    (a0, a1, a2, a3), (b0, b1, b2, b3), (c0, c1, c2, c3), (d0, d1, d2, d3) = A
    return (a0, b0, c0, d0), (a1, b1, c1, d1), (a2, b2, c2, d2), (a3, b3, c3, d3)


@inlined
def axpy(s, x, y):
    return s * x[0] + y[0], s * x[1] + y[1], s * x[2] + y[2], s * x[3] + y[3]


@inlined
def add(s, A, B):  # s A + B
    return axpy(s, A[0], B[0]), axpy(s, A[1], B[1]), axpy(s, A[2], B[2]), axpy(s, A[3], B[3])


@inlined
def outer(x, y, B):  # x y^T + B
    return axpy(x[0], y, B[0]), axpy(x[1], y, B[1]), axpy(x[2], y, B[2]), axpy(x[3], y, B[3])


@inlined
def vecmat(x, A, y):  # x A + y
    return axpy(x[3], A[3], axpy(x[2], A[2], axpy(x[1], A[1], axpy(x[0], A[0], y))))


@ordered
def matmul(A, B, C):  # A B + C
    return (
        vecmat(A[0], B, C[0]),
        vecmat(A[1], B, C[1]),
        vecmat(A[2], B, C[2]),
        vecmat(A[3], B, C[3]),
    )


@inlined
def eliminate(S, W, k):
    """One Gauss-Jordan step on [S | W]; S is positive definite, so no row needs exchanging."""
    factors = axpy(1.0 / S[k][k], axpy(-1.0, transpose(S)[k], EYE[k]), ZERO)
    return outer(factors, S[k], S), outer(factors, W[k], W), S[k][k]


@ordered
def filter_and_pull_back(A, H, Q, R, observations):
    A, H, Q, R, n = rows(A), rows(H), rows(Q), rows(R), len(observations)
    At, Ht, x, P, total = transpose(A), transpose(H), ZERO, EYE, 0.0
    tape = [(x, x, x, P, P, P, P, P)] * n
    for t in range(n):
        ahead, AP = vecmat(x, At, ZERO), matmul(A, P, ZEROS)
        P = matmul(AP, At, Q)
        v, HP = axpy(-1.0, vecmat(ahead, Ht, ZERO), row(observations[t])), matmul(H, P, ZEROS)
        S, W, det = matmul(HP, Ht, R), EYE, 1.0
        for k in range(4):
            S, W, pivot = eliminate(S, W, k)
            det *= pivot
        w, Kt = vecmat(v, W, ZERO), matmul(W, HP, ZEROS)
        total -= 0.5 * (v[0] * w[0] + v[1] * w[1] + v[2] * w[2] + v[3] * w[3] + np.log(det))
        tape[t] = x, ahead, w, AP, P, HP, W, Kt
        x, P = vecmat(w, HP, ahead), add(-1.0, matmul(transpose(Kt), HP, ZEROS), P)
    d_x, d_P, d_A, d_H, d_Q, d_R = ZERO, ZEROS, ZEROS, ZEROS, ZEROS, ZEROS
    for t in range(n - 1, -1, -1):
        x, ahead, w, AP, P, HP, W, Kt = tape[t]
        K, KtdP = transpose(Kt), matmul(Kt, d_P, ZEROS)
        u = vecmat(d_x, K, ZERO)
        minus_d_v = axpy(-1.0, u, w)
        d_S = matmul(KtdP, K, outer(axpy(-0.5, w, minus_d_v), w, add(-0.5, W, ZEROS)))
        d_HP = matmul(d_S, H, add(-2.0, KtdP, outer(w, d_x, ZEROS)))
        d_H = matmul(transpose(d_S), HP, matmul(d_HP, P, outer(minus_d_v, ahead, d_H)))
        d_x, d_P = vecmat(minus_d_v, H, d_x), matmul(Ht, d_HP, d_P)
        twice = add(1.0, d_P, transpose(d_P))
        d_A = matmul(twice, AP, outer(d_x, x, d_A))
        d_Q, d_R = add(1.0, d_P, d_Q), add(1.0, d_S, d_R)
        d_x, d_P = vecmat(d_x, A, ZERO), add(0.5, matmul(At, matmul(twice, A, ZEROS), ZEROS), ZEROS)
    return total - 2.0 * n * LOG_2PI, (d_A, d_H, d_Q, d_R)


def by_hand(A, H, q, r, observations):
    """No BLAS and no allocation in the loop: unrolled products, and one inverse for all uses."""
    value, gradients = filter_and_pull_back(A, H, np.diag(q), np.diag(r), observations)
    d_A, d_H, d_Q, d_R = np.array(gradients)
    return value, (d_A, d_H, np.diag(d_Q), np.diag(d_R))
