"""Differentiates a solution through the equation that it solves.

From the solver's own answer, a step of the chord method changes no value, as the residual's value
is left out of it. But each step makes one more order of derivatives exact.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import linalg

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.obstacles import here
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import current, suspended
from adcompiler.rules.axes import Array
from adcompiler.runtime.errors import NonDifferentiableError
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Recorded, callback_of
from adcompiler.solvers.calling import Call, Refusal, afresh, generic, orders

DENSE = 150  # unknowns: up to here a dense matrix is cheap, whatever the solver used
MOST_DENSE = 4000
ACCURACY = 1e-11  # of an iterative solve, as a share of its right side
# Distances from a solution, as shares of its size: one that needs no improving, one that will do
# even if it cannot be improved, and the furthest that a solver's answer may be.
EXACT, NEAR_ENOUGH, NEAR = 1e-8, 1e-5, 0.05
MOST_STEPS = 6
NOT_ISOLATED = (
    "the equations do not determine the solution: their Jacobian there is singular.",
    "remove the freedom that is left, or the equation that says nothing new.",
)


@dataclass(frozen=True)
class Inverse:
    """Of a linear map. For a complex one, the transpose is conjugated."""

    solve: Callable[[Array], Array]
    solve_transposed: Callable[[Array], Array]
    nbytes: int = 0
    regularity: float = 1.0  # the reciprocal of its condition number, where that is known


@as_is
def following(residual: Any, x: Array, inverse: Inverse, count: int) -> Array:
    """A copy of `x`, with `count` orders of the derivatives of a root of `residual`.

    Nothing is solved until a sweep comes to need it.
    """

    def push(tangents: Any) -> list[Array]:
        d_x, d_r = (0.0 if d is None else d for d in tangents)
        return [d_x if tangents[1] is None else d_x - inverse.solve(d_r)]

    def pull(adjoints: Any) -> list[Array]:
        return [adjoints[0], -inverse.solve_transposed(adjoints[0])]

    tape, x = current(), x.copy()
    for _ in range(count):
        sources = [tape.ref(x), tape.ref(afresh(residual, x))]
        x = x.copy()
        if any(sources):
            tape.steps.append(Linear(sources, [tape.result(x)], push, pull, inverse.nbytes))
    return x


def dense_inverse(matrix: Array) -> Inverse:
    """Rows and columns are scaled first, so that their units do not pass for singularity."""
    if not np.all(np.isfinite(matrix)):
        raise Refusal("the equations have no finite slope at the solution.", "move away from it.")
    rows, columns, _, _, _, failed = lapack.dgeequ(matrix)
    if failed:
        raise Refusal(*NOT_ISOLATED)
    scaled = matrix * rows[:, None] * columns
    lu, pivots, _ = lapack.dgetrf(scaled)
    if not (regularity := lapack.dgecon(lu, np.linalg.norm(scaled, 1))[0]) > 1e-14:
        raise Refusal(*NOT_ISOLATED)
    return Inverse(
        lambda b: columns * lapack.dgetrs(lu, pivots, rows * b)[0],
        lambda b: rows * lapack.dgetrs(lu, pivots, columns * b, 1)[0],
        lu.nbytes,
        regularity,
    )


def iterated(times: Any, right: Array, accuracy: float, preconditioner: Any, first: Any) -> Any:
    """The solution from products alone, or None. Each method takes up where the last left off."""
    n, size = len(right), np.linalg.norm(right)
    if not 0 < size < np.inf:
        return right.copy()

    def product(v: Array) -> Array:
        return times(np.ascontiguousarray(np.ravel(v), float))

    operator, right = linalg.LinearOperator((n, n), product, dtype=float), right / size
    best, least, rounds = np.zeros(n), 1.0, int(200 + 20 * np.sqrt(n))
    for method, most in (first, rounds), (linalg.lgmres, rounds // 10):
        found = method(operator, right, best, rtol=accuracy, maxiter=most, M=preconditioner)[0]
        if (missed := float(np.linalg.norm(product(found) - right))) < least:
            best, least = found, missed
        if least <= 100 * accuracy:
            return size * best
    return None


@dataclass(frozen=True)
class System:
    """The equations `body(problem, x) = 0`, where `x` is a real vector."""

    call: Call
    body: Any
    problem: Any
    is_matrix_free: bool = False  # the solver was, so a large Jacobian may not fit in memory
    may_be_diagonal: bool = False
    preconditioner: Any = None
    method: Any = linalg.bicgstab  # to try first, without a matrix
    accuracy: float = ACCURACY


def require_finite(x: Array) -> None:
    if not np.all(np.isfinite(x)):
        cause = "it did not converge: what it returns is not finite."
        raise Refusal(cause, "start it closer, and keep the function defined around that.")


class Linearised:
    """A system near `x`."""

    def __init__(self, system: System, x: Array, callback: Callback | None = None) -> None:
        require_finite(x)
        self.system, self.x, self.site = system, x, here()
        self.is_matrix_free = system.is_matrix_free and len(x) > DENSE
        work = 1000 if self.is_matrix_free else len(x) * (len(x) > 12)
        if callback is None and work and not system.may_be_diagonal:
            callback = callback_of(system.body, system.problem, (x,), work, by_parameters=False)
        if callback is not None:
            with contextlib.suppress(*CANNOT_RUN):
                self._evaluate(callback)
                return
        self._evaluate(Recorded(system.body, system.problem, (x,), by_parameters=False))

    def _evaluate(self, callback: Callback) -> None:
        self.callback = callback
        with suspended(), np.errstate(all="ignore"):
            self.point = callback.at(self.x)
            if callback.is_native:  # which saves compiling the value alone
                self.residual = self.point.along([self.x], [callback.still])[0]
            else:
                self.residual = self.point.value()
        if self.residual.shape != self.x.shape:
            cause = "it has not as many equations as unknowns."
            raise Refusal(cause, "use `least_squares` for those.")

    def times(self, v: Array) -> Array:
        return self.point.along([v], [self.callback.still])[1]

    def times_transposed(self, v: Array) -> Array:
        return self.point.pull(v)[0]

    @functools.cached_property
    def matrix(self) -> Array:
        with suspended(), np.errstate(all="ignore"):
            if self.callback.is_native:
                return np.array([self.times(unit) for unit in np.eye(len(self.x))]).T
            return np.array([self.times_transposed(unit) for unit in np.eye(len(self.x))])

    @functools.cached_property
    def direct(self) -> Inverse:
        if len(self.x) == 1 or self.system.may_be_diagonal:
            with suspended(), np.errstate(all="ignore"):
                slopes = self.times_transposed(np.ones(len(self.x)))
                v = generic(len(self.x))
                if len(v) == 1 or np.allclose(self.times_transposed(v), slopes * v, 1e-12, 0.0):
                    if not np.all(np.isfinite(slopes) & (slopes != 0)):
                        cause = "the function has no slope at its root, or no finite one."
                        raise Refusal(cause, "solve an equation that crosses zero at an angle.")
                    return Inverse(lambda b: b / slopes, lambda b: b / slopes)
        if len(self.x) > MOST_DENSE and (self.is_matrix_free or self.system.may_be_diagonal):
            cause = "the linear equations for its derivative are coupled, and do not converge."
            raise Refusal(cause, "scale the unknowns, or precondition the equations themselves.")
        return dense_inverse(self.matrix)

    def solved(self, right: Array, transposed: bool = False, accuracy: float = ACCURACY) -> Array:
        if self.is_matrix_free and "direct" not in vars(self):
            times = self.times_transposed if transposed else self.times
            with suspended(), np.errstate(all="ignore"):
                found = iterated(
                    times, right, accuracy, self.system.preconditioner, self.system.method
                )
            if found is not None:
                return found
        return self.direct.solve_transposed(right) if transposed else self.direct.solve(right)

    @functools.cached_property
    def step(self) -> Array:
        """What Newton's method takes from `x`."""
        return self.solved(self.residual, accuracy=1e-4)

    def _in_a_sweep(self, transposed: bool, right: Array) -> Array:
        """By then the result is known to be needed, so a refusal cannot wait."""
        try:
            return self.solved(right, transposed, self.system.accuracy)
        except Refusal as refusal:
            reason = self.system.call.reason(*refusal.args)
            raise NonDifferentiableError(reason.at(self.site)) from None

    def solution(self) -> Array:
        """`x`, with derivatives."""
        inverse = Inverse(lambda b: self._in_a_sweep(False, b), lambda b: self._in_a_sweep(True, b))
        residual = functools.partial(self.system.body, self.system.problem)
        return following(residual, self.x, inverse, orders())


