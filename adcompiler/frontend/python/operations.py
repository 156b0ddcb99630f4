"""Carries out an operation by its model if there is one, and otherwise has Python do it."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.evaluate import integers
from adcompiler.frontend.python import ahead, callbacks, columns, natures, quiet
from adcompiler.frontend.python.natures import Method, Nature
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import Machine, NeedsCases, Unobserved
from adcompiler.frontend.state.values import (
    Choice,
    Missing,
    Value,
    class_at_run_time,
    is_array,
    is_scalar,
    is_whole,
)
from adcompiler.ir.nodes import NotTyped

Keywords = dict[str, Value]
Model = Callable[[Sequence[Value], Keywords], Value]


def carry_out(
    m: Machine,
    fn: Any,
    args: Sequence[Value],
    kwargs: Keywords,
    model: Model,
    takes_arrays: bool = False,
) -> Value:
    """`model(args, kwargs)`, or else the real `fn`. With `takes_arrays`, a list is as an array."""
    mark, detours, born = m.mark(), len(m.detours), next(m.clock)
    try:
        result = model(args, kwargs)
        if len(m.detours) == detours:
            return result
        return at_once_or_again(m, mark, result, lambda: quiet.called(m, fn, args, kwargs))
    except Unobserved:
        end = m.mark()
        if quiet.called(m, fn, args, kwargs) is Missing.UNBOUND:
            m.undo(end)
            raise
        m.undo(mark)
        return quiet.called(m, fn, args, kwargs)
    except NeedsCases as split:
        m.undo(mark)
        if (choice := split.choice).age > born:  # the model has made it, so no case would help
            m.refuse(split.obstacle.what)
    except NotTyped as refusal:
        m.undo(mark)
        if fn is getattr and m.has_a_better_layout(refusal):
            raise
        if (result := interpreted(m, fn, args, kwargs, early_only=True)) is not Missing.UNBOUND:
            return result
        plain = [columns.simplified(m, arg, takes_arrays) for arg in args]
        if any(map(operator.is_not, plain, args)):
            try:
                return carry_out(m, fn, plain, kwargs, model)
            except NotTyped:
                m.undo(mark)
        if (result := interpreted(m, fn, args, kwargs)) is Missing.UNBOUND:
            raise
        return result

    def again() -> Value:
        given = {key: m.settled(value) for key, value in kwargs.items()}
        return carry_out(m, fn, list(map(m.settled, args)), given, model, takes_arrays)

    return by_cases(m, choice, again)


def at_once_or_again(m: Machine, mark: Any, result: Value, ahead: Callable[[], Value]) -> Value:
    """What Python works out `ahead` in one go is better than a `result` that needs it in parts."""
    end = m.mark()
    if ahead() is Missing.UNBOUND:
        m.undo(end)
        return result
    m.undo(mark)
    return ahead()


def by_cases(m: Machine, choice: Choice, run: Callable[[], Value], first: int = 0) -> Value:
    """`run()`, once for each constant that `choice` may be."""

    def case() -> Value:
        m.chosen[choice] = choice.options[first]
        try:
            return run()
        finally:
            del m.chosen[choice]

    if first == len(choice.options) - 1:
        return case()
    is_this = m.b.map(operator.eq, choice.number, m.number_of(choice.options[first]))
    return branch(m, is_this, case, functools.partial(by_cases, m, choice, run, first + 1))


def nature_of(fn: Any, args: Sequence[Value], kwargs: Keywords) -> Nature | None:
    if fn is None:
        return None
    if fn is getattr:
        return Nature.PURE if natures.is_data(class_at_run_time(args[0])) else None
    if fn is operator.is_ or fn is operator.is_not:
        return Nature.PURE if all(map(is_whole, args)) else None
    if fn is operator.mod or fn is operator.add:
        if class_at_run_time(args[0]) is str:
            return Nature.TEXT
    if isinstance(fn, Method):
        nature = natures.of_method(class_at_run_time(args[0]), fn.name)
    else:
        nature = natures.of_function(fn, kwargs)
    if nature is not Nature.PURE:
        return nature
    if any(natures.IMPURE_KEYWORDS.match(key) for key in kwargs):
        return None
    if isinstance(fn, np.ufunc) and len(args) > fn.nin:
        return None
    return nature if fn is isinstance or natures.is_passive((*args, *kwargs.values())) else None


def interpreted(
    m: Machine, fn: Any, args: Sequence[Value], kwargs: Keywords, early_only: bool = False
) -> Value:
    """`fn(*args, **kwargs)` by Python, or `Missing.UNBOUND` if that would not be safe."""
    owner = getattr(fn, "__self__", None)
    if not isinstance(owner, types.ModuleType | type | None) and not natures.is_memoised(fn):
        fn, args = natures.method(fn.__name__), [owner, *args]
    if m.is_building_a_rule:
        return Missing.UNBOUND
    if fn is getattr and is_array(args[0]) and args[1] == "base":
        if not early_only or m.inputs.root_of(args[0]) is None:  # ours may own other memory
            return Missing.UNBOUND
    if (nature := nature_of(fn, args, kwargs)) is None:
        return quiet.called(m, fn, args, kwargs) if early_only else Missing.UNBOUND
    mark = m.mark()
    if (fn is isinstance or fn is type) and args and is_scalar(args[0]):
        integers.require_true_class(m, args[0])
    if nature is Nature.TEXT:
        result = callbacks.text(m, fn, args, kwargs)
    elif nature is Nature.PURE and early_only:
        result = ahead.called(m, fn, args, kwargs)
    elif early_only or m.hints.get(("no callback", m.site(fn))):
        result = Missing.UNBOUND
    else:
        result = callbacks.called(m, nature, fn, args, kwargs)
    if result is Missing.UNBOUND:
        m.undo(mark)
    return result


def required(m: Machine, fn: Any, /, *args: Value, **kwargs: Value) -> Value:
    """`fn(*args)`, for which there is no model."""

    def refuse(args: Sequence[Value], kwargs: Keywords) -> Value:
        for arg in args:
            m.definite(arg)
        return m.refuse(f"`{getattr(fn, '__name__', None) or fn.name}` of such values")

    return carry_out(m, fn, args, kwargs, refuse)
