"""Calls. A Python function is inlined; a library function is an operation, or its definition."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import gast
import numpy as np

from adcompiler.frontend.evaluate import (
    arrays,
    attributes,
    delegating,
    handlers,
    helpers,
    identity,
    iteration,
    jitted,
    primitives,
    statements,
)
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.inputs.gathering import is_library, lookup
from adcompiler.frontend.python import ahead, natures, operations
from adcompiler.frontend.source import source_of
from adcompiler.frontend.state import pools, scopes
from adcompiler.frontend.state.machine import HOOKS, INTRINSICS, Machine, Unhandled
from adcompiler.frontend.state.scopes import LEAVING, RETURNED, RUNNING
from adcompiler.frontend.state.values import (
    Builtin,
    Choice,
    Closure,
    Iterator,
    Missing,
    Opaque,
    Partial,
    Ref,
    Scope,
    Stream,
    Value,
    is_array,
    is_constant,
    is_list,
    is_record,
)
from adcompiler.ir.indexing import Mismatch
from adcompiler.ir.nodes import NotTyped, is_number
from adcompiler.ir.scalars import FLAT
from adcompiler.rules import overwriting, registry
from adcompiler.runtime import trees, versions
from adcompiler.runtime.errors import SourceError

NEVER_INLINED = tuple(
    f"adcompiler.{part}" for part in "api driver inspection export dynamic runtime.memory".split()
)


def call(
    m: Machine, fn: Value, args: Sequence[Value], kwargs: dict[str, Value] | None = None
) -> Value:
    fn, kwargs = m.present(fn), kwargs or {}
    if isinstance(fn, Partial):
        return call(m, fn.function, [*fn.args, *args], fn.kwargs | kwargs)
    if isinstance(fn, Closure):
        return _inline(m, fn, args, kwargs)
    if isinstance(fn, Choice):
        return operations.by_cases(m, fn, lambda: call(m, fn, args, kwargs))
    if isinstance(fn, Builtin):
        return operations.carry_out(m, None, args, kwargs, functools.partial(_built_in, m, fn))
    if is_record(fn) or isinstance(fn, Opaque):
        return call(m, attributes.load(m, fn, "__call__"), args, kwargs)
    m.check(is_constant(fn) and callable(fn), TypeError, "this value is not callable")
    if isinstance(fn, natures.Method):
        return operations.required(m, fn, *args, **kwargs)
    for hook in HOOKS:
        if (special := hook(fn)) is not None:
            return call(m, special, args, kwargs)
    if spared := overwriting.spared(fn, args, kwargs):
        result = call(m, fn, spared.args, spared.kwargs)
        arrays.spoil(m, spared.flags)
        return result
    is_numerical = natures.module_of(fn).startswith(("numpy", "scipy"))
    model = functools.partial(_modelled, m, fn, is_numerical)
    return operations.carry_out(m, fn, args, kwargs, model, takes_arrays=is_numerical)


def _built_in(m: Machine, fn: Builtin, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    try:
        return _carry_out(m, fn.run, args, kwargs)
    except Unhandled:
        m.refuse("a call with these arguments")


def _modelled(
    m: Machine, fn: Any, is_numerical: bool, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    if is_numerical:  # NumPy asks an object what to do, which no model does
        args, kwargs = (
            list(map(_seen, [m] * len(args), args)),
            {k: _seen(m, v) for k, v in kwargs.items()},
        )
    if isinstance(getattr(fn, "__self__", None), str):
        args = tuple(map(functools.partial(_as_tuple, m), args))
        args = m.constant(args, "text") if fn.__name__ != "format" else args
    if (
        _is_pure(fn)
        and is_constant((*args, *kwargs.values()))
        and (result := _folded(m, fn, args, kwargs)) is not Missing.UNBOUND
    ):
        return result
    if is_numerical and _is_better_real(m, fn, args):
        if (result := operations.interpreted(m, fn, args, kwargs, True)) is not Missing.UNBOUND:
            return result
    before = len(m.b.definitions)
    mark = m.mark() if delegating.is_wanted(m, fn) else None
    result = _call_by_identity(m, fn, args, kwargs)
    if mark:
        result = delegating.delegated(m, mark, fn, args, kwargs, result)
    if not m.scope_is_library and is_library(getattr(fn, "__module__", "numpy")):
        ahead.note_origin(m, fn, args, kwargs, len(m.b.definitions) - before, result)
    return result


def _seen(m: Machine, value: Value) -> Value:
    if isinstance(value, Opaque) and value.fold:
        return value.fold()
    if type(value) is tuple or is_list(value) and isinstance(value.fields["items"], tuple):
        for part in value if type(value) is tuple else value.fields["items"]:
            _seen(m, part)
    return m.definite(value) if isinstance(value, Opaque | Choice) else value


def _is_better_real(m: Machine, fn: Any, args: Sequence[Value]) -> bool:
    """On constants, a definition would only add code to compile, and a way to differ."""
    if m.scope_is_library or not m.target.repeats or isinstance(fn, type):
        return False
    if registry.definition_of(fn) is None or _is_hashable(fn) and fn in INTRINSICS:
        return False
    return any(is_array(x) and x.type.dtype.name not in ("float64", "int64", "bool") for x in args)


def _call_by_identity(
    m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    if _is_hashable(fn) and fn in INTRINSICS:
        try:
            return _carry_out(m, INTRINSICS[fn], args, kwargs)
        except Unhandled:
            pass
    try:
        return call_declared(m, fn, args, kwargs)
    except Unhandled:
        m.refuse(f"these arguments of `{getattr(fn, '__name__', 'this function')}`")


def call_declared(
    m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value], ruled: bool = False
) -> Value:
    """With `ruled`, the caller has seen to the user's rule, and wants only the value."""
    rule = None if ruled else registry.rule_of(fn)
    body = registry.definition_of(fn)
    if isinstance(rule, registry.Elementwise) or _is_hashable(fn) and fn in FLAT:
        if not m.target.native or arrays.has_native_form(fn) or body is None:
            return _carry_out(m, functools.partial(arrays.elementwise, fn), args, kwargs)
    elif body is None:
        body = registry.loop_form_of(fn) if m.target.native else registry.array_form_of(fn)
    if any(body is open_call for open_call, _ in m.calls[-1:]):
        body = None  # a definition that calls its own function means the real one
    if primitives.is_called(m, fn, rule, body, args):
        if (result := primitives.called(m, fn, rule, args, kwargs)) is not Missing.UNBOUND:
            return result
    if body is not None:
        return _inline(m, body, args, kwargs)
    if jitted.is_compiled(fn):
        return jitted.called(m, fn, args, kwargs)
    if isinstance(fn, type) and _is_constructible(fn):
        return _construct(m, fn, args, kwargs)
    if (
        isinstance(fn, types.FunctionType)
        and _may_inline(fn.__globals__.get("__name__") or "")
        and (rule is None or isinstance(rule, registry.Inert))
    ):
        return _inline(m, fn, args, kwargs)
    return m.refuse(f"this call to `{getattr(fn, '__name__', type(fn).__name__)}`")


