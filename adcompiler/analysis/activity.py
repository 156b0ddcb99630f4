"""Which values need a derivative: those varied by the inputs, and useful to the results.

Activity is about memory, not names. A scalar is its own node of the graph; an array is its sites.
A function is analysed by itself. Its callers see its `Dependence`, and it sees their `Context`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from adcompiler.analysis.aliases import (
    Aliases,
    is_memory,
    is_view,
    loads_reference,
    stored_references,
    summarised,
)
from adcompiler.ir.attributes import DeterminantPart, Function, Python
from adcompiler.ir.indexing import WHOLE, index_of
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, Var, merges, variables, walk
from adcompiler.ir.operations import Derivative, Effect
from adcompiler.ir.types import OBJECT, RECORD, Array, ListOf, is_complex, is_inexact, may_vary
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


@dataclass(frozen=True)
class Dependence:
    """What a function does to derivatives. Its parameters and then its results are numbered."""

    flows: frozenset[tuple[int, int]] = frozenset()  # to a result, or to a parameter that it writes
    in_place: frozenset[int] = frozenset()  # indexed or written
    merged: frozenset[int] = frozenset()  # parameters whose shadows the forward sweep passes on


@dataclass(frozen=True)
class Context:
    """What a caller asks of a function's derivative. Parameters and results are numbered alike."""

    varied: frozenset[int]
    useful: frozenset[int]
    paired: frozenset[int]  # memory whose shadow or tangent crosses the call
    changed: frozenset[int]  # memory that is written after the call
    unbounded: frozenset[int] = frozenset()  # see `Finiteness`
    steep: frozenset[int] = frozenset()
    overflowing: frozenset[int] = frozenset()  # see `Overflow`

    def widened(self, other: Context) -> Context:
        """One that serves both, if they agree on what is useful and paired."""
        more = ("varied", "changed", "unbounded", "steep", "overflowing")
        return replace(self, **{key: getattr(self, key) | getattr(other, key) for key in more})

    def covers(self, other: Context) -> bool:
        same = (self.useful, self.paired) == (other.useful, other.paired)
        return same and self.widened(other) == self


def dependence(function: Function) -> Dependence:
    return summarised(function, _dependence, Dependence())


def _dependence(body: Block) -> Dependence:
    activity, count = Activity(body, [], []), len(body.params)
    aliases, ends = activity.aliases, [*body.params, *body.yields]
    outputs = {k: {p} for k, p in enumerate(body.params) if p in aliases.writes}
    outputs |= {k: set(activity.made(y, body)) for k, y in enumerate(body.yields, count)}
    flows = {
        (source, k)
        for k, nodes in outputs.items()
        for found in [reached(nodes, activity.behind)]
        for source, param in enumerate(body.params)
        if param in found and source != k
    }
    passed_on = activity.merged | aliases.all_sites(body.yields)
    # A function that reads all of an array anyway may as well return its adjoint.
    whole = {x for op in body.ops if op.name in ("map", "reduce", "matmul") for x in op.args}
    whole = {
        p for p in body.params if p in whole and p not in passed_on and p not in aliases.writes
    }
    return Dependence(
        frozenset(flows),
        frozenset(k for k, x in enumerate(ends) if activity.is_in_place(x) and x not in whole),
        frozenset(
            k for k, p in enumerate(body.params) if p in passed_on or isinstance(p.type, ListOf)
        ),
    )


def _flows(op: Op, aliases: Aliases) -> Iterator[tuple[Atom, Atom]]:
    """Each (source, destination) along which a derivative passes, other than by aliasing."""
    declared = op.declared
    if declared.derivative is Derivative.NONE or op.attr is DeterminantPart.SIGN:
        return
    if op.name == "invoke":
        if any(var.type is RECORD for var in variables((*op.args, *op.results))):
            raise NotTyped("a higher derivative of a function that is not inlined", op.where)
        ends = [*op.args, *map(aliases.made_for, op.results)]
        yield from ((ends[i], ends[j]) for i, j in dependence(op.attr).flows)
    elif op.name == "rule":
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
        sources = op.args[declared.sources or getattr(op.attr, "sources", slice(None))]
        yield from ((x, y) for x in sources if not _is_among(x, references) for y in targets)


def _is_among(atom: Atom, found: list[Var]) -> bool:
    return isinstance(atom, Var) and atom in found


def reached(starts: Iterable[Var], edges: dict[Var, list[Var]]) -> set[Var]:
    pending = list(found := set(starts))
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def only_adds_axes(op: Op) -> bool:
    return isinstance(op.args[0].type, Array) and all(e is None or e == WHOLE for e in index_of(op))


