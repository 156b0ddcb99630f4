"""`a is b`. Compiled code holds copies, views and parts, so it asks where each value came from."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.inputs.gathering import Global, Path
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import IDENTITY, Machine, Restart, intrinsic
from adcompiler.frontend.state.values import (
    Maybe,
    Opaque,
    Ref,
    Value,
    class_at_run_time,
    is_array,
    is_constant,
    is_numeric,
    is_scalar,
    is_whole,
)
from adcompiler.ir.attributes import SAME_OBJECT
from adcompiler.ir.indexing import WHOLE, index_of
from adcompiler.ir.nodes import Atom, Op, Var, walk
from adcompiler.ir.operations import Result
from adcompiler.ir.types import BOOL, INT

_REFUSAL = "this test of identity"


@intrinsic(operator.is_)
def identical(m: Machine, left: Value, right: Value) -> Atom:
    for value, other in ((left, right), (right, left)):
        if isinstance(value, Maybe) and other is None:
            return m.b.map(operator.not_, value.flag)
        if isinstance(value, Maybe):
            sides = [functools.partial(identical, m, x, other) for x in (value.value, None)]
            return branch(m, value.flag, *sides)
    left, right = (x if isinstance(x, Opaque) else m.definite(x) for x in (left, right))
    if left is right and not is_array(left):
        return True
    for test in (_by_kind(m, left, right), _by_kind(m, right, left)):
        if test is not None:
            return test
    if all(map(is_whole, (left, right))):
        m.refuse(_REFUSAL)  # Python can tell
    if IDENTITY not in m.hints and not m.is_building_a_rule:
        m.hints[IDENTITY] = True
        raise Restart
    if left is right:
        return True
    test = _by_origin(m, left, right)
    return _by_value(m, left, right) if test is None else test


@intrinsic(operator.is_not)
def _is_not(m: Machine, left: Value, right: Value) -> Atom:
    return m.b.map(operator.not_, identical(m, left, right))


def _by_kind(m: Machine, value: Value, other: Value) -> Atom | None:
    if isinstance(value, Opaque) or isinstance(other, Opaque):
        classes = {class_at_run_time(value), class_at_run_time(other)}
        return False if len(classes) == 2 and object not in classes else None
    if isinstance(value, Var) and isinstance(other, bool):
        if is_array(value) or value.type.dtype.kind != "b" or value.type.origin == "numpy":
            return False
        return m.b.map(operator.eq, value, other) if value.type == BOOL else None
    if isinstance(value, Ref) and isinstance(other, Ref):
        if value.pool is other.pool is not None:
            return m.b.map(operator.eq, value.index, other.index)
        are_inputs = value in m.inputs.objects and other in m.inputs.objects
        is_new = not (value.frozen or other.frozen) and value.age >= 0
        return False if are_inputs or is_new else None
    if is_constant(value) and not isinstance(value, tuple | float | str):
        is_unique = is_constant(other) and not isinstance(other, tuple | float | str)
        return False if is_unique or not (is_numeric(value) and is_numeric(other)) else None
    kinds = is_array, is_scalar, lambda x: isinstance(x, tuple)
    return False if any(kind(value) != kind(other) for kind in kinds) else None


def local_of(m: Machine, value: Value) -> str | None:
    """The name under which `gather` has the very object."""
    if isinstance(value, Opaque):
        return value.ahead if value.index is None else None
    if isinstance(value, Ref):
        return m.inputs.objects[value][1] if value in m.inputs.objects else None
    if isinstance(value, Var):
        return next((x.local for x in m.inputs.leaves if x.var is value), None)
    if id(value) in m.inputs.tuples:
        return m.inputs.tuples[id(value)][1]
    return m.inputs.named(value) if value is np.nan else None


def _is_new(m: Machine, value: Value) -> bool:
    """Whether it is an object that the function has made, and that no other value stands for."""
    if isinstance(value, Ref):
        return value.age >= 0 and not value.frozen
    if not is_array(value):
        return id(value) in m.new_tuples
    if (op := m.b.definitions.get(value)) is None or value in m.columns or op.name == "evaluate":
        return False
    if op.name == "getitem":
        return is_array(op.args[0])
    # `np.broadcast_arrays` gives back an array that needs no stretching.
    return op.name not in ("call", "broadcast") and op.declared.result in (Result.NEW, Result.VIEW)


def _by_origin(m: Machine, left: Value, right: Value) -> Atom | None:
    first, second = local_of(m, left), local_of(m, right)
    if first and second:
        first, second = sorted((first, second))
        is_same = m.inputs.now(f"{first} is {second}")
        guard = f"{first} {'is' if is_same else 'is not'} {second}"
        m.inputs.once(("identity", guard), lambda: m.inputs.guard(guard))
        if is_same and first != second and (_is_varied(m, first) or _is_varied(m, second)):
            m.refuse("a test of identity that finds a varied argument under another name")
        return is_same
    if (first or _is_new(m, left)) and (second or _is_new(m, right)):
        return False
    if not m.target.repeats or None in (places := [_place(m, x) for x in (left, right)]):
        return None
    return m.b.map(operator.eq, *(_number(m, *place) for place in places))  # type: ignore[misc]


def _is_varied(m: Machine, local: str) -> bool:
    return local in m.inputs.paths and m.inputs.paths[local].root in m.inputs.varied


def _place(m: Machine, value: Value) -> tuple[str, Atom] | None:
    """A list of `gather` with a number for each object, and where in it this one's is."""
    if isinstance(value, Var) and value in m.columns:
        return f"list(map(id, {m.columns[value][0]}))", m.columns[value][1]
    if isinstance(value, Opaque) and value.ahead and value.index is not None:
        return f"list(map(id, {value.ahead}))", value.index
    _, items, index = m.picked.get(id(value), (value, [value], 0))
    numbers = []
    for item in items:
        if (local := local_of(m, item)) is None and not _is_new(m, item):
            return None
        numbers.append(f"id({local})" if local else str(m.number_of(item)))
    return f"[{', '.join(numbers)}]", index


