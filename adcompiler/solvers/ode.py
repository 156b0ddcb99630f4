"""`solve_ivp` and `odeint`.

The value is SciPy's. The derivatives are those of the exact solution, from an integration of our
own in which the tangents help to choose the steps.
"""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate, sparse

from adcompiler.dynamic.record.linear import Linear
from adcompiler.dynamic.record.tape import current, suspended
from adcompiler.dynamic.semantics import calls, values
from adcompiler.library.stand_ins import StandIn, valued_as
from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.runtime import trees
from adcompiler.runtime.errors import UnsupportedError
from adcompiler.solvers import stiff
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Recorded, Retrace, callback_of
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    as_reals,
    by_the_way,
    follows,
    from_reals,
    is_varied,
    like,
    orders,
    plain,
    result_of,
    shown,
    unpacked,
)
from adcompiler.solvers.captured import nudged, varied_in
from adcompiler.solvers.roots import event_time
from adcompiler.solvers.sensitivities import Sensitivities
from adcompiler.solvers.stepping import Course, TooManySteps
from adcompiler.solvers.steps import (
    DEGREE,
    NODES,
    WEIGHTS,
    Equation,
    Explicit,
    Method,
    Tolerance,
    as_written,
    rate,
    rates,
    stages,
)
from adcompiler.solvers.watch import Watch
from adcompiler.solvers.witness import Witness
from adcompiler.typed.program import Declined

LOOSEST, TIGHTEST = 1e-7, 1e-13  # relative tolerances of our own integration
SPARE_STEPS = 3000  # beyond what SciPy's effort suggests: at an equilibrium it needs none
EVERY = 24  # of the times at which SciPy evaluates the right side, one is a milestone


@dataclass
class Solved:
    """What SciPy was asked, and what it found."""

    equation: Equation
    start: Any  # these three may be varied
    y0: Any
    times: Array
    states: Array  # a row for each of `times`
    end: float
    witness: Witness
    is_stiff: bool
    rtol: Any
    atol: Any
    pattern: Any = None  # of the Jacobian, as far as the caller has said
    events: Sequence[float] = ()  # their times
    # Every solver starts from what the right side writes to the first state. These say whether
    # later writes show in `states` and between the steps, and whether `y0` is reported as given.
    shows_writes: bool = False
    interpolates_writes: bool = False
    reports_y0: bool = True


def _first_state(y0: Any, form: str) -> Array:
    return np.array(y0, dtype=complex if "complex" in form else float).ravel()


def _at_a_fixed_time(equation: Equation, start: Any, y: Array, count: int) -> Array:
    """The state at the value of `start`, of the solution that is `y` at `start` itself."""
    h = constant(start) - start
    if count == 1:
        return y + h * rate(equation, start, y.copy())
    return y + stages(equation, start, h, y)[DEGREE - 1]


def _sizes(solved: Solved) -> Array:
    return np.max(np.abs(np.vstack((solved.states, np.ravel(solved.y0)))), axis=0)


def _tolerance(solved: Solved, sharpness: float) -> Tolerance:
    form = solved.equation[2]
    sizes = _sizes(solved)
    sizes = np.maximum(np.where(sizes > 0, sizes, np.max(sizes) or 1.0), 1e-5 * np.max(sizes))
    relative = np.clip(sharpness * np.minimum(plain(solved.rtol), LOOSEST), TIGHTEST, None)
    absolute = sharpness * np.minimum(plain(solved.atol), 0.1 * LOOSEST * sizes) + 1e-300
    repeats = 1 + ("complex" in form)
    return Tolerance(np.tile(relative * np.ones(len(sizes)), repeats), np.tile(absolute, repeats))


def _course(solved: Solved, y0: Array) -> Course:
    start, end = float(plain(solved.start)), solved.end
    if abs(end - start) <= 64 * np.spacing(abs(start)):
        end = start + 1e-8 * max(abs(start), 1.0)
    course = Course(solved.equation, varied_in(solved.equation), start, end, [])
    distances = np.unique(np.abs(np.array(solved.witness.times, float) - start))[EVERY::EVERY]
    if orders() > 1:
        distances = np.union1d(distances, _steps_nearby(course, y0, solved.is_stiff))
        # The first steps would be too short for the curvature of their polynomials.
        distances = distances[distances > 1e-3 * abs(end - start)]
    course.milestones = distances.tolist()
    return course


