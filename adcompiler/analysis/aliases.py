"""Which memory each array, list or pointer may refer to, and when that memory may change.

A site is the variable that a parameter or an allocating operation defines. It stands for every
block of memory made there. A function is analysed by itself, and its callers see its `Footprint`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from adcompiler.ir import indexing
from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import is_recursive
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Carried,
    Op,
    Var,
    carried,
    defined,
    like,
    merges,
    variables,
    walk,
)
from adcompiler.ir.operations import LOOPS, WRITES, Result
from adcompiler.ir.types import Array, ListOf, Record, Scalar

T = TypeVar("T")
NOTHING: frozenset[Var] = frozenset()
ON_NUMBERS = frozenset({"map", "getitem", "cast", "dim"})


def is_memory(atom: Atom) -> bool:
    return isinstance(atom, Var) and not isinstance(atom.type, Scalar)


def is_view(op: Op) -> bool:
    """Whether the result is (a part of) the memory of the first argument."""
    if op.declared.result is Result.PART and isinstance(op.result.type, Array):
        return isinstance(op.args[0].type, Array) and not indexing.is_fancy(op.args[1:])
    return op.declared.result is Result.VIEW


def loads_reference(op: Op) -> bool:
    return op.name == "getitem" and is_memory(op.result) and not isinstance(op.args[0].type, Array)


def stored_references(op: Op) -> list[Var]:
    """The arrays or pointers that `op` puts, as they are, into a list or tape."""
    if op.name == "list":
        return list(filter(is_memory, op.args))
    if op.name in ("setitem", "append") and not isinstance(op.args[0].type, Array):
        return list(filter(is_memory, op.args[1:2]))
    return []


def written_by(op: Op) -> list[Var]:
    """The arguments whose memory `op` itself may change."""
    if op.name == "invoke":
        return [op.args[k] for k in footprint(op).writes]
    return [op.args[0]] if op.name in WRITES else []


def written_in(block: Block) -> list[Var]:
    return [target for op in walk(block) for target in written_by(op)]


@dataclass(frozen=True)
class Returned:
    """The memory that one result of a function may refer to."""

    arguments: tuple[int, ...] = ()
    is_made: bool = False  # by the function
    shares: tuple[int, ...] = ()  # the other results that may refer to what it made


@dataclass(frozen=True)
class Footprint:
    writes: tuple[int, ...]
    results: tuple[Returned, ...]


def summarised(function: Function, find: Callable[[Block], T], least: T) -> T:
    """`find(function.body)`, once. For one that calls itself, from `least` until it is stable."""
    facts: dict[Any, Any] = function.facts
    if find not in facts:
        facts[find] = least
        try:
            while (found := find(function.body)) != facts[find]:
                facts[find] = found
                if not is_recursive(function):
                    break
        except BaseException:
            del facts[find]
            raise
    return facts[find]


def footprint(op: Op) -> Footprint:
    """A function that is unfinished, or in a cycle with others, is taken to do the worst."""
    function = op.attr
    if function.body is not None and not function.in_cycle:
        return summarised(function, _footprint, Footprint((), (Returned(),) * len(op.results)))
    given, results = (
        tuple(k for k, atom in enumerate(atoms) if is_memory(atom))
        for atoms in (op.args, op.results)
    )
    anything = Returned(given, True, results)
    return Footprint(given, tuple(anything if is_memory(y) else Returned() for y in op.results))


def _footprint(body: Block) -> Footprint:
    aliases = Aliases(body)
    sites = list(map(aliases.sites, body.yields))
    made = [found.difference(body.params) for found in sites]
    results = (
        Returned(
            tuple(k for k, param in enumerate(body.params) if param in sites[j]),
            bool(made[j]),
            tuple(i for i, other in enumerate(made) if i != j and not other.isdisjoint(made[j])),
        )
        for j in range(len(sites))
    )
    writes = (k for k, param in enumerate(body.params) if param in aliases.writes)
    return Footprint(tuple(writes), tuple(results))


class Aliases:
    def __init__(self, function: Block, changed: Iterable[Atom] = ()) -> None:
        """`changed` are the parameters and results that a caller writes afterwards."""
        self.definitions: dict[Var, Op] = {}
        self.contents: dict[Var, frozenset[Var]] = defaultdict(frozenset)
        self._sites: dict[Var, frozenset[Var]] = {
            p: frozenset([p]) for p in function.params if is_memory(p)
        }
        self._position: dict[Op | Var, int] = {}
        self._loops: dict[Op, tuple[Op, ...]] = {}
        self._carried: dict[Var, tuple[Op, Carried]] = {}
        self._made: dict[Var, Var] = {}  # the site of what a function makes for a result
        self._about_memory: list[Op] = []
        self._number(function, ())
        for record in (p for p in function.params if isinstance(p.type, Record)):
            self._sites[record] = self.contents[record] = frozenset(self._sites)
        self._solve(self._about_memory)
        self._targets: dict[Op, list[Var]] = {}
        self.writes: dict[Var, list[Op]] = defaultdict(list)
        for op in self._about_memory:
            if op.name in WRITES or op.name == "invoke":
                self._targets[op] = written_by(op)
                for site in self.all_sites(self._targets[op]):
                    self.writes[site].append(op)
        self.changed = self.all_sites(changed)

    def _number(self, block: Block, loops: tuple[Op, ...]) -> None:
        position = self._position
        for param in block.params:
            position[param] = len(position)
        for op in block.ops:
            position[op], self._loops[op] = len(position), loops
            if op.name in ON_NUMBERS and type(op.results[0].type) is Scalar:  # most are
                position[op.results[0]], self.definitions[op.results[0]] = len(position), op
                continue
            self._about_memory.append(op)
            if op.name in LOOPS:
                self._carried.update((v.param, (op, v)) for v in carried(op))
            for inner in op.blocks:
                self._number(inner, (*loops, op) if op.name in LOOPS else loops)
            for result in op.results:
                position[result], self.definitions[result] = len(position), op

    def _solve(self, ops: list[Op]) -> None:
        flows: list[tuple[Var, Var]] = []
        loads: list[tuple[Var, Var]] = []
        stores: list[tuple[Var, Var]] = []
        for op in ops:
            if op.name == "rule":  # the parameters are shadows, which nothing else here can reach
                self._sites.update((p, frozenset([p])) for rule in op.blocks for p in rule.params)
            elif op.blocks:
                flows += [(var, value) for var, value in merges(op) if is_memory(var)]
            elif op.name == "invoke":
                flows += self._returned(op)
            elif op.declared.result is Result.PACKED:
                flows += [(y, x) for y in op.results for x in op.args if is_memory(y)]
                if op.name == "record":
                    self._sites[op.result] = frozenset([self._site_for(op.result)])
                    loads.append((op.result, op.result))
            elif is_view(op):
                flows.append((op.result, op.args[0]))
            elif loads_reference(op):
                loads.append((op.result, op.args[0]))
            else:
                self._sites.update((y, frozenset([y])) for y in op.results if is_memory(y))
            for value in stored_references(op):
                stores.append((op.result if op.name == "list" else op.args[0], value))

        def grow(table: dict[Var, frozenset[Var]], key: Var, more: frozenset[Var]) -> bool:
            if more <= (have := table.get(key, NOTHING)):
                return False
            table[key] = have | more
            return True

        flows.sort(key=lambda flow: self._position[flow[0]])
        changed = True
        while changed:
            changed = False
            for var, value in flows:
                changed |= grow(self._sites, var, self.sites(value))
            for holder, value in stores:
                for site in self.sites(holder):
                    changed |= grow(self.contents, site, self.sites(value))
            for var, holder in loads:
                for site in self.sites(holder):
                    changed |= grow(self._sites, var, self.contents[site])

    def _returned(self, op: Op) -> list[tuple[Var, Var]]:
        """A result is its own site only if it is certainly new, and nothing else refers to it."""
        rows = list(zip(op.results, footprint(op).results, strict=True))
        for var, returned in rows:
            if returned.is_made:
                is_alone = not returned.arguments and not returned.shares
                self._made[var] = var if is_alone else self._site_for(var)
                self._sites[var] = frozenset([self._made[var]])
        flows = [(var, op.args[k]) for var, returned in rows for k in returned.arguments]
        return flows + [(var, self._made[op.results[j]]) for var, r in rows for j in r.shares]

    def _site_for(self, var: Var) -> Var:
        site = like(var, "")
        self._position[site], self.definitions[site] = self._position[var], self.definitions[var]
        self._sites[site] = frozenset([site])
        return site

    def made_for(self, result: Var) -> Var | None:
        """A number itself; for memory, the site of what a function makes for this result."""
        return self._made.get(result) if is_memory(result) else result

    def sites(self, atom: Atom) -> frozenset[Var]:
        return self._sites.get(atom, NOTHING) if isinstance(atom, Var) else NOTHING

    def all_sites(self, atoms: Iterable[Atom]) -> set[Var]:
        known = self._sites
        return {
            site for atom in atoms if type(atom) is Var and atom in known for site in known[atom]
        }

    def in_order(self, sites: Iterable[Var]) -> list[Var]:
        return sorted(sites, key=self._position.__getitem__)

    def root(self, var: Var) -> Var:
        """The variable that `var` is a view of."""
        while (op := self.definitions.get(var)) and is_view(op):
            var = op.args[0]
        return var

    def may_overlap(self, a: Var, b: Var) -> bool:
        if self.sites(a).isdisjoint(self.sites(b)):
            return False
        older, newer = sorted((self.root(a), self.root(b)), key=self._position.__getitem__)
        return older is newer or not (newer in self.sites(newer) or self._take_turns(older, newer))

    def _take_turns(self, a: Var, b: Var) -> bool:
        """Whether a loop only passes these two round among buffers that start out distinct."""
        seen = set()
        while (a, b) not in seen:
            seen.add((a, b))
            if a is b or a not in self._carried or b not in self._carried:
                return False
            (loop, first), (other, second) = self._carried[a], self._carried[b]
            if loop is not other or self.may_overlap(first.init, second.init):
                return False
            a, b = first.next, second.next
        return True

    def is_written(self, var: Var) -> bool:
        return any(site in self.writes or site in self.changed for site in self.sites(var))

    def overwritten(self, var: Var, at: Op | Var, or_grown: bool = False) -> bool:
        """Whether what `var` holds at this operation or definition may change from there on."""
        if not self.changed.isdisjoint(self.sites(var)):
            return True
        root, here = self.root(var), self._position[at]
        op = self.definitions.get(at) if isinstance(at, Var) else at
        around = self._loops[op] if op else ()
        first = self._position[around[0]] if around else here
        for site in self.sites(var):
            for write in reversed(self.writes.get(site, ())):
                if self._position[write] < first:
                    break
                if (write.name == "append" or write.initialises) and not or_grown:
                    continue
                made = min(map(self._made_at, self._targets[write]))
                if made > self._position[root]:
                    continue  # it writes to memory that is newer than `var`
                if self._position[write] >= here:
                    return True
                shared = [loop for loop in self._loops[write] if loop in around]
                if shared and made < self._position[shared[-1]]:
                    return True
        return False

    def is_written_between(self, var: Var, first: Op, last: Op) -> bool:
        """Whether it may change from one operation to the next run of a later one."""
        if self._loops[first] != self._loops[last]:
            return True
        span = range(self._position[first], self._position[last])
        writes = (write for site in self.sites(var) for write in self.writes.get(site, ()))
        return not self.sites(var) or any(self._position[write] in span for write in writes)

    def _made_at(self, target: Var) -> int:
        root = self.root(target)
        return self._position[root] if root in self.sites(root) else -1

    def counts_a_growing_list(self, loop: Op) -> bool:
        """Whether the loop would find another length if it ran later.

        It may ask for that, as for `items[-1]`, or take the list whole, as `np.array` does.
        """
        inside = defined(loop.blocks[0])
        ops = (op for op in walk(loop.blocks[0]) if op.name not in (*WRITES, "getitem"))
        lists = (x for op in ops for x in variables(op.args) if isinstance(x.type, ListOf))
        outer = (items for items in lists if not self.sites(items) <= inside)
        return any(self.overwritten(items, loop, or_grown=True) for items in outer)

    def lasting(self) -> set[Var]:
        """The sites whose memory from one trip of a loop may still be in use in a later one."""
        found = {site for held in self.contents.values() for site in held}
        for loop, v in self._carried.values():
            found |= {s for s in self.sites(v.next) if self._is_made_in(s, loop)}
        return found

    def _is_made_in(self, site: Var, loop: Op) -> bool:
        return site in self.definitions and loop in self._loops[self.definitions[site]]

    def loops_around(self, op: Op) -> tuple[Op, ...]:
        return self._loops[op]
