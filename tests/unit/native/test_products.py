"""A product takes many ways through loops and BLAS, by its lengths, strides and precision."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adcompiler import cache

TEXT = """
from adcompiler.runtime.native import data, kernel, product

@kernel
def run(c: "DTYPE[:]", a: "DTYPE[:]", b: "DTYPE[:]", n: "int64[:]", adds: bool) -> ():
    s = data(n)
    product(data(c), data(a), data(b), s[0], s[1], s[2], *LAYOUTS, adds)
    return ()
""".replace("*LAYOUTS", ", ".join(f"s[{k}]" for k in range(3, 12)))
SIZES = [(3, 2, 4), (9, 7, 8), (12, 11, 13), (1, 40, 50), (40, 1, 50), (40, 50, 1), (3, 300, 250)]
VIEWS = [
    lambda flat, m, n: flat[5 : 5 + m * n].reshape(m, n),
    lambda flat, m, n: flat[: (m + 2) * n].reshape(n, m + 2)[:, 1:-1].T,
    lambda flat, m, n: flat[: 2 * m * n].reshape(m, 2 * n)[::-1, ::2],
]


def layout(view, flat):
    return [
        (view.ctypes.data - flat.ctypes.data) // flat.itemsize,
        *np.array(view.strides) // flat.itemsize,
    ]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_layout(dtype):
    run, rng = cache.load(TEXT.replace("DTYPE", dtype), "product").run, np.random.default_rng(0)
    for (m, n, k), views, adds in itertools.product(
        SIZES, itertools.product(VIEWS, repeat=3), (0, 1, 2)
    ):
        shapes = (m, n), (m, k), (k, n)
        flats = [rng.normal(size=3 * i * j + 9).astype(dtype) for i, j in shapes]
        c, a, b = (
            view(flat, *shape) for view, flat, shape in zip(views, flats, shapes, strict=True)
        )
        a[:, 0] *= adds < 2
        want = flats[0].copy()
        views[0](want, m, n)[...] = a @ b + (c if adds else 0.0)
        if adds == 2:  # in a derivative, zero times infinity is zero
            b[0, 0] = np.inf
        layouts = [n for pair in zip((c, a, b), flats, strict=True) for n in layout(*pair)]
        run(*flats, np.array([m, n, k, *layouts]), bool(adds))
        assert_allclose(flats[0], want, atol=1e3 * np.finfo(dtype).eps)
