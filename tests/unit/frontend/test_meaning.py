"""Compiled code means what Python means, or leaves the call to the dynamic path.

A case makes fresh state, and returns `f(x, *rest)` or `(f, steps)`. Each step sets some state and
gives `rest` for one call. The plain call and its central differences are the oracle.
"""

import collections
import dataclasses
import datetime
import enum
import functools
import itertools
import math
import operator
import types
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
from numba import njit
from scipy import signal, stats
from statements import watching

import adcompiler as ad

CASES = {}  # each with whether generated code must answer it


def typed(make):
    CASES[make] = True
    return make


def may_decline(make):
    CASES[make] = False
    return make


def outcomes(make, transform, x):
    made = make()
    f, steps = made if isinstance(made, tuple) else (made, [tuple, tuple])
    g = transform(f)
    return [g(x, *(step() or ())) for step in steps]


def check(make, backend):
    taken = []

    def watched(f):
        derivative = ad.value_and_gradient(f, backend=backend)

        def call(*args):
            with watching(taken):
                return derivative(*args)

        return call

    values, above, below = (
        np.array(outcomes(make, lambda f: f, 0.7 + h)) for h in (0.0, 1e-6, -1e-6)
    )
    found, slopes = zip(*outcomes(make, watched, 0.7), strict=True)
    assert found == pytest.approx(values, rel=1e-9)
    assert slopes == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-6)
    assert not CASES[make] or set(taken) <= {"written", "native"}, taken


def kernel(g, X, Y):
    K = np.exp(-g * (X[:, None] - Y[None, :]) ** 2)
    if X is Y:
        K = K + g * np.eye(len(X))
    return K.sum()


@typed
def array_is():
    X = np.arange(3.0)
    return kernel, [lambda: (X, X), lambda: (X, X.copy())]


class GP:
    def __init__(s):
        s.X = np.arange(3.0)

    def __call__(s, g, X):
        return g * g * X.sum() + (g if X is s.X else 0.0)


@typed
def is_self_x():
    gp = GP()
    return gp, [lambda: (gp.X,)]


UNIFORM = np.ones(3)


@typed
def array_is_default():
    def f(x, w=UNIFORM):
        return x * x if w is UNIFORM else x * w.sum()

    return f


@typed
def is_in_local_list():
    def f(x, n):
        bodies = [x * k * np.ones(3) for k in range(n)]
        t = 0.0
        for a in bodies:
            for b in bodies:
                if a is not b:
                    t += x / (1 + np.sum((a - b) ** 2))
        return t

    return f, [lambda: (4,)]


@typed
def is_in_list():
    def f(x, bodies):
        t = 0.0
        for a in bodies:
            for b in bodies:
                if a is not b:
                    t += x * x / (1 + np.sum((a - b) ** 2))
        return t

    return f, [lambda n=n: ([np.arange(3.0) * k for k in range(n)],) for n in (3, 12, 300)]


class P(NamedTuple):
    m: float
    r: float


@typed
def is_namedtuples():
    def f(x, pts):
        t = 0.0
        for a in pts:
            for b in pts:
                if a is b:
                    continue
                t += x * a.m * b.r
        return t

    return f, [lambda n=n: ([P(1.0 + k, 2.0) for k in range(n)],) for n in (3, 12)]


DEFAULT = P(1.0, 2.0)


@typed
def is_default_tuple():
    def f(x, p=DEFAULT):
        return x * x if p is DEFAULT else x * p.r

    return f


@typed
def is_of_made_arrays():
    def f(x, X):
        Z = X * x
        both = kernel(x, Z, Z) + kernel(x, Z, X * x) + kernel(x, X, X.copy())
        return both + kernel(x, X, X.ravel()) + kernel(x, X, X.T) + x * operator.is_(X, X)

    return f, [lambda: (np.arange(3.0),)]


@typed
def is_of_made_tuples():
    def f(x):
        pts = [P(x * k, 2.0) for k in range(3)]
        return sum(a.m * b.m for a in pts for b in pts if a is not b)

    return f


@typed
def is_of_objects():
    def f(x, cells):
        return sum(x * a.a * b.a for a in cells for b in cells if a is not b)

    return f, [lambda n=n: ([Base(1.0 + k) for k in range(n)],) for n in (3, 300)]


@may_decline
def is_in_a_constant_expression():
    def f(x, vs):
        return x * sum(
            [signal.get_window("hann", 4 + k).sum() for k in range(40) if vs[0] is np.nan]
        )

    return f, [lambda: ([np.nan],)]


