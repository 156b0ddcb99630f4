# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            gap = x[i] - x[j]
            if gap * gap < 0.1:
                total += np.arctan(gap)
    return total


# CHECK:      in independent(i):
# CHECK:      is_hit[{{.*}}] = int({{.*}} < 0.1)
# CHECK:      for hit in range(
# CHECK-NEXT: j = hits[hit]
# CHECK-NOT:  if
# CHECK:      np.arctan(gap)
