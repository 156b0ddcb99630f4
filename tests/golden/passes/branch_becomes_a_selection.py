# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0.5:
            total += np.log(x[i])
    return total


# CHECK:     for i in independent(
# CHECK-NOT: {{^ *if }}
# CHECK:     unordered_add({{.*}}, np.where({{.*}}, 0.0))
