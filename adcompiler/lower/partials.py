"""A partial derivative in native code, where some use arrays on the way, as a quadrature does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adcompiler.analysis.assumptions import discharge
from adcompiler.frontend.trace import inline
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Var, cloned, renamed, type_of, walk
from adcompiler.ir.types import Array
from adcompiler.lower.function import lower
from adcompiler.optimize.dead import drop_dead


def inline_lowered(b: Builder, fn: Any, args: Sequence[Atom]) -> Atom:
    start = len(b.block.ops)
    value = inline(b, fn, args, native=True)
    added = Block(ops=b.block.ops[start:])
    if not any(isinstance(var.type, Array) for op in walk(added) for var in op.results):
        return value
    # The builder may hand out the numbers again. What nothing reads is dropped later.
    b.block.ops[start:] = [op for op in added.ops if op.results]
    apart = Builder()
    apart.source, function = b.source, apart.block
    function.params = [Var(type_of(x)) for x in args]
    function.yields = [inline(apart, fn, function.params, native=True)]
    discharge(function)
    function = lower(drop_dead(function), cautious=True)
    names = dict(zip(function.params, args, strict=True))
    for op in function.ops:
        b.add(cloned(op, names))
    return renamed(function.yields, names)[0]
