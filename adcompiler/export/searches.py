"""Exported code differentiates the steps that run, and cannot confirm them at neighbouring points.

Most ways to lose a slope depend on the point. A bracketing search loses it everywhere, so one call
at the sample tells whether the exported code would be wrong.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.export.signature import Signature
from adcompiler.runtime.errors import ADError
from adcompiler.transforms import signs
from adcompiler.transforms.conditions import Sign
from adcompiler.typed.program import faults_as_refusals

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative


def suspects(signature: Signature) -> list[Sign]:
    """The tests that may steer a search."""
    with faults_as_refusals():
        found = signs.survey(signature.program.function, signature.wrt_leaves, "grad").bits
    return [sign for sign in found if sign.kind is signs.Kind.SEARCH]


def require_slope(derivative: Derivative, signature: Signature, args: Any, kwargs: Any) -> None:
    """Raises what the derivative would, if the function may hold a search. That calls it."""
    if not suspects(signature):
        return
    if derivative.keywords:  # the point itself serves as a direction
        kwargs = {**kwargs, "tangent": derivative.per_wrt(tuple(p.value for p in signature.wrt))}
    try:
        with np.errstate(all="ignore"):
            derivative(*args, **kwargs)
    except ADError:
        raise
    except Exception:  # the function's own, at this sample only
        return
