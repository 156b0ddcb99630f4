"""Containers, iterators and objects whose shape shows only at run time still get compiled."""

# ruff: noqa: B007, B905

import dataclasses
import functools
import heapq
import itertools
import math
import operator
import random
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statements import watching
from typed_calls import differences

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4])


T = np.linspace(0.1, 2, 60)


RECORDS = [{"t": t, "name": "ab"[i % 2], "w": 1 + i % 3} for i, t in enumerate(T.tolist())]


def sums_by_name(x):
    d = defaultdict(float)
    for r in RECORDS:
        d[r["name"]] += x[0] * r["t"]
    return sum(v * v for v in d.values())


def lists_by_number(x):
    d = defaultdict(list)
    for i, t in enumerate(T):
        d[i % 3].append(x[0] * t)
    return sum(np.mean(v) ** 2 for v in d.values())


def entries_that_appear(x):
    d = {}
    for r in RECORDS:
        d[r["name"]] = d.get(r["name"], 0.0) + x[0] * r["t"]
    return sum(v * v for v in d.values())


def counts(x):
    c = Counter()
    s = 0.0
    for t in T:
        c["big" if t > 1 else "small"] += 1
        s += t * x[0]
    return s / c["big"]


def ordered_dict(x):
    d = OrderedDict(a=x[0], b=x[1])
    d["c"] = x[2]
    return sum(v**2 for v in d.values())


def pairs_as_keys(x):
    d = {}
    for i in range(12):
        for j in range(12):
            d[i, j] = x[0] * i + d.get((i - 1, j), 0.0)
    return d[11, 11]


def heap(x):
    h = []
    for t in T:
        heapq.heappush(h, (math.sin(9 * t) * x[0], t))
    s = 0.0
    while h:
        v, t = heapq.heappop(h)
        s = 0.9 * s + v * t
    return s


def largest_few(x):
    return sum(heapq.nlargest(3, [math.sin(t * x[0]) for t in T]))


def first_match(x):
    return x[0] * next(t for t in T if t > 1)


def next_then_the_rest(x):
    it = iter(T)
    s = next(it)
    for t in it:
        s += t * x[0]
    return s


def endless_count(x):
    s = x[0]
    for k in itertools.count(1):
        s += 0.1 * x[1]
        if s > 5:
            break
    return s * k


def cycle(x):
    return sum((t * c for t, c in zip(T, itertools.cycle([x[0], x[1]]), strict=False)))


def part_of_an_iterable(x):
    return sum(t * x[0] for t in itertools.islice(T, 3, 40, 2))


def _relaxation(x):
    y = x[0]
    while True:
        y = 0.9 * y + x[1]
        yield y


def leaves_a_generator(x):
    for i, y in enumerate(_relaxation(x)):
        if i > 30:
            break
    return y


def zip_ends_a_generator(x):
    return sum((y * t for t, y in zip(T, _relaxation(x), strict=False)))


def set_of_seen(x):
    seen = set()
    s = 0.0
    for i in range(60):
        k = i * i % 7
        if k not in seen:
            seen.add(k)
            s += x[0] * k
    return s


def transposed_rows(x):
    a, b = zip(*[(t * x[0], t * x[1]) for t in T])
    return np.dot(a, b)


def long_tuple(x):
    a = tuple(t * x[0] for t in T)
    return sum(v * v for v in a)


def search_in_a_list(x):
    v = [math.sin(t * x[0]) for t in T]
    return x[1] * v.index(max(v)) + max(v)


def removal_from_a_list(x):
    v = [math.sin(t * x[0]) for t in T]
    v.remove(max(v))
    v.reverse()
    return max(v) + v[0]


class Cell:
    def __init__(self, v):
        self.v = v
        self.u = 0.0

    def step(self, a):
        self.u += 0.1 * (self.v - self.u) * a


def list_of_objects_that_change(x):
    cells = [Cell(t * x[0]) for t in T]
    for _ in range(30):
        for c in cells:
            c.step(x[1])
    return sum(c.u for c in cells)


def list_of_dicts_that_change(x):
    cells = [{"v": t * x[0], "u": 0.0} for t in T]
    for _ in range(30):
        for c in cells:
            c["u"] += 0.1 * (c["v"] - c["u"])
    return sum(c["u"] for c in cells)


class Bag:
    def __init__(self, **k):
        self.__dict__.update(k)


