"""Algebra that the builder applies to each elementwise operation as it is made."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.ir.nodes import Atom, Var, type_of, variables
from adcompiler.ir.types import BOOL, INT, Scalar, Type, fits, is_inexact
from adcompiler.runtime.arithmetic import times, unordered_add

if TYPE_CHECKING:
    from adcompiler.ir.builder import Builder

REFLEXIVE = {operator.eq: True, operator.le: True, operator.ge: True, operator.sub: 0}


def folded(b: Builder, fn: Any, args: Sequence[Atom], kind: Type) -> Atom | None:
    """Something simpler that equals `fn(*args)`, if there is one."""
    if Var not in map(type, args):
        value = _evaluated(fn, args)
        return _wrapped(value) if b.native and type(value) is int else value
    if all(isinstance(k := type_of(a), Scalar) and k.dtype.kind in "ib" for a in args):
        simpler = _of_integers(b, fn, args)
    else:
        # The user's `x * 1.0` makes a new array, and `x + 0.0` changes -0.0.
        simpler = _of_floats(b, fn, args) if b.derived else None
    if isinstance(simpler, Var) and not (
        fits(simpler.type, kind) if b.derived else simpler.type == kind
    ):
        return None
    return simpler


def _evaluated(fn: Any, args: Sequence[Atom]) -> Atom | None:
    try:
        with np.errstate(all="ignore"):
            result = fn(*args)
    except (ArithmeticError, ValueError):
        return None  # left for run time, on the paths that reach it
    return result[()] if isinstance(result, np.ndarray) else result


def _wrapped(number: int) -> int:
    """As native code would have it. Where Python's integers must not wrap, a check says so."""
    return (number + 2**63) % 2**64 - 2**63


def _equals(atom: Atom, number: float) -> bool:
    return not isinstance(atom, Var) and atom == number


def _inner(b: Builder, atom: Atom, *fns: Any) -> tuple[Atom, ...] | None:
    op = b.definitions.get(atom) if isinstance(atom, Var) else None
    return op.args if op and op.name == "map" and op.attr in fns else None


def _negated(b: Builder, atom: Atom) -> Var | None:
    """`x`, if this is `-x` of one float or complex number. An integer may wrap instead."""
    inner = _inner(b, atom, operator.neg)
    kind = inner and type_of(inner[0])
    return inner[0] if inner and isinstance(kind, Scalar) and is_inexact(kind) else None


def _is_count(b: Builder, atom: Atom, depth: int = 0) -> bool:
    """Whether it is a length or, in Python where nothing wraps, a sum or product of some."""
    if not isinstance(atom, Var):
        return type(atom) is int and atom >= 0
    parts = _inner(b, atom, operator.add, operator.mul, min) if depth < 3 and not b.native else None
    if parts and atom.type == INT:
        return all(_is_count(b, part, depth + 1) for part in parts)
    return atom in b.definitions and b.definitions[atom].name in ("dim", "length")


def _which_side(b: Builder, fn: Any, x: Atom, y: Atom) -> Atom | None:
    """A test that only tells which side of a branch gave `x`, as that for a `break` does."""
    branch = b.definitions.get(x) if isinstance(x, Var) and not isinstance(y, Var) else None
    if branch is None or branch.name != "if":
        return None
    sides = [block.yields[branch.results.index(x)] for block in branch.blocks]
    if variables(sides) or fn(sides[0], y) == fn(sides[1], y):
        return None
    test = branch.args[0]
    return b.cast(test, BOOL) if fn(sides[0], y) else b.map(operator.not_, test)


def _are_one_length(b: Builder, x: Atom, y: Atom) -> bool:
    first, second = b.definitions.get(x), b.definitions.get(y)
    if not first or not second or not first.name == second.name == "dim":
        return False
    return (first.args, first.attr) == (second.args, second.attr)