def _is_firm(found: Linearised, other: Linearised | None, size: float) -> bool:
    """Whether its Jacobian is regular, and does not only seem so `size` away from the solution.

    `other` is another step of Newton's method. Near a singular Jacobian, each changes it utterly.
    """
    if "direct" not in vars(found) or found.direct.regularity >= 1e3 * size:
        return True
    if other is None or other is found:
        return False
    (sign, volume), (other_sign, other_volume) = (
        np.linalg.slogdet(one.matrix) for one in (found, other)
    )
    return bool(sign == other_sign and abs(volume - other_volume) <= 0.1)


def _is_sharp(found: Linearised, scale: Array) -> bool:
    """Whether the unknowns that are far below their scale have settled too."""
    allowed = np.maximum(1e-6 * np.abs(found.x), 1e-15 * scale)
    return found.is_matrix_free or bool(np.all(np.abs(found.step) <= allowed))


def settled(start: Linearised, scale: Array, failure: str | None) -> Linearised:
    """The system at the solution that `start` is near, which Newton's method confirms.

    `scale` is the size of each unknown. `failure` is what the solver said, if it gave up.
    """
    unsolved = Refusal(
        f"it did not converge: {' '.join(failure.split()).rstrip('.')}."
        if failure
        else "what it returns is no solution: the residual or slope there is not zero.",
        "allow it more steps, start it closer or tighten its tolerance; and look for a jump or "
        "a kink at that point.",
    )
    found, before, exact = start, None, None
    first, last = np.inf, NEAR_ENOUGH if failure else NEAR
    for _ in range(MOST_STEPS):
        try:
            size = np.max(np.abs(found.step) / scale)
        except Refusal:
            if failure:
                raise unsolved from None
            raise
        if size <= EXACT and _is_firm(found, before, size):
            exact = found
            if size > last or _is_sharp(found, scale):
                break
        if not size <= max(last, EXACT):
            break
        first, last, before = size if found is start else first, 0.3 * size, found
        found = Linearised(start.system, found.x - found.step, found.callback)
    if exact is not None:
        return exact
    if first > NEAR_ENOUGH:
        raise unsolved
    if not _is_firm(start, found, first):
        raise Refusal(*NOT_ISOLATED)
    return start  # what is left is the function's own noise
