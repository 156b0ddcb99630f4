"""`solve_ivp` and `odeint`."""

import functools
import math
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, optimize, sparse
from solver_checks import agrees, each, is_refused, weigh

import adcompiler as ad
from adcompiler.dynamic.record.linear import Linear

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
ivp = functools.partial(integrate.solve_ivp, **TIGHT)
exact = functools.partial(ivp, method="DOP853")


def pendulum(t, y, k, drag=0.1):
    return [y[1], -k * np.sin(y[0]) - drag * t * y[1]]


@dataclass
class Tank:
    leak: float
    inflow: list

    def rate(self, t, y):
        return self.inflow[0] * math.cos(t) + self.inflow[1] - self.leak * y


class Lazy:
    """Its first use, inside the solver, computes something that the later ones only read."""

    def __init__(self, p, is_typed):
        self.p, self.is_typed = p, is_typed

    @functools.cached_property
    def k(self):
        return self.p[0] * self.p[1]

    def rate(self, t, y):
        if not self.is_typed:
            globals()
        return -self.k * y


def closure_that_is_rebound(p):
    y, k = np.ones(1), p[0]

    def rate(t, y):
        return -k * y * y

    for _ in range(2):
        y = exact(rate, (0, 1), y).y[:, -1]
        k = k * p[1]
    return y


def array_that_is_overwritten(p):
    push, y = np.zeros(1), np.ones(1)
    for value in p:
        push[0] = value
        y = exact(lambda t, y: push - y**2, (0, 1), y).y[:, -1]
    return y


def buffer_that_is_reused(p):
    out, y = np.zeros(2), [1.0, 0.0]

    def rate(y, t):
        out[0], out[1] = y[1], -p[0] * y[0] - p[1] * y[1]
        return out

    for _ in range(2):
        y = integrate.odeint(rate, y, [0.0, 1.0], **TIGHT)[-1]
    return y


def varied_spline(p):
    force = interpolate.CubicSpline([0.0, 0.4, 1.0], p)
    return exact(lambda t, y: force(t) - y, (0, 0.3), [0.0], t_eval=[0.1, 0.3]).y


def long_list(p):
    levels = list(np.repeat(p, 20))
    return exact(lambda t, y: levels[3] - levels[-1] * y, (0, 1), [0.0]).y[:, -1]


def two_events(p):
    def turning(t, y, k):
        return y[1]

    def low(t, y, k):
        return y[0] + p[1] * t

    low.terminal = 2
    found = exact(pendulum, (0, 9), [1.0, 0.3], events=[turning, low], args=(p[0],))
    return found.t_events, found.y_events, found.t[-1], found.y[:, -1]


def event_of_dense_output(p):
    path = exact(pendulum, (0, 2), [p[1], 0.0], dense_output=True, args=(p[0],)).sol
    return optimize.brentq(lambda t: path(t)[0], 0, path.t_max, xtol=1e-14), path([0.3, p[1]])


