"""Programs from many fields, each written with no regard to what the compiler supports."""

import copy
import functools
import importlib
import runpy
from pathlib import Path

import pytest
from adcompiler import cli
from adcompiler.typed.program import Program

import check
from case import Case
from running import path_of

PROGRAMS = Path(__file__).parents[1] / "programs"
for_programs = pytest.mark.parametrize("name", sorted(file.stem for file in PROGRAMS.glob("*.py")))


def case_of(program):
    arguments = functools.partial(copy.deepcopy, program["ARGUMENTS"])
    return Case(program["loss"], arguments, rtol=program.get("RTOL", 1e-5))


@pytest.fixture
def run(stated, name):
    case = case_of(runpy.run_path(str(PROGRAMS / f"{name}.py")))

    def require(backend):
        stated(PROGRAMS / "paths.txt", name, backend, path_of(case, "reverse", backend))

    return require


@for_programs
@pytest.mark.one_in(quick=2)
def test_on_numpy(run):
    run("numpy")


@for_programs
@pytest.mark.one_in(quick=8)
def test_by_default(run):
    run("auto")


@for_programs
@pytest.mark.one_in(quick=16)
def test_natively(run):
    run("numba")


@for_programs
@pytest.mark.one_in(quick=4)
def test_printed(name, module_from, capsys, monkeypatch):
    monkeypatch.syspath_prepend(PROGRAMS)
    program = importlib.import_module(name)
    assert not cli.main(["print", f"{name}:loss", "--args", "*ARGUMENTS"])
    case = case_of(vars(program))
    derivative = module_from(capsys.readouterr().out, "kept").loss_grad
    value, gradient = derivative(*case.args())
    check.require_gradient(case, value, (gradient,))


@pytest.mark.parametrize("debug, complaint", [("1", "on purpose"), ("", "fallen from written")])
@pytest.mark.parametrize("name", ["life_annuity"])
def test_broken_code_is_noticed(run, request, monkeypatch, debug, complaint):
    """Without debugging, the recorded path steps in and gives the right gradient."""

    def broken(*inputs):
        raise NameError("on purpose")

    monkeypatch.setattr(request.config.option, "restate", False)
    monkeypatch.setenv("ADCOMPILER_DEBUG", debug)
    monkeypatch.setattr(Program, "compiled", lambda *_: broken)
    with pytest.raises(AssertionError, match=complaint):
        run("numpy")
