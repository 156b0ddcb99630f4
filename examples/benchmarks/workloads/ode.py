"""An SEIRS epidemic fitted by RK4: a right-hand side that builds small arrays, 5,000 steps."""

import numpy as np
from support import inlined, ordered

WRT = (0, 1)
DT = 0.1


def rhs(y, rates):
    s, e, i, r = y
    infection, onset, recovery, waning = rates[0] * s * i, rates[1] * e, rates[2] * i, rates[3] * r
    return np.array([waning - infection, infection - onset, onset - recovery, recovery - waning])


def objective(rates, y0, observed):
    y, loss = y0, 0.0
    for t in range(len(observed)):
        k1 = rhs(y, rates)
        k2 = rhs(y + 0.5 * DT * k1, rates)
        k3 = rhs(y + 0.5 * DT * k2, rates)
        k4 = rhs(y + DT * k3, rates)
        y = y + DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
        loss += (y[2] - observed[t]) ** 2
    return loss


def arguments(scale=1):
    observed = np.random.default_rng(7).uniform(0.0, 0.1, 5000 * scale)
    return np.array([0.4, 0.2, 0.1, 0.01]), np.array([0.98, 0.01, 0.01, 0.0]), observed


def rk4_step(f, y):
    k1 = f(y)
    k2 = f(y + 0.5 * DT * k1)
    k3 = f(y + 0.5 * DT * k2)
    return y + DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + f(y + DT * k3))


def jax_objective(rates, y0, observed):
    import jax
    import jax.numpy as jnp

    def f(y):
        flows = rates * y * jnp.array([y[2], 1.0, 1.0, 1.0])
        return jnp.roll(flows, 1) - flows

    def step(y, _):
        y = rk4_step(f, y)
        return y, y[2]

    _, infected = jax.lax.scan(step, y0, length=len(observed))
    return jnp.sum((infected - observed) ** 2)


def torch_objective(rates, y0, observed):
    import torch

    def f(y):
        s, e, i, r = y
        flows = rates * torch.stack([s * i, e, i, r])
        return flows.roll(1) - flows

    path = [y0]
    for _ in range(len(observed)):
        path.append(rk4_step(f, path[-1]))
    return ((torch.stack(path[1:])[:, 2] - observed) ** 2).sum()


@inlined
def axpy(a, x, y):
    return a * x[0] + y[0], a * x[1] + y[1], a * x[2] + y[2], a * x[3] + y[3]


@inlined
def slope(y, p):
    infection, onset, recovery, waning = p[0] * y[0] * y[2], p[1] * y[1], p[2] * y[2], p[3] * y[3]
    return waning - infection, infection - onset, onset - recovery, recovery - waning


@inlined
def slope_pullback(y, p, weight, d, d_p):
    """For the cotangent `d` of slope(y, p): that of y, and `d_p` plus `weight` times that of p."""
    a, b, c, w = d[1] - d[0], d[2] - d[1], d[3] - d[2], d[0] - d[3]
    d_y = a * (p[0] * y[2]), b * p[1], a * (p[0] * y[0]) + c * p[2], w * p[3]
    return d_y, axpy(weight, (a * y[0] * y[2], b * y[1], c * y[2], w * y[3]), d_p)


@inlined
def stages(y, p):
    k1 = slope(y, p)
    y2 = axpy(0.5 * DT, k1, y)
    k2 = slope(y2, p)
    y3 = axpy(0.5 * DT, k2, y)
    k3 = slope(y3, p)
    y4 = axpy(DT, k3, y)
    partial = axpy(DT / 3.0, k3, axpy(DT / 3.0, k2, axpy(DT / 6.0, k1, y)))
    return y2, y3, y4, axpy(DT / 6.0, slope(y4, p), partial)


@ordered
def by_hand(rates, y0, observed):
    """Small arrays become tuples in registers; only the state is saved, the stages are redone."""
    n, p, y = len(observed), (rates[0], rates[1], rates[2], rates[3]), (y0[0], y0[1], y0[2], y0[3])
    path, loss = np.empty((n, 4)), 0.0
    for t in range(n):
        path[t, 0], path[t, 1], path[t, 2], path[t, 3] = y
        y = stages(y, p)[3]
        loss += (y[2] - observed[t]) ** 2
    d = d_p = (0.0, 0.0, 0.0, 0.0)
    for t in range(n - 1, -1, -1):
        d = d[0], d[1], d[2] + 2.0 * (y[2] - observed[t]), d[3]
        y = path[t, 0], path[t, 1], path[t, 2], path[t, 3]
        y2, y3, y4, _ = stages(y, p)
        d4, d_p = slope_pullback(y4, p, DT / 6.0, d, d_p)
        d3, d_p = slope_pullback(y3, p, DT / 3.0, axpy(0.5 * DT, d4, d), d_p)
        d2, d_p = slope_pullback(y2, p, DT / 3.0, axpy(0.5 * DT, d3, d), d_p)
        d1, d_p = slope_pullback(y, p, DT / 6.0, axpy(DT, d2, d), d_p)
        d = axpy(DT / 6.0, d1, axpy(DT / 3.0, d2, axpy(DT / 3.0, d3, axpy(DT / 6.0, d4, d))))
    return loss, (np.array(d_p), np.array(d))
