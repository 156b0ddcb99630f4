"""Strings. One that is made from a varied value is tainted: it could be parsed again."""

from __future__ import annotations

import sys
from typing import Any

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.substitutes import handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import implicit, iteration, opaque

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}

_AS_TEXT = Reason(
    "cannot differentiate through text",
    "a varied value is written into a string here, and the result depends on that string.",
    "keep the value as a number, or format `adcompiler.stop_gradient(...)` of it.",
)


def _made_from(text: str, sources: Any, reason: Reason | None) -> str:
    return opaque.tainted(text, sources, reason) if holds(current(), sources) else text


def formatted(value: Any, conversion: str, spec: str) -> str:
    """One field of an f-string."""
    shown = implicit.show(_CONVERSIONS[conversion], value) if conversion else value
    return _made_from(implicit.show(format, shown, spec), (value,), _AS_TEXT)


def joined(*parts: str) -> str:
    return parts[0] if len(parts) == 1 else _made_from("".join(parts), parts, None)


@handles_each(str, repr, ascii, format, str.format, str.format_map, str.__mod__)
def _as_text(write: Any, /, *args: Any, **kwargs: Any) -> str:
    return _made_from(implicit.show(write, *args, **kwargs), (*args, *kwargs.values()), _AS_TEXT)


@handles(str.join)
def _join(separator: str, parts: Any) -> str:
    parts = list(iteration.each(parts))
    return _made_from(separator.join(parts), (separator, *parts), None)


@handles(print)
def _print(*args: Any, **kwargs: Any) -> None:
    if kwargs.get("file") in (None, sys.stdout, sys.stderr):
        implicit.show(print, *args, **kwargs)
    else:  # which the program may read again
        opaque.run(print, args, kwargs, _AS_TEXT)
