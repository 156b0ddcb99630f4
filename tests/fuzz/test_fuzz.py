"""A repeatable share of fuzzing, and proof that the fuzzer notices what it is there to notice.

`ADCOMPILER_FUZZ=6` makes the share six times as large.
"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path
from random import Random
from unittest import mock

import pytest

from adcompiler.dynamic.regions import Offload
from adcompiler.frontend.jitted import arithmetic

from . import jitted, run
from .compare import judge
from .programs import program
from .run import report

# A program that returns early leaks its buffer; `judge` holds that against the plain call's leaks.
pytestmark = pytest.mark.leaks

SHARE = int(os.environ.get("ADCOMPILER_FUZZ", "1"))


def fuzz(folder, options, count):
    """In a process of its own, which is safe to fork. Returns how many programs were typed."""
    command = [sys.executable, Path(run.__file__), *options.split(), "--count", str(count * SHARE)]
    done = subprocess.run([*command, "--failures", folder, "--shrink", "100"], capture_output=True)
    shown = [done.stdout.decode(), done.stderr.decode(), *map(Path.read_text, folder.iterdir())]
    assert done.returncode == 0, "\n".join(shown)
    compared, percent = re.search(r"(\d+) with a gradient to compare, (\d+)%", shown[0]).groups()
    return int(compared) * int(percent) / 100


def test_on_numpy(tmp_path):
    assert fuzz(tmp_path, "--statements 4", count=24) >= 8 * SHARE


def test_natively(tmp_path):
    assert fuzz(tmp_path, "--backend numba --seed 1000 --statements 4 --extras 12", 10) >= 3 * SHARE


def test_on_auto(tmp_path):
    fuzz(tmp_path, "--backend auto --seed 2000 --statements 3 --extras 12", 3)


def test_numba_functions(tmp_path):
    assert fuzz(tmp_path, "--jitted", count=1) == SHARE


def test_regions_are_reached():
    with mock.patch.object(Offload, "_record", autospec=True, side_effect=Offload._record) as ran:
        for seed in range(12):
            assert not judge(program(Random(seed), statements=2), "numpy", ["regions"]).fault
            if ran.called:
                break
    assert ran.called


SLIGHTLY_WRONG = """
import numpy as np
import adcompiler as ad

@ad.custom_gradient
def square(x):
    return x * x, lambda d: 2.0001 * x * d

def f(x):
    total = np.sum(x)
    for i in range(len(x)):
        total += np.sin(square(x[i])) * 2.0
    return total

def arguments(rng):
    return [rng.uniform(-1, 1, 5)]

WRT = (0,)
"""


def test_a_wrong_slope_is_found_and_shrunk():
    verdict = judge(SLIGHTLY_WRONG, extras=())
    assert verdict.wrong == "gradient"
    assert "total += square(x[i])\n" in report(SLIGHTLY_WRONG, verdict, "numpy", attempts=100)
    assert not judge(SLIGHTLY_WRONG.replace("2.0001", "2.0"), extras=()).fault


LOUD = SLIGHTLY_WRONG.replace("lambda d: 2.0001 * x * d", "lambda d: print('!') or 2.0 * x * d")


def test_an_effect_too_many_is_found():
    assert "the effects are ['!" in judge(LOUD, extras=()).detail


def test_pythons_arithmetic_in_a_numba_function_is_found():
    terms = [["t = u8[0] * u8[1]"]]
    with mock.patch.object(jitted, "terms", return_value=terms):
        assert not jitted.faults(0)
        with mock.patch.object(arithmetic, "on_entries", lambda p, f, _, x, k: p.call(f, *x)):
            assert jitted.faults(0)


def crashes_at_seven(seed, options):
    return ctypes.string_at(0) if seed == 7 else run.Verdict(compared=1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_crash_names_its_seed(tmp_path, capsys):
    with mock.patch.object(run, "judged", crashes_at_seven):
        assert run.main(["--seed", "6", "--count", "3", "--failures", str(tmp_path)]) == 1
    shown = capsys.readouterr().out
    assert "seed 7: crash: SIGSEGV" in shown and "3 programs, 2 with a gradient" in shown
    assert program(Random(7)) in (tmp_path / "numpy_7.py").read_text()
