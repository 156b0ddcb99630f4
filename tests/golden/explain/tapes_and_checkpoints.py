# RUN: explain gradient(orbit, backend="numpy") @ 0.5, 2000 | filecheck %s
# RUN: explain gradient(orbit, memory_limit="20kB") @ 0.5, 20000 | filecheck %s --check-prefix=LIMIT
import math


def orbit(x, n):
    for _ in range(n):
        x = x + 1e-4 * math.sin(x)
    return x


# CHECK:      `orbit` runs on NumPy
# CHECK:      Recorded for the reverse sweep
# CHECK-NEXT: tapes_and_checkpoints.py:7: saved_x (8 bytes)
# CHECK-NOT:  Checkpoints
# CHECK:      Peak memory {{.*}} about {{1\d(\.\d)?}} kB

# LIMIT:      `orbit` runs natively
# LIMIT:      Checkpoints: 1 level, to stay within 20 kB
