"""A call to one of SciPy's solvers: the real one gives the value, and we add the derivatives."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.steps import Entrywise
from adcompiler.dynamic.record.substitutes import handles
from adcompiler.dynamic.record.tape import Tape, current, suspended
from adcompiler.dynamic.semantics import calls, opaque, values
from adcompiler.library.scipy.sparse_matrix import actual, is_sparse
from adcompiler.rules.axes import Array
from adcompiler.runtime import trees, versions
from adcompiler.solvers.captured import State, varied_in
from adcompiler.solvers.quiet import quietly

_STORED = Reason(
    "cannot differentiate what this solver's callback has stored",
    "it depends on the points that the solver happened to try.",
    "compute it from the solver's result instead.",
)


class Refusal(Exception):
    """Its arguments are a cause and some help. It is an error if the result comes to be needed."""


@dataclass
class Memory:
    """What the solvers note during one call of a derivative."""

    evaluations: Counter[Any] = field(default_factory=Counter)  # by the code of each callback
    reported: set[Any] = field(default_factory=set)  # the lines that `explain` has heard of
    matrices: dict[int, Any] = field(default_factory=dict)  # the latest copy of each constant one
    stored: dict[int, Any] = field(default_factory=dict)  # the floats that callbacks left behind


_memories: weakref.WeakKeyDictionary[Tape, Memory] = weakref.WeakKeyDictionary()


def memory() -> Memory:
    if (found := _memories.get(tape := current())) is None:
        found = _memories[tape] = Memory()
    return found


def orders() -> int:
    """How many derivatives are being taken, one inside the other."""
    return current().depth + 1


class Call:
    """`call["name"]` is an argument or its default, whichever way it was passed."""

    def __init__(self, solver: Any, bound: inspect.BoundArguments) -> None:
        self.solver, self.bound = solver, bound
        self.handed = tuple(bound.arguments.values())
        self.result: Any = None  # what the caller gets if the derivative is refused
        self.has_effects = False
        self._stored: list[Any] = []
        self._before: State | None = None  # these two only if the callback has changed something
        self._state: State | None = None
        self._afterwards = contextlib.ExitStack()

    def __getitem__(self, name: str) -> Any:
        return self.bound.arguments.get(name, self.bound.signature.parameters[name].default)

    def run(self, **replaced: Any) -> Any:
        """Call the real solver, once. Whatever we make the callback do after this is undone."""
        bound = inspect.BoundArguments(self.bound.signature, self.bound.arguments | replaced)
        before = State(self.handed)
        try:
            with suspended():
                self.result = self.solver(*bound.args, **bound.kwargs)
        finally:
            self._afterwards.enter_context(quietly(before.reached.values()))
            self._afterwards.enter_context(np.errstate(all="ignore"))
            if before.has_changed():
                self.has_effects, self._before, self._state = True, before, State(self.handed)
                new = [v for key, v in self._state.reached.items() if key not in before.reached]
                self._stored = [v for v in (*new, *before.written()) if trees.is_float(v)]
        return self.result

    def rewind(self) -> None:
        """Undo what the callback has kept, such as a cached result, which would seem constant."""
        if self._before is not None:
            self._before.restore()

    def reason(self, cause: str, help: str) -> Reason:
        return Reason(f"cannot differentiate this call to `{self.solver.__name__}`", cause, help)

    def withhold(self, parts: list[Any], cause: str, help: str) -> None:
        """Make it an error to need the derivative of these new floats, arrays and objects."""
        self._spoil(parts, self.reason(cause, help))

    def _spoil(self, parts: list[Any], reason: Reason) -> None:
        sources = [current().table[id(value)] for value in varied_in(self.handed)]
        opaque.spoil(parts, sources, reason)

    def refused(self, refusal: Refusal) -> Any:
        result = trees.mapped(self.result, _fresh)
        leaves = trees.leaves(result, lambda leaf: trees.is_float(leaf) or _is_object(leaf))
        self.withhold(list(leaves), *refusal.args)
        return Result(result) if isinstance(result, OptimizeResult) else result

    def close(self) -> None:
        self._afterwards.close()
        rewritten = self._state.restore() if self._state else []
        if stored := self._stored + [array for array in rewritten if trees.is_float(array)]:
            self._spoil(stored, _STORED)
            memory().stored.update((id(value), value) for value in stored)


def _fresh(leaf: Any) -> Any:
    return values.detached(leaf) if trees.is_float(leaf) else leaf


_innermost: ContextVar[Call] = ContextVar("adcompiler.solver")
innermost = _innermost.get


def afresh(fn: Any, /, *args: Any) -> Any:
    """Record a function that calls the user's, with all as it was when the solver was called."""
    innermost().rewind()
    return calls.call(fn, *args)


