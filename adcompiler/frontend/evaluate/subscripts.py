"""Reading, writing and updating an item of any value."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import gast
import numpy as np

from adcompiler.analysis.aliases import is_view, written_in
from adcompiler.frontend.evaluate import arrays, attributes, calls, containers, iteration, operators
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.python import columns, operations
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import Machine, intrinsic
from adcompiler.frontend.state.values import (
    Builtin,
    Counted,
    Opaque,
    Value,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_numeric,
    is_scalar,
)
from adcompiler.ir import indexing
from adcompiler.ir.indexing import WHOLE
from adcompiler.ir.nodes import Atom, Block, Var, type_of
from adcompiler.ir.syntax import BINARY
from adcompiler.ir.types import Array, shape_of
from adcompiler.rules.axes import are_in_bounds, read_only, written_once
from adcompiler.runtime import effects


@intrinsic(operator.getitem)
def read(m: Machine, base: Value, index: Value) -> Value:
    """`base[index]`, of any values."""
    if is_array(base) and is_numeric(index):
        return load(m, base, index)
    if isinstance(base, Opaque) and base.cls in (list, tuple) and base.ahead and base.index is None:
        if isinstance(index, Var) and is_scalar(index) and index not in m.inputs.samples:
            return columns.indexed(m, base, iteration.integer(m, index))
    operands = [base, index]
    return operations.carry_out(
        m, effects.item, operands, {}, lambda a, _: load(m, *a), is_array(base)
    )


def write(m: Machine, base: Value, index: Value, how: Callable[[Value, Value], None]) -> None:
    """Store or update, once the operands are in a form that can be read."""

    def model(args: Any, kwargs: Any) -> None:
        how(m.definite(args[0]), args[1])

    operations.carry_out(m, None, [base, index], {}, model, is_array(base))


def load(m: Machine, base: Value, index: Value) -> Value:
    if method := attributes.special(m, base, "__getitem__"):
        return calls.call(m, method, [index])
    if isinstance(base, Var) and base in m.windows and isinstance(index, slice):
        return calls.call(m, prelude.some_windows, [*m.windows[base], index])
    if is_numeric(base := m.definite(base)):
        return calls.call(m, Builtin(_load_from_array), [base, index])
    if is_dict(base):
        return containers.entry(m, base, index)
    if isinstance(base, tuple | str) or is_list(base):
        return containers.item(m, base, m.definite(index))
    if isinstance(base, Counted) and base.is_range and is_constant((base.start, base.stop)):
        return containers.item(m, containers.to_tuple(m, base), m.definite(index))
    if base is np.r_ or base is np.c_:
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, str) for part in parts):
            m.refuse("a directive in `np.r_` or `np.c_`")
        return calls.call(m, prelude.joined, [parts, base is np.c_])
    if base is np.mgrid or base is np.ogrid:
        return calls.call(m, prelude.grid, [index, base is np.ogrid])
    if base is np.s_:
        return index
    return m.refuse("a subscript on this kind of value")


def store(m: Machine, base: Value, index: Value, value: Value) -> None:
    if method := attributes.special(m, base, "__setitem__"):
        calls.call(m, method, [index, value])
    elif is_array(base):
        _store_in_array(m, base, _normalised(m, base, index), value)
    elif is_dict(base):
        containers.set_entry(m, base, index, value)
    elif is_list(base):
        containers.set_item(m, base, m.definite(index), value)
    else:
        m.refuse("an assignment to an item of this kind of value")


def update(
    m: Machine, base: Value, index: Value, symbol: type, operand: Callable[[], Value]
) -> None:
    """`base[index] += operand()`, or the like."""
    if not is_array(base):
        old = m.present(load(m, base, index))
        store(m, base, index, operators.in_place(m, symbol, old, operand()))
        return
    entries = _normalised(m, base, index)
    whole = all(entry == WHOLE for entry in entries) and base.type.shape
    old = base if whole else _read(m, base, entries)
    mark, start = len(m.b.block.ops), m.mark()
    value = m.definite(columns.simplified(m, operand(), as_array=True))
    if m.has_changed_since(start) and indexing.is_fancy(entries):
        entries = _normalised(m, base, index)  # a list in it is read again
    untouched = not written_in(Block(ops=m.b.block.ops[mark:]))
    summed = (np.float64,) if m.target.native else (np.float64, np.complex128)
    adds = symbol in (gast.Add, gast.Sub) and base.type.dtype in summed and is_numeric(value)
    kinds = "ifc" if base.type.dtype.kind == "c" else "if"
    adds = adds and type_of(value).dtype.kind in kinds
    if adds and symbol is gast.Sub and type_of(value).dtype.kind == "i":
        adds = type_of(value).dtype.itemsize == 8  # the least of a narrower type has no negative
    if adds and untouched and not indexing.is_fancy(entries):
        if old is not base:
            m.b.definitions[old].derived = True  # the update itself checks the index
        value = m.b.map(operator.neg, value) if symbol is gast.Sub else value
        _store_in_array(m, base, entries, value, "accumulate")
        return
    new = operators.binary(m, symbol, old, value)
    if is_array(old) or index is Ellipsis:
        allowed = np.can_cast(type_of(new).dtype, base.type.dtype, "same_kind")
        m.check(allowed, TypeError, f"`{BINARY[symbol].__name__}` cannot give {base.type.dtype}")
    _store_in_array(m, base, entries, new)


def _normalised(m: Machine, base: Var, index: Value) -> list[Any]:
    """An index of the IR, with an entry for each axis."""
    index = m.definite(index)
    given = [_entry(m, e) for e in (index if isinstance(index, tuple) else (index,))]
    masks = [e for e in given if is_array(e) and e.type.dtype.kind == "b"]
    used = sum(e is not None and e is not Ellipsis for e in given)
    used += sum(len(mask.type.shape) - 1 for mask in masks)
    spare = len(base.type.shape) - used
    m.check(spare >= 0 and given.count(Ellipsis) <= 1, IndexError, "too many indices")
    entries: list[Any] = []
    for entry in given if Ellipsis in given else [*given, Ellipsis]:
        if entry is Ellipsis:
            entries += [WHOLE] * spare
        elif any(entry is mask for mask in masks) and not _stays_a_mask(m, entry, given):
            first = sum(e is not None for e in entries)
            for axis, length in enumerate(m.b.dims(entry), first):
                fits = m.b.map(operator.eq, length, m.b.dim(base, axis))
                m.check(fits, IndexError, "the mask does not match the array")
            entries += arrays.nonzero(m, entry)
        else:
            entries.append(entry)
    if Ellipsis in given[1:-1] and spare == 0 and indexing.is_fancy(entries):
        m.refuse("an empty `...` between array indices")
    return entries


def _stays_a_mask(m: Machine, mask: Var, index: list[Any]) -> bool:
    """NumPy takes a lone mask of one axis as it is, and checks its length."""
    return not m.target.native and len(mask.type.shape) == 1 == sum(map(is_array, index))


def _entry(m: Machine, entry: Value) -> Any:
    entry = m.definite(entry)
    if entry is None or entry is Ellipsis:
        return entry
    if isinstance(entry, slice):
        start, stop, step = (
            None if end is None else iteration.integer(m, end)
            for end in (entry.start, entry.stop, entry.step)
        )
        if isinstance(step, Var):
            m.check(m.b.map(operator.gt, step, 0), NotImplementedError, "a step below one")
        m.check(step != 0, ValueError, "the step of a slice must not be zero")
        return slice(start, stop, step or 1)
    if getattr(getattr(entry, "cls", None), "original", None) is tuple:
        m.refuse("an index that is a tuple of unknown length")
    if not is_numeric(entry):
        entry = arrays.as_array(m, entry)
    kind = type_of(entry)
    if not shape_of(kind):
        if kind.dtype.kind == "b":
            m.refuse("an index that is a single truth value")
        return iteration.integer(m, entry)
    m.check(kind.dtype.kind in "iub", IndexError, "an index array must hold integers or booleans")
    return entry


def _load_from_array(m: Machine, base: Value, index: Value) -> Value:
    if is_scalar(base):
        m.check(type_of(base).origin != "python", TypeError, "a number has no items", certain=True)
        if index == ():
            return base
        base = arrays.as_array(m, base)
    entries = _normalised(m, base, index)
    result = _read(m, base, entries)
    parts = index if isinstance(index, tuple) else (index,)
    if any(is_array(part) and not part.type.shape for part in map(m.definite, parts)):
        if is_array(result) and not indexing.is_fancy(entries):  # an array as an index copies
            return arrays.copy(m, result)
        return arrays.as_array(m, result) if Ellipsis in parts else result
    if is_scalar(result) and Ellipsis in parts:
        if not entries:
            return m.new_view(base)
        arrays.assume_unwritten(m, base, result := arrays.as_array(m, result))
    return result


def _read(m: Machine, base: Var, entries: list[Any]) -> Var:
    result = m.b.getitem(base, entries)
    _check_unused_picks(m, base, entries)
    if not m.target.tiny or not is_array(result) or indexing.is_fancy(entries):
        return result
    # `p[:3]` has three entries unless `p` is shorter, which is worth assuming.
    shape, kept = list(result.type.shape), [e for e in entries if not is_numeric(e)]
    for axis, span in enumerate(kept):
        if shape[axis] is None and (count := _short_length(span, m.target.tiny)):
            fits = m.b.map(operator.eq, m.b.dim(result, axis), count)
            m.check(fits, NotImplementedError, "a slice is shorter than its bounds say")
            shape[axis] = count
    if tuple(shape) == result.type.shape:
        return result
    return m.b.emit("view", [result], Array(result.type.dtype, tuple(shape), result.type.layout))


def _check_unused_picks(m: Machine, base: Var, entries: list[Any]) -> None:
    """Native code checks an array of indices as it uses them: beside an empty slice, never."""
    spans = [e for e in entries if isinstance(e, slice) and e != WHOLE]
    if not m.target.native or m.scope_is_library or not spans or not indexing.is_fancy(entries):
        return
    kept = [e for e in entries if e is not None]
    view = m.b.getitem(base, [e if isinstance(e, slice) else WHOLE for e in kept])

    def check() -> None:
        for axis, entry in enumerate(kept):
            if is_array(entry):
                fits = calls.call(m, are_in_bounds, [entry, m.b.dim(base, axis)])
                m.check(fits, IndexError, "an index is out of bounds")

    lengths = [m.b.dim(view, k) for k, entry in enumerate(kept) if any(entry is s for s in spans)]
    branch(m, m.b.map(operator.eq, m.b.product(*lengths), 0), check, lambda: None)


def _short_length(span: slice, most: int) -> int | None:
    if not is_constant(span) or span.step != 1:
        return None
    start, stop = span.start or 0, span.stop
    if stop is None:
        count = -start if start < 0 else 0
    else:
        count = stop - start if (start < 0) == (stop < 0) else 0
    return count if 0 < count <= most else None


def _store_in_array(
    m: Machine, base: Var, entries: list[Any], value: Value, how: str = "setitem"
) -> None:
    if m.read_only and _is_read_only(m, base):
        m.fail(ValueError, "assignment destination is read-only")
    value = m.definite(columns.simplified(m, value, as_array=True))
    if not is_numeric(value):
        value = arrays.as_array(m, value)
    if type_of(value).dtype.kind == "c" and base.type.dtype.kind != "c":
        m.refuse("a complex number stored in a real array")
    try:
        target = shape_of(indexing.indexed_type(base.type, entries))
        if len(shape_of(type_of(value))) > len(target):
            m.refuse("a store of an array into fewer axes than it has")
        indexing.broadcast(target, shape_of(type_of(value)))
    except indexing.Mismatch as mismatch:
        m.fail(ValueError, str(mismatch))
    if is_array(value) and not value.type.shape:
        value = m.b.getitem(value, [])
    _check_unused_picks(m, base, entries)
    if how == "setitem" and is_array(value) and not m.scope_is_library:
        _check_order_of_stores(m, base, entries)
    m.b.store(base, entries, value, how)
    m.b.block.ops[-1].initialises = base in m.written_once and m.written_once[base] is m.scope.frame


def _check_order_of_stores(m: Machine, base: Var, entries: list[Any]) -> None:
    """Which store to a repeated index stays depends on the layouts, unless it is in C order."""
    if any(is_array(e) and len(e.type.shape) > 1 and e.type.layout == "any" for e in entries):
        is_safe = calls.call(m, prelude.names_once, [tuple(m.b.dims(base)), tuple(entries)])
        m.check(is_safe, NotImplementedError, "a repeated index that may not be in C order")


@intrinsic(read_only)
def _read_only(m: Machine, view: Var) -> Var:
    m.read_only.add(view)
    return view


def _is_read_only(m: Machine, array: Var) -> bool:
    made = m.b.definitions.get(array)
    return array in m.read_only or bool(made and is_view(made) and _is_read_only(m, made.args[0]))


@intrinsic(written_once)
def _written_once(m: Machine, a: Var) -> Var:
    m.written_once[a] = m.scope.frame
    return a


@intrinsic(np.add.at)
def _add_at(m: Machine, base: Value, index: Value, value: Atom) -> None:
    if not is_array(base) or base.type.dtype.kind != "f":
        m.refuse("`np.add.at` on something other than an array of floats")
    _store_in_array(m, base, _normalised(m, base, index), value, "accumulate")
