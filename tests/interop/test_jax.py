"""NumPy functions under JAX's transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

import adcompiler as ad  # noqa: E402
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


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: np.emath.sqrt(x),
        lambda x: np.ones(1, int) if x > 0 else np.full(1, 0.5),
        lambda x: 1 if x > 0 else 2**40,
    ],
)
def test_a_result_that_is_wider_than_on_ones_is_refused(fn):
    with pytest.raises(Exception, match="do not fit"):
        function(fn, backend="numpy")(np.float32(-1.0)).block_until_ready()


def test_a_result_that_is_narrower_than_on_ones():
    f = function(lambda x: x * 1j if x > 0 else x * x if x < -1 else 0, backend="numpy")
    slope = jax.grad(lambda x: jnp.real((1 + 2j) * f(x)))
    assert [slope(x) for x in (1.0, -2.0, -0.5)] == [-2.0, -4.0, 0.0]


def test_static_arguments_that_are_equal_but_differ():
    f, x = function(lambda x, s: x * np.copysign(1.0, s), backend="numpy"), jnp.ones(())
    assert [f(x, 0.0), f(x, -0.0)] == [1.0, -1.0]


def test_types_that_numpy_lacks_are_refused():
    f = function(lambda x: x, backend="numpy")
    for x in (jnp.ones(2, jnp.bfloat16), jax.random.key(0)):
        with pytest.raises(ad.ArgumentError, match="Convert it first"):
            f(x)


@pytest.mark.parametrize("size", [1.0, 1e-9])
def test_a_function_that_is_not_pure_is_refused(size):
    rng = np.random.default_rng(0)
    noisy = function(lambda x: size * np.sum(x * rng.normal(size=3)))
    with pytest.raises(Exception, match="must be pure"):
        jax.grad(noisy)(jnp.ones(3)).block_until_ready()


def test_dicts_keep_their_order():
    def weighted(x, weights, **more):
        return np.sum(x * np.array([*weights["all"].values(), *more.values()]))

    weights = {"all": {"b": 1.0, 7: jnp.array(2.0)}}
    found = jax.grad(function(weighted))(jnp.ones(4), weights, z=3.0, a=4.0)
    assert found.tolist() == [1.0, 2.0, 3.0, 4.0]


def test_numpy_data_keeps_its_64_bits():
    def elapsed(x, times, count):
        return np.sum(x * (times[1, 0] - times[0, 0])) * (count // 2**33)

    times, count = np.array([[1.7e9, 0.0], [1.7e9 + 1, 0.0]]).T.copy().T, np.int64(2**34)
    d = jax.vmap(jax.value_and_grad(lambda x: function(elapsed)(x, times, count)))
    value, gradient = jax.jit(d)(jnp.ones((2, 3)))
    assert value.tolist() == [6.0] * 2 and gradient.tolist() == [[2.0] * 3] * 2


@pytest.mark.parametrize("shape", [2, [2], (np.int64(2),)])
def test_a_shape_in_any_spelling(shape):
    assert function(lambda x: 2 * x, shape)(jnp.ones(2)).tolist() == [2.0, 2.0]


def test_what_jax_cannot_carry_is_refused():
    class Box:
        def __init__(self, k):
            self.k = k

    with pytest.raises(ad.ArgumentError, match="Register the class"):
        jax.grad(lambda k: function(lambda box: 2 * box.k)(Box(k)))(1.0)
    with pytest.raises(ad.ArgumentError, match="returned a str"):
        function(lambda x: (x, "done"))(jnp.ones(2))
    with pytest.raises(Exception, match="masked entries"):
        function(lambda x: np.ma.masked_less(x, 0.5))(jnp.zeros(2)).block_until_ready()
