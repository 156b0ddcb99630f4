"""The way in: from a function and its arguments to IR."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from adcompiler.frontend import builtins, calls, expressions  # noqa: F401 (they register handlers)
from adcompiler.frontend.inputs import Inputs, Path
from adcompiler.frontend.machine import Machine, Raises, Restart, Target, Unhandled
from adcompiler.frontend.values import Value, is_array
from adcompiler.ir.builder import Builder
from adcompiler.ir.indexing import Mismatch
from adcompiler.ir.nodes import Atom, NotTyped
from adcompiler.runtime.recursion import deep_recursion

T = TypeVar("T")


class AlwaysRaises(NotTyped):
    """The plain call raises for every such argument, and the dynamic path will do the same."""


class Tracer:
    """Evaluates one call. After a refusal, `inputs` still says for which arguments it holds."""

    def __init__(self, target: Target) -> None:
        self.target, self.inputs = target, Inputs(target)

    def run(
        self,
        fn: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        finish: Callable[[Machine, Value], T],
    ) -> T:
        """`finish(machine, fn(*args, **kwargs))`."""
        hints: set[Any] = set()
        while True:
            m = Machine(Builder(derived=False), self.target, self.inputs)
            m.lists_of_floats = hints
            try:
                with deep_recursion:
                    return finish(m, _call(m, fn, args, kwargs, _parameter_names(fn, len(args))))
            except Restart:
                self.inputs = Inputs(self.target)
            except Raises as raised:
                what = f"code that raises {raised.failure.error.__name__}: {raised.failure.message}"
                raise AlwaysRaises(what, raised.where) from None
            except NotTyped as refusal:
                if refusal.obstacle.where is None:
                    m.refuse(refusal.obstacle.what)
                raise
            except Mismatch as mismatch:
                raise AlwaysRaises(str(mismatch), m.where) from None
            except (RecursionError, Unhandled):
                m.refuse("code that nests too deeply, or a call with these arguments")


def _parameter_names(fn: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return [f"arg{k}" for k in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[k] if k < len(names) else f"arg{k}" for k in range(count)]


def _call(
    m: Machine, fn: Any, args: Sequence[Any], kwargs: dict[str, Any], names: Sequence[str]
) -> Value:
    inputs = m.inputs
    inputs.guard(f"len(args) == {len(args)} and tuple(kwargs) == {inputs.named(tuple(kwargs))}")
    given = [inputs.load(f"args[{k}]", arg, Path(k, name=names[k])) for k, arg in enumerate(args)]
    named = {
        key: inputs.load(f"kwargs[{inputs.named(key)}]", value, Path(key, name=key))
        for key, value in kwargs.items()
    }
    return calls.call(m, inputs.load_function(fn), given, named)


def inline(b: Builder, fn: Any, args: Sequence[Atom], native: bool) -> Atom:
    """Build a call to one of the compiler's own Python functions, such as a partial derivative."""
    inputs = Inputs(Target(native))
    m = Machine(b, inputs.target, inputs)
    m.caller = b.source and b.source.where
    try:
        value = m.definite(calls.call(m, fn, args))
    except Raises:
        m.refuse("this derivative")
    if inputs.leaves:
        m.refuse("a derivative that needs a table")
    return b.getitem(value, []) if is_array(value) and not value.type.shape else value
