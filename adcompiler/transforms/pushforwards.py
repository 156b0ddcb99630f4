"""Forward mode across a call: a function also takes tangents, and returns them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from adcompiler.analysis.activity import Activity, Context
from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.attributes import Function
from adcompiler.ir.nodes import Op, copied
from adcompiler.optimize.dead import drop_dead
from adcompiler.transforms.calls import Derivatives

if TYPE_CHECKING:
    from adcompiler.transforms.forward import Forward


class Pushforward:
    """Its lists number the function's parameters and then its results."""

    def __init__(
        self,
        sweep: Callable[[Activity, Derivatives[Pushforward]], Forward],
        function: Function,
        context: Context,
        others: Derivatives[Pushforward],
    ) -> None:
        self.context, self.body = context, copied(function.body)
        self.ends, count = [*self.body.params, *self.body.yields], len(self.body.params)
        self.sweep = sweep(activity := Activity(self.body, context=context), others)
        crossing = [
            k
            for k, x in enumerate(self.ends)
            if (k in context.paired if is_memory(x) else activity.is_active(x))
        ]
        self.given = [k for k in crossing if k < count]
        self.returned = [k for k in crossing if k >= count]
        self.function = Function(function.name, role="jvp")

    def reenter(self) -> None:
        self.function.in_cycle |= self.function.body is None

    def build(self) -> None:
        f, body = self.sweep, self.body
        f.run(body, [self.ends[k] for k in self.given])
        body.yields += [f.of(self.ends[k], lane) for lane in f.lanes for k in self.returned]
        self.function.body = drop_dead(body)

    def call(self, f: Forward, op: Op) -> None:
        ends = (*op.args, *op.results)
        tangents = [f.of(ends[k], lane) for lane in f.lanes for k in self.given]
        for lane in f.lanes:
            lane.update((ends[k], f.variable(ends[k])) for k in self.returned)
        results = (lane[ends[k]] for lane in f.lanes for k in self.returned)
        args = (*op.args, *tangents)
        f.b.add(replace(op, args=args, results=(*op.results, *results), attr=self.function))
