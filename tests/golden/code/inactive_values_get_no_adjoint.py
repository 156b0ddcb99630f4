# RUN: adcompiler print %s:f --wrt x | filecheck %s
import math


def f(x, c):
    weight = math.exp(c)
    unused = math.cos(x)  # noqa: F841
    return weight * math.sin(x)


# CHECK-LABEL: def f_grad(x, c):
# CHECK-NOT:   {{d_(weight|unused|c)\b}}
# CHECK:       d_x =
# CHECK-NOT:   {{d_(weight|unused|c)\b}}
