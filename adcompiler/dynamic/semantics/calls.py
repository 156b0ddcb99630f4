"""Decides what runs in place of each function that rewritten code calls."""

from __future__ import annotations

import collections
import functools
import io
import sys
import types
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, is_rewritten, is_users
from adcompiler.dynamic.record.reach import CONTAINERS, holds, is_soon_clear
from adcompiler.dynamic.record.substitutes import Function, handler_of
from adcompiler.dynamic.record.tape import IDLE, Tape, current
from adcompiler.dynamic.rewrite import functions
from adcompiler.dynamic.semantics import (
    attributes,
    classes,
    definitions,
    library,
    mappings,
    opaque,
    outside,
    pandas_objects,
    primitives,
    protocols,
    text,
    wrappers,
)
from adcompiler.rules import registry
from adcompiler.rules.registry import Primitive, definition_of, rule_of
from adcompiler.runtime.errors import SourceError
from adcompiler.runtime.trees import DISPLAYS, is_foreign

_BOUND_IN_C = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND_IN_C = (types.MethodDescriptorType, types.WrapperDescriptorType)
_CALLED_IN_C = (
    np.ufunc,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    functools.partial,
)
_GENERATOR_FLAG = 0x20
_MOST_INSPECTED = 200  # objects, to learn that a call can reach nothing varied

# The methods of these only move references, apart from the few that have handlers.
_MOVERS = {
    *(object, type, list, tuple, dict, set, frozenset, slice, range, types.SimpleNamespace),
    *(collections.deque, collections.OrderedDict, collections.defaultdict, types.MappingProxyType),
    *(types.GeneratorType, property, type(iter([])), type(iter(())), map, zip),
}
_MAKE_TEXT = {"__repr__", "__str__", "__format__"}

# Output that is never read back, and decorators that only wrap.
_AS_IS_MODULES = (
    "logging",
    "warnings",
    "_warnings",
    "typing",
    "tqdm",
    "traceback",
    "numba.core.decorators",
    "numba.np.ufunc.decorators",
)
_PLOTTING = (*DISPLAYS, "pprint")


