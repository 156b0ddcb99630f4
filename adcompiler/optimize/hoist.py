"""Moves what does not change out of loops: arithmetic, loads, and checks of bounds.

A check of an index that moves with the loop becomes one check of its worst value. That may be
stricter than the loop, so it is done only for checks whose failure merely asks for the
cautious variant.
"""

from __future__ import annotations

from dataclasses import replace

from adcompiler.analysis.affine import affine, built
from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import LOOPS, WRITES, Atom, Block, Op, Var, variables, walk
from adcompiler.ir.types import Pointer
from adcompiler.runtime.failures import Speculation


def hoist(function: Block, loads: bool) -> Block:
    """With `loads`, every index in the function must be guarded by a speculative check."""
    _Hoister(function, loads).block(function)
    return function


class _Hoister:
    def __init__(self, function: Block, loads: bool) -> None:
        self.aliases, self.loads, self.b = Aliases(function), loads, Builder()
        self.b.definitions = dict(self.aliases.definitions)

    def block(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.b.inside(block):
            for op in ops:
                for inner in op.blocks:
                    self.block(inner)
                if op.name in LOOPS:
                    self._loop(op)
                if op.name != "nonnegative" or not self._is_certain(op.args[0]):
                    self.b.add(op)

    def _is_certain(self, value: Atom) -> bool:
        terms = affine(value, self.b.definitions)
        return all(factor > 0 and self._is_length(var) for var, factor in terms.items())

    def _is_length(self, var: Var | None) -> bool:
        op = self.b.definitions.get(var)  # type: ignore[arg-type]
        return var is None or op is not None and op.name in ("dim", "length")

    def _loop(self, loop: Op) -> None:
        (body,) = loop.blocks
        written = self.aliases.all_sites(op.args[0] for op in walk(body) if op.name in WRITES)
        varying, kept = set(body.params), []
        worst: dict[frozenset[tuple[Var, int]], tuple[int, Op]] = {}
        for op in body.ops:
            fixed = varying.isdisjoint(variables(op.args))
            speculative = op.name in ("check", "nonnegative") and op.attr.error is Speculation
            if (
                fixed
                and (speculative or op.name in ("map", "cast", "dim"))
                or fixed
                and self.loads
                and self._is_stable_load(op, written)
            ):
                self.b.add(op)
            elif (
                speculative
                and op.name == "nonnegative"
                and (terms := self._worst(op, loop, varying)) is not None
            ):
                constant, key = terms.pop(None, 0), frozenset(terms.items())
                if key not in worst or constant < worst[key][0]:
                    worst[key] = constant, replace(op, args=(terms,))  # type: ignore[index]
            else:
                kept.append(op)
                varying.update(op.results)
        for constant, op in worst.values():
            value = built(self.b, {**op.args[0], None: constant})
            if not self._is_certain(value):
                self.b.add(replace(op, args=(value,)))
        body.ops = kept

    def _is_stable_load(self, op: Op, written: set[Var]) -> bool:
        if op.name != "getitem" or not isinstance(op.args[0].type, Pointer) or is_memory(op.result):
            return False
        return written.isdisjoint(self.aliases.sites(op.args[0]))

    def _worst(self, check: Op, loop: Op, varying: set[Var]) -> dict[Var | None, int] | None:
        """The least value over the loop of what must not be negative, if it is affine."""
        index, definitions = loop.blocks[0].params[0], self.b.definitions
        terms = affine(check.args[0], definitions)
        factor = terms.pop(index, 0)
        if loop.name != "for" or abs(loop.attr.step) != 1 or not varying.isdisjoint(terms):
            return None
        first = (factor > 0) == (loop.attr.step > 0)
        end = affine(loop.args[0 if first else 1], definitions)
        end[None] = end.get(None, 0) - (0 if first else loop.attr.step)
        for var, weight in end.items():
            terms[var] = terms.get(var, 0) + factor * weight
        return {var: weight for var, weight in terms.items() if weight}
