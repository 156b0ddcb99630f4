"""Checks that the points at which an integral is split move as its integrand's jumps do.

No panel spans such a point, so a jump there adds to the derivative only by that point's motion. In
a second derivative the same goes for a kink.
"""

from __future__ import annotations

import contextlib
import itertools
from functools import partial
from typing import Any

import numpy as np

from adcompiler.dynamic.record.tape import suspended
from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Recorded
from adcompiler.solvers.calling import Refusal, innermost, is_varied, orders, plain
from adcompiler.solvers.captured import nudged, varied_in
from adcompiler.solvers.jumps import Jump, jump_in
from adcompiler.solvers.panels import NUDGE, Integrand, integrand_at

GAP = 1e-11  # on each side of a point, as a share of its size


def _heights(integrand: Integrand, points: Array) -> Array:
    innermost().rewind()
    return integrand_at(integrand, points)


def _slopes(integrand: Integrand, points: Array) -> Array:
    callback = Recorded(integrand_at, integrand, (points,), by_parameters=False)
    return callback.at(points).along([np.ones(len(points))], [callback.still])[1]


def _jump_at(sampled: Any, place: float, gap: float) -> Jump | None:
    """A jump is as high across a wider gap. A slope or a pole is not."""
    rows = sampled(place + gap * np.array([-1.0, 1.0, -8.0, 8.0]))
    rise, wider = rows[1] - rows[0], rows[3] - rows[2]
    is_level = np.abs(wider - rise) <= 0.01 * np.abs(rise)
    shares = np.where(is_level, np.abs(rise) / (np.max(np.abs(rows), axis=0) + 1e-300), 0.0)
    entry = int(np.argmax(shares))
    return Jump(place - gap, place + gap, entry, rise[entry]) if shares[entry] > 1e-9 else None


class _Break:
    """One place at which the integral is split. `size` is its scale."""

    def __init__(self, integrand: Integrand, others: list[Any], place: float, size: float) -> None:
        self.integrand, self.others, self.place, self.size = integrand, others, place, size

    def moves(self, of: Any) -> bool | None:
        """Whether the jump here in `of(integrand)` moves; or None if there is none."""
        jump = _jump_at(partial(of, self.integrand), self.place, GAP * self.size)
        if jump is None:
            return None
        return not all(other and jump.is_in(partial(of, other)) for other in self.others)

    def parts(self) -> bool:
        """Whether the jump here is several, which move apart."""
        whole = _jump_at(partial(_heights, self.integrand), self.place, GAP * self.size)
        if whole is None or self.others[0] is None:
            return False
        start, end = self.place + 1e3 * NUDGE * self.size * np.array([-1.0, 1.0])
        part = jump_in(partial(_heights, self.others[0]), start, end, 1e-6 * abs(whole.size))
        if part is None:
            return False
        ends = _heights(self.others[0], np.array([part.before, part.after]))[:, whole.entry]
        return bool(abs(ends[1] - ends[0] - whole.size) > 0.01 * abs(whole.size))


def moving_with_jumps(integrand: Integrand, edges: list[Any], seen: list[float]) -> list[Any]:
    """`edges`, less the motion of those at which a jump stays where it is."""
    innermost().rewind()
    varied, kept = varied_in(integrand), edges[:1]
    others = [nudged(integrand, varied, sign * NUDGE) for sign in (1, -1)]
    nearest = min((abs(x) for x in seen if x), default=1.0)
    kinds = (_heights, _slopes)[: orders()]
    for place, group in itertools.groupby(edges[1:-1], lambda edge: float(plain(edge))):
        moving = list(filter(is_varied, named := list(group)))
        here, motions, parts = _Break(integrand, others, place, abs(place) or nearest), [], False
        # SciPy does not come so near, and the integrand need not be defined there.
        with suspended(), contextlib.suppress(ArithmeticError, ValueError):
            motions = [motion for motion in map(here.moves, kinds) if motion is not None]
            parts = len(named) > 1 and here.parts()
        if parts:
            cause = f"several jumps of the integrand lie at {place:.6g}, and they move apart."
            raise Refusal(cause, "give each an integral of its own.")
        if any(motions) and not moving:
            what = "jumps" if orders() == 1 else "has a jump or a kink"
            cause = f"the integrand {what} at {place:.6g}, and that place is varied."
            help = "compute it from the varied values, and name it in `points` or as a limit."
            raise Refusal(cause, help)
        kept += moving if moving and (any(motions) or not motions) else [place]
    return [*kept, edges[-1]]
