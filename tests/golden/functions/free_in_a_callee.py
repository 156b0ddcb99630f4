# RUN: adcompiler print %s:f --args '0.7, 3' | filecheck %s
# RUN: source gradient(f, backend="numba") @ 0.7, 3 | filecheck %s --check-prefix=NATIVE
import adcompiler as ad


def consume(p, n):
    if n > 0:
        p[0] *= p[1]
        return consume(p, n - 1)
    return p[0] * p[1]


def finish(p, n):
    value = consume(p, n)
    ad.free(p)
    return value


def f(x, n):
    p = ad.malloc(2)
    p[0], p[1] = x, x * x
    return finish(p, n)


# The buffer that `finish` frees lasts until the reverse sweep is done.
# CHECK:       # ad.free(p)
# CHECK-LABEL: def f_grad(
# CHECK:       {{^ {4}with}} dealloc_list():

# Natively, `free` only clears a flag that each use checks, so the pullback still has its shadow.
# NATIVE:      def consume_forward(
# NATIVE:      require({{.*}}ValueError
# NATIVE:      def consume_pullback({{.*}}d_
# NATIVE:      @kernel
# NATIVE:      consume_forward(
# NATIVE:      consume_pullback(
