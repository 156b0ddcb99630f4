"""What generated code looks like, and that it is right where it has been made to look simple."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

import adcompiler as ad
from adcompiler.optimize import pieces

X = np.array([0.3, -0.7, 1.1, 0.6, 0.9])

MODEL = """
import numpy as np

def helper(x, k):
    if k > len(x):
        raise ValueError("too far")
    return np.sin(x[k]) * x[k - 1]

def f(x):
    total = 0.0
    for k in range(len(x)):
        total += helper(x, k)
    return total
"""


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_comment_changes_no_code(backend, module_from):
    """The cache goes by the text, so such an edit also compiles nothing."""
    commented = MODEL.replace("def helper", "# Why.\ndef helper").replace("(x):", "(x):  # So.")
    first, second = module_from(MODEL, "plain").f, module_from(commented, "commented").f
    assert len({ad.gradient(f, backend=backend).source(X) for f in (first, second)}) == 1


def test_an_adjoint_is_named_after_its_value():
    def f(x):
        return np.exp(x)[0] * np.exp(2 * x)[1] + np.exp(3 * x)[2]

    text = ad.gradient(f, backend="numpy").source(X)
    made = re.findall(r"^ +(\w+) = np.exp\(", text, re.M)
    assert len(made) == 3
    assert [f"d_{name}[{k}] +=" in text for k, name in enumerate(made)] == [True] * 3


def test_a_plain_product_that_meets_an_infinity_is_taken_again_with_guards():
    def f(x):
        return (x * x * x)[1:].sum()

    d = ad.gradient(f, backend="numpy")
    assert "times" not in d.source(X)
    assert_allclose(d(np.array([np.inf, 1.0, 2.0])), [0.0, 3.0, 12.0])


@pytest.mark.parametrize("transform", ["gradient", "value_and_pushforward"])
def test_products_with_data_that_may_be_missing_are_guarded(transform):
    def f(x, data):
        return (x * data)[1:].sum()

    more = {"tangent": np.ones(5)} if transform != "gradient" else {}
    d, data = getattr(ad, transform)(f, backend="numpy"), np.r_[np.nan, X[1:]]
    assert np.isfinite(d(X, data, **more)).all()
    assert "times(" in d.source(X, data, **more)


def test_an_array_that_a_loop_replaces_records_no_shadow():
    def f(x):
        y = np.cos(x)
        for k in range(len(x)):
            y = np.sin(y * y[k]) + x
        return y[0] * y[1]

    d = ad.gradient(f, backend="numpy")
    assert_allclose(d(X), differences(f, (X,)), rtol=1e-6)
    assert "saved_d_" not in d.source(X) and not re.search(r"saved.* = .*d_y", d.source(X))


def test_loops_keep_their_conditions():
    def f(x):
        low, high = 0.0, x[2]
        while high - low > 0.2:
            low, high = low + 0.1 * x[0], high * 0.9
        while True:
            low *= x[4]
            if low < 0.1:
                break
        a, b, c, d, e = x
        return low * high * (a if b > 0 and c > 0 else d) * e

    d = ad.gradient(f, backend="numpy")
    assert_allclose(d(X), differences(f, (X,)), rtol=1e-6)
    text = d.source(X)
    assert "while high - low > 0.2:" in text and "break" in text and "going" not in text
    assert "a, b, c, d, e = x" in text


def test_a_long_kernel_is_cut_into_pieces_that_statements_share(module_from, monkeypatch):
    monkeypatch.setattr(pieces, "LONGEST_WHOLE", 300)
    monkeypatch.setattr(pieces, "LONGEST_PIECE", 60)
    rows = [
        f"    for i in range(len(x)):\n        a = np.sin(a) * x[i] + 0.{k}1\n" for k in range(9)
    ]
    rows += [f"    a = np.sin(a) + 0.{k}3 * a\n" for k in range(30)]
    f = module_from(f"import numpy as np\ndef f(x):\n    a = x[0]\n{''.join(rows)}    return a\n").f
    d = ad.gradient(f, backend="numba")
    assert_allclose(d(X), differences(f, (X,)), rtol=1e-5, atol=1e-9)
    text = d.source(X)
    assert 0 < text.count("def piece") < text.count("piece") - text.count("def piece") - 10


def test_a_second_derivative_of_lgamma_is_written():
    d = ad.hvp(lambda x: math.lgamma(x[0]), backend="numpy")
    assert "special.polygamma(1, " in d.source(X, tangent=X)
    assert_allclose(d(np.ones(5), tangent=np.ones(5))[0], np.pi**2 / 6)
