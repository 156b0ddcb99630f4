"""Solves and determinants, from a factorisation that has no derivative of its own."""

from __future__ import annotations

import operator
import sys
from dataclasses import replace

import numpy as np

from adcompiler.ir.attributes import DeterminantPart, Trips
from adcompiler.ir.nodes import Atom, Block, Var
from adcompiler.ir.types import FLOAT
from adcompiler.lower.arrays import Arrays, Lazy, Place, Strided
from adcompiler.runtime.arithmetic import with_slope, with_slope_of

WORST_CONDITION = 1e7


def factored(a: Arrays, matrix: Strided, if_singular: type[Exception]) -> Strided:
    b, (n, _) = a.b, matrix.shape
    size = b.plus(b.plus(b.product(n, n), n), 1)
    lu = a.contiguous(b.alloc(FLOAT, size), 0, (n, n), FLOAT.dtype)
    lu.pointer.name = "lu"

    def copy(at: Place) -> None:
        a.put(lu, at, b.map(with_slope_of, a.entry(matrix, at), 0.0), "setitem")

    a.fold(lu.shape, copy, trips=Trips())
    b.effect("factor", [lu.pointer, n])
    is_regular = b.map(operator.ne, _sign(a, lu), 0.0)
    b.check(is_regular, if_singular, "the matrix is singular")
    return lu


def require_regular(a: Arrays, lu: Strided) -> None:
    """Where a pivot is only rounding error, NumPy's may be zero, so the call is left to NumPy."""
    is_certain = a.b.map(operator.eq, a.b.map(np.abs, _sign(a, lu)), 1.0)
    a.b.check(is_certain, NotImplementedError, "a matrix within rounding of a singular one")


def _sign(a: Arrays, lu: Strided) -> Atom:
    n = lu.shape[0]
    return a.b.getitem(lu.pointer, [a.b.plus(a.b.product(n, n), n)])


def solved(
    a: Arrays, matrix: Strided, lu: Strided, side: Strided | Lazy, transposed: bool = False
) -> Strided:
    """`matrix` is named only for the derivative's sake."""
    result, strides = a.new(side.shape, FLOAT.dtype), matrix.strides[:: -1 if transposed else 1]
    pointers = result.pointer, matrix.pointer, a.copied(side).pointer, lu.pointer
    sizes = lu.shape[0], a.b.product(*side.shape[1:])
    a.b.effect("solve_into", [*pointers, *sizes, matrix.offset, *strides], transposed)
    return result


def determinant(
    a: Arrays, matrix: Strided, lu: Strided, part: DeterminantPart, twice: bool
) -> Atom:
    b, (n, _) = a.b, lu.shape
    sign = _sign(a, lu)
    if part is DeterminantPart.SIGN:
        return sign
    pivots = replace(lu, shape=(n,), strides=(b.plus(n, 1),))

    # The slope of the logarithm by each entry is that of the inverse's transpose.
    identity = Lazy(lu.shape, FLOAT.dtype, lambda at: b.cast(b.map(operator.eq, *at), FLOAT))
    slopes = solved(a, matrix, lu, identity, transposed=True)

    def attach(at: Place, total: Atom) -> list[Atom]:
        return [b.map(with_slope, total, a.entry(matrix, at), a.entry(slopes, at))]

    if part is DeterminantPart.LOG:
        return a.fold(lu.shape, attach, [_log_size(a, pivots)], Trips())[0]
    if twice:  # the second derivative is a difference of products of these slopes
        condition = b.product(_largest(a, matrix), _largest(a, slopes))
        is_fine = b.map(operator.le, condition, WORST_CONDITION)
        b.check(is_fine, NotImplementedError, "the curvature of a nearly singular determinant")
    (change,) = a.fold(lu.shape, attach, [0.0], Trips())  # of the logarithm, from this point
    return b.product(sign, _size(a, pivots), b.map(np.exp, change))


def _largest(a: Arrays, matrix: Strided) -> Atom:
    def include(at: Place, most: Atom) -> list[Atom]:
        return [a.b.map(max, most, a.b.map(np.abs, a.entry(matrix, at)))]

    return a.fold(matrix.shape, include, [0.0], Trips())[0]


def _log_size(a: Arrays, pivots: Strided) -> Atom:
    def include(at: Place, total: Atom) -> list[Atom]:
        return [a.b.plus(total, a.b.map(np.log, a.b.map(np.abs, a.entry(pivots, at))))]

    return a.fold(pivots.shape, include, [0.0], Trips())[0]


def _size(a: Arrays, pivots: Strided) -> Atom:
    """Their product; from their logarithms, if it leaves the range of floats on the way."""
    b = a.b

    def include(at: Place, total: Atom, least: Atom) -> list[Atom]:
        total = b.product(total, b.map(np.abs, a.entry(pivots, at)))
        return [total, b.map(min, least, total)]

    total, least = a.fold(pivots.shape, include, [1.0, 1.0], Trips())
    is_normal = b.map(operator.ge, least, sys.float_info.min)
    is_kept = b.map(operator.and_, is_normal, b.map(np.isfinite, total))
    with b.inside() as by_logarithms:
        by_logarithms.yields = [b.map(np.exp, _log_size(a, pivots))]
    return b.structure("if", [is_kept], [Var(FLOAT)], [Block(yields=[total]), by_logarithms]).result
