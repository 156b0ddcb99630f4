"""Sparse Jacobians and Hessians hold the dense numbers, in a pattern that is never stale."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import adcompiler as ad
from adcompiler.sparsity import colouring, probing
from adcompiler.sparsity.matrices import Matrices
from adcompiler.sparsity.products import Products

X = np.cos(np.arange(40.0))


class Counted:
    """The products of a known matrix, which can be swapped for another."""

    def __init__(self, matrix):
        self.matrix, self.count = sparse.csr_array(matrix), 0

    def products(self, is_cheap_to_repeat=True):
        def sweep(matrix):
            def apply(seeds):
                self.count += seeds.shape[1]
                return matrix @ seeds

            return apply

        push, pull = sweep(self.matrix), sweep(self.matrix.T)
        return Products(self.matrix.shape, np.dtype(float), push, pull, 1, is_cheap_to_repeat)


def scattered(height, width, each, seed=0):
    rng = np.random.default_rng(seed)
    places = np.repeat(np.arange(height), each), rng.integers(width, size=height * each)
    return sparse.csr_array((rng.uniform(1, 2, height * each), places), (height, width))


def bordered(n):
    matrix = sparse.lil_array(sparse.eye(n))
    matrix[[3, 7], :] = 2.0
    matrix[:, [0, 5]] = 3.0
    return matrix


@pytest.mark.parametrize(
    "matrix, most_to_find, most_to_read",
    [
        (scattered(3000, 5000, 5), 400, 40),
        (sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(5000, 5000)), 250, 8),
        (bordered(3000), 400, 12),
        (sparse.kron(sparse.eye(30), np.ones((1, 100))), 400, 6),
        (np.arange(1.0, 13.0).reshape(3, 4), 30, 10),
        (np.zeros((4, 1)), 10, 4),
    ],
)
def test_few_products_give_the_matrix(matrix, most_to_find, most_to_read):
    known, matrices = Counted(matrix), Matrices()
    for most in most_to_find, most_to_read:
        known.count = 0
        assert (matrices(known.products()) != known.matrix).nnz == 0
        assert known.count <= most


@pytest.mark.parametrize("seed", range(10))
def test_probing_misses_nothing_and_colours_never_meet(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 200, 2)
    dense = rng.random((height, width)) < rng.random((height, 1)) ** 6
    rows, columns = probing.pattern(Counted(dense * 1.0).products(), height)
    assert set(zip(*np.nonzero(dense), strict=True)) <= set(zip(rows, columns, strict=True))
    colours = colouring.colours(rows, columns, dense.shape)
    assert len(set(zip(rows, colours[columns], strict=True))) == len(rows)


@pytest.mark.parametrize("size, is_cheap", [(1e-10, False), (1e-14, True), (np.inf, False)])
def test_one_new_entry_is_noticed(size, is_cheap):
    band = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(50, 50))
    for column in range(0, 20, 3):
        matrices, changed = Matrices(), sparse.lil_array(band)
        matrices(Counted(band).products(is_cheap))
        changed[30, column] = size
        products = Counted(changed).products(is_cheap)
        if np.isinf(size):  # as in a derivative, zero times infinity is zero
            products = Products((50, 50), products.dtype, careful(changed.toarray()), None)
        np.testing.assert_array_equal(matrices(products).toarray(), changed.toarray())


def by_dense(dense):
    return Products(dense.shape, dense.dtype, careful(dense), None, is_cheap_to_repeat=False)


@pytest.mark.parametrize("old, new", [(np.inf, 3.0), (np.nan, 3.0), (1.0, np.inf), (1.0, np.nan)])
def test_an_entry_that_is_not_finite_hides_no_other(old, new):
    dense, matrices = np.diag([1.0, old, 1.0, 1.0]), Matrices()
    matrices(by_dense(dense))
    dense[1, 3] = new
    np.testing.assert_array_equal(matrices(by_dense(dense)).toarray(), dense)


def test_a_small_new_entry_is_noticed_in_single_precision():
    for column in range(1, 40):
        dense, matrices = np.diag(2 + X).astype(np.float32), Matrices()
        matrices(by_dense(dense))
        dense[0, column] = 3e-5
        np.testing.assert_array_equal(matrices(by_dense(dense)).toarray(), dense)


def test_half_precision_gives_singles():
    d = ad.jacobian(lambda x: x * x, sparse=True)
    for _ in range(2):
        assert d(np.float16([1, 3])).toarray().tolist() == [[2, 0], [0, 6]]


def careful(dense):
    return lambda seeds: np.where(seeds != 0, dense[:, :, None] * seeds, 0).sum(axis=1)


@pytest.fixture(params=["numpy", "numba", "recorded"])
def path(request):
    if request.param == "recorded":
        request.getfixturevalue("dynamic_only")
    return "numba" if request.param == "numba" else "numpy"


def upwind(u):
    flux = np.zeros(len(u))
    for i in range(1, len(u) - 1):
        flux[i] = u[i] * (u[i] - u[i - 1] if u[i] > 0 else u[i + 1] - u[i])
    return flux


def upwind_by_hand(u):
    matrix = np.zeros((len(u), len(u)))
    for i in range(1, len(u) - 1):
        slopes = [-u[i], 2 * u[i] - u[i - 1], 0] if u[i] > 0 else [0, u[i + 1] - 2 * u[i], u[i]]
        matrix[i, i - 1 : i + 2] = slopes
    return matrix


def test_the_pattern_follows_branches_zeros_and_sizes(path):
    d = ad.jacobian(upwind, sparse=True, backend=path)
    for u in np.zeros(40), X, -X, X[:17], X:
        got, want = d(u), upwind_by_hand(u)
        assert type(got) is sparse.csr_array and got.nnz == np.count_nonzero(want)
        np.testing.assert_allclose(got.toarray(), want, atol=1e-14)


def springs(x, ends):
    return np.sum((x[ends[:, 0]] - x[ends[:, 1]]) ** 4)


def test_the_pattern_follows_indices_that_change_in_place(path):
    rng, d = np.random.default_rng(0), ad.hessian(springs, sparse=True, backend=path)
    ends = np.empty((30, 2), int)
    for _ in range(3):
        ends[:] = rng.integers(40, size=(30, 2))
        links = np.eye(40)[ends[:, 0]] - np.eye(40)[ends[:, 1]]
        want = links.T @ (12 * (links @ X)[:, None] ** 2 * links)
        np.testing.assert_allclose(d(X, ends).toarray(), want, atol=1e-12)


def arrow(x):
    return np.append(x[0] * x[1:] ** 2, np.sum(np.sin(x)))


@pytest.mark.parametrize("mode, n", [("auto", 20_000), ("forward", 50), ("reverse", 50)])
def test_a_dense_row_and_a_dense_column(mode, n):
    x = np.cos(np.arange(float(n)))
    got = ad.jacobian(arrow, sparse=True, mode=mode, backend="numpy")(x)
    assert got.nnz == 3 * n - 2
    np.testing.assert_allclose(got[[-1]].toarray()[0], np.cos(x))
    np.testing.assert_allclose(got[:-1, [0]].toarray()[:, 0], x[1:] ** 2)
    np.testing.assert_allclose(got.diagonal(1), 2 * x[1:])


def roots(x):
    return np.sqrt(x[1:]) * x[:-1]


@pytest.mark.parametrize("x", [np.arange(9.0)[::-1], np.arange(1, 9, dtype=np.float32), [1, 4, 9]])
def test_infinite_slopes_narrow_floats_and_lists(x):
    d, want = ad.jacobian(roots, sparse=True), ad.jacobian(roots)(np.array(x) * 1.0)
    for _ in range(3):
        got = d(np.array(x)) if type(x) is list else d(x)
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got.toarray(), want, rtol=1e-6)
    got = ad.jacobian(lambda v: [v[0] * v[1], v[2]], sparse=True)([1.0, 4.0, 9.0])
    np.testing.assert_array_equal(got.toarray(), [[4, 1, 0], [0, 0, 1]])


def test_axes_are_flattened_in_c_order():
    u = X.reshape(8, 5).T
    got = ad.jacobian(lambda u: 2 * u[:, ::-1], sparse=True)(u)
    np.testing.assert_array_equal(got.toarray(), 2 * np.kron(np.eye(5), np.eye(8)[::-1]))


def test_a_result_is_the_callers_own():
    d = ad.jacobian(upwind, sparse=True, backend="numpy")
    first = d(X)
    first.indices[:], first.data[:] = 0, 0
    np.testing.assert_allclose(d(X).toarray(), upwind_by_hand(X), atol=1e-14)


def test_it_prints_once_and_pickles(capsys):
    def noisy(x):
        print("called")
        return x[1:] * x[:-1]

    assert ad.jacobian(noisy, sparse=True)(X).nnz == 78
    assert capsys.readouterr().out == "called\n"
    again = pickle.loads(pickle.dumps(ad.hessian(springs, sparse=True)))
    assert again(X, np.array([[0, 1]])).nnz == 4


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: ad.jacobian(springs, (0, 1), sparse=True), "one argument"),
        (lambda: ad.jacobian(lambda p: p["a"], sparse=True)({"a": X}), "not a dict"),
        (lambda: ad.jacobian(lambda x: x, sparse=True)(X + 1j), "complex"),
        (lambda: ad.jacobian(lambda x: {"a": x}, sparse=True)(X), "returned a dict"),
        (lambda: ad.gradient(lambda x: ad.jacobian(upwind, sparse=True)(x).sum())(X), "dense one"),
        (lambda: ad.jacobian(upwind, sparse=True).jitted(X), "sparse=False"),
    ],
)
def test_what_is_unsuitable_is_refused(call, text):
    with pytest.raises(ad.ADError, match=text):
        call()


@pytest.mark.parametrize("transform", [ad.jacobian, ad.hessian])
def test_a_dense_matrix_that_cannot_fit_names_the_option(transform, path):
    fn = (lambda x: x * x) if transform is ad.jacobian else (lambda x: np.sum(x**3))
    with pytest.raises(MemoryError, match="sparse=True"):
        transform(fn, backend=path)(np.ones(2_000_000))
