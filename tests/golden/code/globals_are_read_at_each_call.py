# RUN: adcompiler print %s:f | filecheck %s
# RUN: adcompiler print %s:f --standalone | filecheck %s --check-prefix=ALONE
RATE = 1.75


def f(x):
    return RATE * x * x


# CHECK-NOT: 1.75
# CHECK:     def f_grad(x):
# CHECK:     (x, globals_are_read_at_each_call.RATE)

# ALONE:     {{^}}RATE = 1.75
# ALONE:     def f_grad(x):
# ALONE:     (x, RATE)
