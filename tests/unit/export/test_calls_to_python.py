"""Saved modules and jitted derivatives of functions that leave part of their work to Python."""

import logging
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

import adcompiler as ad
from adcompiler import cli

MODEL = """
    import array, logging, sys
    import numpy as np
    from scipy import special

    LOG = logging.getLogger("fit")
    PRICES = array.array("d", [2, 3, 5])

    def priced(x):
        return np.sum(np.array(PRICES) * x**2)

    def integrated(x):
        return np.sum(np.polynomial.legendre.leggauss(len(x))[1] * x**2)

    def reporting(x):
        total = 0.0
        for i in range(len(x)):
            total += np.sin(x[i])
            print("step", i, file=sys.stderr)
        LOG.warning("total %.1f", total)
        return total

    def decomposed(x):
        return np.linalg.eigh(np.outer(x, x) + np.diag(x))[0][-1] + special.jv(1.0, x[0])
"""
X = np.array([0.7, 1.3, 0.4])


@pytest.fixture
def model(module_from):
    return module_from(MODEL)


@pytest.fixture
def printed(model, module_from, capsys):
    def load(name, *options):
        assert cli.main(["print", f"model:{name}", "--args", "np.ones(3)", *options]) == 0
        text = capsys.readouterr().out
        assert "@saved.accepts" in text, "it has no written adjoint"
        with pytest.MonkeyPatch.context() as patch:
            for hidden in ("adcompiler", "model") if "--standalone" in options else ():
                patch.setitem(sys.modules, hidden, None)
            return getattr(module_from(text, "kept"), f"{name}_grad")

    return load


def test_what_python_computes_from_a_global_follows_it(model, printed):
    following, frozen = printed("priced"), printed("priced", "--standalone")
    model.PRICES[1] = 7
    assert_allclose(following(X)[1], 2 * X * [2, 7, 5])
    assert_allclose(frozen(X)[1], 2 * X * [2, 3, 5])


@pytest.mark.parametrize("options", [[], ["--standalone"]])
def test_what_python_computes_from_an_argument_follows_it(model, printed, options):
    x = np.linspace(1, 2, 12)
    gradient = printed("integrated", *options)(x)[1]
    assert_allclose(gradient, differences(model.integrated, [x]), rtol=1e-6)


@pytest.mark.parametrize("options", [[], ["--standalone"], ["--backend", "numba"]])
def test_effects_happen_once(printed, capsys, caplog, options):
    with caplog.at_level(logging.WARNING):
        assert_allclose(printed("reporting", *options)(X)[1], np.cos(X))
    assert capsys.readouterr().err == "step 0\nstep 1\nstep 2\n"
    assert caplog.messages == ["total 2.0"]


def test_a_standalone_kernel_calls_the_libraries(model, printed):
    gradient = printed("decomposed", "--standalone", "--backend", "numba")(X)[1]
    assert_allclose(gradient, differences(model.decomposed, [X]), rtol=1e-6)


@pytest.mark.parametrize("name", ["reporting", "integrated"])
def test_jitted_refuses_what_needs_python(model, name):
    with pytest.raises(ad.UnsupportedError, match=r"model.py:\d+.*Python"):
        ad.gradient(getattr(model, name)).jitted(np.ones(12))


def test_a_derivative_with_effects_pickles_after_a_call(model, capsys):
    (d := ad.gradient(model.reporting, backend="numpy"))(X)
    assert_allclose(pickle.loads(pickle.dumps(d))(X), np.cos(X))
    assert capsys.readouterr().err.count("step 0") == 2
