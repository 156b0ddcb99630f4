"""A complex scalar enters or leaves a region as an array of one entry, as native code needs."""

from __future__ import annotations

from dataclasses import dataclass

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, type_of
from adcompiler.ir.types import Array, Scalar


@dataclass(frozen=True)
class Boxes:
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def boxed(function: Block) -> tuple[Block, Boxes]:
    inputs = tuple(k for k, param in enumerate(function.params) if _is_complex_scalar(param))
    outputs = tuple(k for k, atom in enumerate(function.yields) if _is_complex_scalar(atom))
    b, params, yields = Builder(derived=False), list(function.params), list(function.yields)
    for k in inputs:
        params[k] = Var(_box(number := params[k]), number.name)
        b.add(Op("cast", (b.getitem(params[k], [0]),), (number,)))
    b.block.ops += function.ops
    for k in outputs:
        yields[k] = b.emit("pack", [yields[k]], _box(yields[k]))
    return Block(params, b.block.ops, yields), Boxes(inputs, outputs)


def _is_complex_scalar(atom: Atom) -> bool:
    return isinstance(kind := type_of(atom), Scalar) and kind.dtype.kind == "c"


def _box(number: Atom) -> Array:
    return Array(type_of(number).dtype, (1,), "contiguous")
