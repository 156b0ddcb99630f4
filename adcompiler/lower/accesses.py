"""Lowers reads and writes of arrays, lists and tapes."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from adcompiler.analysis.activity import only_adds_axes
from adcompiler.analysis.aliases import is_memory
from adcompiler.frontend.trace import inline
from adcompiler.ir import indexing
from adcompiler.ir.attributes import Trips
from adcompiler.ir.nodes import Atom, Op, Var, same
from adcompiler.ir.types import INT, Array, ListOf
from adcompiler.lower.arrays import EACH_ALONE, Lazy, Place, Strided
from adcompiler.lower.state import Lowered, Lowering
from adcompiler.lower.subscripts import OUT_OF_BOUNDS
from adcompiler.runtime import overlap


def _selection(lo: Lowering, op: Op) -> tuple[Strided, tuple[Atom, ...], Any]:
    """The view that an index reaches into, the shape that it selects, and any index map."""
    base, given = op.args[0], indexing.index_of(op)

    def entry(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(
                *(
                    end if end is None else lo.number(end)
                    for end in (part.start, part.stop, part.step)
                )
            )
        if not is_memory(part):
            return part if part is None else lo.number(part)
        moves = op.name != "getitem" and lo.aliases.may_overlap(part, base)
        return lo.arrays.copied(lo.view(part)) if moves else lo.view(part)

    index = list(map(entry, given))
    view = lo.subscripts.view(lo.view(base), index)
    if not indexing.is_fancy(given):
        return view, view.shape, None
    return view, *lo.subscripts.picks(view, index, indexing.fancy_position(given))


def _slot(lo: Lowering, op: Op, columns: list[Var]) -> Atom:
    index = lo.number(op.args[-1])
    if isinstance(op.args[0].type, ListOf) and not op.derived:
        room = lo.b.minus(lo.b.emit("length", columns[:1], INT), index)
        lo.b.check(lo.b.map(operator.gt, room, 0), IndexError, OUT_OF_BOUNDS)
    return index


def _with_axes(array: Lazy, index: Any) -> Lazy:
    lengths = iter(array.shape)
    shape = tuple(1 if entry is None else next(lengths) for entry in index)
    kept = [k for k, entry in enumerate(index) if entry is not None]
    return replace(array, shape=shape, at=lambda place: array.at([place[k] for k in kept]))


def getitem(lo: Lowering, op: Op) -> Lowered:
    base = op.args[0]
    if not isinstance(base.type, Array):
        index = _slot(lo, op, columns := lo.values[base])
        return lo.unpacked((lo.b.getitem(column, [index]) for column in columns), base.type.element)
    if isinstance(array := lo.values[base], Lazy) and array.is_cheap and only_adds_axes(op):
        if not array.reads and is_memory(op.result) and not lo.aliases.is_written(base):
            return _with_axes(array, indexing.completed(indexing.index_of(op), len(array.shape)))
    view, shape, located = _selection(lo, op)
    if located is None:
        return view
    reads = [(var, None) for var in op.args if is_memory(var)]
    return Lazy(shape, view.dtype, lambda at: lo.arrays.entry(view, located(at)), reads)  # type: ignore[arg-type]


def store(lo: Lowering, op: Op) -> None:
    base, value = op.args[:2]
    if not isinstance(base.type, Array):
        index = _slot(lo, op, columns := lo.values[base])
        for column, part in zip(columns, lo.packed(value, base.type.element), strict=True):
            lo.b.store(column, [index], part, op.name)
            lo.b.block.ops[-1].initialises = op.initialises
        return
    view, shape, located = _selection(lo, op)
    source: Strided | Lazy = lo.expression(value, shape)
    for var, seen in source.reads:  # type: ignore[union-attr]
        in_step = seen is not None and located is None and seen.is_same_view(view)
        if lo.aliases.may_overlap(var, base) and not in_step:
            if var is value and seen and op.name == "setitem" and not located and not op.derived:
                _require_buffered(lo, view, seen)
            source = lo.arrays.copied(source)  # NumPy reads all of the value before it writes
            break

    def put(place: Place) -> None:
        entry = lo.arrays.entry(source, place)
        entry = entry if source.dtype == view.dtype else lo.numbers.converted(entry, view.dtype)
        lo.arrays.put(view, located(place) if located else place, entry, op.name, op.initialises)

    lo.arrays.fold(shape, put, trips=Trips() if located else EACH_ALONE)


def _require_buffered(lo: Lowering, target: Strided, value: Strided) -> None:
    if len(target.shape) == 1 and not same(target.strides[0], value.strides[0]):
        ways = target.offset, *target.strides, value.offset, *value.strides
        found = inline(lo.b, overlap.reads_a_write, [*ways, *target.shape], native=True)
        lo.b.check(lo.b.map(operator.not_, found), NotImplementedError, overlap.MESSAGE)


def sequence(lo: Lowering, op: Op) -> Lowered:
    kind, counted = op.result.type, op.name in ("alloc", "zeros")
    sizes = lo.all(op.args) if counted else []
    columns = [lo.b.emit(op.name, sizes, column) for column in lo.low_types(kind)]
    for column in columns:
        column.name = op.result.name
    for item in op.args if op.name == "list" else ():
        for column, part in zip(columns, lo.packed(item, kind.element), strict=True):
            lo.b.effect("append", [column, part])
    return columns


def append(lo: Lowering, op: Op) -> None:
    sequence, item = op.args
    for pair in zip(lo.values[sequence], lo.packed(item, sequence.type.element), strict=True):
        lo.b.effect("append", pair)


def list_length(lo: Lowering, op: Op) -> Lowered:
    lo.numbers.small.add(length := lo.b.emit("length", lo.values[op.args[0]][:1], INT))
    return length
