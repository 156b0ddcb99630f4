# RUN: adcompiler print %s:f --wrt x,y | filecheck %s
import numpy as np


def f(x, y):
    a = np.array([[x, 2.0], [y, x]])
    return np.sum(a @ a)


# Each element gets its own slot, a repeated one both of its slots, and a constant none.
# CHECK:     # a = np.array({{.*}}x, 2.0
# CHECK-NOT: [0, 1]
# CHECK-DAG: d_a[0, 0]
# CHECK-DAG: d_a[1, 0]
# CHECK-DAG: d_a[1, 1]
# CHECK-NOT: [0, 1]
