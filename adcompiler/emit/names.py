"""A Python variable for each value that is not written inside an expression.

Versions of one of the user's variables share its name wherever their lives do not overlap. A value
that the user has not named is called after what made it. `d_x` is the derivative of `x`, and a
value keeps its name where the reverse sweep fetches or recomputes it.
"""

from __future__ import annotations

import builtins
import itertools
import keyword
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from adcompiler.emit.nesting import Nesting
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, defined, free
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import BOOL

MOST_RIVALS = 12  # beyond this, versions are simply numbered, which keeps the work linear
INDICES = "ijk"


def _family(var: Var) -> Var:
    return var.original or var


def _group(var: Var) -> Hashable:
    """Variables may share a name only within one group."""
    return var.name or (var.prefix, _family(var))


class Names(Nesting):
    def __init__(
        self,
        function: Block,
        reserved: Iterable[str],
        kind_of: Callable[[Var], object],
        native: bool,
        families: dict[Var, str] | None = None,
    ) -> None:
        """`families` holds the names that values have in the module's earlier functions."""
        super().__init__(function, native)
        self.flags: dict[Op, Var] = {}  # whether each `while` loop goes on
        self._order: list[Var] = []
        self._same: dict[Var, Var] = {}  # a loop's result is its variable
        self._rivals: dict[Var, set[Var]] = defaultdict(set)
        self._numbered: set[Var] = set()
        self._survey(function, 0)
        self._conflicts(function, {})
        wanted = [v for v in self._order if v not in self.inlined and v not in self._same]
        choice = _Choice(wanted, {*reserved, *keyword.kwlist, "__debug__"}, families, native)
        for var in sorted(wanted, key=lambda var: bool(var.prefix) and var not in function.params):
            rivals = None if var in self._numbered else self._rivals[var]
            choice.name(var, kind_of(var), rivals)
        self._names = choice.names

    def __getitem__(self, var: Var) -> str:
        return self._names[self._same.get(var, var)]

    def _survey(self, block: Block, depth: int) -> None:
        self._order += block.params
        for var in block.params:
            var.name = "step" if var.name == "_" and self.uses[var] else var.name
        for op in block.ops:
            if op.name in LOOPS:
                self._survey_loop(op, depth)
            for inner in op.blocks:
                self._survey(inner, depth + (op.name in LOOPS))
            self._order += op.results
            if op.name == "fields" and len(op.results) == 1 and not self.native:
                record, self._same[op.result] = op.args[0], op.args[0]  # one needs no tuple
                record.name, record.hint = op.result.name, op.result.hint
                record.original, record.prefix = _family(op.result), op.result.prefix

    def _survey_loop(self, loop: Op, depth: int) -> None:
        index = loop.blocks[0].params[0]
        self._same.update((v.result, v.param) for v in carried(loop))
        if loop.name == "while":
            self._same[loop.results[0]] = index
            self._numbered.add(index)
            index.hint = index.hint if self.native else "trips"
            if loop not in self.tests:
                self._order.append(self.flags.setdefault(loop, Var(BOOL, "going")))
                self._numbered.add(self.flags[loop])
        elif not self.native and not index.name:
            index.name = INDICES[min(depth, len(INDICES) - 1)]

    def _conflicts(self, block: Block, live: dict[Hashable, set[Var]]) -> dict[Hashable, set[Var]]:
        """Walk backwards with the live variables of each group; return those live on entry."""
        live = {group: set(found) for group, found in live.items()}

        def use(atoms: Iterable[Atom]) -> None:
            for var in self.leaves(atoms):
                if (var := self._same.get(var, var)) not in self._numbered:
                    found = live.setdefault(_group(var), set())
                    (found if len(found) < MOST_RIVALS or var in found else self._numbered).add(var)

        def define(results: Iterable[Var]) -> None:
            named = [self._same.get(var, var) for var in results if var not in self.inlined]
            use(named)
            for var in named:
                for other in live.get(_group(var), set()) - {var}:
                    self._rivals[var].add(other)
                    self._rivals[other].add(var)
            for var in named:
                live.get(group := _group(var), set()).discard(var)
                if not live.get(group, True):
                    del live[group]

        use(block.yields)
        for op in reversed(block.ops):
            if op.results and op.result in self.inlined:
                continue
            if op.name in LOOPS:
                # The bounds are read once the variables have their first values.
                use([*free(op.blocks[0]), *(op.args[:2] if op.name == "for" else ())])
            define([*op.results, *(op.blocks[0].params if op.name in LOOPS else ())])
            for entry in [
                self._conflicts(inner, self._relevant(live, inner)) for inner in op.blocks
            ]:
                for group, found in entry.items():
                    live.setdefault(group, set()).update(found)
            use(op.args)
        define(block.params)
        return live

    def _relevant(self, live: dict[Hashable, set[Var]], block: Block) -> dict[Hashable, set[Var]]:
        """Only what a block defines can conflict there, which keeps long functions linear."""
        groups = dict.fromkeys(_group(self._same.get(var, var)) for var in defined(block))
        return {group: live[group] for group in groups if group in live}