MODELS = {
    "varied start and end": (
        lambda p: exact(pendulum, (p[0], p[1]), [1.0, p[2]], args=(3.0,)).y[:, [0, -1]],
        [0.2, 1.5, 0.4],
    ),
    "varied times": (
        lambda p: integrate.odeint(pendulum, [1, 0], np.cumsum(p), (2.0,), tfirst=True, **TIGHT),
        [0.2, 0.5, 0.4],
    ),
    "events": (two_events, [4.0, 0.02]),
    "a root of dense output": (event_of_dense_output, [2.0, 0.8]),
    "stiff": (
        lambda p: ivp(
            lambda t, y: [-1e3 * p[0] * (y[0] - y[1] ** 2), np.cos(t) - p[1] * y[0]],
            *((0, 1), [1.0, 1.0], "LSODA", [0.3, 1.0]),
        )["y"],
        [2.0, 0.5],
    ),
}
FIRST_ORDER = {
    "backwards": (
        lambda p: exact(pendulum, (2, 0), p[:2], t_eval=[1.5, 0], args=p[2:]).y,
        [1, 2, 3],
    ),
    "an empty span": (lambda p: exact(pendulum, (1, p[1]), [1, 2], args=(p[0],)).y[:, -1], [2, 1]),
    "vectorized": (
        lambda p: exact(lambda t, y: -p[:, None] * y[::-1], (0, 1), p, vectorized=True).y[:, -1],
        [1.0, 2.0],
    ),
    "complex": (
        lambda p: exact(lambda t, y: (1j * p[0] - p[1]) * y[::-1], (0, 1), [1j, p[0]]).y[:, -1],
        [2.0, 0.5],
    ),
    "an object": (
        lambda p: exact(Tank(p[0], [p[1], 1.0]).rate, (0, 2), [0.0]).y[:, -1],
        [0.7, 2.0],
    ),
    "a partial": (
        lambda p: exact(functools.partial(pendulum, k=p[0], drag=p[1]), (0, 1), [1, 0]).y[:, -1],
        [2.0, 0.5],
    ),
    "a cached property": (
        lambda p: [exact(Lazy(p, flag).rate, (0, 0.3), [1.0]).y[:, -1] for flag in (True, False)],
        [0.7, 1.4],
    ),
    "only the event is varied": (
        lambda p: exact(lambda t, y: -y, (0, 2), [1.0], events=lambda t, y: y[0] - p[0]).t_events,
        [0.5],
    ),
    "a closure that is rebound": (closure_that_is_rebound, [0.7, 1.4]),
    "an array that is overwritten": (array_that_is_overwritten, [0.7, 1.4]),
    "a buffer that is reused": (buffer_that_is_reused, [2.0, 0.3]),
    "a varied spline": (varied_spline, [0.3, 1.0, -0.5]),
    "a long list": (long_list, [0.3, 1.0]),
    "a varied sparse matrix": (
        lambda p: exact(lambda t, y, a: a @ y, (0, 1), [1, 2, 3], args=(sparse.diags(p, 1),)).y[
            :, -1
        ],
        [0.3, 1.0],
    ),
    "a jump at a fixed time": (
        lambda p: exact(lambda t, y: p[0] * (t < 0.7) - p[1] * y, (0, 2), [0.0]).y[:, -1],
        [3.0, 0.4],
    ),
    "a jump at the varied end": (
        lambda p: exact(lambda t, y: 1.0 * (t < p[0]) - p[1] * y, (0, p[0]), [0.0]).y[:, -1],
        [1.5, 0.4],
    ),
    "an infusion that starts and stops": (
        lambda p: (
            exact(
                lambda t, y: (3.0 if p[0] < t < p[0] + p[1] else 0.0) - p[2] * y,
                *((0, 4), [0.0]),
                t_eval=[0.2, 1.0, 4.0],
            ).y
        ),
        [0.5, 1.1, 0.4],
    ),
    "a jump at a varied state, backwards": (
        lambda p: ivp(
            lambda t, y: [y[1], -np.sign(y[0] - p[0]) - p[1] * y[1]], (4, 0), p[1:], "LSODA"
        ).y[:, -1],
        [0.1, 0.3, 0.5],
    ),
    "a time that is only compared": (
        lambda p: exact(lambda t, y, a, k: (t > a) - k * y, (0, 2), [0.0], args=tuple(p)).y[:, -1],
        [0.5, 0.4],
    ),
    "a kink at a varied state": (
        lambda p: exact(lambda t, y: p[1] - np.maximum(y - p[0], 0), (0, 2), [0.0]).y[:, -1],
        [0.5, 1.1],
    ),
    "a root of zero at the start": (
        lambda p: exact(lambda t, y: p[0] - p[1] * np.sqrt(abs(y)), (0, 1), [0.0]).y[:, -1],
        [2.0, 0.5],
    ),
    "a narrow pulse": (
        lambda p: exact(
            lambda t, y: p[0] * np.exp(-(((t - p[1]) / 0.02) ** 2)) - y,
            (0, 4),
            [0.0],
            max_step=0.05,
        ).y[:, -1],
        [3.0, 2.7],
    ),
}


@each(MODELS)
def test_two_orders(case):
    agrees(*case, rtol=1e-5, second=True)


@each(FIRST_ORDER)
def test_first_order(case):
    agrees(*case, rtol=1e-5)


def forced(swing, method, rtol):
    def rate(t, y):
        return 0.1 * (1.0 - y) + swing * np.sin(6.0 * t)

    return integrate.solve_ivp(rate, (0, 10), [1.0], method, rtol=rtol, atol=rtol / 100).y[0, -1]


FORCED = (0.1 * math.sin(60.0) - 6.0 * math.cos(60.0) + 6.0 * math.exp(-1.0)) / 36.01


