"""Random generators from outside. Generated code draws from copies, which it can throw away."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np


def _state(generator: Any) -> Any:
    is_legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_is_same(a[key], b[key]) for key in a)
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a == b)


class Borrowed:
    """Those of one call."""

    def __init__(self) -> None:
        self._taken: list[tuple[Any, Any, Any]] = []  # each generator, its state, and its copy
        self._is_settled = False

    def take(self, generator: Any) -> Any:
        self._taken.append((generator, _state(generator), own := copy.deepcopy(generator)))
        return own

    def settle(self) -> None:
        """Move each on as far as its copy. Raises if something else has drawn from it."""
        if self._is_settled:
            return
        for k, (generator, state, own) in enumerate(self._taken):
            if not _is_same(_state(generator), state):
                self._give_back(self._taken[:k])
                raise NotImplementedError("a random generator is in use elsewhere")
            _restore(generator, _state(own))
        self._is_settled = True

    def undo(self) -> None:
        if self._is_settled:
            self._give_back(self._taken)
            self._is_settled = False

    @staticmethod
    def _give_back(taken: list[tuple[Any, Any, Any]]) -> None:
        for generator, state, _ in taken:
            _restore(generator, state)
