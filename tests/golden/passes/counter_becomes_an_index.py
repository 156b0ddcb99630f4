# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9), 4 | filecheck %s
import numpy as np  # noqa: F401 (for the arguments)


def f(x, n):
    at, y = 1, 1.0
    for _ in range(n):
        y = y * x[at] + 1.0
        at += 2
    return y


# CHECK-NOT:  {{saved_at|at \+=}}
# CHECK:      saved_y
# CHECK-NOT:  {{saved_at|at \+=}}