@njit
def same(x, a, b):
    return x * x if a is b else x


@njit
def whole_view(x, a):
    return x * x if a[:] is a else x


@typed
def njit_is():
    A = np.ones(2)
    return (lambda x, a, b: same(x, a, b)), [lambda: (A, A), lambda: (A, A[:]), lambda: (A, A + 1)]


@may_decline
def njit_view_is():
    return lambda x: whole_view(x, np.ones(2) * x)


@may_decline
def nan_is():
    def f(x, vs):
        return sum(x * v for v in vs if v is not np.nan)

    return f, [
        lambda: ([1.0, np.nan, 2.0],),
        lambda: ([1.0, np.nan, 2.0] * 4,),
        lambda: ([1.0, np.nan, 2.0] * 14,),
    ]


@may_decline
def nan_in():
    def f(x, v):
        return x if v in (None, np.nan) else x * v

    return f, [lambda: (np.nan,)]


@typed
def view_is():
    def f(x):
        a = x * np.ones(3)
        b = a[:]
        return a.sum() if a is b else 2 * a.sum()

    return f


@typed
def writeable_flag():
    def f(x, a):
        return x * (a.sum() if a.base is None else 1.0)

    return f, [lambda: (np.ones(3),)]


@typed
def groupby():
    def f(x, labels):
        total = 0.0
        for _, run in itertools.groupby(labels):
            total += x ** len(list(run))
        return total

    return f, [lambda: ([0, 0, 1, 1, 1, 0],)] * 2


@typed
def groupby_str():
    def f(x, seq):
        e = 0.0
        for _, run in itertools.groupby(seq):
            e += x ** sum(1 for _ in run)
        return e

    return f, [lambda: ("AAACCG",)] * 2


