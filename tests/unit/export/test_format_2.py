"""The stored modules of format 2, which call Python and libraries, and hold several functions."""

import logging
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

SAVED = Path(__file__).with_name("saved") / "format_2"
X = np.array([0.7, 1.3, 0.4, 2.1, 1.7])


@pytest.fixture
def model(module_from):
    return module_from((SAVED / "model.txt").read_bytes())


@pytest.fixture
def stored(model, module_from):
    return lambda name: module_from((SAVED / f"{name}.txt").read_bytes(), "stored")


def test_a_record_in_both_modes(stored, model):
    def plain(p):
        return model.potential(model.Spring(p[0], p[1:]), X, 3)

    spring = model.Spring(3.0, 0.1 * X)
    want = differences(plain, [point := np.r_[spring.k, spring.rest]])
    value, d = stored("record").potential_grad(spring, X, 3)
    assert_allclose([value, d.k, *d.rest], [plain(point), *want], rtol=1e-6)
    _, tangent = stored("forward").potential_jvp(spring, X, 3, tangent=spring)
    assert_allclose(tangent, np.dot(want, point), rtol=1e-6)


def test_a_condition_is_quoted(stored):
    with pytest.raises(TypeError, match=r"where type\(spring\) is model.Spring\. Print"):
        stored("record").potential_grad(None, X)


@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_libraries_recursion_and_logging(stored, model, caplog, name):
    with caplog.at_level(logging.INFO, "fit"):
        value, gradient = stored(name).spectral_grad(X)
    assert len(caplog.messages) == 1
    assert_allclose(value, model.spectral(X))
    assert_allclose(gradient, differences(model.spectral, [X]), rtol=1e-6)


def test_a_call_of_the_recorded_path(stored, model):
    assert_allclose(stored("dynamic").parsed_grad(X)[1], differences(model.parsed, [X]), rtol=1e-6)


def test_library_calls_and_a_dict_in_both_modes(stored, model):
    def plain(p):
        return model.smoothed({"gain": p[0], "levels": p[1:]})

    given, want = {"gain": 0.5, "levels": X}, differences(plain, [point := np.r_[0.5, X]])
    value, d = stored("library").smoothed_grad(given)
    assert_allclose([value, d["gain"], *d["levels"]], [plain(point), *want], rtol=1e-6)
    _, tangent = stored("library_forward").smoothed_jvp(given, tangent=given)
    assert_allclose(tangent, np.dot(want, point), rtol=1e-6)
