# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9) | filecheck %s
import numpy as np


def f(u):
    return np.sqrt(np.sum((u[2:] - u[:-2]) ** 2))


# The two additions to d_u would meet across trips, so one of them gets a loop of its own.
# CHECK:       amounts = scratch(
# CHECK:       in independent(
# CHECK:       d_u_data[
# CHECK-NOT:   d_u_data[
# CHECK:       in independent(
# CHECK-NEXT:  d_u_data[{{.*}}] += amounts[
