"""Programs from many fields, each written with no regard to what the compiler supports."""

import copy
import functools
import runpy
from pathlib import Path

import pytest
from adcompiler.typed.program import Program

from case import Case
from running import path_of

PROGRAMS = Path(__file__).parents[1] / "programs"
for_programs = pytest.mark.parametrize("name", sorted(file.stem for file in PROGRAMS.glob("*.py")))


@pytest.fixture
def run(stated, name):
    program = runpy.run_path(str(PROGRAMS / f"{name}.py"))
    arguments = functools.partial(copy.deepcopy, program["ARGUMENTS"])
    case = Case(program["loss"], arguments, rtol=program.get("RTOL", 1e-5))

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
