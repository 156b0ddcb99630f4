"""Operators and ufuncs, with Numba's promotion, wrapping and errors."""

from __future__ import annotations

import operator as o
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adcompiler.frontend.jitted import internals, loops
from adcompiler.frontend.jitted.path import BOOL, C128, F64, I64, U32, U64, Kind, Path, Step, Value

UFUNCS: dict[Any, np.ufunc] = {
    **{o.add: np.add, o.sub: np.subtract, o.mul: np.multiply, o.truediv: np.divide},
    **{o.floordiv: np.floor_divide, o.mod: np.mod, o.pow: np.power, o.neg: np.negative},
    **{o.and_: np.bitwise_and, o.or_: np.bitwise_or, o.xor: np.bitwise_xor, o.invert: np.invert},
    **{o.lshift: np.left_shift, o.rshift: np.right_shift, o.pos: np.positive},
}
COMPARISONS = o.lt, o.le, o.gt, o.ge, o.eq, o.ne
DIVISIONS = o.truediv, o.floordiv, o.mod
# Their low bits depend only on the low bits of the operands.
WRAPPING = o.add, o.sub, o.mul, o.neg, o.pos, o.and_, o.or_, o.xor, o.invert
ORDINARY = {F64, I64}


class Fused(NamedTuple):
    """Part of an array expression. Numba computes the whole as it would on numbers, and only
    then converts to the `dtype` that the arrays' types give.

    Or a number that counts as a uint64, unless it next meets a signed one and so wraps back.
    """

    entries: Value
    dtype: np.dtype[Any]


def settled(path: Path, value: Value) -> Value:
    return converted(path, *value) if type(value) is Fused else value


def converted(path: Path, value: Value, dtype: np.dtype[Any]) -> Value:
    kind = path.kind(value)
    if kind is None or kind.dtype == dtype:
        return value
    if dtype == U64 and path.is_typed:
        # Numba treats all unsigned numbers alike, so a narrower one can stand in while it fits.
        if kind.dtype.kind != "u":
            value = converted(path, value, I64)
            path.assume(path.call(o.eq, path.call(o.rshift, value, 32), 0), "a large uint64")
        return converted(path, value, U32)
    if kind.dtype.kind == "c" != dtype.kind and dtype != BOOL:
        value = path.call(np.real, value)
    return path.cast(value, dtype)


def _signature(fn: Any, kinds: Sequence[Kind]) -> tuple[Sequence[Kind], Kind] | None:
    dtypes = {kind.dtype for kind in kinds}
    is_operator = fn in UFUNCS or fn in COMPARISONS
    if dtypes <= ORDINARY and is_operator:  # asking Numba would first load all its tables
        common = Kind(F64 if F64 in dtypes or fn is o.truediv else I64)
        return [common] * len(kinds), Kind(BOOL) if fn in COMPARISONS else common
    return internals.signature(fn, tuple(kinds))


def operate(path: Path, fn: Any, raises: bool, is_inner: bool, operands: Sequence[Value]) -> Value:
    """An operator or ufunc. With `raises`, dividing a number by zero does."""
    if any(type(x) is Fused for x in operands):
        operands = _with_unsigned_settled(path, fn, operands)
    values = [x.entries if type(x) is Fused else x for x in operands]
    kinds: Any = list(map(path.kind, values))
    if None in kinds or fn is o.matmul:
        return path.call(fn, *(settled(path, x) for x in operands))
    if all(kind.ndim is None for kind in kinds):
        return on_entries(path, fn, raises, values, kinds)
    nominal = [
        Kind(x.dtype, kind.ndim) if type(x) is Fused else kind
        for x, kind in zip(operands, kinds, strict=True)
    ]
    if (dtype := _array_result(path, fn, nominal)) is None:
        return path.call(fn, *(settled(path, x) for x in operands))
    is_alike = all(kind.dtype == dtype != BOOL for kind in kinds)
    if is_alike and fn in WRAPPING and not is_inner:
        return path.call(fn, *values)
    result = on_entries(path, fn, False, values, kinds)
    if (kind := path.kind(result)) is None or kind.dtype == dtype:
        return result
    return Fused(result, dtype) if is_inner else converted(path, result, dtype)


