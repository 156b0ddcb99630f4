# RUN: adcompiler print %s:f | filecheck %s
import adcompiler as ad


def f(x, n):
    total = 0.0
    for i in range(n):
        p = ad.malloc(2)
        p[0] = x * i
        p[1] = p[0] * x
        total += p[0] * p[1]
        ad.free(p)
    return total


# The reverse sweep still reads each buffer, so the whole call runs inside the dealloc list.
# CHECK:       # ad.free(p)
# CHECK-LABEL: def f_grad(
# CHECK:       {{^ {4}with}} dealloc_list():
# CHECK-NEXT:  {{^ {8}return}}
