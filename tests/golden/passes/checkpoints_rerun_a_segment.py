# RUN: source gradient(f, backend="numba", memory_limit="200kB") @ np.linspace(0.1, 1.0, 200), 400 | filecheck %s
import numpy as np


def f(u, n):
    for _ in range(n):
        u = u - 0.01 * np.tanh(u)
    return np.sum(u * u)


# CHECK:      for segment in range(
# CHECK-NOT:  saved_tanh
# CHECK:      mark()
# CHECK:      saved_tanh =
# CHECK:      release(
# ruff: noqa: E501
