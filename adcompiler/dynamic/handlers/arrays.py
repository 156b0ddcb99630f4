"""NumPy's functions that the engine records itself: conversions, sums, products, in-place work."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from adcompiler.dynamic.record.reach import NUMERIC, holds
from adcompiler.dynamic.record.shadows import is_complex
from adcompiler.dynamic.record.steps import Accumulate, Conjugate, Sum
from adcompiler.dynamic.record.substitutes import all_as_is, handles, handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    attributes,
    calls,
    entrywise,
    indexing,
    iteration,
    library,
    opaque,
    operators,
    rearranging,
    scalars,
    subclasses,
    values,
)
from adcompiler.rules.limits import is_varied
from adcompiler.rules.registry import Elementwise
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.trees import is_labelled

# These read only shapes and types, or make a view.
all_as_is(np.zeros, np.ones, np.empty)
all_as_is(np.shape, np.ndim, np.size, np.result_type, np.isscalar, np.iscomplexobj, np.isrealobj)
all_as_is(np.frompyfunc)
all_as_is(np.errstate, np.finfo, np.dtype, np.vectorize, np.ndindex)
handles(is_varied)(lambda value: holds(current(), (value,)))


@handles_each(np.zeros_like, np.ones_like, np.empty_like, np.ndarray.view)
def _like(make: Any, /, *args: Any, **kwargs: Any) -> Any:
    return subclasses.finalized(make(*args, **kwargs), args)


@handles(as_strided)
def _strided(x: Any, *args: Any, **kwargs: Any) -> Any:
    array = x if isinstance(x, np.ndarray) else values.as_array(x)
    return subclasses.finalized(as_strided(array, *args, **kwargs), (array,))


@handles_each(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
@handles_each(np.copy, np.astype, np.require, np.asarray_chkfinite)
@handles_each(np.ndarray.copy, np.ndarray.astype, np.ndarray.__copy__, np.ndarray.__array__)
@handles_each(np.generic.copy, np.generic.astype, np.generic.__array__)
@handles_each(*(np.dtype(code).type for code in "efdgFDGbhilqBHILQ"))
def _convert(convert: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not args:
        return opaque.run(convert, args, kwargs)
    return subclasses.finalized(values.converted(convert, *args, **kwargs), args)


@handles(np.fromiter)
def _from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = iteration.each(iter)
    if count >= 0:
        items = (item for _, item in zip(range(count), items, strict=False))
    return values.converted(np.fromiter, list(items), dtype, count)


@handles(np.frombuffer)
def _from_buffer(*args: Any, **kwargs: Any) -> Any:
    view = np.frombuffer(*args, **kwargs)
    return view if current().ref(view) is not None else library.call(np.frombuffer, args, kwargs)


@handles(np.from_dlpack)
def _from_dlpack(x: Any, /, **kwargs: Any) -> Any:
    """NumPy's own view would not lead back to the array."""
    if type(x) is np.ndarray and not kwargs.get("copy"):
        return x.view()
    return opaque.call(np.from_dlpack, x, **kwargs)


@handles(np.ndenumerate)
def _enumerate(arr: Any) -> Any:
    array = values.as_array(arr)
    return ((index, indexing.item(array, index)) for index in np.ndindex(array.shape))


