"""Copies and conversions of varied values."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import NUMBERS, has_varied_entries, holds, varied_refs
from adcompiler.dynamic.record.steps import Assemble, Entrywise, Joined
from adcompiler.dynamic.record.tape import Place, Ref, Tape, address, current, overlaps, root_of
from adcompiler.dynamic.semantics import attributes, calls, indexing, iteration, pandas_objects
from adcompiler.runtime.trees import is_labelled

# A smaller integer is a count or an index, and flat. A larger one may be the bits of a float.
LARGE_INTEGER = 2**20

_REALS = frozenset({float, np.float64})
_WORTH_COMPARING = 2048  # entries

_NOT_NUMBERS = Reason(
    "cannot differentiate this conversion",
    "it turns varied numbers into text, bytes or records, or back.",
    "keep them in plain float arrays, or wrap them in `adcompiler.stop_gradient`.",
)


def kind_of(value: Any) -> str:
    """NumPy's letter for the type of a scalar or array."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind
    if isinstance(value, float | complex):
        return "f" if isinstance(value, float) else "c"
    return "b" if isinstance(value, bool) else "i" if isinstance(value, int) else "O"


def detached(value: Any) -> Any:
    """An equal scalar or array with an identity of its own, which is not varied."""
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, complex | np.complexfloating):
        return type(value)(complex(value.real, value.imag))
    return value * 1


