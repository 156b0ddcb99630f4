"""Lowers the operations that compute, make or view arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.attributes import DeterminantPart, Trips
from adcompiler.ir.nodes import Atom, Op, Var, type_of, variables
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import FLOAT, INT, Array, Pointer, Scalar
from adcompiler.lower import reductions, solves
from adcompiler.lower.arrays import Lazy, Place, Strided, is_tiny
from adcompiler.lower.numbers import COMPARISONS, Number
from adcompiler.lower.state import Lowered, Lowering

CHEAP = operator.add, operator.sub, operator.neg, *COMPARISONS
WIDE = {np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)}


def _combined(lo: Lowering, op: Op, compute: Callable[[list[Number]], Number]) -> Lazy:
    shapes = [lo.values[x].shape for x in op.args if is_memory(x)]
    shape = lo.arrays.broadcast_shape(shapes) if shapes else ()
    operands = [lo.expression(x, shape) for x in op.args]
    reads = [read for operand in operands for read in operand.reads]

    def at(place: Place) -> Number:
        lo.b.source, outer = op.source, lo.b.source
        value = compute([operand.at(place) for operand in operands])
        lo.b.source = outer
        return value

    kinds = [type_of(x).dtype for x in (*op.args, op.result)]
    is_plain = (op.name == "cast" or NATIVE.get(op.attr) in CHEAP) and set(kinds) <= WIDE
    is_plain &= op.name != "cast" or np.can_cast(*kinds)
    cost = (op.name == "map") + sum(x.cost for x in operands) if is_plain else math.inf
    return Lazy(shape, op.result.type.dtype, at, reads, cost)


def _entry_type(atom: Atom) -> Scalar:
    return Scalar(atom.type.dtype) if is_memory(atom) else type_of(atom)


def elementwise(lo: Lowering, op: Op) -> Lowered:
    kinds, result = list(map(_entry_type, op.args)), _entry_type(op.result)
    return _combined(lo, op, lambda entries: lo.numbers.apply(op.attr, entries, kinds, result))


def converted(lo: Lowering, op: Op) -> Lowered:
    have, want = type_of(op.args[0]).dtype, op.result.type.dtype
    return _combined(
        lo, op, lambda xs: xs[0] if have == want else lo.numbers.converted(xs[0], want)
    )


def _shape(lo: Lowering, lengths: Sequence[Atom]) -> tuple[Atom, ...]:
    shape = tuple(lo.all(lengths))
    for length in shape:
        lo.b.check(lo.b.map(operator.ge, length, 0), ValueError, "a length is negative")
    if len(shape) > 1 and not all(map(lo.numbers.is_small, shape)):
        size = lo.b.product(*(lo.b.cast(length, FLOAT) for length in shape))
        lo.b.check(lo.b.map(operator.lt, size, 2.0**56), MemoryError, "this array is too large")
    lo.numbers.allocates(variables(shape))
    return shape


def empty(lo: Lowering, op: Op) -> Lowered:
    return lo.arrays.new(_shape(lo, op.args), op.result.type.dtype)


def full(lo: Lowering, op: Op) -> Lowered:
    shape, dtype = _shape(lo, op.args[1:]), op.result.type.dtype
    if repr(op.args[0]) in ("0.0", "0") and lo.aliases.is_written(op.result):
        return lo.arrays.new(shape, dtype, zeroed=True)
    value = lo.number(op.args[0], dtype)
    return Lazy(shape, dtype, lambda place: value, cost=0)


def iota(lo: Lowering, op: Op) -> Lowered:
    return Lazy(tuple(lo.all(op.args)), INT.dtype, lambda place: place[0], cost=0)


def pack(lo: Lowering, op: Op) -> Lowered:
    kind = op.result.type
    parts = [part for x in op.args for part in lo.packed(x, Scalar(kind.dtype))]
    return lo.unpacked(iter(parts), kind, cells=True)


def undefined(lo: Lowering, op: Op) -> Lowered:
    """Real memory, so that a load may be hoisted above the check that guards it."""
    kind = op.result.type
    if isinstance(kind, Array):
        return lo.arrays.new([n or 0 for n in kind.shape], kind.dtype, zeroed=True)
    if isinstance(kind, Scalar):
        return lo.numbers.converted(0, kind.dtype)
    return [
        lo.b.emit("unset" if isinstance(t, Pointer) else "list", [], t) for t in lo.low_types(kind)
    ]


def dim(lo: Lowering, op: Op) -> Lowered:
    return lo.values[op.args[0]].shape[op.attr]


def viewed(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    pairs = zip(view.shape, op.result.type.shape, strict=True)
    return replace(view, shape=tuple(n if fixed is None else fixed for n, fixed in pairs))


def transpose(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    shape, strides = (tuple(part[k] for k in op.attr) for part in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def reshape(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    return lo.arrays.contiguous(view.pointer, view.offset, _shape(lo, op.args[1:]), view.dtype)


def broadcast(lo: Lowering, op: Op) -> Lowered:
    return lo.expression(op.args[0], _shape(lo, op.args[1:]))


def unbroadcast(lo: Lowering, op: Op) -> Lowered:
    d = lo.view(op.args[0])
    result = lo.arrays.new(lo.all(op.args[1:]), d.dtype, zeroed=True)
    wide: Any = lo.arrays.stretched(result, d.shape)
    add = lambda at: lo.arrays.put(wide, at, lo.arrays.entry(d, at), "accumulate")  # noqa: E731
    lo.arrays.fold(d.shape, add, trips=Trips())
    return result


def nonzero(lo: Lowering, op: Op) -> Lowered:
    mask, b = lo.view(op.args[0]), lo.b
    found = lo.arrays.new([b.plus(mask.shape[0], 1)], INT.dtype)

    def visit(place: Place, count: Atom) -> list[Atom]:
        lo.arrays.put(found, [count], place[0], "setitem")
        return [b.plus(count, b.cast(lo.arrays.entry(mask, place), INT))]

    (count,) = lo.arrays.fold(mask.shape, visit, [0], Trips())
    lo.numbers.small.update(variables([count]))
    return replace(found, shape=(count,))


def reduced(lo: Lowering, op: Op) -> Lowered:
    (fn, axes), (source,) = op.attr, op.args
    array = lo.expression(source) if fn is np.sum else lo.view(source)
    return _computed(lo, op, reductions.reduced(lo.arrays, fn, array, axes, op.result.type.dtype))


def _computed(lo: Lowering, op: Op, array: Strided | Lazy) -> Lowered:
    return lo.arrays.copied(array) if isinstance(array, Lazy) and array.shape else array


def product(lo: Lowering, op: Op) -> Lowered:
    def operand(var: Var) -> Strided | Lazy:
        if isinstance(op.result.type, Scalar):
            return lo.expression(var)
        # The adjoint of a product reads its operands from memory.
        view = lo.view(var)
        changes = not is_tiny((*op.args[0].type.shape, *op.args[1].type.shape[1:]))
        return lo.arrays.copied(view) if changes and lo.aliases.overwritten(var, op) else view

    left, right = map(operand, op.args)
    return _computed(
        lo, op, reductions.matmul(lo.arrays, left, right, op.result.type.dtype, bool(op.attr))
    )


def from_factors(lo: Lowering, op: Op) -> Lowered:
    source, matrix = op.args[0], lo.view(op.args[0])
    if lo.aliases.overwritten(source, op):  # a second derivative reads its tangent later on
        matrix = lo.arrays.copied(matrix)
    key = source, lo.b.block
    if key not in lo.factors or lo.aliases.is_written(source):
        error = ValueError if op.name == "solve" else NotImplementedError  # as NumPy goes on
        lo.factors[key] = solves.factored(lo.arrays, matrix, error)
    if op.attr is not DeterminantPart.VALUE:
        solves.require_regular(lo.arrays, lo.factors[key])
    if op.name == "determinant":
        return solves.determinant(lo.arrays, matrix, lo.factors[key], op.attr, lo.twice)
    result = solves.solved(lo.arrays, matrix, lo.factors[key], lo.view(op.args[1]))
    return lo.arrays.copied(result) if lo.aliases.is_written(op.result) else result
