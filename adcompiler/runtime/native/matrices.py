"""Matrix products, in the kernel subset: small ones as loops, large ones in BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native.words import Known, address_of, external, fma, independent, scratch

FEWEST_FOR_BLAS = 1000  # multiplications
SHORT = 4

# fmt: off


def product(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known,
) -> None:
    """c = a @ b, or with `adds` c += a @ b. Each has an offset and two strides.

    Only derivatives add, so then zero times infinity or NaN is zero.
    """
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
    in_blas = is_large and a_is_dense and b_is_dense and cj == 1 and ci >= n and largest < 1 << 31
    if adds and in_blas:
        in_blas = _is_finite(a, a0, m, k, ai, ak) and _is_finite(b, b0, k, n, bk, bj)
    if in_blas:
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
                    c[c0 + i * ci + j] += _term(factor, b[b0 + p * bk + j], adds)
    elif k > SHORT and ak == 1 and bk == 1:
        for i in range(m):
            for j in range(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    term = _term(a[a0 + i * ai + p], b[b0 + p + j * bj], adds)
                    total = unordered_add(total, term)
                c[c0 + i * ci + j * cj] = total
    else:
        for i in range(m):
            for j in independent(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    total += _term(a[a0 + i * ai + p * ak], b[b0 + p * bk + j * bj], adds)
                c[c0 + i * ci + j * cj] = total


def _term(x: float, y: float, careful: Known) -> float:
    return times(x, y) if careful else x * y


def _is_finite(a: Any, start: int, rows: int, columns: int, down: int, across: int) -> bool:
    """One of the strides is one."""
    lines, length = rows if across == 1 else columns, columns if across == 1 else rows
    stride = down if across == 1 else across
    finite = True
    for i in range(lines):
        for j in independent(length):
            finite &= np.isfinite(a[start + i * stride + j])
    return finite


def factor(lu: Any, n: Known) -> None:
    """Gaussian elimination in place. After the matrix come each step's pivot row, and the sign of
    the determinant, which is zero if there is no inverse."""
    sign = 1.0
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            best = i if abs(lu[i * n + j]) > abs(lu[best * n + j]) else best
        lu[n * n + j] = best
        if best != j:
            _swap_rows(lu, best, j, n)
            sign = -sign
        pivot = lu[j * n + j]
        sign *= np.sign(pivot)
        for i in range(j + 1, n):
            share = lu[i * n + j] / pivot
            lu[i * n + j] = share
            for p in independent(j + 1, n):
                lu[i * n + p] = fma(-share, lu[j * n + p], lu[i * n + p])
    lu[n * n + n] = sign if sign == sign else 0.0


def _swap_rows(a: Any, first: int, second: int, width: Known) -> None:
    for p in independent(width):
        a[first * width + p], a[second * width + p] = a[second * width + p], a[first * width + p]


def solve(x: Any, b: Any, lu: Any, n: Known, m: Known, transposed: Known) -> None:
    """x = inv(a) @ b, from the factors of a, or with `transposed` of its transpose."""
    for p in independent(n * m):
        x[p] = b[p]
    if not transposed:
        for j in range(n):
            if lu[n * n + j] != j:
                _swap_rows(x, int(lu[n * n + j]), j, m)
    for i in range(n):
        _substitute(x, lu, i, 0, i, n, m, transposed, transposed)
    for i in range(n - 1, -1, -1):
        _substitute(x, lu, i, i + 1, n, n, m, transposed, not transposed)
    if transposed:
        for j in range(n - 1, -1, -1):
            if lu[n * n + j] != j:
                _swap_rows(x, int(lu[n * n + j]), j, m)


def _substitute(
    x: Any, lu: Any, i: int, start: int, stop: int, n: Known, m: Known,
    transposed: Known, divides: Known,
) -> None:
    for k in range(start, stop):
        share = lu[k * n + i if transposed else i * n + k]
        for p in independent(m):
            x[i * m + p] = fma(-share, x[k * m + p], x[i * m + p])
    if divides:
        pivot = lu[i * n + i]
        for p in independent(m):
            x[i * m + p] /= pivot
