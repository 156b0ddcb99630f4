# RUN: source gradient(f, backend="numba") @ np.array([0.3, 0.8]), 20 | filecheck %s
import numpy as np


def f(y, n):
    for _ in range(n):
        y = y + 0.1 * np.array([y[1], -y[0] * y[1]])
    return y[0]


# The only memory is the tape of the two numbers.
# CHECK-LABEL: def f_grad_kernel(
# CHECK-NOT:   {{zeros|scratch}}
# CHECK:       {{saved_\w+}} = alloc(
# CHECK-NEXT:  {{saved_\w+}} = alloc(
# CHECK-NOT:   {{alloc|zeros|scratch}}
# CHECK:       return
