"""The elementwise functions that native code has, under the one spelling that it uses for each."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.ir.nodes import Op, Var, type_of
from adcompiler.ir.types import Scalar
from adcompiler.rules.registry import elementwise
from adcompiler.runtime.arithmetic import times, unordered_add, with_slope, with_slope_of

NATIVE: dict[Any, Any] = {}


def near_sin(x: float) -> float:
    """The sine of an angle that has been checked not to be huge."""
    return math.sin(x)


def near_cos(x: float) -> float:
    return math.cos(x)


def loop_of(fn: Any, kinds: Sequence[Scalar]) -> str | None:
    """The loop, such as `"ld->d"`, that a ufunc runs on these numbers, if it takes no complex."""
    if not isinstance(fn, np.ufunc) or fn.nout != 1 or fn.signature:
        return None
    *takes, gives = (dtype.char for dtype in fn.resolve_dtypes((*(k.dtype for k in kinds), None)))
    types = f"{''.join(takes)}->{gives}"
    return types if types in fn.types and {*takes, gives} <= {*"dlq?"} else None


def _spelt(name: Any, *others: Any) -> None:
    NATIVE.update(dict.fromkeys((name, *others), name))


for _operator, _ufunc in {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "neg": "negative",
    "floordiv": "floor_divide", "mod": "mod", "pos": "positive", "eq": "equal", "ne": "not_equal",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "invert": "invert",
    "and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor", "not_": "logical_not",
    "lshift": "left_shift", "rshift": "right_shift",
}.items():  # fmt: skip
    _spelt(getattr(operator, _operator), getattr(np, _ufunc))
for _name in (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh copysign fmod "
    "isnan isinf isfinite"
).split():
    _spelt(getattr(np, _name), getattr(math, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"):
    _spelt(getattr(np, f"arc{_name}"), getattr(math, f"a{_name}"))
_spelt(np.power, operator.pow, math.pow, np.float_power)
_spelt(np.abs, abs, operator.abs, math.fabs, np.fabs)
for _fn in (
    *(np.log, np.hypot, np.square, np.reciprocal, np.sign, np.maximum, np.minimum, np.where),
    *(np.floor, np.ceil, np.rint, np.trunc, np.logical_and, np.logical_or, np.logical_xor),
    *(math.erf, math.erfc, math.gamma, math.lgamma, max, min, times, unordered_add, with_slope_of),
    *(np.real, np.imag, np.conj, complex, np.float32, np.float64, np.int64, near_sin, near_cos),
):
    _spelt(_fn)

# Those that the C library computes, which keeps a loop from vectorising.
ONE_AT_A_TIME = frozenset(
    [np.cbrt, np.exp2, np.expm1, np.log2, np.log10, np.tan, np.sinh, np.cosh]
    + [np.fmod, np.hypot]
    + [fn for fn in NATIVE.values() if fn.__name__.startswith("arc")]
    + [math.erf, math.erfc, math.gamma, math.lgamma, operator.mod, operator.floordiv]
)

# Those with no derivative and so no rule: comparisons, tests and bit operations.
FLAT = frozenset(
    fn
    for fn, name in NATIVE.items()
    if name.__name__.rstrip("_")
    in ["eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "invert", "lshift", "rshift"]
    or name.__name__.startswith(("is", "logical"))
)

elementwise(unordered_add, lambda out, x, y: 1.0, lambda out, x, y: 1.0)
elementwise(with_slope_of, None, lambda out, x, y: 1.0)
elementwise(with_slope, lambda out, y, x, slope: 1.0, lambda out, y, x, slope: slope, None)


def may_turn_complex(op: Op) -> bool:
    """Whether it is the user's power of Python's reals, where a negative base gives a complex."""
    if op.attr is not operator.pow or op.derived:
        return False
    base, exponent = op.args
    kinds = [type_of(atom) for atom in op.args]
    if not all(isinstance(kind, Scalar) and kind.origin != "numpy" for kind in kinds):
        return False
    is_whole = kinds[1].dtype.kind != "f" or not (isinstance(exponent, Var) or exponent % 1)
    return op.result.type.dtype.kind == "f" and not is_whole and (isinstance(base, Var) or base < 0)
