"""Chooses which values are written inside larger expressions, rather than given a variable."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adcompiler.analysis.aliases import NOTHING, Aliases, is_memory, is_view, written_by
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, reads, same, variables, walk
from adcompiler.ir.types import Array

DEEPEST = 12


class _Waiting(NamedTuple):
    """An expression whose one reader has not come yet."""

    op: Op
    depth: int
    reads: frozenset[Var]  # the memory whose content it depends on


class Nesting:
    def __init__(self, function: Block, native: bool) -> None:
        self.function, self.native = function, native
        self.uses = Counter(reads(function))
        self.inlined: dict[Var, Op] = {}
        self.choices: set[Op] = set()  # branches that are written as one expression
        self.tests: dict[Op, dict[Var, Var]] = {}  # loops that need no flag: see `_find_test`
        self._depths: dict[Var, int] = {}
        self._reads: dict[Var, frozenset[Var]] = {}
        for op in () if native else walk(function):
            if op.name == "if" and len(op.results) == 1 and self._is_short_circuit(op):
                self.uses[op.args[0]] -= 1
        self._visit(function)

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases(self.function)

    def leaves(self, atoms: Iterable[Atom]) -> Iterator[Var]:
        """The Python variables that the expressions for these values read."""
        for var in variables(atoms):
            if (op := self.inlined.get(var)) is None:
                yield var
            else:
                yield from self.leaves([*op.args, *(y for arm in op.blocks for y in arm.yields)])

    def _is_short_circuit(self, op: Op) -> bool:
        """Whether it is `a and b` or `a or b`, with `a` as the value of one side and no more."""
        sides = (block.yields[0] is op.args[0] and not block.ops for block in op.blocks)
        return isinstance(op.args[0], Var) and sum(sides) == 1 and _is_one_expression(op)

    def _visit(self, block: Block) -> None:
        waiting: dict[Var, _Waiting] = {}

        def absorb(atoms: Iterable[Atom]) -> list[_Waiting]:
            taken = [waiting.pop(var) for var in variables(atoms) if var in waiting]
            for op, depth, memory in taken:
                self.inlined[op.result] = op
                self._depths[op.result], self._reads[op.result] = depth, memory
            return taken

        for op in block.ops:
            for inner in op.blocks:
                self._visit(inner)
            is_choice = self._is_choice(op)
            if not is_choice and op.name == "if" and len(op.results) == 1 and not self.native:
                self.uses[op.args[0]] += self._is_short_circuit(op)
            taken = absorb(op.args if op.name != "if" or self.uses[op.args[0]] == 1 else ())
            if op.name == "while" and not self.native:
                self._find_test(op)
            if op.blocks and not is_choice:
                waiting.clear()
            elif op.name in ("release", "call") or (self.native and written_by(op)):
                waiting = {var: entry for var, entry in waiting.items() if not entry.reads}
            elif targets := written_by(op):
                changed = self.aliases.all_sites(targets)
                waiting = {v: e for v, e in waiting.items() if changed.isdisjoint(e.reads)}
            elif len(op.results) == 1 and (op.result.name is None or op.name == "unset"):
                if not taken and self._is_trivial(op):
                    self.inlined[op.result] = op
                elif self.uses[op.result] == 1 and (is_choice or self._is_expression(op)):
                    inner_values = variables(y for arm in op.blocks for y in arm.yields)
                    depths = [e.depth for e in taken] + [
                        self._depths.get(y, 0) for y in inner_values
                    ]
                    if (depth := max(depths, default=0)) < DEEPEST:
                        memory = self._read_by(op).union(
                            *(e.reads for e in taken),
                            *(self._reads.get(y, ()) for y in inner_values),
                        )
                        waiting[op.result] = _Waiting(op, depth + 1, memory)
        absorb(block.yields)

    def _is_expression(self, op: Op) -> bool:
        return (op.declared.is_expression or op.name == "primitive") and not (
            self.native and op.name == "invoke"
        )

    def _read_by(self, op: Op) -> frozenset[Var]:
        memory = frozenset(filter(is_memory, op.args))
        if self.native or not memory:
            return memory
        if op.name == "record" or (is_view(op) and op.name != "reshape"):  # which may copy
            return NOTHING
        return frozenset(self.aliases.all_sites(x for var in memory for x in self._shown_by(var)))

    def _shown_by(self, array: Var) -> Iterator[Var]:
        """It, and the memory that it is a view of in NumPy, though the IR takes it to be new."""
        yield array
        made = self.aliases.definitions.get(self.aliases.root(array))
        if made and made.name in ("broadcast", "unbroadcast") and is_memory(made.args[0]):
            yield from self._shown_by(made.args[0])

    def _is_choice(self, op: Op) -> bool:
        if op.name != "if" or self.native or len(op.results) != 1:
            return False
        if all(o.results and o.result in self.inlined for arm in op.blocks for o in arm.ops):
            self.choices.add(op)
        return op in self.choices

    def _is_trivial(self, op: Op) -> bool:
        """`len(x)`, `i - 1` and `p[0]` read better written out each time."""
        if op.name == "getitem" and op.derived and not self.native:
            is_element = isinstance(op.args[0].type, Array) and not is_memory(op.result)
            is_plain = not any(atom in self.inlined for atom in variables(op.args))
            return is_element and is_plain and not self.aliases.is_written(op.args[0])
        if op.name != "map":
            return op.name == "dim" and not self.native
        shifts = (operator.add, operator.sub, *[max] * (not self.native))
        is_shift = op.attr in shifts and type(op.args[-1]) is int
        inner = self.inlined.get(op.args[0])
        return (
            is_shift
            and op.result.type.dtype.kind == "i"
            and (not inner or inner.name == "dim")
            and not is_memory(op.result)
        )

    def _find_test(self, loop: Op) -> None:
        """Note a loop whose first test and later ones are one expression in its variables."""
        (body,), first, later = loop.blocks, loop.args[0], loop.blocks[0].yields[0]
        if not isinstance(later, Var) or later not in self.inlined:
            return
        if isinstance(first, Var) and first not in self.inlined:
            return
        nexts = {v.next: v for v in carried(loop) if isinstance(v.next, Var)}
        made = {*body.params, *(var for op in body.ops for var in op.results)}
        if any(leaf in made and leaf not in nexts for leaf in self.leaves([later])):
            return

        def constant(atom: Atom) -> Atom:
            """Its value before the first trip, if that is known; otherwise a variable."""
            atom = nexts[atom].init if isinstance(atom, Var) and atom in nexts else atom
            op = self.inlined.get(atom) if isinstance(atom, Var) else None
            if op and op.name == "map" and op.result.type.dtype.kind == "b":
                args = list(map(constant, op.args))
                return atom if variables(args) else op.attr(*args)
            return atom

        def agree(early: Atom, late: Atom) -> bool:
            if not isinstance(late, Var) or late in nexts or not isinstance(early, Var):
                return same(early, constant(late))
            one, other = self.inlined.get(early), self.inlined.get(late)
            if one is None or other is None or one is other:
                return early is late
            alike = (one.name, one.attr, len(one.args)) == (other.name, other.attr, len(other.args))
            ends = (
                [*op.args, *(y for arm in op.blocks for y in arm.yields)] for op in (one, other)
            )
            return alike and all(map(agree, *ends))

        if agree(first, later):
            self.tests[loop] = {value: v.param for value, v in nexts.items()}


def _is_one_expression(op: Op) -> bool:
    return all(
        inner.declared.is_expression or inner.name == "if" for a in op.blocks for inner in a.ops
    )
