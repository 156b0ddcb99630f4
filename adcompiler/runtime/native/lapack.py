"""Factorisations by LAPACK, in the kernel subset.

Each works in place on `work`: an entry whose first cell it sets to zero if all went well, and then
matrices in Fortran's order, one after another. A complex entry is two cells.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.native.words import (
    Known,
    address_of,
    at_address,
    external,
    fortran,
    scratch,
    shifted,
)

ON_STACK = 256  # cells of extra memory that need no allocation

# fmt: off


def _spare(small: Any, cells: int) -> int:
    """The address of so many cells, or zero."""
    if cells <= ON_STACK:
        return address_of(small, 0)
    if cells >= 1 << 31:
        return 0
    return external("malloc", np.int64, 8 * cells)


def _finish(work: Any, small: Any, spare: int, info: Any) -> None:
    work[0] = info[0] != 0 or spare == 0
    if spare != address_of(small, 0):
        external("free", None, spare)


def cholesky(work: Any, n: int, lower: Known, is_complex: Known) -> None:
    """Of a matrix in C's order. The other triangle stays as it was."""
    info, a = scratch(np.int32, 1), shifted(work, 1 + is_complex)
    fortran("zpotrf" if is_complex else "dpotrf", "U" if lower else "L", n, a, max(n, 1), info)
    work[0] = info[0] != 0


def cholesky_adjoint(work: Any, factor: Any, n: int) -> None:
    """The lower triangle of the factor's adjoint becomes that of the matrix's. In C's order."""
    work[0] = 0.0
    _undo_cholesky(shifted(work, 1), factor, n, n)


def _undo_cholesky(d: Any, f: Any, n: int, lead: int) -> None:
    """The steps of the factorisation in reverse: column by column, or for a large one by halves."""
    if n <= 12:
        for j in range(n - 1, -1, -1):
            rest = d[j * lead + j]
            for i in range(j + 1, n):
                entry = d[i * lead + j] - d[i * lead + i] * f[i * lead + j]
                for k in range(j + 1, n):
                    entry -= d[max(i, k) * lead + min(i, k)] * f[k * lead + j]
                d[i * lead + j] = entry / f[j * lead + j]
                rest -= d[i * lead + j] * f[i * lead + j]
            d[j * lead + j] = 0.5 * rest / f[j * lead + j]
        return
    h, r = n // 2, n - n // 2
    d21, f21, d22 = shifted(d, h * lead), shifted(f, h * lead), shifted(d, h * lead + h)
    _undo_cholesky(d22, shifted(f21, h), r, lead)
    for i in range(r):
        d22[i * lead + i] *= 2.0
    fortran("dsymm", "R", "U", h, r, -1.0, d22, lead, f21, lead, 1.0, d21, lead)
    for i in range(r):
        d22[i * lead + i] *= 0.5
    fortran("dtrsm", "L", "U", "N", "N", h, r, 1.0, f, lead, d21, lead)
    fortran("dgemm", "N", "T", h, h, r, -1.0, f21, lead, d21, lead, 1.0, d, lead)
    _undo_cholesky(d, f, h, lead)


def triangular_solve(work: Any, a: Any, n: int, m: int, lower: Known, is_complex: Known) -> None:
    """Both `a` and the m right sides are in C's order."""
    width, one = 1 + is_complex, scratch(np.float64, 2)
    one[0], one[1], work[0] = 1.0, 0.0, 0.0
    for i in range(n):
        if a[i * (n + 1) * width] == 0.0 and a[i * (n + 1) * width + is_complex] == 0.0:
            work[0] = 1.0
    part, x, lead = "U" if lower else "L", shifted(work, width), max(n, 1)
    if m == 1:
        fortran("ztrsv" if is_complex else "dtrsv", part, "T", "N", n, a, lead, x, 1)
    else:
        name = "ztrsm" if is_complex else "dtrsm"
        fortran(name, "R", part, "N", "N", m, n, one, a, lead, x, max(m, 1))


def linear_solve(work: Any, n: int, m: int, is_complex: Known) -> None:
    """The matrix, then m right sides."""
    info, small, width = scratch(np.int32, 1), scratch(np.float64, ON_STACK), 1 + is_complex
    a, b, lead = shifted(work, width), shifted(work, width * (1 + n * n)), max(n, 1)
    spare = _spare(small, n)
    if spare != 0:
        pivots = at_address(np.int32, spare)
        fortran("zgesv" if is_complex else "dgesv", n, m, a, lead, pivots, b, lead, info)
    _finish(work, small, spare, info)


def eigh(work: Any, n: int, lower: Known, is_complex: Known) -> None:
    """The matrix, which becomes the vectors, then the values."""
    info, small, width = scratch(np.int32, 1), scratch(np.float64, ON_STACK), 1 + is_complex
    a, values, lead = shifted(work, width), shifted(work, width * (1 + n * n)), max(n, 1)
    part = "L" if lower else "U"
    main, reals, counts = 1 + 34 * n + 2 * n * n, (1 + 5 * n + 2 * n * n) * is_complex, 3 + 5 * n
    spare = _spare(small, width * main + reals + counts)
    if spare != 0:
        first = at_address(np.float64, spare)
        second = shifted(first, width * main)
        third = shifted(second, reals)
        if is_complex:
            fortran(
                "zheevd", "V", part, n, a, lead, values,
                first, main, second, reals, third, counts, info,
            )
        else:
            fortran("dsyevd", "V", part, n, a, lead, values, first, main, third, counts, info)
    _finish(work, small, spare, info)


def svd(work: Any, m: int, n: int, vectors: Known, full: Known) -> None:
    """The matrix, then u, s and vh, or without `vectors` only s."""
    info, small, k = scratch(np.int32, 1), scratch(np.float64, ON_STACK), min(m, n)
    job, height = ("A" if full else "S") if vectors else "N", n if full else k
    a, u = shifted(work, 1), shifted(work, 1 + m * n)
    s = shifted(u, m * (m if full else k) * vectors)
    vh = shifted(s, k)
    fortran("dgesdd", job, m, n, a, m, s, u, m, vh, height, small, -1, small, info)
    size = int(small[0])  # the algorithm, and so the signs, depend on having this much
    spare = _spare(small, size + 4 * k)
    if spare != 0:
        first = at_address(np.float64, spare)
        counts = shifted(first, size)
        fortran("dgesdd", job, m, n, a, m, s, u, m, vh, height, first, size, counts, info)
    _finish(work, small, spare, info)


def qr(work: Any, m: int, n: int, width: int) -> None:
    """The matrix, whose upper triangle becomes r, then so many columns of q."""
    info, small, k = scratch(np.int32, 1), scratch(np.float64, ON_STACK), min(m, n)
    a, q, size = shifted(work, 1), shifted(work, 1 + m * n), 32 * max(n, width)
    spare = _spare(small, k + size)
    if spare != 0:
        scales = at_address(np.float64, spare)
        fortran("dgeqrf", m, n, a, m, scales, shifted(scales, k), size, info)
        if width > 0:
            external("memcpy", np.int64, address_of(q, 0), address_of(a, 0), 8 * m * k)
            fortran("dorgqr", m, width, k, q, m, scales, shifted(scales, k), size, info)
    _finish(work, small, spare, info)
