"""Lowers a function, with one handler for each operation."""

from __future__ import annotations

from adcompiler.ir.nodes import Block
from adcompiler.lower import accesses, blocks, expressions, python
from adcompiler.lower.state import Handlers, Lowering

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
    "map": expressions.elementwise,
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
    "check": blocks.check,
    "turn": blocks.turn,
    "unvaried": blocks.unvaried,
    "evaluate": python.in_python,
    "call": python.in_python,
}


def lower(function: Block, cautious: bool) -> Block:
    """The same function on scalars and pointers. Its array parameters and results stay arrays.

    Unless `cautious`, it assumes that indices are not negative, slices fit, and only axes
    known to have length one are broadcast; it raises `Speculation` where they are not so.
    """
    lowering = Lowering(function, cautious, HANDLERS)
    with lowering.b.inside() as result:
        result.params = [lowering.enter(param) for param in function.params]
        lowering.run(function)
        result.yields = [lowering.leave(atom) for atom in function.yields]
    return result
