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
from adcompiler.runtime.errors import UnsupportedError
from adcompiler.solvers import stiff
from adcompiler.solvers.callback import CANNOT_RUN, Callback, Recorded, Retrace, callback_of
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    by_the_way,
    follows,
    is_varied,
    like,
    orders,
    plain,
    result_of,
    shown,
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
    rate,
    rates,
    stages,
)
from adcompiler.solvers.watch import Watch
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
    evaluated: list[float]  # the times at which it called the right side
    is_stiff: bool
    rtol: Any
    atol: Any
    pattern: Any = None  # of the Jacobian, as far as the caller has said
    events: Sequence[float] = ()  # their times


def _as_reals(y: Array, form: str) -> Array:
    return np.concatenate((np.real(y), np.imag(y)), axis=-1) if "complex" in form else y


def _from_reals(y: Array, form: str) -> Array:
    half = y.shape[-1] // 2
    return y[..., :half] + 1j * y[..., half:] if "complex" in form else y


def _first_state(y0: Any, form: str) -> Array:
    return _as_reals(np.array(y0, dtype=complex if "complex" in form else float).ravel(), form)


def _at_a_fixed_time(equation: Equation, start: Any, y: Array, count: int) -> Array:
    """The state at the value of `start`, of the solution that is `y` at `start` itself."""
    h = constant(start) - start
    if count == 1:
        return y + h * rate(equation, start, y.copy())
    return y + stages(equation, start, h, y)[DEGREE - 1]


def _tolerance(solved: Solved, sharpness: float) -> Tolerance:
    form = solved.equation[2]
    sizes = np.max(np.abs(np.vstack((solved.states, np.ravel(solved.y0)))), axis=0)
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
    distances = np.unique(np.abs(np.array(solved.evaluated, float) - start))[EVERY::EVERY]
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
    most = SPARE_STEPS + len(solved.evaluated)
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


def _readings(call: Call, solved: Solved, times: Array | None) -> tuple[Array, Array]:
    """The ends of our steps; and the states at `times`, or else each step's coefficients."""
    y0 = calls.call(_first_state, solved.y0, solved.equation[2])
    if is_varied(solved.start):
        inside = 2 * np.spacing(abs(plain(solved.start))) * np.sign(solved.end - solved.start)
        start = calls.call(np.add, solved.start, inside)
        y0 = afresh(_at_a_fixed_time, solved.equation, start, y0, orders())
    found, tape = _integrated(call, solved, y0, times), current()
    if found.callback.may_jump:  # else it compares nothing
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
        self.coefficients = coefficients.reshape(len(mesh) - 1, DEGREE + 1, -1)

    def __call__(self, t: Any) -> Array:
        times = np.ravel(t)
        k = unseen(_steps_at, self.mesh, times)
        x = 2.0 * (times - self.mesh[k]) / (self.mesh[k + 1] - self.mesh[k]) - 1.0
        weights = x[:, None] ** np.arange(DEGREE + 1) @ WEIGHTS
        states = _from_reals((weights[:, None] @ self.coefficients[k])[:, 0], self.form)
        return states if np.ndim(t) else states[0]


def _steps_at(mesh: Array, times: Array) -> Array:
    sign = np.sign(mesh[-1] - mesh[0])
    return np.searchsorted(sign * mesh[1:-1], sign * times)


def _followed(call: Call, solved: Solved, needs_path: bool) -> tuple[Array, Path | None]:
    """Our states at SciPy's times, with derivatives."""
    form, path = solved.equation[2], None
    if needs_path or orders() > 1 or is_varied(solved.times):
        path = calls.call(Path, *_readings(call, solved, None), form)
        ours = calls.call(path, solved.times)
    else:
        ours = calls.call(_from_reals, _readings(call, solved, plain(solved.times))[1], form)
    # A right side that keeps state of its own may not do for us what it did for SciPy.
    share = min(0.05, max(1e-3, 1e3 * np.max(solved.rtol))) if call.has_effects else 0.05
    sizes = np.max(np.abs(np.vstack((solved.states, np.ravel(solved.y0)))), axis=0)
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


