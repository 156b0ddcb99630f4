"""One run of a function from varied inputs to outputs, and the sweeps over its steps."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.obstacles import Obstructed
from adcompiler.dynamic.record.reach import reachable
from adcompiler.dynamic.record.shadows import ZERO, Shadows, fitted
from adcompiler.dynamic.record.steps import Spoilt
from adcompiler.dynamic.record.tape import (
    IDLE,
    Ref,
    Tape,
    current,
    is_live,
    slot_of,
    switch,
    switch_back,
)
from adcompiler.dynamic.semantics import calls, operators, values
from adcompiler.runtime.arithmetic import has_nan, times
from adcompiler.runtime.collector import seldom_collecting
from adcompiler.runtime.recursion import deep_recursion

Leaf = Any  # a float, a complex number or an array of them


class Recording:
    """Use it in this order; the sweeps any number of times, also after the `with`.

    >>> with Recording().running() as recording:
    ...     (x,) = recording.start([3.0])
    ...     recording.finish([calls.call(pow, x, 2)])
    >>> recording.pullback([1.0])
    [6.0]
    """

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self.inputs: list[tuple[Ref, Any]] = []  # each with the form of its shadow
        self.outputs: list[tuple[Ref, Any]] = []
        self.active: set[int] | None = None
        self.slot_count: int | None = None  # None where the slots are a few among an outer tape's
        self.has_user_rules = False
        self.has_met_nan = False  # whether a sweep had to take zero times infinity for zero
        self._first_step = 0
        self._is_doubtful = False  # whether a spoilt entry may be read, which no tangent shows

    @contextlib.contextmanager
    def running(self, tape: Tape | None = None) -> Iterator[Recording]:
        if (outer := current()) is not IDLE:
            outer.depth += 1
            try:
                yield self
            finally:
                outer.depth -= 1
            return
        token = switch(tape := tape or Tape())
        try:
            with deep_recursion, seldom_collecting():
                yield self
        finally:
            switch_back(token)
            tape.forget()  # some of it refers back to the tape

    def start(self, leaves: list[Leaf]) -> list[Leaf]:
        """Copies of `leaves`, with respect to which derivatives will be taken."""
        tape = current()
        copies = [values.copied(leaf, values.laid_out_alike) for leaf in leaves]
        self.inputs = [(tape.ref(copy) or tape.result(copy), _form(copy)) for copy in copies]
        self._first_step = len(tape.steps)
        return copies

    def adopt(self, leaves: list[Leaf]) -> None:
        """Further inputs: these very scalars and root arrays, which the function reaches itself."""
        self.inputs += [(current().mark(leaf), _form(leaf)) for leaf in leaves]

    def finish(self, leaves: list[Leaf]) -> None:
        """Name the outputs. Raises if one of them depends on an input by way of an obstacle."""
        tape = current()
        self.outputs = [(tape.ref(leaf), _form(leaf)) for leaf in leaves]
        self.steps = tape.steps[self._first_step :]
        self.slot_count = None if tape.depth else len(tape.values)
        self.has_user_rules = tape.has_user_rules
        if tape.depth or tape.has_gaps:
            self.active = _slots(ref for ref, _ in self.inputs)
            self.steps = _varied(self.steps, self.active)
            self.steps = _useful(self.steps, _slots(ref for ref, _ in self.outputs))
            self._refuse_obstacles()
            self._is_doubtful = any(type(step) is Spoilt for step in self.steps)

    def _refuse_obstacles(self) -> None:
        found = [(s.reason, s.site) for s in self.steps if type(s) is Obstructed and s.reason]
        if found:
            once_each = {
                (reason, site[:1]): reason.at(site) for reason, site in dict.fromkeys(found)
            }
            raise found[0][0].error(*once_each.values())
        self.steps = [step for step in self.steps if type(step) is not Obstructed]

    def saved_bytes(self) -> int:
        """The size of the arrays that the steps have saved, and 8 for each step."""
        steps = [step for step in self.steps if type(step) is not tuple]
        regions = [step for step in steps if type(step) is Linear]
        found = reachable(step for step in steps if type(step) is not Linear)
        arrays = [v for v in found if type(v) is np.ndarray and v.base is None]
        return 8 * len(self.steps) + sum(a.nbytes for a in arrays) + sum(r.nbytes for r in regions)

    def has_rules_for(self, direction: str) -> bool:
        """Whether the user's rules that were met all work `"forward"`, or all `"backward"`."""
        if not self.has_user_rules:
            return True
        return all(getattr(step, "lacks", None) != direction for step in self.steps)

    def pullback(self, cotangents: list[Leaf | None]) -> list[Leaf]:
        """The adjoint of each input, given that of each output."""
        return self._sweep(backward, self.outputs, cotangents, self.inputs)

    def pushforward(self, tangents: list[Leaf | None]) -> list[Leaf]:
        """The tangent of each output, given that of each input."""
        if self._is_doubtful:
            self.pullback([_irregular(k, form[1]) for k, (_, form) in enumerate(self.outputs)])
            self._is_doubtful = False
        return self._sweep(forward, self.inputs, tangents, self.outputs)

    def shadows(self, careful: bool) -> Shadows:
        if self.slot_count is None:
            return Shadows(collections.defaultdict(lambda: ZERO), self.active, careful)
        return Shadows([ZERO] * self.slot_count, self.active, careful)

    def _sweep(self, walk: Any, starts: Any, seeds: Any, ends: Any) -> list[Leaf]:
        def attempt(careful: bool) -> list[Leaf]:
            shadows = self.shadows(careful)
            add = calls.callee(shadows.add)
            for (ref, form), seed in zip(starts, seeds, strict=True):
                if ref is not None and seed is not None:
                    add(ref, calls.call(_in_form, seed, form), True)
            walk(self.steps, shadows)
            read = calls.callee(shadows.read)
            return [calls.call(_in_form, read(ref), form) for ref, form in ends]

        with np.errstate(all="ignore"), deep_recursion, seldom_collecting():
            if not is_live() and not self.has_user_rules:
                # Zero times infinity is rare, and leaves a NaN behind wherever it matters.
                with contextlib.suppress(ValueError):  # SciPy refuses NaN
                    results = attempt(careful=False)
                    if not any(map(has_nan, results)):
                        return results
                self.has_met_nan = True
            return attempt(careful=True)


