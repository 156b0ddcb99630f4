"""Some of SciPy's own calls of an ODE's right side, and what they show.

Our integration takes the right side for a function of its arguments, which leaves them alone. A
switch that remembers its position is not, and nor is code that sets boundary values in the state.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.dynamic.record.tape import suspended
from adcompiler.rules.axes import Array
from adcompiler.solvers.calling import Call, Refusal, generic

STRIDE, MOST = 13, 32  # calls from one sample to the next, at first; samples


@dataclass
class Sample:
    args: list[Any]  # as they were before the call
    written: Array  # the state after it
    slope: Array


class Witness:
    """`times` are those of all the calls."""

    def __init__(self, fun: Any, is_time_first: bool) -> None:
        self.fun, self.place = fun, int(is_time_first)  # of the state among the arguments
        self.times: list[float] = []
        self.samples: list[Sample] = []
        self.stride = STRIDE

    def stand_in(self) -> Any:
        """What SciPy is given in place of the right side."""
        fun, times, note, when = self.fun, self.times, self.times.append, 1 - self.place

        def logged(*args: Any) -> Any:
            is_sampled = not len(times) % self.stride
            note(args[when])
            return self._sampled(args) if is_sampled else fun(*args)

        return logged

    def _sampled(self, args: tuple[Any, ...]) -> Any:
        before = self._with(args, np.array(args[self.place]))
        slope = self.fun(*args)
        with contextlib.suppress(TypeError, ValueError):  # SciPy will say what is wrong with it
            self.samples.append(Sample(before, np.array(args[self.place]), np.array(slope) * 1.0))
        if len(self.samples) > MOST:
            self.samples, self.stride = self.samples[::2], 2 * self.stride
        return slope

    def _with(self, args: Any, state: Array) -> list[Any]:
        return [*args[: self.place], state, *args[self.place + 1 :]]

    def _again(self, call: Call, sample: Sample, state: Array) -> Any:
        call.rewind()
        with suspended():
            return np.asarray(self.fun(*self._with(sample.args, state)))

    def require_no_memory(self, call: Call) -> None:
        """A cache or a warm start changes a rate by far less than this allows."""
        sizes = [np.max(np.abs(np.nan_to_num(sample.slope)), initial=0) for sample in self.samples]
        floor = 1e-6 * np.median(sizes or 0.0)
        for sample in self.samples[::-1]:
            with contextlib.suppress(ArithmeticError, ValueError):
                slope = self._again(call, sample, sample.args[self.place].copy())
                if np.any(np.abs(slope - sample.slope) > 1e-4 * np.abs(slope) + floor):
                    when = sample.args[1 - self.place]
                    raise Refusal(
                        f"at t = {when:.6g} the right side depends on its earlier calls.",
                        "keep what it remembers in the state, or end the integration at each "
                        "switch with a terminal event and start another.",
                    )

    def finds_writes(self, call: Call) -> bool:
        """Whether it writes to the state. That may leave the value as it is, so one is moved."""
        if any(one.args[self.place].tobytes() != one.written.tobytes() for one in self.samples):
            return True
        for sample in self.samples[:1] + self.samples[1:][-1:]:
            state = sample.written
            state = (state + 1e-300) * (1 - 1e-9 * np.abs(generic(state.size))).reshape(state.shape)
            with contextlib.suppress(ArithmeticError, ValueError):
                self._again(call, sample, moved := state.copy())
                if moved.tobytes() != state.tobytes():
                    return True
        return False

    def require_no_release(self, call: Call, sizes: Array, atol: Array) -> None:
        """An entry that writes have held against its rate stays put for SciPy, and drifts for us.

        That is harmless while it is held, as it is then written anew wherever it is read.
        """
        limits = np.full(len(sizes), np.nan)  # at which each entry has been held
        span, slight = self.times[-1] - self.times[0], 1e-3 * sizes + 10 * atol
        for sample in self.samples:
            state, written = np.ravel(sample.args[self.place]), np.ravel(sample.written)
            if len(state) != len(sizes) or np.iscomplexobj(state):
                continue
            if np.any((state == written) & (np.abs(state - limits) > slight)):
                raise Refusal(
                    "the right side clips the state in place, and later lets it go.",
                    "leave the state alone, and return a rate of zero while it is at its limit.",
                )
            drift = np.sign(state - written) * np.ravel(sample.slope) * span
            if np.any(drift > slight):
                further = np.reshape(2 * state - written, sample.written.shape)
                with contextlib.suppress(ArithmeticError, ValueError):
                    self._again(call, sample, further)
                # An angle that is wrapped does not come to the same value from further out.
                limits = np.where((drift > slight) & (further.ravel() == written), written, limits)