def _steps_nearby(course: Course, y0: Array, is_stiff: bool) -> Array:
    """Those of a disturbed problem. It shows what only a second derivative would feel."""
    other, reached = nudged(course.equation, course.varied, 3e-2), [0.0]
    kind = integrate.Radau if is_stiff else integrate.DOP853
    with suspended(), warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        atol = 1e-13 * (np.max(np.abs(y0)) or 1.0)
        solver = kind(
            lambda t, y: rate(other, t, y.copy()),
            course.start,
            y0,
            course.end,
            rtol=1e-11,
            atol=atol,
        )
        while solver.status == "running" and len(reached) < SPARE_STEPS:
            solver.step()
            reached.append(abs(solver.t - course.start))
    halves = np.convolve(reached, [0.5, 0.5], "valid")
    return np.array(reached[::16]) if is_stiff else np.append(reached, halves)


def _method(solved: Solved, course: Course, y0: Array, tolerance: Tolerance, make: Any) -> Method:
    """This also sets the watch of the course, which may share the method's code."""
    equation, is_higher = solved.equation, orders() > 1
    at_nodes = course.start + 0.0 * NODES, np.tile(y0, (DEGREE + 1, 1))
    body, sample = (rates, at_nodes) if solved.is_stiff else (stages, (course.start, 0.0, y0))
    callback = make(body, equation, sample)
    if callback.may_jump or is_higher:
        slopes = callback if solved.is_stiff else make(rates, equation, at_nodes)
        if slopes.refs != callback.refs:  # they have to share their directions
            raise Declined("only a part of it can be compiled")
        landmarks = [course.start, course.end, *solved.events]
        course.watch = Watch(equation, course.varied, slopes, is_higher, landmarks)
    if not solved.is_stiff:
        return Explicit(callback, tolerance)
    if len(y0) <= stiff.SMALL:
        return stiff.Direct(callback, tolerance)
    return stiff.Iterated(callback, tolerance, solved.pattern)


def _compiled(body: Any, equation: Equation, sample: tuple[Any, ...]) -> Callback:
    return callback_of(body, equation, sample, 1000)


def _integrated(call: Call, solved: Solved, y0: Array, times: Array | None) -> Sensitivities:
    """Tries compiled code before recorded code, and explicit steps before implicit ones."""
    start, is_higher, offload = plain(y0), orders() > 1, current().offload
    tolerance = _tolerance(solved, 0.01 if is_higher else 0.1 if times is None else 1.0)
    course, make, moves = _course(solved, start), _compiled, is_varied(y0)
    most = SPARE_STEPS + len(solved.witness.times)
    while True:
        try:
            method = _method(solved, course, start, tolerance, make)
            found = Sensitivities(call, course, method, start, moves)
            with suspended(), np.errstate(all="ignore"):
                found.integrate(times, most, offload and offload.compiled.limit, keep=is_higher)
            return found
        except Retrace:
            continue
        except CANNOT_RUN:
            if make is Recorded:
                raise
            make = Recorded  # type: ignore[assignment]
        except TooManySteps:
            if solved.is_stiff:
                cause = f"its derivative needs over {most} steps, far more than its value."
                raise Refusal(cause, "split the span, or loosen `rtol` and `atol`.") from None
            solved = dataclasses.replace(solved, is_stiff=True)


def _readings(call: Call, solved: Solved, y0: Array, times: Array | None) -> tuple[Array, Array]:
    """The ends of our steps; and the states at `times`, or else each step's coefficients."""
    y0 = calls.call(as_reals, y0, solved.equation[2])
    if is_varied(solved.start):
        inside = 2 * np.spacing(abs(plain(solved.start))) * np.sign(solved.end - solved.start)
        start = calls.call(np.add, solved.start, inside)
        y0 = afresh(_at_a_fixed_time, solved.equation, start, y0, orders())
    found, tape = _integrated(call, solved, y0, times), current()
    if found.callback.may_jump:  # else it compares nothing
        if not call.has_effects:  # a switch may have come back to where it was
            solved.witness.require_no_memory(call)
        shown(rate, solved.equation, 0.5 * (found.mesh[0] + found.mesh[1]), plain(y0))
    if orders() > 1:
        return found.mesh, afresh(
            _recorded, found.method, solved.equation, list(found.kept), y0, orders()
        )
    sources = [tape.ref(y0), *found.callback.refs]
    if any(sources):
        tape.steps.append(
            Linear(sources, [tape.result(found.rows)], found.push, found.pull, found.nbytes)
        )
    return found.mesh, found.rows


def _recorded(method: Method, equation: Equation, steps: Any, y: Array, count: int) -> Array:
    """The same steps again, on the tape, where an outer derivative can see into them."""
    rows = []
    for step in steps:
        changes = method.recorded(equation, step, y, count)
        rows += [y[None], changes]
        y = y + changes[-1]
    return np.concatenate(rows)


