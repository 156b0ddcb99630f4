"""What we use of Python and pandas that is private, or that differs between their versions.

`tests/test_private_names.py` names the one that a new version has changed.
"""

from __future__ import annotations

import inspect
import linecache
import sys
import threading
import types
from typing import Any


def signature(fn: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """From Python 3.14, an annotation may name what does not exist, and `inspect` would raise."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        lenient = Format.FORWARDREF
        return inspect.signature(fn, follow_wrapped=follow_wrapped, annotation_format=lenient)
    return inspect.signature(fn, follow_wrapped=follow_wrapped)


def lines_typed_at_prompt(code: types.CodeType) -> list[str]:
    """From Python 3.13, the interpreter keeps the text of `-c` and of its prompt."""
    lines_of = getattr(linecache, "_getlines_from_code", None)
    return lines_of(code) if lines_of else []


def target_of(thread: threading.Thread) -> Any:
    """The function that it runs, or None if it overrides `run` or has finished."""
    return getattr(thread, "_target", None)


def replace_contents(table: Any, other: Any) -> None:
    """Give a Series or DataFrame the labels and values of another, as `+=` does."""
    table._update_inplace(other)
