"""A short, repeatable run of the fuzzer, and proof that it notices a wrong derivative."""

from random import Random
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from adcompiler.dynamic.regions import Offload

from .compare import EXTRAS, extras_by_lot, judge
from .programs import program
from .run import report

# A program that returns early leaks its buffer; `judge` holds that against the plain call's leaks.
pytestmark = pytest.mark.leaks


def check(text, backend, extras):
    verdict = judge(text, backend, extras)
    assert not verdict.fault, report(text, verdict, backend, attempts=100)
    return verdict


@settings(
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # `report` shrinks the text, which takes far fewer compilations
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=False))
def test_programs_that_hypothesis_writes(rng):
    text = program(rng, statements=2)
    check(text, "numpy", extras_by_lot(text, one_in=6))


def test_most_programs_are_typed_and_have_a_gradient():
    verdicts = [check(program(Random(seed), statements=3), "numpy", ()) for seed in range(15)]
    assert sum(verdict.compared > 0 and not verdict.refusals for verdict in verdicts) >= 10


@pytest.mark.parametrize("extra", ["unoptimised", "second", "checkpoints"])
def test_native_code(extra):
    check(program(Random(EXTRAS.index(extra)), statements=1), "numba", [extra])


def test_regions_are_reached():
    with mock.patch.object(Offload, "_record", autospec=True, side_effect=Offload._record) as ran:
        for seed in range(4):
            check(program(Random(seed), statements=3), "numpy", ["regions"])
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
