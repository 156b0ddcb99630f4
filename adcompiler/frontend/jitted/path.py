"""What Numba's meaning needs from either way of evaluating a function."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

if TYPE_CHECKING:
    from adcompiler.frontend.jitted.calls import Body
    from adcompiler.frontend.jitted.functions import Function

Value = Any  # a real value, or what the typed path knows of one

BOOL, I64, U32, U64, F64, C128 = map(np.dtype, "? i8 u4 u8 f8 c16".split())


class Kind(NamedTuple):
    """The type of a number or array. Python's numbers have the dtype that Numba gives them."""

    dtype: np.dtype[Any]
    ndim: int | None = None  # None for a number


def is_same_view(a: Any, b: Any) -> bool:
    return (a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides)


class Step:
    """A callable whose work either path does itself, as `run(path, *args, **kwargs)`."""

    def __init__(self, run: Callable[..., Value]) -> None:
        self.run = run

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("the inside of a Numba function was called outside its derivative")


class Path(abc.ABC):
    is_typed: bool  # it then has no uint64, and knows only in part how an array is laid out

    @abc.abstractmethod
    def kind(self, value: Value) -> Kind | None: ...

    @abc.abstractmethod
    def numba_type(self, value: Value) -> Any:
        """As `numba.typeof`, or None."""

    @abc.abstractmethod
    def python_class(self, value: Value) -> type | None:
        """`int`, `float` or `complex`, for a number that is not one of NumPy's."""

    @abc.abstractmethod
    def known(self, value: Value) -> Any:
        """The value, if it is the same at every run of this code; else None."""

    @abc.abstractmethod
    def entry_kind(self, container: Value) -> Kind | None:
        """That of the numbers which a list or dict holds."""

    @abc.abstractmethod
    def call(self, fn: Any, /, *args: Value, **kwargs: Value) -> Value:
        """With Python's meaning."""

    @abc.abstractmethod
    def draw(self, fn: Any, like: Any, args: Sequence[Value]) -> Value:
        """Really call a Numba function that uses its generator. `like` gives such a result too."""

    @abc.abstractmethod
    def is_constant(self, function: Function, args: Sequence[Value]) -> bool:
        """Whether nothing varied is known to reach this call, which can then simply be made."""

    @abc.abstractmethod
    def cast(self, value: Value, dtype: np.dtype[Any]) -> Value:
        """As C does: floats are truncated, and integers wrap."""

    @abc.abstractmethod
    def new_list(self, items: Sequence[Value]) -> Value: ...

    @abc.abstractmethod
    def store(self, base: Value, index: Value, value: Value) -> None: ...

    @abc.abstractmethod
    def place(self, base: Value, index: Value) -> tuple[Value, ...]:
        """`(base, index, base[index], ...)`, for `update`."""

    @abc.abstractmethod
    def update(self, op: Any, place: tuple[Value, ...], value: Value) -> None:
        """`base[index] += value` or the like, with Python's meaning."""

    @abc.abstractmethod
    def in_place(self, op: Any, target: Value, value: Value) -> Value:
        """`target += value` or the like, with Python's meaning."""

    @abc.abstractmethod
    def may_overflow(self, op: Any, a: Value, b: Value) -> bool:
        """Whether Python's own operator may give an integer of more than 64 bits."""

    @abc.abstractmethod
    def may_overlap(self, target: Value, operand: Value) -> bool: ...

    def is_same_view(self, a: Value, b: Value) -> bool:
        return is_same_view(a, b)

    @abc.abstractmethod
    def may_be_transposed(self, array: Value) -> bool: ...

    @abc.abstractmethod
    def require_divisor(self, dividend: Value, divisor: Value) -> None:
        """See that dividing these numbers raises `ZeroDivisionError` if the divisor is zero."""

    @abc.abstractmethod
    def assume(self, holds: Value, what: str) -> None:
        """Leave the call to the dynamic path if `holds` has a false entry."""

    @abc.abstractmethod
    def default(self, function: Function, name: str) -> Value: ...

    @abc.abstractmethod
    def is_pythons_set(self, value: Value) -> bool:
        """Whether it is a set whose order is that of Python's table."""

    @abc.abstractmethod
    def rely_on_globals(self, body: Body) -> None:
        """What follows holds only while the function's compilations and globals agree as now."""

    @abc.abstractmethod
    def run(self, body: Body, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        """Evaluate the rewritten function, with the globals that were frozen into it."""

    @abc.abstractmethod
    def fail(self, error: type[Exception], message: str) -> NoReturn:
        """The plain call raises."""

    @abc.abstractmethod
    def refuse(self, what: str, cause: str, help: str) -> NoReturn: ...
