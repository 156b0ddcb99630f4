"""Finds matrix products that are written as loops, and hands them to BLAS.

Two steps. Two loops that multiply a vector by a matrix become a `product`, where a third loop runs
through such vectors. Then a loop with a `product` of that kind, found or written, takes its trips
in strips, and multiplies all the vectors of a strip at once. Every index must have been checked
before its loop.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from adcompiler.analysis.aliases import Aliases, written_in
from adcompiler.analysis.polynomials import Polynomial
from adcompiler.ir.attributes import Store, Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Block, Op, Var, carried, defined, like, same, walk
from adcompiler.ir.types import FLOAT, INT, Pointer
from adcompiler.lower.arrays import EACH_ALONE
from adcompiler.optimize.hoist import hoist
from adcompiler.runtime.arithmetic import unordered_add
from adcompiler.runtime.failures import Speculation

MOST_ROWS, MOST_ENTRIES = 96, 1 << 19  # of a strip's product
_ADDITIONS = operator.add, operator.sub, unordered_add


def lift_products(function: Block, is_kernel: bool) -> Block:
    b, loops = Builder(native=True), [op for op in walk(function) if op.name == "for"]
    if any(map(_multiplies, loops)):
        aliases = Aliases(function, () if is_kernel else [*function.params, *function.yields])
        for outer in filter(_is_plain, loops):
            _find_vector_products(b, outer, aliases)
        if any(op.name == "product" for op in walk(function)):
            hoist(function, loads=True)
    if any(op.name == "product" for loop in loops for op in loop.blocks[0].ops):
        aliases = Aliases(function)
        for op in b.revisited(function):
            if _is_plain(op) and (found := _repeated_products(op, aliases)):
                _in_strips(b, op, found)
            else:
                b.add(op)
    return function


def _is_plain(op: Op) -> bool:
    return op.name == "for" and op.attr.step == 1 and not (op.attr.checkpointed or op.attr.parallel)


def _index(loop: Op) -> Var:
    return loop.blocks[0].params[0]


def _checked(body: Block) -> Iterator[Op]:
    """The operations that no check of an index or a shape within `body` stands guard over."""
    for op in body.ops:
        if op.name in ("check", "nonnegative") and op.attr.error is Speculation:
            return
        yield op


class _Loop:
    """What stays the same from trip to trip."""

    def __init__(self, loop: Op, aliases: Aliases) -> None:
        (body,) = loop.blocks
        self.index, self.inside, self.aliases = _index(loop), defined(body), aliases
        self._written = aliases.all_sites(written_in(body))
        self._made = {var: op for op in walk(body) for var in op.results}

    def number(self, atom: Atom) -> Polynomial:
        return Polynomial.of(atom, self._made)

    def is_steady(self, *numbers: Polynomial) -> bool:
        return all(number.is_free_of(self.inside) for number in numbers)

    def only_reads(self, pointer: Var) -> bool:
        return pointer not in self.inside and self._written.isdisjoint(self.aliases.sites(pointer))


class _Term(NamedTuple):
    """`total += a * b`, or `-=`, as all that an innermost loop does."""

    factors: Sequence[Atom]
    is_negative: bool
    store: Op | None  # unless the total is the loop's variable


def _multiplies(loop: Op) -> _Term | None:
    (body,) = loop.blocks
    work = [op for op in body.ops if not (op.name == "map" and op.result.type.dtype.kind == "i")]
    steps = [op for op in work if op.name != "getitem"]
    if not _is_plain(loop) or len(steps) < 2 or steps[0].attr is not operator.mul:
        return None
    product, *between, last = steps
    term = product.result
    if is_negative := [(op.attr, op.args) for op in between] == [(operator.neg, (term,))]:
        term = between.pop().result
    if between or term.type.dtype != FLOAT.dtype or last.args[1:2] != (term,):
        return None
    if last.name == "accumulate" and not body.yields:
        is_fixed = last.args[0] not in defined(body) and last.args[0].type.dtype == FLOAT.dtype
        return _Term(product.args, is_negative, last) if is_fixed else None
    is_sum = last.attr in _ADDITIONS and body.yields == [*last.results]
    if is_sum and body.params[1:] == [last.args[0]]:
        return _Term(product.args, is_negative != (last.attr is operator.sub), None)
    return None


def _find_vector_products(b: Builder, outer: Op, aliases: Aliases) -> None:
    (body,) = outer.blocks
    for middle in [op for op in _checked(body) if _is_plain(op)]:
        for inner in [op for op in _checked(middle.blocks[0]) if op.name == "for"]:
            if (term := _multiplies(inner)) is not None:
                with b.inside() as before:
                    b.source = inner.source
                    is_whole = _replaced(b, _Loop(outer, aliases), middle, inner, term)
                at = body.ops.index(middle)
                body.ops[at : at + is_whole] = before.ops


def _replaced(b: Builder, outer: _Loop, middle: Op, inner: Op, term: _Term) -> bool:
    """Builds what goes before `middle`, if this is such a product. Whether that replaces it."""
    definitions, body = outer.aliases.definitions, middle.blocks[0]
    loads = [definitions.get(x) for x in term.factors]
    if not all(_reads_a_double(op) and op and outer.only_reads(op.args[0]) for op in loads):
        return False
    if any(op and outer.aliases.overwritten(op.args[0], middle) for op in loads):
        return False  # the adjoint of a product reads its factors again
    summed, spread = inner, middle
    target = outer.number(term.store.args[2] if term.store else 0)
    if term.store and not target.is_free_of(defined(inner.blocks[0])):  # it adds a scaled row
        summed, spread, others = middle, inner, defined(body) - {_index(inner)}
        is_alone = all(op is inner or op.name in ("map", "getitem") for op in body.ops)
        if not is_alone or carried(middle) or not target.is_free_of(others):
            return False
        if term.store.args[0] in others or not target.is_free_of([_index(middle)]):
            return False
    i, j, k = outer.index, _index(spread), _index(summed)
    reads = [(op.args[0], outer.number(op.args[1])) for op in loads if op]
    (vector, along), (matrix, within) = sorted(reads, key=lambda read: read[1].is_free_of([i]))
    (low, high), (first, last) = (map(outer.number, x.args[:2]) for x in (summed, spread))
    slopes = along.slope(i), along.slope(k), within.slope(k), within.slope(j)
    if not (
        outer.is_steady(low, high, *slopes)
        and all(slope.terms for slope in slopes)
        and along.is_free_of(outer.inside - {i, k})
        and within.is_free_of(outer.inside - {j, k})
        and all(end.is_free_of(outer.inside - {i}) for end in (first, last))
    ):
        return False

    corner = {k: low.built(b), j: first.built(b)}
    count, depth = b.minus(last.built(b), corner[j]), b.trip_count(corner[k], high.built(b), 1)
    row = b.alloc(FLOAT, b.at_least(count, 0))
    at_vector = along.built(b, corner), 0, slopes[1].built(b)
    at_matrix = within.built(b, corner), slopes[2].built(b), slopes[3].built(b)
    args = row, vector, matrix, 1, count, depth, 0, 0, 1, *at_vector, *at_matrix
    b.effect("product", args, Store.SET)

    def entry(column: Atom) -> Atom:
        found = b.getitem(row, [b.minus(column, corner[j])])
        return b.map(operator.neg, found) if term.is_negative else found

    def add_to_target(column: Atom) -> None:
        assert term.store
        b.store(term.store.args[0], [target.built(b, {j: column})], entry(column), "accumulate")

    if spread is inner:
        b.loop(corner[j], last.built(b), add_to_target)
        return True
    with b.inside() as instead:
        if term.store:
            add_to_target(j)
        else:
            b.add(Op("cast", (b.plus(inner.args[2], entry(j)),), inner.results, derived=True))
    at = body.ops.index(inner)
    body.ops[at : at + 1] = instead.ops
    return False


def _reads_a_double(op: Op | None) -> bool:
    is_load = op and op.name == "getitem" and isinstance(op.args[0].type, Pointer)
    return bool(op and is_load and op.args[0].type.dtype == FLOAT.dtype)


class _Repeated(NamedTuple):
    """A vector that moves with the loop, times the same matrix or a triangle of it."""

    vector: Var
    matrix: Var
    length: Polynomial  # of the result
    depth: Polynomial
    target: tuple[Atom, Atom]  # an offset and a stride
    at_vector: tuple[Polynomial, Polynomial]
    at_matrix: tuple[Polynomial, Polynomial, Polynomial]
    shifts: bool  # whether each trip starts one column further on


def _repeated_products(loop: Op, aliases: Aliases) -> dict[Op, _Repeated]:
    products = [op for op in _checked(loop.blocks[0]) if op.attr is Store.SET]
    steady = _Loop(loop, aliases) if products else None
    return {op: found for op in products if steady and (found := _repeated(op, steady))}


def _repeated(op: Op, loop: _Loop) -> _Repeated | None:
    _, vector, matrix, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj = op.args
    if not same(m, 1):
        vector, matrix, m, n, cj, a0, ak, b0, bk, bj = matrix, vector, n, m, ci, b0, bk, a0, ak, ai
    if not (same(m, 1) and loop.only_reads(vector) and loop.only_reads(matrix)):
        return None
    n, k, a0, ak, b0, bk, bj = map(loop.number, (n, k, a0, ak, b0, bk, bj))
    i = loop.index
    if not all(x.is_free_of(loop.inside - {i}) for x in (n, a0, b0)) or not a0.slope(i).terms:
        return None
    if not loop.is_steady(k, ak, bk, bj, a0.slope(i)) or n.slope(i).terms not in _TRIANGLES:
        return None
    shifts = bool(b0.slope(i).terms)
    if shifts and not (b0.slope(i).equals(bj) and n.slope(i).terms == {(): -1}):
        return None
    return _Repeated(vector, matrix, n, k, (c0, cj), (a0, ak), (b0, bk, bj), shifts)


_TRIANGLES: tuple[Mapping[tuple[Var, ...], int], ...] = {}, {(): 1}, {(): -1}


def _in_strips(b: Builder, loop: Op, products: dict[Op, _Repeated]) -> None:
    (body,), (start, stop), i = loop.blocks, loop.args[:2], _index(loop)

    def widest(found: _Repeated, first: Atom, last: Atom) -> Atom:
        rises = found.length.slope(i).terms == {(): 1}
        return b.at_least(found.length.built(b, {i: b.minus(last, 1) if rises else first}), 0)

    height: Atom = MOST_ROWS
    for found in products.values():
        fitting = b.map(operator.floordiv, MOST_ENTRIES, b.plus(widest(found, start, stop), 1))
        height = b.map(min, height, b.plus(fitting, 1))

    def multiplied(op: Op, found: _Repeated, first: Atom, last: Atom) -> list[Op]:
        """Builds the strip's product, and gives what copies a trip's row of it."""
        b.source, rows, width = op.source, b.minus(last, first), widest(found, first, last)
        whole = b.alloc(op.args[0].type.element, b.product(rows, width))
        whole.name, (a0, ak) = "products", found.at_vector
        places = (x.built(b, {i: first}) for x in (a0, a0.slope(i), ak, *found.at_matrix))
        sizes = rows, width, found.depth.built(b)
        args = whole, found.vector, found.matrix, *sizes, 0, width, 1, *places
        b.effect("product", args, Store.SET)

        def copy(j: Var) -> None:
            place = b.plus(found.target[0], b.product(j, found.target[1]))
            b.store(op.args[0], [place], b.getitem(whole, [b.plus(row, j)]))
            b.block.ops[-1].initialises = True

        with b.inside() as instead:
            row = b.product(b.minus(i, first), b.plus(width, int(found.shifts)))
            b.loop(0, found.length.built(b), copy, trips=EACH_ALONE)
        return instead.ops

    def strip(number: Var, *inits: Var) -> list[Var]:
        number.name, first = "strip", b.plus(start, b.product(number, height))
        last = b.map(min, b.plus(first, height), stop)
        copies = {op: multiplied(op, found, first, last) for op, found in products.items()}
        body.ops = [new for op in body.ops for new in copies.get(op, [op])]
        results = [like(var, "") for var in loop.results]
        b.add(replace(loop, args=(first, last, *inits), results=tuple(results)))
        return results

    count = b.plus(b.trip_count(start, stop, 1), b.minus(height, 1))
    with b.inside() as block:
        block.params = [Var(INT), *(like(v.param, "") for v in carried(loop))]
        block.yields = list(strip(*block.params))
    args = [0, b.map(operator.floordiv, count, height), *loop.args[2:]]
    b.structure("for", args, loop.results, [block], Trips())
