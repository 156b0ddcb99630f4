"""Helpers that stay functions, in both modes and on both back ends, against differences."""

import ast
import dataclasses
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler.frontend.evaluate import helpers
from adcompiler.transforms import outlining

X, V = np.array([0.3, -0.7, 1.1, 0.6, 0.9]), np.array([1.0, -2.0, 0.5, 0.7, -0.2])


pytestmark = pytest.mark.usefixtures("stays_typed")


@pytest.fixture(params=["outlined", "evaluated once"])
def every_helper(request, monkeypatch):
    """However small it is, and natively too."""
    if request.param == "outlined":
        monkeypatch.setattr(outlining, "_too_costly", lambda sizes, *_: set(filter(None, sizes)))
        monkeypatch.setattr(outlining, "_worth_a_name", outlining._too_costly)
    else:
        monkeypatch.setattr(helpers, "FEWEST_STEPS", 0)
        monkeypatch.setattr(helpers, "MOST_STEPS", 0)


def along(f, x, v, step=1e-6):
    return (f(x + step * v) - f(x - step * v)) / (2 * step)


def defined_in(text):
    return [node.name for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]


def check(f, backend, expected):
    want = np.array([along(f, X, e) for e in np.eye(len(X))])
    d = ad.value_and_gradient(f, backend=backend)
    value, gradient = d(X)
    assert_allclose([value, *gradient], [f(X.copy()), *want], rtol=1e-6, atol=1e-8)
    assert f"{expected}_pullback" in defined_in(d.source(X))
    if backend == "numpy":
        d = ad.value_and_pushforward(f, backend=backend)
        assert_allclose(d(X, tangent=V), [value, want @ V], rtol=1e-6)
        assert f"{expected}_jvp" in defined_in(d.source(X, tangent=V))


def relax(u, rate):
    for i in range(1, len(u)):
        u[i] = np.sin(u[i] * u[i - 1] * rate)


def writes_to_its_argument(x):
    u = x.copy()
    relax(u, x[0])
    relax(u[::-1], x[1])
    return u @ x


def energy(u, a):
    return u[0] * u[1] * u[2] + u @ a @ u


def argument_is_overwritten_later(x):
    u, a, total = x.copy(), np.outer(x, x), 0.0
    for i in range(len(x)):
        total += energy(u, a)
        u[i % 3], a[i] = np.cos(total), np.sin(u)
    return total


def grown(y, x, steps):
    for _ in range(steps):
        y = np.exp(0.1 * y * x)
    return y


def may_return_its_argument(x):
    y = x * 2
    same, new = grown(y, x, len(x) - 5), grown(y, x, len(x) - 3)
    same[0] = x[1] ** 2
    new[1] *= new[2]
    return np.sum(y * new) + np.sum(grown(np.ones(len(x)), x, len(x)))


def halves(x):
    whole = np.exp(x)
    return whole[:3], whole[2:], x[1:]


def results_share_memory(x):
    u = x * x
    low, high, rest = halves(u)
    low[2] *= x[0]
    rest[0] = high[0] * rest[1]
    return low @ high + u @ u


def shift(target, source):
    for i in range(len(target)):
        target[i] += np.sin(source[i]) * source[0]


def arguments_may_overlap(x):
    u, v = x.copy(), x * 2
    shift(u[1:], u[:-1])
    shift(v, u)
    return u @ v


def note(history, x):
    history.append(np.sin(history[-1] * x))


def appends_to_a_list(x):
    history = [x[0]]
    for value in x:
        history.append(value)
        note(history, value)
    return sum(history)


def pair(a, b):
    return np.sum(a[1:] * b[:-1]) * a[0]


def one_array_twice(x):
    return pair(x, x) * pair(np.arange(float(len(x))), x)


def total_of(p):
    value = p[0] * p[1]
    ad.free(p)
    return value


def frees_in_a_callee(x):
    p = ad.malloc(2)
    p[0], p[1] = np.sin(x[0]), x[1] * x[2]
    return total_of(p) * x[3]


def extended(y, steps):
    for _ in range(steps):
        y = y + np.sin(y[:1])
    return y.sum()


def first_value_of_a_loop_is_overwritten(x):
    u = x.copy()
    total = extended(u, len(x) - 3)
    u[0] = 5.0
    return total + u[1]


CASES = {
    first_value_of_a_loop_is_overwritten: "extended",
    writes_to_its_argument: "relax",
    argument_is_overwritten_later: "energy",
    may_return_its_argument: "grown",
    results_share_memory: "halves",
    arguments_may_overlap: "shift",
    one_array_twice: "pair",
}


@pytest.mark.parametrize("f", CASES)
def test_memory_across_a_call(f, every_helper):
    check(f, "numpy", CASES[f])


def all_of_them(x):
    first = argument_is_overwritten_later(x) + may_return_its_argument(x)
    return first + results_share_memory(x) + appends_to_a_list(x) + frees_in_a_callee(x)


