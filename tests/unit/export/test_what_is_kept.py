"""A saved module holds to what its function reads, and to nothing else."""

import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler import cli

MODEL = """
    import os
    from dataclasses import dataclass

    import numpy as np

    CONFIG = {"token": "hunter2", "rows": np.array([777.25]), "k": 2.0, "mode": "square"}
    CONFIG |= {"field": "k", "pin": 424242, "calls": np.zeros(1)}
    ACTIVATION = np.tanh

    @dataclass
    class Spring:
        k: float
        label: str = "first"
        kind: str = "soft"

    SPRING = Spring(3.0)

    def configured(x):
        CONFIG["calls"][0] += 1.0
        k = CONFIG["k"] * getattr(SPRING, CONFIG["field"]) * CONFIG["calls"][0]
        return k * x * x if CONFIG["mode"] == "square" else x

    def force(spring, x):
        return spring.k * x if spring.kind == "soft" else spring.k

    def cube(x):
        return x**3

    class Layer:
        def __init__(self):
            self.shape = cube

        def __call__(self, x):
            return self.shape(x)

    class Doubled(Layer):
        def __call__(self, x):
            return 2 * self.shape(x)

    layer = Layer()

    def network(x):
        return ACTIVATION(layer(x))

    def scaled(x):
        return float(os.environ["SCALE"]) * x

    def clipped(x, min=0.0, *, max=1.0):
        return max * x * x + min

    def µ(µ):
        return µ * µ

    def huge(x):
        return x[600, 1, 2, 3]

    class Broken:
        part = property(lambda self: 1 / 0)

    broken = Broken()
"""


@pytest.fixture
def model(module_from, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return module_from(MODEL)


@pytest.fixture
def printed(model, module_from, capsys):
    def load(name, *more):
        assert cli.main(["print", f"model:{name}", *more]) == 0, capsys.readouterr().err
        text = capsys.readouterr().out
        assert "dynamic path" not in text
        return module_from(text, "printed"), text

    return load


@pytest.mark.parametrize("options", [[], ["--standalone"]])
def test_what_is_not_read_stays_out(printed, model, options):
    kept, text = printed("configured", *options)
    assert [x for x in ("hunter2", "777.25", "424242", "'first'") if x in text] == []
    model.CONFIG["token"] = "another"
    assert [kept.configured_grad(2.0) for _ in range(2)] == [(24.0, 24.0), (48.0, 48.0)]
    if not options:
        model.CONFIG["mode"] = "linear"
        with pytest.raises(TypeError, match="square"):
            kept.configured_grad(2.0)


def test_a_label_may_differ(printed, model):
    force_grad = printed("force", "--args", "Spring(1.0), 1.0")[0].force_grad
    value, d = force_grad(model.Spring(2.0, "second"), 3.0)
    assert (value, d.k) == (6.0, 3.0)
    with pytest.raises(TypeError, match="soft"):
        force_grad(model.Spring(2.0, kind="hard"), 3.0)


@pytest.mark.parametrize(
    "change", ["ACTIVATION = np.sin", "layer.shape = scaled", "layer = Doubled()"]
)
def test_another_choice_of_function_is_noticed(printed, model, change):
    network_grad = printed("network")[0].network_grad
    assert_allclose(network_grad(0.5), [np.tanh(0.125), 0.75 / np.cosh(0.125) ** 2])
    exec(change, vars(model))
    with pytest.raises(TypeError, match="only for calls where"):
        network_grad(0.5)


def test_the_environment_is_read_at_each_call(printed, monkeypatch):
    monkeypatch.setenv("SCALE", "2.5")
    scaled_grad = printed("scaled")[0].scaled_grad
    assert scaled_grad(2.0) == (5.0, 2.5)
    monkeypatch.setenv("SCALE", "4")
    with pytest.raises(TypeError, match="SCALE"):
        scaled_grad(2.0)


def test_keywords_keep_their_names(printed):
    assert printed("clipped")[0].clipped_grad(2.0, min=1.0, max=3.0) == (13.0, 12.0)
    clipped_jvp = printed("clipped", "--mode", "forward")[0].clipped_jvp
    assert clipped_jvp(2.0, max=3.0, tangent=0.5) == (12.0, 6.0)
    assert printed("\u00b5", "--wrt", "\u00b5")[0].μ_grad(3.0) == (9.0, 6.0)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("model.py:huge", "pass --args"),
        ("model.py:broken.part", "ZeroDivisionError"),
        ("~nobody-at-all/model.py:cube", "no file"),
        ("a" * 300 + ".py:cube", "no file"),
        ("model.v2.py:network", "Rename it"),
    ],
    ids=range(5),
)
def test_one_message(model, tmp_path, capsys, target, message):
    (tmp_path / "model.v2.py").write_bytes((tmp_path / "model.py").read_bytes())
    assert cli.main(["print", target]) == 1
    assert message in capsys.readouterr().err


def test_no_output_of_the_model_enters_the_module(tmp_path, module_from):
    (tmp_path / "noisy.py").write_text(
        "import atexit, os, sys\n"
        "os.write(1, b'from C\\n'), sys.__stdout__.write('held back\\n')\n"
        "atexit.register(print, 'at the end')\n"
        "def square(x): return x * x\n"
    )
    command = [sys.executable, "-m", "adcompiler", "print", f"{tmp_path}/noisy.py:square"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert module_from(done.stdout, "printed").square_grad(3.0) == (9.0, 6.0)
    assert done.stderr.decode().splitlines() == ["from C", "held back", "at the end"]


def test_jitted_takes_another_label(model):
    spring = namedtuple("spring", "k label kind")
    slope = ad.gradient(model.force, wrt=1).jitted(spring(1.0, "first", "soft"), 1.0)
    assert slope(spring(2.0, "second", "soft"), 3.0) == 2.0


def test_jitted_jacobians(model):
    assert ad.jacobian(model.cube).jitted(np.array(1.0))(np.array(2.0)) == 12.0
    matrix = ad.jacobian(lambda x: 1j * x).jitted(np.ones(2))(np.ones(2))
    assert_allclose(matrix, 1j * np.eye(2))
