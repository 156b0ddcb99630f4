"""Samples of quadrature, ODEs, roots and sparse matrices."""

import numpy as np
from scipy import integrate, optimize, sparse
from scipy.sparse import linalg

from adcompiler.library.scipy.sparse import OPERATORS
from adcompiler.rules.scipy import sparse as sparse_rules
from adcompiler.solvers.roots import order_limit

from .sample import fraction, imaginary, increasing, named, positive, real, sample

IMAGE = real(4, 5)

sample(
    integrate.quad,
    lambda f, a, b, k: f(lambda x, s: 1 / (0.01 + (k * x - s) ** 2), a, b, (b / 2,))[0],
    1.4,
    -0.8,
    1.2,
)
sample(
    integrate.quad,
    lambda f, a, k: [
        f(lambda x: np.exp(-k * x * x), *ends)[0]
        for ends in ((a, np.inf), (-np.inf, a), (-np.inf, np.inf))
    ],
    0.3,
    1.2,
)
sample(
    integrate.quad,
    lambda f, p: [f(lambda x: np.cos(x) * (x > p), *e, points=[p])[0] for e in ((0, 1), (1, 0))],
    0.5,
)
sample(
    integrate.dblquad, lambda f, k: f(lambda y, x: k * x * y, 0, k, 0.5, lambda x: k * x)[0], 0.7
)


def pendulum(t, y, k):
    return [y[1], -k * np.sin(y[0]) + 0.1 * t * y[1]]


TIGHT = {"rtol": 1e-13, "atol": 1e-13}
for start in (real(2), np.zeros(2)):
    sample(
        integrate.odeint,
        lambda f, y, t, k: f(pendulum, y, t, (k,), tfirst=True, hmax=1.0, **TIGHT),
        start,
        increasing(3),
        4.0,
        rtol=1e-5,
    )
sample(
    integrate.solve_ivp,
    lambda f, y, end, k: f(pendulum, (0, end), y, "DOP853", args=(k,), **TIGHT).y[:, -1],
    real(2),
    0.4,
    4.0,
)
sample(
    integrate.solve_ivp,
    lambda f, y, k: (
        f(lambda t, y: -k * y * y, (1, 0), y, t_eval=[0.7, 0.1], first_step=0.01, **TIGHT).y
    ),
    fraction(1),
    0.5,
)

# scipy.optimize.
sample(
    named(optimize, "brentq brenth bisect ridder toms748"),
    lambda f, e, m: f(lambda x, s: x - e * np.sin(x) - s, 0.0, 2 + m, (m,), xtol=1e-15),
    0.3,
    1.2,
)
sample(
    optimize.newton,
    lambda f, a: (f(lambda x: x**3 - a[0], a[1]), f(lambda x: x**3 - a, a, lambda x: 3 * x * x)),
    positive(2),
)
sample(
    optimize.root_scalar,
    lambda f, a: f(lambda x: x**3 - a, bracket=(0, 9), xtol=1e-15).root,
    positive(),
)
sample(
    optimize.fsolve,
    lambda f, a: f(lambda x: [x[0] ** 3 + x[1] - a[0], x[1] - a[1] * x[0]], [1.0, 1.0], xtol=1e-13),
    positive(2),
)
sample(
    optimize.root,
    lambda f, a: f(lambda x, s: x**3 + x[::-1] / 5 - s, np.ones(2), (a,), tol=1e-13).x,
    positive(2),
)
sample(
    optimize.fixed_point,
    lambda f, a: f(lambda x: a * np.cos(x), np.ones(2), xtol=1e-13),
    fraction(2),
)
sample(order_limit, lambda f, x: f(x, 0), real(2))


def lowest(result):
    return result.x, result.fun


def valley(x, a, b):
    return np.exp(b * x) - a * x


sample(
    optimize.minimize_scalar,
    lambda f, a, b: (
        lowest(f(valley, args=(a, b))),
        lowest(f(lambda x: valley(x, a, b), bounds=(-2.0, a), options={"xatol": 1e-9})),
    ),
    2.3,
    0.8,
    rtol=1e-3,
)
sample(
    optimize.fminbound,
    lambda f, a, b: [f(valley, *ends, (a, b), 1e-9) for ends in ((0, 3), (a, 4), (-1, b))],
    2.3,
    0.8,
    rtol=1e-3,
)


# scipy.sparse.
ROWS, COLUMNS = np.array([0, 1, 2, 0, 2, 2]), np.array([0, 1, 2, 1, 0, 2])
ENTRIES, PATTERN = real(6) + 4.0 * (ROWS == COLUMNS), (ROWS, COLUMNS, (3, 3))
FIXED = sparse.csc_array((ENTRIES, (ROWS, COLUMNS)))


