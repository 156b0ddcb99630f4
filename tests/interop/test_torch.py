"""NumPy functions inside PyTorch's graph."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

torch = pytest.importorskip("torch")
from adcompiler.interop.torch import function  # noqa: E402


def tensor(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def running_product(x, w):
    for i in range(1, len(x)):
        x[i] = np.sin(x[i] * x[i - 1]) * w[i]
    return x


def test_gradcheck_and_the_arguments_stay(backend):
    x, w = tensor([0.3, 0.8, 1.1]), tensor([1.0, 2.0, 0.5])
    f = function(running_product, backend=backend)
    assert torch.autograd.gradcheck(f, (x, w))
    with torch.no_grad():
        assert_allclose(f(x, w), running_product(np.array([0.3, 0.8, 1.1]), [1.0, 2.0, 0.5]))
    assert x.tolist() == [0.3, 0.8, 1.1]


def test_structures_keywords_and_integers():
    def model(p, order, *, gain):
        gain += 1.0  # rebinds, as a tensor with no axes arrives as a scalar
        twice = [p["w"][order] * gain * p["scale"]]
        return {"a": twice, "b": twice, "top": np.argmax(p["w"]), "name": p["name"]}

    f = function(model, backend="numpy")
    w, gain = tensor([1.0, 3.0]), tensor(2.0)
    out = f({"scale": 2.0, "w": w, "name": "n"}, torch.tensor([1, 1]), gain=gain)
    assert out["name"] == "n" and out["top"].item() == 1 and not out["top"].requires_grad
    (out["a"][0].sum() + 10 * out["b"][0].sum()).backward()
    assert w.grad.tolist() == [0.0, 132.0] and gain.grad.item() == 132.0


def test_float32_complex_and_one_tensor_twice():
    x = tensor([1.0, 2.0], torch.float32)
    function(lambda a, b: np.sum(a * b * b))(x, x).backward()
    assert x.grad.dtype == torch.float32 and x.grad.tolist() == [3.0, 12.0]
    z = tensor([1 + 2j, 0.5 - 1j], torch.complex128)
    assert torch.autograd.gradcheck(function(lambda z: np.exp(z) * np.conj(z)), (z,))


def test_data_is_neither_copied_nor_differentiated():
    seen = []

    def scaled(x, data):
        seen.append(data.ctypes.data)
        return x * float(str(data[0]))

    x, data = tensor(2.0), torch.tensor([3.0])
    function(scaled)(x, data).backward()
    assert seen == [data.data_ptr()] and x.grad.item() == 3.0


def test_results_and_gradients_own_their_memory():
    work = np.zeros(2)

    def doubled(x):
        work[:] = 2 * x
        return work

    f = function(doubled, backend="numpy")
    first, _ = f(torch.ones(2)), f(torch.zeros(2))
    assert first.tolist() == [2.0, 2.0]
    x, seed = tensor([1.0, 2.0]), torch.ones(2, dtype=torch.float64)
    for _ in range(2):
        function(lambda x: x)(x).backward(seed)
    assert seed.tolist() == [1.0, 1.0] and x.grad.tolist() == [2.0, 2.0]


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x, w: torch.func.grad(lambda *a: f(*a).sum(), (0, 1))(x[0], w),
        lambda f: lambda x, w: torch.func.jacrev(f, (0, 1))(x[0], w),
        lambda f: torch.func.vmap(f, (0, None)),
        lambda f: torch.func.vmap(torch.func.grad(lambda *a: f(*a).sum(), (0, 1)), (0, None)),
        lambda f: torch.func.vmap(torch.func.jacrev(f), (0, None)),
        lambda f: torch.func.grad(lambda *a: torch.func.vmap(f, (0, None))(*a).sum(), (0, 1)),
        lambda f: lambda x, w: torch.func.vmap(f, (1, None))(x.T, w),
    ],
    ids="grad jacrev vmap vmap_of_grad vmap_of_jacrev grad_of_vmap by_columns".split(),
)
def test_function_transforms(transform):
    x, w = tensor([[0.3, 0.8, 1.1], [0.5, -1.0, 2.0]]).detach(), tensor([1.0, 2.0, 0.5]).detach()
    ours = function(lambda x, w: np.cumsum(np.sin(x * w)) * x, backend="numpy")
    theirs = transform(lambda x, w: torch.cumsum(torch.sin(x * w), 0) * x)
    torch.testing.assert_close(transform(ours)(x, w), theirs(x, w))


def test_a_graph_of_the_gradient_may_be_asked_for_if_it_is_not_used():
    x = tensor([1.0, 2.0])
    (gradient,) = torch.autograd.grad(function(lambda x: np.sum(x**3))(x), x, create_graph=True)
    assert gradient.tolist() == [3.0, 12.0]
    with pytest.raises(ad.UnsupportedError, match="create_graph"):
        (gradient * x).sum().backward()


def test_what_it_cannot_do_is_an_error():
    f, x = function(lambda x: np.sum(x**3)), tensor([1.0, 2.0])
    with pytest.raises(ad.UnsupportedError, match="create_graph"):
        torch.autograd.functional.hessian(f, x)
    with pytest.raises(ad.UnsupportedError, match="second derivative"):
        torch.func.grad(lambda x: torch.func.grad(f)(x).sum())(x.detach())
    with pytest.raises(ad.UnsupportedError, match="forward mode"):
        torch.func.jvp(f, (x.detach(),), (x.detach(),))
    with pytest.raises(ad.ArgumentError, match=r"bfloat16.*\.float\(\)"):
        f(x.bfloat16())


def test_a_layer_is_copied_and_pickled_with_its_model():
    f = function(running_product, backend="numpy")
    x, w = torch.ones(2), torch.ones(2)
    expected = f(x, w)
    for twin in (copy.deepcopy(f), pickle.loads(pickle.dumps(f))):
        assert torch.equal(twin(x, w), expected)


def test_rows_of_vmap_are_matched_by_key():
    def both(x):
        return {"a": x, "b": 3 * x} if x > 0 else {"b": 3 * x, "a": x}

    found = torch.func.vmap(function(both))(x := tensor([1.0, -1.0]))
    assert (found["a"].tolist(), found["b"].tolist()) == ([1.0, -1.0], [3.0, -3.0])
    found["b"].sum().backward()
    assert x.grad.tolist() == [3.0, 3.0]


@pytest.mark.parametrize(
    "fn", [lambda x: (x, None) if x[0] > 0 else (None, x), lambda x: x[x > 0]], ids=range(2)
)
def test_rows_of_vmap_must_be_alike(fn):
    with pytest.raises(ad.ArgumentError, match="one row gave"):
        torch.func.vmap(function(fn))(torch.tensor([[1.0], [-1.0]]))


def test_what_a_tensor_cannot_hold():
    assert function(lambda x: (x, np.array(["a"])))(tensor([1.0]))[1].tolist() == ["a"]
    with pytest.raises(ad.ArgumentError, match="masked entries"):
        function(lambda x: np.ma.masked_less(x, 0.5))(torch.zeros(2))
    with pytest.raises(ad.ArgumentError, match="jacrev"):
        torch.autograd.functional.jacobian(function(lambda x: 2 * x), tensor([1.0]), vectorize=True)
