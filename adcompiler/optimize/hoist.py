"""Moves what does not change out of loops: arithmetic, loads, and checks of bounds.

A check of an index that moves with the loop becomes one check of its worst value. That may be
stricter than the loop, so it is done only for checks whose failure merely asks for the
cautious variant. A check that the loops' bounds prove is dropped.
"""

from __future__ import annotations

from dataclasses import replace

from adcompiler.analysis.affine import Affine, affine, built
from adcompiler.analysis.aliases import Aliases, is_memory, written_in
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var, variables
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import Pointer
from adcompiler.runtime.failures import Speculation


def hoist(function: Block, loads: bool) -> Block:
    """With `loads`, every index in the function must be guarded by a speculative check."""
    _Hoister(function, loads).block(function, [])
    return function


class _Hoister:
    def __init__(self, function: Block, loads: bool) -> None:
        self.aliases, self.loads, self.b = Aliases(function), loads, Builder()
        self.definitions = self.b.definitions = dict(self.aliases.definitions)

    def block(self, block: Block, loops: list[Op]) -> None:
        ops, block.ops = block.ops, []
        with self.b.inside(block):
            for op in ops:
                for inner in op.blocks:
                    self.block(inner, [*loops, op] if op.name in LOOPS else loops)
                if op.name in LOOPS:
                    self._empty(op, loops)
                if op.name != "nonnegative" or not self._is_certain(self._terms(op), loops):
                    self.b.add(op)

    def _terms(self, check: Op) -> Affine:
        return affine(check.args[0], self.definitions)

    def _is_certain(self, terms: Affine, loops: list[Op]) -> bool:
        for loop in reversed(loops):
            terms = self._least(terms, loop)
        return all(factor > 0 and self._is_length(var) for var, factor in terms.items())

    def _is_length(self, var: Var | None) -> bool:
        return var is None or (
            var in self.definitions and self.definitions[var].name in ("dim", "length")
        )

    def _least(self, terms: Affine, loop: Op) -> Affine:
        """`terms` at whichever end of the loop makes it smallest."""
        index = loop.blocks[0].params[0]
        if loop.name != "for" or index not in terms or abs(loop.attr.step) != 1:
            return terms
        terms = dict(terms)
        factor = terms.pop(index)
        is_first = (factor > 0) == (loop.attr.step > 0)
        end = affine(loop.args[0 if is_first else 1], self.definitions)
        end[None] = end.get(None, 0) - (0 if is_first else loop.attr.step)
        for var, weight in end.items():
            terms[var] = terms.get(var, 0) + factor * weight
        return {var: weight for var, weight in terms.items() if weight}

    def _empty(self, loop: Op, around: list[Op]) -> None:
        """Move out of `loop` all that can go before it."""
        (body,) = loop.blocks
        written = self.aliases.all_sites(written_in(body))
        varying, kept = set(body.params), []
        tightest: dict[object, tuple[Affine, Op]] = {}  # among checks that differ by a constant
        for op in body.ops:
            if varying.isdisjoint(variables(op.args)) and self._can_move(op, written):
                self.b.add(op)
            elif self._is_bound(op) and varying.isdisjoint(
                terms := self._least(self._terms(op), loop)
            ):
                key = frozenset({**terms, None: 0}.items())
                if key not in tightest or terms.get(None, 0) < tightest[key][0].get(None, 0):
                    tightest[key] = terms, op
            else:
                kept.append(op)
                varying.update(op.results)
        for terms, op in tightest.values():
            if not self._is_certain(terms, around):
                self.b.add(replace(op, args=(built(self.b, terms),)))
        body.ops = kept

    def _is_bound(self, op: Op) -> bool:
        return op.name == "nonnegative" and op.attr.error is Speculation

    def _can_move(self, op: Op, written: set[Var]) -> bool:
        if op.name in ("check", "nonnegative"):
            return op.attr.error is Speculation
        if op.name != "getitem":
            return op.name in ("map", "cast", "dim")
        is_number = isinstance(op.args[0].type, Pointer) and not is_memory(op.result)
        return self.loads and is_number and written.isdisjoint(self.aliases.sites(op.args[0]))
