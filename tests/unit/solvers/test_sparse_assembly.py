"""Sparse matrices with varied entries, as people build and change them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg
from solver_checks import agrees, each, is_refused, weigh

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

X = [0.7, 0.0, -1.3, 0.4]  # the zero has a slope, though SciPy stores no entry for it
ROWS, COLUMNS = [0, 1, 2, 0], [0, 2, 1, 0]
FIXED = sparse.csr_array(np.array([[4.0, 1, 0], [0, 5, 2], [1, 0, 6]]))
GAPPY = np.array([[1.0, 2, 0], [0, 0, 0], [0, 1, 3]])
KINDS = [sparse.lil_matrix, sparse.lil_array, sparse.dok_matrix, sparse.dok_array]


def by_entries(a, x):
    for k in range(4):
        a[ROWS[k], COLUMNS[k]] += x[k]
    a[-1, -1] = 2
    a[1, 1] -= float(x[0]) * a[0, 0]


def by_blocks(a, x):
    for nodes in ([0, 1], [2, 1]):
        a[np.ix_(nodes, nodes)] += x.reshape(2, 2)
    a[1:, :2] += x.reshape(2, 2).T


def by_lines(a, x):
    a[0, :], a[:, 1], a[[1, 2], [0, 2]] = x[:3], x[1:, None], x[1:3]
    a[[2], :] *= x[0]
    a[1:, 1:] = a[:2, :2]
    a[[0], :] = 0


def by_diagonals(a, x):
    a.setdiag(x[:3])
    a.setdiag(x[3], -1)
    a.setdiag([2.0], 2)
    a *= x[0]


def by_sums(a, x):
    a[0, 1] = x[1]
    b = x[0] * a.copy().T
    b[2, 2] = x[2]
    b += FIXED
    a[:, :] = b / x[3]


@pytest.mark.parametrize("kind", [*KINDS, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("fill", [by_entries, by_blocks, by_lines, by_diagonals, by_sums])
def test_assignment(kind, fill):
    def model(x):
        a = kind((3, 3))
        fill(a, x)
        return a, a @ x[:3], a.sum(), linalg.spsolve((a + FIXED).tocsc(), x[1:])

    agrees(model, X, second=fill is by_entries)


def built(x, kind=sparse.csr_matrix):
    return kind((x, (ROWS, COLUMNS)), shape=(3, 3))


def dirichlet(x, convert):
    a = convert(built(x) + FIXED)
    a[0, :], a[:, 0] = 0, 0
    a[0, 0] = x[0] ** 2
    return linalg.spsolve(a.tocsr(), np.ones(3))


def through_data(x):
    a = built(x)
    a.data[a.indptr[1] : a.indptr[2]] *= x[0]
    b = FIXED.copy()
    b.data *= np.resize(x, 6)
    return a, a.nnz, a.indices, b @ x[:3], b.T, b[1:, [0, 2]], b.diagonal()


def shared(x):
    entries = x.copy()
    a = built(entries, sparse.coo_array)
    views, copies = (a.T, a.tocoo(), sparse.coo_matrix(a)), (a.copy(), a.tocsr(), 2 * a)
    entries *= x[0]
    a /= 3.0
    return views, copies, entries


def appended(x):
    rows, columns, entries = [], [], []
    for k in range(40):
        rows.append(k % 3), columns.append(k % 2), entries.append(x[k % 4] * k)
    return sparse.coo_matrix((entries, (rows, columns))).tocsr()


def rescaled(x):
    a, u = FIXED.copy(), x[:3]
    for _ in range(3):
        u = a @ u
        a.data[::2] *= -0.3
    return u


def factored(x):
    factors = linalg.splu((built(x) * (1 + 0.5j) + FIXED).tocsc())
    return [factors.solve(x[:3] + 0j, trans) for trans in "NTH"]


def beside_infinity(x):
    a = sparse.csr_array(GAPPY * x[0] * x[2])
    with np.errstate(divide="ignore"):
        scaled = a.multiply(1 / GAPPY), sparse.diags_array(1 / a.sum(1)) @ a
    return scaled, (a @ np.array([x[3], 1.0, np.nan]))[:2]


def summed_in_place(x, use):
    use(a := built(x, sparse.coo_array))
    return a.data, a.nnz


class Doubling(sparse.csr_array):
    def __matmul__(self, other):
        return 2 * super().__matmul__(other)


MODELS = {
    "zeros that meet infinity": beside_infinity,
    "duplicates": lambda x: [
        summed_in_place(x, use)
        for use in (linalg.norm, lambda a: a.count_nonzero(), lambda a: a.sum(), lambda a: a.mean())
    ],
    "its class": lambda x: type(built(x))(built(x)) * (type(built(x)) is sparse.csr_matrix),
    "a subclass": lambda x: (Doubling(FIXED) @ x[:3], Doubling(FIXED).dot(x[1:])),
    "rows of a lil": lambda x: dirichlet(x, lambda a: a.tolil()),
    "rows of a dok": lambda x: dirichlet(x, sparse.dok_matrix),
    "rows in place": lambda x: dirichlet(x, lambda a: a),
    "data": through_data,
    "sharing": shared,
    "triplets": appended,
    "factors": factored,
    "a constant that changes": rescaled,
    "a dense matrix": lambda x: sparse.csc_array(x.reshape(2, 2)) @ x[:2],
    "parts": lambda x: [built(x)[i] for i in (1, (0, 0), ([0, 1], [0, 2]), np.s_[::-1, 1:])],
    "a condensed system": lambda x: built(x)[[0, 1]][:, np.array([True, False, True])],
    "products": lambda x: (built(x) ** 2, built(x).multiply(FIXED), x[:3] * built(x).power(2)),
    "with dense": lambda x: (built(x) - np.eye(3), built(x).sum(0), built(x).mean(axis=1)),
    "stacks": lambda x: (sparse.block_diag([built(x), FIXED]), sparse.kronsum(built(x), FIXED)),
    "triangles": lambda x: (
        sparse.triu(built(x)),
        sparse.tril(built(x), -1),
        linalg.norm(built(x)),
    ),
    "diagonals": lambda x: sparse.dia_matrix((x.reshape(1, 4), [1]), shape=(4, 4)) @ x,
    "what it is": lambda x: (
        x[0] * (isinstance(built(x), sparse.csr_matrix) + sparse.issparse(built(x)))
    ),
}


@each(MODELS)
def test_use(case):
    agrees(case, X, second=True)


def test_assembly_records_a_few_steps_for_each_entry():
    def compliance(k):
        a = sparse.lil_matrix((len(k) + 1,) * 2)
        for e in range(len(k)):
            for i, j in (0, 0), (0, 1), (1, 0), (1, 1):
                a[e + i, e + j] += k[e] if i == j else -k[e]
        a[0, :] = 0.0
        a[0, 0] = 1.0
        return linalg.spsolve(a.tocsr(), np.eye(len(k) + 1)[-1])[-1]

    k, derivative = 1.0 + np.arange(200.0), ad.gradient(compliance, backend="numpy")
    np.testing.assert_allclose(derivative(k), -1 / k**2, rtol=1e-7)
    assert len(derivative.record((k,), {}).recording.steps) < 15 * len(k)


def test_a_loop_over_a_varied_matrix_runs_natively():
    def marched(x):
        a, u = built(x), np.ones(3)
        for _ in range(500):
            u = u + 1e-3 * (a @ np.sin(u) - a.T.dot(u))
        return weigh(u)

    x, derivative = np.array(X), ad.gradient(marched)
    np.testing.assert_allclose(derivative(x), ad.gradient(marched, backend="numpy")(x), rtol=1e-10)
    assert len(derivative.record((x,), {}).recording.steps) < 100


def assigned(x):
    built(x).shape = 9, 1


def written_under_diagonals(x):
    a = sparse.spdiags(data := x[None, :3].copy(), [0], 3, 3)
    data *= 2
    return a


class DoublingInside(sparse.csr_array):
    def _matmul_vector(self, other):
        return 2 * super()._matmul_vector(other)


REFUSED = {
    "a write to shared diagonals": (written_under_diagonals, "from a copy"),
    "another product": (lambda x: DoublingInside(FIXED) @ x[:3], "cannot differentiate"),
    "data without its zeros": (lambda x: sparse.csr_array(x.reshape(2, 2)).data, "leave out zeros"),
    "an attribute": (lambda x: built(x).max(), "`max` is not supported"),
    "an operator": (lambda x: built(x) > 0, "__gt__"),
    "a keyword": (lambda x: built(x).sum(out=np.zeros(())), "`out=`"),
    "an assignment": (assigned, "assignment to `shape`"),
    "a function": (lambda x: linalg.inv(built(x) + FIXED), "cannot differentiate"),
    "a singular matrix": (lambda x: linalg.spsolve(built(x), x[:3]), "singular"),
}


@each(REFUSED)
def test_refusal(case):
    is_refused(case[0], X, case[1])


def test_a_plain_call_sees_the_same_matrix():
    def described(x):
        a = built(x).tocsc() + FIXED
        return weigh(a), (a.format, a.shape, a.nnz, a.dtype, repr(a))

    x = np.array(X)
    assert ad.gradient(described, has_aux=True, backend="numpy")(x)[1] == described(x)[1]
