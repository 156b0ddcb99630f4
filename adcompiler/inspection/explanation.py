"""`explain`: where a derivative runs, why there, and what it records."""

from __future__ import annotations

import sys
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from adcompiler.dynamic.record.tape import Tape, suspended
from adcompiler.inspection import obstacles, watching
from adcompiler.inspection.advice import advice, users_line
from adcompiler.inspection.display import Report, size
from adcompiler.inspection.watching import Args, Kwargs, TypedRun
from adcompiler.ir.nodes import Block, NotTyped, Op, Var, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.types import Scalar
from adcompiler.runtime.errors import Location
from adcompiler.runtime.trees import is_installed
from adcompiler.typed import pipeline
from adcompiler.typed.program import Program, faults_as_refusals

if TYPE_CHECKING:
    from adcompiler.api.derivative import Derivative

STEP_SECONDS = 3e-6  # to record a small step and to sweep it, on a recent processor
IN_A_PACKAGE = "call that package on whole arrays and outside your loops, which then compile."


def explain(derivative: Derivative, args: Args, kwargs: Kwargs) -> Report:
    run, refusals = watching.typed_run(derivative, args, kwargs)
    is_native = run is not None and run.program.target.native
    if is_native:
        rows = [f"`{derivative.name}` runs natively, all of it, as one kernel."]
    elif run is not None:
        rows = [f"`{derivative.name}` runs on NumPy, as generated code."]
    else:
        rows = [f"`{derivative.name}` runs in Python, and records its steps as it goes."]
    if derivative.backend == "numpy":
        rows.append('Nothing runs natively, because of backend="numpy".')
    elif not is_native and refusals:
        rows.append("What keeps it from running natively as a whole:")
        rows += _refusals(obstacles.all_from(derivative, refusals[0], args, kwargs))
    elif not is_native:
        rows.append('It is too little work to be worth compiling; backend="numba" would insist.')
    if derivative.backend == "numpy" and refusals and run is None:
        rows += ["What keeps it from being generated ahead:", *_refusals(refusals[:1])]
    if run is not None:
        return Report("\n".join([*rows, *_in_python(run.program), *_typed(run, derivative)]))
    with refusals.falling_back():
        return Report("\n".join([*rows, *_dynamic(derivative, args, kwargs)]))


def _line(where: Location | None, what: str) -> list[str]:
    """Where the place lies in a published package, the user's call comes first."""
    if (own := users_line(where)) is None:
        return [f"  {what}"]
    inside = f" (in {where})" if own is not where else ""
    return [f"  {own}: {what}{inside}", *[f"      {own.text.strip()}"] * bool(own.text)]


def _obstacle(where: Location | None, what: str) -> list[str]:
    is_own = users_line(where) is where
    return [*_line(where, what), f"      help: {advice(what) if is_own else IN_A_PACKAGE}"]


def _refusals(refusals: list[Exception]) -> Iterator[str]:
    for refusal in refusals:
        if isinstance(refusal, NotTyped):
            yield from _obstacle(refusal.obstacle.where, refusal.obstacle.what)
        elif (where := getattr(refusal, "where", None)) is not None:
            yield from _obstacle(where, f"a branch that this call takes holds {refusal}")
        else:
            yield f"  a case that compiled code does not handle: {refusal}"


def _in_python(program: Program) -> Iterator[str]:
    if lines := {str(where): where for where in program.calls.detours}:
        yield "Left to Python, at a few microseconds and the work itself, each time that it runs:"
        for where in lines.values():
            yield from _line(where, "has no compiled form")
    if exits := {str(obstacle.where): obstacle for obstacle in program.calls.exits}:
        yield "Not compiled. These branches cost nothing, but a call that takes one is recorded:"
        for obstacle in exits.values():
            yield from _obstacle(obstacle.where, obstacle.what)


