"""Checks that a pass left valid IR."""

from __future__ import annotations

from adcompiler.ir.nodes import Block, Op, Var, is_number, merges, type_of
from adcompiler.ir.operations import InvalidIR
from adcompiler.ir.types import fits


def _fits_its_function(op: Op) -> bool:
    ours, theirs = (*op.args, *op.results), (*op.attr.body.params, *op.attr.body.yields)
    return len(ours) == len(theirs) and all(
        fits(a.type, b.type)
        for a, b in zip(ours, theirs, strict=True)
        if isinstance(a, Var) and isinstance(b, Var)
    )


def verify(function: Block) -> Block:
    """Each variable is defined once, before its uses, and merges join values stored alike."""
    seen: set[Var] = set()
    visible: set[Var] = set()

    def define(variables: list[Var] | tuple[Var, ...]) -> None:
        for var in variables:
            if var in seen:
                raise InvalidIR(f"{var} is defined twice")
            seen.add(var)
        visible.update(variables)

    def use(atoms: list[object] | tuple[object, ...], user: str) -> None:
        for atom in atoms:
            if not (atom in visible if isinstance(atom, Var) else is_number(atom)):
                raise InvalidIR(f"`{user}` reads {atom}, which is not in scope")

    def visit(block: Block) -> None:
        define(block.params)
        for op in block.ops:
            use(op.args, op.name)
            if not isinstance(op.attr, op.declared.attr):
                raise InvalidIR(f"`{op.name}` cannot have the attribute {op.attr!r}")
            if op.name == "invoke" and op.attr.body and not _fits_its_function(op):
                raise InvalidIR(f"this call does not fit `{op.attr.__name__}`")
            for inner in op.blocks:
                visit(inner)
            for var, value in merges(op):
                if isinstance(value, Var) and not fits(var.type, type_of(value)):
                    raise InvalidIR(f"`{op.name}` merges {type_of(value)} into {var.type}")
            define(op.results)
        use(block.yields, "yield")
        visible.difference_update(block.params, *(op.results for op in block.ops))

    visit(function)
    return function
