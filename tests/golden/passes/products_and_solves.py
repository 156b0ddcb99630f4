# RUN: source gradient(f, backend="numba") @ np.eye(6) + 0.1, np.linspace(0.1, 1.0, 6) | filecheck %s
import numpy as np


def f(a, b):
    x = np.linalg.solve(a, a @ b + b)
    return x @ np.linalg.solve(a, x)


# Both solves, and their adjoints, share one factorisation. Nothing is recorded entry by entry.
# CHECK-NOT:  saved_
# CHECK:      product(
# CHECK:      factor(lu,
# CHECK-NOT:  {{factor\(|saved_}}
# CHECK:      solve({{.*}}, True)
# CHECK-NOT:  {{factor\(|saved_}}
# ruff: noqa: E501
