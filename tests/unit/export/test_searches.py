"""A root that is found by bisection has no slope in its steps, so its code is not exported."""

import pytest

import adcompiler as ad
from adcompiler import cli

MODEL = """
    def root(a):
        low, high = 0.0, 4.0
        for _ in range(60):
            middle = (low + high) / 2
            if middle * middle > a:
                high = middle
            else:
                low = middle
        return middle

    def reported(a):
        print(x := root(a))
        return x

    def polished(a):
        x = root(a)
        return x - (x * x - a) / (2 * x)
"""


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_print_refuses(module_from, capsys, mode):
    module_from(MODEL)
    assert cli.main(["print", "model:root", "--args", "2.0", "--mode", mode]) == 1
    assert "model.py:6" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["model:root"], ["model:reported", "--args", "2.0"]])
def test_print_refuses_with_no_arguments_and_with_effects(module_from, capsys, words):
    module_from(MODEL)
    assert cli.main(["print", *words]) == 1
    assert "model.py:6" in capsys.readouterr().err


def test_jitted_refuses(module_from):
    with pytest.raises(ad.ADError, match="model.py:6"):
        ad.gradient(module_from(MODEL).root, backend="numpy").jitted(2.0)


def test_a_step_of_newton_brings_the_slope_back(module_from, capsys):
    module_from(MODEL)
    assert cli.main(["print", "model:polished", "--args", "2.0"]) == 0
    kept = module_from(capsys.readouterr().out, "kept")
    assert kept.polished_grad(9.0) == pytest.approx((3.0, 1 / 6))
