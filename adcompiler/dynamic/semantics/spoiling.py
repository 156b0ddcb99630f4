"""`overwrite_input=True`, with which a median or quantile leaves its argument partitioned."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.tape import current, suspended
from adcompiler.dynamic.semantics import calls, indexing
from adcompiler.rules.axes import gathered
from adcompiler.runtime import versions

_SPOILT = Reason(
    "cannot differentiate through what this call leaves in its argument",
    "with `overwrite_input=True` it has written over some entries, and they are read afterwards.",
    "leave that keyword out.",
)


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    rest = {key: v for key, v in kwargs.items() if key != "overwrite_input"}
    result = calls.call(fn, *args, **rest)
    given = versions.signature(fn).bind(*args, **kwargs).arguments
    if kwargs["overwrite_input"] and type(a := given.pop("a", None)) is np.ndarray and a.size:
        given.pop("out", None)
        _partition(fn, a, given)
    return result


def _partition(fn: Any, a: Any, options: dict[str, Any]) -> None:
    """The real function moves the entries, and their ranks show where each has gone."""
    old, tape = a.copy(), current()
    with suspended(), np.errstate(all="ignore"):
        fn(a, **options)
    if (source := tape.ref(a)) is None:
        return
    numbers = gathered(np.arange(a.size).reshape(a.shape), options.get("axis"))
    before, after = (np.argsort(x.ravel()[numbers], kind="stable") for x in (old, a))
    sources = np.empty(a.size, np.intp)
    sources[np.take_along_axis(numbers, after, -1)] = np.take_along_axis(numbers, before, -1)
    if not np.array_equal(old.ravel()[sources], a.ravel(), equal_nan=True):
        tape.obstruct([tape.target(a)], [source], _SPOILT)
    elif a.ndim:
        a[...] = old
        indexing.store(
            indexing.item(a, np.unravel_index(sources.reshape(a.shape), a.shape)), a, ...
        )