def fields_by_their_dict(x):
    b = Bag(a=x[0], b=x[1])
    return b.a * vars(b)["b"]


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: float
    b: float = 1.0

    def __post_init__(self):
        object.__setattr__(self, "b", self.a * 2)


def frozen_dataclass(x):
    return (
        sum(dataclasses.asdict(Frozen(x[0])).values())
        + sum(dataclasses.astuple(Frozen(x[1])))
        + sum(getattr(Frozen(x[0]), f.name) for f in dataclasses.fields(Frozen))
    )


Pair = namedtuple("Pair", "a b")


def named_tuple_methods(x):
    return sum(Pair._make(x[:2])._asdict().values()) + len(Pair._fields)


def named_tuple_made_inside(x):
    P = namedtuple("P", "a b")
    p = P(x[0], x[1])
    return p.a * p.b


def memo_made_inside(x):

    @functools.lru_cache(None)
    def g(k):
        return 1.0 if k == 0 else g(k - 1) * x[0]

    return g(20)


def memo_by_hand(x):
    memo = {}

    def g(k):
        if k not in memo:
            memo[k] = 1.0 if k < 2 else 0.5 * g(k - 1) * x[0] + 0.1 * g(k - 2)
        return memo[k]

    return g(20)


def few_unlike_objects(x):
    q = [Cell(x[0]), Frozen(x[1])]
    s = 0.0
    while q:
        o = q.pop()
        s += getattr(o, "v", 1.0)
    return s


def list_that_starts_as_none(x):
    v = [None] * len(T)
    for i, t in enumerate(T):
        v[i] = t * x[0]
    return sum(v)


def pythons_generator(x):
    r = random.Random(3)
    return sum(r.gauss(0, 1) * x[0] + r.random() * r.choice([1.0, 2.0]) for t in T)


def shuffled_indices(x):
    r = np.random.default_rng(0)
    idx = np.arange(60)
    r.shuffle(idx)
    return x[0] * T[idx[:5]].sum()


def sorted_items(x):
    d = {"b": x[0], "a": x[1]}
    return sum((v * i for i, (k, v) in enumerate(sorted(d.items())))) + d[max(d, key=d.get)]


def rotated_queue(x):
    q = deque([0.0] * 5, maxlen=5)
    s = 0.0
    for t in T:
        q.rotate(1)
        q[0] = t * x[0]
        s += q[-1]
    return s


def attribute_getter(x):
    return max([Cell(t * x[0]) for t in T], key=operator.attrgetter("v")).v


class Node:
    def __init__(self, value, parent):
        self.value, self.parent, self.children = value, parent, []
        if parent is not None:
            parent.value *= 0.9


