# RUN: adcompiler print %s:orbit --wrt x,w | filecheck %s
import numpy as np


def orbit(x, w):
    for i in range(len(w)):
        t = x * w[i]
        x = np.sin(t)
    return x


# Only x is saved; t is recomputed from it.
# CHECK-LABEL: def orbit_grad(x, w):
# CHECK-NOT:   saved_t
# CHECK:       {{^ {8}saved_x}}[i] = x
# CHECK-NOT:   saved_t
# CHECK:       # x = np.sin(t)
# CHECK-NEXT:  d_t = {{.*}}np.cos(t)
# CHECK-NOT:   saved_t
# CHECK:       {{^ {4}return}} {{\w+}}, (d_x, d_w)
