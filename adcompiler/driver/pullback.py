"""The pullback that `value_and_pullback` returns."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.driver.options import Wrt
from adcompiler.driver.recorded import bare, shaped_like
from adcompiler.dynamic import call
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.runtime import trees
from adcompiler.runtime.memory import allocate


class Pullback:
    """From the adjoint of a value to the gradient. `free`, `with` or dropping it releases it."""

    _adcompiler_leaf = True

    def __init__(
        self,
        sweep: Callable[[list[Any]], list[Any]],
        value: Any,
        inputs: list[Any],
        wrt: Wrt,
        persistent: bool,
        nbytes: int,
    ) -> None:
        """`sweep` goes from the adjoints of `value`'s leaves, or None, to those of `inputs`."""
        content = sweep, trees.mapped(value, _outline), [trees.mapped(x, _outline) for x in inputs]
        self._allocation = allocate("pullback", content, nbytes)
        self._release = weakref.finalize(self, self._allocation.release)
        self._is_several = isinstance(wrt, tuple)
        self._persistent = persistent

    @as_is
    def __call__(self, cotangent: Any) -> Any:
        sweep, value, inputs = self._allocation.live_content()
        seeds = _summed_by_leaf(value, cotangent)
        if not self._persistent:
            self.free()
        adjoints = iter(sweep(seeds))
        gradients = tuple(shaped_like(argument, adjoints) for argument in inputs)
        return gradients if self._is_several else gradients[0]

    @as_is
    def free(self) -> None:
        self._allocation.mark_dead()
        self._release()

    def __enter__(self) -> Pullback:
        return self

    @as_is
    def __exit__(self, *_: object) -> None:
        if self._release.alive:
            self.free()


def _outline(leaf: Any) -> Any:
    """A new stand-in with the shape and type of a leaf, that keeps none of its memory alive."""
    if not trees.is_float(leaf):
        return None
    if trees.is_labelled(leaf):
        return trees.relabelled(leaf, _outline(leaf.to_numpy()))
    return np.broadcast_to(np.zeros((), np.result_type(leaf)), np.shape(leaf))


def _summed_by_leaf(value: Any, cotangent: Any) -> list[Any]:
    """A list that the value holds twice gets the sum of two cotangents."""
    totals: dict[int, Any] = {id(leaf): None for leaf in trees.leaves(value)}
    for leaf, part in trees.aligned(value, cotangent, "cotangent", repeats=True):
        if part is not None:
            total = totals[id(leaf)]
            totals[id(leaf)] = bare(part) if total is None else call(np.add, total, bare(part))
    return [totals[id(leaf)] for leaf in trees.leaves(value)]
