"""Operators and functions on the scalars of a kernel, as LLVM instructions."""

from __future__ import annotations

import inspect
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native import functions, words
from adcompiler.runtime.native.internals import declared, ir

F64, I64, I8, I1 = ir.DoubleType(), ir.IntType(64), ir.IntType(8), ir.IntType(1)
REGISTERS = {float: F64, int: I64, bool: I1}


@dataclass(frozen=True)
class Value:
    ir: Any
    type: Any  # float, int, bool, a pointer or a list


def as_value(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    value = value.item() if isinstance(value, np.generic) else value
    return Value(ir.Constant(REGISTERS[type(value)], value), type(value))


def converted(b: Any, value: Value, kind: Any) -> Value:
    if value.type == kind:
        return value
    if kind is bool:
        test = b.fcmp_unordered if value.type is float else b.icmp_signed
        return Value(test("!=", value.ir, value.ir.type(0)), bool)
    if kind is float:
        return Value((b.uitofp if value.type is bool else b.sitofp)(value.ir, F64), float)
    if value.type is bool:
        return Value(b.zext(value.ir, I64), int)
    return Value(c_call(b, "llvm.fptosi.sat.i64.f64", I64, value.ir), int)


def c_call(b: Any, name: str, result: Any, *args: Any, pure: bool = False) -> Any:
    callee = declared(b.module, name, ir.FunctionType(result, [a.type for a in args]))
    if pure:
        callee.attributes.add("readnone")
        callee.attributes.add("nounwind")
    return b.call(callee, args)


def common(b: Any, values: list[Value], least: Any = bool) -> list[Value]:
    kind = max([least, *(v.type for v in values)], key=[bool, int, float].index)
    return [converted(b, value, kind) for value in values]


COMPARISONS = {
    **{operator.eq: "==", operator.ne: "!=", operator.lt: "<"},
    **{operator.le: "<=", operator.gt: ">", operator.ge: ">="},
}
INSTRUCTIONS = {  # for floats, and for integers
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.neg: ("fneg", "neg"),
}
BITWISE = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor", operator.invert: "not_"}
INTRINSICS = {
    **{
        getattr(np, n): n
        for n in "sqrt floor ceil rint trunc copysign sin cos exp2 log2 log10".split()
    },
    **{np.abs: "fabs", abs: "fabs", np.power: "pow", words.fma: "fmuladd", words.exact_fma: "fma"},
}
C_LIBRARY = {
    **{getattr(np, n): n for n in ["cbrt", "expm1", "tan", "sinh", "cosh", "fmod", "hypot"]},
    **{
        getattr(np, f"arc{n}"): f"a{n}"
        for n in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]
    },
    **{math.erf: "erf", math.erfc: "erfc", math.gamma: "tgamma", math.lgamma: "lgamma"},
}
# Those written in the subset: for floats, and for integers.
WRITTEN: dict[Any, tuple[Any, Any]] = {
    np.exp: (functions.exp, functions.exp),
    np.log: (functions.log, functions.log),
    np.log1p: (functions.log1p, functions.log1p),
    np.tanh: (functions.tanh, functions.tanh),
    np.sign: (functions.sign, None),
    operator.mod: (functions.float_remainder, None),
    operator.floordiv: (functions.float_quotient, None),
    np.power: (None, functions.integer_power),
}
EXACT_ON_INTEGERS = np.floor, np.ceil, np.rint, np.trunc, operator.pos
INLINED = frozenset(filter(inspect.isfunction, vars(functions).values()))
INSTRUCTION_LIKE = times, unordered_add


def written_form(fn: Any, args: list[Any]) -> Any:
    if fn not in WRITTEN:
        return None
    on_floats, on_integers = WRITTEN[fn]
    is_whole = all(as_value(arg).type is not float for arg in args)
    return on_integers if is_whole else on_floats


def applied(b: Any, fn: Any, args: list[Value]) -> Value:
    if fn in (min, max) and len(args) > 2:
        return applied(b, fn, [applied(b, fn, args[:2]), *args[2:]])
    if fn in REGISTERS or fn in (np.float64, np.int64):
        return converted(b, args[0], {np.float64: float, np.int64: int}.get(fn, fn))
    if fn is np.where:
        first, second = common(b, args[1:]) if args[1].type in REGISTERS else args[1:]
        return Value(b.select(converted(b, args[0], bool).ir, first.ir, second.ir), first.type)
    if fn is words.from_bits:
        return Value(b.bitcast(args[0].ir, F64), float)
    if fn is operator.not_:
        return Value(b.not_(converted(b, args[0], bool).ir), bool)
    if fn in BITWISE:
        args = common(b, args)
        return Value(getattr(b, BITWISE[fn])(*(arg.ir for arg in args)), args[0].type)
    args = common(b, args, int)
    if (
        args[0].type is int
        and (result := _on_integers(b, fn, [arg.ir for arg in args])) is not None
    ):
        return Value(result, bool if result.type == I1 else int)
    result = _on_floats(b, fn, [arg.ir for arg in common(b, args, float)])
    return Value(result, {I1: bool, I64: int}.get(result.type, float))


