"""Answers a call, and confirms the answer at neighbouring points if the call has shown a sign."""

from __future__ import annotations

import dataclasses
import warnings
from typing import TYPE_CHECKING

import numpy as np

from adcompiler.driver.actions import Found
from adcompiler.driver.recorded import bare_leaves, definition_site
from adcompiler.runtime import trees
from adcompiler.runtime.arithmetic import has_nan
from adcompiler.singular import lookout as lookouts
from adcompiler.singular import refusals
from adcompiler.singular.lookout import Lookout
from adcompiler.singular.neighbours import (
    Outcome,
)
from adcompiler.singular.trial import Args, Kwargs, Trial, evaluated
from adcompiler.transforms.conditions import Kind, Sign

if TYPE_CHECKING:
    from adcompiler.api.confirmed import Confirmed


def answer(derivative: Confirmed, args: Args, kwargs: Kwargs) -> Found:
    outer, memory = lookouts.current.get(), derivative.harmless
    lookout = Lookout(memory, outer.rehearsal if outer else None)
    lookout.others = (*args, *kwargs.values())
    found = evaluated(derivative, args, kwargs, lookout)
    if lookout.recording is not None and lookout.recording.has_met_nan:
        lookout.signs[Sign(Kind.CORNER, None)] = None
    doubts = lookout.doubts()
    if (is_nan := _is_nan_under_a_finite_value(found)) and lookout.call is not None:
        if again := _past_gaps(Trial(derivative, args, kwargs, lookout, doubts), found):
            found, is_nan = again, False
    if is_nan:
        doubts.append(Sign(Kind.NAN, None))
    if not doubts:
        return found
    site = definition_site(derivative.primal)
    lookout.is_nested |= hasattr(derivative.primal, "transform")
    with np.errstate(all="ignore"):
        trial = Trial(derivative, args, kwargs, lookout, doubts)
        verdict = trial.verdict(found)
        if verdict.outcome is Outcome.LIMIT:
            return dataclasses.replace(
                found, derivative=trial.reading.limit(found, verdict, trial.units)
            )
        is_harmless = not is_nan and verdict.outcome is Outcome.STANDS and trial.holds_for_all()
    if verdict.outcome in (Outcome.INEXACT, Outcome.FLAT):
        raise refusals.error(doubts, verdict.outcome, site)
    if verdict.outcome is Outcome.UNKNOWN and trial.obstacle and not is_nan:
        warnings.warn(refusals.warning(doubts, trial.obstacle, site), RuntimeWarning, stacklevel=4)
    if is_harmless or verdict.outcome is Outcome.UNKNOWN:
        memory.trust(lookout, {sign for sign in doubts if sign.kind is not Kind.NAN})
    return found


def _past_gaps(trial: Trial, found: Found) -> Found | None:
    """Only the record keeps a library's rule from spreading NaN in data that is then dropped."""
    if not any(has_nan(x) for x in trial.real.call.leaves if trees.is_float(x)):
        return None
    with np.errstate(all="ignore"):
        again = trial.recorded(found)
    return None if again is None or _is_nan_under_a_finite_value(again) else again


def _is_nan_under_a_finite_value(found: Found) -> bool:
    derivative = found.derivative
    leaves = [derivative.data] if hasattr(derivative, "indptr") else bare_leaves(derivative)
    if not any(map(has_nan, leaves)):
        return False
    return found.order > 1 or all(np.isfinite(y).all() for y in bare_leaves(found.value))
