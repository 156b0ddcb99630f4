"""Chooses which values are written inside expressions, and a Python variable for each other one.

Versions of one of the user's variables share its name wherever their lives do not overlap.
"""

from __future__ import annotations

import builtins
import itertools
import keyword
import operator
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from adcompiler.analysis.aliases import is_memory, written_by
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, free, reads, variables
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import BOOL

DEEPEST = 12
MOST_RIVALS = 12  # beyond this, versions are simply numbered, which keeps the work linear


class Names:
    def __init__(
        self,
        function: Block,
        reserved: Iterable[str],
        kind_of: Callable[[Var], object],
        native: bool,
    ) -> None:
        self.uses, self.native = Counter(reads(function)), native
        self.inlined: dict[Var, Op] = {}
        self.flags: dict[Op, Var] = {}  # whether each `while` loop goes on
        self._order: list[Var] = []
        self._same: dict[Var, Var] = {}  # a loop's result is its variable
        self._rivals: dict[Var, set[Var]] = defaultdict(set)
        self._numbered: set[Var] = set()
        self._inline(function)
        self._conflicts(function, {})
        self._names = self._chosen({*reserved, *keyword.kwlist}, kind_of)

    def __getitem__(self, var: Var) -> str:
        return self._names[self._same.get(var, var)]

    def _inline(self, block: Block) -> None:
        waiting: dict[Var, tuple[Op, int, bool]] = {}  # with depth, and whether it reads memory

        def absorb(atoms: Iterable[Atom]) -> tuple[int, bool]:
            taken = [waiting.pop(var) for var in variables(atoms) if var in waiting]
            self.inlined.update((op.result, op) for op, _, _ in taken)
            return max((d for _, d, _ in taken), default=0), any(r for _, _, r in taken)

        self._order += block.params
        for var in block.params:
            var.name = "step" if var.name == "_" and self.uses[var] else var.name
        for op in block.ops:
            depth, reading = absorb(op.args)
            for inner in op.blocks:
                self._inline(inner)
            self._order += op.results
            if op.name == "while":
                self._order.append(self.flags.setdefault(op, Var(BOOL, "going")))
                self._numbered.update((self.flags[op], op.blocks[0].params[0]))
            if op.name in LOOPS:
                self._same.update((v.result, v.param) for v in carried(op))
                self._same.update(
                    {op.results[0]: op.blocks[0].params[0]} if op.name == "while" else {}
                )
            if op.name == "fields" and len(op.results) == 1 and not self.native:
                self._same[op.result] = op.args[0]  # one value needs no tuple around it
                op.args[0].name, op.args[0].hint = op.result.name, op.result.hint
            if op.blocks or written_by(op) or op.name in ("release", "call"):
                waiting = {
                    var: entry for var, entry in waiting.items() if not entry[2] and not op.blocks
                }
            elif len(op.results) != 1 or (op.name == "invoke" and self.native):
                continue
            elif op.result.name is None and not depth and self._is_trivial(op):
                self.inlined[op.result] = op
            elif op.declared.is_expression and (op.result.name is None or op.name == "unset"):
                if self.uses[op.result] == 1 and depth < DEEPEST:
                    waiting[op.result] = op, depth + 1, reading or any(map(is_memory, op.args))
        absorb(block.yields)

    def _is_trivial(self, op: Op) -> bool:
        """`len(x)` and `i - 1` read better written out each time."""
        if op.name != "map":
            return op.name == "dim" and not self.native
        is_shift = op.attr in (operator.add, operator.sub) and type(op.args[-1]) is int
        inner = self.inlined.get(op.args[0])
        return (
            is_shift
            and op.result.type.dtype.kind == "i"
            and (not inner or inner.name == "dim")
            and not is_memory(op.result)
        )

    def leaves(self, atoms: Iterable[Atom]) -> Iterator[Var]:
        """The Python variables that the expressions for these values read."""
        for var in variables(atoms):
            yield from self.leaves(self.inlined[var].args) if var in self.inlined else [var]

    def _conflicts(self, block: Block, live: dict[str, set[Var]]) -> dict[str, set[Var]]:
        """Walk backwards with the live variables of each name; return those live on entry."""
        live = {name: set(found) for name, found in live.items() if found}

        def use(atoms: Iterable[Atom]) -> None:
            for var in self.leaves(atoms):
                if (var := self._same.get(var, var)).name and var not in self._numbered:
                    found = live.setdefault(var.name, set())
                    (found if len(found) < MOST_RIVALS or var in found else self._numbered).add(var)

        def define(defined: Iterable[Var]) -> None:
            named = [self._same.get(var, var) for var in defined if var not in self.inlined]
            use(named)
            for var in named:
                for other in live.get(var.name or "", set()) - {var}:
                    self._rivals[var].add(other)
                    self._rivals[other].add(var)
            for var in named:
                live.get(var.name or "", set()).discard(var)

        use(block.yields)
        for op in reversed(block.ops):
            if op.results and op.result in self.inlined:
                continue
            if op.name in LOOPS:
                # The bounds are read once the variables have their first values.
                use([*free(op.blocks[0]), *(op.args[:2] if op.name == "for" else ())])
            define([*op.results, *(op.blocks[0].params if op.name in LOOPS else ())])
            for entry in [self._conflicts(inner, live) for inner in op.blocks]:
                for name, found in entry.items():
                    live.setdefault(name, set()).update(found)
            use(op.args)
        define(block.params)
        return live

    def _chosen(self, reserved: set[str], kind_of: Callable[[Var], object]) -> dict[Var, str]:
        wanted = [v for v in self._order if v not in self.inlined and v not in self._same]
        own = {var.name for var in wanted}
        names: dict[Var, str] = {}
        versions: dict[str, list[tuple[str, object]]] = defaultdict(list)
        taken = set(reserved)
        counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

        def numbered(base: str) -> str:
            while (name := f"{base}{next(counters[base])}") in taken or name in own:
                pass
            return name

        def fresh(var: Var) -> str:
            if var.name:
                return var.name if _is_free(var.name, taken) else numbered(f"{var.name}_")
            return numbered(f"{var.hint}_" if var.hint else "t")

        for var in wanted:
            shared = versions[var.name] if var.name and var not in self._numbered else []
            used = {names.get(rival) for rival in self._rivals[var]}
            name = next((n for n, kind in shared if n not in used and kind == kind_of(var)), None)
            if name is None:
                name = fresh(var)
                if len(shared) < 4 * MOST_RIVALS:
                    shared.append((name, kind_of(var)))
            taken.add(name)
            names[var] = name
        return names


def _is_free(name: str, taken: set[str]) -> bool:
    is_error = isinstance(getattr(builtins, name, None), type) and name[0].isupper()
    return name not in taken and not is_error and unicodedata.is_normalized("NFKC", name)
