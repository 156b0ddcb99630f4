# RUN: adcompiler print %s:f --wrt x,y | filecheck %s


def f(x, y):
    pair = [x * y, x]
    nested = ([*pair, y], (pair[0],))
    return nested[0][0] * nested[0][2] + nested[1][0]


# Lists and tuples of known length are split into scalars, so no code indexes anything.
# CHECK-LABEL: def f_grad(x, y):
# CHECK-NOT:   {{^[^#\n]*\[}}
# CHECK:       # pair = [x * y, x]
# CHECK-NOT:   {{^[^#\n]*\[}}
