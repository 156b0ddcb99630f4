"""A structured result as flat outputs, and back."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays
from adcompiler.frontend.state import forms
from adcompiler.frontend.state.forms import Fixed, Form, Group, Leaf, Optional, Table
from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import Items, Missing, Ref, Rows, Value, is_constant
from adcompiler.ir.nodes import Atom, NotTyped, Var
from adcompiler.ir.types import BOOL, Array, Scalar, Type, is_inexact
from adcompiler.runtime import trees

Place = tuple[int, int | None]  # an output, and the row of it that is an item of a list
_PYTHON = {"b": bool, "i": int, "f": float, "c": complex}


@dataclass(frozen=True)
class Given:
    """Something that was handed in, and comes out as the same object: a leaf or a container."""

    position: int
    is_leaf: bool


@dataclass(frozen=True)
class Again:
    """A new list, dict or record that the result holds once more."""

    first: Group


class Flattener:
    """Collects the outputs. With `keeps_identity`, it refuses what would come out as a copy."""

    def __init__(self, m: Machine, keeps_identity: bool = False) -> None:
        self.m, self.keeps_identity = m, keeps_identity
        self.outputs: list[Atom] = []
        self.columns: list[Var] = []  # the lists that have become outputs
        self._seen: dict[Ref, Group | None] = {}  # None for one that only some paths have
        self._optional = 0
        self._given: dict[Any, Given] = {}
        if keeps_identity:
            leaves = enumerate(m.inputs.leaves)
            self._given = {
                leaf.var: Given(k, True) for k, leaf in leaves if leaf.var not in m.inputs.unwritten
            }
            self._given |= {ref: Given(k, False) for k, ref in enumerate(m.inputs.objects)}

    def __call__(self, value: Value) -> Any:
        return self._visit(forms.form_of(value))

    def _visit(self, form: Form) -> Any:
        match form:
            case Leaf(_, Var() as key) | Group(ref=Ref() as key) | Fixed(Ref() as key) if (
                key in self._given
            ):
                return self._given[key]
            case Leaf(kind, atom):
                self._require_exact(kind)
                self.outputs.append(atom)
                return Leaf(kind)
            case Fixed(value) if is_constant(value) and type(value) is not types.FunctionType:
                return form
            case Optional(flag, inner, absent):
                self.outputs.append(flag.atom)
                self._optional += 1
                inner = self._visit(inner)
                self._optional -= 1
                return Optional(Leaf(BOOL), inner, absent)
            case Table(element, tuple() as columns) if self._is_plain(element):
                self.outputs += map(self._stacked, columns)
                return Table(element)
            case Group(ref=ref) if ref not in self._seen and not self._is_stand_in(ref):
                group = Group(
                    form.cls, form.keys, tuple(map(self._visit, form.parts)), form.is_object
                )
                if ref is not None:
                    self._seen[ref] = None if self._optional else group
                return group
            case Group(ref=Ref() as ref) if first := self._seen.get(ref):
                return Again(first)
        what = getattr(form, "reason", "a result whose structure shows only at run time")
        raise NotTyped(what, self.m.where)

    def _require_exact(self, kind: Type) -> None:
        if not self.keeps_identity:
            return
        if kind == Scalar(BOOL.dtype, "either"):
            self.m.refuse("a result that may be Python's or NumPy's boolean")
        if isinstance(kind, Array) and len(kind.shape) > 1 and kind.layout == "any":
            self.m.refuse("a result whose order in memory is not known")

    def _is_stand_in(self, ref: Ref | None) -> bool:
        if ref is None or not ref.originals or not self.keeps_identity:
            return False
        return not (dataclasses.is_dataclass(ref.cls) and vars(ref.cls).get("__setattr__"))

    def _is_plain(self, element: Form) -> bool:
        if isinstance(element, Group):
            return issubclass(element.cls, tuple) and all(map(self._is_plain, element.parts))
        return isinstance(element, Leaf) and element.atom is None

    def _stacked(self, column: Var) -> Var:
        self.columns.append(column)
        rows = Rows(Leaf(column.type.element), (column,))
        return arrays.as_array(self.m, self.m.new(list, {"items": rows}))


def converter(kind: Scalar) -> Callable[[Any], Any]:
    """The class of such a number. An integer that may be Python's must not start to overflow."""
    is_python = kind.origin == "python" or (kind.origin == "either" and kind.dtype.kind == "i")
    return _PYTHON[kind.dtype.kind] if is_python else kind.dtype.type


