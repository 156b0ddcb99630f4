"""One step of an ODE, as a polynomial with derivatives; and the explicit way to take it.

Whatever the method, a step's *coefficients* are its first state, then the change in the state at
each of seven nodes. The last node is the step's end.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy.integrate import DOP853

from adcompiler.dynamic.semantics import calls
from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Callback, Direction, Point
from adcompiler.solvers.implicit import Inverse

DEGREE = 7
# The start, then Radau's points.
NODES = np.append(0.0, (1.0 + legendre.legroots([0] * (DEGREE - 1) + [-1, 1]).real) / 2)
NODES[-1] = 1.0
# From the powers of `2 * fraction - 1` to the weight of each coefficient.
WEIGHTS = np.linalg.inv(np.vander(2 * NODES - 1, increasing=True))
WEIGHTS[:, 0] = np.eye(DEGREE + 1)[0]

# The user's function, its further arguments, and how it is called: a string of flags.
Equation = tuple[Any, tuple[Any, ...], str]


def rate(equation: Equation, t: Any, y: Array) -> Array:
    """The right side. A complex state is its real parts, and then its imaginary ones."""
    fun, args, form = equation
    state = y[: len(y) // 2] + 1j * y[len(y) // 2 :] if "complex" in form else y
    if "column" in form:
        state = state[:, None]
    slope = np.ravel(
        np.asarray(fun(state, t, *args) if "swapped" in form else fun(t, state, *args))
    )
    if "complex" in form:
        return np.concatenate((np.real(slope), np.imag(slope)))
    return slope


def as_written(equation: Equation, times: Any, states: Array) -> Array:
    """The states as the right side leaves them, if it writes to its argument."""
    fun, args, form = equation
    written = states.copy()
    for k in range(len(written)):
        state = written[k][:, None] if "column" in form else written[k]
        fun(state, times[k], *args) if "swapped" in form else fun(times[k], state, *args)
    return written


def rates(equation: Equation, times: Array, states: Array) -> Array:
    slopes = np.empty(states.shape)
    for k in range(len(times)):
        slopes[k] = rate(equation, times[k], states[k].copy())
    return slopes


def weights_at(fractions: Array) -> Array:
    return np.vander(2 * fractions - 1, DEGREE + 1, increasing=True) @ WEIGHTS


@dataclass(slots=True)
class Step:
    t: float
    h: float
    coefficients: Array
    point: Point  # where the callback was last evaluated
    rough: Inverse | None = None  # what a large stiff system iterates with

    @property
    def end(self) -> Array:
        return self.coefficients[0] + self.coefficients[-1]

    @property
    def nbytes(self) -> int:
        held = self.coefficients.nbytes + self.point.nbytes
        return 1000 + held + (self.rough.nbytes if self.rough else 0)


@dataclass(frozen=True)
class Tolerance:
    relative: Array | float
    absolute: Array

    def of(self, sizes: Array) -> Array:
        """For the state, in the first row, and for its tangents. No less than their rounding."""
        allowed = self.absolute + self.relative * sizes
        allowed[1:] += 1e-14 * (sizes[1:].max(axis=1, keepdims=True) + sizes[0])
        return allowed


class Method:
    """Takes steps along with the state's tangents in some directions."""

    def __init__(self, callback: Callback, tolerance: Tolerance) -> None:
        self.callback, self.tolerance = callback, tolerance

    def attempt(
        self, t: float, h: float, stack: Array, directions: list[Direction], last: Array | None
    ) -> tuple[Step, Array, float] | None:
        """`stack` is the state, then its tangents. `last` is a guess at the state's changes.

        Gives the step, the changes in each row of the stack, and the error in units of the
        tolerance; or None if the step is far too long.
        """
        raise NotImplementedError

    def for_sweeps(self, step: Step) -> Step:
        """No more of it than they need."""
        return step

    def push(self, step: Step, d_y: Array, direction: Direction) -> Array:
        """The tangent of the changes."""
        raise NotImplementedError

    def pull(self, step: Step, d_changes: Array) -> tuple[Array, Array]:
        """What the adjoint of the changes gives the first state, and the parameters."""
        raise NotImplementedError

    def recorded(self, equation: Equation, step: Step, y: Array, orders: int) -> Array:
        """The changes from the varied state `y`, on the tape, for that many derivatives."""
        raise NotImplementedError


def _tableau() -> tuple[Array, Array, Array]:
    """Dormand and Prince's eighth order, with the three stages of its interpolant."""
    count, whole = DOP853.n_stages, DOP853.D.shape[1]
    mixing = np.zeros((whole, whole))
    mixing[:count, :count], mixing[count, :count] = DOP853.A, DOP853.B
    mixing[count + 1 :] = DOP853.A_EXTRA
    change, (first, last) = mixing[count], np.eye(whole)[[0, count]]
    terms = [change, first - change, 2 * change - first - last, *DOP853.D]
    x = NODES[1:, None]
    changes = sum(x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2) * v for k, v in enumerate(terms))
    errors = np.pad([DOP853.E5, DOP853.E3], [(0, 0), (0, whole - count - 1)])
    return np.concatenate([DOP853.C, [1.0], DOP853.C_EXTRA]), mixing, np.vstack([changes, errors])


STAGE_TIMES, STAGE_MIXING, RESULTS = _tableau()


def stages(equation: Equation, t: Any, h: Any, y: Array) -> Array:
    """The changes at the nodes, then two estimates of the error."""
    slopes = np.zeros((len(STAGE_TIMES), len(y)))
    for k in range(len(STAGE_TIMES)):
        state = y + h * (STAGE_MIXING[k, :k] @ slopes[:k])
        slopes[k] = rate(equation, t + STAGE_TIMES[k] * h, state)
    return h * (RESULTS @ slopes)


class Explicit(Method):
    """A whole step is one call of compiled code, and so is each of its derivatives."""

    def attempt(
        self, t: float, h: float, stack: Array, directions: list[Direction], last: Array | None
    ) -> tuple[Step, Array, float] | None:
        point = self.callback.at(t, h, y := stack[0].copy())
        rows = point.along(stack[1:], directions)
        allowed = self.tolerance.of(np.maximum(np.abs(stack), np.abs(stack + rows[:, DEGREE - 1])))
        fine, coarse = (np.abs(rows[:, DEGREE:]) / allowed[:, None]).max(axis=2).T
        error = (fine * fine / np.hypot(fine, 0.1 * coarse + 1e-300)).max()
        coefficients = np.concatenate((y[None], rows[0, :DEGREE]))
        return Step(t, h, coefficients, point), rows[:, :DEGREE], error

    def for_sweeps(self, step: Step) -> Step:
        return Step(step.t, step.h, np.zeros(0), step.point)

    def push(self, step: Step, d_y: Array, direction: Direction) -> Array:
        return step.point.along([d_y], [direction])[1, :DEGREE]

    def pull(self, step: Step, d_changes: Array) -> tuple[Array, Array]:
        return step.point.pull(np.concatenate((d_changes, np.zeros_like(d_changes[:2]))))

    def recorded(self, equation: Equation, step: Step, y: Array, orders: int) -> Array:
        return calls.call(_changes, equation, step.t, step.h, y)


def _changes(equation: Equation, t: Any, h: Any, y: Array) -> Array:
    return stages(equation, t, h, y)[:DEGREE]
