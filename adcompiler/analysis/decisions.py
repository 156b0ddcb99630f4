"""How the decisions of a program depend on its inputs, and what they decide.

Activity stops at a comparison or a rounding, since no derivative passes there. This does not.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from adcompiler.analysis.activity import Activity
from adcompiler.analysis.aliases import is_memory, written_by
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    blocks_of,
    carried,
    defined,
    merges,
    same,
    variables,
    walk,
)
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.rules.elementwise import constant

EQUALITIES = frozenset({operator.eq, operator.ne, np.equal, np.not_equal})
ORDERS = frozenset(
    {operator.lt, operator.le, operator.gt, operator.ge}
    | {np.less, np.less_equal, np.greater, np.greater_equal}
)
SIGNS = frozenset({np.sign, np.signbit, np.copysign, math.copysign})
DIVISIONS = frozenset({operator.truediv, np.divide})
_SCALING = DIVISIONS | {operator.mul, np.multiply}
_KEEPING_ZERO = frozenset({operator.mul, np.multiply, np.square, np.sqrt, math.sqrt})

Edges = dict[Var, list[Var]]


def _reached(starts: Iterable[Var], edges: Edges) -> set[Var]:
    pending = list(found := set(starts))
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _kind(atom: Atom) -> str:
    return atom.type.dtype.kind if isinstance(atom, Var) else ""


def _flows(op: Op) -> Iterator[tuple[Atom, Var]]:
    """Each (source, destination) between values. An index is no source of what it reads."""
    if op.blocks:
        yield from ((value, var) for var, value in merges(op))
    elif op.name in WRITES:
        sources = op.declared.sources or getattr(op.attr, "sources", slice(0))
        yield from ((x, op.args[0]) for x in op.args[sources])
    elif op.name not in ("dim", "length") and op.attr is not constant:
        sources = op.args[:1] if op.name in ("getitem", "reshape", "full", "broadcast") else op.args
        yield from ((x, y) for x in sources for y in (*op.results, *written_by(op)))


def is_in_library(op: Op) -> bool:
    return bool(op.source and op.source.call and op.source.call.is_library)


def _is_extreme(test: Op, arms: list[Atom]) -> bool:
    """Whether a choice is between the very values that are compared, as in `max`."""
    return len(arms) == 2 and all(any(same(arm, x) for x in test.args) for arm in arms)


class Decisions:
    def __init__(self, function: Block, wrt: list[Var]) -> None:
        self.function = function
        self.activity = Activity(function, wrt, function.yields)
        self.aliases = self.activity.aliases
        self._ahead: Edges = defaultdict(list)  # between numbers
        self._behind: Edges = defaultdict(list)
        self._truths: Edges = defaultdict(list)  # from what is not a float to what it is made of
        for op in walk(function):
            for source, destination in _flows(op):
                for a in self._nodes(source):
                    for b in self._nodes(destination):
                        if _kind(b) != "f" or op.name == "map" and op.attr in SIGNS:
                            self._truths[b].append(a)
                        if "b" not in (_kind(a), _kind(b)):
                            self._ahead[a].append(b)
                            self._behind[b].append(a)
            if op.name == "if":
                for result in op.results:
                    if _kind(result) in "bi":
                        self._truths[result] += variables(op.args)
        self._influenced = _reached((n for var in wrt for n in self._nodes(var)), self._ahead)
        self.deciding, self.exits, self.entries = self._deciding(), self._exits(), self._entries()
        self.divisors = self._divisors()

    def _nodes(self, atom: Atom) -> Iterable[Var]:
        return self.aliases.sites(atom) if is_memory(atom) else variables([atom])

    def _all_nodes(self, atoms: Iterable[Atom]) -> list[Var]:
        return [node for atom in atoms for node in self._nodes(atom)]

    def is_influenced(self, atom: Atom) -> bool:
        """Whether it is computed from an input, be it through rounding."""
        return not self._influenced.isdisjoint(self._nodes(atom))

    def _tests_behind(self, atoms: Iterable[Atom]) -> set[Var]:
        return _reached(self._all_nodes(atoms), self._truths)

    def _deciding(self) -> set[Var]:
        """The truth values that do more than feed a check."""
        used = list(self.function.yields)
        for op in walk(self.function):
            is_logic = op.name in ("map", "reduce", "cast") and _kind(op.result) == "b"
            used += () if is_logic or op.name == "check" else op.args
            used += [y for block in op.blocks for y in block.yields]
        return self._tests_behind(atom for atom in used if _kind(atom) == "b")

    def _exits(self) -> dict[Var, Op]:
        """For each test inside a `while` that can end it, that loop."""
        found = {}
        for op in walk(self.function):
            if op.name == "while":
                (body,) = op.blocks
                found |= dict.fromkeys(self._tests_behind(body.yields[:1]) & defined(body), op)
        return found

    def _entries(self) -> set[Var]:
        """The tests of whether a `while` makes its first trip."""
        return self._tests_behind(op.args[0] for op in walk(self.function) if op.name == "while")

    def _divisors(self) -> set[Var]:
        """The values that are zero only if a division in the same block is by zero."""
        found: set[Var] = set()
        for block in blocks_of(self.function):
            own: set[Var] = set()
            for op in reversed(block.ops):
                if op.name == "map" and op.attr in DIVISIONS:
                    own.update(variables(op.args[1:]))
                elif op.name == "map" and op.attr in _KEEPING_ZERO and op.result in own:
                    own.update(variables(op.args))
            found |= own.intersection(y for op in block.ops for y in op.results)
        return found

    def searches(self) -> Iterator[tuple[Op, Op | None]]:
        """Each test that may steer a bracketing search, with its loop, or None for recursion."""
        for op in walk(self.function):
            if op.name in LOOPS:
                yield from ((test, op) for test in self._steering(op))
            elif op.name == "if" and any(map(self._recurs, op.blocks)):
                made = map(self.aliases.definitions.get, self._tests_behind(op.args))
                tests = [test for test in made if test and self._is_test(test)]
                yield from (
                    (test, None) for test in sorted(tests, key=lambda test: str(test.where))
                )

    def _recurs(self, block: Block) -> bool:
        return any(op.name == "invoke" and op.attr.body is self.function for op in walk(block))

    def _steering(self, loop: Op) -> Iterator[Op]:
        """A search picks its next trial by a test of the last, and by nothing else."""
        own = [op for op in walk(loop.blocks[0]) if self.aliases.loops_around(op)[-1] is loop]
        tests = [op for op in own if self._is_test(op) and op.result not in self.exits]
        if not tests:
            return
        inside = defined(loop.blocks[0])
        choices = [(self._tests_behind(c), *rest) for op in own for c, *rest in self._choices(op)]
        steps = {v.param for v in carried(loop) if self._is_scaled(v.param, v.next)}
        for test in tests:
            mine = [
                (var, arms)
                for behind, var, arms in choices
                if test.result in behind and not _is_extreme(test, arms)
            ]
            if not mine and test.attr not in SIGNS:
                continue
            trial = _reached(self._all_nodes(test.args), self._behind)
            fed_back = [(var, arms) for var, arms in mine if not trial.isdisjoint(self._nodes(var))]
            if (test.attr in SIGNS and test.result in trial) or any(
                not steps.isdisjoint(trial) or self._only_moves(var, arms, trial & inside)
                for var, arms in fed_back
            ):
                yield test

    def _is_test(self, op: Op) -> bool:
        if op.name != "map" or op.attr not in ORDERS | SIGNS or is_in_library(op):
            return False
        return any(_kind(x) == "f" and self.activity.is_varied(x) for x in op.args)

    def _choices(self, op: Op) -> Iterator[tuple[list[Atom], Var, list[Atom]]]:
        """The condition, a float that it chooses, and what that is chosen from."""
        if op.name == "map" and op.attr is np.where and _kind(op.result) == "f":
            yield list(op.args[:1]), op.result, list(op.args[1:])
        elif op.name == "if":
            made = {var for block in op.blocks for var in defined(block)}
            for k, result in enumerate(op.results):
                arms = [block.yields[k] for block in op.blocks]
                if _kind(result) == "f":
                    yield list(op.args), result, [] if made & set(variables(arms)) else arms
            for store in (inner for block in op.blocks for inner in walk(block)):
                if store.name == "setitem" and _kind(store.args[0]) == "f":
                    value = store.args[1]
                    yield list(op.args), store.args[0], [] if value in made else [value]
        elif op.name == "setitem" and _kind(op.args[0]) == "f":
            if masks := [x for x in op.args[2:] if _kind(x) in "bi" and is_memory(x)]:
                yield masks, op.args[0], [op.args[1]]

    def _only_moves(self, var: Var, arms: list[Atom], trial: set[Var]) -> bool:
        """Whether this state has no derivative, or only takes over points made from itself."""
        if not self.activity.is_varied(var):
            return True
        if not arms or len(variables(arms)) < len(arms):
            return False
        later = _reached(self._nodes(var), self._ahead)
        is_own = all(not later.isdisjoint(self._nodes(arm)) for arm in arms)
        return is_own and not trial.isdisjoint(self._all_nodes(arms))

    def _is_scaled(self, param: Var, following: Atom) -> bool:
        """Whether a loop multiplies this variable by a constant, as it does a shrinking step."""
        made = self.aliases.definitions.get(following) if isinstance(following, Var) else None
        if made is None or made.name != "map" or made.attr not in _SCALING:
            return False
        return variables(made.args) == [param]
