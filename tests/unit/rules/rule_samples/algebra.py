"""Samples of products, linear algebra, Fourier transforms and polynomials."""

import numpy as np
import scipy.fft
import scipy.fftpack
import scipy.linalg as la
from numpy import polynomial

from adcompiler.rules.linalg import (
    cholesky_adjoint,
    lower_half,
    pseudo_inverse,
    stacked_matmul,
    substitute,
)
from adcompiler.rules.scipy.linalg import solve_bands

from .sample import dominant, imaginary, increasing, named, positive, real, sample

A, C, STACK = dominant(3, 3), dominant(3, 3, entries=imaginary), dominant(2, 3, 3)
TALL, WIDE = real(5, 3), real(2, 4)

# Products.
for shapes in (
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 3)),
    ((2, 3), (3, 3)),
    ((2, 2, 3), (2, 3, 3)),
    ((), (3,)),
):
    sample(named(np, "dot inner kron outer"), real(*shapes[0]), real(*shapes[1]))
sample(np.dot, lambda f, a, b: f(a, b, out=np.empty(3)), A, real(3))
sample(named(np, "dot vdot inner vecdot cross tensordot"), C, imaginary(3, 3))
sample(named(np.linalg, "matmul vecdot cross tensordot"), STACK, A)
sample(np.linalg.outer, real(3), real(2))
sample(named(np, "matvec vecmat") if hasattr(np, "matvec") else [], A, C)
sample(
    np.tensordot,
    lambda f, a, b: (f(a, b, ([1, 2], [1, 0])), f(a, b, 1), f(a, b, 0)),
    real(2, 3, 4),
    real(4, 3, 2),
)
sample(np.cross, lambda f, a, b: (f(a, b), f(a.T, b, axis=0)), TALL, real(3))
if np.lib.NumpyVersion(np.__version__) < "2.5.0":  # which drops vectors in a plane
    sample(np.cross, real(4, 2), real(2))
sample([np.trace, np.linalg.trace], lambda f, a: (f(a), f(a, offset=1)), STACK)
sample(np.linalg.multi_dot, lambda f, a, v: f([v, a, a.T]), A, real(3))
for subscripts, *shapes in (
    ("ij,jk", (2, 3), (3, 4)),
    ("bij,bjk->bki", (2, 3, 4), (2, 4, 2)),
    ("ii->i", (3, 3)),
    ("ii", (3, 3)),
    ("...ij,...jk", (2, 1, 2, 3), (4, 3, 2)),
    ("ij,jk->i", (2, 3), (3, 4)),
    ("i,j", (2,), (3,)),
    ("ni, ij, nj -> n", (4, 3), (3, 3), (4, 3)),
    ("iji,j->ji", (2, 3, 2), (3,)),
    ("ba", (2, 3)),
    (",i->i", (), (3,)),
    ("ij,ij->", (2, 3), (2, 3)),
    ("ijk,jkl", (2, 1, 3), (2, 3, 2)),
):
    sample(np.einsum, lambda f, *x, s=subscripts: f(s, *x), *(real(*shape) for shape in shapes))

# numpy.linalg.
for a, b in (
    (A, real(3)),
    (A[::-1], real(3, 2)),
    (STACK, real(3)),
    (A, real(2, 3, 2)),
    (C, real(3)),
    (A, imaginary(3, 2)),
):
    sample(np.linalg.solve, a, b)
for a in (A, -A[::-1], STACK, C):
    sample(named(np.linalg, "inv det slogdet eigvalsh eigvals cond svdvals pinv qr"), a)
for a in (A, STACK, C):
    sample(np.linalg.cholesky, lambda f, a: (f(a), f(a, upper=True)), a)
    sample(np.linalg.eigh, lambda f, a: (f(a), f(a, "U")), a)
for a in (np.triu(A) + np.diag([0.0, 2.0, 4.0]) + 0.1, real(4, 4), C):
    sample(np.linalg.eig, a)
