"""Random draws as functions of their location and scale, applied as NumPy applies them.

`standard(method, size, *shapes)` takes the standard draws from the generator, on either path.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.rules.limits import require, supported
from adcompiler.rules.registry import defines


def size_of(size: Any, *parameters: Array) -> Any:
    """The shape of a draw, which is None for one number."""
    shape = np.broadcast_shapes(*[np.shape(p) for p in parameters])
    if size is None:
        return shape if len(shape) > 0 else None
    size = (size,) if np.isscalar(size) else tuple(size)
    require(np.broadcast_shapes(shape, size) == size, "the parameters do not fit the size")
    return size


def _real(x: Array) -> Array:
    supported(not np.iscomplexobj(x), "the parameters of a draw must be real")
    return float(x) if np.ndim(x) == 0 else np.asarray(x, np.float64)


def _scale(x: Array) -> Array:
    require(not np.any(_real(x) < 0), "scale < 0")
    return _real(x)


def _located(method: str) -> Any:
    def draw(standard: Any, loc: Array = 0.0, scale: Array = 1.0, size: Any = None) -> Array:
        return _real(loc) + _scale(scale) * standard(method, size_of(size, loc, scale))

    return draw


normal = _located("standard_normal")


def lognormal(standard: Any, mean: Array = 0.0, sigma: Array = 1.0, size: Any = None) -> Array:
    return _real(np.exp(normal(standard, mean, sigma, size)))


def exponential(standard: Any, scale: Array = 1.0, size: Any = None) -> Array:
    return _scale(scale) * standard("standard_exponential", size_of(size, scale))


def gamma(standard: Any, shape: Array, scale: Array = 1.0, size: Any = None) -> Array:
    return _scale(scale) * standard("standard_gamma", size_of(size, shape, scale), shape)


def _uniform(may_fall: bool) -> Any:
    """Only the older generators take a range that runs backwards."""

    def draw(standard: Any, low: Array = 0.0, high: Array = 1.0, size: Any = None) -> Array:
        span = _real(high) - _real(low)
        if not np.all(np.isfinite(span)):
            raise OverflowError("Range exceeds valid bounds")
        require(may_fall or not np.any(span < 0), "high - low < 0")
        return _real(low) + span * standard("random", size_of(size, low, high))

    return draw


_SHARED = {
    **{"normal": normal, "lognormal": lognormal, "exponential": exponential, "gamma": gamma},
    **{name: _located(name) for name in ("laplace", "logistic", "gumbel")},
}
DRAWS = {
    np.random.Generator: _SHARED | {"uniform": _uniform(may_fall=False)},
    np.random.RandomState: _SHARED | {"uniform": _uniform(may_fall=True)},
}


def standard_of(rng: Any) -> Any:
    return lambda method, size, *shapes: getattr(rng, method)(*shapes, size=size)


def _define(cls: type, name: str, draw: Any) -> None:
    @defines(getattr(cls, name), once=True)
    def of_generator(rng: Any, *args: Any, **kwargs: Any) -> Array:
        return draw(standard_of(rng), *args, **kwargs)

    if cls is np.random.RandomState:
        of_global_state = defines(getattr(np.random, name), once=True)
        of_global_state(lambda *args, **kwargs: of_generator(np.random, *args, **kwargs))


for generator, draws in DRAWS.items():
    for draw_name, function in draws.items():
        _define(generator, draw_name, function)
