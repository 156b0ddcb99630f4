"""Room on the stack for walking deep trees, and for the frames that a derivative adds."""

from __future__ import annotations

import contextlib
import sys

from adcompiler.runtime import forking

_FACTOR = 8


class _DeepRecursion:
    """Raises the recursion limit, which all threads share, until the last of them leaves."""

    def __init__(self) -> None:
        self._lock = forking.Lock()
        self._users = 0
        self._usual = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._usual = sys.getrecursionlimit()
                sys.setrecursionlimit(self._raised())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            # A limit that the user has set in the meantime stays.
            if not self._users and sys.getrecursionlimit() == self._raised():
                with contextlib.suppress(RecursionError):
                    sys.setrecursionlimit(self._usual)

    def _raised(self) -> int:
        return min(_FACTOR * self._usual, 2**31 - 1)


deep_recursion = _DeepRecursion()
