"""The source, with each assignment tagged by whether it is varied, useful, both or neither."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import gast

from adcompiler.analysis.activity import Activity
from adcompiler.api.derivative import Derivative
from adcompiler.cli import by_name
from adcompiler.cli.by_name import ASSIGNMENTS, tag
from adcompiler.cli.samples import Sample
from adcompiler.export.signature import parameters_of
from adcompiler.frontend.source import Source
from adcompiler.frontend.state.machine import AlwaysRaises, Machine, Target
from adcompiler.frontend.state.values import Maybe, Ref, Rows, Value, is_numeric
from adcompiler.frontend.trace import Tracer
from adcompiler.ir.nodes import Atom, NotTyped, Op, Var, type_of
from adcompiler.ir.types import Scalar, is_inexact
from adcompiler.typed.program import faults_as_refusals

LITERALS = gast.List, gast.Tuple
ORDER = ["ACTIVE", "VARIED", "USEFUL", "NONE"]
Tags = dict[Any, str]  # by node


def _parts(value: Value, seen: set[Ref]) -> Iterator[Any]:
    """The numbers, arrays and objects in a value."""
    if is_numeric(value):
        yield value
    elif isinstance(value, Ref) and value not in seen:
        seen.add(value)
        yield value
        yield from _parts(tuple(value.fields.values()), seen)
    elif isinstance(value, tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _parts(part, seen)
    elif isinstance(value, Maybe | Rows):
        yield from _parts(value.value if isinstance(value, Maybe) else value.columns, seen)


class Observer(Machine):
    """Notes the values of assignments and of literals' elements.

    Each float among them becomes a variable of its own. Otherwise a constant would have no
    activity, and a copy would share that of its original.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.keeps_functions = False  # each call has its own activity
        self.sources: dict[int, Source] = {}
        self.values: dict[Any, list[Atom]] = defaultdict(list)
        self.holders: dict[Ref, set[Any]] = defaultdict(set)

    def evaluate(self, node: Any) -> Value:
        parent, value = self.node, super().evaluate(node)
        if self.scope.is_library:
            return value
        self.sources.setdefault(id(self.scope.source), self.scope.source)
        if isinstance(parent, ASSIGNMENTS) and node is parent.value:
            self._note(parent, value := self._own(value))
        elif isinstance(parent, LITERALS) and any(node is element for element in parent.elts):
            self._note(node, value := self._own(value))
        elif isinstance(parent, gast.AugAssign) and isinstance(parent.target, gast.Subscript):
            self._note(parent, value if node is parent.target.value else None)
        return value

    def write(self, ref: Ref, key: Any, value: Value) -> None:
        super().write(ref, key, value)
        is_update = isinstance(self.node, gast.AugAssign) and not self.scope.is_library
        for node in [*self.holders.get(ref, ()), *[self.node] * is_update]:
            self._note(node, value)

    def _own(self, value: Value) -> Value:
        kind = type_of(value) if is_numeric(value) else None
        if not isinstance(kind, Scalar) or not is_inexact(kind):
            return value
        self.b.add(op := Op("cast", (value,), (Var(kind),)))
        return op.result

    def _note(self, node: Any, value: Value) -> None:
        for part in _parts(value, set()):
            if isinstance(part, Ref):
                self.holders[part].add(node)
            else:
                self.values[node].append(part)


def _analysed(derivative: Derivative, sample: Sample) -> tuple[list[Source], Tags]:
    parameters, wrt = parameters_of(derivative, sample.args, sample.kwargs)
    keys = [p.key for p in wrt]

    def finish(m: Any, value: Value) -> tuple[list[Source], Tags]:
        outputs = [part for part in _parts(value, set()) if not isinstance(part, Ref)]
        if not m.inputs.entangled.isdisjoint(keys) or not (outputs or value is None):
            m.refuse("arguments or a result whose structure shows only at run time")
        inputs = [leaf.var for leaf in m.inputs.leaves if leaf.path.root in keys]
        activity = Activity(m.inputs.finished(m, outputs), inputs, outputs)
        tags = {
            node: _strongest(tag(activity.is_varied(a), activity.is_useful(a)) for a in atoms)
            for node, atoms in m.values.items()
            if any(is_inexact(type_of(atom)) for atom in atoms)
        }
        return list(m.sources.values()), tags

    args = [p.value for p in parameters if isinstance(p.key, int)]
    kwargs = {p.key: p.value for p in parameters if isinstance(p.key, str)}
    refusal = None
    # Each can hold some things that the other cannot.
    for target in (Target(), Target(native=True)):
        try:
            with faults_as_refusals():
                tracer = Tracer(target, varied=keys, machine=Observer)
                return tracer.run(derivative.primal, args, kwargs, finish)
        except NotTyped as error:
            refusal = refusal or error
    assert refusal is not None
    raise refusal


def _strongest(tags: Iterable[str]) -> str:
    return min(tags, key=ORDER.index)


def rows(derivative: Derivative, sample: Sample) -> Iterator[str]:
    try:
        sources, tags = _analysed(derivative, sample)
    except NotTyped as refusal:
        if isinstance(refusal, AlwaysRaises):
            derivative.record(tuple(sample.args), sample.kwargs)
        wrt = parameters_of(derivative, sample.args, sample.kwargs)[1]
        source, tags = by_name.analysed(derivative.primal, {p.name for p in wrt})
        sources, where = [source], refusal.obstacle.where
        yield f"\nActivity is decided at run time, because of {refusal.obstacle.what}"
        yield f"({where}). " * bool(where) + "These tags go by names alone, and may say too much."
    # The target, then its helpers. An inner function is shown within its owner.
    shown: list[Source] = []
    for source in sources:
        if not any(_contains(other, source) for other in shown):
            shown.append(source)
            yield f"\n{source.file}:{source.tree.lineno}"
            yield from _listing(source, tags)


def _contains(outer: Source, inner: Source) -> bool:
    return any(node is inner.tree for node in gast.walk(outer.tree))


def _listing(source: Source, tags: Tags) -> Iterator[str]:
    statements: dict[int, list[str]] = defaultdict(list)
    elements: dict[int, list[Any]] = defaultdict(list)
    for node in gast.walk(source.tree):
        if isinstance(node, ASSIGNMENTS) and node.value is not None:
            statements[node.lineno].append(tags.get(node, "NONE"))
        elif isinstance(node, LITERALS) and any(element in tags for element in node.elts):
            for element in node.elts:
                if not isinstance(element, (*LITERALS, gast.Starred)):
                    elements[element.lineno].append(element)
    for number in range(source.tree.lineno, source.tree.end_lineno + 1):
        line = source.lines[number - 1].rstrip()
        label = f"[{_strongest(statements[number])}]" if number in statements else ""
        yield f"{number:5}  {label:10}  {line.expandtabs(4)}".rstrip()
        for element in sorted(elements[number], key=lambda node: node.col_offset):
            end = element.end_col_offset if element.end_lineno == number else None
            before = line.encode()[: element.col_offset].decode().expandtabs(4)
            marks = "^" * len(line.encode()[element.col_offset : end].decode())
            yield f"{'':9}{'[' + tags.get(element, 'NONE') + ']':10}{' ' * len(before)}{marks}"
