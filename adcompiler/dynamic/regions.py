"""Hands loops and calls to the typed path, and records each as one step.

A region changes nothing until it has succeeded, so whatever stops it, the code as written runs in
its place. `economy` decides whether it pays.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import types
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.dynamic.economy import History
from adcompiler.dynamic.record.linear import Linear, Split
from adcompiler.dynamic.record.obstacles import Obstructed
from adcompiler.dynamic.record.reach import holds, named_in, reachable
from adcompiler.dynamic.record.tape import Place, Ref, Tape, current, overlaps, slot_of
from adcompiler.dynamic.recording import slots_of_step
from adcompiler.dynamic.rewrite import functions
from adcompiler.dynamic.semantics import values
from adcompiler.dynamic.snapshot import Snapshot, rewinder
from adcompiler.frontend.state.machine import Target
from adcompiler.frontend.state.values import Missing
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime import effects, trees
from adcompiler.runtime.errors import Location, Obstacle
from adcompiler.runtime.memory import Buffer
from adcompiler.typed import dispatch
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.program import Declined, Program
from adcompiler.typed.regions import Outline, Piece, Region
from adcompiler.typed.sweeps import Sweeps, blank

MOST_SIGNATURES = 8
MOST_REFUSALS = 3  # of one outline, after which it is traced no more
MOST_INSPECTED = 500  # objects, whatever an entry saves
MOST_CHOICES_OF_VARIED = 4

_exits: ContextVar[Sequence[Location]] = ContextVar("adcompiler.exits", default=())


@dataclass(frozen=True)
class Report:
    """A loop or function that ran as `program`, or that `obstacle` kept from it."""

    where: Location
    program: Program | None
    obstacle: Obstacle | None


class Compiled:
    """The regions of one derivative, which last from call to call."""

    def __init__(
        self, target: Target, modes: Sequence[Mode], limit: int | None, optimised: bool
    ) -> None:
        self.target, self.modes, self.limit, self.optimised = target, modes, limit, optimised
        self._pieces: dict[tuple[Outline, int], tuple[Piece, dispatch.Programs]] = {}

    def find(self, outline: Outline, namespace: Any, variables: Any) -> tuple[Region, Any]:
        if (found := self._pieces.get((outline, id(namespace)))) is None:
            piece = Piece(outline, namespace)
            found = piece, dispatch.Programs(piece.finish, MOST_SIGNATURES)
            self._pieces[outline, id(namespace)] = found
        piece, programs = found
        if (known := programs.known(self.target, piece, (), variables)) is None:
            entries = programs.entries.get(self.target, ())
            refusals = [e.program for e in entries if isinstance(e.program, NotTyped)]
            if len(refusals) >= MOST_REFUSALS:
                raise NotTyped(refusals[0].obstacle.what, refusals[0].obstacle.where)
            varied = [name for name, value in variables.items() if holds(current(), (value,))]
            known = programs.find(self.target, piece, (), variables, varied)
        entry, gathered = known
        if isinstance(region := entry.program, NotTyped):
            raise NotTyped(region.obstacle.what, region.obstacle.where)
        region.program.optimised = self.optimised
        return region, gathered

    def learn(self, outline: Outline, namespace: Any, region: Region, failure: Declined) -> None:
        self._pieces[outline, id(namespace)][1].learn(region.program, failure)


def region(number: int) -> dict[str, Any] | None:
    """Run this outline of the calling function. Returns what it assigns, or None if it did not."""
    tape = current()
    if tape.offload is None or tape.depth:
        return None
    frame = sys._getframe(1)
    return tape.offload.enter(tape, functions.outlines[id(frame.f_code)][number], frame)


def rest_of_loop(number: int) -> dict[str, Any] | None:
    """As `region`, before each trip of a `while` loop that is being recorded."""
    tape = current()
    if tape.offload is None or tape.depth:
        return None
    frame = sys._getframe(1)
    outline = functions.outlines[id(frame.f_code)][number]
    if not tape.offload.histories[outline].has_run_long(tape):
        return None
    return tape.offload.attempt(tape, outline, frame)


def left(number: int) -> None:
    """An outline that was recorded has come to its end."""
    tape = current()
    if tape.offload is not None and not tape.depth:
        outline = functions.outlines[id(sys._getframe(1).f_code)][number]
        tape.offload.histories[outline].note_the_end(tape)


@contextlib.contextmanager
def after_exits(places: Sequence[Location]) -> Iterator[None]:
    """Around a recorded call that replaces compiled code, which has left at these places."""
    token = _exits.set(places)
    try:
        yield
    finally:
        _exits.reset(token)


def _line(where: Location) -> tuple[str, int]:
    return where.file, where.line


class Offload:
    """The regions of one call."""

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.histories: dict[Outline, History] = collections.defaultdict(History)
        self._reported: set[Any] = set()
        self._tainted: set[int] = set()
        self._steps_seen = 0
        self._snapshots: dict[int, Snapshot] = {}
        self._taken_exits = set(map(_line, _exits.get()))  # by the whole function, at some point
        self._usual_exits: set[tuple[str, int]] = set()  # by a region, the first time that it ran

    def enter(self, tape: Tape, outline: Outline, frame: types.FrameType) -> dict[str, Any] | None:
        history = self.histories[outline]
        if history.waits:
            history.waits -= 1
            return None
        if self.compiled.limit or history.is_worth_tracing(outline, frame):
            if (done := self.attempt(tape, outline, frame)) is not None:
                return done
        history.first_step, history.trips = len(tape.steps), 0
        return None

    def attempt(
        self, tape: Tape, outline: Outline, frame: types.FrameType
    ) -> dict[str, Any] | None:
        history = self.histories[outline]
        try:
            return self._run(tape, outline, frame, history)
        except NotTyped as refusal:
            self._report(tape, outline, None, refusal.obstacle)
        except Declined as declined:
            self._report(tape, outline, None, Obstacle(f"this run, in which {declined}", None))
        history.back_off()
        return None

    def _report(self, tape: Tape, outline: Outline, program: Any, obstacle: Any) -> None:
        if (key := (outline, program, obstacle and obstacle.what)) not in self._reported:
            self._reported.add(key)
            tape.regions.append(Report(outline.where, program, obstacle))

    def _run(self, tape: Tape, outline: Outline, frame: Any, history: History) -> Any:
        held = frame.f_locals
        real = {name: held[name] for name in outline.reads if name in held}
        variables = {name: _presented(outline, name, value) for name, value in real.items()}
        region, gathered = self.compiled.find(outline, frame.f_globals, variables)
        leaves, containers = gathered
        if self._will_exit(region, history):
            raise Declined("it would take a branch that compiled code leaves by")
        if not history.pays(region, leaves):
            return None
        grown = [name for name in outline.only_grown if type(real.get(name)) is list]
        lists = {id(real[name]) for name in grown}
        if len(lists) < len(grown) or not lists.isdisjoint(map(id, containers)):
            raise Declined("a list that grows is reached in two ways")
        if not set(np.geterr().values()) <= {"ignore", "warn"}:
            raise Declined("NumPy is to raise floating-point errors")
        if tape.keys or region.has_copies or tape.has_tainted_objects():
            names = set(frame.f_code.co_names)
            self._require_untainted(
                tape, [*variables.values(), *named_in(frame.f_globals, names)], history.saved
            )
        if holds(tape, [leaves[k] for k in region.whole]):
            raise Declined("Python would read an object that holds varied values")
        if tape.observer is not None:
            tape.observer.will_change([containers[k] for k, _ in region.changes])
        calls = region.program.calls
        if calls.log is not None and tape.files:
            raise Declined("its calls may read a file that holds varied values")
        if calls.has_effects and tape.replay:
            raise Declined("it would make calls that have been made")
        try:
            results = self._record(tape, region, gathered, outline.where)
        except (NotTyped, Declined) as failure:
            if calls.generators is not None:
                leaves[calls.generators].undo()
            if calls.log is not None:
                tape.replay.add(leaves[calls.log].made)
                tape.forget()
            if isinstance(failure, Declined):
                if failure.where is not None and history.runs == 1:
                    self._usual_exits.add(_line(failure.where))
                self.compiled.learn(outline, frame.f_globals, region, failure)
            raise
        if calls.log is not None:
            effects.finish(leaves[calls.log].made)
        for name in grown:
            real[name] += variables[name]
        self._report(tape, outline, region.program, None)
        pairs = zip(outline.results, results, strict=True)
        return {name: value for name, value in pairs if value is not Missing.UNBOUND}

    def _will_exit(self, region: Region, history: History) -> bool:
        """Compiling takes seconds. Code that is entered once must meet the exit again."""
        is_first = not history.recorded and not history.runs
        known = self._usual_exits | self._taken_exits if is_first else self._usual_exits
        exits = region.program.calls.exits if known and not history.runs else ()
        return any(_line(obstacle.where) in known for obstacle in exits if obstacle.where)

    def _require_untainted(self, tape: Tape, handed: list[Any], most: int) -> None:
        """Text, objects and keys are constants to typed code, even if made of varied values."""
        for count, found in enumerate(reachable(handed)):
            if count > max(most, MOST_INSPECTED):
                raise Declined("it can reach too many objects to see that none is varied")
            if id(found) in tape.keys or (id(found) in tape.table and not trees.is_float(found)):
                raise Declined("it can reach something other than a float that is varied")
            if id(found) in tape.twins and found is tape.twins[id(found)][0]:
                raise Declined("it can reach an object of which the function has a copy")
            if _is_read_by_copy(found) and holds(tape, (found,)):
                raise Declined("a structured array or an object of SciPy holds varied values")

    def _is_tainted(self, tape: Tape, refs: list[Ref]) -> bool:
        """Whether one comes from an obstacle. One step for a region would spread that too far."""
        for step in tape.steps[self._steps_seen :]:
            if self._tainted or type(step) is Obstructed:
                ins, outs = slots_of_step(step)
                if type(step) is Obstructed or not self._tainted.isdisjoint(ins):
                    self._tainted |= outs
        self._steps_seen = len(tape.steps)
        return any(slot_of(ref) in self._tainted for ref in refs if ref)

    def _snapshot(self, value: Any) -> Snapshot:
        """Runs that find an object unchanged share one. The tape keeps it alive, and so its id."""
        if (known := self._snapshots.get(id(value))) is None or known.changed():
            known = self._snapshots[id(value)] = Snapshot(value)
        return known

    def _record(self, tape: Tape, region: Region, gathered: Any, where: Location) -> Any:
        (leaves, containers), program, limit = gathered, region.program, self.compiled.limit
        for k in region.lists.keys() & region.reads:
            leaves[k] = values.as_array(containers[region.lists[k]])
        if boxed := region.boxes.inputs:
            leaves = [values.as_array([x]) if k in boxed else x for k, x in enumerate(leaves)]
        refs = list(map(tape.ref, leaves))
        if tape.has_gaps and self._is_tainted(tape, [refs[k] for k in region.used]):
            raise Declined("it reads what an operation with no derivative has made")
        if any(refs[k] is not None for k in region.read_ahead):
            raise Declined("a call that was taken to be constant has a varied argument")
        if any(overlaps(leaves[k]) for k in program.written):
            raise Declined("it writes to an array whose entries overlap")
        wrt = tuple(k for k in region.reads if refs[k] is not None)
        known = region.specialisations
        if wrt not in known and len(known) >= MOST_CHOICES_OF_VARIED:
            raise NotTyped("code whose varied inputs keep changing")
        varied = region.varied(wrt)
        if region.sends(wrt):
            raise NotTyped("a varied value that is written where it could be read again")
        if tape.observer is None:
            outputs = _separate(program.run(Request("value"), leaves, (), limit)[0], program)
        else:
            outputs = _separate(tape.observer.value_of(program, wrt, leaves, limit), program)
        arguments = region.with_arguments(outputs, leaves)
        for mode in self.compiled.modes if any(varied) else ():
            program.prepare(Request(mode, wrt), limit)
        if not any(varied):
            return region.apply([arguments.get(k, y) for k, y in enumerate(outputs)], gathered)[0]

        kept = [values.saved(tape, x) if k in region.used else x for k, x in enumerate(leaves)]
        then = [self._snapshot(leaves[k]) for k in program.consulted]
        results, floats = region.apply(
            [arguments.get(k, y) for k, y in enumerate(outputs)], gathered
        )
        live = [is_varied and k not in arguments for k, is_varied in enumerate(varied)]
        made, splits = _marked(tape, outputs, [pair for pair in floats if live[pair[0][0]]])
        for k, j in enumerate(program.written_back, len(outputs) - len(program.written_back)):
            made[k] = tape.target(leaves[j]) if varied[k] else None
        blanks = [blank(outputs[k]) for k in program.float_outputs]
        sweeps = Sweeps(program, kept, wrt, blanks, limit, where, rewinder(then))
        sources, ends = [refs[k] for k in wrt], list(map(made.get, program.float_outputs))
        tape.steps += [Linear(sources, ends, sweeps.push, sweeps.pull, sweeps.nbytes), *splits]
        return results


def _is_read_by_copy(value: Any) -> bool:
    if type(value) is np.ndarray:
        return bool(value.dtype.names)
    return str(type(value).__module__).startswith(("scipy.", "numpy.polynomial"))


def _presented(outline: Outline, name: str, value: Any) -> Any:
    """What typed code gets for a variable: something simpler, where it cannot tell them apart."""
    if type(value) is list and name in outline.only_grown:
        return []
    if type(value) is Buffer and name in outline.only_indexed:
        return value.array() if value.allocation.freed_at is None else value
    return value


def _separate(outputs: Sequence[Any], program: Program) -> list[Any]:
    """The outputs, none of which shares memory. The optimiser may have merged equal ones."""
    if program.target.native and len(set(map(id, outputs))) == len(outputs):
        return list(outputs)
    return [y.copy() if isinstance(y, np.ndarray) else y for y in outputs]


def _marked(tape: Tape, outputs: list[Any], floats: list[Any]) -> tuple[dict[int, Ref], list[Any]]:
    """Make these new floats varied. Returns each output's ref, and steps for those of lists."""
    made: dict[int, Ref] = {}
    splits: dict[int, Split] = {}
    for (k, row), value in floats:
        if k not in made:
            made[k] = tape.result(value if row is None else outputs[k])
        if row is not None and type(made[k]) is Place and not isinstance(value, np.ndarray):
            splits.setdefault(k, Split([], made[k])).slots.append(tape.mark(value))
    return made, list(splits.values())
