"""Arguments whose fields lead back to their own floats, or were computed from them."""

import bisect
import collections
import dataclasses
import functools
import math
import types
import weakref

import numpy as np
import pytest
from scipy import interpolate, sparse, stats
from scipy.sparse import linalg

import adcompiler as ad
from adcompiler.driver.choosing import paths

KNOTS = np.linspace(0.0, 3.0, 4)
K = np.array([3.0, 1.5, 0.7, 2.2])
LOCATED = r"(?s)test_objects.py:\d+.*build the object inside"


@pytest.fixture(autouse=True, params=[False, True], ids=["recorded", "typed"])
def with_and_without_the_typed_path(request):
    with paths(typed=request.param):
        yield


def differences(f, x, h=1e-6):
    return np.array([(f(x + e) - f(x - e)) / (2 * h) for e in h * np.eye(x.size)])


class Helper:
    def __init__(self, owner):
        self.call = owner.linear

    def __call__(self, x):
        return self.call(x)


class Spring:
    def __init__(self, k, make):
        self.k = k
        self.force = make(self)

    def linear(self, x):
        return self.k * x


def squared_force(spring):
    return np.sum(spring.force(2.0) ** 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda s: s.linear,
        lambda s: lambda x: s.k * x,
        lambda s: lambda x, k=s.k: k * x,
        lambda s: functools.partial(np.multiply, s.k),
        lambda s: functools.partial(Spring.linear, s),
        lambda s: functools.partial(lambda x, scale: scale * x, scale=s.k),
        lambda s: (lambda table: lambda x: table["law"][0](x))({"law": [s.linear]}),
        lambda s: s.k.dot,
        lambda s: functools.partial(Spring.linear, weakref.proxy(s)),
        lambda s: functools.partial(lambda owner, x: owner().k * x, weakref.ref(s)),
        lambda s: functools.partial(lambda t, x: t["k"] * x, types.MappingProxyType({"k": s.k})),
        Helper,
    ],
)
def test_callable_field_follows_the_argument(make):
    spring = Spring(K.copy(), make)
    np.testing.assert_allclose(ad.gradient(squared_force, backend="numpy")(spring).k, 8 * K)
    ad.check_gradient(squared_force, spring, backend="numpy")
    vector, unflatten = ad.flatten(spring)
    assert squared_force(unflatten(2 * vector)) == pytest.approx(16 * K @ K)


class Table:
    def __init__(self, k):
        self.k = np.array(k)
        self.force = interpolate.make_interp_spline(KNOTS, k)


class Doubled:
    def __init__(self, k):
        self.k, twice = k, 2 * k
        self.force = lambda x: twice * x


class Frozen:
    def __init__(self, k):
        self.k = k
        self.force = self.density()

    def density(self):
        return stats.norm(self.k + 1).pdf


def row_sums(matrix, x):
    return matrix @ np.full(4, x)


def with_a_spline_from_outside():
    spring = Spring(K.copy(), lambda s: None)
    spring.force = interpolate.CubicSpline(KNOTS, spring.k)
    return spring


@pytest.mark.parametrize(
    "make",
    [
        lambda: Table(K),
        lambda: Doubled(1.0),
        lambda: Frozen(1.0),
        with_a_spline_from_outside,
        lambda: Spring(K.copy(), lambda s: lambda x, part=s.k[:2]: part * x),
        lambda: Spring(K.copy(), lambda s: functools.partial(row_sums, sparse.diags_array(s.k))),
    ],
)
def test_field_that_hides_a_copy_of_the_floats_is_refused_if_it_is_used(make):
    with pytest.raises(ad.NonDifferentiableError, match=LOCATED):
        ad.gradient(squared_force, backend="numpy")(make())
    with pytest.raises(ad.NonDifferentiableError, match=LOCATED):
        ad.check_gradient(squared_force, make(), backend="numpy")
    assert np.all(ad.gradient(lambda s: np.sum(s.k), backend="numpy")(make()).k == 1)


class Assembled:
    def __init__(self, k):
        self.k, self.stiffness = k, sparse.diags_array(2 * k).tocsc()
        self.factors, self.parts = linalg.splu(self.stiffness), {"rows": self.stiffness.tolil()}
        self.mass = sparse.eye_array(len(k)).tocsr()
        self.table = collections.defaultdict(lambda: self.k**2)


@pytest.mark.parametrize(
    "f",
    [
        lambda m: m.k @ (m.stiffness @ m.k),
        lambda m: m.factors.solve(KNOTS).sum(),
        lambda m: m.parts["rows"][0, 0],
    ],
)
def test_sparse_matrix_made_from_the_floats_is_refused(f):
    with pytest.raises(ad.NonDifferentiableError, match=LOCATED):
        ad.gradient(f, backend="numpy")(Assembled(K.copy()))


def test_default_of_a_dict_follows_the_argument():
    gradient = ad.gradient(lambda m: (m.mass @ m.table[0]).sum(), backend="numpy")
    np.testing.assert_allclose(gradient(Assembled(K.copy())).k, 2 * K)


def test_table_that_owes_nothing_to_the_floats_is_a_constant():
    class Model:
        def __init__(self, k, measured):
            self.k, self.table = k, interpolate.CubicSpline(KNOTS, measured)
            self.activation = functools.partial(np.maximum, 0.25)

    model = Model(K.copy(), np.sqrt(KNOTS))
    d = ad.gradient(lambda m: m.activation(m.k).sum() * m.table(1.5), backend="numpy")
    np.testing.assert_allclose(d(model).k, np.full(4, model.table(1.5)))


