"""The user's function as a map with derivatives, by its argument and by what it captures.

A solver wraps that function in a *body*: `body(problem, *fixed, x)` returns one new float array.
`problem` is a tuple of the user's objects, whose varied floats are the *parameters*. The body is
compiled where it can be. Otherwise each evaluation is recorded, on a tape of its own.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from adcompiler.dynamic import Recording
from adcompiler.dynamic.record.obstacles import here, located
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.tape import Ref, current, root_of, suspended
from adcompiler.dynamic.regions import Report
from adcompiler.dynamic.semantics import calls, values
from adcompiler.frontend.source import source_of
from adcompiler.frontend.state import scopes
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import is_inexact
from adcompiler.rules.axes import Array
from adcompiler.runtime import trees, versions
from adcompiler.runtime.errors import Obstacle
from adcompiler.solvers.calling import Refusal, generic, innermost, memory
from adcompiler.solvers.captured import nudged, varied_in
from adcompiler.solvers.jumps import may_jump
from adcompiler.solvers.quiet import Muted
from adcompiler.typed import dispatch
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Declined
from adcompiler.typed.regions import Outline, Piece
from adcompiler.typed.sweeps import conformed

MOST_DIRECTIONS, MOST_OPERATIONS = 20, 6000  # in one native run
WORTH_COMPILING = 200  # evaluations, in one call of the derivative
Direction = list[Any]  # a tangent for each parameter
CANNOT_RUN = (Declined, NotTyped)  # what compiled code raises where recorded code may do


class Retrace(Declined):
    """A call to Python has shown the kind of its result, so a new callback may well compile."""


class Point(Protocol):
    """The body at one argument. It can be used long after what it captured has changed."""

    nbytes: int

    def value(self) -> Array: ...

    def along(self, d_x: Sequence[Array], directions: Sequence[Direction]) -> Array:
        """The value, stacked on its tangent along each of `d_x` with its direction."""

    def pull(self, d_value: Array) -> tuple[Array, Array]:
        """The adjoint of `x`, and that of the parameters as one vector."""


class Callback:
    """`parameters` are the varied floats and arrays that it reads, with their `refs`."""

    is_native, may_jump = False, True
    can_repeat = False  # whether `at` may be called after the solver has returned

    def __init__(self, parameters: list[Any], refs: list[Ref]) -> None:
        self.parameters, self.refs = parameters, refs
        self.vector = self.joined(parameters)
        self.size = len(self.vector)
        self.still = self.split(np.zeros(self.size))

    def at(self, *args: Any) -> Point:
        raise NotImplementedError

    def joined(self, parts: Sequence[Any]) -> Array:
        """One real vector, from a float or array for each parameter. None is zero."""
        rows = []
        for part, like in zip(parts, self.parameters, strict=True):
            kind = complex if np.iscomplexobj(like) else float
            rows.append(np.zeros(np.size(like), kind) if part is None else np.asarray(part, kind))
        return np.concatenate([row.ravel().view(float) for row in rows] or [np.zeros(0)])

    def direction(self, vector: Array) -> Direction:
        return self.split(vector) if np.any(vector) else self.still

    def split(self, vector: Array) -> Direction:
        parts, start = [], 0
        for like in self.parameters:
            is_complex = np.iscomplexobj(like)
            part = np.array(vector[start : (start := start + np.size(like) * (1 + is_complex))])
            part = part.view(complex) if is_complex else part
            parts.append(conformed(part.reshape(np.shape(like)), like))
        return parts


def probes(point: Array) -> Array:
    """Directions along which to watch the error, each of which moves every input.

    One moves them in proportion to their sizes. If those differ widely, another moves all alike,
    so that neither small inputs nor large ones go unheard.
    """
    direction, sizes = generic(len(point)), np.where(point == 0, 1.0, np.abs(point))
    if not len(point) or np.max(sizes) <= 100 * np.min(sizes):
        return direction[None] * np.maximum(sizes, 1.0)
    return np.stack([direction * sizes, direction])


def callback_of(
    body: Any, problem: Any, sample: tuple[Any, ...], work: int, by_parameters: bool = True
) -> Callback:
    """Compile it if `work`, in evaluations, is enough. `sample` has the other arguments."""
    tape, spent = current(), memory().evaluations
    key = body, _code_of(problem[0])
    spent[key] += work
    if spent[key] >= WORTH_COMPILING:
        offload, obstacle = tape.offload, None
        for target in dict.fromkeys(
            [offload.compiled.target if offload else dispatch.NUMPY, dispatch.NUMPY]
        ):
            try:
                compiled = Compiled(body, problem, sample, target, by_parameters)
            except CANNOT_RUN as failure:
                obstacle = getattr(failure, "obstacle", None) or Obstacle(str(failure))
                continue
            _report(compiled.program if obstacle is None else None, obstacle)
            return compiled
        _report(None, obstacle)
    return Recorded(body, problem, sample, by_parameters)


def _report(program: Any, obstacle: Obstacle | None) -> None:
    """For `explain`, which lists the solver's line among those that were offered for compiling."""
    tape, site = current(), here()[:1]
    if tape.offload is not None and site and site not in memory().reported:
        memory().reported.add(site)
        tape.regions.append(Report(located(site), program, obstacle))  # type: ignore[arg-type]


