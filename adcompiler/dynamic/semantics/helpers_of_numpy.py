"""Functions and classes of NumPy and SciPy that have no rule, but are written in Python.

Handed something varied, they run rewritten, like the user's own. One that iterates until it has
converged does not: the derivative of its steps need not be that of their limit.
"""

from __future__ import annotations

import functools
import re
import types
from typing import Any

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.rewrite.functions import rewritten
from adcompiler.dynamic.semantics import classes, definitions, library
from adcompiler.dynamic.semantics.protocols import lookup
from adcompiler.runtime import versions
from adcompiler.runtime.errors import ADError, Obstacle, SourceError

_FOLLOWED = re.compile(r"(numpy|scipy)\b(?!.*(\.io\b|npyio|print|testing|format|ctypeslib))")
_LIMITS_ITERATIONS = re.compile(r"max_?(iter|n?fev|fun)\w*|iter_lim|[xfg]tol")


def has_python_body(fn: Any) -> bool:
    if isinstance(fn, type):
        is_plain = lookup(type(fn), "__call__") is vars(type)["__call__"]
        makers = lookup(fn, "__init__"), getattr(lookup(fn, "__new__"), "__func__", None)
        return is_plain and any(map(has_python_body, makers))
    if type(fn) is not types.FunctionType:
        return False
    return bool(_FOLLOWED.match(fn.__globals__.get("__name__") or "")) and not _iterates(fn)


@functools.lru_cache(maxsize=4096)
def _iterates(fn: Any) -> bool:
    try:
        return any(map(_LIMITS_ITERATIONS.fullmatch, versions.signature(fn).parameters))
    except (TypeError, ValueError):
        return False


def _is_callback(value: Any) -> bool:
    if not callable(value) or isinstance(value, type):
        return False
    return type(value) is functools.partial or is_users(getattr(value, "__module__", "builtins"))


def follow(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`fn(*args, **kwargs)`. Where our version fails, the real one decides whose fault that is."""
    tape, given = current(), (*args, *kwargs.values())
    if not has_python_body(fn) or any(map(_is_callback, given)) or not holds(tape, (*given, fn)):
        return library.with_no_rule(fn, args, kwargs)
    try:
        run = functools.partial(classes.construct, fn) if isinstance(fn, type) else rewritten(fn)
    except SourceError:
        return library.with_no_rule(fn, args, kwargs)
    outermost = tape.library_call
    tape.library_call = outermost or fn
    try:
        return run(*args, **kwargs)
    except (MemoryError, RecursionError):
        raise
    except Exception as error:
        is_located = isinstance(error, ADError) and any(type(a) is Obstacle for a in error.args)
        if outermost is not None or error is tape.refusal or is_located:
            raise
        cause = f"it has no derivative rule, and its own code cannot be followed ({error})."
    finally:
        tape.library_call = outermost
    return definitions.refused(fn, args, kwargs, cause)
