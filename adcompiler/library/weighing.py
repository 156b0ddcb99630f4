"""A pullback is the gradient of a weighted sum, and a gradient is the quickest thing to call."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import times


def weighted(fn: Any, weights: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A tuple of results has a tuple of weights, in which None is zero."""
    results = fn(*args, **kwargs)
    if not isinstance(weights, tuple):
        return _weighed(weights, results)
    return sum(_weighed(w, y) for w, y in zip(weights, results, strict=True) if w is not None)


def _weighed(weight: Any, result: Any) -> Any:
    if np.ndim(weight) != np.ndim(result) or np.iscomplexobj(weight) != np.iscomplexobj(result):
        raise TypeError("a library function gave another type than when this module was printed")
    if np.iscomplexobj(result):
        return _weighed(np.real(weight), np.real(result)) + _weighed(np.imag(weight), result.imag)
    return np.sum(times(weight, result))
