"""Spaces out Python's collections of cycles while a record or a program is built.

That makes many objects that all live on. At the usual rate the collector would walk the whole
heap again and again, and find nothing.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_ALLOCATIONS = 200_000  # between two collections of the youngest objects


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """Only the thread that made the change undoes it, and only if nobody has made another."""
    usual, *older = gc.get_threshold()
    is_changed = 0 < usual < _ALLOCATIONS
    if is_changed:
        gc.set_threshold(_ALLOCATIONS, *older)
    try:
        yield
    finally:
        if is_changed and gc.get_threshold()[0] == _ALLOCATIONS:
            gc.set_threshold(usual, *older)
