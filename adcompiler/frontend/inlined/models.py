"""Classes of the libraries, written again in plain Python for the partial evaluator to inline.

A model does what its original does, or refuses. None is ever seen outside compiled code.
"""

from __future__ import annotations

import collections
from typing import Any, TypeVar

import numpy as np

from adcompiler.library.draws import DRAWS, size_of
from adcompiler.rules.limits import certainly_typed
from adcompiler.runtime import memory

LARGEST_BUFFER = 2**30  # entries
APART: set[Any] = set()

F = TypeVar("F")


def apart(fn: F) -> F:
    """Marks a function that is long and often called, so that generated code may keep it one."""
    APART.add(fn)
    return fn


def refuse(what: str) -> Any:
    """The evaluator gives up here."""
    raise NotImplementedError(what)


def drawn(generator: str, method: str, size: Any, *args: Any, **named: Any) -> Any:
    """What `generator.method(*args, size=size, **named)` gives, as floats. See `draws`."""
    raise NotImplementedError(method)


def count_buffers(change: int) -> None:
    """The evaluator keeps the number of live buffers, which must end at zero."""
    raise NotImplementedError(change)


class Model:
    original: type  # where it is always the same

    def __getattr__(self, name: str) -> Any:
        return refuse(f"`.{name}` of this object")

    def __copy__(self) -> Any:
        return refuse("a copy of this object")


def _whole(x: Any) -> Any:
    return int(x) if np.ndim(x) == 0 else x.astype(np.int64)


class _Random(Model):
    """It also has the methods of `library.draws`, whose location and scale may be varied."""

    _name: str

    def random(self, size: Any = None) -> Any:
        return drawn(self._name, "random", size)

    def standard_normal(self, size: Any = None) -> Any:
        return drawn(self._name, "standard_normal", size)

    def standard_exponential(self, size: Any = None) -> Any:
        return drawn(self._name, "standard_exponential", size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return drawn(self._name, "standard_t", size_of(size, df), df)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return drawn(self._name, "chisquare", size_of(size, df), df)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return drawn(self._name, "beta", size_of(size, a, b), a, b)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _whole(drawn(self._name, "poisson", size_of(size, lam), lam))

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _whole(drawn(self._name, "binomial", size_of(size, n, p), n, p))

    def permutation(self, x: Any) -> Any:
        n = x if np.isscalar(x) else len(x)
        order = _whole(drawn(self._name, "permutation", n, n))
        return order if np.isscalar(x) else np.asarray(x)[order]

    def shuffle(self, x: Any) -> None:
        if not isinstance(x, np.ndarray):
            refuse("`shuffle` of anything but an array")
        x[...] = x[self.permutation(len(x))]

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        n = a if np.isscalar(a) else len(a)
        picks = _whole(drawn(self._name, "choice", size, n, replace=replace, p=p))
        return picks if np.isscalar(a) else np.take(a, picks, axis=0)


class Generator(_Random):
    original = np.random.Generator

    def integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        size = size_of(size, low, 0 if high is None else high)
        return np.int64(drawn(self._name, "integers", size, low, high))


class RandomState(_Random):
    original = np.random.RandomState

    def rand(self, *shape: int) -> Any:
        return self.random(shape if shape else None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape if shape else None)

    def randint(self, low: Any, high: Any = None, size: Any = None) -> Any:
        size = size_of(size, low, 0 if high is None else high)
        return _whole(drawn(self._name, "randint", size, low, high))


def _as_method(draw: Any) -> Any:
    def method(self: _Random, *args: Any, **kwargs: Any) -> Any:
        return draw(lambda *how: drawn(self._name, *how), *args, **kwargs)

    return method


for model in (Generator, RandomState):
    for name, draw in DRAWS[model.original].items():
        setattr(model, name, _as_method(draw))


class Buffer(Model):
    """Views and aliases share `_alive`, an array of one entry. The object itself never changes."""

    original = memory.Buffer

    def __init__(self, entries: Any, alive: Any, may_be_freed: bool) -> None:
        self._entries, self._alive, self._may_be_freed = entries, alive, may_be_freed

    def __array__(self) -> Any:
        if self._alive[0] == 0:
            raise ValueError("this buffer was previously deallocated")
        return self._entries

    def __len__(self) -> int:
        return len(self.__array__())

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        part = self.__array__()[index]
        return Buffer(part, self._alive, False) if isinstance(index, slice) else part

    def __setitem__(self, index: Any, value: Any) -> None:
        self.__array__()[index] = value


def calloc(n: int, dtype: Any = float) -> Buffer:
    if n > LARGEST_BUFFER:
        raise NotImplementedError("a size that may be more than memory holds")
    count_buffers(1)
    return Buffer(np.zeros((n,), dtype), np.ones(1, np.int64), True)


def realloc(p: Buffer | None, n: int, dtype: Any = None) -> Buffer:
    if p is None:
        return calloc(n, float if dtype is None else dtype)
    old = p.__array__()
    new, common = calloc(n, old.dtype if dtype is None else dtype), min(len(old), n)
    new[:common] = old[:common]
    free(p)
    return new


def free(p: Buffer | None) -> None:
    if p is not None:
        if not p._may_be_freed or p._alive[0] == 0:
            raise ValueError("this is not a live buffer that the function allocated")
        p._alive[0] = 0
        count_buffers(-1)


class Deque(Model):
    original = collections.deque

    def __init__(self, iterable: Any = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen may not be negative")
        self._items: list[Any] = []
        self.maxlen = maxlen
        self.extend(iterable)

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self._items) > self.maxlen:
            self._items.pop(0)

    def appendleft(self, item: Any) -> None:
        self._items.insert(0, item)
        if self.maxlen is not None and len(self._items) > self.maxlen:
            self._items.pop()

    def extend(self, iterable: Any) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self) -> Any:
        return self._items.pop()

    def rotate(self, n: int = 1) -> None:
        if len(self._items) > 1:
            cut = -n % len(self._items)
            self._items = self._items[cut:] + self._items[:cut]

    def clear(self) -> None:
        self._items = self._items[:0]

    def popleft(self) -> Any:
        return self._items.pop(0)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)

    def __array__(self) -> Any:
        return np.array(self._items)

    def __getitem__(self, index: int) -> Any:
        return self._items[index + 0]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[index + 0] = item


