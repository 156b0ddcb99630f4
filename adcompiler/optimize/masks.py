"""Turns `a[mask] = f(b[mask])` and `np.sum(f(b[mask]))` into selections on whole arrays.

Those fuse and vectorise, where a list of the mask's places does neither.
"""

from __future__ import annotations

import operator

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, written_in
from adcompiler.ir.builder import Builder
from adcompiler.ir.indexing import index_of, is_array
from adcompiler.ir.nodes import Atom, Block, Op, Var, same, type_of, walk
from adcompiler.ir.scalars import NATIVE, ONE_AT_A_TIME
from adcompiler.ir.types import Array, shape_of
from adcompiler.optimize.dead import drop_dead
from adcompiler.runtime.failures import Speculation


class _Unsuitable(Exception):
    pass


def select_by_masks(function: Block) -> Block:
    """It assumes that each array has the shape of its mask."""
    if not any(op.name == "nonzero" for op in walk(function)):
        return function
    aliases = Aliases(function)
    for block in [function, *(inner for op in walk(function) for inner in op.blocks)]:
        ops, block.ops, quiet = block.ops, [], set[Op]()  # those since the last write
        for op in ops:
            try:
                block.ops += _Rewrite(aliases, quiet, op).ops()
            except _Unsuitable:
                block.ops.append(op)
            quiet.clear() if written_in(Block(ops=[op])) else quiet.add(op)
    return drop_dead(function)


class _Rewrite:
    def __init__(self, aliases: Aliases, quiet: set[Op], op: Op) -> None:
        self.definitions, self.quiet, self.op = aliases.definitions, quiet, op
        self.b, self.mask = Builder(), Var(None)
        self.b.source = op.source
        self.replaced: list[Op] = []
        self.wholes: dict[Var, Atom] = {}

    def ops(self) -> list[Op]:
        b, op = self.b, self.op
        if op.name == "setitem" and isinstance(op.args[0].type, Array):
            base, value = op.args[:2]
            self._selected(op)
            if type_of(value).dtype.kind == "c":
                raise _Unsuitable
            chosen = b.map(np.where, self.mask, self._whole(value), base)
            if base.type.dtype.kind != "f" and chosen.type.dtype != base.type.dtype:
                raise _Unsuitable
            b.store(base, [], chosen)
        elif op.name == "reduce" and op.attr.fn is np.sum and op.result.type.dtype.kind == "f":
            terms = self._whole(op.args[0])
            total = b.reduce(np.sum, b.map(np.where, self.mask, terms, 0.0), range(self._rank))
            if total.type != op.result.type:
                raise _Unsuitable
            b.block.ops[-1].results = op.results
        else:
            raise _Unsuitable
        for old in self.replaced:
            old.derived = True  # so that it may be dropped
        return b.block.ops

    @property
    def _rank(self) -> int:
        return len(self.mask.type.shape)

    def _made(self, atom: Atom, name: str, attr: object = None) -> Op:
        op = self.definitions.get(atom) if isinstance(atom, Var) else None
        if op not in self.quiet or op is None or op.name != name or attr not in (None, op.attr):
            raise _Unsuitable
        self.replaced.append(op)
        return op

    def _whole(self, atom: Atom) -> Atom:
        """An array of the mask's shape, from which the mask picks `atom`."""
        if not is_memory(atom):
            return atom
        if atom not in self.wholes:
            if getattr(self.definitions.get(atom), "name", "") == "getitem":
                self.wholes[atom] = self._selected(self._made(atom, "getitem"))
            else:
                op = self._made(atom, "map")
                is_cheap = op.attr in NATIVE and NATIVE[op.attr] not in ONE_AT_A_TIME
                if not is_cheap or atom.type.dtype.kind not in "fb":  # integers may overflow
                    raise _Unsuitable
                self.wholes[atom] = self.b.map(op.attr, *map(self._whole, op.args))
        return self.wholes[atom]

    def _selected(self, access: Op) -> Var:
        """The array that an access indexes by the mask, and by nothing else."""
        base, index, b = access.args[0], index_of(access), self.b
        if not index or len(index) != len(shape_of(base.type)) or not all(map(is_array, index)):
            raise _Unsuitable
        mask = self._mask_of(index)
        if self.mask.type is None:
            self.mask = mask
        if not self._is_equal(mask, self.mask):
            raise _Unsuitable
        for pair in zip(b.dims(base), b.dims(self.mask), strict=True):
            b.check(b.map(operator.eq, *pair), Speculation, "a mask has another shape")
        return base

    def _mask_of(self, index: list[Var]) -> Var:
        """Its flat places are taken apart by one remainder and quotient for each later axis."""
        flat, lengths = index[0], list[Atom]()
        for later in index[1:]:
            args = self._made(flat, "map", operator.floordiv).args
            if not all(map(same, self._made(later, "map", operator.mod).args, args)):
                raise _Unsuitable
            flat, lengths = args[0], [*lengths, args[1]]
        (mask,) = self._made(flat, "nonzero").args
        if lengths:
            mask = self._made(mask, "reshape").args[0]
            if len(mask.type.shape) != len(index) or any(map(is_memory, lengths)):
                raise _Unsuitable
        for pair in zip(lengths, self.b.dims(mask)[1:], strict=True):
            self.b.check(self.b.map(operator.eq, *pair), Speculation, "a mask has another shape")
        return mask

    def _is_equal(self, a: Atom, b: Atom) -> bool:
        if same(a, b):
            return True
        first, second = self._made(a, "map"), self._made(b, "map")
        return first.attr is second.attr and all(map(self._is_equal, first.args, second.args))
