# RUN: adcompiler print %s:f --mode forward | filecheck %s
# RUN: adcompiler print %s:f --mode forward --backend numba | filecheck %s --check-prefix=NATIVE
import adcompiler as ad


def f(x, n):
    p = ad.malloc(n)
    for i in range(n):
        p[i] = x * x + i
    total = 0.0
    for i in range(n):
        total += p[i] * p[n - 1 - i]
    ad.free(p)
    return total


# CHECK:       # p = ad.malloc(n)
# CHECK:       # ad.free(p)
# CHECK-LABEL: def f_jvp(
# CHECK:       with dealloc_list():

# The tangent buffer lies beside its primal in the kernel's arena, which every exit empties.
# NATIVE-LABEL: def f_jvp_kernel(
# NATIVE:       = {{\w+}}(np.float64, n)
# NATIVE-NEXT:  = {{\w+}}(np.float64, n)
# NATIVE:       {{^ {8}\w+}}[{{\w+}}] =
# NATIVE:       {{^ {8}\w+}}[{{\w+}}] =
# NATIVE-NOT:   np.float64, n
# NATIVE:       return total, d_total