@pytest.mark.parametrize("method", "RK23 RK45 DOP853 Radau BDF LSODA".split())
@pytest.mark.parametrize("rtol", [1e-3, 1e-10])
def test_from_an_equilibrium_the_derivative_meets_the_tolerance(method, rtol):
    got = ad.gradient(forced, backend="numpy")(0.0, method, rtol)
    assert got == pytest.approx(FORCED, rel=10 * min(rtol, 1e-7))


def test_a_second_derivative_where_the_first_is_zero_throughout():
    def squared(s):
        return integrate.solve_ivp(lambda t, y: s * s * np.sin(6 * t), (0, 4), [1.0]).y[0, -1]

    assert ad.hessian(squared, backend="numpy")(0.0) == pytest.approx(
        (1 - math.cos(24)) / 3, rel=1e-6
    )


def test_an_equilibrium_whose_tangents_are_stiff():
    def settled(push):
        found = integrate.odeint(lambda y, t: push - 1e7 * y, [0.0], [0.0, 1.0], **TIGHT)
        return found[-1, 0]

    assert ad.gradient(settled, backend="numpy")(0.0) == pytest.approx(1e-7, rel=1e-5)


def spreading(t, u, k):
    flux = np.zeros(len(u) + 1)
    flux[1:-1] = k * np.diff(u)
    return np.diff(flux)


def heat(k, method, coupling=0.0):
    start = np.cos(np.arange(len(k) + 1.0))
    found = integrate.solve_ivp(
        lambda t, u: spreading(t, u, k) - coupling * np.mean(u),
        *((0, 1), start, method, [0.1, 1.0]),
        rtol=1e-7,
        atol=1e-9,
    )
    return np.arange(len(start)) @ found.y @ [1.0, 2.0]


def heat_by_exponentials(k, coupling=0.0):
    n = len(k) + 1
    matrix = np.stack([spreading(0, unit, k) for unit in np.eye(n)]) - coupling / n
    start = np.cos(np.arange(n + 0.0))
    return np.arange(n) @ (linalg.expm(0.1 * matrix) + 2 * linalg.expm(matrix)) @ start


@pytest.mark.parametrize(
    ("n", "method", "coupling", "backend"),
    [(2, "BDF", 0.0, "auto"), (30, "RK45", 0.0, "auto"), (30, "BDF", 0.0, "numpy")]
    + [(20, "LSODA", 0.5, "numpy"), (8, "BDF", 0.0, "numpy")],
)
def test_few_and_many_parameters_against_the_matrix_exponential(n, method, coupling, backend):
    k = (5.0 if method == "RK45" else 500.0) * (1.5 + np.sin(np.arange(n)))
    want = ad.gradient(heat_by_exponentials, backend="numpy")(k, coupling)
    got = ad.gradient(heat, backend=backend)(k, method, coupling)
    np.testing.assert_allclose(got, want, atol=1e-6 * np.max(np.abs(want)) + 1e-8)


