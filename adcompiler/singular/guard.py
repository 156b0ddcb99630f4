"""Answers a call, and confirms the answer at neighbouring points if the call has shown a sign."""

from __future__ import annotations

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.driver.actions import Found
from adcompiler.driver.arguments import bind
from adcompiler.driver.objects import with_floats
from adcompiler.driver.recorded import bare_leaves, definition_site
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime import trees
from adcompiler.singular import lookout as lookouts
from adcompiler.singular import refusals
from adcompiler.singular.lookout import Lookout, has_nan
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
from adcompiler.singular.readings import OfHessianProduct, OfTangent, flat, parts_like
from adcompiler.singular.rehearsal import Rehearsal, Replaying, Unrepeatable
from adcompiler.transforms.conditions import Kind, Sign
from adcompiler.typed.program import Declined

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def _evaluated(derivative: Derivative, args: Any, kwargs: Kwargs, lookout: Lookout) -> Found:
    token = lookouts.current.set(lookout)
    try:
        return derivative.evaluate(args, kwargs, lookout)
    finally:
        lookouts.current.reset(token)


def answer(derivative: Derivative, args: Args, kwargs: Kwargs) -> Found:
    outer, memory = lookouts.current.get(), derivative.harmless
    lookout = Lookout(memory, outer.rehearsal if outer else None)
    found = _evaluated(derivative, args, kwargs, lookout)
    if lookout.recording is not None and lookout.recording.has_met_nan:
        lookout.signs[Sign(Kind.CORNER, None)] = None
    doubts = lookout.doubts()
    if is_nan := _is_nan_under_a_finite_value(found):
        doubts.append(Sign(Kind.NAN, None))
    if not doubts:
        return found
    site = definition_site(derivative.primal)
    lookout.is_nested |= hasattr(derivative.primal, "transform")
    with np.errstate(all="ignore"):
        trial = Trial(derivative, args, kwargs, lookout, doubts)
        verdict = trial.verdict(found)
        if verdict.outcome is Outcome.LIMIT:
            return dataclasses.replace(found, derivative=trial.reading.limit(found, verdict))
        is_harmless = not is_nan and verdict.outcome is Outcome.STANDS and trial.holds_for_all()
    if verdict.outcome in (Outcome.INEXACT, Outcome.FLAT):
        raise refusals.error(doubts, verdict.outcome, site)
    if verdict.outcome is Outcome.UNKNOWN and trial.obstacle and not is_nan:
        warnings.warn(refusals.warning(doubts, trial.obstacle, site), RuntimeWarning, stacklevel=4)
    if is_harmless or verdict.outcome is Outcome.UNKNOWN:
        memory.trust(lookout.point, {s for s in doubts if s.kind is not Kind.NAN}, lookout.steps)
    return found


def _is_nan_under_a_finite_value(found: Found) -> bool:
    derivative = found.derivative
    leaves = [derivative.data] if hasattr(derivative, "indptr") else bare_leaves(derivative)
    if not any(map(has_nan, leaves)):
        return False
    return found.order > 1 or all(np.isfinite(y).all() for y in bare_leaves(found.value))


