# RUN: explain gradient(f) @ 0.5, 100 | filecheck %s
from scipy import special


def f(x, n):
    total = 0.0
    for k in range(n):
        total += x * special.struve(0, k)
        if total > 1e9:
            total = eval("total")
    return total


# CHECK: runs natively
# CHECK: Left to Python
# CHECK-NEXT: exits_and_calls.py:8:
# CHECK: These branches cost nothing
# CHECK-NEXT: exits_and_calls.py:10: {{.*}}`eval`
# CHECK: help:
