"""Whether a region is worth tracing, and worth entering.

This is decided from the code, the arguments and the steps that this call has recorded so far,
never from timing. So the same call takes the same route. Costs are in recorded scalar operations,
of about a microsecond each.
"""

from __future__ import annotations

import collections
import types
from dataclasses import dataclass
from typing import Any

import gast
import numpy as np

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.obstacles import Obstructed
from adcompiler.dynamic.record.tape import Tape
from adcompiler.dynamic.trips import trips
from adcompiler.runtime.trees import is_installed
from adcompiler.typed import work
from adcompiler.typed.regions import Outline, Region

ENTRY = 120  # of entering a region, and sweeping it
LEAF = 3  # more, for each of its inputs
ARRAY_STEP = 8
ENTRIES_COPIED = 40  # for the price of one operation
COMPILING = {True: 400, False: 4000}  # the work that must be in sight, with and without a loop
MANY_TRIPS = 32  # which are worth tracing, whatever is in them
FEW_LOOKS = 8
UNSEEN_WORK = 3  # the most work for each step that is recorded: that on constants leaves none
MOST_COUNTED = 2000  # steps of one run


@dataclass(slots=True)
class History:
    """Of one outline, in one call."""

    waits: int = 0  # entries to let pass: after each failure, twice as many
    patience: int = 1
    first_step: int | None = None  # of the run that is being recorded
    trips: int = 0  # of that run, if it is a `while` loop
    looks: int = 0  # entries that showed nothing worth tracing
    recorded: int = 0  # the cost of the runs that were recorded to their end
    longest: int = 0  # that of the dearest
    is_promising: bool = False
    saved: int = 0  # by the latest entry
    work: int = 0
    runs: int = 0
    always_pays: bool = False

    def back_off(self) -> None:
        self.waits, self.patience = self.patience, 2 * self.patience

    def note_the_end(self, tape: Tape) -> None:
        if self.first_step is not None:
            cost, self.first_step = _cost_since(tape, self.first_step), None
            self.recorded, self.longest = self.recorded + cost, max(self.longest, cost)

    def is_worth_tracing(self, outline: Outline, frame: types.FrameType) -> bool:
        """Tracing costs as much as thousands of steps, and most loops only keep house."""
        if not self.is_promising:
            is_busy = (
                self.recorded >= COMPILING[outline.has_loop] and UNSEEN_WORK * self.longest > ENTRY
            )
            self.is_promising = is_busy
            if is_busy or (outline.has_loop and _looks_long(outline, frame)):
                return True
            self.looks += 1
            is_slight = UNSEEN_WORK * self.longest <= ENTRY  # and a look costs as much as it does
            self.waits = self.looks // FEW_LOOKS if is_slight else 0
            return False
        return True

    def has_run_long(self, tape: Tape) -> bool:
        """At a trip of a `while` loop, whose length shows only as it runs."""
        self.trips += 1
        if self.first_step is None or self.trips & (self.trips - 1):
            return False
        is_long = self.trips >= MANY_TRIPS or _cost_since(tape, self.first_step) >= 4 * ENTRY
        self.is_promising |= is_long
        return is_long

    def pays(self, region: Region, leaves: list[Any]) -> bool:
        if self.always_pays:
            return True
        saved = work.estimate(region.program.function, leaves)
        if self.longest and region.has_while:  # the estimate can only guess at its trips
            saved = min(saved, UNSEEN_WORK * self.longest) if self.trips < MANY_TRIPS else saved
        cost = ENTRY + LEAF * len(leaves) + sum(len(leaves[k]) for k in region.lists) // 4
        arrays = (leaves[k] for k in region.used if type(leaves[k]) is np.ndarray)
        copying, self.saved = sum(array.size for array in arrays) // ENTRIES_COPIED, saved
        if saved < cost + (copying if self.runs else 0):
            self.back_off()
            return False
        self.work += saved
        if self.work + self.recorded < COMPILING[region.program.has_loop]:
            return False
        self.runs += 1
        self.always_pays = saved >= 2 * (cost + copying)
        return True


def _looks_long(outline: Outline, frame: types.FrameType) -> bool:
    """A loop that can be a region by itself is judged when it is reached."""
    if outline.is_loop and isinstance(outline.body[0], gast.While):
        return False
    count = trips(outline.body, collections.ChainMap(frame.f_locals, frame.f_globals))
    if count is None:  # in a published package, most such loops check arguments and the like
        is_numerical = outline.computes or not is_installed(frame.f_globals.get("__name__"))
        return is_numerical and (outline.is_loop or outline.has_fixed_loop)
    return count >= MANY_TRIPS


def _cost_since(tape: Tape, first: int) -> int:
    kinds = collections.Counter(map(type, tape.steps[first : first + MOST_COUNTED]))
    scalars, regions = kinds.pop(tuple, 0), kinds.pop(Linear, 0)
    kinds.pop(Obstructed, 0)
    uncounted = max(len(tape.steps) - first - MOST_COUNTED, 0)
    return scalars + uncounted + ENTRY * regions + ARRAY_STEP * kinds.total()
