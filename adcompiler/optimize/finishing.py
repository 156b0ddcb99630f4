"""The last passes before native code is written."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.frontend.trace import inline
from adcompiler.ir.attributes import Reuse
from adcompiler.ir.builder import Builder
from adcompiler.ir.library_calls import all_named, spelling
from adcompiler.ir.nodes import Atom, Block, NotTyped, Op, type_of, vectorises, walk
from adcompiler.ir.scalars import NATIVE, loop_of, near_cos, near_sin
from adcompiler.lower.python import Callback
from adcompiler.optimize.dead import drop_dead
from adcompiler.optimize.simplify import Rewriter
from adcompiler.rules import registry
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.arithmetic import with_slope, with_slope_of
from adcompiler.runtime.failures import Speculation

NEAR: dict[Any, Any] = {np.sin: near_sin, np.cos: near_cos}
LARGEST_ANGLE = 2.0**20  # up to which the kernels reduce an angle exactly


class _Expander(Rewriter):
    def op(self, op: Op, args: tuple[Atom, ...]) -> Sequence[Atom]:
        if op.name == "rule":
            return [y for y in args[op.attr :] if not is_memory(y)]
        if op.name in ("unvaried", "turn", "slopes"):
            return []
        if op.name != "map":
            return super().op(op, args)
        if op.attr in (with_slope, with_slope_of):
            return args[:1]
        if op.attr is constant and not self.native:
            return [self.b.copy(args[0]) if is_memory(args[0]) else args[0]]
        if op.attr in NATIVE or not self.native:
            return super().op(op, args)
        if (body := registry.loop_form_of(op.attr)) is None:
            return [self._from_library(op, args)]
        with self.b.inside() as block:
            block.yields = [self.b.cast(inline(self.b, body, args, True), op.result.type)]
        return self.body(block)

    def _from_library(self, op: Op, args: tuple[Atom, ...]) -> Atom:
        """A ufunc's own loop is called by its address, and anything else through Python."""
        kinds, kind = tuple(map(type_of, args)), op.result.type
        places = ", ".join(f"_{k}" for k in range(len(args)))
        try:
            text = f"{spelling(all_named([op.attr])[0])}({places})"
        except NotTyped as refusal:
            raise NotTyped(refusal.obstacle.what, op.where) from None
        if loop_of(op.attr, kinds):
            return super().op(op, args)[0]
        callback = Callback(text, takes=kinds, gives=(kind,), fn=op.attr)
        result = self.b.emit("evaluate", args, kind, callback)
        result.name = op.attr.__name__
        return result


def expand(function: Block, native: bool) -> Block:
    """Drop what only served differentiation, and inline the functions that native code lacks."""
    return drop_dead(_Expander(native).function(function))


def reuse_scratch(function: Block) -> Block:
    """Let an allocation whose memory is dead by the next trip use the same memory again."""
    aliases = Aliases(function)
    exported = aliases.all_sites(op.args[0] for op in function.ops if op.name == "export")
    lasting = aliases.lasting() | exported
    for op in walk(function):
        if op.name in ("alloc", "zeros") and op.result not in lasting:
            is_reused = aliases.loops_around(op) or isinstance(op.args[0], int)
            op.attr = Reuse.SCRATCH if is_reused else None
    return function


def assume_small_angles(function: Block) -> Block:
    """Only the sine of a huge angle needs the slow reduction that keeps a loop from vectorising."""
    b = Builder(native=True)
    for loop in filter(vectorises, walk(function)):
        (body,) = loop.blocks
        ops, body.ops = body.ops, []
        with b.inside(body):
            for op in ops:
                if op.name == "map" and (near := NEAR.get(NATIVE.get(op.attr))):
                    b.source, op.attr = op.source, near
                    is_huge = b.map(operator.gt, b.map(np.abs, op.args[0]), LARGEST_ANGLE)
                    b.check(b.map(operator.not_, is_huge), Speculation, "an angle is huge")
                b.add(op)
    return function
