"""The transforms as users call them."""

import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad


@dataclass
class Model:
    w: np.ndarray
    b: float
    label: str = "m"


def weighted(x, k=2.0, *, shift=0.0):
    """A weighted square."""
    return k * np.sum((np.asarray(x) - shift) ** 2)


@ad.gradient
def cube(x):
    return x**3


def test_wrt_by_position_name_and_default(backend):
    d = ad.gradient(weighted, wrt=("k", 0, "shift"), backend=backend)
    assert d(3.0) == pytest.approx((9.0, 12.0, -12.0))
    assert d(x=3, k=1) == pytest.approx((9.0, 6.0, -6.0))


def test_name_doc_and_signature_are_kept():
    d = ad.gradient(weighted)
    assert (d.__name__, d.__doc__, d.primal) == ("weighted", weighted.__doc__, weighted)
    assert inspect.signature(d) == inspect.signature(weighted)


def test_gradient_mirrors_its_argument(backend):
    d = ad.gradient(lambda m: m.b * np.sum(m.w), backend=backend)(Model(np.ones(2, "f4"), 3.0))
    assert (d.w.dtype, d.w.tolist(), d.b, d.label) == (np.float32, [3, 3], 2.0, None)


def test_gradient_carries_labels():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3, 4]}, index=["p", "q"])
    d = ad.gradient(lambda t: (t.a * t["b"]).sum() + t.loc["q", "a"])(frame)
    pd.testing.assert_frame_equal(d, pd.DataFrame({"a": [3.0, 5], "b": [1.0, 2]}, ["p", "q"]))
    assert ad.gradient(lambda s: s["q"] ** 2)(frame.a).to_dict() == {"p": 0.0, "q": 4.0}


@pytest.mark.parametrize("fails", [False, True])
def test_arguments_are_restored(fails):
    def f(x, state):
        state["m"].w *= x
        state["m"].b, state["new"] = x, [x]
        return state["m"].w[5 * fails], state["m"].w

    state = {"m": Model(np.ones(2), 1.0)}
    d = ad.gradient(f, has_aux=True)
    if fails:
        pytest.raises(IndexError, d, 3.0, state)
    else:
        assert d(3.0, state)[1].tolist() == [3, 3]
    assert (list(state), state["m"].w.tolist(), state["m"].b) == (["m"], [1, 1], 1.0)


@pytest.mark.parametrize(
    "mistake, text",
    [
        (lambda: ad.gradient(3), "needs a function"),
        (lambda: ad.gradient(weighted, wrt=-1), "wrt"),
        (lambda: ad.gradient(weighted, wrt=(0, "x"))(1.0), "twice"),
        (lambda: ad.gradient(weighted, wrt="y")(1.0), "x, k, shift"),
        (lambda: ad.gradient(weighted, backend="c"), "backend"),
        (lambda: ad.gradient(weighted, memory_limit="lots"), "memory_limit"),
        (lambda: ad.gradient(weighted)("1"), "no floats"),
        (lambda: ad.gradient(np.sin)(np.ones(2)), "scalar"),
        (lambda: ad.gradient(weighted, has_aux=True)(1.0), "pair"),
        (lambda: ad.hvp(weighted)(1.0), "tangent="),
        (lambda: ad.hvp(weighted)([1.0, 2.0], tangent=[1.0, np.ones(2)]), r"tangent\[1\]"),
        (lambda: ad.value_and_pullback(lambda x: lambda: x)(1.0), "inside a function"),
    ],
)
def test_mistakes(mistake, text):
    with pytest.raises(ad.ArgumentError, match=text):
        mistake()


@pytest.mark.parametrize("limit, count", [("2GB", 2 * 10**9), ("1.5 KiB", 1536), (64, 64)])
def test_memory_limit_is_parsed(limit, count):
    assert ad.gradient(weighted, memory_limit=limit).memory_limit == count


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        slopes = list(pool.map(ad.gradient(weighted), [np.full(900, k + 0.5) for k in range(16)]))
    assert_allclose(np.array(slopes)[:, 0], 4 * np.arange(16) + 2)


def test_pickle_also_under_the_functions_own_name():
    assert pickle.loads(pickle.dumps(cube))(2.0) == pytest.approx(12.0)
    assert pickle.loads(pickle.dumps(ad.hessian(weighted)))(2.0) == pytest.approx(4.0)


def test_flatten_can_be_differentiated():
    vector, unflatten = ad.flatten({"m": Model(np.array([1.0, 2.0]), 3.0), "n": 7})
    assert unflatten(vector)["n"] == 7
    d = ad.gradient(lambda v: unflatten(v)["m"].b * ad.flatten(unflatten(v))[0][1])
    assert_allclose(d(vector), [0, 3, 2])


