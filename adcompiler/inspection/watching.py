"""`source` and `find_nan`. Each makes one call, and watches what happens."""

from __future__ import annotations

import copy
import dataclasses
import textwrap
import types
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.driver.choosing import Call, Refusals, may_be_an_error
from adcompiler.driver.recorded import bare_leaves
from adcompiler.dynamic import watching
from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.tape import Tape, suspended
from adcompiler.dynamic.rewrite import functions
from adcompiler.inspection import obstacles
from adcompiler.inspection.display import Code
from adcompiler.runtime import memory
from adcompiler.runtime.errors import SourceError
from adcompiler.typed.pipeline import Request, Variant
from adcompiler.typed.program import Program

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

DYNAMIC = (
    "This derivative takes the dynamic path. Each `bind_` function shows what runs in place of one "
    "of the user's, bound to the same globals and closure. Its helpers compute the same values, "
    "and record the steps that are then swept for the derivative."
)
_SUFFIXES = {"value_and_gradient": "grad", "value_and_pushforward": "jvp"}


@dataclass
class TypedRun:
    """What a call ran on the typed path."""

    program: Program
    modules: list[tuple[Request, Variant]] = field(default_factory=list)
    calls: dict[Request, tuple[Args, Kwargs]] = field(default_factory=dict)  # of `Program.run`

    @property
    def main(self) -> tuple[Request, Variant]:
        """The last module that holds a derivative."""
        return ([m for m in self.modules if m[0].mode != "value"] or self.modules)[-1]

    def watched(self) -> Program:
        """A twin of the program, with the same modules, that reports here."""
        twin: Any = copy.copy(self.program)
        compiled, run = twin.compiled, twin.run

        def compile_and_note(request: Request, variant: Variant) -> Any:
            self.modules.append((request, variant))
            return compiled(request, variant)

        def run_and_note(request: Request, *args: Any, **kwargs: Any) -> Any:
            self.calls[request] = args, kwargs
            return run(request, *args, **kwargs)

        twin.compiled, twin.run = compile_and_note, run_and_note
        return twin


def typed_run(
    derivative: Derivative, args: Args, kwargs: Kwargs
) -> tuple[TypedRun | None, Refusals]:
    """The typed code that answers this call, if any does, and why other code did not."""

    def action(call: Call, kwargs: Kwargs) -> TypedRun:
        run = TypedRun(call.program)
        if derivative.keywords and "tangent" not in kwargs:  # the code is the same for any
            kwargs = kwargs | {"tangent": derivative.per_wrt((None,) * len(call.inputs))}
        derivative.by_program(dataclasses.replace(call, program=run.watched(), guards=None), kwargs)
        return run

    with suspended():
        result, refusals = derivative.compiler.attempt(derivative, args, kwargs, action)
        if result is None and derivative.backend == "numba":
            if may_be_an_error(refusals[-1]):
                with refusals.falling_back():
                    derivative.record(args, kwargs)
            raise obstacles.unsupported(derivative, refusals[-1], args, kwargs)
    return result and result[0], refusals


def source(derivative: Derivative, args: Args, kwargs: Kwargs) -> Code:
    run, refusals = typed_run(derivative, args, kwargs)
    if run is not None:
        return Code(run.program.text(*run.main))
    name = derivative.compiler.name
    path = getattr(derivative, "__qualname__", name) + ".primal" * derivative.has_taken_the_name()
    with refusals.falling_back():
        text = dynamic_source(derivative, args, kwargs, derivative.__module__, path, name)
    return Code(f'"""{textwrap.fill(DYNAMIC, 96)}\n"""\n\n{text}')


def rewritten(tape: Tape) -> dict[str, types.FunctionType]:
    """The user's functions that ran, by their generated text."""
    found = {}
    for fn in tape.pinned:
        if type(fn) is types.FunctionType and is_users(fn.__globals__.get("__name__")):
            try:
                found[functions.entry_of(fn).text] = fn
            except SourceError:
                continue
    return found


def dynamic_source(
    derivative: Derivative, args: Args, kwargs: Kwargs, module: str, path: str, name: str
) -> str:
    """A module, less its docstring, for the function at the attributes `path` of `module`."""
    with suspended():
        derivative.record(args, kwargs, tape := Tape())
    frees = any(fn is memory.free for fn in tape.pinned)
    imports = "import functools\nimport importlib\nimport operator\n\nimport adcompiler\n"
    imports += "from adcompiler.runtime.memory import dealloc_list\n" * frees
    options = "".join(f", {key}={value!r}" for key, value in derivative.options().items())
    maker = (
        "@functools.cache\ndef derivative():\n"
        f"    primal = operator.attrgetter({path!r})(importlib.import_module({module!r}))\n"
        f"    return adcompiler.{derivative.transform}(primal{options})\n"
    )
    suffix = _SUFFIXES.get(derivative.transform, derivative.transform)
    rows = [f"def {name}_{suffix}(*args, **kwargs):"]
    if frees:
        rows += [
            "# `free` marks an allocation dead and appends it here. Every exit drains the list.",
            "with dealloc_list():",
        ]
    rows.append("    " * frees + "return derivative()(*args, **kwargs)\n")
    return "\n\n".join([imports, *rewritten(tape), maker, "\n    ".join(rows)])


def find_nan(derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    tape = Tape()
    tape.steps = watch = watching.Watch(tape)
    with suspended(), np.errstate(all="ignore"):
        run = derivative.record(args, kwargs, tape)
        is_finite = all(np.isfinite(leaf).all() for leaf in bare_leaves(run.value))
        # A finite value may well have passed over a NaN, in the untaken side of `np.where`.
        if is_finite:
            watch.check_adjoints(run.recording)
        watch.check_values()
        watch.check_adjoints(run.recording)
