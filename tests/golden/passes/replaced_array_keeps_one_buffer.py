# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9), 20 | filecheck %s
import numpy as np


def f(u, n):
    for _ in range(n):
        u = 0.5 * u + 0.25 * u[::-1]
    return np.sum(u * u)


# A linear loop records nothing, and allocates nothing that outlives a trip.
# CHECK:      in range(n):
# CHECK-NOT:  {{saved_|= alloc|= zeros}}
# CHECK:      return
