"""Forward mode along any number of directions, in one native run whose code does not grow with it.

The function is differentiated along one direction. Then each tangent becomes a row of *lanes*:
memory gets a last axis, and each straight run of tangent operations moves into a loop over the
lanes, after the values and slopes that it reads. So those are computed once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from adcompiler.analysis.aliases import Aliases, is_memory, written_by
from adcompiler.ir.attributes import ALONE, Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import (
    Atom,
    Block,
    NotTyped,
    Op,
    Var,
    carried,
    like,
    merges,
    type_of,
    variables,
    walk,
    with_carried,
)
from adcompiler.ir.operations import ACCESSES, LOOPS
from adcompiler.ir.types import FLOAT, INT, Array, ListOf, Pointer, Scalar
from adcompiler.transforms.forward import forward

_STORES = ("setitem", "accumulate", "append")
_UNCHANGED = ("data", "cast", "dim", "list", "tape", "undefined", "unset")  # by a last axis


def stacked(function: Block, wrt: Sequence[Var], outputs: slice, width: int) -> Block:
    """As `forward`, with arrays that have a last axis of `width`, or of any length if that is 0."""
    inputs, count = len(function.params), len(function.yields)
    function = forward(function, wrt, outputs, native=True)
    seeds, results = function.params[inputs:], function.yields[count:]
    tangents, memory = _tangents(function, seeds, results)
    return _Stacker(function, tangents, memory, width).run(seeds, count)


def _holds_numbers(var: Var) -> bool:
    return isinstance(var.type, Array) or isinstance(var.type.element, Scalar)


def _tangents(function: Block, seeds: list[Var], results: list[Atom]) -> tuple[set[Var], set[Var]]:
    """The scalars that differ between the lanes, and the variables for memory that holds such."""
    aliases, ops = Aliases(function), list(walk(function))
    arrays = [*function.params, *(y for op in ops for y in op.results)]
    arrays += [param for op in ops for block in op.blocks for param in block.params]
    arrays = [var for var in arrays if is_memory(var) and _holds_numbers(var)]
    scalars = {var for var in seeds if not is_memory(var)}
    sites = aliases.all_sites([*seeds, *results])

    def is_laned(atom: Atom) -> bool:
        if not is_memory(atom):
            return isinstance(atom, Var) and atom in scalars
        return _holds_numbers(atom) and not sites.isdisjoint(aliases.sites(atom))

    known = -1
    while known != (known := len(scalars) + len(sites)):
        for op in ops:
            if op.blocks:
                scalars.update(var for var, x in merges(op) if not is_memory(var) and is_laned(x))
            elif op.name in ("export", "cast") and is_memory(op.result):
                if is_laned(op.result) or is_laned(op.args[0]):
                    sites |= aliases.all_sites([op.result, op.args[0]])
            elif op.name not in ("dim", "length") and any(map(is_laned, op.args)):
                scalars.update(y for y in op.results if not is_memory(y))
                sites |= aliases.all_sites(filter(_holds_numbers, written_by(op)))
        sites |= aliases.all_sites(filter(is_laned, arrays))
    return scalars, set(filter(is_laned, arrays))


class _Stacker:
    def __init__(self, function: Block, tangents: set[Var], memory: set[Var], width: int) -> None:
        self.function, self.tangents, self.memory = function, tangents, memory
        self.b, self.length = Builder(native=True), width or None
        self.width: Atom = width
        self.start = Block()  # what precedes the function's own operations
        self.cells: dict[Var, Var] = {}  # the lanes of each tangent that outlives its loop
        self.homes: dict[Var, Block] = {}  # the loop over the lanes in which each is computed
        self.waiting: list[Op] = []

    def run(self, seeds: list[Var], count: int) -> Block:
        b, function = self.b, self.function
        for var in self.memory:
            if isinstance(var.type, Array):
                var.type = replace(var.type, shape=(*var.type.shape, self.length))
        given = [seed if is_memory(seed) else like(seed, "", self._row()) for seed in seeds]
        function.params[len(function.params) - len(seeds) :] = given
        with b.inside(self.start):
            self.width = b.dim(given[0], len(given[0].type.shape) - 1)
            for seed, row in zip(seeds, given, strict=True):
                if row is not seed:
                    self.cells[seed] = b.emit("data", [row], Pointer(FLOAT))
        numbers = [(k, y) for k, y in enumerate(function.yields) if k >= count and not is_memory(y)]
        rows = [self._new_cell() for _ in numbers]
        self._block(function, [(row, y) for row, (_, y) in zip(rows, numbers, strict=True)])
        with b.inside(function):
            for row, (k, _) in zip(rows, numbers, strict=True):
                function.yields[k] = b.emit("export", [row, self.width], self._row())
        function.ops[:0] = self.start.ops
        return function

    def _row(self) -> Array:
        return Array(FLOAT.dtype, (self.length,))

    def _new_cell(self) -> Var:
        with self.b.inside(self.start):
            self.b.source = None
            return self.b.alloc(FLOAT, self.width)

    def _cell(self, var: Var) -> Var:
        if var not in self.cells:
            self.cells[var] = self._new_cell()
            with self.b.inside(home := self.homes[var]):
                self.b.store(self.cells[var], home.params, var)
        return self.cells[var]

    def _is_tangent(self, atom: Atom) -> bool:
        return isinstance(atom, Var) and atom in self.tangents

    def _is_laned(self, atom: Atom) -> bool:
        return isinstance(atom, Var) and atom in self.memory

    def _block(self, block: Block, moves: Sequence[tuple[Var, Atom]]) -> None:
        """`moves` are the cells that get a tangent at its end."""
        ops, block.ops = block.ops, []
        with self.b.inside(block):
            for op in ops:
                self.b.source = op.source
                self._operation(op)
            self._flush(moves)

    def _operation(self, op: Op) -> None:
        b = self.b
        is_access = op.name in (*ACCESSES, "append") and self._is_laned(op.args[0])
        if op.name in LOOPS:
            self._loop(op)
        elif op.name == "if":
            self._branch(op)
        elif is_access or (op.name in ("map", "cast") and self._is_tangent(op.result)):
            self.waiting.append(op)
        elif op.name == "release":
            self._flush()
            b.add(op)
        elif any(map(self._is_tangent, op.args)):
            raise NotTyped(f"`{op.name}` along many directions at once", op.where)
        elif op.name in ("undefined", "unset") or not any(
            map(self._is_laned, (*op.args, *op.results))
        ):
            b.add(op)
        else:
            self._of_memory(op)

    def _of_memory(self, op: Op) -> None:
        b = self.b
        if op.name in ("alloc", "zeros"):
            b.add(replace(op, args=(b.product(op.args[0], self.width),)))
        elif op.name in ("full", "empty", "export"):
            self._flush()
            b.add(replace(op, args=(*op.args, self.width)))
        elif op.name in _UNCHANGED or (
            op.name in (*ACCESSES, "append") and op.args[0] not in self.memory
        ):
            b.add(op)  # the last: a list of pointers
        else:
            raise NotTyped(f"`{op.name}` along many directions at once", op.where)

    def _loop(self, op: Op) -> None:
        mine = [v for v in carried(op) if self._is_tangent(v.param)]
        for v in mine:
            self.cells[v.param] = self.cells[v.result] = self._new_cell()
        if not mine and not self._has_tangents(op):
            self.b.add(op)
            return
        self._flush([(self.cells[v.param], v.init) for v in mine])
        op = with_carried(op, [v for v in carried(op) if not self._is_tangent(v.param)])
        self._block(op.blocks[0], [(self.cells[v.param], v.next) for v in mine])
        # Its trips now share their cells.
        self.b.add(replace(op, attr=op.attr and Trips(op.attr.step)))

    def _branch(self, op: Op) -> None:
        if not self._has_tangents(op):
            self.b.add(op)
            return
        self._flush()
        mine = {k: self._new_cell() for k, y in enumerate(op.results) if self._is_tangent(y)}
        for block in op.blocks:
            moves = [(cell, block.yields[k]) for k, cell in mine.items()]
            block.yields = [y for k, y in enumerate(block.yields) if k not in mine]
            self._block(block, moves)
        self.cells.update((op.results[k], cell) for k, cell in mine.items())
        self.b.add(replace(op, results=tuple(y for y in op.results if not self._is_tangent(y))))

    def _has_tangents(self, op: Op) -> bool:
        """If not, it can run before the operations that are waiting."""
        inside = list(walk(Block(ops=[op])))
        found = (var for inner in inside for var in variables((*inner.args, *inner.results)))
        is_releasing = any(inner.name == "release" for inner in inside)
        return is_releasing or any(var in self.tangents or var in self.memory for var in found)

    def _flush(self, moves: Sequence[tuple[Var, Atom]] = ()) -> None:
        """One loop over the lanes, for the operations that are waiting and then for `moves`."""
        moves = [
            (cell, x)
            for cell, x in moves
            if not self._is_tangent(x) or self.cells.get(x) is not cell
        ]
        ops, self.waiting, b = self.waiting, [], self.b
        if not ops and not moves:
            return
        grown = [op.args[0] for op in ops if op.name in _STORES and _grows(op)]
        if len(grown) > 1:  # lanes lie side by side in a list, so it takes one item for each loop
            half = len(ops) // 2
            for part, rest in (ops[:half], ()), (ops[half:], moves):
                self.waiting = part
                self._flush(rest)
            return
        with b.inside() as loop:
            loop.params, loaded = [lane := Var(INT, "lane")], dict[Var, Atom]()

            def here(atom: Atom) -> Atom:
                if not self._is_tangent(atom) or self.homes.get(atom) is loop:
                    return atom
                if atom not in loaded:
                    loaded[atom] = b.getitem(self._cell(atom), [lane])
                return loaded[atom]

            for op in ops:
                b.source, args = op.source, list(map(here, op.args))
                if op.name in ACCESSES:
                    args[-1] = b.plus(b.product(args[-1], self.width), lane)
                b.add(replace(op, args=tuple(args)))
                self.homes.update(dict.fromkeys(op.results, loop))
            for cell, value in [(cell, here(x)) for cell, x in moves]:
                b.store(cell, [lane], value if type_of(value).dtype.kind == "f" else float(value))
        b.structure("for", [0, self.width], [], [loop], Trips() if grown else ALONE)


def _grows(store: Op) -> bool:
    return store.name == "append" or (store.initialises and isinstance(store.args[0].type, ListOf))
