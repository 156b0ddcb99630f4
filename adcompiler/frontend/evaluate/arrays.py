"""The NumPy functions that are operations of the IR. The library defines the rest with these."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import (
    attributes,
    calls,
    containers,
    integers,
    iteration,
    subscripts,
)
from adcompiler.frontend.evaluate.ordering import order_is_unknown
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.inlined.models import Model, Vectorized
from adcompiler.frontend.state.forms import Leaf
from adcompiler.frontend.state.machine import INTRINSICS, Machine, Unhandled, intrinsic
from adcompiler.frontend.state.values import (
    Counted,
    Rows,
    Value,
    is_array,
    is_list,
    is_numeric,
    is_record,
    is_scalar,
)
from adcompiler.ir import indexing, scalars
from adcompiler.ir.builder import fresh_layout, known
from adcompiler.ir.nodes import Atom, Var, type_of
from adcompiler.ir.types import Array, Scalar, is_supported, shape_of
from adcompiler.rules import registry

F64, I64 = np.dtype(np.float64), np.dtype(np.int64)


def dtype_of(m: Machine, given: Value, default: Any = None) -> Any:
    if given is None:
        return default
    try:
        dtype = np.dtype(m.constant(given, "a dtype"))
    except (TypeError, ValueError):
        m.refuse("this dtype")
    if not is_supported(dtype):
        m.refuse(f"an array of {dtype}")
    return dtype


def lengths(m: Machine, shape: Value) -> list[Atom]:
    shape = m.definite(shape)
    parts = [shape] if is_scalar(shape) else iteration.unpacked(m, shape)
    return [iteration.integer(m, part) for part in parts]


def size(m: Machine, value: Atom) -> Atom:
    return m.b.product(*m.b.dims(value))


def assume_unwritten(m: Machine, *arrays: Var) -> None:
    """From here on a copy stands for what may be a view, so nothing may write to either."""
    if not m.is_building_a_rule:  # which writes to nothing
        m.b.effect("unwritten", arrays)


def spoil(m: Machine, flags: list[tuple[Value, Value]]) -> None:
    """Each array whose flag is set must not be used again. SciPy copies all but floats."""
    for flag, given in flags:
        if is_array(array := m.definite(given)) and array.type.dtype.kind in "fc":
            if m.constant(flag, "leave to overwrite an array"):
                m.b.effect("spoil", [array])


def operand(m: Machine, value: Value) -> Atom:
    value = m.definite(value)
    return value if is_numeric(value) else as_array(m, value)


def only_entry(m: Machine, value: Atom) -> Atom:
    if is_scalar(value):
        return value
    m.check(m.b.map(operator.eq, size(m, value), 1), ValueError, "the array has not one entry")
    return m.b.getitem(value, [0] * len(value.type.shape))


@intrinsic(np.asarray, np.asanyarray)
def _as_array(m: Machine, a: Value, dtype: Value = None, order: Value = None) -> Var:
    result = as_array(m, a, dtype)
    if m.constant(order, "`order`") not in (None, "K", "C"):
        m.refuse(f"order={order!r}")
    return contiguous(m, result) if order == "C" and result.type.shape else result


def as_array(m: Machine, a: Value, dtype: Value = None) -> Var:
    a, dtype = m.definite(a), dtype_of(m, dtype)
    if is_array(a):
        return a if dtype is None else astype(m, a, dtype, copy=False)
    if is_scalar(a):
        return _packed(m, [a], (), dtype)
    if is_list(a) and isinstance(m.read(a), Rows) or isinstance(a, Counted) and a.is_range:
        return _from_rows(m, containers.to_list(m, a) if isinstance(a, Counted) else a, dtype)
    if is_record(a) and issubclass(a.cls, Model):
        return as_array(m, calls.call(m, attributes.load(m, a, "__array__"), []), dtype)
    if not (is_list(a) or isinstance(a, tuple | range)):
        m.refuse("an array made of this kind of value")
    shape, leaves = _nesting(m, a)
    if all(map(is_scalar, leaves)):
        return _packed(m, leaves, shape, dtype)
    parts = [operand(m, item) for item in iteration.unpacked(m, a)]
    dtype = dtype or np.result_type(*(type_of(part).dtype for part in parts))
    result = empty(m, (len(parts), *m.b.dims(parts[0])), dtype)
    for k, part in enumerate(parts):
        _store_row(m, result, k, part)
    return result


def _nesting(m: Machine, value: Value) -> tuple[tuple[int, ...], list[Value]]:
    """The shape and leaves of nested sequences; a ragged or unknown part is one leaf."""
    value = m.definite(value)
    content = m.read(value) if is_list(value) else value
    if not isinstance(content, tuple | range):
        return (), [value]
    parts = [_nesting(m, item) for item in content]
    if len({shape for shape, _ in parts}) > 1:
        return (), [value]
    inner = parts[0][0] if parts else ()
    return (len(parts), *inner), [leaf for _, leaves in parts for leaf in leaves]


def _packed(m: Machine, leaves: list[Atom], shape: tuple[int, ...], dtype: Any) -> Var:
    found = np.result_type(*(type_of(leaf).dtype for leaf in leaves)) if leaves else F64
    if dtype is not None and found.kind == "c" != dtype.kind:
        m.refuse("a complex number stored in a real array")
    result = m.b.emit("pack", leaves, Array(found if dtype is None else dtype, shape))
    return integers.of_entries(m, result, leaves) if dtype is None else result


def _store_row(m: Machine, result: Var, k: Atom, row: Atom) -> None:
    m.check(len(m.b.dims(row)) == len(result.type.shape) - 1, ValueError, "the rows differ")
    for have, want in zip(m.b.dims(row), m.b.dims(result)[1:], strict=True):
        m.check(m.b.map(operator.eq, have, want), ValueError, "the rows differ in length")
    subscripts.store(m, result, k, row)


def _from_rows(m: Machine, rows: Value, dtype: Any) -> Var:
    if not isinstance(m.read(rows), Rows):
        return as_array(m, rows, dtype)
    count, content = iteration.length(m, rows), m.read(rows)
    kind = content.element.type if isinstance(content.element, Leaf) else None
    is_one_call = kind and not m.target.native and (dtype or kind.dtype) == kind.dtype
    if not (is_one_call and isinstance(kind, Scalar) and kind.dtype == F64):  # as `np.array([])`
        m.check(m.b.map(operator.gt, count, 0), NotImplementedError, "an array of an empty list")
    if kind and is_one_call:
        item = [m.b.getitem(content.columns[0], [0])] if isinstance(kind, Array) else []
        m.b.block.ops[-1].derived |= bool(item)
        return m.b.emit(
            "stack", [*content.columns, *item], Array(kind.dtype, (None, *shape_of(kind)))
        )

    def row(k: Atom) -> Atom:
        return operand(m, containers.row(m, m.read(rows), k))

    result = empty(m, (count, *m.b.dims(first := row(0))), dtype or type_of(first).dtype)
    m.b.loop(0, count, lambda k: _store_row(m, result, k, row(k)))
    return result


def _is_rows(m: Machine, value: Value) -> bool:
    return is_list(value) and isinstance(m.read(value), Rows)


@intrinsic(np.stack)
def _stack(m: Machine, arrays: Value, axis: Value = 0) -> Value:
    """The library's definitions need to know how many arrays there are."""
    if not _is_rows(m, arrays):
        raise Unhandled
    return calls.call(m, np.moveaxis, [as_array(m, arrays), 0, axis])