def _with_unsigned_settled(path: Path, fn: Any, operands: Sequence[Value]) -> Sequence[Value]:
    if fn in WRAPPING and any(type(x) is not Fused and path.kind(x) == Kind(I64) for x in operands):
        return operands
    return [
        settled(path, x) if type(x) is Fused and path.kind(x.entries) == Kind(I64) else x
        for x in operands
    ]


def _array_result(path: Path, fn: Any, kinds: Sequence[Kind]) -> np.dtype[Any] | None:
    if isinstance(fn, np.ufunc) and all(kind.dtype == F64 for kind in kinds):
        return fn.resolve_dtypes((*[F64] * fn.nin, None))[-1]
    if path.is_typed and Kind(U32) in kinds and all(k.dtype.kind in "biu" for k in kinds):
        path.assume(False, "an array of integers beside an unsigned number")
    found = _signature(fn, kinds)
    return found and found[1].dtype


def on_entries(
    path: Path, fn: Any, raises: bool, values: Sequence[Value], kinds: Sequence[Kind]
) -> Value:
    """What Numba does on numbers, for each entry of what may be arrays."""
    if isinstance(fn, np.ufunc):
        return _ufunc(path, fn, values, kinds)
    if (found := _signature(fn, [Kind(kind.dtype) for kind in kinds])) is None:
        return path.call(fn, *values)
    dtype = found[1].dtype
    if fn in COMPARISONS:
        return path.call(fn, *_promoted(path, values, kinds, found[0][0].dtype))
    if dtype == BOOL:
        return path.call(np.logical_not if fn is o.invert else fn, *values)
    are_numbers = all(kind.ndim is None for kind in kinds)
    if fn in (o.neg, o.invert) and kinds[0].dtype.kind in "iu" and kinds[0].dtype.itemsize < 8:
        if path.is_typed and kinds[0].dtype == U32:  # which may stand in for a uint64
            path.assume(False, "the negative or complement of an unsigned number")
        return converted(path, path.call(fn, *values), dtype)  # Numba widens these afterwards
    if dtype.kind in "iu":
        return _on_integers(path, fn, raises, values, dtype, are_numbers)
    if fn is o.pow:
        return converted(path, _power(path, values, kinds, dtype, are_numbers), dtype)
    if fn is not o.truediv or any(kind.dtype != I64 for kind in kinds):
        values = _promoted(path, values, kinds, dtype)
    if fn in DIVISIONS and are_numbers and not path.known(values[1]):
        if not raises:
            return path.call(UFUNCS[fn], *values)
        path.require_divisor(*values)
    return path.call(fn, *values)


def _promoted(
    path: Path, values: Sequence[Value], kinds: Sequence[Kind], dtype: np.dtype[Any]
) -> list[Value]:
    """The operands, converted wherever NumPy would not compute in `dtype` by itself."""
    is_widest = dtype in (F64, C128) and any(kind.dtype == dtype for kind in kinds)
    return [
        x if is_widest and (k.dtype.kind in "biu" or k.dtype == F64) else converted(path, x, dtype)
        for x, k in zip(values, kinds, strict=True)
    ]


def _power(
    path: Path, values: Sequence[Value], kinds: Sequence[Kind], dtype: Any, are_numbers: bool
) -> Value:
    base, exponent = values
    is_literal = type(path.known(exponent)) is int
    if is_literal or kinds[1].dtype == I64 and kinds[0].dtype == dtype:
        base = converted(path, base, dtype)
    else:
        base, exponent = _promoted(path, values, kinds, dtype)
    # Python's own would give a complex number, or raise.
    return path.call(o.pow if is_literal or not are_numbers else np.power, base, exponent)


def _on_integers(
    path: Path, fn: Any, raises: bool, values: Sequence[Value], dtype: Any, are_numbers: bool
) -> Value:
    work = U64 if dtype == U64 and not path.is_typed else I64
    if work != dtype == U64 and fn in (o.pow, o.lshift):
        path.assume(False, "a power or shift of an unsigned number")
    given = [converted(path, x, work) for x in values]
    if fn is o.pow and not (type(n := path.known(given[1])) is int and n >= 0):
        if raises:
            path.require_divisor(1, path.call(loops.divisor_of_power, *given))
        result = path.call(loops.integer_power, *given)
    elif fn in DIVISIONS and not path.known(given[1]):
        if raises:
            path.require_divisor(*given)
        result = path.call(fn if raises else UFUNCS[fn], *given)
    else:
        grows = are_numbers and fn in (o.add, o.sub, o.mul, o.pow, o.lshift)
        result = path.call(UFUNCS[fn] if grows and path.may_overflow(fn, *given) else fn, *given)
    return converted(path, result, dtype)


def _ufunc(path: Path, fn: np.ufunc, values: Sequence[Value], kinds: Sequence[Kind]) -> Value:
    dtypes = {kind.dtype for kind in kinds}
    if dtypes == {F64} or (found := _signature(fn, [Kind(k.dtype) for k in kinds])) is None:
        return path.call(fn, *values)
    dtype = found[1].dtype
    if dtype == BOOL or fn is np.ldexp or any(d.kind == "c" != dtype.kind for d in dtypes):
        return path.call(fn, *(widened(path, x) if len(dtypes) > 1 else x for x in values))
    if dtype == U64 and path.is_typed:
        path.assume(False, "an array of uint64")
    return converted(path, path.call(fn, *_promoted(path, values, kinds, dtype)), dtype)


def widened(path: Path, value: Value) -> Value:
    """So that comparing it with a Python float does not round that."""
    kind = path.kind(value)
    return converted(path, value, F64) if kind and kind.dtype.kind == "f" else value


def is_plain_update(path: Path, fn: Any, target: Value, operand: Value) -> bool:
    """Whether `target += operand`, or the like, means what it does in NumPy."""
    kind, other = path.kind(target), path.kind(operand)
    if kind is None or other is None or fn is o.matmul:
        return True
    if kind.ndim is None:
        return kind.dtype == F64 and other.dtype in ORDINARY and fn in (o.add, o.sub, o.mul)
    is_alike = kind.dtype == other.dtype or (kind.dtype in (F64, C128) and other.dtype in ORDINARY)
    return is_alike and not overlaps(path, target, [operand])


def in_place(path: Path, fn: Any, raises: bool, target: Value, operand: Value) -> Value:
    kind = path.kind(target)
    if kind is not None and kind.ndim is None:
        return operate(path, fn, raises, False, [target, operand])
    if is_plain_update(path, fn, target, operand):
        return path.in_place(fn, target, operand)
    return into(path, UFUNCS[fn], target, [target, operand])


def overlaps(path: Path, out: Value, operands: Sequence[Value]) -> bool:
    arrays = [x for x in operands if x is not out and (kind := path.kind(x)) and kind.ndim]
    return any(path.may_overlap(out, x) for x in arrays)


def into(path: Path, fn: np.ufunc, out: Value, operands: Sequence[Value]) -> Value:
    """`fn(*operands, out)`. Numba goes entry by entry, and makes no copy of what overlaps."""
    dtype = path.kind(out).dtype  # type: ignore[union-attr]

    def entry(path: Path, *values: Value) -> Value:
        return converted(path, _ufunc(path, fn, values, list(map(path.kind, values))), dtype)  # type: ignore[arg-type]

    if overlaps(path, out, operands):
        return in_order(path, Step(entry), out, operands)
    path.store(out, ..., entry(path, *operands))
    return out


def in_order(path: Path, entry: Step, out: Value, operands: Sequence[Value]) -> Value:
    """Fill an array that overlaps an operand, in Numba's order."""
    if path.may_be_transposed(out):
        cause = "it overlaps an operand, and Numba's order of writing follows its layout."
        path.refuse("this update of a transposed array", cause, "copy the operand first.")
    path.call(loops.entry_by_entry, entry, out, tuple(operands))
    return out
