"""Reverse mode: the adjoint of each block, in the opposite order.

The reverse sweep made here reads the forward sweep's variables as if all were still in scope.
`tape` then makes that true.
"""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.activity import Activity
from adcompiler.analysis.aliases import is_memory
from adcompiler.analysis.finiteness import Finiteness, Guards
from adcompiler.analysis.hazards import Hazards
from adcompiler.analysis.overflow import Overflow
from adcompiler.analysis.shapes import Length, Shape, Shapes
from adcompiler.ir.attributes import Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    Carried,
    NotTyped,
    Op,
    Var,
    blocks_of,
    carried,
    cloned,
    free,
    like,
    name_after,
    reads,
    renamed,
    substitute,
    take_name,
    type_of,
    walk,
)
from adcompiler.ir.operations import LOOPS, WRITES
from adcompiler.ir.types import FLOAT, Array, Scalar
from adcompiler.optimize.dead import drop_dead
from adcompiler.runtime.arithmetic import unordered_add
from adcompiler.transforms import adjoints, calls, partials, tape
from adcompiler.transforms.pullbacks import Pullback, Site, adjoint_variable, shadow_crosses
from adcompiler.transforms.shadows import Shadows

FRESH = "map", "matmul", "reduce", "full", "cast"  # their results are new memory
TURN = "turn"  # an operation that does nothing, between the two sweeps


def reverse(
    function: Block,
    wrt: Sequence[Var],
    native: bool,
    fuses: bool = False,
    packs: bool = False,
    guards: Guards = Guards.ALL,
) -> Block:
    """`function`, which now also yields the gradient of its first result with respect to `wrt`.

    If it `packs` what each trip saves into records, it cannot be differentiated again.
    """
    begin = functools.partial(Reverse, native, packs, guards)
    activity = Activity(function, wrt, function.yields[:1])
    sweep = begin(function, activity, calls.Derivatives(functools.partial(Pullback, begin)), [])
    b, value = sweep.b, function.yields[0]
    with b.inside() as back:
        sweep.contribute(value, 1.0)
        sweep.block(function)
        gradients = sweep.gradients(wrt)
    sweep.insert_saved(function)
    sweep.share_lengths(function, back)
    ahead = set(function.ops)
    function.ops += [Op(TURN), *back.ops]
    function.yields += gradients
    drop_dead(function)
    tape.record(function, ahead, sweep.for_tapes(), fuses)
    return drop_dead(function)


def _loose(function: Block, activity: Activity) -> set[Var]:
    """The arrays inside one elementwise formula, whose adjoints may stay as wide as its result."""
    uses, found = Counter(reads(function)), set()
    for block in blocks_of(function):
        made = {op.result for op in block.ops if op.name == "map" and is_memory(op.result)}
        found |= made.intersection(x for op in block.ops if op.name == "map" for x in op.args)
    return {
        var for var in found if uses[var] == 1 and not var.name and not activity.is_in_place(var)
    }


