# RUN: not adcompiler print %s:f | filecheck %s
import struct


def inner(v):
    return struct.unpack("d", struct.pack("d", v))[0]


def f(x):
    return inner(x) * x


# CHECK:      no_rule_names_the_calls.py:6:{{\d+}}: error: cannot differentiate this call to `pack`
# CHECK-NEXT: return struct.unpack(
# CHECK-NEXT: ^^^^^^^^^^^^^^^^^^^
# CHECK-NEXT: called from {{.*}}no_rule_names_the_calls.py:10: return inner(x) * x
# CHECK-NEXT: cause:
# CHECK-NEXT: help: {{.*}}pullback_of
