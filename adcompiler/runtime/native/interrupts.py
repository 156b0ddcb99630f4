"""Lets Ctrl-C, or any other signal whose handler raises, stop a kernel. In the kernel subset.

Each long loop counts its trips down, looks at the clock when the count runs out, and sets the next
count so that this happens about once in a millisecond.
"""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from adcompiler.runtime.native import arena as layout
from adcompiler.runtime.native.words import address_of, at_address, external, scratch

FIRST_COUNT, LARGEST_COUNT = 4, 1 << 10
# In nanoseconds. Asking the interpreter may mean waiting for its lock.
BETWEEN_LOOKS, BETWEEN_QUESTIONS = 1_000_000, 100_000_000
CLOCK = getattr(time, "CLOCK_MONOTONIC", -1)


def now() -> int:
    if CLOCK < 0:  # Windows, whose `clock` counts milliseconds
        return external("clock", np.int32) * 1_000_000
    parts = scratch(np.int64, 2)
    external("clock_gettime", np.int32, CLOCK, address_of(parts, 0))
    return parts[0] * 1_000_000_000 + parts[1]


def next_count(arena: Any, count: int) -> int:
    """How many trips a loop may make before it looks again; zero if it must stop."""
    moment = now()
    is_soon = moment - arena[layout.LOOKED] < BETWEEN_LOOKS or arena[layout.LOOKED] == 0
    arena[layout.LOOKED] = moment
    if must_stop(arena, moment):
        return 0
    return min(4 * count, LARGEST_COUNT) if is_soon else max(count >> 2, 1)


def must_stop(arena: Any, moment: int) -> bool:
    """Only the thread that called the kernel asks the interpreter. The others ask that thread."""
    if arena[layout.PARENT] != 0:
        return at_address(np.int64, arena[layout.PARENT])[layout.STOPPED] != 0
    if arena[layout.ASKED] == 0:
        arena[layout.ASKED] = moment
    if moment - arena[layout.ASKED] > BETWEEN_QUESTIONS and arena[layout.STOPPED] == 0:
        lock = external("PyGILState_Ensure", np.int32)
        arena[layout.STOPPED] = external("PyErr_CheckSignals", np.int32)
        external("PyGILState_Release", None, lock)
        arena[layout.ASKED] = now()
    return arena[layout.STOPPED] != 0
