"""The adjoint of each operation that holds no block."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.analysis.activity import partials_of, without_derivative
from adcompiler.analysis.aliases import is_memory, is_view, loads_reference, stored_references
from adcompiler.analysis.overflow import levelled_by
from adcompiler.analysis.shapes import Shape
from adcompiler.frontend.state.machine import handles
from adcompiler.ir import indexing
from adcompiler.ir.attributes import Store
from adcompiler.ir.builder import known
from adcompiler.ir.indexing import WHOLE, index_of
from adcompiler.ir.nodes import Atom, Op, Var, rename, type_of
from adcompiler.ir.operations import Derivative, Effect, handler
from adcompiler.ir.types import FLOAT, INT, Array, Pointer, shape_of
from adcompiler.transforms import partials, primitives

if TYPE_CHECKING:
    from adcompiler.transforms.reverse import Reverse

RESULTS: dict[str, Callable[[Reverse, Op, Atom], None]] = {}  # given the result's adjoint
WRITES: dict[str, Callable[[Reverse, Op], None]] = {}
I64 = np.dtype(np.int64)


def apply(r: Reverse, op: Op) -> None:
    derivative = op.declared.derivative
    if derivative in (Derivative.NONE, Derivative.BLANK):
        return
    if derivative is Derivative.RULE:
        primitives.adjoint(r, op)
    elif derivative is Derivative.REFUSED:
        if r.activity.active(op.results):
            raise without_derivative(op)
    elif op.declared.effect is Effect.WRITES:
        if r.activity.is_active(op.args[0]):
            handler(WRITES, op.name, "adjoint")(r, op)
    elif not loads_reference(op) and not (is_view(op) and r.shadow(op.result)):
        if (d := r.take(op.result)) is not None:
            handler(RESULTS, op.name, "adjoint")(r, op, d)


def _summed_to(r: Reverse, d: Atom, var: Atom, op: Op, wide: Shape | None = None) -> Atom:
    """`d` with the axes summed along which `var` was broadcast, to `wide` or to the result."""
    rank, want = len(shape_of(type_of(d))), r.shapes.of(var)
    have = wide or (r.shapes.of(op.result) if op.results else None) or (None,) * rank
    extra = rank - len(want)
    if any(n not in (1, m) for n, m in zip(want, have[extra:], strict=True)):
        if (
            var in r.loose
            and not extra
            and not any(n == 1 != m for n, m in zip(want, have, strict=True))
        ):
            r.wide[var] = have  # if it was broadcast at all, its own operands sum that away
            return d
        kind = Array(d.type.dtype, var.type.shape, "any")
        return r.b.emit("unbroadcast", [d, *r.dims(var, op)], kind)
    ones = [k for k in range(extra, rank) if want[k - extra] != have[k]]
    if not extra and not ones:
        return d
    total = r.b.reduce(np.sum, d, [*range(extra), *ones])
    if not is_memory(total):
        return r.b.full(total, [1] * len(ones), total.type.dtype) if ones else total
    index = [None if k in ones else WHOLE for k in range(extra, rank)]
    return r.b.getitem(total, index) if ones else total


@handles(RESULTS, "map")
def _elementwise(r: Reverse, op: Op, d: Atom) -> None:
    values = [r.value(atom, op) for atom in (op.result, *op.args)]
    if op.attr is np.conj:
        d = r.mark(partials.conjugated(r.b, d), r.is_wild(d))
    wild, wide = r.is_wild(d) or partials.is_delicate(op), r.wide.get(op.result)
    levelled = levelled_by(op) if r.finiteness is None else ()  # whose adjoint may underflow
    for k, (x, partial) in enumerate(zip(op.args, partials_of(op), strict=True)):
        if partial and r.activity.is_active(x):
            slope = partials.conjugated(r.b, partials.slope(r.b, op, k, values, r.native))
            careful = wild and r.needs_guard(op, k) or r.overflow.needs_guard(op, k)
            part = _scaled(r, wide or r.shapes.of(op.result), d, slope, careful)
            part = _summed_to(r, partials.projected(r.b, part, x), x, op, wide)
            r.contribute(x, part, wild or any(x is y for y in levelled))


def _scaled(r: Reverse, shape: Shape, d: Atom, slope: Atom, careful: bool) -> Atom:
    """The adjoint of a sum is one number, which is only spread out if the slope does not do so."""
    made = r.b.definitions.get(d) if isinstance(d, Var) else None
    if made is None or made.name != "broadcast" or is_memory(made.args[0]):
        return r.scaled(d, slope, careful)
    part = r.scaled(made.args[0], slope, careful)
    return part if r.shapes.of(part) == shape else r.b.broadcast(part, made.args[1:])


@handles(RESULTS, "cast", "view", "alias")
def _same(r: Reverse, op: Op, d: Atom) -> None:
    r.contribute(op.args[0], d, r.is_wild(d))


@handles(RESULTS, "full", "broadcast")
def _spread(r: Reverse, op: Op, d: Atom) -> None:
    if r.activity.is_active(op.args[0]):
        r.contribute(op.args[0], _summed_to(r, d, op.args[0], op), r.is_wild(d))


@handles(RESULTS, "unbroadcast")
def _gathered(r: Reverse, op: Op, d: Atom) -> None:
    r.contribute(op.args[0], r.b.broadcast(d, r.dims(op.args[0], op)), r.is_wild(d))


@handles(RESULTS, "pack", "list")
def _literal(r: Reverse, op: Op, d: Atom) -> None:
    """Each element takes the adjoint in its own slot."""
    shape = op.result.type.shape if op.name == "pack" else (len(op.args),)
    for element, place in zip(op.args, itertools.product(*map(range, shape)), strict=True):
        if not is_memory(element) and r.activity.is_active(element):
            r.contribute(element, r.b.getitem(d, place) if is_memory(d) else d, wild=True)


@handles(RESULTS, "stack")
def _stacked(r: Reverse, op: Op, d: Atom) -> None:
    if (shadow := r.shadow(op.args[0])) is None:
        return
    b = r.b
    if len(op.args) > 1 and r.aliases.overwritten(op.args[0], op):
        with r.beside(op, after=False) as ahead:  # other arrays may take the places of these
            now, shadow = shadow, ahead.new_list(shadow.type.element)
            count = ahead.emit("length", [now], INT)
            ahead.loop(
                0, count, lambda i: ahead.effect("append", [shadow, ahead.getitem(now, [i])])
            )

    def add(i: Var) -> None:
        part = b.getitem(d, [i])  # a number, if the items are arrays with no axes
        place = (b.getitem(shadow, [i]), []) if len(op.args) > 1 else (shadow, [i])
        b.store(*place, part, "accumulate")

    b.loop(0, b.dim(d, 0), add)


@handles(RESULTS, "getitem")
def _read(r: Reverse, op: Op, d: Atom) -> None:
    base = op.args[0]
    if (shadow := r.shadow(base)) is not None:
        r.b.store(shadow, _index(r, op), d, "accumulate")
    else:  # it only added axes
        index = [0 if entry is None else WHOLE for entry in index_of(op)]
        r.contribute(base, r.b.getitem(d, index) if index else d, r.is_wild(d))


def _index(r: Reverse, op: Op) -> list[Any]:
    return [r.value(entry, op) if indexing.is_array(entry) else entry for entry in index_of(op)]


@handles(RESULTS, "transpose")
def _transpose(r: Reverse, op: Op, d: Atom) -> None:
    r.contribute(op.args[0], r.b.transpose(d, np.argsort(op.attr).tolist()), r.is_wild(d))


@handles(RESULTS, "reshape")
def _reshape(r: Reverse, op: Op, d: Atom) -> None:
    wild, flat = r.is_wild(d), d if d.type.layout == "contiguous" else r.b.copy(d)
    r.contribute(op.args[0], r.b.reshape(flat, r.dims(op.args[0], op)), wild)


@handles(RESULTS, "reduce")
def _reduce(r: Reverse, op: Op, d: Atom) -> None:
    (array,), (fn, axes) = op.args, op.attr
    spread = partials.with_axes(r.b, d, axes, len(array.type.shape))
    if fn is not np.sum:
        shares = partials.tie_shares(r.b, r.value(array, op), r.value(op.result, op), axes)
        r.contribute(array, partials.scaled(r.b, spread, shares, careful=True), wild=True)
    elif r.shadow(array):
        r.contribute(array, spread)
    else:
        r.contribute(array, r.b.broadcast(spread, r.dims(array, op)), r.is_wild(d))


@handles(RESULTS, "matmul")
def _matmul(r: Reverse, op: Op, d: Atom) -> None:
    b, (left, right) = r.b, op.args

    def flipped(a: Var) -> Var:
        return b.transpose(partials.conjugated(b, r.value(a, op)), range(len(a.type.shape))[::-1])

    def product(u: Atom, v: Atom, k: int) -> Atom:
        careful = r.is_wild(d) and r.needs_guard(op, k) or r.overflow.needs_guard(op, k)
        if len(op.args[1 - k].type.shape) > 1:
            return b.matmul(u, v, careful)
        column = b.getitem(u, [WHOLE, None]) if is_memory(u) and is_memory(v) else u
        return r.scaled(column, v, careful)

    if r.activity.is_active(left):
        r.contribute(left, product(d, flipped(right), 0), r.is_wild(d))
    if r.activity.is_active(right):
        r.contribute(right, product(flipped(left), d, 1), r.is_wild(d))


@handles(WRITES, "setitem", "accumulate")
def _write(r: Reverse, op: Op) -> None:
    """Take the adjoint, clear it, then pass it on: right even if value and target alias."""
    if stored_references(op):
        return
    b, (base, value), index = r.b, op.args[:2], _index(r, op)
    shadow, d = r.shadows.of[base], None
    if r.activity.is_active(value):
        d = b.getitem(shadow, index) if index or not shape_of(base.type) else shadow
        if is_memory(d) and not indexing.is_fancy(index):
            d = b.copy(d)
        elif is_memory(d) and op.name == "setitem" and _may_repeat(r, index):
            d = b.map(np.where, _survivors(r, op, index, d), d, 0.0)
        if isinstance(value, Var) and not value.name:
            rename(d, base.name and f"d_{base.name}_slot")
    if op.name == "setitem" and not op.initialises:
        b.store(shadow, index, 0.0)
    if d is not None:
        wide = r.shapes.selected(op) if is_memory(d) else None
        r.contribute(value, _summed_to(r, d, value, op, wide), wild=True)


def _may_repeat(r: Reverse, index: list[Any]) -> bool:
    """An entry is named once if a mask or a range picks it, with nothing to broadcast against."""
    arrays = list(dict.fromkeys(filter(indexing.is_array, index)))
    made = r.aliases.definitions.get(arrays[0])
    is_range = made and made.name in ("nonzero", "iota") and not r.aliases.is_written(arrays[0])
    return len(arrays) > 1 or not (is_range or arrays[0].type.dtype == bool)


def _survivors(r: Reverse, op: Op, index: list[Any], d: Var) -> Var:
    """Where an index is repeated, only the last value stored stays."""
    b, dims = r.b, r.b.dims(d)
    order = b.reshape(b.emit("iota", [count := b.product(*dims)], Array(I64, known([count]))), dims)
    latest = b.full(0, r.dims(op.args[0], op), I64)
    b.store(latest, index, order)
    return b.map(operator.eq, b.getitem(latest, index), order)


@handles(WRITES, "append")
def _append(r: Reverse, op: Op) -> None:
    sequence, value = op.args
    if not is_memory(value) and r.activity.is_active(value):
        with r.beside(op, after=False) as b:
            slot = b.emit("length", [sequence], INT)
        r.contribute(value, r.b.getitem(r.shadows.of[sequence], [slot]), wild=True)


@handles(WRITES, "product")
def _product(r: Reverse, op: Op) -> None:
    """The arguments are c, a, b, the lengths m, n, k, then an offset and two strides for each."""
    (c, a, b), (m, n, k) = op.args[:3], op.args[3:6]
    at_c, at_a, at_b = (op.args[start : start + 3] for start in (6, 9, 12))

    def flipped(at: tuple[Atom, ...]) -> tuple[Atom, ...]:
        return at[0], at[2], at[1]

    if r.activity.is_active(a):
        args = r.shadows.of[a], r.shadows.of[c], b, m, k, n, *at_a, *at_c, *flipped(at_b)
        r.b.effect("product", args, _adding(r, op))
    if r.activity.is_active(b):
        args = r.shadows.of[b], a, r.shadows.of[c], k, n, m, *at_b, *flipped(at_a), *at_c
        r.b.effect("product", args, _adding(r, op))


def _adding(r: Reverse, op: Op) -> Store:
    is_careful = r.needs_guard(op, 0) or r.overflow.is_levelled(op.args[:1])
    return Store.ADD if is_careful else Store.ADD_PLAINLY


@handles(WRITES, "solve_into")
def _solve_into(r: Reverse, op: Op) -> None:
    """The arguments are x, a, b, a's factors, the lengths n and m, and a's offset and strides."""
    b, (x, a, side, lu, n, m, offset, down, across) = r.b, op.args
    d_side = b.alloc(FLOAT, b.product(n, m))
    args = d_side, a, r.shadows.of[x], lu, n, m, offset, across, down
    b.effect("solve_into", args, not op.attr)
    if r.activity.is_active(side):
        partials.add_entries(b, r.shadows.of[side], d_side, b.product(n, m))
    if r.activity.is_active(a):
        layouts = *(offset, down, across), *(0, m, 1), *(0, 1, m)
        negated = partials.negated(b, d_side, b.product(n, m))
        b.effect("product", [r.shadows.of[a], negated, x, n, n, m, *layouts], _adding(r, op))


@handles(RESULTS, "solve")
def _solve(r: Reverse, op: Op, d: Atom) -> None:
    b, (a, side), x = r.b, op.args, partials.conjugated(r.b, r.value(op.result, op))
    d_side = b.solve(b.transpose(partials.conjugated(b, r.value(a, op)), (1, 0)), d)
    if r.activity.is_active(a):
        if len(x.type.shape) == 1:
            outer = b.map(operator.mul, b.getitem(d_side, [WHOLE, None]), x)
        else:
            outer = b.matmul(d_side, b.transpose(x, (1, 0)))
        r.contribute(a, b.map(operator.neg, outer), wild=True)
    r.contribute(side, d_side, wild=True)


def scratch_for(r: Reverse, var: Var, op: Op) -> Var:
    """Zeros in place of the shadow of an inactive array that a user's rule takes."""
    if isinstance(var.type, Pointer):
        return r.b.alloc(var.type.element, r.aliases.definitions[var].args[0], zeroed=True)
    return r.b.full(0.0, r.dims(var, op), var.type.dtype)
