"""Each case of the corpus gets the right derivative, by the path that `paths.txt` states.

`check.py` runs cases outside pytest, each in a process of its own.
"""

from pathlib import Path

import pytest
from adcompiler.driver.choosing import paths

import check
from running import parameters, path_of

CORPUS = Path(__file__).parent
ALL_CASES = list(check.load([CORPUS]))


def for_cases(mode, **strides):
    def decorate(test):
        test = pytest.mark.parametrize("name, case", parameters(ALL_CASES, mode))(test)
        return pytest.mark.one_in(**strides)(test)

    return decorate


@pytest.fixture
def run(stated, name, case):
    """A column is named after the back end for reverse mode, and else after the mode."""

    def require(mode, backend):
        if path := path_of(case, mode, backend):
            column = backend if mode == "reverse" else mode
            default = None if column in ("numpy", "auto") else "refused"  # two must be stated
            stated(CORPUS / "paths.txt", name, column, path, default)

    return require


def test_names_tell_the_cases_apart():
    assert len(dict(ALL_CASES)) == len(ALL_CASES)


@for_cases("reverse", quick=3)
def test_on_numpy(run):
    run("reverse", "numpy")


@for_cases("reverse", quick=16)
def test_by_default(run):
    run("reverse", "auto")


@for_cases("reverse", quick=32, ci=4)
def test_natively(run):
    run("reverse", "numba")


@for_cases("forward", quick=16, ci=2)
def test_forward_mode(run):
    run("forward", "numpy")


@for_cases("second", quick=32, ci=4)
def test_second_order(run):
    run("second", "numpy")


@for_cases("forward", quick=128, ci=16)
def test_forward_mode_by_default(name, case):
    path_of(case, "forward", "auto")


@for_cases("second", quick=256, ci=32)
def test_second_order_by_default(name, case):
    path_of(case, "second", "auto")


@for_cases("reverse", quick=5)
def test_recorded(name, case):
    with paths(typed=False):
        path_of(case, "reverse", "numpy")


@for_cases("forward", quick=16, ci=4)
def test_recorded_in_forward_mode(name, case):
    with paths(typed=False):
        path_of(case, "forward", "numpy")


@for_cases("second", quick=32, ci=8)
def test_recorded_at_second_order(name, case):
    with paths(typed=False):
        path_of(case, "second", "numpy")
