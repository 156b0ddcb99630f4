"""A corpus case that is printed or jitted gets the right gradient, or is refused with its line."""

import argparse
import re
import sys
import types

import adcompiler as ad
import pytest
import statements
from adcompiler.cli import commands
from adcompiler.cli.samples import Sample
from adcompiler.cli.targets import Target

import check
from running import parameters
from test_corpus import ALL_CASES, CORPUS

# Exported code does not look at neighbouring points, where a lost slope is found.
ANSWERED = [
    (name, case)
    for name, case in ALL_CASES
    if not (case.raises or case.refuse or name.startswith("singular/reported"))
]
for_cases = pytest.mark.parametrize("name, case", parameters(ANSWERED, "reverse"))


@pytest.fixture
def run(stated, name, case):
    def require(column, make):
        taken, args = [], case.args()
        try:
            derivative = make()
            with statements.watching(taken):
                value, gradient = derivative(*args)
        except ad.ADError as error:
            assert re.search(r"\.py:\d+", str(error)), error
            print(error)
            taken = ["refused"]
        except ValueError as error:  # as a saved module says it
            assert case.may_refuse and "shares memory" in str(error), error
            taken = ["refused"]
        else:
            check.require_untouched(case, args)
            check.require_gradient(case, value, gradient)
        path = "native" if column == "jitted" and taken != ["refused"] else taken[0]
        stated(CORPUS / "exports.txt", name, column, path, default="refused")

    return require


@pytest.fixture
def printed(case, module_from, monkeypatch):
    home = types.ModuleType("home")
    home.f = case.fn
    monkeypatch.setitem(sys.modules, "home", home)

    def load(backend, standalone):
        options = argparse.Namespace(
            mode="reverse", wrt=case.wrt, backend=backend, standalone=standalone
        )
        target = Target(module=home, path="f", function=case.fn, name="f")
        text = commands.printed(target, Sample(list(case.args()), {}, {}), options)
        return module_from(str(text), "kept").f_grad

    return load


@for_cases
@pytest.mark.one_in(quick=24, ci=6)
def test_printed(run, printed):
    run("printed", lambda: printed("numpy", False))


@for_cases
@pytest.mark.one_in(quick=48, ci=12)
def test_standalone(run, printed):
    run("alone", lambda: printed("numpy", True))


@for_cases
@pytest.mark.one_in(quick=256, ci=24)
def test_printed_kernel(run, printed):
    run("kernel", lambda: printed("numba", False))


@for_cases
@pytest.mark.one_in(quick=256, ci=48)
def test_jitted(run, case):
    derivative = ad.value_and_gradient(case.fn, case.wrt)
    run("jitted", lambda: derivative.jitted(*case.args()))
