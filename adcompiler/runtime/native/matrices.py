"""Products and solves, in the kernel subset: small ones as loops, large ones in BLAS and LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native.words import (
    Known,
    address_of,
    at_address,
    element_of,
    external,
    fma,
    fortran,
    independent,
    inlined,
    scratch,
    shifted,
    width_of,
)

FEWEST_FOR_BLAS = 1000  # multiplications
FEWEST_FOR_LAPACK = 20  # rows
FEWEST_ROWS = 9  # for which a product of matrices beats one for each row
BLOCK = 1 << 18  # bytes
SHORT = 4
SUSPECT, NOISE = 2.0**-40, 2.0**-50  # of a pivot: beside its column, and beside what made it
DOUBT = 1.0 - 2.0**-53

# fmt: off


def product(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known,
) -> None:
    """c = a @ b, or with `adds` c += a @ b. Each has an offset and two strides.

    Only derivatives add, so then zero times infinity or NaN is zero.
    """
    _either_way(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, adds, adds)


def add_product(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
) -> None:
    """c += a @ b, with no such care."""
    _either_way(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, True, False)


@inlined
def _either_way(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known, careful: Known,
) -> None:
    if n == 1 or (cj != 1 and ci == 1):
        _by_rows(c, b, a, n, m, k, c0, cj, ci, b0, bj, bk, a0, ak, ai, adds, careful)
    else:
        _by_rows(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, adds, careful)


def _by_rows(
    c: Any, a: Any, b: Any, m: Known, n: Known, k: Known,
    c0: int, ci: Known, cj: Known, a0: int, ai: Known, ak: Known, b0: int, bk: Known, bj: Known,
    adds: Known, careful: Known,
) -> None:
    if n > 1 and m * k > 1 and m * n * k >= FEWEST_FOR_BLAS:
        if _in_blas(c, a, b, m, n, k, c0, ci, cj, a0, ai, ak, b0, bk, bj, adds != 0, careful):
            return
    if k > SHORT and cj == 1 and bj == 1:
        for i in range(m):
            if not adds:
                for j in independent(n):
                    c[c0 + i * ci + j] = 0.0
            for p in range(k):
                factor = a[a0 + i * ai + p * ak]
                for j in independent(n):
                    at = c0 + i * ci + j
                    c[at] = _plus_term(c[at], factor, b[b0 + p * bk + j], careful)
    elif k > SHORT and ak == 1 and bk == 1:
        for i in range(m):
            for j in range(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    x, y = a[a0 + i * ai + p], b[b0 + p + j * bj]
                    total = unordered_add(total, times(x, y) if careful else x * y)
                c[c0 + i * ci + j * cj] = total
    else:
        for i in range(m):
            for j in independent(n):
                total = c[c0 + i * ci + j * cj] if adds else 0.0
                for p in range(k):
                    x, y = a[a0 + i * ai + p * ak], b[b0 + p * bk + j * bj]
                    total = _plus_term(total, x, y, careful)
                c[c0 + i * ci + j * cj] = total


def _plus_term(total: float, x: float, y: float, careful: Known) -> float:
    return total + times(x, y) if careful else fma(x, y, total)


def _in_blas(
    c: Any, a: Any, b: Any, m: int, n: int, k: int,
    c0: int, ci: int, cj: int, a0: int, ai: int, ak: int, b0: int, bk: int, bj: int,
    adds: bool, careful: int,
) -> bool:
    """False if it has done nothing, as when a sum that must be careful meets infinity or NaN.

    Matrices with gaps in both directions are copied. The factors are tested, or the result if
    it is far smaller.
    """
    tests_result = careful and 8 * m * n < (m + n) * k
    c_lead = 0 if tests_result else _lead(m, n, ci, cj)
    a_lead, b_lead = _lead(m, k, ai, ak), _lead(k, n, bk, bj)
    c_size, a_size, b_size = m * n * (c_lead <= 0), m * k * (a_lead == 0), k * n * (b_lead == 0)
    if max(m, max(n, k)) >= 1 << 31:
        return False
    small, size = scratch(element_of(c), 256), c_size + a_size + b_size
    memory = address_of(small, 0)
    if size > 256:
        memory = external("malloc", np.int64, 8 * size)
    if memory == 0:
        return False
    z, x, y = shifted(c, c0), shifted(a, a0), shifted(b, b0)
    spare = at_address(element_of(c), memory)
    if a_lead == 0:
        _move(shifted(spare, c_size), k, 1, x, ai, ak, m, k, False)
        x, a_lead = shifted(spare, c_size), k
    if b_lead == 0:
        _move(shifted(spare, c_size + a_size), n, 1, y, bk, bj, k, n, False)
        y, b_lead = shifted(spare, c_size + a_size), n
    if c_size > 0:
        z, c_lead = spare, n
    is_fine = True
    if careful and not tests_result:
        is_fine = _is_finite(x, m, k, a_lead) and _is_finite(y, k, n, b_lead)
    if is_fine:
        _multiply(z, x, y, m, n, k, c_lead, a_lead, b_lead, adds and c_size == 0)
    if tests_result:
        is_fine = _is_finite(z, m, n, n)
    if is_fine and c_size > 0:
        _move(shifted(c, c0), ci, cj, z, n, 1, m, n, adds)
    if size > 256:
        external("free", None, memory)
    return is_fine


def _lead(rows: int, columns: int, down: int, across: int) -> int:
    """The step between rows that have no gaps, or minus that between such columns, or zero."""
    step = columns if rows == 1 else down
    if (across == 1 or columns == 1) and columns <= step < 1 << 31:
        return step
    return -across if (down == 1 or rows == 1) and rows <= across < 1 << 31 else 0


def _multiply(
    c: Any, a: Any, b: Any, m: int, n: int, k: int,
    c_lead: int, a_lead: int, b_lead: int, adds: bool,
) -> None:
    """BLAS is column-major, so it computes the transpose of c as b' a'."""
    if m == 1 or (m < FEWEST_ROWS and 8 * n * k >= BLOCK and k > 1):
        _row_by_row(c, a, b, m, n, k, c_lead, a_lead, b_lead, adds)
    elif k == 1 and adds:
        fortran("?ger", n, m, 1.0, b, max(-b_lead, 1), a, max(a_lead, 1), c, c_lead)
    else:
        fortran(
            "?gemm", np.int8(_order(b_lead)), np.int8(_order(a_lead)), n, m, k,
            1.0, b, abs(b_lead), a, abs(a_lead), float(adds), c, c_lead,
        )


def _row_by_row(
    c: Any, a: Any, b: Any, m: int, n: int, k: int,
    c_lead: int, a_lead: int, b_lead: int, adds: bool,
) -> None:
    """For so few rows, BLAS would spend its time rearranging b. Each block of b stays in cache."""
    by_rows, down, across = b_lead > 0, max(a_lead, 1), max(-a_lead, 1)
    lines, length, order = k if by_rows else n, n if by_rows else k, np.int8(_order(b_lead))
    step, first = lines if m == 1 else max(BLOCK // (length * width_of(b)), 4), 0
    while first < lines:
        block, count = shifted(b, first * abs(b_lead)), min(step, lines - first)
        keeps = float(adds or (by_rows and first > 0))
        for i in range(m):
            x = shifted(a, i * down + (first * across if by_rows else 0))
            y = shifted(c, i * c_lead + (0 if by_rows else first))
            fortran("?gemv", order, length, count, 1.0, block, abs(b_lead), x, across, keeps, y, 1)
        first += step


def _order(lead: int) -> int:
    return ord("N") if lead > 0 else ord("T")


def _move(
    target: Any, ti: int, tj: int, source: Any, si: int, sj: int, m: int, n: int, adds: bool
) -> None:
    for i in range(m):
        for j in range(n):
            before = target[i * ti + j * tj] if adds else -0.0
            target[i * ti + j * tj] = before + source[i * si + j * sj]


def _is_finite(a: Any, rows: int, columns: int, lead: int) -> bool:
    lines, length = rows if lead > 0 else columns, columns if lead > 0 else rows
    finite = True
    for i in range(lines):
        for j in independent(length):
            finite &= np.isfinite(a[i * abs(lead) + j])
    return finite


def factor(lu: Any, n: Known) -> None:
    """Gaussian elimination in place. After the matrix come each step's pivot row, and the sign of
    the determinant, which is zero if there is no inverse, and times DOUBT if rounding may hide
    that. Large factors are in Fortran's order."""
    if n >= FEWEST_FOR_LAPACK:
        _factor_in_lapack(lu, n)
        return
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
        above = 0.0
        for p in range(j):
            above += abs(lu[p * n + j])
        if abs(pivot) < SUSPECT * above:
            sign *= 1.0 if abs(pivot) > NOISE * _cancelled(lu, j, n) else DOUBT
        for i in range(j + 1, n):
            share = lu[i * n + j] / pivot
            lu[i * n + j] = share
            for p in independent(j + 1, n):
                lu[i * n + p] = fma(-share, lu[j * n + p], lu[i * n + p])
    lu[n * n + n] = sign if sign == sign else 0.0


