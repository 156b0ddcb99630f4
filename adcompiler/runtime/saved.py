"""What a saved module needs around its generated code, which is right for one signature only."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.runtime import trees

FORMAT = 2  # of the modules that this release prints. Those of format 1 state none.

_AGAIN = "Print the module again, with --args like these."
_PYTHON = {"float": float, "int": int, "complex": complex}


def require_format(number: int) -> None:
    """A saved module calls this before it imports anything else of ours."""
    if number > FORMAT:
        raise ImportError(
            f"this module was printed in format {number}, and the installed adcompiler reads "
            f"formats up to {FORMAT}. Upgrade adcompiler, or print the module again with this one."
        )


def accepts(*kinds: str, apart: Sequence[str] = (), written: Sequence[str] = ()) -> Any:
    """Refuse arguments of other types than "float", "int64", "float64[:, :]" and so on.

    The arrays named in `apart` may share no memory with another. Those in `written` are changed
    by the function that was differentiated.
    """

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(fn)
        names = list(signature.parameters)

        @functools.wraps(fn)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if kwargs or len(args) != len(names):
                args = signature.bind(*args, **kwargs).args
            for name in apart:
                _require_apart(name, dict(zip(names, args, strict=True)))
            given = zip(args, kinds, names, strict=True)
            fitted = [_fitted(value, kind, name, name in written) for value, kind, name in given]
            with np.errstate(all="ignore"):
                return fn(*fitted)

        return checked

    return decorate


def _fitted(value: Any, kind: str, name: str, is_written: bool) -> Any:
    if kind == "object":  # generated code only hands it to Python
        return value
    element, _, axes = kind.partition("[")
    dtype = np.dtype(element)
    if not axes:
        is_integer = type(value) is int or isinstance(value, np.int64)
        if is_integer and element in ("float", "float64") and float(value) == value:
            value = float(value)
        if isinstance(value, int | float | complex | np.generic) and np.array(value).dtype == dtype:
            return _PYTHON.get(element, dtype.type)(value)
    elif type(value) is np.ndarray and (value.dtype, value.ndim) == (dtype, axes.count(":")):
        # Whether `reshape` gives a view depends on the layout.
        if value.flags.c_contiguous or kind.endswith("strided"):
            return value
        if value.ndim == 1 and not is_written:
            return np.ascontiguousarray(value)
        raise TypeError(f"`{name}` must be C-contiguous: pass np.ascontiguousarray({name})")
    raise TypeError(f"`{name}` must be {kind}, but is {described(value)}. {_AGAIN}")


def described(value: Any) -> str:
    if type(value) is np.ndarray:
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    return type(value).__name__


def _require_apart(name: str, given: dict[str, Any]) -> None:
    for other, value in given.items():
        if (
            other != name
            and isinstance(value, np.ndarray)
            and np.may_share_memory(given[name], value)
        ):
            raise ValueError(f"`{name}` is written, and shares memory with `{other}`: pass a copy")


def require(holds: Any, condition: str = "") -> None:
    """Without a `condition`, the message quotes the one on the caller's line."""
    if not holds:
        line = (traceback.extract_stack(limit=2)[0].line or "").removeprefix("saved.require(")
        condition = condition or line[:-1] or "the module's conditions hold"
        raise TypeError(f"this derivative is only for calls where {condition}. {_AGAIN}")


def require_like(value: Any, pattern: Any) -> None:
    """In the `pattern` of a list, tuple or dict, `...` is anything, and `float` any float."""
    if not _is_like(value, pattern):
        line = (traceback.extract_stack(limit=2)[0].line or "").removeprefix("saved.require_like")
        require(False, f"the first of {line or 'two values'} is like the second")


def _is_like(value: Any, pattern: Any) -> bool:
    if pattern is ... or value is pattern:
        return True
    if pattern is float or type(value) is not type(pattern):
        return pattern is float and isinstance(value, float)
    if not isinstance(pattern, list | tuple | dict):
        return type(pattern) is str and bool(value == pattern)
    ours, theirs = items(value), items(pattern)
    pairs = zip(ours, theirs, strict=True)
    return len(ours) == len(theirs) and all(a == b and _is_like(x, y) for (a, x), (b, y) in pairs)


def items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def numbers(value: Any) -> list[Any]:
    """The numbers and arrays in nested lists, tuples and dicts."""
    if type(value) in (int, float, complex) or isinstance(value, np.ndarray | np.generic):
        return [value]
    return [number for _, part in items(value) for number in numbers(part)]


def mirror(value: Any, parts: Sequence[Any]) -> Any:
    """The structure of `value`, with `parts` for its floats and None for the rest."""
    return trees.mirror(value, parts)


def along(tangent: Any, primal: Any, leaves: Sequence[Any], several: bool = False) -> list[Any]:
    """The part of `tangent` for each of the `leaves` of `primal`. A long list is one leaf."""
    primal = tuple(map(_as_float, primal)) if several else _as_float(primal)
    parts = (
        np.zeros_like(x) if d is None else np.array(d, np.result_type(x), order="C")
        for x, d in trees.aligned(primal, tangent, "tangent")
    )
    return [
        np.array([next(parts) for _ in leaf])
        if isinstance(leaf, list)
        else _like(leaf, next(parts))
        for leaf in leaves
    ]


def _as_float(argument: Any) -> Any:
    return float(argument) if isinstance(argument, int | np.integer) else argument


def _like(leaf: Any, part: np.ndarray) -> Any:
    return part if isinstance(leaf, np.ndarray) else part[()]


def record(cls: Any, fields: dict[str, Any]) -> Any:
    """An object with these attributes, made without its `__init__`."""
    trees.refill(made := cls.__new__(cls), list(fields.items()))
    return made
