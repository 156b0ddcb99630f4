"""Groups the columns of a pattern so that no two of a group share a row."""

from __future__ import annotations

import itertools

import numpy as np

from adcompiler.sparsity.products import Vector


def colours(rows: Vector, columns: Vector, shape: tuple[int, int]) -> Vector:
    """A colour for each column: the lowest that none of its rows has seen yet."""
    order = np.argsort(columns, kind="stable")
    listed = rows[order].tolist()
    ends = np.cumsum(np.bincount(columns, minlength=shape[1])).tolist()
    seen, found = [0] * shape[0], []  # each row's colours, as the bits of an integer
    for start, end in itertools.pairwise([0, *ends]):
        mine, taken = listed[start:end], 0
        for row in mine:
            taken |= seen[row]
        lowest = ~taken & (taken + 1)
        for row in mine:
            seen[row] |= lowest
        found.append(lowest.bit_length() - 1)
    return np.array(found, np.intp)


def crowded_rows(rows: Vector, columns: Vector, height: int, pull_cost: int) -> Vector:
    """Which rows are better read from the transpose, since each entry of a row needs a colour."""
    counts = np.bincount(rows, minlength=height)
    best = most = int(counts.max(initial=0))
    cheapest = best
    for limit in {0, *(int(counts[counts <= 1 << k].max(initial=0)) for k in range(32))} - {most}:
        pulls = int(np.bincount(columns[counts[rows] > limit]).max())
        # Going both ways takes a second program, so it has to save half.
        if (cost := 2 * (limit + pull_cost * pulls) + 8) < cheapest:
            best, cheapest = limit, cost
    return counts > best
