"""Judges slopes along a line by finite differences, at whichever step shows them most clearly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Vector = np.ndarray[Any, Any]

# Five points in steps from the middle or from one end, and their weights in the slope there.
_CENTRED = np.arange(-2, 3), np.array([1, -8, 0, 8, -1]) / 12
_ONE_SIDED = np.arange(5), np.array([-25, 48, -36, 16, -3]) / 12
_THIRD_AND_FOURTH = np.array([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]])  # differences
_ROUNDING = 8  # units in the last place of a value
_LONGEST = 0.1  # step, as a share of the entry, or of one if that is more


class Estimate(NamedTuple):
    slopes: Vector
    doubts: Vector  # from curvature, kinks and noise; NaN where the step shows nothing
    is_flat: Vector


@dataclass
class Line:
    """A function of the distance from a point, whose values are summed with rows of weights."""

    values: Callable[[float], Vector]
    weights: Vector
    start: float  # the entry that moves, which sets the scale of the steps
    precision: float

    def judged(self, got: Vector, rtol: float, floor: Vector) -> tuple[Vector, Vector]:
        """For each row, the misfit of `got` in units of the tolerance, and the estimate."""
        rtol, found = max(rtol, self.precision**0.5), dict[float, Estimate]()
        misfits, wanted = np.full(len(got), np.inf), np.full(len(got), np.nan)
        for step in self._steps(found, lambda: misfits > 1, rtol):
            slopes, _, is_flat = found[step] = self._estimate(step)
            misfit = np.abs(got - slopes) / (rtol * np.abs(slopes) + floor)
            # A step that is too short to move the value would agree with any zero.
            is_telling = ~is_flat | (step >= self._first_step(max(abs(self.start), 1.0)))
            agrees = (misfit <= 1) & is_telling & (misfits > 1)
            misfits[agrees], wanted[agrees] = misfit[agrees], slopes[agrees]
            if (misfits <= 1).all():
                return misfits, wanted
        for row in np.flatnonzero(misfits > 1):
            wanted[row], doubt = self._clearest(found, row)
            misfit = abs(got[row] - wanted[row]) / (rtol * abs(wanted[row]) + floor[row] + doubt)
            misfits[row] = np.inf if np.isnan(misfit) else misfit
        return misfits, wanted

    def _first_step(self, scale: float) -> float:
        """It has few digits, so that adding it to the entry is exact."""
        return float(0.8125 * 2 ** np.round(np.log2(scale * self.precision**0.25)))

    def _steps(
        self, found: dict[float, Estimate], open_rows: Callable[[], Vector], rtol: float
    ) -> Iterator[float]:
        """Shorter ones while they move the value, and then longer ones until it is clear."""
        scale, ratio = abs(self.start) or 1.0, 8 if self.precision < 1e-10 else 2
        yield (step := (first := self._first_step(scale)))
        while not found[step].is_flat[open_rows()].all() and step > 64 * scale * self.precision:
            yield (step := step / ratio)
        step, skipped_to = first, self._first_step(1.0) / ratio**8
        while (step := max(step * ratio, skipped_to)) <= _LONGEST * max(scale, 1.0):
            clearest = (self._clearest(found, row) for row in np.flatnonzero(open_rows()))
            if all(doubt < rtol * abs(slope) for slope, doubt in clearest):
                return
            yield step

    def _estimate(self, step: float) -> Estimate:
        # A function of a tolerance or a time step may never end once that is negative.
        places, rule = _ONE_SIDED if 0 < abs(self.start) <= 2 * step else _CENTRED
        step = -step if self.start < 0 else step
        values = np.array([self.values(k * step) for k in places])
        moves = values - values[0]  # before the sum, in which a large constant would drown them
        sums, sizes = moves @ self.weights.T, np.abs(values).max(0)
        is_flat = (moves != 0).any(0) @ self.weights.T == 0
        sizes = np.where(is_flat, self.weights @ sizes, self.weights @ (sizes * moves.any(0)))
        doubts = np.abs(_THIRD_AND_FOURTH @ sums).sum(0) + _ROUNDING * self.precision * sizes
        return Estimate(rule @ sums / step, doubts / abs(step), is_flat)

    def _clearest(self, found: dict[float, Estimate], row: Any) -> tuple[float, float]:
        """The slope with the least doubt, which includes how far those of the next steps differ."""
        table = np.array([[step, *(part[row] for part in found[step])] for step in sorted(found)])
        steps, slopes, doubts, is_flat = table[np.isfinite(table).all(1)].T
        if not len(steps):
            return np.nan, np.nan
        if is_flat.all():  # a value of zero may be what is left of terms that are not
            return 0.0, max(doubts[-1], _ROUNDING * self.precision / steps[-1])
        # Noise that one step shows is there at longer ones too, though they may miss it by chance.
        doubts = np.maximum.accumulate(doubts * steps) / steps
        gaps = np.abs(np.diff(slopes, prepend=slopes[0], append=slopes[-1]))
        doubts += np.maximum(gaps[1:], gaps[:-1])
        slopes, doubts = slopes[(first := np.argmin(is_flat)) :], doubts[first:]
        # Over a long enough step any bounded function looks flat, but shorter ones contradict it.
        is_apart = np.abs(slopes[:, None] - slopes) > doubts[:, None] + doubts
        best = np.argmin(np.where(np.tril(is_apart).any(1), np.inf, doubts))
        return slopes[best], doubts[best]
