"""Finds the tests that may steer a bracketing search: state that feeds back through a comparison.

Clamps and thresholds feed back too. A search is told from those by how little its state is made of:
it has no derivative, or takes over points that were made from itself, or moves by a shrinking step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adcompiler.analysis.aliases import is_memory, written_by
from adcompiler.analysis.decisions import (
    DIVISIONS,
    ORDERS,
    PRODUCTS,
    SIGNS,
    Decisions,
    Edges,
    is_in_library,
    kind_of,
    reached,
)
from adcompiler.ir.nodes import Atom, Op, Var, carried, same, variables, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.rules.elementwise import constant

MOST_LOGIC = 32  # operations between a test and the choice that it makes
_SCALING = DIVISIONS | PRODUCTS


class Choice(NamedTuple):
    test: Op
    chosen: Var
    arms: list[Atom]  # what it is chosen from, if those are at hand and only moved


def searches(decisions: Decisions) -> dict[Op, Op | None]:
    """Each such test with its loop, or with None where its trials cannot be followed."""
    finder = _Finder(decisions)
    return dict(finder.in_recursion()) | dict(finder.by_any_route()) | dict(finder.in_loops())


def components(edges: Edges) -> dict[Var, Var]:
    """For each node, one node that stands for all those on a cycle with it."""
    order, seen, behind = [], set(), defaultdict(list)
    for start in list(edges):
        stack = [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while stack:
            node, rest = stack[-1]
            for following in rest:
                behind[following].append(node)
                if following not in seen:
                    seen.add(following)
                    stack.append((following, iter(edges.get(following, ()))))
                    break
            else:
                order.append(stack.pop()[0])
    found: dict[Var, Var] = {}
    for leader in reversed(order):
        pending = [leader]
        while pending:
            if (node := pending.pop()) not in found:
                found[node] = leader
                pending += behind[node]
    return found


class _Finder:
    def __init__(self, decisions: Decisions) -> None:
        self.decisions, self.aliases = decisions, decisions.aliases
        self.ops = list(walk(decisions.function))
        self._flat: set[Atom] = set()  # the signs of determinants, and what is made of just those
        for op in self.ops:
            if op.name == "primitive" and op.attr.fn is np.linalg.slogdet:
                self._flat.update(y for y in op.results[:1] if kind_of(y) == "f")
            elif self._flat and op.name == "map" and not any(map(self._is_varied, op.args)):
                self._flat.add(op.result)

    def _is_test(self, op: Op) -> bool:
        if op.name != "map" or not (op.attr in ORDERS or op.attr in SIGNS) or is_in_library(op):
            return False
        return any(kind_of(x) == "f" and self._is_varied(x) for x in op.args)

    def _tests(self, conditions: list[Atom]) -> list[Op]:
        """Those that these conditions are made of."""
        found, pending = [], variables(conditions)
        for _ in range(MOST_LOGIC):
            if pending and (op := self.aliases.definitions.get(var := pending.pop())):
                if self._is_test(op) or op.name != "map" and self._picks(op):
                    found.append(op)
                elif op.name == "if" and kind_of(var) == "b":
                    k = op.results.index(var)
                    pending += variables([*op.args, *(block.yields[k] for block in op.blocks)])
                elif op.name in ("map", "reduce", "cast", "nonzero"):
                    pending += [x for x in variables(op.args) if not self._is_varied(x)]
        return found

    def _is_varied(self, atom: Atom) -> bool:
        return atom not in self._flat and self.decisions.activity.is_varied(atom)

    def in_recursion(self) -> Iterator[tuple[Op, None]]:
        def recurs(op: Op) -> bool:
            return op.name == "invoke" and op.attr.body is self.decisions.function

        for op in self.ops if any(map(recurs, self.ops)) else ():
            if op.name == "if" and any(recurs(inner) for arm in op.blocks for inner in walk(arm)):
                yield from ((test, None) for test in self._tests(list(op.args)))

    def in_loops(self) -> Iterator[tuple[Op, Op | None]]:
        inside = [op for op in self.ops if self.aliases.loops_around(op)]
        if not (choices := [choice for op in inside for choice in self._choices(op)]):
            return
        nodes, all_nodes = self.decisions.nodes, self.decisions.all_nodes
        edges: Edges = defaultdict(list, {k: list(v) for k, v in self.decisions.ahead.items()})
        by_data = components(edges)
        for test, chosen, _ in choices:
            for node in all_nodes(test.args):
                edges[node].append(test.result)
            edges[test.result] += nodes(chosen)
        cycles, stepped = components(edges), reached(self._steps(), self.decisions.ahead)
        state = {v.param for op in self.ops if op.name in LOOPS for v in carried(op)}

        def only_moves(chosen: Var, arms: list[Atom]) -> bool:
            own = {by_data.get(node) for node in nodes(chosen)}
            is_kept = len(arms) == 1 or not state.isdisjoint(variables(arms))
            return is_kept and all(any(by_data.get(n) in own for n in nodes(arm)) for arm in arms)

        for test, chosen, arms in choices:
            loops = self.aliases.loops_around(test)
            feeds_back = any(cycles.get(node) is cycles[test.result] for node in nodes(chosen))
            if loops and feeds_back and test.result not in self.decisions.exits:
                is_stepped = not stepped.isdisjoint(nodes(chosen))
                if is_stepped or not self._is_varied(chosen) or only_moves(chosen, arms):
                    yield test, loops[-1] if self._is_test(test) else None

    def by_any_route(self) -> Iterator[tuple[Op, Op | None]]:
        """State with no derivative may be steered by an index, or by a truth value's product."""
        decisions, aliases = self.decisions, self.aliases
        inside = [op for op in self.ops if aliases.loops_around(op)]
        tests = [op for op in inside if self._is_test(op) or self._picks(op)]
        # A test that ends a loop may steer one around it, as in a search digit by digit.
        last = {x for x, loop in decisions.exits.items() if not aliases.loops_around(loop)}
        if not (tests := [op for op in tests if op.result not in last]):
            return
        edges: Edges = defaultdict(list, {k: list(v) for k, v in decisions.ahead.items()})
        for op in inside:
            if not op.blocks and op.name not in ("dim", "length") and op.attr is not constant:
                ends = decisions.all_nodes([*op.results, *written_by(op)])
                for node in decisions.all_nodes(op.args):
                    edges[node] += [end for end in ends if end not in last]
            elif op.name == "if":  # which chooses an index
                for node in variables(op.args):
                    edges[node] += [y for y in op.results if kind_of(y) in "bi"]
            elif op.name == "while":
                for node in variables([op.args[0], op.blocks[0].yields[0]]):
                    edges[node] += [y for y in op.results if not self._is_varied(y)]
        state = [v.param for op in self.ops if op.name in LOOPS for v in carried(op)]
        state += [target for op in inside for target in written_by(op)]
        fixed = [var for var in state if kind_of(var) == "f" and not self._is_varied(var)]
        cycles = components(edges)
        steered = {cycles.get(node) for node in decisions.all_nodes(fixed)} - {None}
        for test in (test for test in tests if cycles.get(test.result) in steered):
            loops = aliases.loops_around(decisions.exits.get(test.result, test))
            yield test, loops[-1] if self._is_test(test) else None

    def _picks(self, op: Op) -> bool:
        """Whether it is one of the library's, which finds a place as `argmin` does."""
        if op.attr is np.signbit or op.name in ("primitive", "evaluate", "determinant"):
            return any(map(self._is_varied, op.args)) and not all(map(self._is_varied, op.results))
        is_order = op.name == "map" and op.attr in ORDERS | SIGNS and is_in_library(op)
        return is_order and any(map(self._is_varied, op.args))

    def _choices(self, op: Op) -> Iterator[Choice]:
        for conditions, chosen, arms in self._selections(op):
            for test in self._tests(conditions) if kind_of(chosen) == "f" else ():
                is_extreme = len(arms) == 2 and all(
                    any(same(a, x) for x in test.args) for a in arms
                )
                if not is_extreme:  # as in `max`
                    yield Choice(test, chosen, arms)
        if self._is_test(op) and op.attr in SIGNS:
            yield from (Choice(op, y, []) for y in op.results if kind_of(y) == "f")

    def _selections(self, op: Op) -> Iterator[tuple[list[Atom], Var, list[Atom]]]:
        if op.name == "map" and op.attr is np.where:
            yield list(op.args[:1]), op.result, list(op.args[1:])
        elif op.name == "setitem":
            if masks := [x for x in op.args[2:] if kind_of(x) in "bi" and is_memory(x)]:
                yield masks, op.args[0], [op.args[1]]
        elif op.name == "if":
            own = [inner for block in op.blocks for inner in block.ops]
            made = {y for inner in own if inner.name != "getitem" for y in inner.results}
            for k, result in enumerate(op.results):
                arms = [block.yields[k] for block in op.blocks]
                yield list(op.args), result, arms if made.isdisjoint(variables(arms)) else []
            for store in (inner for inner in own if inner.name == "setitem"):
                target, value = store.args[:2]
                yield list(op.args), target, [] if value in made else [value]

    def _steps(self) -> Iterator[Var]:
        """The floats that a loop multiplies by a constant, as it does a shrinking step."""
        for v in (v for op in self.ops if op.name in LOOPS for v in carried(op)):
            made = self.aliases.definitions.get(v.next) if kind_of(v.next) == "f" else None
            if made and made.name == "map" and made.attr in _SCALING:
                yield from [v.param] * (variables(made.args) == [v.param])
