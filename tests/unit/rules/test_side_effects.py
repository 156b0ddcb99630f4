"""What a library call does beside giving its value: what it shares, changes, raises and spreads."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import splu, spsolve

import adcompiler as ad

X = np.array([0.7, -1.3, 0.4, 1.9])
W = np.array([1.0, 2.0, 3.0, 5.0])
LOCATED = r"(?s)test_side_effects\.py:\d+.*"


def check(fn, x=X):
    """Both modes, against central differences."""
    value, gradient = ad.value_and_gradient(fn, backend="numpy")(x.copy())
    assert_allclose(value, fn(x.copy()), rtol=1e-12)
    slopes = [(fn(x + step) - fn(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7)
    forward = ad.jacobian(fn, mode="forward", backend="numpy")(x.copy())
    assert_allclose(forward, slopes, rtol=1e-6, atol=1e-7)


ZERO_AXES = {
    "squeeze": lambda a: np.squeeze(a),
    "squeeze of a number": lambda a: np.squeeze(a[()]),
    "expand_dims": lambda a: np.expand_dims(a, ()),
    "median": lambda a: np.median(a, keepdims=True),
    "quantile": lambda a: np.quantile(a, 0.5, keepdims=True),
    "select": lambda a: np.select([a > 0], [a]),
    "pad": lambda a: np.pad(a, 0),
    "kron": lambda a: np.kron(a, 2.0),
    "i0": lambda a: np.i0(a),
    "cov": lambda a: np.cov(a * W),
}


@pytest.mark.parametrize("name", ZERO_AXES)
def test_a_result_with_no_axes_is_a_number_a_view_or_a_copy_as_in_numpy(name):
    function = ZERO_AXES[name]

    def updates(x):
        a = np.asarray(x[0] * x[2])
        result = alias = function(a)
        alias *= x[1]
        return result * result + 2 * a

    check(updates)


@pytest.mark.parametrize(
    "function",
    [lambda a: np.squeeze(a), lambda a: np.squeeze(a, ()), lambda a: np.broadcast_arrays(a, a)[0]],
)
def test_an_array_that_is_given_back_is_the_same_object(function):
    check(lambda x: x[0] * (1 + (function(x) is x)))


def test_an_index_with_no_axes_makes_a_copy():
    def fn(x):
        a = x * x
        row = a.reshape(2, 2)[np.array(1)]
        row *= 2.0
        return a @ W + row[0]

    check(fn)


def test_leave_to_overwrite_is_no_reason_to_refuse():
    check(lambda x: scipy.fft.irfft(x + 1j, overwrite_x=True)[1])


@pytest.mark.parametrize("axis", [None, 0, (0, 1)])
def test_overwrite_input_partitions_the_array(axis):
    def fn(x):
        a = np.outer(x, np.cos(W * x))
        level = np.percentile(a, 30, axis=axis, overwrite_input=True)
        return np.sum(level) + W @ a @ W[::-1] + np.median(x, overwrite_input=True) + x @ W

    check(fn)


def test_entries_that_a_median_has_written_over_are_refused_only_if_read():
    def fn(x, reads):
        a = np.append(np.nan, x)
        return np.nanmedian(a, overwrite_input=True) + (a[0] if reads else 0.0)

    check(lambda x: fn(x, False))
    with pytest.raises(ad.ADError, match=LOCATED + "overwrite_input"):
        ad.gradient(fn, backend="numpy")(X, True)


def test_indices_are_checked_beside_an_empty_slice():
    d = ad.gradient(lambda a, rows, k: a[0, 0] + np.sum(a[rows, :k]), backend="numba")
    assert_allclose(d(np.ones((2, 2)), np.array([1, -2]), 0), [[1, 0], [0, 0]])
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":  # before, it only warns
        with pytest.raises(IndexError):
            d(np.ones((2, 2)), np.array([1, 7]), 0)


def test_the_root_of_a_singular_matrix_has_a_slope_where_the_rank_stays():
    def root(x):
        return np.real(scipy.linalg.sqrtm(np.outer(x, x)))

    def exact(x):
        return np.outer(x, x) / np.linalg.norm(x)

    slopes = np.stack([(exact(X + h) - exact(X - h)) / 2e-6 for h in 1e-6 * np.eye(4)], -1)
    assert_allclose(ad.jacobian(root, mode="forward", backend="numpy")(X), slopes, atol=1e-7)
    gradient = ad.gradient(lambda x: X @ root(x) @ W, backend="numpy")(X)
    assert_allclose(gradient, np.einsum("i,ijk,j", X, slopes, W), atol=1e-7)
    for refused in (
        ad.gradient(lambda x: np.trace(root(x)), backend="numpy"),
        ad.hessian(lambda x: X @ root(x) @ W, backend="numpy"),
    ):
        with pytest.raises(ad.ADError, match=LOCATED + "singular"):
            refused(X)


def test_a_matrix_that_is_only_badly_scaled_is_regular():
    d = ad.gradient(lambda x: np.trace(scipy.linalg.sqrtm(np.diag(x))), backend="numpy")
    assert_allclose(d(np.array([1.0, 1e-20])), [0.5, 0.5e10])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_unused_row_of_a_sparse_matrix_spreads_no_nan(bad):
    fixed = sparse.csr_array(np.array([[1.0, 2, 0, 0], [bad, 0, 1, 0]]))

    def fn(x):
        varied = sparse.csr_array((np.array([x[3], bad]), ([0, 1], [0, 0])))
        return (fixed @ x)[0] + (x[:2] @ fixed)[1] + (varied @ x[:1])[0]

    with np.errstate(invalid="ignore"):
        check(fn)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "coo_matrix"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_sparse_matrix_sees_its_indices_change_where_scipys_does(kind, dtype):
    def fn(x):
        inner, outer = np.array([0, 1, 0, 1], dtype), np.array([0, 2, 4], dtype)
        given = ((inner, np.array([0, 0, 1, 1], dtype)),) if "coo" in kind else (inner, outer)
        matrix = getattr(sparse, kind)((x * x, *given))
        copy, transpose = getattr(sparse, kind)((x, *given), copy=True), matrix.T
        inner[:2] = 1, 0
        return W[2:] @ (matrix @ W[:2] + 2 * (transpose @ W[:2]) + 4 * (copy @ W[:2]))

    check(fn)


SORTERS = {
    "sort_indices": lambda a: a.sort_indices(),
    "sum_duplicates": lambda a: a.sum_duplicates(),
    "sum": lambda a: a.sum(),
    "abs": abs,
    "tolil": lambda a: a.tolil(),
    "spsolve": lambda a: spsolve(a, W[:2]),
    "splu": lambda a: splu(a.T),
    "none": lambda a: a.tocsc(),
}


@pytest.mark.parametrize("name", SORTERS)
@pytest.mark.parametrize("columns", [[1, 0, 0, 1], [1, 0, 1, 1]])
@pytest.mark.parametrize("is_assigned", [False, True])
def test_sorting_in_place_reorders_the_callers_arrays(name, columns, is_assigned):
    def fn(x):
        data, indices = x * x, np.array(columns, np.int32)
        given = W.copy() if is_assigned else data
        matrix = sparse.csr_array((given, indices, np.array([0, 2, 4], np.int32)))
        if is_assigned:
            matrix.data = data
        SORTERS[name](matrix)
        return data @ W + 3 * indices @ x + W[2:] @ (matrix @ W[:2])

    check(fn)


NUMBERS = {
    "reshape": lambda v: v.reshape(()),
    "moveaxis": lambda v: np.moveaxis(v, (), ()),
    "transpose": lambda v: np.transpose(v),
    "of Python's": lambda v: np.reshape(float(v), ()),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_of_numpys_stays_one_when_it_is_rearranged(name):
    function = NUMBERS[name]

    def updates(x):
        result = alias = function(np.float64(x[0] * x[2]))
        alias *= x[1]
        return result * result

    check(updates)


def test_the_imaginary_part_of_a_real_array_is_read_only():
    def fn(x):
        zeros = np.imag(x)
        zeros[0] = x[1]
        return zeros @ W

    with pytest.raises(ValueError, match="read-only"):
        ad.gradient(fn, backend="numpy")(X)
