"""`@inner`: a function in the kernel subset that a kernel calls, and that may call itself."""

from __future__ import annotations

import sys
from typing import Any

STACK_BYTES = 1 << (21 if sys.platform == "linux" else 18)  # well within a new thread's stack


class Inner:
    """Each parameter is annotated, and the result is a tuple of types.

    It shares the kernel's arena, so what it allocates lasts, and a failed check ends the kernel.
    """

    def __init__(self, fn: Any) -> None:
        self.fn = fn
        *self.params, self.results = fn.__annotations__.values()
        self.names = list(fn.__annotations__)[:-1]


def inner(fn: Any) -> Inner:
    return Inner(fn)
