"""A spread of the corpus in each mode: on NumPy, on the dynamic path alone, and by default.

`corpus/check.py` runs every case on any back end.
"""

import sys
from pathlib import Path

import pytest
from adcompiler.driver.choosing import paths

CORPUS = Path(__file__).parent
sys.path.insert(0, str(CORPUS))

import check  # noqa: E402

ALL_CASES = list(check.load([CORPUS]))
MODES = ("reverse", "forward", "second")


def parameters(offset, strides):
    """Each mode takes every so many cases, and starts at another."""
    for start, (mode, stride) in enumerate(zip(MODES, strides, strict=True), offset):
        for name, case in ALL_CASES[start % stride :: stride]:
            if check.applies(case, mode):
                # A function that raises never reaches its `free`.
                marks = [pytest.mark.leaks] if case.raises else []
                yield pytest.param(case, mode, id=f"{name}-{mode}", marks=marks)


def require_right(case, mode, backend):
    verdict, reason = check.judge(case, check.CHECKS[mode], backend)
    assert verdict in ("ok", "refused"), reason


@pytest.mark.parametrize("case, mode", list(parameters(0, (4, 17, 37))))
def test_on_numpy(case, mode):
    require_right(case, mode, "numpy")


@pytest.mark.parametrize("case, mode", list(parameters(2, (4, 17, 37))))
def test_on_the_dynamic_path(case, mode):
    with paths(typed=False):
        require_right(case, mode, "numpy")


@pytest.mark.parametrize("case, mode", list(parameters(1, (43, 151, 211))))
def test_by_default(case, mode):
    require_right(case, mode, "auto")
