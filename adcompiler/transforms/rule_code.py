"""A library rule as IR, for the types of one call. The side that it lacks is a transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.assumptions import discharge
from adcompiler.frontend.evaluate import arrays, calls, iteration
from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import Builtin, Value
from adcompiler.frontend.trace import inline
from adcompiler.ir.builder import Builder
from adcompiler.ir.library_calls import LibraryCall, Operand
from adcompiler.ir.nodes import (
    Atom,
    Block,
    NotTyped,
    Op,
    Statement,
    Var,
    cloned,
    defined,
    like,
    substitute,
    type_of,
    variables,
    walk,
)
from adcompiler.ir.types import Array, Scalar, Type, is_inexact, shape_of
from adcompiler.optimize.dead import drop_dead
from adcompiler.optimize.simplify import simplify
from adcompiler.runtime.arithmetic import times
from adcompiler.runtime.versions import signature


@dataclass
class Use:
    """One call, and which of its operands and results need derivatives.

    Both maps take the operands, the results, and then the derivatives that they start from.
    """

    call: LibraryCall
    takes: Sequence[Type]
    gives: Sequence[Type]
    varied: Sequence[int]
    useful: Sequence[int]
    native: bool
    source: Statement | None

    def __post_init__(self) -> None:
        by_position = {part.place for part in self.call.args if isinstance(part, Operand)}
        if self.call.rule is None or not by_position.issuperset(self.varied):
            what = f"`{self.call.fn.__name__}` of a varied value"
            raise NotTyped(what, self.source.where if self.source else None)

    def tangent(self) -> Block:
        """From the tangents of the varied operands to those of the useful results."""
        if self.call.rule.tangent:
            return self._traced(forward=True)
        return self._transposed(self._traced(forward=False), forward=True)

    def pullback(self) -> Block:
        """From the adjoints of the useful results to those of the varied operands."""
        if self.call.rule.pullback:
            return self._traced(forward=False)
        return self._transposed(self._traced(forward=True), forward=False)

    def _ends(self, function: Block, forward: bool) -> tuple[list[Var], list[Var]]:
        """The values whose derivatives a map takes, and those whose derivatives it gives."""
        varied = [function.params[k] for k in self.varied]
        useful = [function.params[len(self.takes) + k] for k in self.useful]
        return (varied, useful) if forward else (useful, varied)

    def _builder(self) -> Builder:
        b = Builder()
        b.source = self.source
        return b

    def _traced(self, forward: bool) -> Block:
        b, call = self._builder(), self.call
        operands, results = ([Var(kind) for kind in kinds] for kinds in (self.takes, self.gives))
        args, kwargs = call.arguments(operands)
        side = call.rule.tangent if forward else call.rule.pullback
        fields = getattr(call.group, "_fields", None) or ["out"] * len(results)
        names = [
            *zip(args, list(signature(side).parameters)[2:], strict=False),
            *zip(results, fields, strict=True),
        ]
        for var, name in names:
            if isinstance(var, Var):
                var.name = name.lower()
        function = b.block
        function.params = [*operands, *results]
        starts, ends = self._ends(function, forward)
        seeds = {var: _derivative_of(var) for var in starts}
        function.params += seeds.values()

        def run(m: Machine) -> None:
            if forward:
                given: Any = tuple(seeds.get(x) if isinstance(x, Var) else None for x in args)
            else:
                given = call.grouped([seeds.get(y) or _zero(b, y) for y in results])
            answer = calls.call(m, side, [given, call.grouped(results), *args], kwargs)
            is_bare = forward and call.group is None
            parts = [answer] if is_bare else iteration.unpacked(m, m.definite(answer))
            owners = results if forward else args
            found = {x: d for x, d in zip(owners, parts, strict=False) if isinstance(x, Var)}
            function.yields = [_fitted(m, found.get(var), var) for var in ends]

        inline(b, Builtin(run), [], self.native)
        discharge(function)
        return _without_idle_checks(simplify(function))

    def _transposed(self, function: Block, forward: bool) -> Block:
        """The gradient of a linear map is the same everywhere, so take it at the values."""
        from adcompiler.transforms.reverse import TURN, reverse

        b, count, total = self._builder(), len(self.takes) + len(self.gives), 0.0
        (starts, ends), linear = self._ends(function, forward), function.params[count:]
        seeds = list(map(_derivative_of, starts))
        with b.inside(function):
            for seed, output in zip(seeds, function.yields, strict=True):
                is_complex = seed.type.dtype.kind == "c"
                term = b.map(times, b.map(np.conj, seed) if is_complex else seed, output)
                term = b.map(np.real, term) if type_of(term).dtype.kind == "c" else term
                rank = len(shape_of(type_of(term)))
                total = b.plus(total, b.reduce(np.sum, term, range(rank)) if rank else term)
        function.params, function.yields = [*function.params, *seeds], [total]
        function = reverse(_without_idle_checks(function), linear, native=False)
        function.ops = [op for op in function.ops if op.name != TURN]
        del function.yields[0]
        substitute(_without_idle_checks(function), dict(zip(linear, ends, strict=True)))
        del function.params[count : count + len(linear)]
        return function


def _without_idle_checks(function: Block) -> Block:
    """Drop what is dead, with the checks of lengths that alone keep an array alive."""
    made = {var: op for op in walk(function) for var in op.results}

    def measured(atom: Atom) -> list[Var] | None:
        """The arrays whose lengths decide it, if nothing else does."""
        if (op := made.get(atom)) is None or op.name == "dim":
            return list(op.args) if op else []
        parts = list(map(measured, variables(op.args)))
        if op.name not in ("map", "cast") or any(map(is_memory, op.args)) or None in parts:
            return None
        return [array for part in parts for array in part or ()]

    checks = {op: measured(op.args[0]) for op in walk(function) if op.name == "check"}
    names: dict[Var, Atom] = {}
    trial = cloned(Op("function", blocks=(function,)), names).blocks[0]
    copies = dict(zip(walk(function), walk(trial), strict=True))
    _remove(trial, {copies[op] for op, found in checks.items() if found})
    alive = defined(drop_dead(trial))
    idle = {op for op, found in checks.items() if any(names[x] not in alive for x in found or ())}
    _remove(function, idle)
    return drop_dead(function)


def _remove(function: Block, ops: set[Op]) -> None:
    for block in [function, *(inner for op in walk(function) for inner in op.blocks)]:
        block.ops = [op for op in block.ops if op not in ops]


def _derivative_of(var: Var) -> Var:
    kind = var.type
    return like(var, "d_", kind if isinstance(kind, Array) else Scalar(kind.dtype))


def _zero(b: Builder, var: Var) -> Atom:
    return b.zeros_like(var) if is_inexact(var.type) else None


def _fitted(m: Machine, d: Value, var: Var) -> Atom:
    """What a rule has given, with the rank of `var`, and real if that is."""
    if (d := m.definite(d)) is None:
        return m.b.zeros_like(var)
    d = arrays.operand(m, d)
    if type_of(d).dtype.kind == "c" != var.type.dtype.kind:
        d = m.b.map(np.real, d)
    if not is_memory(var):
        return arrays.only_entry(m, d)
    is_narrow = len(shape_of(type_of(d))) < len(var.type.shape)
    return m.b.broadcast(d, m.b.dims(var)) if is_narrow else d
