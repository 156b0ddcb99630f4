"""A function, traced for one signature: a pure map from flat inputs to flat outputs."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler import cache
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.assumptions import discharge
from adcompiler.frontend.forms import Form
from adcompiler.frontend.inputs import Input
from adcompiler.frontend.machine import Machine, Target
from adcompiler.frontend.values import Value
from adcompiler.ir.nodes import Block, NotTyped, type_of, walk
from adcompiler.ir.types import Array, Type
from adcompiler.optimize.simplify import simplify
from adcompiler.runtime import budget
from adcompiler.runtime.failures import OverBudget, Speculation
from adcompiler.runtime.recursion import deep_recursion
from adcompiler.typed import pipeline, results
from adcompiler.typed.pipeline import Request, Variant

MOST_LEVELS = 2


class Declined(Exception):
    """Typed code met something that it leaves to the dynamic path: an error, or a rare case."""


@contextlib.contextmanager
def faults_as_refusals() -> Iterator[None]:
    """A fault of ours costs the user speed, not the result. `ADCOMPILER_DEBUG=1` lets it through."""
    try:
        with deep_recursion:
            yield
    except (NotTyped, MemoryError):
        raise
    except Exception as fault:
        if os.environ.get("ADCOMPILER_DEBUG"):
            raise
        raise NotTyped(f"this function, through a fault in adcompiler ({fault!r})") from None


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
    changes_objects: bool
    has_loop: bool
    optimised: bool = True
    _modules: dict[tuple[Request, Variant], Callable[..., Any] | NotTyped] = field(
        default_factory=dict
    )

    @property
    def output_types(self) -> list[Type]:
        return list(map(type_of, self.function.yields))

    @property
    def size(self) -> int:
        return sum(1 for _ in walk(self.function))

    def text(self, request: Request, variant: Variant | None = None) -> str:
        variant = variant or Variant(optimised=self.optimised)
        return pipeline.text(self.function, self.name, request, variant, self.target.native)

    def compiled(self, request: Request, variant: Variant) -> Callable[..., Any]:
        if (found := self._modules.get((request, variant))) is None:
            try:
                with faults_as_refusals():
                    module = cache.load(self.text(request, variant), self.name)
                found = getattr(module, f"{self.name}_{request.mode}")
            except NotTyped as refusal:
                found = refusal.with_traceback(None)
            self._modules[request, variant] = found
        if isinstance(found, NotTyped):
            raise NotTyped(found.obstacle.what, found.obstacle.where)
        return found

    def run(
        self,
        request: Request,
        leaves: Sequence[Any],
        extra: Sequence[Any] = (),
        limit: int | None = None,
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """The outputs and derivatives. This changes nothing, so it may be given up at any point."""
        if self.alone:
            self._require_own_memory(leaves)
        cautious, levels = False, 0
        while True:
            variant = Variant(cautious, levels, limit is not None, self.optimised)
            code = self.compiled(request, variant)
            try:
                with self._running(limit):
                    outputs, derivatives = code(*leaves, *extra)
                return _as_tuple(outputs), _as_tuple(derivatives)
            except Speculation:
                cautious = True
            except OverBudget:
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
                raise Declined(str(error)) from None

    def _running(self, limit: int | None) -> Any:
        if not self.target.native:
            budget.open_account(float("inf") if limit is None else limit)
            return np.errstate(all="ignore")
        if limit is None:
            return _AS_IS
        from adcompiler.runtime.native.launch import limited

        return limited(limit)

    def _require_own_memory(self, leaves: Sequence[Any]) -> None:
        for k in self.alone:
            others = (a for j, a in enumerate(leaves) if j != k and isinstance(a, np.ndarray))
            if any(np.may_share_memory(leaves[k], other) for other in others):
                raise Declined(f"`{self.inputs[k].var.name}` is written, and shares memory")
            if k in self.written and not leaves[k].flags.writeable:
                raise Declined(f"`{self.inputs[k].var.name}` is written, but read-only")

    def result(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> Any:
        """The function's value. Arrays that outlive the call are left as it would leave them."""
        for k, content in zip(
            self.written_back, outputs[len(outputs) - len(self.written_back) :], strict=True
        ):
            leaves[k][...] = content
        return results.rebuilt(self.form, iter(outputs))


_AS_IS = contextlib.nullcontext()


def _as_tuple(group: Any) -> Sequence[Any]:
    return group if type(group) is tuple else (group,)


def finish(m: Machine, value: Value, name: str, keeps_arguments: bool = True) -> Program:
    """The program that evaluation has built. With `keeps_arguments`, writes to them are dropped."""
    form, outputs = results.flattened(m, value)
    inputs = m.inputs
    function = inputs.finished(m, outputs)
    alone, aliases = discharge(function), Aliases(function)
    changed = [inputs.objects[ref][0] for ref, _, _ in m.journal if ref in inputs.objects]
    changed += [
        path for column, path in inputs.long_lists.items() if len(aliases.writes[column]) > 1
    ]
    if not all(path.is_argument and keeps_arguments for path in changed):
        m.refuse("a change to a list, dict or object that outlives the call")
    written = [k for k, param in enumerate(function.params) if aliases.writes.get(param)]
    back = [k for k in written if not (keeps_arguments and inputs.leaves[k].path.is_argument)]
    function.yields += [function.params[k] for k in back]
    alone_at = [
        k
        for k, param in enumerate(function.params)
        if param in alone and isinstance(param.type, Array)
    ]
    function = simplify(pipeline.with_private_memory(function))
    return Program(
        name,
        m.target,
        function,
        inputs.leaves,
        form,
        back,
        written,
        alone_at,
        inputs.entangled,
        bool(changed),
        m.has_loop,
    )