def objects_that_point_to_each_other(x):
    nodes = [Node(x[0], None)]
    for k in range(1, 40):
        nodes.append(Node(math.sin(k * x[1]), nodes[k // 2]))
        nodes[k // 2].children.append(nodes[-1])
    heavy = [node for node in nodes if node.value > 0.3]
    for node in heavy:
        node.value *= x[2]
    total = sum(child.value * node.value for node in nodes for child in node.children)
    return total + sum(n.parent.value for n in heavy if n.parent is not None and n.parent is not n)


def many_keys_and_removals(x):
    table = {}
    for k in range(200):
        table[k * k % 101, k % 2] = table.get((k * k % 101, k % 2), 1.0) * x[k % 3] + 0.1
        if k % 7 == 0:
            table.pop((k % 101, 0), 0.0)
    return sum(place * key[0] * value for place, (key, value) in enumerate(table.items()))


def list_plus_array_in_place(x):
    total = [0.0] * 3
    total += x * x
    return sum(k * v for k, v in enumerate(total))


def sorted_rows(x):
    rows = [(k % 4, math.sin(t * x[0]), t) for k, t in enumerate(T)]
    return sum(k * (a + b * c) for k, (a, b, c) in enumerate(sorted(rows, reverse=True)))


FUNCTIONS = [
    sums_by_name,
    lists_by_number,
    entries_that_appear,
    counts,
    ordered_dict,
    pairs_as_keys,
    heap,
    largest_few,
    first_match,
    next_then_the_rest,
    endless_count,
    cycle,
    part_of_an_iterable,
    leaves_a_generator,
    zip_ends_a_generator,
    set_of_seen,
    transposed_rows,
    long_tuple,
    search_in_a_list,
    removal_from_a_list,
    list_of_objects_that_change,
    list_of_dicts_that_change,
    fields_by_their_dict,
    frozen_dataclass,
    named_tuple_methods,
    named_tuple_made_inside,
    memo_made_inside,
    memo_by_hand,
    few_unlike_objects,
    list_that_starts_as_none,
    pythons_generator,
    shuffled_indices,
    sorted_items,
    rotated_queue,
    attribute_getter,
    objects_that_point_to_each_other,
    many_keys_and_removals,
    sorted_rows,
    list_plus_array_in_place,
]


def assert_compiled(f, backend):
    d = ad.value_and_gradient(f, backend=backend)
    for x in (X, 1.1 * X):
        with watching(taken := []):
            value, gradient = d(x)
        assert taken == ["written" if backend == "numpy" else "native"], d.explain(x)
        assert value == pytest.approx(f(x), rel=1e-12)
        assert_allclose(gradient, differences(f, (x,)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: f.__name__)
def test_gets_a_written_adjoint(f):
    assert_compiled(f, "numpy")


@pytest.mark.one_in(quick=8, ci=2)
@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: f.__name__)
def test_runs_natively(f):
    assert_compiled(f, "numba")


CALLS, HISTORY, COUNTS, LAST = 0, [], {"steps": 0}, types.SimpleNamespace(loss=None)


def keeps_books(x):
    global CALLS
    y = x * 1.0
    for t in T[:20]:
        CALLS += 1
        COUNTS["steps"] += 2
        y *= 1 + 0.1 * t * x[0]
        HISTORY.append((CALLS, y.copy()))
    keeps_books.calls = getattr(keeps_books, "calls", 0) + 1
    LAST.loss = loss = np.sum(y)
    return loss * eval("1.0") if x[0] < 0 else loss


@pytest.mark.parametrize("sign, path", [(1, "written"), (-1, "recorded")])
def test_counters_and_histories_are_as_after_plain_calls(sign, path):
    def books(call):
        globals().update(CALLS=0)
        HISTORY.clear(), COUNTS.update(steps=0), vars(keeps_books).clear()
        for k in range(3):
            call(sign * X * (1 + k))
        rows = [[count, *y] for count, y in HISTORY]
        return [CALLS, COUNTS["steps"], keeps_books.calls, LAST.loss, *itertools.chain(*rows)]

    d, taken = ad.gradient(keeps_books, backend="numpy"), []

    def derivative(x):
        with watching(taken):
            d(x)

    assert_allclose(books(derivative), books(keeps_books), rtol=1e-13)
    assert taken == [path] * 3


class Ranked:
    def __init__(self, size):
        self.size = size

    def __lt__(self, other):
        return self.size < other.size


def test_objects_are_sorted_by_their_own_order():
    def weighted(x):
        total = 0.0
        for k, item in enumerate(sorted([Ranked(size) for size in x], reverse=True)):
            total += k * item.size
        return total

    x = np.array([0.3, 2.0, 1.0, -1.0, 5.0, 0.7])
    assert ad.gradient(weighted, backend="numba")(x) == pytest.approx([4, 1, 2, 5, 0, 3])


def over_rows(x, rows):
    total = 0.0
    for row in rows:
        for k in row:
            total = np.sin(total) + x[k] * len(row)
    return total


def over_rows_that_change(x, rows, last):
    last.append(0)
    return over_rows(x, rows)


def ragged(seed, count):
    rng = np.random.default_rng(seed)
    return [rng.integers(-5, 5, rng.integers(6)).tolist() for _ in range(count)]


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_ragged_data_of_any_shape_has_one_program(backend, stays_typed):
    x, d = np.linspace(0.1, 0.9, 5), ad.gradient(over_rows, backend=backend)
    for rows in ragged(0, 30), ragged(1, 400):
        assert_allclose(d(x, rows), differences(over_rows, [x, rows]), atol=1e-7)
    assert d.source(x, ragged(0, 30)) == d.source(x, ragged(1, 400))


def test_a_row_of_ragged_data_that_changes_under_another_name():
    x, rows, d = np.linspace(0.1, 0.9, 5), ragged(0, 30), ad.gradient(over_rows_that_change)
    d(x, rows, [1])
    want = differences(over_rows, [x, [*rows[:-1], [*rows[-1], 0]]])
    assert_allclose(d(x, rows, rows[-1]), want, atol=1e-7)
