"""Reverse mode across a call: a function becomes a forward sweep and a pullback.

    *results, *their shadows, record = forward(*arguments, *the shadows that it passes on)
    *adjoints of arguments = pullback(*adjoints of results, *arguments, record, *shadows)

Adjoints go by value, unless the function indexes the memory or hands it back. The record holds what
the pullback cannot cheaply compute again. Whatever turns out not to be needed is left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from adcompiler.analysis.activity import Activity, Context, dependence
from adcompiler.ir.attributes import Function
from adcompiler.ir.nodes import Atom, Block, Op, Var, copied, like, reads, rename
from adcompiler.ir.types import RECORD, Array, Pointer, Scalar
from adcompiler.optimize.dead import drop_dead
from adcompiler.transforms import tape
from adcompiler.transforms.calls import Derivatives

if TYPE_CHECKING:
    from adcompiler.transforms.reverse import Reverse


def adjoint_variable(var: Var) -> Var:
    if isinstance(var.type, Array):
        return like(var, "d_", Array(var.type.dtype, var.type.shape, "any"))
    return like(var, "d_", Scalar(var.type.dtype, "either"))


def shadow_crosses(activity: Activity, op: Op, k: int) -> bool:
    var, found = (*op.args, *op.results)[k], dependence(op.attr)
    if k < len(op.args):
        is_needed = k in found.in_place or k in found.merged
    else:
        is_needed = var not in activity.aliases.sites(var)
    return activity.has_shadow(var) and (is_needed or not isinstance(var.type, Array))


class Pullback:
    """Its lists number the function's parameters and then its results."""

    def __init__(
        self,
        sweep: Callable[[Block, Activity, Derivatives[Pullback], list[Var]], Reverse],
        function: Function,
        context: Context,
        others: Derivatives[Pullback],
    ) -> None:
        self.sweep, self.function, self.context, self.others = sweep, function, context, others
        self.body = body = copied(function.body)
        self.ends, self.count = [*body.params, *body.yields], len(body.params)
        self.activity = Activity(body, context=context)
        active = [k for k, x in enumerate(self.ends) if self.activity.is_active(x)]
        by_value = [k for k in active if k not in context.paired]
        # Memory whose shadow is not passed on has no adjoint outside.
        by_value = [k for k in by_value if not isinstance(self.ends[k].type, Pointer)]
        self.seeds = [k for k in by_value if k >= self.count]
        self.gradients = [k for k in by_value if k in context.varied]
        self.arguments = list(range(self.count))
        self.shadows = sorted(k for k in context.paired if k < self.count)
        self.passed_on = [k for k in self.shadows if k in dependence(function).merged]
        self.returned = sorted(k for k in context.paired if k >= self.count)
        self.has_record = True
        self.forward = Function(function.name, role="forward")
        self.backward = Function(function.name, role="pullback")

    def reenter(self) -> None:
        """Calls that are made before it is finished fix its parameters."""
        if self.backward.body is None:
            self.forward.in_cycle = self.backward.in_cycle = True

    def build(self) -> None:
        body, ends = self.body, self.ends
        params, results = list(body.params), list(body.yields)
        r = self.sweep(body, self.activity, self.others, [ends[k] for k in self.shadows])
        shadows = {k: r.shadows.of[ends[k]] for k in self.context.paired}
        seeds = [adjoint_variable(ends[k]) for k in self.seeds]
        for seed in seeds:
            rename(seed, seed.name or "d_result")
        with r.b.inside() as back:
            for k, seed in zip(self.seeds, seeds, strict=True):
                r.contribute(ends[k], r.mark(seed), wild=True)
            r.block(body)
            back.yields = r.gradients([ends[k] for k in self.gradients], may_share=True)
        r.insert_saved(body)
        r.share_lengths(body, back)
        ahead = Block([], list(body.ops), [*results, *(shadows[k] for k in self.returned)])
        everything = [*params, *(shadows[k] for k in self.shadows), *seeds]
        both = drop_dead(Block(everything, ahead.ops + back.ops, ahead.yields + back.yields))
        kept = set(both.ops)
        ahead.ops, back.ops = ([op for op in half.ops if op in kept] for half in (ahead, back))
        fields = tape.record_apart(ahead, back, r.for_tapes())
        back.params = [*seeds, *params, *(shadows[k] for k in self.shadows)]
        self._connect(ahead, back, fields)
        ahead.params = [*params, *(shadows[k] for k in self.passed_on)]
        drop_dead(ahead)
        drop_dead(back)
        if not self.backward.in_cycle:
            self._trim(ahead, back, shadows)
        if self.has_record or self.passed_on or self.returned:
            self.forward.body = copied(ahead)
        else:
            self.forward = self.function
        self.backward.body = copied(back)

    def _connect(self, ahead: Block, back: Block, fields: dict[Var, Var]) -> None:
        self.has_record = bool(fields) or self.backward.in_cycle
        if self.has_record:
            made, given = Var(RECORD, hint="saved"), Var(RECORD, "saved")
            ahead.ops.append(Op("record", tuple(fields), (made,), derived=True))
            ahead.yields.append(made)
            back.ops[:0] = [Op("fields", (given,), tuple(fields.values()), derived=True)]
            back.params.insert(len(self.seeds) + self.count, given)

    def _trim(self, ahead: Block, back: Block, shadows: dict[int, Var]) -> None:
        early, late = set(reads(ahead)), set(reads(back))
        unread = {shadows[k] for k in self.passed_on} - early
        ahead.params = [param for param in ahead.params if param not in unread]
        self.passed_on = [k for k in self.passed_on if shadows[k] in early]
        self.seeds = [k for k, seed in zip(self.seeds, back.params, strict=False) if seed in late]
        back.params = [p for p in back.params if p in late or p.type is RECORD]
        self.arguments = [k for k in self.arguments if self.ends[k] in late]
        self.shadows = [k for k in self.shadows if shadows[k] in late]


