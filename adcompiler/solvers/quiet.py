"""Keeps our own evaluations of a callback from printing and logging what SciPy's already have."""

from __future__ import annotations

import contextlib
import logging
import sys
import types
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from adcompiler.dynamic.record.reach import names_in
from adcompiler.runtime import forking
from adcompiler.runtime.effects import Log

_is_quiet = ContextVar("adcompiler.is_quiet", default=False)
_lock = forking.Lock()


class Muted(Log):
    """For compiled code: it makes no call. One whose result is read stops the run."""

    __slots__ = ()

    def _once(self, fn: Any, subject: Any, run: Any, args: Any, kwargs: Any) -> Any:
        return None


class _Stream:
    """Passes on what other threads write."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._users = stream, 0

    def write(self, text: str) -> int:
        return len(text) if _is_quiet.get() else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _without_output() -> Iterator[None]:
    with _lock:
        ours = sys.stdout if type(sys.stdout) is _Stream else _Stream(sys.stdout)
        sys.stdout, ours._users = ours, ours._users + 1  # type: ignore[assignment]
    try:
        yield
    finally:
        with _lock:
            ours._users -= 1
            if not ours._users and sys.stdout is ours:
                sys.stdout = ours._stream


@contextlib.contextmanager
def quietly(reached: Iterable[Any]) -> Iterator[None]:
    """`reached` is all that the callback leads to. Nothing is touched unless it may speak."""
    reached = list(reached)
    codes = [value.__code__ for value in reached if type(value) is types.FunctionType]
    loggers = [value for value in reached if isinstance(value, logging.Logger)]
    loggers += [logging.root for value in reached if value is logging]

    def is_heard(record: logging.LogRecord) -> bool:
        return not _is_quiet.get()

    with contextlib.ExitStack() as stack:
        stack.callback(_is_quiet.reset, _is_quiet.set(True))
        if any("print" in names_in(code) for code in codes):
            stack.enter_context(_without_output())
        for logger in loggers:
            logger.addFilter(is_heard)
            stack.callback(logger.removeFilter, is_heard)
        yield
