"""How the result of each transform reads as vectors, and how a limit is put back into its form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.driver.actions import Found
from adcompiler.driver.recorded import bare, bare_leaves
from adcompiler.dynamic import call
from adcompiler.runtime import trees
from adcompiler.singular.neighbours import Sample, Vector, Verdict


def flat(leaves: Sequence[Any]) -> Vector:
    """A complex number is a pair of entries."""
    parts = [np.ravel(leaf) for leaf in leaves]
    reals = [p.astype(complex).view(float) if p.dtype.kind == "c" else p for p in parts]
    return np.concatenate([np.empty(0), *reals], dtype=float)


def parts_like(leaves: Sequence[Any], vector: Vector) -> Iterator[Any]:
    """The reverse of `flat`, with the class, type and layout of each leaf."""
    start = 0
    for leaf in leaves:
        like = bare(leaf)
        is_complex = np.iscomplexobj(like)
        entries = vector[start : (start := start + np.size(like) * (1 + is_complex))]
        entries = entries.copy().view(complex) if is_complex else entries
        if isinstance(like, np.ndarray):
            part = np.empty_like(like)
            part[...] = entries.reshape(like.shape)
        else:
            part = type(like)(entries[0])
        yield trees.relabelled(leaf, part) if trees.is_labelled(leaf) else part


def _noise(count: int) -> Vector:
    return np.random.default_rng(1).uniform(0.5, 1.5, count)


class OfGradient:
    tangent: Vector | None = None
    follows_its_tangent = False  # its slopes are known only on a line along that

    def vector(self, found: Found) -> Vector:
        return flat(bare_leaves(found.derivative))

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        """Some mixture of the values, and its slope along the line."""
        return values, np.array([vector @ line])

    def sample(self, found: Found, line: Vector, units: Vector) -> Sample:
        values, vector = flat(bare_leaves(found.value)), self.vector(found)
        if not values.size:  # such as `return 0`
            values = np.array([found.value if np.isscalar(found.value) else 0.0], float)
        heights, slopes = self.slopes(found, vector, values, line)
        return Sample(values, vector * self.weights(found, units), heights, slopes, found)

    def weights(self, found: Found, units: Vector) -> Any:
        """What makes its entries comparable, given the scale of each entry of the point."""
        return units

    def has_rows(self, found: Found) -> bool:
        """Whether its vector is made of rows, each with one slope for each entry of the point."""
        return True

    def limit(self, found: Found, verdict: Verdict, units: Vector) -> Any:
        assert verdict.derivative is not None
        leaves = list(trees.leaves(found.derivative))
        vector = verdict.derivative / self.weights(found, units)
        return trees.substituted(found.derivative, parts_like(leaves, vector))


class OfTangent(OfGradient):
    tangent: Vector
    follows_its_tangent = True

    def __init__(self, tangent: Vector) -> None:
        self.tangent = tangent

    def weights(self, found: Found, units: Vector) -> Any:
        return 1.0 if self.follows_its_tangent else units

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        k = np.argmax(np.abs(self.tangent))
        return values, vector * (line[k] / self.tangent[k])


class OfHessianProduct(OfTangent):
    follows_its_tangent = False

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        return np.array([values @ self.tangent]), np.array([vector @ line])  # it is symmetric


class OfJacobian(OfGradient):
    def weights(self, found: Found, units: Vector) -> Any:
        first = bare_leaves(found.derivative)[0]
        return np.resize(units, np.size(first)) if self.has_rows(found) else 1.0

    def has_rows(self, found: Found) -> bool:
        first, *others = bare_leaves(found.derivative)
        return not others and not np.iscomplexobj(first)

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        blocks = (block for block in bare_leaves(found.derivative) if np.size(block))
        slopes = []
        for y in bare_leaves(found.value):
            total, start = np.zeros(np.size(y), np.result_type(y, float)), 0
            while start < line.size and total.size:
                block = np.reshape(next(blocks), (total.size, -1))
                if np.iscomplexobj(block) and not np.iscomplexobj(y):
                    block = np.ascontiguousarray(block, complex).view(float)
                total += block @ line[start : (start := start + block.shape[1])]
            slopes.append(total)
        return values, flat(slopes)


class OfSparseMatrix(OfGradient):
    """Its pattern differs from point to point, so it is judged by a product with a vector."""

    def weights(self, found: Found, units: Vector) -> Any:
        return 1.0

    def has_rows(self, found: Found) -> bool:
        return False

    def vector(self, found: Found) -> Vector:
        return flat([found.derivative @ _noise(found.derivative.shape[1])])

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        return values, found.derivative @ line

    def limit(self, found: Found, verdict: Verdict, units: Vector) -> Any:
        return sum(weight * sample.found.derivative for weight, sample in verdict.terms)


class OfPullback(OfGradient):
    """It is judged by the gradient of a random mixture of the values."""

    def _weights(self, found: Found) -> Vector:
        return _noise(flat(leaves := bare_leaves(found.value)).size) * np.isfinite(flat(leaves))

    def vector(self, found: Found) -> Vector:
        seeds = parts_like(bare_leaves(found.value), self._weights(found))
        return flat(found.derivative(list(seeds)))

    def slopes(self, found: Found, vector: Vector, values: Vector, line: Vector) -> tuple[Any, Any]:
        return np.array([np.nan_to_num(values) @ self._weights(found)]), np.array([vector @ line])

    def limit(self, found: Found, verdict: Verdict, units: Vector) -> Any:
        return functools.partial(
            _mixed, [(w, sample.found.derivative) for w, sample in verdict.terms]
        )


def _mixed(terms: list[tuple[float, Callable[..., list[Any]]]], seeds: list[Any]) -> list[Any]:
    weights, adjoints = [weight for weight, _ in terms], [sweep(seeds) for _, sweep in terms]
    return [call(_weighted_sum, weights, parts) for parts in zip(*adjoints, strict=True)]


def _weighted_sum(weights: list[float], parts: Sequence[Any]) -> Any:
    total = parts[0] * weights[0]
    for k in range(1, len(parts)):
        total = total + parts[k] * weights[k]
    return np.asarray(total) if isinstance(parts[0], np.ndarray) else total
