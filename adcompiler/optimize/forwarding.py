"""Replaces a load by the value that was last stored or loaded there.

A small array whose indices are all constants thereby turns into scalars: its loads go, and then
nothing reads its stores.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, written_in
from adcompiler.ir.nodes import Atom, Block, Op, Var
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.ir.types import Pointer, Scalar
from adcompiler.optimize.dead import drop_dead
from adcompiler.optimize.simplify import Rewriter

MOST_ZEROS = 32

Cells = dict[Atom, Atom]  # what is known to be at each index


def forward_stores(function: Block) -> Block:
    return drop_dead(_Forwarder(function).function(function))


class _Forwarder(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(native=True)
        self.aliases = Aliases(function)
        self.known: dict[Var, Cells] = {}  # by the pointer's old variable
        self.pointers: dict[Var, list[Var]] = {}  # those of each site

    def _cells(self, pointer: Var) -> Cells:
        if pointer not in self.known:
            for site in self.aliases.sites(pointer):
                self.pointers.setdefault(site, []).append(pointer)
        return self.known.setdefault(pointer, {})

    def _forget(self, target: Var) -> None:
        for site in self.aliases.sites(target):
            for pointer in self.pointers.get(site, ()):
                if pointer in self.known:
                    self.known[pointer] = {}

    def nested(self, block: Block) -> Block:
        outer = self.known
        self.known = {pointer: dict(cells) for pointer, cells in outer.items() if cells}
        try:
            return super().nested(block)
        finally:
            self.known = outer

    def op(self, op: Op, args: tuple[Atom, ...]) -> Sequence[Atom]:
        if op.blocks or op.name == "invoke":
            return self._structure(op, args)
        pointer: Atom = op.args[0] if op.args else None
        if op.name == "zeros" and not isinstance(args[0], Var) and args[0] <= MOST_ZEROS:
            if isinstance(op.result.type.element, Scalar):
                zero = op.result.type.dtype.type().item()
                self._cells(op.result).update(dict.fromkeys(range(args[0]), zero))
        if not is_memory(pointer) or not isinstance(pointer.type, Pointer):
            return super().op(op, args)
        if op.name == "getitem":
            cells = self._cells(pointer)
            if args[1] not in cells:
                (cells[args[1]],) = super().op(op, args)
            return [cells[args[1]]]
        if op.name not in ("setitem", "accumulate"):
            if op.name in WRITES:
                self._forget(pointer)
            return super().op(op, args)
        self._store(op, pointer, args)
        return []

    def _store(self, op: Op, pointer: Var, args: tuple[Atom, ...]) -> None:
        (target, value, index), cells = args, self._cells(pointer)
        rounds = pointer.type.dtype == np.float32 and not is_memory(value)
        if op.name == "accumulate" and index in cells and not isinstance(index, Var) and not rounds:
            value = value if _is_zero(cells[index]) else self.b.plus(cells[index], value)
            op = replace(op, name="setitem")
        self.b.add(replace(op, args=(target, value, index)))
        self._forget(pointer)
        if not isinstance(index, Var):
            fixed = (k for k in cells if not isinstance(k, Var) and k != index)
            self.known[pointer] = {k: cells[k] for k in fixed}
        if op.name == "setitem" and not rounds:
            self.known[pointer][index] = value

    def _structure(self, op: Op, args: tuple[Atom, ...]) -> Sequence[Atom]:
        targets = set(written_in(Block(ops=[op])))
        if op.name == "rule":  # its outputs get another derivative than what was stored in them
            targets.update(filter(is_memory, op.args))
        if op.name in LOOPS:
            for target in targets:
                self._forget(target)
            outer = self.known
            self.known = {pointer: dict(cells) for pointer, cells in outer.items() if cells}
            results = super().op(op, args)
            self.known = outer
            return results
        results = super().op(op, args)
        for target in targets:
            self._forget(target)
        return results


def _is_zero(atom: Atom) -> bool:
    return not isinstance(atom, Var) and atom == 0
