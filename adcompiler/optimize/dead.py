"""Removes operations whose results nothing reads, and writes to memory that nothing reads."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence

from adcompiler.analysis.aliases import Aliases, is_memory, is_view, stored_references
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, merges, with_carried
from adcompiler.ir.operations import LOOPS, WRITES, Effect
from adcompiler.ir.types import INT, ListOf, Scalar

NEVER_RAISE = operator.add, operator.sub, operator.mul, min, max  # of Python's integers


def must_run(op: Op) -> bool:
    """The user's own code runs even where it is useless, as it may raise."""
    if (effect := op.declared.effect) in (Effect.STAYS, Effect.OUTSIDE):
        return True
    if op.derived or effect is Effect.NONE:
        return False
    if op.name == "map" and isinstance(kind := op.result.type, Scalar):
        return kind.dtype.kind != "b" and not (kind == INT and op.attr in NEVER_RAISE)
    if op.name == "getitem":
        return bool(op.attr)  # with no index, it reads an array that has no axes
    return not (op.name == "cast" and op.result.type.dtype.kind in "fb")


def drop_dead(function: Block) -> Block:
    _prune(function, _Liveness(function).live)
    return function


class _Liveness:
    def __init__(self, function: Block) -> None:
        self.aliases = Aliases(function)
        self.live: set[Op | Var] = set()
        self._read: set[Var] = set()
        self._parents: dict[Op, Op | None] = {}
        self._merged: dict[Var, list[Op | Atom]] = defaultdict(list)
        self._pending: list[Op | Atom] = list(function.yields)
        self._survey(function, None)
        self._reads([*function.yields, *function.params])  # a caller may read what it passed
        live, pending, definitions = self.live, self._pending, self.aliases.definitions
        while pending:
            if type(item := pending.pop()) is Var and item not in live:
                live.add(item)
                pending += self._merged.get(item) or (definitions.get(item),)
            elif type(item) is Op and item not in live:
                live.add(item)
                pending.append(self._parents[item])
                pending += _operands(item) if item.blocks else item.args
                if item.name != "map" or any(map(is_memory, item.args)):
                    self._reads(_read_by(item))

    def _reads(self, atoms: Sequence[Atom]) -> None:
        for site in self.aliases.all_sites(atoms) - self._read:
            self._read.add(site)
            self._pending += self.aliases.writes.get(site, ())

    def _survey(self, block: Block, parent: Op | None) -> None:
        self._parents.update(dict.fromkeys(block.ops, parent))
        self._pending += filter(must_run, block.ops)
        for op in block.ops:
            for inner in op.blocks:
                self._survey(inner, op)
                if op.name == "rule":
                    self._pending += [*inner.yields, *inner.params]
                    self._reads(inner.params)
            for var, value in merges(op) if op.blocks else ():
                self._merged[var] += [value, op]


def _operands(op: Op) -> Sequence[Atom]:
    """What a structure needs in order to run, whichever of its variables are live."""
    if op.name == "while":
        return op.args[0], op.blocks[0].yields[0]
    return op.args[:2] if op.name == "for" else op.args


def _read_by(op: Op) -> Sequence[Atom]:
    """The memory whose content `op` depends on."""
    if is_view(op) or op.name in ("dim", *LOOPS):
        return ()
    if op.name == "rule":
        return [*op.args, *(atom for rule in op.blocks for atom in rule.yields)]
    if op.name not in WRITES or op.name == "factor":
        return op.args
    # A write to a list needs the slot that an append has made.
    target = op.args[:1] if isinstance(op.args[0].type, ListOf) and op.name != "append" else ()
    return [*target, *op.args[2 if stored_references(op) else 1 :]]


def _prune(block: Block, live: set[Op | Var]) -> None:
    """In place, as the reverse transform holds on to blocks and operations."""
    block.ops = [op for op in block.ops if op in live]
    for op in block.ops:
        for inner in op.blocks:
            _prune(inner, live)
        if op.name in LOOPS:
            slim = with_carried(op, [v for v in carried(op) if v.param in live])
            op.args, op.results = slim.args, slim.results
            op.blocks[0].params, op.blocks[0].yields = slim.blocks[0].params, slim.blocks[0].yields
        elif op.name == "if":
            for inner in op.blocks:
                inner.yields = [
                    y for y, var in zip(inner.yields, op.results, strict=True) if var in live
                ]
            op.results = tuple(var for var in op.results if var in live)
