"""Each transform by the typed path. A function here returns None to leave a call to the dynamic one."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.api.arguments import bind
from adcompiler.api.run import definition_site
from adcompiler.frontend.machine import Machine, Target
from adcompiler.frontend.trace import AlwaysRaises
from adcompiler.frontend.values import Value
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import is_inexact
from adcompiler.runtime import trees
from adcompiler.runtime.errors import Obstacle, UnsupportedError
from adcompiler.typed import dispatch, program
from adcompiler.typed.pipeline import Request, Variant
from adcompiler.typed.program import Declined, Program
from adcompiler.typed.results import like_leaf

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative


_paths = ContextVar("adcompiler.paths", default=(True, True))


@contextlib.contextmanager
def paths(typed: bool = True, optimised: bool = True) -> Iterator[None]:
    """For tests: derivatives that are first called inside keep off these parts of the compiler."""
    token = _paths.set((typed, optimised))
    try:
        yield
    finally:
        _paths.reset(token)


@dataclass(slots=True)
class Call:
    """One call, as its program sees it."""

    program: Program
    leaves: list[Any]
    wrt: tuple[int, ...]  # the leaves to differentiate by
    inputs: list[Any]  # the `wrt` arguments
    limit: int | None

    def run(self, mode: Any, extra: Sequence[Any] = (), width: int = 1) -> tuple[Any, Any]:
        wrt = () if mode == "value" else self.wrt
        return self.program.run(Request(mode, wrt, width), self.leaves, extra, self.limit)

    def prepare(self, mode: Any) -> None:
        """Compile now what is run later, when it would be too late to refuse."""
        self.program.compiled(Request(mode, self.wrt), Variant(has_budget=self.limit is not None))

    def with_copies(self) -> Call:
        """The same call, safe from whatever the caller does to the arguments."""
        leaves = [leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf for leaf in self.leaves]
        return Call(self.program, leaves, self.wrt, [], self.limit)

    def by_argument(self, derivatives: Sequence[Any]) -> tuple[Any, ...]:
        """Flat derivatives in the structure of the `wrt` arguments."""
        parts = iter(self.spread(derivatives))
        return tuple(
            next(parts) if type(x) is np.ndarray else trees.mirror(x, parts) for x in self.inputs
        )

    def spread(self, derivatives: Sequence[Any]) -> list[Any]:
        """One for each float leaf of the arguments, where a long list is one input."""
        found = []
        for k, d in zip(self.wrt, derivatives, strict=True):
            found += (
                d.tolist() if self.program.inputs[k].is_list else [like_leaf(self.leaves[k], d)]
            )
        return found

    def gathered(self, tangents: Sequence[Any]) -> list[Any]:
        """The inverse of `spread`. None is zero."""
        rest, found = iter(tangents), []
        for k in self.wrt:
            leaf = self.leaves[k]
            given = (
                [next(rest) or 0.0 for _ in leaf] if self.program.inputs[k].is_list else next(rest)
            )
            found.append(conformed(given, leaf))
        return found


def conformed(given: Any, like: Any) -> Any:
    """A tangent or adjoint, stored as generated code expects it."""
    if not isinstance(like, np.ndarray):
        return 0.0 if given is None else float(given)
    return np.zeros(like.shape, like.dtype) if given is None else np.asarray(given, like.dtype, "C")


class Compiler:
    """The typed programs of one derivative."""

    def __init__(self, derivative: Derivative) -> None:
        self.primal, self.wrt, self.backend = derivative.primal, derivative.wrt, derivative.backend
        self.limit, self.keywords = derivative.memory_limit, derivative.keywords
        name = re.sub(r"\W", "", derivative.name)
        self.name = name if name.isidentifier() and name != "lambda" else "function"
        self.shaped = derivative._typed_result
        self.programs = dispatch.Programs(self._finish)
        typed, self.optimised = _paths.get()
        self.targets = tuple(dispatch.targets(self.backend)) if typed else ()
        self.plans: dict[Program, tuple[list[Any], tuple[int, ...]]] = {}

    def _finish(self, m: Machine, value: Value) -> Program:
        traced = program.finish(m, self.shaped(m, value), self.name)
        traced.optimised = self.optimised
        return traced

    def prepared(self, target: Target, args: Any, kwargs: Any, inputs_of: Any) -> Call | NotTyped:
        if self.keywords:
            kwargs = {key: value for key, value in kwargs.items() if key not in self.keywords}
        if (found := self.programs.known(target, self.primal, args, kwargs)) is None:
            arguments = bind(self.primal, self.wrt, args, kwargs)
            args, kwargs = arguments.with_chosen(inputs_of(arguments))
            found = self.programs.find(target, self.primal, args, kwargs)
        traced, gathered = found
        if isinstance(traced, NotTyped):
            return traced
        if (plan := self.plans.get(traced)) is None:
            keys = bind(self.primal, self.wrt, tuple(args), kwargs).keys
            if not traced.entangled.isdisjoint(keys):
                return NotTyped("an argument that is reached in two ways, or holds unusual objects")
            wrt = [k for key in keys for k, leaf in enumerate(traced.inputs) if _belongs(leaf, key)]
            plan = self.plans[traced] = keys, tuple(wrt)
        inputs = [args[key] if type(key) is int else kwargs[key] for key in plan[0]]
        return Call(traced, gathered[0], plan[1], inputs, self.limit)

    def attempt(
        self, derivative: Derivative, args: Any, kwargs: Any, action: Callable[[Call, Any], Any]
    ) -> tuple[Any, list[Exception]]:
        """The result of `action` on the first program that gives one, and why the others did not."""
        refusals: list[Exception] = []
        for target in self.targets:
            call = self.prepared(target, args, kwargs, derivative._inputs)
            if isinstance(call, NotTyped):
                refusals.append(call)
            elif (
                self.backend != "auto"
                or not target.native
                or dispatch.pays(call.program, call.leaves)
            ):
                try:
                    return (action(call, kwargs),), refusals
                except NotTyped as refusal:
                    refusals.append(refusal)
                except Declined as declined:
                    return None, [*refusals, declined]
        return None, refusals

    def unsupported(self, refusal: Exception) -> UnsupportedError:
        help = 'use backend="auto", which runs natively what can be, and the rest on NumPy.'
        if isinstance(refusal, NotTyped):
            where = refusal.obstacle.where or definition_site(self.primal)
            return UnsupportedError(
                Obstacle(f"native code cannot hold {refusal.obstacle.what}", where, help=help)
            )
        what = "native code cannot finish this call"
        return UnsupportedError(Obstacle(what, definition_site(self.primal), str(refusal), help))


def _belongs(leaf: Any, key: Any) -> bool:
    return leaf.path.is_argument and leaf.path.root == key and is_inexact(leaf.var.type)


def may_be_an_error(refusal: Exception) -> bool:
    """Whether the function itself may raise here, which only running it can show."""
    return isinstance(refusal, AlwaysRaises | Declined)
