# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np  # noqa: F401 (for the arguments)


def f(x):
    y = 1.0
    for i in range(len(x)):
        y = y * x[i - 1] + x[i]
    return y


# CHECK:      for i in range(len_x):
# CHECK:      np.where(i - 1 < 0,
# CHECK-NOT:  np.where
# CHECK:      # for i in range(len(x)):
