"""Random sweeps in place, against the plain call and the NumPy back end."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import typed_call

import adcompiler as ad

HEAD = """
import numpy as np

def f(source, w, pitch):
    n, m = source.shape
    total, flat, u, v = 0.0, np.zeros((n + 2) * m + 40), 0.5 * source, np.cos(source)
"""


def program(seed):
    rng = random.Random(seed)
    is_flat = seed % 4 == 3  # with a pitch that may be shorter than a row

    def place(name, down=None, across=None):
        down = rng.randint(-1, 1) if down is None else down
        across = rng.randint(-3, 3) if across is None else across
        if is_flat and name == "u":
            return f"flat[(i + {down}) * pitch + j + {across}]"
        return f"{name}[i + {down}, j + {across}]"

    def term():
        read = rng.choice([place("u"), place("u"), place("v"), "w[i]", "w[j]", "source[i, j]"])
        return rng.choice([read, f"np.tanh({read})", f"{read} * w[0]"])

    def sweep(first, last):
        return rng.choice([f"range({first}, {last})", f"range({last} - 1, {first} - 1, -1)"])

    rows = [f"{place('u', 0, 0)} = 0.3 * ({place('u', 0, -1)} + {place('u', 0, 1)} + {term()})"]
    for _ in range(rng.randint(0, 2)):
        target = rng.choice([f"{place('u')} +=", f"{place('v')} =", "total +="])
        test = rng.choice(["", "", "if source[i, j] > 0: "])
        rows.insert(rng.randint(0, 1), f"{test}{target} 0.1 * ({term()} - {term()})")
    body = "\n            ".join(rows)
    return f"""{HEAD}
    for i in {sweep(1, "n - 1")}:
        for j in {sweep(3, "m - 3")}:
            {body}
    return total + np.sum(u * v) + np.sum(np.sin(flat))
"""


@pytest.mark.one_in(quick=12, ci=6)
@pytest.mark.parametrize("seed", range(48))
def test_sweep(seed, module_from):
    f, rng = module_from(program(seed), f"sweep{seed}").f, np.random.default_rng(seed)
    for n, m, pitch in (2, 9, 9), (9, 6, 6), (5, 7, 7), (31, 40, 40), (15, 30, 11):
        args = rng.normal(size=(n, m)), rng.normal(size=40), pitch
        (value,), slopes = typed_call(f, args, "numba", (0, 1)).run("grad")
        assert value == pytest.approx(f(*args), rel=1e-11)
        for found, wanted in zip(
            slopes, ad.gradient(f, (0, 1), backend="numpy")(*args), strict=True
        ):
            assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


def test_many_of_these_sweeps_are_slanted(module_from):
    args = np.ones((9, 9)), np.ones(9), 9
    functions = [module_from(program(seed), f"sweep{seed}").f for seed in range(12)]
    texts = [ad.gradient(f, (0, 1), backend="numba").source(*args) for f in functions]
    assert sum(text.count("for front in") > 0 for text in texts) >= 5
