"""One class for each transform."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from adcompiler.api.confirmed import Confirmed
from adcompiler.driver import actions, jacobians
from adcompiler.driver.actions import Found
from adcompiler.driver.arguments import Arguments, all_floats
from adcompiler.driver.choosing import Call, Plan
from adcompiler.driver.options import Wrt, checked_choice
from adcompiler.driver.pullback import Pullback
from adcompiler.driver.recorded import (
    Run,
    bare_leaves,
    definition_site,
    shaped_like,
    tangents_by_leaf,
)
from adcompiler.driver.shortcuts import Recipe, Shortcut, result_builder, shortcut
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import IDLE, Tape, current
from adcompiler.dynamic.regions import Offload
from adcompiler.dynamic.semantics import values
from adcompiler.dynamic.watching import Watch
from adcompiler.frontend.state.machine import Machine
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError
from adcompiler.runtime.memory import is_tracking
from adcompiler.singular import lookout as lookouts
from adcompiler.singular import readings
from adcompiler.singular.observer import observing
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.sweeps import conformed

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


MOST_SHORTCUTS = 4
_SWEEPS: dict[str, tuple[Mode, ...]] = {
    "auto": ("jvp", "vjp"),
    "forward": ("jvp",),
    "reverse": ("vjp",),
}
STEP_BYTES = 150  # about what a recorded step takes, beside the arrays that it saves


class _Mixed(Confirmed):
    """A derivative whose dynamic path may hand loops and calls to the typed one."""

    order = 1
    _shortcuts: tuple[tuple[Plan, Shortcut], ...] = ()

    @as_is
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current() is IDLE:
            for _, run in self._shortcuts:
                if (found := run(args, kwargs)) is not None:
                    return found
        return super().__call__(*args, **kwargs)

    def _remember(self, call: Call, recipe: Recipe) -> None:
        others = [pair for pair in self._shortcuts if pair[0] is not call.plan]
        run = shortcut(self.compiler, call, recipe, self.harmless)
        self._shortcuts = (*([(call.plan, run)] if run else ()), *others)[:MOST_SHORTCUTS]

    @property
    def sweeps(self) -> tuple[Mode, ...]:
        """What each region must be able to do."""
        return ("vjp",)

    def record(self, args: Args, kwargs: Kwargs, tape: Tape | None = None) -> Run:
        if current() is not IDLE:
            return super().record(args, kwargs, tape)
        tape = tape or Tape()
        if (compiled := self.compiler.regions) and not isinstance(tape.steps, Watch):
            tape.offload = Offload(compiled)
        lookout = lookouts.current.get()
        if lookout is not None and lookout.jitter is not None:
            tape.offload = None
        with observing(tape, lookout, self.order):
            run = super().record(args, kwargs, tape)
        if lookout is not None:
            lookout.point, lookout.recording = bare_leaves(run.inputs), run.recording
        limit = self.memory_limit
        if limit and (taken := run.recording.saved_bytes() + STEP_BYTES * len(tape.steps)) > limit:
            message = (
                f"`{self.name}` has recorded about {taken} bytes, over memory_limit={limit}. "
                "Only compiled loops can be checkpointed: `.explain` says which are not."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return run


class ValueAndGradient(_Mixed):
    transform = "value_and_gradient"

    def _split(self, result: Any) -> tuple[Any, Any]:
        value, aux = super()._split(result)
        if values.kind_of(value) not in "fiub" or np.ndim(value):
            help = "sum it, or use `jacobian` or `value_and_pullback`; for a pair, `has_aux=True`."
            raise self._bad_result("a gradient needs a real scalar.", value, help)
        return value, aux

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        run = self.record(args, kwargs)
        gradient = self.per_wrt(run.gradients([1.0] * trees.is_float(run.value)))
        return Found(run.value, gradient, run.aux)

    def typed_result(self, m: Machine, value: Any) -> Any:
        return actions.scalar(m, value, self.has_aux)

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        result, gradients = actions.gradient(call)
        result_of, mirror = result_builder(call.program), call.plan.mirror
        is_single = len(call.wrt) == 1

        def finish(outputs: Any, derivatives: Any, leaves: list[Any]) -> Any:
            flat = (derivatives,) if is_single else derivatives
            result, gradient = result_of(outputs), self.per_wrt(mirror(flat, leaves))
            value, aux = result if self.has_aux else (result, None)
            return self._result(value, aux, gradient)

        self._remember(call, Recipe(Request("grad", call.wrt), finish))
        value, aux = result if self.has_aux else (result, None)
        return Found(value, self.per_wrt(gradients), aux)

    def presented(self, found: Found) -> Any:
        return self._result(found.value, found.extra, found.derivative)

    def _result(self, value: Any, aux: Any, gradient: Any) -> Any:
        return (value, aux) if self.has_aux else value, gradient


class Gradient(ValueAndGradient):
    transform = "gradient"

    def _result(self, value: Any, aux: Any, gradient: Any) -> Any:
        return (gradient, aux) if self.has_aux else gradient


class ValueAndPullback(_Mixed):
    transform = "value_and_pullback"

    def __init__(self, primal: Any, wrt: Wrt = 0, *, persistent: bool = True, **options: Any):
        super().__init__(primal, wrt, **options)
        self.persistent = bool(persistent)

    def options(self) -> Kwargs:
        return super().options() | {"persistent": self.persistent}

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        run = self.record(args, kwargs)
        sweep, nbytes = run.recording.pullback, run.recording.saved_bytes() if is_tracking() else 0
        return Found(run.value, sweep, (run.inputs, nbytes))

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        return actions.pullback(call, definition_site(self.primal))

    def presented(self, found: Found) -> Any:
        value, sweep, (inputs, nbytes) = found.value, found.derivative, found.extra
        return value, Pullback(sweep, value, inputs, self.wrt, self.persistent, nbytes)

    def reading(self, inputs: list[Any], kwargs: Kwargs) -> readings.OfGradient:
        return readings.OfPullback()


class _AlongTangent(_Mixed):
    keywords = ("tangent",)

    def _tangent(self, kwargs: Kwargs) -> Any:
        if "tangent" not in kwargs:
            raise ArgumentError(f"a call to `{self.transform}(...)` needs a direction: `tangent=v`")
        return kwargs["tangent"]

    def _leaves_along(self, inputs: list[Any], kwargs: Kwargs) -> list[Any]:
        return tangents_by_leaf(inputs, self._tangent(kwargs), isinstance(self.wrt, tuple))

    def _flat_tangent(self, inputs: list[Any], kwargs: Kwargs) -> Any:
        pairs = zip(self._leaves_along(inputs, kwargs), bare_leaves(inputs), strict=True)
        return readings.flat([conformed(d, x) for d, x in pairs])

    def _run_along(self, args: Args, kwargs: Kwargs) -> tuple[Run, list[Any]]:
        self._tangent(kwargs)
        run = self.record(args, kwargs)
        return run, self._leaves_along(run.inputs, kwargs)


class ValueAndPushforward(_AlongTangent):
    transform = "value_and_pushforward"
    sweeps = ("jvp",)

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        run, tangents = self._run_along(args, kwargs)
        results = run.recording.pushforward(tangents)
        if values.kind_of(run.value) in "iu":  # such as `return 0`, on a path that is flat
            return Found(run.value, run.value * 0.0)
        return Found(run.value, shaped_like(run.value, iter(results)))

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        return Found(*actions.pushforward(call, self._leaves_along(call.inputs, kwargs)))

    def presented(self, found: Found) -> Any:
        return found.value, found.derivative

    def reading(self, inputs: list[Any], kwargs: Kwargs) -> readings.OfGradient:
        return readings.OfTangent(self._flat_tangent(inputs, kwargs))


class _OfGradient(_Mixed):
    order = 2
    sweeps = ()  # the inner derivative has to see each step

    @functools.cached_property
    def first_order(self) -> Gradient:
        return Gradient(self.primal, self.wrt, backend=self.backend, memory_limit=self.memory_limit)

    def _function(self) -> Any:
        return self.first_order

    def typed_result(self, m: Machine, value: Any) -> Any:
        return actions.scalar(m, value)


class HessianVectorProduct(_AlongTangent, _OfGradient):
    transform = "hvp"

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        run, tangents = self._run_along(args, kwargs)
        if not run.recording.has_rules_for("forward"):  # a Hessian is its own transpose
            return Found(run.value, self.per_wrt(run.gradients(tangents)), order=2)
        product = shaped_like(run.value, iter(run.recording.pushforward(tangents)))
        return Found(run.value, product, order=2)

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        found = actions.hessian_product(call, self._leaves_along(call.inputs, kwargs))
        return Found(self.per_wrt(found.value), self.per_wrt(found.derivative), order=2)

    def reading(self, inputs: list[Any], kwargs: Kwargs) -> readings.OfGradient:
        return readings.OfHessianProduct(self._flat_tangent(inputs, kwargs))

    @as_is
    def hessp(self, x: Any, v: Any, /, *rest: Any) -> Any:
        """The same product, called as `scipy.optimize.minimize` calls its `hessp`."""
        return self(x, *rest, tangent=v)


class Jacobian(_Mixed):
    transform = "jacobian"

    def __init__(self, primal: Any, wrt: Wrt = 0, *, mode: str = "auto", **options: Any):
        super().__init__(primal, wrt, **options)
        self.mode = checked_choice("mode", mode, ("auto", "forward", "reverse"))

    @property
    def sweeps(self) -> tuple[Mode, ...]:
        return _SWEEPS[self.mode]

    def options(self) -> Kwargs:
        return super().options() | {"mode": self.mode}

    def inputs_of(self, arguments: Arguments) -> list[Any]:
        return list(map(all_floats, super().inputs_of(arguments)))

    def _split(self, result: Any) -> tuple[Any, Any]:
        value = jacobians.as_one_array(result)
        if next(trees.leaves(value), None) is None:
            raise self._bad_result("a Jacobian needs numbers or arrays.", result)
        return value, None

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        run = self.record(args, kwargs)
        return Found(run.value, jacobians.jacobian(run, self.mode, self.per_wrt), order=self.order)

    def reading(self, inputs: list[Any], kwargs: Kwargs) -> readings.OfGradient:
        return readings.OfJacobian()

    def typed_result(self, m: Machine, value: Any) -> Any:
        return actions.one_array(m, value)

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        found = actions.jacobian(call, self.mode, self.per_wrt)
        if request := actions.whole_jacobian(call, self.mode):
            recipe = Recipe(request, lambda _, matrix, __: self.per_wrt((matrix,)), request.sizes)
            self._remember(call, recipe)
        return found


class Hessian(_OfGradient, Jacobian):
    transform = "hessian"

    def options(self) -> Kwargs:
        return {key: value for key, value in super().options().items() if key != "mode"}

    def _split(self, result: Any) -> tuple[Any, Any]:
        parts = result if isinstance(self.wrt, tuple) else (result,)
        return self.per_wrt(tuple(map(jacobians.as_one_array, parts))), None

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        return actions.jacobian(call, self.mode, self.per_wrt, of_gradient=True)
