"""Loops and calls that run as typed regions, inside a function that takes the dynamic path.

Finite differences of the plain call are the oracle. Most cases use the NumPy target, which a
`memory_limit` turns on and which compiles at once; a few show the same natively.
"""

import dataclasses
import warnings

import numpy as np
import pytest
from scipy import special

import adcompiler as ad
from adcompiler.dynamic.record.tape import Tape

N = 150
X = np.array([0.3, -0.7, 1.1, 0.4, 0.9])
V = np.array([1.0, -2.0, 0.5, 0.25, -1.5])
QUICK = {"backend": "numpy", "memory_limit": "1GB"}


def untyped():
    globals()


def ran(d, *args):
    """The regions that ran, and the obstacles of the others."""
    d.record(args, {}, tape := Tape())
    return [r for r in tape.regions if r.program], [
        r.obstacle.what for r in tape.regions if r.obstacle
    ]


def slope(fn, x=X):
    return (fn(x + 1e-6 * V) - fn(x - 1e-6 * V)) / 2e-6


def scalars(x):
    untyped()
    total = 0.0
    for i in range(N):
        last = np.sin(total + x[i % 5])
        total += 0.01 * last
    return total * last + i


def overwrites_a_view(x):
    untyped()
    u = np.concatenate([x, x])
    before, inner = u * u, u[2:7]
    for i in range(N):
        inner[i % 5] = np.sin(inner[(i + 1) % 5]) + 0.1 * x[0]
    return u @ before


def swaps(x):
    untyped()
    u, v = x.copy(), np.zeros(5)
    first = u
    for _ in range(N + 1):
        v[:] = v + 0.01 * np.sin(u)
        u, v = v, u
    first *= 3.0  # which is now `v`
    return u @ v


def may_stay_the_argument(x):
    untyped()
    y = start = x * 1.0
    for _ in range(N):
        if np.sum(np.sin(y)) > 100:
            y = y * 0.5
    start *= x
    return np.sum(y * y)


def previous_and_present(x):
    untyped()
    u = old = x * 1.0
    for _ in range(N):
        old, u = u, 0.5 * np.sin(u) + 0.3 * old + x
    u *= 2.0
    return u @ old


def two_names_for_a_result(x):
    untyped()
    u = x * 1.0
    for _ in range(N):
        same = u = 0.5 * np.sin(u) + x
    u *= x
    return np.sum(same)


def view_of_an_argument(x):
    untyped()
    u = x * 1.0
    for i in range(N):
        part = u[i % 2 :]
        u[0] = np.sin(part[1]) + u[2] * 0.1
    part *= 2.0
    return u @ u


def grows_lists(x):
    untyped()
    numbers, states, y = [x[1]], [x], x
    for _ in range(2):
        untyped()
        for i in range(N):
            y = 0.5 * np.sin(y) + x
            numbers.append((i, y[0] * y[1]))
            states.append(y.copy())
    states[3] *= 2.0
    return numbers[0] * numbers[5][1] + numbers[-1][1] + states[3] @ states[-1] + len(numbers)


def one_array_twice_in_a_list(x):
    untyped()
    states, y = [], x * 1.0
    for _ in range(N):
        y += 0.01 * np.sin(y)
        states.append(y)
    states[0] *= x
    return np.sum(states[-1])


def long_list(x):
    untyped()
    u = [float(x[i % 5]) * (1 + i) / 40 for i in range(40)]
    for k in range(4):
        for i in range(1, 40):
            u[i] = 0.5 * u[i] + np.sin(u[i - 1] + k)
    return u[0] * u[-1] + u[7]


@dataclasses.dataclass
class State:
    level: float
    field: np.ndarray
    name: str = "tank"

    def advance(self, rate):
        for _ in range(N):
            self.level += 0.01 * np.sin(self.level * rate)
            self.field = 0.9 * self.field + self.level


def sets_fields(x):
    untyped()
    state = State(x[0], x * 2.0)
    state.advance(x[1])
    untyped()
    state.advance(x[2])
    return state.level * np.sum(state.field)


def sets_entries(x):
    untyped()
    kept = x * 1.0
    table = {"sum": 0.0, "kept": kept}
    for i in range(N):
        table["sum"] += np.sin(table["kept"][i % 5] * i)
    kept *= x
    return table["sum"] * np.sum(table["kept"])


