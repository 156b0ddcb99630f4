"""How the decisions of a program depend on its inputs, and what they decide.

Activity stops at a comparison or a rounding, since no derivative passes there. This does not.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from adcompiler.analysis.activity import Activity, reached
from adcompiler.analysis.aliases import is_memory, written_by
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Op,
    Var,
    blocks_of,
    defined,
    merges,
    variables,
    walk,
)
from adcompiler.ir.operations import WRITES
from adcompiler.rules.elementwise import constant

EQUALITIES = frozenset({operator.eq, operator.ne, np.equal, np.not_equal})
ORDERS = frozenset(
    {operator.lt, operator.le, operator.gt, operator.ge}
    | {np.less, np.less_equal, np.greater, np.greater_equal}
)
SIGNS = frozenset({np.sign, np.signbit, np.copysign, math.copysign, np.heaviside})
SUMS = frozenset({operator.add, np.add})
PRODUCTS = frozenset({operator.mul, np.multiply})
DIVISIONS = frozenset({operator.truediv, np.divide})
ABSOLUTE = frozenset({abs, operator.abs, math.fabs, np.abs, np.fabs})
POWERS = frozenset({operator.pow, np.power, math.pow, np.float_power})
_LEVELLING = frozenset(
    {np.exp, np.expm1, np.tanh, np.arctan, np.reciprocal, math.exp, math.tanh, math.atan, math.erf}
)
_KEEPING_ZERO = PRODUCTS | {np.square, np.sqrt, math.sqrt}

Edges = dict[Var, list[Var]]


def kind_of(atom: Atom) -> str:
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


def signed(fn: object, operands: Sequence[Atom]) -> Atom:
    """The operand whose sign one of `SIGNS` takes."""
    return operands[0 if fn is np.heaviside else -1]


def is_in_library(op: Op) -> bool:
    return bool(op.source and op.source.call and op.source.call.is_library)


def shows_ties(op: Op) -> bool:
    return bool(op.source and op.source.call and op.source.call.shows_ties)


class Decisions:
    def __init__(self, function: Block, wrt: list[Var]) -> None:
        self.function = function
        self.activity = Activity(function, wrt, function.yields)
        self.aliases = self.activity.aliases
        self.ahead: Edges = defaultdict(list)  # between numbers
        self._truths: Edges = defaultdict(list)  # from what is not a float to what it is made of
        for op in walk(function):
            for source, destination in _flows(op):
                for a in self.nodes(source):
                    for b in self.nodes(destination):
                        if kind_of(b) != "f" or op.name == "map" and op.attr in SIGNS:
                            self._truths[b].append(a)
                        if "b" not in (kind_of(a), kind_of(b)):
                            self.ahead[a].append(b)
            if op.name == "if":
                for result in op.results:
                    if kind_of(result) in "bi":
                        self._truths[result] += variables(op.args)
        self._influenced = reached((n for var in wrt for n in self.nodes(var)), self.ahead)
        self.deciding, self.exits, self.entries = self._deciding(), self._exits(), self._entries()
        self.divisors, self.absorbed = self._divisors(), self._absorbed()

    def nodes(self, atom: Atom) -> Iterable[Var]:
        return self.aliases.sites(atom) if is_memory(atom) else variables([atom])

    def all_nodes(self, atoms: Iterable[Atom]) -> list[Var]:
        return [node for atom in atoms for node in self.nodes(atom)]

    def is_influenced(self, atom: Atom) -> bool:
        """Whether it is computed from an input, be it through rounding."""
        return not self._influenced.isdisjoint(self.nodes(atom))

    @functools.cached_property
    def pooled(self) -> set[Var]:
        """The arrays of truth values that are counted, as they are by `any` and `all`."""
        sums = (op for op in walk(self.function) if op.name == "reduce")
        return self._tests_behind(op.args[0] for op in sums if kind_of(op.args[0]) != "f")

    def _tests_behind(self, atoms: Iterable[Atom]) -> set[Var]:
        return reached(self.all_nodes(atoms), self._truths)

    def _deciding(self) -> set[Var]:
        """The truth values that do more than feed a check."""
        used = list(self.function.yields)
        for op in walk(self.function):
            is_logic = op.name in ("map", "reduce", "cast") and kind_of(op.result) == "b"
            used += () if is_logic or op.name == "check" else op.args
            used += [y for block in op.blocks for y in block.yields]
        return self._tests_behind(atom for atom in used if kind_of(atom) == "b")

    def _exits(self) -> dict[Var, Op]:
        """For each test inside a `while` that can end it, that loop."""
        found: dict[Var, Op] = {}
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

    def _absorbed(self) -> set[Var]:
        """The values from which arithmetic leads to something that hides infinity or NaN."""
        found: set[Var] = set()
        for op in reversed(list(walk(self.function))):
            if op.name == "map" and op.attr in DIVISIONS:
                found.update(variables(op.args[op.result not in found :]))
            elif op.name == "map" and op.result in self.deciding and not is_in_library(op):
                found.update(x for x in op.args if kind_of(x) == "f")  # a test passes NaN over
            elif op.name in ("map", "cast") and (op.result in found or op.attr in _LEVELLING):
                found.update(variables(op.args))
        return found
