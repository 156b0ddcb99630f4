"""Steps whose derivative is compiled code. In an inner derivative this module runs rewritten."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.dynamic.record.shadows import ZERO, Shadows
from adcompiler.dynamic.record.steps import Step
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import IDLE, Place, Ref, current, switch, switch_back
from adcompiler.dynamic.semantics import values

Map = Callable[[Sequence[Any]], Sequence[Any]]  # from floats and arrays, where None is zero


@as_is
def applied(there: Map, back: Map, given: Sequence[Any]) -> Sequence[Any]:
    """A linear map, recorded if it is given something varied. `back` is its transpose."""
    tape = current()
    sources = [tape.ref(value) for value in given]
    token = switch(IDLE)
    try:
        results = there([None if value is ZERO else value for value in given])
    finally:
        switch_back(token)
    if any(sources):
        results = list(map(values.detached, results))
        tape.steps.append(Linear(sources, list(map(tape.result, results)), there, back))
    return results


@dataclass(slots=True)
class Linear(Step):
    """Each result is new, or an array that is overwritten whole. None marks what is not varied."""

    sources: list[Ref]
    results: list[Ref]
    push: Map
    pull: Map
    nbytes: int = 0  # that the two maps keep

    @property
    def ins(self) -> tuple[Ref, ...]:
        return tuple(self.sources)

    @property
    def outs(self) -> tuple[Ref, ...]:
        return tuple(self.results)

    def backward(self, shadows: Shadows) -> None:
        seeds = [ZERO if ref is None else shadows.take(ref) for ref in self.results]
        if any(seed is not ZERO for seed in seeds):
            for ref, d in zip(self.sources, applied(self.pull, self.push, seeds), strict=True):
                if ref is not None:
                    shadows.add(ref, d)

    def forward(self, shadows: Shadows) -> None:
        seeds = [shadows.read(ref) for ref in self.sources]
        if any(seed is not ZERO for seed in seeds):
            for ref, d in zip(self.results, applied(self.push, self.pull, seeds), strict=True):
                if ref is not None:
                    shadows.put(ref, d)


@dataclass(slots=True)
class Split(Step):
    """The entries of a vector, as scalars."""

    slots: list[Ref]
    source: Place

    @property
    def outs(self) -> tuple[Ref, ...]:
        return tuple(self.slots)

    def backward(self, shadows: Shadows) -> None:
        shadows.add(self.source, np.array([shadows.slots[slot] for slot in self.slots]))

    def forward(self, shadows: Shadows) -> None:
        if (d := shadows.read(self.source)) is not ZERO:
            for slot, entry in zip(self.slots, d, strict=True):
                shadows.slots[slot] = entry
