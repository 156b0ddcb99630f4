# RUN: not adcompiler print %s:f --backend numba | filecheck %s
import struct
import zlib


def f(x, n):
    total = x * len(struct.pack("d", x))
    for _ in range(n):
        total *= 2.0
        total = zlib.crc32(x) + total
    return zlib.adler32(x) + total


# Each is named once, and lines that only use their results are not.
# CHECK:     .py:7:{{.*}} native code cannot hold {{.*}}`pack`
# CHECK-NOT: {{py:[789]:}}
# CHECK:     .py:10:{{.*}} native code cannot hold {{.*}}`crc32`
# CHECK-NOT: py:10:
# CHECK:     .py:11:{{.*}} native code cannot hold {{.*}}`adler32`
# CHECK-NOT: error:
