"""Calls to a library function that has a definition, and to the methods of stand-ins.

The real function runs first, and the caller gets its result: value, type, memory order, sharing
and exceptions. The definition gives only the derivative. Where it fails, or computes another
value, that derivative would be of some other function, so the call is refused.
"""

from __future__ import annotations

import contextvars
import functools
import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.reach import ATOMS, NUMBERS, holds
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.dynamic.record.tape import current, overlaps, root_of, suspended
from adcompiler.dynamic.semantics import calls, library, opaque, values
from adcompiler.library.stand_ins import METHODS, OPERATORS, StandIn, Twinned
from adcompiler.rules import registry
from adcompiler.runtime import trees, versions
from adcompiler.runtime.errors import NonDifferentiableError, Obstacle, UnsupportedError

ANOTHER_WAY = "write it another way, or give a function around it a rule with `pullback_of`."
_ANOTHER_VALUE = "the formula for its derivative does not hold for these arguments."
_REFLECTED = {f"__r{name}__": getattr(operator, name) for name in OPERATORS}

# Whether a definition is running whose result will be compared, so that its own calls need not be.
_is_compared = contextvars.ContextVar("adcompiler.is_compared", default=False)


class _NotPlain(Exception):
    """An argument may run the user's code, or be used up, so only one function can have it."""


class _Differs(Exception):
    """The definition's result is not the real function's."""


def apply(fn: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`fn(*args, **kwargs)`, recorded by `definition`."""
    if not library.accepts(definition, len(args), tuple(kwargs)):
        unknown = _unknown(definition, kwargs)
        known = {key: v for key, v in kwargs.items() if key not in unknown}
        fits = library.accepts(definition, len(args), tuple(known))
        if not fits or not _are_defaults(fn, unknown):
            return refused(fn, args, kwargs, unsupported(unknown))
        kwargs = known
    real = None if registry.runs_once(fn) else fn
    return _run(fn, real, calls.callee(definition), args, kwargs)


def of_stand_in(fn: Any, recorded: Function) -> Function:
    """What to call for a function of our library, given what records it."""
    if fn not in METHODS:
        return recorded

    def method(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not library.accepts(fn, len(args) + 1, tuple(kwargs)):
            return refused(fn, (owner, *args), kwargs, unsupported(_unknown(fn, kwargs)))
        return _run(fn, _real_method(owner, fn.__name__), recorded, (owner, *args), kwargs)

    return method


def _real_method(owner: Any, name: str) -> Any:
    if name in _REFLECTED:  # the real left operand may never have let it come to that
        return lambda right, left: _REFLECTED[name](left, right)
    if not hasattr(getattr(owner, "_real", None), name) or name in ("__iter__", "__bool__"):
        return None
    return lambda real, *args, **kwargs: getattr(real, name)(*args, **kwargs)


def _run(fn: Any, real: Any, recorded: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        if real is None or _is_compared.get():
            raise _NotPlain
        given, options = _plain(args), dict(zip(kwargs, _plain([*kwargs.values()]), strict=True))
    except _NotPlain:
        pass
    else:
        return _compared(fn, functools.partial(real, **options), given, recorded, args, kwargs)
    try:
        return recorded(*args, **kwargs)
    except (UnsupportedError, NonDifferentiableError) as error:
        if _is_located(error):
            raise
        cause = _cause(error)
    return refused(fn, args, kwargs, cause)


def _compared(
    fn: Any, real: Any, given: Any, recorded: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    with suspended():
        theirs = real(*given)
    token = _is_compared.set(True)
    try:
        with np.errstate(all="ignore"):
            return _Graft(real, given).of(theirs, recorded(*args, **kwargs))
    except (UnsupportedError, NonDifferentiableError) as error:
        if _is_located(error):
            raise
        cause = _cause(error)
    except (MemoryError, RecursionError):
        raise
    except _Differs:
        cause = _ANOTHER_VALUE
    except Exception as error:
        cause = f"its derivative does not support these arguments ({error})."
    finally:
        _is_compared.reset(token)
    return refused(fn, args, kwargs, cause)


def _is_located(error: Exception) -> bool:
    return any(isinstance(part, Obstacle) and part.where for part in error.args)


def _cause(error: Exception) -> str:
    return " ".join(f"{getattr(part, 'what', part)}." for part in error.args)


def _plain(value: Any) -> Any:
    """`value` for the real function: with the real object in place of each stand-in."""
    cls = type(value)
    if cls in ATOMS or cls is np.ndarray and not value.dtype.hasobject:
        return value
    if cls is tuple or cls is list:
        return value if ATOMS.issuperset(map(type, value)) else cls(map(_plain, value))
    if isinstance(value, StandIn):
        if value._real is None:
            raise _NotPlain
        return value._real
    if isinstance(value, tuple) and hasattr(cls, "_make"):
        return cls._make(map(_plain, value))
    if cls is slice or isinstance(value, np.dtype | type | np.memmap):
        return value
    if cls.__module__.partition(".")[0] in ("numpy", "scipy") and not isinstance(
        value, np.ndarray | np.random.Generator | np.random.RandomState
    ):
        return value
    raise _NotPlain


class _Graft:
    """Gives the result of `real(*given)` the derivatives of another that has the same values."""

    def __init__(self, real: Any, given: tuple[Any, ...]) -> None:
        self.real, self.given = real, given

    def of(self, theirs: Any, ours: Any, path: tuple[int, ...] = ()) -> Any:
        if type(theirs) in NUMBERS or type(theirs) is np.ndarray:
            return self.numbers(theirs, ours, path)
        if isinstance(ours, Twinned):
            vars(ours)["_real"] = theirs
        elif isinstance(theirs, tuple | list) and not isinstance(ours, StandIn):
            if not isinstance(ours, tuple | list) or len(ours) != len(theirs):
                raise _Differs
            parts = [self.of(theirs[k], ours[k], (*path, k)) for k in range(len(ours))]
            is_simple = type(theirs) in (tuple, list) or hasattr(theirs, "_make")
            like = type(theirs if is_simple else ours)
            return getattr(like, "_make", like)(parts)
        return ours

    def numbers(self, theirs: Any, ours: Any, path: tuple[int, ...]) -> Any:
        tape = current()
        if type(ours) not in NUMBERS and not isinstance(ours, np.ndarray):
            raise _Differs
        if values.kind_of(theirs) not in "fc":
            is_objects = values.kind_of(theirs) == "O"
            return ours if is_objects else values.pass_taint(tape, theirs, (ours,))
        if type(theirs) is not np.ndarray:
            if type(theirs) is type(ours) and theirs == ours:
                return ours
            theirs = values.detached(theirs)  # it may be an operand, or a shared constant
        elif self.is_view(theirs):
            return theirs  # its memory has a derivative already, or is constant
        elif theirs.base is not None and overlaps(theirs):
            theirs = values.detached(theirs)
        if np.shape(theirs) != np.shape(ours) or not self.agree(theirs, ours, path):
            raise _Differs
        if (source := tape.ref(ours)) is not None and (ref := tape.result(theirs)) is not None:
            tape.steps.append(Entrywise(ref, ((source, 1.0),)))
        return theirs

    def is_view(self, result: Any) -> bool:
        if result.base is None:
            return holds(current(), (result,)) or any(result is arg for arg in self.given)
        root = root_of(result)
        arrays = (arg for arg in self.given if isinstance(arg, np.ndarray))
        return holds(current(), (result,)) or any(root is root_of(arg) for arg in arrays)

    def agree(self, theirs: Any, ours: Any, path: tuple[int, ...]) -> bool:
        """Whether they differ by no more than rounding, wherever the real value is finite."""
        if np.asarray(theirs == ours).all():
            return True
        finite = np.isfinite(theirs)
        gap = _largest(np.where(finite, theirs - ours, 0))
        eps = max(np.finfo(np.result_type(v, 1.0)).eps for v in (theirs, ours))
        if gap <= eps**0.4 * _largest(np.where(finite, theirs, 0)):
            return True
        # Terms may have cancelled. Then the real value itself moves as much, with its arguments.
        floats = map(np.asarray, trees.leaves([self.given, self.real.keywords]))
        if gap <= 1e3 * eps * max((_largest(v[np.isfinite(v)]) for v in floats), default=1.0):
            return True
        try:
            with suspended():
                moved = self.real(*trees.mapped(self.given, _nudged))
            moved = functools.reduce(operator.getitem, path, moved)
            return bool(gap <= 30 * _largest(np.where(finite, theirs - moved, 0)))
        except Exception:
            return False


def _largest(values: Any) -> Any:
    return np.abs(values).max(initial=0)


def _nudged(value: Any) -> Any:
    """`value` with each entry moved in its last digits, and not all alike."""
    size = np.finfo(np.result_type(value)).eps ** 0.6
    signs = np.cos(np.arange(np.size(value)) ** 2.0).reshape(np.shape(value))
    moved = np.asarray(value * (1.0 + size * signs), np.result_type(value))
    return moved if isinstance(value, np.ndarray) else type(value)(moved)


def _unknown(fn: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {key: v for key, v in kwargs.items() if not library.accepts(fn, 0, (key,), True)}


def _are_defaults(fn: Any, options: dict[str, Any]) -> bool:
    """Whether the options only spell out what the real function does anyway."""
    try:
        parameters = versions.signature(fn).parameters
    except (TypeError, ValueError):
        return False
    defaults = [parameters[key].default if key in parameters else ... for key in options]
    return all(
        type(v) is type(default) and (v is default or (np.isscalar(v) and v == default))
        for v, default in zip(options.values(), defaults, strict=True)
    )


def unsupported(options: dict[str, Any]) -> str:
    shown = ", ".join(f"`{key}=`" for key in options) or "these arguments by position"
    return f"its derivative does not support {shown}."


def refused(
    fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], cause: str, help: str = ANOTHER_WAY
) -> Any:
    """The real result, which is an error only if the derivative comes to need it."""
    name = opaque.name_of(fn)
    if name == "__call__" and args:
        name = args[0].__class__.__name__
    reason = Reason(f"cannot differentiate this call to `{name}`", cause, help)
    if has_stand_in(args, kwargs):  # with which the real function cannot run
        raise UnsupportedError(reason.at(here()))
    return opaque.run(fn, args, kwargs, reason)


def has_stand_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    given = (*args, *kwargs.values())
    nested = (part for v in given if type(v) in (tuple, list) for part in v)
    return any(issubclass(type(v), StandIn) for v in (*given, *nested))