def _of_integers(b: Builder, fn: Any, args: Sequence[Atom]) -> Atom | None:
    if fn is np.where and not isinstance(args[0], Var):
        is_alike = b.derived or type_of(args[1]).dtype == type_of(args[2]).dtype
        return (args[1] if args[0] else args[2]) if is_alike else None
    if len(args) != 2:
        return None
    x, y = args
    if fn in REFLEXIVE and (x is y or _are_one_length(b, x, y)):
        return REFLEXIVE[fn] if b.derived or b.native or type_of(x) == type_of(y) == INT else None
    if fn in (operator.add, operator.mul, operator.and_, max) and not isinstance(x, Var):
        x, y = y, x
    if fn in (operator.lt, operator.eq) and not b.native and (test := _which_side(b, fn, x, y)):
        return test
    if fn is operator.and_ and y is True:
        return x
    if fn is operator.or_ and (x is True or y is True) and type_of(x) == type_of(y):
        return True
    if type_of(x).dtype.kind == "b" and _equals(y, 0) and fn in (operator.ne, operator.eq):
        return x if fn is operator.ne else b.map(operator.not_, x)
    if fn in (operator.mul, operator.floordiv) and _equals(y, 1):
        return x
    if fn is operator.mul and _equals(y, 0) and (b.derived or type_of(x) == type_of(y)):
        return 0 if b.derived or b.native or type(y) is bool else y
    if fn is max and _equals(y, 0) and (inner := _inner(b, x, max)) and _equals(inner[1], 0):
        return x
    if _equals(y, 0) and fn in (max, operator.ge) and _is_count(b, x):
        return x if fn is max else True
    if fn in (operator.add, operator.sub) and _equals(y, 0):
        return x
    if fn in (operator.add, operator.sub) and type(y) is int and b.derived:
        shift = y if fn is operator.add else -y
        for inner_fn, sign in ((operator.add, 1), (operator.sub, -1)):
            if (inner := _inner(b, x, inner_fn)) and type(inner[1]) is int:
                total = shift + sign * inner[1]
                return b.plus(inner[0], total) if total >= 0 else b.minus(inner[0], -total)
    return None


def _of_floats(b: Builder, fn: Any, args: Sequence[Atom]) -> Atom | None:
    """Only identities that keep every bit, apart from the sign of zero."""
    if fn is np.where and not isinstance(args[0], Var):
        chosen = args[1] if args[0] else args[2]
        return chosen if isinstance(chosen, Var) else None
    if fn is operator.neg and (inner := _negated(b, args[0])):
        return inner
    if len(args) != 2:
        return None
    x, y = args
    if fn in (np.power, operator.pow) and b.native and not isinstance(y, Var):
        return _constant_power(b, x, y)
    if fn in (operator.mul, times) and not b.native and (inner := _negated(b, x)):
        return b.map(operator.neg, b.map(fn, inner, y))  # outwards, to where it is added
    if fn in (operator.mul, times, unordered_add) and not isinstance(x, Var):
        x, y = y, x
    if fn in (times, unordered_add) and _equals(y, 0) and isinstance(x.type, Scalar):
        return x if fn is unordered_add else 0.0
    if fn is times and not isinstance(y, Var) and y != 0 and math.isfinite(abs(y)):
        return b.map(operator.mul, *args)
    if fn in (operator.mul, operator.truediv, np.power) and _equals(y, 1):
        return x
    if fn is operator.mul and _equals(y, -1) and x.type.dtype.kind == "f":
        return b.map(operator.neg, x)
    return b.minus(x, inner) if fn is operator.add and (inner := _negated(b, y)) else None


def _constant_power(b: Builder, x: Var, exponent: float) -> Atom | None:
    """Small whole and half powers as products, which vectorise and are far cheaper than `pow`."""
    if x.type.dtype.kind != "f" or not abs(exponent) <= 16 or 2 * exponent % 1:
        return None
    if exponent < -1:  # the other way round, its slope would leave the range of floats far sooner
        return b.map(np.power, b.map(operator.truediv, 1.0, x), -exponent)
    if exponent < 0:
        return b.map(operator.truediv, 1.0, b.map(np.power, x, -exponent))
    if exponent in (0, 0.5, 1):
        return {0: 1.0, 1: x}[int(exponent)] if exponent != 0.5 else b.map(np.sqrt, x)
    if exponent % 2 == 0:
        return b.map(np.square, b.map(np.power, x, exponent / 2))
    rest = exponent % 1 or 1
    return b.map(operator.mul, b.map(np.power, x, exponent - rest), b.map(np.power, x, rest))