def _is_constructible(cls: Any) -> bool:
    return trees.is_record(cls) or hasattr(cls, "_fields") or issubclass(cls, Model)


def _as_tuple(m: Machine, value: Value) -> Value:
    return tuple(iteration.unpacked(m, value)) if isinstance(value, Iterator) else value


def _may_inline(module: str) -> bool:
    return not trees.is_foreign(module) and not module.startswith(NEVER_INLINED)


def _is_hashable(fn: Any) -> bool:
    try:
        return hash(fn) is not None
    except TypeError:
        return False


def _is_pure(fn: Any) -> bool:
    owner = getattr(fn, "__self__", None)
    if isinstance(owner, str | tuple | range | int | float) or owner is math or owner is operator:
        return True
    pure = (abs, divmod, pow, round, int, float, complex, bool, str, ord, chr, np.dtype, np.finfo)
    more = (np.iinfo, np.issubdtype, np.promote_types, np.can_cast, np.broadcast_shapes)
    return isinstance(fn, np.ufunc) or any(fn is other for other in (*pure, *more))


def _folded(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    try:
        with np.errstate(all="ignore"):
            result = fn(*args, **kwargs)
    except Exception as error:
        m.fail(type(error), str(error), certain=True)
    if isinstance(result, list):
        return m.new_list(result)
    return Missing.UNBOUND if isinstance(result, np.ndarray) and not is_number(result) else result


@functools.cache
def _signature(handler: Callable[..., Value]) -> inspect.Signature:
    return versions.signature(handler)


def _carry_out(
    m: Machine, handler: Callable[..., Value], args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    try:
        return handler(m, *args, **kwargs)
    except Mismatch as mismatch:
        m.fail(ValueError, str(mismatch))
    except NotTyped as refusal:
        if refusal.obstacle.where is None:
            m.refuse(refusal.obstacle.what)
        raise
    except TypeError as error:
        # With no frame of the handler's own in the traceback, it did not take these arguments.
        if error.__traceback__ is not None and error.__traceback__.tb_next is None:
            raise Unhandled from None
        raise


def _bind(m: Machine, fn: Any, node: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Any:
    spec = node.args
    positional = [p.id for p in (*spec.posonlyargs, *spec.args)]
    by_keyword = [p.id for p in (*spec.args, *spec.kwonlyargs)]
    values = dict(zip(positional, args, strict=False))
    extra: dict[str, Value] = {}
    for name, value in kwargs.items():
        m.check(name not in values or name not in by_keyword, TypeError, f"two values for `{name}`")
        (values if name in by_keyword else extra)[name] = value
    if not spec.vararg and len(args) > len(positional) or extra and not spec.kwarg:
        if is_library(getattr(fn, "__module__", None)):
            m.refuse(f"these arguments of `{getattr(node, 'name', 'this function')}`")
        m.fail(TypeError, "the arguments do not fit the function")
    for name in (*positional, *by_keyword):
        if name not in values:
            if isinstance(fn, Closure):
                default = fn.defaults.get(name, Missing.UNBOUND)
            else:
                default = m.inputs.default_of(fn, name)
            values[name] = scopes.bound(m, default, TypeError, f"no value for `{name}`")
    if spec.vararg:
        values[spec.vararg.id] = tuple(args[len(positional) :])
    if spec.kwarg:
        values[spec.kwarg.id] = m.new_dict(extra)
    return values


def _inline(m: Machine, fn: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    if isinstance(fn, Closure):
        node, parent = fn.node, fn.scope
        function, source, in_library = parent.function, parent.source, parent.is_library
    else:
        try:
            source = source_of(fn)
        except SourceError:
            m.refuse(f"this call to `{fn.__name__}`, whose source cannot be found")
        node, parent, function = source.tree, None, fn
        in_library = is_library(fn.__globals__.get("__name__"))
    callee, depth = fn if parent is None else node, len(m.nested_since)
    values = _bind(m, fn, node, args, kwargs)
    names, _, is_generator = scopes.facts(node)
    caller, context = m.where, (*m.context, id(m.node), id(node))

    def run(on_yield: Callable[[Value], Any] | None = None, may_stop: bool = False) -> Value:
        frame = m.new(object, {LEAVING: RUNNING, RETURNED: Missing.UNREAD})
        m.calls.append((callee, depth))
        try:
            with m.restoring():
                first = next(iter(values.values()), None)
                m.scope = Scope(
                    frame, names, parent, function, source, in_library, first, on_yield, may_stop
                )
                m.context = context
                if not m.scope.is_library:
                    m.caller, m.file, m.node = caller, m.scope.source.file, node
                for name, value in values.items():
                    scopes.store(m, name, value)
                return _run_body(m, node)
        finally:
            m.calls.pop()

    def stream(take: Callable[[Value], Any], may_stop: bool) -> None:
        consumer = m.place()

        def on_yield(value: Value) -> Any:
            with m.restoring(), handlers.past_handlers():
                m.go_to((*consumer[:4], m.context, consumer[5]))
                return take(value)

        run(on_yield, may_stop)

    if is_generator:
        helpers.refuse_recursion(m, fn, in_library)
        return iteration.once(m, Stream(stream))
    return helpers.called(m, fn, node, in_library, values, run)


def _run_body(m: Machine, node: Any) -> Value:
    if isinstance(node, gast.Lambda):
        statements.enter(m, node.body)
        return m.evaluate(node.body)
    if isinstance(node.body[-1], gast.Return):
        statements.run(m, node.body)
    else:
        statements.run(m, [*node.body, gast.copy_location(gast.Return(None), node.body[-1])])
    return scopes.state(m, RETURNED)


def _construct(m: Machine, cls: Any, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    if issubclass(cls, tuple):
        if lookup(cls, "__new__").__func__.__code__.co_filename != "<string>":
            m.refuse("a named tuple with its own `__new__`")
        for name, value in (fields := _generated(m, cls.__new__, args, kwargs)).items():
            m.name(value, name)
        return identity.new_tuple(m, tuple.__new__(cls, fields.values()))
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:
        if cls is not types.SimpleNamespace or args:
            m.refuse("a class with its own `__new__` or metaclass")
        return pools.made(m, m.new(cls, dict(kwargs)), cls)
    m.check(not inspect.isabstract(cls), TypeError, "this class is abstract")
    instance, init = m.new(cls, {}), m.inputs.member_of(cls, "__init__")
    if not isinstance(init, types.FunctionType):
        m.check(not args and not kwargs, TypeError, "this class takes no arguments")
    elif dataclasses.is_dataclass(cls) and init.__code__.co_filename == "<string>":
        _initialise(m, instance, init, _generated(m, init, args, kwargs))
    else:
        call(m, init, [instance, *args], kwargs)
    return pools.made(m, instance, cls)


def _generated(
    m: Machine, method: Any, args: Sequence[Value], kwargs: dict[str, Value]
) -> dict[str, Value]:
    """The arguments of a method that the standard library wrote for a class, in order."""
    try:
        given = _signature(method).bind(None, *args, **kwargs).arguments
    except TypeError as error:
        m.fail(TypeError, str(error))
    names = list(_signature(method).parameters)[1:]
    return {n: given[n] if n in given else m.inputs.default_of(method, n) for n in names}


def _initialise(m: Machine, instance: Ref, init: Any, given: dict[str, Value]) -> None:
    """Do what a dataclass's `__init__` does, which may have been written for a base class."""
    owner: Any = next(base for base in instance.cls.__mro__ if "__init__" in vars(base))
    store = attributes.store_plainly if owner.__dataclass_params__.frozen else attributes.store
    for field in dataclasses.fields(owner):
        value = given.pop(field.name, Missing.UNBOUND)
        omitted = value is Missing.UNBOUND or "_HAS_DEFAULT_FACTORY" in getattr(value, "reason", "")
        if omitted and field.default_factory is not dataclasses.MISSING:
            value = call(m, m.inputs.attribute_of(field, "default_factory"), [])
        elif omitted and field.default is not dataclasses.MISSING:
            if not trees.has_slots(owner):
                continue  # it is read from the class
            value = m.inputs.attribute_of(field, "default")
        if value is not Missing.UNBOUND:
            store(m, instance, field.name, value)
    if "__post_init__" in init.__code__.co_names:
        call(m, m.inputs.member_of(instance.cls, "__post_init__"), [instance, *given.values()])
