"""Strings. One that is made from a varied value is tainted: it could be parsed again."""

from __future__ import annotations

import io
import logging
import sys
from typing import Any

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import ATOMS, holds
from adcompiler.dynamic.record.substitutes import handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls, implicit, iteration, opaque, outside, protocols

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}

_HOOKS = {
    repr: ("__repr__",),
    str: ("__str__", "__repr__"),
    format: ("__format__", "__str__", "__repr__"),
}

_AS_TEXT = Reason(
    "cannot differentiate through text",
    "a varied value is written into a string here, and the result depends on that string.",
    "keep the value as a number, or format `adcompiler.stop_gradient(...)` of it.",
)


def _made_from(text: str, sources: Any, reason: Reason | None) -> str:
    return opaque.tainted(text, sources, reason) if holds(current(), sources) else text


def formatted(value: Any, conversion: str, spec: str) -> str:
    """One field of an f-string."""
    shown = _as_text(_CONVERSIONS[conversion], value) if conversion else value
    return _as_text(format, shown, spec)


def joined(*parts: str) -> str:
    return parts[0] if len(parts) == 1 else _made_from("".join(parts), parts, None)


@handles_each(str, repr, ascii, format, str.format, str.format_map, str.__mod__)
def _as_text(write: Any, /, *args: Any, **kwargs: Any) -> str:
    if write in _HOOKS and 0 < len(args) <= 1 + (write is format) and not kwargs:
        if (own := _own_text(write, *args)) is not None:
            return own
    return _made_from(implicit.show(write, *args, **kwargs), (*args, *kwargs.values()), _AS_TEXT)


def _own_text(write: Any, value: Any, spec: str = "") -> str | None:
    """By the object's own method, rewritten. That shows exactly whether the text is varied."""
    for name in _HOOKS[write] if type(value) not in ATOMS else ():
        if protocols.is_seen(method := protocols.lookup(type(value), name)):
            return calls.callee(method)(value, *[spec] * (name == "__format__"))
        if method is not vars(object)[name] or spec:
            break
    return None


@handles(str.join)
def _join(separator: str, parts: Any) -> str:
    parts = list(iteration.each(parts))
    return _made_from(separator.join(parts), (separator, *parts), None)


@handles(print)
def _print(*args: Any, **kwargs: Any) -> None:
    stream = kwargs.get("file") or sys.stdout
    if stream in (sys.stdout, sys.stderr) and not outside.can_be_read_back(stream):
        implicit.show(print, *args, **kwargs)
    else:
        opaque.run(print, args, kwargs | {"file": stream}, _AS_TEXT)


def log(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of `logging`. A log in a file or a `StringIO` can be read again."""
    logger: Any = args[0] if args and isinstance(args[0], logging.Logger) else logging.root
    streams: list[Any] = []
    while logger is not None:
        streams += [getattr(handler, "stream", None) for handler in logger.handlers]
        logger = logger.propagate and logger.parent or None
    streams = [s for s in streams if isinstance(s, io.TextIOBase) and not s.closed and s.seekable()]
    ends = [stream.tell() for stream in streams]
    result = implicit.show(fn, *args, **kwargs)
    written = [s for s, end in zip(streams, ends, strict=True) if not s.closed and s.tell() != end]
    shown = [v for v in args if not isinstance(v, logging.Logger)]
    for stream in filter(outside.can_be_read_back, written):
        opaque.run_unseen(type(None), [stream, *map(_as_source, shown)], _AS_TEXT)
    return result


def _as_source(value: Any) -> Any:
    """Text that is tainted if `value` is varied, and so cannot be taken to be overwritten."""
    return _made_from(f"{id(value)}", (value,), None)


def call_method(method: Any, text: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method of `str` or `bytes`. Most text is constant, and so is all that comes of it."""
    tape = current()
    if id(text) not in tape.table and not kwargs and not (args and holds(tape, args)):
        return method(text, *args)
    return opaque.run(method, (text, *args), kwargs)