sample(np.linalg.det, np.array([[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [0.5, 1.0, 1.5]]))
sample(np.linalg.det, real(1, 1))
for a in (A, TALL, WIDE, real(2, 4, 3)):
    sample(
        [np.linalg.svd, la.svd], lambda f, a: (f(a, full_matrices=False), f(a, compute_uv=False)), a
    )
    sample(np.linalg.qr, lambda f, a: (f(a), f(a, mode="r")), a)
    sample([np.linalg.pinv, np.linalg.matrix_rank], a)
sample([np.linalg.svd, la.svd, la.qr], real(4, 3))
sample(np.linalg.svd, real(2, 3))
for shape in ((3, 3), (4, 3), (2, 3), (7, 2), (2, 7)):
    sample(np.linalg.svd, lambda f, a: f(a, False), imaginary(*shape))
sample(np.linalg.pinv, lambda f, u, v: f(u @ v, 1e-10), real(4, 2), real(2, 3))
sample(np.linalg.pinv, lambda f, a: f(a * np.array([1.0, 1.0, 0.05]), 0.1), TALL)
sample(pseudo_inverse, lambda f, a: f(a, 1e-12), imaginary(4, 2))
for a, b in ((TALL, real(5)), (TALL, real(5, 2)), (WIDE, real(2))):
    sample([np.linalg.lstsq, la.lstsq], a, b)
sample(np.linalg.matrix_power, lambda f, a: (f(a, 0), f(a / 4, 5), f(a, -2)), STACK)
sample(np.linalg.tensorinv, lambda f, a: f(a.reshape(2, 2, 4)), dominant(4, 4))
sample(np.linalg.tensorsolve, lambda f, a, b: f(a.reshape(4, 2, 2), b), dominant(4, 4), real(4))
for order in (None, 0, 1, 2, 3, -1, np.inf, -np.inf):
    sample(
        np.linalg.norm,
        lambda f, x, p=order: (f(x[0], p), f(x, p, 0, True)),
        positive(2, 3) * [1, -1, 1],
    )
for order in (1.0, 2.0, 2.5):
    sample(np.linalg.norm, real(3), order)
for order in ("fro", "nuc", 1, -1, 2, -2, np.inf):
    sample(np.linalg.norm, lambda f, x, p=order: (f(x[0], p), f(x, p, (2, 0), True)), real(2, 3, 4))
sample([*named(np.linalg, "norm vector_norm matrix_norm"), la.norm], C)
sample(np.linalg.cond, lambda f, a: f(a, 1), A)

# scipy.linalg.
sample(
    named(la, "inv det cholesky cho_factor lu_factor eigh eigvalsh eig eigvals svdvals pinv polar"),
    A,
)
sample(named(la, "inv det cholesky cho_factor lu_factor eigvalsh expm logm sqrtm"), C / 2)
sample(named(la, "expm logm sqrtm lu_factor"), np.roll(A, 1, 0) / 2)
for matrix in (np.roll(A, 1, 0), np.roll(C, 1, 0), TALL, TALL.T):
    sample(la.lu, lambda f, a: (f(a), f(a, permute_l=True), f(a, p_indices=True)), matrix)
sample(la.expm, real(2, 2, 2))
sample(la.eigh, lambda f, a: f(a, lower=False)[1] ** 2, A)  # the signs jump about
sample(named(la, "cholesky cho_factor"), lambda f, a: f(a, lower=True), A)
sample(la.qr, lambda f, a: f(a, mode="economic"), TALL)
sample(
    la.eigh,
    lambda f, a, b: (f(a, b), f(a, subset_by_index=[0, 1]), f(a, b, eigvals_only=True)),
    real(3, 3),
    A,
)
BANDS = real(4), positive(3)
sample(
    la.eigh_tridiagonal,
    lambda f, d, e: [y**2 for y in (*f(d, e), *f(d, e, select="i", select_range=(0, 1)))],
    *BANDS,
)
sample(
    la.eigvalsh_tridiagonal,
    lambda f, d, e: (f(d, e), f(d, e, select="i", select_range=(0, 1))),
    *BANDS,
)
for structure in (None, "gen", "pos", "sym", "her", "lower triangular"):
    sample(
        la.solve,
        lambda f, a, b, s=structure: (f(a, b, assume_a=s), f(a, b, True, assume_a=s)),
        A,
        real(3),
    )
sample(la.solve, lambda f, a, b: f(a, b, transposed=True), A, real(3, 2))
for a, b in ((A, real(3)), (C, imaginary(3, 2))):
    sample(
        la.solve_triangular,
        lambda f, a, b: (f(a, b), f(a, b, "T", True), f(a, b, 2, unit_diagonal=True)),
        a,
        b,
    )
    sample(la.cho_solve, lambda f, a, b: (f((a, True), b), f((a, False), b)), a, b)
    sample(
        la.lu_solve,
        lambda f, a, b: [f((a, np.array([2, 2, 2], np.int32)), b, t) for t in range(3)],
        a,
        b,
    )
sample(lower_half, real(3, 3))
sample(cholesky_adjoint, lambda f, a, d: f(np.tril(a), d), dominant(3, 3), real(3, 3))
sample(stacked_matmul, real(2, 3, 4), real(2, 4, 2))
sample(substitute, lambda f, a, b: (f(a, b, True), f(a, b, False)), C, real(3, 2))
MAIN = np.array([[0.0], [5.0], [0.0], [0.0]])
sample(la.solve_banded, lambda f, a, b: f((2, 1), a + MAIN, b), real(4, 5), real(5))
sample(solve_bands, lambda f, a, b: f(a + MAIN, b, 1), imaginary(4, 5), real(5, 2))
sample(
    la.solveh_banded,
    lambda f, a, b: (f(a + MAIN[:2], b), f(a + MAIN[1:3], b, lower=True)),
    real(2, 4),
    real(4),
)
sample(la.solve_sylvester, A, dominant(2, 2), real(3, 2))
sample(named(la, "solve_continuous_lyapunov solve_discrete_lyapunov"), A / 8, real(3, 3))
sample(
    named(la, "solve_continuous_are solve_discrete_are"),
    lambda f, a, b, q, r: f(a, b, q + q.T, r + r.T),
    real(3, 3),
    real(3, 2),
    A,
    dominant(2, 2),
)
sample(named(la, "toeplitz hankel circulant"), real(4))
sample(named(la, "toeplitz hankel block_diag"), real(4), real(3))
sample(named(la, "orthogonal_procrustes khatri_rao"), TALL, real(5, 3))
for a in (np.eye(3), TALL, WIDE):
    sample(la.polar, lambda f, a: (f(a), f(a, "left")), a)
sample(la.orthogonal_procrustes, np.eye(2), np.eye(2)[::-1])
sample(la.solve_circulant, A[0], real(3))
sample(la.pinvh, A)
sample(la.block_diag, A, real(), WIDE)
sample(la.solve_toeplitz, lambda f, a, b: (f(a[0], b), f((a[0], a[1]), b)), A, real(3))

# Fourier transforms.
for module in (np.fft, scipy.fft):
    for names, values in (("fft ifft irfft", imaginary), ("fft rfft irfft", real)):
        sample(
            named(module, names),
            lambda f, x: (f(x), f(x, 7, 0, "ortho"), f(x, n=4, norm="forward")),
            values(5, 12),
        )
    sample(
        named(module, "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"),
        lambda f, x: (f(x), f(x, (3, 5), (2, 0), "ortho")),
        real(2, 3, 4),
    )
sample(named(np.fft, "hfft ihfft") + named(scipy.fft, "fftshift ifftshift"), real(2, 5))
sample(named(scipy.fft, "fftfreq rfftfreq"), lambda f, d: f(5, d), positive())
for kind in (1, 2, 3, 4):
    sample(
        named(scipy.fft, "dct idct dst idst"),
        lambda f, x, t=kind: (f(x, t), f(x, t, 4, 0, "ortho")),
        real(3, 5),
    )
sample(named(scipy.fft, "dctn idctn dstn idstn"), lambda f, x: f(x, norm="ortho"), imaginary(3, 4))
sample(
    named(scipy.fftpack, "fft ifft fft2 ifft2 fftn ifftn dct idct dst idst"),
    real(3, 4),
)
sample(
    named(scipy.fftpack, "dct idct dst idst"),
    lambda f, x: [f(x, kind, 4, 0, norm) for kind in (1, 3, 4) for norm in (None, "ortho")],
    real(3, 2),
)

# Polynomials.
sample(named(np, "polyval polyadd polysub polymul"), real(4), real(3))
sample(np.polyval, lambda f, p, x: f([p, 2, p], x), real(), real())
sample(named(np, "polyder polyint poly roots"), real(4))
sample(np.poly, A)
sample(np.polyint, lambda f, p: f(p, 2, p[:2]), real(3))
sample(np.poly1d, lambda f, p, x: (f(p)(x), f(p).deriv()(x), f(p).integ().coeffs), real(3), real(2))
sample(np.poly1d, lambda f, p: f(p).r, real(3))
sample(np.poly1d.__call__, lambda f, x: f(np.poly1d([1.0, -2.0, 0.5]), x), real(3))
LINE, CUBIC = np.poly1d([2.0, -1.0]), np.array([0.7, -1.2, 0.4, 0.9])


def arithmetic(p, s):
    results = (
        p + p,
        p - LINE,
        LINE - p,
        LINE * p,
        -(p**2),
        2 * p / s,
        1 - p,
        1 + p * s,
        p + [s, 1],
    )
    results += (p(LINE), LINE(p), np.polyadd(p, LINE), np.polysub([s], p), np.polymul(LINE, p))
    return [q.coeffs for q in results], (p - p + LINE)(s), np.asarray(s + p), np.asarray(s * p)


sample(np.poly1d.__call__, lambda f, c: (f(LINE, c), arithmetic(np.poly1d(c), c[1])), CUBIC)
sample(
    named(np.poly1d, "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__"),
    lambda f, c: f(LINE, c[0]).coeffs,
    CUBIC,
)
FITS = [np.polyfit]
for module, prefix in zip(
    named(polynomial, "polynomial chebyshev legendre laguerre hermite hermite_e"),
    ("poly", "cheb", "leg", "lag", "herm", "herme"),
    strict=True,
):
    sample(getattr(module, f"{prefix}val"), real(3), real(4, 2))
    sample(getattr(module, f"{prefix}val"), real(), real(4))
    sample(named(module, f"{prefix}val2d {prefix}grid2d"), real(2), real(2), real(3, 2))
    sample(getattr(module, f"{prefix}vander"), lambda f, x: f(x, 3), real(2))
    sample(named(module, f"{prefix}der {prefix}int"), real(4))
    sample(named(module, f"{prefix}add {prefix}sub"), real(4), real(3))
    FITS.append(getattr(module, f"{prefix}fit"))
sample(FITS, lambda f, x, y, w: f(x, y, 2, w=w), increasing(5), real(5, 2), positive(5))
sample(polynomial.polynomial.polymul, real(4), real(3))
sample(polynomial.polynomial.polyroots, real(4))
CLASSES = named(polynomial, "Polynomial Chebyshev Legendre Laguerre Hermite HermiteE")
sample(
    CLASSES,
    lambda f, c, x: (f(c)(x), f(c, [0, 3]).deriv()(x), (2.0 - f(c).integ() / x[0] * 3)(x)),
    real(4),
    real(2),
)
sample(polynomial.Polynomial, lambda f, c: ((f(c) ** 2 - f(c[1:])).coef, f(c).roots()), real(3))
sample([kind.fit for kind in CLASSES], lambda f, x, y: f(x, y, 2)(0.7), increasing(5), real(5))
sample(
    named(polynomial.Polynomial, "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__"),
    lambda f, x: f(polynomial.Polynomial([1.0, -2.0]), x).coef,
    real(),
)
sample(
    polynomial.Polynomial.__call__,
    lambda f, x: f(polynomial.Chebyshev([1.0, -2.0, 0.5], [0, 3]), x),
    real(3),
)
