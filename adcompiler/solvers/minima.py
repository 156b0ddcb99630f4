"""A minimum, as a root of the Lagrangian's slope on the limits that hold it back."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

import adcompiler
from adcompiler.dynamic.record.tape import suspended
from adcompiler.dynamic.semantics import calls
from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Recorded
from adcompiler.solvers.calling import Call, Refusal, afresh, generic, like, orders, plain
from adcompiler.solvers.implicit import DENSE, EXACT, Linearised, System, require_finite, settled
from adcompiler.solvers.limits import Limits, constrained, gathered

CLOSE = 1e-3  # to a bound or constraint, as a share of the scale, for it to be a candidate
STRICT_GUESSES = 4  # at the limits that bind; after these, one may be passed by rounding
TETHERS = (1e-3, 1e-5, 1e-7)  # their stiffness, as a share of the cost's
_SADDLE = (
    "it stopped at a saddle or a maximum, or on a ridge.",
    "start it elsewhere, or add a penalty that singles out one minimum.",
)

# The user's function, `cost(fun, extra, x)`, and `extra`.
Cost = tuple[Any, Any, Any]

# A problem is `(fun, cost, extra, constraints, active, held)`. Each constraint is a function with
# its further arguments. `active` and `held` are None, or which constraints and which unknowns are
# at a limit, with those limits.


def _lagrangian(x: Array, multipliers: Array, problem: Any) -> Any:
    fun, cost, extra, constraints, active, _ = problem
    if active is None:
        return cost(fun, extra, x)
    return cost(fun, extra, x) - np.sum(multipliers * constrained(constraints, x)[active[0]])


_slope = adcompiler.gradient(_lagrangian, backend="numpy")


def _stationary(problem: Any, z: Array) -> Array:
    _, _, _, constraints, active, held = problem
    n = len(z) if active is None else len(z) - len(active[0])
    slope = _slope(z[:n], z[n:], problem).copy()
    if held is not None:
        slope[held[0]] = z[held[0]] - held[1]
    if active is None:
        return slope
    return np.concatenate((slope, constrained(constraints, z[:n])[active[0]] - active[1]))


def _value(given: Any, x: Array) -> Array:
    return _lagrangian(x, given[1], given[0]) * np.ones(1)


def _tethered(fun: Any, extra: Any, x: Array) -> Any:
    cost, inner, centre, stiffness = extra
    return cost(fun, inner, x) + 0.5 * np.sum(stiffness * (x - centre) ** 2)


def _first(z: Array, n: int) -> Array:
    return z[:n]


@dataclass(frozen=True)
class Minimum:
    """`x` has derivatives, or is withheld. `cost` at `point` has those of the least value."""

    x: Array
    cost: Cost
    point: Array

    def place(self, theirs: Any) -> Any:
        return like(theirs, self.x)

    def least(self, theirs: Any) -> Any:
        fun, cost, extra = self.cost
        return like(theirs, afresh(cost, fun, extra, self.point))


def minimum(
    call: Call,
    cost: Cost,
    theirs: Any,
    start: Any,
    bounds: Any = None,
    constraints: Any = None,
    failure: str | None = None,
    tolerance: float = 0.0,
) -> Minimum:
    """The exact minimum that `theirs` is near."""
    require_finite(x := plain(theirs).ravel())
    size = max(np.max(np.abs(x)), 0.1 * np.max(np.abs(plain(start))))
    scale = np.maximum(np.abs(x), max(0.1 * size, 100 * tolerance, 1e-12 if failure else 1e-2))
    limits = gathered(bounds, constraints, x)
    try:
        point = _Search(call, x, scale, limits, failure, tolerance).minimiser(cost)
        return Minimum(point, cost, point)
    except Refusal as refusal:
        if orders() > 1:
            raise
        # Where minimisers form a valley, its depth still has a slope. Ever weaker pulls, each
        # towards the last point, single one out.
        point, stiffness = x, _stiffness(cost, x) / scale**2
        try:
            for share in TETHERS:
                centre = plain(point)
                tethered = cost[0], _tethered, (*cost[1:], centre, share * stiffness)
                point = _Search(call, centre, scale, limits, failure, tolerance).minimiser(tethered)
        except Refusal:
            raise refusal from None
        call.withhold([withheld := x.copy()], *refusal.args)
        return Minimum(withheld, tethered, point)


class _Search:
    """Finds the limits that bind near the solver's answer `x`, and the minimiser on them."""

    def __init__(
        self, call: Call, x: Array, scale: Array, limits: Any, failure: str | None, tolerance: float
    ) -> None:
        self.call, self.x, self.scale, self.failure = call, x, scale, failure
        self.functions, self.lower, self.upper = limits
        self.normals, self.values = np.zeros((0, len(x))), x
        if self.functions:
            point = Recorded(constrained, self.functions, (x,), by_parameters=False).at(x)
            units = np.eye(len(self.lower) - len(x))
            with suspended():
                self.normals = np.array([point.pull(unit)[0] for unit in units]).reshape(-1, len(x))
            self.values = np.append(x, point.value())
        self.reach = CLOSE * self._spread(scale) + 2 * tolerance

    def _spread(self, sizes: Array) -> Array:
        """Those of the unknowns, and then what they make of the constraints."""
        return np.append(sizes, np.abs(self.normals) @ sizes)

    def minimiser(self, cost: Cost) -> Array:
        n, limits = len(self.x), Limits.near(self.lower, self.upper, self.values, self.reach)
        slack, tried = 1e-10 * self._spread(np.abs(self.x)), set[bytes]()
        for count in range(20 + 2 * len(slack)):
            slack = slack if count < STRICT_GUESSES else EXACT * self._spread(self.scale)
            first = self._on(cost, limits)
            is_repeat = (guess := limits.sides.tobytes()) in tried
            tried.add(guess)
            # One step shows most wrong guesses, with no call of the cost far from `x`.
            with contextlib.suppress(Refusal):
                if not is_repeat and limits.revise(*self._ahead(first, limits), slack, False):
                    continue
            sizes = np.append(self.scale, np.full(len(first.x) - n, np.inf))
            found = settled(first, sizes, self.failure)
            is_checked = found is first and not is_repeat
            if is_checked or not limits.revise(*self._ahead(found, limits), slack, is_repeat):
                _require_a_minimum(
                    found, limits.sides[:n] == 0, self.normals[limits.sides[n:] != 0]
                )
                return calls.call(_first, found.solution(), n)
        cause = "it is not clear which bounds and constraints hold its answer back."
        raise Refusal(cause, "tighten its tolerance, and remove the limits that others imply.")

    def _on(self, cost: Cost, limits: Limits) -> Linearised:
        """The conditions for a minimum on the limits that are taken to bind."""
        n, multipliers = len(self.x), np.zeros(0)
        if np.any(limits.sides[n:]):
            free = ((*cost, (), None, None), multipliers)
            point = Recorded(_value, free, (self.x,), by_parameters=False).at(self.x)
            with suspended():
                slope = np.nan_to_num(point.pull(np.ones(1))[0])
            limits.drop_dependent(np.nan_to_num(self.normals) * self.scale, slope * self.scale)
            is_free, normals = limits.sides[:n] == 0, self.normals[limits.sides[n:] != 0]
            multipliers = np.linalg.lstsq(np.nan_to_num(normals[:, is_free].T), slope[is_free])[0]
        problem = (*cost, self.functions, limits.binding(n, None), limits.binding(0, n))
        system = System(self.call, _stationary, problem, is_matrix_free=True)
        return Linearised(system, np.append(self.x, multipliers))

    def _ahead(self, found: Linearised, limits: Limits) -> tuple[Array, Array]:
        """What is limited, and how hard each limit pushes, after one more step of Newton's."""
        n, z, step = len(self.x), found.x, found.step
        values, pushes = z[:n] - step[:n], np.zeros(len(limits.sides))
        pushes[n + np.flatnonzero(limits.sides[n:])] = z[n:] - step[n:]
        if np.any(limits.sides[:n]):
            unbounded = (*found.system.problem[:-1], None)
            pushes[:n] = np.sum(_along(_stationary, unbounded, z, -step), axis=0)[:n]
        if self.functions:
            rows = _along(constrained, self.functions, z[:n].copy(), -step[:n])
            values = np.append(values, np.sum(rows, axis=0))
        return values, pushes


def _stiffness(cost: Cost, x: Array) -> float:
    """How much the cost bends, over distances like the unknowns' own sizes."""
    bends = _along(_stationary, (*cost, (), None, None), x, x * generic(len(x)))[1]
    return np.max(np.abs(x * bends))


def _along(body: Any, problem: Any, x: Array, direction: Array) -> Array:
    """The value of `body`, and its tangent."""
    callback = Recorded(body, problem, (x,), by_parameters=False)
    point = callback.at(x)
    with suspended():
        return point.along([direction], [callback.still])


def _require_a_minimum(found: Linearised, is_free: Array, normals: Array) -> None:
    """The cost must curve upwards in each direction that the limits leave open."""
    free = np.flatnonzero(is_free)
    if len(found.x) <= DENSE and len(free) > len(normals):
        open_ways = np.linalg.svd(normals[:, free])[2][len(normals) :] if len(normals) else None
        bends = found.matrix[np.ix_(free, free)]
        try:
            np.linalg.cholesky(bends if open_ways is None else open_ways @ bends @ open_ways.T)
        except np.linalg.LinAlgError:
            raise Refusal(*_SADDLE) from None