def test_inner_tangent_is_matched_by_key():
    def f(p):
        return 3 * p["a"] ** 2 + 5 * p["b"]

    def slope(x, tangent):
        return push({"a": x, "b": x, "n": 1}, tangent=tangent)[1]

    push, d = ad.value_and_pushforward(f), ad.value_and_gradient(slope, backend="numpy")
    assert d(2.0, {"b": 0.0, "a": 1.0}) == (12.0, 6.0)
    assert d(2.0, {"a": None, "b": 1.0, "n": 1.0}) == (5.0, 0.0)
    assert "generated code" in d.explain(2.0, {"b": 0.0, "a": 1.0})


def test_inner_derivative_by_a_list_that_is_held_twice():
    inner = ad.gradient(lambda p: p[0][0] * p[1][0] ** 2)

    def outer(x):
        shared = [x]
        return inner((shared, shared))[0][0]

    assert ad.value_and_gradient(outer, backend="numpy")(2.0) == (12.0, 12.0)


def test_inner_derivative_that_writes_to_shared_memory():
    def f(a, b):
        a[0] = 3 * a[1]
        return a[0] * b[0]

    inner, x = ad.value_and_gradient(f), np.array([1.0, 2.0])
    apart = ad.gradient(lambda x: inner(x, x.copy())[0], backend="numpy")
    assert apart(x).tolist() == [6.0, 3.0] and "generated code" in apart.explain(x)
    with pytest.raises(ad.ArgumentError, match="shares memory"):
        ad.gradient(lambda x: inner(x, x)[0], backend="numpy")(x)


def test_inner_derivative_through_complex_numbers():
    inner = ad.gradient(lambda x: abs(np.exp(1j * x) + 2) ** 2)
    d = ad.gradient(lambda x: sum(inner(v) for v in x))
    assert_allclose(d(np.array([1.0, 2.0])), -4 * np.cos([1.0, 2.0]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ad.stop_gradient(lambda y: x * y)(x),
        lambda x: x * sum(ad.stop_gradient({"a": x}.values())),
        lambda x: x * ad.stop_gradient(np.array([x], object))[0],
    ],
)
def test_stop_gradient_refuses_what_it_cannot_stop(f):
    with pytest.raises(ad.ArgumentError, match=r"test_api.py:\d+.*cannot reach"):
        ad.gradient(f, backend="numpy")(2.0)


@pytest.mark.parametrize("x, what", [(-1.0, "a value"), (0.0, "the derivative")])
def test_find_nan(x, what):
    def f(x):
        y = np.sqrt(x * np.ones(2))
        return y.sum()

    assert ad.gradient(f).find_nan(1.0) is None
    with pytest.raises(ad.NonDifferentiableError, match=rf"{what} stops.*\n.*np.sqrt"):
        ad.gradient(f).find_nan(x)


def test_find_nan_passes_an_infinite_slope_that_meets_a_zero():
    def f(p, t):
        return np.sum(np.sqrt(p * t))

    assert ad.gradient(f).find_nan(1.0, np.array([0.0, 1.0])) is None


def test_import_loads_no_heavy_library():
    code = "import adcompiler, sys; print({'numba', 'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("z", "backend"),
    [(3 + 4j, "numpy"), (3 + 4j, "auto")]
    + [(np.array([3 + 4j, 1 - 2j]), backend) for backend in ("numpy", "numba", "auto")],
)
def test_complex_argument_whose_only_uses_are_real(z, backend):
    def size(z):
        return np.sum(z.real**2 + 3.0 * z.imag)

    np.testing.assert_allclose(ad.gradient(size, backend=backend)(z), 2.0 * z.real + 3.0j)
    tangent = ad.value_and_pushforward(size, backend=backend)(z, tangent=z)[1]
    np.testing.assert_allclose(tangent, np.sum(2.0 * z.real**2 + 3.0 * z.imag))


@pytest.mark.parametrize("transform", [ad.value_and_pushforward, ad.hvp])
def test_tangent_of_an_integer_entry_is_not_dropped(transform):
    d = transform(lambda p: p[0] * p[1] ** 2, backend="numpy")
    assert d([3, 1.0], tangent=[0, 1.0])[1] == 6.0
    with pytest.raises(ad.ArgumentError, match=r"tangent\[0\].*as a float"):
        d([3, 1.0], tangent=np.ones(2))
    with pytest.raises(ad.ArgumentError, match=r"tangent\[0\]\[1\]"):
        transform(lambda p: p[0][0] * p[0][1], backend="numpy")([[1.0, 2]], tangent=[[1, 1]])


@pytest.mark.parametrize("is_typed", [True, False])
def test_values_that_are_not_floats_are_flat(is_typed, request):
    if not is_typed:
        request.getfixturevalue("dynamic_only")
    x = np.ones(2)
    d = ad.value_and_pushforward(lambda x: np.arange(len(x)), backend="numpy")
    assert d(x, tangent=x)[1].tolist() == [0, 0]
    assert ad.jacobian(lambda x: x > 0, backend="numpy")(x).tolist() == [[0, 0], [0, 0]]