class Trial:
    """The runs at the neighbours of one call."""

    def __init__(
        self, derivative: Derivative, args: Args, kwargs: Kwargs, real: Lookout, doubts: list[Sign]
    ) -> None:
        self.derivative, self.args, self.kwargs = derivative, args, kwargs
        self.real, self.doubts, self.kinds = real, doubts, {sign.kind for sign in doubts}
        self.options = {key: kwargs[key] for key in derivative.keywords if key in kwargs}
        given = {key: value for key, value in kwargs.items() if key not in self.options}
        self.arguments = bind(derivative.primal, derivative.wrt, args, given)
        self.inputs = derivative.inputs_of(self.arguments)
        self.leaves = [leaf for x in self.inputs for leaf in trees.leaves(x)]
        self.point = flat(bare_leaves(self.leaves))
        self.reading = derivative.reading(self.inputs, kwargs)
        self.rehearsal = Rehearsal([derivative.primal, args, kwargs], real.drawn)
        self.obstacle = ""  # why the function cannot be run again, if it cannot

    def verdict(self, found: Found) -> Verdict:
        if (
            not self.point.size
            or isinstance(self.reading, OfTangent)
            and not self.reading.tangent.any()
        ):
            return Verdict(Outcome.STANDS)
        centre = self._sample(found, self.directions[0])
        judge = Judge(
            centre,
            [self._line(direction) for direction in self.directions],
            max(
                np.finfo(np.result_type(x)).eps
                for x in bare_leaves([self.leaves, found.value, 0.0])
            ),
            has_search=Kind.SEARCH in self.kinds and not self.real.has_overrides,
            has_guard=not self.kinds.isdisjoint((Kind.TIE, Kind.SMALL)),
            has_zone=not self.kinds.isdisjoint((Kind.SMALL, Kind.NEAR, Kind.KEY)),
        )
        if judge.has_search and found.order > 1:  # the gradient itself may be flat
            gradient = self.derivative.first_order
            trial = Trial(gradient, self.args, self._without_options(), self.real, self.doubts)
            first = trial.run(np.zeros(self.point.size))
            if first is not None and (verdict := trial.verdict(first)).outcome is Outcome.FLAT:
                return verdict
        if judge.is_plainly_right(judge.radii[0]):
            return Verdict(Outcome.STANDS)
        # Random draws, or state that each call advances, may make the next call another function.
        if (again := self.run(np.zeros(self.point.size))) is None:
            return Verdict(Outcome.UNKNOWN)
        repeat = self._sample(again, self.directions[0])
        is_same = _are_close(repeat.values, centre.values, judge.eps)
        judge.centre = centre if is_same else repeat
        verdict = judge.verdict()
        if self._may_stay_degenerate(judge, verdict):
            verdict = self._with_matrices_moved(judge) or verdict
        if verdict.outcome not in (Outcome.LIMIT, Outcome.INEXACT):
            return verdict
        if not verdict.is_continuous and found.order == 1:
            # A function may jump at one point, but a value that is a derivative has lost its slope.
            return Verdict(Outcome.INEXACT if self.real.is_nested else Outcome.STANDS)
        return verdict if is_same else Verdict(Outcome.INEXACT)

    def _may_stay_degenerate(self, judge: Judge, verdict: Verdict) -> bool:
        if not self.real.decomposes or verdict.outcome is Outcome.LIMIT:
            return False
        return verdict.outcome is Outcome.UNKNOWN or not np.isfinite(judge.centre.derivative).all()

    def _with_matrices_moved(self, judge: Judge) -> Verdict | None:
        """First the steps have to be right at one such matrix, as they are if no basis matters."""
        moved = self._line(self.directions[0], lambda _: WIDE)
        if (centre := moved.at([0.0])) is None:
            return None
        if not dataclasses.replace(judge, centre=centre[0], lines=[moved]).is_plainly_right(NARROW):
            return None
        lines = [self._line(direction, lambda offset: offset) for direction in self.directions]
        return dataclasses.replace(judge, lines=lines, has_search=False).verdict()

    def holds_for_all(self) -> bool:
        """Whether what has held for this tangent holds for others, which may move more entries."""
        if not isinstance(self.reading, OfTangent) or self.reading.tangent.all():
            return True
        parts = parts_like(self.leaves, self._random(np.random.default_rng(2)))
        tangent = self.derivative.per_wrt(
            tuple(trees.mirror(x, _next(x, parts)) for x in self.inputs)
        )
        trial = Trial(
            self.derivative, self.args, self.kwargs | {"tangent": tangent}, self.real, self.doubts
        )
        found = trial.run(np.zeros(self.point.size))
        return found is not None and trial.verdict(found).outcome is Outcome.STANDS

    def _without_options(self) -> Kwargs:
        return {key: value for key, value in self.kwargs.items() if key not in self.options}

    @functools.cached_property
    def scales(self) -> Vector:
        """How large each entry is. A zero takes after the rest of its array, or else is one."""
        parts = [np.abs(flat([leaf])) for leaf in bare_leaves(self.leaves)]
        parts = [np.where(np.isfinite(part), part, 0.0) for part in parts]
        floors = [0.1 * part.mean() if part.size and part.mean() > 1e-6 else None for part in parts]
        return flat(
            [
                np.maximum(part, floor) if floor else np.where(self._is_small(part), 1.0, part)
                for part, floor in zip(parts, floors, strict=True)
            ]
        )

    def _is_small(self, sizes: Vector) -> Vector:
        """Within a tiny threshold, a value stands for zero."""
        return sizes <= (1e-6 if Kind.SMALL in self.kinds else 0.0)

    def _random(self, rng: np.random.Generator) -> Vector:
        """Zeros all move up, so that one side is inside a domain that ends there."""
        sides = np.where(self.point == 0, 1.0, rng.choice([-1.0, 1.0], self.point.size))
        return sides * rng.uniform(0.5, 1.0, self.point.size) * self.scales

    @functools.cached_property
    def directions(self) -> list[Vector]:
        rng = np.random.default_rng(0)
        first, other = self._random(rng), self._random(rng)
        turned = np.roll(first / self.scales, 1) * self.scales  # its entries rank otherwise
        if isinstance(self.reading, OfTangent) and not isinstance(self.reading, OfHessianProduct):
            tangent = self.reading.tangent / np.max(np.abs(self.reading.tangent) / self.scales)
            return [tangent, first, turned] if self.point.size > 1 else [tangent]
        return [first, turned, other] if self.point.size > 1 else [first]

    def _line(self, direction: Vector, jitter: Callable[[float], float] | None = None) -> Line:
        def run(offset: float) -> Sample | None:
            found = self.run(offset * direction, jitter(offset) if jitter else None)
            sample = None if found is None else self._sample(found, direction)
            return sample if sample and np.isfinite(sample.derivative).all() else None

        return Line(run)

    def _sample(self, found: Found, direction: Vector) -> Sample:
        sample = self.reading.sample(found, direction)
        if found.order == 1:  # what is not finite at the centre is left out
            sample.values = np.nan_to_num(sample.values, posinf=0.0, neginf=0.0)
        return sample

    def run(self, move: Vector, jitter: float | None = None) -> Found | None:
        """What the derivative finds there, or None if the function fails."""
        moved = list(parts_like(self.leaves, self.point + move))
        lookout = Lookout(self.real.memory, self.rehearsal, is_quiet=True, jitter=jitter)
        try:
            with self.rehearsal.running():
                found = self._by_program(moved, lookout) or self._by_record(moved, lookout)
                # The value may be the user's own array, which is about to be put back.
                found.value = trees.mapped(found.value, _copied)
        except (Exception, Unrepeatable) as error:
            is_ours = isinstance(error, Unrepeatable)
            self.obstacle = str(error) if is_ours else f"it raises {error!r:.200}"
            return None
        is_finite = found.order > 1 or not any(map(has_nan, bare_leaves(found.value)))
        return found if is_finite or not move.any() else None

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
        return _evaluated(self.derivative, tuple(args), kwargs | self.options, lookout)


def _next(like: Any, parts: Iterator[Any]) -> list[Any]:
    return [next(parts) for _ in trees.leaves(like)]


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _are_close(a: Vector, b: Vector, eps: float) -> bool:
    if a.shape != b.shape:
        return False
    size = np.max(np.abs(np.nan_to_num(a)), initial=0.0)
    return bool(np.allclose(a, b, 0.0, eps**0.5 * size, equal_nan=True))