class Path:
    """Our solution at any times, which may be varied."""

    def __init__(self, mesh: Array, coefficients: Array, form: str) -> None:
        self.mesh, self.form = mesh, form
        self.writer: Equation | None = None  # if what it writes to the state counts
        self.coefficients = coefficients.reshape(len(mesh) - 1, DEGREE + 1, -1)

    def __call__(self, t: Any) -> Array:
        times = np.ravel(t)
        k = unseen(_steps_at, self.mesh, times)
        x = 2.0 * (times - self.mesh[k]) / (self.mesh[k + 1] - self.mesh[k]) - 1.0
        weights = x[:, None] ** np.arange(DEGREE + 1) @ WEIGHTS
        states = from_reals((weights[:, None] @ self.coefficients[k])[:, 0], self.form)
        if self.writer is not None:
            states = as_written(self.writer, times, states)
        return states if np.ndim(t) else states[0]


def _steps_at(mesh: Array, times: Array) -> Array:
    sign = np.sign(mesh[-1] - mesh[0])
    return np.searchsorted(sign * mesh[1:-1], sign * times)


def _followed(call: Call, solved: Solved, needs_path: bool) -> tuple[Array, Path | None]:
    """Our states at SciPy's times, with derivatives."""
    form, path = solved.equation[2], None
    if call.has_effects:
        solved.witness.require_no_memory(call)
    call.rewind()
    y0 = given = calls.call(_first_state, solved.y0, form)
    if writes := solved.witness.finds_writes(call):
        y0 = afresh(as_written, solved.equation, [solved.start], given[None])[0]
    if needs_path or orders() > 1 or is_varied(solved.times):
        path = calls.call(Path, *_readings(call, solved, y0, None), form)
        ours = calls.call(path, solved.times)
    else:
        ours = calls.call(from_reals, _readings(call, solved, y0, plain(solved.times))[1], form)
    if writes and solved.interpolates_writes:
        solved.witness.require_no_release(call, _sizes(solved), plain(solved.atol))
    solved.witness.samples.clear()  # SciPy's solver, which leads to them, waits for the collector
    if writes and solved.shows_writes:
        ours = afresh(as_written, solved.equation, solved.times, ours)
    if writes and solved.reports_y0:
        ours = calls.call(np.where, (solved.times == solved.start)[:, None], given, ours)
    if writes and solved.interpolates_writes and path is not None:
        path.writer = solved.equation
    # A right side that keeps state of its own may not do for us what it did for SciPy.
    share = min(0.05, max(1e-3, 1e3 * np.max(solved.rtol))) if call.has_effects else 0.05
    sizes = _sizes(solved)
    if not np.all(
        np.abs(ours - solved.states)
        <= share * sizes + 10 * plain(solved.atol) + 1e-12 * np.max(sizes)
    ):
        help = "tighten `rtol` and `atol`. The right side must depend on its arguments alone."
        raise Refusal("the solution that it returns is far from exact.", help)
    return ours, path


class Interpolant(StandIn, of=(integrate.OdeSolution,)):
    """Stands in for dense output: SciPy's values, with the derivatives of our path."""

    def __init__(self, theirs: Any, path: Path, first: Any, last: Any) -> None:
        self._theirs, self._path = theirs, path
        self.t_min, self.t_max = (first, last) if theirs.ascending else (last, first)

    def __call__(self, t: Any) -> Array:
        times = np.asarray(t, dtype=float)
        margin = 1e-6 * (self.t_max - self.t_min)
        if np.any((times < self.t_min - margin) | (times > self.t_max + margin)):
            raise UnsupportedError(
                "dense output has no derivative outside the span that was solved"
            )
        return valued_as(unseen(self._theirs, constant(times)), self._path(times).T)


def _band(n: int, below: int | None, above: int | None) -> Any:
    if below is None and above is None:
        return None
    offsets = range(-min(below or 0, n - 1), min(above or 0, n - 1) + 1)
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n))


def _with_ends(start: Any, inner: Array, end: Any) -> Array:
    return np.concatenate(([start], inner, [end]))