def _logging(fun: Any, place: int, times: list[float]) -> Any:
    note = times.append

    def logged(*args: Any) -> Any:
        note(args[place])
        return fun(*args)

    return logged


def _band(n: int, below: int | None, above: int | None) -> Any:
    if below is None and above is None:
        return None
    offsets = range(-min(below or 0, n - 1), min(above or 0, n - 1) + 1)
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(n, n))


def _with_ends(start: Any, inner: Array, end: Any) -> Array:
    return np.concatenate(([start], inner, [end]))


@follows(integrate.solve_ivp)
def _solve_ivp(call: Call) -> Any:
    evaluated: list[float] = []
    theirs = call.run(fun=_logging(call["fun"], 0, evaluated))
    if not theirs.success:
        raise Refusal(f"it failed: {theirs.message}", "try another method, or a shorter span.")
    options, n = call.bound.kwargs, np.size(call["y0"])
    if not n:
        return theirs
    start, end = calls.call(list, call["t_span"])
    form = "complex " * np.iscomplexobj(call["y0"]) + "column" * bool(call["vectorized"])
    equation = call["fun"], () if call["args"] is None else calls.call(tuple, call["args"]), form
    fired = [(t, k) for k, times in enumerate(theirs.t_events or ()) for t in times.tolist()]
    is_stopped, sign = theirs.status == 1, 1.0 if end >= start else -1.0
    last = max(fired, key=lambda pair: sign * pair[0]) if is_stopped else (float(plain(end)), -1)
    if call["t_eval"] is not None:
        times = calls.call(_first_few, call["t_eval"], len(theirs.t))
    else:  # the solver's own steps count as fixed, between ends that may move
        times = calls.call(_with_ends, start, theirs.t[1:-1], last[0] if is_stopped else end)
    pattern = options.get("jac_sparsity", _band(n, options.get("lband"), options.get("uband")))
    solved = Solved(
        equation,
        start,
        call["y0"],
        times,
        states=np.reshape(theirs.y, (n, -1)).T,
        end=last[0],
        evaluated=evaluated,
        is_stiff=bool(theirs.njev or theirs.nlu),
        rtol=options.get("rtol", 1e-3),
        atol=options.get("atol", 1e-6),
        pattern=None if "complex" in form else pattern,
        events=[t for t, _ in fired],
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


def _first_few(times: Any, count: int) -> Array:
    return np.array(times, dtype=float)[:count]


def _ending_at(states: Array, path: Path, end: Any) -> Array:
    return np.concatenate((states[:-1], path(end)[None]))


def _events(call: Call, theirs: Any, solved: Solved, path: Any) -> dict[str, Any]:
    """An event that has no derivative is an error only if the result needs that one."""
    events = [call["events"]] if callable(call["events"]) else list(call["events"])
    span = abs(solved.end - float(plain(solved.start))) or 1.0
    times, states = list(theirs.t_events), list(theirs.y_events)
    for k, event in enumerate(events):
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
    evaluated: list[float] = []
    logged = _logging(call["func"], 0 if call["tfirst"] else 1, evaluated)
    theirs, info = call.run(func=logged, full_output=True)
    call.result = call.result if call["full_output"] else theirs
    if not info["message"].startswith(("Integration successful", "Nothing was done")):
        raise Refusal(f"it failed: {info['message']}", "raise `mxstep`, or give it more times.")
    times = calls.call(_first_few, call["t"], len(theirs))
    if not theirs.size:
        return call.result
    equation = call["func"], tuple(call["args"]), "" if call["tfirst"] else "swapped"
    rtol, atol = (1.49012e-8 if call[name] is None else call[name] for name in ("rtol", "atol"))
    solved = Solved(
        equation,
        calls.call(np.take, times, 0) if is_varied(times) else times[0],
        call["y0"],
        times,
        states=theirs,
        end=float(times[-1]),
        evaluated=evaluated,
        is_stiff=bool(np.any(info["mused"] == 2)),
        rtol=rtol,
        atol=atol,
        pattern=_band(theirs.shape[1], call["ml"], call["mu"]),
    )
    ours = like(theirs, _followed(call, solved, False)[0])
    return (ours, by_the_way(call, info)) if call["full_output"] else ours
