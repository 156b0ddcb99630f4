"""Samples of what builds a sparse matrix from varied values, solves with one, or meets one."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler.library.scipy.sparse import FORMATS, OPERATORS
from adcompiler.rules.scipy import sparse as rules

from .sample import imaginary, named, real, sample

ROWS, COLUMNS = np.array([0, 1, 2, 0, 2, 2]), np.array([0, 1, 2, 1, 0, 2])
ENTRIES, PATTERN = real(6) + 4.0 * (ROWS == COLUMNS), rules.Pattern(ROWS, COLUMNS, (3, 3))
FIXED = sparse.csc_array((ENTRIES, (ROWS, COLUMNS)))


def built(entries):
    return sparse.csr_array((entries, (ROWS, COLUMNS)))


def dense(x):
    return x.toarray() if sparse.issparse(x) else np.asarray(x)


def used(a, x):
    a = a.tocsr()
    sums = (
        a + FIXED,
        2.0 * a - a.T,
        FIXED - a / 3,
        a @ a,
        FIXED @ a,
        a * a,
        a.multiply(x),
        -a.conj(),
    )
    parts = a[1:, [0, 2]], a[np.ix_([2, 0], [0, 1])], a[:2], a[2, 2], a.diagonal(), a.sum(0)
    alias = scaled = 1.0 * a
    scaled *= x[0]
    scaled /= 3.0
    products = a @ x, x @ a, a.dot(np.outer(x, x)), a.tolil().astype(complex).todense()
    return [dense(y) for y in (alias, *sums, *parts, *products)]


FLAT = named(sparse, "csr_matrix csc_matrix coo_matrix csr_array csc_array coo_array")
sample(FLAT[::3], lambda f, e, x: used(f((e, (ROWS, COLUMNS)), (3, 3)), x), ENTRIES, real(3))
sample(
    FLAT + named(sparse, "lil_matrix lil_array dok_matrix dok_array"),
    lambda f, a: (dense(f(a)), dense(f(a, dtype=complex))),
    real(3, 4),
)
sample(FLAT[3:5], lambda f, e: dense(f((e, [0, 2, 1], [0, 2, 3]))), real(3))
sample(
    named(sparse, "diags diags_array"),
    lambda f, x: (dense(f(x)), dense(f([x[1:], x, x[0]], offsets=[-1, 0, 2], shape=(4, 4)))),
    real(4),
)
sample(sparse.spdiags, lambda f, x: dense(f(x, [-1, 0, 2], 4, 4)), real(3, 4))
sample(sparse.spdiags, lambda f, x: dense(f(x, [0, 1], 3, 3)), real(2, 1))
sample(sparse.diags, lambda f, x: dense(f(x, dtype=complex)), real(3))
sample(named(sparse, "kron kronsum"), lambda f, e: dense(f(built(e), FIXED[:2, :2])), ENTRIES)
sample(
    named(sparse, "bmat block_array"),
    lambda f, e: dense(f([[built(e), None], [FIXED, built(e)]])),
    ENTRIES,
)
sample(named(sparse, "hstack vstack block_diag"), lambda f, e: dense(f([built(e), FIXED])), ENTRIES)
sample(named(sparse, "triu tril"), lambda f, e: dense(f(built(e), -1)), ENTRIES)
sample(linalg.norm, lambda f, e: f(built(e)), ENTRIES)
sample(
    linalg.spsolve,
    lambda f, e, b: (f(built(e), b), f(FIXED, b[:, 0]), f(FIXED, b[:, :1]), f(built(e), 1j * b)),
    ENTRIES,
    real(3, 2),
)
sample(
    linalg.spsolve_triangular,
    lambda f, e, b: f(sparse.tril(built(e), 0, "csr"), b),
    ENTRIES,
    real(3),
)
sample(linalg.splu, lambda f, e, b: f(built(e).tocsc()).solve(b, "T"), ENTRIES, real(3))
sample(linalg.factorized, lambda f, e, b: f(built(e).tocsc())(b), ENTRIES, real(3))
FACTORS = linalg.splu(FIXED * (1 + 0.5j))
sample(linalg.SuperLU.solve, lambda f, b: [f(FACTORS, b, trans) for trans in "NTH"], imaginary(3))
sample(rules.substituted, lambda f, b: f(b, FACTORS, "N"), imaginary(3))
sample(rules.carried, lambda f, x: f(x, FIXED * 1j), imaginary(3, 2))
sample(rules.applied, lambda f, x: f(x, FIXED * 1j), imaginary(3, 2))
sample(rules.product, lambda f, e, x: f(e, x, PATTERN), ENTRIES + 0.5j, imaginary(3))
sample(rules.solution, lambda f, b: f(ENTRIES * (1 + 0.5j), b, PATTERN, FACTORS, "N"), imaginary(3))
for layout in FORMATS:
    for kind in named(sparse, f"{layout}_matrix {layout}_array"):
        for name in OPERATORS:
            method = getattr(kind, name)
            operand = real() if name in ("__mul__", "__rmul__", "__truediv__") else real(3, 3)
            if name in ("__add__", "__sub__"):
                sample(method, lambda f, e, k=kind: dense(f(k(FIXED), built(e))), ENTRIES)
            else:
                sample(method, lambda f, x, k=kind: dense(f(k(FIXED), x)), operand)
