"""Runs a derivative at the neighbours of one call, and has `neighbours` judge the results."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.driver.actions import Found
from adcompiler.driver.arguments import bind
from adcompiler.driver.objects import with_floats
from adcompiler.driver.recorded import bare_leaves
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime import trees
from adcompiler.runtime.arithmetic import has_nan
from adcompiler.runtime.errors import ADError
from adcompiler.singular import lines
from adcompiler.singular import lookout as lookouts
from adcompiler.singular.lookout import Lookout
from adcompiler.singular.neighbours import (
    NARROW,
    WIDE,
    Judge,
    Line,
    Outcome,
    Sample,
    Vector,
    Verdict,
)
from adcompiler.singular.readings import flat, parts_like
from adcompiler.singular.rehearsal import Rehearsal, Replaying, Unrepeatable
from adcompiler.transforms.conditions import Kind, Sign
from adcompiler.typed.program import Declined

if TYPE_CHECKING:
    from adcompiler.api.confirmed import Confirmed

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def evaluated(derivative: Confirmed, args: Any, kwargs: Kwargs, lookout: Lookout) -> Found:
    token = lookouts.current.set(lookout)
    try:
        return derivative.evaluate(args, kwargs, lookout)
    finally:
        lookouts.current.reset(token)


class Trial:
    """The runs at the neighbours of one call."""

    def __init__(
        self, derivative: Confirmed, args: Args, kwargs: Kwargs, real: Lookout, doubts: list[Sign]
    ) -> None:
        self.derivative, self.args, self.kwargs = derivative, args, kwargs
        self.real, self.doubts, self.kinds = real, doubts, {sign.kind for sign in doubts}
        self.options = {key: kwargs[key] for key in derivative.keywords if key in kwargs}
        self.given = {key: value for key, value in kwargs.items() if key not in self.options}
        self.arguments = bind(derivative.primal, derivative.wrt, args, self.given)
        self.inputs = derivative.inputs_of(self.arguments)
        self.leaves = [leaf for x in self.inputs for leaf in trees.leaves(x)]
        self.point = flat(bare_leaves(self.leaves))
        self.reading = derivative.reading(self.inputs, kwargs)
        self.rehearsal = Rehearsal([derivative.primal, args, kwargs], real.drawn)
        self.units = np.ones(self.point.size)
        self.obstacle = ""  # why the function cannot be run again, if it cannot
        self._is_in_the_zone = False  # whether a wide neighbour is within a threshold too

    def verdict(self, found: Found) -> Verdict:
        if not self.point.size or not (self.reading.tangent is None or self.reading.tangent.any()):
            return Verdict(Outcome.STANDS)
        verdicts: list[Verdict] = []
        for scale in self._scales(verdicts):
            self.units = np.exp2(np.round(np.log2(scale)))  # which are undone exactly
            verdicts.append(self._at_scale(found, scale))
            if verdicts[-1].outcome not in (Outcome.STANDS, Outcome.UNKNOWN):
                return verdicts[-1]
        return verdicts[0]

    def _at_scale(self, found: Found, scale: Vector) -> Verdict:
        if self.reading.follows_its_tangent:
            return self._judged(found, lines.directions(self.point, scale, self.reading.tangent))
        verdict = self._judged(found, directions := lines.directions(self.point, scale, None))
        arrays = [np.asarray(leaf) for leaf in bare_leaves(self.leaves)]
        is_real = not any(map(np.iscomplexobj, arrays))
        for turned in lines.constraints(arrays) if is_real and _has_failed(verdict) else ():
            if not self.obstacle and _has_failed(verdict):
                verdict = self._judged(found, list(map(turned, directions)))
        return self._beside_a_kink(found, directions, verdict) or verdict

    def _beside_a_kink(
        self, found: Found, directions: list[Vector], verdict: Verdict
    ) -> Verdict | None:
        """A kink in some entries may hide a loss in others, which shows if only those are moved."""
        if verdict.apart is None or not verdict.apart.any():
            return None
        if not self.reading.has_rows(found) or verdict.apart.size % self.point.size:
            return None
        moved = verdict.apart.reshape(-1, self.point.size).any(axis=0)
        if moved.all():
            return None
        again = self._judged(found, [direction * moved for direction in directions])
        if again.derivative is None:
            return again if again.outcome is Outcome.INEXACT else None
        # Where the others change too, as they do if a median moves to another entry, it is a kink.
        before = self.reading.vector(found) * self.reading.weights(found, self.units)
        held = np.resize(~moved, before.size)
        return again if np.array_equal(again.derivative[held], before[held]) else None

    def _scales(self, verdicts: list[Verdict]) -> Iterator[Vector]:
        """Each is tried before the next is asked for."""
        parts = [flat([leaf]) for leaf in bare_leaves(self.leaves)]
        yield from (guesses := list(lines.scales(parts, Kind.SMALL in self.kinds)))
        for scale in lines.finer_scales(self.point, guesses[0]) if Kind.TIE in self.kinds else ():
            if not verdicts[-1].is_too_coarse:
                break
            yield scale
        if self._is_in_the_zone:  # a margin of 1e-6 on a cosine is one of 1e-3 on its angle
            yield lines.FARTHER * guesses[0]

    def _judged(self, found: Found, directions: list[Vector]) -> Verdict:
        if (centre := self._sample(found, directions[0])) is None:
            return Verdict(Outcome.STANDS)
        floats = bare_leaves([self.leaves, found.value, 0.0])
        judge = Judge(
            centre,
            [self._line(direction) for direction in directions],
            max(np.finfo(np.result_type(x)).eps for x in floats),
            has_search=Kind.SEARCH in self.kinds and not self.real.has_overrides,
            has_guard=not self.kinds.isdisjoint((Kind.TIE, Kind.SMALL)),
            has_zone=not self.kinds.isdisjoint((Kind.SMALL, Kind.NEAR, Kind.KEY)),
        )
        if judge.has_search and found.order > 1:  # the gradient itself may be flat
            verdict = self._of_another(self.derivative.first_order, self.given)
            if verdict.outcome is Outcome.FLAT:
                return verdict
        if judge.is_plainly_right(judge.radii[0]):
            return Verdict(Outcome.STANDS)
        judge.has_search = Kind.SEARCH in self.kinds and not self.real.has_overrides
        # Random draws, or state that each call advances, may make the next call another function.
        again = self.run(np.zeros(self.point.size))
        if again is None or (repeat := self._sample(again, directions[0])) is None:
            return Verdict(Outcome.UNKNOWN)
        is_same = _are_close(repeat.values, centre.values, judge.eps)
        judge.centre = centre if is_same else repeat
        verdict = judge.verdict()
        if self._may_stay_degenerate(judge, verdict):
            verdict = self._with_matrices_moved(judge, directions) or verdict
        if verdict.outcome not in (Outcome.LIMIT, Outcome.INEXACT):
            return verdict
        if not verdict.is_continuous and found.order == 1:
            # A function may jump at one point, but a value that is a derivative has lost its slope.
            return Verdict(Outcome.INEXACT if self.real.is_nested else Outcome.STANDS)
        return verdict if is_same else Verdict(Outcome.INEXACT)

    def _of_another(self, derivative: Confirmed, kwargs: Kwargs) -> Verdict:
        """On another derivative of the same call."""
        trial = Trial(derivative, self.args, kwargs, self.real, self.doubts)
        found = trial.run(np.zeros(self.point.size))
        return Verdict(Outcome.UNKNOWN) if found is None else trial.verdict(found)

    def _may_stay_degenerate(self, judge: Judge, verdict: Verdict) -> bool:
        if not self.real.decomposes or verdict.outcome is Outcome.LIMIT:
            return False
        return verdict.outcome is Outcome.UNKNOWN or not np.isfinite(judge.centre.derivative).all()

    def _with_matrices_moved(self, judge: Judge, directions: list[Vector]) -> Verdict | None:
        """First the steps have to be right at one such matrix, as they are if no basis matters."""
        moved = self._line(directions[0], lambda _: WIDE)
        if (centre := moved.at([0.0])) is None:
            return None
        if not dataclasses.replace(judge, centre=centre[0], lines=[moved]).is_plainly_right(NARROW):
            return None
        each = [self._line(direction, lambda offset: offset) for direction in directions]
        return dataclasses.replace(judge, lines=each, has_search=False).verdict()

    def holds_for_all(self) -> bool:
        """Whether what has held for this tangent holds for others, which may move more entries."""
        if self.reading.tangent is None or self.reading.tangent.all():
            return True
        parts = parts_like(self.leaves, lines.random_direction(self.point, 1.0, seed=2))
        tangents = tuple(trees.mirror(x, _next(x, parts)) for x in self.inputs)
        kwargs = self.given | {"tangent": self.derivative.per_wrt(tangents)}
        return self._of_another(self.derivative, kwargs).outcome is Outcome.STANDS

    def _line(self, direction: Vector, jitter: Callable[[float], float] | None = None) -> Line:
        def run(offset: float) -> Sample | None:
            found = self.run(offset * direction, jitter(offset) if jitter else None)
            sample = None if found is None else self._sample(found, direction)
            return sample if sample and np.isfinite(sample.derivative).all() else None

        return Line(run)

    def _sample(self, found: Found, direction: Vector) -> Sample | None:
        try:
            # A pullback is read by a sweep, which may call the user's rules.
            with self.rehearsal.running() if callable(found.derivative) else nullcontext():
                sample = self.reading.sample(found, direction, self.units)
        except ADError:  # the caller will meet it too, if they ask for that sweep
            return None
        if found.order == 1:  # what is not finite at the centre is left out
            sample.values = np.nan_to_num(sample.values, posinf=0.0, neginf=0.0)
        return sample

    def recorded(self, found: Found) -> Found | None:
        """`found` with the derivative that the dynamic path gives, if that has the same value."""
        if (again := self.run(np.zeros(self.point.size), by_record=True)) is None:
            return None
        first, second = (flat(bare_leaves(x.value)) for x in (found, again))
        is_same = _are_close(first, second, np.finfo(float).eps)
        return dataclasses.replace(found, derivative=again.derivative) if is_same else None

    def run(
        self, move: Vector, jitter: float | None = None, by_record: bool = False
    ) -> Found | None:
        """What the derivative finds there, or None if the function fails."""
        moved = list(parts_like(self.leaves, self.point + move))
        lookout = Lookout(self.real.memory, self.rehearsal, is_quiet=True, jitter=jitter)
        lookout.hears = (Kind.SEARCH,) * (Kind.SEARCH not in self.kinds)
        if Kind.SMALL in self.kinds and (np.abs(move) > self.units * WIDE / 4).any():
            lookout.hears += () if self._is_in_the_zone else (Kind.SMALL,)
        try:
            with self.rehearsal.running():
                typed = None if by_record else self._by_program(moved, lookout)
                found = typed or self._by_record(moved, lookout)
                # The value may be the user's own array, which is about to be put back.
                found.value = trees.mapped(found.value, _copied)
        except (Exception, Unrepeatable) as error:
            if not move.any():  # elsewhere, it may just have left its domain
                is_ours = isinstance(error, Unrepeatable)
                self.obstacle = str(error) if is_ours else f"it raises {error!r:.200}"
            return None
        if move.any():
            self._hear([sign for sign in lookout.signs if sign.kind in lookout.hears])
        is_finite = found.order > 1 or not any(map(has_nan, bare_leaves(found.value)))
        return found if is_finite or not move.any() else None

    def _hear(self, signs: list[Sign]) -> None:
        """A bisection that hits its root at once shows only at the neighbours."""
        self._is_in_the_zone |= any(s.kind is Kind.SMALL and s in self.doubts for s in signs)
        if searches := [sign for sign in signs if sign.kind is Kind.SEARCH]:
            self.doubts += searches
            self.kinds.add(Kind.SEARCH)

    def _by_program(self, moved: list[Any], lookout: Lookout) -> Found | None:
        """The program of the real call, with what Python gave it then, random draws included."""
        if self.real.call is None or lookout.jitter is not None:
            return None
        call = copy.copy(self.real.call)
        call.leaves, call.guards = list(call.leaves), None
        for k, leaf in zip(call.wrt, call.gathered(bare_leaves(moved)), strict=True):
            call.leaves[k] = leaf if isinstance(leaf, np.ndarray) else type(call.leaves[k])(leaf)
        for k in call.program.calls.logs:
            call.leaves[k] = Replaying(call.leaves[k].frames, call.leaves[k].made)
        try:
            return self.derivative.by_watched_program(lookout, call, self.kwargs)
        except (NotTyped, Declined):
            return None

    def _by_record(self, moved: list[Any], lookout: Lookout) -> Found:
        parts = iter(moved)
        args, kwargs = self.arguments.with_chosen(
            [with_floats(x, _next(x, parts)) for x in self.inputs]
        )
        return evaluated(self.derivative, tuple(args), kwargs | self.options, lookout)


def _has_failed(verdict: Verdict) -> bool:
    return verdict.outcome is Outcome.UNKNOWN


def _next(like: Any, parts: Iterator[Any]) -> list[Any]:
    return [next(parts) for _ in trees.leaves(like)]


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _are_close(a: Vector, b: Vector, eps: float) -> bool:
    if a.shape != b.shape:
        return False
    size = np.max(np.abs(np.nan_to_num(a)), initial=0.0)
    return bool(np.allclose(a, b, 0.0, eps**0.5 * size, equal_nan=True))
