"""Which functions call which, and what may go into one."""

from __future__ import annotations

from adcompiler.ir.attributes import Function, Python
from adcompiler.ir.nodes import Block, Op, walk
from adcompiler.ir.operations import Effect, Stage
from adcompiler.ir.types import Array, ListOf, Scalar, Type


def calls_in(block: Block) -> list[Op]:
    return [op for op in walk(block) if op.name == "invoke"]


def callees(block: Block) -> list[Function]:
    """All that it reaches, each after those that it calls unless they lead back to it."""
    seen: set[Function] = set()
    found = []

    def visit(body: Block) -> None:
        for op in calls_in(body):
            if op.attr not in seen:
                seen.add(op.attr)
                visit(op.attr.body)
                found.append(op.attr)

    visit(block)
    return found


def bodies(block: Block) -> list[Block]:
    """Those of all that it reaches, and then itself."""
    return [*(callee.body for callee in callees(block)), block]


def is_recursive(function: Function) -> bool:
    return any(op.attr is function for op in calls_in(function.body))


def can_move(op: Op) -> bool:
    """Whether it means the same inside a function. Marks and rules look beyond their operands."""
    if op.name == "for":
        return not op.attr.parallel
    if isinstance(op.attr, Python) and (op.attr.sends or op.attr.receives):
        return False
    stays = op.declared.effect in (Effect.STAYS, Effect.OUTSIDE)
    return op.name in ("check", "while") or not (stays or Stage.PASSING in op.declared.stages)


def can_cross(kind: Type) -> bool:
    """Whether it may be an argument or result. What a list of arrays holds is not followed."""
    return isinstance(kind, Scalar | Array) or (
        isinstance(kind, ListOf) and isinstance(kind.element, Scalar)
    )