def closure_sees_the_loop(x):
    untyped()
    total = x[0]

    def peek():
        return np.sin(total)

    for _ in range(N):
        total = 0.5 * total + peek() * x[1]
    return total


def left_unassigned(x):
    untyped()
    found, best = None, x * 3.0
    for i in range(N):
        if np.sin(x[0] * i) > 2:
            found, best = x[0] * i, x * i
    return best @ x + (x[1] if found is None else found)


def carried_round_an_outer_loop(x):
    total = 0.0
    for k in range(3):
        untyped()
        for i in range(N):
            if k:
                total += 0.01 * np.sin(previous)  # noqa: F821
            previous = x[i % 5] * (k + 1)  # noqa: F841
    return total


def stops_early(x):
    untyped()
    y = x[0]
    while y < 100:
        y = y * 1.05 + 0.01 * np.sin(x[1])
        if y > 3:
            break
    else:
        y = 0.0
    return y


def read_by_a_handler(x):
    untyped()
    y = x[0]
    try:
        for _ in range(N):
            y = 0.5 * np.sin(y) + x[1]
        int("no number")
        y = 0.0
    except ValueError:
        return y


def raises_midway(x):
    untyped()
    u = x * 1.0
    try:
        for i in range(N):
            u[i] = np.sin(u[i]) * u[0]
    except IndexError:
        pass
    return u @ u


def over_a_buffer(x):
    untyped()
    p = ad.calloc(N)
    for i in range(1, len(p)):
        p[i] = 0.5 * np.sin(p[i - 1]) + x[i % 5]
    last = p[N - 1] * p[3]
    ad.free(p)
    return last


def clock_stays_constant(x):
    untyped()
    t, y = 0.0, x[0]
    for _ in range(N):
        t, y = t + 0.01, y + 0.01 * np.sin(y * t)
    return y * special.struve(0, t)  # which has no derivative


def obstacle_on_the_side(x):
    untyped()
    shown, y, noise = special.struve(0, x[0]), x[1], 0.0
    for _ in range(N):
        y, noise = 0.5 * np.sin(y) + x[2], noise + shown
    print(noise, end="")
    return y


def writes_what_is_also_read(x):
    untyped()
    u = x * 1.0
    v = u[::-1]
    for i in range(N):
        u[i % 5] = np.sin(v[i % 5]) + 0.1 * x[0]
    return u @ u


OFFLOADED = [
    *(scalars, overwrites_a_view, swaps, may_stay_the_argument, previous_and_present, grows_lists),
    *(long_list, sets_fields, sets_entries, left_unassigned, stops_early, read_by_a_handler),
    *(carried_round_an_outer_loop, over_a_buffer, clock_stays_constant),
]
REFUSED = {
    two_names_for_a_result: "shares memory",
    view_of_an_argument: "view of an argument",
    one_array_twice_in_a_list: "share memory",
    closure_sees_the_loop: "has captured",
    raises_midway: "this run",
    obstacle_on_the_side: "no derivative",
    writes_what_is_also_read: "shares memory",
}


def agrees(fn, **options):
    d = ad.value_and_gradient(fn, **options)
    value, gradient = d(X)
    assert value == pytest.approx(fn(X.copy()), rel=1e-12)
    assert gradient @ V == pytest.approx(slope(fn), rel=1e-5)
    return d


@pytest.mark.parametrize("fn", OFFLOADED)
def test_region_keeps_the_meaning(fn):
    assert ran(agrees(fn, **QUICK), X)[0]
    assert ad.jacobian(fn, mode="forward", **QUICK)(X) @ V == pytest.approx(slope(fn), rel=1e-5)


@pytest.mark.parametrize("fn", REFUSED)
def test_what_a_region_would_get_wrong_runs_as_written(fn):
    regions, obstacles = ran(agrees(fn, **QUICK), X)
    assert not regions and any(REFUSED[fn] in what for what in obstacles), obstacles


@pytest.mark.parametrize("fn", [swaps, grows_lists, left_unassigned, over_a_buffer])
def test_native_region(fn):
    regions, _ = ran(agrees(fn), X)
    assert regions and all(region.program.target.native for region in regions)


