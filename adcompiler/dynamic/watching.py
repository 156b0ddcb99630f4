"""Finds the step at which a value or an adjoint first stops being finite."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Obstructed, Reason, Site, here
from adcompiler.dynamic.record.steps import Write
from adcompiler.dynamic.record.tape import Place, Ref, Tape
from adcompiler.dynamic.recording import Recording, backward, slots_of_step
from adcompiler.runtime.errors import NonDifferentiableError

_VALUE = Reason(
    "a value stops being finite here",
    "this is the first varied result that holds NaN or infinity.",
    "check what goes into this operation.",
)
_ADJOINT = Reason(
    "the derivative stops being finite here",
    "the slope of this operation is infinite or undefined at this point, or it overflows.",
    "move off the singular point, as with `np.sqrt(x + 1e-12)`, or use `custom_gradient`.",
)


class Watch(list[Any]):
    """Stands in for a tape's list of steps, and notes the line of each."""

    def __init__(self, tape: Tape) -> None:
        self.values = tape.values
        self.sites: dict[int, Site] = {}
        self.first_bad_value: Site | None = None

    def append(self, step: Any) -> None:
        super().append(step)
        site = self.sites[id(step)] = here()
        if self.first_bad_value is None and not all(np.isfinite(v).all() for v in self.made(step)):
            self.first_bad_value = site

    def made(self, step: Any) -> list[Any]:
        if type(step) is tuple:
            return [self.values[step[0]]]
        if type(step) is Write:
            return [self.value(step.out)[step.index]]
        found = [self.value(ref) for ref in step.outs if ref is not None]
        return [
            v for v in found if type(step) is not Obstructed and np.asarray(v).dtype.kind in "fc"
        ]

    def value(self, ref: Ref) -> Any:
        if type(ref) is not Place:
            return self.values[ref]
        kept = self.values[ref.slot]
        root: Any = kept() if type(kept) is weakref.ref else kept
        if ref.window is None:
            return root
        entries = root.ravel(order="K").astype(ref.storage[1], copy=False)
        return np.ndarray(ref.shape, ref.dtype, entries, *ref.window)

    def check_values(self) -> None:
        if self.first_bad_value is not None:
            raise NonDifferentiableError(_VALUE.at(self.first_bad_value))

    def check_adjoints(self, recording: Recording) -> None:
        seeds = [None if ref is None else 1.0 for ref, _ in recording.outputs]
        if all(np.isfinite(d).all() for d in recording.pullback(seeds)):
            return  # an infinite slope may yet meet a zero
        shadows = recording.shadows(careful=True)
        for ref, _ in recording.outputs:
            if ref is not None:
                shadows.add(ref, 1.0)
        for step in reversed(recording.steps):
            backward([step], shadows)
            adjoints = [np.asarray(shadows.slots[slot]) for slot in slots_of_step(step)[0]]
            if not all(np.isfinite(d).all() for d in adjoints if d.dtype.kind in "fc"):
                raise NonDifferentiableError(_ADJOINT.at(self.sites[id(step)]))
