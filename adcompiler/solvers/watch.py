"""Looks for jumps of an ODE's right side within each step.

Steps cross one at a fixed time as they are. One that moves changes the tangents, or is refused. In
a second derivative a kink is as bad as a jump.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Compiled, Direction
from adcompiler.solvers.calling import Refusal, generic, innermost
from adcompiler.solvers.captured import nudged
from adcompiler.solvers.crossing import NUDGE, Crossing, Unclear
from adcompiler.solvers.jumps import Jump, jump_in
from adcompiler.solvers.steps import Equation, Step, rates, weights_at

SHORT = 1e-8  # a step across a jump that moves, as a share of the span
_SPLIT_IT = (
    "end the integration there and start another: give that time as the end of the span, or find "
    "it with a terminal event."
)


class NeedsAllTangents(Exception):
    """A sweep cannot cross a jump that moves. The argument is the refusal, if it comes to that."""


@dataclass
class Watch:
    equation: Equation
    varied: list[Any]  # the floats and arrays in it that are varied
    slopes: Callback  # of `rates`
    minds_kinks: bool
    landmarks: list[float]  # the start, the end, and the times of events
    has_all_tangents: bool = False

    @functools.cached_property
    def others(self) -> list[Any]:
        innermost().rewind()
        return [nudged(self.equation, self.varied, sign * NUDGE) for sign in (1, -1)]

    def _along(self, step: Step, equation: Any = None, shift: Array | float = 0.0) -> Any:
        def sampled(times: Array) -> Array:
            states = weights_at((times - step.t) / step.h) @ step.coefficients + shift
            if equation is None and self.slopes.is_native:
                try:
                    return self.slopes.at(times, states).value()
                except CANNOT_RUN:
                    pass
            innermost().rewind()  # or a switch that has latched would hide its jump
            return rates(equation or self.equation, times, states)

        return sampled

    def kicks(
        self, step: Step, stack: Array, changes: Array, directions: list[Direction], least: Array
    ) -> Array | float | None:
        """What a jump in this step adds to the stack; or None if the step must be shorter.

        `least` is the smallest jump that matters, in each row of the stack.
        """
        try:
            jump = jump_in(self._along(step), step.t, step.t + step.h, least[0])
        except (ArithmeticError, ValueError):  # between its nodes it may graze the domain's end
            return 0.0
        if jump is not None and self._is_rounding(jump, step):
            jump = None
        if jump is None and not self.minds_kinks:
            return 0.0
        mixture = generic(len(directions))
        tangent = np.tensordot(mixture, np.concatenate((stack[1:, None], changes[1:]), axis=1), 1)
        if jump is None:
            moved = mixture @ [self.slopes.joined(direction) for direction in directions]
            self._require_smooth(step, tangent, self.slopes.split(moved), least[1:].max(axis=0))
        elif self._moves(jump, step, tangent[0]):
            return self._across(jump, step, stack, directions, least[0])
        return 0.0

    def _across(
        self, jump: Jump, step: Step, stack: Array, directions: list[Direction], least: Array
    ) -> Array | None:
        span, slopes = abs(self.landmarks[1] - self.landmarks[0]), self.slopes
        is_double = all(np.result_type(x) != np.float32 for x in slopes.parameters)
        if self.minds_kinks:
            why = "this is a second derivative"
        elif not isinstance(slopes, Compiled) or not is_double:
            why = "the right side cannot be compiled, in double precision"
        elif np.min(np.abs(np.subtract(self.landmarks, jump.after))) <= 1e-5 * span:
            why = "an event or an end of the span is there too"
        elif not self.has_all_tangents:
            raise NeedsAllTangents(_refusal(jump, "too many numbers are varied"))
        elif abs(step.h) > SHORT * span:
            return None
        else:
            with contextlib.suppress(Unclear, ArithmeticError, ValueError, *CANNOT_RUN):
                crossing = Crossing(slopes, step, span, least)
                pairs = zip(stack[1:], directions, strict=True)
                return np.array([0.0 * stack[0], *(crossing.kick(*pair) for pair in pairs)])
            why = "the solution does not cross it cleanly"
        raise _refusal(jump, why)

    def _is_rounding(self, jump: Jump, step: Step) -> bool:
        """A stiff right side moves by leaps as the last digit of the state changes."""
        y, ends = step.coefficients[0], np.array([step.t, step.t + step.h])
        shifts = 0.0, 1e-13 * y * generic(len(y))
        plain, moved = (self._along(step, self.equation, shift)(ends) for shift in shifts)
        return bool(abs(jump.size) <= np.min(np.abs(moved - plain)[:, jump.entry]))

    def _moves(self, jump: Jump, step: Step, tangent: Array) -> bool:
        sizes = np.max(np.abs(step.coefficients), axis=0)
        shares = np.abs(tangent) / (sizes + 1e-3 * (np.max(sizes) or 1.0))
        shift = NUDGE * tangent / (np.max(shares) or 1.0)
        disturbed = [self._along(step, self.equation, sign * shift) for sign in (1, -1)]
        disturbed += [other and self._along(step, other) for other in self.others]
        return not all(sampled and _stays(jump, sampled) for sampled in disturbed)

    def _require_smooth(self, step: Step, tangent: Array, moved: Direction, least: Array) -> None:
        def sampled(times: Array) -> Array:
            weights = weights_at((times - step.t) / step.h)
            point = self.slopes.at(times, weights @ step.coefficients)
            return point.along([weights @ tangent], [moved])[1]

        if (kink := jump_in(sampled, step.t, step.t + step.h, least)) is not None:
            cause = f"the right side has a kink at t = {kink.after:.6g}, in a second derivative."
            raise Refusal(cause, _SPLIT_IT)


def _stays(jump: Jump, sampled: Any) -> bool:
    try:
        return jump.is_in(sampled)
    except (ArithmeticError, ValueError):  # the nudge has left the function's domain
        return True


def _refusal(jump: Jump, why: str) -> Refusal:
    cause = f"the right side jumps at t = {jump.after:.6g}, that time is varied, and {why}."
    return Refusal(cause, _SPLIT_IT)