class Unflattener:
    """Builds the result, and notes where each of its floats and float arrays came from."""

    def __init__(self, outputs: Iterable[Any], given: Sequence[Sequence[Any]] = ()) -> None:
        self._outputs, self._given = enumerate(outputs), given  # the leaves, then the containers
        self.found: list[tuple[Place, Any]] = []
        self._made: dict[int, Any] = {}

    def __call__(self, form: Any) -> Any:
        match form:
            case Leaf(kind):
                k, output = next(self._outputs)
                return self._leaf(kind, output, (k, None))
            case Fixed(value):
                return value
            case Again(first):
                return self._made[id(first)]
            case Given(position, is_leaf):
                return self._given[not is_leaf][position]
            case Optional(_, inner, absent):
                if next(self._outputs)[1]:
                    return self(inner)
                for _ in range(_count(inner)):
                    next(self._outputs)
                return absent
            case Table(element):
                columns = [next(self._outputs) for _ in range(_count(element))]
                return [self._row(element, iter(columns), i) for i in range(len(columns[0][1]))]
        made = self._made[id(form)] = _assembled(form, [self(part) for part in form.parts])
        return made

    def _leaf(self, kind: Type, output: Any, place: Place) -> Any:
        value = converter(kind)(output) if isinstance(kind, Scalar) else output
        if is_inexact(kind):
            if isinstance(kind, Scalar) and kind.dtype.kind == "f":
                value = value * 1  # the dynamic path knows a float by its identity
            self.found.append((place, value))
        return value

    def _row(self, element: Any, columns: Any, i: int) -> Any:
        if isinstance(element, Group):
            return _assembled(element, [self._row(part, columns, i) for part in element.parts])
        k, column = next(columns)
        item = column[i] if isinstance(element.type, Scalar) else column[i, ...]
        return self._leaf(element.type, item, (k, i))


def _count(form: Any) -> int:
    """How many outputs it takes."""
    match form:
        case Optional(_, inner, _):
            return 1 + _count(inner)
        case Table(element):
            return _count(element)
        case Group(parts=parts):
            return sum(map(_count, parts))
    return isinstance(form, Leaf)


def is_regular(form: Any) -> bool:
    """Whether each output is one leaf of the result, whatever the values."""
    if isinstance(form, Group):
        return all(map(is_regular, form.parts))
    return not isinstance(form, Optional | Table)


def _assembled(form: Group, parts: list[Any]) -> Any:
    if form.is_object and form.cls in (list, dict):
        return parts[0]
    if form.is_object:
        pairs = zip(form.keys, parts, strict=True)
        record = trees.new_record(form.cls)
        trees.refill(record, [(key, part) for key, part in pairs if part is not Missing.UNBOUND])
        return record
    if form.cls is dict:
        return dict(zip(form.keys, parts, strict=True))
    if form.cls is slice:
        return slice(*parts)
    return parts if form.cls is Items else tuple.__new__(form.cls, parts)


def rebuilt(form: Any, outputs: Iterable[Any]) -> Any:
    return Unflattener(outputs)(form)


def like_leaf(leaf: Any, derivative: Any) -> Any:
    """A derivative in the class of the number that it belongs to."""
    return derivative if isinstance(leaf, np.ndarray) else type(leaf)(derivative)
