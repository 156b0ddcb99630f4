"""What a program needs around its calls to Python, so that it can be run more than once."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Block, Op, Var, cloned, walk
from adcompiler.ir.types import INT


def with_places(function: Block, logs: Sequence[int]) -> Block:
    """A copy that counts its calls in memory. A checkpoint then rewinds the log with the rest."""
    function = cloned(Op("function", blocks=(function,)), {}).blocks[0]
    b, names = Builder(derived=False), [function.params[k] for k in logs]
    with b.inside() as start:
        counts = {log: b.full(0, [1], INT.dtype) for log in names}
    for block in [function, *(inner for op in walk(function) for inner in op.blocks)]:
        ops, block.ops = block.ops, []
        with b.inside(block):
            for op in ops:
                b.source = op.source
                is_logged = op.name == "call" and op.args and op.args[0] in counts
                b.add(_counted(b, op, counts[op.args[0]]) if is_logged else op)
    function.ops[:0] = start.ops
    return function


def _counted(b: Builder, op: Op, count: Var) -> Op:
    if op.attr.text.startswith("checked(_0.last"):  # it reads what the call before it has left
        return op
    place = b.cast(b.getitem(count, [0]), INT)
    b.store(count, [0], b.plus(place, 1))
    text = op.attr.text.replace("_0", f"_0.at(_{len(op.args)})", 1)
    return replace(op, args=(*op.args, place), attr=replace(op.attr, text=text))


def fingerprint(leaves: Sequence[Any]) -> list[Any]:
    """Changes if one of the numbers or arrays does."""
    numbers = (leaf for leaf in leaves if isinstance(leaf, np.ndarray | np.generic | int | float))
    return [zlib.crc32(np.ascontiguousarray(leaf).data) for leaf in numbers]
