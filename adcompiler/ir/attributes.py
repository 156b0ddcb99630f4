"""The constants that operations carry beside their arguments. `operations` says which has what."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Failure:
    """What a failed `check` raises."""

    error: type[BaseException]
    message: str


@dataclass(frozen=True)
class Trips:
    step: int = 1
    independent: bool = False  # no trip touches memory that another writes
    unordered: bool = False  # trips meet only in sums, so they may run in any order
    checkpointed: bool = False  # the reverse sweep runs each trip again, rather than record it
    parallel: bool = False  # the user wrote `prange`
    in_threads: bool = False  # each trip may run in a thread of its own


ALONE = Trips(independent=True)


class Reduction(NamedTuple):
    fn: Callable[..., Any]  # np.sum, np.max or np.min
    axes: tuple[int, ...]


class Products(enum.StrEnum):
    CAREFUL = "careful"  # zero times infinity or NaN is zero


class Store(enum.StrEnum):
    SET = "setitem"
    ADD = "accumulate"  # in which zero times infinity or NaN is zero
    ADD_PLAINLY = "plainly"


class Reuse(enum.StrEnum):
    SCRATCH = "scratch"  # the next trip may take the same memory


class DeterminantPart(enum.StrEnum):
    VALUE = "value"
    SIGN = "sign"
    LOG = "log"


@dataclass(frozen=True)
class Python:
    """An expression for the interpreter. `_0`, `_1`, ... stand for the operation's arguments.

    Its other names are builtins, `np`, and what `runtime.effects` exports.
    """

    text: str
    sends: bool = False  # what it is given may come back through another call
    receives: bool = False  # its result may hold what another call has sent
    inert: bool = False  # its result is a count, an index or a truth value, with no derivative


SAME_OBJECT = Python("(_0 is _1)", inert=True)


@dataclass(eq=False)
class Function:
    """What an `invoke` calls. Its body reads nothing from outside, and acts on nothing there.

    An argument that it writes shares no memory with another. It may call itself.
    """

    name: str
    body: Any = None  # a Block, or None while that is being built
    role: str = ""  # which part of the helper's derivative it is, if any
    in_cycle: bool = False  # a derivative's function that may lead back to itself through others
    facts: dict[Any, Any] = field(default_factory=dict, repr=False)  # what analyses have found

    @property
    def __name__(self) -> str:
        return f"{self.name}_{self.role}" if self.role else self.name


class Seed(NamedTuple):
    generator: str
    make: Callable[..., Any]
    seed: Any


class Draw(NamedTuple):
    generator: str
    method: str
    lengths: tuple[Any, ...]
    args: tuple[Any, ...]
    keywords: dict[str, Any]
