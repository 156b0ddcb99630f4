"""A structure as one vector, for optimisers. Both directions can be differentiated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.driver.objects import relinked, with_floats
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError


def flatten(tree: Any) -> tuple[np.ndarray, Callable[[Any], Any]]:
    """The floats of `tree` as a vector of float64, and the function that puts such a vector back.

    A gradient flattens in the same order as its argument. A complex leaf gives its real parts,
    then its imaginary parts. What is not a float is carried along, and what an object has
    made from its own floats, as in `__post_init__` or a closure, is made from the new ones.
    """
    return flattened(tree, with_floats)


def flattened(tree: Any, rebuilt: Any) -> tuple[np.ndarray, Callable[[Any], Any]]:
    leaves = list(trees.leaves(tree))
    template = relinked(tree, leaves)
    parts = [_real_entries(leaf) for leaf in leaves]
    ends = np.cumsum([0, *map(len, parts)]).tolist()

    def unflatten(vector: Any) -> Any:
        vector = np.asarray(vector)
        if vector.shape != (ends[-1],):
            raise ArgumentError(f"the vector must have shape ({ends[-1]},), not {vector.shape}")
        spans = zip(leaves, ends, ends[1:], strict=False)
        return rebuilt(template, [_like(leaf, vector[i:j]) for leaf, i, j in spans])

    return np.concatenate([np.zeros(0), *parts]), unflatten


def _real_entries(leaf: Any) -> np.ndarray:
    entries = np.asarray(leaf).ravel()
    return np.concatenate([entries.real, entries.imag]) if entries.dtype.kind == "c" else entries


def _like(leaf: Any, entries: np.ndarray) -> Any:
    dtype = np.asarray(leaf).dtype
    if dtype.kind == "c":
        entries = entries[: len(entries) // 2] + 1j * entries[len(entries) // 2 :]
    if np.isscalar(leaf):
        return type(leaf)(entries[0])  # type: ignore[call-arg]
    array = entries.astype(dtype).reshape(leaf.shape)
    return trees.relabelled(leaf, array) if trees.is_labelled(leaf) else array
