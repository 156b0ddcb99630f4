"""The lines through a point along which its neighbours lie."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.singular.neighbours import Vector
from adcompiler.transforms.conditions import TINY

FARTHER = 8.0
SLACK = 1e-5  # of a constraint that a point is taken to meet


def scales(parts: Sequence[Vector], has_threshold: bool) -> Iterator[Vector]:
    """Guesses at the distance over which each entry matters. `parts` has one vector for each leaf.

    An entry sets its own scale, and a zero takes after the rest of its array. But tiny entries may
    stand for zero as well, so then a second guess is one.
    """
    sizes = [np.where(np.isfinite(part), np.abs(part), 0.0) for part in parts]
    usual = [min(1.0, size[size > 0].mean()) if size.any() else 1.0 for size in sizes]
    first = np.concatenate(
        [np.where(size > 0, size, u) for size, u in zip(sizes, usual, strict=True)]
    )
    yield first
    is_zero = np.concatenate(sizes) <= (TINY if has_threshold else 0.0)
    if (is_zero & (first < 1e-2)).any():
        yield np.where(is_zero, 1.0, first)


def finer_scales(point: Vector, scale: Vector) -> Iterator[Vector]:
    """Further guesses for its zeros, which may be rates per second, or energies in joules."""
    for k in range(1, 8) if not point.all() else ():
        yield np.where(point == 0, scale * 2.0 ** (-13 * k), scale)


def random_direction(point: Vector, scale: Vector | float, seed: int) -> Vector:
    """Zeros all move up, so that one side is inside a domain that ends there."""
    rng = np.random.default_rng(seed)
    sides = np.where(point == 0, 1.0, rng.choice([-1.0, 1.0], point.size))
    return sides * rng.uniform(0.5, 1.0, point.size) * scale


def directions(point: Vector, scale: Vector, tangent: Vector | None) -> list[Vector]:
    """The first is along the tangent, if one is given."""
    first, other = (random_direction(point, scale, seed) for seed in (0, 1))
    turned = np.roll(first / scale, 1) * scale  # its entries rank otherwise
    found = [first, turned, other]
    if tangent is not None:
        found.insert(0, tangent / np.max(np.abs(tangent) / scale))
    return found[: 3 if point.size > 1 else 1]


def constraints(arrays: Sequence[Vector]) -> Iterator[Callable[[Vector], Vector]]:
    """For each that the point meets, what turns a direction so that it goes on to meet it.

    A function may insist on shares that sum to one, on a unit vector, or on a symmetric matrix.
    """
    if not any(np.ndim(x) for x in arrays):
        arrays = [np.array(arrays)]
    ends = np.cumsum([x.size for x in arrays])[:-1]
    for keep in _keeping_sums, _keeping_lengths, _keeping_symmetry:
        if any(keep(x, x) is not None for x in arrays):

            def turned(direction: Vector, keep: Any = keep) -> Vector:
                parts = zip(arrays, np.split(direction, ends), strict=True)
                pairs = ((keep(x, d.reshape(x.shape)), d) for x, d in parts)
                return np.concatenate([d if kept is None else kept.ravel() for kept, d in pairs])

            yield turned


def _keeping_sums(x: Vector, d: Vector) -> Vector | None:
    """The entries give way in proportion, so that zeros still move up."""
    for axis in (-1, 0, None) if x.size > 1 else ():
        if np.allclose(x.sum(axis), 1.0, SLACK):
            return d - x * d.sum(axis, keepdims=True)
    return None


def _keeping_lengths(x: Vector, d: Vector) -> Vector | None:
    is_unit = x.size > 1 and np.allclose((x * x).sum(-1), 1.0, SLACK)
    return d - x * (x * d).sum(-1, keepdims=True) if is_unit else None


def _keeping_symmetry(x: Vector, d: Vector) -> Vector | None:
    is_square = x.ndim > 1 and x.shape[-1] == x.shape[-2]
    return np.triu(d) + np.triu(d, 1).mT if is_square and np.allclose(x, x.mT, SLACK) else None
