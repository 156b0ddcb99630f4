# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 200) | filecheck %s
import numba
import numpy as np


@numba.njit(parallel=True)
def f(x):
    total = 0.0
    for i in numba.prange(len(x)):
        for j in range(len(x)):
            total += (x[i] - x[j]) ** 2
    return np.sqrt(total)


# In the reverse sweep, each piece adds to an adjoint of its own.
# CHECK:      for piece in in_threads(
# CHECK:      # return np.sqrt(total)
# CHECK:      for piece in in_threads(
# CHECK-NOT:  {{ d_x_data\[}}
# CHECK:      own_d_x_data[
# CHECK:      {{^    for}}
# CHECK:      {{ d_x_data\[}}