@intrinsic(np.vstack)
def _vertically(m: Machine, tup: Value) -> Value:
    element = m.read(tup).element if _is_rows(m, tup) else None
    if not isinstance(element, Leaf) or len(shape_of(element.type)) != 1:
        raise Unhandled
    return as_array(m, tup)


@intrinsic(np.concatenate)
def _concatenate(m: Machine, arrays: Value, axis: Value = 0, *, dtype: Value = None) -> Value:
    if not _is_rows(m, arrays) or axis is None or dtype is not None:
        raise Unhandled
    return calls.call(m, prelude.concatenated, [arrays, axis])


@intrinsic(np.vectorize)
def _vectorize(m: Machine, pyfunc: Value, otypes: Value = None) -> Value:
    return calls.call(m, Vectorized, [pyfunc, otypes])


@intrinsic(np.cross)
def _cross(m: Machine, a: Value, b: Value, *axes: Value, **named: Value) -> Value:
    """The rank of the result depends on a length, which is taken to be three if it is unknown."""
    a, b = as_array(m, a), as_array(m, b)
    is_known = None not in (*a.type.shape[-1:], *b.type.shape[-1:]) and not axes and not named
    form = registry.definition_of(np.cross) if is_known else registry.loop_form_of(np.cross)
    return calls.call(m, form, [a, b, *axes], named)


