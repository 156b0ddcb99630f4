"""The corpus: each gradient on both paths, and a spread of cases in other modes and natively.

`corpus/check.py` runs them all on any back end.
"""

import sys
from pathlib import Path

import pytest

from adcompiler.api.compiled import paths

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

import check  # noqa: E402

CASES = list(check.load([CORPUS]))
MODES = ("reverse", "forward", "second")


def parameters(every):
    """Each mode takes every so many cases, and starts at another."""
    for start, mode in enumerate(MODES):
        for name, case in CASES[start % every[mode] :: every[mode]]:
            if check.applies(case, mode):
                # A function that raises never reaches its `free`.
                marks = [pytest.mark.leaks] if case.raises else []
                yield pytest.param(case, mode, id=f"{name}-{mode}", marks=marks)


def require_right(case, mode, backend):
    verdict, reason = check.judge(case, check.CHECKS[mode], backend)
    assert verdict in ("ok", "refused"), reason


@pytest.mark.parametrize("case, mode", list(parameters({"reverse": 1, "forward": 2, "second": 4})))
def test_on_numpy(case, mode):
    require_right(case, mode, "numpy")


@pytest.mark.parametrize("case, mode", list(parameters({"reverse": 1, "forward": 2, "second": 4})))
def test_on_the_dynamic_path(case, mode):
    with paths(typed=False):
        require_right(case, mode, "numpy")


@pytest.mark.parametrize(
    "case, mode", list(parameters({"reverse": 17, "forward": 61, "second": 97}))
)
def test_by_default(case, mode):
    require_right(case, mode, "auto")