def built(entries):
    return sparse.csr_array((entries, (ROWS, COLUMNS)))


def dense(x):
    return np.asarray(x) if isinstance(x, (np.ndarray, np.generic)) else x.toarray()


def used(a, x):
    """All that a matrix with varied entries can do."""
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
    parts = (
        a[1:, [0, 2]],
        a[np.ix_([2, 0], [0, 1])],
        a[:2],
        a[2, 2],
        a.diagonal(),
        a.sum(),
        a.sum(0),
        a.tolil().astype(complex).todense(),
    )
    alias = scaled = 1.0 * a
    scaled *= x[0]
    scaled /= 3.0
    return [dense(y) for y in (alias, *sums, *parts, a @ x, x @ a, a.dot(np.outer(x, x)))]


CLASSES = named(sparse, "csr_matrix csc_matrix coo_matrix csr_array csc_array coo_array")
sample(
    CLASSES[::3], lambda f, e, x: used(f((e, (ROWS, COLUMNS)), shape=(3, 3)), x), ENTRIES, real(3)
)
sample(CLASSES, lambda f, a: dense(f(a)), IMAGE)
sample(
    named(sparse, "csr_array csc_array"), lambda f, e: dense(f((e, [0, 2, 1], [0, 2, 3]))), real(3)
)
sample(
    named(sparse, "diags diags_array"),
    lambda f, x: (dense(f(x)), dense(f([x[1:], x, x[0]], offsets=[-1, 0, 2], shape=(4, 4)))),
    real(4),
)
sample(sparse.spdiags, lambda f, x: dense(f(x, [-1, 0, 2], 4, 4)), real(3, 4))
sample(sparse.spdiags, lambda f, x: dense(f(x, [0, 1], 3, 3)), real(2, 1))
sample(sparse.diags, lambda f, x: dense(f(x, dtype=complex)), real(3))
sample(sparse.csr_array, lambda f, a: dense(f(a, dtype=complex)), IMAGE)
sample(sparse.kron, lambda f, e: dense(f(built(e), FIXED[:2])), ENTRIES)
sample(
    named(sparse, "bmat block_array"),
    lambda f, e: dense(f([[built(e), None], [FIXED, built(e)]])),
    ENTRIES,
)
sample(named(sparse, "hstack vstack"), lambda f, e: dense(f([built(e), FIXED])), ENTRIES)
sample(sparse.issparse, lambda f, e: (f(built(e)), f(e)), ENTRIES)
sample(
    linalg.spsolve,
    lambda f, e, b: (f(built(e), b), f(FIXED, b[:, 0]), f(FIXED, b[:, :1])),
    ENTRIES,
    real(3, 2),
)
sample(
    named(linalg, "cg bicgstab gmres"),
    lambda f, e, b: (f(built(e) + built(e).T, b, rtol=1e-14), f(FIXED + FIXED.T, b, rtol=1e-14)),
    ENTRIES,
    real(3),
)
sample(linalg.splu, lambda f, e, b: f(built(e).tocsc()).solve(b), ENTRIES, real(3))
sample(linalg.factorized, lambda f, e, b: f(built(e).tocsc())(b), ENTRIES, real(3))
FACTORS = linalg.splu(FIXED * (1 + 0.5j))
sample(linalg.SuperLU.solve, lambda f, b: [f(FACTORS, b, trans) for trans in "NTH"], imaginary(3))
sample(sparse_rules.substituted, lambda f, b: f(b, FACTORS, "N"), imaginary(3))
sample(sparse_rules.applied, lambda f, x: f(x, FIXED * 1j), imaginary(3, 2))
sample(
    [sparse_rules.product, sparse_rules.solution],
    lambda f, e, x: f(e, x, PATTERN),
    ENTRIES + 0.5j,
    imaginary(3),
)
for layout in ("csr", "csc", "coo", "dia", "lil", "bsr"):
    for kind in named(sparse, f"{layout}_matrix {layout}_array"):
        for name in OPERATORS:
            operand = real() if name in ("__mul__", "__rmul__", "__truediv__") else real(3, 3)
            if name in ("__add__", "__sub__"):
                sample(
                    getattr(kind, name), lambda f, e, k=kind: dense(f(k(FIXED), built(e))), ENTRIES
                )
            else:
                sample(getattr(kind, name), lambda f, x, k=kind: dense(f(k(FIXED), x)), operand)
