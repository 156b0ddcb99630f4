# RUN: adcompiler print %s:f --args 'np.array([0.9, 1.3, 0.4])' | filecheck %s
# RUN: source gradient(f, backend="numba") @ np.ones(7) | filecheck %s --check-prefix=NATIVE
import numpy as np


def nested(x, depth):
    if depth == 0:
        return x[0]
    return np.sin(x[depth] * nested(x, depth - 1))


def f(x):
    return nested(x, len(x) - 1)


# Each level's record holds that of the next.
# CHECK-LABEL: def nested_forward(x, depth):
# CHECK:       nested_saved = nested_forward(x, depth - 1)
# CHECK-LABEL: def nested_pullback(d_result, x, depth, saved_values, d_x):
# CHECK:       nested_pullback({{.*}}, x, depth - 1, nested_saved, d_x)
# CHECK-LABEL: def f_grad(

# NATIVE:      @inner
# NATIVE-NEXT: def nested_forward(
# NATIVE:      = nested_forward(
# NATIVE:      record(
# NATIVE:      def nested_pullback(
# NATIVE:      = fields(saved,
# NATIVE:      nested_pullback(
# NATIVE:      @kernel