@pytest.mark.parametrize("every_helper", ["outlined"], indirect=True)
def test_memory_across_a_native_call(every_helper):
    check(all_of_them, "numba", "grown")
    slope = ad.value_and_pushforward(may_return_its_argument, backend="numba")(X, tangent=V)[1]
    assert_allclose(slope, along(may_return_its_argument, X, V), rtol=1e-6)


@pytest.mark.parametrize("every_helper", ["outlined"], indirect=True)
def test_a_list_across_a_call(every_helper):
    check(appends_to_a_list, "numpy", "note")


@dataclasses.dataclass
class Rates:
    up: float
    down: float


def area(rates, low, high, depth):
    middle = 0.5 * (low + high)
    if depth == 0 or high - low < 0.3:
        return (high - low) * math.exp(-rates.up * middle) * math.cos(rates.down * middle)
    return area(rates, low, middle, depth - 1) + area(rates, middle, high, depth - 1)


def tree(x):
    return area(Rates(x[0], x[1]), 0, 3 + x[2], len(x))


def smooth(u, level):
    """A cycle of multigrid: it writes to its argument, and to memory of its own."""
    u[1:] += 0.3 * np.sin(u[:-1])
    if len(u) > 1:
        coarse = u[::2] * level
        smooth(coarse, level * u[0])
        u[::2] *= coarse


def cycle(x):
    u = x.copy()
    smooth(u, x[0])
    return u @ u


def inner_function(x):
    def power(a, n):
        if n == 0:
            return 1, a
        first, second = power(np.sin(a) * x[n - 1], n - 1)
        return first * second[0], second + a

    first, second = power(x, len(x))
    return first + second.sum()


def even(a, n):
    return a if n == 0 else odd(np.sin(a), n - 1) * a


def odd(a, n):
    return 1.0 if n == 0 else even(a * a, n - 1) + a


def mutual(x):
    return even(x[0] + x[4], len(x))


def swapping(a, b, n):
    return a * a * b if n == 0 else np.sin(swapping(b, a, n - 1))


def activity_changes(x):
    return swapping(x[0], 2.0, len(x)) + swapping(x[1], 0.5, len(x) + 1)


def fibonacci(a, n):
    return a if n < 2 else fibonacci(a, n - 1) + 0.5 * np.sin(fibonacci(a, n - 2))


def known_depth(x):
    return fibonacci(x[0], 16)


RECURSIVE = {
    tree: "area",
    cycle: "smooth",
    inner_function: "power",
    mutual: "even",
    activity_changes: "swapping",
    known_depth: "fibonacci",
}


@pytest.mark.parametrize("f", RECURSIVE)
def test_recursion(f):
    check(f, "numpy", RECURSIVE[f])


def test_native_recursion():
    def f(x):
        return tree(x) + cycle(x) + inner_function(x) + mutual(x) + activity_changes(x)

    check(f, "numba", "smooth")
    assert_allclose(ad.jacobian(f, backend="numba")(X) @ V, along(f, X, V), rtol=1e-6)


def test_a_call_sees_what_has_changed_since_the_last(every_helper):
    def f(x):
        rates, scale = Rates(x[0], x[1]), x[2]

        def gain(a):
            return np.sin(a * rates.up) * scale + a * a

        first = gain(x[3])
        rates.up = x[4]
        second = gain(first)
        scale = second
        return gain(second)

    check(f, "numpy", "gain")


def test_each_helper_is_written_once():
    def rates(y, p):
        meetings = y[0] * y[1]
        return np.array([p[0] * y[0] - meetings, meetings - p[1] * y[1]])

    def heun(y, p, h):
        k = rates(y, p)
        return y + h / 2 * (k + rates(y + h * k, p))

    def f(p):
        y = heun(p[2:4] * 1.0, p, 0.1)
        for _ in range(len(p)):
            y = heun(y, p, 0.2)
        return y @ y

    check(f, "numpy", "rates")
    names = defined_in(ad.gradient(f, backend="numpy").source(X))
    assert sorted(names) == ["f_grad", "heun_forward", "heun_pullback", "rates", "rates_pullback"]
    assert defined_in(ad.gradient(f, backend="numba").source(X)) == ["f_grad_kernel", "f_grad"]


def test_a_tree_of_calls_is_evaluated_once_for_each_helper(module_from):
    rows = [
        f"def f{k}(x):\n    return f{k - 1}(x) if x > 0 else f{k - 1}(-x)\n" for k in range(1, 19)
    ]
    f = module_from("def f0(x):\n    return 0.9 * x\n" + "".join(rows), "tree").f18
    assert ad.gradient(f, backend="numpy")(-0.5) == pytest.approx(-0.9)


def test_a_native_call_that_only_checks_is_made(monkeypatch):
    monkeypatch.undo()  # the function's own error comes from the recorded path

    def require_small(x, n):
        if x[n] > 1:
            raise ValueError("too large")
        if n > 0:
            require_small(x, n - 1)

    def f(x):
        require_small(x, len(x) - 1)
        return x @ x

    d = ad.gradient(f, backend="numba")
    assert_allclose(d(X / 2), X)
    with pytest.raises(ValueError, match="too large"):
        d(X)
