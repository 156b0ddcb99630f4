"""The derivatives of the library calls in a saved module. Both names are part of its format."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.api.transforms import Gradient, ValueAndPushforward
from adcompiler.library.weighing import weighted

Wrt = int | str | tuple[int | str, ...]


def pullback(fn: Any, d_result: Any, /, *args: Any, wrt: Wrt = 0, **kwargs: Any) -> Any:
    """From the adjoint of `fn(*args, **kwargs)` to those of the arguments in `wrt`.

    There is one for each number or array in those arguments, and they are a tuple if several.
    """
    found = [*_leaves(_gradient(wrt)(fn, d_result, *args, **kwargs))]
    return found[0] if len(found) == 1 else tuple(found)


def pushforward(fn: Any, tangent: Any, /, *args: Any, wrt: Wrt = 0, **kwargs: Any) -> Any:
    """From the `tangent` of the arguments in `wrt` to that of `fn(*args, **kwargs)`."""
    return _pushforward(fn, wrt)(*args, tangent=tangent, **kwargs)[1]


@functools.cache
def _gradient(wrt: Wrt) -> Gradient:
    keys = wrt if isinstance(wrt, tuple) else (wrt,)
    shifted = tuple(key + 2 if isinstance(key, int) else key for key in keys)
    return Gradient(weighted, shifted, backend="numpy")


@functools.cache
def _pushforward(fn: Any, wrt: Wrt) -> ValueAndPushforward:
    return ValueAndPushforward(fn, wrt, backend="numpy")


def _leaves(value: Any) -> Iterator[np.ndarray | float | None]:
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value
