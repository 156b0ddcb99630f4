"""Matrix products, in the kernel subset: small ones as loops, large ones in BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import unordered_add
from adcompiler.runtime.native.words import Known, address_of, external, fma, independent, scratch

FEWEST_FOR_BLAS = 1000  # multiplications
SHORT = 4

# fmt: off


def product(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known,
) -> None:
    """c = a @ b, or with `adds` c += a @ b. Each has an offset and two strides."""
    if n == 1 or (cj != 1 and ci == 1):
        _by_rows(c, b, a, n, m, k, c0, cj, ci, b0, bj, bk, a0, ak, ai, adds)
    else:
        _by_rows(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, adds)


def _by_rows(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known,
) -> None:
    is_large = m > 1 and n > 1 and k > 1 and m * n * k >= FEWEST_FOR_BLAS
    a_is_dense = (ak == 1 and ai >= k) or (ak != 1 and ai == 1 and ak >= m)
    b_is_dense = (bj == 1 and bk >= n) or (bj != 1 and bk == 1 and bj >= k)
    largest = max(max(max(m, n), max(k, ci)), max(max(ai, ak), max(bk, bj)))
    if is_large and a_is_dense and b_is_dense and cj == 1 and ci >= n and largest < 1 << 31:
        factors = scratch(np.float64, 2)
        factors[0], factors[1] = 1.0, float(adds)
        # BLAS is column-major, so it computes the transpose of c as b' a'.
        external(
            "numba_xxgemm", np.int32, np.int8(ord("d")),
            np.int8(ord("n") if bj == 1 else ord("t")), np.int8(ord("n") if ak == 1 else ord("t")),
            n, m, k, address_of(factors, 0), address_of(b, b0), bk if bj == 1 else bj,
            address_of(a, a0), ai if ak == 1 else ak, address_of(factors, 1), address_of(c, c0), ci,
        )
    elif k > SHORT and cj == 1 and bj == 1:
        for i in range(m):
            if not adds:
                for j in independent(n):
                    c[c0 + i * ci + j] = 0.0
            for p in range(k):
                factor = a[a0 + i * ai + p * ak]
                for j in independent(n):
                    c[c0 + i * ci + j] = fma(factor, b[b0 + p * bk + j], c[c0 + i * ci + j])
    elif k > SHORT and ak == 1 and bk == 1:
        for i in range(m):
            for j in range(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    total = unordered_add(total, a[a0 + i * ai + p] * b[b0 + p + j * bj])
                c[c0 + i * ci + j * cj] = total
    else:
        for i in range(m):
            for j in independent(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    total = fma(a[a0 + i * ai + p * ak], b[b0 + p * bk + j * bj], total)
                c[c0 + i * ci + j * cj] = total
