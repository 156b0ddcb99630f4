"""Subclasses of `ndarray`, and other objects that NumPy lets decide what its functions mean.

NumPy would call their hooks from C. We call them in the same order, rewritten, and compute on
plain views of the same memory. So masked arrays and arrays with units need no rules.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Obstructed, Reason, is_users
from adcompiler.dynamic.record.reach import NUMERIC, holds, varied_refs
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.substitutes import handles
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    calls,
    definitions,
    helpers_of_numpy,
    library,
    opaque,
    values,
)
from adcompiler.dynamic.semantics.protocols import is_seen, lookup
from adcompiler.rules.registry import definition_of, rule_of
from adcompiler.runtime.trees import leaves, per_class

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

DISPATCHER: Any = type(np.sum)  # which asks its arguments for `__array_function__`
_UFUNCS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "invert": np.invert},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute},
}
_REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
# A class may override these members of `ndarray`, and NumPy computes the same for it.
_NO_ARITHMETIC = {
    *("__new__", "__init__", "__array_finalize__", "__array_priority__", "__class_getitem__"),
    *("__repr__", "__str__", "__format__", "__reduce__", "__reduce_ex__", "__setstate__"),
    *("__copy__", "__deepcopy__", "__hash__", "__doc__", "tobytes", "tofile", "dump", "dumps"),
}
_HELP = "convert it with `np.asarray` first; for a masked array, use a plain mask."
_CHANGED = Reason(
    "cannot differentiate this use of an array",
    "it belongs to a subclass of `ndarray` that changes the entries of the result.",
    _HELP,
)
_FINALIZED = Reason(
    "cannot differentiate through an attribute of this array",
    "`__array_finalize__` computes it from varied values, in a way that cannot be repeated.",
    "copy the attribute there as it is, or make it a property.",
)


def body_of(fn: Any) -> Any:
    """What runs if no argument takes the call over."""
    return fn.__wrapped__ if type(fn) is DISPATCHER else fn


def is_subclassed(value: Any) -> bool:
    return type(value) is not np.ndarray and issubclass(type(value), np.ndarray)


@per_class
def has_hooks(cls: type) -> bool:
    """Whether NumPy's functions treat such an object otherwise than as the array of its entries."""
    if issubclass(cls, np.ndarray):
        return cls is not np.ndarray and not issubclass(cls, np.memmap | np.recarray)
    return cls not in NUMERIC and any(lookup(cls, f"__array_{k}__") for k in ("ufunc", "function"))


@per_class
def has_own_finalizer(cls: type) -> bool:
    hook = lookup(cls, "__array_finalize__")
    return type(hook) is types.FunctionType and is_users(hook.__module__)


def finalized(new: Any, operands: Args) -> Any:
    """`new`. NumPy has run its `__array_finalize__` unrecorded; if that made floats, repeat it."""
    if type(new) is np.ndarray or not has_own_finalizer(type(new)):
        return new
    tape, state = current(), getattr(new, "__dict__", {})
    arrays = [v for v in (*hooked_in(operands), *operands) if isinstance(v, np.ndarray)]
    if not arrays or id(new) in map(id, arrays):
        return new
    parent = next((v for v in arrays if type(v) is type(new)), arrays[0])
    handed_on = {id(v) for array in arrays for v in leaves(getattr(array, "__dict__", {}))}
    before, floats = dict(state), list(leaves(state))
    made = [v for v in floats if id(v) not in handed_on and not holds(tape, (v,))]
    if not made or not holds(tape, arrays):
        return new
    state.clear()
    calls.call(type(new).__array_finalize__, new, parent)
    again = list(leaves(state))
    if len(again) != len(floats) or not all(map(np.array_equal, again, floats)):
        state.clear()
        state.update(before)
        opaque.spoil(made, varied_refs(tape, arrays), _FINALIZED)
    state.update(before | state)
    return new