def shown(fn: Any, /, *args: Any) -> None:
    """Record one evaluation for no result, so that a kept result in it is noticed as elsewhere."""
    if current().observer is not None:
        with contextlib.suppress(ArithmeticError, ValueError):
            afresh(fn, *args)


Follower = Callable[[Call], Any]


def follows(*solvers: Any) -> Callable[[Follower], Follower]:
    """The decorated function takes over each call to `solvers` that can reach a varied value."""

    def register(follower: Follower) -> Follower:
        for solver in solvers:
            handles(solver)(_handler(solver, follower))
        return follower

    return register


def _handler(solver: Any, follower: Follower) -> Any:
    signature = versions.signature(solver)

    def handler(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return opaque.run(solver, args, kwargs)
        if not holds(current(), (*args, *kwargs.values())):
            with suspended():
                return solver(*args, **kwargs)
        token = _innermost.set(call := Call(solver, bound))
        try:
            return follower(call)
        except Refusal as refusal:
            return call.refused(refusal)
        finally:
            _innermost.reset(token)
            call.close()

    return handler


def is_varied(value: Any) -> bool:
    return holds(current(), (value,))


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def unpacked(args: Any) -> tuple[Any, ...]:
    """The arguments of a solver that calls `fun(x, *args)`. They may be an array's entries."""
    return args if type(args) is tuple else calls.call(tuple, args)


def run_on_matrices(call: Call, *names: str, **replaced: Any) -> Any:
    """Run it with SciPy's own sparse matrices, where these arguments stand in for them."""
    given = [name for name in names if is_sparse(call[name]) and is_varied(call[name])]
    return call.run(**{name: calls.call(actual, call[name]) for name in given}, **replaced)


@functools.lru_cache(maxsize=16)
def generic(size: int) -> Array:
    """A direction that is in no special relation to anything, and the same at each call."""
    rng = np.random.default_rng(size)
    direction = rng.uniform(0.5, 1.5, size) * rng.choice([-1.0, 1.0], size)
    direction.flags.writeable = False
    return direction


def plain(value: Any) -> Array:
    """A new float array with the value of `value`, and no derivative."""
    return np.array(value, complex if np.iscomplexobj(value) else float)


def as_reals(y: Array, form: str) -> Array:
    """If the flags in `form` say so, the real parts and then the imaginary ones."""
    return np.concatenate((np.real(y), np.imag(y)), axis=-1) if "complex" in form else y


def from_reals(y: Array, form: str) -> Array:
    half = y.shape[-1] // 2
    return y[..., :half] + 1j * y[..., half:] if "complex" in form else y


def like(theirs: Any, ours: Array) -> Any:
    """The value, shape and type of `theirs`, with the derivatives of `ours`."""
    result, tape = values.detached(theirs), current()
    if np.ndim(theirs) and np.shape(ours) != theirs.shape:
        ours = calls.call(np.reshape, ours, theirs.shape)
    if (source := tape.ref(ours)) is not None and (ref := tape.result(result)) is not None:
        tape.steps.append(Entrywise(ref, ((source, 1.0),)))
    return result


class Result(OptimizeResult):
    """SciPy's result, whose attributes can be read while it holds varied values."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def result_of(call: Call, theirs: Any, **followed: Any) -> Result:
    """`theirs` with these fields replaced. Its other floats have no derivative."""
    rest = {key: trees.mapped(v, _fresh) for key, v in theirs.items() if key not in followed}
    by_the_way(call, rest)
    return Result({key: (rest | followed)[key] for key in theirs})


def by_the_way(call: Call, parts: Any) -> Any:
    """New floats that a solver reports beside its solution. Printing them is fine."""
    leaves = list(trees.leaves(parts, lambda leaf: trees.is_float(leaf) or _is_object(leaf)))
    cause = "the result needs a part of what it returns that depends on the solver's own steps."
    if leaves:
        call.withhold(leaves, cause, "compute that from the solution, with `adcompiler.jacobian`.")
    return parts


def _is_object(leaf: Any) -> bool:
    """Whether it is an interpolant, a sparse matrix or an operator."""
    return callable(leaf) or values.is_sparse(leaf)