def _on_integers(b: Any, fn: Any, args: list[Any]) -> Any:
    x, y = args[0], args[-1]
    if fn in COMPARISONS:
        return b.icmp_signed(COMPARISONS[fn], x, y)
    if fn in INSTRUCTIONS or fn in (unordered_add, np.square):
        return (
            b.mul(x, x)
            if fn is np.square
            else getattr(b, INSTRUCTIONS.get(fn, ("", "add"))[1])(*args)
        )
    if fn in (max, np.maximum, min, np.minimum):
        return b.select(b.icmp_signed(">" if fn in (max, np.maximum) else "<", y, x), y, x)
    if fn in (operator.lshift, operator.rshift):
        fits = b.icmp_unsigned("<", y, I64(64))
        if fn is operator.lshift:
            return b.select(fits, b.shl(x, y), I64(0))
        return b.ashr(x, b.select(fits, y, I64(63)))
    if fn in (operator.floordiv, operator.mod):
        return _divided(b, x, y)[fn is operator.mod]
    if fn is np.fmod:
        return b.srem(x, _safe_divisor(b, y))
    if fn in (abs, np.abs):
        return b.select(b.icmp_signed("<", x, I64(0)), b.neg(x), x)
    if fn is np.sign:
        return b.sub(*(b.zext(b.icmp_signed(test, x, I64(0)), I64) for test in "><"))
    return x if fn in EXACT_ON_INTEGERS else None


def _safe_divisor(b: Any, y: Any) -> Any:
    """One, in place of the two that may trap."""
    return b.select(b.or_(*(b.icmp_signed("==", y, I64(k)) for k in (-1, 0))), I64(1), y)


def _divided(b: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """Python's quotient and remainder. By zero both are zero, as in NumPy."""
    divisor = _safe_divisor(b, y)
    quotient, rest = b.sdiv(x, divisor), b.srem(x, divisor)
    rounds = b.and_(b.icmp_signed("!=", rest, I64(0)), b.icmp_signed("<", b.xor(rest, y), I64(0)))
    is_replaced = b.icmp_signed("!=", divisor, y)
    quotient = b.select(is_replaced, b.mul(x, y), b.sub(quotient, b.zext(rounds, I64)))
    return quotient, b.select(rounds, b.add(rest, y), rest)


def _on_floats(b: Any, fn: Any, args: list[Any]) -> Any:
    x, y = args[0], args[-1]
    if fn in COMPARISONS:
        return (b.fcmp_unordered if fn is operator.ne else b.fcmp_ordered)(COMPARISONS[fn], x, y)
    if fn in INSTRUCTIONS:
        return getattr(b, INSTRUCTIONS[fn][0])(*args)
    if fn in INTRINSICS:
        return c_call(b, f"llvm.{INTRINSICS[fn]}.f64", F64, *args)
    if fn in C_LIBRARY:
        return c_call(b, C_LIBRARY[fn], F64, *args, pure=True)
    if fn is times:
        is_zero = b.or_(*(b.fcmp_ordered("==", factor, F64(0)) for factor in args))
        return b.select(is_zero, F64(0), b.fmul(x, y))
    if fn in (np.maximum, np.minimum):  # NaN wins
        keeps = b.fcmp_ordered(">" if fn is np.maximum else "<", x, y)
        return b.select(b.or_(keeps, b.fcmp_unordered("uno", x, x)), x, y)
    if fn in (np.isnan, np.isinf, np.isfinite):
        size = c_call(b, "llvm.fabs.f64", F64, x)
        if fn is np.isnan:
            return b.fcmp_unordered("uno", x, x)
        return b.fcmp_ordered("==" if fn is np.isinf else "<", size, F64(math.inf))
    return {
        operator.truediv: lambda: b.fdiv(x, y),
        operator.pos: lambda: x,
        unordered_add: lambda: _unordered_sum(b, x, y),
        np.square: lambda: b.fmul(x, x),
        np.reciprocal: lambda: b.fdiv(F64(1), x),
        np.float32: lambda: b.fpext(b.fptrunc(x, ir.FloatType()), F64),
        max: lambda: b.select(b.fcmp_ordered(">", y, x), y, x),
        min: lambda: b.select(b.fcmp_ordered("<", y, x), y, x),
        words.bits_of: lambda: b.bitcast(x, I64),
    }[fn]()


def _unordered_sum(b: Any, x: Any, y: Any) -> Any:
    """A term that is a product may be added with one rounding, as BLAS would."""
    if getattr(y, "opname", "") == "fmul" and not y.flags:
        y.flags.append("contract")
    return b.fadd(x, y, flags=["reassoc", "contract", "nsz"])