def _cancelled(lu: Any, j: int, n: int) -> float:
    """The size of the terms that were taken from a pivot, and from the factors of those terms.

    If it is no more than their rounding error, LAPACK may find a zero there, and NumPy raise.
    """
    total = 0.0
    for k in range(j):
        left, right = abs(lu[j * n + k]), abs(lu[k * n + j])
        total += left * right
        for p in range(k):
            total += abs(lu[j * n + p] * lu[p * n + k] / lu[k * n + k]) * right
            total += abs(lu[k * n + p] * lu[p * n + j]) * left
    return total


def _factor_in_lapack(lu: Any, n: int) -> None:
    for first in range(0, n, 8):  # in strips, which use all of each line of the cache
        for j in range(first, n):
            for i in range(first, min(first + 8, j)):
                lu[i * n + j], lu[j * n + i] = lu[j * n + i], lu[i * n + j]
    info, pivots = scratch(np.int32, 1), at_address(np.int32, address_of(lu, n * n))
    fortran("dgetrf", n, n, lu, n, pivots, info)
    sign = 1.0
    for j in range(n - 1, -1, -1):  # each float takes the place of two later integers
        best = pivots[j] - 1
        lu[n * n + j] = best
        sign *= np.sign(lu[j * n + j]) * (1.0 if best == j else -1.0)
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
    if n >= FEWEST_FOR_LAPACK:
        _substitute_in_blas(x, lu, n, m, not transposed, transposed)
        _substitute_in_blas(x, lu, n, m, transposed, transposed)
    else:
        for i in range(n):
            _substitute(x, lu, i, 0, i, n, m, transposed, transposed)
        for i in range(n - 1, -1, -1):
            _substitute(x, lu, i, i + 1, n, n, m, transposed, not transposed)
    if transposed:
        for j in range(n - 1, -1, -1):
            if lu[n * n + j] != j:
                _swap_rows(x, int(lu[n * n + j]), j, m)


def _substitute_in_blas(x: Any, lu: Any, n: int, m: int, lower: Known, transposed: Known) -> None:
    part, diagonal = "L" if lower else "U", "U" if lower else "N"
    if m == 1:
        fortran("dtrsv", part, "T" if transposed else "N", diagonal, n, lu, n, x, 1)
    elif m > 1:
        fortran("dtrsm", "R", part, "N" if transposed else "T", diagonal, m, n, 1.0, lu, n, x, m)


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