@intrinsic(np.array)
def array(m: Machine, object: Value, dtype: Value = None, *, copy: Value = True) -> Var:
    object = as_array(m, object) if is_record(object := m.definite(object)) else object
    if is_array(object) and m.constant(copy, "`copy`"):
        return astype(m, object, dtype_of(m, dtype, object.type.dtype))
    return as_array(m, object, dtype)


@intrinsic(np.astype)
def astype(m: Machine, a: Value, dtype: Value, *, copy: Value = True) -> Value:
    dtype = dtype_of(m, dtype, F64)
    if type_of(a).dtype.kind == "c" != dtype.kind:
        m.refuse("a cast from complex to real")
    if is_scalar(a):
        return m.b.cast(a, Scalar(dtype))
    if dtype == a.type.dtype and not m.constant(copy, "`copy`"):
        return a
    return m.b.copy(a, dtype, fresh_layout(a.type))


@intrinsic(np.copy)
def copy(m: Machine, a: Value, order: Value = "K") -> Var:
    a = as_array(m, a)
    return m.b.copy(a, None, {"C": "contiguous", "K": fresh_layout(a.type)}.get(order, "any"))  # type: ignore[arg-type]


@intrinsic(np.ascontiguousarray)
def contiguous(m: Machine, a: Value, dtype: Value = None) -> Var:
    a = as_array(m, a, dtype)
    if not a.type.shape:
        return subscripts.load(m, a, None)
    if a.type.layout == "contiguous":
        if order_is_unknown(m, a):
            assume_unwritten(m, a)
        return a
    assume_unwritten(m, a, result := m.b.copy(a))
    return result


@intrinsic(np.empty)
def empty(m: Machine, shape: Value, dtype: Value = None) -> Var:
    dims = _checked(m, lengths(m, shape))
    return m.b.emit("empty", dims, Array(dtype_of(m, dtype, F64), known(dims)))


def _checked(m: Machine, dims: list[Atom]) -> list[Atom]:
    for length in dims:
        m.check(isinstance(length, Var) or length >= 0, ValueError, "a length is negative")
    return dims


@intrinsic(np.full)
def full(m: Machine, shape: Value, fill_value: Value, dtype: Value = None) -> Var:
    if not is_scalar(fill_value := m.definite(fill_value)):
        raise Unhandled
    found = dtype_of(m, dtype, type_of(fill_value).dtype)
    entry = astype(m, fill_value, found) if isinstance(fill_value, Var) else fill_value
    result = m.b.full(entry, _checked(m, lengths(m, shape)), found)
    return integers.of_entries(m, result, [fill_value]) if dtype is None else result


