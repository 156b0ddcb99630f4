"""The library functions that native code computes without the interpreter.

Each copies its matrix into work memory, has a routine of the run time change that in place, and
copies the results out. The routines are those that NumPy itself uses, in double precision as it
does, so that signs and orders are the same. The first cell of the work memory says if one failed.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.ir.attributes import Trips
from adcompiler.ir.library_calls import spelling
from adcompiler.ir.nodes import Atom, Op, Var, variables
from adcompiler.ir.types import FLOAT, shape_of
from adcompiler.lower.arrays import Arrays, Lazy, Place, Strided
from adcompiler.runtime.arithmetic import with_slope_of

REAL, COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)
LONGEST_TRANSFORM, WORK_FOR_A_POINT = 1 << 14, 8  # a longer one hides the cost of a call
Shape = Sequence[Atom]


def computed(
    a: Arrays, op: Op, operands: Sequence[Any], in_python: Callable[[], list[Strided]]
) -> list[Strided] | None:
    """The results, in new memory and with no derivative; None if there is no routine."""
    form = ROUTINES.get(spelling(op.attr.fn))
    args, kwargs = op.attr.arguments(operands)
    if form is None or not args or not isinstance(args[0], Strided):
        return None
    return form(_Call(a, op, in_python), *args, **kwargs)


class _Call:
    def __init__(self, a: Arrays, op: Op, in_python: Callable[[], list[Strided]]) -> None:
        self.in_python = in_python
        self.a, self.b, self.kinds = a, a.b, [var.type for var in op.results]
        self.is_complex = any(kind.dtype.kind == "c" for kind in self.kinds)

    def require(self, test: Any, *values: Atom) -> None:
        self.b.check(self.b.map(test, *values), NotImplementedError, "an array of this shape")

    def side(self, matrix: Strided) -> Atom:
        self.require(operator.eq, *matrix.shape[-2:])
        return matrix.shape[-1]

    def results(self, batch: Shape, *shapes: Shape) -> list[Strided]:
        found = []
        for kind, shape in zip(self.kinds, shapes, strict=True):
            pairs = list(zip((*batch, *shape), shape_of(kind), strict=True))
            for length, fixed in pairs:
                if fixed is not None:
                    self.require(operator.eq, length, fixed)
            lengths = [length if fixed is None else fixed for length, fixed in pairs]
            self.a.numbers.small.update(variables(lengths))
            found.append(self.a.new(lengths, kind.dtype))
        return found

    def work(self, *shapes: Shape) -> list[Strided]:
        """Matrices in Fortran's order, one after another in new memory."""
        b, dtype = self.b, COMPLEX if self.is_complex else REAL
        starts = [1]
        for shape in shapes:
            starts.append(b.plus(starts[-1], b.product(*shape)))
        memory = self.a.new(starts[-1:], dtype).pointer
        memory.name = "work"
        pairs = zip(starts, shapes, strict=False)
        return [flipped(self.a.contiguous(memory, k, shape[::-1], dtype)) for k, shape in pairs]

    def copy(self, target: Strided, source: Strided | Lazy, first: bool = True) -> None:
        def put(at: Place) -> None:
            entry = self.a.entry(source, at)
            if target.dtype.kind != "c" and isinstance(entry, tuple):
                entry = entry[0]
            if not first:  # into work memory, which has no derivative
                parts = self.a.numbers.converted(entry, target.dtype)
                stop = lambda part: self.b.map(with_slope_of, part, 0.0)  # noqa: E731
                entry = tuple(map(stop, parts)) if isinstance(parts, tuple) else stop(parts)
            self.a.put(target, at, entry, "setitem", first)

        self.a.fold(target.shape, put)

    def fill(self, work: Strided, source: Strided | Lazy) -> None:
        self.copy(work, source, first=False)

    def run(self, name: str, work: Strided, *args: Atom) -> None:
        self.b.effect("routine", [work.pointer, *args], name)
        status = self.b.emit("getitem", [work.pointer, 0], FLOAT, ("at",))
        self.b.check(self.b.map(operator.eq, status, 0.0), ValueError, f"`{name}` has failed")

    def triangle(self, matrix: Strided, lower: bool) -> Lazy:
        def at(place: Place) -> Any:
            inside = self.b.map(operator.ge if lower else operator.le, *place)
            entry = self.a.entry(matrix, place)
            keep = lambda part: self.b.map(np.where, inside, part, 0.0)  # noqa: E731
            return tuple(map(keep, entry)) if isinstance(entry, tuple) else keep(entry)

        return Lazy(matrix.shape, matrix.dtype, at)

    def each(self, batch: Shape, stacks: Sequence[Strided], body: Callable[..., None]) -> None:
        """Run `body` on one matrix or vector of each stack at a time."""

        def one(stack: Strided, at: Place) -> Strided:
            offset = self.a.address(replace(stack, strides=stack.strides[: len(at)]), at)
            shape, strides = stack.shape[len(at) :], stack.strides[len(at) :]
            return Strided(stack.pointer, offset, shape, strides, stack.dtype)

        def trips(rest: Shape, at: Place) -> None:  # never written out, as each trip is long
            if rest:
                self.b.loop(0, rest[0], lambda i: trips(rest[1:], (*at, i)), trips=Trips())
            else:
                body(*(one(stack, at) for stack in stacks))

        trips(batch, ())


