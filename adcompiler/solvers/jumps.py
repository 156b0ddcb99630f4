"""Finds where a function jumps. A jump that moves adds to a derivative what no slope shows."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from adcompiler.ir.nodes import type_of, walk
from adcompiler.ir.types import is_inexact
from adcompiler.rules.axes import Array
from adcompiler.rules.registry import Elementwise, rule_of
from adcompiler.typed.program import Program

_GRID = np.linspace(0.0, 1.0, 25)
_ORDER = 8  # of the differences
_DIFFERENCES = np.diff(np.eye(len(_GRID)), _ORDER, axis=0)
_ZOOMS = 18  # each narrows the search to a third


@dataclass(frozen=True)
class Jump:
    """Between `before` and `after`, which are very close, entry `entry` rises by `size`."""

    before: float
    after: float
    entry: int
    size: float

    @property
    def middle(self) -> float:
        return 0.5 * (self.before + self.after)

    def is_in(self, sampled: Callable[[Array], Array]) -> bool:
        """Whether another function, much like the first, jumps at the very same place."""
        low, high = sampled(np.array([self.before, self.after]))[:, self.entry]
        return bool(abs(high - low - self.size) <= 0.01 * abs(self.size))


def jump_in(
    sampled: Callable[[Array], Array], start: float, end: float, least: Array | float
) -> Jump | None:
    """`sampled` gives a row for each of some points. Jumps under `least` do not count.

    On a finer grid the high differences of a continuous function shrink. At a jump they do not.
    """
    before = 0.0
    for zoom in range(_ZOOMS):
        points = start + (end - start) * _GRID
        rows = sampled(points)
        floor = np.fmin(least + 1e-11 * np.abs(rows).max(axis=0) + 1e-300, np.inf)
        roughness = np.abs(_DIFFERENCES @ np.where(np.isfinite(rows), rows, 0.0)) / floor
        window, entry = divmod(int(roughness.argmax()), rows.shape[1])
        peak = roughness[window, entry]
        if peak <= 1.0 or peak <= min(1e4, 30.0 * np.sort(roughness[:, entry])[3]):
            return None  # what is slight and everywhere is rounding, or plain curvature
        # A kink's shrink threefold at each zoom. A jump's vary with its place in the grid.
        if zoom > 2 and peak <= 0.02 * before:
            return None
        before = peak if zoom <= 2 else before
        start, end = points[window], points[window + _ORDER]
        if abs(end - start) <= 64 * np.spacing(abs(end)):
            break
    return Jump(start, end, entry, rows[window + _ORDER, entry] - rows[window, entry])


_JUMPING = {operator.mod, np.mod, math.fmod, np.fmod, math.remainder, math.atan2, np.arctan2}
# Operations that are continuous if the function that they apply is.
_PLAIN = frozenset(
    "map cast reduce matmul solve empty full pack broadcast unbroadcast getitem transpose reshape "
    "view setitem accumulate list append if for while unwritten distinct unvaried".split()
)


@functools.lru_cache(maxsize=256)
def may_jump(program: Program) -> bool:
    """False only if it is plainly continuous in its floats."""
    for op in walk(program.function):
        kinds = [type_of(atom).dtype.kind for atom in op.args]
        if op.name in ("dim", "length") or "f" not in kinds and "c" not in kinds:
            continue
        rule = rule_of(op.attr) if op.name == "map" else None
        is_flat = isinstance(rule, Elementwise) and any(
            kind == "f" and partial is None
            for kind, partial in zip(kinds, rule.partials, strict=False)
        )
        decides = not op.blocks and any(not is_inexact(y.type) for y in op.results)
        if (
            op.name not in _PLAIN
            or "c" in kinds
            or is_flat
            or decides
            or rule
            and op.attr in _JUMPING
        ):
            return True
    return False