def test_a_varied_value_in_text_is_not_taken_for_a_constant():
    def f(x):
        untyped()
        text, total = repr(float(x[0])), x[1]
        for _ in range(N):
            total = np.sin(total) + float(text)
        return total

    with pytest.raises(ad.NonDifferentiableError):
        ad.gradient(f, **QUICK)(X)


def test_short_loops_are_not_compiled():
    def f(x):
        untyped()
        for _ in range(3):
            x = np.sin(x)
        return x

    assert not ran(ad.gradient(f), 0.5)[0]


def test_changing_types_are_not_compiled_without_end():
    def smooth(y, label):
        for _ in range(N):
            y = 0.5 * np.sin(y) + len(label)
        return y

    def f(x):
        untyped()
        return sum(smooth(x[k % 5], "a" * k) for k in range(40))

    regions, obstacles = ran(agrees(f, **QUICK), X)
    assert len(regions) <= 16 and "code whose types keep changing" in obstacles


def test_pullback_is_repeatable_and_can_be_differentiated():
    def f(x):
        untyped()
        for _ in range(N):
            x = 0.5 * np.sin(x) + 0.1 * x[::-1] + 0.99 * x
        return x

    given = X.copy()
    with ad.value_and_pullback(f, **QUICK)(given)[1] as pullback:
        given[:] = 0
        for _ in range(2):
            assert pullback(X) @ V == pytest.approx(slope(f) @ X, rel=1e-5)
        assert ad.gradient(lambda w: pullback(w) @ V)(X) == pytest.approx(slope(f), rel=1e-5)


def test_memory_limit_reaches_regions_and_warns_where_it_cannot():
    def diffuse(u, hook):
        untyped()
        for _ in range(400):
            u = u + 0.01 * np.tanh(u[::-1])
            hook()
        return u @ u

    u, d = np.linspace(-1, 2, 500), ad.gradient(diffuse, backend="numpy", memory_limit="600kB")
    with warnings.catch_warnings(action="error"):
        checkpointed = d(u, lambda: None)
    with pytest.warns(RuntimeWarning, match="over memory_limit=600000"):
        assert d(u, untyped) == pytest.approx(checkpointed)


def test_a_call_that_only_numpy_has_does_not_slow_the_loop_beside_it():
    def f(x):
        y = special.j0(x[0])
        for i in range(2000):
            y = 0.5 * np.sin(y) + x[i % 5]
        return np.linalg.svd(np.outer(x, x) + y * np.diag(V))[1][0]

    d = agrees(f)
    chosen, _ = d.compiler.attempt(d, (X,), {}, lambda call, _: call.program)
    assert chosen[0].target.native if chosen else ran(d, X)[0]


def continued_fraction(x):
    untyped()
    z, d, terms = complex(x[0], x[1]), 0.5j * x[2], np.exp(1j * x)
    for n in range(N, 0, -1):
        d = n / z - 1 / (d + n / z)
        terms[n % 5] = 0.5 * terms[n % 5] + d / n
    return abs(d * z) + np.sum(terms.imag * x)


@pytest.mark.parametrize("options", [QUICK, {}], ids=["numpy", "native"])
def test_complex_numbers_at_the_edges(options):
    d = ad.gradient(continued_fraction, **options)
    assert ran(d, X)[0]
    run = d.record((X,), {})
    assert run.gradients([1.0])[0] @ V == pytest.approx(slope(continued_fraction), 1e-6)
    if options:
        assert run.recording.pushforward([V])[0] == pytest.approx(slope(continued_fraction), 1e-6)


def settles(x, trips):
    count, y = 0, x[0]
    while count < trips:
        y, count = np.sin(y) + 0.1 * x[count % 5], count + 1
    else:
        y = 2 * y
    return y * count


def test_while_loop_turns_into_a_region_once_it_has_run_long():
    def f(x, trips):
        globals()
        return sum(settles(x, trips) for _ in range(20))

    d = ad.gradient(f)
    assert not ran(d, X, 2)[0]
    assert len(d.record((X, 500), {}).recording.steps) < 500
    assert d(X, 500) @ V == pytest.approx(slope(lambda x: f(x, 500)), 1e-6)


def test_loops_that_only_keep_house_are_not_traced():
    def f(x, options):
        globals()
        scale = 1.0
        for name, value in options.items():
            scale *= value if name else 1
        return scale * np.sum(x)

    assert ran(ad.gradient(f), X, {"a": 2.0, "b": 3.0}) == ([], [])
