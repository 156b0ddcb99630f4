"""The passes on loop nests: each program is right, and is or is not changed as it should be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typed_calls import typed_call

from adcompiler.runtime.native import launch
from adcompiler.typed.pipeline import Request

RNG = np.random.default_rng(0)


def triangles(w, x):
    n, d = x.shape
    total, y = 0.0, np.empty(d)
    for i in range(n):
        for c in range(d):
            for a in range(d):
                y[a] = x[i, a] - w[c]
            for a in range(d):
                for b in range(a + 1, d):
                    y[b] += 0.1 * w[b] * y[a]
            total += np.tanh(y[d - 1])
    return total


def paths(w, x):
    """Its sums are needed before the reverse sweep starts, so it has tapes."""
    ends = np.zeros(len(x))
    for i in range(len(x)):
        level, speed = w[0], 0.0
        for t in range(x.shape[1]):
            level, speed = level + np.tanh(speed * w[t]), level * x[i, t]
            if t == 2:
                speed = np.sin(speed)
        ends[i] = level
    return np.std(ends)


def chained_rows(w, x):
    """Each trip reads what the one before has written."""
    out = np.ones(len(x) + 1)
    for i in range(len(x)):
        level = out[i]
        for t in range(x.shape[1]):
            level = np.tanh(level * w[t] + x[i, t])
        out[i + 1] = level
    return np.sum(out**2)


def overlapping_rows(w, x):
    n, d = x.shape
    out = np.zeros(n * d + d)
    for i in range(n):
        level = 0.0
        for t in range(d + 1):
            level = np.tanh(level + w[t % d] * x[i, t % d])
            out[i * d + t] = level + 0.5 * out[i * d + t]
    return np.sum(out**2)


def forces(w, x):
    pull = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(i):
            gap = x[i, 0] * w[0] - x[j, 1] * w[1]
            if gap * gap > 0.3:
                continue
            strength = np.arctan(gap) * w[2]
            pull[i] += strength
            pull[j] -= strength * x[j, 2]
    return np.sum(np.sin(pull))


def two_sided(w, x):
    total = 0.0
    for i in range(len(x)):
        miss = x[i, 0] * w[0] - w[1]
        if miss > 0.0:
            total += np.log(miss) * x[i, 1]
        elif miss > -0.5:
            total -= np.sqrt(-miss)
    return total**2


def guarded_index(w, x):
    total = 0.0
    for i in range(len(x)):
        if i + 1 < len(x):
            total += np.exp(x[i + 1, 0] * w[0])
    return total


def masked(w, x):
    y = x * w
    y[y > 0.1] = np.log(y[y > 0.1]) * x[y > 0.1]
    row, small = y[0].copy(), w < 0.7
    picked = row[small]
    row[0] = 5.0  # too late to change what was picked
    row[small] = picked * 2.0
    gaps = x[:, :1] - x[:, 1] * w[0]
    return np.sum(y[x < 0] ** 2) + np.sum(row * w) + np.sum(gaps * np.sin(gaps))


def columns(w, x):
    """Its adjoint adds to one array at three places that move with the lanes."""
    y, total = x.T.copy(), 0.0
    for j in range(1, y.shape[1] - 1):
        inner = 0.0
        for i in range(len(y)):
            inner += w[i] * y[i, j - 1] * y[i, j + 1] + y[i, j]
        total += np.log1p(inner * inner)
    return total


CHANGED = {
    columns: "for lane in",
    masked: "np.where(",
    triangles: "for lane in",
    paths: "for lane in",
    forces: "for hit in",
    two_sided: "np.where(",
    chained_rows: "",
    overlapping_rows: "",
    guarded_index: "if ",
}


def run(f, backend, w, x):
    (value,), gradients = typed_call(f, (w, x), backend, (0, 1)).run("grad")
    return np.concatenate([[value], *map(np.ravel, gradients)])


@pytest.mark.parametrize("f", CHANGED)
def test_is_right_for_whole_and_broken_strips(f):
    for n in (5, 64, 67):
        w, x = RNG.uniform(0.3, 1.0, 6), RNG.normal(size=(n, 6))
        assert_allclose(run(f, "numba", w, x), run(f, "numpy", w, x), rtol=1e-9, atol=1e-11)
    program = typed_call(f, (w, x), "numba", (0, 1)).program
    text = program.text(Request("grad", (0, 1)))
    assert CHANGED[f] in text and not program.has_been_cautious
    if f in (chained_rows, overlapping_rows):
        assert "for lane" not in text and "in_threads" not in text


@pytest.mark.parametrize("f, rows", [(triangles, 5000), (paths, 30000)])
def test_threads_change_no_bit(f, rows, monkeypatch):
    w, x = RNG.uniform(0.3, 1.0, 6), RNG.normal(size=(rows, 6))
    results = []
    for threads in (1, 2, 3):
        monkeypatch.setattr(launch, "THREADS", threads)
        results.append(run(f, "numba", w, x))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])
    assert "in_threads" in typed_call(f, (w, x), "numba", (0, 1)).program.text(
        Request("grad", (0, 1))
    )
    along = RNG.normal(size=6)
    ahead, behind = (run(f, "numba", w + step * along, x)[0] for step in (1e-6, -1e-6))
    assert_allclose(results[0][1:7] @ along, (ahead - behind) / 2e-6, rtol=1e-5)


def test_float32_adjoints_do_not_drift():
    def f(effects, group):
        scaled = effects * effects
        return np.mean(scaled[group]) + np.mean(effects[group])

    args = np.full(6, 1.1, np.float32), np.zeros(1_000_000, int)
    (gradient,) = typed_call(f, args, "numba").run("grad")[1]
    assert gradient.dtype == np.float32
    assert_allclose(gradient, [3.2, 0, 0, 0, 0, 0], rtol=1e-6)
