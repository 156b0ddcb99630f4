"""The functions of `statistics` that work in exact fractions, redone in floats.

The rest of that module is rewritten like user code.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.substitutes import handles_named
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import calls
from adcompiler.dynamic.semantics.iteration import each


def _mean(data: list[Any]) -> float:
    return math.fsum(data) / len(data)


def _harmonic_mean(data: list[Any], weights: Any = None) -> float:
    weights = [1.0] * len(data) if weights is None else weights
    pairs = [(w, v) for w, v in zip(weights, data, strict=True) if w]
    if zeros := [(w, v) for w, v in pairs if v == 0]:  # the limit as one entry goes to zero
        return math.fsum(weights) * zeros[0][1] / zeros[0][0] if len(zeros) == 1 else 0.0
    return math.fsum(weights) / math.fsum([w / v for w, v in pairs])


def _spread(lost: int, is_root: bool, data: list[Any], centre: Any = None) -> float:
    centre = _mean(data) if centre is None else centre
    variance = math.fsum([(v - centre) ** 2 for v in data]) / (len(data) - lost)
    return math.sqrt(variance) if is_root else variance


_IN_FLOATS: dict[str, Any] = {
    "mean": _mean,
    "harmonic_mean": _harmonic_mean,
    "variance": functools.partial(_spread, 1, False),
    "pvariance": functools.partial(_spread, 0, False),
    "stdev": functools.partial(_spread, 1, True),
    "pstdev": functools.partial(_spread, 0, True),
}


@handles_named(*(f"statistics.{name}" for name in _IN_FLOATS))
def _average(fn: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    data, rest = list(each(data)), [*args, *kwargs.values()]
    if fn.__name__ == "harmonic_mean":
        rest = [v if v is None else list(each(v)) for v in rest]
    exact = fn(data, *rest)  # which also checks the arguments
    is_varied = holds(current(), (data, rest))
    return calls.call(_IN_FLOATS[fn.__name__], data, *rest) if is_varied else exact
