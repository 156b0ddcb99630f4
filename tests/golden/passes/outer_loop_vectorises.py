# RUN: source gradient(f, backend="numba") @ np.ones(9), np.ones((9, 9)) | filecheck %s
import numpy as np


def f(w, x):
    total = 0.0
    for i in range(len(x)):
        level = 0.0
        for t in range(len(w)):
            level = np.tanh(level + w[t] * x[i, t])
        total += level
    return total


# The inner loop is serial, so the samples go side by side: in threads, and then in lanes.
# CHECK:      for piece in in_threads(
# CHECK:      for strip in range(
# CHECK:      for t in range(
# CHECK:      for lane in independent(
# CHECK:      np.tanh(level_lanes[lane] +
# CHECK:      for t in range({{.*}}, -1, -1):
# CHECK:      for lane in independent(
# CHECK:      unordered_add(total
# CHECK:      own_d_w_data[{{.*}}] += total
