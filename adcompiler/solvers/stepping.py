"""Chooses the steps of an ODE, so that both the state and its tangents meet the tolerance."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.runtime.errors import ADError
from adcompiler.solvers.callback import CANNOT_RUN, Direction, Retrace
from adcompiler.solvers.calling import Refusal
from adcompiler.solvers.steps import Equation, Method, Step
from adcompiler.solvers.stiff import Collocation, extrapolated
from adcompiler.solvers.watch import Watch

MOST_FORCED = 20  # steps in a row that miss the tolerance, though they are as short as can be


class TooManySteps(Exception):
    pass


@dataclass
class Course:
    """What is to be integrated, and what is known about it beforehand."""

    equation: Equation
    varied: list[Any]  # the floats and arrays in it that are varied
    start: float
    end: float
    # Sorted distances from the start, dense where the solution is eventful. No step passes more
    # than one of them, so that none leaps over something that SciPy has seen.
    milestones: list[float]
    watch: Watch | None = None  # unless the right side is known to be continuous


def guess(method: Method, last: Step | None, h: float) -> Array | None:
    return extrapolated(last, h) if last and isinstance(method, Collocation) else None


def steps(
    course: Course, method: Method, stack: Array, directions: list[Direction], most: int
) -> Iterator[tuple[Step, Array, Array]]:
    """Each step, with the stack at its start and the changes in it."""
    # The ends themselves are left out, since a right side often jumps just there.
    sign = math.copysign(1.0, course.end - course.start)
    t, end = (
        course.start + 2 * sign * _grain(course.start),
        course.end - 4 * sign * _grain(course.end),
    )
    length, last, forced = min([abs(end - t), *course.milestones[:1]]), None, 0
    rejected_until = t
    failure: Exception | None = None
    for _ in range(most):
        k = bisect.bisect_right(course.milestones, abs(t - course.start)) + 1
        if k < len(course.milestones):
            length = min(length, course.milestones[k] - abs(t - course.start))
        shortest, left = 8 * _grain(t) + 1e-30 * abs(end - t), abs(end - t)
        length = max(length, shortest)
        length = left if length >= left else min(length, 0.5 * left)  # which leaves no sliver
        h = (t + sign * length) - t
        try:
            found = method.attempt(t, h, stack, directions, guess(method, last, h))
        except (ADError, MemoryError, Retrace):
            raise
        except Exception as error:  # a step that is too long may leave the function's domain
            found, failure = None, error
        error_size = found[2] if found and found[2] == found[2] else math.inf
        if error_size > 1.0 and length > shortest:
            rejected_until = t + h
            length *= 0.4 if error_size == math.inf else max(0.15, 0.8 * error_size ** (-1 / 8))
            continue
        forced = forced + 1 if error_size > 1.0 else 0
        if found is None or error_size == math.inf or forced > MOST_FORCED:
            if isinstance(failure, CANNOT_RUN):
                raise failure
            if found is None and failure is not None:
                cause = f"near t = {t:.6g} its derivative meets {failure!r}."
                raise Refusal(cause, "keep the right side defined around the solution.")
            raise Refusal(
                f"the solution has no finite derivative near t = {t:.6g}.",
                "look there for a pole, a root of zero, or noise in the right side.",
            )
        step, changes, _ = found
        kicks: Array | float = 0.0
        if course.watch is not None:
            allowed = method.tolerance.of(np.abs(stack) + np.abs(changes[:, -1]))
            least = 10.0 * allowed / abs(course.end - course.start)
            if (added := course.watch.kicks(step, stack, changes, directions, least)) is None:
                if length <= shortest:
                    raise Refusal("its times are too coarse for a jump.", "count them from zero.")
                rejected_until, length = t + h, 0.15 * length
                continue
            kicks = added
        last = step
        yield last, stack, changes
        if length == left:
            return
        t, stack = t + h, stack + changes[:, -1] + kicks
        is_past = sign * (t - rejected_until) >= 0
        length *= min(6.0 if is_past else 2.0, 0.85 * (error_size + 1e-30) ** (-1 / 8))
    raise TooManySteps


def _grain(t: float) -> float:
    return max(math.ulp(t), 1e-300)