def call(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`fn(*args, **kwargs)`, recorded if a derivative is running."""
    return callee(fn)(*args, **kwargs)


def callee(fn: Any) -> Any:
    """What to call in place of `fn`. The caller calls it, so recursion takes no extra frames."""
    tape = current()
    if (known := tape.callees.get(id(fn))) is not None:
        return known
    if tape is IDLE:
        return fn
    if tape.replay and tape.replay.knows(fn):
        return tape.replay.callee(fn, functools.partial(_afresh, tape, fn), _made_already)
    return _afresh(tape, fn)


def _made_already(fn: Any, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Account for what compiled code handed to `fn`, as if the call were made now."""
    is_on_screen = fn is print and not outside.can_be_read_back(kwargs.get("file") or sys.stdout)
    if (is_on_screen and "file" not in kwargs) or _is_within(opaque.module_of(fn), _AS_IS_MODULES):
        return result()
    if type(fn) is types.MethodType:
        fn, args = fn.__func__, (fn.__self__, *args)

    return opaque.run(fn, args, kwargs, instead=result)


def _afresh(tape: Tape, fn: Any) -> Any:
    cls = type(fn)
    if cls is types.MethodType:
        return _bound_method(tape, fn)
    if cls in _BOUND_IN_C and not isinstance(fn.__self__, types.ModuleType | None):
        return _bound_in_c(fn)
    known = _declared(fn) or _resolve(tape, fn)
    if tape.observer is not None:
        known = tape.observer.callee(fn, known)
    if not tape.replay or not tape.replay.knows(fn):
        tape.callees[id(fn)] = known
    tape.pinned.append(fn)
    return known


def _declared(fn: Any) -> Function | None:
    """A user's rule comes first, then the engine's own handler, then the library's rule."""
    rule = rule_of(fn)
    if isinstance(rule, Primitive) and rule.from_user:
        return functools.partial(primitives.by_users_rule, fn, rule)
    if (handler := handler_of(fn)) is not None:
        return handler
    return library.handler(fn) if rule is not None or definition_of(fn) is not None else None


def _bound_method(tape: Tape, fn: Any) -> Any:
    if (known := tape.methods.get(id(fn.__func__))) is not None:
        return types.MethodType(known, fn.__self__)
    if declared := _declared(fn):
        return declared
    if pandas_objects.is_pandas(fn.__self__) and not is_users(fn.__module__):
        known = functools.partial(pandas_objects.call_bound, fn.__func__, fn.__self__, fn.__name__)
        return known if tape.observer is None else tape.observer.callee(fn.__func__, known)
    known = callee(fn.__func__)
    # Only a library's method, or one with a user's rule, can be declared for one object alone.
    if not registry.revision and not is_foreign(getattr(fn, "__module__", "builtins")):
        tape.methods[id(fn.__func__)] = known
    return types.MethodType(known, fn.__self__)


def _bound_in_c(fn: Any) -> Any:
    owner, name = fn.__self__, fn.__name__
    if not isinstance(owner, CONTAINERS) and (declared := _declared(fn)):
        return declared
    if type(fn) is types.MethodWrapperType:
        if name == "__call__" and fn.__objclass__ in _CALLED_IN_C:
            return callee(owner)
        return types.MethodType(callee(vars(fn.__objclass__)[name]), owner)
    for base in type(owner).__mro__:  # past any override: this may be `super().append`
        if (
            type(unbound := vars(base).get(name)) is types.MethodDescriptorType
            and base is not np.ufunc
        ):
            return types.MethodType(callee(unbound), owner)
    if isinstance(owner, type) and issubclass(owner, dict) and name == "fromkeys":
        return functools.partial(mappings.from_keys, fn)
    if isinstance(owner, type) and _only_moves(owner, name):
        return fn
    return functools.partial(library.call_unknown, fn)


def _only_moves(cls: type, name: str) -> bool:
    return (cls in _MOVERS or issubclass(cls, BaseException)) and name not in _MAKE_TEXT


def _resolve(tape: Tape, fn: Any) -> Any:
    cls = type(fn)
    if id(fn) in tape.table:  # made by a call that we could not see into
        return functools.partial(opaque.call, fn)
    if cls in _UNBOUND_IN_C and _only_moves(fn.__objclass__, fn.__name__):
        return fn
    if (unwrapped := wrappers.unwrapped(fn)) is not None:
        return unwrapped
    module = fn.__globals__.get("__name__") if cls is types.FunctionType else opaque.module_of(fn)
    if _is_within(module, ("logging",)) and cls is types.FunctionType:
        return functools.partial(text.log, fn)
    if module == "inspect" and not opaque.name_of(fn).startswith("getmembers"):
        return fn  # which looks at things, and runs none of their code
    if _is_within(module, _AS_IS_MODULES) and not _runs_users_code(fn, module):
        return wrappers.progress_bar(fn) if isinstance(fn, type) and "tqdm" in module else fn
    if _is_within(module, _PLOTTING):
        return lambda *args, **kwargs: _shown(fn, args, kwargs)
    if cls is types.FunctionType and protocols.is_visible(module):
        return _python_function(fn, module or "")
    if isinstance(fn, type):
        return classes.constructor(fn)
    if not callable(fn):
        return functools.partial(attributes.call_described, fn) if protocols.is_seen(fn) else fn
    if protocols.is_seen(special := protocols.lookup(cls, "__call__")):
        return types.MethodType(callee(special), fn)
    if cls in _UNBOUND_IN_C and fn.__objclass__ in (str, bytes):
        return functools.partial(text.call_method, fn)
    return functools.partial(library.call_unknown, fn)


def _shown(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A display keeps nothing, unless it prints to where the program can read."""
    streams = (v for v in (*args, *kwargs.values()) if isinstance(v, io.TextIOBase))
    return opaque.run(fn, args, kwargs, only_reads=not any(map(outside.can_be_read_back, streams)))


def _runs_users_code(fn: Any, module: str | None) -> bool:
    """As `tqdm.contrib.tmap` does, and what `warnings.deprecated` puts around a function."""
    is_wrapper = type(fn) is types.FunctionType and hasattr(fn, "__wrapped__")
    return is_wrapper or _is_within(module, ("tqdm.contrib",))


@functools.lru_cache(maxsize=4096)
def _is_within(module: str | None, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(tuple(f"{package}." for package in packages))


def _python_function(fn: Any, module: str) -> Function:
    if is_rewritten(fn.__code__):
        return fn
    if (generated := classes.generated_method(fn)) is not None:
        return generated
    is_library = module.startswith(("adcompiler.rules.", "adcompiler.library."))
    if is_library and not fn.__closure__ and not fn.__code__.co_flags & _GENERATOR_FLAG:
        return definitions.of_stand_in(fn, _if_varied(fn))
    try:
        recording = functions.rewritten(fn)
        return _unless_constant(fn, recording) if functions.entry_of(fn).is_lengthy else recording
    except SourceError as error:
        if (forwarding := wrappers.without_source(fn)) is not None:
            return forwarding
        problem = error.args[0]
        reason = Reason(
            f"cannot differentiate this call to `{fn.__name__}`",
            f"it can reach a varied value, but its source cannot be found: {problem.cause}",
            problem.help,
            SourceError,
        )
        return lambda *args, **kwargs: opaque.run(fn, args, kwargs, reason)


def _unless_constant(fn: Any, recording: Function) -> Function:
    """A call that plainly reaches nothing varied runs as it is. After a miss we look less often."""
    history = current().misses.setdefault(id(fn.__code__), [0, 1])  # calls to let pass, and next

    def run(*args: Any, **kwargs: Any) -> Any:
        if history[0]:
            history[0] -= 1
        elif _may_run_unseen(tape := current()):
            if is_soon_clear(tape, (*args, *kwargs.values(), fn), _MOST_INSPECTED):
                return fn(*args, **kwargs)
            history[:] = history[1], 4 * history[1]
        return recording(*args, **kwargs)

    return run


def _may_run_unseen(tape: Tape) -> bool:
    is_rehearsal = tape.observer is not None and tape.observer.is_rehearsal
    return not (is_rehearsal or tape.replay or tape.files)


def _if_varied(fn: Any) -> Function:
    """Our library keeps no state, so a call that is handed nothing varied can run as it is."""
    recording: Any = None

    def run(*args: Any, **kwargs: Any) -> Any:
        nonlocal recording
        if not holds(current(), (*args, *kwargs.values())):
            return fn(*args, **kwargs)
        recording = recording or functions.rewritten(fn)
        return recording(*args, **kwargs)

    return run