class _Choice:
    def __init__(
        self, wanted: list[Var], taken: set[str], families: dict[Var, str] | None, native: bool
    ) -> None:
        self.taken, self.native, self.own = taken, native, {var.name for var in wanted}
        self.earlier = {} if families is None else families
        self.families: dict[Var, str] = {}
        self.names: dict[Var, str] = {}
        self.versions: dict[Hashable, dict[str, object]] = defaultdict(dict)
        self.counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self.stems: set[str] = set()  # names of values, also where only a derivative is written

    def name(self, var: Var, kind: object, rivals: set[Var] | None) -> None:
        """With no `rivals`, it shares its name with no other."""
        versions = self.versions[_group(var)]
        used = {self.names.get(rival) for rival in rivals or ()}
        usable = [
            n for n, k in versions.items() if rivals is not None and n not in used and k == kind
        ]
        if var.prefix:
            wish = var.prefix + self._stem(var)
            name = wish if wish in usable or self._is_free(wish, var) else self._numbered(var)
        elif (wish := self.families.get(_family(var), "")) in usable or usable:
            name = wish if wish in usable else usable[0]
        else:
            name = self._fresh(var)
        if rivals is not None and len(versions) < 4 * MOST_RIVALS:
            versions[name] = kind
        self.taken.add(name)
        self.names[var] = name
        if not var.prefix:
            self.stems.add(name)
            self.families.setdefault(_family(var), name)
            self.earlier.setdefault(_family(var), name)

    def _stem(self, var: Var) -> str:
        """The name of the value whose companion `var` is."""
        if (family := _family(var)) not in self.families:
            self.families[family] = _base(var) if var.name else self._fresh(var)
            self.stems.add(self.families[family])
        return self.families[family]

    def _fresh(self, var: Var) -> str:
        base = _base(var)
        wishes = (
            [base] if var.name else [self.earlier.get(_family(var), ""), base * (not self.native)]
        )
        for wish in wishes:
            is_builtin = not var.name and hasattr(builtins, wish)
            if wish and not is_builtin and self._is_free(wish, var) and wish not in self.stems:
                return wish
        if var.name and self._is_free(base, var):
            return base
        return self._numbered(var).removeprefix(var.prefix)

    def _numbered(self, var: Var) -> str:
        base = _base(var)
        while True:
            stem = f"{base}_{next(self.counters[base])}"
            if not any(n in self.taken or n in self.own for n in (stem, var.prefix + stem)):
                if stem not in self.stems:
                    self.stems.add(stem)
                    return var.prefix + stem

    def _is_free(self, name: str, var: Var) -> bool:
        is_error = isinstance(getattr(builtins, name, None), type) and name[0].isupper()
        is_anothers = name in self.own and name != var.name
        return name not in self.taken and not is_error and not is_anothers


def _base(var: Var) -> str:
    """Spelt as Python reads it, since a name may come from any string."""
    name = (var.name or var.hint or "t").removeprefix(var.prefix) or "t"
    return unicodedata.normalize("NFKC", name)
