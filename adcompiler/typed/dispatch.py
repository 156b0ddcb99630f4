"""Finds the program for a call, tracing it on first sight, and chooses between the back ends."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.frontend.machine import Machine, Target
from adcompiler.frontend.trace import Tracer
from adcompiler.frontend.values import Value
from adcompiler.ir.nodes import NotTyped
from adcompiler.lower.arrays import TINY_AXIS
from adcompiler.rules import registry
from adcompiler.typed.program import Program, faults_as_refusals

NUMPY, NATIVE = Target(), Target(native=True, tiny=TINY_AXIS)
MOST_SIGNATURES = 64
LARGE = 1 << 15  # entries: from here on, fusing loop-free code pays for compiling it


@dataclass(frozen=True)
class Entry:
    gather: Callable[..., Any]
    program: Program | NotTyped


class Programs:
    """Those of one function, each behind the test of whether it fits a call."""

    def __init__(self, finish: Callable[[Machine, Value], Program]) -> None:
        self.finish, self.revision = finish, registry.revision
        self.entries: dict[Target, tuple[Entry, ...]] = {}
        self.lock = threading.RLock()

    def known(self, target: Target, fn: Any, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """The program or refusal for this call, and the leaves, if it has been traced."""
        if self.revision != registry.revision:
            self.entries, self.revision = {}, registry.revision
        for entry in self.entries.get(target, ()):
            try:
                gathered = entry.gather(fn, args, kwargs)
            except (LookupError, AttributeError, TypeError, ValueError):
                continue  # something that it reads is gone, or has changed its kind
            if gathered is not None:
                return entry.program, gathered
        return None

    def find(self, target: Target, fn: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        if (found := self.known(target, fn, args, kwargs)) is not None:
            return found
        with self.lock:
            if (found := self.known(target, fn, args, kwargs)) is not None:
                return found
            tracer = Tracer(target)
            program: Program | NotTyped
            try:
                with faults_as_refusals():
                    program = tracer.run(fn, args, kwargs, self.finish)
            except NotTyped as refusal:
                program = type(refusal)(refusal.obstacle.what, refusal.obstacle.where)
            distinct = isinstance(program, NotTyped) or program.changes_objects
            entry = Entry(tracer.inputs.gatherer(distinct), program)
            self.entries[target] = (entry, *self.entries.get(target, ())[: MOST_SIGNATURES - 1])
        gathered = entry.gather(fn, args, kwargs)
        return (
            (program, gathered)
            if gathered
            else (NotTyped("arguments that change as they are read"), None)
        )


def pays(program: Program, leaves: list[Any]) -> bool:
    """Whether native code is worth its compilation. This is never decided from timing."""
    return program.has_loop or sum(a.size for a in leaves if type(a) is np.ndarray) >= LARGE


def targets(backend: str) -> Iterator[Target]:
    yield from (NATIVE,) * (backend != "numpy")
    yield from (NUMPY,) * (backend != "numba")
