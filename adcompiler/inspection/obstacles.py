"""Everything that keeps a function from native code. The compiler itself stops at the first."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import gast

from adcompiler.driver.arguments import bind
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.machine import AlwaysRaises, Machine, NeedsCases
from adcompiler.frontend.state.values import Poison
from adcompiler.frontend.trace import Tracer
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime.errors import UnsupportedError
from adcompiler.typed.dispatch import NATIVE

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

MOST = 20
_EARLIER = "the result of an earlier obstacle"


def _surveyor(found: list[NotTyped]) -> type[Machine]:
    class Surveyor(Machine):
        """Notes a statement that it cannot compile, and goes on without what that assigns."""

        def execute(self, node: Any) -> None:
            place, depth, calls = self.place(), len(self.nested_since), len(self.calls)
            is_library = self.scope.is_library
            try:
                super().execute(node)
            except NotTyped as refusal:
                if (
                    is_library
                    or self.sides
                    or isinstance(refusal, AlwaysRaises | NeedsCases)
                    or len(found) > 50 * MOST
                ):
                    raise
                found.append(NotTyped(refusal.obstacle.what, refusal.obstacle.where or self.where))
                self.go_to(place)
                del self.nested_since[depth:], self.calls[calls:]
                for name in set(scopes.bound_by(node)) & self.scope.names:
                    scopes.store(self, name, Poison(_EARLIER))
                if isinstance(node, gast.Return):
                    scopes.set_state(self, scopes.RETURNED, Poison(_EARLIER))
                    scopes.set_state(self, scopes.LEAVING, scopes.RETURNING)

    return Surveyor


def all_from(derivative: Derivative, first: Exception, args: Any, kwargs: Any) -> list[Exception]:
    """`first`, and the other refusals for this call: one for each line."""
    if not isinstance(first, NotTyped) or isinstance(first, AlwaysRaises):
        return [first]
    found = [first]
    # What follows a skipped statement may fail in any way, and that only ends the search.
    with contextlib.suppress(Exception):
        kwargs = {key: value for key, value in kwargs.items() if key not in derivative.keywords}
        arguments = bind(derivative.primal, derivative.wrt, tuple(args), kwargs)
        args, kwargs = arguments.with_chosen(derivative.inputs_of(arguments))
        Tracer(NATIVE, _surveyor(found)).run(derivative.primal, args, kwargs, lambda m, value: None)
    by_line: dict[str, Exception] = {}
    for refusal in found:
        if _EARLIER not in refusal.obstacle.what:
            by_line.setdefault(str(refusal.obstacle.where), refusal)
    return list(by_line.values())[:MOST]


def unsupported(
    derivative: Derivative, first: Exception, args: Any, kwargs: Any
) -> UnsupportedError:
    errors = map(derivative.compiler.unsupported, all_from(derivative, first, args, kwargs))
    return UnsupportedError(*(obstacle for error in errors for obstacle in error.args))
