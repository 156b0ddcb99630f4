"""Random loop nests, whose trips may or may not meet, against central differences."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import typed_call

from adcompiler.runtime.native import launch


def program(seed):
    rng = random.Random(seed)

    def value(indices):
        j = rng.choice(indices)
        reads = ["s", "t", f"w[{j}]", f"x[i, {j}]", f"y[{j}, i]", f"y[{j}, i + 1]", f"own[{j}]"]
        a, b = rng.choices(reads, k=2)
        return rng.choice([f"{a} * {b}", f"np.sin({a}) + {b}", f"np.tanh({a} - {b})", f"0.5 * {a}"])

    def statements(indices, depth):
        for _ in range(rng.randint(1, 3)):
            j, kind = rng.choice(indices), rng.random()
            if kind < 0.35 and depth < 2:
                name, start = "abc"[depth], rng.choice(["0", "0", j])
                yield f"for {name} in {rng.choice([f'range({start}, d)', 'range(d - 1, -1, -1)'])}:"
                yield from (
                    f"    {row}" for row in statements([*indices[1:], name, name], depth + 1)
                )
            elif kind < 0.43:
                yield f"if {rng.choice([f'{j} > 1', f'x[i, {j}] > 0.2', 'i % 3 == 0'])}:"
                yield f"    {rng.choice('st')} += 0.3 * np.tanh({value(indices)})"
            else:
                targets = ["s +=", "s +=", "s =", "t =", f"own[{j}] =", f"own[{j}] +="]
                targets += [f"rows[i, {j}] +=", f"rows[i, {j}] =", "out[i] +="]
                targets += [
                    rng.choice(["out[i + 1] +=", f"out[{j}] +=", f"rows[i - 1, {j}] +="])
                ] * (seed % 4 == 0)
                yield f"{rng.choice(targets)} 0.3 * np.tanh({value(indices)})"

    inner = "\n            ".join(statements(["a", "a"], 1))
    rest = "\n        ".join(statements(["0", "1"], 0))
    ending = rng.choice(
        ["total", "total", "np.sin(0.01 * total) + np.sum(out**2) + np.sum(rows**2)"]
    )
    return f"""
import numpy as np

def f(w, x):
    (n, d), y, total = x.shape, x.T.copy(), 0.0
    out, rows = np.zeros(n), np.zeros((n, d))
    for i in range(n - 1):
        s, t, own = w[0], 0.1, np.zeros(d)
        for a in range(d):
            {inner}
        {rest}
        total += s * t + own[1]
    return {ending}
"""


@pytest.mark.one_in(quick=20, ci=8)
@pytest.mark.parametrize("seed", range(40))
def test_nest(seed, module_from, monkeypatch):
    monkeypatch.setattr(launch, "THREADS", 2)
    f, rng = module_from(program(seed), f"nest{seed}").f, np.random.default_rng(seed)
    for n in (7, 70, 20000):
        (w, u), (x, v) = rng.normal(size=(2, 5)), rng.normal(size=(2, n, 5))
        v[np.abs(x - 0.2) < 1e-4] = 0.0  # away from the steps

        def run(h, w=w, x=x, u=u, v=v):
            return typed_call(f, (w + h * u, x + h * v), "numba", (0, 1)).run("grad")

        (value,), (d_w, d_x) = run(0.0)
        if n < 100:
            assert_allclose(value, f(w, x), rtol=1e-10, atol=1e-12)
        slope = (run(1e-6)[0][0] - run(-1e-6)[0][0]) / 2e-6
        assert_allclose(d_w @ u + np.vdot(d_x, v), slope, rtol=1e-4, atol=1e-6 * n)
