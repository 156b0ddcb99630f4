"""Which lengths are certainly equal, so that an adjoint need not undo a broadcast."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adcompiler.analysis.aliases import summarised
from adcompiler.ir import indexing
from adcompiler.ir.nodes import Atom, Block, Op, Var, type_of, variables, walk
from adcompiler.ir.types import Array, shape_of


@dataclass(frozen=True)
class Length:
    """That of an array's axis, less `cut` entries but never below zero."""

    array: Var
    axis: int
    cut: int = 0


Shape = tuple[Length | int | None, ...]  # None is equal to nothing


class Shapes:
    def __init__(self, definitions: Mapping[Var, Op]) -> None:
        self.definitions = definitions
        self._known: dict[Var, tuple[Length | int, ...]] = {}
        for var in definitions:  # in order, so that no chain is followed far
            self.of(var)

    def of(self, atom: Atom) -> tuple[Length | int, ...]:
        if not (fixed := shape_of(type_of(atom))):
            return ()
        if atom not in self._known:
            op = self.definitions.get(atom)
            derived = None
            if op:
                derived = self._returned(op, atom) if op.name == "invoke" else self._derived(op)
            pairs = enumerate(zip(fixed, derived or [None] * len(fixed), strict=True))
            self._known[atom] = tuple(
                n if n is not None else Length(atom, k) if found is None else found
                for k, (n, found) in pairs
            )
        return self._known[atom]

    def same(self, a: Atom, b: Atom) -> bool:
        return self.of(a) == self.of(b)

    def _derived(self, op: Op) -> Shape | None:
        shapes = [self.of(arg) for arg in op.args] if not op.blocks else []
        match op.name:
            case "map" | "cast" | "view" | "alias":
                rank = max(map(len, shapes))
                axes = ({s[k] for s in shapes if len(s) >= -k} - {1} for k in range(-rank, 0))
                return tuple(found.pop() if len(found) == 1 else None for found in axes)
            case "getitem" if isinstance(op.args[0].type, Array):
                return self.selected(op)
            case "transpose":
                return tuple(shapes[0][k] for k in op.attr)
            case "reduce":
                return tuple(n for k, n in enumerate(shapes[0]) if k not in op.attr[1])
            case "matmul":
                return shapes[0][:-1] + shapes[1][1:]
            case "empty" | "full" | "broadcast":
                return tuple(map(self._length, op.args[op.name != "empty" :]))
        return None

    def _returned(self, op: Op, result: Var) -> Shape | None:
        if op.attr.body is None or result not in op.results:
            return None
        shapes = summarised(op.attr, _of_results, ())

        def ours(length: Any) -> Length | int | None:
            if not isinstance(length, tuple):
                return length
            given = self.of(op.args[length[0]])[length[1]]
            return _trimmed(given, slice(length[2], None, 1))

        return tuple(map(ours, shapes[op.results.index(result)])) if shapes else None

    def _length(self, atom: Atom) -> Length | int | None:
        op = self.definitions.get(atom) if isinstance(atom, Var) else None
        return self.of(op.args[0])[op.attr] if op and op.name == "dim" else None

    def selected(self, op: Op) -> Shape | None:
        """The shape of the part of an array that `op` reads or writes."""
        if indexing.is_fancy(index := indexing.index_of(op)):
            return None
        lengths, found = iter(self.of(op.args[0])), []
        for entry in indexing.completed(index, len(op.args[0].type.shape)):
            length = 1 if entry is None else next(lengths)
            if entry is None or isinstance(entry, slice):
                found.append(_trimmed(length, entry or indexing.WHOLE))
        return tuple(found)


def _of_results(body: Block) -> tuple[Any, ...]:
    """Their lengths, as numbers or as (parameter, axis, cut)."""
    if any(op.name == "invoke" and op.attr.body is body for op in walk(body)):
        return ()
    shapes = Shapes({var: op for op in walk(body) for var in op.results})

    def outside(n: Length | int) -> Any:
        if isinstance(n, int):
            return n
        return (body.params.index(n.array), n.axis, n.cut) if n.array in body.params else None

    return tuple(tuple(map(outside, shapes.of(result))) for result in body.yields)


def _trimmed(length: Any, span: slice) -> Length | int | None:
    if variables((span.start, span.stop, span.step)):
        return None
    if isinstance(length, int):
        return len(range(length)[span])
    if span.step != 1 or (span.start or 0) < 0 or (span.stop is not None and span.stop >= 0):
        return None
    return Length(length.array, length.axis, length.cut + (span.start or 0) - (span.stop or 0))
