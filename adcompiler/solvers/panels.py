"""Chooses the points and weights of an integral, for the integrand and for its tangents.

The range is mapped to (0, 1) and cut into panels. A panel is halved while Gauss's rule on it and
on its halves differ, or its polynomials miss the integrand at their edges, where a jump can hide.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Callback, Point, probes
from adcompiler.solvers.calling import Refusal, innermost
from adcompiler.solvers.captured import nudged
from adcompiler.solvers.jumps import jump_in

ORDER, MOST_PANELS, MOST_ROUNDS = 12, 2000, 60
SHORT = 1e-3  # a panel that may hold a jump; at an end, one that shows a singularity
EVERY = 42  # of the points at which SciPy evaluates the integrand, one is a first cut
NUDGE = 1e-6

_X, _W = legendre.leggauss(ORDER)
_HALVES = np.concatenate(((_X + 1) / 4, (_X + 3) / 4))
_POINTS = np.concatenate((_HALVES, (_X + 1) / 2, [0.0, 1.0]))  # of one panel
_HALF_WEIGHTS = np.tile(_W / 4, 2)
_EVERY_WEIGHT = np.pad(_HALF_WEIGHTS, (0, ORDER + 2))
_TO_EDGES = legendre.legvander([-1.0, 1.0], ORDER - 1) @ np.linalg.inv(
    legendre.legvander(_X, ORDER - 1)
)
# What each test of a panel does with its heights. A miss at an edge counts for the gap there.
_TESTS = np.zeros((4, len(_POINTS)))
_TESTS[0, : 3 * ORDER] = np.concatenate((_HALF_WEIGHTS, -_W / 2))
_TESTS[1, : 2 * ORDER] = _HALVES[0] * np.concatenate((_TO_EDGES[1], -_TO_EDGES[0]))
_TESTS[2, :ORDER], _TESTS[2, -2] = _HALVES[0] * _TO_EDGES[0], -_HALVES[0]
_TESTS[3, ORDER : 2 * ORDER], _TESTS[3, -1] = _HALVES[0] * _TO_EDGES[1], -_HALVES[0]

# The user's function, its further arguments, and the size of its value, or 0 for a scalar.
Integrand = tuple[Any, tuple[Any, ...], int]


def integrand_at(integrand: Integrand, points: Array) -> Array:
    fun, args, size = integrand
    heights = np.empty((len(points), max(size, 1)))
    for k in range(len(points)):
        height = fun(float(points[k]), *args)
        heights[k] = np.ravel(height) if isinstance(height, np.ndarray) else height
    return heights


def placed(u: Array, is_crowded: bool, a: Any, b: Any) -> tuple[Array, Array]:
    """The points for `u` in (0, 1), and their slopes by it. They may crowd towards the ends."""
    t, s, stretch = u, 1.0 - u, 1.0 + 0.0 * u
    if is_crowded:
        total = t**4 + s**4
        t, s, stretch = t**4 / total, s**4 / total, 4.0 * (t * s) ** 3 / total**2
    if abs(b) == np.inf:
        return a + np.sign(b) * t / s, np.sign(b) * stretch / s**2
    if abs(a) == np.inf:
        return b + np.sign(a) * s / t, -np.sign(a) * stretch / t**2
    return np.where(t < 0.5, a + t * (b - a), b - s * (b - a)), (b - a) * stretch


def _first_cuts(seen: Array, is_crowded: bool, a: float, b: float) -> Array:
    seen = seen[(min(a, b) < seen) & (seen < max(a, b))]
    if len(seen) <= EVERY // 2:
        return np.array([0.0, 1.0])
    odds = np.abs((1.0 if np.isinf(a) else seen - a) / (1.0 if np.isinf(b) else b - seen))
    u = np.sort(1.0 - 1.0 / (1.0 + odds ** (0.25 if is_crowded else 1.0)))[EVERY // 2 :: EVERY]
    # Crowded points must keep their distance from an end, unless it is zero, or be rounded to it.
    low, high = (is_crowded * (0.2 if 0 < abs(end) < np.inf else 0.05) for end in (a, b))
    return np.unique([0.0, *u[(low < u) & (u < 1.0 - high)], 1.0])


@dataclass(frozen=True)
class Rule:
    fractions: Array
    weights: Array
    is_crowded: bool
    heights: Array  # of the integrand, there
    point: Point | None = None  # the callback there, if it has been evaluated at just those


class _Singular(Exception):
    """The integrand needs its points crowded towards an end."""


class _Sampler:
    """The integrand in terms of `u`, and its tangents along some probes."""

    def __init__(self, callback: Callback, ends: Array, moves: list[bool], seen: Array) -> None:
        self.callback, self.ends, self.is_crowded = callback, ends, False
        moving = np.array(moves) & np.isfinite(ends)
        seeds, count = probes(np.append(ends[moving], callback.vector)), np.count_nonzero(moving)
        self.directions = [callback.split(seed[count:]) for seed in seeds]
        self.shifts = np.zeros((len(seeds), 2))
        self.shifts[:, moving] = seeds[:, :count]
        self.furthest = np.max(np.abs(seen), initial=0.0) if np.any(np.isinf(ends)) else np.inf
        self.reach = np.inf  # beyond which the integrand cannot be evaluated, and counts as zero

    def crowd(self) -> None:
        """From now on, also keep each moving end on the singularity that may be there.

        The slopes by that end and by the parameters can both be infinite, and yet cancel.
        """
        self.is_crowded, count = True, len(self.directions)
        for k in np.flatnonzero(np.any(self.shifts, axis=0)):
            end, inwards = self.ends[k], np.sign(self.ends[1 - k] - self.ends[k])
            gap = 2 * np.spacing(np.max(np.abs(self.ends[np.isfinite(self.ends)])) or 1.0)
            point, ones = self.callback.at(np.full(8, end + inwards * gap)), np.ones(8)
            by_place = point.along([ones] * count, [self.callback.still] * count)[1, 0, 0]
            shifts = -point.along([0.0 * ones] * count, self.directions)[1:, 0, 0] / by_place
            if np.all(np.abs(shifts) <= 1e6 * np.abs(self.shifts[:, k])):
                self.shifts[:, k] = shifts

    def __call__(self, u: Array) -> tuple[Array, Array, Array]:
        """Its heights, the rows of the integrand and its tangents, and which points count."""
        points, stretch = placed(u, self.is_crowded, *self.ends)
        moved = [placed(u, self.is_crowded, *(self.ends + shift)) for shift in self.shifts]
        d_points = [other - points for other, _ in moved]
        is_inside = (points != self.ends[0]) & (points != self.ends[1]) | (stretch == 0)
        while True:
            counts = is_inside & (np.abs(points) <= self.reach)
            safe = np.where(counts, points, points[np.argmax(counts)])
            try:
                self.point = self.callback.at(safe)
                rows = self.point.along(d_points, self.directions)
                break
            except Exception:  # an overflow, far out in a tail that SciPy did not need
                if np.max(np.abs(safe)) <= self.furthest:
                    raise
                self.reach = self.furthest
        heights, is_finite = rows[0].copy(), np.all(np.isfinite(rows), axis=(0, 2))
        counts &= is_finite | (np.abs(points) <= self.furthest) & np.any(heights != 0, axis=1)
        rows *= stretch[:, None]
        for row, (_, other) in zip(rows[1:], moved, strict=True):
            row += (other - stretch)[:, None] * heights
        return heights, np.where(counts[:, None], rows, 0.0), counts


def _blur(sample: _Sampler, u: Array) -> Array:
    """By what share rounding changes the distance of each point from the nearer end."""
    points = placed(u, sample.is_crowded, *sample.ends)[0]
    gaps = np.min(np.abs(points[..., None] - sample.ends), axis=-1)
    return np.minimum(np.spacing(np.abs(points)) / gaps, 1.0)


def _refined(sample: _Sampler, cuts: Array, accuracy: float) -> tuple[Rule, Array, Array]:
    """The rule, its panels, and the error that is allowed in each row."""
    fresh, kept = np.stack((cuts[:-1], cuts[1:]), axis=1), None
    for _ in range(MOST_ROUNDS):
        lengths = np.diff(fresh)
        if not sample.is_crowded and np.any((lengths[:, 0] < SHORT) & np.any(fresh % 1 == 0, 1)):
            raise _Singular
        u = fresh[:, :1] + lengths * _POINTS
        # The range's own ends are approached, where that is safe, and else left untested.
        is_open = (u[:, -2:] % 1 == 0) & (sample.is_crowded | np.isinf(sample.ends))
        u[:, -2:] = np.where(is_open, u[:, :1], np.clip(u[:, -2:], 1e-13, 1 - 1e-13))
        heights, rows, counts = sample(u.ravel())
        latest = heights if np.all(counts) and np.all(np.isfinite(rows)) else None
        rows = rows.reshape(len(rows), *u.shape, -1).swapaxes(0, 1) * lengths[:, :, None, None]
        tests, blurs = np.abs(_TESTS @ rows), np.zeros(rows.shape[:2])
        if sample.is_crowded:
            noise = _blur(sample, u)[:, None, :, None] * (np.abs(rows) + np.abs(rows[:, :1]))
            tests = np.maximum(tests - 4 * np.abs(_TESTS) @ noise, 0.0)
            blurs = (_HALF_WEIGHTS @ noise[:, :, : 2 * ORDER]).max(axis=2)
        tests = tests.max(axis=3)
        tests[..., 2:] = np.where(is_open[:, None], 0.0, tests[..., 2:])
        sizes = (_HALF_WEIGHTS @ np.abs(rows[:, :, : 2 * ORDER])).max(axis=2)
        new = (
            *(fresh, np.fmin(tests.max(axis=2), np.inf), sizes, blurs),
            heights.reshape(*u.shape, -1)[:, : 2 * ORDER],
            counts.reshape(u.shape)[:, : 2 * ORDER],
        )
        every = new if kept is None else tuple(map(np.concatenate, zip(kept, new, strict=True)))
        panels, errors, sizes, blurs, heights, counts = every
        totals = np.where(sizes < np.inf, sizes, 0.0).sum(axis=0)
        allowed = accuracy * totals + 1e-14 * totals[0] + 1e-300
        shares = (errors / allowed).max(axis=1)
        if len(panels) >= 8 and np.all(shares == np.inf):  # it is nowhere defined
            break
        splits = (shares > 0.5 / len(panels)) & (np.diff(panels)[:, 0] > 1e-13 * panels[:, 1])
        if shares.sum() <= 1.0 or not np.any(splits) or len(panels) > MOST_PANELS:
            break
        kept, (left, right) = tuple(part[~splits] for part in every), panels[splits].T
        middle = 0.5 * (left + right)
        fresh = np.stack((np.append(left, middle), np.append(middle, right)), axis=1)
    shares = shares + 1e-3 * (blurs / allowed).max(axis=1)
    if not shares.sum() <= max(10.0, 1e-9 / accuracy):
        worst = placed(
            panels[np.argmax(shares)].mean(keepdims=True), sample.is_crowded, *sample.ends
        )
        cause = f"the integral of its derivative does not converge near {worst[0][0]:.6g}."
        raise Refusal(cause, "remove the singularity there by a change of variable.")
    lengths = np.diff(panels)
    if kept is None and latest is not None:  # the points that only tested it get no weight
        weights = np.ravel(lengths * _EVERY_WEIGHT)
        return Rule(u.ravel(), weights, sample.is_crowded, latest, sample.point), panels, allowed
    fractions, weights = panels[:, :1] + lengths * _HALVES, lengths * _HALF_WEIGHTS
    return (
        Rule(fractions[counts], weights[counts], sample.is_crowded, heights[counts]),
        panels,
        allowed,
    )


def rule_for(
    integrand: Integrand,
    varied: list[Any],
    callback: Callback,
    ends: Array,
    moves: list[bool],
    seen: Array,
    accuracy: float,
    minds_kinks: bool,
) -> Rule:
    """`moves` says which of the `ends` are varied. SciPy has evaluated it at the points `seen`."""
    sample = _Sampler(callback, ends, moves, seen)
    try:
        rule, panels, allowed = _refined(sample, _first_cuts(seen, False, *ends), accuracy)
    except _Singular:
        sample.crowd()
        rule, panels, allowed = _refined(sample, _first_cuts(seen, True, *ends), accuracy)

    def along(other: Integrand, shift: Array | float = 0.0) -> Any:
        def sampled(u: Array) -> Array:
            points, stretch = placed(u, sample.is_crowded, *(ends + shift))
            return integrand_at(other, points) * stretch[:, None]

        return sampled

    lengths = np.diff(panels)[:, 0]
    is_inner = np.minimum(panels[:, 0], 1.0 - panels[:, 1]) > 1.5 * lengths
    for start, end in panels[is_inner & (lengths < SHORT)]:
        where = placed(np.array([start]), sample.is_crowded, *ends)[0][0]
        if abs(where) > sample.furthest:
            continue
        if (jump := jump_in(along(integrand), start, end, allowed[0])) is not None:
            innermost().rewind()
            others = [nudged(integrand, varied, sign * NUDGE) for sign in (1, -1)]
            is_fixed = all(other and jump.is_in(along(other)) for other in others)
            if not is_fixed or not jump.is_in(along(integrand, NUDGE * sample.shifts[0])):
                cause = f"the integrand jumps at {where:.6g}, and that place or a limit is varied."
                raise Refusal(cause, "name that place in `points`.")
        elif minds_kinks and jump_in(lambda u: sample(u)[1][1], start, end, allowed[1]):
            cause = f"the integrand has a kink at {where:.6g}, and this is a second derivative."
            raise Refusal(cause, "name that place in `points`.")
    return rule
