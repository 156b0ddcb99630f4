"""Arithmetic with Python's and NumPy's meaning, on the three kinds of number that native code has.

A float32 is a float64 that is rounded after each operation, a narrow integer an int64 that is
checked, and a complex number a pair.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Var, type_of
from adcompiler.ir.scalars import NATIVE
from adcompiler.ir.types import BOOL, FLOAT, INT, Scalar
from adcompiler.lower import complexes
from adcompiler.rules.registry import elementwise, loop_form_of

Number = Any  # an atom, or a pair of them
COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
LOGICAL = {np.logical_and: operator.and_, np.logical_or: operator.or_, np.logical_xor: operator.xor}
ON_BOOLEANS = {
    **dict.fromkeys((operator.add, np.maximum), operator.or_),
    **dict.fromkeys((operator.mul, np.minimum), operator.and_),
    operator.invert: operator.not_,
}
DIVISIONS = operator.truediv, operator.floordiv, operator.mod
NEVER_RAISE = ["tanh", "atan", "atan2", "asinh", "erf", "erfc", "fabs", "cbrt", "copysign"]
LARGEST = 2.0**62
SMALL_BITS, LONGEST_STEP = 31, 16
EXACT_BITS = 53  # of the integers that a float holds

elementwise(np.float32, lambda out, x: 1.0)


def native_type(dtype: np.dtype[Any]) -> Scalar:
    return {"b": BOOL, "i": INT, "u": INT, "O": INT}.get(dtype.kind, FLOAT)


class Numbers:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.small: set[Var] = set()  # lengths and indices
        self._allocated: list[Var] = []  # those that are small only where an array was made
        self._bits: dict[Var, int] = {}  # how many each integer made from those may need

    def converted(self, value: Number, dtype: np.dtype[Any]) -> Number:
        b = self.b
        if not isinstance(value, Var | tuple):
            value = value.item() if isinstance(value, np.generic) else value
            value = (value.real, value.imag) if isinstance(value, complex) else value
        if isinstance(value, tuple):
            if dtype.kind == "b":
                return b.map(operator.or_, *(b.map(operator.ne, part, 0.0) for part in value))
            return value
        if dtype.kind == "c":
            return self.converted(value, FLOAT.dtype), 0.0
        have = type_of(value).dtype.kind
        if dtype.kind == "b":
            return value if have == "b" else b.map(operator.ne, value, 0)
        if dtype.kind == "f":
            value = value if have == "f" else b.cast(value, FLOAT)
            if dtype.itemsize == 8:
                return value
            return (
                b.emit("map", [value], FLOAT, np.float32)
                if isinstance(value, Var)
                else float(np.float32(value))
            )
        if have == "f":
            fits = b.map(operator.lt, b.map(np.abs, value), LARGEST)
            b.check(fits, OverflowError, "this float does not fit an integer")
            value = value if isinstance(value, Var) or fits else 0
        value = value if have == "i" else b.cast(value, INT)
        if dtype.itemsize < 8:
            low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
            fits = b.map(
                operator.and_, b.map(operator.ge, value, low), b.map(operator.le, value, high)
            )
            b.check(fits, NotImplementedError, f"a value that wraps around in {dtype}")
        return value

    def apply(
        self, fn: Any, args: Sequence[Number], kinds: Sequence[Scalar], result: Scalar
    ) -> Number:
        b, name = self.b, NATIVE.get(fn, fn)
        if name in LOGICAL or name is operator.not_:
            return b.map(LOGICAL.get(name, name), *(self.converted(x, BOOL.dtype) for x in args))
        if name is np.where:
            test = self.converted(args[0], BOOL.dtype)
            first, second = (self.converted(x, result.dtype) for x in args[1:])
            if isinstance(first, tuple):
                return tuple(
                    b.map(np.where, test, *parts) for parts in zip(first, second, strict=True)
                )
            return b.map(np.where, test, first, second)
        dtype = self._working_type(name, kinds, result)
        # A special function may take its order as an integer, and then use another method.
        is_foreign = fn not in NATIVE and dtype.kind == "f" and loop_form_of(fn) is None
        wanted = [k.dtype if is_foreign and k.dtype.kind in "iu" else dtype for k in kinds]
        operands = [
            x if kind.dtype == want and isinstance(x, Var) else self.converted(x, want)
            for x, kind, want in zip(args, kinds, wanted, strict=True)
        ]
        if dtype.kind == "c":
            if name in DIVISIONS and result.origin != "numpy":
                b.check(
                    self.converted(operands[1], BOOL.dtype), ZeroDivisionError, "division by zero"
                )
            if name is np.power and isinstance(args[1], Var) and kinds[1].dtype.kind in "iu":
                return complexes.whole_power(b, operands[0], args[1])
            return complexes.apply(b, name, operands)
        if dtype.kind == "b":
            return b.map(ON_BOOLEANS.get(name, name), *operands)
        if dtype.kind != "f" and name is np.reciprocal:
            return self.converted(b.map(operator.truediv, 1.0, *operands), dtype)
        if dtype.kind != "f" and fn is np.power:  # the front end has checked `**`
            b.check(b.map(operator.ge, operands[1], 0), ValueError, "an exponent is negative")
        value = b.map(name, *operands)
        if result.origin != "numpy":
            self._check_as_python(fn, name, operands, value)
            if name in COMPARISONS and dtype.kind == "f":
                self._check_tie(args, operands)
        return (
            value
            if result.dtype.itemsize == 8 and isinstance(value, Var)
            else self.converted(value, result.dtype)
        )

    def _working_type(self, name: Any, kinds: Sequence[Scalar], result: Scalar) -> Any:
        is_complex = any(kind.dtype.kind == "c" for kind in kinds)
        if not is_complex and not (result.dtype.kind == "b" and name not in ON_BOOLEANS):
            return result.dtype
        common = np.result_type(
            *(k.dtype.type().item() if k.origin == "python" else k.dtype for k in kinds)
        )
        if name in COMPARISONS and common.kind in "biu":
            return INT.dtype
        return (
            FLOAT.dtype if name in (np.isnan, np.isinf, np.isfinite) and not is_complex else common
        )

    def bits(self, atom: Atom) -> int:
        if not isinstance(atom, Var):
            return int(atom).bit_length()
        return SMALL_BITS if atom in self.small else self._bits.get(atom, 64)

    def is_small(self, atom: Atom) -> bool:
        return self.bits(atom) <= SMALL_BITS + 4

    def stays_small(self, start: Atom, stop: Atom, step: int) -> bool:
        """Whether a loop's index does: by short steps it would take too long to get far."""
        if any(not isinstance(x, Var) and abs(x) >> SMALL_BITS for x in (start, stop)):
            return False
        return self.is_small(start) and (abs(step) <= LONGEST_STEP or self.is_small(stop))

    def allocates(self, lengths: Sequence[Var]) -> None:
        self._allocated += [n for n in lengths if n not in self.small]
        self.small.update(lengths)

    @contextlib.contextmanager
    def within(self) -> Iterator[None]:
        """For a block that may not run, and so proves nothing afterwards."""
        count = len(self._allocated)
        yield
        self.small.difference_update(self._allocated[count:])
        del self._allocated[count:]

    def _check_as_python(self, fn: Any, name: Any, operands: list[Atom], value: Atom) -> None:
        """Python raises, or widens, where the machine gives NaN or infinity, or wraps."""
        b, kind = self.b, type_of(value).dtype.kind
        if name in DIVISIONS:
            b.check(b.map(operator.ne, operands[1], 0), ZeroDivisionError, "division by zero")
        if name in (operator.lshift, operator.rshift):
            b.check(b.map(operator.ge, operands[1], 0), ValueError, "negative shift count")
        if kind == "f" and (name is np.power or _may_raise(fn)):
            fine = b.map(np.isfinite, value)
            for x in operands:
                fine = b.map(operator.or_, fine, b.map(operator.not_, b.map(np.isfinite, x)))
            b.check(fine, ValueError, "math domain or range error")
        if kind != "i" or not isinstance(value, Var):
            return
        sizes, adds = list(map(self.bits, operands)), name in (operator.add, operator.sub)
        if name not in (operator.add, operator.sub, operator.mul, np.power, operator.lshift):
            self._bits[value] = max(sizes)
        elif (adds and max(sizes) < 62) or (name is operator.mul and sum(sizes) <= 62):
            self._bits[value] = max(sizes) + 1 if adds else sum(sizes)
        elif not (adds and any(map(self.is_small, operands))):  # a counter has room to spare
            x, y = (b.cast(operand, FLOAT) for operand in operands)
            shifts = name is operator.lshift
            rough = b.map(operator.mul, x, b.map(np.exp2, y)) if shifts else b.map(name, x, y)
            fits = b.map(operator.lt, b.map(np.abs, rough), LARGEST)
            b.check(fits, NotImplementedError, "an integer that needs more than 64 bits")

    def _check_tie(self, args: Sequence[Atom], floats: list[Atom]) -> None:
        """Python compares an integer with a float exactly, where rounding it may make a tie."""
        b = self.b
        for given, other in zip(args, floats[::-1], strict=True):
            if type_of(given).dtype.kind == "i" and self.bits(given) > EXACT_BITS:
                fine = b.map(operator.lt, b.map(np.abs, other), 2.0**EXACT_BITS)
                if isinstance(fine, Var) or not fine:
                    fine = b.map(operator.or_, fine, b.map(operator.ne, *floats))
                b.check(fine, NotImplementedError, "an integer that a float cannot hold")


def _may_raise(fn: Any) -> bool:
    return fn.__name__ not in NEVER_RAISE and getattr(math, fn.__name__, None) is fn
