"""The derivative of an ODE's solution: all its tangents at once, or a sweep over its steps.

With few inputs, the tangent by each is integrated beside the state, and nothing else is kept. With
many, the steps are chosen for a probe or two that move all inputs together. They are kept, and a
sweep runs over them forwards or backwards. The two sweeps are each other's transpose.
"""

from __future__ import annotations

import bisect
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import here
from adcompiler.rules.axes import Array
from adcompiler.runtime.errors import NonDifferentiableError
from adcompiler.solvers.callback import CANNOT_RUN, Direction, probes
from adcompiler.solvers.calling import Call, Refusal
from adcompiler.solvers.stepping import Course, guess, steps
from adcompiler.solvers.steps import DEGREE, Method, Step, weights_at
from adcompiler.solvers.watch import NeedsAllTangents

MOST_TANGENTS, MOST_ENTRIES = 16, 1024  # to integrate natively beside the state
MOST_FOR_A_JUMP = 64
_IDENTITY = np.eye(DEGREE + 1)


class Readings:
    """What is read of each step: the states at some times, or with none, all its coefficients."""

    def __init__(self, course: Course, times: Array | None) -> None:
        self.times, self.taken = times, 0
        self.sign = 1.0 if course.end > course.start else -1.0
        self.ahead = [] if times is None else (self.sign * times).tolist()
        self.end = self.sign * course.end - 16 * np.spacing(abs(course.end)) - 1e-299

    def of(self, step: Step) -> Array | None:
        """The weights of the coefficients, with a row for each reading. Steps come in order."""
        if self.times is None:
            return _IDENTITY
        reached, first = self.sign * (step.t + step.h), self.taken
        is_last = reached >= self.end
        self.taken = len(self.ahead) if is_last else bisect.bisect_right(self.ahead, reached, first)
        if self.taken == first:
            return None
        return weights_at((self.times[first : self.taken] - step.t) / step.h)


class Kept:
    """The steps or, past a limit, every so many of them, from which the rest are taken again."""

    def __init__(self, method: Method, limit: int | None, directions: int) -> None:
        self.method, self.limit = method, limit if method.callback.can_repeat else None
        self.still = [method.callback.still] * directions  # so that the same code serves again
        self.spans: list[tuple[float, float]] = []
        self.steps: list[Step] = []
        self.ends: list[Array] = []  # the state after each kept step, if there is a limit
        self.stride, self.has_warned = 1, False

    @property
    def nbytes(self) -> int:
        return len(self.steps) * (self.steps[-1].nbytes + self.ends[-1].nbytes)

    def add(self, step: Step) -> None:
        if len(self.spans) % self.stride == 0:
            self.steps.append(self.method.for_sweeps(step))
            self.ends.append(step.end if self.limit else np.zeros(0))
        self.spans.append((step.t, step.h))
        if self.limit is None or self.nbytes + self.stride * self.steps[-1].nbytes <= self.limit:
            return
        if len(self.steps) > 2 * self.stride:
            self.steps, self.ends, self.stride = self.steps[::2], self.ends[::2], 2 * self.stride
        elif not self.has_warned:
            self.has_warned = True
            message = f"an ODE needs more than memory_limit={self.limit}, even with checkpoints"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def segment(self, k: int) -> list[Step]:
        found, y = [self.steps[k]], self.ends[k]
        for t, h in self.spans[k * self.stride + 1 : (k + 1) * self.stride]:
            stack = np.vstack((y, np.zeros((len(self.still), len(y)))))
            again = self.method.attempt(t, h, stack, self.still, guess(self.method, found[-1], h))
            if again is None:
                raise Refusal("a step could not be taken again.", "raise `memory_limit`.")
            found.append(self.method.for_sweeps(again[0]))
            y = again[0].end
        return found

    def __iter__(self) -> Iterator[Step]:
        return (step for k in range(len(self.steps)) for step in self.segment(k))

    def __reversed__(self) -> Iterator[Step]:
        return (step for k in reversed(range(len(self.steps))) for step in self.segment(k)[::-1])