def _code_of(fn: Any) -> Any:
    fn = getattr(fn, "__func__", None) or getattr(fn, "func", fn)
    return getattr(fn, "__code__", None) or type(fn)


def _read(body: Any, problem: Any, sample: tuple[Any, ...], varied: list[Any]) -> list[bool]:
    """Which of `varied` count. A buffer that an earlier solver's callback filled seldom does."""
    stored = memory().stored
    roots = [root_of(v) if isinstance(v, np.ndarray) else v for v in varied]
    doubtful = [root for root in roots if id(root) in stored]
    if doubtful and (other := nudged(problem, doubtful, 0.5)) is not None:
        *fixed, x = sample
        x = x + 1e-3 * np.abs(generic(x.size)).reshape(x.shape) * np.where(x == 0, 1.0, x)
        with suspended():
            if np.array_equal(body(problem, *fixed, x), body(other, *fixed, x)):
                return [id(root) not in stored for root in roots]
    return [True] * len(varied)


class Recorded(Callback):
    def __init__(
        self, body: Any, problem: Any, sample: tuple[Any, ...], by_parameters: bool = True
    ) -> None:
        self.call = innermost()
        self.call.rewind()
        varied = varied_in(problem) if by_parameters else []
        if not all(map(trees.is_float, varied)):
            raise Refusal(
                "its function can reach an object, or text, that was made from varied values "
                "by a call with no derivative.",
                "keep that object out of the function's reach, or build it from "
                "`adcompiler.stop_gradient(...)`.",
            )
        is_read = _read(body, problem, sample, varied)
        varied = [value for value, counts in zip(varied, is_read, strict=True) if counts]
        super().__init__(varied, list(map(current().ref, varied)))
        self.body, self.problem = body, problem

    def at(self, *args: Any) -> Point:
        self.call.rewind()
        with suspended(), Recording().running() as recording:
            (x,) = recording.start([args[-1]])
            recording.adopt(self.parameters)
            value = calls.call(self.body, self.problem, *args[:-1], x)
            recording.finish([value])
        return _RecordedPoint(self, recording, value)


class _RecordedPoint:
    nbytes = 0  # nothing can be saved by dropping it

    def __init__(self, callback: Callback, recording: Recording, value: Array) -> None:
        self.callback, self.recording, self._value = callback, recording, value

    def value(self) -> Array:
        return self._value

    def along(self, d_x: Sequence[Array], directions: Sequence[Direction]) -> Array:
        rows = [self._value]
        for d, direction in zip(d_x, directions, strict=True):
            rows += self.recording.pushforward([d, *direction])
        return np.array(rows)

    def pull(self, d_value: Array) -> tuple[Array, Array]:
        d_x, *rest = self.recording.pullback([d_value])
        return d_x, self.callback.joined(rest)


@functools.lru_cache(maxsize=256)
def _programs(body: Any, code: Any) -> tuple[Piece, dispatch.Programs]:
    """Those of a body around one function of the user's. They are shared by all derivatives."""
    source, nothing = source_of(body), frozenset[str]()
    names, reads = scopes.facts(source.tree)[0], tuple(versions.signature(body).parameters)
    outline = Outline(
        source, source.tree.body, frozenset(names), reads, (scopes.RETURNED,), *[nothing] * 3
    )
    piece = Piece(outline, body.__globals__)
    return piece, dispatch.Programs(piece.finish)


