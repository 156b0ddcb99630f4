"""Arguments that keep what they have computed, or that others know by their identity."""

import dataclasses
import functools
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate

import adcompiler as ad
from adcompiler.driver.choosing import paths

K = np.array([0.7, 1.3, 2.1])


@pytest.fixture(autouse=True, params=[False, True], ids=["recorded", "typed"])
def with_and_without_the_typed_path(request):
    with paths(typed=request.param):
        yield


def differences(f, x, h=1e-6):
    return np.array([(f(x + e) - f(x - e)) / (2 * h) for e in h * np.eye(x.size)])


def loss(model):
    return np.sum(model.at(1.2) ** 2)


class Memo:
    def __init__(self, k):
        self.k, self.memo = k, {}

    def at(self, t):
        if t not in self.memo:
            self.memo[t] = self.k * t
        return self.memo[t]


class Built:
    def __init__(self, k):
        self.k, self.__table = k, None

    def build(self):
        self.__table = np.exp(self.k)

    def at(self, t):
        if self.__table is None:
            self.build()
        return self.__table * t


class Dirty:
    def __init__(self, k):
        self.k, self.is_dirty = k, True

    @property
    def table(self):
        if self.is_dirty:
            self._kept, self.is_dirty = np.exp(self.k), False
        return self._kept

    def at(self, t):
        return self.table * t


class Tried:
    def __init__(self, k):
        self.k = k

    def table(self):
        try:
            return self._kept
        except AttributeError:
            self._kept = np.exp(self.k)
            return self._kept

    def at(self, t):
        return self.table() * t


class CachedSpline:
    def __init__(self, k):
        self.k = k

    @functools.cached_property
    def at(self):
        return interpolate.CubicSpline([0, 1, 3], self.k)


class Filter:
    """`before` is state, and no cache."""

    def __init__(self, k):
        self.k, self.before = k, None

    def at(self, t):
        if self.before is None:
            self.before = 0 * self.k
        y, self.before = self.k - self.before, np.ones(3)
        return y


class Linked:
    def __init__(self, link, k):
        self.k = k
        self.at = link(self)

    def linear(self, t):
        return self.k * t


def by_an_attribute_of_a_function(owner):
    def at(t):
        return at.owner.k * t

    at.owner = owner
    return at


def by_a_shared_variable(owner):
    current = owner

    def pick(value):
        nonlocal current
        current = value

    def at(t, depth=2):
        pick(2 * owner.k)
        y = current * (at(t, depth - 1) if depth else t)
        pick(owner)
        return y

    return at


LINKS = [
    by_an_attribute_of_a_function,
    by_a_shared_variable,
    lambda s: functools.cache(s.linear),
    lambda s: functools.partial(lambda method, t: method()(t), weakref.WeakMethod(s.linear)),
    lambda s: functools.partial(lambda all, t: all[0].k * t, weakref.WeakValueDictionary({0: s})),
    lambda s: s.k.__mul__,
]


@pytest.mark.parametrize(
    "cls",
    [
        Built,
        Dirty,
        Tried,
        CachedSpline,
        Filter,
        *(functools.partial(Linked, v) for v in LINKS),
    ],
)
def test_argument_that_has_been_used_before(cls):
    def used(k):
        loss(model := cls(k))
        return model

    value, gradient = ad.value_and_gradient(loss, backend="numpy")(used(K))
    assert_allclose(value, loss(used(K)))
    assert_allclose(gradient.k, differences(lambda k: loss(used(k)), K), 1e-6)


@pytest.mark.parametrize("cls", [Memo, Built, Dirty, CachedSpline])
def test_cache_that_is_out_of_date_or_needs_arguments_is_refused(cls):
    loss(model := cls(K))
    model.k = K if cls is Memo else 2 * K
    with pytest.raises(ad.NonDifferentiableError, match=r"test_kept_state.py:\d+"):
        ad.gradient(loss, backend="numpy")(model)


def test_default_that_was_set_by_hand_is_an_input():
    class Model:
        def __init__(self, k):
            self.k, self.gain = k, None

        def output(self):
            if self.gain is None:
                self.gain = 2 * self.k
            return self.gain @ self.k

    (model := Model(K)).gain = np.ones(3)
    gradient = ad.gradient(Model.output, backend="numpy")(model)
    assert_allclose([gradient.k, gradient.gain], [np.ones(3), K])


class Particle:
    def __init__(self, x):
        self.x = x


def energy(particles, charges, bonds, fixed, order):
    total = 0.0
    for p in particles:
        total += charges[p] * order.index(p) * p.x**2 + (p in fixed) * p.x
        total += (p is order[0]) * p.x**3 + (p != order[1]) * p.x**4
        total += sum(bonds.get((p, q), 0.0) * p.x * q.x for q in particles)
    return total


def test_argument_is_known_by_its_identity():
    def system(k):
        a, b, c = particles = [Particle(x) for x in k.tolist()]
        charges = weakref.WeakKeyDictionary({a: 1.0, b: 2.0, c: 3.0})
        return particles, charges, {(a, b): 3.0}, {b}, [c, b, a]

    value, gradient = ad.value_and_gradient(energy, backend="numpy")(*system(K))
    assert_allclose(value, energy(*system(K)))
    assert_allclose([p.x for p in gradient], differences(lambda k: energy(*system(k)), K), 1e-6)


def test_attribute_of_a_list_is_not_passed_off_as_a_derivative():
    class Curve(list):
        pass

    (curve := Curve([2.0])).scale = 3.0
    gradient = ad.gradient(lambda c: c.scale * c[0], backend="numpy")(curve)
    assert (gradient, gradient.scale, curve.scale) == ([3.0], None, 3.0)


def test_class_that_changes_between_calls():
    @dataclasses.dataclass
    class Settings:
        scale: float = 2.0

    def f(x):
        return x * Settings().scale * getattr(settings, "extra", 1.0)

    settings, d = Settings(), ad.gradient(f, backend="numpy")
    assert d(1.0) == 2
    Settings.__getattr__ = lambda self, name: 7.0
    assert d(1.0) == 14
    Settings.__init__.__defaults__ = (3.0,)
    assert d(1.0) == 21


def test_tables_that_are_joined_and_sorted(require_right):
    def f(x):
        left = pd.DataFrame({"key": list("cab"), "v": x})
        table = left.merge(pd.DataFrame({"key": list("cca"), "w": x * x})).sort_values("key")
        table.v += table.w.pct_change().fillna(0.0)
        return table.v.to_numpy() @ np.arange(1.0, 4.0)

    require_right(f, K)
