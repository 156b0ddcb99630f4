"""The memory of one run of a kernel, in the kernel subset itself.

Allocation moves a cursor through a buffer that the thread keeps from call to call, and then
through chunks from `malloc`. All chunks are freed on every exit, so nothing can leak.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.native.words import at_address, external

# The words at the start of the buffer.
CURSOR, END, CHUNKS, EXTRA, PEAK, BUDGET, THREADS = range(7)
RUN = 7  # the Python object that answers callbacks
LOOKED, ASKED, STOPPED, PARENT = range(8, 12)  # for `interrupts`
LEFT, COUNT, STACK = range(12, 15)  # the countdown of inner functions, and where their stack starts
LENT = 15  # how many threads have had memory to start with
HEADER_WORDS = 16
# Statuses of a run, beside those of its checks. After RAISED the interpreter holds an exception.
OUT_OF_MEMORY, RAISED, TOO_DEEP = -1, -2, -3
LINE = 64  # bytes in a cache line


def take(arena: Any, size: int) -> int:
    """The address of `size` new bytes, or zero if there is no room."""
    if size < 0 or size > 1 << 56:
        return 0
    # Large blocks start on cache lines, and are staggered so as not to compete for cache sets.
    align = LINE if size >= 256 else 8
    size += 3 * LINE if size >= 1 << 14 else 0
    start = (arena[CURSOR] + align - 1) & -align
    if start + size > arena[END]:
        length = max(size + 2 * LINE, min(max(arena[EXTRA] // 4, 1 << 16), 1 << 26))
        if arena[EXTRA] + length > arena[BUDGET]:
            return 0
        chunk = external("malloc", np.int64, length)
        if chunk == 0:
            return 0
        at_address(np.int64, chunk)[0] = arena[CHUNKS]
        arena[CHUNKS], arena[END] = chunk, chunk + length
        arena[EXTRA] += length
        arena[PEAK] = max(arena[PEAK], arena[EXTRA])
        start = (chunk + 8 + LINE - 1) & -LINE
    arena[CURSOR] = start + size
    return start


def reuse(arena: Any, kept: Any, count: int, width: int) -> int:
    """Room for so many entries, or zero. `kept` is the capacity and address of the last such."""
    if count > kept[0] or count < 0:
        kept[0] = max(2 * kept[0], count)
        kept[1] = take(arena, kept[0] * width if 0 <= count < 1 << 56 else -1)
    return kept[1]


def rewind(arena: Any, cursor: int, end: int, chunks: int, extra: int) -> None:
    """Give back all that was taken since the arena was in this state."""
    while arena[CHUNKS] != chunks:
        chunk = arena[CHUNKS]
        arena[CHUNKS] = at_address(np.int64, chunk)[0]
        external("free", None, chunk)
    arena[CURSOR], arena[END], arena[EXTRA] = cursor, end, extra


# A list is three words.
LENGTH, CAPACITY, ITEMS = range(3)


def grow(arena: Any, header: Any, index: int, width: int) -> bool:
    """Make room in a list for the item at `index`."""
    capacity = max(max(2 * header[CAPACITY], index + 1), 8)
    items = take(arena, capacity * width)
    if items == 0:
        return False
    external("memcpy", np.int64, items, header[ITEMS], header[LENGTH] * width)
    header[CAPACITY], header[ITEMS] = capacity, items
    return True
