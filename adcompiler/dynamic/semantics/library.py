"""Calls to library functions, by their rule or their definition in the registry."""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np

from adcompiler.dynamic.record.reach import NUMBERS, NUMERIC, holds, is_soon_clear
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    calls,
    definitions,
    entrywise,
    helpers_of_numpy,
    indexing,
    opaque,
    pandas_objects,
    primitives,
    protocols,
    rearranging,
    scalars,
    spoiling,
    subclasses,
    values,
)
from adcompiler.rules import overwriting
from adcompiler.rules.registry import (
    Elementwise,
    Inert,
    Primitive,
    Rearranges,
    definition_of,
    rule_of,
)
from adcompiler.runtime import versions
from adcompiler.runtime.errors import ADError
from adcompiler.runtime.trees import is_labelled

_MOST_INSPECTED = 50  # objects
_UFUNC_OPTIONS = {"out", "where", "dtype", "casting", "order", "subok"}


def handler(fn: Any) -> Function:
    rule = rule_of(fn)
    if not isinstance(rule, Elementwise):
        return lambda *args, **kwargs: call(fn, args, kwargs)
    plan = entrywise.plan_of(rule)

    def elementwise(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == len(plan) and NUMERIC.issuperset(map(type, args)):
            return entrywise.apply(fn, plan, args)
        return call(fn, args, kwargs)

    return scalars.with_short_cut(fn, elementwise)


def call_unknown(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(fn) is np.ufunc or type(fn) is subclasses.DISPATCHER or _is_ufunc_method(fn):
        return call(fn, args, kwargs)
    if helpers_of_numpy.has_python_body(special := protocols.lookup(type(fn), "__call__")):
        return helpers_of_numpy.follow(special, (fn, *args), kwargs)
    return helpers_of_numpy.follow(fn, args, kwargs)


def _is_ufunc_method(fn: Any) -> bool:
    return type(fn) is types.BuiltinMethodType and type(fn.__self__) is np.ufunc


def with_no_rule(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return opaque.run(fn, args, kwargs)
    except Exception as error:
        if isinstance(error, ADError) or not definitions.has_stand_in(args, kwargs):
            raise
    cause = "it has no derivative rule, and is handed an object that was built from varied values."
    return definitions.refused(fn, args, kwargs, cause)


def call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`fn(*args, **kwargs)` by what the registry knows of it, or else as an opaque call."""
    try:
        return _call(fn, args, kwargs)
    except np.linalg.LinAlgError:  # a handler may take over, at this one point
        if (observer := current().observer) is not None and holds(current(), args):
            observer.failed()
        raise


def _call(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if type(fn) is not np.ufunc and len(args) > 1 and (names := _names_from_out(fn, len(args))):
        args, kwargs = (
            args[: -len(names)],
            dict(zip(names, args[-len(names) :], strict=True)) | kwargs,
        )
    rule, given = rule_of(fn), (*args, *kwargs.values())
    has_out = kwargs.get("out") is not None or (type(fn) is np.ufunc and len(args) > fn.nin)
    if isinstance(rule, Inert) and not has_out:
        return fn(*args, **kwargs)
    is_plain = NUMERIC.issuperset(map(type, given))
    has_hooks = not is_plain and next(subclasses.hooked_in(given), None) is not None
    # An array's unit may lead to a whole registry. It is quicker to follow the call than to look.
    if (
        is_soon_clear(current(), given, _MOST_INSPECTED)
        if has_hooks
        else not holds(current(), given)
    ):
        may_read = current().files and not is_plain
        return opaque.run(fn, args, kwargs) if may_read else fn(*args, **kwargs)
    if not is_plain:
        for value in given:
            if type(value) in NUMERIC:
                continue
            if is_labelled(value):
                return pandas_objects.call(fn, args, kwargs)
            if id(value) in current().table and not isinstance(value, np.ndarray):
                return opaque.run(fn, args, kwargs)  # a tainted object: no rule knows its insides
        if has_hooks:
            return subclasses.call(fn, args, kwargs)
    if type(fn) is np.ufunc and (kwargs or has_out) and _UFUNC_OPTIONS.issuperset(kwargs):
        return _with_ufunc_options(fn, args, **kwargs)
    if "overwrite_input" in kwargs:
        return spoiling.partitioning(fn, args, kwargs)
    if spared := overwriting.spared(fn, args, kwargs):
        return spoiling.overwriting(fn, args, kwargs, spared)
    if "out" in kwargs:
        target, rest = kwargs["out"], {key: v for key, v in kwargs.items() if key != "out"}
        result = calls.call(fn, *args, **rest)
        return result if target is None else indexing.copy_into(target, result, casting="unsafe")
    if isinstance(rule, Elementwise) and not kwargs and len(args) == len(rule.partials):
        read = _as_python_number if opaque.module_of(fn) == "math" else values.as_operand
        return entrywise.apply(fn, entrywise.plan_of(rule), tuple(map(read, args)))
    if isinstance(rule, Rearranges):
        return rearranging.apply(fn, rule.data, args, kwargs)
    if isinstance(rule, Primitive) and (fitted := primitives.fit(rule, args, kwargs)):
        return primitives.by_library_rule(fn, rule, *fitted)
    if (definition := definition_of(fn)) is not None:
        return definitions.apply(fn, definition, args, kwargs)
    if rule is None:
        return helpers_of_numpy.follow(subclasses.body_of(fn), args, kwargs)
    return definitions.refused(fn, args, kwargs, definitions.unsupported(kwargs))


@functools.lru_cache(maxsize=4096)
def _names_from_out(fn: Any, count: int) -> tuple[str, ...]:
    """The names of the last of `count` positional arguments, if `out` is the first of those."""
    if fn is np.concatenate or fn is np.dot:  # which have no signature in older versions
        return ("out",) if count == 3 else ()
    try:
        bound = versions.signature(fn).bind_partial(*range(count))
    except (TypeError, ValueError):
        return ()
    names = tuple(bound.arguments)
    return names[names.index("out") :] if "out" in names and len(names) == count else ()


def has_its_own_meaning(value: Any) -> bool:
    """Whether NumPy's functions do something else for `value` than for the array of its entries."""
    return subclasses.has_hooks(type(value))


def _as_python_number(value: Any) -> Any:
    return value if type(value) in NUMBERS else calls.call(float, value)


def _with_ufunc_options(
    fn: Any,
    args: tuple[Any, ...],
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: Any = "K",
    subok: bool = True,
) -> Any:
    operands, targets = args[: fn.nin], args[fn.nin :] or (out if type(out) is tuple else (out,))
    if dtype is not None:
        with np.errstate(all="ignore"):
            fn(*operands, dtype=dtype, casting=casting)  # which raises if it may not cast them
        if not isinstance(rule_of(fn), Inert):
            operands = tuple(values.converted(np.asarray, v, dtype) for v in operands)
    # Entries outside `where` are computed too, and may be invalid.
    with np.errstate(all=None if where is True else "ignore"):
        computed = calls.call(fn, *operands)
    results = list(computed) if fn.nout > 1 else [computed]
    if order != "K":
        results = [
            values.converted(np.asarray, v, order=order) if np.ndim(v) else v for v in results
        ]
    for k, target in enumerate(targets):
        if target is not None:
            results[k] = indexing.copy_into(target, results[k], where, casting)
    return tuple(results) if fn.nout > 1 else results[0]


@functools.lru_cache(maxsize=4096)
def accepts(fn: Any, count: int, keywords: tuple[str, ...], partly: bool = False) -> bool:
    """Whether `fn` can be called with that many arguments by position, and those by keyword."""
    signature = versions.signature(fn, follow_wrapped=False)
    try:
        (signature.bind_partial if partly else signature.bind)(
            *[0] * count, **dict.fromkeys(keywords)
        )
    except TypeError:
        return False
    return True
