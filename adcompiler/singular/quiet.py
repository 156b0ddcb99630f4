"""Drops what one thread prints, where that is done by code which runs as written."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from adcompiler.runtime import forking

_is_quiet = ContextVar("adcompiler.quiet", default=False)
_lock = forking.Lock()


class _Filter:
    def __init__(self, stream: Any) -> None:
        self.stream, self.users = stream, 0

    def write(self, text: str) -> Any:
        return len(text) if _is_quiet.get() else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Unlike `redirect_stdout`, this leaves other threads their output."""
    with _lock:
        stream: Any = sys.stdout
        if stream is not None and type(stream) is not _Filter:
            stream = sys.stdout = _Filter(stream)
        if stream is not None:
            stream.users += 1
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with _lock:
            if stream is not None:
                stream.users -= 1
                original = stream.stream
                if not stream.users and sys.stdout is stream:
                    sys.stdout = original
