"""Lowers a call to a library function: to a compiled routine if there is one, else to Python."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import is_memory
from adcompiler.ir.library_calls import LibraryCall, Operand, Slopes, literal, spelling
from adcompiler.ir.nodes import Atom, Op, type_of
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import Array, is_inexact, shape_of
from adcompiler.lower import complexes, expressions, python, routines
from adcompiler.lower.arrays import Strided
from adcompiler.lower.state import Lowered, Lowering
from adcompiler.rules.registry import Elementwise, Primitive, rule_of
from adcompiler.runtime.arithmetic import times


def primitive(lo: Lowering, op: Op) -> None:
    takes, gives = tuple(map(type_of, op.args)), tuple(var.type for var in op.results)
    operands = [_in_memory(lo, atom, op) for atom in op.args]
    given = [x if is_memory(a) else lo.number(a) for a, x in zip(op.args, operands, strict=True)]
    arrays = tuple(Array(kind.dtype, shape_of(kind)) for kind in gives)
    callback = python.Callback(
        op.attr.text, takes=takes, gives=arrays, is_tuple=bool(op.attr.group), fn=op.attr.fn
    )
    in_python = functools.partial(python.called, lo, op, callback, given)
    results = routines.computed(lo.arrays, op, given, in_python) or in_python()
    flat = [[word for x in xs for word in (x.pointer, *x.shape)] for xs in (operands, results)]
    floats = [x for x, kind in zip(results, gives, strict=True) if is_inexact(kind)]
    for k, result in enumerate([] if op.attr.inert else floats):
        sources = slice(1, 1 + len(flat[0]))
        mark = Slopes(op.attr, takes, gives, sources, k == 0, lo.arrays.cautious)
        lo.b.effect("slopes", [result.pointer, *flat[0], *flat[1]], mark)
        lo.b.block.ops[-1].initialises = True
    for var, result in zip(op.results, results, strict=True):
        lo.define(var, lo.arrays.copied(result) if lo.aliases.is_written(var) else result)


def elementwise(lo: Lowering, op: Op) -> Lowered:
    """A complex ufunc that has no formula in pairs of reals is called like a primitive."""
    fn, rule = op.attr, rule_of(op.attr)
    is_ufunc = isinstance(fn, np.ufunc) and isinstance(rule, Elementwise) and not rule.selects
    has_formula = NATIVE.get(fn, fn) in complexes.FORMULAS
    if op.result.type.dtype.kind != "c" or has_formula or not is_ufunc or not any(rule.partials):  # type: ignore[union-attr]
        return expressions.elementwise(lo, op)
    places = tuple(map(Operand, range(len(op.args))))
    text = f"{spelling(fn)}({', '.join(map(literal, places))})"
    op.name, op.attr = "primitive", LibraryCall(text, fn=fn, rule=_by_partials(rule), args=places)
    primitive(lo, op)
    return lo.values[op.result]


def _by_partials(rule: Any) -> Primitive:
    partials = rule.partials

    def tangent(tangents: Any, out: Any, *args: Any) -> Any:
        total = np.zeros_like(out)
        for k in range(len(args)):
            if tangents[k] is not None and partials[k] is not None:
                total = total + times(tangents[k], partials[k](out, *args))
        return total

    return Primitive(tangent)


def _in_memory(lo: Lowering, atom: Atom, op: Op) -> Strided:
    """The rule may read it much later."""
    if not is_memory(atom):
        return lo.arrays.copied(lo.expression(atom))
    view = lo.view(atom)
    return lo.arrays.copied(view) if lo.aliases.overwritten(atom, op) else lo.arrays.compact(view)
