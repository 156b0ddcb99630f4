"""Calls to library functions that have a rule, or no derivative, and that are made for real.

The types of the results are learnt by trying the function on small arguments. Generated code
checks whatever about them could depend on the data.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import types
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import arrays, calls
from adcompiler.frontend.state import control
from adcompiler.frontend.state.machine import Machine, RareCase
from adcompiler.frontend.state.values import Missing, Value, is_array, is_constant, is_list
from adcompiler.ir.attributes import Python
from adcompiler.ir.library_calls import LibraryCall, Operand, spelled_call, spelling
from adcompiler.ir.nodes import NotTyped, Op, Var, is_number, type_of
from adcompiler.ir.types import BOOL, Array, Scalar, Type, is_supported, shape_of
from adcompiler.library.sizes import IS_LARGE
from adcompiler.rules import registry, triangles
from adcompiler.rules.elementwise import unseen
from adcompiler.runtime import effects, versions

# Natively their loop forms serve only for matrices so small that they are kept in registers.
TUNED = "np.linalg.cholesky", "np.linalg.solve", "np.linalg.inv", "substitute"
LARGEST_FOR_LOOPS = 4
TRIED_LENGTHS, LONGEST_TRIED = (5, 7), 16
TURNED_COMPLEX = "a real matrix has given a complex result"  # a key of `Machine.observed`
STRUCTURAL = "axis", "axes", "axis1", "axis2"  # integers that decide the rank of a result


def is_called(m: Machine, fn: Any, rule: Any, form: Any, args: Sequence[Value]) -> bool:
    """Whether to call `fn` itself, where `form` is what could be inlined in its place."""
    if _shorter_rule(m, fn, args) or (form is not None and _depends_on_size(m, fn)):
        return True
    if isinstance(rule, registry.Primitive) and not rule.from_user and form is not None:
        if not m.target.native or not args or _name(fn) not in TUNED:
            return False
        return any((n or math.inf) > LARGEST_FOR_LOOPS for n in _matrix_shape(m, args[0]))
    if isinstance(rule, registry.Primitive):
        return not rule.from_user
    if isinstance(rule, registry.Inert):
        return form is None
    # A definition may ask the real thing about constants, itself included.
    is_unknown = rule is None and form is None and m.scope_is_library
    return is_unknown and "." in _name(fn) and "random" not in _name(fn)


def _depends_on_size(m: Machine, fn: Any) -> bool:
    is_candidate = m.target.native and registry.loop_form_of(fn) is not None
    return is_candidate and _name(fn) in IS_LARGE and registry.definition_of(fn) is None


def _shorter_rule(m: Machine, fn: Any, args: Sequence[Value]) -> registry.Primitive | None:
    """A diagonal is a view. Only its definition follows writes, and only to a contiguous array."""
    if m.target.native or not args or not is_array(args[0]) or len(args[0].type.shape) < 2:
        return None
    may_copy = m.b.derived or args[0].type.layout != "contiguous"
    rules = triangles.TRIANGLES | (triangles.DIAGONALS if may_copy else {})
    return next((rule for known, rule in rules.items() if known is fn), None)


def _name(fn: Any) -> str:
    try:
        return "" if isinstance(fn, types.MethodType) or _is_of_a_ufunc(fn) else spelling(fn)
    except NotTyped:
        return ""


def _is_of_a_ufunc(fn: Any) -> bool:
    return isinstance(getattr(fn, "__self__", None), np.ufunc)


def _matrix_shape(m: Machine, a: Value) -> Sequence[int | None]:
    return shape_of(a.type)[-2:] if isinstance(a := m.definite(a), Var) else ()


def called(
    m: Machine, fn: Any, rule: Any, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    """The results, or `UNBOUND` if their types cannot be told."""
    if not _depends_on_size(m, fn):
        return _for_real(m, fn, rule, args, kwargs)

    def in_loops() -> Value:
        return calls.call(m, registry.loop_form_of(fn), args, kwargs)

    def for_real() -> Value:
        result = _for_real(m, fn, rule, args, kwargs)
        return in_loops() if result is Missing.UNBOUND else result

    return control.branch(m, calls.call(m, IS_LARGE[_name(fn)], args, kwargs), for_real, in_loops)


def _for_real(
    m: Machine, fn: Any, rule: Any, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    rule = _shorter_rule(m, fn, args) or rule
    if fn is unseen:
        fn, *args = m.constant(args[0], "a function"), *args[1:]
    if not _name(fn):
        return Missing.UNBOUND
    operands: list[Var] = []

    def template(name: str, value: Value) -> Any:
        value = m.definite(value)
        is_flag = isinstance(value, Var) and value.type == BOOL
        if is_constant(value) or is_flag or name in STRUCTURAL:
            return m.constant(value, f"`{name}`")
        if isinstance(value, tuple) and not isinstance(rule, registry.Primitive):
            return tuple(template(name, part) for part in value)
        is_nested = is_list(value) or isinstance(value, tuple)
        if not isinstance(value, Var) and not is_nested:
            m.refuse(f"these arguments of `{fn.__name__}`")
        operands.append(arrays.operand(m, value))
        return Operand(len(operands) - 1)

    names = _parameter_names(m, fn, rule, args, kwargs)
    if isinstance(rule, registry.Primitive) and any(isinstance(x, Var) for x in kwargs.values()):
        # A rule has derivatives only for what it is given by position.
        side: Any = rule.tangent or rule.pullback
        bound = versions.signature(side).bind(None, None, *args, **kwargs)
        args, kwargs = bound.args[2:], bound.kwargs
    given = tuple(map(template, names, args))
    named = tuple((key, template(key, value)) for key, value in kwargs.items())
    call = LibraryCall(spelled_call(fn, given, named), fn=fn, rule=rule, args=given, keywords=named)
    takes = tuple(map(type_of, operands))
    if (found := _result_types(call, takes, m.target.native)) is None:
        return Missing.UNBOUND
    group, kinds, may_turn_complex = found
    if may_turn_complex and TURNED_COMPLEX in m.observed:
        kinds = [Array(np.result_type(x.dtype, 1j), shape_of(x), "any") for x in kinds]
    call = replace(call, group=group, inert=isinstance(rule, registry.Inert))
    results = tuple(Var(kind, hint=fn.__name__) for kind in kinds)
    m.b.add(Op("primitive", tuple(operands), results, call, (), m.b.source, m.b.derived))
    if fn in triangles.DIAGONALS:
        arrays.assume_unwritten(m, operands[0], *results)
    if may_turn_complex and not m.target.native:  # native code checks all that it is handed
        require_kind(m, results[0])
    return call.grouped(results)


def require_kind(m: Machine, result: Var) -> None:
    """Check at run time that a real call has given the dtype and rank that the code expects."""
    expected = effects.kind_of(np.empty((0,) * len(shape_of(result.type)), result.type.dtype)[()])
    test = Python(f"checked(_0, {expected!r}, None) is not None", inert=True)
    m.check(m.b.emit("evaluate", [result], BOOL, test), RareCase, "no result")


def _parameter_names(m: Machine, fn: Any, rule: Any, args: Any, kwargs: Any) -> list[str]:
    """A rule takes only the arguments that it supports."""
    if not isinstance(rule, registry.Primitive):
        return parameter_names(fn, len(args))
    side: Any = rule.tangent or rule.pullback
    try:
        versions.signature(side).bind(None, None, *args, **kwargs)
    except TypeError:
        m.refuse(f"these arguments of `{fn.__name__}`")
    return parameter_names(side, len(args))[2:]


def parameter_names(fn: Any, spare: int) -> list[str]:
    """With so many more, for arguments that have no name."""
    try:
        names = list(versions.signature(fn).parameters)
    except (TypeError, ValueError):
        names = []
    return [*names, *["an argument"] * spare]


@functools.lru_cache(maxsize=1024)
def _result_types(
    call: LibraryCall, kinds: tuple[Type, ...], keeps_lengths: bool
) -> tuple[type | None, list[Type], bool] | None:
    """The class of a tuple of results, their types, and whether other data make them complex."""
    fixed = [n for kind in kinds for n in shape_of(kind) if n is not None and n <= LONGEST_TRIED]
    is_open = any(n not in fixed for kind in kinds for n in shape_of(kind))
    is_open |= any(isinstance(kind, Scalar) and kind.dtype.kind in "iu" for kind in kinds)
    trials = list(itertools.product((False, True), dict.fromkeys((*TRIED_LENGTHS, *fixed, 3))))
    outcomes = ((trial, _tried(call, kinds, *trial)) for trial in trials)
    worked = ((trial, outcome) for trial, outcome in outcomes if outcome is not None)
    if (first := next(worked, None)) is None:
        return None
    trial, (group, parts) = first
    is_primitive = isinstance(call.rule, registry.Primitive)
    if not is_primitive and any(type(part) is bool for part in parts):
        return None  # a question about memory or types, which a copy may answer differently
    second = next(worked, None) if is_open else first
    if second is not None and is_open and (second[0][0] != trial[0] or second[0][1] == trial[1]):
        second = None
    others = second[1][1] if second and is_primitive and keeps_lengths else [None] * len(parts)
    plausible = {*fixed} - {1} if is_open else None
    found = [_type_of_result(*pair, plausible) for pair in zip(parts, others, strict=True)]
    twisted = _tried(call, kinds, *trial, sign=-1.0) if is_primitive else None
    return group, found, twisted is not None and twisted[1][0].dtype != found[0].dtype


def _type_of_result(part: Any, other: Any, plausible: set[int] | None) -> Type:
    """A length is known if it is an argument's, and stayed when the open ones changed."""
    if not isinstance(part, np.ndarray):
        return type_of(part)
    agreed = map(operator.eq, part.shape, np.shape(other) or [None] * part.ndim)
    shape = tuple(n if same else None for n, same in zip(part.shape, agreed, strict=True))
    shape = tuple(n if plausible is None or n in plausible else None for n in shape)
    return Array(part.dtype, shape, "contiguous" if part.ndim < 2 and part.flags.forc else "any")


