"""What is known of each value during lowering. An expression with one reader waits for it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.analysis.activity import only_adds_axes
from adcompiler.analysis.aliases import Aliases, is_memory, written_by, written_in
from adcompiler.ir.builder import Builder
from adcompiler.ir.indexing import is_fancy
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, like, same, type_of, variables, walk
from adcompiler.ir.operations import handler
from adcompiler.ir.types import INT, OBJECT, Array, ListOf, Pointer, Scalar, Type
from adcompiler.lower.arrays import Arrays, Lazy, Strided, is_tiny, storage
from adcompiler.lower.numbers import Number, native_type
from adcompiler.lower.subscripts import Subscripts

Lowered = Any  # a number, a Strided or Lazy array, or a list's columns
Handlers = dict[str, Callable[["Lowering", Op], Lowered]]
FUSING = "map", "cast", "reduce", "setitem", "accumulate", "matmul"


def _reads_entries(op: Op) -> bool:
    if op.name == "reduce":
        return op.attr.fn is np.sum
    if op.name in ("setitem", "accumulate"):
        return isinstance(op.args[0].type, Array) and not is_fancy(op.args[2:])
    return op.name in ("map", "cast", "dim") or (op.name == "getitem" and only_adds_axes(op))


class Lowering:
    def __init__(self, function: Block, cautious: bool, handlers: Handlers, b: Builder) -> None:
        self.handlers = handlers
        self.twice = False  # whether the code is for a second derivative
        self.b, self.aliases = b, Aliases(function)
        self.arrays = Arrays(self.b, cautious)
        self.numbers, self.subscripts = self.arrays.numbers, Subscripts(self.arrays)
        self.values: dict[Var, Lowered] = {}
        self.factors: dict[tuple[Var, Block], Strided] = {}
        self.pending: list[Var] = []  # lazy arrays whose reader has not come yet
        self._homes: dict[Var, Block] = {}  # of the cheap arrays that each reader computes
        self._in_memory: set[Var] = set()  # those that some reader needs whole
        self.uses = Counter(
            var for op in walk(function) if op.name != "dim" for var in variables(op.args)
        )
        for block in (function, *(inner for op in walk(function) for inner in op.blocks)):
            self.uses.update(variables(block.yields))
            self._in_memory.update(variables(block.yields))
            whole = (op for op in block.ops if not _reads_entries(op))
            self._in_memory.update(var for op in whole for var in variables(op.args))

    def enter(self, param: Var) -> Var:
        if isinstance(param.type, Scalar):
            if param.type.dtype.kind == "c":
                raise NotTyped(f"the complex argument `{param.name}`")
            if param.type == OBJECT:  # inside, it is a handle
                self.values[param] = self._named(self.b.cast(given := like(param, ""), INT), param)
                return given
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
            return self.b.emit("export", [value], OBJECT) if type_of(atom) == OBJECT else value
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
        if isinstance(value := self.values[var], Lazy):
            value = self._named(self.arrays.copied(value), var)
            if self._homes.get(var, self.b.block) is self.b.block:
                self.values[var] = value
        return value

    def _named(self, value: Lowered, var: Var) -> Lowered:
        holder = value.pointer if isinstance(value, Strided) else value
        if isinstance(holder, Var) and holder.name is None and holder in self.b.definitions:
            holder.name = var.name
        return value

    def expression(self, atom: Atom, shape: Sequence[Atom] | None = None) -> Lazy:
        """An operand, broadcast to `shape`, for its one reader to compute."""
        if not is_memory(atom):
            value = self.number(atom)
            return Lazy(tuple(shape or ()), type_of(atom).dtype, lambda place: value, cost=0)
        array = self.values[atom]
        self.pending = [var for var in self.pending if var is not atom]
        wide = array if shape is None else self.arrays.stretched(array, shape)
        if isinstance(wide, Lazy):
            return wide
        reads = [(atom, wide)] if isinstance(array, Strided) else []
        # Reading it again beats reading a copy only if it is repeated along some axis.
        is_repeated = any(same(stride, 0) for stride in wide.strides)
        cost = 1 if is_repeated and reads and not self.aliases.is_written(atom) else math.inf
        return Lazy(wide.shape, wide.dtype, lambda at: self.arrays.entry(wide, at), reads, cost)

    def run(self, block: Block) -> None:
        fusable = {var for op in block.ops if op.name in FUSING for var in variables(op.args)}
        for op in block.ops:
            self.b.source = op.source
            self._settle(op)
            try:
                value = handler(self.handlers, op.name, "native form")(self, op)
            except NotTyped as refusal:
                raise NotTyped(refusal.obstacle.what, refusal.obstacle.where or op.where) from None
            if op.results and not op.blocks and op.name not in ("primitive", "invoke"):
                self.define(op.result, value, op.result in fusable)

    def define(self, var: Var, value: Lowered, fusable: bool = False) -> None:
        if isinstance(var.type, Scalar) and isinstance(value, Strided | Lazy):
            value = self.arrays.entry(value, ())
        self.values[var] = self._named(value, var)
        if isinstance(value, Lazy):
            is_large = not is_tiny(value.shape) and not self.aliases.is_written(var)
            if value.is_cheap and is_large and var not in self._in_memory:
                self._homes[var] = self.b.block
            elif fusable and self.uses[var] == 1 and not self.aliases.is_written(var):
                self.pending.append(var)
            else:
                self.view(var)

    def _settle(self, op: Op) -> None:
        """Compute the waiting expressions whose operands `op` may overwrite."""
        if not self.pending or not (op.blocks or written_by(op)):
            return
        written = self.aliases.all_sites(written_in(Block(ops=[op])))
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
