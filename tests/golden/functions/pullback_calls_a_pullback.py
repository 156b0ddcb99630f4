# RUN: adcompiler print %s:f --args 'np.array([0.9, 1.3]), 5' | filecheck %s
# RUN: adcompiler print %s:f --mode forward --args 'np.ones(2),5' | filecheck %s --check-prefix=F
import numpy as np


def rates(y, p):
    meetings = y[0] * y[1]
    return np.array([p[0] * y[0] - meetings, meetings - p[1] * y[1]])


def midpoint(y, p, h):
    k = rates(y, p)
    return y + h * rates(y + h / 2 * k, p)


def f(p, n):
    y = np.array([1.0, 0.5])
    for _ in range(n):
        y = midpoint(y, p, 0.1)
    return y @ y


# Each helper is written once. `rates` needs no record, and no product needs a guard.
# CHECK-NOT:   times
# CHECK-LABEL: def rates(y, p):
# CHECK-LABEL: def midpoint_forward(y, p, h):
# CHECK-LABEL: def rates_pullback(d_result, y, p, d_y, d_p):
# CHECK:       d_meetings
# CHECK-NOT:   {{^def rates|times}}
# CHECK-LABEL: def midpoint_pullback(
# CHECK:       rates_pullback(
# CHECK:       # k = rates(y, p)
# CHECK-NEXT:  rates_pullback(d_k, y, p, d_y, d_p)
# CHECK-LABEL: def f_grad(
# CHECK-NOT:   saved_d_
# CHECK:       d_y = midpoint_pullback(d_y, y, p, 0.1,

# F-LABEL:    def rates_jvp(y, p, d_y, d_p):
# F-LABEL:    def midpoint_jvp(y, p, h, d_y, d_p):
# F-NEXT:     k, d_k = rates_jvp(y, p, d_y, d_p)