def _tried(
    call: LibraryCall, kinds: Sequence[Type], counts_one: bool, length: int, sign: float = 1.0
) -> tuple[type | None, list[Any]] | None:
    samples = [_sample(kind, length, 1 if counts_one else length, sign) for kind in kinds]
    args, kwargs = call.arguments(samples)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = call.fn(*args, **kwargs)
    except Exception:
        return None
    parts = list(result) if isinstance(result, tuple) else [result]
    for part in parts:
        if not (type(part) is np.ndarray or is_number(part)):
            return None
        if not is_supported(np.asarray(part).dtype):
            return None
        is_view = any(np.may_share_memory(part, sample) for sample in samples)
        if is_view and call.fn not in triangles.DIAGONALS:
            return None
    if sign < 0:
        parts = list(map(np.asarray, parts))
    return type(result) if isinstance(result, tuple) else None, parts


def _sample(kind: Type, length: int, count: int, sign: float) -> Any:
    """Floats lie between zero and one, and a square matrix is positive definite.

    With a negative `sign`, such a matrix has negative and complex eigenvalues instead.
    """
    if isinstance(kind, Scalar):
        number = kind.dtype.type(0.5 if kind.dtype.kind in "fc" else count)
        return number.item() if kind.origin == "python" else number
    shape = [length if n is None or n > LONGEST_TRIED else n for n in shape_of(kind)]
    if kind.dtype.kind not in "fc":
        return np.full(shape, kind.dtype.kind == "b", kind.dtype)
    values = np.linspace(0.3, 0.7, math.prod(shape)).reshape(shape)
    if len(shape) > 1:
        coupling = values + sign * np.swapaxes(values, -1, -2) if shape[-1] == shape[-2] else values
        values = 0.02 * coupling + 0.5 * sign * np.eye(shape[-2], shape[-1])
    return values.astype(kind.dtype)
