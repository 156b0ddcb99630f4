"""Reads a matrix of known pattern out of one product for each colour, and tests that pattern.

A column enters its colour's seed as a power of two, so undoing that is exact. An entry that the
pattern lacks either lands where nothing should, or is added to another entry and comes out scaled
by a huge or tiny factor. One more product, with a random vector, shows both.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.sparsity import colouring
from adcompiler.sparsity.products import MOST_AT_ONCE, Products, Vector

ROUNDING = 1024  # units in the last place, that the product with the probe may be off by
EPS = float(np.finfo(float).eps)
KEPT_SEEDS = 1 << 22  # entries

# The weights of a reading: ones, random ones, those in the opposite order, and other random ones.
PLAIN, FIRST, OPPOSITE, OTHER = range(4)


@dataclass
class Batch:
    """Some colours of one direction, and where their entries go."""

    is_pushed: bool
    shape: tuple[int, int]  # of the seeds
    lanes: Vector  # the seed of each of `lines`
    lines: Vector  # the columns, or for a pull the rows
    exponents: Vector  # for each reading, of the weight of each of `lines`
    sources: Vector  # of each entry, in the flattened products
    places: Vector  # of each entry, in the matrix's data
    line_of: Vector  # of each entry, in `lines`
    probe: Vector | None  # the last seed, in the first batch

    def weighted(self, reading: int, dtype: Any) -> tuple[Vector, Vector]:
        """The seeds, and what undoes the weight of each entry."""
        seeds, weights = np.zeros(self.shape, dtype), np.ldexp(1.0, self.exponents[reading])
        weights = weights.astype(dtype)
        seeds[self.lines, self.lanes] = weights
        if self.probe is not None:
            seeds[:, -1] = self.probe
        return seeds, 1 / weights[self.line_of]


class Layout:
    def __init__(self, rows: Vector, columns: Vector, shape: tuple[int, int], products: Products):
        from scipy import sparse

        order = np.lexsort((columns, rows))
        self.rows, self.columns = rows, columns = rows[order], columns[order]
        self.shape, self.dtype = shape, products.dtype
        self.template = sparse.csr_array((np.ones(len(rows), self.dtype), (rows, columns)), shape)
        # With no spread, the seeds are ones and the test is only to rounding error.
        self.spread = min(np.finfo(self.dtype).maxexp, np.finfo(float).maxexp) // 5
        self.random = np.random.default_rng(0)
        self.probe = self.random.uniform(1.0, 2.0, shape[1]).astype(self.dtype)
        is_crowded = np.zeros(shape[0], bool)
        if products.pull is not None:
            is_crowded = colouring.crowded_rows(rows, columns, shape[0], products.pull_cost)
        self.crowded, is_pulled = np.flatnonzero(is_crowded), is_crowded[rows]
        self.batches = [
            *self._batches(True, np.flatnonzero(~is_pulled), np.arange(shape[1])),
            *self._batches(False, np.flatnonzero(is_pulled), self.crowded),
        ]
        self._seeds: dict[tuple[int, int], tuple[Vector, Vector]] = {}
        self._keeps_seeds = sum(np.prod(batch.shape) for batch in self.batches) <= KEPT_SEEDS

    def _batches(self, is_pushed: bool, places: Vector, lines: Vector) -> Iterator[Batch]:
        turn = 1 if is_pushed else -1
        across, along = (self.rows[places], self.columns[places])[::turn]
        height, width = self.shape[::turn]
        colours = colouring.colours(across, along, (height, width))
        for first in range(0, int(colours[lines].max(initial=-1)) + 1, MOST_AT_ONCE):
            lane_of = colours - first
            is_inside = (lane_of >= 0) & (lane_of < MOST_AT_ONCE)
            mine, is_mine = lines[is_inside[lines]], is_inside[along]
            probe = self.probe if is_pushed and not first else None
            count = int(lane_of[mine].max()) + 1 + (probe is not None)
            one, other = self.random.integers(self.spread + 1, size=(2, len(mine)))
            yield Batch(
                is_pushed,
                (width, count),
                lane_of[mine],
                mine,
                np.array([0 * one, one, self.spread - one, other], np.int16),
                across[is_mine] * count + lane_of[along[is_mine]],
                places[is_mine],
                np.searchsorted(mine, along[is_mine]),
                probe,
            )

    def _weighted(self, k: int, reading: int) -> tuple[Vector, Vector]:
        if (found := self._seeds.get((k, reading))) is None:
            found = self.batches[k].weighted(reading, self.dtype)
            if self._keeps_seeds:
                self._seeds[k, reading] = found
        return found

    def read(self, products: Products, reading: int) -> tuple[Vector, Vector] | None:
        """The entries and the product with `probe`; or None, if there plainly are other entries."""
        parts = []
        for k, batch in enumerate(self.batches):
            sweep = products.push if batch.is_pushed else products.pull
            assert sweep is not None
            if (found := self._unpacked(k, reading, sweep(self._weighted(k, reading)[0]))) is None:
                return None
            parts.append(found)
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([entries for entries, _ in parts])[self._order], parts[0][1]

    def _unpacked(self, k: int, reading: int, whole: Vector) -> tuple[Vector, Vector] | None:
        """As `read`, from the products of one batch, which it overwrites."""
        batch, last = self.batches[k], whole[:, -1].copy()
        if batch.probe is not None:
            if len(whole) != self.shape[0]:
                return None
            whole[:, -1] = 0
        if batch.is_pushed and self.crowded.size:
            whole[self.crowded] = 0
        entries = whole.take(batch.sources)
        if reading != PLAIN and np.count_nonzero(whole != 0) != np.count_nonzero(entries != 0):
            return None
        entries *= self._weighted(k, reading)[1]
        return entries, last

    @functools.cached_property
    def _shares(self) -> Vector:
        """What each product counts in the test. Where nothing should land, anything is too much."""
        (batch,) = self.batches
        shares = np.full((self.shape[0], batch.shape[1]), np.finfo(self.dtype).max, self.dtype)
        shares.flat[batch.sources] = self.probe[self.columns] * self._weighted(0, FIRST)[1]
        shares[:, -1] = -1
        return shares

    @np.errstate(all="ignore")
    def from_one_product(self, whole: Vector) -> Any:
        """The matrix from its product with `only_seeds()`, or None if that is in doubt."""
        if whole.shape != self._shares.shape or whole.dtype != self.dtype:
            return None
        terms, ones = whole * self._shares, np.ones(whole.shape[1])
        gaps = np.abs(terms @ ones)
        if not (gaps - np.abs(terms, terms) @ (ones * ROUNDING * EPS)).max(initial=0.0) <= 0:
            return None
        return self.matrix(whole.take(self.batches[0].sources) * self._weighted(0, FIRST)[1])

    def only_seeds(self) -> Vector | None:
        """Those of the first reading, if they are few and make one batch."""
        is_one = (
            len(self.batches) == 1 and self.spread and self._keeps_seeds and self.dtype == float
        )
        return self._weighted(0, FIRST)[0] if is_one else None

    @functools.cached_property
    def _order(self) -> Vector:
        return np.argsort(np.concatenate([batch.places for batch in self.batches]))

    def explains(self, entries: Vector, probed: Vector, tolerance: float) -> bool:
        """Whether these entries give that product with `probe`, row by row."""
        with np.errstate(all="ignore"):
            gaps = np.abs(self._around(entries) @ self.probe - probed)
            room = self._around(np.abs(entries)) @ self.probe
            return not np.count_nonzero(~(gaps - tolerance * room <= 0)) and room.sum() < np.inf

    def _around(self, entries: Vector) -> Any:
        """The constructor's checks take longer than a small Jacobian does."""
        matrix = object.__new__(type(self.template))
        vars(matrix).update(vars(self.template))
        matrix.data = entries
        return matrix

    def matrix(self, entries: Vector) -> Any:
        """Without zeros, so that the result does not depend on the calls before."""
        matrix = self._around(entries)
        matrix.indices, matrix.indptr = matrix.indices.copy(), matrix.indptr.copy()
        if np.count_nonzero(entries == 0):
            matrix.eliminate_zeros()
        return matrix
