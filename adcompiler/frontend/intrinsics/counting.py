"""Factorials and binomial coefficients, which soon outgrow 64 bits but mostly meet floats.

Python computes the integer. Where only its nearest float is needed, that call is dead code.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from adcompiler.frontend.evaluate import calls
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.python import callbacks, operations
from adcompiler.frontend.python.natures import Nature
from adcompiler.frontend.state.machine import INTRINSICS, Machine, Unhandled
from adcompiler.frontend.state.values import Missing, Value, is_scalar
from adcompiler.ir.nodes import Var, type_of


def _counted(fn: Any, rounded: Any, m: Machine, /, *args: Value) -> Value:
    if not all((type(x) is int or is_scalar(x)) and type_of(x).dtype.kind == "i" for x in args):
        raise Unhandled
    if (ahead := operations.interpreted(m, fn, args, {}, early_only=True)) is not Missing.UNBOUND:
        return ahead
    exact = callbacks.called(m, Nature.PURE, fn, args, {})
    if not isinstance(exact, Var):
        raise Unhandled
    m.detours.pop()
    m.b.definitions[exact].derived = True
    m.nearest_floats[exact] = lambda: calls.call(m, rounded, args)
    return exact


INTRINSICS[math.factorial] = functools.partial(_counted, math.factorial, prelude.factorial)
INTRINSICS[math.comb] = functools.partial(_counted, math.comb, prelude.combinations)
