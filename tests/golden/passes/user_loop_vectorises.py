# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(x):
    total = 0.0
    for i in range(len(x)):
        total += np.sin(x[i]) * x[i] ** 1.7
    return total * total


# Its sum may be regrouped, and its functions are the kernels with no branch.
# CHECK:      for i in independent(
# CHECK:      expect({{.*}}an angle is huge
# CHECK:      near_sin(
# CHECK:      power(
# CHECK:      unordered_add(total,
# CHECK:      # return total * total
# CHECK:      for i in independent(
# CHECK:      near_cos(