def _dynamic(derivative: Derivative, args: Args, kwargs: Kwargs) -> Iterator[str]:
    with suspended():
        recording = derivative.record(args, kwargs, tape := Tape()).recording
    if tape.regions:
        yield "Its loops:"
    for region in {(str(r.where), r.program is None): r for r in tape.regions}.values():
        if region.program is not None:
            place = "natively" if region.program.target.native else "on NumPy, as generated code"
            yield from _line(region.where, f"runs {place}")
        else:
            obstacle = region.obstacle
            at = f", at {users_line(obstacle.where)}" if obstacle and obstacle.where else ""
            yield from _line(
                region.where, "runs in Python" + (f": {obstacle.what}{at}" if obstacle else "")
            )
    yield "Rewritten to record their steps:"
    functions = list(watching.rewritten(tape).values())
    for fn in (own := [fn for fn in functions if not is_installed(fn.__module__)]):
        yield f"  {fn.__code__.co_filename}:{fn.__code__.co_firstlineno}: {fn.__qualname__}"
    if len(own) < len(functions):
        yield f"  {len(functions) - len(own)} functions of published packages"
    yield f"Recorded: {len(recording.steps)} steps, {size(recording.saved_bytes())}."
    if (milliseconds := len(recording.steps) * STEP_SECONDS * 1e3) < 1:
        yield "That costs under a millisecond for each call, so there is little to gain."
    else:
        cost = f"{float(f'{milliseconds:.1g}'):,.0f} ms"
        yield f"That costs roughly {cost} a call, nearly all of which compiled code would save."


def _typed(run: TypedRun, derivative: Derivative) -> Iterator[str]:
    (request, variant), program = run.main, run.program
    with faults_as_refusals():
        function, _ = pipeline.transformed(
            program.function, request, variant, program.target.native
        )
    if request.mode == "jvp":
        yield "Recorded: nothing, since tangents are computed along with the values."
    elif tapes := _tapes(function):
        yield "Recorded for the reverse sweep, on each trip:"
        for where, saved in tapes.items():
            yield from _line(where, _contents(saved))
    else:
        yield "Recorded: nothing; the reverse sweep has or recomputes all that it reads."
    if variant.levels:
        limit, levels = size(derivative.memory_limit or 0), variant.levels
        yield (
            f"Checkpoints: {levels} level{'s' * (levels > 1)}, to stay within {limit}. Long loops "
            "run again in segments, and only one segment's record is held at a time."
        )
    elif derivative.memory_limit and request in run.calls:
        yield f"Checkpoints: none, as the record fits in {size(derivative.memory_limit)}."
    if request in run.calls:
        yield f"Peak memory of this call, tapes and work arrays together: {_peak(run)}."
    else:
        yield "The pullback holds copies of the inputs, and runs both sweeps when it is called."


def _tapes(block: Block, loop: Op | None = None) -> dict[Location | None, list[Any]]:
    """What each loop of the user's stores on tapes."""
    found: dict[Location | None, list[Any]] = {}
    for op in block.ops:
        is_save = op.name == "setitem" and op.initialises
        if is_save and loop and (op.args[0].name or "").lstrip("d_").startswith("saved"):
            where = next((o.where for o in [loop, *walk(loop.blocks[0])] if o.where), None)
            found.setdefault(where, []).append(op.args[0])
        for inner in op.blocks:
            for where, tapes in _tapes(inner, op if op.name in LOOPS else loop).items():
                found.setdefault(where, []).extend(tapes)
    return found


def _contents(tapes: list[Var]) -> str:
    def described(tape: Var) -> str:
        kind = tape.type.element
        amount = size(kind.dtype.itemsize) if isinstance(kind, Scalar) else "an array"
        return f"{tape.name} ({amount})"

    counts = Counter(map(described, dict.fromkeys(tapes)))
    return ", ".join(text if n == 1 else f"{n} x {text}" for text, n in counts.items())


def _peak(run: TypedRun) -> str:
    """Measured in one more run, which changes nothing."""
    request = run.main[0]
    args, kwargs = run.calls[request]

    def natively() -> str:
        """A thread's arena starts small, and after a call has grown to what that call needed."""
        launch = sys.modules["adcompiler.runtime.native.launch"]
        first = launch.memory.buffer.nbytes
        run.program.run(request, *args, **kwargs)
        grown = launch.memory.buffer.nbytes
        bound = "at most" if grown == first else "over" if grown >= launch.MOST_KEPT else "about"
        return f"{bound} {size(grown)}"

    if run.program.target.native:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(natively).result()
    if tracemalloc.is_tracing():
        return "not measured, since `tracemalloc` is in use"
    tracemalloc.start()
    try:
        run.program.run(request, *args, **kwargs)
        return f"about {size(tracemalloc.get_traced_memory()[1])}"
    finally:
        tracemalloc.stop()
