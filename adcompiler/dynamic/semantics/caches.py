"""A cache of the last point, which would hand back a result that has no derivative.

Code that serves an optimiser often keeps `last_x`, and skips its work when `x` equals that.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.reach import holds, reachable
from adcompiler.dynamic.record.substitutes import handles_each
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import library
from adcompiler.runtime.errors import NonDifferentiableError

_STALE = Reason(
    "cannot differentiate this comparison",
    "it finds an argument equal to an array that was kept from before the call, as a cache does. "
    "What was kept with that array has no derivative.",
    "clear the cache first; or if this is none, compare `adcompiler.stop_gradient(...)` instead.",
)


def refuse_a_hit(a: Any, b: Any) -> None:
    if type(a) is not np.ndarray or type(b) is not np.ndarray or a.shape != b.shape:
        return
    tape = current()
    if not a.size or not any(x.shape == a.shape for x in tape.point):
        return
    varied, kept = (a, b) if holds(tape, (a,)) else (b, a)
    if kept.dtype.kind != "f" or holds(tape, (kept,)) or not holds(tape, (varied,)):
        return
    if np.array_equal(a, b) and any(np.array_equal(x, kept) for x in tape.point):
        if any(found is kept for found in reachable(tape.outside)):
            raise NonDifferentiableError(_STALE.at(here()))


@handles_each(np.array_equal, np.array_equiv, np.allclose)
def _compared_whole(fn: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) >= 2:
        refuse_a_hit(*args[:2])
    return library.call(fn, args, kwargs)
