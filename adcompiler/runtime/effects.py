"""Calls from generated code to Python. Each happens once, however often that code is run.

Generated code is run again for checkpoints, for more columns of a Jacobian, and when one of its
assumptions fails. Such a run finds the results of the calls that were made already in a log.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

__all__ = ["checked"]


class Made(NamedTuple):
    fn: Any
    result: Any
    error: Exception | None = None

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class Log:
    """`log(fn, *args)` is `fn(*args)`, unless an earlier run has come this far."""

    def __init__(self) -> None:
        self.made: list[Made] = []
        self.place = 0

    def __call__(self, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.place == len(self.made):
            try:
                self.made.append(Made(fn, fn(*args, **kwargs)))
            except Exception as error:
                self.made.append(Made(fn, None, error))
        self.place += 1
        return self.made[self.place - 1].outcome()

    def at(self, place: int) -> Log:
        """Go back to where so many calls had been made."""
        self.place = place
        return self


class Unforeseen(Exception):
    """The result of the last call is not of the kind that the code was compiled for."""


def kind_of(value: Any) -> str:
    """All that compiled code assumes about a number or an array."""
    if type(value) is np.ndarray:
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    return type(value).__name__


def checked(value: Any, kind: str) -> Any:
    if kind_of(value) != kind:
        raise Unforeseen(kind_of(value))
    return value