def laid_out_alike(value: Any) -> Any:
    """As `detached`, but with gaps if `value` has any: they decide whether `ravel` is a view."""
    if type(value) is not np.ndarray or value.flags.forc or overlaps(value):
        return detached(value)
    if value.ndim == 1:
        step = -1 if value.strides[0] == -value.itemsize else 2
        copy = np.empty(abs(step) * len(value), value.dtype)[::step]
    else:
        low, high = byte_bounds(value)
        room = np.empty(-((low - high) // value.itemsize), value.dtype)
        copy = np.ndarray(value.shape, value.dtype, room, address(value) - low, value.strides)
    copy[...] = value
    return copy


def copied(value: Any, make: Any = detached) -> Any:
    """As `detached`, but with the derivative of `value`."""
    copy, tape = make(value), current()
    if (ref := tape.ref(value)) is not None:
        tape.steps.append(Entrywise(tape.result(copy), ((ref, 1.0),)))
    return copy


def saved(tape: Tape, value: Any) -> Any:
    """`value` as it is now, for a sweep to read. Only an outer derivative needs it varied."""
    if not isinstance(value, np.ndarray):
        return value
    if tape.depth and tape.ref(value) is not None:
        return copied(value)
    if value.size < _WORTH_COMPARING:
        return value.copy()
    # A matrix that each trip of a loop uses is saved once.
    key = address(value), value.shape, value.strides, value.dtype
    copy = tape.copies.get(key)
    middle = value.size // 2  # one entry rules most candidates out
    if copy is None or copy.item(middle) != value.item(middle) or not np.array_equal(copy, value):
        copy = tape.copies[key] = value.copy(order="K")
    return copy


def pass_taint(tape: Tape, out: Any, operands: Any) -> Any:
    """Account for a result that is no float. Integers are flat, unless made of tainted ones."""
    kind = kind_of(out)
    if kind == "b" or (type(out) is int and abs(out) < LARGE_INTEGER):
        return out
    if kind in "iu":
        operands = [v for v in operands if kind_of(v) not in "fc"]
    if any(refs := [tape.ref(np.asarray(v) if isinstance(v, np.void) else v) for v in operands]):
        tape.obstruct([tape.result(out)], refs, None if kind in "iu" else _NOT_NUMBERS)
    return out


def is_sparse(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.sparse")


def is_array_like(value: Any) -> bool:
    cls = type(value)
    if isinstance(value, str | bytes | dict | np.generic) or is_sparse(value):
        return False
    return hasattr(cls, "__array__") or (hasattr(cls, "__getitem__") and hasattr(cls, "__len__"))


def nested_arrays(value: Any) -> Any:
    """`value` in terms of lists, tuples, arrays and scalars alone, as NumPy would read it."""
    cls = type(value)
    if cls in NUMBERS or cls is np.ndarray:
        return value
    if isinstance(value, list | tuple | collections.deque):
        flat = NUMBERS.issuperset(map(type, value))
        parts = value if flat else map(nested_arrays, value)
        return tuple(parts) if isinstance(value, tuple) else list(parts)
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if not is_array_like(value) or not holds(current(), (value,)):
        return value
    if cls is np.flatiter:
        return calls.call(np.ndarray.flatten, value.base)
    if is_labelled(value):
        return pandas_objects.values_of(value)
    if hasattr(cls, "__array__"):
        return nested_arrays(calls.callee(attributes.attribute(value, "__array__"))())
    return nested_arrays(list(iteration.each(value)))


def as_array(value: Any) -> Any:
    """`np.asarray`, recorded."""
    return value if type(value) is np.ndarray else converted(np.asarray, value)


def unboxed(array: Any) -> Any:
    """An array of objects that are all numbers as one of numbers, and anything else as it is."""
    is_boxed = type(array) is np.ndarray and array.dtype.kind == "O"
    is_boxed = is_boxed and NUMBERS.issuperset(map(type, array.flat))
    return as_array(array.tolist()) if is_boxed else array


def as_operand(value: Any) -> Any:
    """A scalar as it is, so that it does not widen float32, and anything else as an array."""
    return value if type(value) in NUMBERS else as_array(value)


def converted(convert: Any, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function such as `np.array` or `float`, which gives `value` another form."""
    tape = current()
    if not has_varied_entries(tape, (value,)):
        return convert(value, *args, **kwargs)
    source = nested_arrays(value)
    given = value if isinstance(value, np.ndarray) else source
    out = convert(given, *args, **kwargs)
    if out is given:
        return out
    if isinstance(out, np.ndarray):
        if isinstance(given, np.ndarray | np.void) and root_of(out) is root_of(given):
            return out
        if out.dtype.kind == "O":
            value = source if is_labelled(value) else value
            return _filled_with_objects(convert(value, *args, **kwargs), value)
    if type(source) is list and len(source) > 16 and _REALS.issuperset(map(type, source)):
        if type(out) is np.ndarray and out.dtype == np.float64 and out.ndim == 1:
            slots = list(map(tape.table.get, map(id, source), itertools.repeat(0)))
            tape.steps.append(Joined(tape.result(out), slots))
            return out
    parts: list[tuple[Any, Any]] = []
    _find_parts(tape, source, (), parts)
    operands = [part for _, part in parts]
    if kind_of(out) == "V" and out.dtype.names:
        return _with_records(tape, out, parts)
    if kind_of(out) not in "fc":
        return pass_taint(tape, out, operands)
    if any(kind_of(operand) not in "fciub" for operand in operands):
        tape.obstruct([tape.result(out)], varied_refs(tape, operands), _NOT_NUMBERS)
    elif parts and (ref := tape.result(out)) is not None:
        tape.steps.append(_assembly(tape, ref, parts))
    return out


def _with_records(tape: Tape, out: Any, parts: list[tuple[Any, Any]]) -> Any:
    """New records. If they are copies of whole ones, each field of floats has its derivative."""
    array = out
    if isinstance(out, np.void):
        (array := np.empty((), out.dtype))[()] = out
        out = array[()]
    fields = list(_float_fields(np.asarray(array)))
    if not fields or not all(
        getattr(part, "dtype", None) == out.dtype and array.shape[len(index) :] == part.shape
        for index, part in parts
    ):
        tape.obstruct([tape.result(array)], varied_refs(tape, parts), _NOT_NUMBERS)
        return out
    for index, part in parts:
        for field, source in zip(fields, _float_fields(np.asarray(part)), strict=True):
            indexing.store(source, field, (*index, ...))
    return out


def _float_fields(records: Any) -> Iterator[Any]:
    for name in records.dtype.names:
        if (field := records[name]).dtype.names:
            yield from _float_fields(field)
        elif field.dtype.kind in "fc":
            yield field


def _find_parts(tape: Tape, source: Any, index: tuple[int, ...], parts: list[Any]) -> None:
    if type(source) is list or type(source) is tuple:
        for k, part in enumerate(source):
            if type(part) not in NUMBERS:
                _find_parts(tape, part, (*index, k), parts)
            elif id(part) in tape.table:
                parts.append(((*index, k), part))
    elif type(source) is np.ndarray and source.dtype.kind == "O":
        _find_parts(tape, nested_arrays(source.tolist()), index, parts)
    elif holds(tape, (source,)) and getattr(source, "size", None) != 0:
        parts.append((index, source))


def _assembly(tape: Tape, out: Ref, parts: list[tuple[Any, Any]]) -> Any:
    index, first = parts[0]
    if not index or type(out) is not Place:
        return Entrywise(out, ((tape.ref(first), 1.0),))
    padding = (0,) * (len(out.shape) - len(index) - np.ndim(first))  # from `ndmin`
    refs = [(padding + index, tape.ref(part)) for index, part in parts]
    return Assemble(out, [(index, ref) for index, ref in refs if ref is not None])


def _filled_with_objects(out: Any, value: Any) -> Any:
    """An array of objects. NumPy would fill it with new floats, which we could not know."""
    rank = np.array(value, dtype=object).ndim
    for index in np.ndindex(out.shape):
        part = value
        for k in index[out.ndim - rank :]:
            part = indexing.item(part, k)
        out[index] = part
    return out