def flipped(matrix: Strided) -> Strided:
    return replace(matrix, shape=matrix.shape[::-1], strides=matrix.strides[::-1])


def _cholesky(c: _Call, a: Strided, *, upper: bool = False) -> list[Strided]:
    n, batch = c.side(a), a.shape[:-2]

    def one(matrix: Strided, factor: Strided) -> None:
        work = flipped(*c.work((n, n)))  # the transpose has the transposed factor
        c.fill(work, matrix)
        c.run("cholesky", work, n, not upper, c.is_complex)
        c.copy(factor, c.triangle(work, not upper))

    c.each(batch, [a, *(results := c.results(batch, (n, n)))], one)
    return results


def _cholesky_adjoint(c: _Call, factor: Strided, d_factor: Strided) -> list[Strided] | None:
    if c.is_complex or factor.dtype != REAL:
        return None
    n = c.side(factor)
    work, (d_a,) = flipped(*c.work((n, n))), c.results((), (n, n))
    c.fill(work, d_factor)
    c.run("cholesky_adjoint", work, factor.pointer, n)
    c.copy(d_a, c.triangle(work, True))
    return [d_a]


def _substitute(c: _Call, a: Strided, b: Strided, lower: bool) -> list[Strided] | None:
    if a.dtype != (COMPLEX if c.is_complex else REAL):
        return None
    n, m = c.side(a), b.shape[1]
    c.require(operator.eq, n, b.shape[0])
    work, (x,) = flipped(*c.work((m, n))), c.results((), (n, m))
    c.fill(work, b)
    c.run("triangular_solve", work, a.pointer, n, m, bool(lower), c.is_complex)
    c.copy(x, work)
    return [x]


def _solved(c: _Call, a: Strided, b: Strided | None) -> list[Strided]:
    """With no right side, the inverse."""
    n, batch = c.side(a), a.shape[:-2]
    shape = (n, n) if b is None else b.shape[len(batch) :]
    c.require(operator.eq, n, shape[0])
    identity = Lazy((n, n), REAL, lambda at: c.b.cast(c.b.map(operator.eq, *at), FLOAT))

    def one(x: Strided, matrix: Strided, side: Strided | Lazy = identity) -> None:
        factors, work = c.work((n, n), shape)
        c.fill(factors, matrix)
        c.fill(work, side)
        c.run("linear_solve", work, n, c.b.product(*shape[1:]), c.is_complex)
        c.copy(x, work)

    c.each(batch, [*(results := c.results(batch, shape)), a, *filter(None, [b])], one)
    return results


def _solve(c: _Call, a: Strided, b: Strided) -> list[Strided] | None:
    ranks = len(a.shape), len(getattr(b, "shape", ()))
    if ranks != (2, 1) and ranks[0] != ranks[1]:
        return None
    batch = c.a.broadcast_shape([a.shape[:-2], b.shape[:-2]]) if len(a.shape) > 2 else ()
    wide: Any = [c.a.stretched(x, (*batch, *x.shape[len(batch) :])) for x in (a, b)]
    return _solved(c, *wide)


def _eigh(c: _Call, a: Strided, UPLO: str = "L") -> list[Strided]:
    n, batch = c.side(a), a.shape[:-2]

    def one(matrix: Strided, values: Strided, vectors: Strided) -> None:
        work, found = c.work((n, n), (n,))
        c.fill(work, matrix)
        c.run("eigh", work, n, UPLO.upper() == "L", c.is_complex)
        if c.is_complex:  # the eigenvalues are real, and lie close together
            found = replace(found, offset=c.b.product(found.offset, 2), dtype=REAL)
        c.copy(values, found)
        c.copy(vectors, work)

    c.each(batch, [a, *(results := c.results(batch, (n,), (n, n)))], one)
    return results


def _svd(
    c: _Call, a: Strided, full_matrices: bool = True, compute_uv: bool = True
) -> list[Strided] | None:
    if a.dtype.kind == "c":
        return None
    *batch, m, n = a.shape
    c.require(operator.gt, k := c.b.map(min, m, n), 0)
    left, right = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    shapes = [left, (k,), right] if compute_uv else [(k,)]

    def one(matrix: Strided, *parts: Strided) -> None:
        work, *found = c.work((m, n), *shapes)
        c.fill(work, matrix)
        c.run("svd", work, m, n, bool(compute_uv), bool(full_matrices))
        for part, source in zip(parts, found, strict=True):
            c.copy(part, source)

    c.each(batch, [a, *(results := c.results(batch, *shapes))], one)
    return results


