# RUN: adcompiler activity %s:f --wrt x | filecheck %s
# ruff: noqa: F841


def f(x, c):
    active = x * c
    varied = x + 1.0
    useful = c * c
    neither = c - 1.0
    unread_copy = active
    return active * useful


# CHECK:      [ACTIVE] active = x * c
# CHECK-NEXT: [VARIED] varied = x + 1.0
# CHECK-NEXT: [USEFUL] useful = c * c
# CHECK-NEXT: [NONE]   neither = c - 1.0
# CHECK-NEXT: [VARIED] unread_copy = active
