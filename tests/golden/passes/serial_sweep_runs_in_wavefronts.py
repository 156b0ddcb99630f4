# RUN: source gradient(f, backend="numba") @ np.ones((5, 6)) | filecheck %s
import numpy as np


def f(source):
    n, m = source.shape
    u = np.zeros((n, m))
    for i in range(1, n):
        for j in range(1, m):
            u[i, j] = 0.5 * (u[i - 1, j] + u[i, j - 1]) + source[i, j]
    return u[-1, -1]


# CHECK:      for band in range(
# CHECK:      for front in range(
# CHECK-NEXT: for {{.*}} in range(max(
# CHECK:      u[{{.*}}] = 0.5 *
# CHECK:      for band in range(
# CHECK:      for front in range(
# CHECK:      d_u[{{.*}}] = 0.0
