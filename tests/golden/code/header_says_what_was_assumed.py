# RUN: adcompiler print %s:f | filecheck %s


def f(a, steps, rate, weight: float, power=2):
    total = 0.0
    for i in range(steps - 1):
        total += weight * rate * a[i, 0] ** power
    return total


# CHECK:      Assumed types:
# CHECK-NEXT: a: float64[:, :], from its use
# CHECK-NEXT: steps: int, from its use
# CHECK-NEXT: rate: float, from its use
# CHECK-NEXT: weight: float, from its annotation
# CHECK-NEXT: power: int, from its default
