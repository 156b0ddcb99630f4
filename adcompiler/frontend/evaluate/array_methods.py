"""Attributes and methods of arrays and numbers. Most are the NumPy function of the same name."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls, subscripts
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.state.machine import Machine, handles
from adcompiler.frontend.state.values import Builtin, Missing, Partial, Value, is_scalar
from adcompiler.ir.nodes import Atom, type_of
from adcompiler.ir.types import BOOL, PYTHON_SCALARS
from adcompiler.rules.methods import LIKE_THE_FUNCTION, REARRANGING

METHODS: dict[str, Callable[..., Value]] = {}
PROPERTIES = {"shape": np.shape, "ndim": np.ndim, "size": np.size, "real": np.real, "imag": np.imag}


def attribute(m: Machine, owner: Atom, name: str) -> Value:
    kind = type_of(owner)
    if is_scalar(owner) and not hasattr(kind.dtype.type().item(), name):
        if kind.origin == "python":
            return Missing.UNBOUND
        if kind.origin == "either" and m.probes and not m.scope_is_library:
            m.refuse(f"`.{name}` of a number that may be Python's or NumPy's")
    if name == "dtype":
        return kind.dtype
    if name == "T":
        return owner if is_scalar(owner) else arrays.transpose(m, owner)
    if name in PROPERTIES:
        return calls.call(m, PROPERTIES[name], [owner])
    if name in METHODS:
        return Partial(Builtin(METHODS[name]), (owner,))
    if name in LIKE_THE_FUNCTION or name in REARRANGING:
        return Partial(getattr(np, name), (owner,))
    if hasattr(np.ndarray, name) or hasattr(kind.dtype.type, name):
        m.refuse(f"`.{name}` of an array or number")
    return Missing.UNBOUND


def _gathered(values: tuple[Value, ...]) -> Value:
    """`a.reshape(2, 3)` means `a.reshape((2, 3))`."""
    return values[0] if len(values) == 1 else values


@handles(METHODS, "reshape")
def _reshape(m: Machine, a: Atom, *shape: Value, order: Value = "C") -> Value:
    return arrays.reshape(m, a, _gathered(shape), order)


@handles(METHODS, "transpose")
def _transpose(m: Machine, a: Atom, *axes: Value) -> Value:
    return arrays.transpose(m, a, _gathered(axes) if axes else None)


@handles(METHODS, "astype")
def _astype(m: Machine, a: Atom, dtype: Value, *, copy: Value = True) -> Value:
    return arrays.astype(m, a, dtype, copy=copy)


@handles(METHODS, "is_integer")
def _is_integer(m: Machine, x: Atom) -> Value:
    if not is_scalar(x) or type_of(x).dtype.kind != "f":
        m.refuse("`is_integer` of something other than a float")
    return m.b.cast(m.b.map(operator.eq, m.b.minus(x, m.b.map(np.floor, x)), 0.0), BOOL)


@handles(METHODS, "conj", "conjugate")
def _conjugate(m: Machine, a: Atom) -> Value:
    """Unlike the function, it gives real numbers back as they are, and not a copy."""
    return arrays.conjugate(m, a) if type_of(a).dtype.kind == "c" else a


@handles(METHODS, "compress")
def _compress(m: Machine, a: Atom, condition: Value, axis: Value = None) -> Value:
    return calls.call(m, np.compress, [condition, a, axis])


@handles(METHODS, "clip")
def _clip(m: Machine, a: Atom, min: Value = None, max: Value = None, out: Value = None) -> Value:
    return calls.call(m, np.clip, [a, min, max, out])


@handles(METHODS, "copy")
def _copy(m: Machine, a: Atom, order: Value = "C") -> Value:
    return a if is_scalar(a) else arrays.copy(m, a, order)


@handles(METHODS, "flatten")
def _flatten(m: Machine, a: Atom, order: Value = "C") -> Value:
    if m.constant(order, "`order`") not in ("C", "F"):
        m.refuse(f"order={order!r}")
    return arrays.ravel(m, arrays.copy(m, arrays.transpose(m, a) if order == "F" else a, "C"))


@handles(METHODS, "item")
def item(m: Machine, a: Atom) -> Value:
    entry = arrays.only_entry(m, a)
    return m.b.cast(entry, PYTHON_SCALARS[type(type_of(entry).dtype.type().item())])


@handles(METHODS, "tolist")
def _tolist(m: Machine, a: Atom) -> Value:
    return calls.call(m, prelude.listed, [a])


@handles(METHODS, "fill")
def _fill(m: Machine, a: Atom, value: Value) -> None:
    subscripts.store(m, a, Ellipsis, arrays.only_entry(m, arrays.operand(m, value)))


@handles(METHODS, "sort")
def _sort(m: Machine, a: Atom, *args: Value, **kwargs: Any) -> None:
    subscripts.store(m, a, Ellipsis, calls.call(m, np.sort, [a, *args], kwargs))
