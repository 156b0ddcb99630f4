"""The Rosenbrock function of a million variables, in vectorised NumPy. Bound by memory."""

import numpy as np
from support import vectorised

WRT = (0,)


def objective(x):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def arguments(scale=1):
    return (np.random.default_rng(10).uniform(-1.0, 1.0, 1_000_000 * scale),)


def jax_objective(x):
    return (100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2).sum()


torch_objective = jax_objective


@vectorised
def by_hand(x):
    """One pass and no temporaries: each entry of the gradient is gathered and written once."""
    gradient = np.empty(len(x))
    valley = x[1] - x[0] ** 2
    total = 100.0 * valley**2 + (1.0 - x[0]) ** 2
    gradient[0] = -400.0 * valley * x[0] - 2.0 * (1.0 - x[0])
    for i in range(len(x) - 2):
        left, centre, right = x[i], x[i + 1], x[i + 2]
        valley, gap = right - centre**2, 1.0 - centre
        total += 100.0 * valley**2 + gap**2
        gradient[i + 1] = 200.0 * (centre - left**2) - 400.0 * valley * centre - 2.0 * gap
    gradient[-1] = 200.0 * (x[-1] - x[-2] ** 2)
    return total, (gradient,)
