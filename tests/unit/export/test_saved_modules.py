"""A module that an earlier release printed opens in every later one, unchanged or migrated.

The files in `saved/` stand for those of users, so never print them again. `docs/extending.md` says
what to do when the format changes.
"""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

from adcompiler import cli
from adcompiler.runtime import saved

SAVED = Path(__file__).with_name("saved")
# What modules of format 1 may import.
RUN_TIME = {
    "adcompiler": "value_and_gradient value_and_pushforward",
    "adcompiler.runtime.arithmetic": "times times_matrix unbroadcast with_slope with_slope_of",
    "adcompiler.runtime.failures": "Speculation",
    "adcompiler.runtime.memory": "dealloc_list",
    "adcompiler.runtime.native": """
        alloc append data expect export factor in_threads independent kernel listof mark near_cos
        near_sin new_list null pointer power product put release require scratch solve times
        unordered_add zeroed_scratch zeros
    """,
    "adcompiler.runtime.saved": "accepts along mirror record require",
}
NAMES = {f"{module}.{name}" for module, names in RUN_TIME.items() for name in names.split()}
SPRING = ["--args", "Spring(1.0, np.ones(2)), np.ones(2)"]
X, REST = np.array([0.5, 1.5, 2.0]), np.array([0.1, 0.2, 0.3])


@pytest.fixture
def model(module_from):
    return module_from((SAVED / "model.txt").read_bytes())


@pytest.fixture
def stored(model, module_from):
    return lambda name: module_from((SAVED / f"{name}.txt").read_bytes(), "stored")


def test_run_time_names_exist():
    pairs = (name.rsplit(".", 1) for name in sorted(NAMES))
    assert [name for home, name in pairs if not hasattr(importlib.import_module(home), name)] == []


@pytest.mark.parametrize(
    "options",
    [
        ["model.py:potential", *SPRING],
        ["model.py:stepped", *SPRING, "--mode", "forward"],
        ["model.py:relaxed", "--args", "np.ones(2), np.eye(2)", "--backend", "numba"],
        ["model.py:nested", "--args", "1.0, 2"],
        ["model.py:nested", "--args", "1.0, 2", "--mode", "forward"],
    ],
)
def test_a_newer_format_is_refused_before_its_imports(
    model, module_from, tmp_path, monkeypatch, capsys, options
):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["print", *options]) == 0
    head, _, rest = capsys.readouterr().out.partition(f"require_format({saved.FORMAT})")
    assert re.findall("^.*import.*adcompiler.*|^from adcompiler.*", head, re.M) == [
        "from adcompiler.runtime import saved"
    ]
    newer = f"{head}require_format(99)\nfrom adcompiler.runtime import unheard_of{rest}"
    with pytest.raises(ImportError, match="format 99.*Upgrade adcompiler"):
        module_from(newer, "newer")


@pytest.mark.parametrize("name", ["numpy", "numpy_standalone"])
def test_stored_gradient(stored, model, name):
    def plain(p):
        return model.potential(model.Spring(p[0], p[1:]), X, 3)

    value, d = stored(name).potential_grad(model.Spring(3.0, REST), X, 3)
    assert_allclose(value, plain(point := np.r_[3.0, REST]))
    assert_allclose([d.k, *d.rest], differences(plain, [point]), rtol=1e-6)
    with pytest.raises(TypeError, match="`x` must be"):
        stored(name).potential_grad(model.Spring(3.0, REST), np.arange(3))


def test_stored_tangent(stored, model):
    spring = model.Spring(3.0, REST)
    value, d = stored("numpy_forward").stepped_jvp(spring, X, tangent=(model.Spring(1.0, X), X))
    assert (type(value), value.k, type(d), d.k) == (model.Spring, 1.5, model.Spring, 2.0)
    assert_allclose(d.rest, np.cos(REST) * X * X + np.sin(REST) * X)


def test_stored_kernel(stored, model):
    def plain(p):
        return model.relaxed(p[:3], p[3:].reshape(3, 3))

    a, relaxed_grad = np.cos(np.arange(9.0)).reshape(3, 3), stored("numba").relaxed_grad
    value, (d_x, d_a) = relaxed_grad(X, a)
    assert_allclose(value, plain(point := np.r_[X, a.ravel()]))
    assert_allclose(np.r_[d_x, d_a.ravel()], differences(plain, [point]), rtol=1e-6, atol=1e-8)
    with pytest.raises(ValueError, match=r"model.py:\d+"):
        relaxed_grad(np.ones(2), a)


def test_stored_call_of_the_dynamic_path(stored):
    assert stored("dynamic").nested_grad(2.0, 2) == (8.0, 12.0)


def test_keys_that_python_would_read_as_one_name(module_from, tmp_path, capsys):
    micro, mu = ascii("\N{MICRO SIGN}"), ascii("\N{GREEK SMALL LETTER MU}")
    text = f"K = {{{micro}: 5.0, {mu}: 6.0}}\nf = lambda x: K[{micro}] * x + K[{mu}] * x * x"
    (file := tmp_path / "units.py").write_text(text)
    assert cli.main(["print", f"{file}:f", "--standalone"]) == 0
    assert module_from(capsys.readouterr().out, "kept").f_grad(1.0) == (11.0, 17.0)
