"""The short cuts of the record give what the rules give, and its sums do not drift."""

import cmath
import contextvars
import math
import sys

import numpy as np
import pytest

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.dynamic.record import reach, substitutes
from adcompiler.dynamic.rewrite import helpers
from adcompiler.dynamic.semantics import scalars

X = np.array([0.7, 1.3, 0.4])


@pytest.fixture(autouse=True)
def on_the_recorded_path():
    with paths(typed=False):
        yield


@pytest.mark.parametrize("fn", list(scalars._SLOPES))
def test_scalar_functions(fn, require_right):
    require_right(lambda x: fn(x[0]) * (1 + fn(float(x[1]))), X)
    assert ad.hessian(fn)(0.7) == pytest.approx(
        (fn(0.701) - 2 * fn(0.7) + fn(0.699)) / 1e-6, 1e-4, 1e-7
    )


@pytest.mark.parametrize("fn", list(scalars._OF_TWO))
def test_functions_of_two_scalars(fn, require_right):
    require_right(lambda x: fn(x[0], -x[1]) * fn(2.0, x[2]), X)


def test_complex_scalars(require_right):
    def f(x):
        z, w = complex(x[0], x[1]), np.complex128(2 - 1j) * x[2]
        return abs(cmath.exp((z * w - 1) / (x[0] + w) + 2 / z - x[1] * z * z))

    require_right(f, X)


def by_an_index(w, data):
    return np.mean(w[np.zeros(len(data), int)] * data)


def by_broadcasting(w, data):
    return np.mean(data[:, None] * w[::-1]) * 2


def in_a_loop(w, data):
    return sum(float(w[0] * v) for v in data[:30_000]) / 30_000


@pytest.mark.parametrize("f", [by_an_index, by_broadcasting, in_a_loop])
def test_float32_adjoints_do_not_drift(f):
    data = np.full(500_000, 1.1, np.float32)
    gradient = ad.gradient(f)(np.ones(2, np.float32), data)
    assert gradient.dtype == np.float32
    assert gradient[0] == pytest.approx(1.1, 1e-6)


def test_views_of_float32_and_complex64():
    def f(x):
        y = np.asfortranarray(np.outer(x, x))
        y.T[1:, ::-1] *= x
        z = (y[0] * np.complex64(1 + 2j)).copy()
        return np.sum(y[::2] ** 2) + np.sum(z.imag * z.view(z.real.dtype)[:3])

    np.testing.assert_allclose(ad.gradient(f)(X.astype(np.float32)), ad.gradient(f)(X), 1e-5)


def test_call_with_nothing_varied_runs_as_it_is(monkeypatch):
    state, loops, each = {"scale": 2.0}, [], helpers.each
    monkeypatch.setattr(helpers, "each", lambda items: loops.append(items) or each(items))

    def total():
        return sum([state["scale"] * k for k in range(3)])

    def f(x):
        first = total()
        state["scale"] = x
        return first * total()

    assert ad.gradient(f)(1.5) == 18
    assert loops == [range(3)]  # only the second ran rewritten


def test_membership_does_not_walk_what_the_keys_can_reach(monkeypatch):
    class Unit:
        def __init__(self, name):
            self.name, self.registry, self.known = name, registry, None

        def __hash__(self):
            self.known = self.known or hash(self.name)
            return self.known

    registry = []
    registry += map(Unit, map(math.factorial, range(300)))
    bases, walked, rings = set(registry[::2]), [], reach._rings

    def counted(*args):
        for ring in rings(*args):
            walked.append(len(ring))
            yield ring

    monkeypatch.setattr(reach, "_rings", counted)
    assert ad.gradient(lambda x: x * sum(unit in bases for unit in registry))(1.0) == 150
    assert sum(walked) < 3000


def test_handler_takes_effect_only_in_a_module_that_is_installed():
    assert not substitutes.waiting
    substitutes.handles(math.gcd)(math.lcm)
    assert substitutes.handler_of(math.gcd) is None
    assert substitutes.waiting.pop(__name__)


SCALE = contextvars.ContextVar("scale")


def by_a_context_variable():
    return sum([SCALE.get() for _ in range(3)])


def by_a_look_up():
    return sum([globals()["STATE"] for _ in range(3)])


def by_a_module(module):
    return sum([module.STATE for _ in range(3)])


@pytest.mark.parametrize("read", [by_a_context_variable, by_a_look_up, by_a_module])
def test_varied_value_that_a_loop_finds_by_a_detour(read, monkeypatch):
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "STATE", 0.0, raising=False)

    def f(x):
        SCALE.set(x)
        module.STATE = x
        return read(module) if read is by_a_module else read()

    assert ad.gradient(f)(1.5) == 3
