"""Which functions call which, what may go into one, and when two are the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from adcompiler.ir.attributes import Function, Python
from adcompiler.ir.nodes import Block, Op, Var, walk
from adcompiler.ir.operations import Effect, Stage
from adcompiler.ir.types import Array, ListOf, Scalar, Type, join
from adcompiler.runtime.arithmetic import with_slope_of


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


def shared(
    known: dict[Hashable, Function], helper: Hashable, new: Function, exactly: bool
) -> Function:
    """`new`, or an earlier function like it, whose types are widened to serve both.

    With `exactly`, arrays must be of one type, as native code is specialised on it.
    """
    order: dict[Var, int] = {}
    function = known.setdefault((helper, _shape(new.body, order, exactly)), new)
    if function is not new:
        theirs: dict[Var, int] = {}
        _shape(function.body, theirs, exactly)
        for ours, other in zip(theirs, order, strict=True):
            ours.type = join(ours.type, other.type) or ours.type
    return function


def _shape(block: Block, order: dict[Var, int], exactly: bool) -> Hashable:
    """Equal for blocks that differ only in their variables, and in what is known of their types."""

    def define(variables: Any, in_full: bool = False) -> Hashable:
        order.update((var, len(order)) for var in variables)
        return tuple(var.type if in_full else _storage(var.type, exactly) for var in variables)

    def use(atoms: Any) -> Hashable:
        return tuple(order[atom] if isinstance(atom, Var) else repr(atom) for atom in atoms)

    def of(op: Op) -> Hashable:
        attr = op.attr if isinstance(op.attr, Hashable) else id(op.attr)
        inner = tuple(_shape(nested, order, exactly) for nested in op.blocks)
        has_typed_text = op.name in ("pack", "undefined") or (
            op.name == "cast" and isinstance(op.result.type, Scalar)
        )
        flags = op.derived, op.initialises
        return op.name, attr, flags, use(op.args), inner, define(op.results, has_typed_text)

    return define(block.params), tuple(map(of, block.ops)), use(block.yields)


def _storage(kind: Type, exactly: bool) -> Hashable:
    if isinstance(kind, Scalar):
        return kind.dtype
    if exactly or not isinstance(kind, Array):
        return kind
    return kind.dtype, tuple(length == 1 for length in kind.shape)


def is_first_order_only(traced: Block) -> bool:
    """Whether a value in it borrows the slope of another, whose curvature is not its own."""
    return any(op.attr is with_slope_of for body in bodies(traced) for op in walk(body))
