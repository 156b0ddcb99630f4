"""Judges a derivative from the values and derivatives at points on lines through its own.

Where the neighbours on both sides lead to one derivative, along more than one line, the function
is smooth and that limit is the answer. At a kink or a jump they do not, and the convention stands.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Vector = np.ndarray[Any, Any]

# Radii, relative to the size of each argument. The wide one clears any tiny threshold.
WIDE, NARROW = 2.0**-9, 2.0**-15
RADII = (WIDE, 2.0**-7, 2.0**-12, NARROW, 2.0**-18, 2.0**-21)
# Weights that extrapolate to the centre from 1, 2 and 4 radii.
EVEN = np.array([64.0, -20.0, 1.0]) / 45
EVEN_ERROR = np.array([4.0, -5.0, 1.0]) / 4.5  # ten times the difference from a lower order
ODD = np.array([16.0, -10.0, 1.0]) / 7  # gives the step that a kink leaves in the odd part
_POWERS = np.vander([1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.0], 4)
OFF_A_CUBIC = np.eye(7) - _POWERS @ np.linalg.pinv(_POWERS)  # what the nearest one leaves
# And from 1 to 6 radii on one side.
ONE_SIDED = np.array([6.0, -15.0, 20.0, -15.0, 6.0, -1.0])
ONE_SIDED_ERROR = 2 * np.array([1.0, -5.0, 10.0, -10.0, 5.0, -1.0])


@dataclass
class Sample:
    """One run, as vectors."""

    values: Vector
    derivative: Vector
    heights: Vector  # the values, or some mixture of them
    slopes: Vector  # of the heights along the line, by the run's own steps
    found: Any


class Outcome(enum.Enum):
    STANDS = "the steps are right, or the function is not smooth here"
    LIMIT = "the neighbours give the derivative"
    INEXACT = "the steps are wrong, and the neighbours are too rough to replace them"
    FLAT = "the value moves, and the steps say otherwise all around"
    UNKNOWN = "the function cannot be run nearby"


@dataclass
class Verdict:
    outcome: Outcome
    derivative: Vector | None = None
    terms: Sequence[tuple[float, Sample]] = ()  # whose weighted sum that is
    is_continuous: bool = True  # whether the value at the centre lies among its neighbours'
    is_too_coarse: bool = False  # the slope still changes much between the nearest neighbours
    apart: Vector | None = None  # at a kink, the entries on which only the centre differs


@dataclass
class Line:
    run: Callable[[float], Sample | None]  # None where the function fails, or is not finite
    samples: dict[float, Sample | None] = field(default_factory=dict)

    def at(self, offsets: Iterable[float]) -> list[Sample] | None:
        found = []
        for offset in offsets:
            if offset not in self.samples:
                self.samples[offset] = self.run(offset)
            if (sample := self.samples[offset]) is None:
                return None
            found.append(sample)
        return found if len({(s.values.size, s.derivative.size) for s in found}) == 1 else None


def _norm(vector: Vector) -> float:
    return float(np.max(np.abs(vector), initial=0.0))


@dataclass
class Estimate:
    """The limit of the derivative, from one set of neighbours."""

    radius: float
    terms: list[tuple[float, Sample]]
    errors: Vector
    value_step: float  # how far the values on the two sides fail to meet

    @functools.cached_property
    def limit(self) -> Vector:
        return np.sum([weight * sample.derivative for weight, sample in self.terms], axis=0)

    @functools.cached_property
    def size(self) -> float:
        return max(_norm(sample.derivative) for _, sample in self.terms)

    @property
    def error(self) -> float:
        return _norm(self.errors)

    @functools.cached_property
    def change(self) -> float:
        values = np.array([sample.values for _, sample in self.terms])
        return _norm(values.max(axis=0) - values.min(axis=0))

    def reaches(self, values: Vector, eps: float) -> bool:
        limit = sum(weight * sample.values for weight, sample in self.terms)
        return _norm(values - limit) <= 0.03 * self.change + 1e3 * eps * _norm(values)

    def has_no_jump(self, eps: float) -> bool:
        share = min(30 * self.error / (self.size or 1.0) + 1e-7, 1e-2)
        return self.value_step <= share * self.change + 1e3 * eps * _norm(self.terms[0][1].values)


def _two_sided(line: Line, radius: float) -> Estimate | None:
    if (samples := line.at(side * k * radius for k in (1, 2, 4) for side in (1, -1))) is None:
        return None
    derivatives = np.array([sample.derivative for sample in samples])
    values = np.array([sample.values for sample in samples])
    even, odd = (
        (derivatives[::2] + derivatives[1::2]) / 2,
        (derivatives[::2] - derivatives[1::2]) / 2,
    )
    errors = np.abs(EVEN_ERROR @ even) + np.abs(ODD @ odd)
    terms = list(zip(np.repeat(EVEN / 2, 2).tolist(), samples, strict=True))
    return Estimate(radius, terms, errors, _norm(ODD @ (values[::2] - values[1::2])))


def _one_sided(line: Line, radius: float) -> Estimate | None:
    if (samples := line.at(k * radius for k in range(1, 7))) is None:
        return None
    errors = np.abs(ONE_SIDED_ERROR @ np.array([sample.derivative for sample in samples]))
    return Estimate(radius, list(zip(ONE_SIDED.tolist(), samples, strict=True)), errors, 0.0)


@dataclass
class Judge:
    centre: Sample
    lines: Sequence[Line]  # the first gives the limit, and the others only have to agree
    eps: float
    has_search: bool = False  # so the steps may be wrong at the neighbours too
    has_guard: bool = False  # which may stand at the edge of the function's domain
    has_zone: bool = False  # a tolerance or a key, which near neighbours may be within

    @property
    def tolerance(self) -> float:
        return max(3e-7, 1e4 * self.eps)

    @property
    def radii(self) -> tuple[float, float]:
        """A loss at one exact point shows however near the neighbours are."""
        return (WIDE, NARROW) if self.has_zone or self.has_search else (NARROW, WIDE)

    def is_plainly_right(self, radius: float) -> bool:
        """Whether Simpson's rule over the slopes gives the change in the value."""
        if (pair := self.lines[0].at([radius, -radius])) is None:
            return False
        (ahead, behind), centre = pair, self.centre
        if ahead.heights.shape != centre.heights.shape or not np.isfinite(centre.derivative).all():
            return False
        quotient = (ahead.heights - behind.heights) / (2 * radius)
        gaps = np.abs(quotient - (ahead.slopes + 4 * centre.slopes + behind.slopes) / 6)
        sizes = np.abs(ahead.slopes) + np.abs(behind.slopes)
        noise = 16 * self.eps * np.abs(centre.heights) / radius
        is_seen = bool((gaps <= 0.1 * self.tolerance * sizes + noise).all())
        # A large value can drown a small slope in its rounding error.
        return is_seen and not self._is_apart(radius)

    def _is_apart(self, radius: float) -> bool:
        """Whether two neighbours are nearer to each other than to the centre."""
        if (pair := self.lines[0].at([radius, -radius])) is None:
            return False
        ahead, behind = (sample.derivative for sample in pair)
        if ahead.shape != self.centre.derivative.shape:
            return False
        gaps, spreads = (
            np.abs(self.centre.derivative - (ahead + behind) / 2),
            np.abs(ahead - behind),
        )
        floor = 100 * radius**2 * max(_norm(ahead), _norm(behind))
        if not _norm(gaps) <= _norm(spreads) + floor:
            return True
        return bool((gaps > 30 * spreads + 0.1 * np.abs(ahead) + floor).any())

    def _entries_apart(self, pair: list[Sample], radius: float) -> Vector | None:
        ahead, behind = (sample.derivative for sample in pair)
        if ahead.shape != self.centre.derivative.shape:
            return None
        gaps = np.abs(self.centre.derivative - (ahead + behind) / 2)
        floor = 100 * radius**2 * max(_norm(ahead), _norm(behind))
        return ~(gaps <= 10 * np.abs(ahead - behind) + floor)

    def verdict(self) -> Verdict:
        line, has_tried = self.lines[0], False
        for radius in self.radii:
            if self.is_plainly_right(radius):
                break
            if self.has_search and self._is_flat(radius):
                return Verdict(Outcome.FLAT)
            if not has_tried and self._is_apart(radius) and self._is_explained():
                if found := self._by_limit(_two_sided):
                    return found
                has_tried = True
        else:
            if not has_tried and self._is_offset() and (found := self._by_limit(_two_sided)):
                return found
        is_too_coarse = not any(map(self.is_plainly_right, self.radii)) and self._has_detail()
        for radius in self.radii:
            if pair := line.at([radius, -radius]):
                apart = self._entries_apart(pair, radius)
                return Verdict(Outcome.STANDS, is_too_coarse=is_too_coarse, apart=apart)
        if self.has_guard and line.at([NARROW]) and (found := self._by_limit(_one_sided)):
            return found
        outcome = Outcome.STANDS if any(line.samples.values()) else Outcome.UNKNOWN
        return Verdict(outcome, is_too_coarse=is_too_coarse)

    def _has_detail(self) -> bool:
        """Beside a kink, the slope is much the same at any small distance."""
        pair = self.lines[0].at([NARROW, WIDE])
        if pair is None:
            return True
        near, far = (sample.derivative for sample in pair)
        return _norm(near - far) > 0.1 * _norm(near)

    def _is_offset(self) -> bool:
        """Whether the centre is off the curve through its neighbours, however steep that is."""
        samples = self.lines[0].at([NARROW, -NARROW, WIDE, -WIDE])
        if samples is None or samples[0].derivative.shape != self.centre.derivative.shape:
            return False
        rises = np.array([sample.derivative for sample in samples]) - self.centre.derivative
        even, odd, ratio = rises[::2] + rises[1::2], rises[::2] - rises[1::2], NARROW / WIDE
        gap, kink = _norm(even[0] - ratio**2 * even[1]), _norm(odd[0] - ratio * odd[1])
        is_steady = _norm(even[0]) > 10 * ratio**2 * _norm(even[1])
        return is_steady and gap > 10 * kink + self.tolerance * _norm(samples[0].derivative)

    def _is_explained(self) -> bool:
        """Whether the signs account for a loss that wide neighbours show. A dead zone is none."""
        if self.has_zone or not (pair := self.lines[0].at([NARROW, -NARROW])):
            return True
        gap = _norm(self.centre.derivative - (pair[0].derivative + pair[1].derivative) / 2)
        return not gap <= self.tolerance * _norm(pair[0].derivative) or self._is_apart(NARROW)

    def _is_flat(self, radius: float) -> bool:
        """Whether the value moves smoothly at another rate than the steps give.

        Other points must bear it out, as the slopes of a fine ripple may line up by chance.
        """
        moves = self._moves_otherwise
        return any(moves(r) and moves(1.4 * r) for r in (radius, 4 * radius))

    def _moves_otherwise(self, radius: float) -> bool:
        offsets = radius * np.array([1.0, 2.0, 4.0])
        samples = self.lines[0].at(side * offset for offset in offsets for side in (1, -1))
        if samples is None or samples[0].heights.shape != self.centre.heights.shape:
            return False
        rises = np.array([sample.heights for sample in samples]) - self.centre.heights
        quotients = (rises[::2] - rises[1::2]) / (2 * offsets[:, None])
        bends = (rises[::2] + rises[1::2]) / (2 * offsets[:, None])
        near, far = (4 * quotients[:-1] - quotients[1:]) / 3 - self.centre.slopes
        kink = np.abs(2 * bends[1] - bends[2])
        # Where the slopes are themselves wild, as in chaos, so few points say nothing.
        slopes = np.array([sample.slopes for sample in (*samples, self.centre)])
        wildness = 3 * np.abs(OFF_A_CUBIC @ slopes).max(axis=0)
        floor = max(1e-4, self.tolerance) * np.abs(quotients).max()
        floor += 64 * self.eps * np.abs(self.centre.heights) / radius
        return bool((np.abs(far) > 5 * np.abs(near - far) + 2 * kink + wildness + floor).any())

    def _by_limit(self, estimate: Callable[[Line, float], Estimate | None]) -> Verdict | None:
        best: Estimate | None = None
        for radius in RADII:
            found = estimate(self.lines[0], radius)
            if found is None or found.limit.shape != self.centre.derivative.shape:
                continue
            if self._lost(found).any() and found.has_no_jump(self.eps):
                if best is None or found.error / (found.size or 1) < best.error / (best.size or 1):
                    best = found
            elif best is None and radius < WIDE and found.error <= self.tolerance * found.size:
                return None  # a smooth neighbourhood that agrees
            elif radius <= NARROW and found.error > 0.01 * found.size:
                break  # a kink, a pole, or rounding error
            if best is not None and best.error <= 0.01 * self.tolerance * best.size:
                break
        if best is None or not all(self._agrees(best, estimate, line) for line in self.lines[1:]):
            return None
        is_continuous = best.reaches(self.centre.values, self.eps)
        if best.error <= self.tolerance * best.size:
            is_right = self._gaps(best) <= best.errors + 16 * self.eps * np.abs(best.limit)
            derivative = np.where(is_right, self.centre.derivative, best.limit)
            return Verdict(Outcome.LIMIT, derivative, best.terms, is_continuous)
        if _norm(self._gaps(best)) > 1e-3 * best.size:
            return Verdict(Outcome.INEXACT, is_continuous=is_continuous)
        return None

    def _gaps(self, found: Estimate) -> Vector:
        return np.nan_to_num(
            np.abs(self.centre.derivative - found.limit), nan=np.inf, posinf=np.inf
        )

    def _lost(self, found: Estimate) -> Vector:
        """The entries on which the centre and its neighbours differ beyond doubt."""
        gaps, is_exact = self._gaps(found), found.error <= self.tolerance * found.size
        if not is_exact:
            return (gaps > 30 * found.error) & (found.error < 0.01 * found.size)
        is_large = gaps > 10 * found.error + self.tolerance * found.size / 3
        small = 1e3 * found.errors + 1e-3 * np.abs(found.limit) + 1e4 * self.eps * found.size
        return is_large | (gaps > small)

    def _agrees(self, best: Estimate, estimate: Any, line: Line) -> bool:
        """A function may be smooth along each line, as a median is, and yet have a kink."""
        if estimate is _one_sided:
            other = _one_sided(line, best.radius)
            limit = None if other is None else other.limit
        else:
            pair = line.at([best.radius, -best.radius])
            limit = None if pair is None else (pair[0].derivative + pair[1].derivative) / 2
        if limit is None or limit.shape != best.limit.shape:
            return True  # it has left the domain, which says nothing against the others
        rough = _norm(np.ptp([sample.derivative for _, sample in best.terms], axis=0))
        room = rough + 10 * best.error + 100 * best.radius**2 * best.size
        return _norm(limit - best.limit) <= room