@pytest.mark.parametrize(("method", "n", "limit"), [("DOP853", 500, 200_000), ("BDF", 40, 500_000)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_checkpoints_give_the_same_gradient(method, n, limit):
    def last(k):
        rate = lambda t, u: spreading(t, u, k) + np.cos(30 * t) * u  # noqa: E731
        start = np.cos(np.arange(len(k) + 1.0))
        return weigh(integrate.solve_ivp(rate, (0, 2), start, method, [2], rtol=1e-5).y)

    def measured(limit):
        derivative = ad.value_and_pullback(last, backend="numpy", memory_limit=limit)
        derivative(k[:20])[1](1.0)
        tracemalloc.start()
        pullback = derivative(k)[1]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return pullback(1.0), held

    k = 1.5 + np.sin(np.arange(n))
    (want, whole), (got, held) = measured(None), measured(limit)
    np.testing.assert_allclose(got, want, atol=1e-6 * np.max(np.abs(want)))
    assert held < min(limit + 100_000, 0.8 * whole)  # beside the steps it holds SciPy's result


def test_a_right_side_that_calls_python_and_prints_is_compiled_and_prints_once(capsys):
    table = interpolate.Akima1DInterpolator([0.0, 0.3, 0.6, 1.0], [1.0, 1.3, 1.6, 2.0])

    def grown(k):
        def rate(t, y):
            if t > 0.9:
                print("nearly there")
            return k * table(t) * y

        return np.log(exact(rate, (0, 1), [1.0]).y[0, -1])

    grown(0.7)
    once, derivative = capsys.readouterr().out, ad.gradient(grown)
    assert derivative(0.7) == pytest.approx(1.5, rel=1e-8)
    assert capsys.readouterr().out == once != ""
    (step,) = [r for r in derivative.record((0.7,), {}).recording.steps if type(r) is Linear]
    assert step.push.__self__.callback.is_native


def test_the_result_is_scipys():
    def run(k):
        jacobian = lambda t, y, k: [[0, 1], [-k * np.cos(y[0]), -0.1 * t]]  # noqa: E731
        found = integrate.solve_ivp(pendulum, (0, 1), [1, 0], "Radau", args=(k,), jac=jacobian)
        _, info = integrate.odeint(pendulum, [1, 0], [0, 1], (k,), tfirst=True, full_output=True)
        counts = [found[key] for key in ("nfev", "njev", "nlu", "status", "message", "sol")]
        return found.y[0, -1], (list(found), counts, found.t.tolist(), info["nst"].tolist())

    assert ad.value_and_gradient(run, backend="numpy", has_aux=True)(2.0)[0] == run(2.0)


def test_what_the_right_side_does_on_the_side_happens_once():
    def run(k):
        count, times = 0, []

        def rate(t, y):
            nonlocal count
            count += 1
            times.append(t)
            return -k * y

        return ivp(rate, (0, 1), [1.0]).y[0, -1], (count, len(times))

    slope, counts = ad.gradient(run, backend="numpy", has_aux=True)(0.7)
    assert slope == pytest.approx(-math.exp(-0.7), rel=1e-8)
    assert counts == run(0.7)[1]


def test_a_result_that_was_kept_from_an_earlier_call_has_its_slope():
    kept = {"k": None}

    def square(k):
        if kept["k"] != k:
            kept.update(k=k, square=k * k)
        return kept["square"]

    def decayed(k):
        return exact(lambda t, y: -square(k) * y, (0, 1), [1.0]).y[0, -1]

    want = -1.4 * decayed(0.7)
    assert ad.gradient(decayed, backend="numpy")(0.7) == pytest.approx(want, rel=1e-5)


def rod(t, y, start, rise):
    y[0], y[-1] = start + rise * t, y[-2]
    return np.concatenate(([0.0], np.diff(y, 2), [0.0]))


@pytest.mark.parametrize(
    ("method", "t_eval"), [("RK45", None), ("BDF", None), ("BDF", [0.0, 1.0]), ("LSODA", None)]
)
def test_boundary_values_that_the_right_side_writes_to_the_state(method, t_eval):
    def ends(p):
        options = {"args": tuple(p), "rtol": 1e-9, "max_step": 0.05}
        return integrate.solve_ivp(rod, (0, 1), [300.0] * 4, method, t_eval, **options).y[
            :, [0, -1]
        ]

    agrees(ends, [305.0, 3.0], rtol=1e-4, step=0.1, backend="numpy")


def test_a_write_that_changes_no_value_still_has_its_slope():
    def wall(heat):
        return integrate.odeint(rod, [300.0] * 4, [0, 1], (heat, 0.0), tfirst=True)[:, 0] @ [2, 1]

    assert ad.gradient(wall, backend="numpy")(300.0) == pytest.approx(1.0)


def test_an_angle_that_is_wrapped_in_place():
    def turned(speed):
        def rate(t, y):
            y[0] = y[0] % (2 * np.pi)
            return [speed]

        return integrate.solve_ivp(rate, (0, 3), [1.0], max_step=0.3).y[0, -1]

    assert ad.gradient(turned, backend="numpy")(5.0) == pytest.approx(3.0)


def test_the_end_moves_with_the_terminal_event_of_two_at_one_time():
    def end(p):
        def stop(t, y):
            return t - p[1]

        stop.terminal = True
        return ivp(lambda t, y: -y, (0, 9), [1.0], events=[lambda t, y: t - p[0], stop]).t[-1]

    assert ad.gradient(end, backend="numpy")(np.ones(2)) == pytest.approx([0, 1])


def switched(p, lowest):
    is_on = [True]

    def rate(t, y):
        if y[0] > 20 + 0.1 * p[0]:
            is_on[0] = False
        if y[0] < lowest:
            is_on[0] = True
        return [0.9 * is_on[0] - 0.5]

    return integrate.solve_ivp(rate, (0, 0.8), [20.0], max_step=0.01).y[0, -1]


def test_a_switch_that_latches_moves_its_jump():
    def travelled(mark):
        is_past = [False]

        def rate(t, y):
            if y[0] > mark:
                is_past[0] = True
            return [0.99 if is_past[0] else 1.0]

        return integrate.solve_ivp(rate, (0, 2), [0.0], max_step=0.05).y[0, -1]

    assert ad.gradient(travelled, backend="numpy")(1.1) == pytest.approx(0.01, rel=1e-5)


def tank(p):
    def rate(t, y):
        y[y < 0] = 0.0
        return [30 * max(t - 1, 0.0) - 0.1 * p[0]]

    return integrate.solve_ivp(rate, (0, 2), [0.05], max_step=0.02).y[0, -1]


def kept_on_the_side(p):
    fluxes = []

    def rate(t, y):
        fluxes.append(p[0] * y[0])
        return -p[0] * y

    return ivp(rate, (0, 1), [1.0]).y[0, -1] + fluxes[-1]


def crossing(t, y):
    return 1.0 if y[0] > 0.5 else -1.0


REFUSED = {
    "a switch with a memory": (lambda p: switched(p, 19.9), "earlier calls"),
    "a state that is clipped and let go": (tank, "clips the state"),
    "sliding along a jump": (
        lambda p: ivp(lambda t, y: -np.sign(y), (0, 3), p, rtol=1e-3, atol=1e-3).y[0, -1],
        "does not cross it cleanly",
    ),
    "a jump in code that is recorded": (
        lambda p: ivp(lambda t, y: len(globals()) * (t < p[0]) - y, (0, 4), [0.0]).y[0, -1],
        "jumps at t = 1.5",
    ),
    "an event at a jump": (
        lambda p: ivp(lambda t, y: p + (y > 1), (0, 2), [0], events=lambda t, y: y[0] - 1).t_events,
        "an event or an end",
    ),
    "two jumps that part": (
        lambda p: ivp(lambda t, y: 1.0 * (t > p[0]) + 2.0 * (t > 1.5), (0, 2), [0.0]).y[0, -1],
        "does not cross it cleanly",
    ),
    "a failure": (lambda p: ivp(lambda t, y: p[0] * y**2, (0, 4), [1.0]).y[0, -1], "it failed"),
    "a loose solution": (
        lambda p: integrate.solve_ivp(pendulum, (0, 60), [3, 0], args=(p[0], 0), rtol=0.1).y[:, -1],
        "far from exact",
    ),
    "what the right side kept": (kept_on_the_side, "callback has stored"),
    "an event that jumps": (
        lambda p: ivp(lambda t, y: p, (0, 1), [0.0], events=crossing).t_events,
        "signed distance",
    ),
    "dense output beyond its span": (
        lambda p: ivp(lambda t, y: p, (0, 1), [0.0], dense_output=True).sol(2.0),
        "outside the span",
    ),
}


@each(REFUSED)
def test_refusal(case):
    is_refused(case[0], [1.5], case[1])


@pytest.mark.parametrize("method", ["RK45", "LSODA"])
@pytest.mark.parametrize(
    ("height", "wave", "rtol"), [(1, 0, 1e-10), (1e-2, 1, 1e-6), (1e-4, 1, 1e-3)]
)
def test_a_jump_is_found_whatever_the_steps(method, height, wave, rtol):
    def delayed(p):
        def rate(t, y):
            return height * (t > p[0]) + wave * np.sin(t) - y

        return integrate.solve_ivp(rate, (0, 3), [wave], method, rtol=rtol, atol=rtol).y[0, -1]

    derivative = ad.gradient(delayed, backend="numpy")
    for lag in (0.37, 1.2, 2.95):
        got = derivative(np.array([lag]))
        assert got == pytest.approx(-height * math.exp(lag - 3), rel=1e-5)


def test_kinks_and_jumps_are_refused_in_a_second_derivative():
    is_refused(*FIRST_ORDER["an infusion that starts and stops"], "jumps at", ad.hessian)
    model, x = FIRST_ORDER["a kink at a varied state"]
    is_refused(model, x, "has a kink", ad.hessian)