class Compiled(Callback):
    can_repeat = True

    def __init__(
        self, body: Any, problem: Any, sample: tuple[Any, ...], target: Any, by_parameters: bool
    ) -> None:
        innermost().rewind()
        tape, (piece, programs) = current(), _programs(body, _code_of(problem[0]))
        varied = varied_in(problem) if by_parameters else []
        if not all(map(trees.is_float, varied)):
            raise Declined("it can reach something other than a float that is varied")
        first, *names = piece.outline.reads
        # Copies, so that no argument is taken for something that the function also captures.
        given = {first: problem} | dict(zip(names, map(values.detached, sample), strict=True))
        with suspended():
            entry, gathered = programs.find(target, piece, (), given, [first] if varied else [])
        if isinstance(region := entry.program, NotTyped):
            raise NotTyped(region.obstacle.what, region.obstacle.where)
        self.programs, self.program, (leaves, containers) = programs, region.program, gathered
        # A float that is only compared has no slope, but it can move a jump.
        floats = [k for k in sorted(region.used) if is_inexact(self.program.inputs[k].var.type)]
        self.may_jump = may_jump(self.program)
        reads = sorted({*region.reads, *floats}) if self.may_jump else region.reads
        for k in region.lists.keys() & reads:
            leaves[k] = values.as_array(containers[region.lists[k]])
        refs = list(map(tape.ref, leaves)) if varied else [None] * len(leaves)
        if any(refs[k] is not None for k in region.read_ahead):
            raise Declined("a call that was taken to be constant has a varied argument")
        if region.boxes.inputs or self.program.calls.generators is not None:
            raise Declined("it reads complex scalars, or draws random numbers")
        if varied and holds(tape, [leaves[k] for k in region.whole]):
            raise Declined("Python would read an object that holds varied values")
        for k in self.program.calls.logs:
            leaves[k] = Muted()
        if region.has_copies and not _are_leaves(varied, leaves):
            raise Declined("a library's object may hold varied values")
        roots = [leaf.path.root for leaf in self.program.inputs]
        self.places = [roots.index(name) for name in names]
        chosen = [k for k in reads if refs[k] is not None]
        is_read = _read(body, problem, sample, [leaves[k] for k in chosen])
        chosen = [k for k, counts in zip(chosen, is_read, strict=True) if counts]
        self.leaves = [x.copy("K") if isinstance(x, np.ndarray) else x for x in leaves]
        super().__init__([self.leaves[k] for k in chosen], [refs[k] for k in chosen])
        self.wrt, self.is_native = (self.places[-1], *chosen), target.native
        self.widest = max(1, min(MOST_DIRECTIONS, MOST_OPERATIONS // max(self.program.size, 1)))
        self.widest = self.widest if target.native else 1
        self.blanks: list[Any] | None = None  # for the arrays that the function writes to

    def at(self, *args: Any) -> Point:
        leaves = self.leaves.copy()
        for k, arg in zip(self.places, args, strict=True):
            leaves[k] = arg
        return _CompiledPoint(self, leaves, args[-1].nbytes)

    def moved(self, direction: Direction, step: float) -> Compiled:
        """The same callback, at other parameters."""
        other = copy.copy(self)
        other.leaves = self.leaves.copy()
        for k, d in zip(self.wrt[1:], direction, strict=True):
            other.leaves[k] = conformed(self.leaves[k] + step * d, self.leaves[k])
        return other

    def run(self, request: Request, leaves: list[Any], seeds: Sequence[Any] = ()) -> Any:
        try:
            return self.program.run(request, leaves, seeds)
        except Declined as failure:
            if self.programs.learn(self.program, failure):
                raise Retrace(str(failure)) from None
            raise


def _are_leaves(varied: list[Any], leaves: list[Any]) -> bool:
    known = {id(root_of(leaf) if isinstance(leaf, np.ndarray) else leaf) for leaf in leaves}
    return known.issuperset(map(id, varied))


class _CompiledPoint:
    __slots__ = "callback", "leaves", "nbytes"

    def __init__(self, callback: Compiled, leaves: list[Any], nbytes: int) -> None:
        self.callback, self.leaves, self.nbytes = callback, leaves, nbytes

    def value(self) -> Array:
        return self.callback.run(Request("value"), self.leaves)[0][0]

    def along(self, d_x: Sequence[Array], directions: Sequence[Direction]) -> Array:
        c, count = self.callback, len(directions)
        width = math.ceil(count / math.ceil(count / c.widest))
        request, rows = _request("jvp", c.wrt, width), [None]
        for first in range(0, count, width):
            seeds = []
            for k in range(first, first + width):  # the last run is filled up with repeats
                seeds.append(d_x[min(k, count - 1)])
                seeds += directions[min(k, count - 1)]
            outputs, tangents = c.run(request, self.leaves, seeds)
            rows[0] = outputs[0]
            rows += tangents[:: len(tangents) // width]
        return np.array(rows[: 1 + count])

    def pull(self, d_value: Array) -> tuple[Array, Array]:
        c = self.callback
        if c.blanks is None:
            others = c.program.float_outputs[1:]
            outputs = c.run(Request("value"), self.leaves)[0] if others else ()
            c.blanks = [conformed(None, outputs[k]) for k in others]
        seeds = [np.ascontiguousarray(d_value), *c.blanks]
        d_x, *rest = c.run(_request("vjp", c.wrt), self.leaves, seeds)[1]
        return d_x, c.joined(rest)


_request = functools.lru_cache(maxsize=256)(Request)
