"""Looks for jumps of an ODE's right side within each step, and refuses one that moves.

The steps cross the others as they are. In a second derivative a kink is as bad as a jump.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Direction
from adcompiler.solvers.calling import Refusal, generic, innermost
from adcompiler.solvers.captured import nudged
from adcompiler.solvers.jumps import Jump, jump_in
from adcompiler.solvers.steps import Equation, Step, rates, weights_at

NUDGE = 1e-6
_SPLIT_IT = (
    "end the integration there and start another: give that time as the end of the span, or find "
    "it with a terminal event."
)


class Watch:
    """`slopes` is the callback of `rates`. `varied` are the varied floats of the equation."""

    def __init__(
        self, equation: Equation, varied: list[Any], slopes: Callback, minds_kinks: bool
    ) -> None:
        self.equation, self.varied, self.slopes = equation, varied, slopes
        self.minds_kinks = minds_kinks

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
            return rates(equation or self.equation, times, states)

        return sampled

    def check(
        self, step: Step, stack: Array, changes: Array, directions: list[Direction], least: Array
    ) -> None:
        """`least` is the smallest jump that matters, in each row of the stack."""
        try:
            jump = jump_in(self._along(step), step.t, step.t + step.h, least[0])
        except (
            ArithmeticError,
            ValueError,
        ):  # between its nodes, a step may graze the domain's end
            return
        if jump is not None and self._is_rounding(jump, step):
            jump = None
        if jump is None and not self.minds_kinks:
            return
        mixture = generic(len(directions))
        tangent = np.tensordot(mixture, np.concatenate((stack[1:, None], changes[1:]), axis=1), 1)
        if jump is not None:
            self._require_fixed(jump, step, tangent[0])
        elif directions:
            moved = mixture @ [self.slopes.joined(direction) for direction in directions]
            self._require_smooth(step, tangent, self.slopes.split(moved), least[1:].max(axis=0))

    def _is_rounding(self, jump: Jump, step: Step) -> bool:
        """A stiff right side moves by leaps as the last digit of the state changes."""
        y, ends = step.coefficients[0], np.array([step.t, step.t + step.h])
        shifts = 0.0, 1e-13 * y * generic(len(y))
        plain, moved = (self._along(step, self.equation, shift)(ends) for shift in shifts)
        return bool(abs(jump.size) <= np.min(np.abs(moved - plain)[:, jump.entry]))

    def _require_fixed(self, jump: Jump, step: Step, tangent: Array) -> None:
        sizes = np.max(np.abs(step.coefficients), axis=0)
        shares = np.abs(tangent) / (sizes + 1e-3 * (np.max(sizes) or 1.0))
        shift = NUDGE * tangent / (np.max(shares) or 1.0)
        disturbed = [self._along(step, self.equation, sign * shift) for sign in (1, -1)]
        disturbed += [other and self._along(step, other) for other in self.others]
        if not all(sampled and _stays(jump, sampled) for sampled in disturbed):
            cause = f"the right side jumps at t = {jump.after:.6g}, and that time is varied."
            raise Refusal(cause, _SPLIT_IT)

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
