"""Lowers each operation of a function. An expression with one reader is computed in its loop."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.frontend.machine import handles
from adcompiler.ir import indexing
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    WRITES,
    Atom,
    Block,
    NotTyped,
    Op,
    Trips,
    Var,
    carried,
    like,
    type_of,
    variables,
    walk,
)
from adcompiler.ir.types import FLOAT, INT, Array, ListOf, Pointer, Scalar, Type
from adcompiler.lower import reductions, solves
from adcompiler.lower.arrays import EACH_ALONE, Arrays, Lazy, Place, Strided, is_tiny, storage
from adcompiler.lower.numbers import Number, native_type
from adcompiler.lower.subscripts import OUT_OF_BOUNDS, Subscripts

Lowered = Any  # a number, a Strided or Lazy array, or a list's columns
OPERATIONS: dict[str, Callable[[Lowering, Op], Lowered]] = {}
FUSING = "map", "cast", "reduce", "setitem", "accumulate", "matmul"


def lower(function: Block, cautious: bool) -> Block:
    """The same function on scalars and pointers. Its array parameters and results stay arrays.

    Unless `cautious`, it assumes that indices are not negative, slices fit, and only axes
    known to have length one are broadcast; it raises `Speculation` where they are not so.
    """
    lowering = Lowering(function, cautious)
    with lowering.b.inside() as result:
        result.params = [lowering.enter(param) for param in function.params]
        lowering.run(function)
        result.yields = [lowering.leave(atom) for atom in function.yields]
    return result


class Lowering:
    def __init__(self, function: Block, cautious: bool) -> None:
        self.b, self.aliases = Builder(native=True), Aliases(function)
        self.arrays = Arrays(self.b, cautious)
        self.numbers, self.subscripts = self.arrays.numbers, Subscripts(self.arrays)
        self.values: dict[Var, Lowered] = {}
        self.factors: dict[tuple[Var, Block], Strided] = {}
        self.pending: list[Var] = []  # lazy arrays whose reader has not come yet
        self.uses = Counter(
            var for op in walk(function) if op.name != "dim" for var in variables(op.args)
        )
        for block in (function, *(inner for op in walk(function) for inner in op.blocks)):
            self.uses.update(variables(block.yields))

    def enter(self, param: Var) -> Var:
        if isinstance(param.type, Scalar):
            if param.type.dtype.kind == "c":
                raise NotTyped(f"the complex argument `{param.name}`")
            self.values[param] = like(param, "", native_type(param.type.dtype))
            return self.values[param]
        whole = given = like(param, "")
        if param.type.layout != "contiguous":
            whole = self.b.copy(given)
            whole.name = param.name
        pointer = self.b.emit("data", [whole], Pointer(storage(param.type.dtype)))
        pointer.name = param.name and f"{param.name}_data"
        self.numbers.small.update(variables(dims := self.b.dims(whole)))
        self.values[param] = self.arrays.contiguous(pointer, 0, dims, param.type.dtype)
        return given

    def leave(self, atom: Atom) -> Atom:
        if not is_memory(atom):
            if isinstance(value := self.number(atom), tuple):
                raise NotTyped("a result that is a complex number")
            return value
        view = self.view(atom)
        if (
            self.aliases.sites(atom) != {atom}
            or isinstance(view.offset, Var)
            or atom.type.layout != "contiguous"
        ):
            view = self.arrays.copied(view)
        return self.b.emit(
            "export", [view.pointer, *view.shape], Array(view.dtype, atom.type.shape)
        )

    def number(self, atom: Atom, dtype: Any = None) -> Number:
        if isinstance(atom, Var) and (dtype is None or dtype == atom.type.dtype):
            return self.values[atom]
        value = self.values[atom] if isinstance(atom, Var) else atom
        return self.numbers.converted(value, type_of(atom).dtype if dtype is None else dtype)

    def all(self, atoms: Sequence[Atom]) -> list[Number]:
        return [self.number(atom) for atom in atoms]

    def view(self, var: Var) -> Strided:
        if isinstance(self.values[var], Lazy):
            self.values[var] = self._named(self.arrays.copied(self.values[var]), var)
        return self.values[var]

    def _named(self, value: Lowered, var: Var) -> Lowered:
        holder = value.pointer if isinstance(value, Strided) else value
        if isinstance(holder, Var) and holder.name is None and holder in self.b.definitions:
            holder.name = var.name
        return value

    def expression(self, atom: Atom, shape: Sequence[Atom] | None = None) -> Lazy:
        """An operand, broadcast to `shape`, for its one reader to compute."""
        if not is_memory(atom):
            value = self.number(atom)
            return Lazy(tuple(shape or ()), type_of(atom).dtype, lambda place: value)
        array = self.values[atom]
        self.pending = [var for var in self.pending if var is not atom]
        wide = array if shape is None else self.arrays.stretched(array, shape)
        if isinstance(wide, Lazy):
            return wide
        reads = [(atom, wide)] if isinstance(array, Strided) else []
        return Lazy(wide.shape, wide.dtype, lambda place: self.arrays.entry(wide, place), reads)

    def run(self, block: Block) -> None:
        fusable = {var for op in block.ops if op.name in FUSING for var in variables(op.args)}
        for op in block.ops:
            self.b.source = op.source
            self._settle(op)
            try:
                value = OPERATIONS[op.name](self, op)
            except NotTyped as refusal:
                raise NotTyped(refusal.obstacle.what, refusal.obstacle.where or op.where) from None
            if op.results and not op.blocks:
                self._define(op.result, value, op.result in fusable)

    def _define(self, var: Var, value: Lowered, fusable: bool) -> None:
        if isinstance(var.type, Scalar) and isinstance(value, Strided | Lazy):
            value = self.arrays.entry(value, ())
        self.values[var] = self._named(value, var)
        if isinstance(value, Lazy):
            if fusable and self.uses[var] == 1 and not self.aliases.is_written(var):
                self.pending.append(var)
            else:
                self.view(var)

    def _settle(self, op: Op) -> None:
        """Compute the waiting expressions whose operands `op` may overwrite."""
        if not self.pending or not (op.blocks or op.name in WRITES):
            return
        written = self.aliases.all_sites(
            o.args[0] for o in walk(Block(ops=[op])) if o.name in WRITES
        )
        for var in self.pending:
            array = self.values[var]
            if isinstance(array, Lazy) and not any(var is arg for arg in op.args):
                if not written.isdisjoint(self.aliases.all_sites(read for read, _ in array.reads)):
                    self.view(var)

    def low_types(self, kind: Type, cells: bool = False) -> list[Type]:
        """How a value is passed to a block, or kept in a list."""
        if isinstance(kind, Scalar):
            return [native_type(kind.dtype)] * (1 + (kind.dtype.kind == "c"))
        if isinstance(kind, ListOf | Pointer):
            return [type(kind)(part) for part in self.low_types(kind.element)]
        if cells:
            return self.low_types(Scalar(kind.dtype)) * math.prod(kind.shape)  # type: ignore[arg-type]
        strides = 0 if kind.layout == "contiguous" else len(kind.shape)
        return [Pointer(storage(kind.dtype)), *[INT] * (1 + kind.shape.count(None) + strides)]

    def packed(self, atom: Atom, kind: Type, cells: bool = False) -> list[Atom]:
        if isinstance(kind, Scalar):
            return list(
                value if isinstance(value := self.number(atom, kind.dtype), tuple) else [value]
            )
        if not isinstance(kind, Array):
            return list(self.values[atom])
        view = self.view(atom)
        if cells:
            entries = [self.arrays.entry(view, at) for at in np.ndindex(*kind.shape)]  # type: ignore[arg-type]
            return [part for e in entries for part in (e if isinstance(e, tuple) else [e])]
        lengths = [n for n, fixed in zip(view.shape, kind.shape, strict=True) if fixed is None]
        return [view.pointer, view.offset, *lengths, *view.strides * (kind.layout != "contiguous")]

    def unpacked(self, atoms: Iterator[Atom], kind: Type, cells: bool = False) -> Lowered:
        if isinstance(kind, Scalar):
            return (next(atoms), next(atoms)) if kind.dtype.kind == "c" else next(atoms)
        if not isinstance(kind, Array):
            return [next(atoms) for _ in self.low_types(kind)]
        if cells:
            view = self.arrays.new(kind.shape, kind.dtype)
            for at in np.ndindex(*view.shape):
                self.arrays.put(view, at, self.unpacked(atoms, Scalar(kind.dtype)), "setitem", True)
            return view
        pointer, offset = next(atoms), next(atoms)
        shape = tuple(next(atoms) if n is None else n for n in kind.shape)
        self.numbers.small.update(variables(shape))
        if kind.layout == "contiguous":
            return self.arrays.contiguous(pointer, offset, shape, kind.dtype)
        return Strided(pointer, offset, shape, tuple(next(atoms) for _ in shape), kind.dtype)

    def as_cells(self, var: Var, at: Op) -> bool:
        """A tiny array that nothing changes is passed as its entries."""
        tiny = isinstance(var.type, Array) and is_tiny(var.type.shape)
        return tiny and not self.aliases.overwritten(var, at if at.name != "if" else var)

    def variables_for(self, olds: Sequence[Var], cells: Sequence[bool]) -> list[Var]:
        pairs = zip(olds, cells, strict=True)
        return [like(var, "", kind) for var, c in pairs for kind in self.low_types(var.type, c)]

    def bind(self, olds: Sequence[Var], cells: Sequence[bool], atoms: Sequence[Atom]) -> None:
        rest = iter(atoms)
        for var, c in zip(olds, cells, strict=True):
            self.values[var] = self.unpacked(rest, var.type, c)

    def passed(self, atoms: Sequence[Atom], to: Sequence[Var], cells: Sequence[bool]) -> list[Atom]:
        rows = zip(atoms, to, cells, strict=True)
        return [part for atom, var, c in rows for part in self.packed(atom, var.type, c)]

    def nested(self, block: Block) -> None:
        outer, self.pending = self.pending, []
        self.run(block)
        self.pending = outer


@handles(OPERATIONS, "if")
def _branch(lo: Lowering, op: Op) -> None:
    cells, arms = [lo.as_cells(result, op) for result in op.results], []
    for block in op.blocks:
        with lo.b.inside() as arm:
            lo.nested(block)
            arm.yields = lo.passed(block.yields, op.results, cells)
        arms.append(arm)
    results = lo.variables_for(op.results, cells)
    lo.b.structure("if", lo.all(op.args), results, arms)
    lo.bind(op.results, cells, results)


@handles(OPERATIONS, "for", "while")
def _loop(lo: Lowering, op: Op) -> None:
    (body,), skip, olds = op.blocks, op.name == "while", carried(op)
    params, cells = [v.param for v in olds], [lo.as_cells(v.param, op) for v in olds]
    head = lo.all(op.args[: 2 - skip])
    inits = lo.passed([v.init for v in olds], params, cells)
    index = lo.values[body.params[0]] = Var(INT, body.params[0].name)
    lo.numbers.small.update([index] * bool(skip or lo.numbers.is_small(head[0])))
    floor = 0 if skip else lo.subscripts.floor(head[op.attr.step < 0])
    lo.subscripts.floors[index] = floor if floor is None or skip else floor + (op.attr.step < 0)
    with lo.b.inside() as block:
        block.params = [index, *lo.variables_for(params, cells)]
        lo.bind(params, cells, block.params[1:])
        lo.nested(body)
        block.yields = lo.all(body.yields[:skip]) + lo.passed([v.next for v in olds], params, cells)
    counts = [lo.values.setdefault(var, like(var, "")) for var in op.results[:skip]]
    results = lo.variables_for([v.result for v in olds], cells)
    lo.b.structure(op.name, [*head, *inits], [*counts, *results], [block], op.attr)
    lo.bind([v.result for v in olds], cells, results)


@handles(OPERATIONS, "rule")
def _rule(lo: Lowering, op: Op) -> None:
    """The arrays here are fresh copies, so each is all of its memory."""
    args = [lo.view(x).pointer if is_memory(x) else lo.number(x) for x in op.args]
    results = [lo.values.setdefault(var, like(var, "", FLOAT)) for var in op.results]
    owners = iter(filter(is_memory, (*op.args[op.attr :], *op.args[: op.attr])))
    blocks = []
    for rule in op.blocks:
        with lo.b.inside() as block:
            for param in rule.params:
                view = lo.view(next(owners)) if is_memory(param) else None
                block.params.append(like(param, "", view.pointer.type if view else FLOAT))
                lo.values[param] = (
                    replace(view, pointer=block.params[-1]) if view else block.params[-1]
                )
            lo.nested(rule)
            block.yields = lo.all(rule.yields)
        blocks.append(block)
    lo.b.structure("rule", args, results, blocks, op.attr)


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

    return Lazy(shape, op.result.type.dtype, at, reads)


def _entry_type(atom: Atom) -> Scalar:
    return Scalar(atom.type.dtype) if is_memory(atom) else type_of(atom)


@handles(OPERATIONS, "map")
def _map(lo: Lowering, op: Op) -> Lowered:
    kinds, result = list(map(_entry_type, op.args)), _entry_type(op.result)
    return _combined(lo, op, lambda entries: lo.numbers.apply(op.attr, entries, kinds, result))


@handles(OPERATIONS, "cast")
def _cast(lo: Lowering, op: Op) -> Lowered:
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
    lo.numbers.small.update(variables(shape))
    return shape


@handles(OPERATIONS, "empty")
def _empty(lo: Lowering, op: Op) -> Lowered:
    return lo.arrays.new(_shape(lo, op.args), op.result.type.dtype)


@handles(OPERATIONS, "full")
def _full(lo: Lowering, op: Op) -> Lowered:
    shape, dtype = _shape(lo, op.args[1:]), op.result.type.dtype
    if repr(op.args[0]) in ("0.0", "0") and lo.aliases.is_written(op.result):
        return lo.arrays.new(shape, dtype, zeroed=True)
    value = lo.number(op.args[0], dtype)
    return Lazy(shape, dtype, lambda place: value)


@handles(OPERATIONS, "iota")
def _iota(lo: Lowering, op: Op) -> Lowered:
    return Lazy(tuple(lo.all(op.args)), INT.dtype, lambda place: place[0])


@handles(OPERATIONS, "pack")
def _pack(lo: Lowering, op: Op) -> Lowered:
    kind = op.result.type
    parts = [part for x in op.args for part in lo.packed(x, Scalar(kind.dtype))]
    return lo.unpacked(iter(parts), kind, cells=True)


@handles(OPERATIONS, "undefined", "unset")
def _undefined(lo: Lowering, op: Op) -> Lowered:
    """Real memory, so that a load may be hoisted above the check that guards it."""
    kind = op.result.type
    if isinstance(kind, Array):
        return lo.arrays.new([n or 0 for n in kind.shape], kind.dtype, zeroed=True)
    if isinstance(kind, Scalar):
        return lo.numbers.converted(0, kind.dtype)
    return [
        lo.b.emit("unset" if isinstance(t, Pointer) else "list", [], t) for t in lo.low_types(kind)
    ]


@handles(OPERATIONS, "dim")
def _dim(lo: Lowering, op: Op) -> Lowered:
    return lo.values[op.args[0]].shape[op.attr]


@handles(OPERATIONS, "view")
def _view(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    pairs = zip(view.shape, op.result.type.shape, strict=True)
    return replace(view, shape=tuple(n if fixed is None else fixed for n, fixed in pairs))


@handles(OPERATIONS, "transpose")
def _transpose(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    shape, strides = (tuple(part[k] for k in op.attr) for part in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


@handles(OPERATIONS, "reshape")
def _reshape(lo: Lowering, op: Op) -> Lowered:
    view = lo.view(op.args[0])
    return lo.arrays.contiguous(view.pointer, view.offset, _shape(lo, op.args[1:]), view.dtype)


@handles(OPERATIONS, "broadcast")
def _broadcast(lo: Lowering, op: Op) -> Lowered:
    return lo.expression(op.args[0], _shape(lo, op.args[1:]))


@handles(OPERATIONS, "unbroadcast")
def _unbroadcast(lo: Lowering, op: Op) -> Lowered:
    d = lo.view(op.args[0])
    result = lo.arrays.new(lo.all(op.args[1:]), d.dtype, zeroed=True)
    wide: Any = lo.arrays.stretched(result, d.shape)
    add = lambda at: lo.arrays.put(wide, at, lo.arrays.entry(d, at), "accumulate")  # noqa: E731
    lo.arrays.fold(d.shape, add, trips=Trips())
    return result


@handles(OPERATIONS, "nonzero")
def _nonzero(lo: Lowering, op: Op) -> Lowered:
    mask, b = lo.view(op.args[0]), lo.b
    found = lo.arrays.new([b.plus(mask.shape[0], 1)], INT.dtype)

    def visit(place: Place, count: Atom) -> list[Atom]:
        lo.arrays.put(found, [count], place[0], "setitem")
        return [b.plus(count, b.cast(lo.arrays.entry(mask, place), INT))]

    (count,) = lo.arrays.fold(mask.shape, visit, [0], Trips())
    lo.numbers.small.update(variables([count]))
    return replace(found, shape=(count,))


@handles(OPERATIONS, "reduce")
def _reduce(lo: Lowering, op: Op) -> Lowered:
    (fn, axes), (source,) = op.attr, op.args
    array = lo.expression(source) if fn is np.sum else lo.view(source)
    return _computed(lo, op, reductions.reduced(lo.arrays, fn, array, axes, op.result.type.dtype))


def _computed(lo: Lowering, op: Op, array: Strided | Lazy) -> Lowered:
    return lo.arrays.copied(array) if isinstance(array, Lazy) and array.shape else array


@handles(OPERATIONS, "matmul")
def _matmul(lo: Lowering, op: Op) -> Lowered:
    def operand(var: Var) -> Strided | Lazy:
        if isinstance(op.result.type, Scalar):
            return lo.expression(var)
        # The adjoint of a product reads its operands from memory.
        view = lo.view(var)
        changes = not is_tiny((*op.args[0].type.shape, *op.args[1].type.shape[1:]))
        return lo.arrays.copied(view) if changes and lo.aliases.overwritten(var, op) else view

    left, right = map(operand, op.args)
    return _computed(lo, op, reductions.matmul(lo.arrays, left, right, op.result.type.dtype))


def _selection(lo: Lowering, op: Op) -> tuple[Strided, tuple[Atom, ...], Any]:
    """The view that an index reaches into, the shape that it selects, and for index arrays a map."""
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


@handles(OPERATIONS, "getitem")
def _getitem(lo: Lowering, op: Op) -> Lowered:
    base = op.args[0]
    if not isinstance(base.type, Array):
        index = _slot(lo, op, columns := lo.values[base])
        return lo.unpacked((lo.b.getitem(column, [index]) for column in columns), base.type.element)
    view, shape, located = _selection(lo, op)
    if located is None:
        return view
    reads = [(var, None) for var in op.args if is_memory(var)]
    return Lazy(shape, view.dtype, lambda at: lo.arrays.entry(view, located(at)), reads)  # type: ignore[arg-type]


@handles(OPERATIONS, "setitem", "accumulate")
def _store(lo: Lowering, op: Op) -> None:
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
            source = lo.arrays.copied(source)  # NumPy reads all of the value before it writes
            break

    def put(place: Place) -> None:
        entry = lo.arrays.entry(source, place)
        entry = entry if source.dtype == view.dtype else lo.numbers.converted(entry, view.dtype)
        lo.arrays.put(view, located(place) if located else place, entry, op.name)

    lo.arrays.fold(shape, put, trips=Trips() if located else EACH_ALONE)


@handles(OPERATIONS, "list", "tape", "alloc", "zeros")
def _sequence(lo: Lowering, op: Op) -> Lowered:
    kind, counted = op.result.type, op.name in ("alloc", "zeros")
    sizes = lo.all(op.args) if counted else []
    columns = [lo.b.emit(op.name, sizes, column) for column in lo.low_types(kind)]
    for column in columns:
        column.name = op.result.name
    for item in op.args if op.name == "list" else ():
        for column, part in zip(columns, lo.packed(item, kind.element), strict=True):
            lo.b.effect("append", [column, part])
    return columns


@handles(OPERATIONS, "append")
def _append(lo: Lowering, op: Op) -> None:
    sequence, item = op.args
    for pair in zip(lo.values[sequence], lo.packed(item, sequence.type.element), strict=True):
        lo.b.effect("append", pair)


@handles(OPERATIONS, "length")
def _length(lo: Lowering, op: Op) -> Lowered:
    lo.numbers.small.add(length := lo.b.emit("length", lo.values[op.args[0]][:1], INT))
    return length


@handles(OPERATIONS, "check")
def _check(lo: Lowering, op: Op) -> None:
    lo.b.check(lo.number(op.args[0]), op.attr.error, op.attr.message)


@handles(OPERATIONS, "unvaried")
def _unvaried(lo: Lowering, op: Op) -> None:
    lo.b.effect("unvaried", [lo.view(x).pointer if is_memory(x) else lo.number(x) for x in op.args])


@handles(OPERATIONS, "solve", "determinant")
def _from_factors(lo: Lowering, op: Op) -> Lowered:
    source, matrix = op.args[0], lo.view(op.args[0])
    key = source, lo.b.block
    if key not in lo.factors or lo.aliases.is_written(source):
        lo.factors[key] = solves.factored(lo.arrays, matrix)
    if op.name == "determinant":
        return solves.determinant(lo.arrays, matrix, lo.factors[key], op.attr)
    result = solves.solved(lo.arrays, matrix, lo.factors[key], lo.view(op.args[1]))
    return lo.arrays.copied(result) if lo.aliases.is_written(op.result) else result
