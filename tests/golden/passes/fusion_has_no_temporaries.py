# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(x):
    return np.sqrt(np.sum((2.0 * x + 1.0) * x - x))


# The expression and its sum are one loop, and its reverse is another.
# CHECK-LABEL: def f_grad_kernel(
# CHECK-NOT:   {{alloc|zeros|scratch}}
# CHECK:       in independent(
# CHECK-NEXT:  x_data[
# CHECK-NOT:   {{alloc|zeros|scratch|for }}
# CHECK:       np.sqrt(
