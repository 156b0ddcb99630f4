"""Which values need a derivative: those varied by the inputs, and useful to the results.

Activity is about memory, not names. A scalar is its own node of the graph; an array is its sites.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from adcompiler.analysis.aliases import (
    Aliases,
    is_memory,
    is_view,
    loads_reference,
    stored_references,
)
from adcompiler.ir.attributes import DeterminantPart, Python
from adcompiler.ir.indexing import WHOLE, index_of
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, merges, variables, walk
from adcompiler.ir.operations import Derivative, Effect
from adcompiler.ir.types import OBJECT, Array, is_complex, is_inexact, may_vary
from adcompiler.rules import registry
from adcompiler.rules.complex_parts import OF_PARTS

WORLD = Var(OBJECT, "world")  # files, streams and all else that one call may leave for another


def _partials(op: Op) -> tuple[object, ...] | None:
    if op.attr in OF_PARTS and any(is_complex(x.type) for x in variables((*op.args, op.result))):
        return OF_PARTS[op.attr]
    rule = registry.rule_of(op.attr)
    return rule.partials if isinstance(rule, registry.Elementwise) else None


def partials_of(op: Op) -> tuple[object, ...]:
    """A function with no rule passes activity on, and is refused only if that reaches it."""
    if (partials := _partials(op)) is None:
        raise NotTyped(f"`{op.attr.__name__}` of a varied value", op.where)
    return partials


def without_derivative(op: Op) -> NotTyped:
    """For an operation that has none, and whose result is active."""
    if isinstance(op.attr, Python):
        return NotTyped("a varied value that passes through a call to Python", op.where)
    return NotTyped(f"an inner derivative of a {op.name}", op.where)


def _flows(op: Op) -> Iterator[tuple[Atom, Atom]]:
    """Each (source, destination) along which a derivative passes, other than by aliasing."""
    declared = op.declared
    if declared.derivative is Derivative.NONE or op.attr is DeterminantPart.SIGN:
        return
    if op.name == "rule":
        inputs, outputs = op.args[: op.attr], [*op.args[op.attr :], *op.results]
        yield from ((x, y) for x in inputs for y in outputs)
    elif op.blocks:
        yield from ((value, var) for var, value in merges(op) if not is_memory(var))
    elif op.name == "map" and (partials := _partials(op)) is not None:
        yield from ((x, op.result) for x, p in zip(op.args, partials, strict=True) if p)
    elif isinstance(op.attr, Python):
        sources = () if op.attr.inert else (*op.args, *[WORLD] * op.attr.receives)
        yield from ((x, y) for x in sources for y in (*op.results, *[WORLD] * op.attr.sends))
    elif not is_view(op) and not loads_reference(op):
        targets = op.args[:1] if declared.effect is Effect.WRITES else op.results
        references = stored_references(op)
        sources = op.args[declared.sources or slice(None)]
        yield from ((x, y) for x in sources if not _is_among(x, references) for y in targets)


def _is_among(atom: Atom, found: list[Var]) -> bool:
    return isinstance(atom, Var) and atom in found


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
        self._active = {node for node in self._varied & self._useful if is_inexact(node.type)}
        self._classify(function)

    def _nodes(self, atom: Atom) -> Iterable[Var]:
        if not isinstance(atom, Var) or not may_vary(atom.type):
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
