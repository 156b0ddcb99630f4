#!/usr/bin/env python3
"""The time of a gradient under `"auto"` over that under `"numpy"`, for each library function.

    sweep.py [part of a name ...] [--sizes small large]

The calls are those of the tests' samples: as they are, in a loop, and with enlarged arguments.
It lists the ratios over the bound, and counts the rest.
"""

import argparse
import contextlib
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
TESTS = Path(__file__).parents[2] / "tests"
sys.path += [str(TESTS / "unit/rules"), str(TESTS / "support")]

import numpy as np  # noqa: E402
from test_rules import DECLARED, name_of, samples_of  # noqa: E402

import adcompiler as ad  # noqa: E402

BOUND, ENTRIES, PATIENCE = 1.3, 60_000, 10.0  # the last in seconds, for one function
LEAST = 5e-5  # seconds: a call that takes less, such as one of `np.ndim`, has done no work


def squares(result):
    if isinstance(result, (tuple, list)):
        total = 0.0
        for part in result:
            total = total + squares(part)
        return total
    return np.sum(np.real(result * np.conj(result)) * 1.0)


def loss_of(fn, call, trips):
    def loss(*args):
        total = 0.0
        for _ in range(trips):
            total += squares(call(fn, *args))
        return total

    return loss if trips else lambda *args: squares(call(fn, *args))


def enlarged(arg, times, rng):
    """With each axis so many times as long. A matrix keeps its condition, and a grid its order."""
    if np.ndim(arg) == 1 and np.isrealobj(arg) and len(arg) > 2 and (np.diff(arg) > 0).all():
        return np.linspace(arg[0], arg[-1], len(arg) * times)
    if np.ndim(arg) == 2 and arg.shape[0] == arg.shape[1]:
        noise = 0.01 * rng.normal(size=np.multiply(arg.shape, times)) / times
        return np.kron(arg, np.eye(times)) + noise
    wider = np.tile(arg, [times if n > 1 else 1 for n in np.shape(arg)]) if np.ndim(arg) else arg
    return wider * (1 + 1e-3 * rng.normal(size=np.shape(wider))) if np.ndim(arg) else arg


def large_calls(fn):
    """Each sample with all its arguments enlarged, and with the first alone."""
    rng = np.random.default_rng(0)
    for sample in samples_of(fn):
        if np.size(most := max(sample.args, key=np.size, default=0.0)) > 1:
            times = math.ceil((ENTRIES / most.size) ** (1 / np.sum(np.array(most.shape) > 1)))
            for count in (len(sample.args), 1):
                if all(np.size(x) * times ** np.ndim(x) < 1e8 for x in sample.args[:count]):
                    grown = [enlarged(arg, times, rng) for arg in sample.args[:count]]
                    yield loss_of(fn, sample.call, 0), (*grown, *sample.args[count:])


def small_calls(fn):
    return [(loss_of(fn, sample.call, 20), sample.args) for sample in samples_of(fn)[:1]]


def best(call, args):
    times = []
    while sum(times[1:]) < 0.03 and len(times) < 12:
        began = time.process_time()
        call(*args)
        times.append(time.process_time() - began)
    return min(times)


def ratio(fn, size):
    for loss, args in (large_calls if size == "large" else small_calls)(fn):
        with contextlib.suppress(Exception):  # the enlarged arguments do not fit this call
            if np.isfinite(loss(*args)):
                wrt = tuple(range(len(args)))
                plain = best(ad.gradient(loss, wrt, backend="numpy"), args)
                return best(ad.gradient(loss, wrt), args) / plain if plain > LEAST else None
    return None


def in_a_child(fn, size):
    """Some enlarged calls would take all the time or memory that there is."""

    def measure():
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        found.value = ratio(fn, size) or 0.0

    context = multiprocessing.get_context("fork")
    found, child = context.Value("d", 0.0), context.Process(target=measure)
    child.start()
    child.join(PATIENCE)
    child.kill()
    return found.value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--sizes", nargs="+", default=["small", "large"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ad.gradient(lambda x: np.sum(np.exp(x)), backend="numba")(np.ones(9))  # each child starts warm
    functions = [fn for fn in DECLARED if any(name in name_of(fn) for name in options.names)]
    for size in options.sizes:
        ratios = []
        for fn in functions:
            if found := in_a_child(fn, size):
                ratios.append(found)
            if found > BOUND:
                print(f"{size:6} {name_of(fn):50} {found:6.2f}", flush=True)
        print(
            f"{size}: {len(ratios)} of {len(functions)} functions timed, "
            f"geometric mean {statistics.geometric_mean(ratios):.2f}, "
            f"{sum(found > BOUND for found in ratios)} over {BOUND}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ADCOMPILER_CACHE"] = cache
        main()
