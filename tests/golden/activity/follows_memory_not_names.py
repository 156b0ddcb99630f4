# RUN: adcompiler activity %s:f | filecheck %s
import numpy as np


def fill(out, value):
    out[0] = value * value


def f(x):
    a = np.zeros(4)
    b = np.zeros(4)
    view = a[1:]
    fill(view, x)
    return a.sum() + b.sum()


# A callee writes to `a` through a view. Nothing varied reaches `b`.
# CHECK:      [ACTIVE] a = np.zeros(4)
# CHECK-NEXT: [USEFUL] b = np.zeros(4)
# CHECK-NEXT: [ACTIVE] view = a[1:]
# CHECK:      def fill(out, value):
# CHECK-NEXT: [ACTIVE] out[0] = value * value
