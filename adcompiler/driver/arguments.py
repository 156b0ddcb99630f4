"""Finds the `wrt` arguments of a call, and takes them as floats."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.driver.options import Wrt
from adcompiler.runtime import trees, versions
from adcompiler.runtime.errors import ArgumentError

Parameter = inspect.Parameter
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass
class Arguments:
    """The arguments of one call, by position or keyword, and the keys of those in `wrt`."""

    given: dict[int | str, Any]
    keys: list[int | str]

    def chosen(self) -> list[Any]:
        return [self.given[key] for key in self.keys]

    def with_chosen(self, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        given = self.given | dict(zip(self.keys, values, strict=True))
        args = [value for key, value in given.items() if isinstance(key, int)]
        return args, {key: value for key, value in given.items() if isinstance(key, str)}


def bind(fn: Any, wrt: Wrt, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    parts = wrt if isinstance(wrt, tuple) else (wrt,)
    keys = [part if part in given else _find(fn, part, given) for part in parts]
    if len(set(keys)) != len(keys):
        raise ArgumentError(f"wrt={wrt!r} names one argument twice")
    return Arguments(given, keys)


def _find(fn: Any, part: int | str, given: dict[Any, Any]) -> int | str:
    """The key of an argument that was passed the other way, or left at its default."""
    try:
        parameters = dict(versions.signature(fn).parameters)
    except (TypeError, ValueError):
        parameters = {}
    positional = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
    name = positional[part] if isinstance(part, int) and part < len(positional) else part
    title = getattr(fn, "__name__", "the function")
    if not isinstance(name, str) or name not in parameters:
        known = ", ".join(parameters) or "none that can be named"
        raise ArgumentError(
            f"wrt={part!r} is no argument of `{title}`, whose parameters are {known}"
        )
    if name in given:
        return name
    if name in positional and positional.index(name) in given:
        return positional.index(name)
    if parameters[name].default is Parameter.empty:
        raise ArgumentError(f"wrt={part!r}, but this call to `{title}` gives no value for `{name}`")
    if parameters[name].kind is not Parameter.POSITIONAL_ONLY:
        given[name] = parameters[name].default
        return name
    for position, earlier in enumerate(positional[: positional.index(name) + 1]):
        given.setdefault(position, parameters[earlier].default)
    return positional.index(name)


def as_floats(value: Any, key: int | str) -> Any:
    """A `wrt` argument, taken as floats if it has none but has integers."""
    if next(trees.leaves(value), None) is not None:
        return value
    if next(trees.leaves(value, _is_integer), None) is not None:
        return trees.mapped(value, _integer_as_float)
    if trees.children(value) == []:
        return value
    raise ArgumentError(
        f"cannot differentiate with respect to argument {key!r}: a {type(value).__name__} with no "
        f"floats in it. Pass numbers, arrays, or containers of them, or choose another with wrt="
    )


def _is_integer(value: Any) -> bool:
    if trees.is_labelled(value):
        return value.to_numpy().dtype.kind in "iuf"
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iu"
    return type(value) is int


def _integer_as_float(value: Any) -> Any:
    if not _is_integer(value):
        return value
    return float(value) if type(value) is int else value.astype(float)


def is_array_in_lists(value: Any) -> bool:
    """Whether nested lists of numbers or arrays, or a flat tuple of numbers, make one array."""
    if type(value) is tuple:
        return bool(value) and all(map(_is_number, value))
    return type(value) is list and _shape(value) is not None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number)


def _shape(value: Any) -> tuple[int, ...] | None:
    if _is_number(value) or type(value) is np.ndarray:
        return np.shape(value)
    if type(value) not in (list, tuple):
        return None
    shapes = set(map(_shape, value)) or {()}
    return None if len(shapes) > 1 or (inner := shapes.pop()) is None else (len(value), *inner)


def all_floats(value: Any) -> Any:
    """For a Jacobian, `[1, 0.5]` is a vector: its integers are entries like any other."""
    return trees.mapped(value, _integer_as_float) if is_array_in_lists(value) else value
