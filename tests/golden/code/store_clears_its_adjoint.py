# RUN: adcompiler print %s:f --wrt a,s --args 'np.array([0.3, 0.5, 0.7]), 1.5, 1, 1' | filecheck %s
import numpy as np


def f(a, s, i, j):
    a[i] = a[j] * s
    return np.sum(a * a)


# Undo the write, take the adjoint, clear it, and only then accumulate: i may be j.
# CHECK:      # a[i] = a[j] * s
# CHECK:      [[ADJOINT:d_a\w*]][i] = 0.0
# CHECK:      [[ADJOINT]][j] +=
