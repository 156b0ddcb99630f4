"""A whole Jacobian from one native run: all its columns at once, or a sweep for each row."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory, written_in
from adcompiler.ir.attributes import ALONE, Trips
from adcompiler.ir.builder import Builder, known, redirect
from adcompiler.ir.nodes import (
    Atom,
    Block,
    NotTyped,
    Op,
    Var,
    reads,
    substitute,
    type_of,
    variables,
    walk,
)
from adcompiler.ir.operations import ACCESSES
from adcompiler.ir.types import FLOAT, INT, Array, Pointer, is_inexact
from adcompiler.optimize.dead import drop_dead
from adcompiler.transforms.forward import forward
from adcompiler.transforms.reverse import TURN, reverse


def columns(function: Block, wrt: Sequence[Var], sizes: Sequence[int]) -> Block:
    """Also yield the Jacobian of each float output. The directions are constants, mostly zero."""
    inputs, outputs, width = len(function.params), len(function.yields), sum(sizes)
    function, b = forward(function, wrt, slice(outputs), True, width), Builder(native=True)
    places = [(k, entry) for k, size in enumerate(sizes) for entry in range(size)]
    tangents = itertools.product(places, range(len(wrt)))
    seeds = dict(zip(function.params[inputs:], tangents, strict=True))
    ops, function.ops = function.ops, []
    with b.inside(function):
        for op in ops:
            if op.name == "cast" and is_memory(op.result) and op.args[0] in seeds:
                seeds[op.result] = seeds[op.args[0]]  # the copy of an argument that has gaps
                continue
            if op.name != "data" or op.args[0] not in seeds:
                b.add(op)
                continue
            (chosen, entry), k = seeds[op.args[0]]
            b.add(Op("zeros", (sizes[k],), op.results, derived=True))
            if k == chosen:
                b.store(op.result, [entry], 1.0)
    lanes = function.yields[outputs:]
    each = len(lanes) // width
    function.yields[outputs:] = [_side_by_side(function, lanes[k::each]) for k in range(each)]
    substitute(function, {var: float(k == place[0]) for var, (place, k) in seeds.items()})
    del function.params[inputs:]
    return function


def _side_by_side(function: Block, tangents: list[Atom]) -> Var:
    """An array with a last axis for the tangents of one output, which they are written into."""
    b, width = Builder(native=True), len(tangents)
    made = {var: op for op in function.ops for var in op.results}
    exports = [made[t] for t in tangents if is_memory(t)]
    shape, pointers = exports[0].args[1:] if exports else (), [op.args[0] for op in exports]
    lengths = [made[n] for n in variables(shape) if n in made]
    first = max((function.ops.index(op) + 1 for op in lengths), default=0)
    inside = [var for var in pointers if _is_only_indexed(function, made[var], first)]
    zeroed = any(made[var].name == "zeros" for var in inside)
    kind = Array(FLOAT.dtype, known([*shape, width]))
    result = None
    with b.inside() as start:
        if all(op.name == "dim" for op in lengths):  # the caller can make it, which saves a copy
            result = b.emit("full" if zeroed else "empty", [0.0] * zeroed + [*shape, width], kind)
            matrix = b.emit("data", [result], Pointer(FLOAT))
            result.name = "jacobian"
        else:
            matrix = b.alloc(FLOAT, b.product(*shape, width), zeroed)
        matrix.name = "jacobian_data"
    function.ops[first:first] = start.ops

    def place(i: Atom, k: int) -> Atom:
        return b.plus(b.product(i, width), k)

    def put(i: Var) -> None:
        for k, source in enumerate(pointers or tangents):
            if source not in inside:
                b.store(matrix, [place(i, k)], b.getitem(source, [i]) if pointers else source)

    redirect(b, function, inside, lambda var, i: (matrix, place(i, pointers.index(var))))
    with b.inside(function):
        b.loop(0, b.product(*shape), put)
        return result or b.emit("export", [matrix, *shape, width], kind)


def _is_only_indexed(function: Block, allocation: Op, first: int) -> bool:
    """Whether this new memory is only indexed, from operation `first` on, and one result."""
    pointer = allocation.results[0]
    if allocation.name not in ("alloc", "zeros") or pointer.type.dtype != FLOAT.dtype:
        return False
    uses = [op.name for op in walk(Block(ops=function.ops[first:])) if op.args[:1] == (pointer,)]
    others = [name for name in uses if name not in ACCESSES]
    return others == ["export"] and len(uses) == sum(var is pointer for var in reads(function))


def pick_one_output(function: Block) -> None:
    """Yield only the float entry that a new last parameter numbers, and how many there are."""
    b, row, total, count = Builder(), Var(INT, "row"), 0.0, 0
    with b.inside(function):
        for output in filter(lambda atom: is_inexact(type_of(atom)), function.yields):
            dims, place = b.dims(output), count
            if dims:
                steps = b.emit("iota", [size := b.product(*dims)], Array(INT.dtype, known([size])))
                place = b.plus(b.reshape(steps, dims), count)
            picked = b.map(np.where, b.map(operator.eq, place, row), output, 0.0)
            total = b.plus(total, b.reduce(np.sum, picked, range(len(dims))) if dims else picked)
            count = b.plus(count, b.product(*dims))
    function.params.append(row)
    function.yields = [total, count]


def rows(function: Block, wrt: Sequence[Var]) -> Block:
    """From a lowered `pick_one_output`, a function that yields only the whole matrix."""
    function, b = reverse(function, wrt, native=True), Builder(native=True)
    del function.yields[0]
    drop_dead(function)
    turn = next(k for k, op in enumerate(function.ops) if op.name == TURN)
    ahead, back = function.ops[:turn], Block([function.params.pop()], function.ops[turn + 1 :])
    (count, *gradients), aliases = function.yields, Aliases(function)
    _move_dependents(ahead, back)
    made = {result: op for op in ahead for result in op.results}
    pointers = {aliases.root(op.result): op.result for op in ahead if op.name == "data"}

    written = aliases.all_sites(written_in(back))
    reused = written - {var for op in walk(back) for var in op.results}
    if any(site not in made or made[site].name not in ("zeros", "full") for site in reused):
        raise NotTyped("a reverse sweep that cannot be run twice")
    function.ops = ahead
    with b.inside(function):
        sizes = [b.product(*b.dims(var)) for var in wrt]
        starts = list(itertools.accumulate(sizes, b.plus, initial=0))
        matrix = b.alloc(FLOAT, b.product(count, starts[-1]), zeroed=True)
        with b.inside(back):
            for d, size, start in zip(gradients, sizes, starts, strict=False):
                first = b.plus(b.product(back.params[0], starts[-1]), start)
                if not is_memory(d):
                    b.store(matrix, [first], d)
                elif d in pointers:
                    _copy(b, matrix, first, pointers[d], size)
                elif aliases.definitions[d].name != "full":
                    raise NotTyped("a reverse sweep that cannot be run twice")
            for site in aliases.in_order(reused):
                lengths = made[site].args[made[site].name == "full" :]
                _copy(b, pointers.get(site, site), 0, None, b.product(*lengths))
        b.structure("for", [0, count], [], [back], Trips())
        kind = Array(FLOAT.dtype, (None, None))
        function.yields = [b.emit("export", [matrix, count, starts[-1]], kind)]
    return function


def _move_dependents(ahead: list[Op], back: Block) -> None:
    """Which entry is picked is worked out in the forward sweep, but belongs to each row."""
    varying, moved = set(back.params), []
    for op in list(ahead):
        if not varying.isdisjoint(reads(Block(ops=[op]))):
            if op.name != "map":
                raise NotTyped("a reverse sweep that cannot be run twice")
            varying.update(op.results)
            ahead.remove(op)
            moved.append(op)
    back.ops[:0] = moved


def _copy(b: Builder, target: Atom, first: Atom, source: Var | None, count: Atom) -> None:
    """With no source, clear the target."""

    def put(i: Var) -> None:
        entry = 0.0 if source is None else b.emit("getitem", [source, i], FLOAT, ("at",))
        b.store(target, [b.plus(first, i)], entry)

    b.loop(0, count, put, trips=ALONE)
