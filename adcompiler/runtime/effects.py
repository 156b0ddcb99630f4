"""Calls from generated code to Python. Each happens once, however often that code is run.

Generated code is run again for checkpoints, for more columns of a Jacobian, and when one of its
assumptions fails. Such a run finds the results of the calls that were made already in a log.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

__all__ = ["checked", "item"]

LONGEST_TUPLE = 16  # whose items are told apart
END = object()  # in the log, for an iterator that had no more
REALS = frozenset({"float", "float64", "int", "int64"})

# What was called, the object that it was about if the function alone does not say, its result,
# and what it raised.
Made = tuple[Any, Any, Any, BaseException | None]


class Log:
    """`log(fn, *args)` is `fn(*args)`, unless an earlier run has come this far."""

    __slots__ = ("frames", "last", "made", "place")

    def __init__(self, frames: Sequence[Callable[..., Any]] = (), made: Any = None) -> None:
        self.frames = frames  # each makes a call as if from one of the user's lines
        self.made: list[Made] = [] if made is None else made
        self.place = 0
        self.last: Any = None

    def __call__(self, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._once(fn, None, fn, args, kwargs)

    def about(self, fn: Any, subject: Any, /, *args: Any) -> Any:
        """For `iter` and `next`, which generated code also carries out by itself."""
        return self._once(fn, subject, fn, (subject, *args), {})

    def from_line(self, frame: int, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For a function that looks at who called it, as `logging` and `warnings` do."""
        return self._once(fn, None, self.frames[frame], (fn, args, kwargs), {})

    def advance(self, iterator: Any) -> bool:
        """Whether there is another item, which is then `last`."""
        self.last = self._once(Log.advance, iterator, next, (iterator, END), {})
        return self.last is not END

    def later(self, fn: Any, /, *args: Any) -> None:
        """Note a change to an object, for `finish` to make."""
        self._once(Log.later, None, _own, (fn, *args), {})

    def enter(self, manager: Any) -> Any:
        return self._once(Log.enter, manager, type(manager).__enter__, (manager,), {})

    def leave(self, manager: Any) -> None:
        self._once(Log.leave, manager, type(manager).__exit__, (manager, None, None, None), {})

    def _once(self, fn: Any, subject: Any, run: Any, args: Any, kwargs: Any) -> Any:
        if self.place == len(self.made):
            try:
                result = run(*args, **kwargs)
            except Exception as error:
                self.made.append((fn, subject, None, error))
            else:  # the callee may fill the same array again
                kept = result.copy("K") if type(result) is np.ndarray else result
                self.made.append((fn, subject, kept, None))
        self.place += 1
        return outcome(self.made[self.place - 1])

    def rewound(self) -> Log:
        """The same log, for one more run. Runs in several threads do not share their place."""
        return type(self)(self.frames, self.made)

    def at(self, place: int) -> Log:
        """Go back to where so many calls had been made."""
        self.place = place
        return self


def _own(*values: Any) -> tuple[Any, ...]:
    """Generated code may write to an array again."""
    return tuple(
        x.copy() if type(x) is np.ndarray else _own(*x) if type(x) is tuple else x for x in values
    )


def finish(made: Sequence[Made]) -> None:
    """Make the changes that were left for the end."""
    for kind, _, change, _ in made:
        if kind is Log.later:
            change[0](*change[1:])


def abandon(made: Sequence[Made], error: BaseException) -> None:
    """Leave each `with` that is still open, as an error that nothing catches would."""
    managers = []
    for fn, manager, _, failure in made:
        if fn is Log.enter and failure is None:
            managers.append(manager)
        elif fn is Log.leave:
            managers.pop()
    for manager in reversed(managers):
        manager.__exit__(type(error), error, error.__traceback__)


def outcome(made: Made) -> Any:
    if (error := made[3]) is not None:
        raise error
    return made[2]


class Unforeseen(Exception):
    """Python gave a value of another kind than the code was compiled for."""

    def __init__(self, value: Any, site: int | None) -> None:
        super().__init__(f"a call to Python gave a {kind_of(value)}, which was not foreseen")
        self.value, self.site = value, site


def kind_of(value: Any) -> str:
    """All that compiled code assumes about a value."""
    cls = type(value)
    if cls is np.ndarray:
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    if cls is tuple and len(value) <= LONGEST_TUPLE:
        return f"({', '.join(map(kind_of, value))})"
    if cls is int and value.bit_length() >= 62:
        return "large int"
    return cls.__qualname__


def checked(value: Any, kind: str, site: int | None = None) -> Any:
    """`value`, if it is of this kind. An array comes as a copy, and any "real" as a float."""
    if (found := kind_of(value)) == kind:
        return value.copy() if type(value) is np.ndarray else value
    if kind == "real" and found in REALS:
        return float(value)
    raise Unforeseen(value, site)


def item(container: Any, key: Any) -> Any:
    """`container[key]`, unless that would add an entry."""
    if isinstance(container, collections.defaultdict) and key not in container:
        raise NotImplementedError("a defaultdict gains an entry")
    return container[key]