def _number(m: Machine, numbers: str, index: Atom) -> Atom:
    path = Path(Global(None, "result"), name="identities")
    return m.b.cast(m.b.getitem(m.inputs.computed(f"np.array({numbers})", path), [index]), INT)


def _by_value(m: Machine, left: Value, right: Value) -> Atom:
    if is_scalar(left) and is_scalar(right):  # one object is equal to itself, or NaN
        is_number = m.b.map(operator.or_, *(m.b.map(operator.eq, x, x) for x in (left, right)))
        differ = m.b.map(operator.and_, m.b.map(operator.ne, left, right), is_number)
        m.check(differ, NotImplementedError, "a test of the identity of equal numbers")
        m.note_detour()
        return False
    if not (is_array(left) and is_array(right)) or m.target.native:
        m.refuse(_REFUSAL)
    if left in m.columns or right in m.columns:  # a part of one array stands for each
        m.refuse(_REFUSAL)
    m.note_detour()
    return m.b.emit("evaluate", [left, right], BOOL, SAME_OBJECT)


def require_real_views(m: Machine) -> None:
    """A test at run time would show where NumPy code differs from the function in its objects.

    It may use an array for a view of all of it, and a copy for one that Python hands back.
    """
    ops = list(walk(m.b.block)) if IDENTITY in m.hints else []
    if any(op.attr is SAME_OBJECT for op in ops):
        if any(_is_view_of_all(op) or op in m.callbacks and _may_hand_back(op) for op in ops):
            m.refuse(_REFUSAL)


def _may_hand_back(op: Op) -> bool:
    return any(map(is_array, op.args)) and any(map(is_array, op.results))


def _is_view_of_all(op: Op) -> bool:
    is_part = op.name == "getitem" and is_array(op.result)
    return (
        op.name in ("view", "broadcast")
        or is_part
        and all(entry == WHOLE for entry in index_of(op))
    )


def new_tuple(m: Machine, made: tuple[Any, ...]) -> tuple[Any, ...]:
    if IDENTITY in m.hints:
        m.new_tuples[id(made)] = made
    return made


def picked(m: Machine, item: Value, items: Sequence[Value], index: Atom) -> Value:
    """`item`, which is a copy of `items[index]`."""
    if IDENTITY in m.hints:
        m.picked[id(item)] = item, items, index
    return item
