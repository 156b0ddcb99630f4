# RUN: adcompiler print %s:f | filecheck %s


def f(a, steps, rate, weight: float, power=2):
    total = 0.0
    for i in range(steps - 1):
        total += weight * rate * a[i, 0] ** power
    return total


# CHECK:      Assumed types: a: float64[:, :], steps: int, rate: float, from its use;
# CHECK-SAME: weight: float, from its
# CHECK-NEXT: annotation; power: int, from its default.
