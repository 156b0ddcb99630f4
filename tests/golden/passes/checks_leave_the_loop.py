# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9), np.ones(9) | filecheck %s
import numpy as np


def f(x, w):
    y = 0.5
    for i in range(1, len(x)):
        y = np.sin(y * x[i - 1]) * w[i] * x[0]
    return y


# The loop's bounds prove x[i - 1]; w[i] is checked once, at its worst; x[0] is loaded once.
# CHECK:      x_data[0]
# CHECK:      require(len_w - len_x >= 0, Speculation
# CHECK:      for i in range(1, len_x):
# CHECK-NOT:  {{require|np.where| x_data\[0\]}}
# CHECK:      return