class Site:
    """One call, in a function that is being reversed."""

    def __init__(self, op: Op, pullback: Pullback) -> None:
        self.op, self.pullback = op, pullback
        self.ends: Sequence[Atom] = (*op.args, *op.results)
        self.record = [
            Var(RECORD, f"{op.attr.name}_saved" if op.attr.name.isidentifier() else "saved")
        ] * pullback.has_record

    def go_forward(self, shadows: dict[Var, Var]) -> None:
        """Make it a call of the forward sweep, which adds the shadows of some results."""
        op, pullback, ends = self.op, self.pullback, self.ends
        shadows.update((ends[k], like(ends[k], "d_")) for k in pullback.returned)
        op.attr = pullback.forward
        op.args += tuple(shadows[ends[k]] for k in pullback.passed_on)
        op.results += (*(shadows[ends[k]] for k in pullback.returned), *self.record)

    def go_back(self, r: Reverse) -> None:
        pullback, ends = self.pullback, self.ends
        taken = {k: r.take(ends[k]) for k in pullback.seeds}
        if all(d is None for d in taken.values()) and not pullback.context.paired:
            return
        args = [
            *(r.or_zero(d, ends[k], self.op) for k, d in taken.items()),
            *(ends[k] for k in pullback.arguments),
            *self.record,
            *(r.shadows.of[ends[k]] for k in pullback.shadows),
        ]
        owners = [
            ends[k] if isinstance(ends[k], Var) else pullback.ends[k] for k in pullback.gradients
        ]
        results = [Var(adjoint_variable(var).type) for var in owners]
        r.b.invoke(pullback.backward, args, results)
        for k, d in zip(pullback.gradients, results, strict=True):
            d.hint = like(pullback.ends[k], "d_").name
            r.contribute(ends[k], r.mark(d), wild=True)
