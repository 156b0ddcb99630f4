"""Short cuts for the commonest steps on scalars, whose partials are cheap to find at once.

They hold at ordinary points only. Kinks, poles and inner derivatives go by the rules.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.steps import ComplexArithmetic
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.dynamic.record.tape import ComplexSlot, current

_TINY, _HUGE = 1e-100, 1e100  # between these, no partial overflows
_REAL = frozenset({float, np.float64})
COMPLEX = frozenset({complex, np.complex128})
_DOUBLE = COMPLEX | {float, np.float64, int, np.int64}
_OPERATORS = frozenset({operator.add, operator.sub, operator.mul, operator.truediv})

# The slope, from the argument and the result.
_SLOPES: dict[Any, Function] = {
    fn: slope
    for fns, slope in [
        ((math.sin, np.sin), lambda x, y: math.cos(x)),
        ((math.cos, np.cos), lambda x, y: -math.sin(x)),
        ((math.exp, np.exp), lambda x, y: y),
        ((math.log, np.log), lambda x, y: 1.0 / x),
        ((math.sqrt, np.sqrt), lambda x, y: 0.5 / y),
        ((math.fabs, np.fabs, abs, np.abs), lambda x, y: math.copysign(1.0, x)),
        ((math.atan, np.arctan), lambda x, y: 1.0 / (1.0 + x * x)),
        ((math.radians, np.radians), lambda x, y: math.pi / 180),
        ((math.degrees, np.degrees), lambda x, y: 180 / math.pi),
    ]
    for fn in fns
}
_OF_TWO: dict[Any, Function] = {
    fn: slopes
    for fns, slopes in [
        ((math.hypot, np.hypot), lambda a, b, y: (a / y, b / y)),
        ((math.atan2, np.arctan2), lambda a, b, y: (b / (a * a + b * b), -a / (a * a + b * b))),
    ]
    for fn in fns
}


def with_short_cut(fn: Any, general: Function) -> Function:
    """`general`, which records a call to `fn`, made quicker for floats."""
    if fn in _OF_TWO:
        return functools.partial(_of_two, fn, general)
    if (slope := _SLOPES.get(fn)) is None:
        return general

    def quick(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1 or type(x := args[0]) not in _REAL:
            return general(*args, **kwargs)
        tape = current()
        if (source := tape.table.get(id(x))) is None:
            return fn(x)
        if tape.depth or not _TINY < abs(x) < _HUGE:
            return general(x)
        out = fn(x)
        slot = tape.table[id(out)] = len(tape.values)
        tape.values.append(out)
        tape.steps.append(
            (slot, source, slope(float(x), float(out)) if out == out else out, 0, 0.0)
        )
        return out

    return quick


def _of_two(fn: Any, general: Function, /, *args: Any, **kwargs: Any) -> Any:
    tape = current()
    if kwargs or len(args) != 2 or tape.depth or not _REAL.issuperset(map(type, args)):
        return general(*args, **kwargs)
    a, b = float(args[0]), float(args[1])
    if not (_TINY < abs(a) < _HUGE and _TINY < abs(b) < _HUGE):
        return general(*args)
    out, i, j = fn(*args), tape.table.get(id(args[0]), 0), tape.table.get(id(args[1]), 0)
    if i or j:
        by_a, by_b = _OF_TWO[fn](a, b, float(out))
        tape.steps.append((tape.mark(out), i, by_a, j, by_b))
    return out


def complex_operator(op: Any, a: Any, b: Any) -> Any:
    """Arithmetic on two scalars, one of them complex; None if it has no short cut."""
    if type(a) not in _DOUBLE or type(b) not in _DOUBLE or (tape := current()).depth:
        return None
    if op not in _OPERATORS:
        return None
    if op is operator.truediv and not _TINY < abs(b.real) + abs(b.imag) < _HUGE:
        return None
    out, table = op(a, b), tape.table
    i, j = table.get(id(a), 0), table.get(id(b), 0)
    if i or j:
        if op is operator.mul:
            by_a, by_b = complex(b), complex(a)
        elif op is operator.truediv:
            by_a = 1.0 / complex(b)
            by_b = -complex(out) * by_a
        else:
            by_a, by_b = 1.0, 1.0 if op is operator.add else -1.0
        slot = table[id(out)] = ComplexSlot(len(tape.values))
        tape.values.append(out)
        tape.steps.append(ComplexArithmetic(slot, i, by_a, j, by_b))
    return out
