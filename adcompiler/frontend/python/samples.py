"""Tries an operation on made-up operands, to guess the kind of its result."""

from __future__ import annotations

import ast
import copy
import functools
import linecache
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import (
    Choice,
    Counted,
    Items,
    Maybe,
    Missing,
    Opaque,
    Ref,
    Value,
    is_array,
)
from adcompiler.ir.nodes import Var
from adcompiler.runtime.errors import Location

LENGTH = 3  # of an axis whose length is not known


def _of(m: Machine, value: Value) -> Any:
    if is_array(value):
        shape = tuple(LENGTH if n is None else n for n in value.type.shape)
        ramp = np.arange(np.prod(shape, dtype=int)).reshape(shape) % LENGTH
        eye = (
            np.eye(shape[-2], shape[-1]) * 2 * LENGTH if len(shape) > 1 else 0
        )  # no matrix is singular
        return np.asarray(ramp + eye + 0.5 * (value.type.dtype.kind == "f")).astype(
            value.type.dtype
        )
    if isinstance(value, Var):
        number = value.type.dtype.type(0.5 if value.type.dtype.kind in "fc" else 1)
        return m.inputs.samples.get(
            value, number.item() if value.type.origin == "python" else number
        )
    if isinstance(value, Opaque):
        if value.sample is Missing.UNBOUND:
            raise LookupError("there is no sample")
        return value.sample
    if isinstance(value, Maybe):
        return _of(m, value.value)
    if isinstance(value, Choice):
        return value.options[0]
    if isinstance(value, Counted):
        return range(LENGTH)
    if isinstance(value, Ref):
        content = m.read(value)
        if isinstance(content, Items):
            return [_of(m, part) for part in content]
        return {key: _of(m, part) for key, part in content.items()}
    if isinstance(value, slice):
        return slice(*_of(m, (value.start, value.stop, value.step)))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_of(m, part) for part in value])
    return value


def trial(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Any:
    """What a pure function gives for such operands, or `Missing.UNBOUND` if it raises."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return fn(*(_of(m, arg) for arg in args), **{k: _of(m, v) for k, v in kwargs.items()})
    except Exception:
        return Missing.UNBOUND


def is_sensitive(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> bool:
    """Whether it matters that a number may be Python's or NumPy's, which native code forgets."""

    def in_python(value: Value) -> Value:
        is_open = isinstance(value, Var) and getattr(value.type, "origin", None) == "either"
        return np.asarray(_of(m, value)).item() if is_open else value

    others = list(map(in_python, args)), {key: in_python(x) for key, x in kwargs.items()}
    if all(map(operator.is_, (*args, *kwargs.values()), (*others[0], *others[1].values()))):
        return False
    first, second = trial(m, fn, args, kwargs), trial(m, fn, *others)
    if all(isinstance(x, int | float | np.ndarray | np.generic) for x in (first, second)):
        return np.asarray(first).dtype != np.asarray(second).dtype
    return type(first) is not type(second)


def would_write(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> bool:
    """Whether a function that is pure as a rule writes to an array, with `copy=False` for one."""

    def locked(value: Value) -> Any:
        sample = _of(m, value)
        if is_array(value):
            sample.flags.writeable = False
        return sample

    if any(map(is_array, (*args, *kwargs.values()))):
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                fn(*map(locked, args), **{key: locked(value) for key, value in kwargs.items()})
        except Exception as error:  # compiled code asks for a writable buffer even to read it
            return "read-only" in str(error) and "buffer" not in str(error)
    return False


def is_new(result: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> bool:
    """Whether the array that a trial gave is one that nothing else can hold."""
    operands = (*args, *kwargs.values())
    may_hold_it = any(is_array(x) or isinstance(x, Opaque | Ref | tuple) for x in operands)
    return type(result) is np.ndarray and result.flags.writeable and not may_hold_it


def next_of(iterator: Any) -> Any:
    """The next item of an iterator over a list, a tuple or a range, which stays where it is."""
    if iterator is Missing.UNBOUND:
        return iterator
    return next(copy.copy(iterator), Missing.UNBOUND)


@functools.lru_cache(maxsize=16)
def _functions_in(text: str) -> list[Any]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]


def function_at(where: Location) -> str:
    """The name of the innermost function around a line."""
    try:
        functions = _functions_in("".join(linecache.getlines(where.file)))
    except SyntaxError:
        functions = []
    around = [node for node in functions if node.lineno <= where.line <= node.end_lineno]
    return around[-1].name if around else "<lambda>"
