# RUN: adcompiler activity %s:f --wrt x | filecheck %s


def f(x, c):
    items = [x * c, [c, x], 1.0]
    return items[0] * items[1][0]


# CHECK:      [ACTIVE] items = [x * c, [c, x], 1.0]
# CHECK-NEXT: [ACTIVE] ^^^^^{{$}}
# CHECK-NEXT: [USEFUL] ^{{$}}
# CHECK-NEXT: [VARIED] ^{{$}}
# CHECK-NEXT: [NONE]   ^^^{{$}}
