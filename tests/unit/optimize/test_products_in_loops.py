"""Products that are written as loops, and nests that only look like them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import typed_call

import adcompiler as ad

LIFTED = {
    "columns": "for j in range(d): t += np.sum(np.sin(A[:, j] @ B[:, j:]))",
    "a growing triangle": "for i in range(n): t += np.sum(np.sin(B[:i] @ A[i]))",
    "a recurrence": "for x in A[1:]: h = np.tanh(0.5 * h + B @ x[::-1])",
    "two at once": "for i in range(n): h = np.tanh(h + B @ A[i]) * (A @ B[n - 1 - i])",
    "dots": "for i in range(n):\n for j in range(i + 1, n): t += np.cos(A[i] @ B[j] + A[i] @ A[j])",
    "a running sum": "for i in range(n):\n for j in range(n):\n  s = h[j]\n"
    "  for k in range(1, d): s -= B[j, k - 1] * A[i, k]\n  C[i, j] = s\n  h[j] = np.sin(s)",
    "ijk": "for i in range(n):\n for j in range(n):\n"
    "  for k in range(d): C[j, i] += A[i, k] * B[j, k]",
    "ikj": "for i in range(n):\n for k in range(d):\n"
    "  for j in range(i): C[i, j] -= A[i, k] * B[j, k]",
}
LEFT = {
    "the vector is written": "for i in range(1, n): A[i] = np.tanh(B @ A[i - 1])[:1]",
    "the matrix is written": "for i in range(n): B[i] *= np.tanh(B @ A[i])[0]",
    "a factor is written afterwards": "for _ in range(2):\n for i in range(n):\n"
    "  for j in range(n): C[i, j] = np.tanh(A[i] @ B[j])\n A *= 1 + C[:, :1]",
    "a branch guards it": "for i in range(n + 3):\n if i < n: t += np.sum(np.sin(B @ A[i]))",
    "its depth varies": "for j in range(d): t += np.sum(np.sin(B[:, :j] @ A[j % n, :j]))",
    "its target moves with the sum": "for i in range(n):\n for k in range(min(n, d) // 2):\n"
    "  for j in range(n // 2): C[i, j + k] += A[i, k] * B[j, k]",
    "a factor is the target": "for i in range(n):\n for j in range(n):\n"
    "  for k in range(min(n, d)): C[i, j] += A[i, k] * C[k, j]",
}


def function(module_from, loops):
    body = "".join(f"    {row}\n" for row in loops.splitlines())
    return module_from(
        "import numpy as np\n\ndef f(A, B):\n    n, d = A.shape\n    A, B = A.copy(), B.copy()\n"
        f"    t, h, C = 0.0, np.zeros(n), np.full((n, n), 0.5)\n{body}"
        "    return t + np.sum(h) + np.sum(np.sin(C)) + np.sum(A * B)\n",
        "nest",
    ).f


@pytest.mark.one_in(quick=5, ci=2)
@pytest.mark.parametrize("name", LIFTED | LEFT)
def test_gradient(name, module_from):
    f, rng = function(module_from, (LIFTED | LEFT)[name]), np.random.default_rng(0)
    for shape in (101, 9), (9, 101), (17, 13):
        args = tuple(0.1 * rng.normal(size=(2, *shape)))
        (value,), slopes = typed_call(f, args, "numba", (0, 1)).run("grad")
        assert value == pytest.approx(f(*args), rel=1e-11)
        along = rng.normal(size=(2, *shape))
        ahead, behind = (f(*(args + h * along)) for h in (1e-6, -1e-6))
        assert_allclose(np.vdot(slopes, along), (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("name", LIFTED | LEFT)
def test_what_is_lifted(name, module_from):
    f, A = function(module_from, (LIFTED | LEFT)[name]), np.ones((17, 13))
    text = ad.gradient(f, (0, 1), backend="numba").source(A, A + 1)
    assert ("product(products" in text) == (name in LIFTED)
