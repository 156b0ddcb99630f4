"""Forward mode: each active value gets its tangents, and each active array arrays of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from adcompiler.analysis.activity import Activity, Context, partials_of, without_derivative
from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.finiteness import Finiteness, is_tame
from adcompiler.analysis.shapes import Shapes
from adcompiler.frontend.state.machine import handles
from adcompiler.ir.attributes import Store
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Carried,
    NotTyped,
    Op,
    Var,
    carried,
    like,
    name_after,
    type_of,
    with_carried,
)
from adcompiler.ir.operations import LOOPS, WRITES, Derivative, handler
from adcompiler.ir.types import FLOAT, Scalar, is_inexact, shape_of
from adcompiler.optimize.dead import drop_dead
from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.transforms import calls, partials, primitives
from adcompiler.transforms.pushforwards import Pushforward


def forward(
    function: Block,
    wrt: Sequence[Var],
    outputs: slice,
    native: bool,
    width: int = 1,
    guarded: bool = True,
) -> Block:
    """`function`, which now also takes tangents of `wrt` and yields those of its `outputs`.

    With a `width`, it does so for that many directions, one after the other, in one run.
    """
    wanted = [atom for atom in function.yields[outputs] if is_inexact(type_of(atom))]
    begin = functools.partial(Forward, native, width, guarded)
    sweep = begin(
        Activity(function, wrt, wanted), calls.Derivatives(functools.partial(Pushforward, begin))
    )
    sweep.run(function, wrt)
    with sweep.b.inside(function):
        function.yields += [sweep.result(atom, lane) for lane in sweep.lanes for atom in wanted]
    return drop_dead(function)


Lane = dict[Var, Atom]
TANGENTS: dict[str, Callable[[Forward, Op, Lane], Atom]] = {}  # of results, other than a `map`'s


class Forward:
    def __init__(
        self,
        native: bool,
        width: int,
        guarded: bool,
        activity: Activity,
        functions: calls.Derivatives[Pushforward],
    ) -> None:
        self.functions, self.guarded = functions, guarded
        self.finiteness: Finiteness | None = None
        self.contexts: dict[Op, Context] = {}
        self.activity, self.native, self.b = activity, native, Builder(native=native)
        self.shapes = Shapes(activity.aliases.definitions)
        self.lanes: list[Lane] = [{} for _ in range(width)]

    def run(self, function: Block, wrt: Sequence[Var]) -> None:
        """Give `function` the tangents of `wrt` as further parameters, and compute all others."""
        inputs = list(function.params)
        self.finiteness = None if self.guarded else Finiteness(function, self.activity)
        self.contexts = calls.contexts(
            function,
            self.activity,
            self.finiteness,
            lambda op, k: self.needs((*op.args, *op.results)[k]),
        )
        for lane in self.lanes:
            lane.update((var, like(var, "d_")) for var in wrt)
            function.params += [lane[var] for var in wrt]
        self.block(function, [var for var in inputs if var not in self.lanes[0]])

    def needs_guard(self, op: Op) -> bool:
        if self.finiteness is None or not is_tame(op):
            return True
        return any(map(self.finiteness.is_unbounded, op.args))

    def needs(self, atom: Atom) -> bool:
        return (
            self.activity.has_companion(atom) if is_memory(atom) else self.activity.is_active(atom)
        )

    def of(self, atom: Atom, lane: Lane) -> Atom:
        """The tangent of a scalar, or of memory that has one."""
        return lane.get(atom, 0.0) if isinstance(atom, Var) else 0.0

    def result(self, atom: Atom, lane: Lane) -> Atom:
        if not is_memory(atom):
            return lane[atom] if atom in lane else self.b.zeros_like(atom)
        export = self.activity.aliases.definitions.get(atom)
        if atom not in lane and export and export.name == "export":
            lengths = export.args[1:]
            size = self.b.product(*lengths, 2 if atom.type.dtype.kind == "c" else 1)
            zeros = self.b.alloc(export.args[0].type.element, size, zeroed=True)
            return self.b.emit("export", [zeros, *lengths], atom.type)
        if atom not in lane:
            return self.b.zeros_like(atom)
        return lane[atom] if self.native else self.b.copy(lane[atom])

    def variable(self, var: Var) -> Var:
        kind = Scalar(var.type.dtype, "either") if isinstance(var.type, Scalar) else var.type
        return like(var, "d_", kind)

    def block(self, block: Block, constants: Sequence[Var] = ()) -> None:
        ops, block.ops = block.ops, []
        with self.b.inside(block):
            for lane in self.lanes:
                lane.update((var, self.b.zeros_like(var)) for var in constants if self.needs(var))
            for op in ops:
                self.b.source = op.source
                if op.name in LOOPS:
                    self._loop(op)
                elif op.name == "if":
                    self._branch(op)
                elif op in self.contexts:
                    self.functions.of(op.attr, self.contexts[op]).call(self, op)
                elif op.name == "invoke":
                    self.b.add(op)
                elif op.name == "rule":
                    raise NotTyped("forward mode through a rule of your own", op.where)
                else:
                    self._simple(op)

    def _loop(self, op: Op) -> None:
        pairs = [(v, lane) for v in carried(op) if self.needs(v.param) for lane in self.lanes]
        inits = [self.of(v.init, lane) for v, lane in pairs]
        for v, lane in pairs:
            lane[v.param], lane[v.result] = self.variable(v.param), self.variable(v.result)
        self.block(op.blocks[0])
        more = [
            Carried(init, lane[v.param], self.of(v.next, lane), lane[v.result])
            for init, (v, lane) in zip(inits, pairs, strict=True)
        ]
        self.b.add(with_carried(op, [*carried(op), *more]))

    def _branch(self, op: Op) -> None:
        pairs = [
            (k, lane) for k, v in enumerate(op.results) if self.needs(v) for lane in self.lanes
        ]
        for block in op.blocks:
            self.block(block)
            block.yields += [self.of(block.yields[k], lane) for k, lane in pairs]
        for k, lane in pairs:
            lane[op.results[k]] = self.variable(op.results[k])
        self.b.add(replace(op, results=(*op.results, *(lane[op.results[k]] for k, lane in pairs))))

    def _simple(self, op: Op) -> None:
        self.b.add(op)
        if op.declared.derivative is Derivative.RULE:
            primitives.tangent(self, op)
        elif (
            op.name in WRITES
            and self.needs(op.args[0])
            and op.declared.derivative is Derivative.OWN
        ):
            for lane in self.lanes:
                self._write(op, lane)
        elif op.results and self.needs(op.result):
            slopes = self._slopes(op) if op.name == "map" else []
            for lane in self.lanes:
                d = (
                    self._elementwise(op, slopes, lane)
                    if op.name == "map"
                    else self._tangent(op, lane)
                )
                if isinstance(d, Var) and d.name is None:
                    name_after(d, op.result)
                lane[op.result] = d

    def _write(self, op: Op, lane: Lane) -> None:
        if op.name == "solve_into":
            self._solve(op, lane)
            return
        if op.name != "product":
            if op.name != "accumulate" or op.args[1] in lane:
                args = lane[op.args[0]], self.of(op.args[1], lane), *op.args[2:]
                self.b.add(replace(op, args=args, derived=True))
            return
        c, a, b = op.args[:3]
        for left, right in ((lane.get(a), b), (a, lane.get(b))):
            if left is not None and right is not None:
                self.b.effect("product", [lane[c], left, right, *op.args[3:]], Store.ADD)

    def _solve(self, op: Op, lane: Lane) -> None:
        """d_x = inv(a) @ (d_b - d_a @ x)"""
        b, (x, a, side, _, n, m, *layout) = self.b, op.args
        rest = b.alloc(FLOAT, count := b.product(n, m), zeroed=True)
        if side in lane:
            partials.add_entries(b, rest, lane[side], count)
        if a in lane:
            factors = rest, lane[a], partials.negated(b, x, count)
            b.effect("product", [*factors, n, m, n, 0, m, 1, *layout, 0, m, 1], Store.ADD)
        b.effect("solve_into", [lane[x], a, rest, *op.args[3:]], op.attr)

    def _slopes(self, op: Op) -> list[tuple[Var, Atom]]:
        return [
            (x, partials.slope(self.b, op, k, [op.result, *op.args], self.native))
            for k, (x, partial) in enumerate(zip(op.args, partials_of(op), strict=True))
            if partial and self.activity.is_active(x) and x in self.lanes[0]
        ]

    def _elementwise(self, op: Op, slopes: list[tuple[Var, Atom]], lane: Lane) -> Atom:
        # A tangent is zero wherever a direction leaves a value alone, whatever its slope there.
        terms = [self._scaled(lane[x], slope, self.needs_guard(op)) for x, slope in slopes]
        if not terms:
            return self.b.zeros_like(op.result)
        add = functools.partial(self.b.map, unordered_add) if self.native else self.b.plus
        d = partials.projected(self.b, functools.reduce(add, terms), op.result)
        d = partials.conjugated(self.b, d) if op.attr is np.conj else d
        if not any(self.shapes.same(x, op.result) for x, _ in slopes):
            d = self.b.broadcast(d, self.b.dims(op.result))
        return self.owned(d, op.result)

    def _scaled(self, d: Atom, slope: Atom, careful: bool) -> Atom:
        """Along a chain the slopes are multiplied first, since all the lanes share that product."""
        made = self.b.definitions.get(d) if self.native and len(self.lanes) > 1 else None
        if made and made.attr is times and type_of(slope).dtype.kind == "f":
            d, slope = made.args[0], self.b.map(times, made.args[1], slope)
        return partials.scaled(self.b, d, slope, careful)

    def owned(self, d: Atom, var: Var) -> Atom:
        """`d` in the type of `var`, and in memory of its own if that will be written."""
        if not is_memory(var):
            d = self.b.getitem(d, []) if is_memory(d) else d
            return (
                d if type_of(d).dtype == var.type.dtype else self.b.cast(d, Scalar(var.type.dtype))
            )
        if not is_memory(d):
            return self.b.emit("pack", [d], var.type)
        made = self.b.definitions.get(d)
        borrowed = (
            made is None or made.name not in ("map", "matmul", "reduce") or d.name is not None
        ) or made.attr is np.real  # which is a view
        shares = borrowed and bool(self.activity.aliases.writes or self.activity.aliases.changed)
        unordered = var.type.layout == "contiguous" != d.type.layout
        return (
            self.b.copy(d, var.type.dtype)
            if shares or unordered or d.type.dtype != var.type.dtype
            else d
        )

    def _tangent(self, op: Op, lane: Lane) -> Atom:
        derivative = op.declared.derivative
        if derivative is Derivative.REFUSED and self.activity.is_active(op.result):
            raise without_derivative(op)
        if derivative is Derivative.LINEAR:
            return self._linear(op, lane)
        if derivative in (Derivative.NONE, Derivative.REFUSED):
            return self.b.zeros_like(op.result)
        return handler(TANGENTS, op.name, "tangent")(self, op, lane)

    def _linear(self, op: Op, lane: Lane) -> Atom:
        b, var, source = self.b, op.result, op.args[0]
        if not isinstance(source, Var) or source not in lane:
            return b.zeros_like(var)
        if not is_memory(var) and not is_memory(source):
            return self.owned(lane[source], var)
        d = b.emit(op.name, [lane[source], *op.args[1:]], var.type, op.attr)
        spreads = op.name in ("broadcast", "unbroadcast") and shape_of(var.type)
        return self.owned(d, var) if spreads else d


@handles(TANGENTS, "pack", "list")
def _literal(f: Forward, op: Op, lane: Lane) -> Atom:
    return f.b.emit(op.name, [f.of(x, lane) for x in op.args], op.result.type)


@handles(TANGENTS, "stack")
def _stacked(f: Forward, op: Op, lane: Lane) -> Atom:
    if op.args[0] not in lane:
        return f.b.zeros_like(op.result)
    return f.b.emit("stack", [lane[x] for x in op.args], op.result.type)


@handles(TANGENTS, "empty")
def _empty(f: Forward, op: Op, lane: Lane) -> Atom:
    return f.b.zeros_like(op.result)


@handles(TANGENTS, "alloc", "zeros")
def _memory(f: Forward, op: Op, lane: Lane) -> Atom:
    # Only a product adds to its tangent where it sets its value.
    fills = any(w.name == "product" for w in f.activity.aliases.writes.get(op.result, ()))
    return f.b.emit("zeros" if fills else op.name, op.args, op.result.type)


@handles(TANGENTS, "tape", "undefined", "unset")
def _blank(f: Forward, op: Op, lane: Lane) -> Atom:
    return f.b.emit(op.name, [], op.result.type)


@handles(TANGENTS, "solve")
def _solution(f: Forward, op: Op, lane: Lane) -> Atom:
    b, (a, side) = f.b, op.args
    rest = lane[side] if side in lane else b.zeros_like(side)
    return b.solve(a, b.minus(rest, b.matmul(lane[a], op.result)) if a in lane else rest)


@handles(TANGENTS, "matmul")
def _matmul(f: Forward, op: Op, lane: Lane) -> Atom:
    b, (left, right) = f.b, op.args
    terms = [b.matmul(lane[left], right, f.needs_guard(op))] if left in lane else []
    terms += [b.matmul(left, lane[right], f.needs_guard(op))] if right in lane else []
    if not terms:
        return b.zeros_like(op.result)
    return f.owned(functools.reduce(b.plus, terms), op.result)


@handles(TANGENTS, "reduce")
def _reduce(f: Forward, op: Op, lane: Lane) -> Atom:
    b, (source,), (fn, axes) = f.b, op.args, op.attr
    if source not in lane:
        return b.zeros_like(op.result)
    d = lane[source]
    if fn is not np.sum:
        d = partials.scaled(b, d, partials.tie_shares(b, source, op.result, axes), careful=True)
    return f.owned(b.reduce(np.sum, d, axes), op.result)
