"""Which values need a derivative: those varied by the inputs, and useful to the results.

Activity is about memory, not names. A scalar is its own node of the graph; an array is its sites.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from adcompiler.analysis.aliases import Aliases, is_memory, is_view, loads_reference
from adcompiler.ir.indexing import WHOLE, index_of
from adcompiler.ir.nodes import WRITES, Atom, Block, NotTyped, Op, Var, merges, variables, walk
from adcompiler.ir.types import Array, is_inexact
from adcompiler.rules import registry


def partials_of(op: Op) -> tuple[object, ...]:
    """A function with no rule passes activity on, and is refused only if that reaches it."""
    if not isinstance(rule := registry.rule_of(op.attr), registry.Elementwise):
        raise NotTyped(f"`{op.attr.__name__}` of a varied value", op.where)
    return rule.partials


def _lacks_a_rule(op: Op) -> bool:
    return op.name == "map" and not isinstance(registry.rule_of(op.attr), registry.Elementwise)


def _flows(op: Op) -> Iterator[tuple[Atom, Atom]]:
    """Each (source, destination) along which a derivative passes, other than by aliasing."""
    if op.name == "rule":
        inputs, outputs = op.args[: op.attr], [*op.args[op.attr :], *op.results]
        yield from ((x, y) for x in inputs for y in outputs)
    elif op.blocks:
        yield from ((value, var) for var, value in merges(op) if not is_memory(var))
    elif op.name == "map" and not _lacks_a_rule(op):
        yield from ((x, op.result) for x, p in zip(op.args, partials_of(op), strict=True) if p)
    elif op.name in ("product", "solve_into"):
        yield from ((op.args[1], op.args[0]), (op.args[2], op.args[0]))
    elif op.name in WRITES:
        if len(op.args) > 1 and (isinstance(op.args[0].type, Array) or not is_memory(op.args[1])):
            yield op.args[1], op.args[0]
    elif op.results and op.attr != "sign" and not is_view(op) and not loads_reference(op):
        yield from ((x, op.result) for x in op.args if op.name != "list" or not is_memory(x))


def _reached(starts: Iterable[Var], edges: dict[Var, list[Var]]) -> set[Var]:
    pending = list(found := set(starts))
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def only_adds_axes(op: Op) -> bool:
    return isinstance(op.args[0].type, Array) and all(e is None or e == WHOLE for e in index_of(op))


class Activity:
    def __init__(self, function: Block, inputs: Iterable[Var], outputs: Iterable[Atom]) -> None:
        self.aliases = Aliases(function)
        ahead: dict[Var, list[Var]] = defaultdict(list)
        behind: dict[Var, list[Var]] = defaultdict(list)
        for op in walk(function):
            for source, destination in _flows(op):
                for a in self._nodes(source):
                    for b in self._nodes(destination):
                        ahead[a].append(b)
                        behind[b].append(a)
        self._varied = _reached((n for var in inputs for n in self._nodes(var)), ahead)
        self._useful = _reached((n for var in outputs for n in self._nodes(var)), behind)
        self._active = self._varied & self._useful
        self._classify(function)

    def _nodes(self, atom: Atom) -> Iterable[Var]:
        if not isinstance(atom, Var) or not is_inexact(atom.type):
            return ()
        return self.aliases.sites(atom) if is_memory(atom) else (atom,)

    def is_varied(self, atom: Atom) -> bool:
        return not self._varied.isdisjoint(self._nodes(atom))

    def is_useful(self, atom: Atom) -> bool:
        return not self._useful.isdisjoint(self._nodes(atom))

    def is_active(self, atom: Atom) -> bool:
        return not self._active.isdisjoint(self._nodes(atom))

    def _classify(self, function: Block) -> None:
        """Sites that one variable may refer to are treated alike."""
        aliases, linked = self.aliases, defaultdict(list)
        in_place = set(aliases.writes)
        self.merged: set[Var] = set()  # sites that reach a branch's result, a loop or a list
        groups = [[site, *held] for site, held in aliases.contents.items() if held]
        for op in walk(function):
            groups += [list(aliases.sites(var)) for var, _ in merges(op) if is_memory(var)]
            if op.name in ("data", "rule") or op.name == "getitem" and not only_adds_axes(op):
                in_place |= aliases.all_sites(op.args)
            in_place.update(
                var for var in op.results if is_memory(var) and not isinstance(var.type, Array)
            )
        for group in filter(None, groups):
            self.merged.update(group)
            for site in group[1:]:
                linked[site].append(group[0])
                linked[group[0]].append(site)
        self._paired = _reached(filter(is_memory, self._active), linked)
        self._in_place = _reached(in_place, linked)

    def has_companion(self, atom: Atom) -> bool:
        """Whether some variable needs a derivative of this one's memory, if only zeros."""
        return not self._paired.isdisjoint(self.aliases.sites(atom))

    def has_shadow(self, atom: Atom) -> bool:
        """Whether its adjoint is memory that is updated in place, rather than a value."""
        return self.has_companion(atom) and not self._in_place.isdisjoint(self.aliases.sites(atom))

    def active(self, atoms: Iterable[Atom]) -> list[Var]:
        return list(filter(self.is_active, variables(atoms)))
