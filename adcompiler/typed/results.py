"""A structured result as flat outputs, and back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.frontend import forms
from adcompiler.frontend.forms import Fixed, Form, Group, Leaf
from adcompiler.frontend.machine import Machine
from adcompiler.frontend.values import Items, Ref, Value, is_constant
from adcompiler.ir.nodes import Atom
from adcompiler.ir.types import Scalar
from adcompiler.runtime import trees


def flattened(m: Machine, value: Value) -> tuple[Form, list[Atom]]:
    atoms: list[Atom] = []
    seen: set[Ref] = set()

    def visit(form: Form) -> Form:
        if isinstance(form, Leaf):
            atoms.append(form.atom)
            return Leaf(form.type)
        if isinstance(form, Fixed) and is_constant(form.value):
            return form
        if not isinstance(form, Group) or form.ref in seen:
            m.refuse("a result whose structure shows only at run time")
        seen.update([form.ref] if form.ref else [])
        return Group(form.cls, form.keys, tuple(map(visit, form.parts)), form.is_object)

    return visit(forms.form_of(m.definite(value))), atoms


def rebuilt(form: Any, outputs: Iterator[Any]) -> Any:
    if isinstance(form, Leaf):
        value, kind = next(outputs), form.type
        if not isinstance(kind, Scalar):
            return value
        number = kind.dtype.type(value)
        return number.item() if kind.origin == "python" else number
    if isinstance(form, Fixed):
        return form.value
    parts = [rebuilt(part, outputs) for part in form.parts]
    if form.is_object and form.cls in (list, dict):
        return parts[0]
    if form.is_object:
        trees.refill(record := form.cls.__new__(form.cls), list(zip(form.keys, parts, strict=True)))
        return record
    if form.cls is dict:
        return dict(zip(form.keys, parts, strict=True))
    return (
        parts
        if form.cls is Items
        else slice(*parts)
        if form.cls is slice
        else tuple.__new__(form.cls, parts)
    )


def like_leaf(leaf: Any, derivative: Any) -> Any:
    """A derivative in the class of the number that it belongs to."""
    return derivative if isinstance(leaf, np.ndarray) else type(leaf)(derivative)
