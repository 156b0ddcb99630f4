"""Callables that wrap a Python function, which we call rewritten in their place."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import operator
import re
import sys
import types
import typing
import weakref
from typing import Any

import numpy as np

from adcompiler.dynamic.record.reach import (
    ATOMS,
    behind_proxy,
    holds,
    python_function_of,
)
from adcompiler.dynamic.record.substitutes import Function, handles
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    attributes,
    calls,
    entrywise,
    indexing,
    iteration,
    jitted,
    mappings,
    opaque,
    values,
)

MEMOIZED = type(functools.cache(abs))
_SUBSCRIPTED = type(typing.SupportsAbs[float])  # as `Box[float]` is, for a generic class
_ONLY_MOVES = re.compile(
    r"LOAD_(FAST\w*|CONST|SMALL_INT|GLOBAL)|BUILD_(TUPLE|LIST|MAP|CONST_KEY_MAP)|LIST_\w+|DICT_MERGE"
    r"|MAP_ADD|RESUME|NOP|PRECALL|KW_NAMES|RETURN_VALUE|CALL\w*|STORE_FAST|POP_TOP"
)


def unwrapped(fn: Any) -> Function | None:
    """What to call in place of `fn`, if it is such a wrapper."""
    cls = type(fn)
    if cls is functools.partial:
        return lambda *args, **kwargs: functools.partial(
            calls.callee(fn.func), *fn.args, **fn.keywords
        )(*args, **kwargs)
    if cls is staticmethod:
        return calls.callee(fn.__func__)
    if cls is typing.NewType or cls in (weakref.ref, weakref.WeakMethod):
        return fn
    if cls is types.GenericAlias or cls is _SUBSCRIPTED:
        return calls.callee(fn.__origin__)
    if cls is weakref.CallableProxyType:
        return calls.callee(behind_proxy(fn))
    if cls is np.ufunc and (inner := python_function_of(fn)) is not None:
        return _where_varied(fn, functools.partial(_on_objects, fn, inner))
    if cls is MEMOIZED:
        return _memoized(fn)
    if cls in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
        return functools.partial(_getter, fn)
    if cls is np.vectorize and fn.signature is None:
        return _where_varied(fn, functools.partial(_vectorized, fn, fn.pyfunc, fn.excluded))
    return jitted.substitute(fn) if "numba" in sys.modules else None


def without_source(fn: Any) -> Function | None:
    """A twin of a function that only hands its arguments on, as generated wrappers do."""
    code, steps = fn.__code__, list(dis.get_instructions(fn))
    count = code.co_argcount + code.co_kwonlyargcount
    starred = code.co_varnames[count] if code.co_flags & inspect.CO_VARARGS else None
    is_packed = starred or any("TUPLE" in step.opname + step.argrepr for step in steps)
    for step, after in itertools.pairwise(steps):  # unpacking anything but `*args` may compute
        is_unpacked = after.opname in ("LIST_EXTEND", "CALL_FUNCTION_EX")
        if not _ONLY_MOVES.fullmatch(step.opname) or (is_unpacked and not is_packed):
            return None
        if is_unpacked and step.opname.startswith(("LOAD_FAST", "CALL")) and step.argval != starred:
            if after.opname != "CALL_FUNCTION_EX" or "TUPLE" not in step.argrepr:
                return None
    scope = {}
    for step in filter(lambda step: step.opname == "LOAD_GLOBAL", steps):
        if (name := step.argval) not in fn.__globals__:
            return None
        is_called = (step.arg or 0) & 1  # any other callee would need a `PUSH_NULL`
        if is_called or name not in scope:
            scope[name] = calls.callee(fn.__globals__[name]) if is_called else fn.__globals__[name]
    twin = types.FunctionType(code, scope, fn.__name__, fn.__defaults__, fn.__closure__)
    twin.__kwdefaults__ = fn.__kwdefaults__
    return twin


def _where_varied(fast: Any, recorded: Function) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        is_varied = holds(current(), (*args, *kwargs.values(), fast))
        return (recorded if is_varied else fast)(*args, **kwargs)

    return run


def _memoized(fn: Any) -> Function:
    """The real cache must neither keep a varied result, nor hand back one that is not."""

    constant: dict[Any, Any] = {}  # the calls that the real cache has been given

    def recorded(_slots: Any, /, *args: Any, **kwargs: Any) -> Any:
        return calls.callee(fn.__wrapped__)(*args, **kwargs)

    def run(*args: Any, **kwargs: Any) -> Any:
        tape = current()
        given = (*args, *kwargs.values())
        key = (*kwargs, *(v if type(v) in ATOMS else id(v) for v in given))
        is_new = key not in constant or mappings.varied_in(tape, given)
        if not is_new and fn.cache_info().currsize != fn.cache_info().maxsize:
            return fn(*args, **kwargs)  # a hit, whatever its arguments can reach by now
        if not holds(tape, (*given, fn.__wrapped__)):
            constant[key] = given
            return fn(*args, **kwargs)
        if fn not in tape.memos:
            tape.memos[fn] = functools.lru_cache(**fn.cache_parameters())(recorded)
        return tape.memos[fn](mappings.varied_in(tape, given), *args, **kwargs)

    return run


@handles(MEMOIZED.cache_clear)
def _forget(fn: Any) -> None:
    fn.cache_clear()
    current().memos.pop(fn, None)
    current().forget()


def _getter(getter: Any, owner: Any) -> Any:
    make, keys = getter.__reduce__()[:2]
    if type(getter) is operator.methodcaller:
        name, *args = list(getattr(make, "args", [])) + list(keys)
        return attributes.method(owner, name)(*args, **getattr(make, "keywords", {}))
    if type(getter) is operator.itemgetter:
        parts = [indexing.item(owner, key) for key in keys]
    else:
        parts = [functools.reduce(attributes.attribute, key.split("."), owner) for key in keys]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _on_objects(ufunc: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != ufunc.nin:
        return opaque.run(ufunc, args, kwargs)
    return entrywise.on_objects(fn, args, ufunc.nout)


def _vectorized(wrapper: Any, fn: Any, excluded: Any, /, *args: Any, **kwargs: Any) -> Any:
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    mapped = [key for key in given if key not in excluded]
    arrays = np.broadcast_arrays(*[values.as_array(given[key]) for key in mapped])
    if not arrays or not arrays[0].size:
        return opaque.run(wrapper, args, kwargs)
    recorded, results = calls.callee(fn), []
    for index in np.ndindex(arrays[0].shape):
        for key, array in zip(mapped, arrays, strict=True):
            given[key] = calls.call(np.ndarray.item, array, index)
        results.append(recorded(*map(given.get, range(len(args))), **{k: given[k] for k in kwargs}))
    columns = list(zip(*results, strict=True)) if type(results[0]) is tuple else [results]
    # `np.vectorize` takes the type of its first result, even where that truncates the others.
    kinds = wrapper.otypes or [np.asarray(c[0]).dtype for c in columns]
    outs = [
        values.converted(np.array, column, kind).reshape(arrays[0].shape)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    return tuple(outs) if type(results[0]) is tuple else outs[0]


def progress_bar(cls: Any) -> Function:
    def make(iterable: Any = None, *args: Any, **kwargs: Any) -> Any:
        items = iterable if iterable is None else iteration.each(iterable)
        if items is not iterable and hasattr(iterable, "__len__") and len(args) < 2:
            kwargs.setdefault("total", len(iterable))
        return cls(items, *args, **kwargs)

    return make