@dataclasses.dataclass
class Cached:
    k: float
    m: float

    @functools.cached_property
    def ratio(self):
        return self.k / self.m

    @functools.cached_property
    def omega(self):
        return math.sqrt(self.ratio)


@dataclasses.dataclass
class Derived:
    k: float
    m: float

    def __post_init__(self):
        self.grid = np.linspace(0, 1, 3)
        self.update()

    def update(self):
        ratio = self.k / self.m
        self.omega = math.sqrt(ratio)


@dataclasses.dataclass(frozen=True)
class DerivedFrozen:
    k: float
    m: float

    def __post_init__(self):
        object.__setattr__(self, "omega", math.sqrt(self.k / self.m))


@dataclasses.dataclass
class Outer:
    inner: Derived

    def __post_init__(self):
        self.k, self.omega = self.inner.k, self.inner.omega


@dataclasses.dataclass
class Talkative(Derived):
    def __post_init__(self):
        print("made")
        super().__post_init__()


def swing(p):
    return p.k * math.cos(p.omega)


@pytest.mark.parametrize("cls", [Cached, Derived, DerivedFrozen])
def test_derived_attribute_is_computed_again(cls):
    swing(p := cls(2.0, 3.0))
    gradient = ad.gradient(swing, backend="numpy")(p)
    expected = differences(lambda v: swing(cls(*v)), np.array([2.0, 3.0]))
    np.testing.assert_allclose([gradient.k, gradient.m, gradient.omega], [*expected, 0], 1e-6)
    ad.check_gradient(swing, p, backend="numpy")


def test_attribute_derived_from_a_derived_one():
    gradient = ad.gradient(swing, backend="numpy")(Outer(Derived(2.0, 3.0))).inner
    expected = differences(lambda v: swing(Derived(*v)), np.array([2.0, 3.0]))
    np.testing.assert_allclose([gradient.k, gradient.m], expected, 1e-6)


def test_derived_attribute_that_is_out_of_date_is_refused():
    p = Derived(2.0, 3.0)
    p.m = 4.0
    with pytest.raises(ad.NonDifferentiableError, match=LOCATED):
        ad.gradient(swing, backend="numpy")(p)


def test_constructor_with_effects_is_not_run_again(capsys):
    with pytest.raises(ad.NonDifferentiableError, match=LOCATED):
        ad.gradient(swing, backend="numpy")(Talkative(2.0, 3.0))
    assert capsys.readouterr().out == "made\n"


class Node:
    def __init__(self, before, height):
        self.before, self.height = before, height


def test_ring_deeper_than_the_stack():
    nodes = [Node(None, 0.0)]
    for k in range(1, 3000):
        nodes.append(Node(nodes[-1], float(k)))
    nodes[0].before = nodes[-1]

    def f(node):
        return node.height * node.before.height

    gradient = ad.gradient(f, backend="numpy")(nodes[5])
    assert (gradient.height, gradient.before.height, gradient.before.before.height) == (4, 5, 0)
    assert ad.value_and_pushforward(f, backend="numpy")(nodes[5], tangent=gradient) == (20, 41)


class lazy:
    def __init__(self, compute):
        self.compute = compute

    def __get__(self, owner, cls):
        vars(owner)[self.compute.__name__] = value = self.compute(owner)
        return value


class OwnDescriptor:
    def __init__(self, k, m):
        self.k, self.m = k, m

    @lazy
    def omega(self):
        return math.sqrt(self.k / self.m)


class ByHand:
    def __init__(self, k, m):
        self.k, self.m, self._omega = k, m, None

    @property
    def omega(self):
        if self._omega is None:
            self._omega = math.sqrt(self.k / self.m)
        return self._omega


@pytest.mark.parametrize("cls", [OwnDescriptor, ByHand])
def test_other_lazy_attributes(cls):
    swing(p := cls(2.0, 3.0))
    gradient = ad.gradient(swing, backend="numpy")(p)
    expected = differences(lambda v: swing(cls(*v)), np.array([2.0, 3.0]))
    np.testing.assert_allclose([gradient.k, gradient.m], expected, 1e-6)


@pytest.mark.parametrize("collect", [set, dict.fromkeys, np.array])
def test_way_back_through_a_set_a_key_or_an_array(collect):
    def f(spring):
        return sum(np.sum(helper(2.0) ** 2) for helper in spring.force)

    spring = Spring(K.copy(), lambda s: collect([Helper(s)]))
    np.testing.assert_allclose(ad.gradient(f, backend="numpy")(spring).k, 8 * K)


class Level:
    def __init__(self, height):
        self.height = height

    @functools.cached_property
    def energy(self):
        return self.height**2

    def __lt__(self, other):
        return self.energy < other.energy


@pytest.mark.parametrize("search", [bisect.bisect_left, bisect.insort])
def test_a_lazy_attribute_that_the_keys_of_a_search_fill_in(search):
    def f(x, key):
        rows = [[Level(height)] for height in x]
        search(rows, [Level(1.5)] if search is bisect.insort else key([Level(1.5)]), key=key)
        return sum(level.energy for (level,) in rows)

    x = np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(ad.gradient(f)(x, lambda row: row[0].energy), 2 * x)
    with pytest.raises(ad.NonDifferentiableError, match="special method"):
        ad.gradient(f)(x, lambda row: row[0])
