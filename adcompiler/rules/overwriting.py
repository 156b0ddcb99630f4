"""SciPy's `overwrite_a`, `overwrite_b` and the like, which let a function spoil an argument."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from adcompiler.rules import registry
from adcompiler.runtime import versions

PREFIX = "overwrite_"


class Spared(NamedTuple):
    """A call that spoils nothing, and each flag that it had, with the argument that this names."""

    args: list[Any]
    kwargs: dict[str, Any]
    flags: list[tuple[Any, Any]]


def spared(fn: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Spared | None:
    """None for a call that gives no such flag, or to a function whose code is followed."""
    if isinstance(fn, types.MethodType) or not str(getattr(fn, "__module__", "")).startswith(
        "scipy."
    ):
        return None
    if not (names := _parameters(fn)):
        return None
    given = dict(zip(names, args, strict=False)) | kwargs
    flags = [key for key in given if key.startswith(PREFIX) and key in names]
    if not flags or len(given) != len(args) + len(kwargs):
        return None
    places = [k for k in range(len(args)) if names[k] in flags]
    rest = [False if k in places else value for k, value in enumerate(args)]
    while len(rest) - 1 in places:
        rest.pop()
    return Spared(
        rest,
        {key: value for key, value in kwargs.items() if key not in flags},
        [(given[key], given.get(key.removeprefix(PREFIX), given.get(names[0]))) for key in flags],
    )


@functools.lru_cache(maxsize=1024)
def _parameters(fn: Any) -> tuple[str, ...]:
    """Their names, if one of them is such a flag."""
    if registry.rule_of(fn) is None and registry.definition_of(fn) is None:
        return ()
    try:
        names = tuple(versions.signature(fn).parameters)
    except (TypeError, ValueError):
        return ()
    return names if any(name.startswith(PREFIX) for name in names) else ()
