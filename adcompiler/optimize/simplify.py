"""Builds a function again, so that constants fold and equal scalars are shared.

On the way it drops variables that a loop or branch does not change. For native code it also
writes out tiny loops, turns trivial branches into selections, and counters into indices.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adcompiler.analysis.activity import reached
from adcompiler.analysis.affine import affine, built
from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Carried,
    Op,
    Var,
    carried,
    defined,
    is_named_constant,
    like,
    merges,
    renamed,
    same,
    take_name,
    type_of,
    variables,
    walk,
    with_carried,
)
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import BOOL, Scalar
from adcompiler.optimize.dead import drop_dead

MOST_TRIPS, MOST_OPERATIONS = 4, 160  # of a loop that is written out


def simplify(function: Block, native: bool = False, unroll: bool = False) -> Block:
    rewriter = Rewriter(native, unroll)
    return drop_dead(rewriter.function(function))


class Rewriter:
    """Copies IR through a builder. A pass overrides `op` for the operations that it changes."""

    def __init__(self, native: bool = False, unroll: bool = False) -> None:
        self.b, self.native, self.unroll = Builder(native=native), native, unroll
        self.names: dict[Var, Atom] = {}
        self._inside: set[Var] = set()

    def function(self, function: Block) -> Block:
        self._function = function
        with self.b.inside() as block:
            block.params = function.params
            block.yields = self.body(function)
        return block

    def body(self, block: Block) -> list[Atom]:
        for op in block.ops:
            self.b.source, self.b.derived = op.source, op.derived
            values = self.op(op, renamed(op.args, self.names))
            for result, value in zip(op.results, values, strict=True):
                if (
                    isinstance(value, Var)
                    and value.name is None
                    and (result.name or not value.original)
                ):
                    hint = value.hint if op.name == "getitem" and not result.prefix else None
                    take_name(value, result)
                    value.hint = hint or value.hint
                if isinstance(value, Var) and value.known_as is None:
                    value.known_as = result.known_as
                self.names[result] = value
        return list(renamed(block.yields, self.names))

    def fresh(self, variables: Sequence[Var]) -> list[Var]:
        copies = [like(var, "") for var in variables]
        self.names.update(zip(variables, copies, strict=True))
        return copies

    def nested(self, block: Block) -> Block:
        with self.b.inside() as copy:
            copy.params = self.fresh(block.params)
            copy.yields = self.body(block)
        return copy

    def op(self, op: Op, args: tuple[Atom, ...]) -> Sequence[Atom]:
        b = self.b
        if is_named_constant(op) and not self.native:
            return b.add(replace(op, results=tuple(self.fresh(op.results)))).results
        if op.name == "map" and (self.native or not any(map(is_memory, (op.result, *args)))):
            return [self._retyped(b.map(op.attr, *args), op.result)]
        if op.name == "cast" and not is_memory(op.result) and not is_memory(args[0]):
            return [b.cast(args[0], op.result.type)]
        if op.name == "dim":
            return [b.dim(args[0], op.attr)]
        if op.name == "check":
            b.check(args[0], op.attr.error, op.attr.message)
            return []
        if op.name == "nonnegative":
            if isinstance(args[0], Var) or args[0] < 0:
                b.nonnegative(args[0], op.attr.error, op.attr.message)
            return []
        if op.name == "if":
            return self._branch(op, args[0])
        if op.name in LOOPS:
            return self._loop(op, args)
        blocks, results = tuple(map(self.nested, op.blocks)), tuple(self.fresh(op.results))
        b.add(Op(op.name, args, results, op.attr, blocks, op.source, op.derived, op.initialises))
        return results

    def _retyped(self, value: Atom, old: Var) -> Atom:
        """Folding may not change how a number is stored."""
        return value if type_of(value).dtype == old.type.dtype else self.b.cast(value, old.type)

    def _branch(self, op: Op, condition: Atom) -> Sequence[Atom]:
        if not isinstance(condition, Var):
            return self.body(op.blocks[not condition])
        arms = [self.nested(block) for block in op.blocks]
        selects = self.native and not arms[0].ops and not arms[1].ops
        values, results, pairs = [], [], []
        for old, first, second in zip(op.results, arms[0].yields, arms[1].yields, strict=True):
            if same(first, second):
                values.append(first)
            elif first is True and second is False:
                values.append(self._truth(condition, old))
            elif selects and isinstance(old.type, Scalar):
                values.append(self.b.map(np.where, condition, first, second))
            else:
                values.append(like(old, ""))
                results.append(values[-1])
                pairs.append((first, second))
        for side, arm in enumerate(arms):
            arm.yields = [pair[side] for pair in pairs]
        self.b.source = op.source
        self.b.structure("if", [condition], results, arms)
        return values

    def _truth(self, condition: Var, old: Var) -> Atom:
        """`True if condition else False`. NumPy's `True + True` is not 2, so the class matters."""
        differs = not self.native and old.type == BOOL != condition.type
        return self.b.cast(condition, BOOL) if differs and old in self._counted else condition

    @functools.cached_property
    def _counted(self) -> set[Var]:
        """The truth values that are used for more than a test, at once or later on."""
        used = variables(self._function.yields)
        sources: dict[Var, list[Var]] = defaultdict(list)
        for op in walk(self._function):
            if op.blocks and op.name != "rule":
                for var, value in merges(op):
                    sources[var] += variables([value])
            elif op.name != "check" and op.attr is not operator.not_:
                used += variables(op.args)
        return reached((var for var in used if var.type.dtype == bool), sources)

    def _loop(self, op: Op, args: tuple[Atom, ...]) -> Sequence[Atom]:
        (body,), skip = op.blocks, op.name == "while"
        variables = carried(replace(op, args=args))
        if op.name == "for" and not any(isinstance(bound, Var) for bound in args[:2]):
            trips = range(args[0], args[1], op.attr.step)
            if not trips or self.unroll and _is_tiny(op, len(trips)):
                return self._unrolled(body, trips, [v.init for v in variables])
        self._inside = defined(body)
        fixed = self._unchanged(variables)
        steps = self._counters(op, variables) if self.native and op.name == "for" else {}
        kept = [v for v in variables if v.param not in fixed and v.param not in steps]
        self.names.update(fixed)
        with self.b.inside() as block:
            (index,) = block.params = self.fresh(body.params[:1])
            for v in variables:
                if v.param in steps:
                    trip = self.b.product(self.b.minus(index, args[0]), op.attr.step)
                    self.names[v.param] = self.b.plus(v.init, self.b.product(trip, steps[v.param]))
            params = self.fresh([v.param for v in kept])
            block.yields = self.body(body)
        nexts = renamed([v.next for v in kept], self.names)
        results = self.fresh([*op.results[:skip], *(v.result for v in kept)])
        rows = zip([v.init for v in kept], params, nexts, results[skip:], strict=True)
        loop = replace(op, args=args, results=tuple(results), blocks=(block,))
        self.b.add(with_carried(loop, [Carried(*row) for row in rows]))
        for v in variables:
            if v.param in steps:
                count = self.b.trip_count(args[0], args[1], op.attr.step)
                self.names[v.result] = self.b.plus(v.init, self.b.product(count, steps[v.param]))
            elif v.param in fixed:
                self.names[v.result] = v.init
        return renamed(op.results, self.names)

    def _unrolled(self, body: Block, trips: range, values: list[Atom]) -> list[Atom]:
        for index in trips:
            self.names.update(zip(body.params, [index, *values], strict=True))
            values = self.body(body)
        return values

    def _unchanged(self, variables: list[Carried]) -> dict[Var, Atom]:
        """Those that keep their first value, also where equal ones are passed round."""
        fixed = {v.param: v.init for v in variables}

        def after_a_trip(v: Carried) -> Atom:
            if isinstance(v.next, Var) and v.next in fixed:
                return fixed[v.next]
            own = any(v.next is other.param for other in variables)
            return None if own else self._outer(v.next)

        while changed := [
            v for v in variables if v.param in fixed and not same(after_a_trip(v), v.init)
        ]:
            for v in changed:
                del fixed[v.param]
        return fixed

    def _outer(self, atom: Atom) -> Atom:
        """The new name of a value from outside the loop at hand, or None for one from inside."""
        if not isinstance(atom, Var):
            return atom
        return None if atom in self._inside else self.names.get(atom, atom)

    def _counters(self, loop: Op, variables: list[Carried]) -> dict[Var, Atom]:
        """Integers that each trip raises by the same amount."""
        if abs(loop.attr.step) != 1:
            return {}
        definitions = {op.result: op for op in loop.blocks[0].ops if op.name == "map"}
        steps = {}
        for v in variables:
            if isinstance(v.param.type, Scalar) and v.param.type.dtype.kind == "i":
                terms = affine(v.next, definitions)
                if terms.pop(v.param, 0) == 1 and self._inside.isdisjoint(terms):
                    outer = {var and self.names.get(var, var): k for var, k in terms.items()}
                    if len(outer) == len(terms) and all(isinstance(a, Var | None) for a in outer):
                        steps[v.param] = built(self.b, outer)
        return steps


def _is_tiny(loop: Op, trips: int) -> bool:
    if trips > MOST_TRIPS:
        return False
    ops = list(walk(loop.blocks[0]))
    return (
        trips == 1
        or trips * len(ops) <= MOST_OPERATIONS
        and not any(op.name in LOOPS for op in ops)
    )
