"""Subscripts. An index holds integers, integer arrays, `None` and slices.

On NumPy it may hold one mask of one axis, in place of any such arrays.
A slice's step is never None, and is positive if it is not a constant.

An operation keeps the atoms of its index among its arguments, and their pattern as `attr`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from adcompiler.ir.nodes import Atom, Op, Var, variables
from adcompiler.ir.types import Array, Layout, Scalar

Index = Sequence[Any]
WHOLE = slice(None, None, 1)


class Mismatch(Exception):
    """Known lengths disagree, so the plain call raises here."""


def split(index: Index) -> tuple[tuple[Any, ...], list[Atom]]:
    pattern: list[Any] = []
    atoms = []
    for entry in index:
        if isinstance(entry, slice):
            step = None if isinstance(entry.step, Var) else entry.step or 1
            pattern.append((entry.start is not None, entry.stop is not None, step))
            atoms += [end for end in (entry.start, entry.stop) if end is not None]
            atoms += [] if step else [entry.step]
        else:
            pattern.append(None if entry is None else "at")
            atoms += [] if entry is None else [entry]
    return tuple(pattern), atoms


def joined(pattern: tuple[Any, ...], atoms: Iterable[Atom]) -> list[Any]:
    rest = iter(atoms)

    def entry(part: Any) -> Any:
        if not isinstance(part, tuple):
            return part and next(rest)
        start, stop = (next(rest) if is_given else None for is_given in part[:2])
        return slice(start, stop, part[2] or next(rest))

    return list(map(entry, pattern))


def index_of(op: Op) -> list[Any]:
    return joined(op.attr, op.args[1 if op.name == "getitem" else 2 :])


def is_array(entry: Any) -> bool:
    return isinstance(entry, Var) and isinstance(entry.type, Array)


def is_fancy(index: Index) -> bool:
    return any(map(is_array, index))


def completed(index: Index, rank: int) -> list[Any]:
    return [*index, *[WHOLE] * (rank - sum(entry is not None for entry in index))]


def fancy_position(index: Index) -> int:
    """Where the axes of the index arrays go: in their place if adjacent, else in front."""
    picks = [k for k, e in enumerate(index) if e is not None and not isinstance(e, slice)]
    return picks[0] if picks[-1] - picks[0] == len(picks) - 1 else 0


def broadcast(*shapes: tuple[int | None, ...]) -> tuple[int | None, ...]:
    rank = max(map(len, shapes), default=0)
    result = []
    for lengths in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        known = set(lengths) - {1, None}
        if len(known) > 1:
            raise Mismatch("operands could not be broadcast together")
        result.append(known.pop() if known else None if None in lengths else 1)
    return tuple(result)


def _sliced_length(length: int | None, span: slice) -> int | None:
    if length is None or variables((span.start, span.stop, span.step)):
        return None
    return len(range(length)[span])


def indexed_type(base: Array, index: Index) -> Array | Scalar:
    index = completed(index, len(base.shape))
    lengths = iter(base.shape)
    shape: list[int | None] = []
    for entry in index:
        length = 1 if entry is None else next(lengths)
        if entry is None or isinstance(entry, slice):
            shape.append(1 if entry is None else _sliced_length(length, entry))
    if is_fancy(index):
        at = fancy_position(index)
        shape[at:at] = broadcast(*(_picked(e.type) for e in index if is_array(e)))
        return Array(base.dtype, tuple(shape), "contiguous" if len(shape) == 1 else "any")
    return Array(base.dtype, tuple(shape), _layout(base, index)) if shape else Scalar(base.dtype)


def _picked(entry: Array) -> tuple[int | None, ...]:
    return (None,) if entry.dtype.kind == "b" else entry.shape


def _layout(base: Array, index: Index) -> Layout:
    """A view is contiguous if it is integers, then one unit-step slice, then whole axes."""
    if base.layout != "contiguous":
        return base.layout
    axes = [entry for entry in index if entry is not None]
    while axes and not isinstance(axes[0], slice):
        axes.pop(0)
    if all(entry == WHOLE for entry in axes[1:]) and all(entry.step == 1 for entry in axes[:1]):
        return "contiguous"
    return "ordered"
