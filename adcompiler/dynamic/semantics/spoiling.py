"""Calls that have leave to change an argument: NumPy's `overwrite_input`, SciPy's `overwrite_b`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.reach import varied_refs
from adcompiler.dynamic.record.steps import Spoilt
from adcompiler.dynamic.record.tape import current, suspended
from adcompiler.dynamic.semantics import calls, indexing, values
from adcompiler.rules.axes import gathered
from adcompiler.rules.overwriting import Spared
from adcompiler.runtime import versions

_SPOILT = Reason(
    "cannot differentiate through what this call leaves in its argument",
    "with `overwrite_input=True` it has written over some entries, and they are read afterwards.",
    "leave that keyword out.",
)
_OVERWRITTEN = Reason(
    _SPOILT.what,
    "with `overwrite_a=True` or the like it has written over an array that is read afterwards.",
    "leave that keyword out, or pass a copy.",
)


def overwriting(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], spared: Spared) -> Any:
    """The call is recorded without that leave. Then the real one shows what it does with it."""
    ours, tape = calls.call(fn, *spared.args, **spared.kwargs), current()
    arrays = [a for flag, a in spared.flags if flag and isinstance(a, np.ndarray)]
    if not (arrays := [a for a in arrays if a.dtype.kind in "fc" and a.size]):
        return ours
    sources = tuple(varied_refs(tape, (*args, *kwargs.values())))
    with suspended(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        masks = _overwritten(arrays, fn, args, kwargs)
        theirs = fn(*args, **kwargs)
    for a, mask in zip(arrays, masks, strict=True):
        if mask.any():
            tape.has_gaps, refusal = True, _OVERWRITTEN.error(_OVERWRITTEN.at(here()))
            tape.steps.append(Spoilt(tape.target(a), sources, mask, refusal))

    def placed(real: Any, recorded: Any) -> Any:
        """A result that lies in an argument gives those entries their derivative."""
        if type(real) is tuple:
            return tuple(map(placed, real, recorded))
        if not isinstance(real, np.ndarray) or not any(np.shares_memory(real, a) for a in arrays):
            return recorded
        view = real.view()
        view.flags.writeable = True  # SciPy may give a read-only one
        indexing.store(recorded, view, ...)
        return real

    return placed(theirs, ours)


def _overwritten(arrays: list[Any], fn: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Which entries of each. Nearby ones are tried, as these may be replaced by equal values."""
    copies = {id(a): values.laid_out_alike(np.asarray(a)) for a in arrays}

    def near(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(near, value))
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "fc":
            return value
        copy = copies[id(value)] if id(value) in copies else np.array(value)
        noise = np.cos(np.arange(1.0, copy.size + 1) ** 2).reshape(copy.shape)
        copy += 1e-5 * (np.abs(copy).max(initial=0) or 1.0) * noise
        return copy

    given, named = near(args), {key: near(v) for key, v in kwargs.items()}
    before = [copies[id(a)].copy() for a in arrays]
    try:
        fn(*given, **named)
    except ValueError:  # as for a matrix that is now not quite positive definite
        return [np.ones(a.shape, bool) for a in arrays]
    return [copies[id(a)] != old for a, old in zip(arrays, before, strict=True)]


def partitioning(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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
