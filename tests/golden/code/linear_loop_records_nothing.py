# RUN: adcompiler print %s:smoothed | filecheck %s


def smoothed(x):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i]
    return level


# CHECK-LABEL: def smoothed_grad(x):
# CHECK-NOT:   saved
# CHECK:       # level = 0.9 * level + 0.1 * x[i]
# CHECK-NOT:   saved
