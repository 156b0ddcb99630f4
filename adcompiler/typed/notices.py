"""Tells a person who is watching that a slow first call is compiling, and not stuck."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

PATIENCE = 1.0  # seconds


def _is_watched() -> bool:
    """Whether standard error is a terminal, or a cell of a notebook."""
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False


def _announce(name: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        message = f"adcompiler: compiling the derivative of `{name}`; later calls will reuse it"
        print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    """Say what is going on, if the body takes long. Pipes and log files get nothing."""
    if not _is_watched():
        yield
        return
    timer = threading.Timer(PATIENCE, _announce, [name])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
