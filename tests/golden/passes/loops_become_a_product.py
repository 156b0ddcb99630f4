# RUN: source gradient(f, backend="numba") @ np.ones((20, 30)), np.ones((20, 30)) | filecheck %s
import numpy as np


def f(A, B):
    total = 0.0
    for i in range(len(A)):
        for j in range(i + 1):
            total += np.exp(-np.dot(A[i], B[j]))
    return total


# CHECK:      for strip in range(
# CHECK:      product(products, A_data, B_data,
# CHECK:      for i in range(
# CHECK-NOT:  A_data
# CHECK:      np.exp(
# CHECK:      add_product(d_A_data, d_products, B_data,