def _qr(c: _Call, a: Strided, mode: str = "reduced") -> list[Strided] | None:
    if a.dtype.kind == "c" or mode not in ("reduced", "complete", "r"):
        return None
    *batch, m, n = a.shape
    c.require(operator.gt, k := c.b.map(min, m, n), 0)
    width = m if mode == "complete" else k
    shapes = [(m, width), (width, n)][mode == "r" :]

    def one(matrix: Strided, *parts: Strided) -> None:
        work, q = c.work((m, n), (m, 0 if mode == "r" else width))
        c.fill(work, matrix)
        c.run("qr", work, m, n, q.shape[1])
        c.copy(parts[-1], c.triangle(work, False))
        if mode != "r":
            c.copy(parts[0], q)

    c.each(batch, [a, *(results := c.results(batch, *shapes))], one)
    return results


def _fourier(
    c: _Call, a: Strided, n: Any = None, axis: int = -1, norm: Any = None, *, kind: str
) -> list[Strided] | None:
    """NumPy itself takes the lengths that the routine does not."""
    b, is_real, inverse = c.b, "r" in kind, "i" in kind
    if a.dtype not in (REAL, COMPLEX):
        return None
    given, axis = a.shape[axis], axis % len(a.shape)
    halves = b.plus(b.map(operator.floordiv, given if n is None else n, 2), 1)
    if is_real and inverse:
        n = b.product(b.minus(given, 1), 2) if n is None else n
        taken, made = b.plus(b.map(operator.floordiv, n, 2), 1), n
    else:
        taken, made = (n := given if n is None else n), halves if is_real else n
    tests = [b.map(operator.eq, b.map(operator.and_, n, b.minus(n, 1)), 0)]
    tests += [b.map(operator.ge, n, 8), b.map(operator.le, n, LONGEST_TRANSFORM)]
    fits = functools.reduce(
        lambda x, y: b.map(operator.and_, x, y), tests, b.map(operator.ge, given, taken)
    )
    if not isinstance(fits, Var) and not fits:
        return None
    c.require(operator.gt, n, 0)
    (result,) = c.results((), (*a.shape[:axis], made, *a.shape[axis + 1 :]))
    source, target = (_last(x, axis) for x in (a, result))
    batch, cells = source.shape[:-1], b.plus(n, 2) if is_real else b.product(n, 2)
    divides = norm == "ortho" or (norm == "forward") != inverse

    with b.inside() as natively:
        lines = b.product(*batch)
        memory = b.alloc(FLOAT, b.plus(b.product(lines, cells), b.product(n, WORK_FOR_A_POINT)))

        def rows(length: Atom, of_reals: bool) -> Strided:
            step = cells if of_reals else b.map(operator.floordiv, cells, 2)
            whole = c.a.contiguous(
                memory, 1 + of_reals, (*batch, step), REAL if of_reals else COMPLEX
            )
            return replace(whole, shape=(*batch, length))

        c.fill(work := rows(taken, is_real and not inverse), source)
        c.run("fourier", work, lines, n, inverse, is_real)
        found, size = rows(made, is_real and inverse), b.cast(n, FLOAT)
        scale = b.map(operator.truediv, 1.0, b.map(np.sqrt, size) if norm == "ortho" else size)

        def scaled(at: Place) -> Any:
            entry, factor = c.a.entry(found, at), scale if divides else 1.0
            return (
                tuple(b.product(x, factor) for x in entry)
                if isinstance(entry, tuple)
                else b.product(entry, factor)
            )

        c.copy(target, Lazy(found.shape, found.dtype, scaled))
    with b.inside() as in_python:
        c.copy(result, c.in_python()[0])
    b.structure("if", [fits], [], [natively, in_python])
    return [result]


def _last(array: Strided, axis: int) -> Strided:
    shape, strides = ((*x[:axis], *x[axis + 1 :], x[axis]) for x in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)


ROUTINES: dict[str, Callable[..., list[Strided] | None]] = {
    "np.linalg.cholesky": _cholesky,
    "cholesky_adjoint": _cholesky_adjoint,
    "substitute": _substitute,
    "np.linalg.solve": _solve,
    "np.linalg.inv": lambda c, a: _solved(c, a, None),
    "np.linalg.eigh": _eigh,
    "np.linalg.svd": _svd,
    "np.linalg.qr": _qr,
    **{f"np.fft.{k}fft": functools.partial(_fourier, kind=k) for k in ("", "i", "r", "ir")},
}
