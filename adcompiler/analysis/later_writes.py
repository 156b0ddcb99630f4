"""Which arguments and results of each function some caller writes after the call.

A pass that runs before differentiation, and relies on memory staying as it is, must know.
"""

from __future__ import annotations

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import callees, calls_in
from adcompiler.ir.nodes import Atom, Block


def note_later_writes(function: Block) -> None:
    for caller in (None, *reversed(callees(function))):
        body, before = caller.body if caller else function, None
        while calls_in(body) and (changed := written_later(caller) if caller else []) != before:
            aliases, before = Aliases(body, changed), changed
            for op in calls_in(body):
                ends = enumerate((*op.args, *op.results))
                found = (k for k, x in ends if is_memory(x) and aliases.overwritten(x, op))
                op.attr.facts.setdefault("changed", set()).update(found)


def written_later(function: Function) -> list[Atom]:
    ends = (*function.body.params, *function.body.yields)
    return [ends[k] for k in sorted(function.facts["changed"])]