@follows(integrate.solve_ivp)
def _solve_ivp(call: Call) -> Any:
    witness = Witness(call["fun"], is_time_first=True)
    theirs = call.run(fun=witness.stand_in())
    if not theirs.success:
        raise Refusal(f"it failed: {theirs.message}", "try another method, or a shorter span.")
    options, n = call.bound.kwargs, np.size(call["y0"])
    if not n:
        return theirs
    start, end = calls.call(list, call["t_span"])
    form = "complex " * np.iscomplexobj(call["y0"]) + "column" * bool(call["vectorized"])
    equation = call["fun"], () if call["args"] is None else unpacked(call["args"]), form
    fired = [t for times in theirs.t_events or () for t in times.tolist()]
    is_stopped = theirs.status == 1
    last = _stop(call, theirs) if is_stopped else (float(plain(end)), -1)
    if call["t_eval"] is not None:
        times = calls.call(_first_few, call["t_eval"], len(theirs.t))
    else:  # the solver's own steps count as fixed, between ends that may move
        times = calls.call(_with_ends, start, theirs.t[1:-1], last[0] if is_stopped else end)
    pattern = options.get("jac_sparsity", _band(n, options.get("lband"), options.get("uband")))
    method = getattr(call["method"], "__name__", call["method"])
    is_one_step = method not in ("BDF", "LSODA")  # the others interpolate a history of their own
    solved = Solved(
        equation,
        start,
        call["y0"],
        times,
        states=np.reshape(theirs.y, (n, -1)).T,
        end=last[0],
        witness=witness,
        is_stiff=bool(theirs.njev or theirs.nlu),
        rtol=options.get("rtol", 1e-3),
        atol=options.get("atol", 1e-6),
        pattern=None if "complex" in form else pattern,
        events=fired,
        shows_writes=is_one_step or method == "BDF" and call["t_eval"] is None,
        interpolates_writes=is_one_step,
        reports_y0=call["t_eval"] is None and (method == "LSODA" or not trees.is_float(call["y0"])),
    )
    ours, path = _followed(call, solved, call["dense_output"] or bool(fired) or not len(times))
    followed = {"t_events": theirs.t_events, "y_events": theirs.y_events}
    if fired:
        followed = _events(call, theirs, solved, path)
        if is_stopped:
            end = calls.call(np.take, followed["t_events"][last[1]], -1)
            if call["t_eval"] is None:
                times = calls.call(_with_ends, start, theirs.t[1:-1], end)
                ours = calls.call(_ending_at, ours, path, end)
    if len(times):
        followed |= {"t": like(theirs.t, times), "y": like(theirs.y, ours.T)}
    if call["dense_output"]:
        assert path is not None
        followed["sol"] = Interpolant(theirs.sol, path, start, end)
    return result_of(call, theirs, **followed)


def _event_functions(call: Call) -> list[Any]:
    return [call["events"]] if callable(call["events"]) else list(call["events"])


def _stop(call: Call, theirs: Any) -> tuple[float, int]:
    """The time and index of the event that ended it. Others may have fired at that very time."""
    counts = [getattr(event, "terminal", 0) for event in _event_functions(call)]
    k = next(k for k, count in enumerate(counts) if count and len(theirs.t_events[k]) >= count)
    return float(theirs.t_events[k][-1]), k


def _first_few(times: Any, count: int) -> Array:
    return np.array(times, dtype=float)[:count]


def _ending_at(states: Array, path: Path, end: Any) -> Array:
    return np.concatenate((states[:-1], path(end)[None]))


def _events(call: Call, theirs: Any, solved: Solved, path: Any) -> dict[str, Any]:
    """An event that has no derivative is an error only if the result needs that one."""
    span = abs(solved.end - float(plain(solved.start))) or 1.0
    times, states = list(theirs.t_events), list(theirs.y_events)
    for k, event in enumerate(_event_functions(call)):
        if not len(times[k]):
            continue
        try:
            args = solved.equation[1]
            ours = values.as_array([event_time(call, event, path, args, t, span) for t in times[k]])
            times[k], states[k] = ours, like(states[k], calls.call(path, ours))
        except Refusal:
            cause = "an event's function jumps across zero, or only touches it."
            call.withhold([times[k], states[k]], cause, "let it return a signed distance.")
    return {"t_events": times, "y_events": states}


@follows(integrate.odeint)
def _odeint(call: Call) -> Any:
    witness = Witness(call["func"], bool(call["tfirst"]))
    theirs, info = call.run(func=witness.stand_in(), full_output=True)
    call.result = call.result if call["full_output"] else theirs
    if not info["message"].startswith(("Integration successful", "Nothing was done")):
        raise Refusal(f"it failed: {info['message']}", "raise `mxstep`, or give it more times.")
    times = calls.call(_first_few, call["t"], len(theirs))
    if not theirs.size:
        return call.result
    equation = call["func"], unpacked(call["args"]), "" if call["tfirst"] else "swapped"
    rtol, atol = (1.49012e-8 if call[name] is None else call[name] for name in ("rtol", "atol"))
    solved = Solved(
        equation,
        calls.call(np.take, times, 0) if is_varied(times) else times[0],
        call["y0"],
        times,
        states=theirs,
        end=float(times[-1]),
        witness=witness,
        is_stiff=bool(np.any(info["mused"] == 2)),
        rtol=rtol,
        atol=atol,
        pattern=_band(theirs.shape[1], call["ml"], call["mu"]),
    )
    ours = like(theirs, _followed(call, solved, False)[0])
    return (ours, by_the_way(call, info)) if call["full_output"] else ours
