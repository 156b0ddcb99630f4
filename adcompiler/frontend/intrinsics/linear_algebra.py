"""Solves and determinants of one real matrix, as operations of the IR."""

from __future__ import annotations

import operator

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls
from adcompiler.frontend.state.machine import Machine, Unhandled, intrinsic
from adcompiler.frontend.state.values import Value
from adcompiler.ir.attributes import DeterminantPart
from adcompiler.ir.builder import known
from adcompiler.ir.nodes import Var
from adcompiler.ir.types import Array, Scalar
from adcompiler.runtime.arithmetic import unbroadcast

F64 = np.dtype(np.float64)
SlogdetResult = type(np.linalg.slogdet(np.ones((1, 1))))


def _square(m: Machine, a: Value) -> Var:
    """Anything else is left to the library's loops."""
    matrix = arrays.as_array(m, a)
    if len(matrix.type.shape) != 2 or matrix.type.dtype != F64:
        raise Unhandled
    is_square = m.b.map(operator.eq, *m.b.dims(matrix))
    m.check_like_numpy(is_square, np.linalg.LinAlgError, "the matrix must be square")
    return matrix


@intrinsic(np.linalg.solve)
def _solve(m: Machine, a: Value, b: Value) -> Value:
    matrix, side = _square(m, a), arrays.as_array(m, b)
    if len(side.type.shape) not in (1, 2) or side.type.dtype != F64:
        raise Unhandled
    fits = m.b.map(operator.eq, m.b.dim(matrix, 0), m.b.dim(side, 0))
    m.check_like_numpy(fits, ValueError, "the right side does not match the matrix")
    return m.b.solve(matrix, side)


@intrinsic(np.linalg.inv)
def _inverse(m: Machine, a: Value) -> Value:
    matrix = _square(m, a)
    return m.b.solve(matrix, calls.call(m, np.eye, [m.b.dim(matrix, 0)]))


def _determinant(m: Machine, a: Value, part: DeterminantPart) -> Var:
    if not m.target.native:
        raise Unhandled
    return m.b.emit("determinant", [_square(m, a)], Scalar(F64), part)


@intrinsic(np.linalg.det)
def _det(m: Machine, a: Value) -> Value:
    return _determinant(m, a, DeterminantPart.VALUE)


@intrinsic(np.linalg.slogdet)
def _slogdet(m: Machine, a: Value) -> Value:
    return SlogdetResult(
        _determinant(m, a, DeterminantPart.SIGN), _determinant(m, a, DeterminantPart.LOG)
    )


@intrinsic(unbroadcast)
def _unbroadcast(m: Machine, d: Value, shape: Value) -> Value:
    """Rules for stacks of matrices use this."""
    d, lengths = arrays.as_array(m, d), arrays.lengths(m, shape)
    if not lengths:
        return calls.call(m, np.sum, [d])
    return m.b.emit("unbroadcast", [d, *lengths], Array(d.type.dtype, known(lengths), "any"))
