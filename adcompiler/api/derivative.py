"""What all derivatives have in common."""

from __future__ import annotations

import functools
import types
from contextvars import ContextVar
from typing import Any, ClassVar

from adcompiler.driver import nesting
from adcompiler.driver.arguments import Arguments, as_floats, bind
from adcompiler.driver.choosing import Call, Compiler, Refusals, may_be_an_error
from adcompiler.driver.options import BACKENDS, Wrt, bytes_in, checked_choice, checked_wrt
from adcompiler.driver.recorded import Run, definition_site, record
from adcompiler.dynamic.record.obstacles import here, located
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import IDLE, Tape, current, suspended
from adcompiler.export import jitting, pickling
from adcompiler.frontend.state.machine import Machine
from adcompiler.inspection import explanation, obstacles, watching
from adcompiler.runtime.errors import ArgumentError, Obstacle, UnsupportedError

_running: ContextVar[tuple[Any, ...]] = ContextVar("adcompiler.running", default=())


class Derivative(pickling.Wrapper):
    """A callable derivative of `primal`. It keeps that function's name, docstring and signature."""

    transform: ClassVar[str]  # the public function that makes one
    keywords: ClassVar[tuple[str, ...]] = ()  # what a call takes beside the primal's arguments

    def __init__(
        self,
        primal: Any,
        wrt: Wrt = 0,
        *,
        backend: str = "auto",
        has_aux: bool = False,
        memory_limit: int | str | None = None,
    ) -> None:
        if not callable(primal):
            raise ArgumentError(
                f"`{self.transform}` needs a function, not {primal!r:.60}. As a decorator, it "
                f"takes its options by keyword: `@{self.transform}(wrt=1)`"
            )
        functools.update_wrapper(self, primal, updated=())
        self.primal = primal
        self.wrt = checked_wrt(wrt)
        self.backend = checked_choice("backend", backend, BACKENDS)
        self.has_aux = bool(has_aux)
        self.memory_limit = bytes_in(memory_limit)

    def options(self) -> dict[str, Any]:
        """The keywords that would make this derivative again."""
        chosen = {"has_aux": self.has_aux, "memory_limit": self.memory_limit}
        return {"wrt": self.wrt, "backend": self.backend} | {k: v for k, v in chosen.items() if v}

    @as_is
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (tape := current()) is IDLE:
            return self._answer(args, kwargs)
        self._refuse_own_name()
        if holds(tape, (*args, *kwargs.values(), self.primal)):
            return self.presented(self._dynamic(args, kwargs))
        with suspended():
            return self(*args, **kwargs)

    @functools.cached_property
    def compiler(self) -> Compiler:
        return Compiler(self)

    def _answer(self, args: Any, kwargs: dict[str, Any]) -> Any:
        """The result of a call that no other derivative is recording."""
        result, refusals = self.compiler.attempt(self, args, kwargs, self.by_program)
        return self._otherwise(refusals, args, kwargs) if result is None else result[0]

    def presented(self, found: Any) -> Any:
        """What the caller gets, from what either path has found."""
        return found

    def _in_typed_code(self, m: Machine, /, *args: Any, **kwargs: Any) -> Any:
        return nesting.called(self, m, *args, **kwargs)

    def typed_result(self, m: Machine, value: Any) -> Any:
        """What the typed program returns, given what the primal does."""
        return value

    def by_program(self, call: Call, kwargs: dict[str, Any]) -> Any:
        """The result by the typed path."""
        raise NotImplementedError

    def _otherwise(self, refusals: Refusals, args: Any, kwargs: dict[str, Any]) -> Any:
        with refusals.falling_back():
            if self.backend != "numba":
                return self._dynamic(args, kwargs)
            if may_be_an_error(refusals[-1]):
                self._dynamic(args, kwargs)
        raise obstacles.unsupported(self, refusals[-1], args, kwargs)

    def _dynamic(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result by the dynamic path."""
        raise NotImplementedError

    def _split(self, result: Any) -> tuple[Any, Any]:
        """The value to differentiate and the aux, from what the primal returned."""
        if not self.has_aux:
            return result, None
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._bad_result("with has_aux=True it must return a pair: (value, aux).", result)
        return result[0], result[1]

    def _bad_result(self, cause: str, result: Any, help: str = "") -> ArgumentError:
        shape = f" of shape {result.shape}" if getattr(result, "shape", None) else ""
        what = f"`{self.name}` returned a {type(result).__name__}{shape}"
        return ArgumentError(Obstacle(what, definition_site(self.primal), cause, help))

    def inputs_of(self, arguments: Arguments) -> list[Any]:
        return list(map(as_floats, arguments.chosen(), arguments.keys))

    def _function(self) -> Any:
        """What is recorded."""
        return self.primal

    def record(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], tape: Tape | None = None
    ) -> Run:
        kwargs = {key: value for key, value in kwargs.items() if key not in self.keywords}
        arguments = bind(self.primal, self.wrt, args, kwargs)
        token = _running.set((*_running.get(), self))
        try:
            return record(self._function(), arguments, self.inputs_of(arguments), self._split, tape)
        finally:
            _running.reset(token)

    def per_wrt(self, results: tuple[Any, ...]) -> Any:
        return results if isinstance(self.wrt, tuple) else results[0]

    def _refuse_own_name(self) -> None:
        if any(self is other for other in _running.get()) and self.has_taken_the_name():
            raise UnsupportedError(
                Obstacle(
                    f"`{self.name}` reaches its own name",
                    located(here()),
                    f"under `@{self.transform}` that name is the derivative, not the function.",
                    f"call `{self.name}.primal`, or give the derivative a name of its own.",
                )
            )

    def has_taken_the_name(self) -> bool:
        fn = self.primal
        if type(fn) is not types.FunctionType:
            return False
        cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
        if fn.__name__ in cells:
            return cells[fn.__name__].cell_contents is self
        return fn.__globals__.get(fn.__name__) is self

    @property
    def name(self) -> str:
        return getattr(self, "__name__", type(self.primal).__name__)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated module that runs for such arguments. This makes one call."""
        return watching.source(self, args, kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What runs natively, what keeps the rest from it, and what is recorded. This calls it."""
        return explanation.explain(self, args, kwargs)

    def jitted(self, /, *args: Any, **kwargs: Any) -> Any:
        """This derivative as a Numba function for arguments of such types. It freezes globals."""
        return jitting.jitted(self, args, kwargs)

    def find_nan(self, /, *args: Any, **kwargs: Any) -> None:
        """Raise at the line where a value or adjoint first stops being finite, if one does."""
        watching.find_nan(self, args, kwargs)

    def __reduce__(self) -> Any:
        return self._shipped(self.primal, self.options())

    def __repr__(self) -> str:
        return f"<{self.transform} of {self.name}, wrt={self.wrt!r}>"
