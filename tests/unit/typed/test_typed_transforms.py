"""Each transform by the typed path, against closed forms and the dynamic path."""

import collections
import dataclasses
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.runtime import trees
from adcompiler.typed import dispatch

X, V = np.array([0.3, -0.7, 1.1]), np.array([1.0, -2.0, 0.5])
Pair = collections.namedtuple("Pair", "a b")
WORK = np.zeros(3)


@pytest.fixture(params=["numpy", "numba"])
def backend(request):
    return request.param


pytestmark = pytest.mark.usefixtures("stays_typed")


def outline(value):
    items = trees.children(value)
    return type(value) if items is None else (type(value), [(k, outline(v)) for k, v in items])


def assert_same(got, want):
    assert outline(got) == outline(want)
    for ours, theirs in zip(trees.leaves(got), trees.leaves(want), strict=True):
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-12, strict=True)


def dynamically(d, *args, **kwargs):
    with paths(typed=False):
        return d(*args, **kwargs)


@dataclasses.dataclass(slots=True)
class Layer:
    w: np.ndarray
    b: float
    name: str = "layer"


def structured(p):
    total = p["pair"].a * p["long"][p["counts"][3]]
    for layer in p["layers"]:
        total += layer.b * float(np.sum(layer.w**2))
    return total


def test_gradient_mirrors_any_structure_on_each_call():
    d = ad.gradient(structured, backend="numpy")
    for n in (40, 40, 50):
        layers = [Layer(X.astype("f4"), 2.0), Layer(V, np.float64(n))]
        p = {"layers": layers, "pair": Pair(3.0, 1), "long": [0.5] * n, "counts": [*range(n)]}
        assert_same(d(p), dynamically(ad.gradient(structured), p))


def test_one_record_twice_is_not_taken_for_two(monkeypatch):
    monkeypatch.undo()
    d = ad.gradient(lambda layers: layers[0].b * layers[1].b)
    assert [part.b for part in d([Layer(X, 2.0), Layer(X, 3.0)])] == [3.0, 2.0]
    assert [part.b for part in d([Layer(X, 2.0)] * 2)] == [4.0, 4.0]


def history(x, n):
    sizes, states, first = [], [], None
    for k in range(n):
        x = np.sin(x) * (k + 1)
        sizes.append((k, x[0] * x[1]))
        states.append(x)
        if x[2] > 2 and first is None:
            first = x[2]
    return {"sizes": sizes, "states": states, "first": first}


@pytest.mark.parametrize("n", [2, 4])
def test_results_whose_structure_shows_at_run_time(backend, n):
    got = ad.value_and_pushforward(history, backend=backend)(X, n, tangent=V)
    assert_same(got, dynamically(ad.value_and_pushforward(history), X, n, tangent=V))
    assert (got[0]["first"] is None) == (n == 2)
    with ad.value_and_pullback(history, backend=backend)(X, n)[1] as pullback:
        tangent = got[1]
        assert pullback(tangent) @ V == pytest.approx(np.sum(ad.flatten(tangent)[0] ** 2))


def test_typed_pullback_inside_a_derivative():
    with ad.value_and_pullback(lambda x: np.sin(x) * x[0], backend="numpy")(X)[1] as pullback:
        matrix = np.diag(np.cos(X) * X[0]) + np.outer(np.sin(X), [1, 0, 0])
        got = dynamically(ad.hessian(lambda w: np.sum(pullback(w) ** 2)), V)
    assert_allclose(got, 2 * matrix @ matrix.T)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobian_of_lists_and_tuples(backend, mode):
    def f(y, k):
        return (y[1] * k[0], y[0] * y[1], k[1] ** 2)

    by_y, by_k = ad.jacobian(f, wrt=(0, 1), mode=mode, backend=backend)([2.0, 0.5], (3.0, 4.0))
    assert_allclose(by_y, [[0, 3], [0.5, 2], [0, 0]])
    assert_allclose(by_k, [[0.5, 0], [0, 0], [0, 8]])


def test_inner_gradient(backend):
    def f(x):
        return np.sum(ad_slope(x) * x)

    ad_slope = ad.gradient(lambda y: np.sum(y**3))
    assert_allclose(ad.gradient(f, backend=backend)(X), 9 * X**2)


@ad.custom_gradient
def rounded(x, scale):
    return np.round(x) * scale, lambda d: (d * scale, np.sum(d * x))


def test_rule_with_arrays(backend):
    d = ad.gradient(lambda x, s: rounded(x, s) @ V, wrt=(0, 1), backend=backend)
    by_x, by_scale = d(X, 2.0)
    assert_allclose([*by_x, by_scale], [*2 * V, V @ X])


def test_global_is_left_as_the_plain_call_leaves_it(backend):
    def f(x):
        WORK[:] = WORK + x * x
        return WORK @ x

    WORK[:] = 0
    d = ad.gradient(f, backend=backend)
    assert_allclose([d(X), d(X), WORK], [3 * X**2, 4 * X**2, 2 * X**2])


def test_memory_limit_with_a_while_loop_in_threads(backend):
    def f(u, end):
        t = 0.0
        while t < end:
            u, t = u + 0.01 * np.tanh(u[::-1]), t + 1.0
        return u @ u

    u, d = np.linspace(-1, 2, 300), ad.gradient(f, backend=backend, memory_limit="400kB")
    with ThreadPoolExecutor(3) as pool:
        for got in pool.map(d, [u] * 3, [400.0] * 3):
            assert_allclose(got, dynamically(ad.gradient(f), u, 400.0))


def test_repeated_call_sees_what_has_changed(monkeypatch):
    monkeypatch.undo()
    scale = [2.0]

    def helper(x):
        return x * x

    d = ad.gradient(lambda x, i: scale[0] * helper(x[i]))
    assert [d(V, 0)[0], d(V, 0)[0], d(V, -1)[-1]] == [4.0, 4.0, 2.0]
    scale[0] = 3.0
    assert d(V, 0)[0] == 6.0
    pytest.raises(IndexError, d, V, 3)
    ad.pullback_of(helper)(lambda d_y, y, x: -d_y)
    assert d(V, 0)[0] == -3.0


def test_programs_are_bounded(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_SIGNATURES", 5)
    d = ad.gradient(lambda x, text: x * len(text), backend="numpy")
    assert [d(1.0, "a" * k) for k in range(12)] == [*range(12)]
    gc.collect()
    assert len(d.compiler.plans) == 5
