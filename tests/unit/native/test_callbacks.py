"""Calls from a kernel to Python, and to other functions of its module."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler import cache
from adcompiler.ir.attributes import Python, Trips
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Var
from adcompiler.ir.types import COMPLEX, FLOAT, INT, OBJECT, Array, Scalar
from adcompiler.runtime.effects import Unforeseen
from adcompiler.typed import pipeline

F64 = np.dtype(float)


@pytest.fixture(scope="module")
def kernel():
    """`last = None; for i in prange(n): s += w(i, x[::-1]) @ x**2; last = tell(last, i, ...)`"""
    b, vector = Builder(derived=False), Array(F64, (None,))
    x, weigh, tell = Var(vector, "x"), Var(OBJECT, "weigh"), Var(OBJECT, "tell")
    with b.inside() as function:
        function.params = [x, weigh, tell, n := Var(INT, "n")]

        def trip(i, total, last):
            weights = b.emit("evaluate", [weigh, i], vector, Python("_0(_1)"))
            total = b.plus(total, b.matmul(weights, b.product(x, x)))
            backwards = b.getitem(x, [slice(None, None, -1)])
            numbers = b.cast(total, Scalar(np.dtype("f4"))), b.cast(total, COMPLEX)
            args = [tell, last, i, total, *numbers, b.map(np.greater, i, 0), backwards]
            return total, b.emit("call", args, OBJECT, Python("_0(_1, _2, _3, _4, _5, _6, _7)"))

        inits = [b.cast(0.0, Scalar(F64)), b.undefined(OBJECT)]
        total, last = b.loop(0, n, trip, inits, Trips(parallel=True))
        function.yields = [b.cast(total, FLOAT), last]
    text = pipeline.text(function, "f", pipeline.Request("grad", (0,)), pipeline.Variant(), True)
    return cache.load(text, "f").f_grad


X = np.array([1.0, 2.0, 3.0, 4.0, 5.0])


def weights(i):
    return np.arange(10.0)[::2] + i


def test_calls_come_in_order_with_their_types(kernel):
    seen = []

    def tell(last, *args):
        seen.append((threading.get_ident(), *args))
        return (last or "") + "."

    (value, last), d_x = kernel(X, weights, tell, 200)
    total = sum(map(weights, range(200)))
    assert_allclose([value, *d_x], [total @ X**2, *(2 * total * X)])
    assert last == "." * 200
    assert [row[:2] for row in seen] == [(threading.get_ident(), i) for i in range(200)]
    kinds = [int, np.float64, np.float32, complex, np.bool_, np.ndarray]
    assert list(map(type, seen[0][1:])) == kinds
    assert all(list(row[-1]) == [5, 4, 3, 2, 1] and not row[-1].flags.writeable for row in seen)


@pytest.mark.parametrize("error", [TypeError("mine"), KeyboardInterrupt()])
def test_an_exception_comes_out_as_itself_after_one_call(kernel, error):
    seen = []

    def tell(*args):
        seen.append(args)
        raise error

    with pytest.raises(type(error)) as caught:
        kernel(X, weights, tell, 3)
    assert caught.value is error and len(seen) == 1


def test_a_result_of_another_type_is_an_error(kernel):
    with pytest.raises(Unforeseen, match="int64"):
        kernel(X, lambda i: np.arange(5), print, 1)


def test_a_callback_may_run_the_same_kernel_and_another(kernel):
    cubes = ad.gradient(lambda y: np.sum(np.sin(y) ** 3), backend="numba")

    def nested(i):
        cubes(np.ones(4000))
        return kernel(2 * X, weights, lambda *_: None, i + 1)[1]

    total = sum(4 * X * sum(map(weights, range(i + 1))) for i in range(3))
    assert_allclose(kernel(X, nested, lambda *_: None, 3)[1], 2 * total * X)


RECURSIVE = """
import numpy as np
from adcompiler.runtime.native import data, fields, inner, kernel, pointer, record, require

@inner
def horner(x: pointer(np.float64), n: int, t: float) -> (float, pointer(np.int64)):
    require(n >= 0, ValueError, "no terms")
    rest = 0.0
    if n > 0:
        rest, _ = horner(x, n - 1, t)
    return rest * t + x[0], record(n, t, x, n > 1)

@kernel
def run(x: "float64[:]", n: int) -> (float, int, bool):
    value, saved = horner(data(x), n, 0.5)
    count, t, entries, is_long = fields(saved, int, float, pointer(np.float64), bool)
    return value + t * entries[1], count, is_long
"""


def test_inner_functions_recurse_and_fail_cleanly():
    run = cache.load(RECURSIVE, "recursive").run
    assert run(X, 2) == (1.75 + 1.0, 2, True)
    with pytest.raises(ValueError, match="no terms"):
        run(X, -1)
    with pytest.raises(RecursionError):
        run(X, 10**8)
    assert run(X, 1000)[0] == 3.0
