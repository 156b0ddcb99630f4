"""Power systems: the losses of a small grid, after Newton's method on its power flow."""

import numpy as np

BRANCHES = [(0, 1, 0.02, 0.06), (0, 2, 0.08, 0.24), (1, 2, 0.06, 0.18), (2, 3, 0.01, 0.03)]


def admittance(n):
    y = np.zeros((n, n), complex)
    for i, j, r, x in BRANCHES:
        y[np.ix_([i, j], [i, j])] += np.array([[1, -1], [-1, 1]]) / complex(r, x)
    return y


def loss(load):
    n = len(load) + 1
    y = admittance(n)
    wanted = -load[:, 0] - 1j * load[:, 1]
    angle, size = np.zeros(n), np.ones(n)
    for _ in range(20):
        v = size * np.exp(1j * angle)
        current = y @ v
        miss = (v * current.conj())[1:] - wanted
        f = np.r_[miss.real, miss.imag]
        if np.linalg.norm(f, np.inf) < 1e-12:
            break
        by_angle = (1j * np.diag(v) @ np.conj(np.diag(current) - y * v))[1:, 1:]
        by_size = (np.diag(v) @ np.conj(y * (v / size)) + np.diag(current.conj() * v / size))[
            1:, 1:
        ]
        step = np.linalg.solve(
            np.block([[by_angle.real, by_size.real], [by_angle.imag, by_size.imag]]), -f
        )
        angle[1:] += step[: n - 1]
        size[1:] += step[n - 1 :]
    else:
        raise RuntimeError("the power flow did not converge")
    return np.sum(v * np.conj(y @ v)).real


ARGUMENTS = (np.array([[0.2, 0.1], [0.45, 0.15], [0.4, 0.05]]),)
