"""The error classes, and the layout of a diagnostic that points at the user's code."""

from __future__ import annotations

import linecache
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A span on one line of a source file, and the call that led there."""

    file: str
    line: int
    column: int = 0
    end_column: int | None = None
    caller: Location | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()


@dataclass(frozen=True)
class Obstacle:
    """One reason why code cannot be differentiated, or cannot be compiled."""

    what: str
    where: Location | None = None
    cause: str = ""
    help: str = ""

    def __str__(self) -> str:
        rows = [f"error: {self.what}"]
        if (where := self.where) is not None:
            rows = [f"{where}:{where.column + 1}: {rows[0]}", *_underlined(where)]
            while (where := where.caller) is not None:
                rows.append(f"called from {where}: {where.text.strip()}")
        rows += [f"cause: {self.cause}"] if self.cause else []
        rows += [f"help:  {self.help}"] if self.help else []
        return "\n".join(rows)


def _underlined(where: Location) -> list[str]:
    if not (encoded := where.text.encode()):
        return []
    # Python counts columns in UTF-8 bytes.
    before = encoded[: where.column].decode(errors="ignore").lstrip()
    span = encoded[where.column : where.end_column].decode(errors="ignore").strip()
    return [f"    {where.text.strip()}", f"    {' ' * len(before)}{'^' * max(len(span), 1)}"]


class ADError(Exception):
    """Base of all our errors. Each argument is a message or an `Obstacle`."""

    # It came from code with nothing varied in it, so the function around that may catch it.
    is_in_plain_call = False

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.args))


class UnsupportedError(ADError):
    """The code uses something that the chosen back end cannot compile."""


class NonDifferentiableError(ADError):
    """The result depends on a varied value by a route that has no derivative."""


class SourceError(ADError):
    """A function's source cannot be found, or is not what is running."""


class RuleError(ADError):
    """A user's derivative rule broke its contract."""


class ArgumentError(ADError):
    """A transform, derivative or pullback was called with something unsuitable."""


class DeallocatedError(ADError):
    """A buffer or pullback was used after its release."""


class LeakError(ADError):
    """`track_allocations` found another number of leaks than was expected."""
