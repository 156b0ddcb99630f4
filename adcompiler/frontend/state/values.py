"""What the partial evaluator knows of a Python value.

A value is an IR variable, a constant that stands for itself, a tuple or slice of values, or
one of the classes below. Only IR variables are left at run time.
"""

from __future__ import annotations

import enum
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler.frontend.source import Source
from adcompiler.ir.nodes import Atom, Var, is_number
from adcompiler.ir.types import Array, Scalar

Value = Any


class Missing(enum.Enum):
    UNBOUND = "a variable or field that has no value"
    UNREAD = "a value that nothing will read, such as the result before any `return`"


@dataclass(eq=False)
class Ref:
    """A mutable object: a list, dict, record or function's frame. Its fields are values."""

    cls: type
    fields: dict[Any, Value]
    age: int
    # Where paths that hold different objects meet, a stand-in holds a copy of their fields.
    # That is sound only while neither it nor the originals change.
    originals: tuple[Ref, ...] = ()
    stand_ins: list[Ref] = field(default_factory=list)
    frozen: bool = False
    stale: bool = False
    was_read: bool = False
    sites: tuple[Any, ...] = ()  # where it was made: an expression, or for a record its class
    pool: Any = None  # the `Pool` that holds its fields instead, in the row `index`
    index: Atom = None
    last_read: Any = None  # the entries of such a dict
    name: str | None = None  # of the first variable to hold it


class Items(tuple[Value, ...]):
    """The content of a list whose length is known."""


class Label(str):
    """The name of a random generator that the function has made. It stands for the latest one."""

    age: int


@dataclass(eq=False)
class Rows:
    """The content of a list whose length is not known: one IR list for each leaf of `element`."""

    element: Any  # a Form
    columns: tuple[Var, ...]


@dataclass(eq=False)
class Maybe:
    """`value` if `flag` holds, and otherwise `absent`: None or unbound."""

    flag: Atom
    value: Value
    absent: Any


@dataclass(eq=False)
class Poison:
    """A value with no single type. That is harmless unless it is used."""

    reason: str
    cures: tuple[Any, ...] = ()  # as for `Curable`


@dataclass(eq=False)
class Opaque:
    """An object that only Python can look into. `cls` is `object` if its class is not known.

    Either `gather` has it, in the local `ahead`, or `spell` writes an expression for it. With an
    `index`, that local is a list and this is one of its items.
    """

    cls: type
    spell: Callable[[Any], str] | None = None
    sample: Any = Missing.UNBOUND
    ahead: str | None = None
    index: Atom | None = None
    fold: Callable[[], Any] | None = None  # gives it as a constant, or refuses


@dataclass(eq=False)
class Choice:
    """One of a few constants, such as names or functions. `Machine.number_of` numbers them."""

    number: Atom
    options: tuple[Any, ...]
    age: int


@dataclass(eq=False)
class Scope:
    """One run of a function or comprehension."""

    frame: Ref
    names: frozenset[str]
    parent: Scope | None
    function: types.FunctionType  # the outermost one, which has the globals and closure cells
    source: Source
    is_library: bool
    first_argument: Value = None  # for `super()`
    on_yield: Callable[[Value], Any] | None = None
    may_stop: bool = False  # `on_yield` says whether the generator is to go on


@dataclass(eq=False)
class Closure:
    """A function that was defined in the code being compiled."""

    node: Any
    scope: Scope
    defaults: dict[str, Value]


@dataclass(eq=False)
class Partial:
    """A function with some arguments given: a bound method, or a `functools.partial`."""

    function: Value
    args: tuple[Value, ...]
    kwargs: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Builtin:
    """A function that the evaluator itself carries out, as `run(machine, *args, **kwargs)`."""

    run: Callable[..., Value]


@dataclass(eq=False)
class Counted:
    """An iterable whose items are `item(i)` for `i` in `range(start, stop, step)`."""

    start: Atom
    stop: Atom
    step: int
    item: Callable[[Atom], Value]
    is_range: bool = False
    is_plain: bool = False  # a range with these very bounds
    unroll: bool = False  # `item` needs a constant
    parallel: bool = False
    after: Callable[[], Any] = lambda: None  # checks that the source stayed as it was


@dataclass(eq=False)
class Stream:
    """An iterable that hands each of its items to a callback: a generator."""

    run: Callable[[Callable[[Value], Any], bool], None]  # with the flag, until that gives False


@dataclass(eq=False)
class Iterator:
    """An iterable that is used up by one pass."""

    items: Counted | Stream
    age: int
    used: bool = False
    taken: Ref | None = None  # how many items `next` has had, as the field "count"


@dataclass(eq=False)
class Managed:
    """A context manager that the evaluator itself carries out, as `run(body)`."""

    run: Callable[[Callable[[Value], None]], None]


@dataclass(eq=False)
class Super:
    cls: type
    instance: Value


ABSTRACT = (Var, Ref, Maybe, Poison, Closure, Partial, Builtin, Counted, Stream, Iterator, Super)
ABSTRACT += (Opaque, Choice, Managed)  # type: ignore[assignment]


def is_constant(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    return not isinstance(value, ABSTRACT)


def is_whole(value: Value) -> bool:
    """Whether Python would be handed the very object, and not a copy."""
    return isinstance(value, Opaque) or is_constant(value) and not isinstance(value, tuple)


def class_at_run_time(value: Value) -> type:
    """Its class, or one that stands for those of a number. `object` if that is not known."""
    if isinstance(value, Opaque | Ref):
        return value.cls
    if isinstance(value, Var):
        number = value.type.dtype.type()
        if not isinstance(value.type, Scalar):
            return np.ndarray
        return type(number.item() if value.type.origin == "python" else number)
    return object if isinstance(value, ABSTRACT) else type(value)


def is_scalar(value: Value) -> bool:
    return isinstance(value.type, Scalar) if isinstance(value, Var) else is_number(value)


def is_array(value: Value) -> bool:
    return isinstance(value, Var) and isinstance(value.type, Array)


def is_numeric(value: Value) -> bool:
    return isinstance(value, Var) or is_number(value)


def is_list(value: Value) -> bool:
    return isinstance(value, Ref) and value.cls is list


def is_dict(value: Value) -> bool:
    return isinstance(value, Ref) and value.cls is dict


def is_record(value: Value) -> bool:
    return isinstance(value, Ref) and value.cls not in (list, dict)
