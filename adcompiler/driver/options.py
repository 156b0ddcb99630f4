"""Checks the options of a transform."""

from __future__ import annotations

import numbers
import re
from typing import Any

from adcompiler.runtime.errors import ArgumentError

Wrt = int | str | tuple[int | str, ...]

BACKENDS = ("auto", "numpy", "numba")
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def checked_choice(name: str, given: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(given, str) or given not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")
    return given


def checked_wrt(wrt: Any) -> Wrt:
    is_several = isinstance(wrt, tuple | list)
    parts = tuple(wrt) if is_several else (wrt,)
    if not parts or not all(isinstance(part, str) or _is_position(part) for part in parts):
        raise ArgumentError(
            f"wrt must be a position from 0, a name, or a tuple of those, not {wrt!r}"
        )
    parts = tuple(part if isinstance(part, str) else int(part) for part in parts)
    return parts if is_several else parts[0]


def _is_position(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def bytes_in(limit: Any) -> int | None:
    """A `memory_limit` in bytes. "2GB" is 2 * 1000**3, and "2GiB" is 2 * 1024**3."""
    if limit is None:
        return None
    count = 0.0
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit)):
        power = " kmgt".index((match[2] or " ").lower())
        count = float(match[1]) * (1024 if match[3] else 1000) ** power
    elif isinstance(limit, numbers.Real) and not isinstance(limit, bool):
        count = float(limit)
    if not 1 <= count < float("inf"):
        raise ArgumentError(
            f'memory_limit must be bytes above 0, or text like "2GB", not {limit!r}'
        )
    return int(count)
