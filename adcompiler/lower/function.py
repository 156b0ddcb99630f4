"""Lowers a function, with one handler for each operation."""

from __future__ import annotations

from collections.abc import Sequence

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, variables, walk
from adcompiler.lower import accesses, blocks, calls, expressions, primitives, python
from adcompiler.lower.state import Handlers, Lowering
from adcompiler.optimize.masks import select_by_masks

HANDLERS: Handlers = {
    "getitem": accesses.getitem,
    "setitem": accesses.store,
    "accumulate": accesses.store,
    "list": accesses.sequence,
    "tape": accesses.sequence,
    "alloc": accesses.sequence,
    "zeros": accesses.sequence,
    "append": accesses.append,
    "length": accesses.list_length,
    "map": primitives.elementwise,
    "cast": expressions.converted,
    "empty": expressions.empty,
    "full": expressions.full,
    "iota": expressions.iota,
    "pack": expressions.pack,
    "undefined": expressions.undefined,
    "unset": expressions.undefined,
    "dim": expressions.dim,
    "view": expressions.viewed,
    "transpose": expressions.transpose,
    "reshape": expressions.reshape,
    "broadcast": expressions.broadcast,
    "unbroadcast": expressions.unbroadcast,
    "nonzero": expressions.nonzero,
    "reduce": expressions.reduced,
    "matmul": expressions.product,
    "solve": expressions.from_factors,
    "determinant": expressions.from_factors,
    "if": blocks.branch,
    "for": blocks.loop,
    "while": blocks.loop,
    "rule": blocks.rule,
    "invoke": calls.invoke,
    "check": blocks.check,
    "turn": blocks.turn,
    "unvaried": blocks.unvaried,
    "primitive": primitives.primitive,
    "evaluate": python.in_python,
    "call": python.in_python,
}


def lower(function: Block, cautious: bool, twice: bool = False) -> Block:
    """The same function on scalars and pointers. Its array parameters and results stay arrays.

    Unless `cautious`, it assumes that indices are not negative, slices fit, and only axes
    known to have length one are broadcast; it raises `Speculation` where they are not so.
    """
    function = function if cautious else select_by_masks(function)
    lowering = Lowering(function, cautious, HANDLERS, Builder(native=True))
    lowering.twice = twice
    with lowering.b.inside() as result:
        result.params = [lowering.enter(param) for param in function.params]
        lowering.run(function)
        result.yields = [lowering.leave(atom) for atom in function.yields]
    return result


def lower_inside(
    b: Builder, function: Block, args: Sequence[Sequence[Atom]], cautious: bool
) -> None:
    """Lower a function with no result into native code. Each argument is a pointer and lengths."""
    lowering, source = Lowering(function, cautious, HANDLERS, Builder(native=True)), b.source
    with lowering.b.inside() as block:
        for param, (pointer, *shape) in zip(function.params, args, strict=True):
            lowering.numbers.small.update(variables(shape))
            lowering.define(param, lowering.arrays.contiguous(pointer, 0, shape, param.type.dtype))
        lowering.run(function)
    for op in walk(block):
        op.source, op.derived = source, True
    for op in block.ops:
        b.add(op)
