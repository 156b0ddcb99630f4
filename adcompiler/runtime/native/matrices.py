"""Matrix products, in the kernel subset: small ones as loops, large ones in BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import unordered_add
from adcompiler.runtime.native.words import address_of, external, fma, independent, scratch

FEWEST_FOR_BLAS = 1000  # multiplications


def product(  # fmt: skip
    c: Any,
    a: Any,
    b: Any,
    m: int,
    n: int,
    k: int,
    c0: int,
    ci: int,
    cj: int,
    a0: int,
    ai: int,
    ak: int,
    b0: int,
    bk: int,
    bj: int,
    adds: bool,
) -> None:
    """c = a @ b, or with `adds` c += a @ b. Each has an offset and two strides."""
    if n == 1 or (cj != 1 and ci == 1):
        _by_rows(c, b, a, n, m, k, c0, cj, ci, b0, bj, bk, a0, ak, ai, adds)
    else:
        _by_rows(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, adds)


def _by_rows(  # fmt: skip
    c: Any,
    a: Any,
    b: Any,
    m: int,
    n: int,
    k: int,
    c0: int,
    ci: int,
    cj: int,
    a0: int,
    ai: int,
    ak: int,
    b0: int,
    bk: int,
    bj: int,
    adds: bool,
) -> None:
    is_large = min(m, min(n, k)) > 1 and m * n * k >= FEWEST_FOR_BLAS
    fits_blas = _is_dense(m, k, ai, ak) and _is_dense(k, n, bk, bj) and cj == 1 and ci >= n
    if is_large and fits_blas and max(max(m, n), max(k, ci)) < 1 << 31:
        factors = scratch(np.float64, 2)
        factors[0], factors[1] = 1.0, float(adds)
        # BLAS is column-major, so it computes the transpose of c as b' a'.
        external(  # fmt: skip
            "numba_xxgemm",
            np.int32,
            np.int8(ord("d")),
            np.int8(ord("n") if bj == 1 else ord("t")),
            np.int8(ord("n") if ak == 1 else ord("t")),
            n,
            m,
            k,
            address_of(factors, 0),
            address_of(b, b0),
            bk if bj == 1 else bj,
            address_of(a, a0),
            ai if ak == 1 else ak,
            address_of(factors, 1),
            address_of(c, c0),
            ci,
        )
        return
    for i in range(m):
        row, left = c0 + i * ci, a0 + i * ai
        if cj == 1 and bj == 1:
            if not adds:
                for j in independent(n):
                    c[row + j] = 0.0
            for p in range(k):
                factor, right = a[left + p * ak], b0 + p * bk
                for j in independent(n):
                    c[row + j] = fma(factor, b[right + j], c[row + j])
        else:
            for j in range(n):
                total, right = c[row + j * cj] if adds else 0.0, b0 + j * bj
                if ak == 1 and bk == 1:
                    for p in range(k):
                        total = unordered_add(total, a[left + p] * b[right + p])
                else:
                    for p in range(k):
                        total = fma(a[left + p * ak], b[right + p * bk], total)
                c[row + j * cj] = total


def _is_dense(rows: int, columns: int, down: int, across: int) -> bool:
    by_rows = across == 1 and columns <= down < 1 << 31
    return by_rows or (down == 1 and across != 1 and rows <= across < 1 << 31)