def _filled(fn: Any, like: Any, value: float | None) -> None:
    @intrinsic(fn)
    def make(m: Machine, shape: Value, dtype: Value = None) -> Var:
        dtype = dtype_of(m, dtype, F64)
        return empty(m, shape, dtype) if value is None else full(m, shape, value, dtype)

    @intrinsic(like)
    def make_like(m: Machine, a: Value, dtype: Value = None, *, shape: Value = None) -> Var:
        a = operand(m, a)
        shape = tuple(m.b.dims(a)) if shape is None else shape
        result = make(m, shape, dtype_of(m, dtype, type_of(a).dtype))
        result.type = Array(result.type.dtype, result.type.shape, fresh_layout(type_of(a)))
        return result


_filled(np.empty, np.empty_like, None)
_filled(np.zeros, np.zeros_like, 0.0)
_filled(np.ones, np.ones_like, 1.0)


@intrinsic(np.arange)
def _arange(m: Machine, *bounds: Value, dtype: Value = None) -> Var:
    bounds = tuple(map(m.definite, bounds))
    if len(bounds) > 2 or any(type_of(bound).dtype != I64 for bound in bounds):
        raise Unhandled
    start, stop = (0, *bounds)[-2:]
    count = m.b.trip_count(iteration.integer(m, start), iteration.integer(m, stop), 1)
    steps = m.b.emit("iota", [count], Array(I64, known([count])))
    return as_array(m, m.b.plus(steps, start) if len(bounds) == 2 else steps, dtype)


@intrinsic(np.nonzero)
def nonzero(m: Machine, a: Value) -> tuple[Var, ...]:
    a = as_array(m, a)
    if not a.type.shape:
        m.refuse("a mask of rank 0")
    mask = a if a.type.dtype.kind == "b" else m.b.map(operator.ne, a, 0)
    flat = m.b.emit("nonzero", [ravel(m, mask, must_alias=False)], Array(I64, (None,)))
    places = []
    for length in reversed(m.b.dims(a)[1:]):
        places.append(m.b.map(operator.mod, flat, length))
        flat = m.b.map(operator.floordiv, flat, length)
    return (flat, *reversed(places))


def _is_numpys_number(m: Machine, a: Value) -> bool:
    """Its own methods keep it a number, where one of Python's is first made an array."""
    if not is_scalar(a):
        return False
    if type_of(a).origin == "either" and not m.scope_is_library:
        m.refuse("a change of shape to a number that may be Python's or NumPy's")
    return bool(type_of(a).origin != "python")


@intrinsic(np.transpose, np.permute_dims)
def transpose(m: Machine, a: Value, axes: Value = None) -> Value:
    if _is_numpys_number(m, a := m.definite(a)) and not _axes(m, axes, 0):
        return a
    a = as_array(m, a)
    rank = len(a.type.shape)
    order = range(rank)[::-1] if axes is None else _axes(m, axes, rank)
    m.check(sorted(order) == list(range(rank)), ValueError, "the axes do not match the array")
    return m.new_view(a) if (result := m.b.transpose(a, order)) is a else result


@intrinsic(np.reshape)
def reshape(m: Machine, a: Value, shape: Value, order: Value = "C", must_alias: bool = True) -> Any:
    if not (dims := lengths(m, shape)) and _is_numpys_number(m, a := m.definite(a)):
        return a
    a = as_array(m, a)
    if m.constant(order, "`order`") == "F":
        return transpose(m, reshape(m, transpose(m, a), tuple(dims[::-1])))
    if order != "C":
        m.refuse(f"order={order!r}")
    unknown = [k for k, length in enumerate(dims) if not isinstance(length, Var) and length < 0]
    for k in unknown[:1]:
        rest = m.b.product(*dims[:k], *dims[k + 1 :])
        m.check_like_numpy(m.b.map(operator.gt, rest, 0), ValueError, "the new shape does not fit")
        dims[k] = m.b.map(operator.floordiv, size(m, a), rest)
    for length in dims:
        is_given = m.b.map(operator.ge, length, 0)
        m.check_like_numpy(is_given, NotImplementedError, "a length is negative")
    fits = m.b.map(operator.eq, m.b.product(*dims), size(m, a))
    m.check_like_numpy(fits, ValueError, "the new shape does not fit")
    if must_alias and (len(a.type.shape) > 1 or a.type.layout != "contiguous"):
        a = contiguous(m, a) if a.type.shape else a
    elif a.type.layout != "contiguous":
        a = m.b.copy(a)
    return m.b.reshape(a, dims)