class Reverse:
    def __init__(
        self,
        native: bool,
        packs: bool,
        guards: Guards,
        function: Block,
        activity: Activity,
        pullbacks: calls.Derivatives[Pullback],
        given: list[Var],
    ) -> None:
        """A caller passes the shadows of the `given` parameters."""
        self.native, self.activity, self.aliases = native, activity, activity.aliases
        self.packs = packs
        self.b, self.forward = Builder(native=native), Builder()
        made = self.aliases.definitions, self.b.definitions, self.forward.definitions
        self.shapes = Shapes(ChainMap(*made))
        self.own_ops = set(walk(function))
        self.rewinds = any(getattr(op.attr, "checkpointed", False) for op in self.own_ops)
        has_rule = any(op.name == "rule" for op in self.own_ops)  # which might hide a NaN
        analysis = Hazards if guards is Guards.LIKELY else Finiteness
        self.finiteness = None if guards is Guards.ALL or has_rule else analysis(function, activity)
        crosses = functools.partial(shadow_crosses, activity)
        # Natively a guard costs more than its product, and overflow is rare.
        is_left_to_a_rerun = native and isinstance(self.finiteness, Hazards)
        self.overflow = Overflow(function, activity, is_left_to_a_rerun)
        contexts = calls.contexts(function, activity, self.finiteness, crosses, self.overflow)
        self.loose = _loose(function, activity) if not native else set()
        self._dims: dict[object, Atom] = {}
        self.wide: dict[Var, Shape] = {}  # the shape of a loose value's adjoint
        self.calls = {op: Site(op, pullbacks.of(op.attr, c)) for op, c in contexts.items()}
        self.shadows = Shadows(function, activity, self.forward, self.calls, given)
        self.adjoints: dict[Var, Atom] = {}
        # Adjoints that may be infinite, or zero because something did not select their value.
        self.wild: set[Var] = set()
        self.sums: set[Var] = set()  # running totals over a loop, whose order does not matter
        self.mirrors: dict[Block, Block] = {}  # the reverse of each forward block
        self.saved: dict[Op, tuple[Block, Block]] = {}  # forward code to go before and after

    def for_tapes(self) -> tape.Sweeps:
        return tape.Sweeps(self.mirrors, self.shadows.movable, self.aliases, self.packs)

    def shadow(self, var: Atom) -> Var | None:
        return self.shadows.of.get(var) if isinstance(var, Var) else None

    def is_wild(self, d: Atom) -> bool:
        return d in self.wild if isinstance(d, Var) else d == 0

    def needs_guard(self, op: Op, k: int) -> bool:
        return self.finiteness is None or self.finiteness.needs_guard(op, k)

    def mark(self, d: Atom, wild: bool = True) -> Atom:
        if wild and isinstance(d, Var):
            self.wild.add(d)
        return d

    def contribute(self, var: Atom, d: Atom, wild: bool = False) -> None:
        """Add `d`, which has the shape of `var`, to its adjoint."""
        if not self.activity.is_active(var):
            return
        d = self.mark(partials.projected(self.b, d, var), self.is_wild(d))
        if (shadow := self.shadow(var)) is not None:
            self.b.store(shadow, [], d, "accumulate")
            return
        if isinstance(var.type, Array) and not var.type.shape and not is_memory(d):
            d = self.b.emit("pack", [d], var.type)
        elif isinstance(var.type, Scalar) and is_memory(d):
            made = self.b.definitions.get(d)
            d = made.args[0] if made and made.name == "pack" else self.b.getitem(d, [])
        if type_of(d).dtype != var.type.dtype and is_memory(d):
            d = self.b.copy(d, var.type.dtype)
        elif type_of(d).dtype != var.type.dtype:
            d = self.b.cast(d, Scalar(var.type.dtype))
        if (old := self.adjoints.get(var)) is not None:
            wild = wild or self.is_wild(old) or self.is_wild(d)
            regroups = self.native and old in self.sums
            d = self.b.map(unordered_add, old, d) if regroups else self.b.plus(old, d)
            self.sums.update([d] * regroups)
            if isinstance(var.type, Array) and not is_memory(d):
                d = self.b.emit("pack", [d], var.type)
        if isinstance(d, Var) and d.name is None and d in self.b.definitions:
            name_after(d, var)
        self.adjoints[var] = self.mark(d, wild)

    def scaled(self, d: Atom, factor: Atom, careful: bool) -> Atom:
        """One times an array folds to that array, which a checkpoint may yet rewind."""
        if type_of(d) == FLOAT and partials.is_single(factor) and not self.native:
            d = partials.widened(self.b, d)
        product = partials.scaled(self.b, d, factor, careful)
        return (
            self.b.copy(product) if self.rewinds and self.aliases.is_written(product) else product
        )

    def take(self, var: Var) -> Atom | None:
        """The whole adjoint of `var`, at its definition; None if that is zero."""
        if (shadow := self.shadow(var)) is not None:
            return self.mark(shadow) if self.activity.is_active(var) else None
        return self.adjoints.pop(var, None)

    @contextlib.contextmanager
    def beside(self, op: Op, after: bool) -> Iterator[Builder]:
        """Build in the forward sweep, just before or after `op`."""
        with self.forward.inside(self.saved.setdefault(op, (Block(), Block()))[after]):
            self.forward.source = op.source
            yield self.forward

    def value(self, atom: Atom, op: Op) -> Atom:
        """An operand or result as it was at `op`, whatever has been written to it since."""
        if not is_memory(atom) or not self.aliases.overwritten(atom, op):
            return atom
        with self.beside(op, atom in op.results) as b:
            copy = b.copy(atom)
        take_name(copy, like(atom, "old_"))
        return copy

    def dims(self, atom: Atom, op: Op) -> list[Atom]:
        """Lengths are taken in the forward sweep, so that no array is kept for their sake."""
        return [n if isinstance(n, int) else self._length(n, op) for n in self.shapes.of(atom)]

    def _length(self, length: Length, op: Op) -> Atom:
        whole = self._dim(length, op)
        return self.b.at_least(self.b.minus(whole, length.cut), 0) if length.cut else whole

    def _dim(self, length: Length, op: Op) -> Atom:
        """It is taken once, where the array is made; that of a parameter, where it is needed."""
        made = self.aliases.definitions.get(length.array)
        key = length.array, length.axis, made or op
        if key not in self._dims:
            with self.beside(made or op, after=made is not None) as b:
                self._dims[key] = b.dim(length.array, length.axis)
        return self._dims[key]

    def zero(self, var: Var, where: Callable[[], list[Atom]]) -> Atom:
        if isinstance(var.type, Scalar):
            return 0.0
        return self.mark(
            self.b.emit("full", [0.0, *where()], Array(var.type.dtype, var.type.shape))
        )

    def insert_saved(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        for op in ops:
            before, after = self.saved.get(op, (Block(), Block()))
            block.ops += [*before.ops, op, *after.ops]
            for inner in op.blocks:
                self.insert_saved(inner)

    def share_lengths(self, forward: Block, back: Block) -> None:
        """A length that both a shadow and an adjoint need is saved once."""
        names: dict[Var, Atom] = {}

        def visit(block: Block, known: ChainMap[Any, Var]) -> None:
            for op in block.ops:
                if op.name == "dim":
                    names[op.result] = known.setdefault((op.args[0], op.attr), op.result)
                for inner in op.blocks:
                    visit(inner, known.new_child())

        if self.packs:
            visit(forward, ChainMap())
            substitute(Block(ops=[Op("function", blocks=(forward, back))]), names)

    def block(self, forward: Block) -> None:
        for op in reversed(forward.ops):
            if op not in self.own_ops:
                continue
            self.b.source = op.source and replace(op.source, in_adjoint=True)
            if op.name == "if":
                self._branch(op)
            elif op.name in LOOPS:
                self._loop(op)
            elif op.name == "unvaried" and any(map(self.activity.is_varied, op.args)):
                raise NotTyped(
                    "a function with a rule that reads a varied value from outside", op.where
                )
            elif op.name == "rule":
                self._rule(op)
            elif op in self.calls:
                self.calls[op].go_back(self)
            elif op.name == "invoke":
                continue  # nothing active passes through it
            else:
                adjoints.apply(self, op)
        self.b.source = None

    def _by_value(self, atoms: Sequence[Atom]) -> list[Var]:
        return [var for var in self.activity.active(atoms) if self.shadow(var) is None]

    def _branch(self, op: Op) -> None:
        seeds = [self.adjoints.pop(result, None) for result in op.results]
        touched = self._by_value(list(dict.fromkeys(v for block in op.blocks for v in free(block))))
        before, arms, ends = {var: self.adjoints.pop(var, None) for var in touched}, [], []
        for block in op.blocks:
            self.adjoints.update((var, d) for var, d in before.items() if d is not None)
            with self.b.inside() as arm:
                for value, seed in zip(block.yields, seeds, strict=True):
                    if seed is not None:
                        self.contribute(value, seed)
                self.block(block)
            self.mirrors[block] = arm
            arms.append(arm)
            ends.append({var: self.adjoints.pop(var, None) for var in touched})
        results = []
        for var in touched:
            if (common := ends[0][var]) is ends[1][var]:
                self.adjoints.update({} if common is None else {var: common})
                continue
            for arm, end in zip(arms, ends, strict=True):
                with self.b.inside(arm):
                    arm.yields.append(self.or_zero(end[var], var, op))
            results.append(adjoint_variable(var))
            self.adjoints[var] = self.mark(results[-1])
            self.sums.update(results[-1:] if before[var] in self.sums else ())
        self.b.structure("if", op.args, results, arms)

    def or_zero(self, d: Atom | None, var: Var, op: Op) -> Atom:
        return self.zero(var, lambda: self.dims(var, op)) if d is None else d

    def _loop(self, op: Op) -> None:
        (body,) = op.blocks
        varying = [v for v in carried(op) if self._by_value([v.param])]
        outer = self._by_value(free(body))
        in_place = any(self.shadow(x) for o in walk(body) for x in (*o.args, *o.results))
        if not in_place and not any(v.result in self.adjoints for v in varying):
            return
        inits = [self.or_zero(self.adjoints.pop(v.result, None), v.result, op) for v in varying]
        inits += [self.or_zero(self.adjoints.pop(var, None), var, op) for var in outer]
        owners = [*(v.param for v in varying), *outer]
        params = [adjoint_variable(var) for var in owners]
        if any(map(self.is_wild, inits[: len(varying)])) or not self._is_plain(op):
            self.wild.update(params)
        self.sums.update(params[len(varying) :])
        with self.b.inside() as back:
            back.params = [like(body.params[0], ""), *params]
            self.adjoints.update(zip(outer, params[len(varying) :], strict=True))
            for v, param in zip(varying, params, strict=False):
                self.contribute(v.next, param)
            self.block(body)
            for var in owners:
                d = self.adjoints.pop(var, None)
                back.yields.append(
                    self.zero(var, functools.partial(self._inside, var, body)) if d is None else d
                )
        self.mirrors[body] = back
        rows = zip(inits, params, back.yields, owners, strict=True)
        variables = [Carried(i, p, y, adjoint_variable(var)) for i, p, y, var in rows]
        if not self.wild.isdisjoint(params):
            self.wild.update(v.result for v in variables)
        steady = {v.param: v.init for v in variables if v.next is v.param}  # as that of a sum is
        start, stop, trips = self._backwards(op, steady.keys() >= set(params[: len(varying)]))
        results = [steady.get(v.param, v.result) for v in variables]
        changing = [v for v in variables if v.param not in steady]
        back.params[1:], back.yields = [v.param for v in changing], [v.next for v in changing]
        substitute(back, steady)
        args = [start, stop, *(v.init for v in changing)]
        self.b.structure("for", args, [v.result for v in changing], [back], trips)
        self.adjoints.update(zip(outer, results[len(varying) :], strict=True))
        for v, result in zip(varying, results, strict=False):
            self.contribute(v.init, result)

    def _inside(self, param: Var, body: Block) -> list[Atom]:
        """The lengths of a loop's own variable, as they are in each trip."""
        with self.forward.inside(body):
            return self.forward.dims(param)

    def _is_plain(self, loop: Op) -> bool:
        """Whether each trip hands all that it computes to the next, by smooth operations."""
        (body,) = loop.blocks
        used = set(free(replace(body, params=[], yields=[])))
        if not all(v.param in used for v in carried(loop) if self.activity.is_active(v.param)):
            return False
        return not any(
            op.blocks
            or (
                op.name == "map" and partials.is_delicate(op) and self.activity.is_active(op.result)
            )
            or (op.name in (*WRITES, "reduce", "invoke"))
            or (op.name == "getitem" and op.args[0] in self.aliases.definitions)
            for op in body.ops
        )

    def _backwards(self, loop: Op, passes_on: bool) -> tuple[Atom, Atom, Trips]:
        b = self.b
        if loop.name == "while":
            trips = loop.attr or Trips()
            return b.minus(loop.results[0], 1), -1, replace(trips, step=-1)
        start, stop, trips = *loop.args[:2], loop.attr
        if trips.unordered and passes_on:
            return start, stop, replace(trips, independent=False)
        step, last = trips.step, b.minus(stop, trips.step)
        if abs(step) > 1:
            last = b.plus(start, b.product(b.minus(b.trip_count(start, stop, step), 1), step))
        first = b.minus(start, 1 if step > 0 else -1)
        return last, first, replace(trips, step=-step, independent=False, unordered=False)

    def _rule(self, op: Op) -> None:
        """The user's rule takes the outputs' adjoints, and the shadows of the input arrays."""
        if not op.blocks:
            raise NotTyped("a higher derivative of a function with a rule of your own", op.where)
        (rule,), inputs, outputs = op.blocks, op.args[: op.attr], op.args[op.attr :]
        for var in free(rule):
            if self.activity.is_varied(var) or is_memory(var) and self.aliases.overwritten(var, op):
                raise NotTyped(
                    "a rule that reads a varied or changing value from outside", op.where
                )
        op.blocks = ()
        arrays = list(filter(is_memory, (*outputs, *inputs)))
        seeds = [self.adjoints.pop(result, None) for result in op.results]
        if all(seed is None for seed in seeds) and not self.activity.active(
            filter(is_memory, outputs)
        ):
            return
        given = [0.0 if seed is None else seed for seed in seeds]
        given += [self.shadow(var) or adjoints.scratch_for(self, var, op) for var in arrays]
        names: dict[Var, Any] = dict(zip(rule.params, given, strict=True))
        for inner in rule.ops:
            self.b.add(cloned(inner, names))
        scalars = [x for x in inputs if not is_memory(x)]
        for x, d in zip(scalars, renamed(rule.yields, names), strict=True):
            self.contribute(x, d, wild=True)

    def gradients(self, wrt: Sequence[Var], may_share: bool = False) -> list[Atom]:
        """Unless they `may_share` memory with other adjoints, each is an array of its own."""
        found: list[Atom] = []
        for var in wrt:
            d = self.shadow(var) or self.adjoints.get(var)
            if d is None:
                d = self.b.zeros_like(var)
            elif is_memory(d) and not may_share:
                made = self.b.definitions.get(d) or self.forward.definitions.get(d)
                if d in found or made is None or made.name not in FRESH or made.attr is np.real:
                    found.append(self.b.copy(d))
                    continue
            if isinstance(d, Var) and d.name is None:
                name_after(d, var)
            found.append(d)
        return found
