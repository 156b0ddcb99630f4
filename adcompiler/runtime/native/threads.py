"""Runs the pieces of a parallel loop in threads, in the kernel subset.

The pieces, and the order in which their results are combined, do not depend on the number of
threads, so the result does not either.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from adcompiler.runtime.native import arena as layout
from adcompiler.runtime.native.words import address_of, at_address, external, zeroed_scratch

MOST_THREADS = 8
HAS_THREADS = os.name == "posix"
# What a thread is told, in the order in which its function reads it; then its handle and arena.
SHARED, ARENA, FIRST, STRIDE, COUNT, HANDLE, STATUS, STARTED, OWN_ARENA = range(9)
TASK_WORDS = 32


def run(arena: Any, worker: int, shared: int, count: int) -> int:
    """Returns zero, or the status of the first thread that failed."""
    threads = max(min(min(arena[layout.THREADS], count), MOST_THREADS if HAS_THREADS else 1), 1)
    tasks = zeroed_scratch(np.int64, MOST_THREADS * TASK_WORDS)
    for t in range(threads):
        task = at_address(np.int64, address_of(tasks, t * TASK_WORDS))
        task[SHARED], task[FIRST], task[STRIDE], task[COUNT] = shared, t, threads, count
        task[ARENA] = address_of(task, OWN_ARENA) if t > 0 else address_of(arena, 0)
        task[OWN_ARENA + layout.PARENT] = address_of(arena, 0)
        task[OWN_ARENA + layout.BUDGET] = (arena[layout.BUDGET] - arena[layout.EXTRA]) // threads
        if HAS_THREADS and t > 0:
            handle, argument = address_of(task, HANDLE), address_of(task, 0)
            task[STARTED] = external("pthread_create", np.int32, handle, 0, worker, argument) == 0
    status = 0
    for t in range(threads):
        task = at_address(np.int64, address_of(tasks, t * TASK_WORDS))
        if HAS_THREADS and task[STARTED] != 0:
            external("pthread_join", np.int32, task[HANDLE], address_of(task, STATUS))
        else:
            task[STATUS] = external(worker, np.int64, address_of(task, 0))
        status = task[STATUS] if status == 0 else status
        _adopt(arena, at_address(np.int64, address_of(task, OWN_ARENA)))
    return status


def _adopt(arena: Any, other: Any) -> None:
    """What a thread has allocated may hold tapes, so it lives on in the main arena."""
    arena[layout.EXTRA] += other[layout.EXTRA]
    while other[layout.CHUNKS] != 0:
        chunk = other[layout.CHUNKS]
        link = at_address(np.int64, chunk)
        other[layout.CHUNKS] = link[0]
        link[0] = arena[layout.CHUNKS]
        arena[layout.CHUNKS] = chunk
