"""`odeint` and `solve_ivp`.

The value is SciPy's. The derivatives are those of the exact solution, to about seven digits: they
come from a Runge-Kutta pass of our own, on a mesh that is chosen beforehand and unseen.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.library.stand_ins import StandIn, valued_as
from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.rules.registry import defines
from adcompiler.runtime.errors import NonDifferentiableError, UnsupportedError

METHOD = integrate.DOP853  # its tableau serves our own pass too
MOST_STEPS = 20_000
NUDGE = 1e-6


def _mesh(rate: Any, times: Array, solution: Array, longest: float) -> list[Array]:
    """For each gap between `times`, where to step within it, as fractions.

    A small disturbance is followed beside the solution. Without it, the steps at an equilibrium
    would grow far too long for the derivatives.
    """
    n = solution.shape[1]
    size = np.max(np.abs(solution), axis=0)
    size = np.where(size > 0, size, np.max(size) or 1.0)

    def both(t: float, state: Array) -> Array:
        y, disturbance = state[:n], state[n:]
        slope = rate(t, y.copy())
        return np.append(slope, (rate(t, y + NUDGE * disturbance) - slope) / NUDGE)

    tolerance, state = np.repeat([1e-11, 1e-7], n), np.append(solution[0], size)
    fractions, count = [], 0
    for start, end in zip(times[:-1], times[1:], strict=True):
        state[n:] = size * (1.0 + 0.5 * np.cos(np.arange(n)))
        options = {"rtol": tolerance, "atol": 1e-2 * tolerance * np.tile(size, 2)}
        solver, reached = METHOD(both, start, state, end, max_step=longest, **options), [0.0]
        while start != end and solver.status == "running":
            solver.step()
            reached.append((solver.t - start) / (end - start))
            if solver.status == "failed" or count + len(reached) > MOST_STEPS + 2 * len(times):
                raise UnsupportedError("the equation is too stiff for an explicit method")
        fractions.append(np.array(reached if start != end else [0.0, 1.0]))
        state, count = solver.y.copy(), count + len(reached)
    return fractions


def _step(rate: Any, t: Any, y: Array, h: Any) -> Array:
    slopes = np.zeros((METHOD.n_stages, len(y)), y.dtype)
    for k in range(METHOD.n_stages):
        slopes[k] = rate(t + METHOD.C[k] * h, y + h * (METHOD.A[k, :k] @ slopes[:k]))
    return y + h * (METHOD.B @ slopes)


def _following(function: Any, y0: Array, times: Array, theirs: Array, longest: float) -> Array:
    """`theirs`, which has a row for each of `times`, with derivatives."""

    def rate(t: Any, y: Array) -> Array:
        return np.array(function(t, y), dtype=theirs.dtype).reshape(y.shape)

    mesh = unseen(_mesh, rate, times, theirs, longest)
    rows = [np.array(y0, dtype=theirs.dtype).reshape(-1)]
    for k in range(len(mesh)):
        y, points = rows[-1], times[k] + mesh[k] * (times[k + 1] - times[k])
        for j in range(len(points) - 1):
            y = _step(rate, points[j], y, points[j + 1] - points[j])
        rows.append(y)
    ours = np.stack(rows)
    if not np.all(np.abs(ours - theirs) <= 0.05 * np.max(np.abs(theirs), axis=0) + 1e-5):
        raise NonDifferentiableError("the solution is far from exact: tighten `rtol` and `atol`")
    return valued_as(theirs, ours)


@defines(integrate.odeint)
def odeint(
    func: Any,
    y0: Array,
    t: Array,
    args: Any = (),
    *,
    full_output: bool = False,
    hmax: float = 0.0,
    tfirst: bool = False,
    **options: Any,
) -> Array:
    if full_output:
        raise UnsupportedError("`odeint` must return the solution alone")
    theirs = unseen(integrate.odeint, func, y0, t, args, hmax=hmax, tfirst=tfirst, **options)

    def function(time: Any, y: Array) -> Array:
        return func(time, y, *args) if tfirst else func(y, time, *args)

    return _following(function, y0, np.asarray(t, dtype=np.float64), theirs, hmax or np.inf)


class Trajectory(StandIn):
    """The parts of a result of `solve_ivp` that do not depend on the solver's path."""

    def __init__(self, t: Array, y: Array, message: str) -> None:
        self.t, self.y, self.message = t, y, message
        self.success, self.status = True, 0


@defines(integrate.solve_ivp)
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    *,
    args: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    **options: Any,
) -> Trajectory:
    if dense_output or events is not None or vectorized:
        raise UnsupportedError("`solve_ivp` may have no events, dense output or `vectorized`")
    longest = options.get("max_step", np.inf)
    found = unseen(integrate.solve_ivp, fun, t_span, y0, method, t_eval, args=args, **options)
    if not found.success:
        raise NonDifferentiableError(f"`solve_ivp` failed: {found.message}")
    start, end = t_span
    if t_eval is None:  # the solver's own steps count as fixed, between ends that may move
        t = np.concatenate(([start], constant(np.array(found.t[1:-1])), [end]))
    else:
        t = np.array(t_eval, dtype=np.float64)
    theirs = np.concatenate(([constant(np.asarray(y0))], constant(found.y.T)))
    extra = () if args is None else args
    rows = _following(lambda t, y: fun(t, y, *extra), y0, np.append(start, t), theirs, longest)
    return Trajectory(t, rows[1:].T, found.message)