@typed
def groupby_long():
    def f(x, labels):
        total = 0.0
        for _, run in itertools.groupby(labels):
            for v in run:
                total += x * v
        return total

    return f, [lambda: (np.arange(60) // 2,)] * 2


@typed
def tee_loop():
    def f(x, data, n):
        total = 0.0
        for _ in range(n):
            a, b = itertools.tee(data)
            for v in a:
                total += x * v
        return total

    return f, [lambda: ([1.0, 2.0], 3)] * 2


@may_decline
def tee_of_run_time_values():
    def f(x, n):
        total, data = 0.0, (1.0 * int(3 * x), 2.0)
        for _ in range(n):
            for v in itertools.tee(data)[0]:
                total += x * v
        return total

    return f, [lambda: (3,)] * 2


@typed
def groupby_keys():
    def f(x, labels):
        return sum(x**key for key, _ in itertools.groupby(labels))

    return f, [lambda: ([0, 0, 1, 1, 2],)] * 2


@typed
def flags_is_true():
    def f(x, flags):
        total = 0.0
        for on in flags:
            if on is True:
                total += x * x
        return total

    return f, [lambda: ([True, False] * 5,)]


@typed
def flags_is_false_local():
    def f(x, n):
        done = [False] * n
        done[1] = True
        return sum(x for d in done if d is False) + x

    return f, [lambda: (4,)]


@typed
def match_flag():
    def f(x, flags):
        t = x
        for on in flags:
            match on:
                case True:
                    t += x
                case _:
                    t += x * x
        return t

    return f, [lambda: ([True, False] * 5,)]


@typed
def flags_isinstance():
    def f(x, flags):
        return x + sum(x for on in flags if isinstance(on, bool))

    return f, [lambda: ([True, False] * 5,)]


@typed
def bool_count_local():
    def f(x, n):
        hit = []
        for i in range(n):
            hit.append(i > 1)
        return x * (hit[-1] + hit[-2])

    return f, [lambda: (5,)]


@typed
def flags_add():
    def f(x, n):
        alive = [i % 3 != 0 for i in range(n)]
        total = 0.0
        for i in range(1, n - 1):
            total += x * (alive[i - 1] + alive[i + 1])
        return total

    return f, [lambda: (7,)]


@typed
def flags_add_array():
    def f(x, n):
        alive = [i % 3 != 0 for i in range(n)]
        c = np.array([alive[i - 1] + alive[i + 1] for i in range(1, n - 1)])
        return x * c.sum()

    return f, [lambda: (7,)]


@typed
def flags_invert():
    def f(x, flags):
        return sum(x * ~on for on in flags)

    return f, [lambda: ([True, False] * 5,)]


@typed
def flags_of_both_kinds():
    def f(x, a):
        seen = [False] * len(a)
        for i in range(len(a)):
            seen[i] = a[i] > x
        return x * sum(seen) + sum(x * x for on in seen if not on)

    return f, [lambda: (np.arange(12.0),)]


@may_decline
def rng_list_of_any_length():
    def f(x, n):
        return sum(x * r.random() for r in [np.random.default_rng(s) for s in range(n)])

    return f, [lambda: (3,)]


@typed
def rng_of_a_branch():
    return lambda x: x * (np.random.default_rng(1) if x > 0 else np.random.default_rng(2)).random()


@typed
def rng_for_each_trip():
    def f(x, n):
        t = 0.0
        for s in range(n):
            rng = np.random.default_rng(s)
            t += x * rng.random()
        return t

    return f, [lambda: (3,)]


@typed
def rng_list10():
    def f(x):
        rngs = [np.random.default_rng(s) for s in range(10)]
        t = 0.0
        for r in rngs:
            t += x * r.random()
        return t

    return f


@dataclasses.dataclass
class Cfg:
    sep: ClassVar[str] = ","
    gain: ClassVar[float] = 1.0


@typed
def q_class_attr_in_expression():
    def f(x):
        return x * sum([signal.get_window("hann", 4 + k).sum() * Cfg.gain for k in range(40)])

    def a():
        Cfg.gain = 1.0

    def b():
        Cfg.gain = 2.0

    return f, [a, b]


@dataclasses.dataclass
class Settings:
    width: int = 4


def taps():
    return sum(signal.get_window("hann", Settings.width + k).sum() for k in range(40))


@typed
def quiet_class_attr():
    def a():
        Settings.width = 4

    def b():
        Settings.width = 8

    return (lambda x: x * taps()), [a, b]


@typed
def iterator_in_ordered_dict():
    streams = collections.OrderedDict(train=iter([1.0, 2.0, 3.0, 4.0]))

    def f(x):
        return x * x * next(streams["train"], 0.0)

    return f


@typed
def iterator_in_ordered_dict_loop():
    def f(x, streams):
        total = 0.0
        for v in streams["train"]:
            total += x * v
        return total

    return f, [lambda: (collections.OrderedDict(train=iter([1.0, 2.0, 3.0, 4.0])),)] * 2


@typed
def cycle_in_dict_by_date():
    d = datetime.date(2020, 1, 1)
    src = {d: (float(k) for k in range(1, 9))}

    def f(x):
        return x * next(src[d], 0.0)

    return f


@typed
def memo_iterator():
    @functools.cache
    def source(name):
        return iter([1.0, 2.0, 3.0])

    return lambda x: x * next(source("a"), 0.0)


@may_decline
def buckets_by_date():
    days = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]

    def f(x):
        first, second = [], []
        by_day = dict(zip(days, [first, second], strict=True))
        first.append(x * x)
        return x + sum(by_day[days[0]])

    return f


@typed
def sorted_then_changed():
    first, last = datetime.date(2020, 1, 1), datetime.date(2020, 1, 5)

    def f(x):
        days = [last, first]
        ordered = sorted(days)
        days.append(last)
        return x * ordered[0].day + len(days)

    return f


def by_day(first):
    return dict(zip([datetime.date(2020, 1, 1)], [first], strict=True))


@may_decline
def held_by_a_helper():
    def f(x):
        table = by_day(first := [])
        first.append(x * x)
        return x + sum(table[datetime.date(2020, 1, 1)])

    return f


@may_decline
def chainmap():
    def f(x):
        over = {}
        p = collections.ChainMap(over, {"k": 2.0})
        over["k"] = x
        return p["k"] * x

    return f


@may_decline
def zip_longest_lists():
    def f(x):
        a, b = [], []
        named = list(itertools.zip_longest(["a", "b", "c"], [a, b], fillvalue=()))
        a.append(x)
        return x + sum(named[0][1])

    return f


@dataclasses.dataclass
class Clamped:
    rate: float

    def __setattr__(self, name, value):
        object.__setattr__(self, name, min(value, 1.0))


@typed
def dataclass_setattr():
    return lambda x: Clamped(3 * x).rate * x


@typed
def dataclass_validate():
    @dataclasses.dataclass
    class V:
        r: float

        def __setattr__(s, n, v):
            if v < 1:
                raise ValueError
            super().__setattr__(n, v)

    return lambda x: V(x).r


@dataclasses.dataclass
class Base:
    a: float


class Child(Base):
    def __post_init__(self):
        self.a = 2 * self.a


@typed
def dataclass_post_init():
    return lambda x: Child(x).a


class Grid(NamedTuple):
    lo: float
    dx: float

    def index(self, t):
        return int((t - self.lo) / self.dx)

    def count(self, t):
        return int((t - self.lo) / self.dx)


@typed
def namedtuple_index():
    return (lambda x, g: x * g.count(2.0) + x * x * g.index(0.5)), [lambda: (Grid(-1.0, 0.5),)]


@may_decline
def generator_sets_mode():
    cfg = types.SimpleNamespace(warm=True)

    def schedule():
        yield 1.0
        cfg.warm = False
        yield 2.0

    def f(x, steps):
        t = 0.0
        for s in steps:
            t += s * x if cfg.warm else s * x * x
        return t

    return f, [lambda: (schedule(),)]


@may_decline
def gen_appends():
    seen = []

    def batches():
        for k in range(3):
            seen.append(k)
            yield float(k)

    def f(x, it):
        t = 0.0
        for b in it:
            t += x * b * len(seen)
        return t

    return f, [lambda: (batches(),)]


@typed
def stale_closure_origin2():
    def make(s):
        return lambda r: s * r.sum()

    def f(x, weight, A):
        w = np.apply_along_axis(weight, 1, A)
        return x * stats.trim_mean(w, 0.1) + x * signal.medfilt(w, 3).sum()

    return f, [lambda: (make(1.0), np.ones((4, 2))), lambda: (make(2.0), np.ones((4, 2)))]


ORDER = 1


def series(x, n):
    return 0.0 if n <= 0 else x**ORDER + series(x, n - 1)


@typed
def recursion_global():
    def f(x, n):
        global ORDER
        ORDER = 1
        low = series(x, n)
        ORDER = 3
        return low + series(x, n)

    return f, [lambda: (3,)] * 2


@typed
def reduce_none():
    def f(x):
        return functools.reduce(
            lambda acc, v: v * x if acc is None else acc + v * x, [1.0, 2.0, 3.0], None
        )

    return f


class Params(Mapping):
    def __init__(self, **kw):
        self.d = kw

    def __getitem__(self, k):
        return self.d[k]

    def __iter__(self):
        return iter(self.d)

    def __len__(self):
        return len(self.d)


@typed
def update_mapping():
    def f(x):
        p = {"ka": 1.0, "ke": 2.0}
        p.update(Params(ka=x))
        return p["ka"] ** 2 * p["ke"]

    return f


@typed
def any_count():
    def f(x):
        return x * x if any(x**k < 1e-3 for k in itertools.count()) else x

    return f


@typed
def factorial_branch():
    def f(x, n):
        return x * (math.log(math.factorial(n)) if n < 20 else n * math.log(n) - n)

    return f, [lambda: (5,), lambda: (300_000,)]


@may_decline
def uint8_list():
    def f(x, img, offs):
        t = 0.0
        for k in offs:
            t += x * (img + k).sum()
        return t

    return f, [lambda: (np.array([250, 3], np.uint8), list(range(12)))]


@typed
def either_attr():
    def f(x, ds):
        t = 0.0
        for d in ds:
            try:
                t += x * d.size
            except AttributeError:
                t += 5 * x
        return t

    return f, [lambda: ([float(k) for k in range(12)],)]


@may_decline
def full_int():
    def f(x):
        a = np.full(3, max(x - 1, 0))
        a[0] = 2.5 * x
        return a.sum() * x

    return f


@typed
def full_float():
    def f(x):
        a, clipped = np.full(3, max(x, 0)), np.array([max(x - 1, 0), 0])
        a[0] = 2.5 * x
        return (a.sum() + clipped.sum()) * x

    return f


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    @property
    def noise(self):
        return self.rng.normal()


@typed
def getattr_twice():
    return lambda x: x * getattr(Noisy(), "noise", 0.0)


@typed
def bound_get():
    table = {"n": 1}
    get = table.get

    def f(x):
        table["n"] += 1
        return x * get("n")

    return f


COUNT = 0


class Mode(enum.Enum):
    A = 1

    @property
    def gain(self):
        return COUNT


@typed
def enum_prop():
    def f(x):
        global COUNT
        COUNT = 5
        return x * Mode.A.gain

    def a():
        global COUNT
        COUNT = 0

    return f, [a]


@may_decline
def pairwise_lazy():
    def f(x):
        xs = [x, 2.0, 3.0, 4.0]
        t = 0.0
        for i, (a, b) in enumerate(itertools.pairwise(xs)):
            t += a * b
            if i + 2 < 4:
                xs[i + 2] = t
        return t

    return f


def sweep(u):
    for i in range(len(u)):
        u[i] = u[i] ** 2
        yield u[i]


@typed
def zip_order():
    def f(x):
        u = x * np.arange(1.0, 4.0)
        return sum(new - old for old, new in zip(u, sweep(u), strict=False))

    return f


@may_decline
def empty_view():
    def f(x):
        terms = {}
        vals = terms.values()
        terms["a"] = x * x
        return sum(vals) + x

    return f


@may_decline
def zip_before_fill():
    def f(x):
        a = []
        e = enumerate(a)
        a.append(x)
        return x + sum(v for _, v in e)

    return f


@typed
def pairwise_of_arrays():
    def f(x, t):
        y, total = x * t, 0.0
        steps = zip(itertools.pairwise(y), itertools.pairwise(t), strict=True)
        for i, ((a, b), (s, u)) in enumerate(steps):
            total += a * b * (u - s)
            y[i + 1 :] *= x
        return total

    return f, [lambda: (np.arange(1.0, 5.0),)]


@typed
def dict_changes_in_loop():
    def f(x):
        d = {"a": x, "b": 2.0}
        for k in d:
            d[k + "2"] = d[k] ** 2
        return sum(d.values())

    return f


class Stack:
    def __init__(self, *v):
        self.v = list(v)

    def __iter__(self):
        return iter(self.v)

    def __reversed__(self):
        return iter([-v for v in self.v[::-1]])


@typed
def reversed_hook():
    return lambda x: sum(reversed(Stack(x, 2.0)))


@typed
def fn_identity():
    def make(s):
        return lambda v: s * v

    g, h = make(1.0), make(2.0)

    def f(x, a, b):
        return a(x) if a is b else a(x) + b(x)

    return f, [lambda: (g, h), lambda: (g, g)]


@typed
def dict_key_float():
    def f(x, d):
        a = np.array(list(d))
        a[0] = 2.5 * x
        return a.sum() * x

    return f, [lambda: ({1: 0, 2: 0},), lambda: ({1.0: 0, 2.0: 0},)]


@may_decline
def field_metadata():
    return lambda x: (
        x * sum(1.0 if hasattr(f, "default") else 2.0 for f in dataclasses.fields(Base))
    )


@typed
def npbool_index():
    return lambda x: [x, x * x][np.float64(x) > 0]


RAISING = {
    dataclass_validate: ValueError,
    dict_changes_in_loop: RuntimeError,
    npbool_index: TypeError,
}
NATIVELY = [is_in_list, njit_is, flags_add, flags_invert, uint8_list]


@pytest.mark.parametrize("make", [make for make in CASES if make not in RAISING])
def test_on_numpy(make):
    check(make, "numpy")


@pytest.mark.parametrize("make", NATIVELY)
def test_by_default(make):
    check(make, "auto")


def test_is_in_a_list_of_any_length_by_default(monkeypatch):
    monkeypatch.setitem(CASES, is_in_local_list, False)
    check(is_in_local_list, "auto")


@pytest.mark.parametrize("make", RAISING)
def test_what_python_raises_is_raised(make):
    with pytest.raises(RAISING[make]):
        outcomes(make, lambda f: ad.gradient(f, backend="numpy"), 0.7)


def test_a_hidden_change_by_a_generator_is_an_error():
    settings = types.SimpleNamespace(warm=True)

    def schedule():
        yield 1.0
        setattr(settings, "warm", False)  # noqa: B010
        yield 2.0

    def f(x, steps):
        return sum(s * x if settings.warm else s * x * x for s in steps)

    with pytest.raises(ad.ADError, match="also reads"):
        ad.gradient(f, backend="numpy")(0.7, schedule())


def test_a_generator_beside_an_integer_argument():
    def f(x, steps):
        return sum(s * x for s in steps)

    assert ad.gradient(f, backend="numpy")(1, (s for s in (1.0, 2.0))) == 3.0
