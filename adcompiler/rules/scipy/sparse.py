"""Rules for products and solves with sparse matrices.

A constant matrix is SciPy's own. A varied one is its entries, beside their rows and columns.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse

from adcompiler.rules.axes import Array, conjugated
from adcompiler.rules.registry import primitive
from adcompiler.runtime.arithmetic import has_nan, times


class Pattern:
    """Where each entry lies. Entries in the same place are summed. It never changes."""

    _adcompiler_leaf = True  # so a recorded step keeps it, and makes no copy

    def __init__(
        self,
        rows: Array,
        columns: Array,
        shape: Any,
        has_gaps: bool = False,
        is_careful: bool = False,
    ) -> None:
        self.rows, self.columns = np.array(rows, np.intp), np.array(columns, np.intp)
        self.shape = int(shape[0]), int(shape[1])
        self.has_gaps = has_gaps  # a zero is no entry, so not even infinity times it counts
        self.is_careful = is_careful  # a zero on either side wins, as a derivative's must
        self.rows.flags.writeable = self.columns.flags.writeable = False

    @functools.cached_property
    def flipped(self) -> Pattern:
        return Pattern(self.columns, self.rows, self.shape[::-1], self.has_gaps, self.is_careful)

    @functools.cached_property
    def with_gaps(self) -> Pattern:
        return Pattern(self.rows, self.columns, self.shape, True)

    @functools.cached_property
    def careful(self) -> Pattern:
        return Pattern(self.rows, self.columns, self.shape, is_careful=True)

    @functools.cached_property
    def keys(self) -> Array:
        return self.rows * self.shape[1] + self.columns

    @functools.cached_property
    def is_sorted(self) -> bool:
        """By rows and then columns, with no place twice."""
        return bool(np.all(self.keys[1:] > self.keys[:-1]))

    @functools.cached_property
    def numbered(self) -> Any:
        """A matrix of each entry's number, from one. No place may occur twice."""
        return assembled(np.arange(1.0, len(self.rows) + 1.0), self).tocsr()


def applied(x: Array, matrix: Any) -> Array:
    return matrix @ x


def carried(d: Array, matrix: Any) -> Array:
    """`matrix @ d`, in which zero times infinity or NaN is zero."""
    result = matrix @ d
    if not has_nan(result) or matrix.ndim != 2 or np.ndim(d) > 2:
        return result
    triplets = matrix.tocoo()
    return _careful_product(triplets.data, d, Pattern(triplets.row, triplets.col, matrix.shape))


def _careful_product(entries: Array, x: Array, pattern: Pattern) -> Array:
    result = np.zeros((pattern.shape[0], *x.shape[1:]), np.result_type(entries, x))
    with np.errstate(invalid="ignore"):
        np.add.at(result, pattern.rows, times(entries, x[pattern.columns].T).T)
    return result


for linear in applied, carried:
    primitive(
        linear,
        lambda tangents, out, x, matrix: carried(tangents[0], matrix),
        lambda d_out, out, x, matrix: (conjugated(carried(conjugated(d_out), matrix.T)), None),
    )


def assembled(entries: Array, pattern: Pattern) -> Any:
    return sparse.coo_array((entries.copy(), (pattern.rows, pattern.columns)), shape=pattern.shape)


def _sampled(left: Array, right: Array, pattern: Pattern) -> Array:
    """The entries of `left @ adjoint(right)` that lie in the pattern."""
    products = times(left[pattern.rows], conjugated(right[pattern.columns]))
    return products if products.ndim == 1 else np.sum(products, axis=1)


def product(entries: Array, x: Array, pattern: Pattern) -> Array:
    height, width = pattern.shape
    if pattern.is_careful and not (np.isfinite(entries).all() and np.isfinite(x).all()):
        return _careful_product(entries, x, pattern)
    if pattern.has_gaps and not np.isfinite(x).all():
        kept = np.flatnonzero(entries)
        entries = entries[kept]
        pattern = Pattern(pattern.rows[kept], pattern.columns[kept], pattern.shape)
    if x.shape == (width,) and entries.dtype == x.dtype == np.float64 and len(entries):
        return np.bincount(pattern.rows, entries * x[pattern.columns], height)
    return np.reshape(assembled(entries, pattern) @ x, (height, *x.shape[1:]))


def _product_tangent(tangents: Any, out: Array, entries: Array, x: Array, pattern: Pattern) -> Any:
    d_entries, d_x = tangents[:2]
    by_x = 0.0 if d_x is None else product(entries, d_x, pattern.careful)
    return by_x if d_entries is None else by_x + product(d_entries, x, pattern.careful)


def _product_pullback(d_out: Array, out: Array, entries: Array, x: Array, pattern: Pattern) -> Any:
    d_x = product(conjugated(entries), d_out, pattern.flipped.careful)
    return _sampled(d_out, x, pattern), d_x, None


primitive(product, _product_tangent, _product_pullback)


def substituted(b: Array, factors: Any, trans: str) -> Array:
    """A solve with the factors that `splu` made of a constant matrix."""
    if np.iscomplexobj(b) and not np.iscomplexobj(factors.solve(np.zeros(len(b), np.float32))):
        return factors.solve(b.real.copy(), trans) + 1j * factors.solve(b.imag.copy(), trans)
    return factors.solve(b, trans)


def _back(solve: Any, d_out: Array, trans: str) -> Array:
    if trans == "T":
        return conjugated(solve(conjugated(d_out), "N"))
    return solve(d_out, "H" if trans == "N" else "N")


def _substituted_pullback(d_out: Array, out: Array, b: Array, factors: Any, trans: str) -> Any:
    return _back(lambda d, how: substituted(d, factors, how), d_out, trans), None, None


primitive(
    substituted,
    lambda tangents, out, b, factors, trans: substituted(tangents[0], factors, trans),
    _substituted_pullback,
)


def solution(entries: Array, b: Array, pattern: Pattern, factors: Any, trans: str) -> Array:
    """`factors` are of the matrix of `entries` and `pattern` as `trans` shows it to them."""
    return substituted(b, factors, trans)


def _solution_tangent(
    tangents: Any, out: Array, entries: Array, b: Array, pattern: Pattern, factors: Any, trans: str
) -> Any:
    d_entries, d_b = tangents[:2]
    change = 0.0 if d_b is None else d_b
    if d_entries is not None:
        change = change - product(d_entries, out, pattern)
    return solution(entries, change, pattern, factors, trans)


def _solution_pullback(
    d_out: Array, out: Array, entries: Array, b: Array, pattern: Pattern, factors: Any, trans: str
) -> Any:
    def solve(d: Array, how: str) -> Array:
        ours = entries if trans == "T" else conjugated(entries)
        return solution(ours, d, pattern.flipped, factors, how)

    d_b = _back(solve, d_out, trans)
    return -_sampled(d_b, out, pattern), d_b, None, None, None


primitive(solution, _solution_tangent, _solution_pullback)