@intrinsic(np.ravel)
def ravel(m: Machine, a: Value, order: Value = "C", must_alias: bool = True) -> Var:
    a = as_array(m, a)
    if len(a.type.shape) == 1 and (a.type.layout == "contiguous" or not must_alias):
        return m.new_view(contiguous(m, a)) if must_alias else a
    return reshape(m, a, size(m, a), order, must_alias)


@intrinsic(np.broadcast_to)
def _broadcast_to(m: Machine, array: Value, shape: Value) -> Var:
    a, dims = as_array(m, array), _checked(m, lengths(m, shape))
    m.check(len(dims) >= len(a.type.shape), ValueError, "cannot broadcast to fewer axes")
    indexing.broadcast(a.type.shape, known(dims))
    assume_unwritten(m, a, result := m.b.broadcast(a, dims))
    return result


@intrinsic(np.broadcast_shapes)
def _broadcast_shapes(m: Machine, *shapes: Value) -> tuple[Atom, ...]:
    def both(a: Atom, b: Atom) -> Atom:
        if a is b or any(not isinstance(n, Var) and n == 1 for n in (a, b)):
            return b if not isinstance(a, Var) and a == 1 else a
        stretches = m.b.map(operator.eq, a, 1)
        fits = m.b.map(operator.or_, m.b.map(operator.eq, a, b), m.b.map(operator.eq, b, 1))
        m.check(m.b.map(operator.or_, fits, stretches), ValueError, "the shapes do not match")
        return iteration.integer(m, m.b.map(np.where, stretches, b, a))

    given = [lengths(m, shape) for shape in shapes]
    rank = max(map(len, given))
    columns = zip(*([1] * (rank - len(dims)) + dims for dims in given), strict=True)
    return tuple(functools.reduce(both, column) for column in columns)


def _axes(m: Machine, axis: Value, rank: int) -> list[int]:
    if axis is None:
        return list(range(rank))
    axis = m.constant(
        containers.to_tuple(m, axis) if isinstance(axis, Counted) else axis, "an axis"
    )
    axes = axis if isinstance(axis, tuple) else (axis,)
    m.check(all(-rank <= k < rank for k in axes), ValueError, "no such axis")
    m.check(len({k % rank for k in axes}) == len(axes), ValueError, "an axis is repeated")
    return [int(k) % rank for k in axes]


def _reduced(
    fn: Any, m: Machine, a: Value, axis: Value = None, *, keepdims: Value = False
) -> Value:
    a = operand(m, a)
    rank = len(shape_of(type_of(a)))
    if not rank:
        return astype(m, only_entry(m, a), fn(type_of(a).dtype.type()).dtype)
    if fn is not np.sum and a.type.dtype.kind == "c":
        m.refuse("an extreme of complex numbers")
    axes = _axes(m, axis, rank)
    result = m.b.reduce(fn, a, axes)
    if not m.constant(keepdims, "`keepdims`"):
        return result
    return m.b.getitem(
        as_array(m, result), [None if k in axes else indexing.WHOLE for k in range(rank)]
    )


def _tested(
    every: bool, m: Machine, a: Value, axis: Value = None, *, keepdims: Value = False
) -> Value:
    hits = m.b.map(operator.eq if every else operator.ne, operand(m, a), 0)
    count = _reduced(np.sum, m, hits, axis, keepdims=keepdims)
    return m.b.map(np.equal if every else np.not_equal, count, 0)


INTRINSICS.update({fn: functools.partial(_reduced, fn) for fn in (np.sum, np.max, np.min)})
INTRINSICS.update({fn: functools.partial(_tested, fn is np.all) for fn in (np.any, np.all)})


