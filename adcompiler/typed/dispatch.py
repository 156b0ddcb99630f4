"""Finds the program for a call, tracing it on first sight, and chooses between the back ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate.primitives import TURNED_COMPLEX
from adcompiler.frontend.state.machine import Machine, Target
from adcompiler.frontend.state.values import Value
from adcompiler.frontend.trace import Tracer
from adcompiler.ir.nodes import NotTyped
from adcompiler.lower.arrays import TINY_AXIS
from adcompiler.rules import registry
from adcompiler.runtime import forking
from adcompiler.runtime.effects import REALS, Unforeseen, kind_of
from adcompiler.typed import sizes
from adcompiler.typed.program import Declined, Program, faults_as_refusals

NUMPY, NATIVE = Target(), Target(native=True, tiny=TINY_AXIS)
MOST_SIGNATURES = 64
MOST_RELEARNT = 12_000  # operations, in all the programs that were compiled and then thrown away
LARGE = 1 << 15  # entries: from here on, fusing loop-free code pays for compiling it
# So it does with many operations on little data, where the interpreter's time is what counts.
MANY_OPERATIONS, FEW_ENTRIES = 200, 512


@dataclass(frozen=True)
class Entry:
    gather: Callable[..., Any]
    program: Any  # what `finish` made, or a `NotTyped`


class Programs:
    """Those of one function, each behind the test of whether it fits a call.

    The oldest make way for new ones; or with `most`, signatures beyond so many are refused.
    """

    def __init__(
        self,
        finish: Callable[[Machine, Value], Any],
        most: int | None = None,
        trial: Callable[[Machine], Any] | None = None,
    ) -> None:
        self.trial = trial
        self.finish, self.most, self.revision = finish, most, registry.revision
        self.entries: dict[Target, tuple[Entry, ...]] = {}
        self.lock, self.relearnt = forking.Lock(), 0
        self.observed: dict[Any, list[Any]] = {}  # what calls to Python have given, by site

    def known(self, target: Target, fn: Any, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """The entry for this call, and what it has gathered, if it has been traced."""
        if self.revision != registry.revision:
            self.entries, self.revision = {}, registry.revision
        for entry in self.entries.get(target, ()):
            try:
                gathered = entry.gather(fn, args, kwargs)
            except (LookupError, AttributeError, TypeError, ValueError):
                continue  # something that it reads is gone, or has changed its kind
            if gathered is not None:
                return entry, gathered
        return None

    def find(
        self, target: Target, fn: Any, args: Any, kwargs: Any, varied: Any = (0,)
    ) -> tuple[Any, Any]:
        """As `known`, but traces it if need be. `varied` is a guess at the keys of `wrt`."""
        if (found := self.known(target, fn, args, kwargs)) is not None:
            return found
        with self.lock:
            if (found := self.known(target, fn, args, kwargs)) is not None:
                return found
            if len(self.entries.get(target, ())) == self.most:
                return _refusal("code whose types keep changing")
            tracer = Tracer(target, varied=varied, observed=self.observed)
            try:
                with faults_as_refusals():
                    program = tracer.run(fn, args, kwargs, self.finish, self.trial)
            except NotTyped as refusal:
                program = type(refusal)(refusal.obstacle.what, refusal.obstacle.where)
            entry = Entry(tracer.inputs.gatherer(), program)
            self.entries[target] = (entry, *self.entries.get(target, ())[: MOST_SIGNATURES - 1])
        if (gathered := entry.gather(fn, args, kwargs)) is None:
            return _refusal("arguments that change as they are read")
        return entry, gathered

    def learn(self, program: Program, declined: Declined) -> bool:
        """Whether a new trace would foresee the result that has just stopped `program`."""
        with self.lock:
            error = declined.error
            if isinstance(error, Unforeseen):
                self.relearnt += program.size
                if self.relearnt > MOST_RELEARNT:
                    return False
            if isinstance(error, Unforeseen) and error.site is None:
                if np.iscomplexobj(error.value) and TURNED_COMPLEX not in self.observed:
                    self.observed[TURNED_COMPLEX], self.entries = [], {}
                    return True
            if not isinstance(error, Unforeseen) or error.site is None:
                if program.calls.is_trial:  # it did not get to that call
                    self.observed.setdefault(program.calls.sites[-1], [])
                    self.entries = {}
                return program.calls.is_trial
            seen = self.observed.setdefault(program.calls.sites[error.site], [])
            kinds, kind = set(map(kind_of, seen)), kind_of(error.value)
            if kind not in kinds:
                if seen and not kinds | {kind} <= REALS:
                    return False
                seen.append(error.value)
            self.entries = {}
        return True


def _refusal(what: str) -> tuple[Entry, None]:
    return Entry(lambda *call: None, NotTyped(what)), None


def pays(program: Program, leaves: list[Any], repeats: int = 1) -> bool:
    """Whether native code is worth its compilation. This is never decided from timing."""
    if program.has_loop:
        return True
    entries = 0
    for leaf in leaves:
        if type(leaf) is np.ndarray:
            entries += leaf.size
    if entries * entries >= LARGE and sizes.largest_made(program, leaves) >= 4 * LARGE:
        return True
    return entries * repeats >= LARGE or (
        entries <= FEW_ENTRIES and program.size >= MANY_OPERATIONS
    )


def targets(backend: str) -> Iterator[Target]:
    yield from (NATIVE,) * (backend != "numpy")
    yield from (NUMPY,) * (backend != "numba")
