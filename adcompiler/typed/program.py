"""A function, traced for one signature: a pure map from flat inputs to flat outputs."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler import cache
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.assumptions import discharge
from adcompiler.analysis.finiteness import Guards
from adcompiler.frontend.inputs.gathering import Input
from adcompiler.frontend.python import lasting, routes
from adcompiler.frontend.state.forms import Fixed, Form
from adcompiler.frontend.state.machine import Machine, Target
from adcompiler.frontend.state.values import Ref, Value
from adcompiler.ir.attributes import Failure
from adcompiler.ir.functions import bodies
from adcompiler.ir.nodes import Block, NotTyped, type_of, variables, walk
from adcompiler.ir.scalars import may_turn_complex
from adcompiler.ir.types import OBJECT, Array, Type, is_inexact
from adcompiler.optimize.simplify import simplify
from adcompiler.runtime import budget, forking
from adcompiler.runtime.arithmetic import has_nan
from adcompiler.runtime.collector import seldom_collecting
from adcompiler.runtime.effects import Unforeseen
from adcompiler.runtime.errors import Location, Obstacle
from adcompiler.runtime.failures import OverBudget, Speculation
from adcompiler.runtime.recursion import deep_recursion
from adcompiler.typed import notices, pipeline, results
from adcompiler.typed.calls import with_places
from adcompiler.typed.pipeline import Request, Variant

MOST_LEVELS = 2


class Declined(Exception):
    """Typed code met something that it leaves to the dynamic path: an error, or a rare case."""

    def __init__(self, reason: str, error: Exception | None = None, where: Any = None) -> None:
        super().__init__(reason)
        self.error = error  # what generated code raised
        self.where = where  # of the exit that it took
        self.is_suspect = False  # whether that is our fault, unless the plain call raises too


def is_debugging() -> bool:
    return bool(os.environ.get("ADCOMPILER_DEBUG"))


@contextlib.contextmanager
def faults_as_refusals() -> Iterator[None]:
    """A fault of ours costs speed, not the result. `ADCOMPILER_DEBUG=1` lets it through."""
    try:
        with forking.postponed(), deep_recursion, seldom_collecting():
            yield
    except (NotTyped, MemoryError):
        raise
    except Exception as fault:
        if is_debugging():
            raise
        raise NotTyped(f"this function, through a fault in adcompiler ({fault!r})") from None


@dataclass(frozen=True)
class Calls:
    """Where a program meets Python."""

    exits: Sequence[Obstacle] = ()
    sites: Sequence[Any] = ()  # of the results that it checks
    detours: Sequence[Location | None] = ()  # the lines that compute in Python
    logs: tuple[int, ...] = ()  # the inputs that are logs
    log: int | None = None  # the one whose calls the user can see
    generators: int | None = None  # the input that lends random generators
    acts: Sequence[Location | None] = ()  # calls that might change the inputs
    has_handlers: bool = False
    is_trial: bool = False  # it only goes as far as a result whose kind is to be observed

    @property
    def has_effects(self) -> bool:
        return bool(self.logs) or self.generators is not None


@dataclass(eq=False)
class Program:
    name: str
    target: Target
    function: Block
    inputs: list[Input]
    form: Form  # of the result, whose leaves are the first outputs
    written_back: list[int]  # the inputs whose last contents are the other outputs
    written: list[int]
    alone: list[int]  # the inputs that may share no memory
    entangled: set[Any]
    has_loop: bool
    calls: Calls = field(default_factory=Calls)
    optimised: bool = True
    has_been_cautious: bool = False
    guards: Guards = Guards.LIKELY  # all of them, once that has spared a derivative its NaN
    _modules: dict[tuple[Request, Variant], Callable[..., Any] | NotTyped] = field(
        default_factory=dict
    )

    @functools.cached_property
    def float_outputs(self) -> list[int]:
        return [k for k, kind in enumerate(self.output_types) if is_inexact(kind)]

    @functools.cached_property
    def output_types(self) -> list[Type]:
        return list(map(type_of, self.function.yields))

    @functools.cached_property
    def consulted(self) -> list[int]:
        """The objects that Python reads afresh in each run, since only calls go through the log."""
        ops = [op for body in bodies(self.function) for op in walk(body) if op.name != "call"]
        read = {x for op in ops for x in variables(op.args)}
        read.update(y for op in ops for block in op.blocks for y in variables(block.yields))
        ours = {*self.calls.logs, self.calls.generators}
        params = enumerate(self.function.params)
        return [k for k, x in params if x.type == OBJECT and x in read and k not in ours]

    @functools.cached_property
    def size(self) -> int:
        return sum(1 for _ in walk(self.function))

    def text(self, request: Request, variant: Variant | None = None) -> str:
        variant = variant or Variant(optimised=self.optimised, guards=self.guards)
        function = self.function
        routes.require_none(function, [function.params[k] for k in request.wrt])
        if variant.levels and self.calls.logs:
            function = with_places(function, self.calls.logs)
        return pipeline.text(function, self.name, request, variant, self.target.native)

    def compiled(self, request: Request, variant: Variant) -> Callable[..., Any]:
        if (found := self._modules.get((request, variant))) is None:
            try:
                with faults_as_refusals(), notices.compiling(self.name):
                    module = cache.load(self.text(request, variant), self.name)
                found = getattr(module, f"{self.name}_{request.mode}")
            except NotTyped as refusal:
                found = refusal.with_traceback(None)
            self._modules[request, variant] = found
        if isinstance(found, NotTyped):
            raise NotTyped(found.obstacle.what, found.obstacle.where)
        return found

    def prepare(self, request: Request, limit: int | None = None) -> Callable[..., Any]:
        """The code that `run` tries first. Compile it early, if later is too late to refuse."""
        return self.compiled(
            request, _variant(False, 0, limit is not None, self.optimised, self.guards)
        )

    def run(
        self,
        request: Request,
        leaves: Sequence[Any],
        extra: Sequence[Any] = (),
        limit: int | None = None,
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """The outputs and derivatives. Effects are logged, so a run may be given up or repeated."""
        if self.alone:
            self.require_own_memory(leaves)
        cautious, levels, guards = False, 0, self.guards
        while True:
            variant = _variant(cautious, levels, limit is not None, self.optimised, guards)
            code = self.compiled(request, variant)
            try:
                with self._running(limit):
                    outputs, derivatives = code(*self._rewound(leaves), *extra)
                is_guarded = pipeline.guards_of(request, variant, self.target.native) is Guards.ALL
                may_help = not is_guarded or guards is not self.guards
                if may_help and not any(map(has_nan, _as_tuple(derivatives))):
                    self.guards = guards
                elif not is_guarded:
                    guards = Guards.ALL  # it may be zero times infinity
                    continue
                if self.calls.generators is not None:
                    leaves[self.calls.generators].settle()
                return _as_tuple(outputs), _as_tuple(derivatives)
            except Speculation as failure:
                if cautious:
                    raise Declined(str(failure)) from None
                cautious = self.has_been_cautious = True
            except OverBudget:
                if limit is None:  # the caller has set a budget of its own
                    raise
                if levels == MOST_LEVELS:
                    message = (
                        f"`{self.name}` needs more than memory_limit={limit}, even with checkpoints"
                    )
                    warnings.warn(message, RuntimeWarning, stacklevel=2)
                    limit = None
                levels = min(levels + 1, MOST_LEVELS)
            except MemoryError as error:
                error.add_note("adcompiler: `memory_limit=` bounds what a long loop records.")
                raise
            except Exception as error:
                raise self._declined(error) from None

    def _rewound(self, leaves: Sequence[Any]) -> Sequence[Any]:
        if not (logs := self.calls.logs):
            return leaves
        return [leaf.rewound() if k in logs else leaf for k, leaf in enumerate(leaves)]

    def _declined(self, error: Exception) -> Declined:
        if isinstance(error, NotImplementedError):
            taken = (x for x in self.calls.exits if str(error).endswith(x.what))
            return Declined(str(error), error, next((x.where for x in taken), None))
        declined = Declined(str(error), error)
        is_foreseen = isinstance(error, Unforeseen | OverflowError) or self.calls.has_handlers
        if isinstance(error, ValueError) and not self.target.native:
            is_foreseen = is_foreseen or any(map(may_turn_complex, walk(self.function)))
        declined.is_suspect = not is_foreseen
        if is_debugging() and not isinstance(error, self._expected_errors):
            raise error
        return declined

    @functools.cached_property
    def _expected_errors(self) -> tuple[type[BaseException], ...]:
        """Those that the user's own code may cause."""
        ops = [op for body in bodies(self.function) for op in walk(body)]
        if any(op.name in ("call", "evaluate") for op in ops):
            return (Exception,)
        declared = {op.attr.error for op in ops if isinstance(op.attr, Failure)}
        built_in = [next(c for c in x.__mro__ if c.__module__ == "builtins") for x in declared]
        if any(op.name == "primitive" for op in ops):
            built_in += [NotImplementedError, Unforeseen]
        return ArithmeticError, LookupError, ValueError, TypeError, Warning, *built_in

    def _running(self, limit: int | None) -> Any:
        if not self.target.native:
            budget.open_account(float("inf") if limit is None else limit)
            return np.errstate(all="ignore")
        if limit is None:
            return _AS_IS
        from adcompiler.runtime.native.launch import limited

        return limited(limit)

    def require_own_memory(self, leaves: Sequence[Any]) -> None:
        for k in self.alone:
            others = (a for j, a in enumerate(leaves) if j != k and isinstance(a, np.ndarray))
            if any(np.may_share_memory(leaves[k], other) for other in others):
                raise Declined(f"`{self.inputs[k].var.name}` is written, and shares memory")
            if k in self.written and not leaves[k].flags.writeable:
                raise Declined(f"`{self.inputs[k].var.name}` is written, but read-only")

    def write_back(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> None:
        """Leave the arrays that outlive the call as the plain call would."""
        contents = outputs[len(outputs) - len(self.written_back) :]
        for k, content in zip(self.written_back, contents, strict=True):
            leaves[k][...] = content

    def result(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> Any:
        """The function's value, with its effects carried out."""
        self.write_back(outputs, leaves)
        return results.rebuilt(self.form, outputs)


_AS_IS = contextlib.nullcontext()
_variant = functools.cache(Variant)


def _as_tuple(group: Any) -> Sequence[Any]:
    return group if type(group) is tuple else (group,)


def changed_fields(m: Machine) -> list[tuple[Ref, Any]]:
    """What evaluation has changed in the lists, dicts and records that were handed in."""
    inputs = m.inputs
    changed = [(ref, key) for ref, key, _ in m.journal if ref in inputs.objects]
    if inputs.long_lists:
        writes = Aliases(inputs.finished(m, [])).writes
        # The first write is the one that fills it.
        paths = [path for column, path in inputs.long_lists.items() if len(writes[column]) > 1]
        changed += [(ref, "items") for ref, (path, _) in inputs.objects.items() if path in paths]
    return list(dict.fromkeys(changed))


def finish(m: Machine, value: Value, name: str) -> Program:
    """The program for a whole call, which leaves its arguments as they were."""
    flatten = results.Flattener(m)
    form = flatten(value)
    lasting.note_fields(m, changed_fields(m))
    return assembled(m, m.inputs.finished(m, flatten.outputs), form, name, keeps_arguments=True)


def assembled(m: Machine, function: Block, form: Form, name: str, keeps_arguments: bool) -> Program:
    """With `keeps_arguments`, what is written to them is dropped; otherwise it is an output."""
    inputs, params = m.inputs, list(enumerate(function.params))
    private, writes = discharge(function, keeps_arguments), Aliases(function).writes
    written = [k for k, param in params if writes.get(param)]
    back = [k for k in written if not (keeps_arguments and inputs.leaves[k].path.is_argument)]
    function.yields += [function.params[k] for k in back]
    return Program(
        name=name,
        target=m.target,
        function=simplify(pipeline.with_private_memory(function)),
        inputs=inputs.leaves,
        form=form,
        written_back=back,
        written=written,
        alone=[k for k, param in params if param in private and isinstance(param.type, Array)],
        entangled=inputs.entangled,
        has_loop=m.has_loop,
        calls=_calls(m),
    )


def trial(m: Machine) -> Program:
    """The program for a trace that has ended at a result of an unknown kind."""
    traced = assembled(m, m.inputs.finished(m, []), Fixed(None), "trial", keeps_arguments=True)
    traced.calls = replace(traced.calls, is_trial=True)
    return traced


def _calls(m: Machine) -> Calls:
    inputs = m.inputs
    places = {leaf.var: k for k, leaf in enumerate(inputs.leaves)}
    logs = {name: places[var] for name, var in inputs.logs.items()}
    exits = list(dict.fromkeys(m.exits))
    at_exits = {obstacle.where for obstacle in exits}
    return Calls(
        exits=exits,
        sites=m.sites,
        detours=[where for where in dict.fromkeys(m.detours) if where not in at_exits],
        logs=tuple(logs.values()),
        log=logs.get("once"),
        generators=places[inputs.object_leaf(inputs.borrowed)] if inputs.borrowed else None,
        acts=m.acts,
        has_handlers=m.has_handlers,
    )
