# RUN: adcompiler activity %s:f | filecheck %s
# ruff: noqa: F841
import struct


def f(x, c):
    size = len(struct.pack("d", x))
    box = [0.0]
    alias = box
    alias[0] = x * x
    scale = c * 2.0
    idle = c + 1.0
    return box[0] * scale


# CHECK:      These tags go by names alone
# CHECK:      [VARIED] size =
# CHECK-NEXT: [ACTIVE] box = [0.0]
# CHECK-NEXT: [ACTIVE] alias = box
# CHECK-NEXT: [ACTIVE] alias[0] = x * x
# CHECK-NEXT: [USEFUL] scale = c * 2.0
# CHECK-NEXT: [NONE]   idle = c + 1.0
