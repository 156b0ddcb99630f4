"""Cuts a very long native function into pieces, since LLVM's time grows faster than a function.

Each loop becomes a function, and so does each long stretch of arithmetic. Their constants become
parameters, so that statements which differ only in those are compiled once.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable

from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import bodies, shared
from adcompiler.ir.nodes import Block, Op, Var, copied, defined, reads, variables, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import FLOAT, OBJECT, Array

LOOP = 25  # what a loop costs to compile, in operations
LONGEST_WHOLE, LONGEST_PIECE = 7000, 400
PLAIN = {
    *("map", "cast", "getitem", "setitem", "accumulate", "length", "append", "undefined", "unset"),
    *("check", "nonnegative", "if", *LOOPS),
}
WITH_CONSTANTS = operator.add, operator.sub, operator.mul


def cut_into_pieces(function: Block) -> None:
    known: dict[Hashable, Function] = {}
    for body in bodies(function):
        if _size(body.ops) > LONGEST_WHOLE:
            _Cutter(body, known).visit(body)


def _size(ops: list[Op]) -> int:
    return sum(LOOP if op.name in LOOPS else 1 for op in walk(Block(ops=ops)))


def _is_plain(op: Op) -> bool:
    """Whether it allocates nothing, and needs nothing that only a kernel has."""
    kinds = (var.type for var in variables((*op.args, *op.results)))
    is_threaded = op.name == "for" and op.attr.in_threads
    is_native = not any(kind == OBJECT or isinstance(kind, Array) for kind in kinds)
    return op.name in PLAIN and is_native and not is_threaded


class _Cutter:
    def __init__(self, body: Block, known: dict[Hashable, Function]) -> None:
        self.uses, self.known = Counter(reads(body)), known

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        stretch: list[Op] = []
        length = 0
        for op in ops:
            inside = list(walk(Block(ops=[op])))
            fits = all(map(_is_plain, inside)) and (size := _size([op])) <= LONGEST_PIECE
            if fits and not any(inner.name in LOOPS for inner in inside):
                stretch.append(op)
                if (length := length + size) >= LONGEST_PIECE:
                    block.ops.append(self._piece(stretch))
                    stretch, length = [], 0
                continue
            block.ops += [*stretch, self._piece([op]) if fits else op]
            stretch, length = [], 0
            is_one_unit = op.name == "for" and (op.attr.in_threads or op.attr.independent)
            for inner in () if fits or is_one_unit else op.blocks:
                self.visit(inner)
        block.ops += stretch

    def _piece(self, ops: list[Op]) -> Op:
        body = Block(ops=ops)
        inside, uses, source = defined(body), Counter(reads(body)), ops[0].source
        given = [var for var in uses if var not in inside]
        results = [var for op in ops for var in op.results if self.uses[var] > uses[var]]
        constants: dict[Var, float] = {}
        for op in walk(body):
            op.source = None  # it may serve several statements
            if op.name == "map" and op.attr in WITH_CONSTANTS:
                op.args = tuple(_lifted(x, constants) if type(x) is float else x for x in op.args)
        body.params, body.yields = [*given, *constants], list(results)
        function = shared(self.known, None, Function("piece", copied(body)), exactly=True)
        return Op("invoke", (*given, *constants.values()), tuple(results), function, (), source)


def _lifted(number: float, constants: dict[Var, float]) -> Var:
    constants[var := Var(FLOAT, hint="constant")] = number
    return var
