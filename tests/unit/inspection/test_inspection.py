"""`source`, `explain`, `jitted`, and the notice of a slow compile."""

import collections
import html
import io
import re
import sys
import threading

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler.typed import notices

SCALE = np.array([2.0])
Pair = collections.namedtuple("Pair", "rate count")
X = np.array([1.0, 2.0, 3.0])


def cubes(x, k=1.0):
    total = 0.0
    for i in range(len(x)):
        total += SCALE[0] * k * x[i] ** 3 if x[i] < 100 else 0.0
    return total


def test_source_is_the_module_that_ran(tmp_path, monkeypatch):
    def f(x, i):
        return x[i] * x[i] * 1.25

    monkeypatch.setenv("ADCOMPILER_CACHE", str(tmp_path))
    d = ad.gradient(f, backend="numpy")
    d(X, -1)
    written = {file.read_text() for file in tmp_path.rglob("*.py")}
    assert d.source(X, -1) in written


def test_source_needs_no_tangent():
    assert "def cubes_jvp(" in ad.value_and_pushforward(cubes, backend="numpy").source(X)


def test_source_is_highlighted_and_escaped():
    source = ad.gradient(cubes, backend="numpy").source(X)
    page = source._repr_html_()
    assert '">def</span>' in page and "&lt; " in page
    assert html.unescape(re.sub("<[^>]*>", "", page)) == source


def test_explain_says_why_small_code_is_not_native():
    def f(x):
        return x * x

    assert "too little work" in ad.gradient(f).explain(1.0)


def test_jitted_gradient_freezes_globals_and_checks_types(monkeypatch):
    slope = ad.gradient(cubes).jitted(np.ones(2))
    monkeypatch.setitem(globals(), "SCALE", np.array([5.0]))

    @numba.njit
    def twice(x):
        return slope(x) + slope(x[::-1], 2)[::-1]

    assert_allclose(twice(X), 18 * X**2)
    with pytest.raises(numba.TypingError, match="`x` must be"):
        slope(np.arange(3))


def test_jitted_named_tuple_and_specialised_value():
    def f(p, a, axis):
        return p.rate**p.count * np.sum(np.sum(a, axis) ** 2)

    d = ad.value_and_gradient(f).jitted(Pair(1.0, 2), np.ones((2, 2)), 0)
    assert d(Pair(3.0, 2), np.ones((2, 3)), 0) == (108.0, Pair(72.0, None))
    with pytest.raises(TypeError, match="axis == 0"):
        d(Pair(3.0, 2), np.ones((2, 3)), 1)


def test_jitted_tangent_is_checked():
    def f(x):
        return x[0] * x[0] * x[1]

    product = ad.hvp(f).jitted(X)
    assert_allclose(product(X, tangent=X), [8, 2, 0])
    with pytest.raises(ValueError, match="shape"):
        product(X, tangent=np.ones(2))


def test_jitted_jacobian():
    def f(x):
        return x[1:] * x[:-1]

    assert_allclose(ad.jacobian(f).jitted(X)(X), [[2, 1, 0], [0, 3, 2]])


def test_jitted_refuses_what_numba_cannot_pass():
    def f(p):
        return p["a"] * p["a"]

    with pytest.raises(ad.UnsupportedError, match=r"test_inspection.py:\d+.*`p`, a dict"):
        ad.gradient(f).jitted({"a": 1.0})


def test_jitted_sees_a_strided_view_of_a_written_array():
    def f(a, b, unit="m*, s", *, k):
        a[0] = k * a[1]
        return a[0] * b[0] if unit == "m*, s" else 0.0

    d = ad.value_and_gradient(f).jitted(X, X.copy(), k=3.0)
    assert d(X[:2], X[2::2], "m*, s", 3.0)[0] == 18.0
    with pytest.raises(ValueError, match="shares memory"):
        d(X, X[::-2], "m*, s", 3.0)


def test_jitted_refuses_a_jacobian_by_complex_numbers():
    with pytest.raises(ad.UnsupportedError, match="by complex numbers"):
        ad.jacobian(lambda z: (z * z).real).jitted(np.array([1 + 2j]))


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.flushed = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def flush(self):
        self.flushed.set()


def test_slow_compile_is_announced_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(notices, "PATIENCE", 0.0)
    monkeypatch.setattr(sys, "stderr", terminal := Stream(True))
    with notices.compiling("f"):
        terminal.flushed.wait(30)
    assert "compiling the derivative of `f`" in terminal.getvalue()
    monkeypatch.setattr(sys, "stderr", pipe := Stream(False))
    with notices.compiling("f"):
        pipe.flushed.wait(0.05)
    assert pipe.getvalue() == ""


def test_explain_names_the_users_call_into_a_package(module_from, tmp_path):
    (tmp_path / "site-packages").mkdir()
    text = "def work(x):\n    return x * eval('2.0')\n"
    package = module_from(text, "site-packages/vendor")

    def f(x):
        return package.work(x)

    line = f.__code__.co_firstlineno + 1
    report = ad.gradient(f, backend="numpy").explain(1.0)
    assert f"test_inspection.py:{line}: this call to `eval` (in " in report
