#!/usr/bin/env python3
"""Times derivatives through SciPy's solvers, and sparse ones, against what else one would run.

    solvers.py [NAME ...]

Jobs have bounds, and the exit status is 1 if one is missed. The models after them are only timed.
"""

import functools
import os
import sys
import time

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

import solver_jobs  # noqa: E402
from solver_models import MODELS  # noqa: E402

import adcompiler as ad  # noqa: E402


def seconds(call):
    began = time.process_time()
    call()
    return time.process_time() - began


def best_times(ours, peer, agree):
    agree(ours(), peer())
    pairs = []
    while len(pairs) < 2 or (len(pairs) < 200 and sum(map(sum, pairs)) < 1.0):
        pairs.append((seconds(ours), seconds(peer)))
    return map(min, zip(*pairs, strict=True))


def model(name):
    fn, x = MODELS[name]
    step = 1e-3 * min(1.0, abs(x).min()) if len(x) < 9 else 1e-2
    return solver_jobs.against_the_plain_call(ad.gradient, fn, x, step, 5e-3)


def main(chosen):
    jobs = {name: (getattr(solver_jobs, name), *rest) for name, rest in solver_jobs.BOUNDS.items()}
    jobs |= {name: (functools.partial(model, name), "one plain call", None) for name in MODELS}
    if unknown := set(chosen) - jobs.keys():
        sys.exit(f"no such job: {', '.join(sorted(unknown))}. There are: {', '.join(jobs)}")
    missed = False
    for name in chosen or jobs:
        job, peer, bound = jobs[name]
        try:
            ours, theirs = best_times(*job())
        except ModuleNotFoundError as error:
            print(f"{name:18} needs {error.name}")
            continue
        missed |= bound is not None and ours > bound * theirs
        ratio = f"{ours / theirs:6.2f} x {peer}" + (f" (bound {bound})" if bound else "")
        print(f"{name:18} {1e3 * ours:8.2f} ms {1e3 * theirs:8.2f} ms {ratio}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
