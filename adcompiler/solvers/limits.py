"""The bounds and constraints of a minimum, and the search for those that hold it back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from adcompiler.dynamic.record.tape import suspended
from adcompiler.dynamic.semantics import calls
from adcompiler.rules.axes import Array

DEPENDENT = 1e-11  # the sine of the angle between a limit's normal and the span of the others


@dataclass
class Limits:
    """Of the unknowns, and then of the constraints. `sides` is 1 or -1 where one is taken to bind.

    A solver stops near a limit and not on it, so the first guess is put right by `revise`.
    """

    lower: Array  # these two may be varied
    upper: Array
    sides: Array
    is_new: Array  # among those that bind, since the last guess

    @classmethod
    def near(cls, lower: Array, upper: Array, value: Array, reach: Array) -> Limits:
        below, above = value - lower, upper - value
        sides = np.where(np.minimum(below, above) <= reach, np.where(below <= above, 1, -1), 0)
        return cls(lower, upper, sides, np.zeros(len(sides), bool))

    def binding(self, start: int, stop: int | None) -> Any:
        """Which of these bind, counted from `start`, and at what value; or None."""
        where = np.flatnonzero(self.sides[start:stop])
        return (where, calls.call(_limits_at, self, where + start)) if len(where) else None

    def revise(self, value: Array, pushes: Array, slack: Array, only_one: bool) -> bool:
        """Take up the limits that are passed, and let go of those that pull. Says if any were."""
        passed = (value < self.lower - slack).astype(int) - (value > self.upper + slack)
        pulls = (self.sides * pushes < 0) & (self.lower < self.upper)
        sides = np.where(self.sides == 0, passed, np.where(pulls, 0, self.sides))
        if len(changed := np.flatnonzero(sides != self.sides)):
            changed = changed[:1] if only_one else changed
            self.is_new = np.isin(np.arange(len(sides)), changed)
            self.sides[changed] = sides[changed]
        return bool(len(changed))

    def drop_dependent(self, normals: Array, slope: Array) -> None:
        """Let go of those that the others imply. `normals` are those of the constraints."""
        n, where = len(slope), np.flatnonzero(self.sides)
        open_part = _unit_rows(normals[self.sides[n:] != 0])[:, self.sides[:n] == 0]
        if open_part.size and np.linalg.matrix_rank(open_part, DEPENDENT) == len(open_part):
            return
        rows = np.vstack((where[where < n, None] == np.arange(n), normals[where[where >= n] - n]))
        rows = _unit_rows(rows) * self.sides[where, None]
        is_equality = (self.lower == self.upper)[where]
        # Best kept are those that can balance the slope by pushing.
        forces = optimize.nnls(np.vstack((rows, -rows[is_equality])).T, slope)[0][: len(where)]
        basis = np.zeros((0, n))
        for k in np.lexsort((-forces, ~self.is_new[where], ~is_equality)):
            rest = rows[k] - (basis @ rows[k]) @ basis
            if np.linalg.norm(rest) > DEPENDENT:
                basis = np.vstack((basis, _unit_rows(rest[None] - (basis @ rest) @ basis)))
            else:
                self.sides[where[k]] = 0


def _unit_rows(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


def _limits_at(limits: Limits, where: Array) -> Array:
    return np.where(limits.sides[where] > 0, limits.lower[where], limits.upper[where])


def _spread(limit: Any, size: int) -> Array:
    return np.broadcast_to(np.ravel(np.asarray(limit, dtype=float)), (size,)).copy()


def _both_sides(bounds: Any, n: int) -> tuple[Array, Array]:
    """From a `Bounds`, or a pair of limits that each serve all unknowns."""
    lower, upper = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    return _spread(lower, n), _spread(upper, n)


def _sides_of(pairs: Any) -> tuple[list[Any], list[Any]]:
    lower = [-np.inf if pair[0] is None else pair[0] for pair in pairs]
    return lower, [np.inf if pair[1] is None else pair[1] for pair in pairs]


def from_pairs(bounds: Any) -> Any:
    """Bounds that may be a pair for each unknown, in the form that `gathered` takes."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return bounds
    return calls.call(_sides_of, bounds) if len(bounds) else None


def _linear(x: Array, matrix: Any) -> Array:
    return matrix @ x


def constrained(functions: Any, x: Array) -> Array:
    return np.concatenate([np.ravel(np.asarray(c(x.copy(), *args))) for c, args in functions])


def gathered(bounds: Any, constraints: Any, x: Array) -> tuple[tuple[Any, ...], Array, Array]:
    """Each constraint's function with its further arguments; and all lower and upper limits."""
    functions: list[Any] = []
    limits = [calls.call(_both_sides, (-np.inf, np.inf) if bounds is None else bounds, len(x))]
    is_single = isinstance(
        constraints, dict | optimize.LinearConstraint | optimize.NonlinearConstraint
    )
    for one in [constraints] if is_single else () if constraints is None else constraints:
        if isinstance(one, dict):
            functions.append((one["fun"], calls.call(tuple, one.get("args", ()))))
            sides: Any = 0.0, 0.0 if one["type"].lower() == "eq" else np.inf
        else:
            is_linear = isinstance(one, optimize.LinearConstraint)
            functions.append((_linear, (one.A,)) if is_linear else (one.fun, ()))
            sides = one.lb, one.ub
        with suspended():
            count = len(constrained(functions[-1:], x))
        limits.append(calls.call(_both_sides, sides, count))
    lower, upper = (calls.call(np.concatenate, side) for side in zip(*limits, strict=True))
    return tuple(functions), lower, upper
