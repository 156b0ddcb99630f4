"""NumPy functions under JAX's transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

from adcompiler.interop.jax import function  # noqa: E402

X, W = np.array([0.3, 0.8, 1.1]), np.array([1.0, 2.0, 0.5])


@pytest.fixture
def x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def running_product(x, w):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i] * x[i - 1]) * w[i]
    return x


def rewritten(x, w):
    for i in range(1, len(x)):
        x = x.at[i].set(jnp.sin(x[i] * x[i - 1]) * w[i])
    return x


@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_grad_jit_and_vmap(x64, backend):
    def batched(f):
        slopes = jax.value_and_grad(lambda x, w: jnp.sum(f(x, w) ** 2), (0, 1))
        return jax.tree.leaves(jax.jit(jax.vmap(slopes, (0, None)))(np.stack([X, 2 * X]), W))

    ours = batched(function(running_product, backend=backend))
    for found, expected in zip(ours, batched(rewritten), strict=True):
        assert_allclose(found, expected, rtol=1e-12)


def test_pytrees_and_static_arguments_in_single_precision():
    def model(p, order, count, *, name):
        y = np.zeros(count)
        y[:2] = p["w"][order] * p["gain"]
        return {name: y, "top": np.argmax(p["w"])}

    def total(p):
        out = function(model, backend="numpy")(p, jnp.array([1, 1]), 3, name="y")
        return out["y"].sum(), out

    d_p, out = jax.grad(total, has_aux=True)({"w": jnp.array([1.0, 3.0]), "gain": 2.0})
    assert out["y"].dtype == np.float32 and out["y"].tolist() == [6, 6, 0] and out["top"] == 1
    assert d_p["w"].tolist() == [0.0, 4.0] and d_p["gain"] == 6.0


def test_complex_numbers_follow_the_convention_of_jax(x64):
    f = function(lambda z: np.exp(z) * np.conj(z), backend="numpy")
    check_grads(f, (np.array([1 + 2j, 0.5 - 1j]),), order=1, modes=["rev"])


def test_result_shape_spares_the_call_on_ones(x64):
    def solution(a):
        return np.linalg.solve(a, np.ones(2))

    a = 2.0 * np.eye(2)
    with pytest.raises(np.linalg.LinAlgError, match="result_shape"):
        function(solution)(a)
    for shape in [(2,), jax.ShapeDtypeStruct((2,), float)]:
        slope = jax.grad(lambda a, shape=shape: function(solution, shape)(a).sum())
        assert_allclose(slope(a), np.full((2, 2), -0.25))
    with pytest.raises(Exception, match="must know the shapes"):
        function(solution, (3,))(a).block_until_ready()


def test_a_function_that_is_not_pure_is_refused():
    rng = np.random.default_rng(0)
    noisy = function(lambda x: np.sum(x * rng.normal(size=3)))
    with pytest.raises(Exception, match="must be pure"):
        jax.grad(noisy)(jnp.ones(3)).block_until_ready()
