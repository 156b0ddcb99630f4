"""A derivative whose result is confirmed if its steps may have lost the slope."""

from __future__ import annotations

import copy
import functools
from typing import Any, cast

from adcompiler.api.derivative import Derivative
from adcompiler.driver.actions import Found
from adcompiler.driver.choosing import Call
from adcompiler.singular import guard, readings
from adcompiler.singular.lookout import Lookout, Memory, Watched


class Confirmed(Derivative):
    """Each path gives a `Found`."""

    @functools.cached_property
    def harmless(self) -> Memory:
        return Memory()

    def _answer(self, args: Any, kwargs: dict[str, Any]) -> Any:
        return self.presented(guard.answer(self, args, kwargs))

    def evaluate(self, args: Any, kwargs: dict[str, Any], lookout: Lookout) -> Found:
        """One run, by whichever path takes it. Its signs go to `lookout`."""
        if lookout.is_quiet:  # the typed path has had its turn: see `singular.trial`
            return self._dynamic(args, kwargs)
        action = functools.partial(self.by_watched_program, lookout)
        result, refusals = self.compiler.attempt(self, args, kwargs, action)
        if result is not None:
            return result[0]
        lookout.call = None
        return self._otherwise(refusals, args, kwargs)

    def by_watched_program(self, lookout: Lookout, call: Call, kwargs: dict[str, Any]) -> Found:
        lookout.call, lookout.point = call, [call.leaves[k] for k in call.wrt]
        watched = copy.copy(call)
        watched.program = cast(Any, Watched(call.program, call.wrt, lookout))
        return self.by_program(watched, kwargs)

    def presented(self, found: Found) -> Any:
        return found.derivative

    def reading(self, inputs: list[Any], kwargs: dict[str, Any]) -> readings.OfGradient:
        """How to compare its results at neighbouring points."""
        return readings.OfGradient()

    @property
    def first_order(self) -> Confirmed:
        return self
