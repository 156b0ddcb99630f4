"""Lowers calls to the interpreter.

A lowered call takes and gives only words: a complex number is two, and an array its address and
lengths. An array that comes back is copied at once, as the interpreter lends it only for a moment.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import Atom, Op, Var, type_of, variables
from adcompiler.ir.types import INT, Array, Scalar, Type
from adcompiler.lower.arrays import Strided
from adcompiler.lower.state import Lowered, Lowering


@dataclass(frozen=True)
class Callback(Python):
    """An expression with the types of its arguments and results, before they became words."""

    takes: tuple[Type, ...] = ()
    gives: tuple[Type, ...] = ()
    is_tuple: bool = False  # it gives a tuple, if only of one
    fn: object = None  # the library's function that it calls, which only reads its arrays


def in_python(lo: Lowering, op: Op) -> Lowered:
    takes, gives = tuple(map(type_of, op.args)), tuple(var.type for var in op.results)
    operands = [lo.view(x) if isinstance(type_of(x), Array) else lo.number(x) for x in op.args]
    found = called(lo, op, Callback(op.attr.text, takes=takes, gives=gives), operands)
    return found[0] if found else None


def called(lo: Lowering, op: Op, callback: Callback, operands: Sequence[Lowered]) -> list[Lowered]:
    b, args = lo.b, list[Atom]()
    for value in operands:
        if isinstance(value, Strided):
            args += [lo.arrays.compact(value).pointer, *value.shape]
        else:
            args += value if isinstance(value, tuple) else [value]
    groups = [_words(lo, kind) for kind in callback.gives]
    results = tuple(var for group in groups for var in group)
    name = "call" if op.name == "call" else "evaluate"
    b.add(Op(name, tuple(args), results, callback, (), op.source, op.derived))
    return [_received(lo, *pair) for pair in zip(callback.gives, groups, strict=True)]


def _words(lo: Lowering, kind: Type) -> list[Var]:
    """They have names, which keeps the call a statement of its own."""
    if isinstance(kind, Array):
        return [Var(INT, "address"), *(Var(INT, "length") for _ in kind.shape)]
    return [Var(part, "result") for part in lo.low_types(kind)]


def _received(lo: Lowering, kind: Type, words: list[Var]) -> Lowered:
    if isinstance(kind, Scalar):
        return lo.unpacked(iter(words), kind)
    b, (address, *lengths) = lo.b, words
    pairs = list(zip(lengths, kind.shape, strict=True))  # type: ignore[union-attr]
    for length, fixed in pairs:
        if fixed is not None:
            b.check(
                b.map(operator.eq, length, fixed), NotImplementedError, "a result of another shape"
            )
    shape = [length if fixed is None else fixed for length, fixed in pairs]
    lo.numbers.small.update(variables(shape))
    view = lo.arrays.new(shape, kind.dtype, zeroed=True)  # for then so is its tangent
    b.effect("routine", [view.pointer, address, b.product(*shape, kind.dtype.itemsize)], "receive")
    b.block.ops[-1].initialises = True
    return view
