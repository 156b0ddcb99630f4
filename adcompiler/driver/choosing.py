"""Chooses the typed program for a call to a derivative, or leaves it to the dynamic path."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from adcompiler.driver import objects
from adcompiler.driver.arguments import bind
from adcompiler.driver.mirrors import Mirror, mirror_of
from adcompiler.driver.recorded import definition_site
from adcompiler.dynamic import regions
from adcompiler.dynamic.record import replay
from adcompiler.frontend.state.machine import AlwaysRaises, Machine, Target
from adcompiler.frontend.state.values import Value
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import is_inexact
from adcompiler.runtime import effects
from adcompiler.runtime.effects import Made
from adcompiler.runtime.errors import ADError, Obstacle, UnsupportedError
from adcompiler.typed import dispatch, program, work
from adcompiler.typed.calls import fingerprint
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.program import Declined, Program
from adcompiler.typed.sweeps import conformed

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative


MOST_LESSONS = 16  # traces in one call, each of which knows one more result of a call to Python
WORTH_MIXING = 2000  # operations
STEP_COST = 12  # of a recorded step, in operations of a NumPy program

_paths = ContextVar("adcompiler.paths", default=(True, True))


@contextlib.contextmanager
def paths(typed: bool = True, optimised: bool = True) -> Iterator[None]:
    """For tests: derivatives that are first called inside keep off these parts of the compiler."""
    token = _paths.set((typed, optimised))
    try:
        yield
    finally:
        _paths.reset(token)


@dataclass(eq=False)
class Plan:
    """How the `wrt` arguments lie among the inputs of a program."""

    keys: list[Any]  # the position or keyword of each
    wrt: tuple[int, ...]  # the leaves to differentiate by
    mirror: Mirror
    is_better_mixed: bool | None = None  # than this NumPy program, once that is known


@dataclass(slots=True)
class Call:
    """One call, as its program sees it."""

    program: Program
    leaves: list[Any]
    plan: Plan
    inputs: list[Any]  # the `wrt` arguments
    limit: int | None
    # Where the same guards will lead here again: its own, then one for each program passed over.
    guards: list[Callable[..., Any]] | None = None

    @property
    def wrt(self) -> tuple[int, ...]:
        return self.plan.wrt

    def run(self, mode: Mode, extra: Sequence[Any] = (), width: int = 1) -> tuple[Any, Any]:
        wrt = () if mode == "value" else self.wrt
        return self.program.run(Request(mode, wrt, width), self.leaves, extra, self.limit)

    def prepare(self, mode: Mode) -> None:
        """Compile now what is run later, when it would be too late to refuse."""
        self.program.prepare(Request(mode, self.wrt), self.limit)

    def by_argument(self, derivatives: Sequence[Any]) -> tuple[Any, ...]:
        """Flat derivatives in the structure of the `wrt` arguments."""
        return self.plan.mirror(derivatives, self.leaves)

    def gathered(self, tangents: Sequence[Any]) -> list[Any]:
        """From one for each float of the arguments to one for each input. None is zero."""
        rest, found = iter(tangents), []
        for k in self.wrt:
            leaf, is_list = self.leaves[k], self.program.inputs[k].is_list
            given = [conformed(next(rest), 0.0) for _ in leaf] if is_list else next(rest)
            found.append(conformed(given, leaf))
        return found


class Refusals(list[Exception]):
    """Why no typed program has answered a call, and what those that ran have done already."""

    def __init__(self) -> None:
        self.made: list[Made] = []

    @contextlib.contextmanager
    def falling_back(self) -> Iterator[None]:
        """Around the recorded run that takes their place."""
        exits = [where for refusal in self if (where := getattr(refusal, "where", None))]
        with replay.after(self.made), regions.after_exits(exits):
            yield
        if self and getattr(self[-1], "is_suspect", False) and program.is_debugging():
            raise AssertionError("generated code fails where the function does not") from self[
                -1
            ].error  # type: ignore[attr-defined]


class Compiler:
    """The typed programs of one derivative."""

    def __init__(self, derivative: Derivative) -> None:
        self.primal, self.wrt, self.backend = derivative.primal, derivative.wrt, derivative.backend
        self.limit, self.keywords = derivative.memory_limit, derivative.keywords
        name = re.sub(r"\W", "", derivative.name)
        self.name = name if name.isidentifier() and name != "lambda" else "function"
        self.shaped = derivative.typed_result
        self.programs = dispatch.Programs(self._finish, trial=program.trial)
        self.repeats = getattr(derivative, "repeats", 1)
        typed, self.optimised = _paths.get()
        self.targets = tuple(dispatch.targets(self.backend)) if typed else ()
        self.plans: WeakKeyDictionary[Program, Plan | NotTyped] = WeakKeyDictionary()
        # On NumPy a region is no faster to speak of, but it can be checkpointed.
        has_regions = self.backend == "auto" or (self.backend == "numpy" and self.limit)
        modes = getattr(derivative, "sweeps", ())
        self.regions: regions.Compiled | None = None
        if typed and has_regions and modes:
            self.regions = regions.Compiled(self.targets[0], modes, self.limit, self.optimised)

    def _finish(self, m: Machine, value: Value) -> Program:
        traced = program.finish(m, self.shaped(m, value), self.name)
        traced.optimised = self.optimised
        return traced

    def prepared(self, target: Target, args: Any, kwargs: Any, inputs_of: Any) -> tuple[Any, Any]:
        """The call or refusal, and the guard under which it holds."""
        kwargs = self._own(kwargs) if self.keywords else kwargs
        if (found := self.programs.known(target, self.primal, args, kwargs)) is None:
            arguments = bind(self.primal, self.wrt, args, kwargs)
            args, kwargs = arguments.with_chosen(inputs_of(arguments))
            found = self.programs.find(target, self.primal, args, kwargs, arguments.keys)
        entry, gathered = found
        if isinstance(traced := entry.program, NotTyped):
            return traced, entry.gather
        if (plan := self.plans.get(traced)) is None:
            plan = self.plans[traced] = self._plan(traced, args, kwargs)
        if isinstance(plan, NotTyped):
            return plan, entry.gather
        inputs = [args[key] if type(key) is int else kwargs[key] for key in plan.keys]
        return Call(traced, gathered[0], plan, inputs, self.limit), entry.gather

    def _plan(self, traced: Program, args: Any, kwargs: Any) -> Plan | NotTyped:
        arguments = bind(self.primal, self.wrt, tuple(args), kwargs)
        keys, inputs = arguments.keys, traced.inputs
        if any(objects.needs_care(arguments.given[key]) for key in keys):
            return NotTyped("an argument with a part that was made from its own floats")
        if not traced.entangled.isdisjoint(keys):
            return NotTyped("an argument that is reached in two ways, or holds unusual objects")
        wrt = tuple(k for key in keys for k, leaf in enumerate(inputs) if _belongs(leaf, key))
        try:
            return Plan(keys, wrt, mirror_of({k: arguments.given[k] for k in keys}, inputs, wrt))
        except NotTyped as refusal:
            return refusal.with_traceback(None)

    def attempt(
        self, derivative: Derivative, args: Any, kwargs: Any, action: Callable[[Call, Any], Any]
    ) -> tuple[Any, Refusals]:
        """The result of `action` on the first program that gives one, and why others did not."""
        refusals = Refusals()
        for _ in range(MOST_LESSONS):
            refusals.clear()
            result, call = self._attempt(derivative, args, kwargs, action, refusals)
            if call is None or not self.programs.learn(call.program, refusals[-1]):  # type: ignore[arg-type]
                break
        return result, refusals

    def _attempt(
        self, derivative: Derivative, args: Any, kwargs: Any, action: Any, refusals: Refusals
    ) -> tuple[Any, Call | None]:
        """The result if there is one, and the call that was given up half way if there is one."""
        passed_over: list[Callable[..., Any]] = []
        for target in self.targets:
            call, guard = self.prepared(target, args, kwargs, derivative.inputs_of)
            if isinstance(call, NotTyped):
                refusals.append(call)
            elif (
                self.backend == "auto"
                and target.native
                and not dispatch.pays(call.program, call.leaves, self.repeats)
            ):
                guard = functools.partial(_does_not_pay, call.program, self.repeats, guard)
            else:
                is_open = bool(refusals) and self._may_mix(call)
                if is_open and self._is_better_mixed(derivative, call, args, kwargs):
                    break
                has_effects = call.program.calls.has_effects
                if call.program.calls.generators is None and (
                    not is_open or call.plan.is_better_mixed is not None
                ):
                    call.guards = [guard, *passed_over]
                try:
                    if has_effects:
                        check = functools.partial(self._gather_again, guard, call, args, kwargs)
                        return (_with_effects(call, kwargs, action, refusals.made, check),), None
                    return (_carried_out(call, kwargs, action),), None
                except NotTyped as refusal:
                    refusals.append(refusal)
                except Declined as declined:
                    refusals.append(declined)
                    return None, call
            passed_over.append(guard)
        return None, None

    def _gather_again(self, gather: Callable[..., Any], call: Call, args: Any, kwargs: Any) -> Any:
        arguments = bind(self.primal, self.wrt, tuple(args), self._own(kwargs))
        try:
            return gather(self.primal, *arguments.with_chosen(call.inputs))
        except (LookupError, AttributeError, TypeError, ValueError):
            return None  # something that it reads is gone

    def _own(self, kwargs: Any) -> Any:
        """Those of the function, without those of the transform."""
        return {key: value for key, value in kwargs.items() if key not in self.keywords}

    def _may_mix(self, call: Call) -> bool:
        traced = call.program
        has_effects = traced.written_back or traced.calls.has_effects
        return bool(self.regions and traced.has_loop and not has_effects)

    def _is_better_mixed(self, derivative: Derivative, call: Call, args: Any, kwargs: Any) -> bool:
        """Whether native regions take nearly all the work of a program that only NumPy can hold.

        The function has no effects, so it can be tried, and the steps counted that are left.
        """
        if call.plan.is_better_mixed is None:
            if (whole := work.estimate(call.program.function, call.leaves)) < WORTH_MIXING:
                return False
            try:
                steps = len(derivative.record(args, kwargs).recording.steps)
            except ADError:
                steps = whole
            call.plan.is_better_mixed = steps * STEP_COST < whole
        return call.plan.is_better_mixed

    def unsupported(self, refusal: Exception) -> UnsupportedError:
        help = 'use backend="auto", which runs natively what can be, and the rest on NumPy.'
        if isinstance(refusal, NotTyped):
            where = refusal.obstacle.where or definition_site(self.primal)
            return UnsupportedError(
                Obstacle(f"native code cannot hold {refusal.obstacle.what}", where, help=help)
            )
        what, where = "native code cannot finish this call", getattr(refusal, "where", None)
        return UnsupportedError(
            Obstacle(what, where or definition_site(self.primal), str(refusal), help)
        )


def _carried_out(call: Call, kwargs: Any, action: Callable[[Call, Any], Any]) -> Any:
    if call.program.calls.is_trial:
        call.run("value")
        raise Declined("a trial has ended with nothing to observe")
    return action(call, kwargs)


def _with_effects(call: Call, kwargs: Any, action: Any, made: list[Made], gather: Any) -> Any:
    """`made` holds the calls to Python so far, which this program goes on from."""
    calls, leaves = call.program.calls, call.leaves
    if calls.log is not None:
        leaves[calls.log].made = made
    before = fingerprint(leaves) if calls.acts else None
    try:
        result = _carried_out(call, kwargs, action)
    except (NotTyped, Declined):
        if calls.generators is not None:
            leaves[calls.generators].undo()
        raise
    except BaseException as error:
        effects.abandon(made, error)
        raise
    if calls.acts and made and _has_changed(call, before, gather()):
        what = "this call has changed a value that the function also reads"
        cause = "compiled code reads its inputs once, before it calls anything."
        help = "have the call return the new value, or make the change in the function itself."
        raise UnsupportedError(Obstacle(what, calls.acts[0], cause, help))
    effects.finish(made)
    return result


def _has_changed(call: Call, before: Any, gathered: Any) -> bool:
    if gathered is None:  # a flag, a name or a length is not what it was
        return True
    if call.program.written_back or call.program.calls.generators is not None:
        return False  # the program has changed them itself
    return fingerprint(gathered[0]) != before


def _does_not_pay(program: Program, repeats: int, gather: Callable[..., Any], *call: Any) -> bool:
    gathered = gather(*call)
    return gathered is not None and not dispatch.pays(program, gathered[0], repeats)


def _belongs(leaf: Any, key: Any) -> bool:
    return leaf.path.is_argument and leaf.path.root == key and is_inexact(leaf.var.type)


def may_be_an_error(refusal: Exception) -> bool:
    """Whether the function itself may raise here, which only running it can show."""
    return isinstance(refusal, AlwaysRaises | Declined)
