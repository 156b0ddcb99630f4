"""Runs the pieces of a parallel loop in threads, in the kernel subset.

The pieces, and the order in which their results are combined, do not depend on the number of
threads, so the result does not either.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from adcompiler.runtime.native import arena as layout
from adcompiler.runtime.native import interrupts
from adcompiler.runtime.native.words import (
    address_of,
    at_address,
    external,
    shifted,
    zeroed_scratch,
)

MOST_THREADS = 8
HAS_THREADS = os.name == "posix"
# What a thread is told, in the order in which its function reads it; then its handle and arena.
SHARED, ARENA, FIRST, STRIDE, COUNT, HANDLE, STATUS, STARTED, DONE, OWN_ARENA = range(10)
TASK_WORDS = 32
FIRST_BYTES = 1 << 20  # of a thread's arena, from memory that is kept between calls


def run(arena: Any, worker: int, shared: int, count: int) -> int:
    """Returns zero, or the status of the first thread that failed."""
    threads = max(min(min(arena[layout.THREADS], count), MOST_THREADS if HAS_THREADS else 1), 1)
    tasks = zeroed_scratch(np.int64, MOST_THREADS * TASK_WORDS)
    for t in range(threads):
        task = shifted(tasks, t * TASK_WORDS)
        task[SHARED], task[FIRST], task[STRIDE], task[COUNT] = shared, t, threads, count
        task[ARENA] = address_of(task, OWN_ARENA) if t > 0 else address_of(arena, 0)
        if HAS_THREADS and t > 0:
            _lend(arena, shifted(task, OWN_ARENA), t, threads)
            handle, argument = address_of(task, HANDLE), address_of(task, 0)
            task[STARTED] = external("pthread_create", np.int32, handle, 0, worker, argument) == 0
    status = 0
    for t in range(threads):
        task = shifted(tasks, t * TASK_WORDS)
        if HAS_THREADS and task[STARTED] != 0:
            _wait(arena, task)
        else:
            task[STATUS] = external(worker, np.int64, address_of(task, 0))
        status = task[STATUS] if status == 0 else status
        _adopt(arena, shifted(task, OWN_ARENA))
    return layout.RAISED if arena[layout.STOPPED] != 0 else status


def _lend(arena: Any, other: Any, t: int, threads: int) -> None:
    other[layout.PARENT] = address_of(arena, 0)
    other[layout.BUDGET] = (arena[layout.BUDGET] - arena[layout.EXTRA]) // threads
    # Once for each run, as a loop in threads may be inside another.
    if arena[layout.LENT] < t and other[layout.BUDGET] > 64 * FIRST_BYTES:
        arena[layout.LENT] = t
        other[layout.CURSOR] = layout.take(arena, FIRST_BYTES)
        other[layout.END] = other[layout.CURSOR] + FIRST_BYTES * (other[layout.CURSOR] != 0)


def _wait(arena: Any, task: Any) -> None:
    """Only this thread can hear Ctrl-C for the others."""
    started = interrupts.now()
    moment = started
    while task[DONE] == 0 and not interrupts.must_stop(arena, moment):
        if moment - started < interrupts.BETWEEN_LOOKS:
            external("sched_yield", np.int32)
        else:
            external("usleep", np.int32, 100)
        moment = interrupts.now()
    external("pthread_join", np.int32, task[HANDLE], address_of(task, STATUS))


def _adopt(arena: Any, other: Any) -> None:
    """What a thread has allocated may hold tapes, so it lives on in the main arena."""
    arena[layout.EXTRA] += other[layout.EXTRA]
    while other[layout.CHUNKS] != 0:
        chunk = other[layout.CHUNKS]
        link = at_address(np.int64, chunk)
        other[layout.CHUNKS] = link[0]
        link[0] = arena[layout.CHUNKS]
        arena[layout.CHUNKS] = chunk
