"""The largest arrays that a program makes by broadcasting, as far as its inputs tell."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.shapes import Length, Shapes
from adcompiler.ir.nodes import Block, walk

Factors = tuple[int, tuple[tuple[int, int], ...]]  # a number, and some (input, axis)
_known: weakref.WeakKeyDictionary[Any, list[Factors]] = weakref.WeakKeyDictionary()


def largest_made(program: Any, leaves: Sequence[Any]) -> int:
    if (found := _known.get(program)) is None:
        found = _known[program] = _outer_shapes(program.function)
    sizes = (count * math.prod(leaves[k].shape[axis] for k, axis in axes) for count, axes in found)
    return max(sizes, default=0)


def _outer_shapes(function: Block) -> list[Factors]:
    shapes, found = Shapes(Aliases(function).definitions), set()
    places = {param: k for k, param in enumerate(function.params)}
    for op in walk(function):
        shape = shapes.of(op.result) if op.name == "map" else ()
        axes = [(places[n.array], n.axis) for n in shape if getattr(n, "array", None) in places]  # type: ignore[union-attr]
        is_an_inputs = len({k for k, _ in axes}) == 1 and len(set(axes)) == len(axes)
        if len(axes) > 1 and not is_an_inputs:
            found.add((math.prod(n for n in shape if not isinstance(n, Length)), tuple(axes)))
    return sorted(found)
