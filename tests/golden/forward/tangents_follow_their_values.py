# RUN: adcompiler print %s:orbit --mode forward | filecheck %s
import numpy as np


def orbit(x, w):
    for i in range(len(w)):
        x = np.sin(x * w[i])
    return x


# One loop, no tape, and no tangent of `w`.
# CHECK-LABEL: def orbit_jvp_flat(x, w, d_x):
# CHECK:       for i in range(len(w)):
# CHECK-NOT:   {{for |saved_|d_w}}
# CHECK:       {{^ {8}d_x}}
# CHECK-NOT:   {{for |saved_|d_w}}
# CHECK-LABEL: def orbit_jvp(x, w, *, tangent):