def _irregular(seed: int, shape: tuple[int, ...]) -> Leaf:
    """Weights with which no sum cancels by design."""
    return np.random.default_rng(seed).uniform(1.0, 2.0, shape)[()]


def _form(leaf: Leaf) -> tuple[Any, Any, Any]:
    if isinstance(leaf, np.ndarray):
        return np.ndarray, leaf.shape, leaf.dtype
    dtype = np.result_type(leaf)
    if isinstance(leaf, np.generic):
        return dtype.type, (), dtype
    return complex if isinstance(leaf, complex) else float, (), dtype


def _in_form(d: Any, form: tuple[Any, Any, Any]) -> Leaf:
    """`d` as a scalar of that class, or as a new array of that shape and type."""
    kind, shape, dtype = form
    if kind is not np.ndarray:
        return kind(fitted(d, dtype))
    return np.zeros(shape, dtype) if d is ZERO else np.array(d, dtype)


def backward(steps: list[Any], shadows: Shadows) -> None:
    slots = shadows.slots
    if is_live():
        for step in reversed(steps):
            if type(step) is not tuple:
                calls.callee(type(step).backward)(step, shadows)
            elif (d := slots[step[0]]) is not ZERO:
                for slot, partial in (step[1:3], step[3:]):
                    if slot and shadows.wants(slot):
                        slots[slot] = _plus_product(slots[slot], d, partial)
        return
    for step in reversed(steps):
        if type(step) is tuple:
            out, a, by_a, b, by_b = step
            if d := slots[out]:
                if a and by_a:
                    slots[a] += d * by_a
                if b and by_b:
                    slots[b] += d * by_b
        else:
            step.backward(shadows)


def forward(steps: list[Any], shadows: Shadows) -> None:
    slots = shadows.slots
    if is_live():
        for step in steps:
            if type(step) is not tuple:
                calls.callee(type(step).forward)(step, shadows)
                continue
            for slot, partial in (step[1:3], step[3:]):
                if (d := slots[slot]) is not ZERO:
                    slots[step[0]] = _plus_product(slots[step[0]], d, partial)
        return
    for step in steps:
        if type(step) is tuple:
            out, a, by_a, b, by_b = step
            if (d := slots[a]) and by_a:
                slots[out] = d * by_a
            if (d := slots[b]) and by_b:
                slots[out] += d * by_b
        else:
            step.forward(shadows)


def _plus_product(total: Any, d: Any, partial: Any) -> Any:
    """`total + times(d, partial)`, recorded for the outer derivative."""
    term = operators.mul(d, partial)
    if term != term:
        term = calls.call(times, d, partial)
    return term if total is ZERO else operators.add(total, term)


def _slots(refs: Any) -> set[int]:
    return {slot_of(ref) for ref in refs if ref}


def slots_of_step(step: Any) -> tuple[set[int], set[int]]:
    """What a step reads, and what it makes or overwrites."""
    if type(step) is tuple:
        return {step[1], step[3]} - {0}, {step[0]}
    return _slots(step.ins), _slots(step.outs)


def _varied(steps: list[Any], varied: set[int]) -> list[Any]:
    """The steps that depend on `varied`, or overwrite what does. Their results join the set."""
    kept = []
    for step in steps:
        ins, outs = slots_of_step(step)
        if not varied.isdisjoint(ins):
            varied |= outs
            kept.append(step)
        elif not varied.isdisjoint(outs) and type(step) is not Obstructed:
            kept.append(step)
    return kept


def _useful(steps: list[Any], useful: set[int]) -> list[Any]:
    kept = []
    for step in reversed(steps):
        ins, outs = slots_of_step(step)
        if not useful.isdisjoint(outs):
            useful |= ins
            kept.append(step)
    return kept[::-1]
