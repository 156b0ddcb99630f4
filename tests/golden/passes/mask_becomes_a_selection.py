# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(x):
    gaps = x[:, None] - x
    sizes = gaps * gaps
    sizes[sizes > 0.5] = np.log(sizes[sizes > 0.5])
    return np.sum(sizes * np.cos(gaps))


# The differences are computed where they are read, and no places are listed.
# CHECK-NOT: {{^ *gaps = |np.int64}}
# CHECK:     sizes[{{.*}}] = np.where({{.*}}np.log(
# CHECK-NOT: {{^ *gaps = |np.int64}}
