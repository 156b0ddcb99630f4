"""From a call to its derivative, once a program has served it: guards, code, and no search."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.driver.choosing import Call, Compiler
from adcompiler.frontend.state.forms import Leaf
from adcompiler.rules import registry
from adcompiler.runtime.arithmetic import has_nan
from adcompiler.runtime.effects import Log
from adcompiler.singular.lookout import Memory, Watched
from adcompiler.typed import dispatch, results
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Program

Shortcut = Callable[[Any, Any], Any]  # from args and kwargs to the result, or None
Finish = Callable[[Any, Any, list[Any]], Any]  # from outputs, derivatives and leaves to the result


@dataclass(frozen=True)
class Recipe:
    """The one run that answers a call. `finish` may give None, to leave it to the full search."""

    request: Request
    finish: Finish
    sizes: tuple[int, ...] = ()  # of the `wrt` leaves, if it holds only for those
    seeds: tuple[Any, ...] = ()


class _NoCalls(Log):
    """It stops the run at its first effect, which leaves that to the full search."""

    def _once(self, fn: Any, subject: Any, run: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError("a call to Python")


_NO_CALLS = _NoCalls()


def shortcut(compiler: Compiler, call: Call, recipe: Recipe, harmless: Memory) -> Shortcut | None:
    """It gives None unless the full search would run this same code, and that succeeds."""
    request, finish, seeds = recipe.request, recipe.finish, recipe.seeds
    program, primal = call.program, compiler.primal
    if call.limit is not None or program.written_back or call.guards is None:
        return None
    if program.has_been_cautious:  # trying the fast variant twice would only lose time
        return None
    if (logs := program.calls.logs) and any(call.leaves[k].made for k in logs):
        return None  # the next call is likely to call Python too
    assert isinstance(program, Watched)
    (gather, *passed_over), survey = call.guards, program.survey(request)
    wrt, is_watched, may_give_nan = call.wrt, bool(survey.bits), survey.may_give_nan
    code, sizes = program.prepare(request), list(zip(call.wrt, recipe.sizes, strict=False))
    if not program.target.native:
        code = np.errstate(all="ignore")(code)
    revision, needs_own_memory = registry.revision, bool(program.alone)
    is_marginal = compiler.backend == "auto" and program.target.native and not program.has_loop

    def run(args: Any, kwargs: Any) -> Any:
        try:
            if (gathered := gather(primal, args, kwargs)) is None or registry.revision != revision:
                return None
            leaves = gathered[0]
            for k in logs:
                leaves[k] = _NO_CALLS
            if is_marginal and not dispatch.pays(program, leaves, compiler.repeats):
                return None
            for is_passed_over in passed_over:
                if not is_passed_over(primal, args, kwargs):
                    return None
            for k, size in sizes:
                if leaves[k].size != size:
                    return None
            if needs_own_memory:
                program.require_own_memory(leaves)
            if is_watched:
                muted = 0
                if harmless:
                    given = (*args, *kwargs.values())
                    muted = harmless.at([leaves[k] for k in wrt], given).mask(survey)
                outputs, derivatives = code(*leaves, muted, *seeds)
            else:
                outputs, derivatives = code(*leaves, *seeds)
        except Exception:  # nothing has changed, and the full search knows what to do about it
            return None
        if may_give_nan:
            for d in derivatives if type(derivatives) is tuple else (derivatives,):
                if has_nan(d):
                    return None
        return finish(outputs, derivatives, leaves)

    return run


def result_builder(program: Program) -> Callable[[Any], Any]:
    if isinstance(form := program.form, Leaf):
        return results.converter(form.type)  # type: ignore[arg-type]
    if len(program.output_types) == 1:
        return lambda output: results.rebuilt(form, [output])
    return functools.partial(results.rebuilt, form)
