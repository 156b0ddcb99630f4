"""Reads from the last recorded steps whether a value is a residual, and how much it was scaled up.

This is for recorded code what `analysis.tolerances` is for typed code.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.steps import Entrywise, MatrixProduct
from adcompiler.dynamic.record.tape import Tape, slot_of, suspended
from adcompiler.dynamic.recording import slots_of_step
from adcompiler.dynamic.semantics.primitives import Ruled
from adcompiler.rules.registry import Elementwise, rule_of
from adcompiler.runtime.errors import ADError

MOST_STEPS = 64


def unit_of(tape: Tape, size: Any) -> float:
    """What it would be if the values that it is a residual of were wrong by their own size.

    That is one for anything but the norm, square or magnitude of a sum or difference.
    """
    unit, reached = 1.0, {slot_of(tape.ref(size)): (1.0, False)}
    with suspended(), np.errstate(all="ignore"):
        for step in tape.steps[: -MOST_STEPS - 1 : -1]:
            if not (known := [reached[slot] for slot in slots_of_step(step)[1] if slot in reached]):
                continue
            weight, is_size = max(known)
            terms, signs = list(_terms(step)), _signs(step)
            if signs and is_size:
                unit = max(unit, *(weight * _magnitude(tape, slot) for slot, _ in terms))
            if -1.0 not in signs:
                is_size |= not signs and _may_drop_the_sign(step)
                for slot, slope in terms:
                    reached[slot] = max((weight * slope, is_size), reached.get(slot, (0.0, False)))
    return unit


def _terms(step: Any) -> Iterator[tuple[int, float]]:
    """Each operand with its steepest slope, or with one if the step does not tell."""
    if type(step) is tuple:
        yield from ((step[k], _largest(step[k + 1])) for k in (1, 3) if step[k])
    elif type(step) is Entrywise:
        for ref, rule in step.terms:
            try:
                yield slot_of(ref), _largest(step.partial(rule))
            except ADError:  # the sweep will say so, if it matters
                continue
    else:
        yield from ((slot, 1.0) for slot in slots_of_step(step)[0])


def _signs(step: Any) -> list[float]:
    """Those of its terms, if it is a sum or a difference."""
    slopes = [rule for _, rule in step.terms] if type(step) is Entrywise else []
    slopes = list(step[2::2]) if type(step) is tuple else slopes
    return slopes if all(type(slope) is float and abs(slope) == 1 for slope in slopes) else []


def _may_drop_the_sign(step: Any) -> bool:
    """As a magnitude, a square and a norm do."""
    if type(step) is tuple:
        return step[1] == step[3] or (abs(step[2]), step[3], step[4]) == (1.0, 0, 0.0)
    if type(step) is Entrywise:
        is_square = len(step.terms) > len(slots_of_step(step)[0])
        even = [cast(Elementwise, rule_of(fn)).partials[0] for fn in (np.abs, np.square, np.power)]
        return is_square or any(rule in even for _, rule in step.terms if callable(rule))
    return isinstance(step, MatrixProduct | Ruled | Linear)


def _magnitude(tape: Tape, slot: int) -> float:
    value = tape.values[slot]
    value = value() if type(value) is weakref.ref else value
    is_real = isinstance(value, float) or (type(value) is np.ndarray and value.dtype.kind == "f")
    return max(1.0, _largest(value)) if is_real else 1.0


def _largest(values: Any) -> float:
    return float(np.max(np.abs(values), initial=0.0, where=np.isfinite(values)))