@handles_each(np.sum, np.mean)
def _sum(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    tape = current()
    is_simple = 0 < len(args) < 3 and {"axis", "keepdims"}.issuperset(kwargs)
    if not is_simple or is_labelled(args[0]) or library.has_its_own_meaning(args[0]):
        return library.call(fn, args, kwargs)
    if not holds(tape, args[:1]):
        return fn(*args, **kwargs)
    a = values.as_array(args[0])
    if a.dtype.kind == "O":
        axis = args[1] if len(args) > 1 else kwargs.get("axis")
        if type(axis) is tuple or kwargs.get("keepdims"):
            return opaque.run(fn, args, kwargs)
        terms = a.ravel() if axis is None else np.moveaxis(a, axis, 0).copy()
        total = calls.call(sum, list(terms[1:]), terms[0])
        return total if fn is np.sum else operators.truediv(total, len(terms))
    out = a.sum(*args[1:], **kwargs) if fn is np.sum else a.mean(*args[1:], **kwargs)
    if values.kind_of(out) not in "fc":
        return values.pass_taint(tape, out, (a,))
    if (source := tape.ref(a)) is not None and (ref := tape.result(out)) is not None:
        axis, kept = args[1] if len(args) > 1 else kwargs.get("axis"), (1,) * a.ndim
        if axis is not None and a.ndim:
            axis = normalize_axis_tuple(axis, a.ndim)
            kept = tuple(1 if k in axis else length for k, length in enumerate(a.shape))
        scale = 1.0 if fn is np.sum else math.prod(kept) / a.size
        tape.steps.append(Sum(ref, source, axis if a.ndim else None, kept, scale))
    return out


@handles_each(np.matmul, np.dot, np.linalg.matmul)
def _product(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_plain = not any(is_labelled(v) or library.has_its_own_meaning(v) for v in args)
    if len(args) == 2 and not kwargs and is_plain and holds(current(), args):
        a, b = map(values.as_array, args)
        if fn is not np.dot or (0 < a.ndim < 3 and 0 < b.ndim < 3):
            return operators.matrix_product(fn, a, b)
    return library.call(fn, args, kwargs)


# A real function of a complex number has the partial p for which its tangent is Re(p * dz).
_SIZE = entrywise.plan_of(Elementwise((lambda out, z: times(np.conj(z), np.divide(1.0, out)),)))
_ANGLE = entrywise.plan_of(Elementwise((lambda out, z: times(z != 0, np.divide(-1j, z)),)))


def _is_complex_operand(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return len(args) == 1 and not kwargs and type(args[0]) in NUMERIC and is_complex(args[0])


def _with_arrays(args: tuple[Any, ...]) -> tuple[Any, ...]:
    is_list = len(args) == 1 and isinstance(args[0], list | tuple)
    return (values.as_array(args[0]),) if is_list else args


def _abs(x: Any) -> Any:
    if type(x) in NUMERIC and is_complex(x):
        return entrywise.apply(abs, _SIZE, (x,))
    return operators.unary(abs, x)


def _absolute(*args: Any, **kwargs: Any) -> Any:
    if _is_complex_operand(args := _with_arrays(args), kwargs):
        return entrywise.apply(np.abs, _SIZE, args)
    return library.call(np.abs, args, kwargs)


handles(abs, operator.abs)(scalars.with_short_cut(abs, _abs))
handles(np.abs)(scalars.with_short_cut(np.abs, _absolute))


@handles(np.sign)
def _sign(*args: Any, **kwargs: Any) -> Any:
    if _is_complex_operand(args := _with_arrays(args), kwargs):
        size = _absolute(*args)
        return operators.truediv(args[0], operators.add(size, size == 0))
    return library.call(np.sign, args, kwargs)


@handles(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    if not is_complex(z := values.as_operand(z)):
        return np.angle(z, deg)
    radians = entrywise.apply(np.angle, _ANGLE, (z,))
    return operators.mul(radians, 180 / np.pi) if deg else radians


@handles_each(np.real, np.imag)
def _part(fn: Any, val: Any) -> Any:
    owner = val if hasattr(type(val), fn.__name__) else values.as_array(val)
    return attributes.attribute(owner, fn.__name__)


@handles_each(np.conj, np.ndarray.conj, np.ndarray.conjugate, np.generic.conj)
@handles_each(np.generic.conjugate, complex.conjugate, float.conjugate)
def _conjugate(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = _with_arrays(args)
    if len(args) != 1 or kwargs or type(args[0]) not in NUMERIC or values.kind_of(args[0]) == "O":
        return library.call(fn, args, kwargs)
    tape, out = current(), fn(*args)
    source = tape.ref(args[0])
    if out is not args[0] and source is not None:
        tape.steps.append(Conjugate(tape.result(out), source))
    return out


@handles(np.copyto)
def _copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    indexing.copy_into(dst, src, where, casting)


@handles(np.put)
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if np.size(v):
        indexing.store(v, a.flat, np.arange(a.size).take(np.ravel(ind), mode=mode))


def _at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    tape = current()
    if type(a) is not np.ndarray or a.dtype.kind not in "fc":
        opaque.overwrite(ufunc.at, a, indices, b)
        return
    ufunc.at(a, indices, b := values.as_operand(b))
    if (source := tape.ref(b)) is not None and (place := indexing.writable(tape, a, [source])):
        sign = 1 if ufunc is np.add else -1
        tape.steps.append(Accumulate(place, source, sign, indexing.frozen(indices)[0]))


handles(np.add.at)(lambda a, indices, b: _at(np.add, a, indices, b))
handles(np.subtract.at)(lambda a, indices, b: _at(np.subtract, a, indices, b))


@handles_each(np.multiply.at, np.divide.at, np.maximum.at, np.minimum.at)
def _at_one_by_one(at: Any, a: Any, indices: Any, b: Any) -> None:
    if not holds(current(), (a, b)):
        at(a, indices, b)
        return
    places = np.arange(a.size).reshape(a.shape)[indices]
    operands, combine = np.broadcast_to(values.as_array(b), places.shape), calls.callee(at.__self__)
    for k in np.ndindex(places.shape):
        place = np.unravel_index(places[k], a.shape)
        indexing.store(combine(indexing.item(a, place), indexing.item(operands, k)), a, place)


@handles_each(type(np.r_).__getitem__)
def _join(join: Any, joiner: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`."""
    if not holds(current(), (key,)):
        return join(joiner, key)
    parts = key if type(key) is tuple else (key,)
    parts = tuple(opaque.call(join, np.r_, v) if type(v) is slice else v for v in parts)
    return rearranging.apply(join, (1,), (joiner, parts), {})
