"""Complex numbers in typed code on NumPy, in every mode, against differences of the plain call."""

import cmath

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

X, V = np.array([0.3, -0.7, 1.1]), np.array([1.0, -2.0, 0.5])
Z = np.array([0.3 + 0.4j, -0.7 + 0.2j, 1.1 - 0.5j])


pytestmark = pytest.mark.usefixtures("stays_typed")


def along(f, x, v, step=1e-6):
    return (f(x + step * v) - f(x - step * v)) / (2 * step)


def parts(x):
    z = np.exp(1j * x) * (x + 2j) / (Z + x[0])
    return np.sum(
        np.abs(z) ** 3 + z.real * z.imag + np.arctan2(z.imag, z.real) + (np.conj(z) * Z).imag
    )


def numbers(x):
    z = complex(x[0], x[1])
    for _ in range(len(x) + 2):
        z = 0.5 * z * z + x[2] * 0.3j if abs(z) < 0.6 else cmath.sqrt(z.conjugate()) * 0.4
    return z.real + abs(z) + (z**2.5).imag


def matrices(x):
    a = np.outer(Z, x) + np.eye(3) * 1j
    return np.abs(Z @ (a @ a.conj().T) @ (a @ x)) + np.sum(x @ a).imag


def stores(x):
    u, items = np.zeros(3, complex), []
    u[:] = x
    for k in range(40):
        u[k % 3] = np.sin(u[k % 3 - 1]) * 0.8j + x[k % 3]
        u = u * 0.9 + 0.1j * np.abs(u) ** 2
        items.append(u[0])
    return np.sum(np.array(items)).imag + np.where(x > 0, u, 1j * x).sum().real


def replaced(x):
    u = x * Z
    for _ in range(40 + len(x)):
        u = 0.9 * u + 0.2j * np.sin(u.real) * u.imag + 0.1
    return np.abs(u).sum()


def on_a_cut(x):
    below = np.array([complex(-1.0, -0.0), -1j])
    return np.sqrt(below)[0].imag * x[0] ** 3 + np.log(complex(-x[2], -0.0)).imag * x[1] ** 3


@pytest.mark.parametrize("f", [parts, numbers, matrices, stores, replaced, on_a_cut])
def test_every_mode(f):
    gradient = ad.gradient(f, backend="numpy")
    assert_allclose(gradient(X), [along(f, X, e) for e in np.eye(3)], rtol=1e-6, atol=1e-8)
    assert gradient(X).dtype == float and gradient(X).flags.c_contiguous
    value, slope = ad.value_and_pushforward(f, backend="numpy")(X, tangent=V)
    assert_allclose([value, slope], [f(X), gradient(X) @ V])
    product = ad.hvp(f, backend="numpy")(X, tangent=V)
    assert_allclose(product, along(gradient, X, V), rtol=1e-5, atol=1e-7)


def test_checkpoints_do_not_rewind_a_part():
    limited = ad.gradient(replaced, backend="numpy", memory_limit=12_000)
    assert "segment" in limited.source(X)
    assert_allclose(limited(X), ad.gradient(replaced, backend="numpy")(X))


def test_a_complex_argument():
    def f(z, w):
        return np.sum(np.abs(z * w + np.conj(z)) ** 2 * z.imag)

    d_z, d_w = ad.gradient(f, (0, 1), backend="numpy")(Z, 0.5 - 2j)
    by_z = [[along(lambda z: f(z, 0.5 - 2j), Z, unit * e) for unit in (1, 1j)] for e in np.eye(3)]
    assert_allclose(d_z, np.array(by_z) @ [1, 1j], rtol=1e-6)
    by_w = [along(lambda w: f(Z, w), 0.5 - 2j, unit) for unit in (1, 1j)]
    assert_allclose(d_w, complex(*by_w), rtol=1e-6)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_complex_result(backend):
    def f(x):
        return np.exp(1j * x) * x[0]

    want = np.array([along(f, X, e) for e in np.eye(3)])
    pullback = ad.value_and_pullback(f, backend=backend)(X)[1]
    assert_allclose(pullback(Z), (want @ np.conj(Z)).real, rtol=1e-6)
    assert_allclose(ad.value_and_pushforward(f, backend=backend)(X, tangent=V)[1], V @ want)
