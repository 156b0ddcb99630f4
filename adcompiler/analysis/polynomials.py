"""Integers as sums of products of variables, such as a place `i * m + j` in a flat array."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Op, Var

MOST_DEPTH = 12


@dataclass(frozen=True)
class Polynomial:
    terms: Mapping[tuple[Var, ...], int]  # each product's factor

    @staticmethod
    def of(atom: Atom, definitions: Mapping[Var, Op], depth: int = 0) -> Polynomial:
        """In the variables that `definitions` does not show to be sums or products."""
        if not isinstance(atom, Var):
            return Polynomial({(): int(atom)} if atom else {})
        op = definitions.get(atom) if depth < MOST_DEPTH else None
        if not op or op.name != "map" or op.attr not in (operator.add, operator.sub, operator.mul):
            return Polynomial({(atom,): 1})
        first, second = (Polynomial.of(x, definitions, depth + 1) for x in op.args)
        found: Counter[tuple[Var, ...]] = Counter()
        if op.attr is operator.mul:
            for a, k in first.terms.items():
                for c, n in second.terms.items():
                    found[(*a, *c)] += k * n
        else:
            found.update(first.terms)
            (found.update if op.attr is operator.add else found.subtract)(second.terms)
        return Polynomial({factors: k for factors, k in found.items() if k})

    def equals(self, other: Polynomial) -> bool:
        return self._unordered() == other._unordered()

    def _unordered(self) -> Counter[tuple[int, ...]]:
        found: Counter[tuple[int, ...]] = Counter()
        for factors, k in self.terms.items():
            found[tuple(sorted(map(id, factors)))] += k
        return found

    def is_free_of(self, names: Collection[Var]) -> bool:
        return not any(var in names for factors in self.terms for var in factors)

    def slope(self, index: Var) -> Polynomial:
        """What multiplies `index`. It holds the index again, unless this is linear in it."""
        found: Counter[tuple[Var, ...]] = Counter()
        for factors, k in self.terms.items():
            if index in factors:
                at = factors.index(index)
                found[factors[:at] + factors[at + 1 :]] += k
        return Polynomial(found)

    def built(self, b: Builder, values: Mapping[Var, Atom] | None = None) -> Atom:
        total: Atom = 0
        for factors, k in sorted(self.terms.items(), key=lambda term: term[1] < 0):
            part = b.product(*((values or {}).get(var, var) for var in factors), abs(k))
            total = b.plus(total, part) if k > 0 else b.minus(total, part)
        return total
