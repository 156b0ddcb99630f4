"""`@callback`: a Python function that a kernel calls.

Arguments and results cross as eight-byte words. An object is its place in a table of the run, a
complex number two floats, and an array its address and lengths.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler.runtime.effects import Unforeseen
from adcompiler.runtime.native import arena as layout
from adcompiler.runtime.native.words import address_of, external

HEAD = "qq"  # before the arguments: which function, and the arena of the kernel that calls it
_Window = ctypes.c_char * (1 << 46)  # one type for all arrays; none of it is touched
CODES = {"b": "q", "i": "q", "u": "q", "f": "d", "c": "dd", "O": "q"}


class Kind:
    """An annotation: `float`, `object`, `np.float32`, or for an array `"int64[:, :]"`."""

    def __init__(self, annotation: Any) -> None:
        text = annotation if isinstance(annotation, str) else annotation.__name__
        name, bracket, axes = text.partition("[")
        self.text, self.dtype = text, np.dtype(name)
        self.rank = axes.count(":") if bracket else None
        self.make: Any = self.dtype.type if isinstance(annotation, str) else annotation
        self.codes = CODES[self.dtype.kind] if self.rank is None else "q" * (1 + self.rank)

    def read(self, words: Iterator[Any], run: Run, borrows: bool) -> Any:
        if self.rank is not None:
            memory: Any = _Window.from_address(next(words))
            array = np.ndarray([next(words) for _ in range(self.rank)], self.dtype, memory)
            if not borrows:
                array = array.copy()
                array.flags.writeable = False  # the kernel would not see a change
            return array
        if self.make is object:
            return run.objects[next(words)]
        return self.make(complex(next(words), next(words)) if self.codes == "dd" else next(words))

    def written(self, value: Any, run: Run, kept: list[Any]) -> Sequence[Any]:
        if self.rank is not None:
            kept.append(array := np.asarray(value, order="C"))
            if array.dtype != self.dtype or array.ndim != self.rank:
                raise Unforeseen(array, None)
            return array.ctypes.data, *array.shape
        if self.make is object:
            return (run.handle(value),)
        if self.codes == "dd":
            return value.real, value.imag
        return (float(value) if self.codes == "d" else int(value),)


class Callback:
    """Each parameter is annotated, and so is the result, which may be None or a tuple.

    An array that it returns stays in place until the kernel's next call.
    """

    def __init__(self, fn: Any, borrows: bool) -> None:
        self.fn, self.borrows = fn, borrows
        *params, results = fn.__annotations__.values()
        self.is_bare = results is not None and not isinstance(results, tuple)
        self.params = list(map(Kind, params))
        self.results = list(map(Kind, [results] if self.is_bare else results or ()))
        self.takes, self.gives = (
            "".join(k.codes for k in ks) for ks in (self.params, self.results)
        )
        self._unpack, self._pack = struct.Struct(HEAD + self.takes), struct.Struct(self.gives)

    def answer(self, frame: bytes, run: Run) -> bytes:
        _, arena, *given = self._unpack.unpack(frame)
        words, kept, reply = iter(given), list[Any](), list[Any]()
        result = self.fn(*[kind.read(words, run, self.borrows) for kind in self.params])
        if self.results:
            for kind, value in zip(self.results, [result] if self.is_bare else result, strict=True):
                reply += kind.written(value, run, kept)
        run.kept[arena] = kept
        return self._pack.pack(*reply)


def callback(fn: Callable[..., Any]) -> Callback:
    """Its arrays are read-only copies, which it may keep."""
    return Callback(fn, borrows=False)


def library_call(fn: Callable[..., Any]) -> Callback:
    """Its arrays are the kernel's own memory, which it neither changes nor keeps."""
    return Callback(fn, borrows=True)


class Run:
    """What the interpreter holds for one run of a kernel."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        self.objects: list[Any] = [None]
        self.kept: dict[int, list[Any]] = {}
        self._handles = {id(None): 0}

    def handle(self, value: Any) -> int:
        if (found := self._handles.setdefault(id(value), len(self.objects))) == len(self.objects):
            self.objects.append(value)
        return found

    def __call__(self, frame: bytes) -> bytes:
        return self.callbacks[struct.unpack_from("q", frame)[0]].answer(frame, self)


# The rest is in the kernel subset.


def ask(arena: Any, frame: Any, sent: int, wanted: int) -> bool:
    """Hand so many words to the run, and put its reply in their place. False if it has raised."""
    lock, reply = external("PyGILState_Ensure", np.int32), 0
    question = external("PyBytes_FromStringAndSize", np.int64, address_of(frame, 0), 8 * sent)
    if question != 0:
        reply = external("PyObject_CallOneArg", np.int64, arena[layout.RUN], question)
        external("Py_DecRef", None, question)
    if reply != 0:
        text = external("PyBytes_AsString", np.int64, reply)
        external("memcpy", np.int64, address_of(frame, 0), text, 8 * wanted)
        external("Py_DecRef", None, reply)
    external("PyGILState_Release", None, lock)
    return reply != 0


def receive(target: Any, address: int, size: int) -> None:
    """Copy the bytes of an array that a callback has returned."""
    external("memcpy", np.int64, address_of(target, 0), address, size)
