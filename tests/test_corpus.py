"""Each case of the corpus in each mode, on NumPy. `corpus/check.py` runs the other back ends."""

import sys
from pathlib import Path

import pytest

CORPUS = Path(__file__).parent / "corpus"
sys.path.insert(0, str(CORPUS))

import check  # noqa: E402

CASES = list(check.load([CORPUS]))


def parameters():
    for mode in ("reverse", "forward", "second"):
        for name, case in CASES:
            if check.applies(case, mode):
                # A function that raises never reaches its `free`.
                marks = [pytest.mark.leaks] if case.raises else []
                yield pytest.param(case, mode, id=f"{name}-{mode}", marks=marks)


@pytest.mark.parametrize("case, mode", list(parameters()))
def test_case(case, mode):
    verdict, reason = check.judge(case, check.CHECKS[mode], "numpy")
    assert verdict in ("ok", "refused"), reason
