"""What each call asks of its function's derivative, in either mode."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

from adcompiler.analysis.activity import Activity, Context
from adcompiler.analysis.aliases import footprint, is_memory
from adcompiler.analysis.finiteness import Finiteness
from adcompiler.analysis.hazards import Hazards
from adcompiler.analysis.overflow import Overflow
from adcompiler.ir.attributes import Function
from adcompiler.ir.nodes import Block, Op, walk


def contexts(
    function: Block,
    activity: Activity,
    finiteness: Finiteness | Hazards | None,
    crosses: Callable[[Op, int], bool],
    overflow: Overflow | None = None,
) -> dict[Op, Context]:
    """Those of the calls that need a derivative. Calls that can share one get the same context.

    `crosses(op, k)` says whether the shadow or tangent of an argument or result is passed.
    """
    alike: dict[object, dict[Op, Context]] = defaultdict(dict)
    for op in walk(function):
        if op.name == "invoke" and (context := _context(op, activity, crosses)):
            if finiteness:
                ends = list(enumerate((*op.args, *op.results)))
                context = replace(
                    context,
                    unbounded=frozenset(
                        k for k, x in ends[: len(op.args)] if finiteness.is_unbounded(x)
                    ),
                    steep=frozenset(k for k, x in ends if finiteness.is_steep(x)),
                )
            if overflow:
                both = enumerate((*op.args, *op.results))
                marked = frozenset(k for k, x in both if overflow.is_levelled([x]))
                context = replace(context, overflowing=marked)
            alike[op.attr, context.useful, context.paired][op] = context
    found: dict[Op, Context] = {}
    for group in alike.values():
        found |= dict.fromkeys(group, functools.reduce(Context.widened, group.values()))
    return found


def _context(op: Op, activity: Activity, crosses: Callable[[Op, int], bool]) -> Context | None:
    aliases, used, count = activity.aliases, footprint(op), len(op.args)
    memory = {k: x for k, x in enumerate((*op.args, *op.results)) if is_memory(x)}
    paired = frozenset(k for k in memory if crosses(op, k))
    if not activity.active(op.results) and not any(k >= count or k in used.writes for k in paired):
        return None
    outputs = {k: op.args[k] for k in used.writes}
    outputs |= {k: op.args[k] for returned in used.results for k in returned.arguments}
    outputs |= enumerate(map(aliases.made_for, op.results), count)
    return Context(
        varied=frozenset(k for k, x in enumerate(op.args) if activity.is_active(x)),
        useful=frozenset(k for k, y in outputs.items() if activity.is_useful(y)),
        paired=paired,
        changed=frozenset(k for k, x in memory.items() if aliases.overwritten(x, op)),
    )


class Derived(Protocol):
    context: Context

    def reenter(self) -> None:
        """It is asked for again, perhaps while it is being built."""

    def build(self) -> None: ...


D = TypeVar("D", bound=Derived)


class Derivatives(Generic[D]):
    """Those of all the functions of one module, each built once."""

    def __init__(self, begin: Callable[[Function, Context, Derivatives[D]], D]) -> None:
        self._begin = begin
        self._known: dict[Function, list[D]] = defaultdict(list)

    def of(self, function: Function, context: Context) -> D:
        for derived in self._known[function]:
            if derived.context.covers(context):
                derived.reenter()
                return derived
        self._known[function].append(derived := self._begin(function, context, self))
        derived.build()
        return derived
