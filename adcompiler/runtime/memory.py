"""Explicit allocation, the dealloc list of a derivative, and the leak checker.

A buffer's memory is a NumPy array, so no way of using it can touch memory that has been freed.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from adcompiler.runtime import forking
from adcompiler.runtime.errors import (
    ArgumentError,
    DeallocatedError,
    LeakError,
    Location,
    Obstacle,
)


def caller() -> Location:
    """The nearest line on the stack that is not ours."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "adcompiler":
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


@dataclass(eq=False)
class Allocation:
    """A buffer's memory or a pullback's record, and the line that asked for it."""

    kind: str
    nbytes: int
    file: str
    line: int
    content: Any = field(default=None, repr=False)
    freed_at: Location | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"a {self.kind} of {self.nbytes} bytes, allocated at {self.file}:{self.line}"

    def live_content(self) -> Any:
        content = self.content
        if self.freed_at is not None:
            cause = f"it was allocated at {self.file}:{self.line}, and freed at {self.freed_at}."
            help = "free it once, after its last use."
            what = f"this {self.kind} was previously deallocated"
            raise DeallocatedError(Obstacle(what, caller(), cause, help))
        return content

    def mark_dead(self) -> None:
        with _lock:
            self.live_content()
            self.freed_at = caller()

    def release(self) -> None:
        self.content = None
        with _lock:
            for heap in _heaps:
                heap.remove(self)


class Heap:
    """What has been allocated while `track_allocations` was watching."""

    def __init__(self) -> None:
        self.peak_bytes = 0
        self._bytes = 0
        self._live: dict[Allocation, None] = {}

    @property
    def leaks(self) -> list[Allocation]:
        """What is still live, each with `.file` and `.line`."""
        return list(self._live)

    def add(self, allocation: Allocation) -> None:
        self._live[allocation] = None
        self._bytes += allocation.nbytes
        self.peak_bytes = max(self.peak_bytes, self._bytes)

    def remove(self, allocation: Allocation) -> None:
        if self._live.pop(allocation, True) is None:
            self._bytes -= allocation.nbytes


_lock = forking.Lock()  # a pullback's finalizer may run while it is held
_heaps: list[Heap] = []
_dealloc: ContextVar[list[Allocation] | None] = ContextVar("adcompiler.dealloc", default=None)


def is_tracking() -> bool:
    return bool(_heaps)


def allocate(kind: str, content: Any, nbytes: int) -> Allocation:
    where = caller()
    allocation = Allocation(kind, nbytes, where.file, where.line, content)
    with _lock:
        for heap in _heaps:
            heap.add(allocation)
    return allocation


@contextmanager
def track_allocations(expected_leaks: int | None = None) -> Iterator[Heap]:
    """Watch the buffers and pullbacks that any thread allocates inside the block.

    If `expected_leaks` is given, raises `LeakError` where another number is live at the end.
    """
    heap = Heap()
    with _lock:
        _heaps.append(heap)
    try:
        yield heap
    finally:
        with _lock:
            _heaps.remove(heap)
    if expected_leaks is not None and len(heap.leaks) != expected_leaks:
        listing = "".join(f"\n  {leak}" for leak in heap.leaks[:20])
        raise LeakError(f"expected {expected_leaks} leaks, but found {len(heap.leaks)}{listing}")


@contextmanager
def dealloc_list() -> Iterator[list[Allocation]]:
    """Inside, `free` marks an allocation dead and appends it here. Every exit drains the list.

    It holds allocations, not names, so aliases and reused variables cannot confuse it.
    """
    if (outer := _dealloc.get()) is not None:
        yield outer
        return
    dealloc: list[Allocation] = []
    token = _dealloc.set(dealloc)
    try:
        yield dealloc
    finally:
        _dealloc.reset(token)
        while dealloc:
            dealloc.pop().release()


class Buffer:
    """Numbers from `malloc`, with `len`, indexing, slicing and `np.asarray`."""

    __slots__ = ("allocation", "window")
    _adcompiler_leaf = True

    def __init__(self, allocation: Allocation, window: slice | None = None) -> None:
        self.allocation = allocation
        self.window = window  # for a view, its part of the allocation

    def array(self) -> Any:
        """The entries as they lie in memory. Raises if they have been freed."""
        whole = self.allocation.live_content()
        return whole if self.window is None else whole[self.window]

    def __len__(self) -> int:
        return len(self.array())

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not slice:
            return self.array()[index]
        part = range(len(self.allocation.live_content()))[self.window or slice(None)][index]
        window = slice(part.start, part.stop if part.stop >= 0 else None, part.step)
        return Buffer(self.allocation, window if part else slice(0, 0))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array()[index] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.array(), dtype, copy=copy)

    def __repr__(self) -> str:
        if self.allocation.freed_at is not None:
            return f"<Buffer, freed at {self.allocation.freed_at}>"
        return f"Buffer({self.array()})"


def calloc(n: int, dtype: Any = float) -> Buffer:
    """A buffer of `n` zeros. Pass it to `free` when done."""
    try:
        count, kind = operator.index(n), np.dtype(dtype)
        if count < 0 or kind.kind not in "biufc":
            raise ValueError("the size is negative" if count < 0 else "buffers hold only numbers")
        array = np.zeros(count, kind)
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        what = f"cannot allocate a buffer of {n!r} entries"
        help = "ask for a whole number of entries, from zero up to what memory can hold."
        raise ArgumentError(Obstacle(what, caller(), str(error), help)) from None
    return Buffer(allocate("buffer", array, array.nbytes))


def malloc(n: int, dtype: Any = float) -> Buffer:
    """A buffer of `n` entries, to be written before they are read. Pass it to `free` when done."""
    return calloc(n, dtype)


def realloc(p: Buffer | None, n: int, dtype: Any = None) -> Buffer:
    """A buffer of `n` entries that begins as `p` does. Frees `p`, unless this raises."""
    if p is None:
        return malloc(n, float if dtype is None else dtype)
    old = whole_allocation(p).live_content()
    new = malloc(n, old.dtype if dtype is None else dtype)
    common = min(len(old), len(new))
    new[:common] = old[:common]
    free(p)
    return new


def free(p: Buffer | None) -> None:
    """End the life of a buffer and of all its views."""
    if p is None:
        return
    allocation = whole_allocation(p)
    allocation.mark_dead()
    if (dealloc := _dealloc.get()) is not None:
        dealloc.append(allocation)
    else:
        allocation.release()


def whole_allocation(p: Any) -> Allocation:
    if not isinstance(p, Buffer) or p.window is not None:
        what = "a slice of a buffer" if isinstance(p, Buffer) else f"a {type(p).__name__}"
        help = "pass what `malloc`, `calloc` or `realloc` returned."
        raise ArgumentError(Obstacle(f"cannot free {what}", caller(), help=help))
    return p.allocation
