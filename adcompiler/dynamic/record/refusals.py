"""Keeps the function that is differentiated from catching our refusal to differentiate it.

`except Exception: return 1e10` would turn one into a zero gradient. So rewritten code skips its
handlers, and whatever else swallows a refusal, it is raised again when the function ends.
"""

from __future__ import annotations

import sys

from adcompiler.dynamic.record.obstacles import locate
from adcompiler.dynamic.record.tape import IDLE, current
from adcompiler.runtime.errors import ADError, ArgumentError, DeallocatedError, LeakError, Obstacle


def is_refusal(error: BaseException | None) -> bool:
    """Whether it is one of our errors that a plain call of the function would not have met."""
    if not isinstance(error, ADError) or isinstance(error, DeallocatedError | LeakError):
        return False
    if isinstance(error, ArgumentError) and not any(type(arg) is Obstacle for arg in error.args):
        return False
    return not error.is_in_plain_call


def refusal() -> tuple[type, ...]:
    """For `except refusal(): raise`, which matches a refusal alone. Notes it on the tape."""
    error, tape = sys.exception(), current()
    if tape is IDLE or not isinstance(error, ADError) or not is_refusal(error):
        return ()
    if tape.refusal is None:
        locate(error)
        tape.refusal = error
    return (type(error),)
