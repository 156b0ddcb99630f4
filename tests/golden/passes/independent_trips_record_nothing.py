# RUN: source gradient(f, backend="numba") @ np.linspace(0.1, 1.0, 9), np.ones((6, 9)) | filecheck %s
import numpy as np


def f(w, rows):
    work, total = np.empty(len(w)), 0.0
    for row in rows:
        for j in range(len(w)):
            work[j] = np.exp(w[j] * row[j])
        total += np.log(np.sum(work))
    return total


# `work` moves into the loop, whose trips then meet only in a sum: one loop holds both sweeps.
# CHECK-NOT:  saved_
# CHECK:      for piece in in_threads(
# CHECK:      work = scratch(
# CHECK:      # total += np.log(np.sum(work))
# CHECK-NOT:  {{in_threads|= alloc}}
# CHECK:      return
# ruff: noqa: E501
