"""Tuples, lists, dicts and records as trees of numbers and arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import (
    Ref,
    Rows,
    Value,
    is_array,
    is_numeric,
    is_record,
)
from adcompiler.ir.nodes import (
    Atom,
    type_of,
)
from adcompiler.ir.types import is_inexact

Keys = tuple[Any, ...]  # that lead to a leaf


def mapped(
    m: Machine, value: Value, change: Callable[[Value, Keys], Value], keys: Keys = ()
) -> Value:
    """A copy of a structure, with `change` applied to each leaf."""
    value = m.definite(value)
    if isinstance(value, Rows):
        m.refuse("a list of unknown length as an argument of a derivative or rule")
    if isinstance(value, tuple):
        parts = (mapped(m, part, change, (*keys, k)) for k, part in enumerate(value))
        return tuple.__new__(type(value), parts)
    if isinstance(value, dict):
        return {key: mapped(m, part, change, (*keys, key)) for key, part in value.items()}
    if isinstance(value, Ref):
        if value.pool is not None:
            m.refuse("a shared object as an argument of a derivative or rule")
        below = {key: (*keys, key) if is_record(value) else keys for key in value.fields}
        fields = {key: mapped(m, m.read(value, key), change, below[key]) for key in below}
        return m.new(value.cls, fields)
    return change(value, keys)


def is_float(value: Value) -> bool:
    return is_numeric(value) and is_inexact(type_of(value))


def floats(m: Machine, value: Value) -> dict[Keys, Atom]:
    """The float leaves, in the order of `mapped`."""
    found: dict[Keys, Atom] = {}
    mapped(m, value, lambda leaf, keys: found.setdefault(keys, leaf) if is_float(leaf) else leaf)
    return found


def mirror(m: Machine, value: Value, parts: Any) -> Value:
    rest = iter(parts)
    return mapped(m, value, lambda leaf, _: next(rest) if is_float(leaf) else None)


def own_copy(m: Machine, leaf: Value) -> Value:
    """A new variable, so that a derivative by it is not confused with one by its source."""
    if is_array(leaf):
        return m.b.copy(leaf)
    return m.b.emit("cast", [leaf], type_of(leaf)) if is_float(leaf) else leaf


def require_shape(m: Machine, given: Atom, like_this: Atom) -> None:
    have, want = m.b.dims(given), m.b.dims(like_this)
    m.check(len(have) == len(want), ValueError, "a derivative has the wrong shape")
    for pair in zip(have, want, strict=True):
        m.check(m.b.map(operator.eq, *pair), ValueError, "a derivative has the wrong shape")
