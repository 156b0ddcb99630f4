"""Text for people: colour on a terminal, highlighting in a notebook, and sizes."""

from __future__ import annotations

import html
import keyword
import os
import re
from collections.abc import Iterator
from typing import Any

_STRING = r"""(?s:\"{3}.*?\"{3})|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_PYTHON = re.compile(
    rf"(?P<grey>#.*)|(?P<green>{_STRING})|(?P<blue>\b(?:{'|'.join(keyword.kwlist)})\b)"
    r"|(?P<red>\bd_\w+)|(?P<cyan>\b\d[\d.]*(?:e[-+]?\d+)?)"
)
_REPORT = re.compile(
    r"(?P<red>\[ACTIVE\]|\berror:)|(?P<blue>\[VARIED\])|(?P<green>\[USEFUL\])|(?P<grey>\[NONE\])"
    r"|(?P<cyan>(?m:^(?:cause|help):))"
)
_ANSI = {"red": 31, "green": 32, "blue": 34, "cyan": 36, "grey": 90}
# Legible on light and dark backgrounds alike.
_CSS = {"red": "#d9534f", "green": "#2e9950", "blue": "#3f7fdf", "cyan": "#1f9ba8", "grey": "#888"}


def _pieces(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, str | None]]:
    """All of `text`, in pieces with their colours."""
    done = 0
    for match in pattern.finditer(text):
        yield from ((text[done : match.start()], None), (match[0], match.lastgroup))
        done = match.end()
    yield text[done:], None


class Report(str):
    """A string that IPython shows as lines, and not in quotes."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Code(Report):
    """Python source, which a notebook shows highlighted."""

    def _repr_html_(self) -> str:
        spans = (
            f'<span style="color: {_CSS[colour]}">{html.escape(piece)}</span>'
            if colour
            else html.escape(piece)
            for piece, colour in _pieces(self, _PYTHON)
        )
        return f"<pre>{''.join(spans)}</pre>"


def for_stream(text: str, stream: Any) -> str:
    """`text` in colour, if `stream` is a terminal that wants it."""
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    pieces = _pieces(text, _PYTHON if isinstance(text, Code) else _REPORT)
    return "".join(f"\x1b[{_ANSI[c]}m{piece}\x1b[0m" if c else piece for piece, c in pieces)


def size(count: float) -> str:
    """A number of bytes, in the units of `memory_limit`."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5 or unit == "GB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"