class Sensitivities:
    """`rows` are the readings. `push` and `pull` relate them to the start and the parameters."""

    def __init__(
        self, call: Call, course: Course, method: Method, y0: Array, is_y0_varied: bool
    ) -> None:
        self.call, self.course, self.method, self.y0 = call, course, method, y0
        self.callback, self.site = method.callback, here()
        self.moving = len(y0) if is_y0_varied else 0
        self.inputs = np.concatenate((y0[: self.moving], self.callback.vector))
        count = len(self.inputs)
        is_cheap = self.callback.is_native and count * len(y0) <= MOST_ENTRIES
        self.is_whole = 0 < count <= (MOST_TANGENTS if is_cheap else 1)
        self.scales = np.maximum(np.abs(self.inputs), 1.0)

    def integrate(self, times: Array | None, most: int, limit: int | None, keep: bool) -> None:
        """With `keep`, the steps are kept in any case."""
        try:
            self._integrate(times, most, limit, keep)
        except NeedsAllTangents as need:
            if len(self.inputs) > MOST_FOR_A_JUMP:
                raise need.args[0] from None
            self.is_whole = True
            self._integrate(times, most, limit, keep)

    def _integrate(self, times: Array | None, most: int, limit: int | None, keep: bool) -> None:
        self.is_whole &= not keep
        if self.course.watch is not None:
            self.course.watch.has_all_tangents = self.is_whole
        seeds = np.diag(self.scales) if self.is_whole else probes(self.inputs)
        stack = np.zeros((1 + len(seeds), len(self.y0)))
        stack[0], stack[1:, : self.moving] = self.y0, seeds[:, : self.moving]
        directions = [self.callback.direction(seed[self.moving :]) for seed in seeds]
        self.kept, self.weights = Kept(self.method, limit, len(seeds)), list[Array | None]()
        readings, read, mesh = Readings(self.course, times), [], []
        wanted = slice(None) if self.is_whole else slice(1)
        for step, start, changes in steps(self.course, self.method, stack, directions, most):
            mesh.append(step.t)
            if (weights := readings.of(step)) is not None:
                read.append(weights @ np.concatenate((start[wanted, None], changes[wanted]), 1))
            if not self.is_whole:
                self.kept.add(step)
                self.weights.append(weights)
        self.mesh, every = np.array([*mesh, step.t + step.h]), np.concatenate(read, axis=1)
        self.rows = every[0].copy()
        self.matrix = every[1:].reshape(len(every) - 1, self.rows.size) if self.is_whole else None

    @property
    def nbytes(self) -> int:
        return self.kept.nbytes if self.matrix is None else self.matrix.nbytes

    def push(self, tangents: Sequence[Any]) -> list[Array]:
        d_y = np.zeros(len(self.y0)) if tangents[0] is None else np.array(tangents[0], float)
        moved = self.callback.joined(tangents[1:])
        if self.matrix is not None:
            along = np.concatenate((d_y[: self.moving], moved)) / self.scales
            return [(along @ self.matrix).reshape(self.rows.shape)]
        return self._swept(self._forwards, d_y, self.callback.split(moved))

    def _forwards(self, d_y: Array, direction: Direction) -> list[Array]:
        rows = []
        for step, weights in zip(self.kept, self.weights, strict=True):
            changes = self.method.push(step, d_y, direction)
            if weights is not None:
                rows.append(weights @ np.concatenate((d_y[None], changes)))
            d_y = d_y + changes[-1]
        return [np.concatenate(rows)]

    def pull(self, adjoints: Sequence[Any]) -> list[Any]:
        if self.matrix is None:
            return self._swept(self._backwards, adjoints[0])
        found, d_y = self.matrix @ np.ravel(adjoints[0]) / self.scales, np.zeros(len(self.y0))
        d_y[: self.moving] = found[: self.moving]
        return [d_y, *self.callback.split(found[self.moving :])]

    def _backwards(self, d_rows: Array) -> list[Any]:
        d_y, total, end = np.zeros(len(self.y0)), np.zeros(self.callback.size), len(d_rows)
        for step, weights in zip(reversed(self.kept), reversed(self.weights), strict=True):
            if weights is None:
                d_coefficients = np.zeros((DEGREE + 1, len(d_y)))
            else:
                d_coefficients = weights.T @ d_rows[end - len(weights) : end]
                end -= len(weights)
            d_coefficients[-1] += d_y
            by_state, by_parameters = self.method.pull(step, d_coefficients[1:])
            d_y = d_y + d_coefficients[0] + by_state
            total += by_parameters
        return [d_y, *self.callback.split(total)]

    def _swept(self, sweep: Any, *seeds: Any) -> list[Any]:
        try:
            return sweep(*seeds)
        except Refusal as refusal:
            cause, help = refusal.args
        except CANNOT_RUN as failure:
            cause = f"a sweep over its right side meets: {failure}."
            help = "check that each of your own rules has the direction needed here."
        raise NonDifferentiableError(self.call.reason(cause, help).at(self.site))
