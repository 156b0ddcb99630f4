"""Types of IR values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Origin = Literal["python", "numpy", "either"]
Layout = Literal["contiguous", "ordered", "any"]
LAYOUTS: tuple[Layout, ...] = ("contiguous", "ordered", "any")


@dataclass(frozen=True)
class Scalar:
    """A number. Python's differ from NumPy's in how they promote and when they raise."""

    dtype: np.dtype[Any]
    origin: Origin = "numpy"

    def __hash__(self) -> int:
        return self.dtype.num + len(self.origin)  # the builder asks for it at every step

    def __str__(self) -> str:
        if self.dtype.kind == "O":
            return "object"
        if self.origin == "python":
            return type(self.dtype.type().item()).__name__
        return self.dtype.name + ("?" if self.origin == "either" else "")


@dataclass(frozen=True)
class Array:
    """An array. A length is None unless it is known.

    `layout` is what is known of the user's array: C-contiguous, strided with its axes in C
    order, or nothing. It decides whether `reshape` is a view.
    """

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    layout: Layout = "contiguous"

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(':' if n is None else str(n) for n in self.shape)}]"


@dataclass(frozen=True)
class ListOf:
    """A list whose length shows only at run time."""

    element: Type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    def __str__(self) -> str:
        return f"list[{self.element}]"


@dataclass(frozen=True)
class Pointer:
    """A flat block of memory, indexed with no checks: a tape, or an array in native code."""

    element: Type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    def __str__(self) -> str:
        return f"pointer[{self.element}]"


@dataclass(frozen=True)
class Record(Pointer):
    """Values that a forward sweep keeps together. Only it and its reverse know the fields."""

    floats: int = 0  # how many it has, if it has nothing else

    def __str__(self) -> str:
        return "record"


Type = Scalar | Array | ListOf | Pointer

BOOL = Scalar(np.dtype(bool), "python")
INT = Scalar(np.dtype(np.int64), "python")
FLOAT = Scalar(np.dtype(np.float64), "python")
COMPLEX = Scalar(np.dtype(np.complex128), "python")
OBJECT = Scalar(np.dtype(object), "python")  # any other Python object, which only Python reads
RECORD = Record(Scalar(np.dtype(np.int64)))
PYTHON_SCALARS: dict[type, Scalar] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtype.str[1:] in "b1 i1 i2 i4 i8 u1 u2 u4 f4 f8 c16".split()


def is_inexact(kind: Type) -> bool:
    """Whether values of this type, or what they hold, can have a derivative."""
    return kind.dtype.kind in "fc"


def is_complex(kind: Type) -> bool:
    return kind.dtype.kind == "c"


def may_vary(kind: Type) -> bool:
    """An object has no derivative, but it can carry a varied value, as text does."""
    return kind.dtype.kind in "fcO"


def shape_of(kind: Type) -> tuple[int | None, ...]:
    return kind.shape if isinstance(kind, Array) else ()


def fits(a: Type, b: Type) -> bool:
    """Whether the two are stored alike, so that one can stand for the other with no cast."""
    if isinstance(a, ListOf | Pointer):
        return type(a) is type(b) and fits(a.element, b.element)  # type: ignore[union-attr]
    return type(a) is type(b) and a.dtype == b.dtype and len(shape_of(a)) == len(shape_of(b))


def join(a: Type, b: Type) -> Type | None:
    """The type of a variable that holds an `a` on one path and a `b` on another, if any."""
    if a == b:
        return a
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        if a.dtype == b.dtype:
            return Scalar(a.dtype, "either")
        if OBJECT in (a, b):
            return None
        narrow, wide = sorted((a, b), key=lambda kind: "buifc".index(kind.dtype.kind))
        if narrow.dtype.kind == "b" or wide.dtype.itemsize < 8:
            return None
        if narrow.dtype.kind == "f" and narrow.dtype.itemsize < 8:
            return None
        return Scalar(wide.dtype, a.origin if a.origin == b.origin else "either")
    if isinstance(a, Array) and isinstance(b, Array) and fits(a, b):
        shape = tuple(n if n == m else None for n, m in zip(a.shape, b.shape, strict=True))
        return Array(a.dtype, shape, max(a.layout, b.layout, key=LAYOUTS.index))
    return None