def hooked_in(given: Any) -> Iterator[Any]:
    for value in given:
        if (cls := type(value)) is list or cls is tuple:
            if not NUMERIC.issuperset(map(type, value)):
                yield from hooked_in(value)
        elif cls not in NUMERIC and has_hooks(cls):
            yield value


@per_class
def _changes_arithmetic(cls: type) -> bool:
    own = cls.__mro__[: cls.__mro__.index(np.ndarray)]
    names = {name for base in own for name in vars(base)} - _NO_ARITHMETIC
    return any(hasattr(np.ndarray, name) for name in names - {"__module__"})


def _overriding(given: Any, hook: str) -> list[Any]:
    """One object of each class that has this hook of its own: subclasses first, then leftmost."""
    found: list[Any] = []
    for value in hooked_in(given):
        cls = type(value)
        if lookup(cls, hook) not in (None, vars(np.ndarray)[hook]) and cls not in map(type, found):
            parents = (k for k, other in enumerate(found) if issubclass(cls, type(other)))
            found.insert(next(parents, len(found)), value)
    return found


def call(fn: Any, args: Args, kwargs: Kwargs) -> Any:
    """`fn(*args, **kwargs)`, for a library function of which some argument `has_hooks`."""
    ufunc, method = fn, "__call__"
    if type(getattr(fn, "__self__", None)) is np.ufunc:
        ufunc, method = fn.__self__, fn.__name__
    given = (*args, *kwargs.values())
    if type(ufunc) is not np.ufunc:
        owners = _overriding(given, "__array_function__") if type(fn) is DISPATCHER else []
        if not owners:
            return _by_default(fn, args, kwargs)
        classes = tuple(dict.fromkeys(map(type, hooked_in(given))))
        return _by_hooks(owners, "__array_function__", fn, (fn, classes, args, kwargs), {}, args)
    if method in ("reduce", "accumulate"):
        named = zip(("axis", "dtype", "out"), args[1:], strict=False)
        args, kwargs = args[:1], dict(named) | kwargs
    elif method == "__call__" and len(args) > fn.nin:
        args, kwargs = args[: fn.nin], kwargs | {"out": args[fn.nin :]}
    kwargs = dict(kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        kwargs["out"] = out if type(out) is tuple else (out,)
    if owners := _overriding(given, "__array_ufunc__"):
        return _by_hooks(owners, "__array_ufunc__", fn, (ufunc, method, *args), kwargs, args)
    return _wrapped(fn, args, kwargs)


def _by_hooks(
    owners: list[Any], hook: str, fn: Any, given: Args, kwargs: Kwargs, args: Args
) -> Any:
    for owner in owners:
        result = calls.call(lookup(type(owner), hook), owner, *given, **kwargs)
        if result is not NotImplemented:
            return result
    kinds = ", ".join(type(arg).__name__ for arg in args)
    raise TypeError(f"no implementation of `{opaque.name_of(fn)}` was found for {kinds}")


@handles(np.ndarray.__array_ufunc__)
def _default_ufunc(_: Any, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if _overriding((*args, *kwargs.values()), "__array_ufunc__"):
        return NotImplemented
    if method != "__call__" and type(kwargs.get("out")) is tuple:
        (kwargs["out"],) = kwargs["out"]
    return calls.call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


@handles(np.ndarray.__array_function__)
def _default_function(_: Any, fn: Any, classes: Any, args: Args, kwargs: Kwargs) -> Any:
    if not all(issubclass(cls, np.ndarray) for cls in classes):
        return NotImplemented
    if next(hooked_in((*args, *kwargs.values())), None) is None:
        return calls.call(fn, *args, **kwargs)
    return _by_default(fn, args, kwargs)


def _by_default(fn: Any, args: Args, kwargs: Kwargs) -> Any:
    """What a function does where no hook takes over. One in Python may call overridden methods."""
    body, hooked = body_of(fn), list(hooked_in((*args, *kwargs.values())))
    are_arrays = all(map(is_subclassed, hooked))
    if are_arrays and (type(body) is types.BuiltinFunctionType or all(map(_is_ordinary, hooked))):
        return on_entries(fn, args, kwargs, body)
    if type(body) not in (types.FunctionType, types.MethodType):
        return _refused(fn, args, kwargs)
    tape, owner = current(), (body.__self__,) if type(body) is types.MethodType else ()
    first = len(tape.steps)
    result = helpers_of_numpy.follow(getattr(body, "__func__", body), (*owner, *args), kwargs)
    is_known = rule_of(fn) is not None or definition_of(fn) is not None
    if are_arrays and is_known and _is_obstructed(tape.steps[first:]):
        return on_entries(fn, args, kwargs, body)  # it gave the entries to compiled code
    return result


def _is_obstructed(steps: list[Any]) -> bool:
    return any(type(step) is Obstructed and step.reason for step in steps)


def _is_ordinary(array: Any) -> bool:
    cls: type = type(array)
    if cls.__module__.startswith("numpy.ma") and hasattr(cls, "mask"):
        return not np.ma.is_masked(array)
    return not _changes_arithmetic(cls)


def _refused(fn: Any, args: Args, kwargs: Kwargs) -> Any:
    cls = type(next(hooked_in((*args, *kwargs.values()))))
    cause = f"it is handed a {cls.__name__}, which gives it another meaning."
    return definitions.refused(fn, args, kwargs, cause, _HELP)


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if is_subclassed(value) else value


def _on_plain(fn: Any, args: Args, kwargs: Kwargs) -> Any:
    return calls.call(fn, *_plain(args), **{key: _plain(value) for key, value in kwargs.items()})


def _wrapped(fn: Any, args: Args, kwargs: Kwargs) -> Any:
    """A ufunc, whose results go through the `__array_wrap__` of the operand that ranks highest."""
    if not all(map(is_subclassed, hooked_in((*args, *kwargs.values())))):
        return _refused(fn, args, kwargs)
    is_call, targets = type(fn) is np.ufunc, kwargs.get("out", ())
    result = _on_plain(fn, args, kwargs if is_call or not targets else kwargs | {"out": targets[0]})
    results = list(result) if type(result) is tuple else [result]
    ranked = sorted(filter(is_subclassed, args), key=lambda array: -array.__array_priority__)
    if ranked and ranked[0].__array_priority__ < 0 and np.ndarray in map(type, args):
        ranked = []
    for k, part in enumerate(results if result is not None else ()):
        target = targets[k] if targets else None
        context = (fn, (*args, *targets), k) if is_call else None
        if target is not None:
            results[k] = _wrap(target, target, context, False) if is_subclassed(target) else target
        elif ranked and kwargs.get("subok", True):
            results[k] = _wrap(ranked[0], values.as_array(part), context, not np.ndim(part))
    return tuple(results) if type(result) is tuple else results[0]


def _wrap(owner: Any, array: Any, context: Any, as_scalar: bool) -> Any:
    hook, given = lookup(type(owner), "__array_wrap__"), (owner, array, context, as_scalar)
    counts = (n for n in (4, 3) if not is_seen(hook) or library.accepts(hook, n, ()))
    return calls.call(hook, *given[: next(counts, 2)])


@handles(np.ndarray.__array_wrap__)
def _default_wrap(owner: Any, array: Any, /, *rest: Any, **options: Any) -> Any:
    wrapped = np.ndarray.__array_wrap__(owner, array, *rest, **options)
    return finalized(_grafted(wrapped, array), (owner,))


def on_entries(fn: Any, args: Args, kwargs: Kwargs, real: Any = None) -> Any:
    """Call a function that reads the entries alone. The real call gives its results their class."""
    ours = _on_plain(fn, args, kwargs)
    if ours is None or kwargs.get("out") is not None:
        return kwargs.get("out")
    theirs = _grafted((real or fn)(*args, **kwargs), ours)
    for part in theirs if isinstance(theirs, tuple | list) else (theirs,):
        finalized(part, args)
    return theirs


def _grafted(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, tuple | list):
        parts = list(map(_grafted, theirs, ours))
        return getattr(type(theirs), "_make", type(theirs))(parts)
    tape = current()
    if values.kind_of(ours) not in "fc" or (source := tape.ref(ours)) is None:
        return theirs
    if not isinstance(theirs, np.ndarray):
        theirs = values.detached(theirs)
    elif tape.ref(theirs) is not None:
        return theirs  # a view
    if not np.array_equal(np.ravel(np.asarray(theirs)), np.ravel(np.asarray(ours)), True):
        return opaque.tainted(theirs, (ours,), _CHANGED)
    if np.shape(theirs) != np.shape(ours):  # as a matrix has two axes, whatever it is made from
        source = tape.ref(calls.call(np.reshape, _plain(ours), np.shape(theirs)))
    tape.steps.append(Entrywise(tape.result(theirs), ((source, 1.0),)))
    return theirs


def method(unbound: Any, array: Any, args: Args, kwargs: Kwargs) -> Any:
    """One of `ndarray`'s own methods that compute. They do so by ufuncs, which may be hooked."""
    name = unbound.__name__
    if not _overriding((array, *args), "__array_ufunc__") or name in ("dot", "put", "choose"):
        return on_entries(unbound, (array, *args), kwargs)
    if name in _REDUCTIONS:
        names = ("axis", *["dtype"] * (name in ("sum", "prod")), "out", "keepdims")
        options = {"axis": None} | dict(zip(names, args, strict=False)) | kwargs
        return call(_REDUCTIONS[name].reduce, (array,), options)
    if name == "cumsum" and array.ndim == 1 and not any(args) and not any(kwargs.values()):
        return call(np.add.accumulate, (array,), {})
    return _refused(unbound, (array, *args), kwargs)


def by_ufunc(op: Any, *operands: Any) -> Any:
    """What one of `ndarray`'s own operators does."""
    name = op.__name__.rstrip("_")
    if name in _UFUNCS:
        return calls.call(_UFUNCS[name], *operands)
    return calls.call(_UFUNCS[name[1:]], *operands, out=operands[:1])


def defers(array: Any, other: Any) -> bool:
    """Whether NumPy leaves an operator to the other operand."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return getattr(other, "__array_priority__", -1e6) > array.__array_priority__


def binary(op: Any, a: Any, b: Any) -> Any:
    """An arithmetic operator, one of whose operands `is_subclassed`."""
    name = op.__name__.rstrip("_")
    attempts = [(f"__{name}__", a, b), (f"__r{name}__", b, a)]
    if type(a) is not type(b) and isinstance(b, type(a)):
        attempts.reverse()
    for special, first, second in attempts:
        if is_seen(hook := lookup(type(first), special)):
            if (result := calls.callee(hook)(first, second)) is not NotImplemented:
                return result
        elif isinstance(first, np.ndarray | np.generic):
            if first is b or not defers(a, b):
                return by_ufunc(op, a, b)
        elif hook is not None and type(first).__module__ != "builtins":
            break
    return opaque.run(op, (a, b), {}, only_reads=True)


def item(array: Any, index: Any) -> Any:
    """`ndarray.__getitem__`: a view keeps its class, and a single entry has none."""
    theirs = np.ndarray.__getitem__(array, index)
    if isinstance(theirs, np.ndarray) and np.may_share_memory(
        np.asarray(theirs), np.asarray(array)
    ):
        return finalized(theirs, (array,))
    ours = calls.call(operator.getitem, np.asarray(array), index)
    return finalized(_grafted(theirs, ours), (array,)) if isinstance(theirs, np.ndarray) else ours