class Activity:
    def __init__(
        self,
        function: Block,
        inputs: Iterable[Var] = (),
        outputs: Iterable[Atom] = (),
        context: Context | None = None,
    ) -> None:
        """For a function that others call, `context` gives the inputs and outputs."""
        self.context = context
        ends, count = [*function.params, *function.yields], len(function.params)
        self.aliases = Aliases(function, [ends[k] for k in context.changed] if context else ())
        if context:
            inputs = [ends[k] for k in context.varied]
            outputs = [ends[k] for k in context.useful if k < count]
            outputs += [
                n for k in context.useful if k >= count for n in self.made(ends[k], function)
            ]
        ahead: dict[Var, list[Var]] = defaultdict(list)
        behind: dict[Var, list[Var]] = defaultdict(list)
        self.behind = behind
        for op in walk(function):
            for source, destination in _flows(op, self.aliases):
                for a in self.nodes(source):
                    for b in self.nodes(destination):
                        ahead[a].append(b)
                        behind[b].append(a)
        self._varied = reached((n for var in inputs for n in self.nodes(var)), ahead)
        self._useful = reached((n for var in outputs for n in self.nodes(var)), behind)
        self._active = {node for node in self._varied & self._useful if is_inexact(node.type)}
        self._classify(function, [ends[k] for k in context.paired] if context else [])

    def nodes(self, atom: Atom) -> Iterable[Var]:
        if not isinstance(atom, Var) or not may_vary(atom.type):
            return ()
        return self.aliases.sites(atom) if is_memory(atom) else (atom,)

    def made(self, result: Atom, function: Block) -> list[Var]:
        """The nodes of a function's result, other than the memory that it was given."""
        return [n for n in self.nodes(result) if not (is_memory(n) and n in function.params)]

    def is_varied(self, atom: Atom) -> bool:
        return not self._varied.isdisjoint(self.nodes(atom))

    def is_useful(self, atom: Atom) -> bool:
        return not self._useful.isdisjoint(self.nodes(atom))

    def is_active(self, atom: Atom) -> bool:
        return not self._active.isdisjoint(self.nodes(atom))

    def _classify(self, function: Block, crossing: list[Var]) -> None:
        """Sites that one variable may refer to are treated alike."""
        aliases, linked = self.aliases, defaultdict(list)
        paired = aliases.all_sites(crossing)
        in_place = {*aliases.writes, *paired}
        self.merged: set[Var] = set()  # sites that reach a branch's result, a loop or a list
        groups = [[site, *held] for site, held in aliases.contents.items() if held]
        for op in walk(function):
            groups += [list(aliases.sites(var)) for var, _ in merges(op) if is_memory(var)]
            if op.name in ("data", "rule") or op.name == "getitem" and not only_adds_axes(op):
                in_place |= aliases.all_sites(op.args)
            in_place.update(
                var for var in op.results if is_memory(var) and not isinstance(var.type, Array)
            )
            if op.name == "invoke":
                groups += self._across(op, in_place, paired)
        groups += [list(aliases.sites(var)) for var in crossing if var not in function.params]
        for group in filter(None, groups):
            self.merged.update(group)
            for site in group[1:]:
                linked[site].append(group[0])
                linked[group[0]].append(site)
        self._paired = reached([*filter(is_memory, self._active), *paired], linked)
        self._in_place = reached(in_place, linked)

    def _across(self, op: Op, in_place: set[Var], paired: set[Var]) -> list[list[Var]]:
        """Add what a function does to memory, and return the sites that it merges."""
        aliases, found, ends = self.aliases, dependence(op.attr), (*op.args, *op.results)
        shared = [y for y in op.results if is_memory(y) and y not in aliases.sites(y)]
        flat = [x for x in ends if is_memory(x) and not isinstance(x.type, Array)]
        indexed = [ends[k] for k in found.in_place if k < len(op.args) or ends[k] in shared]
        in_place |= aliases.all_sites([*indexed, *flat])
        groups = [[var] for var in (*shared, *(ends[k] for k in found.merged))]
        # A function cannot make the shadow of flat memory for itself, as it knows no length.
        given = [ends[k] for k in found.merged if ends[k] in flat and is_inexact(ends[k].type)]
        if given:
            groups.append([*given, *(y for y in op.results if is_inexact(y.type))])
            paired |= aliases.all_sites(given if self.active(ends) else ())
        return [list(aliases.all_sites(group)) for group in groups]

    def is_in_place(self, atom: Atom) -> bool:
        return not self._in_place.isdisjoint(self.aliases.sites(atom))

    def has_companion(self, atom: Atom) -> bool:
        """Whether some variable needs a derivative of this one's memory, if only zeros."""
        return not self._paired.isdisjoint(self.aliases.sites(atom))

    def has_shadow(self, atom: Atom) -> bool:
        """Whether its adjoint is memory that is updated in place, rather than a value."""
        return self.has_companion(atom) and self.is_in_place(atom)

    def active(self, atoms: Iterable[Atom]) -> list[Var]:
        return list(filter(self.is_active, variables(atoms)))