@intrinsic(np.matmul, operator.matmul)
def matmul(m: Machine, a: Value, b: Value) -> Value:
    a, b = as_array(m, a), as_array(m, b)
    m.check(bool(a.type.shape and b.type.shape), ValueError, "`@` needs arrays")
    if max(len(a.type.shape), len(b.type.shape)) > 2:
        return calls.call(m, prelude.stacked_product, [a, b])
    inner = {a.type.shape[-1], b.type.shape[0]} - {None}
    m.check(len(inner) <= 1, ValueError, "the shapes of a product do not match")
    if a.type.dtype.kind == b.type.dtype.kind == "b":
        m.refuse("a product of boolean matrices")
    return m.b.matmul(a, b)


def has_native_form(fn: Any) -> bool:
    return fn in scalars.NATIVE or registry.loop_form_of(fn) is not None


def mapped(fn: Any, m: Machine, *args: Value) -> Value:
    """An elementwise function of numbers, arrays and nested lists."""
    operands = [operand(m, arg) for arg in args]
    if getattr(fn, "__module__", None) == "math" and not all(map(is_scalar, operands)):
        m.refuse("a function of `math` on an array")
    if fn is operator.pow and all(type_of(x).dtype.kind in "ib" for x in operands):
        whole = calls.call(m, np.all, [m.b.map(operator.ge, operands[1], 0)])
        m.check(whole, NotImplementedError, "an integer to a negative power")
    result = m.b.map(fn, *operands)
    if m.wholes and not m.scope_is_library:
        integers.note_arithmetic(m, fn, operands, result)
    is_bare = fn is np.where and is_scalar(result) and not m.scope_is_library
    return as_array(m, result) if is_bare else result


def elementwise(fn: Any, m: Machine, *args: Value, out: Value = None, where: Value = True) -> Value:
    if fn is np.where and len(args) == 1:
        return nonzero(m, args[0])
    if isinstance(fn, np.ufunc) and len(args) == fn.nin + 1:
        *args, out = args  # type: ignore[assignment]
    result = mapped(fn, m, *args)
    if (out := m.definite(out)) is None and where is True:
        return result
    if not is_array(out) or not np.can_cast(type_of(result).dtype, out.type.dtype, "same_kind"):
        m.refuse("this `out` or `where`")
    if where is not True:
        result = mapped(np.where, m, where, result, out)
    subscripts.store(m, out, Ellipsis, result)
    return out


@intrinsic(np.shape)
def shape(m: Machine, a: Value) -> tuple[Atom, ...]:
    return tuple(m.b.dims(operand(m, a)))


@intrinsic(np.ndim)
def ndim(m: Machine, a: Value) -> int:
    return len(shape_of(type_of(operand(m, a))))


@intrinsic(np.size)
def _size(m: Machine, a: Value, axis: Value = None) -> Atom:
    return size(m, operand(m, a)) if axis is None else shape(m, a)[m.constant(axis, "an axis")]


@intrinsic(np.real)
def real(m: Machine, val: Value) -> Value:
    return _part(m, operand(m, val), np.real)


@intrinsic(np.imag)
def imag(m: Machine, val: Value) -> Value:
    return _part(m, operand(m, val), np.imag)


def _part(m: Machine, z: Atom, fn: Any) -> Atom:
    if type_of(z).dtype.kind != "c":
        if fn is np.real:
            return z
        if is_scalar(z):
            return m.b.map(operator.mul, m.b.map(operator.ne, z, math.inf), 0.0)
        assume_unwritten(
            m, zeros := full(m, shape(m, z), 0.0, z.type.dtype)
        )  # NumPy's are read-only
        return zeros
    result = m.b.map(fn, z)
    if is_array(z):
        assume_unwritten(m, z, as_array(m, result))
    return result


@intrinsic(np.conj)
def conjugate(m: Machine, x: Value) -> Value:
    return mapped(np.conj if type_of(operand(m, x)).dtype.kind == "c" else np.positive, m, x)
