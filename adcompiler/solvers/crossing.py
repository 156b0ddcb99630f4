"""Carries tangents across a jump of an ODE's right side whose time depends on varied values.

If the jump comes later by `delay`, the old rate acts for that much longer. So each tangent changes
by `delay * (old rate - new rate)`. No slope shows the delay: it is measured, by moving the state
and the parameters a little each way and finding the jump again.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Compiled, Direction
from adcompiler.solvers.jumps import Jump, jump_in
from adcompiler.solvers.steps import Step

NUDGE = 1e-6
_REACHES = (3e-6, 1e-4, 3e-3)  # in which to look, as shares of the span


class Unclear(Exception):
    """The solution slides along the jump or grazes it, or several jumps coincide."""


class Crossing:
    """`step` is very short, and holds the jump. Around it the solution is a straight line."""

    def __init__(self, slopes: Compiled, step: Step, span: float, least: Array) -> None:
        self.slopes, self.t, self.y, self.least = slopes, step.t, step.coefficients[0], least
        self.span = np.copysign(span, step.h)
        old, new = (self._line(slopes, y, 0.0 * y)(np.array([t]))[0] for t, y in _ends(step))
        self.slope = old
        self.jump, self.rise = self._found(self._line(slopes, self.y, old))
        self._require_same(new - old)
        # At the new rate too it must lead from the old side to the new one.
        self._require_same(self._found(self._line(slopes, self.y, new))[1])

    def _line(self, slopes: Compiled, y: Array, slope: Array) -> Any:
        def sampled(times: Array) -> Array:
            padded = np.resize(times, max(len(times), 8))  # the length that it was compiled for
            return slopes.at(padded, y + (padded - self.t)[:, None] * slope).value()[: len(times)]

        return sampled

    def _found(self, sampled: Any) -> tuple[Jump, Array]:
        for share in _REACHES:
            reach = share * self.span
            if (jump := jump_in(sampled, self.t - reach, self.t + reach, self.least)) is not None:
                before, after = sampled(np.array([jump.before, jump.after]))
                return jump, after - before
        raise Unclear

    def _require_same(self, rise: Array) -> None:
        if not np.max(np.abs(rise - self.rise) / self.least) <= 0.01 * np.max(
            np.abs(self.rise) / self.least
        ):
            raise Unclear

    def kick(self, tangent: Array, direction: Direction) -> Array:
        """What the jump adds to this tangent."""
        sizes = np.append(np.abs(self.y) + 1e-3 * np.max(np.abs(self.y)), self.slopes.vector)
        moves = np.append(tangent, self.slopes.joined(direction))
        if not np.any(moves):
            return 0.0 * tangent
        size = NUDGE / np.max(np.abs(moves / np.where(sizes == 0, 1.0, sizes)))
        times = []
        for step in (size, -size):
            moved = self._line(
                self.slopes.moved(direction, step), self.y + step * tangent, self.slope
            )
            if self.jump.is_in(moved):
                times.append(self.jump.middle)
                continue
            jump, rise = self._found(moved)
            self._require_same(rise)
            times.append(jump.middle)
        later, earlier = np.array(times) - self.jump.middle
        if abs(later + earlier) > 0.01 * abs(later - earlier) + 1e-11 * abs(self.span):
            raise Unclear
        return -self.rise * (later - earlier) / (2 * size)


def _ends(step: Step) -> list[tuple[float, Array]]:
    return [(step.t, step.coefficients[0]), (step.t + step.h, step.end)]
