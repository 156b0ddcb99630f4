"""`source`, `explain` and `find_nan` on the dynamic path. Each makes one recorded call."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.api.run import bare_leaves
from adcompiler.dynamic import functions, watching
from adcompiler.dynamic.obstacles import is_users
from adcompiler.dynamic.tape import Tape, suspended
from adcompiler.runtime import memory
from adcompiler.runtime.errors import SourceError

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

_HEADER = '''\
"""This derivative takes the dynamic path.

Each function below runs in place of the user's, bound to the same globals and closure. Its helpers
compute the same values, and record the steps that are then swept for the derivative.
"""

from pkgutil import resolve_name

import adcompiler
'''


def _rewritten(tape: Tape) -> dict[str, types.FunctionType]:
    """The user's functions that ran, by their generated text."""
    found = {}
    for fn in tape.pinned:
        if type(fn) is types.FunctionType and is_users(fn.__globals__.get("__name__")):
            try:
                found[functions.entry_of(fn).text] = fn
            except SourceError:
                continue
    return found


def source(derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    with suspended():
        derivative._record(args, kwargs, tape := Tape())
    frees = any(fn is memory.free for fn in tape.pinned)
    imports = "from adcompiler.runtime.memory import dealloc_list\n" * frees
    return "\n\n".join([_HEADER + imports, *_rewritten(tape), _entry(derivative, frees)])


def _entry(derivative: Derivative, frees: bool) -> str:
    name = derivative.name if derivative.name.isidentifier() else "function"
    suffix = {"value_and_gradient": "grad", "value_and_pushforward": "jvp"}
    path = f"{derivative.__module__}:{getattr(derivative, '__qualname__', name)}"
    options = derivative.options() | {"backend": "numpy"}
    shown = "".join(f", {key}={value!r}" for key, value in options.items())
    lines = [
        f"primal = resolve_name({path!r}){'.primal' * derivative._has_taken_the_name()}",
        f"derivative = adcompiler.{derivative.transform}(primal{shown})",
    ]
    if frees:
        lines += [
            "# `free` marks an allocation dead and appends it here. Every exit drains the list.",
            "with dealloc_list():",
        ]
    lines.append("    " * frees + "return derivative(*args, **kwargs)")
    title = f"{name}_{suffix.get(derivative.transform, derivative.transform)}"
    return f"def {title}(*args, **kwargs):\n" + "".join(f"    {line}\n" for line in lines)


def explain(derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    with suspended():
        recording = derivative._record(args, kwargs, tape := Tape()).recording
    lines = [f"`{derivative.name}` runs on NumPy, and records its steps as it goes. Rewritten:"]
    for fn in _rewritten(tape).values():
        code = fn.__code__
        lines.append(f"  {code.co_qualname} ({code.co_filename}:{code.co_firstlineno})")
    lines.append(f"Recorded: {len(recording.steps)} steps, {recording.saved_bytes()} bytes.")
    return "\n".join(lines)


def find_nan(derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    tape = Tape()
    tape.steps = watch = watching.Watch(tape)
    with suspended(), np.errstate(all="ignore"):
        run = derivative._record(args, kwargs, tape)
        is_finite = all(np.isfinite(leaf).all() for leaf in bare_leaves(run.value))
        # A finite value may well have passed over a NaN, in the untaken side of `np.where`.
        if is_finite:
            watch.check_adjoints(run.recording)
        watch.check_values()
        watch.check_adjoints(run.recording)
