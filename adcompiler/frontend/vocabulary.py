"""All that the front end handles by itself. Nothing outside this list adds to it."""

from __future__ import annotations

from typing import Any

from adcompiler.frontend.evaluate import (
    arrays,
    containers,
    expressions,
    handlers,
    identity,
    iteration,
    jitted,
    loops,
    operators,
    patterns,
    statements,
    subscripts,
)
from adcompiler.frontend.intrinsics import (
    builtins,
    counting,
    draws,
    limits,
    linear_algebra,
    managers,
    mappings,
    rules,
    standard,
)
from adcompiler.frontend.python import lasting
from adcompiler.frontend.state.machine import HOOKS
from adcompiler.frontend.state.values import Builtin

# Their decorators fill the tables of syntax and of functions in `machine`.
MODULES = (
    *(
        expressions,
        statements,
        loops,
        handlers,
        patterns,
        arrays,
        containers,
        identity,
        iteration,
        operators,
        subscripts,
    ),
    *(builtins, standard, draws, managers, mappings, linear_algebra, counting, limits, lasting),
)


def _of_our_own(fn: Any) -> Builtin | None:
    """Derivatives, `stop_gradient` and the like say what a call to them is, as `_in_typed_code`."""
    is_ours = any(base.__module__.startswith("adcompiler.") for base in type(fn).__mro__)
    is_ours |= type(fn) is type(install) and fn.__globals__.get("__package__") == "adcompiler.api"
    return Builtin(run) if is_ours and (run := getattr(fn, "_in_typed_code", None)) else None


def install() -> None:
    """Each hook gives what to call in place of some kind of object, or None."""
    HOOKS[:] = (
        rules.with_a_rule,
        _of_our_own,
        iteration.parallel_range,
        jitted.step,
        draws.of_the_global_generator,
        managers.generated,
    )
