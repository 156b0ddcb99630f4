"""Collects the signs of one call, and remembers those that have proved harmless."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler.ir.nodes import NotTyped
from adcompiler.singular.rehearsal import Drawn, Rehearsal, Replaying
from adcompiler.transforms import signs
from adcompiler.transforms.conditions import Kind, Sign
from adcompiler.transforms.signs import Survey
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Declined, Program

ALL_MUTED = -1
MOST_STOPS = 4  # of one run; the signs after those wait for a later call
MOST_PLACES = 64
FEW_ENTRIES = 16

_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64})
_WHOLE = frozenset(range(-10, 11))


def place_of(leaves: Sequence[Any], others: Iterable[Any]) -> tuple[Any, ...]:
    """What is special about a point, and about the other arguments of its call.

    A fit starts at zeros, ones or equal values, and later comes to rest on bounds. A time or a
    weight of zero hides any loss.
    """
    place: list[Any] = [x == 0 for x in others if type(x) in _NUMBERS]
    if len(leaves) > FEW_ENTRIES:
        return (*place, min(sum(not np.all(leaf) for leaf in leaves), 2))
    entries = []
    for leaf in leaves:
        if not isinstance(leaf, np.ndarray):
            entries.append(leaf)
            place.append(leaf.real % 1 == 0)
        elif leaf.size <= FEW_ENTRIES:
            entries += leaf.ravel().tolist()
        else:
            place += (filled := np.count_nonzero(leaf != 0)) == leaf.size, filled == 0
    distinct = set(entries)
    zeros = bytes(map(operator.not_, entries)) if 0 in distinct else b""
    return (*place, zeros, len(entries) - len(distinct), len(distinct & _WHOLE))


@dataclass
class Trusted:
    """The signs that were harmless at one kind of point."""

    signs: frozenset[Sign] = frozenset()
    fewest_steps: float = np.inf  # of the calls that were confirmed
    # A search whose result does not matter yet may do so at any later point. So it is trusted for
    # only so many more calls, and each time for twice as many as before.
    calls_left: float = np.inf
    term: int = 0
    _masks: dict[Survey, int] = field(default_factory=dict)

    def mask(self, survey: Survey) -> int:
        if not self.signs:
            return 0
        if (found := self._masks.get(survey)) is None:
            found = self._masks[survey] = survey.mask(self.signs)
        return found


class Memory(dict[Any, Trusted]):
    def __init__(self) -> None:
        self.units: dict[Any, float] = {}  # of the sizes that recorded tests have compared

    def at(self, leaves: Sequence[Any], others: Iterable[Any]) -> Trusted:
        if not self or (found := self.get(place := place_of(leaves, others))) is None:
            return _NOTHING
        found.calls_left -= 1
        if found.calls_left < 0:
            lasting = frozenset(sign for sign in found.signs if sign.kind is not Kind.SEARCH)
            found = self[place] = Trusted(lasting, found.fewest_steps, term=found.term)
        return found

    def trust(self, call: Lookout, harmless: set[Sign]) -> None:
        if len(self) >= MOST_PLACES:
            self.clear()
        old = self.get(place := place_of(call.point, call.others), _NOTHING)
        left, term = old.calls_left, old.term
        if not call.has_overrides and any(sign.kind is Kind.SEARCH for sign in harmless):
            left, term = term, max(2 * term, 2)
        self[place] = Trusted(old.signs | harmless, min(old.fewest_steps, call.steps), left, term)


_NOTHING = Trusted()


@dataclass
class Lookout:
    memory: Memory
    rehearsal: Rehearsal | None = None
    is_quiet: bool = False  # a run at a neighbour, whose own signs do not matter
    hears: tuple[Kind, ...] = ()  # but for these
    jitter: float | None = None  # how far to move each matrix that is decomposed

    point: Sequence[Any] = ()  # the leaves that are differentiated by
    others: Sequence[Any] = ()  # the arguments, as they were given
    signs: dict[Sign, None] = field(default_factory=dict)
    steps: float = np.inf  # that were recorded
    recording: Any = None
    call: Any = None  # the typed one that has answered
    has_overrides: bool = False  # `stop_gradient` or a user's rule, which may differ from the value
    is_nested: bool = False  # the value itself comes from a derivative
    decomposes: bool = False
    drawn: Drawn = field(default_factory=dict)

    def doubts(self) -> list[Sign]:
        """The signs to confirm. A call that does less than any before it may be reusing work."""
        if not self.signs:
            return []
        trusted = self.memory.at(self.point, self.others)
        share = 1.0 if any(sign.kind is Kind.KEY for sign in self.signs) else 0.8
        if self.steps < share * trusted.fewest_steps:
            return list(self.signs)
        return [sign for sign in self.signs if sign not in trusted.signs]

    def muted(self, survey: Survey, point: Sequence[Any]) -> int:
        if self.is_quiet:
            return ALL_MUTED & ~survey.mask(s for s in survey.bits if s.kind in self.hears)
        return self.memory.at(point, self.others).mask(survey)

    def run(self, program: Program, request: Request, muted: int, run: Callable[..., Any]) -> Any:
        """`run(request, muted)`, again after each sign that stops it."""
        survey = signs.survey(program.function, request.wrt, request.mode)
        for stops in range(signs.BITS + 1):
            try:
                return run(request, muted)
            except Declined as stop:
                if (bit := signs.bit_in(str(stop))) is None:
                    raise
            self.signs |= {sign: None for sign, k in survey.bits.items() if k == bit}
            muted |= 1 << bit
            if stops >= MOST_STOPS:
                muted |= survey.mask(sign for sign in survey.bits if sign.kind is not Kind.SEARCH)
        raise AssertionError("a sign that is muted has stopped a run")

    def meet(self, program: Program, survey: Survey, leaves: Sequence[Any]) -> None:
        """Note what matters about a program that is about to run."""
        self.has_overrides |= survey.has_overrides
        self.is_nested |= survey.is_nested
        self.decomposes |= survey.decomposes
        if self.rehearsal is not None:
            if not all(type(leaves[k]) is Replaying for k in program.calls.logs):
                raise NotTyped("calls to Python, at a neighbouring point")
            if program.written_back:
                self.rehearsal.saved.add(leaves[k] for k in program.written_back)


current: ContextVar[Lookout | None] = ContextVar("adcompiler.lookout", default=None)


class Watched:
    """A program for one call. Its first run checks for signs, and later ones find the same."""

    def __init__(self, program: Program, wrt: tuple[int, ...], lookout: Lookout) -> None:
        self._program, self._wrt, self._lookout = program, wrt, lookout
        self._mode: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._program, name)

    def survey(self, request: Request) -> Survey:
        return signs.survey(self._program.function, self._wrt, request.mode)

    def watched(self, request: Request) -> Request:
        has_signs = bool(self.survey(request).bits)
        return dataclasses.replace(request, wrt=self._wrt, watched=True) if has_signs else request

    def prepare(self, request: Request, limit: int | None = None) -> Any:
        is_watched = request.mode == (self._mode or request.mode) and request.mode != "vjp"
        return self._program.prepare(self.watched(request) if is_watched else request, limit)

    def run(
        self, request: Request, leaves: Sequence[Any], extra: Sequence[Any] = (), limit: Any = None
    ) -> Any:
        program, lookout, is_first = self._program, self._lookout, self._mode is None
        if is_first:
            self._mode = request.mode
            lookout.meet(program, self.survey(request), leaves)
        if request.mode != self._mode or not (request := self.watched(request)).watched:
            return program.run(request, leaves, extra, limit)

        def run(request: Request, muted: int) -> Any:
            return program.run(request, leaves, (muted, *extra), limit)

        if not is_first:
            return run(request, ALL_MUTED)
        return lookout.run(
            program, request, lookout.muted(self.survey(request), lookout.point), run
        )
