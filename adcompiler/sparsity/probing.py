"""Finds where a matrix may not be zero, by group testing.

Each row starts with one candidate: the block of all columns. A round deals the blocks into random
groups and multiplies by each group; a zero in the product rules out that row's candidates in the
group. What is left is halved, down to single columns. No entry is ever ruled out wrongly, and rows
of `k` entries among `n` columns take about `3 k log2(n)` products, however they are arranged.
"""

from __future__ import annotations

import numpy as np

from adcompiler.sparsity.products import MOST_AT_ONCE, Products, Sweep, Vector

FEWEST_GROUPS = 8
SETTLED = 0.3  # a round that rules out less than this share leaves few false candidates


def pattern(products: Products, height: int) -> tuple[Vector, Vector]:
    """The rows and columns of the entries, perhaps with a few zeros among them."""
    width = products.shape[1]
    test = _Tester(products.push, width, products.dtype)
    rows, columns, crowded = test.entries(np.arange(height), height, products.pull is not None)
    if not crowded.size:
        return rows, columns
    # Rows that are too full to sift are short columns of the transpose.
    assert products.pull is not None
    test = _Tester(products.pull, height, products.dtype, crowded)
    more_columns, picked, _ = test.entries(np.arange(width), width, False)
    return np.append(rows, crowded[picked]), np.append(columns, more_columns)


class _Tester:
    """Probes the columns `chosen` of a matrix that has `width`."""

    def __init__(
        self, sweep: Sweep, width: int, dtype: np.dtype, chosen: Vector | None = None
    ) -> None:
        self.sweep, self.width, self.dtype = sweep, width, dtype
        self.chosen = np.arange(width) if chosen is None else chosen
        self.random = np.random.default_rng(0)

    def entries(self, rows: Vector, height: int, may_defer: bool) -> tuple[Vector, Vector, Vector]:
        """Rows, places in `chosen`, and the crowded rows that were left out."""
        count = len(self.chosen)
        shift = max(0, (count - 1).bit_length() - 1)  # a block is `2**shift` columns
        blocks, crowded = np.zeros(len(rows), np.intp), np.empty(0, np.intp)
        rows, blocks = _halved(rows, blocks, shift, count)
        while rows.size:
            counts = np.bincount(rows, minlength=height)
            most = _most_per_row(counts, shift) if may_defer else int(counts.max())
            crowded = np.append(crowded, np.flatnonzero(counts > most))
            is_kept = counts[rows] <= most
            rows, blocks = rows[is_kept], blocks[is_kept]
            if not rows.size:
                break
            groups = max(most if shift else 2 * most, FEWEST_GROUPS)
            is_left, is_exact = self._sifted(rows, blocks, shift, groups)
            rows, blocks = rows[is_left], blocks[is_left]
            if is_exact or 1 - is_left.mean() < (SETTLED if shift else SETTLED / 100):
                if not shift:
                    break
                shift -= 1
                rows, blocks = _halved(rows, blocks, shift, count)
        return rows, blocks, crowded

    def _sifted(self, rows: Vector, blocks: Vector, shift: int, groups: int) -> tuple[Vector, bool]:
        """Which candidates pass one round, and whether each block had a group to itself."""
        total = ((len(self.chosen) - 1) >> shift) + 1
        is_exact = total <= 2 * groups
        groups = total if is_exact else groups
        group_of = self.random.permutation(total) % groups
        of_column = group_of[np.arange(len(self.chosen)) >> shift]
        weights = self.random.uniform(1.0, 2.0, len(self.chosen))  # so that no terms cancel
        of_candidate, is_left = group_of[blocks], np.empty(len(rows), bool)
        for first in range(0, groups, MOST_AT_ONCE):
            last = min(first + MOST_AT_ONCE, groups)
            seeds = np.zeros((self.width, last - first), self.dtype)
            inside = (of_column >= first) & (of_column < last)
            seeds[self.chosen[inside], of_column[inside] - first] = weights[inside]
            tested = (of_candidate >= first) & (of_candidate < last)
            is_left[tested] = self.sweep(seeds)[rows[tested], of_candidate[tested] - first] != 0
        return is_left, is_exact


def _halved(rows: Vector, blocks: Vector, shift: int, count: int) -> tuple[Vector, Vector]:
    """Both halves of each block, where a half is `2**shift` of the `count` columns."""
    rows, blocks = np.repeat(rows, 2), (2 * blocks[:, None] + np.arange(2)).ravel()
    exists = blocks << shift < count
    return rows[exists], blocks[exists]


def _most_per_row(counts: Vector, shift: int) -> int:
    """The most candidates in a row that is worth sifting further.

    Each one more costs two products at every level to come. A row that is left out costs one.
    """
    above = len(counts) - np.cumsum(np.bincount(counts))
    limits = np.arange(len(above))
    cost = above + 2 * (shift + 1) * np.maximum(limits, 4 * FEWEST_GROUPS)
    return min(int(np.argmin(cost + (above > 0))), int(counts.max()))