class Records(Model):
    """A structured array that is only read, or one of its rows, as one value for each field."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns = columns

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self._columns[index]
        if np.isscalar([*self._columns.values()][0]):
            return [*self._columns.values()][index]
        return Records({name: _unwritten(part[index]) for name, part in self._columns.items()})

    def __len__(self) -> int:
        first = [*self._columns.values()][0]
        return len(self._columns) if np.isscalar(first) else len(first)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return refuse("the truth of a structured array")


def _unwritten(part: Any) -> Any:
    return part if np.isscalar(part) else np.broadcast_to(part, part.shape)


class Vectorized(Model):
    """What `np.vectorize` gives, for a function of numbers to one number."""

    original = np.vectorize

    def __init__(self, pyfunc: Any, otypes: Any = None) -> None:
        self.pyfunc, self._otypes = pyfunc, otypes

    def __call__(self, *args: Any) -> Any:
        shape = np.broadcast_shapes(*[np.shape(a) for a in args])
        lines = [np.full(shape, a).flatten() for a in args]
        if self._otypes is None:  # NumPy calls it once more, to learn the dtype
            first = self.pyfunc(*[line[0] for line in lines])
            certainly_typed(first)
            dtype = np.asarray(first).dtype
        else:
            (dtype,) = self._otypes
        result = np.empty(len(lines[0]), dtype)
        for i in range(len(result)):
            result[i] = self.pyfunc(*[line[i].item() for line in lines])
        return result.reshape(shape)


class Sparse(Model):
    """A sparse matrix that was built outside the function, by its rows."""

    def __init__(self, rows: tuple[Any, Any, Any, int], is_transposed: bool) -> None:
        self._rows, self._is_transposed = rows, is_transposed

    @property
    def shape(self) -> tuple[int, int]:
        height, width = len(self._rows[2]) - 1, self._rows[3]
        return (width, height) if self._is_transposed else (height, width)

    @property
    def T(self) -> Sparse:
        return Sparse(self._rows, not self._is_transposed)

    def dot(self, other: Any) -> Any:
        return self @ other

    def __matmul__(self, other: Any) -> Any:
        (data, columns, starts, _), x = self._rows, np.asarray(other)
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError("the shapes of a product do not match")
        y = np.zeros((self.shape[0], *x.shape[1:]), np.result_type(data, x))
        for i in range(len(starts) - 1):
            for k in range(starts[i], starts[i + 1]):
                if self._is_transposed:
                    y[columns[k]] += data[k] * x[i]
                else:
                    y[i] += data[k] * x[columns[k]]
        return y
