#!/usr/bin/env python3
"""Figures beside the main table: second order, Jacobians, dispatch, threads and memory.

    extras.py [hvp jacobian dispatch threads memory]

Each is a ratio of two things that are timed in turn in one process, or a count of bytes.
"""

import importlib
import os
import statistics
import sys
import tempfile
import time
from unittest import mock

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

import numba  # noqa: E402
import numpy as np  # noqa: E402
from measure import XLA_FLAGS, status_mb  # noqa: E402
from run import WORKLOADS  # noqa: E402

import adcompiler as ad  # noqa: E402
from adcompiler.runtime.native import launch  # noqa: E402


def best_times(*calls, seconds=1.0):
    """The best time of each call, after one that compiles."""
    for call in calls:
        call()
    best, end = [np.inf] * len(calls), time.perf_counter() + seconds
    while time.perf_counter() < end:
        for k, call in enumerate(calls):
            began = time.perf_counter()
            call()
            best[k] = min(best[k], time.perf_counter() - began)
    return best


def import_jax():
    os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def product_over_gradient(name):
    workload = importlib.import_module(f"workloads.{name}")
    args, rng = workload.arguments(), np.random.default_rng(0)
    along = tuple(args[k] * rng.normal(size=args[k].shape) for k in workload.WRT)
    gradient, product = (d(workload.objective, workload.WRT) for d in (ad.gradient, ad.hvp))
    first, second = best_times(lambda: gradient(*args), lambda: product(*args, tangent=along))
    return second / first


def hvp():
    ratios = {name: product_over_gradient(name) for name in WORKLOADS}
    print(", ".join(f"{name} {ratio:.1f}" for name, ratio in ratios.items()))
    mean = statistics.geometric_mean(ratios.values())
    print(f"Hessian-vector product / gradient: geometric mean {mean:.2f}")


def residuals(p, t, y):
    """Three peaks on a background."""
    out = np.empty(len(t))
    for i in range(len(t)):
        model = p[9]
        for k in range(3):
            model += p[3 * k] * np.exp(-(((t[i] - p[3 * k + 1]) / p[3 * k + 2]) ** 2))
        out[i] = model - y[i]
    return out


def jacobian():
    jax = import_jax()

    def rewritten(p, t, y):
        peaks = (p[k] * jax.numpy.exp(-(((t - p[k + 1]) / p[k + 2]) ** 2)) for k in (0, 3, 6))
        return p[9] + sum(peaks) - y

    t = np.linspace(0.0, 10.0, 10_000)
    args = np.array([1.0, 2.0, 0.5, 2.0, 5.0, 1.0, 0.7, 8.0, 0.8, 0.1]), t, np.sin(t)
    ours, theirs, placed = (
        ad.jacobian(residuals),
        jax.jit(jax.jacfwd(rewritten)),
        jax.device_put(args),
    )
    np.testing.assert_allclose(ours(*args), theirs(*placed), atol=1e-12)
    mine, other = best_times(lambda: ours(*args), lambda: theirs(*placed).block_until_ready())
    print(f"Jacobian, 10,000 x 10: {1e3 * mine:.3f} ms, {mine / other:.2f} x jax.jacfwd")


def bowl(x):
    total = 0.0
    for v in x:
        total += v * v
    return total


def dispatch():
    jax = import_jax()
    x, ours, theirs = np.arange(5.0), ad.gradient(bowl), jax.jit(jax.grad(lambda x: (x * x).sum()))
    placed = jax.device_put(x)
    mine, other = best_times(lambda: ours(x), lambda: theirs(placed).block_until_ready())
    print(f"A tiny gradient: {1e6 * mine:.1f} us, {mine / other:.2f} x JAX's")


def pair_energy(loop):
    @numba.njit(parallel=True)
    def energy(points):
        total = 0.0
        for i in loop(len(points)):
            for j in range(len(points)):
                r2 = (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2
                total += np.sqrt(r2 + 0.1)
        return total

    return ad.gradient(energy)


def threads():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    gradient = pair_energy(numba.prange)

    def within(count):
        with mock.patch.object(launch, "THREADS", count):
            return gradient(points)

    cores = numba.config.NUMBA_NUM_THREADS
    np.testing.assert_array_equal(within(1), within(cores))
    one, many = best_times(lambda: within(1), lambda: within(cores))
    print(f"{cores} threads over one: {one / many:.2f} x as fast")


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = np.sin(y[i] * y[i - 1])
    return y.sum()


def on_the_heap(x):
    p = ad.malloc(2)
    p[0], p[1] = x[0], x[1]
    value = p[0] * p[1]
    ad.free(p)
    return value


def memory():
    x = np.linspace(0.1, 1.0, 6)
    for backend in ("numpy", "numba", "auto"):
        for fn in (recurrence, on_the_heap):
            d = ad.gradient(fn, backend=backend)
            for _ in range(1000):
                d(x)
            before = status_mb("VmRSS")
            for _ in range(100_000):
                d(x)
            grown = status_mb("VmRSS") - before
            print(f"Resident memory over 100,000 calls, {fn.__name__}, {backend}: {grown:+.2f} MB")


if __name__ == "__main__":
    figures = {fn.__name__: fn for fn in (hvp, jacobian, dispatch, threads, memory)}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ADCOMPILER_CACHE"] = cache
        for chosen in sys.argv[1:] or figures:
            figures[chosen]()
